//! Keys whose rows changed to values that the binlog does not tell, and which are read again from
//! MySQL.
//!
//! Invariant: a key leaves the set only when a row or a delete at least as new as its last partial
//! change is published, or a snapshot of its table begins. The set commits with the checkpoint.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use lockstep_table::TableName;
use lockstep_wire::{Sequence, TableId};

/// The commit since which the oldest of a table's keys has waited, and all of them.
pub type WaitingKeys = (Sequence, Vec<String>);

const BYTES_PER_KEY: usize = 48;
/// Keeps the query within the server's packet size and its range optimizer's memory.
pub const MOST_QUERY_BYTES: usize = 128 << 10;

type Keys = HashSet<Vec<u8>>;

struct Table {
    name: TableName,
    waiting: Keys,
    /// The one running read, and those of its keys that the stream has not overtaken.
    asked: Option<(u64, Keys)>,
    keys_that_fit: usize,
    bytes: usize,
    due: Instant,
    /// The commits since which the oldest of the waiting and of the asked keys have been here.
    since: [Sequence; 2],
}

pub struct StaleKeys {
    tables: HashMap<TableId, Table>,
    bytes: usize,
    most_bytes: usize,
    unsaved: BTreeSet<TableId>,
}

fn weight(key: &[u8]) -> usize {
    key.len() + BYTES_PER_KEY
}

impl StaleKeys {
    /// A table's keys must fit one record.
    pub fn new(max_message_size: usize) -> Self {
        let most_bytes = (max_message_size / 2).min(32 << 20);
        Self {
            tables: HashMap::new(),
            bytes: 0,
            most_bytes,
            unsaved: BTreeSet::new(),
        }
    }

    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub fn has(&self, id: TableId) -> bool {
        self.tables.contains_key(&id)
    }

    /// The commit since which the table's oldest key has waited.
    pub fn since(&self, id: TableId) -> Sequence {
        self.tables
            .get(&id)
            .map_or(Sequence::NEVER, |table| table.since[0].min(table.since[1]))
    }

    /// False if there are too many. The table's keys are then forgotten, and it needs a snapshot.
    #[must_use]
    pub fn add(&mut self, id: TableId, name: &TableName, key: &[u8]) -> bool {
        let table = self.tables.entry(id).or_insert_with(|| Table {
            name: name.clone(),
            waiting: Keys::new(),
            asked: None,
            keys_that_fit: usize::MAX,
            bytes: 0,
            due: Instant::now(),
            since: [Sequence::NEVER; 2],
        });
        if table.waiting.insert(key.into()) {
            table.bytes += weight(key);
            self.bytes += weight(key);
            self.unsaved.insert(id);
        }
        let fits = self.bytes <= self.most_bytes;
        if !fits {
            self.forget(id);
        }
        fits
    }

    pub fn forget(&mut self, id: TableId) {
        if let Some(table) = self.tables.remove(&id) {
            self.bytes -= table.bytes;
            self.unsaved.insert(id);
        }
    }

    /// The stream has published the key's whole row, or its delete.
    pub fn overtake(&mut self, id: TableId, key: &[u8]) {
        if let Some(table) = self.tables.get_mut(&id) {
            table.waiting.remove(key);
            table.asked.as_mut().map(|(_, asked)| asked.remove(key));
        }
    }

    pub fn has_key(&self, id: TableId, key: &[u8]) -> bool {
        self.tables.get(&id).is_some_and(|table| {
            table.waiting.contains(key)
                || table
                    .asked
                    .as_ref()
                    .is_some_and(|(_, asked)| asked.contains(key))
        })
    }

    /// The table that has waited longest for a read.
    pub fn next_due(&self) -> Option<(TableId, TableName)> {
        let idle = self
            .tables
            .iter()
            .filter(|(_, table)| table.asked.is_none() && table.due <= Instant::now());
        idle.min_by_key(|(_, table)| table.due)
            .map(|(&id, table)| (id, table.name.clone()))
    }

    pub fn ask(&mut self, id: TableId, job: u64) -> Vec<Vec<u8>> {
        let Some(table) = self.tables.get_mut(&id) else {
            return Vec::new();
        };
        let mut bytes = 0;
        let fitting = table
            .waiting
            .iter()
            .take(table.keys_that_fit)
            .take_while(|key| {
                bytes += weight(key);
                bytes <= MOST_QUERY_BYTES
            });
        let keys: Vec<_> = fitting.cloned().collect();
        table.asked = Some((
            job,
            keys.iter()
                .filter_map(|key| table.waiting.take(key))
                .collect(),
        ));
        table.since = [
            if table.waiting.is_empty() {
                Sequence::NEVER
            } else {
                table.since[0]
            },
            table.since[0],
        ];
        keys
    }

