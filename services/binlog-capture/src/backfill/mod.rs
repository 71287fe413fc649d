//! Snapshots, taken while the binlog keeps streaming.
//!
//! Invariant: each key's records are in true order. A chunk is read only after the server shows all
//! that the stream has seen, and published only after the stream has passed all that the chunk
//! shows, less the keys that the stream published meanwhile. DDL in between gives the chunk up.
//!
//! A table without a key has no such keys to leave out. It is scanned in one transaction, which
//! must open at an instant around which the stream saw the table quiet.

mod budget;
mod drive;
mod extra_rows;
mod index_order;
mod isolation;
pub mod lookups;
mod open;
mod output;
mod pace;
mod ranges;
mod read;
mod reread;
mod results;
mod rows;
mod sinks;
mod stale;
mod stalls;
mod whole;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_telemetry::Note;
use lockstep_wire::{Action, Cause, TableChange, TableId};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use self::budget::Budget;
pub use self::drive::Backfill;
use self::extra_rows::ExtraRows;
pub use self::extra_rows::key_image;
use self::lookups::Lookups;
use self::open::Open;
pub use self::output::Output;
pub use self::pace::Pace;
pub use self::ranges::{Progress, Range};
pub use self::read::Reader;
use self::read::{Answer, ScanStep, ScanSteps};
pub use self::results::Results;
pub use self::rows::Rows;
use self::stale::StaleKeys;
pub use self::whole::read_whole;
use crate::schema::cascades;
use crate::schema::catalog::Catalog;
use crate::source::position::{FilePosition, Mark};
use crate::source::transaction::Transaction;

/// A step that no statement of the binlog caused: its table, its action, and the text for its DDL
/// record.
pub type OwnStep = (TableName, Action, String);

/// A job that has ended. It counts once the stream has reached `end`.
struct Ended {
    job: u64,
    subject: Subject,
    end: FilePosition,
    took: Duration,
    answer: Result<Option<Answer>>,
}

enum Subject {
    Keyed { table: TableId, rows_counted: usize },
    Keyless(TableName),
    Stale(TableId),
    Lookup(TableId),
}

struct Scan {
    job: u64,
    task: AbortHandle,
    /// The latest transaction that changed the table.
    last_change: Option<Mark>,
    step: Option<(ScanStep, oneshot::Sender<()>)>,
    started: Instant,
    size: Option<Note>,
}

pub struct Snapshots {
    pub pace: Pace,
    pub stale: StaleKeys,
    pub extra: ExtraRows,
    pub lookups: Lookups,
    /// Stale keys and chunks take turns at the readers.
    is_turn_of_chunks: bool,
    open: HashMap<TableId, Open>,
    /// Small tables first, so that a large one does not keep them waiting.
    queue: BTreeSet<(u64, TableId)>,
    scans: HashMap<TableName, Scan>,
    /// The second until which each table's latest scan may have seen the rows of running
    /// statements.
    dirty_reads: HashMap<TableId, u32>,
    /// Tables whose scan failed or whose topic is unusable, and when to try again.
    resting: HashMap<TableName, Instant>,
    /// Tables whose latest scan ended at a row that cannot be published.
    with_bad_row: HashSet<TableName>,
    jobs: JoinSet<Ended>,
    ended: Vec<Ended>,
    newest_job: u64,
    scan_steps: (
        ScanSteps,
        mpsc::UnboundedReceiver<(u64, ScanStep, oneshot::Sender<()>)>,
    ),
    /// Tables in a snapshot for a cause that can recur, which share a budget of source time.
    recurring: BTreeSet<TableName>,
    budget: Budget,
    unsaved: BTreeSet<TableId>,
}

impl Snapshots {
    pub fn new(
        pace: Pace,
        config: &lockstep_config::Config,
        limit: lockstep_kafka::MessageLimit,
    ) -> Self {
        Self {
            pace,
            stale: StaleKeys::new(limit.record),
            extra: ExtraRows::default(),
            lookups: Lookups::new(limit.record),
            is_turn_of_chunks: false,
            open: HashMap::new(),
            queue: BTreeSet::new(),
            scans: HashMap::new(),
            dirty_reads: HashMap::new(),
            resting: HashMap::new(),
            with_bad_row: HashSet::new(),
            jobs: JoinSet::new(),
            ended: Vec::new(),
            newest_job: 0,
            scan_steps: mpsc::unbounded_channel(),
            recurring: BTreeSet::new(),
            budget: Budget::new(config.snapshot.refresh_percent.get(), Instant::now()),
            unsaved: BTreeSet::new(),
        }
    }

    pub fn open(
        &mut self,
        table: TableId,
        name: TableName,
        source_bytes: u64,
        progress: Option<Progress>,
    ) {
        self.close(table);
        self.queue.insert((source_bytes, table));
        self.open
            .insert(table, Open::new(name, source_bytes, progress));
    }

    pub fn close(&mut self, table: TableId) {
        if let Some(open) = self.open.remove(&table) {
            self.queue.remove(&(open.source_bytes, table));
        }
        self.unsaved.insert(table);
    }

    /// # Panics
    /// Unless the table's snapshot is open.
    fn opened(&mut self, table: TableId) -> &mut Open {
        self.open.get_mut(&table).expect("the snapshot is open")
    }

    pub fn is_open(&self, table: TableId) -> bool {
        self.open.contains_key(&table)
    }

