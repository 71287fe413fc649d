//! What `SHOW CREATE TABLE` tells of a Doris table beyond its columns.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Printed {
    /// Such as `UNIQUE`, if it has a key clause.
    pub model: Option<String>,
    /// The indexes, by name.
    pub indexes: BTreeMap<String, Clause>,
    pub partitions: Option<Clause>,
    pub distribution: Option<Clause>,
    pub properties: BTreeMap<String, String>,
}

/// SQL that a CREATE TABLE can repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub text: String,
    pub columns: Vec<String>,
}

impl Clause {
    /// Its columns are the quoted names in its first brackets.
    fn new(text: &str) -> Self {
        let list = text
            .split_once('(')
            .and_then(|(_, rest)| rest.split(')').next())
            .unwrap_or_default();
        Self {
            text: text.trim().into(),
            columns: list
                .split('`')
                .skip(1)
                .step_by(2)
                .map(String::from)
                .collect(),
        }
    }
}

impl Printed {
    /// `None` if Doris chooses them.
    pub fn buckets(&self) -> Option<u64> {
        let (_, count) = self.distribution.as_ref()?.text.rsplit_once(" BUCKETS ")?;
        count.trim().parse().ok()
    }

    /// Reads from the end, since comments, which come earlier, can hold anything.
    pub fn read(mut rest: &str) -> Self {
        let mut cut = |starts: &[&str]| {
            let last;
            (rest, last) = rest.split_at(starts.iter().find_map(|start| rest.rfind(start))?);
            Some(last)
        };
        let properties = cut(&["\nPROPERTIES ("])
            .unwrap_or_default()
            .lines()
            .filter_map(|line| {
                let (name, value) = line
                    .trim_end_matches(',')
                    .strip_prefix('"')?
                    .strip_suffix('"')?
                    .split_once("\" = \"")?;
                Some((name.into(), value.into()))
            });
        let distribution = cut(&["\nDISTRIBUTED BY "]).map(Clause::new);
        let partitions = cut(&["\nAUTO PARTITION BY ", "\nPARTITION BY "]).map(Clause::new);
        let engine = cut(&["\n) ENGINE="]).unwrap_or_default();
        let indexes = rest.lines().filter_map(|line| {
            let name = line
                .strip_prefix("  INDEX ")?
                .split_once(" (")?
                .0
                .trim_matches('`');
            Some((name.into(), Clause::new(line.trim_end_matches(','))))
        });
        Self {
            model: engine
                .lines()
                .nth(2)
                .and_then(|line| Some(line.split_once(" KEY(")?.0.into())),
            indexes: indexes.collect(),
            partitions,
            distribution,
            properties: properties.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_come_with_their_columns() {
        let printed = Printed::read(
            "CREATE TABLE `t` (\n  `id` int NOT NULL,\n  INDEX `a b` (`day`) USING INVERTED PROPERTIES(\"x\" = \"`\")\n) \
             ENGINE=OLAP\nUNIQUE KEY(`id`, `day`)\nAUTO PARTITION BY RANGE (date_trunc(`day`, 'month'))\n()\n\
             DISTRIBUTED BY HASH(`id`, `day`) BUCKETS AUTO\nPROPERTIES (\n\"a\" = \"b\",\n\"c\" = \"d, e\"\n);",
        );
        assert_eq!(printed.model.as_deref(), Some("UNIQUE"));
        assert_eq!(printed.indexes["a b"].columns, ["day"]);
        let partitions = printed.partitions.unwrap();
        assert_eq!(
            partitions.text,
            "AUTO PARTITION BY RANGE (date_trunc(`day`, 'month'))\n()"
        );
        assert_eq!(partitions.columns, ["day"]);
        assert_eq!(printed.distribution.unwrap().columns, ["id", "day"]);
        assert_eq!(printed.properties["c"], "d, e");
    }

    #[test]
    fn what_real_frontends_print_is_read() {
        for profile in doris_stand_in::Profile::ALL {
            let read = |table: &str| {
                let statement = format!("SHOW CREATE TABLE `tr`.`{table}`");
                let exchanges = doris_stand_in::recorded_exchanges(profile);
                let (_, reply) = exchanges
                    .into_iter()
                    .find(|(recorded, _)| *recorded == statement)
                    .unwrap();
                let [_, definition]: [String; 2] =
                    serde_json::from_str(reply.lines().nth(1).unwrap()).unwrap();
                Printed::read(&definition)
            };
            let (plain, partitioned, commented) = (read("t"), read("p"), read("c"));
            assert!(plain.indexes.is_empty() && plain.partitions.is_none());
            assert_eq!(plain.properties.len(), 14);
            assert_eq!(
                plain.properties["function_column.sequence_col"],
                "_lockstep_seq"
            );
            assert_eq!(partitioned.properties, plain.properties);
            assert_eq!(partitioned.indexes["lockstep_1"].columns, ["s"]);
            assert_eq!(partitioned.partitions.as_ref().unwrap().columns, ["at"]);
            assert_eq!(commented.indexes.keys().collect::<Vec<_>>(), ["i", "j"]);
            for printed in [plain, partitioned, commented] {
                assert_eq!(printed.model.as_deref(), Some("UNIQUE"));
                assert_eq!(
                    printed.distribution.unwrap().text,
                    "DISTRIBUTED BY HASH(`id`) BUCKETS 1"
                );
            }
        }
    }
}
