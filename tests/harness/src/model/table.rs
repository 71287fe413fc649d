//! One MySQL table, and what each statement does to the rows that Doris may hold for it.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Column, Definition, Key, LONGEST_PLAIN_VALUE, NOT_TEXT, Row};
use super::expressions;
use super::held::{Fate, Held, States, Version};
use super::policy::{Followed, Policy};
use super::settings::{Mask, Removal, Settings};
use super::step::{Change, Logging};

/// No statement changes these in a shard.
pub(super) const STEADY_COLUMNS: [&str; 3] = ["v", "note", "tag"];

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub definition: Definition,
    /// As MySQL has them.
    pub rows: BTreeMap<u32, Row>,
    pub policy: Policy,
    pub followed: Followed,
    pub(super) held: Held,
    pub(super) recent: Recent,
    /// Rows that were carried out of a partitioned table still have its stand-in for NULL.
    pub(super) was_partitioned: bool,
    /// A shard's rows can keep their values in these for as long as another shard has the column.
    pub(super) dropped_columns: BTreeSet<String>,
}

/// What has happened since the last comparison. Each of these opens one documented limit.
#[derive(Clone, Debug, Default)]
pub(super) struct Recent {
    /// The table may be waiting for a snapshot, so Doris may miss writes.
    pub awaits_snapshot: bool,
    /// Its changes may not reach Doris at all until that snapshot begins, so a TRUNCATE can keep a
    /// deleted row.
    pub is_suspended: bool,
    /// Even a TRUNCATE may have gone unseen, so Doris cannot tell deleted rows from rows to keep.
    pub has_gap: bool,
    /// Soft deletes begin and end only with the rebuild that adds or drops their column.
    pub changed_soft_deletes: bool,
    pub kept_partition: bool,
    pub was_cut_over: bool,
    /// The settings have ended `merge_into`, which takes effect only with the table's next snapshot.
    pub is_leaving_merge: bool,
    pub added_column: bool,
    pub dropped_column: bool,
    /// A column changed in a way that old rows cannot follow through a rebuild.
    pub changed_column: bool,
    /// It is a departed shard, and a shard with another key has been in its merged table.
    pub met_another_key: bool,
    /// The names that it has had in Doris.
    pub names_in_doris: BTreeSet<String>,
}

