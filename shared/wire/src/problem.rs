//! The errors that users meet. A code keeps its name and meaning in every release, and a text may
//! change.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($(#[doc = $meaning:literal])+ $(#[serde($other:ident)])? $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Code {
            $($(#[doc = $meaning])+ $(#[serde($other)])? $name,)*
        }

        impl Code {
            /// Each code, with its meaning.
            pub const REFERENCE: &[(Self, &str)] = &[$((Self::$name, concat!($($meaning),+)),)*];
        }
    };
}

codes! {
    /// The configuration or the command line is wrong.
    InvalidConfig,
    /// MySQL cannot be reached, or refuses the login.
    MysqlUnusable,
    /// MySQL lacks a setting or a grant that capture needs.
    MysqlSetting,
    /// Kafka cannot be reached, or refuses the login or a control topic.
    KafkaUnusable,
    /// Doris cannot be reached, or refuses the login.
    DorisUnusable,
    /// MySQL's binlog is not the one that the pipeline has read.
    OtherSource,
    /// Another capture or applier has taken over from this one.
    TakenOver,
    /// Kafka has lost records of a topic that cannot be made again.
    TopicLost,
    /// One of `upstream.topics` has a record that is not from Debezium or Flink CDC.
    ForeignRecord,
    /// A mask may have been meant for the table, so none of its rows is published.
    MaskUnmatched,
    /// `table.where` or `table.computed` cannot be evaluated on the table, so none of its rows is published.
    ExpressionRefused,
    /// Capture cannot read the table or its definition from MySQL.
    TableUnreadable,
    /// The table has a type or a character set that capture cannot decode.
    TypeUnsupported,
    /// The table has no key, and is written too often for a scan to begin.
    TableNeverQuiet,
    /// Kafka refuses the table's topic.
    TopicUnusable,
    /// A row is too large for Kafka, has a value that is not valid in its type, or makes an expression fail.
    RowUnpublishable,
    /// Doris refuses one row.
    RowRefused,
    /// Doris refuses all of the table's loads.
    LoadRefused,
    /// The table's topic has a record that the writer cannot read.
    RecordUnreadable,
    /// Another table has the name that this one needs in Doris.
    NameTaken,
    /// The table's definition does not suit its `[[table]]` settings.
    SettingsMisfit,
    /// The shards of a merged table have keys, types or settings that cannot share it.
    ShardsDisagree,
    /// The Doris table cannot be adopted as it is.
    CannotAdopt,
    /// Kept or marked rows do not fit the table that is to replace theirs.
    WouldLoseRows,
    /// A change would lose views, indexes or properties that people added in Doris.
    WouldLoseAdditions,
    /// Doris refuses a statement, or does not finish it.
    StatementRefused,
    /// The Doris account lacks a privilege.
    RightMissing,
    /// Doris shows something that Lockstep does not expect of it.
    DorisUnexpected,
    /// Any other failure, or one that another release has reported. Its text names the cause.
    #[serde(other)]
    Other,
}

impl Code {
    /// Whether the text may have a row's key, which is user data.
    pub fn may_name_a_row(self) -> bool {
        matches!(
            self,
            Self::RowUnpublishable | Self::RowRefused | Self::Other
        )
    }

    pub fn with(self, text: impl Into<String>) -> Problem {
        Problem {
            code: self,
            text: text.into(),
        }
    }
}

/// It is written as it is stored.
impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Problem {
    pub code: Code,
    /// It names the cause and the fix.
    pub text: String,
}
