//! Makes topics fit for use where the account may, and otherwise tells what an admin must do.
//!
//! Invariant: a dry run sends the requests of a start, so `check` and `plan` meet the same
//! refusals.

mod negotiation;
pub(crate) mod replicas;
pub(crate) mod review;
pub(crate) mod topic_settings;

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lockstep_wire::Topics;
use rdkafka::types::RDKafkaErrorCode::{InvalidReplicationFactor, TopicAlreadyExists};

use self::negotiation::{Answer, request};
use self::replicas::{Census, allowed_replicas};
use self::review::{Deviation, obstacle};
use self::topic_settings::{Demand, Setting};
use crate::admin::refusal::Refusal;
use crate::admin::topic_requests::{Mode, alter_topics, create_topics};
use crate::admin::{Described, Found};
use crate::{
    Admin, Description, MessageLimit, Presence, TIMEOUT, TOPICS_PER_REQUEST, TopicKind, TopicReview,
};

/// How long a broker may take to learn of a new setting.
const SETTLING: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Opened {
    /// There unless the topic has a fault, and sometimes even then.
    pub description: Option<Description>,
    /// Why it cannot be used, with the fix.
    pub fault: Option<String>,
}

/// The number of replicas that was asked for last, and the answer.
pub(crate) type Creation = (usize, Answer);

/// What a process has done about topics so far.
#[derive(Default)]
pub(crate) struct Attempted {
    /// The topics whose settings we have tried to correct.
    opened: Mutex<HashSet<String>>,
    /// The settings whose refusal is in the log.
    conceded: Mutex<HashSet<&'static str>>,
}

pub struct Provisioner<'c> {
    pub(crate) admin: &'c Admin,
    pub(crate) config: &'c lockstep_config::Kafka,
    pub(crate) topics: &'c Topics,
    pub(crate) limit: MessageLimit,
    pub(crate) census: Census,
    pub(crate) attempted: &'c Attempted,
}

