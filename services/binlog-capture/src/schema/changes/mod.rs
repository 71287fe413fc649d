//! Applies a statement's changes to the catalog, and decides what the sinks must be told.

mod alter;
mod announced;
mod moves;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockstep_ddl::{Change, follow_column_renames, follow_rename};
use lockstep_table::{ColumnId, Condition, ForeignKey, RemovedRows, Shape, TableDef, TableName};
use lockstep_wire::{Action, Cause};

use self::alter::Alter;
use self::moves::Moves;
use super::catalog::Catalog;
use super::entry::Entry;
use super::masks::guard::{self, Arrival};
use super::masks::{Doubt, Masks};
use super::need::Need;
use super::pending_change::PendingChange;
use super::{ancestors, shapes};

#[derive(Default)]
pub struct Outcome {
    pub pending_changes: Vec<PendingChange>,
    /// Every name whose definition or rows may have changed.
    pub touched: Vec<TableName>,
    /// Further names whose rows may have changed.
    pub written: Vec<TableName>,
    /// The tables that have lost a foreign key which could cascade into them.
    pub unlinked: Vec<TableName>,
    /// Why no definition can be trusted any more, if so.
    pub unclear: Option<String>,
}

/// What the statement did to the table that now has a name.
#[derive(Default)]
enum Effect {
    #[default]
    Renamed,
    Created,
    Altered(BTreeMap<ColumnId, String>, Vec<Condition>),
    Rewritten(String),
    /// It is suspended, and columns that the sinks have were renamed or dropped.
    ColumnsMoved,
    Truncated,
    PartitionRemoved,
    RowsRemoved(RemovedRows),
}

struct Edit<'a> {
    catalog: &'a mut Catalog,
    is_busy: bool,
    effects: BTreeMap<TableName, Effect>,
    /// Published tables that no captured name holds any more, by their published names.
    departed: BTreeMap<TableName, Entry>,
    /// The names that the statement has moved their own tables away from, with those tables' shapes.
    vacated: BTreeMap<TableName, Shape>,
    moves: Moves,
    outcome: Outcome,
}

/// `is_busy` tells that rows of the table which is altered are yet to be read or looked up.
pub fn apply(catalog: &mut Catalog, changes: Vec<Change>, is_busy: bool) -> Outcome {
    let redefines = changes
        .iter()
        .any(|it| !it.redefined().is_empty() || matches!(it, Change::DatabaseDropped { .. }));
    let (effects, departed, vacated, moves, outcome) = Default::default();
    let mut edit = Edit {
        catalog,
        is_busy,
        effects,
        departed,
        vacated,
        moves,
        outcome,
    };
    for change in changes {
        for name in change.redefined() {
            ancestors::note_statement(edit.catalog, name);
        }
        edit.apply(change);
    }
    if redefines {
        guard::review(edit.catalog);
    }
    let outcome = edit.prepare_ddl();
    if redefines {
        ancestors::follow(catalog, true);
    }
    outcome
}

/// A RENAME that is not trusted may still have moved masks, expressions and its children's foreign
/// keys to the new name.
pub fn suspect_renames(catalog: &mut Catalog, changes: &[Change]) {
    for change in changes {
        let Change::Renamed { from, to } = change else {
            continue;
        };
        let acting = catalog.references(from).filter(|(_, key)| key.acts());
        for child in acting.map(|(child, _)| child.clone()).collect::<Vec<_>>() {
            catalog.invalidate_schema(
                &child,
                Cause::Unresolved,
                "a table that cascades into it may have been renamed",
            );
        }
        let Some(moved) = catalog
            .get(from)
            .map(|it| it.definition.clone())
            .filter(|it| !it.masked.is_empty() || !it.shape.is_empty())
        else {
            continue;
        };
        catalog.invalidate_schema(to, Cause::Unresolved, "it may have been renamed");
        catalog.edit(to, |entry| {
            let masked = [&moved.masked[..], &entry.definition.masked].concat();
            entry.definition = Arc::new(TableDef {
                masked,
                ..TableDef::clone(&moved)
            });
        });
    }
}

/// `Unresolved` tells a sink that a TRUNCATE may have been missed, so under `keep_on` it keeps
/// deleted rows too. A statement hides none if it only builds on a definition that is being read
/// anyway, as after `lockstep resync`.
fn cause_of_unknown(change: &Change, entry: Option<&Entry>) -> Cause {
    match entry {
        Some(entry) if entry.is_unresolved() && change.alters_unknown_table() => {
            entry.need().map_or(Cause::Added, |need| need.cause)
        }
        None if change.copies_unknown_table() => Cause::Added,
        _ => Cause::Unresolved,
    }
}

