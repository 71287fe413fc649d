//! The applier's memory: one record for each table on the sink's state topic.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Context, Result, anyhow};
use lockstep_config::Config;
use lockstep_control::{
    Applied, Forgotten, Place, RequestSkips, SinkState, SinkTable, Skips, Write,
};
use lockstep_kafka::{Cluster, Follower, Leadership, TopicKind, Transactions, Witness};
use lockstep_table::TableName;
use lockstep_telemetry::Fatal;
use lockstep_wire::{Code, TableId, encode};
use tokio::sync::oneshot;

use super::format;
use super::record::Stored;
use crate::model::departed::Departed;

#[derive(Default)]
struct Records {
    by_id: HashMap<TableId, Stored>,
    /// These were changed together, so the next commit takes them all, whoever asks for it.
    bound: Vec<TableId>,
    forgotten: Forgotten,
    skips: Skips,
    /// These store what is forgotten and skipped, and go into the next commit.
    unsaved: Vec<Write>,
}

type Tables = Arc<Mutex<Records>>;
type Save = (Vec<TableId>, oneshot::Sender<Result<()>>);

pub struct Store {
    tables: Tables,
    saves: mpsc::Sender<Save>,
    pub witness: Arc<Witness>,
    /// The sink had never had a table when this was opened.
    pub is_new: bool,
    /// As they were when this was opened.
    pub request_skips: RequestSkips,
}

impl Store {
    /// Fences the previous applier first, so that what is read is final.
    pub async fn open(cluster: &Cluster, sink: &str, leadership: &Leadership) -> Result<Self> {
        let topic = cluster.topics.state(sink);
        cluster
            .provisioner()
            .ensure_control(std::slice::from_ref(&topic), TopicKind::State)
            .await?;
        let transactions = Transactions::start(cluster, leadership)?;
        let (mut state, mut read) = (SinkState::default(), 0);
        let remember = |record: lockstep_kafka::Record| {
            read = record.offset + 1;
            state.follow(record)
        };
        Follower::start(cluster, &topic)?.catch_up(remember).await?;
        let is_new = state.is_new();
        let mut records = Records {
            forgotten: state.forgotten,
            skips: state.skips,
            ..Records::default()
        };
        for (table, record) in state.tables {
            let stored = format::open(record).with_context(|| format!("topic {topic}"))?;
            records.by_id.insert(table, stored);
        }
        let witness = Witness::open(cluster, leadership, &topic, read)?
            .ok_or_else(|| lost_state(&topic, sink))?;
        let (saves, queue) = mpsc::channel();
        let store = Self {
            tables: Arc::new(Mutex::new(records)),
            is_new,
            request_skips: state.request_skips,
            saves,
            witness,
        };
        let (tables, witness) = (store.tables.clone(), store.witness.clone());
        std::thread::spawn(move || save_in_groups(transactions, &topic, &witness, &tables, &queue));
        Ok(store)
    }

    /// Changes or reads the table's record in memory. A change counts only after `save`.
    pub fn with<T>(
        &self,
        table: TableId,
        name: &TableName,
        access: impl FnOnce(&mut Stored) -> T,
    ) -> T {
        access(
            self.tables
                .lock()
                .expect("never poisoned")
                .by_id
                .entry(table)
                .or_insert_with(|| Stored::new(table, name)),
        )
    }

    /// Changes two known tables' records and commits them. No commit ever has one change without
    /// the other.
    pub async fn commit_pair(
        &self,
        pair: [TableId; 2],
        change: impl FnOnce(&mut Stored, &mut Stored),
    ) -> Result<()> {
        self.tables
            .lock()
            .expect("never poisoned")
            .change_pair(pair, change);
        self.save(pair.into()).await
    }

    pub fn departed_from(&self, merged: &TableName) -> Option<Departed> {
        let records = self.tables.lock().expect("never poisoned");
        let mut all = records.by_id.values().flat_map(|stored| &stored.departed);
        all.find(|departed| departed.table.name == *merged).cloned()
    }

