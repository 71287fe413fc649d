//! Publishes what snapshot jobs have read, once the stream allows.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_rows::RowError;
use lockstep_table::TableName;
use lockstep_telemetry::Note;
use lockstep_wire::{Action, Cause, Code, Remark, TableId};
use tokio::sync::oneshot;

use super::lookups::Outcomes;
use super::output::Output;
use super::read::{Answer, REST, ScanStep, is_passing};
use super::rows::BadRow;
use super::{Ended, OwnStep, Snapshots, Subject, reread};
use crate::schema::catalog::Catalog;
use crate::schema::entry::Entry;
use crate::schema::parking::Parking;
use crate::source::server::error_code;

const NO_QUIET_INSTANT: Duration = Duration::from_secs(60);
/// Unknown database, column and table.
const STALE_DEFINITION: [u16; 3] = [1049, 1054, 1146];

/// A scan whose transaction opened at a quiet instant.
pub struct OpenedScan {
    name: TableName,
    dirty_until: Option<u32>,
    go_on: oneshot::Sender<()>,
}

/// The snapshots, with what they borrow from the other stages while they take their jobs' results.
///
/// It publishes rows by itself. Ends go back to the caller, because they must follow a commit.
pub struct Results<'a> {
    pub snapshots: &'a mut Snapshots,
    pub catalog: &'a mut Catalog,
    pub parking: &'a mut Parking,
    pub output: Output<'a>,
}

impl<'a> Results<'a> {
    pub fn outcomes(&mut self) -> Outcomes<'_, 'a> {
        Outcomes {
            snapshots: self.snapshots,
            catalog: self.catalog,
            output: &mut self.output,
        }
    }

    /// Takes the jobs that have ended, and gives the ends of the snapshots that they complete.
    pub fn take_results(&mut self) -> Result<Vec<OwnStep>> {
        let at = self.output.position.at;
        let mut finished = Vec::new();
        for Ended {
            job,
            subject,
            took,
            answer,
            ..
        } in self
            .snapshots
            .ended
            .extract_if(.., |ended| ended.end <= at)
            .collect::<Vec<_>>()
        {
            let name = match subject {
                Subject::Keyed {
                    table,
                    rows_counted,
                } => {
                    let name = self.take_answer(table, job, rows_counted, answer)?;
                    finished.extend(
                        name.clone()
                            .filter(|_| self.snapshots.opened(table).is_done()),
                    );
                    name
                }
                Subject::Stale(table) => {
                    reread::take(
                        self.snapshots,
                        self.catalog,
                        self.parking,
                        &mut self.output,
                        table,
                        job,
                        answer,
                    )?;
                    None
                }
                Subject::Keyless(name)
                    if self
                        .snapshots
                        .scans
                        .get(&name)
                        .is_some_and(|scan| scan.job == job) =>
                {
                    self.snapshots.scans.remove(&name);
                    match answer {
                        Ok(_) => finished.push(name.clone()),
                        Err(error) => self.fail_scan(&name, &error),
                    }
                    Some(name)
                }
                Subject::Keyless(_) => None,
                Subject::Lookup(table) => {
                    self.outcomes().take_read(table, job, answer)?;
                    None
                }
            };
            if name.is_some_and(|name| self.snapshots.recurring.contains(&name)) {
                self.snapshots.budget.spend(took, Instant::now());
            }
        }
        Ok(self.end_snapshots(finished))
    }

    /// The tables whose scans wait for an answer.
    pub fn waiting_scans(&self) -> Vec<TableName> {
        let waiting = self
            .snapshots
            .scans
            .iter()
            .filter(|(_, scan)| scan.step.is_some());
        waiting.map(|(name, _)| name.clone()).collect()
    }

    /// A snapshot's last rows commit before its end does, so a restart can fall between the two.
    pub fn end_read_snapshots(&mut self) -> Vec<OwnStep> {
        let read = self.snapshots.open.values().filter(|open| open.is_done());
        self.end_snapshots(read.map(|open| open.name.clone()).collect())
    }

    fn end_snapshots(&mut self, mut names: Vec<TableName>) -> Vec<OwnStep> {
        names.retain(|name| self.catalog.get(name).and_then(Entry::streaming).is_some());
        for name in &names {
            tracing::info!(table = %name, "snapshot is in Kafka");
            self.snapshots.recurring.remove(name);
            self.snapshots.resting.remove(name);
        }
        names
            .into_iter()
            .map(|name| (name, Action::SnapshotEnd, String::new()))
            .collect()
    }

