//! Applies the DDL topic to Doris.
//!
//! Invariant: a table's version is published only when Doris has that shape and holds all earlier
//! rows that matter. Each step is recorded before it runs, in a transaction that a replaced applier
//! cannot commit; after a crash, Doris's live schema tells whether the recorded step happened.

mod drift;
mod execute;
mod inspect;
mod lookup;
mod model;
mod observe;
mod plan;
mod replay;
mod schedule;
mod sink;
mod state;

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use lockstep_config::{Config, TableFilter};
use lockstep_control::DdlLog;
use lockstep_doris::{Frontend, Sql, Strays};
use lockstep_kafka::{Cluster, Leadership, Offsets, Pauses, Record, Sender};
use lockstep_telemetry::metrics::{APPLIER_CHANGES, APPLIER_REPLAYED};
use lockstep_telemetry::{Coded, Expiry, Fatal, Readiness};
use lockstep_wire::{Code, Request};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::execute::sending;
pub use crate::inspect::{InDoris, KeptRows, LiveTable, preview};
use crate::model::owner;
pub use crate::observe::tables::read_existing;
pub use crate::plan::adopt::ExistingTable;
use crate::plan::preview::moved_database;
pub use crate::plan::preview::{Preview, create_for_anyone};
use crate::replay::Replays;
use crate::schedule::dispatcher::Dispatcher;
use crate::schedule::losses;
use crate::schedule::requests::StandingRequests;
use crate::schedule::settings::{publish_retention, request_rebuilds_for_settings};
use crate::sink::barriers::Barriers;
use crate::sink::late_loads::take_over_replays;
use crate::sink::turns::Turns;
use crate::sink::{Sink, pause};
use crate::state::record::Stored;
pub use crate::state::seed::{Seed, seed};
use crate::state::store::{Store, role};

pub const NAME: &str = "ddl-applier";

pub async fn run(
    config: &Config,
    readiness: &Readiness,
    shutdown: &CancellationToken,
) -> Result<()> {
    let sql = Sql::connect(&config.doris)
        .await
        .coded(Code::DorisUnusable)?;
    let frontend = Frontend::connect(&config.doris)
        .await
        .coded(Code::DorisUnusable)?;
    let cluster = Arc::new(
        Cluster::connect(config, NAME)
            .await
            .coded(Code::KafkaUnusable)?,
    );
    let leadership = Leadership::claim(&cluster, &role(config)).await?;
    let store = Store::open(&cluster, &config.doris.sink, &leadership).await?;
    if let Some(reason) = store
        .find(|_| true)
        .iter()
        .find_map(|stored| moved_database(stored, &config.doris))
    {
        bail!(Fatal::new(Code::InvalidConfig, reason));
    }
    let barriers = Barriers::start(
        cluster.clone(),
        Offsets::new(&cluster, &cluster.topics.writer_group(&config.doris.sink))?,
    );
    let sink = Arc::new(Sink {
        owner: owner::mark(config),
        config: config.doris.clone(),
        tables: config.tables.clone(),
        filter: TableFilter::new(&config.mysql.include, &config.mysql.exclude, true)?,
        case: sql.table_case().await?,
        sql,
        lacks_forced_replace: false.into(),
        frontend: Arc::new(frontend),
        loads: Default::default(),
        strays: Strays::new(config),
        store,
        barriers,
        sender: Sender::new(&cluster),
        pauses: watch::Sender::new(Pauses::new(&config.doris.sink)),
        cluster: cluster.clone(),
        schema_history: Mutex::default(),
        turns: Turns::new(),
        names: Turns::new(),
        batch_size: config.writer.batch_size.bytes() / 2,
    });

    let mut dispatcher = Dispatcher::new(sink.clone());
    let (skips, forgotten) = sink.store.obsolete();
    let mut log = DdlLog::without(&cluster, skips, forgotten)?;
    // Nothing runs until all is read, so that a change which a later one supersedes is known as
    // such.
    let mut records_read = 0;
    log.catch_up(|entry| {
        records_read += 1;
        dispatcher.read(entry)
    })
    .await?;
    let records = sink.history().records();
    tracing::info!("read {records_read} of the DDL topic's {records} records");
    losses::check_state(&sink)?;
    let mut requests = sink.store.request_skips.follower(&cluster)?;
    let mut standing = StandingRequests::new(&config.doris.sink, &sink.store.request_skips);
    let mut asked = Vec::new();
    let follow_requests = |record: Record, standing: &mut StandingRequests, asked: &mut Vec<_>| {
        let request = record.request();
        standing.note(record.offset, request.as_ref());
        if let Some(Request::Replay {
            sink,
            table,
            since_ms,
        }) = &request
            && *sink == *config.doris.sink
        {
            asked.push((record.offset, *table, *since_ms));
        }
        if let Some(request) = request {
            sink.pauses
                .send_if_modified(|pauses| pauses.take(record.offset, request));
        }
        leadership.check(&record)
    };
    let mut requests_read = 0;
    requests
        .catch_up(|record| {
            requests_read += 1;
            follow_requests(record, &mut standing, &mut asked)
        })
        .await?;
    tracing::info!("read {requests_read} requests");
    request_rebuilds_for_settings(&sink).await?;
    publish_retention(&sink).await?;
    let mut drift = JoinSet::new();
    drift.spawn(drift::watch(sink.clone()));
    drift.spawn(pause::export(sink.clone()));
    drift.spawn(lookup::serve(sink.clone()));
    drift.spawn(sending::repair_unconfirmed(sink.clone()));
    drift.spawn(sink.store.witness.clone().watch());
    let mut replays = Replays::new(sink.clone())?;
    replays.running.spawn(take_over_replays(&sink).await);
    let mut series = Expiry::of(&[&APPLIER_CHANGES, &APPLIER_REPLAYED]);
    readiness.set_ready();
    let serve = async {
        loop {
            dispatcher.start_jobs().await?;
            dispatcher.forget_when_due().await?;
            series.tend(|| table_names(&sink));
            for (request, table, since_ms) in asked.drain(..) {
                replays.start(request, table, since_ms);
            }
            let is_replayed =
                |table, request| (sink.store.get(table)).is_none_or(|it| it.has_replayed(request));
            let skips = standing.take_skips(&sink.pauses.borrow(), is_replayed);
            if let Some((skips, replayed)) = skips {
                sink.store.skip_requests(&skips, &replayed).await?;
            }
            tokio::select! {
                // Every step is recorded and can be resumed, so there is nothing to drain.
                () = shutdown.cancelled() => return Ok(()),
                entry = log.next() => dispatcher.read(entry?)?,
                request = requests.next() => follow_requests(request?, &mut standing, &mut asked)?,
                Some(ended) = replays.running.join_next() => ended??,
                ended = dispatcher.next_ended() => ended?,
                Some(failed) = drift.join_next() => match failed?? {},
            }
        }
    };
    let outcome = serve.await;
    dispatcher.stop().await;
    replays.running.shutdown().await;
    outcome
}

/// The names of the tables that have a topic.
fn table_names(sink: &Sink) -> Vec<String> {
    let names = |tables: Vec<&Stored>| {
        tables
            .iter()
            .map(|it| it.writers.name.to_string())
            .collect()
    };
    sink.store
        .view(|stored| stored.writers.topic.is_some(), names)
}