impl Table {
    pub(super) fn new(
        name: &str,
        definition: Definition,
        mut followed: Followed,
        settings: &Settings,
    ) -> Self {
        followed.update(name, &definition, settings);
        let policy = Policy::of(name, &followed, settings);
        Self {
            name: name.to_owned(),
            definition,
            rows: BTreeMap::new(),
            followed,
            held: Held::default(),
            recent: Recent {
                names_in_doris: [policy.name_in_doris.clone()].into(),
                // A new table with expressions is published only from its first snapshot on.
                awaits_snapshot: policy.has_expressions,
                is_suspended: policy.has_expressions,
                ..Recent::default()
            },
            was_partitioned: policy.partition_unit.is_some(),
            dropped_columns: BTreeSet::new(),
            policy,
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.definition.key == Key::None
    }

    pub fn is_parent(&self) -> bool {
        super::PARENTS.contains(&self.name.as_str())
    }

    /// MySQL's rows that meet the filter.
    pub fn published(&self) -> impl Iterator<Item = (u32, Row)> {
        let rows = self.rows.clone().into_iter();
        rows.filter(|(_, row)| self.policy.publishes(row))
    }

    pub fn publishes(&self, id: u32) -> bool {
        let row = self.rows.get(&id);
        row.is_some_and(|row| self.policy.publishes(row))
    }

    pub fn may_retain_rows(&self) -> bool {
        self.held.may_retain_some()
    }

    /// How many rows Doris keeps for it. It is exact just after a comparison.
    pub fn kept_rows(&self) -> usize {
        self.held.count(Fate::Kept)
    }

    pub fn marked_rows(&self) -> usize {
        self.held.count(Fate::Marked)
    }

    /// Whether its kept and marked rows may not fit a rebuilt table, which then parks.
    pub(super) fn may_park(&self) -> bool {
        let recent = &self.recent;
        // A rebuild cannot tell a column that went and one that came from one that was renamed.
        let may_be_renamed = recent.added_column && recent.dropped_column;
        let would_double = self.is_keyless() && (recent.kept_partition || recent.has_gap);
        recent.awaits_snapshot && (recent.changed_column || may_be_renamed || would_double)
    }

    pub(super) fn insert(&mut self, id: u32, row: Row, logging: Logging) {
        let is_bad = row
            .values()
            .flatten()
            .any(|value| value == NOT_TEXT || value.len() > LONGEST_PLAIN_VALUE);
        self.recent.awaits_snapshot |=
            is_bad || matches!(logging, Logging::Statement | Logging::Unlogged);
        if is_bad && self.policy.may_keep() {
            self.held.allow_sweep(id);
        }
        if !self.policy.publishes(&row) {
            if self.publishes(id) {
                self.delete(id, logging);
            }
            self.rows.insert(id, row);
            if is_bad || logging != Logging::Full {
                self.held.allow_removal(id);
            }
            return;
        }
        let key = self.definition.key;
        // The first invalid date turns the key's column into text, by a rebuild.
        if key.is_invalid(id) && !self.rows.keys().any(|&other| key.is_invalid(other)) {
            self.suspend();
        }
        self.rows.insert(id, row.clone());
        if self.recent.awaits_snapshot {
            self.held.allow(id, Version::new(Fate::Live, row));
        } else {
            self.held.replace(id, row);
        }
    }

    pub(super) fn update(&mut self, id: u32, new_id: u32, changes: &Row, logging: Logging) {
        self.recent.awaits_snapshot |= logging != Logging::Full || self.is_keyless();
        let mut row = self.rows[&id].clone();
        row.extend(changes.clone());
        if new_id != id {
            self.delete(id, logging);
        }
        self.insert(new_id, row, logging);
    }

    pub(super) fn delete(&mut self, id: u32, logging: Logging) {
        if !self.publishes(id) && logging != Logging::Full {
            self.held.allow_removal(id);
        }
        self.rows.remove(&id);
        let has_no_event =
            matches!(logging, Logging::Statement | Logging::Unlogged) || self.is_keyless();
        let needs_old_values = self.policy.soft_delete || self.policy.partition_unit.is_some();
        // A shard that leaves during a rebuild leaves its rows as the old table had them.
        let may_be_stale =
            self.recent.is_suspended || self.is_retaining_shard() && self.recent.awaits_snapshot;
        if has_no_event || may_be_stale || logging != Logging::Full && needs_old_values {
            self.remove_without_event(id);
        } else {
            self.held.change(id, Fate::Live, self.fate_of_deleted());
        }
    }

    pub(super) fn is_retaining_shard(&self) -> bool {
        self.policy.merges && (self.policy.may_keep() || self.held.may_retain_some())
    }

    /// What stays in the merged table when this shard leaves it, if anything may.
    pub(super) fn left_behind(&self, is_dropped: bool) -> Option<Self> {
        if !self.is_retaining_shard() && !self.recent.changed_soft_deletes {
            return None;
        }
        let mut left = self.clone();
        let (held, recent) = (&mut left.held, &self.recent);
        let keeps = is_dropped && self.policy.keep_on.contains(&Removal::DropTable);
        let may_be_mixed = recent.kept_partition || recent.has_gap && self.policy.keeps_rows();
        if keeps {
            held.change_all(Fate::Live, Some(Fate::Kept));
        } else if may_be_mixed {
            held.change_all(Fate::Live, Some(Fate::Unswept));
        } else {
            held.change_all(Fate::Live, self.fate_of_deleted().filter(|_| is_dropped));
        }
        if keeps || may_be_mixed {
            held.allow_keeping_unswept();
        }
        held.allow_absence(|states| states.versions.iter().any(|it| it.fate == Fate::Unswept));
        held.change_all(Fate::Unswept, self.fate_of_deleted());
        if recent.changed_soft_deletes {
            held.allow_absence(States::may_be_marked);
        }
        held.leave_behind(&STEADY_COLUMNS);
        left.rows.clear();
        Some(left)
    }

    pub(super) fn suspend(&mut self) {
        self.recent.awaits_snapshot = true;
        self.recent.is_suspended = true;
    }

    fn remove_without_event(&mut self, id: u32) {
        self.recent.awaits_snapshot = true;
        self.held.change(id, Fate::Live, Some(Fate::Unswept));
    }

    fn fate_of_deleted(&self) -> Option<Fate> {
        (self.policy.soft_delete || self.recent.changed_soft_deletes).then_some(Fate::Marked)
    }

    pub(super) fn truncate(&mut self) {
        self.rows.clear();
        if self.policy.keep_on.contains(&Removal::Truncate) {
            self.held.change_all(Fate::Live, Some(Fate::Kept));
            self.held.allow_keeping_unswept();
            return;
        }
        // Like a delete, it reaches a stale table only with the snapshot.
        let stale = self.recent.is_suspended.then_some(Fate::Unswept);
        for fate in [Fate::Live, Fate::Unswept] {
            self.held.change_all(fate, self.fate_of_deleted().or(stale));
        }
        self.held.change_all(Fate::Kept, self.fate_of_deleted());
    }

    pub(super) fn remove_partition(&mut self, bound: u32, drops: bool) {
        let bounds = self
            .definition
            .partitions
            .as_mut()
            .expect("the table has partitions");
        let start = bounds
            .iter()
            .copied()
            .filter(|&other| other < bound)
            .max()
            .unwrap_or(0);
        if drops {
            bounds.retain(|&other| other != bound);
        }
        let keeps = self.policy.keep_on.contains(&Removal::DropPartition);
        for id in start..bound {
            self.rows.remove(&id);
            self.held.change(
                id,
                Fate::Live,
                Some(if keeps { Fate::Kept } else { Fate::Unswept }),
            );
        }
        self.recent.kept_partition |= keeps;
        self.recent.awaits_snapshot = true;
    }

    pub(super) fn alter(&mut self, change: &Change) {
        if let Change::Widen(name) | Change::Narrow(name) = change
            && self.policy.has_expressions
            && expressions::is_operand(name)
        {
            self.suspend();
        }
        match change {
            Change::Add(column) => self.add_column(column),
            Change::Drop(name) => self.drop_column(name),
            Change::Rename { from, to } => self.rename_column(from, to),
            Change::Widen(name) => self.column(name).kind = "BIGINT",
            Change::Narrow(name) => {
                self.column(name).kind = "MEDIUMINT";
                self.recent.awaits_snapshot = true;
                self.recent.changed_column = true;
            }
            Change::AddKey => {
                self.definition.key = Key::Int;
                self.recent.awaits_snapshot = true;
                self.recent.changed_column = true;
            }
            Change::WidenKey => {
                self.definition.key = Key::BigInt;
                self.recent.awaits_snapshot = true;
            }
        }
    }

    fn column(&mut self, name: &str) -> &mut Column {
        self.definition
            .columns
            .iter_mut()
            .find(|column| column.name == name)
            .expect("the table has the column")
    }

    fn add_column(&mut self, column: &Column) {
        // The merged table may have the column already, with other values.
        self.recent.awaits_snapshot |= column.has_expression_default() || self.is_retaining_shard();
        self.recent.added_column |= self.recent.awaits_snapshot;
        self.definition.columns.push(column.clone());
        for row in self.rows.values_mut() {
            row.insert(column.name.clone(), column.default_value());
        }
        self.held.add_column(
            &column.name,
            &column.default_value(),
            !self.recent.awaits_snapshot,
        );
    }

    fn drop_column(&mut self, name: &str) {
        self.recent.dropped_column |= self.recent.awaits_snapshot;
        self.dropped_columns.insert(name.to_owned());
        self.definition.columns.retain(|column| column.name != name);
        for row in self.rows.values_mut() {
            row.remove(name);
        }
        self.held.drop_column(name);
    }

    fn rename_column(&mut self, from: &str, to: &str) {
        self.recent.changed_column |= self.recent.awaits_snapshot;
        self.column(from).name = to.to_owned();
        for row in self.rows.values_mut() {
            let value = row.remove(from).flatten();
            row.insert(to.to_owned(), value);
        }
        self.held.rename_column(from, to);
        self.followed.rename_column(from, to);
        if let Some(mask) = self.policy.masks.remove(from) {
            self.policy.masks.insert(to.to_owned(), mask);
        }
    }

    /// A cut-over: the name's Doris table, with all that it holds, now stands for `successor`'s
    /// columns and rows.
    pub(super) fn become_successor(&mut self, successor: Table) {
        self.suspend();
        self.recent.was_cut_over = true;
        for column in self.definition.columns.clone() {
            match successor.definition.column(&column.name) {
                None => self.drop_column(&column.name),
                Some(new) => {
                    self.recent.changed_column |= new.kind != column.kind && new.kind != "BIGINT"
                }
            }
        }
        for column in &successor.definition.columns {
            if self.definition.column(&column.name).is_none() {
                self.add_column(column);
            }
        }
        for id in std::mem::take(&mut self.rows).into_keys() {
            if !successor.publishes(id) {
                self.remove_without_event(id);
            }
        }
        self.definition = successor.definition;
        self.followed.masks.extend(successor.followed.masks);
        for (id, row) in successor.rows {
            self.insert(id, row, Logging::Full);
        }
    }

    /// Doris has nothing of it yet, and gets its rows by a snapshot.
    pub(super) fn start_afresh(&mut self) {
        self.held = Held::default();
        self.suspend();
        for (id, row) in Vec::from_iter(self.published()) {
            self.held.allow(id, Version::new(Fate::Live, row));
        }
    }

    /// Doris drops the table unless it has kept or marked rows, which wait there for its return.
    pub(super) fn leave_retained_rows(&mut self) {
        let is_current = !self.recent.awaits_snapshot;
        self.held.allow_absence(|states| {
            !states.versions.iter().all(Version::is_retained) || states.is_recent && !is_current
        });
        self.suspend();
    }

    /// Takes up what the settings say about its present name and columns.
    pub(super) fn follow(&mut self, settings: &Settings) {
        self.followed.update(&self.name, &self.definition, settings);
        let new = Policy::of(&self.name, &self.followed, settings);
        let old = std::mem::replace(&mut self.policy, new.clone());
        self.recent.names_in_doris.insert(new.name_in_doris.clone());
        self.was_partitioned |= new.partition_unit.is_some();
        self.recent.awaits_snapshot |= old.soft_delete != new.soft_delete
            || old.partition_unit != new.partition_unit
            || old.merges != new.merges;
        if old.soft_delete != new.soft_delete {
            self.recent.changed_soft_deletes = true;
            self.held.allow_absence(States::may_be_marked);
        }
        for column in &self.definition.columns {
            let (was, is) = (old.masks.get(&column.name), new.masks.get(&column.name));
            if was == is && (is != Some(&Mask::Hashed) || old.hash_key == new.hash_key) {
                continue;
            }
            self.recent.awaits_snapshot = true;
            self.recent.is_suspended = true;
            self.held.allow_blank(&column.name);
            match (was, is) {
                (Some(Mask::Excluded), _) => self.recent.added_column = true,
                (_, Some(Mask::Excluded)) => self.recent.dropped_column = true,
                (Some(_), None) => self.recent.changed_column = true,
                _ => {}
            }
        }
    }

    /// Every snapshot has ended.
    pub(super) fn settle(&mut self) {
        if self.recent.kept_partition || self.recent.has_gap && self.policy.keeps_rows() {
            self.held.allow_keeping_unswept();
        }
        self.held.change_all(Fate::Unswept, self.fate_of_deleted());
        if !self.policy.soft_delete {
            self.held.change_all(Fate::Marked, None);
        }
        if self.recent.changed_soft_deletes {
            self.held.allow_absence(States::may_be_marked);
        }
        if self.may_park() {
            // A table with nothing marked yet is replaced outright, with the rows that it had still
            // to mark.
            self.held
                .allow_absence(|states| states.is_recent && states.may_be_marked());
        }
        for (id, row) in Vec::from_iter(self.published()) {
            self.held.replace(id, row);
        }
    }
}
