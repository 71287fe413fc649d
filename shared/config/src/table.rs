//! The `[[table]]` sections. The doc comments here are text of `docs/configuration.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;

use anyhow::{Result, bail, ensure};
use lockstep_table::{TableName, fold_as_doris};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Glob, List, Pattern, Zone};

/// The starts of the properties on which loads and ALTERs depend.
pub const RESERVED_PROPERTIES: [&str; 3] = [
    "function_column.",
    "enable_unique_key_",
    "light_schema_change",
];

/// The limit on a column's name in MySQL.
const MOST_NAME_CHARS: usize = 64;

/// Settings for some tables. Repeat the section as needed. A table follows all that match it: lists add up, and otherwise the last wins.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// The MySQL tables, as `database.table` patterns, in any case.
    #[serde(rename = "match")]
    #[schemars(with = "List<String>")]
    pub patterns: List<Pattern>,
    /// Narrows the section to tables whose name after `rename` or `merge_into` matches one of these patterns.
    #[serde(default)]
    #[schemars(with = "List<String>")]
    pub only_as: List<Glob>,
    /// The table's [name in Doris](shaping.md#names), such as `ods_{table}`. `{database}` is MySQL's, and `{1}` what the first `*` or bracket matched.
    pub rename: Option<String>,
    /// The same, for [shards that share one table](shaping.md#shards).
    pub merge_into: Option<String>,
    /// The columns that [identify a row](shaping.md#keys), in a table for which MySQL declares no key. The last section that names some wins.
    #[serde(default)]
    pub key: List<String>,
    /// The table's buckets, in place of `doris.buckets`.
    pub buckets: Option<NonZeroU16>,
    /// Doris's table properties, such as `{ compression = "zstd" }`.
    #[serde(default, deserialize_with = "crate::properties::flattened")]
    pub properties: BTreeMap<String, String>,
    /// The columns that get an inverted index. For full text, add Doris's parser, as in `title:english`.
    #[serde(default)]
    pub indexes: List<String>,
    /// The DATE, DATETIME or TIMESTAMP column by which Doris makes [partitions](shaping.md#partitions).
    pub partition_by: Option<String>,
    /// Each partition's span: `year`, `quarter`, `month`, `week`, `day` or `hour`. Unset, a month.
    pub partition_unit: Option<Unit>,
    /// Only the rows that meet this [condition](expressions.md#row-filters) reach Kafka, such as `tenant = 7`.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// [Computed columns](expressions.md#computed-columns), such as `{ total = "qty * price" }`. One that has the name of a MySQL column replaces it.
    #[serde(default)]
    pub computed: BTreeMap<String, String>,
    /// Columns that [never reach Kafka](shaping.md#masks).
    #[serde(default)]
    pub exclude_columns: List<String>,
    /// Columns whose values reach Kafka as `***`.
    #[serde(default)]
    pub mask_columns: List<String>,
    /// Columns whose values reach Kafka as a hash under `mysql.hash_key`, so that they still join.
    #[serde(default)]
    pub hash_columns: List<String>,
    /// The section's masks name [tables or columns that MySQL may not have yet](shaping.md#masks-fail-closed). Otherwise a mask that matches nothing parks the tables that it may have been meant for.
    #[serde(default)]
    pub yet_to_come: bool,
    /// Releases these tables where they are parked because they [may be a masked table](shaping.md#masks-fail-closed) under another name, or its successor.
    #[serde(default)]
    pub masks_reviewed: bool,
    /// [Deleted rows stay](shaping.md#soft-deletes), with `_lockstep_deleted = 1`. Unset, they go.
    pub soft_delete: Option<bool>,
    /// [Takes over](migration.md#existing-doris-tables) a table that Doris already has under the name. Unset, that parks the table.
    pub adopt: Option<bool>,
    /// The zone in which such a table has its TIMESTAMP values. Unset, they are read from MySQL again.
    pub adopt_time_zone: Option<Zone>,
    /// The statements after which Doris [keeps the data](keeping-data.md): any of `drop_table`, `drop_column`, `drop_partition` and `truncate`.
    #[serde(default)]
    pub keep_on: Vec<Removal>,
    /// Sends a row that Kafka or Doris cannot hold to the [dead-letter topic](failures.md#bad-rows), and goes on. Otherwise it parks the table.
    #[serde(default)]
    pub dead_letters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    DropTable,
    DropColumn,
    DropPartition,
    Truncate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Year,
    Quarter,
    #[default]
    Month,
    Week,
    Day,
    Hour,
}

