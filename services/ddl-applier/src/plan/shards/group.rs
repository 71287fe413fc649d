//! The other shards of a merged table, and the Doris tables that they have.

use lockstep_control::TableProgress;
use lockstep_doris::names;
use lockstep_table::{Mask, TableName};
use lockstep_wire::Request;

use super::fit::SharedTable;
use crate::model::departed::Departed;
use crate::model::layout::Layout;
use crate::model::step::Operation;
use crate::model::tables::DorisTable;
use crate::plan::draft::Draft;
use crate::state::record::Stored;

/// Another shard of the same table.
pub struct Sibling<'a> {
    pub stored: &'a Stored,
    /// One that has left the filter holds up no other.
    pub is_followed: bool,
}

impl Sibling<'_> {
    pub(super) fn layout_in(&self, table: &TableName) -> Option<&Layout> {
        self.stored
            .targets
            .tables()
            .find(|doris_table| doris_table.name == *table)
            .map(|doris_table| &doris_table.layout)
    }

    pub(super) fn loads_into(&self, table: &TableName) -> bool {
        self.stored
            .targets
            .target()
            .is_some_and(|target| target.name == *table)
    }

    pub fn holds_up(&self, table: &SharedTable) -> bool {
        self.is_followed
            && self
                .stored
                .targets
                .target()
                .is_some_and(|target| !table.can_take(&target.layout))
    }

    pub(super) fn is_filled(&self) -> bool {
        let filled_at = self
            .stored
            .targets
            .shard
            .as_ref()
            .and_then(|shard| shard.filled_at);
        !self.stored.targets.is_staging
            && filled_at.is_some_and(|sequence| !self.stored.has_watermark_above(sequence))
    }
}

pub fn has_column(layout: &Layout, name: &str) -> bool {
    layout.like(name).is_some()
}

pub fn is_excluded(draft: &Draft, name: &str) -> bool {
    let mut masked = draft.change.definition.masked.iter();
    masked.any(|it| it.mask == Mask::Excluded && names::stands_for(name, &it.name))
}

pub struct Group<'a> {
    /// The name that users query.
    pub name: TableName,
    pub siblings: Vec<Sibling<'a>>,
    pub departed: Option<Departed>,
    /// Those of the shards' tables that Doris has, by name.
    pub tables: Vec<SharedTable>,
    /// A table that is none of theirs has the name.
    pub is_name_taken: bool,
    /// The requests for the snapshots that the plan calls for.
    pub requests: Vec<Request>,
}

impl Group<'_> {
    pub fn table(&self, name: &TableName) -> Option<&SharedTable> {
        self.tables.iter().find(|table| table.name == *name)
    }

    pub fn live(&self) -> Option<&SharedTable> {
        self.table(&self.name)
    }

    pub fn shadows(&self) -> impl Iterator<Item = &SharedTable> {
        self.tables.iter().filter(|table| table.name != self.name)
    }

    /// The shadow that can become every shard's table.
    pub fn successor(&self, own: Option<&Layout>) -> Option<&SharedTable> {
        self.shadows().find(|table| {
            own.is_none_or(|own| table.can_take(own))
                && !self.siblings.iter().any(|it| it.holds_up(table))
        })
    }

    /// The departed shards, if they have rows in this table.
    pub fn departed_in(&self, table: &TableName) -> Option<&Departed> {
        self.departed
            .as_ref()
            .filter(|it| it.table.name == *table && !it.origins.is_empty())
    }

    pub fn ask_for(&mut self, is_meant: impl Fn(&Sibling) -> bool, reason: &str) {
        for sibling in self.siblings.iter().filter(|sibling| is_meant(sibling)) {
            let state = &sibling.stored.writers;
            self.requests.push(Request::Rebuild {
                table: state.table,
                version: state.version,
                reason: reason.into(),
            });
        }
    }

    /// Plans the ALTERs that make room for a shard in a table.
    pub fn make_room(&mut self, draft: &mut Draft, table: &TableName, operations: Vec<Operation>) {
        for operation in operations {
            if let Operation::AddColumn { column, .. } = &operation {
                let had_it = |sibling: &Sibling| {
                    sibling.loads_into(table)
                        && sibling
                            .layout_in(table)
                            .is_some_and(|it| has_column(it, &column.name))
                };
                self.ask_for(
                    had_it,
                    "someone dropped a column of the Doris table that it shares",
                );
            }
            draft.steps.push(operation.on(table));
        }
    }

    /// A column goes when the last shard lets go of it. A departed shard never does, unless the
    /// column is to be excluded.
    pub fn drop_unused(&mut self, draft: &mut Draft, old: &DorisTable, new: Option<&Layout>) {
        let Some(table) = self.table(&old.name) else {
            return;
        };
        let users: Vec<_> = self
            .siblings
            .iter()
            .filter_map(|it| it.layout_in(&old.name))
            .chain(new)
            .collect();
        let mut unused = Vec::new();
        for column in &old.layout.columns {
            let is_retained = self
                .departed_in(&old.name)
                .is_some_and(|it| has_column(&it.table.layout, &column.name));
            let is_used = is_retained && !is_excluded(draft, &column.name)
                || users.iter().any(|user| has_column(user, &column.name));
            let found = table.find(&column.name).filter(|it| !it.key && !is_used);
            unused.extend(found.map(|it| it.name.clone()));
        }
        // The same plan may go on to copy rows into the table.
        for table in self.tables.iter_mut().filter(|it| it.name == old.name) {
            table.columns.retain(|it| !unused.contains(&it.name));
        }
        for name in unused {
            draft
                .steps
                .push(Operation::DropColumn { name }.on(&old.name));
        }
    }
}
