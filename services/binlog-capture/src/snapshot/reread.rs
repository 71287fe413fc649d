//! Reads stale keys' rows, by the same rules as a snapshot's chunks.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_wire::TableId;

use super::Subject;
use super::drive::ended;
use super::read::Answer;
use super::results::{REST, is_passing};
use crate::capture::Capture;
use crate::catalog::{Cause, Entry};

impl Capture<'_> {
    pub fn mark_stale(&mut self, table: TableId, name: &TableName, key: &[u8]) {
        let is_covered = self.catalog.get(name).is_some_and(|entry| entry.need.is_some());
        if !is_covered && !self.snapshots.stale.add(table, name, key) {
            self.catalog.want(name, Cause::Unlogged, "too many of its rows were logged only in part");
        }
    }

    /// Returns whether there was one to order.
    pub(super) async fn order_reread(&mut self) -> Result<bool> {
        let Some((table, name)) = self.snapshots.stale.next_due() else { return Ok(false) };
        let reader = if self.streams(table, &name) { self.reader(&name).await? } else { None };
        let Some(reader) = reader else {
            self.give_up_rereads(table, &name);
            return Ok(true);
        };
        let job = self.snapshots.next_job();
        let keys = self.snapshots.stale.ask(table, job);
        self.snapshots.jobs.spawn(async move {
            let started = Instant::now();
            let result = reader.rows_of(&keys).await.map(|(answer, end)| (Some(answer), end));
            ended(&reader, job, Subject::Stale(table), started, result).await
        });
        Ok(true)
    }

    pub(super) fn streams(&self, table: TableId, name: &TableName) -> bool {
        self.catalog.get(name).and_then(Entry::streaming).is_some_and(|published| published.id == table)
    }

    fn give_up_rereads(&mut self, table: TableId, name: &TableName) {
        self.snapshots.stale.forget(table);
        self.catalog.want(name, Cause::Unlogged, "a row that was logged only in part could not be read");
    }

    pub(super) fn take_reread(&mut self, table: TableId, job: u64, answer: Result<Option<Answer>>) -> Result<()> {
        let Some((name, asked)) = self.snapshots.stale.asked(table, job) else { return Ok(()) };
        match &answer {
            Ok(Some(Answer::Chunk { rows, .. })) if self.streams(table, &name) => {
                let found: Vec<_> = rows.records().filter(|(key, _)| asked.contains(*key)).collect();
                // The stream has passed the read, so it has seen the delete of any row that was gone.
                let is_whole = found.len() == asked.len();
                // Whatever is wrong, a snapshot heals it or parks the table with the reason.
                if !is_whole || self.publish_rows(&name, &found)?.is_err() {
                    self.give_up_rereads(table, &name);
                    return Ok(());
                }
                found.iter().for_each(|(key, _)| self.snapshots.note_key_in_chunks(table, key));
                self.snapshots.stale.finish(table);
            }
            Ok(Some(Answer::TooHeavy { rows_that_fit })) => {
                self.snapshots.stale.shrink(table, *rows_that_fit);
                self.snapshots.stale.interrupt(table, &name, Duration::ZERO);
            }
            Err(error) if is_passing(error) => {
                tracing::warn!(table = %name, "a read will be retried: {error:#}");
                self.snapshots.stale.interrupt(table, &name, REST);
            }
            _ => self.give_up_rereads(table, &name),
        }
        Ok(())
    }
}
