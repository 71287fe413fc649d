//! Publishes MySQL's rows and DDL to Kafka.
//!
//! Invariant: rows, DDL records and the checkpoint that describes them commit in one Kafka
//! transaction. A restart continues exactly after the last commit, and fences the instance before it.

mod announce;
mod capture;
mod catalog;
mod changes;
mod checkpoint;
mod codecs;
mod events;
mod gtid;
mod images;
mod mariadb;
mod outbox;
mod position;
mod preflight;
mod resolver;
mod routes;
mod rows;
mod server;
mod snapshot;
mod start;
mod statements;
mod status;
mod transaction;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_telemetry::Readiness;
use tokio_util::sync::CancellationToken;

pub const NAME: &str = "binlog-capture";

/// Blocks its thread while it commits to Kafka.
pub async fn run(config: &Config, readiness: &Readiness, shutdown: &CancellationToken) -> Result<()> {
    let (capture, stream, requests) = start::start(config).await?;
    readiness.set_ready();
    capture.run(stream, requests, shutdown).await
}
