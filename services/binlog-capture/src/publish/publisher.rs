//! Everything that capture sends to Kafka.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_kafka::{
    Batch, Cluster, Leadership, Offsets, ROUND_BYTES, Record, Transactions, partitions_of,
};
use lockstep_table::TableName;
use lockstep_wire::{
    Action, Barrier, Clock, DdlRecord, DeadLetter, Op, RowStamp, SchemaVersion, Statement,
    TableChange, TableId, Written, partition_of,
};

use super::Write;
use super::losses::tally::LastRequest;
use super::losses::watch::SharedTally;
use super::row_topics::RowTopics;
use crate::schema::pending_change::PendingChange;

/// By then the last records of a commit have their timestamps too.
const SENT_WITHIN_MS: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub struct TopicId(usize);

struct Topic {
    name: String,
    batches: Vec<Batch>,
    listed_as_unsent: bool,
}

pub struct Publisher {
    cluster: Arc<Cluster>,
    transactions: Transactions,
    offsets: Offsets,
    pub row_topics: RowTopics,
    topics: Vec<Topic>,
    topic_ids: HashMap<String, TopicId>,
    unsent: Vec<TopicId>,
    unsent_bytes: usize,
    written: Written,
    pub tally: Arc<SharedTally>,
    /// They go into the checkpoint before the next commit's own records.
    pub unsaved: Vec<Write>,
    pub clock: Clock,
    pub ddl_records: u64,
    pub uncommitted_bytes: usize,
}

impl Publisher {
    /// Fences the previous capture.
    pub fn open(cluster: Arc<Cluster>, leadership: &Leadership) -> Result<Self> {
        Ok(Self {
            transactions: Transactions::start(&cluster, leadership)?,
            offsets: Offsets::of_all_records(&cluster)?,
            row_topics: RowTopics::new(cluster.clone())?,
            cluster,
            topics: Vec::new(),
            topic_ids: HashMap::new(),
            unsent: Vec::new(),
            unsent_bytes: 0,
            written: Written {
                all: true,
                ..Written::default()
            },
            tally: Arc::default(),
            unsaved: Vec::new(),
            clock: Clock::default(),
            ddl_records: 0,
            uncommitted_bytes: 0,
        })
    }

    /// The topic must be usable, as every streaming table's is.
    pub fn topic(&mut self, name: &str) -> TopicId {
        *self.topic_ids.entry(name.into()).or_insert_with(|| {
            let batches = (0..self.row_topics.partitions(name))
                .map(|_| Batch::default())
                .collect();
            self.topics.push(Topic {
                name: name.into(),
                batches,
                listed_as_unsent: false,
            });
            TopicId(self.topics.len() - 1)
        })
    }

    pub fn partitions(&self, topic: &str) -> usize {
        self.row_topics.partitions(topic)
    }

    /// Whether nothing was ever sent to the topic. Every row must be committed.
    pub fn is_unused(&self, topic: &str) -> Result<bool> {
        let partitions: Vec<_> = partitions_of(topic, self.partitions(topic)).collect();
        Ok(self.offsets.ends(&partitions)?.iter().all(|&end| end == 0))
    }

    /// Whether the producer can send to so many of the topic's partitions yet.
    pub fn can_widen(&mut self, topic: &str, partitions: usize) -> Result<bool> {
        Ok(partitions > self.partitions(topic)
            && self.transactions.knows_partitions(topic, partitions)?)
    }

    /// The topic's table must have had a barrier since its last row.
    pub fn widen(&mut self, topic: &str, partitions: usize) {
        self.row_topics.widen(topic, partitions);
        let id = self.topic(topic);
        self.topics[id.0]
            .batches
            .resize_with(partitions, Batch::default);
    }

    pub async fn delete_topic(&mut self, topic: &str) -> Result<()> {
        self.transactions.forget(topic);
        self.unsaved.push(self.tally.lock().forget(topic));
        self.row_topics.delete(topic).await
    }

    pub fn note_request(&mut self, record: &Record) {
        self.tally.lock().request = Some(LastRequest::new(
            record.offset,
            record.value.as_deref().unwrap_or_default(),
        ));
    }