    /// The table's name and the keys that the job still answers for, unless it was given up.
    pub fn asked(&self, id: TableId, job: u64) -> Option<(TableName, &Keys)> {
        let table = self.tables.get(&id)?;
        table
            .asked
            .as_ref()
            .filter(|(running, _)| *running == job)
            .map(|(_, keys)| (table.name.clone(), keys))
    }

    /// The running read's rows are published.
    pub fn finish(&mut self, id: TableId) {
        let Some(table) = self.tables.get_mut(&id) else {
            return;
        };
        table.asked = None;
        table.due = Instant::now();
        table.since[1] = Sequence::NEVER;
        table.keys_that_fit = table
            .keys_that_fit
            .saturating_add(table.keys_that_fit.div_ceil(8));
        let bytes = table.waiting.iter().map(|key| weight(key)).sum();
        self.bytes = self.bytes + bytes - std::mem::replace(&mut table.bytes, bytes);
        self.unsaved.insert(id);
        if bytes == 0 {
            self.forget(id);
        }
    }

    /// Gives up the running read. Its keys are read again, after a rest.
    pub fn interrupt(&mut self, id: TableId, name: &TableName, rest: Duration) {
        if let Some(table) = self.tables.get_mut(&id) {
            table
                .waiting
                .extend(table.asked.take().into_iter().flat_map(|(_, keys)| keys));
            table.since = [table.since[0].min(table.since[1]), Sequence::NEVER];
            table.name = name.clone();
            table.due = Instant::now() + rest;
        }
    }

    pub fn shrink(&mut self, id: TableId, rows_that_fit: usize) {
        self.tables
            .entry(id)
            .and_modify(|table| table.keys_that_fit = (rows_that_fit / 2).max(1));
    }

    /// How much longer a commit should wait, since it writes each changed set whole.
    pub fn commit_delay(&self) -> Duration {
        Duration::from_nanos(if self.unsaved.is_empty() {
            0
        } else {
            self.bytes as u64 * 30
        })
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Takes up the checkpoint's record of the table, once its keys are added again. A snapshot may
    /// have taken their place, and then the next commit must delete the record.
    pub fn resume(&mut self, id: TableId, since: Sequence) {
        self.unsaved.insert(id);
        self.tables
            .entry(id)
            .and_modify(|table| table.since[0] = since);
    }

    pub fn take_unsaved(&mut self, now: Sequence) -> Vec<(TableId, Option<WaitingKeys>)> {
        let keys = |table: &mut Table| {
            let has_keys = [!table.waiting.is_empty(), table.asked.is_some()];
            for (since, _) in table
                .since
                .iter_mut()
                .zip(has_keys)
                .filter(|(_, has_keys)| *has_keys)
            {
                *since = now.min(*since);
            }
            let all = table
                .waiting
                .iter()
                .chain(table.asked.iter().flat_map(|(_, keys)| keys));
            (
                table.since[0].min(table.since[1]),
                all.map(|key| String::from_utf8_lossy(key).into()).collect(),
            )
        };
        let unsaved = std::mem::take(&mut self.unsaved).into_iter();
        unsaved
            .map(|id| (id, self.tables.get_mut(&id).map(keys)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: TableId = TableId(1);

    #[test]
    fn a_key_that_changes_during_its_read_is_read_again_unless_the_stream_told_its_row() {
        let (mut stale, name) = (StaleKeys::new(1 << 20), TableName::new("d", "t"));
        assert!(stale.add(ID, &name, b"a") && stale.add(ID, &name, b"b"));
        assert_eq!(stale.ask(ID, 1).len(), 2);
        assert!(stale.add(ID, &name, b"a") && stale.next_due().is_none());
        stale.overtake(ID, b"b");
        assert_eq!(stale.asked(ID, 1).unwrap().1, &Keys::from([b"a".into()]));
        stale.finish(ID);
        assert_eq!(stale.ask(ID, 2), [b"a"]);
        stale.finish(ID);
        assert_eq!((stale.table_count(), stale.bytes), (0, 0));
    }

    #[test]
    fn a_stored_set_is_deleted_if_none_of_its_keys_waits_after_a_restart() {
        let mut stale = StaleKeys::new(1 << 20);
        stale.resume(ID, Sequence(5));
        assert_eq!(stale.take_unsaved(Sequence(9)), [(ID, None)]);
    }

    #[test]
    fn too_many_keys_are_traded_for_a_snapshot() {
        let (mut stale, name) = (StaleKeys::new(1 << 20), TableName::new("d", "t"));
        assert!(!(0..20_000u32).all(|key| stale.add(ID, &name, &key.to_le_bytes())));
        assert_eq!((stale.table_count(), stale.bytes), (0, 0));
    }
}
