//! Says what Doris must hold for one database under its `[[table]]` settings. No I/O happens here.
//!
//! This is a second implementation of docs/shaping.md and docs/keeping-data.md, apart from the
//! product's. A row that MySQL has must be in Doris exactly. Under any other key, Doris must hold a
//! kept or marked row, may hold one, or must hold none. "May" comes only from a limit that those
//! pages state, and ends at the next comparison: what Doris shows then is what it must go on
//! holding.

mod cascade;
mod definition;
mod departed;
mod expected;
mod expressions;
mod held;
mod policy;
mod remnant;
mod settings;
mod step;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use self::cascade::{ForeignKey, PARENT_ID, PARENTS};
pub use self::definition::{Column, Definition, Key, LONGEST_PLAIN_VALUE, NOT_TEXT, Row, Value};
use self::departed::Departed;
use self::expected::Expected;
pub use self::expected::Found;
use self::held::{Fate, Held, States, Version};
use self::policy::{Followed, MaskRule, Policy};
use self::remnant::Remnant;
pub use self::settings::{DAY, Mask, Removal, Section, Settings, Slip};
pub use self::step::{Change, Logging, Step, Upset, Write};
use self::table::Recent;
pub use self::table::Table;

/// Starts each value of the columns that may be masked. No two such values are equal.
pub const SECRET: &str = "secret-";

/// The tables of one Doris database, by name.
pub type Warehouse = BTreeMap<String, Found>;

#[derive(Clone)]
pub struct Model {
    database: String,
    pub settings: Settings,
    pub tables: Vec<Table>,
    remnants: Vec<Remnant>,
    departed: Departed,
    /// What holds for every table until the next comparison, also for those that are yet to be
    /// made.
    upset: Option<Upset>,
    /// The masks of the tables that have left these names, which pass to the next table that takes
    /// one.
    vacated: BTreeMap<String, BTreeSet<MaskRule>>,
    masked: BTreeSet<String>,
    unmasked: BTreeSet<String>,
}

