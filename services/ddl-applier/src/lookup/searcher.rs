//! Finds the rows for one question, in Doris and in Kafka.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_kafka::{Expired, Next, Offsets, SpanReader, partitions_of};
use lockstep_telemetry::Backoff;
use lockstep_wire::{Finding, Question, Reply, Row, Sequence, Span, TableId};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::block_in_place;

use super::letters::Letters;
use super::queries::{self, Texts};
use super::sieve::{Sieve, unsure};
use super::subject::{Readiness, Subject, readiness};
use crate::sink::Sink;

const TABLES_AT_ONCE: usize = 4;
const POLL: Duration = Duration::from_millis(50);
/// More records than this are left to the writers, for as long as those move.
const MOST_UNLOADED: u64 = 100_000;
/// Each question reads the records again, so with more than this it waits for the writers.
const MOST_UNLOADED_IN_A_STALL: u64 = 1_000_000;
/// Strings of a rare script can all pass for each other.
const MOST_LOOSE_MATCHES: usize = 50_000;
const WRITERS_STALL: Duration = Duration::from_secs(5);
/// A refusal may only mean that another shard's change has renamed the table.
const MOST_REFUSALS: u32 = 3;
const MOST_REPLY_BYTES: usize = 16 << 20;

/// Ends a search early, with its finding.
#[derive(Debug, thiserror::Error)]
#[error("the search has ended")]
struct Ended(Finding);

pub struct Searcher {
    sink: Arc<Sink>,
    /// The writers' offsets. Most appliers never need them here.
    group: OnceCell<Offsets>,
    letters: tokio::sync::Mutex<Letters>,
    /// To connect takes longer than to read, so readers are used again.
    idle_readers: Mutex<Vec<SpanReader>>,
    slots: Semaphore,
}

impl Searcher {
    pub fn new(sink: Arc<Sink>) -> Self {
        Self {
            sink,
            group: OnceCell::new(),
            letters: Default::default(),
            idle_readers: Mutex::default(),
            slots: Semaphore::new(TABLES_AT_ONCE),
        }
    }

    /// `None` if this sink has nothing to say.
    pub async fn reply(self: Arc<Self>, question: Question) -> Option<Reply> {
        let finding = tokio::time::timeout(Question::PATIENCE, self.find(&question))
            .await
            .ok()??;
        Some(Reply {
            question: question.id,
            table: question.table.id,
            finding,
        })
    }

