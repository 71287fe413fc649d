//! Tells which tables lack rows in this sink, because those became dead letters.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use lockstep_kafka::{Cluster, Follower, Record};
use lockstep_table::TableName;
use lockstep_wire::{DeadLetter, SchemaVersion, TableId};

#[derive(Default)]
pub struct Letters {
    follower: Option<Follower>,
    next: i64,
    /// The latest version of each table that has a letter.
    latest: HashMap<TableId, SchemaVersion>,
    /// Letters of release 0.1.0 tell only the name.
    names: HashSet<TableName>,
}

impl Letters {
    /// Reads the letters before the offset `end`.
    pub async fn read_to(&mut self, end: i64, cluster: &Cluster, sink: &str) -> Result<()> {
        if end <= self.next {
            return Ok(());
        }
        // A follower that fails or is cancelled is not used again.
        let mut follower = match self.follower.take() {
            Some(follower) => follower,
            None => Follower::start(cluster, &cluster.topics.dead_letters())?,
        };
        let note = |record: Record| {
            if let Ok(letter) = lockstep_wire::decode(&record.value.unwrap_or_default()) {
                self.note(letter, sink);
            }
            Ok(())
        };
        follower.read_to(end, note).await?;
        (self.follower, self.next) = (Some(follower), end);
        Ok(())
    }

    fn note(&mut self, letter: DeadLetter, sink: &str) {
        if letter.sink.is_some_and(|other| other != sink) {
            return;
        }
        match letter.seen {
            Some(seen) => {
                let latest = self.latest.entry(seen.id).or_default();
                *latest = seen.version.max(*latest);
            }
            None => drop(self.names.insert(letter.table)),
        }
    }

    pub fn has_any(&self, table: TableId, name: &TableName, since: SchemaVersion) -> bool {
        self.latest
            .get(&table)
            .is_some_and(|&latest| latest >= since)
            || self.names.contains(name)
    }
}