    /// Whether the sinks may have rows of the table that a read or a lookup is yet to correct.
    pub fn is_busy_with(&self, catalog: &Catalog, name: &TableName) -> bool {
        let Some((entry, table)) = catalog
            .get(name)
            .and_then(|it| Some((it, it.published()?.id)))
        else {
            return false;
        };
        entry.awaits_snapshot()
            || self.is_open(table)
            || self.stale.has(table)
            || self.lookups.has_tasks(table)
            || self
                .lookups
                .cascade_in(&cascades::lineage_in(catalog, name))
                .is_some()
    }

    /// The oldest job that reads rows of the table for a snapshot or a lookup.
    fn oldest_read(&self, table: TableId) -> Option<u64> {
        let chunk = self.open.get(&table).and_then(Open::oldest_job);
        chunk
            .into_iter()
            .chain(self.lookups.running_read(table))
            .min()
    }

    /// Open snapshots, and tables with stale keys or lookups.
    pub fn open_count(&self) -> usize {
        self.open.len() + self.stale.table_count() + self.lookups.table_count()
    }

    fn next_job(&mut self) -> u64 {
        self.newest_job += 1;
        self.newest_job
    }

    /// Follows a record on its way to the DDL topic.
    pub fn note_change(&mut self, change: &TableChange) {
        if change.action.raises_watermark() {
            self.stale.forget(change.table);
            self.dirty_reads.remove(&change.table);
        }
        if let (Action::SnapshotBegin { .. }, Some(barrier)) = (&change.action, &change.barrier) {
            self.pace.note_begin(barrier);
        }
        self.stale
            .interrupt(change.table, &change.name, Duration::ZERO);
        self.extra.forget(change.table);
        match (&change.action, self.open.get_mut(&change.table)) {
            (Action::SnapshotBegin { source_bytes, .. }, _)
                if !change.definition.key().is_empty() =>
            {
                self.open(change.table, change.name.clone(), *source_bytes, None);
            }
            (
                Action::Alter { .. }
                | Action::Truncate
                | Action::RemovePartition
                | Action::RemoveRows(_),
                Some(open),
            ) => {
                open.name = change.name.clone();
                open.interrupt();
            }
            (_, Some(_)) => self.close(change.table),
            (_, None) => {}
        }
    }

    pub fn note_statement(&mut self, name: &TableName) {
        self.with_bad_row.remove(name);
        if let Some(scan) = self.scans.remove(name) {
            scan.task.abort();
        }
    }

    pub fn note_event(&mut self, name: &TableName, mark: impl FnOnce() -> Mark) {
        if !self.scans.is_empty()
            && let Some(scan) = self.scans.get_mut(name)
        {
            scan.last_change = Some(mark());
        }
    }

    /// Whether a scan may have published the rows of a statement that began at this second.
    pub fn may_have_read(&self, table: TableId, began: u32) -> bool {
        !self.dirty_reads.is_empty()
            && self
                .dirty_reads
                .get(&table)
                .is_some_and(|&until| began <= until)
    }

    /// The stream has published the key's whole row, or its delete.
    pub fn note_key(&mut self, table: TableId, key: &[u8]) {
        self.stale.overtake(table, key);
        self.note_key_in_reads(table, key);
    }

    fn note_key_in_reads(&mut self, table: TableId, key: &[u8]) {
        self.lookups.note_changed(table, key);
        if !self.open.is_empty()
            && let Some(open) = self.open.get_mut(&table)
        {
            open.record(key, self.newest_job);
        }
    }

    /// Safe to cancel. Returns when a job has something to say.
    pub async fn progress(&mut self) -> Result<()> {
        tokio::select! {
            Some(ended) = self.jobs.join_next() => match ended {
                Err(error) if error.is_cancelled() => {}
                ended => self.ended.push(ended?),
            },
            Some((job, step, answer)) = self.scan_steps.1.recv() => {
                if let Some(scan) = self.scans.values_mut().find(|scan| scan.job == job) {
                    scan.step = Some((step, answer));
                }
            }
        }
        Ok(())
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty() || self.stale.has_unsaved() || self.lookups.has_unsaved()
    }

    /// The snapshots that have moved on since the last commit. One that has ended has no progress.
    pub fn take_unsaved(&mut self) -> Vec<(TableId, Option<Progress>)> {
        let unsaved = std::mem::take(&mut self.unsaved).into_iter();
        unsaved
            .map(|table| (table, self.open.get(&table).map(Open::progress)))
            .collect()
    }

    /// Has the row read by its key, unless a snapshot is to come.
    pub fn mark_stale(
        &mut self,
        catalog: &mut Catalog,
        table: TableId,
        name: &TableName,
        key: &[u8],
    ) {
        let is_covered = catalog
            .get(name)
            .is_some_and(|entry| entry.need().is_some());
        if !is_covered
            && catalog.may_leave_out_old_values(name)
            && !self.stale.add(table, name, key)
        {
            catalog.request_snapshot(
                name,
                Cause::Unlogged,
                "too many of its rows wait to be read by their keys",
            );
        }
    }

    /// Asks for snapshots of tables whose rows have changed in a way that their events do not tell.
    pub fn note_unlogged(
        &mut self,
        catalog: &mut Catalog,
        during: &Transaction,
        tables: BTreeSet<TableName>,
        reason: &str,
    ) {
        if tables.is_empty() {
            return;
        }
        let reached: BTreeSet<_> = tables
            .iter()
            .flat_map(|table| catalog.cascades_from(table))
            .collect();
        for table in reached {
            catalog.request_snapshot(&table, Cause::Unlogged, reason);
            self.note_event(&table, || during.mark());
        }
    }
}
