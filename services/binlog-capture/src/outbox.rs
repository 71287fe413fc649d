//! Everything that capture sends to Kafka.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_kafka::{Batch, Cluster, Offsets, TopicKind, Transactions, partitions_of};
use lockstep_table::{TableDef, TableName};
use lockstep_wire::{
    Action, Clock, DdlRecord, DeadLetter, Fence, Op, RowStamp, SEQUENCE_COLUMN, SchemaVersion, Statement, TableChange,
    TableId, collision_form, partition_of,
};

use crate::catalog::Published;
use crate::checkpoint::Write;

/// Large enough to spread a call's cost, small enough that compression runs while we decode.
const BATCH_BYTES: usize = 256 << 10;
const BYTES_PER_PARTITION: u64 = 2 << 30;

/// A change that is decided but has no version or fence yet.
#[derive(Debug)]
pub struct Announcement {
    pub name: TableName,
    pub before: Option<Published>,
    pub definition: Arc<TableDef>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub struct TopicId(usize);

struct Topic {
    name: String,
    batches: Vec<Batch>,
    listed_as_unsent: bool,
}

pub struct Outbox {
    cluster: Arc<Cluster>,
    transactions: Transactions,
    offsets: Offsets,
    config: lockstep_config::Kafka,
    /// The name and partition count of each topic in Kafka, by its collision form.
    existing: HashMap<String, (String, usize)>,
    topics: Vec<Topic>,
    topic_ids: HashMap<String, TopicId>,
    unsent: Vec<TopicId>,
    pub clock: Clock,
    pub ddl_records: u64,
    pub uncommitted_bytes: usize,
}

impl Outbox {
    /// Fences the previous capture.
    pub fn open(cluster: Arc<Cluster>, config: &Config) -> Result<Self> {
        let existing = cluster.list_topics()?.into_iter().map(|topic| (collision_form(&topic.0), topic)).collect();
        Ok(Self {
            transactions: Transactions::start(&cluster, "capture")?,
            offsets: Offsets::new(&cluster, &cluster.topics.control("reader"))?,
            cluster,
            config: config.kafka.clone(),
            existing,
            topics: Vec::new(),
            topic_ids: HashMap::new(),
            unsent: Vec::new(),
            clock: Clock::default(),
            ddl_records: 0,
            uncommitted_bytes: 0,
        })
    }

    /// Makes the topics usable, creating them for tables of the given sizes where needed.
    pub async fn open_topics(&mut self, wanted: &[(String, u64)]) -> Result<()> {
        let partitions = |bytes: u64| {
            self.config
                .partitions
                .map_or(bytes.div_ceil(BYTES_PER_PARTITION).clamp(1, 16) as usize, |count| count.get().into())
        };
        let is_missing =
            |name: &str| self.existing.get(&collision_form(name)).is_none_or(|&(_, partitions)| partitions == 0);
        let missing: Vec<_> = wanted
            .iter()
            .filter(|(name, _)| is_missing(name))
            .map(|(name, bytes)| (&**name, partitions(*bytes)))
            .collect();
        for (&(name, _), partitions) in missing.iter().zip(self.cluster.ensure(&missing, TopicKind::Rows).await?) {
            self.existing.insert(collision_form(name), (name.into(), partitions?));
        }
        for (name, _) in wanted {
            self.topic_ids.entry(name.clone()).or_insert_with(|| {
                let batches = (0..self.existing[&collision_form(name)].1).map(|_| Batch::default()).collect();
                self.topics.push(Topic { name: name.clone(), batches, listed_as_unsent: false });
                TopicId(self.topics.len() - 1)
            });
        }
        Ok(())
    }

    /// # Panics
    /// Unless the topic was opened, which every published table's is.
    pub fn topic(&self, name: &str) -> TopicId {
        self.topic_ids[name]
    }

    pub fn partitions(&self, topic: &str) -> usize {
        self.topics[self.topic(topic).0].batches.len()
    }

    /// A produce error would abort the whole transaction, so sizes are checked first.
    pub fn fits(&self, stamp: &RowStamp, key: &[u8], images: usize) -> bool {
        key.len() + images + stamp.overhead() <= self.config.max_message_size.bytes()
    }

