//! What capture knows of each table at the stream's position.
//!
//! Every table of a database that the filter covers is tracked, also those not captured: a captured
//! table can be created like one, renamed from one, or hang on one by a foreign key. Of other
//! databases, only the tables are tracked from which a cascade can reach a captured one, and those
//! that have taken masks along.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use lockstep_config::TableFilter;
use lockstep_table::{Charset, ForeignKey, TableDef, TableExpression, TableName};
use lockstep_wire::{Cause, Problem, Sequence, TableId};

use super::ancestors::{Ancestors, Unseen};
use super::chosen_keys::ChosenKeys;
use super::entry::{Entry, OldValues};
use super::masks::{Doubt, Formers, Masks, guard, originals};
use super::shapes::{self, Shapes};

pub struct Catalog {
    pub filter: TableFilter,
    pub masks: Masks,
    pub keys: ChosenKeys,
    pub shapes: Shapes,
    pub formers: Formers,
    /// The tables whose trail is not empty.
    trailed: BTreeSet<TableName>,
    held: BTreeSet<TableName>,
    pub has_unshown_holds: bool,
    pub ancestors: Ancestors,
    unseen: OnceLock<Unseen>,
    /// The tracked tables of databases that the filter does not cover.
    pub outside: BTreeSet<TableName>,
    /// Tables whose first snapshot under a name is due, and that may have grown since their size
    /// was read.
    pub unmeasured: Vec<TableName>,
    pub databases: BTreeMap<String, Charset>,
    tables: BTreeMap<TableName, Entry>,
    pub unresolved: BTreeSet<TableName>,
    /// The tables whose definitions hold, but lack their partitions or a foreign key's columns.
    pub incomplete: BTreeSet<TableName>,
    /// Captured tables with a known definition that await a snapshot, and are not held back.
    pub awaiting_snapshot: BTreeSet<TableName>,
    /// Changed since the last checkpoint.
    pub unsaved_tables: BTreeSet<TableName>,
    pub unsaved_databases: BTreeSet<String>,
    /// The tables that have a foreign key to each table.
    children: HashMap<TableName, BTreeSet<TableName>>,
    /// Grows with every change, so that what is derived from the catalog can tell that it is out of
    /// date.
    pub generation: u64,
}

impl Catalog {
    pub fn new(filter: TableFilter, masks: Masks, keys: ChosenKeys, shapes: Shapes) -> Self {
        Self {
            filter,
            masks,
            keys,
            shapes,
            formers: Formers::default(),
            trailed: BTreeSet::new(),
            held: BTreeSet::new(),
            has_unshown_holds: false,
            ancestors: Ancestors::default(),
            unseen: OnceLock::new(),
            outside: BTreeSet::new(),
            unmeasured: Vec::new(),
            databases: BTreeMap::new(),
            tables: BTreeMap::new(),
            unresolved: BTreeSet::new(),
            incomplete: BTreeSet::new(),
            awaiting_snapshot: BTreeSet::new(),
            unsaved_tables: BTreeSet::new(),
            unsaved_databases: BTreeSet::new(),
            children: HashMap::new(),
            generation: 0,
        }
    }

    pub fn get(&self, name: &TableName) -> Option<&Entry> {
        self.tables.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TableName, &Entry)> {
        self.tables.iter()
    }

    /// Whether the name's rows are published under this id.
    pub fn streams(&self, table: TableId, name: &TableName) -> bool {
        self.get(name)
            .and_then(Entry::streaming)
            .is_some_and(|published| published.id == table)
    }

    /// The tables that masks bear on.
    pub fn trailed(&self) -> impl Iterator<Item = (&TableName, &Entry)> {
        self.trailed.iter().map(|name| (name, &self.tables[name]))
    }

    /// The tables that are held back for a mask or an expression, each with the cause and the fix.
    pub fn held(&self) -> impl Iterator<Item = (&TableName, Problem)> {
        let hold = |name| Some((name, self.tables.get(name)?.hold()?));
        self.held.iter().filter_map(hold)
    }