    /// The bytes that a record leaves for its key and images. A produce error would abort the whole
    /// transaction, so sizes are checked first.
    pub fn room(&self, stamp: &RowStamp) -> usize {
        self.largest_record().saturating_sub(stamp.overhead())
    }

    pub fn largest_record(&self) -> usize {
        self.cluster.limit.record
    }

    pub fn dead_letter(&mut self, letter: &DeadLetter) -> Result<()> {
        let value = lockstep_wire::encode(letter);
        self.uncommitted_bytes += value.len();
        self.transactions.send(
            &self.cluster.topics.dead_letters(),
            &letter.table.to_string(),
            Some(&value),
        )
    }

    /// A row without a key is keyed by its id, as it is in Doris. That is its sequence, unless the stamp
    /// has another.
    pub fn row(
        &mut self,
        topic: TopicId,
        stamp: &RowStamp,
        op: Op,
        key: &[u8],
        images: [&[u8]; 2],
        row: u32,
    ) -> Result<()> {
        let sequence = self.clock.tick();
        let sequence_key = key
            .is_empty()
            .then(|| lockstep_wire::keyless_key(stamp.row_id.unwrap_or(sequence)));
        let key = sequence_key.as_ref().map_or(key, String::as_bytes);
        let Topic {
            batches,
            listed_as_unsent,
            ..
        } = &mut self.topics[topic.0];
        if !std::mem::replace(listed_as_unsent, true) {
            self.unsent.push(topic);
        }
        let partition = partition_of(key, batches.len());
        let batch = &mut batches[partition];
        let size = batch.size();
        batch.push(key, |out| {
            stamp.write(out, op, images[0], images[1], row, sequence)
        });
        self.uncommitted_bytes += batch.size() - size;
        self.unsent_bytes += batch.size() - size;
        if self.unsent_bytes >= ROUND_BYTES {
            self.send_round()?;
        }
        Ok(())
    }

    /// It is compressed and sent while the next is decoded.
    fn send_round(&mut self) -> Result<()> {
        self.transactions
            .end_round(|| self.row_topics.watch.check())?;
        for id in self.unsent.drain(..) {
            let Topic {
                name,
                batches,
                listed_as_unsent,
            } = &mut self.topics[id.0];
            *listed_as_unsent = false;
            self.written.topics.insert(name.clone());
            for (partition, batch) in batches
                .iter_mut()
                .enumerate()
                .filter(|(_, batch)| batch.size() > 0)
            {
                self.tally
                    .lock()
                    .count(name, partition, batch.records().len());
                self.transactions
                    .send_batch(name, partition, batch.take())?;
            }
        }
        self.unsent_bytes = 0;
        Ok(())
    }

    /// Gives each change its id, version, topic and barrier. Every earlier row must be committed.
    ///
    /// Also gives the tables whose topic cannot be had, and why. A new one is left out, and any
    /// other stays on its old topic, because another table may need its old name.
    pub async fn prepare(
        &mut self,
        pending_changes: Vec<PendingChange>,
    ) -> Result<(Vec<TableChange>, Vec<(TableName, String)>)> {
        assert_eq!(
            self.uncommitted_bytes, 0,
            "a fence covers only committed rows"
        );
        let with_barrier = pending_changes
            .iter()
            .filter_map(|pending_change| pending_change.before.as_ref());
        let partitions = with_barrier
            .flat_map(|before| partitions_of(&before.topic, self.partitions(&before.topic)));
        let mut ends = self
            .offsets
            .ends(&partitions.collect::<Vec<_>>())?
            .into_iter();

        let chosen: Vec<_> = pending_changes
            .iter()
            .map(|pending_change| self.new_topic(pending_change))
            .collect();
        self.row_topics
            .open(chosen.iter().flatten().cloned().collect())
            .await?;

        let (mut changes, mut faults) = (Vec::new(), Vec::new());
        for (
            PendingChange {
                name,
                before,
                definition,
                action,
                lives_on,
            },
            chosen,
        ) in pending_changes.into_iter().zip(chosen)
        {
            let fault = chosen
                .as_ref()
                .and_then(|(topic, _)| self.row_topics.fault(topic));
            let usable = chosen.filter(|_| fault.is_none()).map(|(topic, _)| topic);
            faults.extend(fault.map(|fault| (name.clone(), fault)));
            let Some(topic) = usable.or_else(|| Some(before.as_ref()?.topic.clone())) else {
                continue;
            };
            let (table, version) = match &before {
                Some(before) => (before.id, before.version.next()),
                None => (TableId(self.clock.tick().0), SchemaVersion(1)),
            };
            if let Some(before) = before.as_ref().filter(|_| action == Action::Drop) {
                for topic in &before.topics {
                    self.row_topics
                        .set_dropped(topic, Some(lockstep_wire::unix_millis()));
                }
            }
            let barrier = before.map(|before| {
                let offsets = ends.by_ref().take(self.partitions(&before.topic)).collect();
                Barrier {
                    topic: before.topic,
                    offsets,
                }
            });
            changes.push(TableChange {
                table,
                version,
                name,
                topic,
                definition: Arc::new(definition.visible()),
                barrier,
                action,
                former_names: Vec::new(),
                lives_on,
            });
        }
        Ok((changes, faults))
    }

