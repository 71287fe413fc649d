use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use futures_util::future::select_ok;
use lockstep_config::Address;
use lockstep_wire::Topics;
use rdkafka::ClientConfig;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewTopic, OwnedResourceSpecifier, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use tokio::net::TcpStream;

use crate::topic_settings::batch_limit;
use crate::{TIMEOUT, TopicKind};

/// A pipeline's view of the Kafka cluster.
pub struct Cluster {
    pub topics: Topics,
    pub(crate) config: lockstep_config::Kafka,
    client: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
    replication: i32,
}

impl Cluster {
    /// Connects, and creates the control topics that every service uses.
    pub async fn connect(config: &lockstep_config::Config, service: &str) -> Result<Self> {
        let brokers = config.kafka.brokers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        knock(&config.kafka.brokers)
            .await
            .map_err(|cause| anyhow!("cannot reach Kafka at {brokers} ({cause}); check kafka.brokers"))?;
        let mut client = ClientConfig::new();
        client
            .set("bootstrap.servers", &brokers)
            .set("client.id", format!("{}.{service}", &*config.name))
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("retry.backoff.ms", "10")
            .set("topic.metadata.refresh.fast.interval.ms", "10");
        let admin: AdminClient<_> = client.create()?;
        let size = admin.inner().fetch_metadata(None, TIMEOUT).map(|metadata| metadata.brokers().len()).with_context(
            || format!("{brokers} does not answer like Kafka; check that kafka.brokers names a plaintext listener"),
        )?;
        let replication = config.kafka.replication.map_or(size.min(3) as i32, |replication| replication.get().into());
        let cluster =
            Self { topics: Topics::new(&config.name), config: config.kafka.clone(), client, admin, replication };
        let mut histories = vec![cluster.topics.ddl(), cluster.topics.requests()];
        histories.extend(config.tables.iter().any(|table| table.dead_letters).then(|| cluster.topics.dead_letters()));
        cluster.ensure_control(&histories, TopicKind::History).await?;
        Ok(cluster)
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
            .set("receive.message.max.bytes", (256 << 20).to_string());
        config
    }

    pub(crate) fn producer_config(&self) -> ClientConfig {
        let mut config = self.client.clone();
        config
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", "60000")
            .set("message.max.bytes", batch_limit(&self.config).to_string());
        config
    }

    /// Each topic's number of partitions.
    pub fn list_topics(&self) -> Result<HashMap<String, usize>> {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT).context("cannot list Kafka's topics")?;
        Ok(metadata.topics().iter().map(|topic| (topic.name().to_owned(), topic.partitions().len())).collect())
    }

    pub async fn ensure_control(&self, names: &[String], kind: TopicKind) -> Result<()> {
        let wanted: Vec<_> = names.iter().map(|name| (name.as_str(), 1)).collect();
        for (name, partitions) in names.iter().zip(self.ensure(&wanted, kind).await?) {
            anyhow::ensure!(partitions? == 1, "topic {name} must have one partition; choose another pipeline name");
        }
        self.update_settings(names, kind).await;
        Ok(())
    }

    /// Creates the topics that are missing. Gives, for each, its real number of partitions or why it was refused.
    pub async fn ensure(&self, wanted: &[(&str, usize)], kind: TopicKind) -> Result<Vec<Result<usize>>> {
        let settings = kind.settings(&self.config);
        let mut outcomes = Vec::with_capacity(wanted.len());
        // A controller refuses very large requests.
        for group in wanted.chunks(200) {
            let new: Vec<_> = group
                .iter()
                .map(|&(name, partitions)| {
                    let topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(self.replication));
                    settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value))
                })
                .collect();
            let created = self.admin.create_topics(&new, &options()).await.context("cannot create topics")?;
            for (&(name, partitions), created) in group.iter().zip(created) {
                outcomes.push(match created {
                    Ok(_) => Ok(partitions),
                    Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(self.partitions(name).await?),
                    Err((_, code)) => Err(anyhow!(
                        "Kafka refused to create topic {name}: {code}; check kafka.replication, the account's \
                         rights, and that no topic differs from it only in . and _"
                    )),
                });
            }
        }
        Ok(outcomes)
    }

    /// Waits a little, because a broker may not yet know a topic that another service has just created.
    async fn partitions(&self, topic: &str) -> Result<usize> {
        let started = std::time::Instant::now();
        loop {
            let metadata = self.admin.inner().fetch_metadata(Some(topic), TIMEOUT)?;
            match metadata.topics().first().map_or(0, |topic| topic.partitions().len()) {
                0 if started.elapsed() < TIMEOUT => tokio::time::sleep(TIMEOUT / 500).await,
                0 => anyhow::bail!("topic {topic} exists but has no partitions; wait until Kafka has deleted it"),
                partitions => return Ok(partitions),
            }
        }
    }

    /// Brings existing topics to the configured settings. The pipeline can run without, so a refusal only warns.
    pub async fn update_settings(&self, names: &[String], kind: TopicKind) {
        for group in names.chunks(200) {
            if let Err(error) = self.try_update_settings(group, kind).await {
                tracing::warn!("topics keep their earlier settings: {error:#}");
            }
        }
    }

    async fn try_update_settings(&self, names: &[String], kind: TopicKind) -> Result<()> {
        let settings = kind.settings(&self.config);
        let specifiers: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let described = self.admin.describe_configs(&specifiers, &options()).await?;
        let mut changes = Vec::new();
        for topic in described.iter().flatten() {
            let OwnedResourceSpecifier::Topic(name) = &topic.specifier else { continue };
            // AlterConfigs replaces all of a topic's settings, so an admin's own are sent again.
            let own = topic.entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
            let found: HashMap<_, _> = own.filter_map(|entry| Some((&*entry.name, entry.value.as_deref()?))).collect();
            let mut wanted = found.clone();
            wanted.extend(settings.iter().map(|(key, value)| (*key, value.as_str())));
            if !topic.entries.is_empty() && wanted != found {
                changes.push(AlterConfig { specifier: ResourceSpecifier::Topic(name), entries: wanted });
            }
        }
        if !changes.is_empty() {
            for altered in self.admin.alter_configs(&changes, &options()).await? {
                altered.map_err(|(topic, code)| anyhow!("{topic:?}: {code}"))?;
            }
        }
        Ok(())
    }
}

/// librdkafka would retry a refused connection or an unknown host until its time is up, and then not say which it was.
async fn knock(brokers: &[Address]) -> Result<()> {
    let attempts = brokers.iter().map(|broker| Box::pin(TcpStream::connect((broker.host.as_str(), broker.port))));
    tokio::time::timeout(TIMEOUT, select_ok(attempts)).await.map_err(|_| anyhow!("no answer"))??;
    Ok(())
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT * 2)).operation_timeout(Some(TIMEOUT))
}
