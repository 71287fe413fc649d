//! Asks the brokers about topics and groups, and changes them.

mod describe;
mod native;
pub(crate) mod refusal;
mod removal;
pub(crate) mod topic_requests;

use std::collections::HashMap;

use anyhow::{Context, Result};
use rdkafka::admin::{AdminOptions, ConfigResource, ConfigSource, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use tokio::sync::OnceCell;

pub use self::describe::{Description, Presence, TopicUuid};
use crate::{Client, TIMEOUT, TOPICS_PER_REQUEST};

pub(crate) type AdminClient = Client<rdkafka::admin::AdminClient<DefaultClientContext>>;
/// A topic's settings, as Kafka has them.
pub(crate) type Found = HashMap<String, String>;
pub(crate) type Pair = (&'static str, String);

pub struct Admin {
    pub(crate) client: AdminClient,
    /// Asking for one topic's metadata finds the brokers without listing every topic.
    any_topic: String,
    broker_settings: OnceCell<Found>,
}

impl Admin {
    /// A topic whose settings cannot be read has none.
    pub(crate) async fn topic_settings(&self, topics: &[&str]) -> Result<Vec<Described>> {
        let mut all = Vec::new();
        for group in topics.chunks(TOPICS_PER_REQUEST) {
            let specifiers: Vec<_> = group
                .iter()
                .map(|name| ResourceSpecifier::Topic(name))
                .collect();
            let resources = self.client.describe_configs(&specifiers, &options()).await;
            let mut resources = resources
                .context("cannot read the settings of topics")?
                .into_iter();
            for _ in group {
                let described = |resource| Described {
                    all: values(&resource, |_| true),
                    own: values(&resource, |source| *source == ConfigSource::DynamicTopic),
                };
                all.push(
                    resources
                        .next()
                        .and_then(Result::ok)
                        .map(described)
                        .unwrap_or_default(),
                );
            }
        }
        Ok(all)
    }

    pub(crate) fn new(client: AdminClient, any_topic: String) -> Self {
        Self {
            client,
            any_topic,
            broker_settings: OnceCell::new(),
        }
    }

    pub fn cluster_id(&self) -> Result<String> {
        self.client
            .inner()
            .fetch_cluster_id(TIMEOUT)
            .context("Kafka does not tell its cluster id")
    }

    /// Each topic's number of partitions.
    pub fn list_topics(&self) -> Result<HashMap<String, usize>> {
        let metadata = self
            .client
            .inner()
            .fetch_metadata(None, TIMEOUT)
            .context("cannot list Kafka's topics")?;
        Ok(metadata
            .topics()
            .iter()
            .map(|topic| (topic.name().to_owned(), topic.partitions().len()))
            .collect())
    }

    /// Answers are in the order of the names.
    pub fn describe(&self, names: &[&str]) -> Result<Vec<Presence>> {
        describe::describe(&self.client, names)
    }

    pub async fn delete_topics(&self, names: &[&str]) -> Result<()> {
        removal::delete_topics(&self.client, names).await
    }

    pub async fn delete_group(&self, name: &str) -> Result<()> {
        removal::delete_group(&self.client, name).await
    }

    /// The settings of any one broker. Many accounts may not read them, and then there are none.
    pub(crate) async fn broker_settings(&self) -> &Found {
        let read = async || {
            let metadata = self
                .client
                .inner()
                .fetch_metadata(Some(&self.any_topic), TIMEOUT)
                .ok()?;
            let broker = ResourceSpecifier::Broker(metadata.brokers().first()?.id());
            let resource = self
                .client
                .describe_configs([&broker], &options())
                .await
                .ok()?
                .pop()?
                .ok()?;
            Some(values(&resource, |_| true))
        };
        self.broker_settings
            .get_or_init(async || read().await.unwrap_or_default())
            .await
    }
}

/// A topic's settings.
#[derive(Default)]
pub(crate) struct Described {
    pub all: Found,
    /// The settings that do not come from the broker's defaults.
    pub own: Found,
}

fn values(resource: &ConfigResource, is_wanted: impl Fn(&ConfigSource) -> bool) -> Found {
    let entries = resource
        .entries
        .iter()
        .filter(|entry| is_wanted(&entry.source));
    entries
        .filter_map(|entry| Some((entry.name.clone(), entry.value.clone()?)))
        .collect()
}

pub(crate) fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(TIMEOUT * 2))
        .operation_timeout(Some(TIMEOUT))
}