impl Model {
    /// Until the first comparison, tables wait for their first snapshot.
    pub fn new(database: &str, settings: Settings) -> Self {
        Self {
            database: database.to_owned(),
            settings,
            tables: Vec::new(),
            remnants: Vec::new(),
            departed: Departed::default(),
            upset: Some(Upset::Snapshots),
            vacated: BTreeMap::new(),
            masked: BTreeSet::new(),
            unmasked: BTreeSet::new(),
        }
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table.name == name)
    }

    /// Panics if there is none.
    pub fn table(&self, name: &str) -> &Table {
        &self.tables[self.place_of(name)]
    }

    fn table_mut(&mut self, name: &str) -> &mut Table {
        let place = self.place_of(name);
        &mut self.tables[place]
    }

    fn place_of(&self, name: &str) -> usize {
        self.tables
            .iter()
            .position(|table| table.name == name)
            .unwrap_or_else(|| panic!("there is no table {name}"))
    }

    pub fn captured(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.policy.is_captured)
    }

    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Create { table, definition } => {
                let followed = Followed {
                    masks: self.vacated.remove(table).unwrap_or_default(),
                    ..Followed::default()
                };
                self.tables.push(Table::new(
                    table,
                    definition.clone(),
                    followed,
                    &self.settings,
                ));
            }
            Step::CreateHelper { table, helper } => {
                let original = self.table(table);
                let followed = Followed {
                    masks: original.followed.masks.clone(),
                    ..Followed::default()
                };
                self.tables.push(Table::new(
                    helper,
                    original.definition.clone(),
                    followed,
                    &self.settings,
                ));
            }
            Step::Write {
                table,
                write,
                logging,
            } => self.write(table, write, *logging),
            Step::Truncate { table } => self.table_mut(table).truncate(),
            Step::RemovePartition {
                table,
                bound,
                drops,
            } => self.table_mut(table).remove_partition(*bound, *drops),
            Step::Alter { table, change } => {
                if let Change::Drop(column) = change {
                    self.remnants.extend(Remnant::of_column(
                        &self.database,
                        self.table(table),
                        column,
                    ));
                }
                if let Change::Rename { from, .. } = change
                    && self.may_copy_renamed_column(self.table(table))
                {
                    let copy = Remnant::of_column(&self.database, self.table(table), from);
                    self.remnants.extend(copy.map(Remnant::optional));
                }
                self.table_mut(table).alter(change);
            }
            Step::Rename { from, to } => self.rename(from, to),
            Step::Swap { first, second } => self.swap(first, second),
            Step::CutOver { table, helper, old } => self.cut_over(table, helper, old),
            Step::Drop { table } => {
                self.regroup(table, None);
                let table = self.tables.remove(self.place_of(table));
                self.remnants
                    .extend(Remnant::of_table(&self.database, &table));
                self.vacated.insert(table.name, table.followed.masks);
            }
            Step::Configure(settings) => {
                self.settings = settings.clone();
                self.regroup_for_settings();
                for rules in self.vacated.values_mut() {
                    rules.retain(|rule| rule.stands_in(settings));
                }
            }
            Step::Adopt { table, rows } => self.adopt(table, rows),
            Step::Expect(upset) => self.upset = self.upset.max(Some(*upset)),
        }
        // One shard's new definition can rebuild the table of them all.
        let rebuilds_shards =
            matches!(step, Step::CutOver { table, .. } if self.table(table).is_retaining_shard());
        for table in &mut self.tables {
            table.follow(&self.settings);
            table.recent.awaits_snapshot |= rebuilds_shards && table.policy.merges;
            self.departed.meet(table);
            if table.recent.is_leaving_merge {
                self.departed.allow_last_writes(table);
            }
            table.recent.awaits_snapshot |= self.upset >= Some(Upset::Snapshots);
            table.recent.is_suspended |= self.upset >= Some(Upset::Resync);
            table.recent.has_gap |= self.upset >= Some(Upset::Loss);
        }
        self.departed.follow(&self.settings);
        self.note_secrets();
    }

    /// Whether capture may not see that a column of the table is renamed now.
    pub fn may_miss_rename(&self, table: &Table) -> bool {
        self.upset >= Some(Upset::Resync) && table.recent.was_cut_over
    }

    /// Whether the sinks may take a renamed column for a dropped one.
    fn may_copy_renamed_column(&self, table: &Table) -> bool {
        self.may_miss_rename(table) || table.policy.has_expressions && table.recent.is_suspended
    }

    /// Kept and marked rows never pass into or out of a merged table, nor to another shard's name.
    /// `to` is the table's next name, unless it is dropped or leaves the filter.
    fn regroup(&mut self, name: &str, to: Option<&str>) {
        let merges = |to| Policy::of(to, &Followed::default(), &self.settings).merges;
        let table = self.table(name).clone();
        if !table.policy.is_captured || !table.policy.merges && !to.is_some_and(merges) {
            return;
        }
        if table.policy.merges {
            self.departed.note(&table, to.is_none());
        }
        let next = to.map(|to| Policy::of(to, &table.followed, &self.settings));
        let keeps_columns = |policy: &Policy| policy.keep_on.contains(&Removal::DropColumn);
        if table.recent.is_suspended
            && next.is_some_and(|next| keeps_columns(&next) || keeps_columns(&table.policy))
        {
            self.remnants
                .push(Remnant::of_all_columns(&self.database, &table));
        }
        let may_be_set_apart = if table.policy.merges {
            table.recent.awaits_snapshot
        } else {
            table.may_retain_rows()
        };
        if may_be_set_apart && (table.policy.may_keep() || table.may_retain_rows()) {
            self.remnants
                .push(Remnant::of_set_apart(&self.database, &table));
        }
        self.table_mut(name).start_afresh();
    }

    fn regroup_for_settings(&mut self) {
        for place in 0..self.tables.len() {
            let table = &mut self.tables[place];
            let new = Policy::of(
                &table.name,
                &Followed {
                    masks: BTreeSet::new(),
                    ..table.followed.clone()
                },
                &self.settings,
            );
            if new.merges == table.policy.merges {
                continue;
            }
            if !new.soft_delete {
                table.held.allow_absence(States::may_be_marked);
            }
            table.recent.is_leaving_merge = !new.merges;
            let (name, until_then) = (table.name.clone(), table.clone());
            // Writes go on in the old place meanwhile, so its kept and marked rows may come or go.
            let known = self.remnants.len();
            self.regroup(&name, Some(&name));
            self.remnants.truncate(known);
            if until_then.policy.may_keep() || until_then.may_retain_rows() {
                self.remnants
                    .push(Remnant::of_set_apart(&self.database, &until_then).optional());
            }
        }
    }

    fn write(&mut self, name: &str, write: &Write, logging: Logging) {
        // Capture refreshes the whole database if the table is gone or renamed before it can ask
        // for its triggers.
        if logging == Logging::Statement {
            for table in &mut self.tables {
                table.recent.awaits_snapshot = true;
            }
        }
        match write {
            Write::Insert(rows) => {
                for (id, row) in rows {
                    self.table_mut(name).insert(*id, row.clone(), logging);
                }
            }
            Write::Copy { from, without } => {
                let rows = self.table(from).rows.clone();
                let table = self.table_mut(name);
                for (id, theirs) in rows.into_iter().filter(|(id, _)| !without.contains(id)) {
                    let value = |column: &Column| {
                        theirs
                            .get(&column.name)
                            .cloned()
                            .unwrap_or(column.default_value())
                    };
                    let row = table
                        .definition
                        .columns
                        .iter()
                        .map(|it| (it.name.clone(), value(it)))
                        .collect();
                    table.insert(id, row, logging);
                }
            }
            Write::Update {
                id,
                new_id,
                changes,
            } => {
                self.table_mut(name).update(*id, *new_id, changes, logging);
                self.unsettle_children(name);
                if new_id != id {
                    self.cascade(name, *id, Some(*new_id));
                }
            }
            Write::Delete(ids) => {
                self.unsettle_children(name);
                for &id in ids {
                    self.table_mut(name).delete(id, logging);
                    self.cascade(name, id, None);
                }
            }
        }
    }

    /// A table that leaves the filter must return under its name in the next step.
    fn rename(&mut self, from: &str, to: &str) {
        self.regroup(from, Some(to).filter(|to| self.settings.captures(to)));
        if !self.settings.captures(to) {
            let table = self.table(from);
            if table.policy.keep_on.contains(&Removal::DropTable) {
                self.remnants
                    .extend(Remnant::of_table(&self.database, table));
                self.table_mut(from).start_afresh();
            } else {
                self.table_mut(from).leave_retained_rows();
            }
        }
        self.vacated
            .insert(from.to_owned(), self.table(from).followed.masks.clone());
        let inherited = self.vacated.remove(to).unwrap_or_default();
        let place = self.place_of(from);
        let table = &mut self.tables[place];
        if self.settings.captures(from) && self.settings.captures(to) {
            table.followed.leave(from, &self.settings);
        } else {
            table.followed.former_names.clear();
        }
        table.followed.masks.extend(inherited);
        table.name = to.to_owned();
    }

    /// Each table takes its own settings along, and also gets the masks of the one whose name it
    /// takes.
    fn swap(&mut self, first: &str, second: &str) {
        self.regroup(first, Some(second));
        self.regroup(second, Some(first));
        let mut masks = self.table(first).followed.masks.clone();
        masks.extend(self.table(second).followed.masks.clone());
        for (place, name) in [
            (self.place_of(first), second),
            (self.place_of(second), first),
        ] {
            let table = &mut self.tables[place];
            table.followed.leave(&table.name, &self.settings);
            table.followed.masks = masks.clone();
            table.name = name.to_owned();
        }
    }

    fn cut_over(&mut self, name: &str, helper: &str, old: &str) {
        let successor = self.tables.remove(self.place_of(helper));
        let holder = self.table(name);
        let followed = Followed {
            masks: holder.followed.masks.clone(),
            ..Followed::default()
        };
        let mut former = Table::new(old, holder.definition.clone(), followed, &self.settings);
        former.rows = holder.rows.clone();
        former.start_afresh();
        let columns = holder.definition.columns.iter();
        let dropped = columns.filter(|column| successor.definition.column(&column.name).is_none());
        let mut waiting = holder.clone();
        waiting.recent.awaits_snapshot = true;
        let copies: Vec<_> = dropped
            .filter_map(|it| Remnant::of_column(&self.database, &waiting, &it.name))
            .collect();
        self.remnants.extend(copies);
        self.table_mut(name).become_successor(successor);
        self.tables.push(former);
    }

    /// The first snapshot corrects these rows as it would after a gap, and no change reaches them
    /// before it begins.
    fn adopt(&mut self, name: &str, rows: &[(u32, Row)]) {
        let mut original = Table {
            policy: Policy::default(),
            held: Held::default(),
            ..self.table(name).clone()
        };
        let table = self.table_mut(name);
        table.suspend();
        table.recent.has_gap = true;
        for (id, row) in rows {
            original.held.replace(*id, row.clone());
            let fate = if table.publishes(*id) {
                Fate::Live
            } else {
                Fate::Unswept
            };
            let masked = table.policy.masks.keys().cloned();
            let blank = masked.chain([expressions::COMPUTED.to_owned()]).collect();
            table.held.allow(
                *id,
                Version {
                    blank,
                    ..Version::new(fate, row.clone())
                },
            );
        }
        self.remnants
            .push(Remnant::of_original(&self.database, &original));
    }

    fn note_secrets(&mut self) {
        for table in self.tables.iter().filter(|table| table.policy.is_captured) {
            let rows = table.rows.values();
            let cells = rows.flat_map(|row| row.iter().map(move |cell| (row, cell)));
            for (row, (column, value)) in cells {
                let Some(value) = value.as_ref().filter(|value| value.starts_with(SECRET)) else {
                    continue;
                };
                let is_withheld =
                    table.policy.masks.contains_key(column) || !table.policy.publishes(row);
                let known = if is_withheld {
                    &mut self.masked
                } else {
                    &mut self.unmasked
                };
                if !known.contains(value) {
                    known.insert(value.clone());
                }
            }
        }
    }

    /// The values that were only ever in masked columns or filtered rows, and so must never be in Kafka.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.masked.difference(&self.unmasked)
    }

    /// Whether some table may park because its kept or marked rows do not fit its rebuild.
    pub fn may_park(&self) -> bool {
        self.tables.iter().any(Table::may_park) || self.departed.may_park()
    }

    /// The operator has deleted the rows that did not fit.
    pub fn accept_loss(&mut self) {
        self.departed.accept_loss();
        for table in self.tables.iter_mut().filter(|table| table.may_park()) {
            table.held.allow_absence(|states| {
                states
                    .versions
                    .iter()
                    .any(|version| version.fate != Fate::Live)
            });
        }
    }

    /// The model as it is once the pipeline has caught up.
    fn settled(&self) -> Self {
        let mut model = self.clone();
        for table in &mut model.tables {
            table.settle();
        }
        if self.merged_name().is_some() {
            model.departed.settle();
        }
        model
    }

    /// The Doris table of the shards, if there are any.
    fn merged_name(&self) -> Option<&String> {
        let shard = self.captured().find(|table| table.policy.merges)?;
        Some(&shard.policy.name_in_doris)
    }

    /// One line for each way in which Doris is wrong, given that the pipeline has caught up.
    /// Nothing is known of the MySQL tables that are `stuck`, nor then of what is left over.
    pub fn differences(&self, warehouse: &Warehouse, stuck: &[String]) -> Vec<String> {
        let model = self.settled();
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for table in model.captured() {
            members
                .entry(&table.policy.name_in_doris)
                .or_default()
                .push(table);
        }
        let mut differences = Vec::new();
        for (name, tables) in &members {
            let is_stuck = |table: &&Table| {
                stuck.contains(&table.name) || table.policy.merges && !stuck.is_empty()
            };
            if tables.iter().any(is_stuck) {
                continue;
            }
            let found = match warehouse.get(*name) {
                Some(found) if tables[0].policy.merges => Expected::of(&self.database, tables)
                    .with_rows_of(&self.database, &model.departed.tables())
                    .differences(found),
                Some(found) => Expected::of(&self.database, tables).differences(found),
                None => vec!["Doris has no such table".to_owned()],
            };
            differences.extend(
                found
                    .iter()
                    .map(|difference| format!("{name}: {difference}")),
            );
        }
        if stuck.is_empty() {
            let deserted = self
                .departed
                .merged_name()
                .filter(|_| self.merged_name().is_none());
            if let Some(name) = deserted {
                differences.extend(
                    self.departed
                        .differences(&self.database, warehouse.get(name)),
                );
            }
            let spare = warehouse
                .iter()
                .filter(|(name, _)| !members.contains_key(name) && Some(*name) != deserted)
                .collect();
            differences.extend(remnant::differences(&self.remnants, &spare));
        }
        differences
    }

    /// Ends a stretch. With the tables that Doris was found right to have, nothing stays open.
    pub fn conclude(&mut self, warehouse: Option<&Warehouse>) {
        *self = Self {
            upset: None,
            ..self.settled()
        };
        let merged = warehouse
            .zip(self.merged_name())
            .and_then(|(all, name)| all.get(name));
        self.departed.conclude(&self.database, merged);
        for table in &mut self.tables {
            let name = table.policy.name_in_doris.clone();
            if let Some(found) = warehouse
                .and_then(|it| it.get(&name))
                .filter(|_| table.policy.is_captured)
            {
                expected::learn(&self.database, table, found);
            }
            table.recent = Recent {
                names_in_doris: [name].into(),
                ..Recent::default()
            };
        }
    }
}