impl Edit<'_> {
    fn apply(&mut self, change: Change) {
        match change {
            Change::DatabaseSet { name, charset } => {
                self.catalog.set_database(&name, Some(charset))
            }
            Change::DatabaseDropped { name } => {
                self.catalog.set_database(&name, None);
                for table in self
                    .catalog
                    .names_where(|table, _| table.database == name)
                    .iter()
                {
                    self.drop_table(table);
                }
            }
            Change::Created {
                name,
                mut definition,
                like,
            } => {
                let inherited = self.catalog.expressions_of_original(&name);
                definition.shape =
                    (self.catalog.shapes).settle_new(&name, &definition.shape, inherited);
                let trail = like
                    .and_then(|like| self.catalog.get(&like))
                    .map(|it| it.trail.of_copy());
                let trail = trail.unwrap_or_default();
                let is_tracked = self.catalog.filter.covers(&name.database) || trail.matters();
                // IF NOT EXISTS is logged even when the table exists, which only its definition
                // could rule out.
                if is_tracked && !self.catalog.unresolved.contains(&name) {
                    self.drop_table(&name);
                    let mut entry = Entry::new(Arc::new(definition));
                    entry.trail = trail;
                    guard::succeed(self.catalog, &name, &mut entry, Arrival::Created);
                    self.catalog.insert(&name, entry);
                    self.effects.insert(name.clone(), Effect::Created);
                }
                guard::note_created(self.catalog, &name);
                self.outcome.touched.push(name);
            }
            Change::Altered {
                name,
                definition,
                fills,
                misfits,
                mut in_doubt,
                rewrite,
            } => {
                in_doubt.extend(misfits.iter().map(|it| it.column));
                let new = self.settle_altered(&name, definition, &in_doubt);
                self.alter(name, new, fills, rewrite.map_or(Ok(misfits), Err))
            }
            Change::Renamed { from, to } => self.rename(from, to),
            Change::Truncated { name } => {
                self.catalog.edit(&name, Entry::note_truncate);
                self.effects.insert(name.clone(), Effect::Truncated);
                self.outcome.touched.push(name);
            }
            Change::PartitionRemoved { name, rows } => self.remove_partition(name, rows),
            Change::Repartitioned { name, partitioning } => {
                self.catalog.edit(&name, |entry| {
                    Arc::make_mut(&mut entry.definition).partitioning = partitioning
                });
            }
            Change::Dropped { name } => {
                self.drop_table(&name);
                self.catalog.note_absent(&name);
            }
            Change::RowsChanged { name, reason } => {
                for table in self.catalog.cascades_from(&name) {
                    self.catalog
                        .request_snapshot(&table, Cause::Unlogged, &reason);
                    self.outcome.touched.push(table);
                }
            }
            Change::AnyRowsChanged { databases } => {
                let mut reached = self.catalog.unseen().on_delete.clone();
                for table in self.catalog.names_in(databases.as_deref()) {
                    reached.extend(self.catalog.descendants(&table));
                }
                for table in reached {
                    self.catalog.request_snapshot(
                        &table,
                        Cause::Unlogged,
                        "a statement logged in place of its rows may write it",
                    );
                    self.outcome.written.push(table);
                }
            }
            Change::Unknown {
                ref name,
                ref reason,
                ref like,
            } => {
                self.catalog.invalidate_schema(
                    name,
                    cause_of_unknown(&change, self.catalog.get(name)),
                    reason,
                );
                if let Some(source) = like {
                    self.copy_unread(source, name, reason);
                }
                self.outcome.touched.push(name.clone());
            }
            Change::Unclear { reason } => self.outcome.unclear = Some(reason),
        }
    }

    fn remove_partition(&mut self, name: TableName, rows: Option<RemovedRows>) {
        let can_follow = |rows: &RemovedRows| {
            self.catalog.get(&name).is_some_and(|entry| {
                let is_published = |it: &Condition| entry.definition.publishes_as_is(it.column);
                entry.streaming().is_some()
                    && !entry.awaits_snapshot()
                    && rows.conditions().all(is_published)
            })
        };
        let effect = match rows.filter(can_follow) {
            Some(rows) => Effect::RowsRemoved(rows),
            None => {
                let reason =
                    "a partition's rows were removed, and no bounds tell a sink which they were";
                self.catalog
                    .request_snapshot(&name, Cause::Unlogged, reason);
                Effect::PartitionRemoved
            }
        };
        self.effects.insert(name.clone(), effect);
        self.outcome.touched.push(name);
    }

    /// Outside the filter's databases, the copy is tracked only for as long as it has masks.
    fn copy_unread(&mut self, source: &TableName, name: &TableName, reason: &str) {
        let mut copy = self.catalog.remove(name).unwrap_or_else(|| {
            let mut outside = Entry::default();
            outside.invalidate_schema(Cause::Added, reason);
            outside
        });
        guard::carry_unread(self.catalog, source, &mut copy);
        self.catalog.insert(name, copy);
    }

    fn drop_table(&mut self, name: &TableName) {
        self.effects.remove(name);
        self.outcome.touched.push(name.clone());
        let entry = self.catalog.remove(name);
        if let Some(entry) = &entry {
            // After a gap, the name may have passed to another table than the one that is dropped.
            guard::vacate(
                self.catalog,
                name,
                entry,
                entry.is_unresolved() && entry.trail.doubt == Doubt::Gap,
            );
        }
        self.depart(entry);
    }

    fn depart(&mut self, entry: Option<Entry>) {
        self.departed
            .extend(entry.and_then(|entry| Some((entry.published()?.name.clone(), entry))));
    }

    fn edit_children(&mut self, parent: &TableName, change: impl Fn(&mut TableDef, &TableName)) {
        let mut children: Vec<_> = self
            .catalog
            .references(parent)
            .map(|(child, _)| child.clone())
            .collect();
        children.dedup();
        for child in children {
            self.catalog.edit(&child, |entry| {
                change(Arc::make_mut(&mut entry.definition), &child)
            });
        }
    }

    /// Gives an altered definition what the settings have given the one before it.
    fn settle_altered(&self, name: &TableName, new: TableDef, in_doubt: &[ColumnId]) -> TableDef {
        let old = self.catalog.get(name).map(|entry| &entry.definition);
        let former_key = old.map_or(&[][..], |it| &it.chosen_key);
        let shape = old.map(|old| shapes::after_alter(old, &new, in_doubt));
        TableDef {
            chosen_key: self.catalog.keys.settle(name, &new, former_key),
            masked: self.catalog.masks.masked(name, &new),
            shape: shape.unwrap_or_default(),
            ..new
        }
    }

    /// `misfits` is an error if any value may have changed.
    fn alter(
        &mut self,
        name: TableName,
        new: TableDef,
        mut fills: BTreeMap<ColumnId, String>,
        misfits: Result<Vec<Condition>, String>,
    ) {
        self.outcome.touched.push(name.clone());
        let new = Arc::new(new);
        self.catalog
            .masks
            .masker(&new)
            .inspect(|masker| masker.mask_fills(&mut fills));
        let Some(old) = self.catalog.edit(&name, |entry| {
            // The statement may have removed the cause.
            entry.refusal = None;
            if new.shape.is_outdated || shapes::conflict(&new).is_some() {
                entry.suspend_if_published();
            }
            std::mem::replace(&mut entry.definition, new.clone())
        }) else {
            return;
        };
        let is_kept = |was: &ForeignKey| {
            new.foreign_keys.iter().any(|now| {
                *now == ForeignKey {
                    parent_columns: now.parent_columns.clone(),
                    ..was.clone()
                }
            })
        };
        if !old
            .foreign_keys
            .iter()
            .filter(|key| key.acts())
            .all(is_kept)
        {
            self.outcome.unlinked.push(name.clone());
        }
        if !old
            .columns
            .iter()
            .map(|column| &column.name)
            .eq(new.columns.iter().map(|column| &column.name))
        {
            self.edit_children(&name, |child, _| {
                follow_column_renames(child, &name, &old, &new)
            });
        }
        let announced = self
            .catalog
            .get(&name)
            .and_then(|entry| entry.state().announced());
        if let Some(next) = announced.and_then(|announced| announced::follow(announced, &old, &new))
        {
            self.catalog.edit(&name, |entry| entry.announce(next));
            self.effects.insert(name, Effect::ColumnsMoved);
            return;
        }
        let alter = Alter {
            old: &old,
            new: &new,
            is_busy: self.is_busy,
        };
        match misfits.and_then(|misfits| Ok(alter.misfits(misfits)?)) {
            Err(reason) => {
                self.effects.insert(name, Effect::Rewritten(reason));
            }
            Ok(misfits) if alter.is_visible() => {
                self.effects.insert(name, Effect::Altered(fills, misfits));
            }
            Ok(_) => {}
        }
    }

    fn rename(&mut self, from: TableName, to: TableName) {
        self.outcome.touched.extend([from.clone(), to.clone()]);
        if self.outcome.unlinked.contains(&from) {
            self.outcome.unlinked.push(to.clone());
        }
        let effect = self.effects.remove(&from);
        let entry = self.catalog.remove(&from);
        self.moves.note(&from, &to, entry.as_ref());
        self.edit_children(&from, |child, name| follow_rename(child, name, &from, &to));
        guard::note_overwritten(self.catalog, &to);
        self.drop_table(&to);
        let is_inside = self.catalog.filter.covers(&to.database);
        match entry {
            Some(mut entry) => {
                guard::carry_unread(self.catalog, &from, &mut entry);
                // A table that waits to be read has not yet been given the expressions of its name.
                let shape = self.catalog.shapes.settle(&from, &entry.definition.shape);
                // The rows that Doris has under the new name were never this table's.
                entry.forget_lesser_cause(Cause::Truncated);
                // A name that it only passes through, as in a swap, has no claim on the next table.
                if !matches!(effect, Some(Effect::Renamed)) {
                    guard::vacate(self.catalog, &from, &entry, false);
                    self.vacated.insert(from.clone(), shape.clone());
                }
                entry.reshape(self.shape_at(&to, &shape));
                follow_rename(Arc::make_mut(&mut entry.definition), &from, &from, &to);
                guard::succeed(self.catalog, &to, &mut entry, Arrival::Filled);
                if is_inside
                    && !self.catalog.filter.covers(&from.database)
                    && entry.published().is_none()
                {
                    entry.invalidate_schema(
                        Cause::Added,
                        "it was renamed from a database outside the filter",
                    );
                }
                self.catalog.insert(&to, entry);
            }
            None if is_inside => {
                let shape = self.catalog.shapes.settle(&from, &Shape::default());
                let definition = TableDef {
                    masked: self.catalog.masks.expected(&from),
                    shape: self.shape_at(&to, &shape),
                    ..TableDef::default()
                };
                let mut entry = Entry::new(Arc::new(definition));
                entry.invalidate_schema(
                    Cause::Added,
                    "it was renamed from a table that is not tracked",
                );
                self.catalog.insert(&to, entry);
            }
            None => return,
        }
        self.effects.insert(to, effect.unwrap_or_default());
    }

    /// A table that takes another's place, as in a cut-over, gets that one's expressions too.
    fn shape_at(&self, name: &TableName, shape: &Shape) -> Shape {
        let inherited = self.vacated.get(name).map_or(&[][..], |it| &it.expressions);
        self.catalog.shapes.inherit(name, shape, inherited)
    }

    /// A renamed table whose rows were not being published is not whole in Doris, or not there at
    /// all. If its new name is in use there, the two tables give up what they were published as, so
    /// that the name keeps its Doris table. Returns the name that the renamed one has given up.
    fn part_from_incomplete(&mut self, name: &TableName) -> Option<TableName> {
        let is_called = |entry: &Entry| {
            entry
                .published()
                .is_some_and(|published| published.name == *name)
        };
        let is_whole = |entry: &Entry| entry.streaming().is_some();
        let was_in_use = self.vacated.contains_key(name) || self.departed.contains_key(name);
        if !was_in_use
            || self
                .catalog
                .get(name)
                .is_none_or(|entry| is_whole(entry) || is_called(entry))
        {
            return None;
        }
        let holders = self.catalog.names_where(|_, entry| is_called(entry));
        // In a swap or a rotation each table has a place to go to, and its kept and marked rows
        // must go with it.
        let was = self
            .catalog
            .get(name)
            .and_then(|entry| entry.published())
            .map(|published| published.name.clone());
        let is_refilled = was
            .as_ref()
            .and_then(|was| self.catalog.get(was))
            .is_some_and(|entry| entry.published().is_some());
        if is_refilled
            || holders
                .iter()
                .any(|holder| self.vacated.contains_key(holder))
        {
            return None;
        }
        if holders.is_empty() && !self.departed.contains_key(name) {
            return None;
        }
        for name in holders.iter().chain([name]) {
            self.unpublish(name);
        }
        was
    }

    fn unpublish(&mut self, name: &TableName) {
        let entry = self.catalog.edit(name, Entry::unpublish);
        self.depart(entry);
    }

    fn prepare_ddl(mut self) -> Outcome {
        let (captured, uncaptured): (Vec<_>, Vec<_>) = std::mem::take(&mut self.effects)
            .into_iter()
            .partition(|(name, _)| self.catalog.filter.captures(name));
        for (name, _) in &uncaptured {
            self.unpublish(name);
        }
        let mut successors = BTreeSet::new();
        for (name, _) in &captured {
            successors.extend(self.part_from_incomplete(name));
        }
        for (name, effect) in captured {
            let Some(mut entry) = self.catalog.remove(&name) else {
                continue;
            };
            let is_newcomer = entry.published().is_none()
                && !matches!(effect, Effect::Created | Effect::Truncated);
            if is_newcomer {
                // As in an online schema change: Doris keeps the name's old rows readable until the
                // new ones are in.
                if let Some(departed) = self.departed.remove(&name) {
                    entry.succeed(departed);
                }
                entry.suspend();
                entry.request_snapshot(Cause::Added, "the table took a captured name");
                self.catalog.unmeasured.push(name.clone());
            }
            if let Some(action) = action(&entry, &name, effect, &self.catalog.masks) {
                let (before, definition) =
                    (entry.published().cloned(), entry.definition_for_sinks());
                self.outcome.pending_changes.push(PendingChange {
                    name: name.clone(),
                    before,
                    definition,
                    action,
                    lives_on: false,
                });
            }
            self.catalog.insert(&name, entry);
        }
        self.moves.remember(self.catalog);
        for (name, entry) in self.departed {
            self.outcome.pending_changes.push(PendingChange {
                lives_on: successors.contains(&name),
                name,
                before: entry.published().cloned(),
                definition: entry.definition,
                action: Action::Drop,
            });
        }
        self.outcome
    }
}

