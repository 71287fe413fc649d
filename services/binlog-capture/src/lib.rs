//! Publishes MySQL's rows and DDL to Kafka.
//!
//! Invariant: rows, DDL records and the checkpoint that describes them commit in one Kafka
//! transaction. A restart continues exactly after the last commit, and fences the instance before it.

mod announce;
mod backdate;
mod capture;
mod catalog;
mod changes;
mod checkpoint;
mod codecs;
mod continuity;
mod events;
mod gtid;
mod history;
mod images;
mod link;
mod mariadb;
mod monitor;
mod outbox;
mod position;
mod preflight;
mod requests;
mod resolver;
mod retention;
mod routes;
mod row_topics;
mod rows;
mod server;
mod snapshot;
mod source;
mod start;
mod statements;
mod status;
mod transaction;
mod upkeep;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_telemetry::Readiness;
use tokio_util::sync::CancellationToken;

pub use crate::catalog::{Entry, Published};
pub use crate::checkpoint::Checkpoint;
pub use crate::position::Position;
pub use crate::snapshot::{Reader, Rows};
pub use crate::source::{Definition, Source};

pub const NAME: &str = "binlog-capture";

/// Blocks its thread while it commits to Kafka. Sets off `accepted` once the pipeline's topics are known to be of this MySQL.
pub async fn run(
    config: &Config,
    readiness: &Readiness,
    accepted: &CancellationToken,
    shutdown: &CancellationToken,
) -> Result<()> {
    let (capture, stream, requests) = start::start(config, accepted).await?;
    readiness.set_ready();
    capture.run(stream, requests, shutdown).await
}
