//! One table's rows on their way to Doris: an open batch, and at most one load.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_doris::{Lines, Load};
use lockstep_loads::Batch;
use lockstep_wire::{Row, SchemaVersion, Sequence};
use tokio::task::{self, AbortHandle};

use crate::inserts::Inserts;
use crate::partitions::{Origins, PartitionId};

/// Lets the rest of a MySQL transaction join a quiet table's first row.
const LINGER: Duration = Duration::from_millis(20);

/// What is known of the rows in a batch or a load.
struct Contents {
    rows: u64,
    origins: Origins,
    first: Sequence,
    /// Rows from several partitions come in no order.
    oldest: Sequence,
    inserts: Inserts,
}

impl Contents {
    fn has_rows_from(&self, is_meant: impl Fn(PartitionId) -> bool) -> bool {
        self.origins.iter().any(|&(id, _)| is_meant(id))
    }
}

struct Open {
    batch: Batch,
    contents: Contents,
    due: Instant,
}

struct Loading {
    load: Load,
    contents: Contents,
    version: SchemaVersion,
    started: Instant,
    attempt: Option<AbortHandle>,
}

/// A load whose attempt has ended.
pub struct Attempted {
    pub load: Load,
    pub rows: u64,
    pub first: Sequence,
    pub version: SchemaVersion,
    pub started: Instant,
}

#[derive(Default)]
pub struct Buffer {
    open: Option<Open>,
    loading: Option<Loading>,
    last_start: Option<Instant>,
}

