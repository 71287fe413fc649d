//! What the applier knows of one table.

use lockstep_config::{Policy, Table, Zone};
use lockstep_control::{Applied, Replay, TableProgress};
use lockstep_doris::SessionId;
use lockstep_table::TableName;
use lockstep_wire::{SchemaVersion, Sequence, TableId, TableState};

use crate::model::departed::Departed;
use crate::model::plan::Plan;
use crate::model::renames::policy_of;
use crate::model::tables::TargetTables;

/// [`lockstep_control::SinkTable`] is its stored form, and tells what each field means.
#[derive(Clone, Debug)]
pub struct Stored {
    pub writers: TableState,
    pub targets: TargetTables,
    pub plan: Option<Plan>,
    pub is_plan_unstarted: bool,
    pub whole_at: (SchemaVersion, Sequence),
    pub since: Sequence,
    pub replay: Option<Replay>,
    pub database: String,
    pub alias: Option<String>,
    pub has_old_values: bool,
    pub ran: Vec<String>,
    pub retained_as: Vec<TableName>,
    pub departed: Vec<Departed>,
    pub sent: Option<Sent>,
    pub unconfirmed: Option<Unconfirmed>,
    /// These go into records of their own with the next commit.
    pub unsaved: Vec<Applied>,
}

impl Stored {
    pub fn new(table: TableId, name: &TableName) -> Self {
        let (version, watermark) = (SchemaVersion::default(), Sequence::default());
        let writers = TableState {
            table,
            name: name.clone(),
            version,
            loaded_through: version,
            latest_version: version,
            watermark,
            watermark_offsets: None,
            topic: None,
            target: None,
        };
        Self {
            writers,
            targets: TargetTables::default(),
            plan: None,
            is_plan_unstarted: false,
            whole_at: (version, watermark),
            since: watermark,
            replay: None,
            database: String::new(),
            alias: None,
            has_old_values: false,
            ran: Vec::new(),
            retained_as: Vec::new(),
            departed: Vec::new(),
            sent: None,
            unconfirmed: None,
            unsaved: Vec::new(),
        }
    }

    /// The settings that apply to it, under its present name and its former ones.
    pub fn policy(&self, sections: &[Table]) -> Policy {
        policy_of(&self.writers.name, &self.retained_as, sections)
    }

    /// The setting that has changed since the table was placed, if any.
    pub fn outdated_by(&self, zone: &Zone, policy: &Policy) -> Option<&'static str> {
        let layout = &self
            .targets
            .target()
            .filter(|_| self.writers.topic.is_some())?
            .layout;
        let is_renamed = *self.alias.as_ref().unwrap_or(&self.writers.name.table) != policy.table;
        layout
            .outdated_by(zone, policy)
            .or(is_renamed.then_some("its name in Doris changed"))
    }

    /// Whether the replay that the request at this offset asks for is over, or a later one has begun.
    pub fn has_replayed(&self, request: i64) -> bool {
        self.replay.as_ref().is_some_and(|known| {
            known.request > request || known.request == request && !known.is_running()
        })
    }

    /// The version up to which the sink needs only the table's latest fresh start.
    pub fn done_through(&self, latest: SchemaVersion) -> SchemaVersion {
        if self.is_left_out() {
            latest
        } else {
            self.whole_at.0
        }
    }

    /// Whether it has no table in Doris, no rows in another's, and no statement under way.
    pub fn holds_nothing(&self) -> bool {
        self.targets.target().is_none()
            && self.targets.shard.is_none()
            && self.departed.is_empty()
            && self.plan.is_none()
            && self.sent.is_none()
            && self.unconfirmed.is_none()
            && !self.is_replaying()
    }
}

impl TableProgress for Stored {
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

/// A statement whose answer is not known.
#[derive(Clone, Debug)]
pub struct Sent {
    /// It is absent if the end of the session would prove nothing.
    pub session: Option<SessionId>,
    pub unconfirmed: Unconfirmed,
}

/// A statement that may run at any time until `over_at_ms`.
#[derive(Clone, Debug)]
pub struct Unconfirmed {
    pub over_at_ms: u64,
    /// The MySQL names that its table had, which another table may have by then.
    pub names: Vec<TableName>,
}
