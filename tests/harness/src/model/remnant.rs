//! The Doris tables that stand for no MySQL table: dropped ones, dropped columns, and adopted
//! originals.
//!
//! Their names end in a date and a hash, so they are told apart by what they hold.

use std::collections::{BTreeMap, BTreeSet};

use super::expected::{Expected, Found};
use super::held::{Fate, Version};
use super::settings::Removal;
use super::table::Table;

#[derive(Clone, Debug)]
pub struct Remnant {
    /// What it is, for a message.
    what: String,
    /// It has one of these names, or one with one of these words.
    names: BTreeSet<String>,
    words: &'static [&'static str],
    expected: Expected,
    is_required: bool,
    /// Otherwise its table waited for a snapshot, and only the keys that Doris had before are
    /// certain.
    is_exact: bool,
}

impl Remnant {
    /// What stays when MySQL drops the table, if anything may.
    pub fn of_table(database: &str, table: &Table) -> Option<Self> {
        let keeps = table.policy.keep_on.contains(&Removal::DropTable);
        if !table.policy.is_captured
            || table.policy.merges
            || !keeps && !table.held.may_retain_some()
        {
            return None;
        }
        let is_exact = !table.recent.awaits_snapshot;
        let expected = Expected::of(database, &[&perhaps_swept(table)]);
        let is_in_doris = is_exact || expected.must_have_rows();
        Some(Self {
            what: format!("the dropped table {}", table.name),
            names: table.recent.names_in_doris.clone(),
            words: if is_exact {
                &["_dropped_"]
            } else {
                &["_dropped_", "_unfinished_"]
            },
            // The operator may give up the rows of a table that parks.
            is_required: !table.may_park()
                && (keeps && is_in_doris || table.held.must_retain_some(is_exact)),
            expected,
            is_exact,
        })
    }

    /// What is set apart when a table becomes a shard, or a shard leaves during a rebuild.
    pub fn of_set_apart(database: &str, table: &Table) -> Self {
        let mut retained = table.clone();
        retained.held.allow_absence(|states| {
            states.is_recent || !states.versions.iter().all(Version::is_retained)
        });
        let expected = Expected::of(database, &[&retained]);
        Self {
            what: format!("the kept and marked rows of {}", table.name),
            names: BTreeSet::new(),
            words: &["_unmerged_", "_unfinished_"],
            is_required: !table.policy.merges && !table.may_park() && expected.must_have_rows(),
            expected,
            is_exact: false,
        }
    }

    /// What stays when MySQL drops one of its columns.
    pub fn of_column(database: &str, table: &Table, column: &str) -> Option<Self> {
        let policy = &table.policy;
        if !policy.is_captured
            || !policy.keep_on.contains(&Removal::DropColumn)
            || policy.masks.contains_key(column)
        {
            return None;
        }
        let is_exact = !table.recent.awaits_snapshot && !table.is_keyless();
        let mut own = perhaps_swept(table);
        own.held.forget_left_behind();
        let expected = Expected::of(database, &[&own]).narrowed_to(column);
        let may_never_have_come = table.recent.added_column || table.may_park();
        Some(Self {
            what: format!("the dropped column {}.{column}", table.name),
            names: BTreeSet::new(),
            words: &["_columns_"],
            is_required: is_exact || expected.must_have_rows() && !may_never_have_come,
            expected,
            is_exact,
        })
    }

    /// What may be copied when a table gives up its place before a snapshot has told its columns.
    pub fn of_all_columns(database: &str, table: &Table) -> Self {
        Self {
            what: format!("the columns that {} may have lost", table.name),
            words: &["_columns_"],
            ..Self::of_set_apart(database, table).optional()
        }
    }

    /// The table that Doris had before the first start. `table` has that one's columns and rows.
    pub fn of_original(database: &str, table: &Table) -> Self {
        Self {
            what: format!("the adopted original of {}", table.name),
            names: BTreeSet::new(),
            words: &["_original_"],
            expected: Expected::of(database, &[table]),
            is_required: true,
            is_exact: true,
        }
    }

    pub fn optional(self) -> Self {
        Self {
            is_required: false,
            ..self
        }
    }

    fn may_be_called(&self, name: &str) -> bool {
        self.names.contains(name) || self.words.iter().any(|word| name.contains(word))
    }

    fn differences(&self, found: &Found) -> Vec<String> {
        if self.is_exact {
            self.expected.differences(found)
        } else if self.expected.has_certain_keys(found) {
            Vec::new()
        } else {
            vec!["it lacks rows that Doris had".to_owned()]
        }
    }

    fn explains(&self, name: &str, found: &Found) -> bool {
        self.may_be_called(name) && (!self.is_exact || self.differences(found).is_empty())
    }
}

/// The table without a claim to the rows that MySQL has deleted and that no policy names. A snapshot
/// or a cut-over may have removed them by the time that a remnant is made.
fn perhaps_swept(table: &Table) -> Table {
    let mut left = table.clone();
    if !table.policy.soft_delete || table.recent.changed_soft_deletes {
        left.held
            .allow_absence(|states| states.versions.iter().any(|it| it.fate == Fate::Unswept));
    }
    left
}

/// `spare` are the Doris tables that stand for no MySQL table.
pub fn differences(remnants: &[Remnant], spare: &BTreeMap<&String, &Found>) -> Vec<String> {
    let mut differences = Vec::new();
    for remnant in remnants.iter().filter(|remnant| remnant.is_required) {
        let candidates = spare.iter().filter(|(name, _)| remnant.may_be_called(name));
        let nearest = candidates
            .map(|(name, found)| (name, remnant.differences(found)))
            .min_by_key(|it| it.1.len());
        match nearest {
            None => differences.push(format!("Doris has not kept {}", remnant.what)),
            Some((name, found)) => {
                differences.extend(
                    found
                        .iter()
                        .map(|it| format!("{name}, as {}: {it}", remnant.what)),
                );
            }
        }
    }
    for (name, found) in spare {
        if !remnants.iter().any(|remnant| remnant.explains(name, found)) {
            differences.push(format!("{name}: the table is left over in Doris"));
        }
    }
    differences
}
