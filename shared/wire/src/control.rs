//! What the services of a pipeline tell each other.

use lockstep_table::TableName;
use serde::{Deserialize, Serialize};

use crate::{SchemaVersion, Sequence, TableId};

/// What the applier tells the writers about a table, on the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    pub table: TableId,
    pub name: TableName,
    /// Rows of this version may be loaded. Later ones wait.
    pub version: SchemaVersion,
    /// Rows below it are discarded.
    pub floor: Sequence,
    /// Where the version's rows are. Absent before the first version and after a drop.
    pub topic: Option<String>,
    pub target: Option<Target>,
}

/// The Doris table that receives the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: TableName,
    /// In the order of a row image.
    pub columns: Vec<TargetColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetColumn {
    pub source: String,
    pub name: String,
    pub key: bool,
    /// The zone into which a TIMESTAMP is converted, unless it stays in UTC.
    pub zone: Option<String>,
}

/// A sink asks capture for a snapshot, on the requests topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SnapshotRequest {
    /// Doris cannot reach the table's shape at `version`. Any snapshot begun after that version answers it.
    Rebuild { table: TableId, version: SchemaVersion, reason: String },
    /// Rows left the topic before they were loaded. `tables` are those that the writer knew to use it.
    RowsLost { topic: String, tables: Vec<TableId> },
}
