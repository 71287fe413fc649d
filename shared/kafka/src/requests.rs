use anyhow::{Context, Result};
use lockstep_wire::SnapshotRequest;
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::{Cluster, TIMEOUT};

/// Asks capture for a snapshot. Requests are rare, so each has its own producer.
pub struct Requests {
    config: rdkafka::ClientConfig,
    topic: String,
}

impl Requests {
    pub fn new(cluster: &Cluster) -> Self {
        Self { config: cluster.producer_config(), topic: cluster.topics.requests() }
    }

    /// Returns once Kafka holds the request.
    pub async fn send(&self, request: &SnapshotRequest) -> Result<()> {
        let producer: FutureProducer = self.config.create()?;
        let value = lockstep_wire::encode(request);
        let sent = producer.send(FutureRecord::<(), _>::to(&self.topic).payload(&value), TIMEOUT).await;
        sent.map(drop).map_err(|(error, _)| error).context("cannot ask capture for a snapshot")
    }
}
