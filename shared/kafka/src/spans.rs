//! Reads stretches of row topics, outside any group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use lockstep_wire::Span;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};

use crate::{Client, Cluster, Offsets, TIMEOUT, partition_list, partitions_of, positions};

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error("rows expired in Kafka while they were being read; raise kafka.retention")]
pub struct Expired;

/// What to do after a record.
pub enum Next {
    GoOn,
    /// Read no more of its partition.
    Skip,
    /// Return, to go on at the next call.
    Rest,
}

pub struct SpanRecord<'a> {
    /// Its span's place among the reader's.
    pub span: usize,
    pub partition: usize,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

pub struct SpanReader {
    consumer: Client<BaseConsumer>,
    /// What is left of each.
    pub spans: Vec<Span>,
    by_topic: HashMap<String, usize>,
    /// The partitions that are not read to their ends.
    open: usize,
}

impl SpanReader {
    /// The spans are of different topics.
    pub fn open(cluster: &Cluster, spans: Vec<Span>) -> Result<Self> {
        let consumer: BaseConsumer = cluster
            .consumer_config(&cluster.topics.control("reader"))
            .create()?;
        let mut reader = Self {
            consumer: cluster.log_in(consumer),
            spans: Vec::new(),
            by_topic: HashMap::new(),
            open: 0,
        };
        reader.assign(spans).map(|()| reader)
    }

    /// Reads these in place of its own, over the connections that it has.
    pub fn move_to(&mut self, spans: Vec<Span>) -> Result<()> {
        // A pause would outlive the assignment.
        self.consumer.resume(&self.consumer.assignment()?)?;
        self.assign(spans)?;
        self.await_new_positions()
    }

    fn assign(&mut self, spans: Vec<Span>) -> Result<()> {
        let starts = spans.iter().flat_map(|span| {
            unread(span)
                .map(|(topic, index)| (topic, index, Offset::Offset(span.next[index as usize])))
        });
        let list = partition_list(starts)?;
        self.consumer.assign(&list)?;
        self.by_topic = spans
            .iter()
            .map(|span| span.topic.clone())
            .zip(0..)
            .collect();
        self.open = list.count();
        self.spans = spans;
        Ok(())
    }

    /// librdkafka forgets a partition's former position a moment after the assignment. Until then
    /// that one would pass for progress, and records would be left out.
    fn await_new_positions(&self) -> Result<()> {
        let asked: Vec<_> = self.spans.iter().flat_map(unread).collect();
        let started = Instant::now();
        while positions(&self.consumer, &asked)?.iter().any(|&at| at > 0) {
            ensure!(
                started.elapsed() < TIMEOUT,
                "the Kafka client does not answer"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.open == 0
    }

    /// Passes on records, for about `limit` at most.
    pub fn read(
        &mut self,
        limit: Duration,
        mut each: impl FnMut(SpanRecord) -> Result<Next>,
    ) -> Result<()> {
        let (started, mut count) = (Instant::now(), 0u32);
        while !self.is_done() {
            let message = match self.consumer.poll(POLL) {
                Some(Ok(message)) => message,
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    bail!(Expired)
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(error.into());
                }
                _ if started.elapsed() >= limit => return self.pass_markers(),
                _ => {
                    self.pass_markers()?;
                    continue;
                }
            };
            let (place, index, offset) = (
                self.by_topic[message.topic()],
                message.partition() as usize,
                message.offset(),
            );
            let Span { next, end, .. } = &self.spans[place];
            let next = match (next[index]..end[index]).contains(&offset) {
                true => each(SpanRecord {
                    span: place,
                    partition: index,
                    key: message.key().unwrap_or_default(),
                    value: message.payload().unwrap_or_default(),
                })?,
                false => Next::GoOn,
            };
            drop(message);
            if let Next::Skip = next {
                self.spans[place].end[index] = offset + 1;
            }
            self.advance(place, index, offset + 1)?;
            count += 1;
            if matches!(next, Next::Rest) || count.is_multiple_of(256) && started.elapsed() >= limit
            {
                break;
            }
        }
        Ok(())
    }

    /// Reads to the end, unless Kafka stops giving records.
    pub fn read_all(&mut self, mut each: impl FnMut(SpanRecord) -> Result<Next>) -> Result<()> {
        while !self.is_done() {
            let before = self.spans.clone();
            self.read(TIMEOUT * 2, &mut each)?;
            ensure!(
                self.is_done() || self.spans != before,
                "Kafka gives no records; check that it is up"
            );
        }
        Ok(())
    }

    fn advance(&mut self, place: usize, index: usize, offset: i64) -> Result<()> {
        let Span { topic, next, end } = &mut self.spans[place];
        if next[index] < end[index] {
            next[index] = offset.clamp(next[index], end[index]);
            if next[index] == end[index] {
                self.open -= 1;
                self.consumer.pause(&partition_list([(
                    topic.as_str(),
                    index as i32,
                    Offset::Invalid,
                )])?)?;
            }
        }
        Ok(())
    }

    fn pass_markers(&mut self) -> Result<()> {
        for place in 0..self.spans.len() {
            let asked: Vec<_> = unread(&self.spans[place]).collect();
            let found: Vec<_> = asked
                .iter()
                .map(|&(_, index)| index)
                .zip(positions(&self.consumer, &asked)?)
                .collect();
            found
                .into_iter()
                .try_for_each(|(index, position)| self.advance(place, index as usize, position))?;
        }
        Ok(())
    }
}

fn unread(span: &Span) -> impl Iterator<Item = (&str, i32)> {
    partitions_of(&span.topic, span.end.len())
        .filter(|&(_, index)| span.next[index as usize] < span.end[index as usize])
}

/// Takes topics with their numbers of partitions, and gives the value of an early record of
/// each that has any.
pub fn samples(cluster: &Cluster, topics: &[(&str, usize)]) -> Result<HashMap<String, Vec<u8>>> {
    let mut samples = HashMap::new();
    if !topics.is_empty() {
        let spans = Offsets::of_committed_records(cluster)?.spans(topics, Offsets::starts)?;
        SpanReader::open(cluster, spans)?.read_all(|record| {
            samples.insert(topics[record.span].0.to_owned(), record.value.to_vec());
            Ok(Next::Skip)
        })?;
    }
    Ok(samples)
}
