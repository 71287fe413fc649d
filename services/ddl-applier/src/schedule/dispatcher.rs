//! Turns the DDL topic into jobs. A job waits only for earlier jobs on the same tables or the same
//! names, so a slow table holds up nothing else. The shards of one table keep their order too,
//! unless one lags.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstep_config::Policy;
use lockstep_control::{Entry, TableProgress};
use lockstep_doris::names;
use lockstep_table::TableName;
use lockstep_table::renames::{Move, replaced_by};
use lockstep_telemetry::metrics::{APPLIER_DDL_RECORDS, ONLY};
use lockstep_wire::{Action, TableChange, TableId};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken as Latch;

use super::forgetting::{forget_the_past, records_between_passes};
use super::timeline::Timeline;
use super::{job, losses};
use crate::model::renames::{policy_of, retained_names};
use crate::sink::Sink;
use crate::sink::task::{self, Task};

/// How long a shard's change waits for the one of another shard that came before it.
const SHARD_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Resource {
    Table(TableId),
    /// A table's name in MySQL.
    Name(TableName),
    /// The Doris table that shards share.
    Merged(TableName),
}

struct Job {
    record: u64,
    tasks: Vec<Task>,
    after: Vec<Latch>,
    /// Any order is right for these, but the first shard that adds a column chooses its place and
    /// its default.
    preferably_after: Vec<Latch>,
    done: Latch,
}

pub struct Dispatcher {
    sink: Arc<Sink>,
    timelines: HashMap<TableId, Timeline>,
    last_user: HashMap<Resource, Latch>,
    unsaved_watermarks: HashSet<TableId>,
    unstarted: Vec<Job>,
    running: JoinSet<Result<u64>>,
    records_read: u64,
    /// The number of unfinished jobs of each record that has any.
    unfinished: HashMap<u64, usize>,
    /// Once so many records are applied, what has become obsolete is forgotten.
    forget_at: u64,
}

impl Dispatcher {
    pub fn new(sink: Arc<Sink>) -> Self {
        Self {
            sink,
            timelines: HashMap::new(),
            last_user: HashMap::new(),
            unsaved_watermarks: HashSet::new(),
            unstarted: Vec::new(),
            running: JoinSet::new(),
            records_read: 0,
            unfinished: HashMap::new(),
            forget_at: 0,
        }
    }

    pub fn read(&mut self, entry: Entry) -> Result<()> {
        let sink = self.sink.clone();
        losses::check_next(&entry.record, &sink)?;
        let mut history = sink.history();
        history.read(&entry);
        self.records_read = entry.place.number;
        let record = entry.record;
        let moves: Vec<_> = record
            .changes
            .iter()
            .map(|change| self.move_of(change))
            .collect();
        let retained = retained_names(&moves, &sink.tables);
        let ids: Vec<_> = record.changes.iter().map(|change| change.table).collect();
        let mut tasks = Vec::new();
        for (place, (mut change, retained_as)) in
            record.changes.into_iter().zip(retained).enumerate()
        {
            let timeline = self
                .timelines
                .get_mut(&change.table)
                .expect("each table of the record has a move");
            let policy = policy_of(&change.name, &retained_as, &sink.tables);
            let is_new = sink
                .store
                .with(change.table, &change.name.clone(), |stored| {
                    if timeline.follow(&mut change, record.sequence, &policy, stored) {
                        self.unsaved_watermarks.insert(change.table);
                    }
                    history.condense(change.table, stored.done_through(change.version));
                    stored.writers.version < change.version && !stored.is_left_out()
                });
            if !is_new {
                continue;
            }
            timeline.retained_as.clone_from(&retained_as);
            if task::suits(&change, &policy, &sink.config) {
                timeline.note_fit(change.version);
            }
            let task = Task {
                sink: sink.clone(),
                change,
                sequence: record.sequence,
                may_keep: timeline.may_keep(),
                policy,
                retained_as,
                replaces: replaced_by(&moves, place).map(|holder| ids[holder]),
                is_logged: record.is_logged,
                in_snapshot: timeline.in_snapshot,
                has_earlier_rows: false.into(),
                outlook: timeline.outlook(),
            };
            tasks.push((moves[place].from.clone(), task));
        }
        drop(history);
        // Renames can hand names to each other, so they run as one job.
        if tasks
            .iter()
            .any(|(old_name, task)| *old_name != task.change.name)
        {
            self.queue(tasks);
        } else {
            for task in tasks {
                self.queue(vec![task]);
            }
        }
        Ok(())
    }

