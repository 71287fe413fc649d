//! The tasks of all tables, and their pages in the checkpoint. No I/O happens here.
//!
//! A commit writes only the pages whose tasks have changed, so its cost does not follow the number
//! of tasks that wait. Pages are used again, so that compaction leaves few keys.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use lockstep_table::{TableDef, TableName};
use lockstep_wire::{Sequence, TableId};

use super::queue::{MOST_AT_ONCE, Queue, Queued};
use super::task::{Descent, Lane, Task, Work};
use crate::backfill::stale::MOST_QUERY_BYTES;

const MOST_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 64 << 10;

/// Tasks, each with its table and its id.
pub type Page = Vec<(TableId, Sequence, Task)>;

pub struct Lookups {
    pub(super) queues: HashMap<TableId, Queue>,
    pages: Vec<Vec<(TableId, Sequence)>>,
    changed_pages: BTreeSet<usize>,
    unsaved: Vec<(TableId, Sequence)>,
    bytes: usize,
    /// A question, a reply and a page must each fit one record.
    pub(super) largest_record: usize,
}

impl Lookups {
    pub fn new(largest_record: usize) -> Self {
        Self {
            queues: HashMap::new(),
            pages: Vec::new(),
            changed_pages: BTreeSet::new(),
            unsaved: Vec::new(),
            bytes: 0,
            largest_record,
        }
    }

    pub fn table_count(&self) -> usize {
        self.queues
            .values()
            .filter(|queue| !queue.is_empty())
            .count()
    }

    pub fn has_tasks(&self, table: TableId) -> bool {
        self.queues
            .get(&table)
            .is_some_and(|queue| !queue.is_empty())
    }

    pub fn has_any_since(&self, sequence: Sequence) -> bool {
        self.queues
            .values()
            .flat_map(Queue::tasks)
            .any(|task| task.descent.since <= sequence)
    }

    /// Set while a cascade is being followed in one of the tables.
    pub fn cascade_in(&self, tables: &[TableId]) -> Option<Descent> {
        if self.queues.is_empty() {
            return None;
        }
        tables
            .iter()
            .filter_map(|table| self.queues.get(table)?.cascade())
            .min()
    }

    pub fn has_cascades(&self) -> bool {
        self.queues.values().any(|queue| queue.cascade().is_some())
    }

    /// The stream has published the key, or has logged this image of a row without one.
    #[inline]
    pub fn note_changed(&mut self, table: TableId, key: &[u8]) {
        if !self.queues.is_empty()
            && !key.is_empty()
            && let Some(queue) = self.queues.get_mut(&table)
        {
            queue.note_changed(key);
        }
    }

    /// The job of the table's running read.
    pub fn running_read(&self, table: TableId) -> Option<u64> {
        Some(self.queues.get(&table)?.reading.as_ref()?.job)
    }

    /// The tables whose suspects or arrivals are due to be read, the longest waiting first.
    pub fn due_reads(&self) -> Vec<(TableId, TableName)> {
        let now = Instant::now();
        let mut due: Vec<_> = self
            .queues
            .iter()
            .filter(|(_, queue)| queue.lane_to_read(now).is_some())
            .collect();
        due.sort_by_key(|(_, queue)| queue.reads.not_before);
        due.into_iter()
            .map(|(&table, queue)| (table, queue.name.clone()))
            .collect()
    }

    /// Gives the values whose rows the job is to read.
    pub fn begin_read(&mut self, table: TableId, job: u64) -> Vec<String> {
        let now = Instant::now();
        let Some(queue) = self.queues.get_mut(&table) else {
            return Vec::new();
        };
        let Some(lane) = queue.lane_to_read(now) else {
            return Vec::new();
        };
        queue.reads.not_before = now;
        queue.begin_read(lane, job, MOST_QUERY_BYTES)
    }

    pub(super) fn open(&mut self, table: TableId, name: &TableName, definition: &TableDef) {
        self.queues
            .entry(table)
            .or_insert_with(|| Queue::new(name.clone(), Arc::new(definition.visible())));
    }

    /// The table with the most tasks, if the work would pass the limit on all of them.
    pub(super) fn fullest_unless_room_for(&self, work: &Work) -> Option<(TableId, TableName)> {
        if self.bytes + work.weight() <= MOST_BYTES {
            return None;
        }
        let bytes = |queue: &Queue| queue.tasks().map(|task| task.work.weight()).sum::<usize>();
        let (&table, queue) = self.queues.iter().max_by_key(|(_, queue)| bytes(queue))?;
        Some((table, queue.name.clone()))
    }

    /// The table's queue must be open. False if there is no room for the task.
    #[must_use]
    pub(super) fn add(&mut self, table: TableId, id: Sequence, task: Task, job: u64) -> bool {
        let weight = task.work.weight();
        let fits = self.bytes + weight <= MOST_BYTES && weight <= self.largest_record / 4;
        if fits {
            self.insert(
                table,
                id,
                Queued {
                    task,
                    job,
                    saved: None,
                },
            );
            self.unsaved.push((table, id));
        }
        fits
    }

    /// Takes a task of the checkpoint, whose table's queue must be open.
    pub(super) fn restore(
        &mut self,
        page: usize,
        (table, id, task): (TableId, Sequence, Task),
        now: Sequence,
    ) {
        self.pages[page].push((table, id));
        self.insert(
            table,
            id,
            Queued {
                task,
                job: 0,
                saved: Some((page, now)),
            },
        );
    }

    /// Has the next commit write the page again, with the tasks that are restored to it.
    pub(super) fn reopen_page(&mut self, page: usize) {
        self.pages
            .resize(self.pages.len().max(page + 1), Vec::new());
        self.changed_pages.insert(page);
    }

