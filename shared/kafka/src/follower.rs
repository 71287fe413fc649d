use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};
use tokio::sync::mpsc;

use crate::{Cluster, TIMEOUT, partition_list, positions};

/// A seek can wait for a fetch that is under way, so fewer offsets than this are read and dropped.
const WORTH_A_SEEK: i64 = 400;

#[derive(Debug)]
pub struct Record {
    pub offset: i64,
    pub key: String,
    /// Absent from a tombstone.
    pub value: Option<Vec<u8>>,
}

enum Item {
    Record(Record),
    /// The end of the topic as it then was.
    End(i64),
}

/// Reads the committed records of a single-partition topic from its beginning, and then as they
/// come.
pub struct Follower {
    topic: Arc<str>,
    records: mpsc::Receiver<Result<Item>>,
    /// A record that has arrived, and lay past the end of the last read.
    held: Option<Record>,
    next_offset: i64,
}

impl Follower {
    pub fn start(cluster: &Cluster, topic: &str) -> Result<Self> {
        Self::start_at(cluster, topic, 0)
    }

    pub fn start_at(cluster: &Cluster, topic: &str, offset: i64) -> Result<Self> {
        Self::open(cluster, topic, offset, "read_committed", VecDeque::new())
    }

    /// This follower leaves out these ranges of offsets, which must be in order.
    pub fn skipping(cluster: &Cluster, topic: &str, skips: VecDeque<Range<i64>>) -> Result<Self> {
        Self::open(cluster, topic, 0, "read_committed", skips)
    }

    /// This follower begins with the record before `next`, or with the first if the topic has lost
    /// that one.
    pub fn after(cluster: &Cluster, topic: &str, next: i64) -> Result<Self> {
        Self::skipping(cluster, topic, std::iter::once(0..next - 1).collect())
    }

    /// This follower also gives the records of open and aborted transactions, so none of those
    /// holds it up.
    pub fn of_all_records(cluster: &Cluster, topic: &str, offset: i64) -> Result<Self> {
        Self::open(cluster, topic, offset, "read_uncommitted", VecDeque::new())
    }

