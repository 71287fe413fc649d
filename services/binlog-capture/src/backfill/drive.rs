//! Begins snapshots, and orders their reads.

use std::time::Instant;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_table::TableName;
use lockstep_wire::{Cause, Code, TableId};

use super::open::Task;
use super::read::{Answer, CHUNK_BYTES, REST, Reader};
use super::{Ended, OwnStep, Scan, Snapshots, Subject, isolation, reread};
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::codecs::Codecs;
use crate::schema::entry::Entry;
use crate::schema::need::Need;
use crate::schema::parking::Parking;
use crate::source::position::{FilePosition, Position};
use crate::source::server::{Server, binlog_end};
use crate::source::transaction::Transaction;

/// Each costs Kafka a topic and the stream a pause.
const BEGINS_AT_ONCE: usize = 100;

/// The snapshots, with what they borrow from the other stages while they take a turn.
///
/// Begins go back to the caller, because they must follow a commit.
pub struct Backfill<'a> {
    pub snapshots: &'a mut Snapshots,
    pub config: &'a Config,
    pub server: &'a Server,
    pub position: &'a Position,
    pub transaction: &'a Transaction,
    pub catalog: &'a mut Catalog,
    pub codecs: &'a mut Codecs,
    pub parking: &'a mut Parking,
    pub publisher: &'a mut Publisher,
}

