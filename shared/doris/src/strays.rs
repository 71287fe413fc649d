//! Keeps one row for each MySQL key in a table whose Doris key also has the partition column.
//!
//! A change's old values name the partition that its row leaves. But no old values name a kept or
//! marked row that a new one replaces, or a move that compaction has taken from the topic. Such a
//! row is a stray. Doris is asked for a load's keys, and the strays' removals join that load, so no
//! reader sees a key twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_config::Config;
use lockstep_wire::{SEQUENCE_COLUMN, Sequence, Target, fields, unix_millis};

use crate::key_query::{KeyQuery, Part};
use crate::lookups::as_load_error;
use crate::{LazySql, LiveColumn, Load, LoadError};

pub struct Strays {
    /// Compaction leaves younger records alone.
    compaction_lag_ms: Option<u64>,
    sql: LazySql,
}

impl Strays {
    pub fn new(config: &Config) -> Arc<Self> {
        let compaction_lag_ms = config
            .kafka
            .compact_rows
            .then_some(config.kafka.retention.as_millis() as u64);
        Arc::new(Self {
            compaction_lag_ms,
            sql: LazySql::new(&config.doris),
        })
    }

    /// Whether rows from `oldest` on may have strays in the table.
    pub fn are_possible(&self, target: &Target, oldest: Sequence) -> bool {
        let may_be_compacted = self
            .compaction_lag_ms
            .is_some_and(|lag| oldest.unix_millis() + lag <= unix_millis());
        target.columns.iter().any(|column| column.moves_row)
            && target.columns.iter().any(|column| column.key)
            && (target.retains_rows || target.soft_delete || may_be_compacted)
    }

    /// Adds the removal of each stray to the load, which keeps its label.
    pub async fn remove_with(&self, load: Load, target: &Target) -> Result<Load, LoadError> {
        self.add_removals(load, target).await.map_err(as_load_error)
    }

    async fn add_removals(&self, mut load: Load, target: &Target) -> Result<Load> {
        let sql = self.sql.get().await?;
        // A table that was changed in Doris refuses the load, or is rebuilt.
        let Some(lookup) = sql
            .describe(&target.name)
            .await?
            .and_then(|found| Lookup::new(target, &found))
        else {
            return Ok(load);
        };
        let mut keys = lookup
            .keys_in(&load.body)
            .context("a line of the load cannot be read")?;
        for query in lookup.queries(&keys) {
            let note = |row: &[Option<&[u8]>]| {
                lookup
                    .note_stored(&mut keys, row)
                    .context("a row has no sequence")
            };
            sql.scan(&query, note)
                .await
                .context("cannot look for rows that have moved to another partition")?;
        }
        let removals = lookup.removals(&keys);
        if !removals.is_empty() {
            load.rows += removals.iter().filter(|&&byte| byte == b'\n').count() as u64;
            load.body = [&load.body[..], &removals].concat().into();
        }
        Ok(load)
    }
}

/// What is known of one MySQL key.
struct Copies<'a> {
    /// It is any of the load's lines for the key.
    line: &'a [u8],
    /// By the partition column's value, the highest sequence and whether it removes the row.
    latest: BTreeMap<String, (i64, bool)>,
}

impl Copies<'_> {
    fn note(&mut self, partition: String, version: (i64, bool)) {
        let latest = self.latest.entry(partition).or_insert(version);
        *latest = version.max(*latest);
    }
}

type Keys<'a> = HashMap<Vec<String>, Copies<'a>>;

struct Lookup<'a> {
    target: &'a Target,
    key: KeyQuery<'a>,
    partition: Part<'a>,
}

impl<'a> Lookup<'a> {
    fn new(target: &'a Target, found: &[LiveColumn]) -> Option<Self> {
        let place = target.columns.iter().position(|column| column.moves_row)?;
        Some(Self {
            target,
            key: KeyQuery::new(target, found)?,
            partition: Part::new(target, place, found)?,
        })
    }

