//! What capture knows of one table. Its state changes only through the transitions here.

mod snapshots;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use lockstep_table::{Column, ColumnId, Shape, TableDef, TableName};
use lockstep_wire::{Action, Cause, Code, Problem, Sequence, TableChange};

pub use self::snapshots::{OpenSnapshot, SnapshotState};
pub use self::state::{OldValues, Published, TableState};
use super::masks::{self, Trail};
use super::need::Need;

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub definition: Arc<TableDef>,
    /// InnoDB's highest estimate, when the definition was read or a snapshot began.
    pub source_bytes: u64,
    pub trail: Trail,
    /// Why its expressions cannot be evaluated, with the fix. It is not stored, so each start tries
    /// again.
    pub refusal: Option<String>,
    is_unresolved: bool,
    state: TableState,
    snapshots: SnapshotState,
}

impl Entry {
    /// A table that the sinks do not know.
    pub fn new(definition: Arc<TableDef>) -> Self {
        Self {
            definition,
            ..Self::default()
        }
    }

    /// A table as the checkpoint has it.
    pub fn restore(
        definition: Arc<TableDef>,
        is_unresolved: bool,
        state: TableState,
        snapshots: SnapshotState,
    ) -> Self {
        Self {
            is_unresolved,
            state,
            snapshots,
            ..Self::new(definition)
        }
    }

    pub fn state(&self) -> &TableState {
        &self.state
    }

    pub fn snapshots(&self) -> &SnapshotState {
        &self.snapshots
    }

    /// What the sinks know the table as, if they do.
    pub fn published(&self) -> Option<&Published> {
        self.state.published()
    }

    /// What the rows are published as, if they are.
    pub fn streaming(&self) -> Option<&Published> {
        match &self.state {
            TableState::Streaming(published) => Some(published),
            _ => None,
        }
    }

    /// Why none of its rows may be published, if so.
    pub fn hold(&self) -> Option<Problem> {
        let for_mask = self.trail.held.as_ref();
        let for_mask = for_mask.map(|reason| Code::MaskUnmatched.with(reason));
        for_mask.or_else(|| Some(Code::ExpressionRefused.with(self.refusal.as_ref()?)))
    }

    /// Whether its expressions, if any, can be evaluated on rows that are read now.
    pub fn can_be_read(&self) -> bool {
        !self.definition.shape.is_outdated && self.refusal.is_none()
    }

    /// Its shape, and that of the table which the sinks have under its id.
    pub fn shapes(&self) -> Vec<&Shape> {
        let definitions = [&self.definition].into_iter().chain(self.state.announced());
        definitions.map(|it| &it.shape).collect()
    }

    /// Why the table awaits a snapshot, if it does.
    pub fn need(&self) -> Option<&Need> {
        self.snapshots.need.as_ref()
    }

    /// Whether a snapshot is to begin, for a need or in place of an unfinished scan.
    pub fn awaits_snapshot(&self) -> bool {
        self.need().is_some() || self.is_in_scan()
    }

    /// It has no key, and its latest snapshot has not ended.
    pub fn is_in_scan(&self) -> bool {
        self.snapshots.open.is_some_and(|open| open.is_scan)
    }

    /// Kafka has all that the stream had passed at any earlier commit.
    pub fn lacks_since(&self) -> Option<Sequence> {
        self.snapshots.lacks_since()
    }

    pub fn old_values(&self) -> OldValues {
        self.published()
            .map_or(OldValues::Unneeded, |published| published.old_values)
    }

    /// The definition cannot be trusted until it is read from the server.
    pub fn is_unresolved(&self) -> bool {
        self.is_unresolved
    }

    /// Its definition holds, but lacks its partitions or a foreign key's columns.
    pub fn is_incomplete(&self) -> bool {
        let mut keys = self.definition.foreign_keys.iter();
        !self.is_unresolved
            && (self.definition.partitioning.is_unknown()
                || keys.any(|key| key.acts() && key.columns.is_empty()))
    }

    /// It has never had a definition.
    pub fn is_blank(&self) -> bool {
        self.definition.columns.is_empty()
    }

    /// Whether its definition has followed every statement, even if it is to be read from the
    /// server again.
    pub fn is_followed(&self) -> bool {
        // A newcomer may be unresolved only because its expressions need its collations.
        let has_missed_none = |need: &Need| {
            need.cause < Cause::Unresolved
                || self.definition.shape.is_outdated && !need.has(Cause::Unresolved)
        };
        !self.is_unresolved || !self.is_blank() && self.need().is_some_and(has_missed_none)
    }

    /// What the sinks have, or get with the next statement.
    pub fn definition_for_sinks(&self) -> Arc<TableDef> {
        self.state.announced().unwrap_or(&self.definition).clone()
    }

    /// Whether the sinks may have columns that the table has lost, as in a cut-over or a gap.
    pub fn may_hide_drops(&self) -> bool {
        let announced = self.definition_for_sinks();
        let is_lost = |column: &Column| self.definition.named(&column.name).is_none();
        !self.is_followed() || announced.columns.iter().any(is_lost)
    }