impl Table {
    pub fn matches(&self, name: &TableName) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    pub fn masks(&self) -> bool {
        !(self.exclude_columns.is_empty()
            && self.mask_columns.is_empty()
            && self.hash_columns.is_empty())
    }

    /// Each expression, with the name of its computed column. The filter has none.
    pub fn expressions(&self) -> impl Iterator<Item = (Option<&String>, &String)> {
        let computed = self.computed.iter().map(|(name, text)| (Some(name), text));
        self.filter.iter().map(|text| (None, text)).chain(computed)
    }

    pub fn has_expressions(&self) -> bool {
        self.expressions().next().is_some()
    }

    pub(crate) fn template(&self) -> Option<&str> {
        self.rename.as_deref().or(self.merge_into.as_deref())
    }

    /// What the section calls the table, if it matches it and gives a name.
    pub(crate) fn name_for(&self, name: &TableName) -> Option<String> {
        let (template, pattern) = (
            self.template()?,
            self.patterns.iter().find(|pattern| pattern.matches(name))?,
        );
        expand(template, name, &pattern.groups(name)).ok()
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            !self.patterns.is_empty(),
            "match is empty; name some tables"
        );
        ensure!(
            self.rename.is_none() || self.merge_into.is_none(),
            "rename and merge_into are both set; remove one"
        );
        ensure!(
            self.only_as.is_empty()
                || self.template().is_none() && !self.masks() && !self.masks_reviewed,
            "only_as cannot go with a name or a mask; give those a section of their own"
        );
        ensure!(
            self.only_as.is_empty() || !self.has_expressions(),
            "only_as cannot go with where or computed; give those a section of their own"
        );
        self.check_computed_names()?;
        ensure!(
            !self.yet_to_come || self.masks(),
            "yet_to_come needs a mask in its own section"
        );
        ensure!(
            self.partition_unit.is_none() || self.partition_by.is_some(),
            "partition_unit needs partition_by"
        );
        for (template, pattern) in self
            .template()
            .into_iter()
            .cycle()
            .zip(self.patterns.iter())
        {
            ensure!(!template.is_empty(), "the name is empty");
            let any = TableName::new("", "");
            expand(template, &any, &pattern.groups(&any))?;
        }
        let is_reserved = |name: &&String| {
            RESERVED_PROPERTIES
                .iter()
                .any(|start| name.starts_with(start))
        };
        if let Some(name) = self.properties.keys().find(is_reserved) {
            bail!(
                "the property {name} cannot be set, because Lockstep relies on its own value; remove it"
            );
        }
        Ok(())
    }

    fn check_computed_names(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for name in self.computed.keys() {
            ensure!(
                (1..=MOST_NAME_CHARS).contains(&name.chars().count()),
                "the computed column {name:.80?} needs a name of 1 to {MOST_NAME_CHARS} characters"
            );
            ensure!(
                seen.insert(fold_as_doris(name)),
                "two computed columns are called {name:?}, but for their case; rename one"
            );
        }
        Ok(())
    }
}

fn expand(template: &str, name: &TableName, groups: &[&str]) -> Result<String> {
    let mut parts = template.split('{');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let group = |number: &str| {
            groups
                .get(number.parse::<usize>().ok()?.checked_sub(1)?)
                .copied()
        };
        let (value, rest) = match part.split_once('}') {
            Some(("database", rest)) => (name.database.as_str(), rest),
            Some(("table", rest)) => (name.table.as_str(), rest),
            Some((number, rest)) if let Some(value) = group(number) => (value, rest),
            _ => bail!(
                "{template:?} has an unknown placeholder; use {{database}}, {{table}}, or the number of a * or bracket \
                 in each pattern of match"
            ),
        };
        expanded.extend([value, rest]);
    }
    Ok(expanded)
}