    pub fn names_where(&self, wanted: impl Fn(&TableName, &Entry) -> bool) -> Vec<TableName> {
        self.iter()
            .filter(|(name, entry)| wanted(name, entry))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// The tables of these databases, or with `None` of all.
    pub fn names_in(&self, databases: Option<&[String]>) -> Vec<TableName> {
        self.names_where(|name, _| {
            databases.is_none_or(|databases| databases.contains(&name.database))
        })
    }

    pub fn remove(&mut self, name: &TableName) -> Option<Entry> {
        let entry = self.tables.remove(name)?;
        for key in &entry.definition.foreign_keys {
            self.children
                .get_mut(&key.parent)
                .map(|children| children.remove(name));
        }
        self.unresolved.remove(name);
        self.incomplete.remove(name);
        self.awaiting_snapshot.remove(name);
        self.trailed.remove(name);
        self.has_unshown_holds |= self.held.remove(name);
        self.outside.remove(name);
        self.forget_unseen(&entry);
        self.touch(name);
        Some(entry)
    }

    /// The server does not have the table, and no statement told where it went.
    pub fn remove_missing(&mut self, name: &TableName) {
        if let Some(entry) = self.remove(name) {
            guard::vacate(self, name, &entry, true);
        }
        self.note_absent(name);
    }

    pub fn note_absent(&mut self, name: &TableName) {
        if self.references(name).next().is_some() {
            self.ancestors.absent.insert(name.clone());
        }
    }

    /// Gives an unresolved table the definition that the server has.
    pub fn resolve(&mut self, name: &TableName, definition: TableDef, created_at: u64) {
        let Some(mut entry) = self.remove(name) else {
            return;
        };
        guard::redefine(self, name, &mut entry, definition, created_at);
        entry.resolve();
        self.insert(name, entry);
    }

    pub fn insert(&mut self, name: &TableName, mut entry: Entry) {
        self.remove(name);
        self.settle_masks(name, &mut entry);
        entry.set_chosen_key(self.keys.settle(
            name,
            &entry.definition,
            &entry.definition.chosen_key,
        ));
        self.settle_shape(name, &mut entry);
        entry.trail.note(&self.masks, name, &entry.definition);
        let is_held = entry.hold().is_some();
        if is_held {
            self.held.insert(name.clone());
            self.has_unshown_holds = true;
            entry.suspend();
            if entry.need().is_none() {
                let cause = if entry.published().is_some() {
                    Cause::Requested
                } else {
                    Cause::Added
                };
                entry.request_snapshot(cause, "it was held back");
            }
        }
        // A published table may only be passing through the name, or its id may go to a successor.
        if entry.published().is_none() && !self.filter.captures(name) {
            entry.cancel_snapshots();
        }
        for key in &entry.definition.foreign_keys {
            self.children
                .entry(key.parent.clone())
                .or_default()
                .insert(name.clone());
        }
        if entry.is_unresolved() {
            self.unresolved.insert(name.clone());
        } else if entry.awaits_snapshot() && !is_held {
            self.awaiting_snapshot.insert(name.clone());
        }
        if entry.is_incomplete() {
            self.incomplete.insert(name.clone());
        }
        if !entry.trail.is_empty() {
            self.trailed.insert(name.clone());
        }
        if !self.filter.covers(&name.database) {
            self.outside.insert(name.clone());
        }
        self.forget_unseen(&entry);
        self.tables.insert(name.clone(), entry);
        self.touch(name);
    }

    /// Every definition passes here, so no row is published under masks that the settings or its
    /// name have outdated.
    fn settle_masks(&self, name: &TableName, entry: &mut Entry) {
        let masked = if entry.is_unresolved() {
            return;
        } else {
            self.masks.masked(name, &entry.definition)
        };
        if masked != entry.definition.masked {
            let settled = TableDef {
                masked,
                ..TableDef::clone(&entry.definition)
            };
            // The settings may name the column as MySQL does now, after a rename that the stream
            // has yet to reach.
            if entry
                .definition
                .masked
                .iter()
                .any(|was| settled.mask_of(was.column).is_none())
            {
                return entry.invalidate_schema(Cause::Requested, "a mask was removed");
            }
            entry.set_masks(settled);
        }
    }

    /// Every definition passes here too, so no row is published under an outdated shape.
    fn settle_shape(&self, name: &TableName, entry: &mut Entry) {
        if entry.is_unresolved() {
            return;
        }
        let inherited = self.expressions_of_original(name);
        let shape = (self.shapes).inherit(name, &entry.definition.shape, inherited);
        let matters = self.filter.captures(name) || entry.published().is_some();
        if shape.is_outdated && matters && entry.refusal.is_none() {
            let reason = "table.where or table.computed is to be applied to it anew";
            entry.invalidate_schema(Cause::Requested, reason);
        }
        if shape != entry.definition.shape {
            Arc::make_mut(&mut entry.definition).shape = shape;
        }
        if !entry.definition.shape.is_outdated {
            entry.refusal = shapes::conflict(&entry.definition);
        }
    }

    /// Those of the table that an online schema change has named this one after, if any.
    pub fn expressions_of_original(&self, name: &TableName) -> &[TableExpression] {
        let original = originals(name).find_map(|name| self.get(&name));
        original.map_or(&[], |it| &it.definition.shape.expressions)
    }

    /// The shape no longer suits the server or this release, so it is made anew.
    pub fn outdate_shape(&mut self, name: &TableName, reason: &str) {
        self.edit(name, |entry| {
            entry.invalidate_schema(Cause::Requested, reason)
        });
    }

    /// Notes that a change of the table comes without its old values. False if a snapshot must take
    /// its place.
    pub fn may_leave_out_old_values(&mut self, name: &TableName) -> bool {
        let old_values = self.get(name).map(Entry::old_values);
        match old_values {
            Some(OldValues::Unneeded) => {
                self.edit(name, |entry| entry.set_old_values(OldValues::LeftOut));
            }
            Some(OldValues::Needed) => {
                self.request_snapshot(
                    name,
                    Cause::Unlogged,
                    "partitions and soft deletes need a changed row's old values",
                );
            }
            Some(OldValues::LeftOut) | None => {}
        }
        old_values != Some(OldValues::Needed)
    }

    /// Sinks have asked for the old values of these tables.
    pub fn need_old_values(&mut self, tables: &BTreeSet<TableId>) {
        let is_news = |entry: &Entry| {
            entry.old_values() != OldValues::Needed
                && entry.published().is_some_and(|it| tables.contains(&it.id))
        };
        for name in self.names_where(|_, entry| is_news(entry)) {
            let was = self.edit(&name, |entry| {
                let was = entry.old_values();
                entry.set_old_values(OldValues::Needed);
                was
            });
            if was == Some(OldValues::LeftOut) {
                self.request_snapshot(
                    &name,
                    Cause::Requested,
                    "some of its changes lack their old values",
                );
            }
        }
    }

    /// After a lost checkpoint every past request is read again, but an old resync is no leave to
    /// discard today's rows.
    pub fn forget_resyncs(&mut self) {
        for name in
            self.names_where(|_, entry| entry.need().is_some_and(|need| need.has(Cause::Resync)))
        {
            self.edit(&name, |entry| entry.forget_lesser_cause(Cause::Resync));
        }
    }

    /// Dates what the tables have come to lack since the last commit.
    pub fn stamp(&mut self, now: Sequence) {
        for name in &self.unsaved_tables {
            if let Some(entry) = self.tables.get_mut(name) {
                entry.stamp(now);
            }
        }
    }

    fn touch(&mut self, name: &TableName) {
        self.unsaved_tables.insert(name.clone());
        self.generation += 1;
    }

    pub fn edit<T>(&mut self, name: &TableName, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let mut entry = self.remove(name)?;
        let result = change(&mut entry);
        self.insert(name, entry);
        Some(result)
    }

    pub fn set_database(&mut self, name: &str, charset: Option<Charset>) {
        if self.filter.covers(name) {
            match charset {
                Some(charset) => self.databases.insert(name.into(), charset),
                None => self.databases.remove(name),
            };
            self.unsaved_databases.insert(name.into());
        }
    }

    /// Schedules a snapshot, if the table is captured and none is scheduled for this cause.
    pub fn request_snapshot(&mut self, name: &TableName, cause: Cause, reason: &str) {
        let is_news = |entry: &Entry| entry.need().is_none_or(|need| !need.has(cause));
        if self.get(name).is_some_and(is_news) && self.filter.captures(name) {
            tracing::info!(table = %name, "stale until its next snapshot: {reason}");
            self.edit(name, |entry| entry.request_snapshot(cause, reason));
        }
    }

    /// Schedules reading the definition from the server, and then a snapshot.
    pub fn invalidate_schema(&mut self, name: &TableName, cause: Cause, reason: &str) {
        if self.filter.covers(&name.database) || self.outside.contains(name) {
            let mut entry = self.remove(name).unwrap_or_default();
            entry.invalidate_schema(cause, reason);
            if !self.masks.is_empty() {
                entry.trail.doubt = entry.trail.doubt.max(Doubt::of(cause));
            }
            self.insert(name, entry);
        }
    }

    /// Brings the tracked tables in line with a filter that may have changed. Doris keeps what is
    /// left out.
    pub fn follow_filter(&mut self) {
        for name in self
            .names_where(|name, entry| self.filter.captures(name) != entry.published().is_some())
        {
            let captured = self.filter.captures(&name);
            self.edit(&name, |entry| {
                entry.unpublish();
                // Only reading the definition also tells the table's size.
                if captured && entry.need().is_none() {
                    entry.invalidate_schema(Cause::Added, "the table joined the filter");
                }
            });
        }
        crate::schema::ancestors::release(self);
        let uncovered = self
            .databases
            .extract_if(.., |name, _| !self.filter.covers(name));
        self.unsaved_databases
            .extend(uncovered.map(|(name, _)| name));
    }

    /// The foreign keys that point at `parent`, with their tables.
    pub fn references<'a>(
        &'a self,
        parent: &'a TableName,
    ) -> impl Iterator<Item = (&'a TableName, &'a ForeignKey)> {
        self.children
            .get(parent)
            .into_iter()
            .flatten()
            .flat_map(move |child| {
                let keys = self.tables[child].definition.foreign_keys.iter();
                keys.filter(move |key| key.parent == *parent)
                    .map(move |key| (child, key))
            })
    }

