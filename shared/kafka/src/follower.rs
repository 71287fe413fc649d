use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};
use tokio::sync::mpsc;

use crate::{Cluster, TIMEOUT, partition_list};

#[derive(Debug)]
pub struct Record {
    pub offset: i64,
    pub key: String,
    /// Absent from a tombstone.
    pub value: Option<Vec<u8>>,
}

/// Reads the committed records of a single-partition topic from its beginning, and then as they come.
pub struct Follower {
    topic: Arc<str>,
    /// `None` marks the end of the topic as it then was.
    records: mpsc::Receiver<Result<Option<Record>>>,
}

impl Follower {
    pub fn start(cluster: &Cluster, topic: &str) -> Result<Self> {
        let consumer: BaseConsumer = cluster
            .consumer_config(&cluster.topics.control("reader"))
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "earliest")
            .create()?;
        let (name, list) = (topic.to_owned(), partition_list([(topic, 0, Offset::Beginning)])?);
        let (sender, records) = mpsc::channel(256);
        std::thread::spawn(move || {
            // A new leader can show too early an end for a moment. It serves records then, but names no end offset.
            while !sender.is_closed() && consumer.fetch_watermarks(&name, 0, TIMEOUT).is_err() {
                std::thread::sleep(TIMEOUT / 300);
            }
            if let Err(error) = consumer.assign(&list) {
                let _ = sender.blocking_send(Err(error.into()));
            }
            while !sender.is_closed() {
                let item = match consumer.poll(TIMEOUT / 30) {
                    None => continue,
                    Some(Ok(message)) => Ok(Some(Record {
                        offset: message.offset(),
                        key: String::from_utf8_lossy(message.key().unwrap_or_default()).into_owned(),
                        value: message.payload().map(<[u8]>::to_vec),
                    })),
                    Some(Err(KafkaError::PartitionEOF(_))) => Ok(None),
                    Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error.into()),
                    Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::TopicAuthorizationFailed))) => Err(
                        anyhow::anyhow!("the Kafka account has no right to; add the ACLs that `lockstep topics` lists"),
                    ),
                    Some(Err(error)) => {
                        tracing::debug!("librdkafka retries: {error}");
                        continue;
                    }
                };
                let _ = sender.blocking_send(item);
            }
        });
        Ok(Self { topic: topic.into(), records })
    }

    /// Passes on all that the topic holds now.
    pub async fn catch_up(&mut self, mut each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let topic = self.topic.clone();
        loop {
            let Ok(item) = tokio::time::timeout(TIMEOUT * 2, self.receive()).await else {
                bail!("cannot read topic {topic}; check that Kafka is up and its advertised listeners are reachable");
            };
            let Some(record) = item? else { return Ok(()) };
            let offset = record.offset;
            each(record).with_context(|| format!("topic {topic}, offset {offset}"))?;
        }
    }

    /// The same, where no record can be wrong.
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
        std::iter::from_fn(|| self.records.try_recv().ok()).find_map(Result::transpose).transpose()
    }

    async fn receive(&mut self) -> Result<Option<Record>> {
        let item = self.records.recv().await.context("the reader ended").flatten();
        item.with_context(|| format!("cannot read topic {}", self.topic))
    }
}
