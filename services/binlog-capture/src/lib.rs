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
mod routes;
mod row_topics;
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

/// The topic and the number of partitions that each of MySQL's matching tables would get in an empty Kafka.
pub async fn row_topics(config: &Config) -> Result<Vec<(String, usize)>> {
    let server = server::Server::connect(config).await?;
    let filter = TableFilter::new(&config.mysql.include, &config.mysql.exclude, server.facts.lower_case_names)?;
    let mut tables = server.tables(true).await?;
    tables.retain(|(name, _)| filter.captures(name));
    tables.sort();
    let mut namer = row_topics::Namer::new(lockstep_wire::Topics::new(&config.name), []);
    let plan = |(name, bytes)| (namer.choose(&name, |_| false), row_topics::partitions_for(&config.kafka, bytes));
    Ok(tables.into_iter().map(plan).collect())
}