impl Provisioner<'_> {
    pub async fn ensure_control(&self, names: &[String], kind: TopicKind) -> Result<()> {
        let wanted: Vec<_> = names.iter().map(|name| (name.as_str(), 1)).collect();
        match self
            .open_topics(&wanted, kind)
            .await?
            .into_iter()
            .find_map(|topic| topic.fault)
        {
            Some(fault) => bail!(fault),
            None => Ok(()),
        }
    }

    /// Takes distinct names, each with its number of partitions in case it must be created.
    pub async fn open_topics(
        &self,
        wanted: &[(&str, usize)],
        kind: TopicKind,
    ) -> Result<Vec<Opened>> {
        let reviews = self
            .provision(
                wanted,
                &Demand::new(kind, self.config, self.limit),
                Mode::Apply,
            )
            .await?;
        Ok(reviews
            .into_iter()
            .map(|review| Opened {
                description: review.description,
                fault: review.fault,
            })
            .collect())
    }

    /// Takes names that are distinct within a kind, each with its number of partitions in case it
    /// must be created.
    pub async fn review(&self, topics: &[(&str, usize, TopicKind)]) -> Result<Vec<TopicReview>> {
        let (ddl, ddl_review) = (self.topics.ddl(), self.provision_ddl(Mode::DryRun).await?);
        let limit = MessageLimit::of(self.config).within(ddl_review.capacity);
        let mut reviews = Vec::new();
        for alike in topics.chunk_by(|one, next| one.2 == next.2 && one.0 != ddl && next.0 != ddl) {
            let (first, _, kind) = alike[0];
            if first == ddl {
                reviews.push(ddl_review.clone());
                continue;
            }
            let wanted: Vec<_> = alike
                .iter()
                .map(|&(name, partitions, _)| (name, partitions))
                .collect();
            reviews.extend(
                self.provision(
                    &wanted,
                    &Demand::new(kind, self.config, limit),
                    Mode::DryRun,
                )
                .await?,
            );
        }
        Ok(reviews)
    }

    /// The name under which creations are tried.
    pub fn trial_topic(&self) -> String {
        self.topics.control("trial")
    }

    pub(crate) async fn replicas(&self) -> RangeInclusive<usize> {
        allowed_replicas(self.config, self.census, self.admin).await
    }

    /// Its capacity is the limit for the other topics.
    pub(crate) async fn provision_ddl(&self, mode: Mode) -> Result<TopicReview> {
        Ok(self
            .provision(
                &[(&self.topics.ddl(), 1)],
                &Demand::of_ddl(self.config),
                mode,
            )
            .await?
            .remove(0))
    }

    /// Reviews are in the order of the topics.
    pub(crate) async fn provision(
        &self,
        topics: &[(&str, usize)],
        demand: &Demand<'_>,
        mode: Mode,
    ) -> Result<Vec<TopicReview>> {
        let mut reviews = Vec::with_capacity(topics.len());
        for group in topics.chunks(TOPICS_PER_REQUEST) {
            reviews.extend(self.provision_at_once(group, demand, mode).await?);
        }
        if mode == Mode::Apply {
            for ((name, _), review) in topics
                .iter()
                .zip(&reviews)
                .filter(|(_, review)| review.fault.is_none())
            {
                self.log_deviations(name, demand.kind, &review.deviations);
            }
        }
        Ok(reviews)
    }

    async fn provision_at_once(
        &self,
        topics: &[(&str, usize)],
        demand: &Demand<'_>,
        mode: Mode,
    ) -> Result<Vec<TopicReview>> {
        let names: Vec<_> = topics.iter().map(|&(name, _)| name).collect();
        let mut presences = self.admin.describe(&names)?;
        let missing = topics
            .iter()
            .zip(&presences)
            .filter(|(_, presence)| matches!(presence, Presence::Missing));
        let mut created = self
            .create(missing.map(|(topic, _)| *topic).collect(), demand, mode)
            .await?;
        if mode == Mode::Apply {
            presences = self.await_created(&names, presences, &mut created).await?;
        }

        let mut reviews = HashMap::new();
        let mut existing = Vec::new();
        for (&name, &presence) in names.iter().zip(&presences) {
            if let Some(fault) = obstacle(name, presence, demand.kind) {
                reviews.insert(name, TopicReview::unusable(presence.description(), fault));
            } else if let Some(description) = presence.description() {
                existing.push((name, description));
            } else {
                let (replicas, answer) = created
                    .get(name)
                    .with_context(|| format!("topic {name} was deleted"))?;
                reviews.insert(
                    name,
                    TopicReview::of_missing(name, demand, *replicas, answer),
                );
            }
        }
        created.retain(|_, (_, answer)| answer.refusal.is_none());
        reviews.extend(self.correct(&existing, &created, demand, mode).await?);
        Ok(names
            .iter()
            .filter_map(|name| reviews.remove(name))
            .collect())
    }

    pub(crate) async fn create<'a>(
        &self,
        mut missing: Vec<(&'a str, usize)>,
        demand: &Demand<'_>,
        mode: Mode,
    ) -> Result<HashMap<&'a str, Creation>> {
        let mut created = HashMap::new();
        if missing.is_empty() {
            return Ok(created);
        }
        for replicas in self.replicas().await.rev() {
            let names: Vec<_> = missing.iter().map(|&(name, _)| name).collect();
            let answers = request(
                &names,
                &demand.settings(replicas),
                mode,
                |names, settings, mode| {
                    let topics: Vec<_> = missing
                        .iter()
                        .copied()
                        .filter(|(name, _)| names.contains(name))
                        .collect();
                    create_topics(&self.admin.client, &topics, replicas, settings, mode)
                },
            )?;
            created.extend(
                names
                    .into_iter()
                    .zip(answers)
                    .map(|(name, answer)| (name, (replicas, answer))),
            );
            // A policy may be the first to refuse the replicas.
            let may_be_too_many =
                |it: &Refusal| it.code == InvalidReplicationFactor || it.may_be_about_a_setting();
            missing.retain(|(name, _)| {
                created[name]
                    .1
                    .refusal
                    .as_ref()
                    .is_some_and(may_be_too_many)
            });
            if missing.is_empty() {
                break;
            }
        }
        Ok(created)
    }

    /// A broker may not yet know a topic that was just created, by us or by another service.
    async fn await_created(
        &self,
        names: &[&str],
        mut presences: Vec<Presence>,
        created: &mut HashMap<&str, Creation>,
    ) -> Result<Vec<Presence>> {
        let started = Instant::now();
        loop {
            let mut awaited = Vec::new();
            for (&name, presence) in names.iter().zip(&presences) {
                let is_made = |(_, answer): &Creation| {
                    answer
                        .refusal
                        .as_ref()
                        .is_none_or(|it| it.code == TopicAlreadyExists)
                };
                if matches!(presence, Presence::Missing) && created.get(name).is_some_and(is_made) {
                    awaited.push(name);
                }
            }
            if awaited.is_empty() || started.elapsed() >= TIMEOUT {
                for (_, (_, answer)) in created
                    .iter_mut()
                    .filter(|(name, _)| awaited.contains(name))
                {
                    answer.refusal = Some(Refusal::new(TopicAlreadyExists, ""));
                }
                return Ok(presences);
            }
            tokio::time::sleep((started.elapsed() / 2).min(POLL)).await;
            presences = self.admin.describe(names)?;
        }
    }

    /// Brings the settings in line, except on the topics that we have just `created` with all that
    /// the broker accepts.
    async fn correct<'a>(
        &self,
        topics: &[(&'a str, Description)],
        created: &HashMap<&str, Creation>,
        demand: &Demand<'_>,
        mode: Mode,
    ) -> Result<Vec<(&'a str, TopicReview)>> {
        let names: Vec<_> = topics.iter().map(|&(name, _)| name).collect();
        // The wait for a broker that lags is paid once for a topic, because some never show what we
        // expect.
        let is_new = |name: &&str| {
            self.attempted
                .opened
                .lock()
                .expect("never poisoned")
                .insert((*name).to_owned())
        };
        let patient: Vec<_> = names
            .iter()
            .copied()
            .filter(|name| mode == Mode::Apply && is_new(name))
            .collect();
        let before = self
            .read_settings(&names, |name, found| {
                found.is_empty() && patient.contains(&name)
            })
            .await?;

        let mut alike: Vec<(Vec<Setting>, Vec<&str>)> = Vec::new();
        for &(name, description) in topics
            .iter()
            .filter(|(name, it)| it.may_alter && !created.contains_key(name))
        {
            let changes =
                demand.changes(description.replicas, &before[name].all, &before[name].own);
            match alike.iter_mut().find(|(others, _)| *others == changes) {
                Some((_, names)) => names.push(name),
                None => alike.push((changes, vec![name])),
            }
        }
        let mut answers = HashMap::new();
        for (changes, names) in alike.into_iter().filter(|(changes, _)| !changes.is_empty()) {
            let answered = request(&names, &changes, mode, |names, settings, mode| {
                alter_topics(&self.admin.client, names, settings, mode)
            })?;
            answers.extend(names.into_iter().zip(answered));
        }

        let mut changes = HashMap::new();
        for (&name, answer) in answers
            .iter()
            .filter(|(_, answer)| answer.refusal.is_none())
        {
            let change = |(key, to): &(&'static str, String)| {
                (*key, before[name].all[*key].clone(), to.clone())
            };
            let changed: Vec<_> = answer
                .terms
                .settings
                .iter()
                .map(change)
                .filter(|(_, from, to)| from != to)
                .collect();
            if !changed.is_empty() {
                changes.insert(name, changed);
            }
        }
        let lags = |name: &str, found: &Found| {
            patient.contains(&name)
                && changes[name]
                    .iter()
                    .any(|(key, _, to)| found.get(*key) != Some(to))
        };
        let changed: Vec<_> = changes
            .keys()
            .copied()
            .filter(|_| mode == Mode::Apply)
            .collect();
        let after = self.read_settings(&changed, lags).await?;

        let mut reviews = Vec::new();
        for &(name, description) in topics {
            let changes = changes.remove(name).unwrap_or_default();
            let mut found = after.get(name).unwrap_or(&before[name]).all.clone();
            if mode == Mode::DryRun {
                found.extend(
                    changes
                        .iter()
                        .map(|(key, _, to)| ((*key).to_owned(), to.clone())),
                );
            }
            let answer = answers
                .get(name)
                .or(created.get(name).map(|(_, answer)| answer));
            reviews.push((
                name,
                TopicReview {
                    changes,
                    ..TopicReview::of_existing(name, description, demand, &found, answer)
                },
            ));
        }
        Ok(reviews)
    }

    /// Reads again, for a while, the settings of each topic for which the broker `lags`.
    async fn read_settings<'a>(
        &self,
        names: &[&'a str],
        lags: impl Fn(&str, &Found) -> bool,
    ) -> Result<HashMap<&'a str, Described>> {
        let (mut all, mut unsettled, started) = (HashMap::new(), names.to_vec(), Instant::now());
        while !unsettled.is_empty() {
            all.extend(
                unsettled
                    .iter()
                    .copied()
                    .zip(self.admin.topic_settings(&unsettled).await?),
            );
            unsettled.retain(|name| started.elapsed() < SETTLING && lags(name, &all[name].all));
            if !unsettled.is_empty() {
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(all)
    }

    /// What the broker refuses is the same for most topics, so it is told once.
    fn log_deviations(&self, topic: &str, kind: TopicKind, deviations: &[Deviation]) {
        let mut unmade = Vec::new();
        for deviation @ Deviation {
            key,
            wanted,
            found,
            refusal,
        } in deviations
        {
            let Some(refusal) = refusal else {
                unmade.push(format!("{key} = {wanted}"));
                continue;
            };
            if self
                .attempted
                .conceded
                .lock()
                .expect("never poisoned")
                .insert(key)
            {
                let found = found.as_deref().unwrap_or_default();
                let message = format!(
                    "topic {topic} has {key} = {found}, because Kafka refuses {wanted} ({refusal})"
                );
                if deviation.is_risky(kind) {
                    tracing::warn!("{message}");
                } else {
                    tracing::info!("{message}");
                }
            }
        }
        if !unmade.is_empty() {
            tracing::warn!(
                "topic {topic} should have {}; set that, or grant AlterConfigs",
                unmade.join(", ")
            );
        }
    }
}