    /// The names that foreign keys refer to.
    pub fn parents(&self) -> impl Iterator<Item = &TableName> {
        self.children
            .iter()
            .filter(|(_, children)| !children.is_empty())
            .map(|(parent, _)| parent)
    }

    pub fn unseen(&self) -> &Unseen {
        self.unseen.get_or_init(|| Unseen::of(self))
    }

    fn forget_unseen(&mut self, changed: &Entry) {
        if changed.is_unresolved() || !changed.definition.foreign_keys.is_empty() {
            self.unseen.take();
        }
    }

    /// `table` and all that a change to it can cascade into.
    pub fn cascades_from(&self, table: &TableName) -> BTreeSet<TableName> {
        let mut reached = self.descendants(table);
        reached.extend(self.unseen().on_delete.iter().cloned());
        reached
    }

    /// `table` and all that a change to it can cascade into by the foreign keys that are known.
    pub fn descendants(&self, table: &TableName) -> BTreeSet<TableName> {
        let (mut reached, mut queue) = (BTreeSet::new(), vec![table.clone()]);
        while let Some(table) = queue.pop() {
            if reached.insert(table.clone()) {
                let acting = self.references(&table).filter(|(_, key)| key.acts());
                queue.extend(acting.map(|(child, _)| child.clone()));
            }
        }
        reached
    }
}

impl lockstep_ddl::Schema for Catalog {
    fn table(&self, name: &TableName) -> Option<&TableDef> {
        self.get(name)
            .filter(|entry| !entry.is_unresolved())
            .map(|entry| &*entry.definition)
    }

    fn last_known(&self, name: &TableName) -> Option<&TableDef> {
        self.get(name)
            .filter(|entry| entry.is_followed())
            .map(|entry| &*entry.definition)
    }

    fn database_charset(&self, database: &str) -> Option<&Charset> {
        self.databases.get(database)
    }
}
