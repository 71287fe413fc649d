//! The CREATE TABLE for a layout.

use std::collections::BTreeMap;

use lockstep_config::RESERVED_PROPERTIES;
use lockstep_doris::names::{self, same_column};
use lockstep_doris::quote_string;
use lockstep_table::quote_identifier as quoted;
use lockstep_wire::{PARTITION_COLUMN, SEQUENCE_COLUMN, short_hash};

use super::inherit::Inheritance;
use super::layout::Layout;
use super::owner::OPEN;
use super::printed::Printed;
use super::step::{definition, list};

/// Starts the name of each index that the settings ask for.
pub const OWN_INDEX: &str = "lockstep_";

#[derive(Clone, Debug, PartialEq)]
pub struct NewTable {
    pub layout: Layout,
    /// Both yield to the layout's own settings, and to what is inherited.
    pub buckets: u64,
    pub replication: usize,
    /// The definition of the adopted table that it is to replace.
    pub inherited: Option<Box<Printed>>,
}

impl NewTable {
    pub fn sql(&self, table: &str, owner: &str) -> String {
        let layout = &self.layout;
        let (is_keyless, sequence) = (layout.is_keyless(), quoted(SEQUENCE_COLUMN));
        // Another program's rows have the default sequence, which could not tell them apart.
        let only_appends = is_keyless && owner == OPEN;
        let default = if is_keyless && !only_appends {
            ""
        } else {
            " DEFAULT '0'"
        };
        let marked = format!(
            "{sequence} BIGINT NOT NULL{default} COMMENT {}",
            quote_string(owner)
        );
        let columns = layout.with_sequence(layout.columns.iter().map(definition), marked);
        let columns = list(columns.into_iter().chain(self.indexes()));
        let key = list(
            is_keyless
                .then_some(sequence)
                .into_iter()
                .chain(layout.key().map(|it| quoted(&it.name))),
        );
        let (model, distribution) = if only_appends {
            ("DUPLICATE", self.spread("RANDOM"))
        } else {
            ("UNIQUE", self.distribution())
        };
        format!(
            "CREATE TABLE {table} ({columns}) {model} KEY({key}) COMMENT {} {}{distribution} PROPERTIES ({})",
            quote_string(&layout.comment),
            self.partitions()
                .map(|clause| clause + " ")
                .unwrap_or_default(),
            self.properties(only_appends)
        )
    }

    /// Whether `replication` decides, and no property that it inherits or is given.
    pub fn follows_replication(&self) -> bool {
        let inherited = self
            .inherited
            .iter()
            .flat_map(|printed| printed.properties.keys());
        !inherited
            .chain(self.layout.storage.properties.keys())
            .any(|name| is_replication(name))
    }

