//! The versions of one table.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockstep_table::{ColumnId, TableDef, TableName};
use lockstep_wire::{Action, Barrier, SchemaVersion, Sequence, TableId};

use super::entry::Place;

/// One version of a table.
#[derive(Clone, Debug)]
pub struct Schema {
    pub version: SchemaVersion,
    pub sequence: Sequence,
    pub place: Place,
    pub name: TableName,
    pub topic: String,
    /// None of its rows is before these offsets.
    pub start: Vec<i64>,
    /// The table whose barrier gave `start`.
    pub(super) follows: Option<TableId>,
    /// Where the rows of the version before it end.
    pub(crate) barrier: Option<Barrier>,
    pub definition: Arc<TableDef>,
    pub action: Action,
    /// A statement in the binlog caused it.
    pub(super) is_logged: bool,
    pub statement: Option<Arc<str>>,
}

impl Schema {
    /// Tells whether no earlier row matters.
    fn is_fresh_start(&self) -> bool {
        self.action == Action::Create || self.action.raises_watermark()
    }

    /// The table was there before the pipeline, and no snapshot has read the rows that it had.
    pub fn lacks_earlier_rows(&self) -> bool {
        self.action == Action::Create && !self.is_logged
    }

    /// The value that earlier rows got in a column that this version added.
    pub fn fills(&self) -> Option<&BTreeMap<ColumnId, String>> {
        match &self.action {
            Action::Alter { fills, .. } => Some(fills),
            _ => None,
        }
    }

    /// The sum of its topic's offsets when it began.
    fn offsets(&self) -> i64 {
        match &self.barrier {
            Some(barrier) if barrier.topic == self.topic => barrier.offsets.iter().sum(),
            _ => 0,
        }
    }
}

/// A table's latest snapshot.
pub struct Snapshot {
    pub version: SchemaVersion,
    /// The sums of its topic's offsets at its begin and at its end.
    pub begin: i64,
    pub end: Option<i64>,
}

pub struct TableHistory {
    /// They are in order, and there is at least one. Obsolete ones may be missing.
    pub(super) schemas: Vec<Schema>,
    /// The version before which the obsolete ones are gone.
    pub(super) condensed_to: SchemaVersion,
}

impl TableHistory {
    pub fn latest(&self) -> &Schema {
        self.schemas.last().expect("a table has a first version")
    }

    pub fn name(&self) -> &TableName {
        &self.latest().name
    }

    pub fn version(&self) -> SchemaVersion {
        self.latest().version
    }

    pub fn is_dropped(&self) -> bool {
        self.latest().action == Action::Drop
    }

    pub fn schemas(&self) -> &[Schema] {
        &self.schemas
    }

    /// The versions whose rows make up the table at `version`.
    pub fn up_to(&self, version: SchemaVersion) -> &[Schema] {
        let end = self.schemas.partition_point(|it| it.version <= version);
        &self.schemas[self.base_at(version)..end]
    }

    /// The index of the last fresh start up to `version`.
    fn base_at(&self, version: SchemaVersion) -> usize {
        let end = self.schemas.partition_point(|it| it.version <= version);
        self.schemas[..end]
            .iter()
            .rposition(Schema::is_fresh_start)
            .unwrap_or(0)
    }

    /// The version of its latest snapshot's begin, TRUNCATE or DROP, before which no row matters.
    pub fn fresh_start(&self) -> SchemaVersion {
        let latest = self.schemas.iter().rfind(|it| it.action.raises_watermark());
        latest.map(|schema| schema.version).unwrap_or_default()
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        let mut end = None;
        for schema in self.schemas.iter().rev() {
            match schema.action {
                Action::SnapshotEnd => end = Some(schema.offsets()),
                Action::SnapshotBegin { .. } => {
                    return Some(Snapshot {
                        version: schema.version,
                        begin: schema.offsets(),
                        end,
                    });
                }
                _ => {}
            }
        }
        None
    }

    /// The latest version that a statement in MySQL caused.
    pub fn latest_statement(&self) -> Option<&Schema> {
        self.schemas.iter().rfind(|it| it.statement.is_some())
    }

    /// The sequence of its first change after `version`.
    pub fn sequence_after(&self, version: SchemaVersion) -> Option<Sequence> {
        let next = self.schemas.partition_point(|it| it.version <= version);
        self.schemas.get(next).map(|schema| schema.sequence)
    }

    /// Each former name with the last version that had it, oldest first.
    pub fn former_names(&self) -> impl Iterator<Item = (SchemaVersion, &TableName)> {
        let renames = self
            .schemas
            .windows(2)
            .filter(|it| it[0].name != it[1].name);
        renames.map(|it| (SchemaVersion(it[1].version.0 - 1), &it[0].name))
    }

    /// The names that it has had from that version on, oldest first.
    pub fn names_since(&self, version: SchemaVersion) -> impl Iterator<Item = &TableName> {
        let former = self
            .former_names()
            .filter(move |(last, _)| *last >= version);
        former.map(|(_, name)| name).chain([self.name()])
    }

    /// Removes the versions that a sink no longer needs once it has had the table whole at
    /// `whole_at`.
    ///
    /// Of those before the last fresh start, it keeps the first and those that moved the table to
    /// another name or topic. It also keeps the latest statement, and the last end of a snapshot,
    /// without which an earlier begin would look unfinished.
    pub(super) fn condense(&mut self, whole_at: SchemaVersion) {
        // A sink that lags comes here for each record, and must not pay for all that it has read.
        let base = self.base_at(whole_at);
        if self.schemas[base].version <= self.condensed_to {
            return;
        }
        self.condensed_to = self.schemas[base].version;
        let statement = self.latest_statement().map(|schema| schema.version);
        let later = self.schemas.split_off(base);
        let last_end = self
            .schemas
            .iter()
            .rfind(|it| it.action == Action::SnapshotEnd);
        let kept = [statement, last_end.map(|schema| schema.version)];
        self.schemas.dedup_by(|schema, earlier| {
            schema.name == earlier.name
                && schema.topic == earlier.topic
                && !kept.contains(&Some(schema.version))
        });
        self.schemas.extend(later);
    }
}
