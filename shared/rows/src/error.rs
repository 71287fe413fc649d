//! Errors name the column and the fix. They never hold a value, which may be a secret.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RowError {
    /// The bytes are damaged, or belong to another definition.
    #[error("cannot decode column {column:?}: {cause}; snapshot the table again")]
    Malformed { column: String, cause: &'static str },
    /// MySQL's value has no form on the wire, so the table must be parked.
    #[error("column {column:?} {cause}; {fix}")]
    Unrepresentable {
        column: String,
        cause: &'static str,
        fix: &'static str,
    },
    /// An expression of the settings has no result for the row, so the table must be parked.
    #[error("{setting} fails on it: {fault}")]
    NoResult { setting: String, fault: String },
    /// The image lacks the value, or it is a label that MySQL prints with `?` in its definition. A
    /// read can tell.
    #[error("the binlog does not tell the value of column {column:?}")]
    NeedsRead { column: String },
    /// The value has a form once the definition notes that the column holds invalid dates.
    #[error("column {column:?} holds an invalid date, which must not pass for another value")]
    NeedsText { column: String },
}

impl RowError {
    pub fn null_in_chosen_key(column: &str) -> Self {
        Self::Unrepresentable {
            column: column.into(),
            cause: "is in table.key and holds NULL",
            fix: "correct the value in MySQL, or change table.key",
        }
    }

    /// `column` is the first of the key.
    pub fn duplicate_of_chosen_key(column: &str) -> Self {
        Self::Unrepresentable {
            column: column.into(),
            cause: "is in table.key, and MySQL has a duplicate of this key, of which Doris can hold only one",
            fix: "remove the duplicate in MySQL, or change table.key",
        }
    }
}

/// A TABLE_MAP event that does not describe the tracked definition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error(
        "the binlog has {logged} columns and the definition has {defined}; read the definition from MySQL again"
    )]
    ColumnCount { logged: u64, defined: usize },
    #[error(
        "column {column:?} has another {property} in the binlog; read the definition from MySQL again"
    )]
    Column {
        column: String,
        property: &'static str,
    },
    #[error("column {column:?} is stored as {storage}, which Lockstep cannot decode; {fix}")]
    Unsupported {
        column: String,
        storage: &'static str,
        fix: &'static str,
    },
    #[error("the binlog's description of the table is damaged; snapshot the table again")]
    Damaged,
}

/// What is wrong with a value, before the column is known. One byte, so that it costs the hot path
/// nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Truncated,
    OutOfRange,
    DamagedJson,
    WrongType,
    NullKey,
    NullInChosenKey,
    CharsetNotLoaded,
    TooManyKeyParts,
    MaskedColumn,
    UnorderedKey,
    InvalidText,
    AmbiguousKeyText,
    AmbiguousKeyLabel,
    InvalidKeyDate,
    LossyLabel,
    Unlogged,
}

impl Fault {
    #[cold]
    pub(crate) fn in_column(self, column: &str) -> RowError {
        let malformed = |cause| RowError::Malformed {
            column: column.to_owned(),
            cause,
        };
        let unrepresentable = |cause, fix| RowError::Unrepresentable {
            column: column.to_owned(),
            cause,
            fix,
        };
        match self {
            Self::Truncated => malformed("the row ends too soon"),
            Self::OutOfRange => malformed("the value is outside its type's range"),
            Self::DamagedJson => malformed("its binary JSON is damaged"),
            Self::WrongType => malformed("MySQL sent another type than the definition has"),
            Self::NullKey => malformed("it is part of the key but is NULL"),
            Self::NullInChosenKey => RowError::null_in_chosen_key(column),
            Self::CharsetNotLoaded => malformed("its character set was not loaded from MySQL"),
            Self::TooManyKeyParts => {
                unrepresentable("makes the key too long", "use a key of at most 32 columns")
            }
            Self::MaskedColumn => unrepresentable(
                "is masked or excluded, but rows cannot be told apart without it",
                "take it out of the table's settings, or exclude the table",
            ),
            Self::UnorderedKey => unrepresentable(
                "is part of the key and a SET of over 53 members, which MySQL cannot read in ranges",
                "give the table another primary key",
            ),
            Self::InvalidText => unrepresentable(
                "holds bytes that are not text in its character set",
                "correct the value in MySQL",
            ),
            Self::AmbiguousKeyText => unrepresentable(
                "is part of the key and holds a character with no Unicode form of its own, so two keys could merge",
                "correct the value in MySQL, or convert the column to utf8mb4",
            ),
            Self::AmbiguousKeyLabel => unrepresentable(
                "is part of the key and holds an ENUM or SET value that reads like another, so two keys could merge",
                "correct the value in MySQL, or give each member a label of its own that is not empty",
            ),
            Self::InvalidKeyDate => RowError::NeedsText {
                column: column.to_owned(),
            },
            Self::LossyLabel | Self::Unlogged => RowError::NeedsRead {
                column: column.to_owned(),
            },
        }
    }
}
