//! Applies the DDL topic to Doris.
//!
//! Invariant: a table's version is published only when Doris has that shape and holds all earlier
//! rows that matter. Each step is recorded before it runs, in a transaction that a replaced applier
//! cannot commit; after a crash, Doris's live schema tells whether the recorded step happened.

mod additions;
mod alter;
mod dispatch;
mod drift;
mod execute;
mod fence;
mod handover;
mod keep;
mod lane;
mod layout;
mod lease;
mod owner;
mod plan;
mod step;
mod store;
mod survey;

use std::sync::Arc;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_doris::{Frontend, Sql};
use lockstep_kafka::{Cluster, Follower, Offsets, Pauses, Record, Sender, Tenure};
use lockstep_telemetry::Readiness;
use lockstep_telemetry::metrics::TABLE_PAUSED;
use lockstep_wire::{DdlRecord, Request};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::dispatch::Dispatcher;
use crate::fence::Fences;
use crate::lease::Unproven;
use crate::store::Store;

pub const NAME: &str = "ddl-applier";

/// What every lane works with.
struct Sink {
    /// Marks the tables that this sink creates.
    owner: String,
    config: lockstep_config::Doris,
    tables: Vec<lockstep_config::Table>,
    sql: Sql,
    frontend: Frontend,
    store: Store,
    unproven: Unproven,
    fences: Fences,
    sender: Sender,
    pauses: watch::Sender<Pauses>,
}

pub async fn run(config: &Config, readiness: &Readiness, shutdown: &CancellationToken) -> Result<()> {
    let sql = Sql::connect(&config.doris).await?;
    let frontend = Frontend::connect(&config.doris).await?;
    let cluster = Arc::new(Cluster::connect(config, NAME).await?);
    let tenure = Tenure::claim(&cluster, &format!("applier-{}", &*config.doris.sink)).await?;
    let store = Store::open(&cluster, &config.doris.sink, &tenure).await?;
    let fences =
        Fences::start(cluster.clone(), Offsets::new(&cluster, &cluster.topics.writer_group(&config.doris.sink))?);
    let sink = Arc::new(Sink {
        owner: owner::mark(config),
        config: config.doris.clone(),
        tables: config.tables.clone(),
        sql,
        frontend,
        store,
        unproven: Unproven::default(),
        fences,
        sender: Sender::new(&cluster),
        pauses: watch::Sender::new(Pauses::new(&config.doris.sink)),
    });

    let decode = |record: Record| DdlRecord::decode(&record.value.unwrap_or_default());
    let mut dispatcher = Dispatcher::new(sink.clone());
    let mut log = Follower::start(&cluster, &cluster.topics.ddl())?;
    // Nothing runs until all is read, so that a change which a later one supersedes is known as such.
    log.catch_up(|record| decode(record).map(|record| dispatcher.read(record)).map_err(Into::into)).await?;
    let mut requests = Follower::start(&cluster, &cluster.topics.requests())?;
    let follow_requests = |record: Record| {
        sink.pauses.send_modify(|pauses| {
            if let Some(table) = pauses.follow(&record) {
                TABLE_PAUSED.with_label_values(&[table.to_string()]).set(pauses.tables.contains(&table).into());
            }
        });
        tenure.check(&record)
    };
    requests.catch_up(follow_requests).await?;
    request_rebuilds_for_zone(&sink).await?;
    sink.outwait_forerunner().await;
    let mut drift = JoinSet::new();
    drift.spawn(drift::watch(sink.clone()));
    readiness.set_ready();
    let serve = async {
        loop {
            dispatcher.start_jobs().await?;
            tokio::select! {
                // Every step is recorded and can be resumed, so there is nothing to drain.
                () = shutdown.cancelled() => return Ok(()),
                record = log.next() => dispatcher.read(decode(record?)?),
                request = requests.next() => follow_requests(request?)?,
                ended = dispatcher.next_ended() => ended?,
                Some(failed) = drift.join_next() => match failed?? {},
            }
        }
    };
    let outcome = serve.await;
    dispatcher.stop().await;
    sink.repair_late_statements().await;
    outcome
}

/// Writers keep using the zone that a table was made with, until the table is made anew.
async fn request_rebuilds_for_zone(sink: &Sink) -> Result<()> {
    let moved = |stored: &store::Stored| {
        stored.placement.target().is_some_and(|target| !target.layout.is_in_zone(&sink.config.time_zone))
    };
    for stored in sink.store.find(moved) {
        let (table, version) = (stored.writers.table, stored.writers.version);
        sink.sender.request(&Request::Rebuild { table, version, reason: "doris.time_zone changed".into() }).await?;
    }
    Ok(())
}