impl Buffer {
    /// Returns the bytes added.
    pub fn push(
        &mut self,
        lines: &Lines,
        row: &Row,
        (partition, offset): (PartitionId, i64),
        interval: Duration,
    ) -> Result<usize> {
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(self.new_batch(row.sequence, interval)),
        };
        let before = open.batch.bytes();
        open.batch.push(lines, row)?;
        let contents = &mut open.contents;
        contents.rows += 1;
        contents.inserts.note(lines.target(), row);
        contents.oldest = contents.oldest.min(row.sequence);
        if !contents.has_rows_from(|known| known == partition) {
            contents.origins.push((partition, offset));
        }
        Ok(open.batch.bytes() - before)
    }

    fn new_batch(&self, first: Sequence, interval: Duration) -> Open {
        let soon = Instant::now() + LINGER;
        // Rows that come during a load tend to fill as much, and a body that grows is copied again
        // and again.
        let expected = self.loading_bytes();
        Open {
            batch: Batch::with_capacity(expected + expected / 16),
            contents: Contents {
                rows: 0,
                origins: Vec::new(),
                first,
                oldest: first,
                inserts: Inserts::default(),
            },
            due: self
                .last_start
                .map_or(soon, |last| soon.max(last + interval)),
        }
    }

    /// Makes the open batch due, because something waits for it.
    pub fn hurry(&mut self) {
        if let Some(open) = &mut self.open {
            open.due = open.due.min(Instant::now());
        }
    }

    /// When the next attempt should start, given when a failed load may be sent again.
    pub fn due(&self, retry_at: Option<Instant>) -> Option<Instant> {
        match &self.loading {
            Some(loading) if loading.attempt.is_some() => None,
            Some(loading) => Some(retry_at.unwrap_or(loading.started)),
            None => self.open.as_ref().map(|open| open.due),
        }
    }

    /// Turns the open batch into a load, unless there still is one.
    pub fn close_batch(&mut self, lines: Option<&Lines>, version: SchemaVersion) {
        if self.loading.is_none()
            && let Some(open) = self.open.take()
            && open.contents.rows > 0
            && let Some(lines) = lines
        {
            let started = Instant::now();
            self.last_start = Some(started);
            self.loading = Some(Loading {
                load: open.batch.into_load(lines),
                contents: open.contents,
                version,
                started,
                attempt: None,
            });
        }
    }

    pub fn start_attempt(&mut self, spawn: impl FnOnce(Load, &Origins) -> AbortHandle) {
        if let Some(loading) = &mut self.loading {
            loading.attempt = Some(spawn(loading.load.clone(), &loading.contents.origins));
        }
    }

    /// Keeps the load for another attempt. Gives nothing if the task's load was abandoned.
    pub fn end_attempt(&mut self, task: task::Id) -> Option<Attempted> {
        let loading = self.loading.as_mut()?;
        loading.attempt.take_if(|attempt| attempt.id() == task)?;
        Some(Attempted {
            load: loading.load.clone(),
            rows: loading.contents.rows,
            first: loading.contents.first,
            version: loading.version,
            started: loading.started,
        })
    }

    /// Drops a load whose rows need not be read again.
    pub fn finish_load(&mut self) {
        self.loading = None;
    }

    /// Drops for good each batch whose first row is obsolete, unless it is being sent.
    pub fn discard(&mut self, is_obsolete: impl Fn(Sequence) -> bool) {
        self.open.take_if(|open| is_obsolete(open.contents.first));
        self.loading
            .take_if(|loading| loading.attempt.is_none() && is_obsolete(loading.contents.first));
        // A barrier may soon wait for the next rows, as at the end of a small snapshot.
        self.last_start = None;
    }

    /// Drops every row, and returns where they came from.
    pub fn abandon(&mut self) -> Origins {
        let origins = self.origins().collect();
        if let Some(attempt) = self.loading.take().and_then(|loading| loading.attempt) {
            attempt.abort();
        }
        self.open = None;
        origins
    }

    /// Does as `abandon` for the batches that have a row from such a partition, unless they are
    /// being sent.
    pub fn drop_unsent(&mut self, is_meant: impl Fn(PartitionId) -> bool) -> Origins {
        if let Some(loading) = &self.loading
            && loading.attempt.is_none()
            && loading.contents.has_rows_from(&is_meant)
        {
            return self.abandon();
        }
        self.open
            .take_if(|open| open.contents.has_rows_from(&is_meant))
            .map(|open| open.contents.origins)
            .unwrap_or_default()
    }

    /// Those of the load that the next attempt sends.
    pub fn next_inserts(&self) -> Option<&Inserts> {
        let next = self.contents().next()?;
        Some(&next.inserts).filter(|inserts| !inserts.is_empty())
    }

    /// The load's contents come before the open batch's.
    fn contents(&self) -> impl Iterator<Item = &Contents> {
        let loading = self.loading.iter().map(|loading| &loading.contents);
        loading.chain(self.open.iter().map(|open| &open.contents))
    }

    pub fn origins(&self) -> impl Iterator<Item = (PartitionId, i64)> {
        self.contents()
            .flat_map(|contents| &contents.origins)
            .copied()
    }

    /// The oldest row of the load that the next attempt sends.
    pub fn oldest_of_next_load(&self) -> Option<Sequence> {
        self.contents().next().map(|contents| contents.oldest)
    }

    pub fn open_rows(&self) -> u64 {
        self.open.as_ref().map_or(0, |open| open.contents.rows)
    }

    pub fn open_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.batch.bytes())
    }

    fn loading_bytes(&self) -> usize {
        self.loading
            .as_ref()
            .map_or(0, |loading| loading.load.body.len())
    }

    pub fn bytes(&self) -> usize {
        self.open_bytes() + self.loading_bytes()
    }

    /// Whether an attempt is running with rows from such a partition.
    pub fn is_sending(&self, is_meant: impl Fn(PartitionId) -> bool) -> bool {
        self.loading.as_ref().is_some_and(|loading| {
            loading.attempt.is_some() && loading.contents.has_rows_from(is_meant)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_none() && self.loading.is_none()
    }

    /// The label of the load that is being sent, or is to be sent again.
    pub fn label(&self) -> Option<&str> {
        self.loading.as_ref().map(|loading| loading.load.label())
    }

    pub fn loading_version(&self) -> Option<SchemaVersion> {
        self.loading.as_ref().map(|loading| loading.version)
    }

    /// When the load's first attempt began.
    pub fn loading_since(&self) -> Option<Instant> {
        self.loading.as_ref().map(|loading| loading.started)
    }
}