    async fn find(&self, question: &Question) -> Option<Finding> {
        let (mut backoff, mut refusals) = (Backoff::default(), 0);
        loop {
            let subject = match self.readiness(question) {
                Readiness::Ready(subject) => subject,
                Readiness::Later => {
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                Readiness::Never => return None,
                Readiness::Unsure(reason) => return Some(unsure(reason)),
            };
            let error = match self.attempt(question, &subject).await {
                Ok(Some(finding)) => return Some(finding),
                Ok(None) => continue,
                Err(error) => match error.downcast() {
                    Ok(Ended(finding)) => return Some(finding),
                    Err(error) => error,
                },
            };
            tracing::warn!(table = %subject.name, "a search for its rows has failed: {error:#}");
            refusals += u32::from(lockstep_doris::is_refusal(&error) || error.is::<Expired>());
            if refusals == MOST_REFUSALS {
                return Some(unsure("the search failed; the applier's log has the cause"));
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    fn readiness(&self, question: &Question) -> Readiness {
        let (history, asked) = (self.sink.history(), question.table);
        match history.table(asked.id).zip(self.sink.store.get(asked.id)) {
            Some((table, stored)) => readiness(&stored, table.up_to(asked.version), asked.version),
            None => Readiness::Later,
        }
    }

    fn is_unchanged(&self, question: &Question, subject: &Subject) -> bool {
        matches!(self.readiness(question), Readiness::Ready(now) if now.target == subject.target && now.version == subject.version)
    }

    /// `None` if the table has changed meanwhile.
    async fn attempt(&self, question: &Question, subject: &Subject) -> Result<Option<Finding>> {
        let table = question.table.id;
        let unloaded = self.unloaded(subject).await?;
        // A writer sends a row's letter before it commits the row's offset.
        if self.has_letters(table, subject).await? {
            return Ok(Some(unsure("some of its rows are dead letters")));
        }

        let _turn = self.sink.turns.take(table).await;
        let _slot = self.slots.acquire().await?;
        if !self.is_unchanged(question, subject) {
            return Ok(None);
        }
        let room = MOST_REPLY_BYTES.min(self.sink.cluster.limit.record / 2);
        let mut sieves = Sieve::all(
            subject,
            &question.searches,
            unloaded.records() as usize,
            room,
        )
        .map_err(Ended)?;
        for sieve in &mut sieves {
            self.search_doris(subject, sieve).await?;
        }
        self.search_kafka(table, subject, unloaded, &mut sieves)
            .await?;

        let mut rows = vec![Vec::new(); question.searches.len()];
        for sieve in sieves {
            sieve.pour_into(&mut rows).map_err(Ended)?;
        }
        let fits = serde_json::to_vec(&rows)?.len() <= room + room / 2;
        let finding = if fits {
            Finding::Rows(rows)
        } else {
            Finding::TooMany
        };
        Ok(self.is_unchanged(question, subject).then_some(finding))
    }

    async fn group(&self) -> Result<&Offsets> {
        let Sink {
            cluster, config, ..
        } = &*self.sink;
        let open = async || Offsets::new(cluster, &cluster.topics.writer_group(&config.sink));
        self.group.get_or_try_init(open).await
    }

    /// The end of each of the topic's partitions. There is none if the topic does not exist.
    async fn ends(&self, topic: &str) -> Result<Vec<i64>> {
        let group = self.group().await?;
        block_in_place(|| {
            let found = self.sink.cluster.admin.describe(&[topic])?;
            let count = found[0].description().map_or(0, |it| it.partitions);
            group.ends(&Vec::from_iter(partitions_of(topic, count)))
        })
    }

    /// The records that Doris may lack, once they are few or the writers stand still.
    async fn unloaded(&self, subject: &Subject) -> Result<Span> {
        let (group, end) = (self.group().await?, self.ends(&subject.topic).await?);
        anyhow::ensure!(!end.is_empty(), "topic {} is gone", subject.topic);
        let partitions = Vec::from_iter(partitions_of(&subject.topic, end.len()));
        let mut span = Span::new(&subject.topic, &subject.start, end);
        let mut moved = Instant::now();
        loop {
            for (next, committed) in span
                .next
                .iter_mut()
                .zip(block_in_place(|| group.committed(&partitions))?)
            {
                if committed > *next {
                    (*next, moved) = (committed, Instant::now());
                }
            }
            let most = if moved.elapsed() > WRITERS_STALL {
                MOST_UNLOADED_IN_A_STALL
            } else {
                MOST_UNLOADED
            };
            if span.records() <= most {
                return Ok(span);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn has_letters(&self, table: TableId, subject: &Subject) -> Result<bool> {
        let Sink {
            cluster, config, ..
        } = &*self.sink;
        let end = self.ends(&cluster.topics.dead_letters()).await?.pop();
        let mut letters = self.letters.lock().await;
        letters
            .read_to(end.unwrap_or(0), cluster, &config.sink)
            .await?;
        Ok(letters.has_any(table, &subject.name, subject.base))
    }

    async fn search_doris(&self, subject: &Subject, sieve: &mut Sieve<'_>) -> Result<()> {
        let mut wanted = sieve.wanted_texts();
        for (place, texts) in &mut wanted {
            let Some(spellings) = sieve.loose.get(place) else {
                continue;
            };
            *texts = Texts::new();
            let mut room = MOST_LOOSE_MATCHES;
            let note = |row: &[Option<&[u8]>]| {
                let stored = String::from_utf8_lossy(row[0].unwrap_or_default());
                let matches = spellings.matching(&stored).len();
                room = room.checked_sub(matches).ok_or(Ended(Finding::TooMany))?;
                if matches > 0 {
                    texts.insert(Some(stored.into()));
                }
                Ok(())
            };
            let query = queries::spellings(subject, &subject.columns[*place], spellings);
            self.sink.sql.scan(&query, note).await?;
            if texts.is_empty() {
                return Ok(());
            }
        }

        let selected = sieve.selected();
        let take = |row: &[Option<&[u8]>]| {
            let mut printed = vec![None; subject.columns.len()];
            for (&place, &value) in selected.iter().zip(row) {
                printed[place] = value;
            }
            let id = row[selected.len()].and_then(|id| str::from_utf8(id).ok()?.parse().ok());
            let id = Sequence(id.context("a row has no sequence")?);
            Ok(sieve.take_stored(&printed, id).map_err(Ended)?)
        };
        let query = queries::rows(subject, &selected, wanted).ok_or(Ended(Finding::TooMany))?;
        self.sink.sql.scan(&query, take).await
    }

    async fn search_kafka(
        &self,
        table: TableId,
        subject: &Subject,
        unloaded: Span,
        sieves: &mut [Sieve<'_>],
    ) -> Result<()> {
        if unloaded.records() == 0 {
            return Ok(());
        }
        let idle = self.idle_readers.lock().expect("never poisoned").pop();
        let reader = block_in_place(|| {
            let mut reader = match idle {
                Some(reader) => reader,
                None => SpanReader::open(&self.sink.cluster, Vec::new())?,
            };
            reader.move_to(vec![unloaded])?;
            reader.read_all(|record| {
                let row = Row::read(record.value).ok();
                if let Some(row) =
                    row.filter(|it| it.table == table && it.version >= subject.version)
                {
                    for sieve in sieves.iter_mut() {
                        sieve.take_record(record.key, &row).map_err(Ended)?;
                    }
                }
                Ok(Next::GoOn)
            })?;
            anyhow::Ok(reader)
        })?;
        self.idle_readers
            .lock()
            .expect("never poisoned")
            .push(reader);
        Ok(())
    }
}
