//! A pipeline as its control topics show it, for one sink. It only reads.

pub mod dead_letters;
mod events;
mod lag;
mod losses;
mod paused;
pub mod status;
#[cfg(test)]
mod test_history;
pub mod wait;
pub mod warehouse;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use lockstep_binlog_capture::Checkpoint;
use lockstep_config::Config;
use lockstep_control::{DdlLog, Entry, SchemaHistory, SinkState};
use lockstep_kafka::{Cluster, Follower, Offsets, Pauses, Record};
use lockstep_table::TableName;
use lockstep_telemetry::Coded;
use lockstep_wire::{Code, Remark, Report, Request, TableId, TableVersion, decode, unix_millis};

use self::events::Events;
pub use self::lag::unloaded;
pub use self::paused::Paused;

pub const SERVICES: [&str; 3] = [
    lockstep_binlog_capture::NAME,
    lockstep_ddl_applier::NAME,
    lockstep_row_writer::NAME,
];

#[derive(Clone, Copy)]
enum Topic {
    Checkpoint,
    State,
    Requests,
    Reports,
}

/// A topic that does not exist yet has no follower.
type Followers = Vec<(Topic, String, Option<Follower>)>;

pub struct View {
    pub cluster: Cluster,
    pub sink: String,
    /// Its ends are those of what is committed.
    pub committed_records: Offsets,
    /// The sink's writers.
    pub group: Offsets,
    pub checkpoint: Checkpoint,
    pub history: SchemaHistory,
    /// The history also has what the sink no longer needs.
    keeps_the_past: bool,
    pub events: Events,
    pub state: SinkState,
    pauses: Pauses,
    pub next_request: i64,
    /// How often a sink has found that it lacks rows.
    pub losses: u64,
    reports: HashMap<String, Report>,
    followers: Followers,
    log: Option<DdlLog>,
}

impl View {
    pub async fn open(config: &Config) -> Result<Self> {
        Self::open_any(config).await?.of_a_pipeline(config)
    }

    /// Does as `open`, and reads the whole DDL topic, which takes longer as the pipeline ages.
    pub async fn open_with_the_past(config: &Config) -> Result<Self> {
        Self::connect(config, true).await?.of_a_pipeline(config)
    }

    /// Does as `open`, and accepts a pipeline that has never run.
    pub async fn open_any(config: &Config) -> Result<Self> {
        Self::connect(config, false).await
    }

    fn of_a_pipeline(self, config: &Config) -> Result<Self> {
        let has_run = self
            .followers
            .iter()
            .any(|(topic, _, follower)| matches!(topic, Topic::Checkpoint) && follower.is_some());
        ensure!(
            has_run,
            "pipeline {} has never run on this Kafka; check name and kafka.brokers",
            &*config.name
        );
        Ok(self)
    }

    async fn connect(config: &Config, keeps_the_past: bool) -> Result<Self> {
        let (cluster, sink) = (
            Cluster::reach(config, "operator")
                .await
                .coded(Code::KafkaUnusable)?,
            config.doris.sink.to_string(),
        );
        let names = &cluster.topics;
        let topics = [
            (Topic::Checkpoint, names.checkpoint()),
            (Topic::State, names.state(&sink)),
            (Topic::Requests, names.requests()),
            (Topic::Reports, names.reports()),
        ];
        let mut view = Self {
            committed_records: Offsets::of_committed_records(&cluster)?,
            group: Offsets::new(&cluster, &names.writer_group(&sink))?,
            checkpoint: Checkpoint::default(),
            history: SchemaHistory::default(),
            keeps_the_past,
            events: Events::default(),
            state: SinkState::default(),
            log: None,
            pauses: Pauses::new(&sink),
            next_request: 0,
            losses: 0,
            reports: HashMap::new(),
            followers: topics.map(|(topic, name)| (topic, name, None)).into(),
            cluster,
            sink,
        };
        view.refresh().await.map(|()| view)
    }

    /// Afterwards it shows all that any service had seen before.
    pub async fn refresh(&mut self) -> Result<()> {
        // Reading can take longer than a report lives, and that must not make a running service
        // look absent.
        let oldest = unix_millis() - Report::LIFETIME.as_millis() as u64;
        let forgotten = self.state.forgotten.clone();
        let mut followers = std::mem::take(&mut self.followers);
        for (topic, name, follower) in followers
            .iter_mut()
            .filter(|(.., follower)| follower.is_none())
        {
            if self.cluster.admin.describe(&[name])?[0]
                .description()
                .is_some()
            {
                *follower = Some(self.open_follower(*topic, name, oldest).await?);
            }
        }
        let mut log = match self.log.take() {
            Some(log) => Some(log),
            None => self.open_log()?,
        };
        let open = followers.iter_mut().filter_map(|(topic, name, follower)| {
            Some(((name.as_str(), 0), (*topic, follower.as_mut()?)))
        });
        let (mut partitions, open): (Vec<_>, Vec<_>) = open.unzip();
        let ddl = self.cluster.topics.ddl();
        if log.is_some() {
            partitions.push((&ddl, 0));
        }
        let ends = self.committed_records.ends(&partitions)?;
        if let Some((log, &end)) = log.as_mut().zip(ends.last()) {
            log.read_to(end, |entry| self.follow_ddl(entry)).await?;
        }
        for (end, (topic, follower)) in ends.into_iter().zip(open) {
            follower
                .read_to(end, |record| self.follow(topic, record))
                .await?;
        }
        if self.state.forgotten != forgotten && !self.keeps_the_past {
            self.history
                .forget(|table| self.state.forgotten.contains(table));
        }
        self.followers = followers;
        self.log = log;
        self.reports
            .retain(|_, report| report.at_ms >= oldest && !report.services.is_empty());
        Ok(())
    }

