use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lockstep_table::TableName;
use lockstep_wire::{Action, Barrier, Cause, DdlRecord, TableChange};

use super::*;

/// Writes a DDL topic on which each table's name is also its topic.
#[derive(Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    tables: HashMap<u64, (SchemaVersion, String)>,
}

impl Log {
    /// Adds a record. `end` is where the table's earlier rows end.
    pub fn add(&mut self, table: u64, name: &str, action: &str, end: &[i64]) -> &mut Self {
        let before = self.tables.remove(&table);
        let version = before.as_ref().map(|it| it.0).unwrap_or_default().next();
        self.tables.insert(table, (version, name.into()));
        let is_logged = !matches!(action, "begin" | "end");
        let change = TableChange {
            table: TableId(table),
            version,
            name: TableName::new("d", name),
            topic: name.into(),
            definition: Arc::default(),
            barrier: before.map(|(_, topic)| Barrier {
                topic,
                offsets: end.into(),
            }),
            action: match action {
                "create" => Action::Create,
                "truncate" => Action::Truncate,
                "drop" => Action::Drop,
                "begin" => Action::SnapshotBegin {
                    cause: Cause::Unlogged,
                    also: BTreeSet::new(),
                    source_bytes: 0,
                },
                "end" => Action::SnapshotEnd,
                _ => Action::alter(BTreeMap::new()),
            },
            former_names: Vec::new(),
            lives_on: false,
        };
        let number = self.entries.len() as u64 + 1;
        let record = DdlRecord {
            sequence: Sequence(number),
            changes: vec![change],
            is_logged,
        };
        let place = Place {
            offset: number as i64 * 2,
            number,
        };
        let text = if is_logged { action } else { "" };
        self.entries.push(Entry::new(place, record, text));
        self
    }

    /// Adds enough records of another table that none before them is recent.
    fn age(&mut self) -> &mut Self {
        for _ in 0..RECENT_RECORDS {
            self.add(99, "other", "alter", &[0]);
        }
        self
    }

    pub fn history(&self) -> SchemaHistory {
        let mut history = SchemaHistory::default();
        for entry in &self.entries {
            history.read(entry);
        }
        history
    }
}

fn versions(history: &SchemaHistory) -> Vec<u32> {
    let schemas = history.table(TableId(1)).unwrap().schemas();
    schemas.iter().map(|schema| schema.version.0).collect()
}

fn obsolete(history: &SchemaHistory, topics: &[&str]) -> Vec<u64> {
    let mut tables = history.obsolete_tables(|topic| topics.contains(&topic));
    tables.sort();
    tables.into_iter().map(|table| table.0).collect()
}

fn refreshed_and_renamed() -> Log {
    let mut log = Log::default();
    log.add(1, "a", "create", &[])
        .add(1, "a", "begin", &[1])
        .add(1, "a", "end", &[2])
        .add(1, "b", "rename", &[3])
        .add(1, "b", "alter", &[1])
        .add(1, "b", "alter", &[2])
        .add(1, "b", "begin", &[3])
        .add(1, "b", "end", &[4])
        .add(1, "b", "begin", &[5])
        .add(1, "b", "end", &[6])
        .add(1, "b", "begin", &[7]);
    log
}

#[test]
fn only_versions_before_the_fresh_start_of_a_whole_table_are_obsolete() {
    let mut history = refreshed_and_renamed().history();
    history.condense(TableId(1), SchemaVersion(1));
    assert_eq!(versions(&history), Vec::from_iter(1..=11));
    history.condense(TableId(1), SchemaVersion(10));
    assert_eq!(versions(&history), [1, 4, 6, 8, 9, 10, 11]);
}

#[test]
fn a_first_snapshot_keeps_an_end_when_a_truncate_is_the_fresh_start() {
    let mut log = Log::default();
    for action in ["begin", "end", "begin", "end", "truncate", "truncate"] {
        log.add(1, "a", action, &[0]);
    }
    let mut history = log.history();
    history.condense(TableId(1), SchemaVersion(6));
    assert_eq!(versions(&history), [1, 4, 6]);
}

#[test]
fn the_needed_records_alone_tell_the_same() {
    let mut log = refreshed_and_renamed();
    log.age();
    let (whole, mut condensed) = (log.history(), log.history());
    condensed.condense(TableId(1), SchemaVersion(10));
    let needed = condensed.needed_places();
    log.entries.retain(|entry| needed.contains(&entry.place));
    assert_eq!(log.entries.len(), 7 + RECENT_RECORDS);
    let facts = |history: &SchemaHistory| {
        let table = history.table(TableId(1)).unwrap();
        let snapshot = table.snapshot().unwrap();
        format!(
            "{:?}",
            (
                history.records(),
                table.up_to(SchemaVersion(10)),
                table.former_names().collect::<Vec<_>>(),
                table.latest_statement().map(|schema| schema.version),
                table.fresh_start(),
                table.sequence_after(SchemaVersion(10)),
                (snapshot.version, snapshot.begin, snapshot.end),
            )
        )
    };
    assert_eq!(facts(&log.history()), facts(&whole));
}

#[test]
fn a_dropped_table_is_needed_while_it_is_recent_or_the_last_on_a_topic() {
    let mut log = Log::default();
    log.add(1, "a", "create", &[]).add(1, "a", "drop", &[5]);
    assert_eq!(obsolete(&log.history(), &[]), [0; 0]);
    log.age();
    assert_eq!(obsolete(&log.history(), &["a"]), [0; 0]);
    assert_eq!(obsolete(&log.history(), &[]), [1]);
}

#[test]
fn a_live_table_needs_the_one_before_it_and_the_last_one_after_it_on_each_topic() {
    let mut log = Log::default();
    for table in [1, 2] {
        log.add(table, "a", "create", &[])
            .add(table, "a", "drop", &[table as i64]);
    }
    log.add(3, "a", "create", &[]).add(3, "b", "rename", &[3]);
    for table in [4, 5] {
        log.add(table, "a", "create", &[])
            .add(table, "a", "drop", &[table as i64]);
    }
    let mut history = log.age().history();
    assert_eq!(obsolete(&history, &[]), [1, 4]);

    history.forget(|table| [1, 4].contains(&table.0));
    let needed = history.needed_places();
    log.entries.retain(|entry| needed.contains(&entry.place));
    let history = log.history();
    let schemas = history.table(TableId(3)).unwrap().schemas();
    assert_eq!(schemas[0].start, [2]);
    assert!(history.is_shared(schemas));
}
