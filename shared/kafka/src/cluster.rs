use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use anyhow::{Context, Result};
use lockstep_wire::Topics;
use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;

use crate::client::{Kind, common_settings, greet, pass_through};
use crate::topic_settings::batch_limit;
use crate::{TIMEOUT, TopicKind};

/// A pipeline's view of the Kafka cluster.
pub struct Cluster {
    pub topics: Topics,
    pub config: lockstep_config::Kafka,
    client: ClientConfig,
    pub(crate) admin: AdminClient<DefaultClientContext>,
    /// Those that were up at the start.
    pub brokers: usize,
    pub replication: usize,
    /// The topics whose settings we have tried to correct.
    pub(crate) corrected: Mutex<HashSet<String>>,
}

impl Cluster {
    /// Connects, and checks or creates the control topics that every service uses.
    pub async fn connect(config: &lockstep_config::Config, service: &str) -> Result<Self> {
        let cluster = Self::reach(config, service).await?;
        cluster.ensure_control(&TopicKind::histories(config), TopicKind::History).await?;
        cluster.ensure_control(&[cluster.topics.reports()], TopicKind::Reports).await?;
        Ok(cluster)
    }

    /// Connects, and changes nothing.
    pub async fn reach(config: &lockstep_config::Config, service: &str) -> Result<Self> {
        let client = common_settings(&config.kafka, &format!("{}.{service}", &*config.name))?;
        let admin = pass_through(client.clone(), &config.kafka, Kind::Producer);
        let brokers = greet(&admin, &config.kafka).await?;
        Ok(Self {
            brokers,
            topics: Topics::new(&config.name),
            config: config.kafka.clone(),
            client,
            admin: admin.create()?,
            replication: config.kafka.replication.map_or(brokers.min(3), |replication| replication.get().into()),
            corrected: Mutex::default(),
        })
    }

    pub fn id(&self) -> Result<String> {
        self.admin.inner().fetch_cluster_id(TIMEOUT).context("Kafka does not tell its cluster id")
    }

    /// Settings for a consumer that never stores, commits or resets an offset by itself.
    pub fn consumer_config(&self, group: &str) -> ClientConfig {
        let mut config = self.client.clone();
        config
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("isolation.level", "read_committed")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.error.backoff.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .set("queued.max.messages.kbytes", "8192")
            // A whole fetch is decompressed at once, and can grow a hundredfold. A larger batch still comes, alone.
            .set("fetch.max.bytes", "262144")
            .set("message.max.bytes", "262144")
            .set("receive.message.max.bytes", (256 << 20).to_string());
        pass_through(config, &self.config, Kind::Consumer)
    }

    pub(crate) fn producer_config(&self, own: &[(&str, &str)]) -> ClientConfig {
        producer_config(self.client.clone(), &self.config, own)
    }

    /// Each topic's number of partitions.
    pub fn list_topics(&self) -> Result<HashMap<String, usize>> {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT).context("cannot list Kafka's topics")?;
        Ok(metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect())
    }
}

pub(crate) fn producer_config(
    mut config: ClientConfig,
    kafka: &lockstep_config::Kafka,
    own: &[(&str, &str)],
) -> ClientConfig {
    config
        .set("enable.idempotence", "true")
        .set("message.timeout.ms", "60000")
        .set("message.max.bytes", batch_limit(kafka).to_string());
    config.extend(own.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    pass_through(config, kafka, Kind::Producer)
}
