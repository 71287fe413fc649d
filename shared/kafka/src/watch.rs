//! Notices a topic that is deleted while in use. librdkafka would hold its records, and with them the whole
//! transaction, for a minute; and would go on in a new topic of the same name as if nothing were lost.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::{Cluster, TopicUuid};

const PAUSE: Duration = Duration::from_secs(2);
const PAUSE_PER_TOPIC: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct TopicWatch {
    topics: Mutex<Vec<(String, TopicUuid)>>,
    lost: OnceLock<String>,
}

impl TopicWatch {
    /// Its thread ends when the result is dropped.
    pub fn start(cluster: &Arc<Cluster>) -> Arc<Self> {
        let watch = Arc::<Self>::default();
        let (weak, cluster) = (Arc::downgrade(&watch), Arc::downgrade(cluster));
        std::thread::spawn(move || {
            while let Some(count) = weak.upgrade().zip(cluster.upgrade()).map(|(watch, cluster)| watch.look(&cluster)) {
                std::thread::sleep(PAUSE + PAUSE_PER_TOPIC * count as u32);
            }
        });
        watch
    }

    pub fn add(&self, name: &str, uuid: TopicUuid) {
        self.topics.lock().expect("never poisoned").push((name.into(), uuid));
    }

    pub fn check(&self) -> Result<()> {
        match self.lost.get() {
            Some(topic) => bail!("topic {topic} was deleted"),
            None => Ok(()),
        }
    }

    /// Gives the number of topics. An outage is left for the producer to find.
    fn look(&self, cluster: &Cluster) -> usize {
        let topics = self.topics.lock().expect("never poisoned").clone();
        let found = cluster.describe(&topics.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        let lost = topics.iter().zip(found.unwrap_or_default()).find(|((_, uuid), presence)| presence.has_lost(*uuid));
        if let Some(((name, _), _)) = lost {
            self.lost.get_or_init(|| name.clone());
        }
        topics.len()
    }
}