    fn move_of(&mut self, change: &TableChange) -> Move {
        let timeline = self.timelines.entry(change.table).or_insert_with(|| {
            let retained_as = self.sink.store.with(change.table, &change.name, |stored| {
                stored.retained_as.clone()
            });
            Timeline::new(change.name.clone(), retained_as)
        });
        let mut former_names = change.former_names.clone();
        former_names.retain(|name| Policy::of(name, &self.sink.tables).may_keep());
        former_names.extend_from_slice(&timeline.retained_as);
        Move {
            from: timeline.name.clone(),
            to: Some(change.name.clone()).filter(|_| change.action != Action::Drop),
            former_names,
        }
    }

    fn queue(&mut self, tasks: Vec<(TableName, Task)>) {
        let resources = tasks.iter().flat_map(|(old_name, task)| {
            let (names, sink) = ([old_name, &task.change.name], &self.sink);
            let merged = names.into_iter().filter_map(|name| {
                let policy = Policy::of(name, &sink.tables);
                policy
                    .merges
                    .then(|| names::table_in(&sink.config, name, &policy))
            });
            // The settings may have changed since it joined.
            let joined = task.with(|stored| {
                stored
                    .targets
                    .shard
                    .as_ref()
                    .map(|shard| shard.merged.clone())
            });
            let own = names
                .map(|name| Resource::Name(name.clone()))
                .into_iter()
                .chain([Resource::Table(task.change.table)]);
            own.chain(merged.chain(joined).map(Resource::Merged))
        });
        let done = Latch::new();
        let resources: HashSet<_> = resources.collect();
        let (mut after, mut preferably_after) = (Vec::new(), Vec::new());
        for resource in resources {
            let list = if matches!(resource, Resource::Merged(_)) {
                &mut preferably_after
            } else {
                &mut after
            };
            list.extend(self.last_user.insert(resource, done.clone()));
        }
        let tasks = tasks.into_iter().map(|(_, task)| task).collect();
        self.unstarted.push(Job {
            record: self.records_read,
            tasks,
            after,
            preferably_after,
            done,
        });
        *self.unfinished.entry(self.records_read).or_default() += 1;
    }

    /// Watermarks go out first and without waiting for any job, or healing would wait behind the
    /// row that it is to heal.
    pub async fn start_jobs(&mut self) -> Result<()> {
        if !self.unsaved_watermarks.is_empty() {
            self.sink
                .store
                .save(self.unsaved_watermarks.drain().collect())
                .await?;
        }
        for Job {
            record,
            tasks,
            after,
            preferably_after,
            done,
        } in self.unstarted.drain(..)
        {
            self.running.spawn(async move {
                for earlier in after {
                    earlier.cancelled().await;
                }
                for earlier in preferably_after {
                    tokio::time::timeout(SHARD_PATIENCE, earlier.cancelled())
                        .await
                        .ok();
                }
                job::apply(&tasks).await?;
                done.cancel();
                Ok(record)
            });
        }
        APPLIER_DDL_RECORDS
            .with_label_values(ONLY)
            .set(self.records_applied() as i64);
        Ok(())
    }

    fn records_applied(&self) -> u64 {
        self.records_read - self.unfinished.len() as u64
    }

    pub async fn forget_when_due(&mut self) -> Result<()> {
        if self.records_applied() < self.forget_at {
            return Ok(());
        }
        let is_unfinished = |record| self.unfinished.contains_key(&record);
        let forgotten = forget_the_past(&self.sink, is_unfinished).await?;
        self.timelines.retain(|table, _| !forgotten.contains(table));
        // Nobody need wait for a job that has ended.
        self.last_user.retain(|_, done| !done.is_cancelled());
        self.sink.turns.tidy();
        self.sink.names.tidy();
        self.forget_at = self.records_applied() + records_between_passes(self.timelines.len());
        Ok(())
    }

    pub async fn stop(&mut self) {
        self.running.shutdown().await;
    }

    /// Safe to cancel. Never returns while no job runs.
    pub async fn next_ended(&mut self) -> Result<()> {
        let Some(ended) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        let record = ended??;
        if let Some(jobs) = self.unfinished.get_mut(&record) {
            *jobs -= 1;
            if *jobs == 0 {
                self.unfinished.remove(&record);
            }
        }
        Ok(())
    }
}
