//! The state that outlasts a restart, and its commit.
//!
//! Invariant: the checkpoint is made of this state alone, and commits with the rows and DDL records
//! at hand.

use std::time::Instant;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_telemetry::failpoint;
use lockstep_telemetry::metrics::{self, ONLY};
use lockstep_wire::Sequence;

use super::requests::Requests;
use crate::backfill::Snapshots;
use crate::backfill::lookups::Planner;
use crate::checkpoint::{self, Head};
use crate::publish::Write;
use crate::publish::commit_timer::{CommitTimer, News};
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::engines::Engines;
use crate::schema::objects::Objects;
use crate::schema::zone::DefaultZone;
use crate::source::stream::Stream;
use crate::source::upstream::Upstream;

pub struct Durable<'a> {
    pub config: &'a Config,
    pub stream: Stream,
    /// Set while another producer's topics are read.
    pub upstream: Option<Upstream>,
    pub catalog: Catalog,
    pub objects: Objects,
    pub engines: Engines,
    pub default_zone: DefaultZone,
    pub snapshots: Snapshots,
    pub publisher: Publisher,
    pub requests: Requests,
    pub commit_timer: CommitTimer,
}

impl Durable<'_> {
    /// # Panics Unless another producer's topics are read.
    pub fn upstream(&mut self) -> &mut Upstream {
        self.upstream
            .as_mut()
            .expect("only another producer's topics give records")
    }

    pub fn planner(&mut self) -> Planner<'_> {
        Planner {
            snapshots: &mut self.snapshots,
            catalog: &mut self.catalog,
            clock: &mut self.publisher.clock,
        }
    }

    pub fn is_commit_due(&self) -> bool {
        let has_news = self.publisher.uncommitted_bytes > 0
            || !self.catalog.unsaved_tables.is_empty()
            || self.snapshots.has_unsaved()
            || self.upstream.as_ref().is_some_and(Upstream::has_unsaved);
        if !has_news && self.commit_timer.has_committed(self.stream.position.at) {
            metrics::CAPTURE_SOURCE_TIME
                .with_label_values(ONLY)
                .set(self.stream.source_seconds as i64);
        }
        let news = has_news.then(|| News {
            bytes: self.publisher.uncommitted_bytes,
            delay: self.snapshots.stale.commit_delay(),
        });
        self.commit_timer
            .is_due(news, self.stream.position.at, Instant::now())
    }

    /// Commits if there are rows at hand, as a barrier needs.
    pub fn commit_rows(&mut self) -> Result<()> {
        if self.publisher.uncommitted_bytes > 0 {
            self.commit()?;
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let position = self.stream.checkpoint();
        let (is_in_transaction, has_rows) = (
            position.partial.is_some(),
            self.publisher.uncommitted_bytes > 0,
        );
        self.publisher.clock.observe(lockstep_wire::unix_millis());
        let now = self.publisher.clock.tick();
        self.catalog.stamp(now);
        let mut writes = self.take_unsaved(now);
        writes.push(checkpoint::head(Head {
            position,
            clock: self.publisher.clock,
            ddl_records: self.publisher.ddl_records,
            next_request: self.requests.next,
            deferred_requests: Some(self.requests.deferred.offsets()),
            listed_for: self.config.mysql.include.to_vec(),
            prepared: self.stream.prepared.tables.clone(),
            reliance: self.objects.reliance_at(self.stream.position.at),
            outer_merges: self.engines.outer_merges(&self.catalog),
            upstream: self
                .upstream
                .as_ref()
                .map(|upstream| upstream.order.stored()),
            default_zone: self.default_zone.rules.clone(),
        }));
        let started = Instant::now();
        self.publisher.commit(writes)?;
        if has_rows && is_in_transaction {
            failpoint!("inside-transaction");
        }
        if has_rows && self.snapshots.open_count() > 0 {
            failpoint!("inside-snapshot");
        }
        // Time spent on Kafka is not MySQL's silence.
        self.stream.last_event += started.elapsed();
        self.commit_timer
            .note_commit(self.stream.position.at, started.elapsed(), Instant::now());
        self.snapshots.pace.start_measuring();

        let unresolved = self
            .catalog
            .unresolved
            .iter()
            .filter(|name| self.catalog.filter.captures(name))
            .count();
        let pending =
            unresolved + self.catalog.awaiting_snapshot.len() + self.snapshots.open_count();
        for (gauge, value) in [
            (&metrics::CAPTURE_SNAPSHOTS_PENDING, pending as u64),
            (&metrics::CAPTURE_DDL_RECORDS, self.publisher.ddl_records),
            (&metrics::CAPTURE_SOURCE_TIME, self.stream.source_seconds),
            (&metrics::CAPTURE_POSITION, self.stream.position.at.offset),
            (&metrics::CAPTURE_FILE, self.stream.position.at.file_number),
        ] {
            gauge.with_label_values(ONLY).set(value as i64);
        }
        Ok(())
    }

    /// The checkpoint's records for what each stage has changed since the last commit.
    fn take_unsaved(&mut self, now: Sequence) -> Vec<Write> {
        let mut writes = Vec::new();
        for (topic, known) in self.publisher.row_topics.take_unsaved() {
            writes.push(checkpoint::topic(&topic, known));
        }
        writes.extend(checkpoint::catalog_changes(&mut self.catalog));
        for (table, progress) in self.snapshots.take_unsaved() {
            writes.push(checkpoint::snapshot(table, progress));
        }
        for (table, keys) in self.snapshots.stale.take_unsaved(now) {
            writes.push(checkpoint::stale_keys(table, keys));
        }
        for (page, tasks) in self.snapshots.lookups.take_unsaved(now) {
            writes.push(checkpoint::lookups(page, tasks));
        }
        for (partition, mark) in self.upstream.iter_mut().flat_map(Upstream::take_unsaved) {
            writes.push(checkpoint::partition(partition, mark));
        }
        writes
    }
}