    /// Returns the table's name, unless the job was given up.
    fn take_answer(
        &mut self,
        table: TableId,
        job: u64,
        rows_counted: usize,
        answer: Result<Option<Answer>>,
    ) -> Result<Option<TableName>> {
        let name = self
            .snapshots
            .open
            .get(&table)
            .filter(|open| open.awaits(job))
            .map(|open| open.name.clone());
        let Some(name) = name else { return Ok(None) };
        let streams = self.catalog.streams(table, &name);
        let is_merge = self
            .catalog
            .get(&name)
            .is_some_and(|entry| entry.definition.engine.parts().len() > 1);
        let has_chosen_key =
            (self.catalog.get(&name)).is_some_and(|it| !it.definition.chosen_key.is_empty());
        let answer = match answer {
            Ok(Some(Answer::Chunk { rows, ordering })) if is_merge => rows
                .check_keys()
                .map(|()| Some(Answer::Chunk { rows, ordering })),
            answer => answer,
        };
        let open = self.snapshots.opened(table);
        match answer {
            _ if !streams => open.interrupt(),
            Ok(Some(Answer::Bound { bound, table_rows })) => {
                open.size = table_rows
                    .map(|rows| Note::new(&name, Remark::Reading(rows)))
                    .or(open.size.take());
                open.split(job, bound);
            }
            Ok(Some(Answer::TooHeavy { rows_that_fit })) => open.shrink(job, rows_that_fit),
            Ok(Some(Answer::Chunk { rows, ordering })) => {
                if open.accepts_ordering(ordering) {
                    let (changed, current): (Vec<_>, Vec<_>) =
                        rows.iter().partition(|(key, _)| open.has_changed(key));
                    // The stream may have published a duplicate of such a row, which no sink has had.
                    for (key, _) in changed.iter().filter(|_| has_chosen_key) {
                        self.snapshots.mark_stale(self.catalog, table, &name, key);
                    }
                    match self.output.publish_paced(
                        self.catalog,
                        &mut self.snapshots.pace,
                        &name,
                        &current,
                    )? {
                        Ok(()) => {
                            self.snapshots
                                .opened(table)
                                .finish(job, rows.count(), rows.size())
                        }
                        Err(error) => self.fail_chunk(table, &name, &error.into()),
                    }
                }
                self.snapshots.unsaved.insert(table);
                self.snapshots
                    .pace
                    .count_rows(rows.count() as isize - rows_counted as isize);
            }
            Ok(None) => {}
            Err(error) => self.fail_chunk(table, &name, &error),
        }
        Ok(Some(name))
    }

    fn fail_chunk(&mut self, table: TableId, name: &TableName, error: &anyhow::Error) {
        let open = self.snapshots.opened(table);
        open.interrupt();
        open.resting_until = Some(Instant::now() + open.backoff.next_delay());
        self.report(name, error);
    }

    fn fail_scan(&mut self, name: &TableName, error: &anyhow::Error) {
        self.snapshots
            .resting
            .insert(name.clone(), Instant::now() + REST);
        if error.is::<BadRow>() {
            self.snapshots.with_bad_row.insert(name.clone());
        }
        self.report(name, error);
    }

    fn report(&mut self, name: &TableName, error: &anyhow::Error) {
        if let Some(RowError::NeedsText { column }) = error.downcast_ref() {
            return crate::schema::text_dates::switch(self.catalog, name, column);
        }
        let is_malformed = matches!(error.downcast_ref(), Some(RowError::Malformed { .. }));
        match error_code(error) {
            _ if is_passing(error) => {
                tracing::warn!(table = %name, "snapshot read will be retried: {error:#}")
            }
            code if is_malformed || code.is_some_and(|code| STALE_DEFINITION.contains(&code)) => {
                self.catalog.invalidate_schema(
                    name,
                    Cause::Unresolved,
                    "it changed without a statement in the binlog",
                );
            }
            Some(_) => {
                self.parking.show(
                    self.catalog,
                    name,
                    Code::TableUnreadable.with(format!(
                        "cannot read it ({error}); check that mysql.user may SELECT from it"
                    )),
                );
            }
            None => self.parking.show(
                self.catalog,
                name,
                Code::RowUnpublishable.with(error.to_string()),
            ),
        }
    }

    /// Answers the scan, unless it has just opened. Then its begin must be published first.
    pub fn take_scan_step(&mut self, name: &TableName) -> Result<Option<OpenedScan>> {
        let (snapshots, entry) = (&mut *self.snapshots, self.catalog.get(name));
        let Some(scan) = snapshots.scans.get_mut(name) else {
            return Ok(None);
        };
        let Some(entry) = entry.filter(|entry| !entry.is_unresolved()) else {
            snapshots.note_statement(name);
            return Ok(None);
        };
        let is_ready = |(step, _): &mut (ScanStep, _)| match step {
            ScanStep::Opened { end, .. } | ScanStep::CatchUp { end } => {
                *end <= self.output.position.at
            }
            ScanStep::Rows(_) => snapshots.pace.allows_rows() && entry.streaming().is_some(),
        };
        let Some((step, go_on)) = scan.step.take_if(is_ready) else {
            return Ok(None);
        };
        match step {
            ScanStep::Opened {
                visible,
                table_rows,
                dirty_until,
                ..
            } if scan
                .last_change
                .as_ref()
                .is_none_or(|change| visible.includes(change)) =>
            {
                scan.size = Some(Note::new(name, Remark::Reading(table_rows)));
                return Ok(Some(OpenedScan {
                    name: name.clone(),
                    dirty_until,
                    go_on,
                }));
            }
            ScanStep::CatchUp { .. } => {}
            ScanStep::Opened { .. } => {
                if scan.started.elapsed() > NO_QUIET_INSTANT {
                    self.parking.show(
                        self.catalog,
                        name,
                        Code::TableNeverQuiet.with("it has no key, and its scan needs an instant in which nothing writes it; give it a primary key"),
                    );
                }
                return Ok(None);
            }
            ScanStep::Rows(rows) => {
                snapshots.pace.count_rows(rows.count() as isize);
                if let Err(error) = self.output.publish_paced(
                    self.catalog,
                    &mut self.snapshots.pace,
                    name,
                    &rows.iter().collect::<Vec<_>>(),
                )? {
                    self.snapshots.note_statement(name);
                    self.fail_scan(name, &error.into());
                }
            }
        }
        go_on.send(()).ok();
        Ok(None)
    }

    /// Lets a scan read its rows, once its begin is published.
    pub fn release_scan(
        &mut self,
        OpenedScan {
            name,
            dirty_until,
            go_on,
        }: OpenedScan,
    ) {
        if let Some((table, until)) = self
            .catalog
            .get(&name)
            .and_then(Entry::streaming)
            .zip(dirty_until)
        {
            self.snapshots.dirty_reads.insert(table.id, until);
        }
        go_on.send(()).ok();
    }
}
