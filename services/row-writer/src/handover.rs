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

/// The other tables wait meanwhile, and the group allows five minutes.
const HANDOVER_LIMIT: Duration = Duration::from_secs(60);

impl Writer<'_> {
    pub async fn hand_over(&mut self, revoked: &HashSet<PartitionId>) -> Result<()> {
        let is_revoked = |id| revoked.contains(&id);
        self.settle(is_revoked, HANDOVER_LIMIT).await?;
        self.repair_late_loads(is_revoked).await;
        let topics = self.reader.give_back(revoked)?;
        let dropped = self.loader.give_up(&topics, |id| self.reader.owns(id));
        self.reader.rewind(dropped)
    }

    /// Comes before the writer is dropped, also after an error.
    pub async fn leave(&mut self, has_drained: bool) {
        if !has_drained && let Err(error) = self.settle(|_| true, DRAIN_LIMIT).await {
            tracing::warn!("running loads were not awaited: {error:#}");
        }
        self.repair_late_loads(|_| true).await;
    }

    /// Waits for the loads from these partitions, and for the commit that proves them timely.
    async fn settle(&mut self, is_meant: impl Fn(PartitionId) -> bool, limit: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            self.commit()?;
            let is_sending = !self.loader.sending(&is_meant).is_empty();
            let awaits_proof = !self.doubts.is_empty() && !self.reader.group.is_lost();
            if started.elapsed() >= limit || !(is_sending || awaits_proof) {
                return Ok(());
            } else if is_sending {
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
