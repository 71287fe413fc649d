//! Waits until Doris has what MySQL had.
//!
//! Doris has what MySQL had at some instant once three things have happened in turn: the stream has
//! passed that instant, the snapshots and reads that were due by then are in Kafka, and the sink
//! has applied and loaded all that Kafka had by then. What comes later cannot prolong the wait,
//! except a snapshot that discards rows not yet loaded.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_binlog_capture::Position;
use lockstep_control::{SinkState, TableProgress};
use lockstep_kafka::partitions_of;
use lockstep_table::TableName;
use lockstep_wire::{Remark, SchemaVersion, Sequence, Span, TableId};
use serde::Serialize;

use super::losses::lost_records;
use super::status::Status;
use super::{View, unloaded};
use crate::output::{Progress, counted};

#[derive(Clone, Serialize)]
pub struct Behind {
    /// Absent if the whole pipeline is.
    pub table: Option<String>,
    pub reason: String,
}

pub struct Wait<'a> {
    pub view: &'a mut View,
    is_wanted: Box<dyn Fn(&TableName) -> bool + 'a>,
    started: Instant,
    limit: Duration,
    progress: Progress,
    /// Tables that are parked or paused count as behind at once.
    pub is_impatient: bool,
    /// The tables that are no longer waited for.
    given_up: BTreeSet<TableName>,
}

/// What the sink must reach for one table.
struct Goal {
    name: TableName,
    table: TableId,
    version: SchemaVersion,
    topic: Option<String>,
}

impl Goal {
    /// `since` is when Kafka had it all, and `is_loaded` whether the writers had passed that before
    /// `state` was read.
    fn is_met(&self, state: &SinkState, since: Sequence, is_loaded: bool) -> bool {
        if state.forgotten.contains(self.table) {
            return true;
        }
        state.tables.get(&self.table).is_some_and(|stored| {
            let (version, sequence) = stored.whole_at;
            let has_rows = sequence > since || is_loaded && !stored.has_watermark_above(sequence);
            stored.is_left_out() || version >= self.version && has_rows && !stored.is_replaying()
        })
    }
}

impl<'a> Wait<'a> {
    pub fn new(
        view: &'a mut View,
        is_wanted: impl Fn(&TableName) -> bool + 'a,
        limit: Duration,
    ) -> Self {
        let (started, progress, is_wanted) =
            (Instant::now(), Progress::start(), Box::new(is_wanted));
        Self {
            view,
            is_wanted,
            started,
            limit,
            progress,
            is_impatient: false,
            given_up: BTreeSet::new(),
        }
    }

    /// Gives what is behind. Without `present`, it waits for what capture has seen.
    pub async fn until_loaded(&mut self, present: Option<&Position>) -> Result<Vec<Behind>> {
        loop {
            self.view.refresh().await?;
            let losses = self.losses();
            if let Some(present) = present
                && let Some(behind) = self.until_passed(present).await?
            {
                return Ok(vec![behind]);
            }
            self.until_read().await?;
            self.until_applied().await?;
            let lacking: Vec<_> = lost_records(self.view, |name| self.waits_for(name))?
                .into_keys()
                .collect();
            if self.is_impatient {
                self.given_up.extend(lacking);
            } else if !lacking.is_empty() && self.keep_waiting(lacking, None).await? {
                continue;
            }
            // Writers pass over rows that have expired, and ask for a snapshot.
            if self.losses() == losses || self.started.elapsed() >= self.limit {
                return self.behind();
            }
        }
    }

    /// It grows whenever a table turns out to need a snapshot for rows that it should already have
    /// had.
    fn losses(&self) -> u64 {
        self.view.losses + self.view.checkpoint.abandoned_topics()
    }

    /// Waits until Kafka has what MySQL had at `present`.
    pub async fn until_published(&mut self, present: &Position) -> Result<Vec<Behind>> {
        if let Some(behind) = self.until_passed(present).await? {
            return Ok(vec![behind]);
        }
        self.until_read().await?;
        self.behind()
    }

    pub async fn until_passed(&mut self, present: &Position) -> Result<Option<Behind>> {
        self.view.refresh().await?;
        let next_request = self.view.next_request;
        loop {
            let head = self.view.checkpoint.head.as_ref();
            if head.is_some_and(|head| {
                head.position.has_reached(present) && head.next_request >= next_request
            }) {
                return Ok(None);
            }
            let reason = match self.view.reports_of(lockstep_binlog_capture::NAME).first() {
                Some(report) => format!(
                    "binlog-capture is about {} behind",
                    counted(report.capture_lag_seconds.unwrap_or(0), "second")
                ),
                None if head.is_none() => "the pipeline has never run on this Kafka".into(),
                None => "binlog-capture is not running".into(),
            };
            if self.started.elapsed() >= self.limit {
                return Ok(Some(Behind {
                    table: None,
                    reason,
                }));
            }
            if self.progress.is_due() {
                tracing::info!("waiting: {reason}");
            }
            self.pause().await;
            self.view.refresh().await?;
        }
    }

