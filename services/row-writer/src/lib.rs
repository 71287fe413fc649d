//! Loads the row topics into Doris.
//!
//! Invariant: a committed offset never passes a row that Doris lacks, unless the row is below its
//! table's watermark. We load, then commit. A crash in between repeats the batch, which is harmless
//! because the highest sequence wins.

mod attempts;
mod bad_records;
mod buffer;
mod group;
mod handover;
mod idle;
mod inserts;
mod late_loads;
mod loader;
mod partitions;
mod poison_row;
mod reader;
mod sent_letters;
mod settling;
mod table;
mod writer;

use anyhow::Result;
use lockstep_config::Config;
use lockstep_doris::Frontend;
use lockstep_kafka::{Cluster, Follower, TopicKind};
use lockstep_telemetry::{Coded, Readiness};
use lockstep_wire::Code;
use tokio_util::sync::CancellationToken;

use crate::writer::Writer;

pub const NAME: &str = "row-writer";

/// Blocks its thread while it polls Kafka.
pub async fn run(
    config: &Config,
    readiness: &Readiness,
    shutdown: &CancellationToken,
) -> Result<()> {
    let frontend = Frontend::connect(&config.doris)
        .await
        .coded(Code::DorisUnusable)?;
    let cluster = Cluster::connect(config, NAME)
        .await
        .coded(Code::KafkaUnusable)?;
    let state_topic = cluster.topics.state(&config.doris.sink);
    cluster
        .provisioner()
        .ensure_control(std::slice::from_ref(&state_topic), TopicKind::State)
        .await?;

    let mut writer = Writer::new(config, &cluster, frontend)?;
    let mut states = Follower::start(&cluster, &state_topic)?;
    states.catch_up(|record| writer.learn(&record)).await?;
    let mut requests = writer.request_skips.follower(&cluster)?;
    requests
        .read_all(|record| writer.follow_pauses(&record))
        .await?;
    readiness.set_ready();
    let serve = async {
        while !shutdown.is_cancelled() {
            while let Some(record) = states.try_next()? {
                writer.learn(&record)?;
            }
            while let Some(record) = requests.try_next()? {
                writer.follow_pauses(&record);
            }
            writer.step().await?;
        }
        writer.drain().await
    };
    let outcome = serve.await;
    writer.leave(outcome.is_ok()).await;
    outcome
}