    /// Each line ends with its delete sign and its sequence.
    fn keys_in<'b>(&self, body: &'b [u8]) -> Option<Keys<'b>> {
        let mut keys = Keys::new();
        for line in body
            .split(|&byte| byte == b'\n')
            .filter(|line| !line.is_empty())
        {
            let values: Vec<_> = fields(line).map(|(_, value)| value).collect();
            let [.., sign, sequence] = values[..] else {
                return None;
            };
            let key = self.key.key_in(&values)?;
            let copies = keys.entry(key).or_insert(Copies {
                line,
                latest: BTreeMap::new(),
            });
            copies.note(
                self.partition.read(&values)?,
                (str::from_utf8(sequence).ok()?.parse().ok()?, sign == b"1"),
            );
        }
        Some(keys)
    }

    fn queries(&self, keys: &Keys) -> Vec<String> {
        self.key
            .queries(keys.keys(), &[self.partition.name, SEQUENCE_COLUMN])
    }

    fn note_stored(&self, keys: &mut Keys, row: &[Option<&[u8]>]) -> Option<()> {
        let (key, extra) = self.key.split(row);
        let [partition, sequence] = &extra[..] else {
            return None;
        };
        if let Some(copies) = keys.get_mut(&key) {
            copies.note(
                self.partition.plain(partition),
                (sequence.parse().ok()?, false),
            );
        }
        Some(())
    }

    /// The lines that remove each row for whose key another partition has a later change.
    fn removals(&self, keys: &Keys) -> Vec<u8> {
        let mut lines = Vec::new();
        for Copies { line, latest } in keys.values() {
            let newest = latest
                .values()
                .map(|&(sequence, _)| sequence)
                .max()
                .unwrap_or_default();
            for (partition, &(sequence, is_removed)) in latest {
                if sequence < newest && !is_removed {
                    self.write_removal(line, partition, newest, &mut lines);
                }
            }
        }
        lines
    }

    fn write_removal(&self, line: &[u8], partition: &str, sequence: i64, out: &mut Vec<u8>) {
        let (count, columns) = (fields(line).count(), &self.target.columns);
        for (place, (name, value)) in fields(line).enumerate() {
            out.push(if place == 0 { b'{' } else { b',' });
            out.extend_from_slice(name);
            out.push(b':');
            match columns.get(place) {
                Some(column) if column.moves_row => {
                    out.extend(serde_json::Value::from(partition).to_string().bytes())
                }
                Some(column) if !column.key => out.extend_from_slice(b"null"),
                None if place + 2 == count => out.push(b'1'),
                None if place + 1 == count => out.extend(sequence.to_string().bytes()),
                _ => out.extend_from_slice(value),
            }
        }
        out.extend_from_slice(b"}\n");
    }
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;
    use lockstep_wire::TargetColumn;

    use super::*;
    use crate::MOST_VALUES_IN_A_QUERY;

    /// Each line of the load is `key day sign sequence`, and each stored row is `key day sequence`.
    fn look_up(key_type: &str, load: &[&str], stored: &[&str]) -> (String, String) {
        let column = |name: &str| TargetColumn {
            source: name.into(),
            name: name.into(),
            key: name == "k",
            zone: None,
            moves_row: name == "day",
            becomes_text: false,
            gives_partition: false,
        };
        let (name, columns) = (
            TableName::new("d", "t"),
            ["k", "day", "v"].map(column).into(),
        );
        let target = Target {
            name,
            columns,
            origin: None,
            soft_delete: false,
            retains_rows: true,
            chosen_key: Vec::new(),
        };
        let found = [("k", key_type), ("day", "date")].map(|(name, kind)| LiveColumn {
            name: name.into(),
            described_type: kind.into(),
            key: true,
            default: None,
        });
        let line = |text: &&str| {
            let [key, day, sign, sequence] = text.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{text}")
            };
            format!(
                "{{\"k\":{key},\"day\":\"{day}\",\"v\":7,\"sign\":{sign},\"seq\":{sequence}}}\n"
            )
        };
        let (lookup, body) = (
            Lookup::new(&target, &found).unwrap(),
            load.iter().map(line).collect::<String>(),
        );
        let mut keys = lookup.keys_in(body.as_bytes()).unwrap();
        for row in stored {
            let cells: Vec<_> = row.split(' ').map(|cell| Some(cell.as_bytes())).collect();
            lookup.note_stored(&mut keys, &cells).unwrap();
        }
        (
            lookup.queries(&keys).join("\n"),
            String::from_utf8(lookup.removals(&keys))
                .unwrap()
                .replace('"', ""),
        )
    }

    #[test]
    fn a_new_row_removes_its_key_from_other_partitions() {
        let (query, removals) = look_up(
            "int",
            &["1 may 0 9", "2 may 0 10"],
            &["1 jan 3", "2 may 4", "5 jan 1"],
        );
        assert_eq!(
            query,
            "SELECT `k`, `day`, `_lockstep_seq` FROM `d`.`t` WHERE `k` IN (1, 2)"
        );
        assert_eq!(removals, "{k:1,day:jan,v:null,sign:1,seq:9}\n");
    }

    #[test]
    fn a_row_that_comes_and_goes_within_a_load_still_replaces_the_stray() {
        let removals = look_up("int", &["1 may 0 8", "1 may 1 9"], &["1 jan 3"]).1;
        assert_eq!(removals, "{k:1,day:jan,v:null,sign:1,seq:9}\n");
    }

    #[test]
    fn a_stray_may_be_in_the_load_itself() {
        let removal = "{k:1,day:jan,v:null,sign:1,seq:9}\n";
        assert_eq!(look_up("int", &["1 jan 0 8", "1 may 0 9"], &[]).1, removal);
        assert_eq!(look_up("int", &["1 jan 0 2"], &["1 may 9"]).1, removal);
    }

    #[test]
    fn a_move_that_names_its_old_partition_needs_nothing_more() {
        assert_eq!(
            look_up("int", &["1 jan 1 9", "1 may 0 9"], &["1 jan 3"]).1,
            ""
        );
    }

    #[test]
    fn keys_stay_text_and_match_whatever_their_decimals() {
        assert!(
            look_up("varchar(9)", &[r#""it's\\" may 0 9"#, "1.0 may 0 9"], &[])
                .0
                .ends_with(r"('1.0', 'it\'s\\')")
        );
        assert_ne!(
            look_up("decimal(9,3)", &[r#""10.5" may 0 9"#], &["10.500 jan 3"]).1,
            ""
        );
        assert_eq!(
            look_up("varchar(9)", &[r#""10.5" may 0 9"#], &["10.500 jan 3"]).1,
            ""
        );
    }

    #[test]
    fn many_keys_are_spread_over_queries() {
        let load: Vec<_> = (0..=MOST_VALUES_IN_A_QUERY)
            .map(|key| format!("{key} may 0 9"))
            .collect();
        let queries = look_up(
            "int",
            &load.iter().map(String::as_str).collect::<Vec<_>>(),
            &[],
        )
        .0;
        assert_eq!(
            queries
                .lines()
                .map(|query| query.matches(',').count() - 1)
                .collect::<Vec<_>>(),
            [MOST_VALUES_IN_A_QUERY, 1]
        );
    }
}
