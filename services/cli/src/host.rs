//! Runs services in this process, until a signal drains them.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Subcommand;
use lockstep_config::Config;
use lockstep_telemetry::{Readiness, supervise};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Inside Kubernetes' default grace period.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, PartialEq, Subcommand)]
pub enum Service {
    /// Publish MySQL's rows and DDL to Kafka. Run one.
    BinlogCapture,
    /// Create and alter the Doris tables. Run one.
    DdlApplier,
    /// Load rows into Doris. Run any number.
    RowWriter,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::BinlogCapture => lockstep_binlog_capture::NAME,
            Self::DdlApplier => lockstep_ddl_applier::NAME,
            Self::RowWriter => lockstep_row_writer::NAME,
        }
    }

    async fn run(
        self,
        config: &Config,
        readiness: &Readiness,
        accepted: &CancellationToken,
        shutdown: &CancellationToken,
    ) -> Result<()> {
        if self != Self::BinlogCapture {
            accepted.cancelled().await;
        }
        let once = async || match self {
            Self::BinlogCapture => lockstep_binlog_capture::run(config, readiness, accepted, shutdown).await,
            Self::DdlApplier => lockstep_ddl_applier::run(config, readiness, shutdown).await,
            Self::RowWriter => lockstep_row_writer::run(config, readiness, shutdown).await,
        };
        supervise(readiness, shutdown, once).await
    }
}

/// Runs the services until a signal comes or one of them fails.
pub async fn host(config: Config, services: Vec<Service>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let readiness: Vec<_> = services.iter().map(|service| Readiness::new(service.name())).collect();
    lockstep_telemetry::serve(config.http.listen, readiness.clone()).await?;

    let shutdown = CancellationToken::new();
    // A sink that started under another pipeline's name would push that pipeline's own aside, so it waits for capture's word.
    let accepted = CancellationToken::new();
    if !services.contains(&Service::BinlogCapture) {
        accepted.cancel();
    }
    let mut running = JoinSet::new();
    for (service, readiness) in services.into_iter().zip(readiness.clone()) {
        let (config, accepted, shutdown, runtime) =
            (config.clone(), accepted.clone(), shutdown.clone(), Handle::current());
        // Each service has its own thread, because its main loop blocks in Kafka's commits and polls.
        let run = move || runtime.block_on(service.run(&config, &readiness, &accepted, &shutdown));
        running.spawn_blocking(move || (service.name(), run()));
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        Some(ended) = running.join_next() => return ended?.1,
    }
    tracing::info!("draining");
    // One that is still starting has nothing to drain, and may be waiting for a server.
    let mut awaited: Vec<_> = readiness.iter().filter(|service| service.is_ready()).map(Readiness::name).collect();
    shutdown.cancel();
    let drain = async {
        let mut outcome = Ok(());
        while !awaited.is_empty()
            && let Some(ended) = running.join_next().await
        {
            let (name, result) = ended?;
            if awaited.extract_if(.., |awaited| *awaited == name).count() > 0 {
                outcome = outcome.and(result);
            }
        }
        outcome
    };
    let Ok(outcome) = tokio::time::timeout(DRAIN_LIMIT, drain).await else {
        let late = awaited.join(" and ");
        bail!("{late} did not drain in {DRAIN_LIMIT:?}; nothing is lost, the next start repeats the unfinished work");
    };
    outcome.inspect(|()| tracing::info!("drained"))
}
