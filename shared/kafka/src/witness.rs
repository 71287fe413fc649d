//! Notes outside a single-partition topic how far its only producer has written it, so that a loss
//! shows.
//!
//! The note is an offset of a consumer group. It is counted and not asked of Kafka, so later
//! records that take the lost offsets do not hide the loss.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::Offset;
use rdkafka::consumer::CommitMode;

use crate::{Cluster, Leadership, Offsets};

const PAUSE: Duration = Duration::from_secs(2);

/// Whether records that were counted up to `written` are missing from a topic that has them up to
/// `found`. A lost record takes its transaction's marker along, so a shortfall of one is only a marker,
/// which Kafka 4.3 and 4.4 can leave out. The next commit then covers both transactions.
fn has_lost_records(written: i64, found: i64) -> bool {
    found + 1 < written
}

pub struct Witness {
    group: Offsets,
    topic: String,
    /// Where the next transaction begins.
    end: AtomicI64,
    /// The offset after the last committed record.
    written: AtomicI64,
}

impl Witness {
    /// `read` is the offset after the topic's last committed record. Gives `None` if there once was
    /// a later one. The producer's predecessor must have been fenced.
    pub fn open(
        cluster: &Cluster,
        leadership: &Leadership,
        topic: &str,
        read: i64,
    ) -> Result<Option<Arc<Self>>> {
        let (group, place) = (Offsets::new(cluster, &leadership.role)?, [(topic, 0)]);
        let end = group.ends(&place)?[0];
        // A new cluster takes a while to serve groups, and a new topic has no note.
        if end > 0 && has_lost_records(group.committed(&place)?[0], read) {
            return Ok(None);
        }
        Ok(Some(Arc::new(Self {
            group,
            topic: topic.into(),
            end: end.into(),
            written: read.into(),
        })))
    }

    /// Takes the number of records in a transaction that has committed. It does not wait for Kafka.
    pub fn note(&self, records: usize) {
        if records > 0 {
            let start = self.end.fetch_add(records as i64 + 1, Ordering::Relaxed);
            self.written
                .store(start + records as i64, Ordering::Relaxed);
            self.commit(CommitMode::Async);
        }
    }

    fn commit(&self, mode: CommitMode) {
        let written = Offset::Offset(self.written.load(Ordering::Relaxed));
        if let Err(error) = self.group.commit((&self.topic, 0, written), mode) {
            tracing::debug!("the end of topic {} is not noted: {error:#}", self.topic);
        }
    }

    /// Fails once the topic ends too early. An outage is left for the producer to find.
    pub async fn watch(self: Arc<Self>) -> Result<Infallible> {
        loop {
            tokio::time::sleep(PAUSE).await;
            let witness = self.clone();
            if tokio::task::spawn_blocking(move || witness.is_short()).await? {
                bail!(
                    "topic {} ends before records that were committed to it",
                    self.topic
                );
            }
        }
    }

    fn is_short(&self) -> bool {
        let written = self.written.load(Ordering::Relaxed);
        let is_short = self
            .group
            .ends(&[(&self.topic, 0)])
            .is_ok_and(|ends| ends[0] < written);
        if is_short {
            // The note may have expired, and the next start needs it.
            self.commit(CommitMode::Sync);
        }
        is_short
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_that_was_never_written_is_no_loss() {
        // A transaction of one record, with the marker before it, takes two offsets.
        let losses = [10, 9, 8].map(|found| has_lost_records(10, found));
        assert_eq!(losses, [false, false, true]);
    }
}