    /// Keeps it in this table's record, and takes what it replaces out of any other in the same
    /// commit.
    pub fn set_departed(&self, table: TableId, departed: Departed) {
        let Records { by_id, bound, .. } = &mut *self.tables.lock().expect("never poisoned");
        for (&id, stored) in by_id {
            let had = stored.departed.len();
            stored
                .departed
                .retain(|other| other.table.name != departed.table.name);
            if id == table || stored.departed.len() < had {
                bound.push(id);
            }
            if id == table && !departed.origins.is_empty() {
                stored.departed.push(departed.clone());
            }
        }
    }

    pub fn get(&self, table: TableId) -> Option<Stored> {
        self.tables
            .lock()
            .expect("never poisoned")
            .by_id
            .get(&table)
            .cloned()
    }

    pub fn find(&self, wanted: impl Fn(&Stored) -> bool) -> Vec<Stored> {
        self.view(wanted, |found| found.into_iter().cloned().collect())
    }

    /// `look` must not use the store.
    pub fn view<T>(
        &self,
        wanted: impl Fn(&Stored) -> bool,
        look: impl FnOnce(Vec<&Stored>) -> T,
    ) -> T {
        look(
            self.tables
                .lock()
                .expect("never poisoned")
                .by_id
                .values()
                .filter(|stored| wanted(stored))
                .collect(),
        )
    }

    /// What the sink no longer needs of the DDL topic.
    pub fn obsolete(&self) -> (Skips, Forgotten) {
        let records = self.tables.lock().expect("never poisoned");
        (records.skips.clone(), records.forgotten.clone())
    }

    /// Commits that these tables are forgotten, and that only the `needed` DDL records must be read
    /// again.
    pub async fn forget(&self, tables: &HashSet<TableId>, needed: &BTreeSet<Place>) -> Result<()> {
        let has_changed = self
            .tables
            .lock()
            .expect("never poisoned")
            .forget(tables, needed);
        if has_changed {
            self.save(Vec::new()).await?;
        }
        Ok(())
    }

    /// Commits the skips, together with the records of those `tables` that the sink has.
    pub async fn skip_requests(&self, skips: &RequestSkips, tables: &[TableId]) -> Result<()> {
        {
            let records = &mut *self.tables.lock().expect("never poisoned");
            let known = tables.iter().filter(|it| records.by_id.contains_key(it));
            records.bound.extend(known);
            records.unsaved.push(skips.write());
        }
        self.save(Vec::new()).await
    }

    /// Commits the tables' records in one transaction.
    pub async fn save(&self, tables: Vec<TableId>) -> Result<()> {
        let (sender, saved) = oneshot::channel();
        self.saves.send((tables, sender)).ok();
        saved
            .await
            .unwrap_or_else(|_| Err(anyhow!("an earlier write to the state topic failed")))
    }
}

impl Records {
    fn change_pair(&mut self, pair: [TableId; 2], change: impl FnOnce(&mut Stored, &mut Stored)) {
        let [Some(first), Some(second)] = self.by_id.get_disjoint_mut(pair.each_ref()) else {
            unreachable!("only known tables are changed")
        };
        change(first, second);
        self.bound.extend(pair);
    }

    /// Returns whether there is anything to commit.
    fn forget(&mut self, tables: &HashSet<TableId>, needed: &BTreeSet<Place>) -> bool {
        let mut writes = Vec::new();
        for &table in tables {
            if let Some(stored) = self.by_id.remove(&table) {
                writes.push((SinkTable::key(table), None));
                for key in Applied::keys(table, stored.writers.version) {
                    writes.push((key, None));
                }
            }
        }
        // Work that was under way when a table was forgotten may have made a blank record for it.
        self.by_id
            .retain(|&table, _| !self.forgotten.contains(table));
        let remembered = self.by_id.keys().copied().collect();
        let tables = Vec::from_iter(tables.iter().copied());
        writes.extend(self.forgotten.extend(&tables, &remembered));
        writes.extend(self.skips.extend(needed));
        // The witness counts on the topic's last record, and compaction removes a tombstone.
        writes.sort_by_key(|(_, value)| value.is_some());
        self.unsaved.extend(writes);
        !self.unsaved.is_empty()
    }

