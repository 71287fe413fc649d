//! Takes tables through one record's changes: fence, names, steps, new version.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use lockstep_doris::names;
use lockstep_table::TableName;
use lockstep_telemetry::metrics::APPLIER_CHANGES;
use lockstep_telemetry::{Backoff, Parked};
use lockstep_wire::{Action, SchemaVersion, Sequence, SnapshotRequest, TableChange};
use tokio::sync::watch;

use crate::execute::execute;
use crate::plan::{Obstacle, Placement, Plan, Surroundings, plan_change, plan_move};
use crate::store::Stored;
use crate::{NAME, Sink};

pub struct Lane {
    pub sink: Arc<Sink>,
    pub change: TableChange,
    pub sequence: Sequence,
    pub fresh_start: watch::Receiver<SchemaVersion>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Frees the table's name for another table of the record.
    StepAside,
    TakeName,
    Change,
}

/// Each phase plans from what is stored, so all can be repeated after a crash.
pub async fn apply(lanes: &[Lane]) -> Result<()> {
    try_join_all(lanes.iter().filter_map(|lane| Some(lane.sink.fences.wait(lane.change.fence.as_ref()?)))).await?;
    let (dropped, kept): (Vec<_>, Vec<_>) = lanes.iter().partition(|lane| lane.change.action == Action::Drop);
    let wanted: Vec<_> = kept.iter().map(|lane| lane.name()).collect();
    let in_the_way = kept.iter().copied().filter(|lane| {
        let live = lane.with(|stored| stored.placement.live.as_ref().map(|live| live.name.clone()));
        live.is_some_and(|live| live != lane.name() && wanted.contains(&live))
    });
    let in_the_way: Vec<_> = in_the_way.collect();
    for (phase, lanes) in
        [(Phase::Change, &dropped), (Phase::StepAside, &in_the_way), (Phase::TakeName, &kept), (Phase::Change, &kept)]
    {
        try_join_all(lanes.iter().map(|lane| lane.complete(phase))).await?;
    }
    Ok(())
}

impl Lane {
    fn name(&self) -> TableName {
        names::table(&self.change.name)
    }

    fn with<T>(&self, access: impl FnOnce(&mut Stored) -> T) -> T {
        self.sink.store.with(self.change.table, &self.change.name, access)
    }

    async fn save(&self) -> Result<()> {
        self.sink.store.save(vec![self.change.table]).await
    }

    fn is_superseded(&self) -> bool {
        *self.fresh_start.borrow() > self.change.version
    }

    /// Tries until the phase is done, or a later drop or snapshot makes it pointless.
    async fn complete(&self, phase: Phase) -> Result<()> {
        let (mut backoff, mut parked, mut requested) = (Backoff::default(), None, false);
        let (table, version) = (self.change.table, self.change.version);
        loop {
            let error = match self.attempt(phase).await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            let obstacle = error.downcast::<Obstacle>()?;
            let mut fresh_start = self.fresh_start.clone();
            let superseded = fresh_start.wait_for(|&start| start > version);
            match obstacle {
                Obstacle::Outage(cause) => {
                    tracing::warn!(table = %self.change.name, "DDL will be retried: {cause}");
                    tokio::time::sleep(backoff.next_delay()).await;
                    continue;
                }
                Obstacle::NeedsSnapshot(reason) => {
                    if !self.is_superseded() && !std::mem::replace(&mut requested, true) {
                        tracing::info!(table = %self.change.name, "asking for a snapshot: {reason}");
                        self.sink.requests.send(&SnapshotRequest::Rebuild { table, version, reason }).await?;
                    }
                    superseded.await?;
                }
                Obstacle::NeedsOperator(reason) => {
                    Parked::set(&mut parked, NAME, &self.change.name, reason);
                    if tokio::time::timeout(backoff.next_delay(), superseded).await.is_err() {
                        continue;
                    }
                }
            }
            // The step is known not to have run. A snapshot's begin checks what the earlier steps left.
            self.with(|stored| stored.plan = None);
            if phase != Phase::Change {
                return Ok(());
            }
        }
    }