    async fn until_read(&mut self) -> Result<()> {
        let since = self.now();
        // Keys that wait to be read can turn into a later need for a snapshot.
        let mut later = HashMap::new();
        loop {
            let (checkpoint, now, mut lacking) = (&self.view.checkpoint, self.now(), Vec::new());
            for (name, entry) in checkpoint
                .captured()
                .filter(|(name, _)| self.waits_for(name))
            {
                let id = entry.published.as_ref().map(|published| published.id);
                let has_stale_keys = checkpoint
                    .stale_since(name)
                    .is_some_and(|stale| stale <= since);
                if has_stale_keys {
                    later.insert(id, None);
                }
                let limit = later
                    .get_mut(&id)
                    .filter(|_| !has_stale_keys)
                    .map_or(since, |limit| *limit.get_or_insert(now));
                if has_stale_keys || entry.lacks_since().is_some_and(|lacks| lacks <= limit) {
                    lacking.push(name.clone());
                }
            }
            let has_history = checkpoint
                .head
                .as_ref()
                .is_none_or(|head| self.view.history.records() >= head.ddl_records);
            if lacking.is_empty() && has_history || !self.keep_waiting(lacking, None).await? {
                return Ok(());
            }
            self.view.refresh().await?;
        }
    }

    async fn until_applied(&mut self) -> Result<()> {
        let (since, mut goals) = (self.now(), self.goals());
        let mut spans = unloaded(
            self.view,
            goals.iter().flat_map(|goal| &goal.topic),
            &self.view.group,
        )?;
        let total = spans.iter().map(Span::records).sum::<u64>();
        loop {
            self.view.refresh().await?;
            spans.retain(|span| span.records() > 0);
            let unloaded: BTreeSet<_> = spans.iter().map(|span| &span.topic).collect();
            goals.retain(|goal| {
                let is_loaded = goal
                    .topic
                    .as_ref()
                    .is_none_or(|topic| !unloaded.contains(topic));
                self.waits_for(&goal.name) && !goal.is_met(&self.view.state, since, is_loaded)
            });
            let rows = (
                total.saturating_sub(spans.iter().map(Span::records).sum()),
                total,
            );
            if goals.is_empty()
                || !self
                    .keep_waiting(
                        goals.iter().map(|goal| goal.name.clone()).collect(),
                        Some(rows),
                    )
                    .await?
            {
                return Ok(());
            }
            let partitions: Vec<_> = spans
                .iter()
                .flat_map(|span| partitions_of(&span.topic, span.end.len()))
                .collect();
            let committed = self.view.group.committed(&partitions)?;
            for (next, committed) in spans
                .iter_mut()
                .flat_map(|span| &mut span.next)
                .zip(committed)
            {
                *next = committed;
            }
        }
    }

    fn goals(&self) -> Vec<Goal> {
        let published = self
            .view
            .checkpoint
            .captured()
            .filter_map(|(name, entry)| Some((name, entry.published.as_ref()?)));
        let live = published.map(|(name, it)| Goal {
            name: name.clone(),
            table: it.id,
            version: it.version,
            topic: Some(it.topic.clone()),
        });
        let dropped = self
            .view
            .history
            .tables()
            .filter(|(_, history)| history.is_dropped());
        let dropped = dropped.map(|(table, it)| Goal {
            name: it.name().clone(),
            table,
            version: it.version(),
            topic: None,
        });
        live.chain(dropped)
            .filter(|goal| self.waits_for(&goal.name))
            .collect()
    }

    fn now(&self) -> Sequence {
        self.view
            .checkpoint
            .head
            .as_ref()
            .map(|head| head.clock.now())
            .unwrap_or_default()
    }

    fn waits_for(&self, name: &TableName) -> bool {
        (self.is_wanted)(name) && !self.given_up.contains(name)
    }

    /// Pauses, unless the time is up.
    async fn keep_waiting(
        &mut self,
        names: Vec<TableName>,
        rows: Option<(u64, u64)>,
    ) -> Result<bool> {
        if self.started.elapsed() >= self.limit {
            self.given_up.extend(names);
            return Ok(false);
        }
        if self.progress.is_due() {
            let first = Status::of(self.view, names.get(..1).unwrap_or_default())?
                .tables
                .pop();
            let first = first
                .map(|table| format!("; {} is {}", table.table, table.summary()))
                .unwrap_or_default();
            let subject = format!(
                "waiting for {}{first}",
                counted(names.len() as u64, "table")
            );
            match rows.filter(|&(done, total)| done < total) {
                Some((done, total)) => self.progress.show(&subject, done, total),
                None => tracing::info!("{subject}"),
            }
        }
        if self.is_impatient {
            let remarks = self.view.remarks();
            let is_parked = |name: &TableName| {
                remarks(name)
                    .iter()
                    .any(|it| matches!(it, Remark::Parked(_)))
            };
            let paused = self.view.paused();
            let is_paused =
                |name: &TableName| paused.contains(name) || paused.in_the_way_of(name).is_some();
            self.given_up.extend(
                names
                    .into_iter()
                    .filter(|name| is_parked(name) || is_paused(name)),
            );
        }
        self.pause().await;
        Ok(true)
    }

    async fn pause(&self) {
        tokio::time::sleep(
            (self.started.elapsed() / 20).clamp(Duration::from_millis(20), Duration::from_secs(1)),
        )
        .await;
    }

    fn behind(&self) -> Result<Vec<Behind>> {
        let status = Status::of(self.view, &Vec::from_iter(self.given_up.iter().cloned()))?;
        let reasons: HashMap<_, _> = status
            .tables
            .iter()
            .map(|table| (&table.table, table.summary()))
            .collect();
        let behind = |name: String| Behind {
            reason: reasons
                .get(&name)
                .cloned()
                .unwrap_or_else(|| "yet to be dropped or renamed in Doris".into()),
            table: Some(name),
        };
        Ok(self
            .given_up
            .iter()
            .map(|name| behind(name.to_string()))
            .collect())
    }
}
