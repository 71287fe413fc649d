//! A look at what a topic already holds.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset};

use crate::{Cluster, Offsets, TIMEOUT, partition_list, partitions_of};

impl Cluster {
    /// Takes topics with their numbers of partitions, and gives the value of an early record of each that has any.
    pub fn samples(&self, topics: &[(&str, usize)]) -> Result<HashMap<String, Vec<u8>>> {
        let (group, mut samples) = (self.topics.control("reader"), HashMap::new());
        let partitions: Vec<_> = topics.iter().flat_map(|&(topic, count)| partitions_of(topic, count)).collect();
        if partitions.is_empty() {
            return Ok(samples);
        }
        let offsets = Offsets::new(self, &group)?;
        let bounds = offsets.starts(&partitions)?.into_iter().zip(offsets.ends(&partitions)?);
        let filled = partitions.into_iter().zip(bounds).filter(|(_, (start, end))| start < end);
        let mut unread: HashMap<_, _> =
            filled.map(|((topic, partition), (_, end))| (topic, (partition, end))).collect();
        if unread.is_empty() {
            return Ok(samples);
        }
        let mut config = self.consumer_config(&group);
        let consumer: BaseConsumer =
            config.set("isolation.level", "read_uncommitted").set("auto.offset.reset", "earliest").create()?;
        consumer
            .assign(&partition_list(unread.iter().map(|(&topic, &(index, _))| (topic, index, Offset::Beginning)))?)?;
        let started = Instant::now();
        while !unread.is_empty() {
            ensure!(started.elapsed() < TIMEOUT * 2, "cannot read topics {:?}", unread.keys());
            if let Some(Ok(message)) = consumer.poll(TIMEOUT / 150) {
                if let Some((topic, (index, _))) = unread.remove_entry(message.topic()) {
                    samples.insert(topic.to_owned(), message.payload().unwrap_or_default().to_vec());
                    consumer.pause(&partition_list([(topic, index, Offset::Invalid)])?)?;
                }
                continue;
            }
            // A partition may hold only transaction markers.
            for at in consumer.position()?.elements() {
                if unread.get(at.topic()).is_some_and(|&(_, end)| at.offset().to_raw() >= Some(end)) {
                    unread.remove(at.topic());
                }
            }
        }
        Ok(samples)
    }
}
