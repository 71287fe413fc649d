//! Publishes what snapshot jobs have read, once the stream allows.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_kafka::Batch;
use lockstep_rows::RowError;
use lockstep_table::TableName;
use lockstep_telemetry::metrics::CAPTURE_ROWS;
use lockstep_wire::{Action, Op, RowStamp, TableId};

use super::read::{Answer, ScanStep};
use super::{Ended, Subject};
use crate::capture::Capture;
use crate::catalog::{Cause, Entry};
use crate::outbox::TooLarge;
use crate::server::error_code;

pub(super) const REST: Duration = Duration::from_secs(5);
/// Recurring snapshots get a tenth of the source's time.
const REST_PER_READ: u32 = 9;
const NO_QUIET_INSTANT: Duration = Duration::from_secs(60);
/// Unknown database, column and table.
const STALE_DEFINITION: [u16; 3] = [1049, 1054, 1146];
/// Too many connections, for the server or for the account.
const CROWDED: [u16; 3] = [1040, 1203, 1226];

impl Capture<'_> {
    pub(super) async fn take_snapshot_results(&mut self) -> Result<()> {
        let at = self.position.at;
        let mut finished = Vec::new();
        for Ended { job, subject, took, answer, .. } in
            self.snapshots.ended.extract_if(.., |ended| ended.end <= at).collect::<Vec<_>>()
        {
            let name = match subject {
                Subject::Keyed { table, rows_counted } => {
                    self.take_answer(table, job, rows_counted, answer, &mut finished)?
                }
                Subject::Keyless(name) if self.snapshots.scans.get(&name).is_some_and(|scan| scan.job == job) => {
                    self.snapshots.scans.remove(&name);
                    match answer {
                        Ok(_) => finished.push(name.clone()),
                        Err(error) => self.fail_scan(&name, &error),
                    }
                    Some(name)
                }
                Subject::Keyless(_) => None,
            };
            if name.is_some_and(|name| self.snapshots.recurring.contains(&name)) {
                let next = &mut self.snapshots.next_recurring_at;
                *next = (*next).max(Instant::now()) + took * REST_PER_READ;
            }
        }
        self.end_snapshots(finished).await?;
        let stepping = self.snapshots.scans.iter().filter(|(_, scan)| scan.step.is_some());
        for name in stepping.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.take_scan_step(&name).await?;
        }
        Ok(())
    }

    async fn end_snapshots(&mut self, mut names: Vec<TableName>) -> Result<()> {
        names.retain(|name| self.catalog.get(name).and_then(Entry::streaming).is_some());
        for name in &names {
            tracing::info!(table = %name, "snapshot is in Kafka");
            self.snapshots.recurring.remove(name);
            self.snapshots.resting.remove(name);
        }
        self.announce_each(names.into_iter().map(|name| (name, Action::SnapshotEnd, String::new())).collect()).await
    }

    fn take_answer(
        &mut self,
        table: TableId,
        job: u64,
        rows_counted: usize,
        answer: Result<Option<Answer>>,
        finished: &mut Vec<TableName>,
    ) -> Result<Option<TableName>> {
        let Some(open) = self.snapshots.open.get_mut(&table).filter(|open| open.awaits(job)) else { return Ok(None) };
        let name = open.name.clone();
        let failure = match answer {
            _ if self.catalog.get(&name).and_then(Entry::streaming).is_none_or(|published| published.id != table) => {
                open.interrupt();
                None
            }
            Ok(Some(Answer::Bound(bound))) => {
                open.split(job, bound);
                None
            }
            Ok(Some(Answer::TooHeavy { rows_that_fit })) => {
                open.shrink(job, rows_that_fit);
                None
            }
            Ok(Some(Answer::Chunk { rows, ordering })) => {
                self.snapshots.unsaved.insert(table);
                self.snapshots.pace.count_rows(rows.records().len() as isize - rows_counted as isize);
                if open.accepts_ordering(ordering) {
                    self.publish_rows(&name, &rows)?
                        .map_err(anyhow::Error::from)
                        .map(|()| self.finish_chunk(table, job, &rows, finished))
                        .err()
                } else {
                    None
                }
            }
            Ok(None) => None,
            Err(error) => Some(error),
        };
        if let Some((error, open)) = failure.zip(self.snapshots.open.get_mut(&table)) {
            open.interrupt();
            open.resting_until = Some(Instant::now() + open.backoff.next_delay());
            self.report(&name, &error);
        }
        Ok(Some(name))
    }

    fn finish_chunk(&mut self, table: TableId, job: u64, rows: &Batch, finished: &mut Vec<TableName>) {
        let Some(open) = self.snapshots.open.get_mut(&table) else { return };
        open.finish(job, rows.records().len(), rows.size());
        finished.extend(open.is_done().then(|| open.name.clone()));
    }

    async fn take_scan_step(&mut self, name: &TableName) -> Result<()> {
        let (snapshots, entry) = (&mut self.snapshots, self.catalog.get(name));
        let Some(scan) = snapshots.scans.get_mut(name) else { return Ok(()) };
        let Some(entry) = entry.filter(|entry| !entry.unresolved) else {
            snapshots.note_statement(name);
            return Ok(());
        };
        let is_ready = |(step, _): &mut (ScanStep, _)| match step {
            ScanStep::Opened { end, .. } => *end <= self.position.at,
            ScanStep::Rows(_) => {
                snapshots.pace.allows_rows()
                    && entry.streaming().is_some_and(|table| snapshots.pace.has_room(&table.topic))
            }
        };
        let Some((step, go_on)) = scan.step.take_if(is_ready) else { return Ok(()) };
        match step {
            ScanStep::Opened { visible, .. }
                if scan.last_change.as_ref().is_none_or(|change| visible.includes(change)) =>
            {
                self.begin_snapshots(vec![name.clone()]).await?;
            }
            ScanStep::Opened { .. } => {
                if scan.started.elapsed() > NO_QUIET_INSTANT {
                    self.show_parked(
                        name,
                        "it has no key and is never quiet for an instant; give it a primary key".into(),
                    );
                }
                return Ok(());
            }
            ScanStep::Rows(rows) => {
                snapshots.pace.count_rows(rows.records().len() as isize);
                if let Err(error) = self.publish_rows(name, &rows)? {
                    self.snapshots.note_statement(name);
                    self.fail_scan(name, &error.into());
                }
            }
        }
        go_on.send(()).ok();
        Ok(())
    }

    fn fail_scan(&mut self, name: &TableName, error: &anyhow::Error) {
        self.snapshots.resting.insert(name.clone(), Instant::now() + REST);
        self.report(name, error);
    }

    fn report(&mut self, name: &TableName, error: &anyhow::Error) {
        let is_malformed = matches!(error.downcast_ref(), Some(RowError::Malformed { .. }));
        match error_code(error) {
            code if is_malformed || code.is_some_and(|code| STALE_DEFINITION.contains(&code)) => {
                self.catalog.distrust(name, Cause::Unresolved, "it changed without a statement in the binlog");
            }
            Some(code) if !CROWDED.contains(&code) => {
                self.show_parked(name, format!("cannot read it ({error}); check that mysql.user may SELECT from it"));
            }
            _ if error.is::<RowError>() || error.is::<TooLarge>() => self.show_parked(name, error.to_string()),
            _ => tracing::warn!(table = %name, "snapshot read will be retried: {error:#}"),
        }
    }

    /// Publishes all the rows that the stream has not overtaken, or none.
    fn publish_rows(&mut self, name: &TableName, rows: &Batch) -> Result<Result<(), TooLarge>> {
        let Some(published) = self.catalog.get(name).and_then(Entry::streaming) else { return Ok(Ok(())) };
        let (mut stamp, now) = (RowStamp::default(), lockstep_wire::unix_millis());
        self.outbox.clock.observe(now);
        stamp.set(&self.source(None), name, published.id, published.version, now);
        let open = self.snapshots.open.get(&published.id);
        let current = || rows.records().filter(|(key, _)| !open.is_some_and(|open| open.has_changed(key)));
        if let Err(error) = current().try_for_each(|(key, image)| self.outbox.check_size(&stamp, key, image.len())) {
            return Ok(Err(error));
        }
        let (topic, bytes_before, mut count) = (self.outbox.topic(&published.topic), self.outbox.uncommitted_bytes, 0);
        for (key, image) in current() {
            self.outbox.row(topic, &stamp, Op::Read, key, [&[], image], 0)?;
            count += 1;
        }
        CAPTURE_ROWS.with_label_values(&[name.to_string().as_str(), Op::Read.code()]).inc_by(count as u64);
        let (partitions, bytes) =
            (self.outbox.partitions(&published.topic), self.outbox.uncommitted_bytes - bytes_before);
        self.snapshots.pace.note_published(&published.topic, partitions, count, bytes);
        Ok(Ok(()))
    }
}
