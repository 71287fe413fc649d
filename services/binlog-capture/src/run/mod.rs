//! Capture's loop. It passes changes from one stage to the next in the order that the protocol
//! needs.
//!
//! A feed, `binlog` or `upstream`, hands rows to `rows` and statements to `changes`. `stages` lends
//! each stage what it needs, and `durable` commits.

mod backdate;
mod binlog;
mod changes;
mod continuation;
mod ddl;
mod deferred;
mod definitions;
mod durable;
mod requests;
mod rows;
mod snapshots;
mod stages;
pub mod start;
mod statement_rows;
mod statements;
mod transactions;
mod unlogged;
mod upkeep;
mod upstream;
mod upstream_statements;

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_config::Start;
use lockstep_kafka::{Follower, Record};
use lockstep_wire::{Cause, Request, Sequence};
use mysql_async::binlog::events::Event;
use tokio_util::sync::CancellationToken;

use self::binlog::BinlogFeed;
use self::durable::Durable;
use self::requests::{BY_OPERATOR, Scheduler};
use self::stages::Stages;
use self::unlogged::note_unlogged;
use self::upkeep::TopicUpkeep;
use self::upstream::UpstreamFeed;
use crate::backfill::lookups::Exchange;
use crate::schema::completion::Completion;
use crate::schema::engines;
use crate::schema::holds::ShownHolds;
use crate::source::monitor::Monitor;
use crate::source::server::Server;
use crate::source::upstream::merge::Arrived;

const BUSY_TICK: Duration = Duration::from_millis(10);
const IDLE_TICK: Duration = Duration::from_millis(100);

pub struct Capture<'a> {
    requests: Follower,
    feed: Feed,
    stages: Stages<'a>,
    monitor: Monitor,
    holds: ShownHolds,
    upkeep: TopicUpkeep,
    exchange: Exchange,
    completion: Completion,
}

/// Where changes come from.
enum Feed {
    Binlog(Box<BinlogFeed>),
    Upstream(UpstreamFeed),
}

enum Arrival {
    Event(Result<Option<Event>>),
    Records(Result<Arrived>),
}

impl Feed {
    /// Safe to cancel.
    async fn next(&mut self) -> Arrival {
        match self {
            Self::Binlog(feed) => Arrival::Event(feed.next().await),
            Self::Upstream(feed) => Arrival::Records(feed.next().await),
        }
    }

    async fn take(
        &mut self,
        stages: &mut Stages<'_>,
        monitor: &mut Monitor,
        arrival: Arrival,
    ) -> Result<()> {
        match (self, arrival) {
            (Self::Binlog(feed), Arrival::Event(event)) => {
                feed.take_events(stages, monitor, event).await
            }
            (Self::Upstream(feed), Arrival::Records(arrived)) => {
                feed.take_records(stages, arrived?).await
            }
            _ => unreachable!("a feed takes only what it gave"),
        }
    }
}

impl Capture<'_> {
    pub async fn run(mut self, shutdown: &CancellationToken) -> Result<()> {
        let started = self.stages.durable.publisher.clock.now();
        loop {
            self.tend().await?;
            let Stages {
                durable,
                server,
                resolver,
                ..
            } = &mut self.stages;
            if durable.is_commit_due() {
                durable.commit()?;
            }
            if durable.publisher.uncommitted_bytes == 0 {
                self.exchange.ask(durable.planner())?;
            }
            if durable.config.mysql.start == Start::SnapshotOnly
                && has_published_all(durable, started)
            {
                tracing::info!("every snapshot is in Kafka, and mysql.start asks for no more");
                return durable.commit();
            }
            let is_busy =
                durable.publisher.uncommitted_bytes > 0 || durable.snapshots.open_count() > 0;
            tokio::select! {
                () = shutdown.cancelled() => return durable.commit(),
                arrival = self.feed.next() => {
                    self.feed.take(&mut self.stages, &mut self.monitor, arrival).await?;
                }
                progress = durable.snapshots.progress() => progress?,
                progress = resolver.progress() => progress?,
                progress = self.monitor.progress(&durable.stream.position) => progress?,
                reply = self.exchange.next() => self.stages.results().outcomes().take_reply(reply?)?,
                request = self.requests.next() => take_request(&mut self.stages, &request?).await?,
                () = tokio::time::sleep(if is_busy { BUSY_TICK } else { IDLE_TICK }) => {
                    // The server sends heartbeats twice a second.
                    let is_alive = durable.upstream.is_some()
                        || durable.stream.last_event.elapsed() < server.timeout;
                    ensure!(is_alive, server.silence());
                }
            }
        }
    }

    /// Does the work that no event calls for.
    async fn tend(&mut self) -> Result<()> {
        let stages = &mut self.stages;
        stages.durable.publisher.row_topics.watch.check()?;
        self.upkeep.tend(stages.ddl()).await?;
        tend_engines(&mut stages.durable, &stages.server).await?;
        stages.definitions().take(&mut self.holds).await?;
        let Durable {
            default_zone,
            catalog,
            stream,
            ..
        } = &mut stages.durable;
        default_zone.watch(&stages.server, catalog).await?;
        self.completion
            .tend(&stages.server, catalog, stream.position.at)
            .await?;
        stages.durable.planner().drop_covered();
        snapshots::drive(stages).await
    }
}

async fn tend_engines(durable: &mut Durable<'_>, server: &Server) -> Result<()> {
    let stale = durable.engines.tend(server, &mut durable.catalog).await?;
    note_unlogged(durable, stale, engines::REASON);
    Ok(())
}

async fn take_request(stages: &mut Stages<'_>, record: &Record) -> Result<()> {
    let durable = &mut stages.durable;
    if !durable.requests.admit(record, &mut durable.publisher)? {
        return Ok(());
    }
    durable.commit_timer.hurry();
    match record.request() {
        Some(Request::ResyncAll) => {
            stages
                .definitions()
                .invalidate_all(Cause::Resync, BY_OPERATOR)
                .await?
        }
        Some(request) => Scheduler {
            catalog: &mut durable.catalog,
            snapshots: &mut durable.snapshots,
        }
        .carry_out(request),
        None => {}
    }
    Ok(())
}

fn has_published_all(durable: &Durable, up_to: Sequence) -> bool {
    durable.snapshots.stale.table_count() == 0
        && !durable.snapshots.lookups.has_any_since(up_to)
        && durable
            .catalog
            .iter()
            .all(|(_, entry)| entry.lacks_since().is_none_or(|since| since > up_to))
}
