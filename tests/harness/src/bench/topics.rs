//! One tool's row topics.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use regex::bytes::Regex;

use crate::Stack;

const ONE_TRY: Duration = Duration::from_secs(30);

pub struct Topics {
    consumer: BaseConsumer,
    prefix: String,
}

impl Topics {
    pub fn of(stack: &Stack, pipeline: &str) -> Result<Self> {
        let consumer = ClientConfig::new()
            .set("bootstrap.servers", stack.kafka.brokers())
            .set("group.id", "bench")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("fetch.queue.backoff.ms", "10")
            .create()?;
        Ok(Self { consumer, prefix: format!("{pipeline}.bench.") })
    }

    pub fn partitions(&self) -> Result<Vec<(String, i32)>> {
        let metadata = self.consumer.fetch_metadata(None, ONE_TRY)?;
        let topics = metadata.topics().iter().filter(|topic| topic.name().starts_with(&self.prefix));
        Ok(topics.flat_map(|topic| topic.partitions().iter().map(|it| (topic.name().to_owned(), it.id()))).collect())
    }

    /// The committed records, with a marker for each transaction. A new topic may not answer yet.
    pub fn count(&self, partitions: &[(String, i32)]) -> i64 {
        let ends = (!partitions.is_empty())
            .then(|| self.consumer.offsets_for_times(list(partitions, Offset::End), ONE_TRY).ok());
        ends.flatten().map_or(0, |ends| {
            ends.elements().iter().filter_map(|end| end.offset().to_raw()).map(|end| end.max(0)).sum()
        })
    }

    /// Reads them all, and counts them by their `op`.
    pub fn operations(&self) -> Result<BTreeMap<char, u64>> {
        let (partitions, operation) = (self.partitions()?, Regex::new(r#"\},"(?:transaction":null,")?op":"(.)""#)?);
        let mut counts = BTreeMap::new();
        self.consumer.assign(&list(&partitions, Offset::Beginning))?;
        for _ in 0..self.count(&partitions) {
            let message = self.consumer.poll(ONE_TRY).context("a record is missing")??;
            let found = operation.find(message.payload().unwrap_or_default()).context("a record has no op")?;
            *counts.entry(char::from(found.as_bytes()[found.len() - 2])).or_default() += 1;
        }
        Ok(counts)
    }
}

fn list(partitions: &[(String, i32)], offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    partitions
        .iter()
        .for_each(|(topic, index)| list.add_partition_offset(topic, *index, offset).expect("the offset is legal"));
    list
}