    fn insert(&mut self, table: TableId, id: Sequence, queued: Queued) {
        self.bytes += queued.task.work.weight();
        self.queues
            .get_mut(&table)
            .expect("the queue is open")
            .insert(id, queued);
    }

    pub(super) fn remove(&mut self, table: TableId, id: Sequence) -> Option<Task> {
        let Queued { task, saved, .. } = self.queues.get_mut(&table)?.remove(id)?;
        self.bytes -= task.work.weight();
        self.changed_pages.extend(saved.map(|(page, _)| page));
        Some(task)
    }

    /// Returns whether the table had tasks that follow a cascade.
    pub(super) fn discard(&mut self, table: TableId) -> bool {
        let Some(queue) = self.queues.get(&table) else {
            return false;
        };
        let had_cascade = queue.cascade().is_some();
        for id in queue.ids() {
            self.remove(table, id);
        }
        self.queues.remove(&table);
        had_cascade
    }

    /// Tells the lane's first tasks that the reads before them have been published, for as long as
    /// `has_passed` says so.
    pub(super) fn date(
        &mut self,
        table: TableId,
        lane: Lane,
        now: Sequence,
        has_passed: impl Fn(&Queued) -> bool,
    ) {
        let most = if lane == Lane::Changes {
            usize::MAX
        } else {
            MOST_AT_ONCE
        };
        let tasks = self
            .queues
            .get_mut(&table)
            .into_iter()
            .flat_map(|queue| queue.lane_mut(lane))
            .take(most);
        for queued in tasks.filter(|it| it.task.below.is_none()) {
            if !has_passed(queued) {
                return;
            }
            queued.task.below = Some(now);
            self.changed_pages
                .extend(queued.saved.map(|(page, _)| page));
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty() || !self.changed_pages.is_empty()
    }

    /// The pages that the commit at `now` must write. An empty one is deleted.
    pub fn take_unsaved(&mut self, now: Sequence) -> Vec<(usize, Page)> {
        let queues = &mut self.queues;
        for &page in &self.changed_pages {
            let is_there = |queued: &mut Queued| queued.saved.is_some_and(|(own, _)| own == page);
            self.pages[page].retain(|(table, id)| find(queues, *table, *id).is_some_and(is_there));
        }

        let (mut page, mut room) = (0, 0);
        for (table, id) in self.unsaved.drain(..) {
            let Some(queued) = find(queues, table, id).filter(|it| it.saved.is_none()) else {
                continue;
            };
            if room == 0 {
                page = (page..)
                    .find(|&page| self.pages.get(page).is_none_or(Vec::is_empty))
                    .expect("pages never end");
                self.pages
                    .resize(self.pages.len().max(page + 1), Vec::new());
                self.changed_pages.insert(page);
                room = PAGE_BYTES.min(self.largest_record / 8);
            }
            room = room.saturating_sub(queued.task.work.weight());
            queued.saved = Some((page, now));
            self.pages[page].push((table, id));
        }

        let mut pages = Vec::new();
        for page in std::mem::take(&mut self.changed_pages) {
            let tasks = self.pages[page].iter().filter_map(|&(table, id)| {
                Some((table, id, find(queues, table, id)?.task.clone()))
            });
            pages.push((page, tasks.collect()));
        }
        pages
    }
}

fn find(queues: &mut HashMap<TableId, Queue>, table: TableId, id: Sequence) -> Option<&mut Queued> {
    queues.get_mut(&table)?.get_mut(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: TableId = TableId(1);

    fn lookups() -> Lookups {
        let mut lookups = Lookups::new(1 << 20);
        lookups.open(TABLE, &TableName::new("d", "t"), &TableDef::default());
        lookups
    }

    fn add(lookups: &mut Lookups, id: u64, bytes: usize) -> bool {
        let task = Task {
            work: Work::Children("x".repeat(bytes)),
            descent: Descent::new(Sequence(id)),
            below: None,
        };
        lookups.add(TABLE, Sequence(id), task, 0)
    }

    fn commit(lookups: &mut Lookups) -> Vec<(usize, Vec<u64>)> {
        let pages = lookups.take_unsaved(Sequence(99)).into_iter();
        pages
            .map(|(page, tasks)| (page, tasks.iter().map(|(_, id, _)| id.0).collect()))
            .collect()
    }

    #[test]
    fn a_commit_writes_only_changed_pages_and_uses_free_ones_again() {
        let mut lookups = lookups();
        assert!((1..=3).all(|id| add(&mut lookups, id, 40_000)));
        assert_eq!(commit(&mut lookups), [(0, vec![1, 2]), (1, vec![3])]);
        assert!(!lookups.has_unsaved());

        lookups.remove(TABLE, Sequence(1));
        assert_eq!(commit(&mut lookups), [(0, vec![2])]);
        lookups.remove(TABLE, Sequence(2));
        assert!(add(&mut lookups, 4, 1));
        assert_eq!(commit(&mut lookups), [(0, vec![4])]);
        assert_eq!(
            lookups.cascade_in(&[TABLE]),
            Some(Descent::new(Sequence(3)))
        );

        assert!(lookups.discard(TABLE));
        assert_eq!(commit(&mut lookups), [(0, vec![]), (1, vec![])]);
        assert_eq!((lookups.bytes, lookups.has_cascades()), (0, false));
    }

    #[test]
    fn tasks_past_the_limits_are_refused() {
        let mut lookups = lookups();
        assert!(!add(&mut lookups, 0, 300_000));
        assert_eq!(
            (1..)
                .take_while(|&id| add(&mut lookups, id, 200_000))
                .count(),
            MOST_BYTES / 200_192
        );
    }
}
