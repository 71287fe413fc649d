//! One Doris table as it must be and as it is, and the differences between the two.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Row, Value};
use super::expressions::{self, COMPUTED};
use super::held::{Fate, Version};
use super::policy::NO_DAY;
use super::settings::DAY;
use super::table::Table;

const DELETED: &str = "_lockstep_deleted";
const ORIGIN: &str = "_lockstep_origin";
const CHARACTERS_SHOWN: usize = 70;

/// A table as Doris has it, less the sequence column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    pub columns: BTreeSet<String>,
    pub key: BTreeSet<String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Default)]
pub struct Expected {
    columns: BTreeSet<String>,
    key: BTreeSet<String>,
    /// No two rows have the same values in these, whatever else Doris's key has.
    identity: Vec<String>,
    /// By their identity.
    rows: BTreeMap<Vec<Value>, ExpectedRow>,
}

#[derive(Clone, Debug)]
struct ExpectedRow {
    may_be_absent: bool,
    /// It must have one of these.
    forms: Vec<Form>,
}

#[derive(Clone, Debug)]
struct Form {
    fate: Fate,
    /// The values that each column may have.
    cells: BTreeMap<String, Vec<Value>>,
}

impl Form {
    fn of(table: &Table, version: &Version) -> Self {
        let mut cells = BTreeMap::new();
        for (name, value) in version
            .row
            .iter()
            .filter(|(name, _)| !table.policy.excludes(name))
        {
            let mut values = vec![table.policy.stored(name, value)];
            if version.blank.contains(name) {
                values.push(None);
            }
            if name == DAY && value.is_none() && version.is_retained() && table.was_partitioned {
                values.push(Some(NO_DAY.to_owned()));
            }
            cells.insert(name.clone(), values);
        }
        if table.policy.has_expressions {
            let mut values = vec![expressions::compute(&version.row)];
            values.extend(version.blank.contains(COMPUTED).then_some(None));
            cells.insert(COMPUTED.to_owned(), values);
        }
        if table.policy.soft_delete {
            cells.insert(
                DELETED.to_owned(),
                vec![Some(u8::from(version.fate == Fate::Marked).to_string())],
            );
        }
        Self {
            fate: version.fate,
            cells,
        }
    }

    fn differences(&self, row: &Row) -> Vec<String> {
        let mut differences = Vec::new();
        for (name, values) in &self.cells {
            let found = row.get(name).unwrap_or(&None);
            if !values.contains(found) {
                let wanted: Vec<_> = values.iter().map(show).collect();
                differences.push(format!(
                    "{name} should be {} but is {}",
                    wanted.join(" or "),
                    show(found)
                ));
            }
        }
        differences
    }
}

impl Expected {
    /// The Doris table of one MySQL table, or of several shards.
    pub fn of(database: &str, members: &[&Table]) -> Self {
        let first = members[0];
        let mut expected = Self {
            identity: first.definition.key.names(),
            ..Self::default()
        };
        if first.policy.merges {
            expected.identity.push(ORIGIN.to_owned());
        }
        if !first.is_keyless() {
            expected.key.extend(expected.identity.clone());
        }
        if first.policy.partition_unit.is_some() {
            expected.key.insert(DAY.to_owned());
        }
        if first.policy.soft_delete {
            expected.columns.insert(DELETED.to_owned());
        }
        if first.policy.has_expressions {
            expected.columns.insert(COMPUTED.to_owned());
        }
        expected.columns.extend(expected.identity.clone());
        for table in members {
            expected.columns.extend(
                table
                    .definition
                    .names()
                    .into_iter()
                    .filter(|name| !table.policy.excludes(name)),
            );
            for (&id, states) in &table.held.0 {
                let mut forms: Vec<_> = states
                    .versions
                    .iter()
                    .map(|version| Form::of(table, version))
                    .collect();
                for (form, version) in forms.iter_mut().zip(&states.versions) {
                    if !version.is_left_behind {
                        form.cells.extend(siblings_cells(table, members));
                    }
                }
                let row = ExpectedRow {
                    may_be_absent: states.may_be_absent,
                    forms,
                };
                expected.rows.insert(identity_of(database, table, id), row);
            }
        }
        expected
    }

    /// With the rows that departed shards have left in the table.
    pub fn with_rows_of(mut self, database: &str, departed: &[&Table]) -> Self {
        for table in departed {
            self.rows.extend(Self::of(database, &[table]).rows);
        }
        self
    }

    /// Only the key and one column.
    pub fn narrowed_to(mut self, column: &str) -> Self {
        self.columns
            .retain(|name| name == column || self.key.contains(name));
        for form in self.rows.values_mut().flat_map(|row| &mut row.forms) {
            form.cells.retain(|name, _| self.columns.contains(name));
        }
        self
    }

