//! Short-lived messages between two services, on the reports topic.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::{Appender, Cluster, Follower, Offsets};

/// Sends records of one key, and receives those of another that are sent from now on.
pub struct Mailbox<T> {
    appender: Appender,
    inbox: mpsc::UnboundedReceiver<Result<T>>,
}

impl<T: DeserializeOwned + Send + 'static> Mailbox<T> {
    pub fn open(cluster: &Cluster, sends: &str, receives: &'static str) -> Result<Self> {
        let topic = cluster.topics.reports();
        let end = Offsets::of_all_records(cluster)?.ends(&[(&topic, 0)])?[0];
        let follower = Follower::of_all_records(cluster, &topic, end)?;
        let (sender, inbox) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            tokio::select! {
                Err(error) = pass_on(follower, receives, &sender) => drop(sender.send(Err(error))),
                () = sender.closed() => {}
            }
        });
        Ok(Self {
            appender: Appender::open(cluster, topic, sends.into())?,
            inbox,
        })
    }

    /// The message may be lost.
    pub fn send(&self, message: &impl Serialize) {
        self.appender.append_later(&lockstep_wire::encode(message));
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<T> {
        self.inbox.recv().await.context("the reader ended")?
    }
}

async fn pass_on<T: DeserializeOwned>(
    mut follower: Follower,
    key: &str,
    inbox: &mpsc::UnboundedSender<Result<T>>,
) -> Result<std::convert::Infallible> {
    loop {
        let record = follower.next().await?;
        if record.key != key {
            continue;
        }
        match lockstep_wire::decode(&record.value.unwrap_or_default()) {
            Ok(message) => drop(inbox.send(Ok(message))),
            Err(error) => tracing::warn!("a {key} on the reports topic is ignored: {error}"),
        }
    }
}