    /// The sink's state is read at once, because it tells which requests and DDL records need no
    /// reading. `oldest` is the time of the first report that counts.
    async fn open_follower(&mut self, topic: Topic, name: &str, oldest: u64) -> Result<Follower> {
        let place = [(name, 0)];
        match topic {
            Topic::Checkpoint => Follower::start(&self.cluster, name),
            Topic::State => {
                let mut follower = Follower::start(&self.cluster, name)?;
                let end = self.committed_records.ends(&place)?[0];
                let follow = |record| self.state.follow(record);
                follower.read_to(end, follow).await?;
                Ok(follower)
            }
            Topic::Requests => self.state.request_skips.follower(&self.cluster),
            Topic::Reports => {
                let start = self.committed_records.at_time(&place, oldest as i64)?[0];
                Follower::start_at(&self.cluster, name, start)
            }
        }
    }

    /// Gives `None` while there is no DDL topic.
    fn open_log(&self) -> Result<Option<DdlLog>> {
        let topic = self.cluster.topics.ddl();
        if self.cluster.admin.describe(&[&topic])?[0]
            .description()
            .is_none()
        {
            return Ok(None);
        }
        if self.keeps_the_past {
            return DdlLog::whole(&self.cluster).map(Some);
        }
        let (skips, forgotten) = (self.state.skips.clone(), self.state.forgotten.clone());
        DdlLog::without(&self.cluster, skips, forgotten).map(Some)
    }

    fn follow_ddl(&mut self, entry: Entry) {
        self.history.read(&entry);
        for change in entry.record.changes.iter().filter(|_| !self.keeps_the_past) {
            if let Some(table) = self.state.tables.get(&change.table) {
                self.history.condense(change.table, table.whole_at.0);
            }
        }
        self.events.add(entry);
    }

    fn follow(&mut self, topic: Topic, record: Record) -> Result<()> {
        match topic {
            Topic::Checkpoint => self.checkpoint.follow(record)?,
            Topic::State => self.state.follow(record)?,
            Topic::Requests => {
                self.pauses.follow(&record);
                self.next_request = record.offset + 1;
                let is_loss = matches!(
                    record.request(),
                    Some(
                        Request::RowsLost { .. }
                            | Request::Repair { .. }
                            | Request::Rebuild { .. }
                            | Request::Reread { .. }
                    )
                );
                self.losses += u64::from(is_loss);
            }
            // Only a process's report has no key.
            Topic::Reports if !record.key.is_empty() => {}
            Topic::Reports => {
                let report = decode::<Report>(&record.value.unwrap_or_default());
                self.reports
                    .extend(report.map(|report| (report.process.clone(), report)));
            }
        }
        Ok(())
    }

    pub fn captured(&self) -> impl Iterator<Item = &TableName> {
        self.checkpoint.captured().map(|(name, _)| name)
    }

    /// The table that capture publishes under this name.
    pub fn seen(&self, name: &TableName) -> Option<TableVersion> {
        let published = self.checkpoint.table(name)?.published.as_ref()?;
        Some(TableVersion {
            id: published.id,
            version: published.version,
        })
    }

    pub fn id_of(&self, name: &TableName) -> Option<TableId> {
        self.seen(name).map(|seen| seen.id)
    }

    /// For each table, those whose place it has taken in MySQL and has yet to take in the sink.
    pub fn predecessors(&self) -> HashMap<TableId, Vec<TableId>> {
        let mut predecessors = HashMap::<_, Vec<_>>::new();
        for (&id, stored) in self
            .state
            .tables
            .iter()
            .filter(|(_, stored)| stored.writers.topic.is_some())
        {
            for heir in self.history.successions.successors(TableVersion {
                id,
                version: stored.writers.version,
            }) {
                predecessors.entry(heir).or_default().push(id);
            }
        }
        predecessors
    }

    pub fn paused(&self) -> Paused {
        Paused::of(&self.pauses, &self.history, |table| {
            self.state.version(table)
        })
    }

    /// The reports of every sink's processes that are alive.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.reports.values()
    }

    /// The reports of the processes that run the service for this sink. A killed capture or applier
    /// is hidden by its successor.
    pub fn reports_of(&self, service: &str) -> Vec<&Report> {
        let is_ours =
            |report: &&Report| report.sink == self.sink || service == lockstep_binlog_capture::NAME;
        let reports = self
            .reports()
            .filter(is_ours)
            .filter(|report| report.services.iter().any(|name| name == service));
        match service {
            lockstep_row_writer::NAME => reports.collect(),
            _ => reports
                .max_by_key(|report| report.at_ms)
                .into_iter()
                .collect(),
        }
    }

    /// Gives what the services say about a table, also under the former names that the sink has yet
    /// to leave behind.
    pub fn remarks<'a>(&'a self) -> impl Fn(&TableName) -> Vec<&'a Remark> {
        let mut remarks = HashMap::<_, Vec<_>>::new();
        for report in SERVICES
            .into_iter()
            .flat_map(|service| self.reports_of(service))
        {
            for (table, remark) in &report.remarks {
                remarks.entry(table.as_str()).or_default().push(remark);
            }
        }
        move |name| {
            let id = self
                .checkpoint
                .table(name)
                .and_then(|entry| Some(entry.published.as_ref()?.id));
            let former = id.and_then(|id| {
                let names = self.history.table(id)?.names_since(self.state.version(id));
                Some(names.filter(|former| *former != name))
            });
            let names = former.into_iter().flatten().chain([name]);
            names
                .filter_map(|name| remarks.get(name.to_string().as_str()))
                .flatten()
                .copied()
                .collect()
        }
    }
}
