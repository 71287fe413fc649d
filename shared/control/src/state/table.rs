//! A table's record on the state topic.

use lockstep_table::TableName;
use lockstep_wire::{SchemaVersion, Sequence, TableId, TableState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::progress::TableProgress;
use super::replay::Replay;

/// Only the applier reads the fields that are raw JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkTable {
    pub writers: TableState,
    /// The table's tables in Doris, with their layouts.
    pub placement: Box<RawValue>,
    /// The steps that are left of the change in progress.
    pub plan: Option<Box<RawValue>>,
    /// None of the plan's steps has run.
    #[serde(default)]
    pub is_plan_unstarted: bool,
    /// The latest change after which the table that users query lacked no earlier row.
    pub whole_at: (SchemaVersion, Sequence),
    /// The sink was made without the rows below it, or with `NEVER` without the table.
    pub since: Sequence,
    pub replay: Option<Replay>,
    /// The `doris.database` under which it was placed.
    pub database: String,
    /// What the settings called it then, if that was not its name in MySQL.
    #[serde(default)]
    pub alias: Option<String>,
    /// Capture has been asked for what each changed row held before.
    #[serde(default)]
    pub has_old_values: bool,
    /// The statements that have run for the change in progress.
    pub ran: Vec<String>,
    /// The former names whose `keep_on` and `soft_delete` it has.
    #[serde(default)]
    pub retained_as: Vec<TableName>,
    /// The departed shards of each merged table for which it was the last to change them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departed: Vec<Box<RawValue>>,
    /// A statement whose answer is not known.
    #[serde(default)]
    pub sent: Option<Box<RawValue>>,
    /// A statement that a lost frontend may yet run.
    #[serde(default)]
    pub doubt: Option<Box<RawValue>>,
}

impl SinkTable {
    pub fn key(table: TableId) -> String {
        table.to_string()
    }

    /// Whether the table that users query is at `version`, and lacks only rows that the writers
    /// have yet to load.
    pub fn is_whole_at(&self, version: SchemaVersion) -> bool {
        let (whole, sequence) = self.whole_at;
        whole == version && !self.has_watermark_above(sequence) && !self.is_replaying()
    }
}

impl TableProgress for SinkTable {
    fn since(&self) -> Sequence {
        self.since
    }

    fn watermark(&self) -> Sequence {
        self.writers.watermark
    }

    fn replay(&self) -> Option<&Replay> {
        self.replay.as_ref()
    }
}
