//! What people add to a table in Doris: synchronous materialized views, indexes, partitions and
//! properties.
//!
//! Doris lets them go with their table and says nothing. Views, grants and asynchronous
//! materialized views need no guard, because they know a table only by its name.

use lockstep_doris::quote_string;
use lockstep_table::{TableName, quote_identifier as quoted};

use super::layout::Layout;
use super::new_table::OWN_INDEX;
use super::printed::Printed;

/// Starts of the properties that Lockstep sets, or that only CREATE TABLE can. They differ after an
/// upgrade of Doris or a change of settings, and nobody could make them agree.
const NOT_ADDED: [&str; 15] = [
    "replication_",
    "function_column.",
    "enable_unique_key_",
    "light_schema_change",
    "enable_mow_light_delete",
    "compression",
    "storage_format",
    "storage_medium",
    "storage_page_size",
    "storage_dict_page_size",
    "row_store_page_size",
    "estimate_partition_size",
    "storage_vault",
    "inverted_index_storage_format",
    "variant_",
];

#[derive(Debug, PartialEq)]
pub enum Addition {
    View(String),
    Index(String),
    Partitions,
    Property { name: String, value: String },
}

/// What the settings gave a table or its successor, and so may take away.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configured {
    pub properties: Vec<String>,
    pub partitions: bool,
}

impl Configured {
    pub fn of<'a>(layouts: impl IntoIterator<Item = &'a Layout>) -> Self {
        let mut configured = Self::default();
        for layout in layouts {
            configured
                .properties
                .extend(layout.storage.properties.keys().cloned());
            configured.partitions |= layout
                .partition
                .is_some_and(|partition| partition.unit.is_some());
        }
        configured
    }

    /// Adds properties of an adopted table that its successor cannot have.
    pub fn give_up(&mut self, properties: Vec<String>) {
        self.properties.extend(properties);
    }

    pub fn explains(&self, addition: &Addition) -> bool {
        match addition {
            Addition::View(_) => false,
            Addition::Index(name) => name.starts_with(OWN_INDEX),
            Addition::Partitions => self.partitions,
            Addition::Property { name, .. } => self.properties.iter().any(|own| brings(own, name)),
        }
    }
}

/// Whether Doris prints the property `printed` for a table that was given `given`.
fn brings(given: &str, printed: &str) -> bool {
    match given.split_once('.') {
        Some((family, _)) => printed
            .split_once('.')
            .is_some_and(|(other, _)| other == family),
        None => {
            given == printed
                || given == "compaction_policy" && printed.starts_with("time_series_compaction_")
        }
    }
}

pub fn printed_additions(definition: &str) -> Vec<Addition> {
    let Printed {
        indexes,
        partitions,
        properties,
        ..
    } = Printed::read(definition);
    let properties = properties
        .into_iter()
        .filter(|(name, _)| !NOT_ADDED.iter().any(|start| name.starts_with(start)));
    let layout = indexes
        .into_keys()
        .map(Addition::Index)
        .chain(partitions.map(|_| Addition::Partitions));
    layout
        .chain(properties.map(|(name, value)| Addition::Property { name, value }))
        .collect()
}

impl Addition {
    pub fn fix(&self, table: &TableName, successor: &TableName) -> String {
        let (old, new) = (table.quoted(), successor.quoted());
        match self {
            Self::View(name) => {
                let name = quoted(name);
                format!(
                    "the materialized view {name}: note its definition and run DROP MATERIALIZED VIEW {name} ON {old}"
                )
            }
            Self::Index(name) => {
                let name = quoted(name);
                format!(
                    "the index {name}: create one of that name on {new}, or run DROP INDEX {name} ON {old}"
                )
            }
            Self::Partitions => format!("partitions: to go on without them, run DROP TABLE {old}"),
            Self::Property { name, value } => {
                let setting = format!("{} = {}", quote_string(name), quote_string(value));
                format!(
                    "the property {name}: run ALTER TABLE {new} SET ({setting}), or unset it on {old}"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_are_told_from_what_every_table_has() {
        let definition = "CREATE TABLE `t` (\n  `id` int NOT NULL,\n  `INDEX ` date NULL,\n  \
            INDEX by_day (`day`) USING INVERTED COMMENT '',\n  INDEX `by id` (`id`) USING INVERTED\n) ENGINE=OLAP\n\
            UNIQUE KEY(`id`)\nAUTO PARTITION BY LIST (`id`)\n(PARTITION p1 VALUES IN (\"1\"))\n\
            DISTRIBUTED BY HASH(`id`) BUCKETS 4\nPROPERTIES (\n\
            \"replication_allocation\" = \"tag.location.default: 3\",\n\"bloom_filter_columns\" = \"a, b\",\n\
            \"inverted_index_storage_format\" = \"V1\",\n\"colocate_with\" = \"sales\"\n);";
        let property = |name: &str, value: &str| Addition::Property {
            name: name.into(),
            value: value.into(),
        };
        let expected = [
            Addition::Index("by id".into()),
            Addition::Index("by_day".into()),
            Addition::Partitions,
            property("bloom_filter_columns", "a, b"),
            property("colocate_with", "sales"),
        ];
        assert_eq!(printed_additions(definition), expected);
    }

    #[test]
    fn what_a_configured_property_brings_along_was_not_added_by_hand() {
        let definition = "\nPROPERTIES (\n\"store_row_column\" = \"true\",\n\"row_store_page_size\" = \"16384\",\n\
            \"dynamic_partition.buckets\" = \"4\",\n\"binlog.enable\" = \"true\"\n);";
        let properties = vec!["store_row_column".into(), "dynamic_partition.enable".into()];
        let (configured, mut additions) = (
            Configured {
                properties,
                partitions: false,
            },
            printed_additions(definition),
        );
        additions.retain(|addition| !configured.explains(addition));
        assert_eq!(
            additions,
            [Addition::Property {
                name: "binlog.enable".into(),
                value: "true".into()
            }]
        );
    }
}