impl Backfill<'_> {
    /// Follows how far the sinks have loaded.
    pub fn measure_sinks(&mut self) -> Result<()> {
        self.snapshots.pace.finish_measuring()?;
        if self.publisher.uncommitted_bytes == 0 {
            self.snapshots.pace.start_measuring();
        }
        Ok(())
    }

    /// Gives each free connection a cascade's rows, a chunk or some stale keys to read.
    pub async fn order_reads(&mut self) -> Result<()> {
        while self.has_free_reader() {
            if self.order_lookup().await? {
                continue;
            }
            self.snapshots.is_turn_of_chunks ^= true;
            let chunks_first = self.snapshots.is_turn_of_chunks && self.order_read().await?;
            if !(chunks_first || self.order_reread().await? || self.order_read().await?) {
                break;
            }
        }
        Ok(())
    }

    /// Chunks that wait for the stream count too, which bounds their memory.
    fn has_free_reader(&self) -> bool {
        let (running, connections) = (
            self.snapshots.jobs.len(),
            self.config.snapshot.connections.get(),
        );
        running < connections && running + self.snapshots.ended.len() <= connections
    }

    fn may_begin(&self, name: &TableName, entry: &Entry) -> bool {
        let snapshots = &self.snapshots;
        if snapshots.scans.contains_key(name)
            || snapshots
                .resting
                .get(name)
                .is_some_and(|&until| Instant::now() < until)
        {
            return false;
        }
        let is_long_scan =
            entry.definition.key().is_empty() && entry.source_bytes > CHUNK_BYTES as u64;
        if is_long_scan && !snapshots.pace.has_room_for_scan() {
            return false;
        }
        match (entry.need(), entry.streaming()) {
            // The table has not changed since, so another scan would meet the same row.
            (None, _) if snapshots.with_bad_row.contains(name) => false,
            (Some(need), Some(published)) if need.cause == Cause::Unlogged => {
                snapshots.budget.allows(Instant::now())
                    && !snapshots.is_open(published.id)
                    && snapshots.pace.may_supersede(&published.topic)
            }
            _ => true,
        }
    }

    /// Starts the scans that are due, and gives the begins of the other snapshots that are.
    pub async fn begin_needed(&mut self) -> Result<Vec<OwnStep>> {
        let ready = self
            .catalog
            .awaiting_snapshot
            .iter()
            .filter_map(|name| Some((name, self.catalog.get(name)?)));
        let ready = ready.filter(|(name, entry)| self.may_begin(name, entry));
        let (mut keyless, mut keyed) = (Vec::new(), Vec::new());
        for (name, entry) in ready {
            let list = if entry.definition.key().is_empty() {
                &mut keyless
            } else {
                &mut keyed
            };
            if list.len() < BEGINS_AT_ONCE {
                list.push(name.clone());
            }
        }
        let keyed = self.with_topics(keyed).await?;
        for name in self.with_topics(keyless).await? {
            // A scan can take long, so it leaves the other readers to the chunks.
            if self.has_free_reader()
                && (self.snapshots.scans.is_empty() || self.snapshots.open.is_empty())
            {
                self.order_scan(name).await?;
            }
        }
        Ok(self.begin_snapshots(keyed))
    }

    /// The tables whose topics can take a snapshot. The others are parked, and tried again after a
    /// rest.
    async fn with_topics(&mut self, names: Vec<TableName>) -> Result<Vec<TableName>> {
        let size = |name| self.catalog.get(name).map_or(0, |entry| entry.source_bytes);
        let topics: Vec<_> = names
            .iter()
            .map(|name| (self.publisher.row_topics.choose(name), size(name)))
            .collect();
        self.publisher
            .row_topics
            .open(topics.iter().cloned().collect())
            .await?;
        let mut ready = Vec::new();
        for (name, (topic, _)) in names.into_iter().zip(topics) {
            match self.publisher.row_topics.fault(&topic) {
                None => ready.push(name),
                Some(fault) => {
                    self.parking
                        .show(self.catalog, &name, Code::TopicUnusable.with(fault));
                    self.snapshots.resting.insert(name, Instant::now() + REST);
                }
            }
        }
        Ok(ready)
    }

    pub fn begin_snapshots(&mut self, names: Vec<TableName>) -> Vec<OwnStep> {
        let mut begins = Vec::new();
        for name in names {
            let Some(entry) = self.catalog.get(&name) else {
                continue;
            };
            let need = entry
                .need()
                .cloned()
                .unwrap_or_else(|| Need::new(Cause::Ddl, "a table without a key is scanned whole"));
            tracing::info!(table = %name, "snapshot begins: {}", need.reason);
            if need.cause == Cause::Unlogged {
                self.snapshots.recurring.insert(name.clone());
                self.snapshots.budget.begin_round(Instant::now());
            }
            begins.push((name, need.begin(entry.source_bytes), need.statement));
        }
        begins
    }

    async fn reader(&mut self, name: &TableName) -> Result<Option<Reader>> {
        let entry = self.catalog.get(name).filter(|it| it.can_be_read());
        let Some(definition) = entry.map(|entry| entry.definition.clone()) else {
            return Ok(None);
        };
        let mut seen = self.position.gtids.clone();
        if let (Some(seen), Some(current)) = (&mut seen, &self.transaction.gtid) {
            seen.add(current);
        }
        let codec = match self.codecs.get(name, &definition).await? {
            Ok(codec) => codec,
            Err(error) => {
                let problem = Code::TypeUnsupported.with(error.to_string());
                self.parking.show(self.catalog, name, problem);
                return Ok(None);
            }
        };
        let Catalog { masks, shapes, .. } = &*self.catalog;
        let transform = match self.codecs.transform(masks, shapes, &definition).await? {
            Ok(transform) => transform,
            Err(reason) => {
                self.catalog.outdate_shape(name, &reason);
                return Ok(None);
            }
        };
        Ok(Some(Reader {
            server: self.server.clone(),
            name: name.clone(),
            definition,
            codec,
            transform,
            seen,
        }))
    }

    fn most_rows(&self) -> usize {
        self.snapshots
            .pace
            .most_rows_at_once()
            .min(self.config.snapshot.chunk_rows.get() as usize)
    }

    async fn order_scan(&mut self, name: TableName) -> Result<()> {
        let Some(reader) = self.reader(&name).await? else {
            self.snapshots.resting.insert(name, Instant::now() + REST);
            return Ok(());
        };
        let rows = self.most_rows();
        let snapshots = &mut self.snapshots;
        snapshots.with_bad_row.remove(&name);
        let (job, steps) = (snapshots.next_job(), snapshots.scan_steps.0.clone());
        let task = snapshots.jobs.spawn(async move {
            let started = Instant::now();
            let waited = isolation::scan(&reader, job, rows, &steps).await;
            let started = started + waited.as_ref().copied().unwrap_or_default();
            let result = waited.map(|_| (None, FilePosition::default()));
            ended(
                &reader,
                job,
                Subject::Keyless(reader.name.clone()),
                started,
                result,
            )
            .await
        });
        snapshots.scans.insert(
            name,
            Scan {
                job,
                task,
                last_change: None,
                step: None,
                started: Instant::now(),
                size: None,
            },
        );
        Ok(())
    }

    fn next_to_read(&self) -> Option<(TableId, TableName)> {
        let snapshots = &self.snapshots;
        let mut ready = snapshots
            .queue
            .iter()
            .map(|(_, table)| (*table, &snapshots.open[table]))
            .filter(|(_, open)| open.has_work());
        let has_room = |name| {
            self.catalog
                .get(name)
                .and_then(Entry::streaming)
                .is_some_and(|table| snapshots.pace.has_room(&table.topic))
        };
        ready
            .find(|(_, open)| has_room(&open.name))
            .map(|(table, open)| (table, open.name.clone()))
    }

    /// Returns whether there was one to order.
    async fn order_lookup(&mut self) -> Result<bool> {
        // A scan's rows could not be told from those of such a read.
        let is_ready = |(_, name): &(TableId, TableName)| {
            self.catalog
                .get(name)
                .is_some_and(|it| it.need().is_none() && !it.is_in_scan())
        };
        let Some((table, name)) = self
            .snapshots
            .lookups
            .due_reads()
            .into_iter()
            .find(is_ready)
        else {
            return Ok(false);
        };
        let reader = self.reader(&name).await?;
        let job = self.snapshots.next_job();
        let values = self.snapshots.lookups.begin_read(table, job);
        let Some(reader) = reader else {
            self.catalog.request_snapshot(
                &name,
                Cause::Unlogged,
                "the rows that a cascade has changed could not be read",
            );
            return Ok(true);
        };
        self.snapshots.jobs.spawn(async move {
            let started = Instant::now();
            let result = reader
                .rows_with(&values)
                .await
                .map(|(answer, end)| (Some(answer), end));
            ended(&reader, job, Subject::Lookup(table), started, result).await
        });
        Ok(true)
    }

    /// Returns whether there was one to order.
    async fn order_reread(&mut self) -> Result<bool> {
        let Some((table, name)) = self.snapshots.stale.next_due() else {
            return Ok(false);
        };
        let reader = if self.catalog.streams(table, &name) {
            self.reader(&name).await?
        } else {
            None
        };
        let Some(reader) = reader else {
            reread::give_up(self.snapshots, self.catalog, table, &name);
            return Ok(true);
        };
        let job = self.snapshots.next_job();
        let keys = self.snapshots.stale.ask(table, job);
        self.snapshots.jobs.spawn(async move {
            let started = Instant::now();
            let result = reader
                .rows_of(&keys)
                .await
                .map(|(answer, end)| (Some(answer), end));
            ended(&reader, job, Subject::Stale(table), started, result).await
        });
        Ok(true)
    }

    /// Returns whether there was one to order.
    async fn order_read(&mut self) -> Result<bool> {
        let Some((table, name)) = self
            .snapshots
            .pace
            .allows_rows()
            .then(|| self.next_to_read())
            .flatten()
        else {
            return Ok(false);
        };
        let (reader, most_rows) = (self.reader(&name).await?, self.most_rows());
        let snapshots = &mut self.snapshots;
        let job = snapshots.next_job();
        let open = snapshots
            .open
            .get_mut(&table)
            .expect("queued tables are open");
        let (rows, is_measured) = (most_rows.min(open.rows_that_fit()), open.size.is_some());
        let Some((task, reader)) =
            reader.and_then(|reader| Some((open.take_task(job, rows)?, reader)))
        else {
            open.resting_until = Some(Instant::now() + REST);
            return Ok(true);
        };
        let rows_counted = if matches!(task, Task::Read(_)) {
            rows
        } else {
            0
        };
        snapshots.pace.count_rows(rows_counted as isize);
        snapshots.jobs.spawn(async move {
            let started = Instant::now();
            let result = match task {
                Task::Probe(range) => reader
                    .probe(&range, rows, !is_measured)
                    .await
                    .map(|answer| (answer, FilePosition::default())),
                Task::Read(range) => reader.chunk(&range).await,
            };
            let result = result.map(|(answer, end)| (Some(answer), end));
            ended(
                &reader,
                job,
                Subject::Keyed {
                    table,
                    rows_counted,
                },
                started,
                result,
            )
            .await
        });
        Ok(true)
    }
}

/// A failure also waits for the stream, because DDL that the stream has yet to see may explain it.
async fn ended(
    reader: &Reader,
    job: u64,
    subject: Subject,
    started: Instant,
    result: Result<(Option<Answer>, FilePosition)>,
) -> Ended {
    let took = started.elapsed();
    let (answer, end) = match result {
        Ok((answer, end)) => (Ok(answer), end),
        Err(error) => (
            Err(error),
            async { binlog_end(&mut reader.server.control().await?).await }
                .await
                .unwrap_or_default(),
        ),
    };
    Ended {
        job,
        subject,
        end,
        took,
        answer,
    }
}
