//! Takes up partitions that an admin added, and deletes the topics and metrics of dropped tables.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_telemetry::Expiry;
use lockstep_telemetry::metrics::{CAPTURE_ROWS, CAPTURE_SNAPSHOTS};
use lockstep_wire::{Action, unix_millis};

use super::ddl::DdlPublisher;
use super::durable::Durable;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct TopicUpkeep {
    /// When the row topics were last looked after.
    tended: Instant,
    series: Expiry,
}

impl TopicUpkeep {
    pub fn new(now: Instant) -> Self {
        Self {
            tended: now,
            series: Expiry::of(&[&CAPTURE_ROWS, &CAPTURE_SNAPSHOTS]),
        }
    }

    pub async fn tend(&mut self, mut ddl: DdlPublisher<'_, '_>) -> Result<()> {
        if self.tended.elapsed() >= INTERVAL {
            self.tended = Instant::now();
            widen_topics(&mut ddl).await?;
            reclaim_topics(ddl.durable).await;
            self.series.tend(|| {
                let tables = ddl.durable.catalog.iter();
                tables.map(|(name, _)| name.to_string()).collect()
            });
        }
        Ok(())
    }
}

/// Keys move to other partitions, so a change that changes nothing has every earlier row loaded
/// first.
async fn widen_topics(ddl: &mut DdlPublisher<'_, '_>) -> Result<()> {
    for (topic, partitions) in ddl.durable.publisher.row_topics.watch.take_grown() {
        let users = ddl
            .durable
            .catalog
            .names_where(|_, entry| entry.streaming().is_some_and(|table| table.topic == topic));
        if let Some(name) = users.into_iter().next()
            && ddl.durable.publisher.can_widen(&topic, partitions)?
        {
            tracing::info!(table = %name, "its rows go to {partitions} partitions from now on");
            ddl.publish_steps(vec![(name, Action::alter(BTreeMap::new()), String::new())])
                .await?;
            ddl.durable.publisher.widen(&topic, partitions);
        }
    }
    Ok(())
}

/// Until `kafka.retention` has passed, a sink or another consumer may want the rows.
async fn reclaim_topics(durable: &mut Durable<'_>) {
    let expiry = unix_millis().saturating_sub(durable.config.kafka.retention.as_millis() as u64);
    let due = durable.publisher.row_topics.dropped_before(expiry);
    if due.is_empty() || durable.publisher.uncommitted_bytes > 0 {
        return;
    }
    let published = durable
        .catalog
        .iter()
        .filter_map(|(_, entry)| entry.published());
    let in_use: HashSet<_> = published.flat_map(|table| &table.topics).collect();
    for topic in due {
        durable.publisher.row_topics.set_dropped(&topic, None);
        if !in_use.contains(&topic) {
            match durable.publisher.delete_topic(&topic).await {
                Ok(()) => {
                    tracing::info!("topic {topic} is deleted, since its table was dropped")
                }
                Err(error) => tracing::warn!("topic {topic} is no longer needed: {error:#}"),
            }
        }
    }
    durable.commit_timer.hurry();
}
