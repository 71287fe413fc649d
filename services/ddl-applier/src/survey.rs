//! Asks Doris and the store what a lane's plans depend on.

use anyhow::Result;
use lockstep_config::Removal;
use lockstep_doris::{LiveColumn, names};
use lockstep_table::TableName;
use lockstep_wire::Action;

use crate::drift::difference;
use crate::keep::{plan_column_copies, plan_eviction, plan_keeping, spare_kept_rows};
use crate::lane::{Lane, Phase};
use crate::plan::{Obstacle, Placement, Plan, Surroundings, plan_move, plan_stopgap};
use crate::step::any_row;
use crate::stored::Stored;

impl Lane {
    /// `None` if the phase has nothing to do.
    pub async fn plan(&self, phase: Phase) -> Result<Option<Plan>> {
        let (change, sequence) = (&self.change, self.sequence);
        let placement = self.placement().await?;
        let mut surroundings = Surroundings {
            config: &self.sink.config,
            backends: 0,
            occupant: None,
            keep_on: &self.keep_on,
            holders: Vec::new(),
        };
        Ok(Some(match phase {
            Phase::TakeOver => {
                surroundings.backends = self.sink.backends().await?;
                return self.plan_take_over(&placement, &surroundings).await;
            }
            Phase::StepAside | Phase::TakeName => {
                let aside = || names::scratch_table("aside", &self.name().database, change.table, change.version);
                let to = if phase == Phase::StepAside { aside() } else { self.name() };
                if plan_move(&placement, &to, false)?.is_none() {
                    return Ok(None);
                }
                let Some(plan) = plan_move(&placement, &to, self.occupant(&to).await?.is_some())? else {
                    return Ok(None);
                };
                surroundings.holders = self.holders(&placement).await?;
                spare_kept_rows(plan, &placement, &surroundings)?
            }
            Phase::CopyColumns if !self.keep_on.contains(&Removal::DropColumn) => return Ok(None),
            Phase::CopyColumns => {
                surroundings.backends = self.sink.backends().await?;
                return Ok(plan_column_copies(&placement, change, sequence, &surroundings));
            }
            Phase::Change if self.is_superseded() => {
                Plan { steps: Vec::new(), then: placement, outcome: Some("superseded".into()) }
            }
            Phase::Change => {
                if matches!(change.action, Action::Alter { .. } | Action::SnapshotEnd) && !placement.is_shadow_stopgap {
                    self.ensure_untouched(&placement).await?;
                }
                if matches!(change.action, Action::Create | Action::SnapshotBegin { .. } | Action::SnapshotEnd) {
                    surroundings.occupant = self.occupant(&self.name()).await?;
                    surroundings.backends = self.sink.backends().await?;
                }
                surroundings.holders = self.holders(&placement).await?;
                plan_keeping(&placement, change, sequence, &surroundings)?
            }
            Phase::Stopgap => {
                (surroundings.backends, surroundings.holders) =
                    (self.sink.backends().await?, self.holders(&placement).await?);
                spare_kept_rows(plan_stopgap(&placement, change, &surroundings), &placement, &surroundings)?
            }
        }))
    }

    /// A column that someone added ahead of MySQL would pass for the ALTER's own, whatever its rows hold.
    async fn ensure_untouched(&self, placement: &Placement) -> Result<(), Obstacle> {
        let Some(target) = placement.target() else { return Ok(()) };
        match self.sink.sql.describe(&target.name).await? {
            Some(found) if target.layout.has_names_of(&found) => Ok(()),
            found => Err(Obstacle::NeedsSnapshot(difference(target, found.is_some()))),
        }
    }

    async fn holders(&self, placement: &Placement) -> Result<Vec<TableName>, Obstacle> {
        let (sql, rows, mut holders) = (&self.sink.sql, placement.kept.rows(), Vec::new());
        for table in placement.tables().map(|placed| &placed.name).filter(|_| !rows.is_empty()) {
            if sql.describe(table).await?.is_some() && !sql.query(&any_row(table, &rows)).await?.is_empty() {
                holders.push(table.clone());
            }
        }
        Ok(holders)
    }

    /// The table that has this name, after one that was only kept there has made way.
    async fn occupant(&self, name: &TableName) -> Result<Option<Vec<LiveColumn>>> {
        let is_in_the_way = |stored: &Stored| {
            stored.placement.kept.dropped_at.is_some() && stored.placement.tables().any(|placed| placed.name == *name)
        };
        for Stored { writers, placement, .. } in self.sink.store.find(is_in_the_way) {
            self.sink.store.with(writers.table, &writers.name, |stored| stored.plan = plan_eviction(&placement));
            self.run_plan(writers.table, true).await?;
        }
        Ok(self.sink.sql.describe(name).await.map_err(Obstacle::from)?)
    }

    /// A capture that lost its checkpoint gives a table a new id. That id takes over the old one's Doris table.
    async fn placement(&self) -> Result<Placement> {
        let (store, own) = (&self.sink.store, self.with(|stored| stored.placement.clone()));
        if own.target().is_some() || self.change.fence.is_some() {
            return Ok(own);
        }
        let is_forerunner = |stored: &Stored| {
            stored.writers.table < self.change.table
                && stored.writers.name == self.change.name
                && stored.placement.live.is_some()
                && stored.placement.kept.dropped_at.is_none()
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
}