/// Whether the sinks have values that are to be masked, which no copy of their columns may outlast.
fn awaits_mask(entry: &Entry, name: &TableName, masks: &Masks) -> bool {
    let announced = entry.definition_for_sinks();
    let former = entry.published().map(|published| &published.name);
    let mut due = (former.into_iter().chain([name])).flat_map(|it| masks.masked(it, &announced));
    due.any(|masked| announced.mask_of(masked.column).is_none())
}

fn action(entry: &Entry, name: &TableName, effect: Effect, masks: &Masks) -> Option<Action> {
    // No snapshot tells how rows went missing, which a sink that keeps them must know.
    let removes_rows = matches!(effect, Effect::Truncated | Effect::PartitionRemoved);
    if entry.state().is_suspended() && !removes_rows
        || entry.published().is_none() && !matches!(effect, Effect::Created)
    {
        // The coming snapshot tells the rest, but another table may need the old name before then.
        let renamed = entry
            .published()
            .is_some_and(|published| published.name != *name);
        let has_news =
            renamed || entry.published().is_some() && matches!(effect, Effect::ColumnsMoved);
        return has_news.then(|| Action::Alter {
            fills: BTreeMap::new(),
            may_hide_drops: entry.may_hide_drops() && !awaits_mask(entry, name, masks),
            misfits: Vec::new(),
        });
    }
    Some(match effect {
        Effect::Created => Action::Create,
        Effect::Renamed | Effect::ColumnsMoved => Action::alter(BTreeMap::new()),
        Effect::Altered(fills, misfits) => Action::Alter {
            fills,
            may_hide_drops: false,
            misfits,
        },
        Effect::Truncated => Action::Truncate,
        Effect::PartitionRemoved => Action::RemovePartition,
        Effect::RowsRemoved(rows) => Action::RemoveRows(rows),
        Effect::Rewritten(reason) => {
            tracing::info!(table = %name, "the ALTER needs a snapshot: {reason}");
            // This snapshot also meets any need that is pending.
            let also = entry
                .need()
                .into_iter()
                .flat_map(Need::causes)
                .filter(|&cause| cause != Cause::Ddl)
                .collect();
            Action::SnapshotBegin {
                cause: Cause::Ddl,
                also,
                source_bytes: entry.source_bytes,
            }
        }
    })
}