    fn identity_in(&self, row: &Row) -> Vec<Value> {
        self.identity
            .iter()
            .map(|name| row.get(name).cloned().flatten())
            .collect()
    }

    pub fn must_have_rows(&self) -> bool {
        self.rows.values().any(|row| !row.may_be_absent)
    }

    /// Whether each key that must be there is, with whatever values.
    pub fn has_certain_keys(&self, found: &Found) -> bool {
        let present: BTreeSet<_> = found.rows.iter().map(|row| self.identity_in(row)).collect();
        self.rows
            .iter()
            .all(|(identity, row)| row.may_be_absent || present.contains(identity))
    }

    pub fn differences(&self, found: &Found) -> Vec<String> {
        // A merged table can outlive the only shard that had one of its columns.
        let is_merged = self.columns.contains(ORIGIN);
        let is_left_over =
            |name: &String| is_merged && !self.columns.contains(name) && name.starts_with('x');
        if !found
            .columns
            .iter()
            .filter(|name| !is_left_over(name))
            .eq(&self.columns)
        {
            return vec![format!(
                "the columns should be {:?} but are {:?}",
                self.columns, found.columns
            )];
        }
        if found.key != self.key {
            return vec![format!(
                "the key should be {:?} but is {:?}",
                self.key, found.key
            )];
        }
        let mut by_identity: BTreeMap<_, Vec<&Row>> = self
            .rows
            .keys()
            .map(|it| (it.clone(), Vec::new()))
            .collect();
        for row in &found.rows {
            by_identity
                .entry(self.identity_in(row))
                .or_default()
                .push(row);
        }
        let mut differences = Vec::new();
        for (identity, rows) in by_identity {
            if let Some(problem) = problem(self.rows.get(&identity), &rows) {
                let label: Vec<_> = identity.iter().map(show).collect();
                differences.push(format!("row {}: {problem}", label.join(", ")));
            }
        }
        differences
    }
}

fn problem(expected: Option<&ExpectedRow>, rows: &[&Row]) -> Option<String> {
    match (expected, rows) {
        (_, [_, _, ..]) => Some(format!("Doris has {} rows with its key", rows.len())),
        (None, []) => None,
        (None, [row]) if row.get(DELETED) == Some(&Some("1".to_owned())) => {
            Some("extra in Doris, and marked".to_owned())
        }
        (None, [_]) => Some("extra in Doris".to_owned()),
        (Some(expected), []) if expected.may_be_absent => None,
        (Some(expected), []) => Some(format!("missing from Doris ({:?})", expected.forms[0].fate)),
        (Some(expected), [row]) => {
            let contrasts = expected
                .forms
                .iter()
                .map(|form| (form.differences(row), form.fate));
            let (nearest, fate) = contrasts.min_by_key(|(differences, _)| differences.len())?;
            (!nearest.is_empty()).then(|| format!("{} ({fate:?})", nearest.join("; ")))
        }
    }
}

/// In a column that only other shards have, a shard's rows show NULL or its default.
fn siblings_cells(table: &Table, members: &[&Table]) -> BTreeMap<String, Vec<Value>> {
    let mut cells = BTreeMap::new();
    for column in members.iter().flat_map(|member| &member.definition.columns) {
        let name = &column.name;
        if table.definition.column(name).is_none() && !table.dropped_columns.contains(name) {
            cells.insert(name.clone(), vec![None, column.default_value()]);
        }
    }
    cells
}

fn identity_of(database: &str, table: &Table, id: u32) -> Vec<Value> {
    let mut values = table.definition.key.values(id);
    if table.policy.merges {
        values.push(format!("{database}.{}", table.name));
    }
    values.into_iter().map(Some).collect()
}

/// Narrows what Doris may hold for the table to what it does hold, which must then stay.
pub(super) fn learn(database: &str, table: &mut Table, found: &Found) {
    let expected = Expected::of(database, &[table]);
    for id in table.held.ids() {
        let identity = identity_of(database, table, id);
        let mut states = table.held.0.remove(&id).expect("the key was just listed");
        if let Some(row) = found
            .rows
            .iter()
            .find(|row| expected.identity_in(row) == identity)
        {
            states
                .versions
                .retain(|version| Form::of(table, version).differences(row).is_empty());
            states.may_be_absent = false;
            states.is_recent = false;
            table.held.0.insert(id, states);
        }
    }
}

fn show(value: &Value) -> String {
    match value {
        None => "NULL".to_owned(),
        Some(text) if text.len() > CHARACTERS_SHOWN => format!("{} bytes", text.len()),
        Some(text) => format!("{text:?}"),
    }
}