    fn open(
        cluster: &Cluster,
        topic: &str,
        offset: i64,
        isolation: &str,
        mut skips: VecDeque<Range<i64>>,
    ) -> Result<Self> {
        let consumer: BaseConsumer = cluster
            .consumer_config(&cluster.topics.control("reader"))
            .set("isolation.level", isolation)
            .set("enable.partition.eof", "true")
            .create()?;
        let consumer = cluster.log_in(consumer);
        let start = if offset == 0 {
            Offset::Beginning
        } else {
            Offset::Offset(offset)
        };
        let (name, list) = (topic.to_owned(), partition_list([(topic, 0, start)])?);
        let (sender, records) = mpsc::channel(256);
        std::thread::spawn(move || {
            // A new leader can show too early an end for a moment. It serves records then, but
            // names no end offset.
            let first_end = loop {
                match consumer.fetch_watermarks(&name, 0, TIMEOUT) {
                    Ok((_, end)) => break end,
                    Err(_) if sender.is_closed() => return,
                    Err(_) => std::thread::sleep(TIMEOUT / 300),
                }
            };
            // A topic that has lost its end is read as far as it goes, so that the reader can tell.
            skips.retain(|skip| skip.end < first_end);
            if let Err(error) = consumer.assign(&list) {
                let _ = sender.blocking_send(Err(error.into()));
            }
            while !sender.is_closed() {
                let item = match consumer.poll(TIMEOUT / 30) {
                    None => continue,
                    Some(Ok(message)) if let Some(end) = skip_end(&mut skips, message.offset()) => {
                        if end - message.offset() < WORTH_A_SEEK {
                            continue;
                        }
                        match consumer.seek(&name, 0, Offset::Offset(end), TIMEOUT) {
                            Ok(()) => continue,
                            Err(error) => Err(error.into()),
                        }
                    }
                    Some(Ok(message)) => Ok(Item::Record(Record {
                        offset: message.offset(),
                        key: String::from_utf8_lossy(message.key().unwrap_or_default())
                            .into_owned(),
                        value: message.payload().map(<[u8]>::to_vec),
                    })),
                    Some(Err(KafkaError::PartitionEOF(_))) => positions(&consumer, &[(&name, 0)])
                        .map(|position| Item::End(position[0].max(first_end))),
                    Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error.into()),
                    // Going on would pass over the records that take the lost offsets.
                    Some(Err(KafkaError::MessageConsumption(
                        RDKafkaErrorCode::AutoOffsetReset,
                    ))) => Err(anyhow::anyhow!("it has lost records, or was made anew")),
                    Some(Err(KafkaError::MessageConsumption(
                        RDKafkaErrorCode::TopicAuthorizationFailed,
                    ))) => Err(anyhow::anyhow!(
                        "the Kafka account has no right to; add the ACLs that `lockstep topics` lists"
                    )),
                    Some(Err(error)) => {
                        tracing::debug!("librdkafka retries: {error}");
                        continue;
                    }
                };
                let _ = sender.blocking_send(item);
            }
        });
        Ok(Self {
            topic: topic.into(),
            records,
            held: None,
            next_offset: offset,
        })
    }

    /// Passes on all that the topic holds now.
    pub async fn catch_up(&mut self, each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.read(None, each).await
    }

    /// Passes on the records before `end`, and no later one. So an end of what is committed gives
    /// whole transactions.
    pub async fn read_to(
        &mut self,
        end: i64,
        each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.read(Some(end), each).await
    }

    async fn read(
        &mut self,
        end: Option<i64>,
        mut each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let topic = self.topic.clone();
        while end.is_none_or(|end| self.next_offset < end) {
            let Ok(item) = tokio::time::timeout(TIMEOUT * 2, self.receive()).await else {
                bail!(
                    "cannot read topic {topic}; check that Kafka is up and its advertised listeners are reachable"
                );
            };
            match item? {
                // The offsets before the end may be a transaction's marker, which never arrives.
                Some(record) if end.is_some_and(|end| record.offset >= end) => {
                    self.next_offset = record.offset;
                    self.held = Some(record);
                }
                Some(record @ Record { offset, .. }) => {
                    each(record).with_context(|| format!("topic {topic}, offset {offset}"))?
                }
                None if end.is_none() => break,
                None => {}
            }
        }
        Ok(())
    }

    /// Does as `catch_up` where no record can be wrong.
    pub async fn read_all(&mut self, mut each: impl FnMut(Record)) -> Result<()> {
        let each = |record| {
            each(record);
            Ok(())
        };
        self.catch_up(each).await
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Record> {
        loop {
            if let Some(record) = self.receive().await? {
                return Ok(record);
            }
        }
    }

    /// The next record, if one has already arrived.
    pub fn try_next(&mut self) -> Result<Option<Record>> {
        while let Some(item) = self.arrived() {
            if let Some(record) = self.pass(item)? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    async fn receive(&mut self) -> Result<Option<Record>> {
        let item = match self.arrived() {
            Some(item) => item,
            None => self
                .records
                .recv()
                .await
                .context("the reader ended")
                .flatten(),
        };
        self.pass(item)
    }

    fn arrived(&mut self) -> Option<Result<Item>> {
        match self.held.take() {
            Some(record) => Some(Ok(Item::Record(record))),
            None => self.records.try_recv().ok(),
        }
    }

    fn pass(&mut self, item: Result<Item>) -> Result<Option<Record>> {
        let record;
        (self.next_offset, record) =
            match item.with_context(|| format!("cannot read topic {}", self.topic))? {
                Item::Record(record) => (record.offset + 1, Some(record)),
                Item::End(end) => (end, None),
            };
        Ok(record)
    }
}

/// Where the range ends that has this offset. Earlier ranges are removed.
fn skip_end(skips: &mut VecDeque<Range<i64>>, offset: i64) -> Option<i64> {
    while skips.pop_front_if(|skip| skip.end <= offset).is_some() {}
    let skip = skips.front().filter(|skip| skip.contains(&offset))?;
    Some(skip.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two transactions that came in one fetch. Their markers have the offsets 2 and 5.
    fn follower() -> Follower {
        let (sender, records) = mpsc::channel(8);
        for offset in [0, 1, 3, 4] {
            let record = Record {
                offset,
                key: String::new(),
                value: None,
            };
            sender.try_send(Ok(Item::Record(record))).unwrap();
        }
        sender.try_send(Ok(Item::End(6))).unwrap();
        Follower {
            topic: "t".into(),
            records,
            held: None,
            next_offset: 0,
        }
    }

    async fn offsets_before(follower: &mut Follower, end: i64) -> Vec<i64> {
        let mut offsets = Vec::new();
        let each = |record: Record| {
            offsets.push(record.offset);
            Ok(())
        };
        follower.read_to(end, each).await.unwrap();
        offsets
    }

    #[tokio::test]
    async fn a_read_to_the_end_of_a_transaction_takes_nothing_of_the_next() {
        let mut follower = follower();
        assert_eq!(offsets_before(&mut follower, 3).await, [0, 1]);
        assert_eq!(offsets_before(&mut follower, 3).await, [0; 0]);
        assert_eq!(offsets_before(&mut follower, 6).await, [3, 4]);
    }

    #[tokio::test]
    async fn the_record_that_ended_a_read_comes_next() {
        let mut follower = follower();
        offsets_before(&mut follower, 3).await;
        assert_eq!(follower.try_next().unwrap().unwrap().offset, 3);
        assert_eq!(follower.next().await.unwrap().offset, 4);
    }
}
