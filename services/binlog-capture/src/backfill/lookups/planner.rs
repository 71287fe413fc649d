//! Makes tasks of changes, and asks for a snapshot where tasks cannot tell what has happened.
//! No I/O happens here.

use std::collections::{BTreeMap, HashMap, HashSet};

use lockstep_table::{ColumnId, Condition, RemovedRows, TableName};
use lockstep_wire::{Action, Cause, Clock, Sequence, TableChange, TableId};

use super::carry::{Alter, Removal};
use super::pending::Page;
use super::queue::Queue;
use super::task::{Descent, Lane, Task, Work};
use crate::backfill::Snapshots;
use crate::schema::cascades::{self, Link, Referenced};
use crate::schema::catalog::Catalog;

const TOO_MANY: &str = "too many of its changes wait for a sink to find their rows";
const BROKEN_CHAIN: &str =
    "a table above it lost its rows or its foreign key while a cascade was being followed";

pub struct Planner<'a> {
    pub snapshots: &'a mut Snapshots,
    pub catalog: &'a mut Catalog,
    pub clock: &'a mut Clock,
}

impl Planner<'_> {
    /// The id of a table whose tasks can be done.
    pub(super) fn streaming_id(&self, name: &TableName) -> Option<TableId> {
        let entry = self
            .catalog
            .get(name)
            .filter(|entry| entry.need().is_none())?;
        Some(entry.streaming()?.id)
    }

    /// The descent of a task for a change that the stream has just met.
    pub fn now(&mut self) -> Descent {
        Descent::new(self.clock.tick())
    }

    pub fn add(&mut self, name: &TableName, work: Work, descent: Descent) {
        let lane = work.lane();
        // The table that has filled the room pays, and not the one that comes next.
        if let Some((table, name)) = self.snapshots.lookups.fullest_unless_room_for(&work) {
            self.give_up(table, &name, TOO_MANY);
        }
        let Some((table, entry)) = self.streaming_id(name).zip(self.catalog.get(name)) else {
            if lane != Lane::Changes {
                self.fall_back(
                    name,
                    "a cascade has reached it, or a table above it, while that awaits a snapshot",
                );
            }
            return;
        };
        let snapshots = &mut *self.snapshots;
        snapshots.lookups.open(table, name, &entry.definition);
        let is_being_read = entry.is_in_scan()
            || lane == Lane::Children
                && (snapshots.oldest_read(table).is_some() || snapshots.stale.has(table));
        let id = self.clock.tick();
        let task = Task {
            work,
            descent,
            below: (!is_being_read).then_some(id),
        };
        if !snapshots.lookups.add(table, id, task, snapshots.newest_job) {
            self.give_up(table, name, "one of its rows is too large to be looked up");
        }
    }

    /// A row of the link's parent has gone, or has come where a cascade may have removed another.
    pub fn seek_children(&mut self, link: &Link, key: &[u8], descent: Descent) {
        self.follow_link(link, key, Work::Children, descent);
    }

    /// A read by the `asked` values has found these keys in the parent of `links`.
    pub(super) fn pass_on_arrivals(
        &mut self,
        links: &[Link],
        asked: &HashMap<String, Descent>,
        keys: &HashSet<&[u8]>,
    ) {
        let Some(descent) = asked
            .values()
            .copied()
            .reduce(Descent::join)
            .and_then(Descent::next)
        else {
            return;
        };
        // A row may have gone again before the read, and its children may have been logged meanwhile.
        let mut parents = vec![(Vec::from_iter(asked.keys().cloned()), None)];
        let mut seen = HashSet::new();
        while let Some((values, table)) = parents.pop() {
            let deeper = table.map(|table| cascades::onward_links(self.catalog, &table));
            for link in deeper.as_deref().unwrap_or(links) {
                let mut passed: Vec<_> = values
                    .iter()
                    .filter_map(|values| link.shared_part(values))
                    .collect();
                passed.retain(|values| seen.insert((link.child.clone(), values.clone())));
                for values in &passed {
                    self.add(&link.child, Work::Children(values.clone()), descent);
                }
                if !passed.is_empty() {
                    parents.push((passed, Some(link.child.clone())));
                }
            }
        }
        for link in links {
            for key in keys {
                // Another row may have had the key, as when two parents swap theirs.
                self.seek_children(link, key, descent);
                if link.moves_rows {
                    self.follow_link(link, key, Work::Arrival, descent);
                }
            }
        }
    }

    fn follow_link(&mut self, link: &Link, key: &[u8], work: fn(String) -> Work, descent: Descent) {
        match link.referenced(key, false) {
            Referenced::Values(values) => self.add(&link.child, work(values), descent),
            Referenced::Null => {}
            Referenced::Unknown => {
                self.fall_back(&link.child, "a foreign key refers to an invalid date")
            }
        }
    }

    /// Asks for snapshots of the table and of all below it.
    pub fn fall_back(&mut self, name: &TableName, reason: &str) {
        for table in self.catalog.descendants(name) {
            self.catalog
                .request_snapshot(&table, Cause::Unlogged, reason);
        }
    }

    /// A snapshot takes the place of the table's tasks.
    pub(super) fn give_up(&mut self, table: TableId, name: &TableName, reason: &str) {
        self.snapshots.lookups.discard(table);
        if self
            .catalog
            .get(name)
            .is_some_and(|entry| cascades::is_child(&entry.definition))
        {
            self.fall_back(name, reason);
        } else {
            self.catalog.request_snapshot(name, Cause::Unlogged, reason);
        }
    }

    fn fall_back_below(&mut self, name: &TableName) {
        for table in self
            .catalog
            .descendants(name)
            .iter()
            .filter(|it| *it != name)
        {
            self.catalog
                .request_snapshot(table, Cause::Unlogged, BROKEN_CHAIN);
        }
    }

    /// A table that was followed is no longer published, perhaps under another name.
    fn fall_back_below_unpublished(&mut self) {
        let is_unpublished = |name: &&TableName| {
            self.catalog.get(name).is_none_or(|entry| {
                entry.streaming().is_none() && cascades::is_child(&entry.definition)
            })
        };
        let parents: Vec<_> = self
            .catalog
            .parents()
            .filter(is_unpublished)
            .cloned()
            .collect();
        for parent in parents {
            self.fall_back_below(&parent);
        }
    }

    /// These tables have lost a foreign key, by which a pending cascade may have reached them.
    pub fn note_unlinked(&mut self, names: &[TableName]) {
        if !names.is_empty() && self.snapshots.lookups.has_cascades() {
            for name in names {
                self.fall_back(name, BROKEN_CHAIN);
            }
        }
    }

    /// Drops the tasks that a coming snapshot makes needless.
    pub fn drop_covered(&mut self) {
        let queues = self.snapshots.lookups.queues.iter();
        let tables: Vec<_> = queues
            .filter(|(_, queue)| !queue.is_empty())
            .map(|(&table, queue)| (table, queue.name.clone()))
            .collect();
        for (table, name) in tables {
            let awaits_scan = self.catalog.awaiting_snapshot.contains(&name)
                && !self.snapshots.scans.contains_key(&name);
            if self.streaming_id(&name) != Some(table) {
                if self.snapshots.lookups.discard(table) {
                    self.fall_back_below(&name);
                    if !self.catalog.streams(table, &name) {
                        self.fall_back_below_unpublished();
                    }
                }
            } else if awaits_scan {
                self.give_up(table, &name, "it has changed since its scan failed");
            }
        }
    }

    /// Follows a record on its way to the DDL topic, before the catalog does.
    pub fn follow(&mut self, change: &TableChange) {
        let (table, lookups) = (change.table, &mut self.snapshots.lookups);
        if lookups.queues.is_empty() {
            return;
        }
        if let Some(queue) = lookups.queues.get_mut(&table) {
            (queue.asking, queue.reading) = (None, None);
            queue.name.clone_from(&change.name);
        }
        match &change.action {
            Action::Alter { fills, misfits, .. } => self.alter(change, fills, misfits),
            Action::RemoveRows(rows) => self.remove_rows(change, rows),
            Action::SnapshotEnd => lookups.date(table, Lane::Changes, self.clock.tick(), |_| true),
            Action::Drop => {
                let may_be_reached =
                    lookups.has_cascades() && cascades::is_child(&change.definition);
                if lookups.discard(table) || may_be_reached {
                    self.fall_back_below_unpublished();
                }
            }
            Action::Truncate | Action::SnapshotBegin { .. } => {
                let is_reached = lookups
                    .cascade_in(&cascades::lineage_in(self.catalog, &change.name))
                    .is_some();
                if lookups.discard(table) || is_reached {
                    self.fall_back_below(&change.name);
                }
            }
            Action::Create | Action::RemovePartition => {}
        }
    }

    fn alter(
        &mut self,
        change: &TableChange,
        fills: &BTreeMap<ColumnId, String>,
        misfits: &[Condition],
    ) {
        let (table, lookups) = (change.table, &mut self.snapshots.lookups);
        let Some(queue) = lookups.queues.get_mut(&table) else {
            return;
        };
        let old = std::mem::replace(&mut queue.definition, change.definition.clone());
        if old.columns == change.definition.columns {
            return;
        }
        let alter = Alter {
            old: &old,
            new: &change.definition,
            fills,
            misfits,
        };
        let reason = "an ALTER changed a column while some of its rows were being looked up";
        self.carry_tasks(change, reason, |work| alter.carry(work));
    }

    fn remove_rows(&mut self, change: &TableChange, rows: &RemovedRows) {
        let removal = Removal {
            definition: &change.definition,
            rows,
        };
        let reason = "a partition was removed while a row that may be in it was being looked up";
        self.carry_tasks(change, reason, |work| removal.carry(work));
    }

    /// A snapshot takes the place of the table's tasks if `carry` cannot tell what becomes of one.
    fn carry_tasks(
        &mut self,
        change: &TableChange,
        reason: &str,
        carry: impl Fn(&Work) -> Option<Work>,
    ) {
        let (table, lookups) = (change.table, &mut self.snapshots.lookups);
        for id in lookups
            .queues
            .get(&table)
            .map(Queue::ids)
            .unwrap_or_default()
        {
            let carried = lookups.remove(table, id).and_then(|task| {
                Some(Task {
                    work: carry(&task.work)?,
                    ..task
                })
            });
            if !carried.is_some_and(|task| lookups.add(table, id, task, self.snapshots.newest_job))
            {
                lookups.discard(table);
                return self.fall_back(&change.name, reason);
            }
        }
    }

    /// Takes up the checkpoint's tasks.
    pub fn resume(&mut self, pages: Vec<(usize, Page)>) {
        let published = self
            .catalog
            .iter()
            .filter_map(|(name, entry)| Some((entry.published()?.id, (name, entry))));
        let tables: BTreeMap<_, _> = published.collect();
        let (lookups, now): (_, Sequence) = (&mut self.snapshots.lookups, self.clock.tick());
        let mut has_lost_a_cascade = false;
        for (page, tasks) in pages {
            lookups.reopen_page(page);
            for (table, id, task) in tasks {
                match tables.get(&table) {
                    Some((name, entry)) => {
                        lookups.open(table, name, &entry.definition);
                        lookups.restore(page, (table, id, task), now);
                    }
                    None => has_lost_a_cascade |= task.work.lane() != Lane::Changes,
                }
            }
        }
        if has_lost_a_cascade {
            self.fall_back_below_unpublished();
        }
    }
}
