//! The tasks that send a writer's loads, and what the journal has of each table's load.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashMap;
use lockstep_config::Config;
use lockstep_doris::{LazySql, Load, LoadError, Strays};
use lockstep_kafka::Sender;
use lockstep_loads::{Loads, OpenLoad, Origin, Tracked, complete};
use lockstep_table::TableName;
use lockstep_telemetry::failpoint;
use lockstep_wire::{TableId, TableState, Target};
use tokio::task::{self, JoinError, JoinSet};

use crate::inserts::Inserts;
use crate::partitions::Origins;
use crate::reader::Reader;
use crate::table::Table;

/// A load that may have reached Doris.
pub struct Sent {
    pub table: TableId,
    pub name: TableName,
    pub began: Instant,
    pub ended: Instant,
    /// The applier had gone on by the time that it ended.
    pub is_overtaken: bool,
}

pub struct Outcome {
    pub table: TableId,
    pub sent: Option<Sent>,
    pub result: Result<(), LoadError>,
}

pub type Ended = Result<(task::Id, Outcome), JoinError>;

/// A load that is in the journal.
struct Recorded {
    label: String,
    tracked: Tracked,
    origins: Origins,
}

pub struct Attempts {
    strays: Arc<Strays>,
    sql: Arc<LazySql>,
    loads: Arc<Loads>,
    sender: Arc<Sender>,
    /// Each table's latest, until `take_unsettled` finds that the table is done with it.
    recorded: HashMap<TableId, Recorded>,
    tasks: JoinSet<Outcome>,
}

impl Attempts {
    pub fn new(config: &Config, loads: Arc<Loads>, sender: Arc<Sender>) -> Self {
        Self {
            strays: Strays::new(config),
            sql: Arc::new(LazySql::new(&config.doris)),
            loads,
            sender,
            recorded: HashMap::default(),
            tasks: JoinSet::new(),
        }
    }

    pub fn running(&self) -> usize {
        self.tasks.len()
    }

    pub fn has_recorded(&self, table: TableId) -> bool {
        self.recorded.contains_key(&table)
    }

    /// Sends the table's next load, but not after `deadline`. It must follow `take_unsettled`.
    pub fn start(&mut self, table: &mut Table, deadline: Instant, reader: &Reader) {
        let (id, name) = (table.state.table, table.state.name.clone());
        let with_strays = table
            .next_load()
            .filter(|&(target, oldest)| self.strays.are_possible(target, oldest))
            .map(|(target, _)| target.clone());
        let inserts = (table.buffer.next_inserts()).map(|it| (it.clone(), table.state.clone()));
        table.start_attempt(|load, origins| {
            let recorded = self.recorded.entry(id).or_insert_with(|| Recorded {
                label: load.label().into(),
                tracked: Tracked::new(&load, id, name.clone(), origin_of(origins, reader)),
                origins: origins.clone(),
            });
            let attempt = Attempt {
                table: id,
                name,
                tracked: recorded.tracked.clone(),
                with_strays,
                inserts,
                sender: self.sender.clone(),
                deadline,
                strays: self.strays.clone(),
                sql: self.sql.clone(),
                loads: self.loads.clone(),
            };
            self.tasks.spawn(attempt.run(load))
        });
    }

    pub fn try_next_ended(&mut self) -> Option<Ended> {
        self.tasks.try_join_next_with_id()
    }

    pub async fn next_ended(&mut self, limit: Duration) -> Option<Ended> {
        tokio::time::timeout(limit, self.tasks.join_next_with_id())
            .await
            .ok()
            .flatten()
    }

    /// The loads that their tables have dropped while Doris could still commit them. `label_of`
    /// gives the label of the load that a table has now.
    pub fn take_unsettled<'a>(
        &mut self,
        label_of: impl Fn(TableId) -> Option<&'a str>,
    ) -> Vec<(OpenLoad, Origins)> {
        let dropped = self
            .recorded
            .extract_if(|&id, recorded| label_of(id) != Some(&recorded.label));
        let mut unsettled = Vec::new();
        for (_, recorded) in dropped {
            if let Some(load) = self.loads.finish(&recorded.tracked) {
                unsettled.push((load, recorded.origins));
            }
        }
        unsettled
    }
}

fn origin_of(origins: &Origins, reader: &Reader) -> Origin {
    let partitions = origins.iter().map(|&(id, _)| reader.partition(id));
    Origin::Partitions(partitions.map(|it| (it.topic.clone(), it.index)).collect())
}

/// What one task needs.
struct Attempt {
    table: TableId,
    name: TableName,
    tracked: Tracked,
    with_strays: Option<Target>,
    /// Set if the load inserts under a key that MySQL does not enforce.
    inserts: Option<(Inserts, TableState)>,
    sender: Arc<Sender>,
    deadline: Instant,
    strays: Arc<Strays>,
    sql: Arc<LazySql>,
    loads: Arc<Loads>,
}

impl Attempt {
    async fn run(self, load: Load) -> Outcome {
        let mut began = None;
        let result = self.send(load, &mut began).await;
        let sent = began.map(|began| Sent {
            table: self.table,
            name: self.name,
            began,
            ended: Instant::now(),
            is_overtaken: false,
        });
        if sent.is_some() {
            failpoint!("after-load");
        }
        Outcome {
            table: self.table,
            sent,
            result,
        }
    }

    /// Sets `began` if the request leaves.
    async fn send(&self, load: Load, began: &mut Option<Instant>) -> Result<(), LoadError> {
        if let Some((inserts, state)) = &self.inserts {
            inserts.check(&load, state, &self.sql, &self.sender).await?;
        }
        let with_strays = self.with_strays.as_ref();
        let load = complete(load, with_strays, &self.strays, self.sql.get()).await?;
        let proof = async {
            failpoint!("before-load");
            let now = Instant::now();
            ensure!(
                now <= self.deadline,
                "this writer stalled, and may have lost the partition"
            );
            *began = Some(now);
            failpoint!("sending-load");
            Ok(())
        };
        self.loads.send(&load, &self.tracked, proof).await?
    }
}