    pub fn dead_letter(&mut self, letter: &DeadLetter) -> Result<()> {
        let value = lockstep_wire::encode(letter);
        self.uncommitted_bytes += value.len();
        self.transactions.send(&self.cluster.topics.dead_letters(), &letter.table.to_string(), Some(&value))
    }

    /// A row without a key is keyed by its sequence, as it is in Doris.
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
        let sequence_key = key.is_empty().then(|| format!("{{\"{SEQUENCE_COLUMN}\":{}}}", sequence.0));
        let key = sequence_key.as_ref().map_or(key, String::as_bytes);
        let Topic { name, batches, listed_as_unsent } = &mut self.topics[topic.0];
        if !std::mem::replace(listed_as_unsent, true) {
            self.unsent.push(topic);
        }
        let partition = partition_of(key, batches.len());
        let batch = &mut batches[partition];
        let size = batch.size();
        batch.push(key, |out| stamp.write(out, op, images[0], images[1], row, sequence));
        self.uncommitted_bytes += batch.size() - size;
        if batch.size() >= BATCH_BYTES {
            let full = std::mem::replace(batch, Batch::with_capacity(BATCH_BYTES + BATCH_BYTES / 16));
            self.transactions.send_batch(name, partition, full)?;
        }
        Ok(())
    }

    /// Gives each announcement its id, version, topic and fence. Every earlier row must be committed.
    pub async fn prepare(&mut self, announcements: Vec<Announcement>) -> Result<Vec<TableChange>> {
        assert_eq!(self.uncommitted_bytes, 0, "a fence covers only committed rows");
        let fenced = announcements.iter().filter_map(|announcement| announcement.before.as_ref());
        let partitions = fenced.flat_map(|before| partitions_of(&before.topic, self.partitions(&before.topic)));
        let mut ends = self.offsets.ends(&partitions.collect::<Vec<_>>())?.into_iter();

        let (mut changes, mut topics) = (Vec::new(), Vec::new());
        for Announcement { name, before, definition, action } in announcements {
            let topic = match &before {
                Some(before) if before.name == name => before.topic.clone(),
                _ => self.choose_topic(&name),
            };
            topics.push((
                topic.clone(),
                if let Action::SnapshotBegin { source_bytes, .. } = action { source_bytes } else { 0 },
            ));
            let (table, version) = match &before {
                Some(before) => (before.id, before.version.next()),
                None => (TableId(self.clock.tick().0), SchemaVersion(1)),
            };
            let fence = before.map(|before| {
                let offsets = ends.by_ref().take(self.partitions(&before.topic)).collect();
                Fence { topic: before.topic, offsets }
            });
            changes.push(TableChange { table, version, name, topic, definition, fence, action });
        }
        self.open_topics(&topics).await?;
        Ok(changes)
    }

    fn choose_topic(&mut self, name: &TableName) -> String {
        let taken = |topic: &str| self.existing.get(&collision_form(topic)).is_some_and(|(other, _)| other != topic);
        let topic = self.cluster.topics.rows(name, taken);
        self.existing.entry(collision_form(&topic)).or_insert_with(|| (topic.clone(), 0));
        topic
    }

    pub fn ddl(&mut self, changes: Vec<TableChange>, statement: &Statement) -> Result<()> {
        let key = serde_json::json!({"databaseName": changes[0].name.database}).to_string();
        let record = DdlRecord { sequence: self.clock.tick(), changes }.encode(statement);
        self.ddl_records += 1;
        self.transactions.send(&self.cluster.topics.ddl(), &key, Some(&record))
    }

    pub fn commit(&mut self, checkpoint: Vec<Write>) -> Result<()> {
        for id in self.unsent.drain(..) {
            let topic = &mut self.topics[id.0];
            topic.listed_as_unsent = false;
            for (partition, batch) in
                topic.batches.iter_mut().map(std::mem::take).enumerate().filter(|(_, batch)| batch.size() > 0)
            {
                self.transactions.send_batch(&topic.name, partition, batch)?;
            }
        }
        let topic = self.cluster.topics.checkpoint();
        for (key, value) in checkpoint {
            self.transactions.send(&topic, &key, value.as_deref())?;
        }
        self.transactions.commit()?;
        self.uncommitted_bytes = 0;
        Ok(())
    }
}
