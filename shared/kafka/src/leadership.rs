//! Which process has a role that only one may have.
//!
//! Invariant: a process claims a role once, before it fences its predecessor, and the latest claim
//! wins. Kafka's fencing alone cannot tell: it also hits a transaction that timed out, and a
//! replaced process that starts over would fence its successor in turn.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, ensure};
use lockstep_telemetry::Fatal;
use lockstep_wire::{Code, Request};

use crate::{Cluster, Follower, Offsets, Record, Sender};

pub static PROCESS: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

/// For each role, where the requests topic ended before this process first claimed it.
static BEFORE_CLAIM: Mutex<BTreeMap<String, i64>> = Mutex::new(BTreeMap::new());

fn before_first_claim(cluster: &Cluster, role: &str) -> Result<i64> {
    let mut known = BEFORE_CLAIM.lock().expect("never poisoned");
    if let Some(&end) = known.get(role) {
        return Ok(end);
    }
    let topic = cluster.topics.requests();
    let end = Offsets::of_committed_records(cluster)?.ends(&[(&topic, 0)])?[0];
    known.insert(role.into(), end);
    Ok(end)
}

pub struct Leadership {
    pub(crate) role: String,
    /// The offset of this process's claim.
    since: Option<i64>,
}

impl Leadership {
    /// Fails if this process had the role and was replaced.
    pub async fn claim(cluster: &Cluster, role: &str) -> Result<Self> {
        let mut leadership = Self {
            role: cluster.topics.control(role),
            since: None,
        };
        let topic = cluster.topics.requests();
        let before_claim = before_first_claim(cluster, &leadership.role)?;
        let mut requests = Follower::after(cluster, &topic, before_claim)?;
        requests
            .catch_up(|record| leadership.follow(&record))
            .await?;
        if leadership.since.is_none() {
            let claim = Request::Claim {
                role: leadership.role.clone(),
                process: PROCESS.clone(),
            };
            Sender::new(cluster).request(&claim).await?;
        }
        while leadership.since.is_none() {
            leadership.follow(&requests.next().await?)?;
        }
        Ok(leadership)
    }

    fn follow(&mut self, record: &Record) -> Result<()> {
        if self.claimant(record).as_ref() == Some(&PROCESS) {
            self.since = Some(record.offset);
        }
        self.check(record)
    }

    /// Fails if this record of the requests topic is a successor's claim.
    pub fn check(&self, record: &Record) -> Result<()> {
        let is_later = self.since.is_some_and(|since| record.offset > since);
        ensure!(
            !is_later
                || self
                    .claimant(record)
                    .is_none_or(|process| process == *PROCESS),
            Fatal::new(
                Code::TakenOver,
                format!(
                    "another instance has taken over as {}; run only one",
                    self.role
                )
            )
        );
        Ok(())
    }

    fn claimant(&self, record: &Record) -> Option<String> {
        match record.request()? {
            Request::Claim { role, process } if role == self.role => Some(process),
            _ => None,
        }
    }
}
