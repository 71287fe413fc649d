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
mod requests;
mod resolver;
mod routes;
mod rows;
mod server;
mod snapshot;
mod start;
mod statements;
mod status;
mod transaction;

use anyhow::{Result, ensure};
use lockstep_config::{Config, TableFilter};
use lockstep_kafka::Cluster;
use lockstep_table::TableName;
use lockstep_telemetry::Readiness;
use tokio_util::sync::CancellationToken;

pub const NAME: &str = "binlog-capture";

/// Blocks its thread while it commits to Kafka.
pub async fn run(config: &Config, readiness: &Readiness, shutdown: &CancellationToken) -> Result<()> {
    let (capture, stream, requests) = start::start(config).await?;
    readiness.set_ready();
    capture.run(stream, requests, shutdown).await
}

/// The tables that are captured, as of the checkpoint.
pub async fn captured_tables(config: &Config, cluster: &Cluster) -> Result<Vec<TableName>> {
    ensure!(
        cluster.list_topics()?.contains_key(&cluster.topics.checkpoint()),
        "pipeline {} has never run on this Kafka; check name and kafka.brokers",
        &*config.name
    );
    // Names in the checkpoint are folded if the server folds them.
    let mut catalog = catalog::Catalog::new(TableFilter::new(&config.mysql.include, &config.mysql.exclude, true)?);
    checkpoint::load(cluster, &mut catalog).await?;
    Ok(catalog.names_where(|name, _| catalog.filter.captures(name)))
}