    /// It must come before any change of the definition that is not announced.
    pub fn suspend(&mut self) {
        self.state.suspend(&self.definition);
    }

    pub fn suspend_if_published(&mut self) {
        if self.published().is_some() {
            self.suspend();
        }
    }

    /// The sinks are told of this definition while the table stays suspended.
    pub fn announce(&mut self, definition: TableDef) {
        self.state.announce(Arc::new(definition));
    }

    /// Follows a record of the DDL topic.
    pub fn follow(&mut self, change: &TableChange) {
        match change.action {
            Action::SnapshotBegin { source_bytes, .. } => {
                self.source_bytes = source_bytes;
                self.snapshots.begin(change.definition.key().is_empty());
            }
            Action::SnapshotEnd => self.snapshots.open = None,
            Action::Truncate => self.source_bytes = 0,
            _ => {}
        }
        self.state.follow(change);
    }

    /// Gives up the id, and returns the table as it was, for a successor or a drop.
    pub fn unpublish(&mut self) -> Self {
        let departed = self.clone();
        self.state.unpublish();
        departed
    }

    /// Takes over another table's id, with all that the sinks expect under that id.
    pub fn succeed(&mut self, departed: Self) {
        self.state = departed.state;
        self.state.suspend(&departed.definition);
        if self.state.announced().is_none() {
            self.state.announce(departed.definition);
        }
        self.source_bytes = self.source_bytes.max(departed.source_bytes);
        if let Some(need) = departed.snapshots.need {
            for cause in need.causes() {
                self.request_snapshot(cause, &need.reason);
            }
        }
    }

    pub fn set_old_values(&mut self, old_values: OldValues) {
        self.state.set_old_values(old_values);
    }

    /// `definition` differs from the present one only in its masks.
    pub fn set_masks(&mut self, definition: TableDef) {
        if self.published().is_some() && masks::differ(&self.definition, &definition) {
            self.suspend();
            self.request_snapshot(Cause::Requested, "its masks changed");
        }
        self.definition = Arc::new(definition);
    }

    /// The table has got another name, whose expressions may be others.
    pub fn reshape(&mut self, shape: Shape) {
        self.refusal = None;
        if shape.is_outdated {
            self.suspend_if_published();
        }
        if self.definition.shape != shape {
            Arc::make_mut(&mut self.definition).shape = shape;
        }
    }

    pub fn set_chosen_key(&mut self, key: Vec<ColumnId>) {
        if self.definition.chosen_key == key {
            return;
        }
        if self.published().is_some() {
            self.suspend();
            self.request_snapshot(Cause::Requested, "table.key changed");
        }
        Arc::make_mut(&mut self.definition).chosen_key = key;
    }

    pub fn invalidate_schema(&mut self, cause: Cause, reason: &str) {
        self.is_unresolved = true;
        self.suspend();
        self.request_snapshot(cause, reason);
    }

    /// The definition is the one that the DDL topic has, which MySQL may have changed since.
    pub fn recall(&mut self, definition: Arc<TableDef>) {
        self.definition = definition;
        self.is_unresolved = true;
    }

    /// The definition is now the one that the server has.
    pub fn resolve(&mut self) {
        self.is_unresolved = false;
        if self.need().is_none() {
            self.request_snapshot(Cause::Unresolved, "its definition was read from the server");
        }
    }

    pub fn request_snapshot(&mut self, cause: Cause, reason: &str) {
        self.snapshots.request(cause, reason);
    }

    /// A table without an id can have no record of a TRUNCATE, so its snapshot's begin tells of it.
    pub fn note_truncate(&mut self) {
        if self.published().is_none() && self.need().is_some() {
            self.request_snapshot(Cause::Truncated, "it was emptied");
        }
    }

    /// The awaited snapshot's begin will carry the definition as the server printed it.
    pub fn note_create_statement(&mut self, statement: String) {
        if let Some(need) = &mut self.snapshots.need {
            need.statement = statement;
        }
    }

    /// The earlier names that the awaited snapshot's begin is to tell of.
    pub fn former_names(&self) -> &[TableName] {
        self.need().map_or(&[], |need| &need.former_names)
    }

    /// Only a snapshot's begin can tell of them, so the table then awaits one.
    pub fn set_former_names(&mut self, names: Vec<TableName>) {
        if !names.is_empty() && self.need().is_none() {
            self.request_snapshot(Cause::Requested, "it took the place of a renamed table");
        }
        if let Some(need) = &mut self.snapshots.need {
            need.former_names = names;
        }
    }

    /// Forgets a cause of the awaited snapshot, unless it is the most urgent one.
    pub fn forget_lesser_cause(&mut self, cause: Cause) {
        if let Some(need) = &mut self.snapshots.need {
            need.also.remove(&cause);
        }
    }

    /// No sink is to have the table's rows.
    pub fn cancel_snapshots(&mut self) {
        self.snapshots.need = None;
        self.snapshots.open = None;
    }

    /// Dates what the table has come to lack since the last commit.
    pub fn stamp(&mut self, now: Sequence) {
        self.snapshots.stamp(now);
    }
}