    /// The records of a commit that has these tables.
    fn take_writes(&mut self, asked: impl Iterator<Item = TableId>) -> Vec<Write> {
        let mut writes = std::mem::take(&mut self.unsaved);
        for table in asked.chain(self.bound.drain(..)).collect::<BTreeSet<_>>() {
            // The caller may need a commit as proof that it has not been replaced.
            if let Some(range) = self.forgotten.range_of(table) {
                writes.push(range.write());
                continue;
            }
            let stored = self
                .by_id
                .get_mut(&table)
                .expect("only known tables are saved");
            for applied in std::mem::take(&mut stored.unsaved) {
                let key = Applied::key(applied.table, applied.version);
                writes.push((key, Some(encode(&applied))));
            }
            writes.push((SinkTable::key(table), Some(encode(&format::record(stored)))));
        }
        writes
    }
}

/// Tasks that save at the same time share a commit.
fn save_in_groups(
    mut transactions: Transactions,
    topic: &str,
    witness: &Witness,
    tables: &Tables,
    queue: &mpsc::Receiver<Save>,
) {
    let mut failure = None;
    while let Ok(first) = queue.recv() {
        let saves: Vec<_> = std::iter::once(first).chain(queue.try_iter()).collect();
        let mut write = || {
            let asked = saves.iter().flat_map(|(tables, _)| tables).copied();
            let writes = tables.lock().expect("never poisoned").take_writes(asked);
            for (key, value) in &writes {
                transactions.send(topic, key, value.as_deref())?;
            }
            transactions
                .commit()
                .inspect(|()| witness.note(writes.len()))
        };
        failure = failure.or_else(|| write().err());
        for (_, saved) in saves {
            saved
                .send(
                    failure
                        .as_ref()
                        .map_or(Ok(()), |error| Err(anyhow!("{error:#}"))),
                )
                .ok();
        }
    }
}

pub const PREVENTION: &str =
    "To prevent it, give Kafka three replicas, and keep unclean.leader.election.enable off";

/// With an older state, the applier would repeat statements on tables that have since taken rows.
pub fn lost_state(topic: &str, sink: &str) -> Fatal {
    Fatal::new(
        Code::TopicLost,
        format!(
            "topic {topic} has lost records, so the sink no longer knows what Doris has. Stop its services, run \
         `lockstep remove --sink {sink} --yes`, drop or rename its tables in Doris, and start it again. {PREVENTION}"
        ),
    )
}

pub fn role(config: &Config) -> String {
    format!("applier-{}", &*config.doris.sink)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_was_asked_for_one_table_takes_both_halves_of_a_move() {
        let (ids, name) = ([1, 2, 3].map(TableId), TableName::new("d", "t"));
        let mut records = Records {
            by_id: ids.map(|id| (id, Stored::new(id, &name))).into(),
            ..Records::default()
        };
        records.change_pair([ids[0], ids[1]], |from, to| {
            to.targets = std::mem::take(&mut from.targets)
        });
        let mut keys = || {
            records
                .take_writes([ids[0]].into_iter())
                .into_iter()
                .map(|(key, _)| key)
                .collect::<Vec<_>>()
        };
        assert_eq!(keys(), ["1", "2"]);
        assert_eq!(keys(), ["1"]);
    }

    #[test]
    fn a_forgotten_table_loses_its_records_and_is_never_saved_again() {
        let (ids, name) = ([1, 2].map(TableId), TableName::new("d", "t"));
        let mut records = Records {
            by_id: ids.map(|id| (id, Stored::new(id, &name))).into(),
            ..Records::default()
        };
        records.by_id.get_mut(&ids[0]).unwrap().writers.version.0 = 2;
        assert!(records.forget(&[ids[0]].into(), &BTreeSet::new()));
        records.by_id.insert(ids[0], Stored::new(ids[0], &name));
        let writes = records.take_writes(ids.into_iter());
        let writes = writes.iter().map(|(key, value)| (&**key, value.is_some()));
        assert_eq!(
            Vec::from_iter(writes),
            [
                ("1", false),
                ("applied 1 1", false),
                ("applied 1 2", false),
                ("forgotten 1", true),
                ("forgotten 1", true),
                ("2", true)
            ]
        );
        assert!(!records.forget(&HashSet::new(), &BTreeSet::new()));
        assert_eq!(Vec::from_iter(records.by_id.into_keys()), [ids[1]]);
    }
}
