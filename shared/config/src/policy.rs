//! What the `[[table]]` sections say about one table.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;

use lockstep_table::TableName;
use serde::{Deserialize, Serialize};

use crate::{Removal, Table, Unit, Zone};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Its name in Doris, before that is made legal.
    pub table: String,
    /// Other tables may share that name.
    pub merges: bool,
    /// The columns that identify a row where MySQL declares none.
    pub key: Vec<String>,
    pub storage: Storage,
    pub partition: Option<(String, Unit)>,
    pub soft_delete: bool,
    pub adopt: bool,
    pub adopt_time_zone: Option<Zone>,
    pub keep_on: Vec<Removal>,
    pub dead_letters: bool,
}

/// The settings of a Doris table that its rows do not depend on. The applier stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub buckets: Option<NonZeroU16>,
    pub properties: BTreeMap<String, String>,
    pub indexes: BTreeSet<String>,
}

impl Policy {
    pub fn of(name: &TableName, sections: &[Table]) -> Self {
        let naming = sections
            .iter()
            .rev()
            .find_map(|section| Some((section.name_for(name)?, section)));
        let merges = naming
            .as_ref()
            .is_some_and(|(_, section)| section.merge_into.is_some());
        let table = naming.map_or_else(|| name.table.clone(), |(table, _)| table);
        let mut policy = Self {
            table,
            merges,
            ..Self::default()
        };
        for section in sections.iter().filter(|section| section.matches(name)) {
            if section.only_as.is_empty()
                || section
                    .only_as
                    .iter()
                    .any(|pattern| pattern.matches(&policy.table))
            {
                policy.follow(section);
            }
        }
        policy
    }

    fn follow(&mut self, section: &Table) {
        if !section.key.is_empty() {
            self.key = section.key.to_vec();
        }
        self.storage.buckets = section.buckets.or(self.storage.buckets);
        self.storage.properties.extend(section.properties.clone());
        self.storage.indexes.extend(section.indexes.iter().cloned());
        let partition = section
            .partition_by
            .clone()
            .map(|column| (column, section.partition_unit.unwrap_or_default()));
        self.partition = partition.or(self.partition.take());
        self.soft_delete = section.soft_delete.unwrap_or(self.soft_delete);
        self.adopt = section.adopt.unwrap_or(self.adopt);
        self.adopt_time_zone = section
            .adopt_time_zone
            .clone()
            .or(self.adopt_time_zone.take());
        self.keep_on.extend(&section.keep_on);
        self.dead_letters |= section.dead_letters;
    }

    /// Whether Doris may come to hold rows that no snapshot would bring back.
    pub fn may_keep(&self) -> bool {
        self.soft_delete || !self.keep_on.is_empty()
    }

    /// Whether such rows stay in the table itself, beside those that MySQL has.
    pub fn retains_rows(&self) -> bool {
        let stays_in_place = |removal: &Removal| match removal {
            Removal::Truncate | Removal::DropPartition => true,
            Removal::DropTable => self.merges,
            Removal::DropColumn => false,
        };
        self.soft_delete || self.keep_on.iter().any(stays_in_place)
    }
}

#[cfg(test)]
mod tests {
    use config::Environment;

    use super::*;
    use crate::Config;

    fn parse(sections: &str) -> anyhow::Result<Config> {
        let servers = r#"name = "p"
            mysql = { address = "m:1", user = "u", include = "d.*" }
            kafka.brokers = "k:1"
            doris = { query_address = "d:1", http_address = "d:2", user = "u" }"#;
        Config::parse(
            &format!("{servers}\ntable = [{sections}]"),
            Environment::default().source(Some([].into())),
        )
    }

    #[test]
    fn the_last_section_wins_and_lists_add_up() {
        let config = parse(
            r#"{ match = "d.*", rename = "ods_{table}_v", buckets = 2, indexes = "a", properties = { a.b = 1 } },
               { match = 'd./(.+)_\d+/', merge_into = "{database}_{1}", indexes = "b", properties = { "c.d" = true } },
               { match = "*.*", only_as = "d_*", buckets = 9 }"#,
        );
        let of = |table| {
            Policy::of(
                &TableName::new("d", table),
                &config.as_ref().unwrap().tables,
            )
        };
        let (plain, shard) = (of("users"), of("orders_7"));
        assert_eq!(
            (&*plain.table, plain.merges, plain.storage.buckets),
            ("ods_users_v", false, NonZeroU16::new(2))
        );
        assert_eq!(
            (&*shard.table, shard.merges, shard.storage.buckets),
            ("d_orders", true, NonZeroU16::new(9))
        );
        assert_eq!(shard.storage.indexes, ["a".into(), "b".into()].into());
        assert_eq!(
            shard.storage.properties,
            [("a.b".into(), "1".into()), ("c.d".into(), "true".into())].into()
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (settings, wanted) in [
            (r#"rename = "{2}""#, "unknown placeholder"),
            (r#"rename = "{table""#, "unknown placeholder"),
            (r#"rename = "a", merge_into = "b""#, "both set"),
            (
                r#"properties = { light_schema_change = false }"#,
                "light_schema_change cannot be set",
            ),
            (r#"partition_unit = "day""#, "needs partition_by"),
            ("yet_to_come = true", "needs a mask"),
            (r#"where = "a", only_as = "t""#, "cannot go with where"),
            (r#"computed = { a = "1", A = "2" }"#, "but for their case"),
            (r#"computed = { "" = "1" }"#, "needs a name"),
            (r#"hash_columns = "email""#, "needs mysql.hash_key"),
        ] {
            let error = format!(
                "{:#}",
                parse(&format!(r#"{{ match = "d.*", {settings} }}"#)).unwrap_err()
            );
            assert!(error.contains(wanted), "{settings}: {error}");
        }
    }
}
