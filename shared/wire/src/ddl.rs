//! Lockstep's own part of a record on the DDL topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockstep_table::{ColumnId, Condition, RemovedRows, TableDef, TableName};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{FormatError, SchemaVersion, Sequence, Statement, TableId, history};

/// The net effect of one statement, or one step of a snapshot. A table appears at most once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DdlRecord {
    pub sequence: Sequence,
    pub changes: Vec<TableChange>,
    /// A statement in the binlog caused it. The record's `source` tells.
    #[serde(skip)]
    pub is_logged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableChange {
    pub table: TableId,
    /// The version, name, topic and definition are those after the change.
    pub version: SchemaVersion,
    pub name: TableName,
    pub topic: String,
    pub definition: Arc<TableDef>,
    /// Absent from a table's first change.
    #[serde(rename = "fence")]
    pub barrier: Option<Barrier>,
    pub action: Action,
    /// A snapshot's begin has the table's earlier names that no record has told of, because it had
    /// no id then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<TableName>,
    /// A drop has this set if only the id ends. The table has taken another's name and id in a
    /// cut-over, and is read again there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lives_on: bool,
}

/// Where the table's earlier rows end, by partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub topic: String,
    pub offsets: Vec<i64>,
}

/// A stretch of a topic that is still to be read, by partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub topic: String,
    pub next: Vec<i64>,
    pub end: Vec<i64>,
}

impl Span {
    /// Partitions that `start` lacks were added later, and are read whole.
    pub fn new(topic: &str, start: &[i64], end: Vec<i64>) -> Self {
        let next = start
            .iter()
            .copied()
            .chain(std::iter::repeat(0))
            .take(end.len())
            .collect();
        Self {
            topic: topic.into(),
            next,
            end,
        }
    }

    /// The count includes transaction markers.
    pub fn records(&self) -> u64 {
        self.next
            .iter()
            .zip(&self.end)
            .map(|(next, end)| (end - next).max(0) as u64)
            .sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    /// Existing rows keep their values. `fills` has the value that they got in each added column,
    /// unless NULL.
    Alter {
        fills: BTreeMap<ColumnId, String>,
        /// The table awaits a snapshot, which may show that MySQL has dropped some of these columns.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_hide_drops: bool,
        /// A row that met one of these may have another value now. A sink that has such a row asks
        /// for a snapshot.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        misfits: Vec<Condition>,
    },
    Truncate,
    /// Some rows left the table. A snapshot follows, and shows which.
    RemovePartition,
    /// These rows left the table with their partitions. A sink that has a row in doubt asks for a
    /// snapshot.
    RemoveRows(RemovedRows),
    Drop,
    /// Every row follows again. Rows from before no longer matter.
    SnapshotBegin {
        /// The most urgent of its causes.
        cause: Cause,
        /// The others. Each still has its say in what a sink does.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        also: BTreeSet<Cause>,
        source_bytes: u64,
    },
    SnapshotEnd,
}

/// Why a table is snapshotted, in rising order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// MySQL emptied the table before it had an id under which to say so. This only comes beside
    /// another cause.
    Truncated,
    /// Rows changed in a way that the binlog does not spell out. This can recur at any rate.
    Unlogged,
    Requested,
    /// The Doris table was made for far fewer rows, so a new one must replace it.
    Outgrown,
    Ddl,
    /// An operator's word, which accepts that unloaded rows are discarded.
    Resync,
    /// Doris has wrong rows, perhaps with sequences that no later row would replace.
    Damaged,
    /// The binlog could not be followed, so any statement may have been missed.
    Unresolved,
    Added,
    Initial,
}

impl Cause {
    pub fn label(self) -> &'static str {
        [
            "truncated",
            "unlogged",
            "requested",
            "outgrown",
            "ddl",
            "resync",
            "damaged",
            "unresolved",
            "added",
            "initial",
        ][self as usize]
    }
}

impl Action {
    /// An ALTER whose definition is the one that MySQL has.
    pub fn alter(fills: BTreeMap<ColumnId, String>) -> Self {
        Self::Alter {
            fills,
            may_hide_drops: false,
            misfits: Vec::new(),
        }
    }

    /// Whether it begins a snapshot for this cause, among any others.
    pub fn has_cause(&self, wanted: Cause) -> bool {
        matches!(self, Self::SnapshotBegin { cause, also, .. } if *cause == wanted || also.contains(&wanted))
    }

    /// Whether it begins a snapshot that must go into a new table.
    pub fn must_rebuild(&self) -> bool {
        self.has_cause(Cause::Damaged) || self.has_cause(Cause::Outgrown)
    }

    pub fn raises_watermark(&self) -> bool {
        matches!(self, Self::Truncate) || self.supersedes()
    }

    /// Whether the table's earlier changes no longer matter either.
    pub fn supersedes(&self) -> bool {
        matches!(self, Self::Drop | Self::SnapshotBegin { .. })
    }
}

impl DdlRecord {
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Outer<'a> {
            #[serde(borrow)]
            lockstep: &'a RawValue,
            #[serde(default)]
            source: serde_json::Value,
        }
        let Outer { lockstep, source } = serde_json::from_slice(bytes)?;
        Ok(Self {
            is_logged: source["snapshot"] == "false",
            ..crate::decode(lockstep.get().as_bytes())?
        })
    }

    /// # Panics
    /// If the record has no change.
    pub fn encode(&self, statement: &Statement) -> Vec<u8> {
        history::encode(self, statement)
    }
}