    async fn attempt(&self, phase: Phase) -> Result<()> {
        if self.with(|stored| stored.plan.is_some()) {
            self.run_plan(true).await?;
        }
        if self.with(|stored| stored.writers.version >= self.change.version) {
            return Ok(());
        }
        if let Some(plan) = self.plan(phase).await? {
            self.with(|stored| stored.plan = Some(plan));
            self.run_plan(false).await?;
        }
        Ok(())
    }

    async fn plan(&self, phase: Phase) -> Result<Option<Plan>> {
        let Sink { config, sql, frontend, .. } = &*self.sink;
        let (mut placement, name) = (self.with(|stored| stored.placement.clone()), self.name());
        if phase != Phase::Change {
            let aside = || names::scratch_table("aside", &name.database, self.change.table, self.change.version);
            let to = if phase == Phase::StepAside { aside() } else { name };
            if plan_move(&placement, &to, false)?.is_none() {
                return Ok(None);
            }
            return Ok(plan_move(&placement, &to, sql.describe(&to).await.map_err(Obstacle::from)?.is_some())?);
        }
        if self.is_superseded() {
            return Ok(Some(Plan { steps: Vec::new(), then: placement, outcome: Some("superseded".into()) }));
        }
        let mut surroundings = Surroundings { config, backends: 0, occupant: None };
        if matches!(self.change.action, Action::Create | Action::SnapshotBegin { .. } | Action::SnapshotEnd) {
            surroundings.occupant = sql.describe(&name).await.map_err(Obstacle::from)?;
            surroundings.backends =
                frontend.cluster_size().await.map_err(|error| Obstacle::Outage(format!("{error:#}")))?;
            if placement.live.is_none() && surroundings.occupant.is_some() {
                placement = self.inherit(placement).await?;
            }
        }
        Ok(Some(plan_change(&placement, &self.change, self.sequence, &surroundings)?))
    }

    /// A capture that lost its checkpoint gives a table a new id. That id takes over the old one's Doris table.
    async fn inherit(&self, own: Placement) -> Result<Placement> {
        let store = &self.sink.store;
        let is_forerunner = |stored: &Stored| {
            stored.writers.table < self.change.table
                && stored.writers.name == self.change.name
                && stored.placement.live.is_some()
        };
        let Some(Stored { writers: forerunner, placement, .. }) = store.find(is_forerunner).pop() else {
            return Ok(own);
        };
        self.with(|stored| stored.placement = placement.clone());
        store.with(forerunner.table, &forerunner.name, |stored| {
            stored.placement = Placement::default();
            (stored.writers.floor, stored.writers.topic, stored.writers.target) = (self.sequence, None, None);
        });
        store.save(vec![self.change.table, forerunner.table]).await?;
        Ok(placement)
    }

    async fn run_plan(&self, mut may_have_run: bool) -> Result<()> {
        while let Some(step) = self.with(|stored| stored.plan.as_ref()?.steps.first().cloned()) {
            self.save().await?;
            execute(&self.sink.sql, &step, std::mem::take(&mut may_have_run)).await?;
            self.with(|stored| stored.plan.as_mut().map(|plan| plan.steps.remove(0)));
        }
        let change = &self.change;
        let outcome = self.with(|stored| {
            let plan = stored.plan.take()?;
            stored.placement = plan.then;
            let outcome = plan.outcome?;
            let writers = &mut stored.writers;
            (writers.version, writers.name) = (change.version, change.name.clone());
            writers.topic = Some(change.topic.clone()).filter(|_| change.action != Action::Drop);
            writers.target =
                stored.placement.target().and_then(|target| target.layout.target(&target.name, &change.definition));
            Some(outcome)
        });
        self.save().await?;
        if let Some(outcome) = outcome {
            APPLIER_CHANGES.with_label_values(&[change.name.to_string(), outcome]).inc();
        }
        Ok(())
    }
}