    fn inheritance(&self) -> Option<Inheritance<'_>> {
        Some(Inheritance {
            printed: self.inherited.as_ref()?,
            layout: &self.layout,
        })
    }

    fn indexes(&self) -> Vec<String> {
        let find = |name: &str| {
            self.layout
                .columns
                .iter()
                .find(|column| same_column(&column.name, name))
        };
        let inherited = self.inherited.iter().flat_map(|printed| &printed.indexes);
        let inherited: Vec<_> = inherited
            .filter(|(name, index)| {
                !name.starts_with(OWN_INDEX) && index.columns.iter().all(|it| find(it).is_some())
            })
            .map(|(_, index)| index)
            .collect();
        let mut own = BTreeMap::new();
        for written in &self.layout.storage.indexes {
            let (name, parser) = written
                .rsplit_once(':')
                .map_or((&**written, None), |(name, it)| (name, Some(it)));
            let column = find(&names::twin_column(name)).or_else(|| find(&names::column(name)));
            own.extend(column.map(|column| (&column.name, parser)));
        }
        // Doris takes one inverted index on a column.
        own.retain(|name, _| {
            !inherited
                .iter()
                .any(|index| index.columns.iter().any(|it| same_column(it, name)))
        });
        let own = own.into_iter().map(|(name, parser)| {
            let parser =
                parser.map(|parser| format!(" PROPERTIES ('parser' = {})", quote_string(parser)));
            let index = quoted(&format!("{OWN_INDEX}{:012x}", short_hash(name)));
            format!(
                "INDEX {index} ({}) USING INVERTED{}",
                quoted(name),
                parser.unwrap_or_default()
            )
        });
        inherited
            .iter()
            .map(|index| index.text.clone())
            .chain(own)
            .collect()
    }

    fn partitions(&self) -> Option<String> {
        let Some(unit) = self.layout.partition_unit() else {
            return Some(self.inheritance()?.partitions()?.text.clone());
        };
        let (column, _) = self.layout.partitioning()?;
        let column = if self.layout.named(column)?.is_text_date() {
            PARTITION_COLUMN
        } else {
            column
        };
        let unit = format!("{unit:?}").to_lowercase();
        Some(format!(
            "AUTO PARTITION BY RANGE (date_trunc({}, '{unit}')) ()",
            quoted(column)
        ))
    }

    fn spread(&self, by: &str) -> String {
        let buckets = self
            .layout
            .storage
            .buckets
            .map_or(self.buckets, |buckets| buckets.get().into());
        format!("DISTRIBUTED BY {by} BUCKETS {buckets}")
    }

    fn distribution(&self) -> String {
        match self
            .inheritance()
            .and_then(|inheritance| inheritance.distribution())
        {
            Some(clause) => clause.text.clone(),
            _ if self.layout.is_keyless() => {
                self.spread(&format!("HASH({})", quoted(SEQUENCE_COLUMN)))
            }
            _ => self.spread(&format!(
                "HASH({})",
                list(self.layout.identity().map(|column| quoted(&column.name)))
            )),
        }
    }

    fn properties(&self, only_appends: bool) -> String {
        let mut all = vec![("replication_num", self.replication.to_string())];
        let inherited = self
            .inherited
            .iter()
            .flat_map(|printed| &printed.properties);
        let inherited = inherited.filter(|(name, _)| {
            !RESERVED_PROPERTIES
                .iter()
                .any(|start| name.starts_with(start))
        });
        for (name, value) in inherited.chain(&self.layout.storage.properties) {
            all.retain(|(other, _)| {
                other != name && !(is_replication(other) && is_replication(name))
            });
            all.push((name, value.clone()));
        }
        if !only_appends {
            all.push(("enable_unique_key_merge_on_write", "true".into()));
        }
        all.push(("light_schema_change", "true".into()));
        // Doris can fail a DELETE when the sequence column is also the key.
        if !self.layout.is_keyless() {
            all.push(("function_column.sequence_col", SEQUENCE_COLUMN.into()));
        }
        list(
            all.iter()
                .map(|(name, value)| format!("{} = {}", quote_string(name), quote_string(value))),
        )
    }
}

fn is_replication(property: &str) -> bool {
    property.starts_with("replication_")
}

#[cfg(test)]
mod tests {
    use lockstep_config::{Policy, Unit};

    use super::*;
    use crate::model::layout::for_test;

    #[test]
    fn a_date_has_no_partitions_shorter_than_a_day() {
        let by_hour = Policy {
            partition: Some(("at".into(), Unit::Hour)),
            ..Policy::default()
        };
        for (kind, unit) in [("DATE", "day"), ("DATETIME", "hour")] {
            let layout = for_test(&format!("at {kind} NOT NULL, PRIMARY KEY (at)"), &by_hour);
            assert_eq!(layout.outdated_by(&Default::default(), &by_hour), None);
            let sql = NewTable {
                layout,
                buckets: 1,
                replication: 1,
                inherited: None,
            }
            .sql("t", "");
            assert!(
                sql.contains(&format!("date_trunc(`at`, '{unit}')")),
                "{sql}"
            );
        }
    }
}