    /// The topic and the table's size, unless the table keeps the topic that it has.
    fn new_topic(
        &mut self,
        PendingChange {
            name,
            before,
            action,
            ..
        }: &PendingChange,
    ) -> Option<(String, u64)> {
        let source_bytes = match action {
            Action::SnapshotBegin { source_bytes, .. } => *source_bytes,
            _ if before.as_ref().is_some_and(|before| before.name == *name) => return None,
            _ => 0,
        };
        Some((self.row_topics.choose(name), source_bytes))
    }

    pub fn ddl(&mut self, changes: Vec<TableChange>, statement: &Statement) -> Result<()> {
        let key = serde_json::json!({"databaseName": changes[0].name.database}).to_string();
        // A barrier can lie behind a record that someone else wrote.
        self.written.topics.extend(
            changes
                .iter()
                .flat_map(|change| &change.barrier)
                .map(|barrier| barrier.topic.clone()),
        );
        let ddl = DdlRecord {
            sequence: self.clock.tick(),
            changes,
            is_logged: !statement.source.snapshot,
        };
        let (record, mut changes) = (ddl.encode(statement), ddl.changes);
        // A DROP DATABASE can outgrow a small limit. Drops do not depend on each other, so they may
        // come in parts.
        let is_divisible =
            changes.len() > 1 && changes.iter().all(|change| change.action == Action::Drop);
        if record.len() > self.largest_record() && is_divisible {
            let rest = changes.split_off(changes.len() / 2);
            self.ddl(changes, statement)?;
            return self.ddl(rest, statement);
        }
        self.ddl_records += 1;
        self.tally.lock().count(&self.cluster.topics.ddl(), 0, 1);
        self.transactions
            .send(&self.cluster.topics.ddl(), &key, Some(&record))
    }

    pub fn commit(&mut self, checkpoint: Vec<Write>) -> Result<()> {
        self.send_round()?;
        let written = std::mem::take(&mut self.written);
        if (written.all || !written.topics.is_empty())
            && self.row_topics.count() >= Written::FROM_TOPICS
        {
            self.transactions.send(
                &self.cluster.topics.reports(),
                Written::KEY,
                Some(&lockstep_wire::encode(&written)),
            )?;
        }
        let topic = self.cluster.topics.checkpoint();
        let mut writes = std::mem::take(&mut self.unsaved);
        writes.extend(checkpoint);
        let sent_ms = lockstep_wire::unix_millis() + SENT_WITHIN_MS;
        self.tally.lock().count(&topic, 0, writes.len());
        writes.extend(self.tally.lock().writes(&topic, sent_ms));
        for (key, value) in writes {
            self.transactions.send(&topic, &key, value.as_deref())?;
        }
        self.transactions
            .end_round(|| self.row_topics.watch.check())?;
        self.transactions.commit()?;
        self.tally.lock().confirm(sent_ms);
        self.uncommitted_bytes = 0;
        Ok(())
    }
}
