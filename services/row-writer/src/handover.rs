//! Gives partitions back to the group.
//!
//! Invariant: a load ends while its partitions are ours, or its table is read from MySQL again. Behind the next owner,
//! it could bring back rows that a TRUNCATE, a sweep or a forgotten delete has removed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::loader::Sent;
use crate::partitions::PartitionId;
use crate::writer::{DRAIN_LIMIT, PATIENCE, Writer};

/// The partitions stand still meanwhile, and the group allows five minutes.
const HANDOVER_LIMIT: Duration = Duration::from_secs(60);

pub struct Handover {
    partitions: HashSet<PartitionId>,
    started: Instant,
}

impl Writer<'_> {
    /// Never waits, so the partitions that stay keep flowing.
    pub async fn follow_rebalances(&mut self) -> Result<()> {
        let handover = match self.handover.take() {
            Some(handover) => handover,
            None => match self.reader.follow_rebalances()? {
                Some(partitions) => Handover { partitions, started: Instant::now() },
                None => return Ok(()),
            },
        };
        let is_leaving = |id| handover.partitions.contains(&id);
        let dropped = self.loader.drop_unsent(is_leaving);
        self.reader.rewind(dropped)?;
        if !self.is_settled(is_leaving) && handover.started.elapsed() < HANDOVER_LIMIT {
            self.handover = Some(handover);
            return Ok(());
        }
        self.commit()?;
        self.repair_late_loads(is_leaving).await;
        let topics = self.reader.give_back(&handover.partitions)?;
        let dropped = self.loader.give_up(&topics, is_leaving);
        self.reader.rewind(dropped)
    }

    /// Comes before the writer is dropped, also after an error.
    pub async fn leave(&mut self, has_drained: bool) {
        if !has_drained && let Err(error) = self.settle().await {
            tracing::warn!("running loads were not awaited: {error:#}");
        }
        self.repair_late_loads(|_| true).await;
    }

    /// Whether the loads from these partitions have ended, and a commit has proved them timely if one still can.
    fn is_settled(&self, is_meant: impl Fn(PartitionId) -> bool) -> bool {
        self.loader.sending(is_meant).is_empty() && (self.doubts.is_empty() || self.reader.group.is_lost())
    }

    async fn settle(&mut self) -> Result<()> {
        let started = Instant::now();
        loop {
            self.commit()?;
            if started.elapsed() >= DRAIN_LIMIT || self.is_settled(|_| true) {
                return Ok(());
            } else if self.loader.is_loading() {
                self.wait_for_a_load(PATIENCE).await?;
            } else {
                tokio::time::sleep(PATIENCE).await;
            }
        }
    }

    async fn repair_late_loads(&mut self, is_meant: impl Fn(PartitionId) -> bool) {
        for Sent { table, name, .. } in self.doubts.drain(..).chain(self.loader.sending(is_meant)) {
            tracing::warn!(table = %name, "a load outlasted this writer's hold on its partition, so a snapshot follows");
            self.sender.ask_for_repair(table, vec![name]).await;
        }
    }
}
