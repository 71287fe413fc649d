//! The writer's loop: take rows, start loads, commit offsets.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_config::Config;
use lockstep_doris::{Frontend, LoadError};
use lockstep_kafka::{Cluster, Offsets, Record, Requests};
use lockstep_telemetry::Parked;
use lockstep_wire::{Row, SchemaVersion, Sequence, SnapshotRequest, TableId, TableState};
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::task::{self, JoinError, JoinSet};

use crate::NAME;
use crate::group::{Group, Rebalance};
use crate::partitions::{Hold, PartitionId, Partitions};
use crate::table::{Admission, Origins, Table};

const BUSY_POLL: Duration = Duration::from_millis(5);
const IDLE_POLL: Duration = Duration::from_millis(50);
const ROWS_PER_STEP: usize = 4096;
/// A pause throws away prefetched rows, so a full table first waits this long for its load.
const PATIENCE: Duration = Duration::from_millis(250);
const BUSY_COMMIT: Duration = Duration::from_millis(20);
/// Only aborted records move a partition that gives no rows.
const IDLE_COMMIT: Duration = Duration::from_secs(1);

type Attempt = (TableId, Result<(), LoadError>);

pub struct Writer<'a> {
    settings: &'a lockstep_config::Writer,
    cluster: &'a Cluster,
    frontend: Arc<Frontend>,
    group: Group,
    partitions: Partitions,
    held: HashSet<PartitionId>,
    tables: HashMap<TableId, Table>,
    /// The tables that have buffered rows.
    active: HashSet<TableId>,
    buffered_bytes: usize,
    attempts: JoinSet<Attempt>,
    topics_changed: bool,
    /// Whether an offset may have become safe since the last commit.
    progressed: bool,
    last_commit: Instant,
}

impl<'a> Writer<'a> {
    pub fn new(config: &'a Config, cluster: &'a Cluster, frontend: Frontend) -> Result<Self> {
        Ok(Self {
            settings: &config.writer,
            cluster,
            frontend: Arc::new(frontend),
            group: Group::join(cluster, &cluster.topics.writer_group(&config.doris.sink))?,
            partitions: Partitions::default(),
            held: HashSet::new(),
            tables: HashMap::new(),
            active: HashSet::new(),
            buffered_bytes: 0,
            attempts: JoinSet::new(),
            topics_changed: false,
            progressed: false,
            last_commit: Instant::now(),
        })
    }

    /// Takes in a record of the state topic.
    pub fn learn(&mut self, record: &Record) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Published {
            writers: TableState,
        }
        let Some(value) = &record.value else { return Ok(()) };
        let state = lockstep_wire::decode::<Published>(value)?.writers;
        let known = self.tables.get_mut(&state.table);
        self.topics_changed |= known.as_ref().and_then(|table| table.state.topic.as_ref()) != state.topic.as_ref();
        self.progressed = true;
        match known {
            Some(table) => table.update(state)?,
            None => drop(self.tables.insert(state.table, Table::new(state)?)),
        }
        Ok(())
    }

    pub async fn step(&mut self) -> Result<()> {
        if std::mem::take(&mut self.topics_changed) {
            self.group.subscribe(self.tables.values().filter_map(|table| table.state.topic.clone()).collect())?;
        }
        self.poll().await?;
        self.follow_rebalances()?;
        self.run_loads()?;
        self.release_holds()?;
        if self.last_commit.elapsed() >= if self.progressed { BUSY_COMMIT } else { IDLE_COMMIT } {
            self.skip_markers()?;
            self.commit()?;
        }
        Ok(())
    }

    /// Loads what is buffered, unless its table is failing, and commits.
    pub async fn drain(mut self) -> Result<()> {
        loop {
            self.tables.values_mut().for_each(Table::hurry);
            self.run_loads()?;
            if self.attempts.is_empty() {
                return self.commit();
            }
            self.wait_for_a_load(PATIENCE).await?;
        }
    }

    async fn poll(&mut self) -> Result<()> {
        let consumer = self.group.consumer.clone();
        let mut wait =
            if self.active.is_empty() && self.held.is_empty() && !self.progressed { IDLE_POLL } else { BUSY_POLL };
        for _ in 0..ROWS_PER_STEP {
            match consumer.poll(std::mem::take(&mut wait)) {
                None => break,
                Some(Ok(message)) => {
                    if let Some(partition) = self.partitions.find(message.topic(), message.partition()) {
                        self.take(partition, message.offset(), message.payload().unwrap_or_default()).await?;
                    }
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    self.report_lost_rows().await?
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
                Some(Err(error)) => tracing::warn!("reading rows: {error}"),
            }
        }
        Ok(())
    }

    async fn take(&mut self, id: PartitionId, offset: i64, envelope: &[u8]) -> Result<()> {
        if self.held.contains(&id) {
            return Ok(());
        }
        let row = match Row::read(envelope) {
            Ok(row) => row,
            Err(error) => return self.hold_unreadable(id, offset, &error.into()),
        };
        let mut admission = self.admission(row.table, row.version, row.sequence);
        if admission == Admission::AwaitRoom {
            let rewinds = self.partitions.owned[&id].next;
            self.make_room(&row).await?;
            // A refused load has sent this partition back, and the row will come again.
            if self.partitions.owned[&id].next != rewinds {
                return Ok(());
            }
            admission = self.admission(row.table, row.version, row.sequence);
        }
        match (admission, self.tables.get_mut(&row.table)) {
            (Admission::Discard, _) => self.progressed = true,
            (Admission::Load, Some(table)) => {
                if table.is_idle() {
                    self.active.insert(row.table);
                }
                match table.push(&row, id, offset, self.settings.interval) {
                    Ok(bytes) => self.buffered_bytes += bytes,
                    Err(error) => return self.hold_unreadable(id, offset, &error),
                }
            }
            (_, table) => {
                table.into_iter().for_each(Table::hurry);
                return self.hold(
                    id,
                    offset,
                    Hold::Row { table: row.table, version: row.version, sequence: row.sequence },
                );
            }
        }
        self.partitions.owned.entry(id).and_modify(|partition| partition.next = offset + 1);
        Ok(())
    }

    fn is_crowded(&self) -> bool {
        self.buffered_bytes >= self.settings.buffer_size.bytes()
    }

    fn admission(&self, table: TableId, version: SchemaVersion, sequence: Sequence) -> Admission {
        let admit =
            |table: &Table| table.admission(version, sequence, self.settings.batch_size.bytes(), self.is_crowded());
        self.tables.get(&table).map_or(Admission::AwaitVersion, admit)
    }

    async fn make_room(&mut self, row: &Row<'_>) -> Result<()> {
        let asked = Instant::now();
        loop {
            self.tables.entry(row.table).and_modify(Table::hurry);
            self.run_loads()?;
            let table = &self.tables[&row.table];
            let waited = table.loading_since().map_or(asked, |since| since.min(asked)).elapsed();
            let full = self.admission(row.table, row.version, row.sequence) == Admission::AwaitRoom;
            if !full || table.is_failing() || self.attempts.is_empty() || waited >= PATIENCE {
                return Ok(());
            }
            self.wait_for_a_load(PATIENCE - waited).await?;
        }
    }

    fn hold(&mut self, id: PartitionId, offset: i64, hold: Hold) -> Result<()> {
        let Some(partition) = self.partitions.owned.get_mut(&id) else { return Ok(()) };
        (partition.next, partition.hold) = (offset, Some(hold));
        self.held.insert(id);
        self.progressed = true;
        self.group.pause(partition)
    }

    fn hold_unreadable(&mut self, id: PartitionId, offset: i64, error: &anyhow::Error) -> Result<()> {
        let partition = &self.partitions.owned[&id];
        let user = self.tables.values().find(|table| table.state.topic.as_ref() == Some(&partition.topic));
        let name = user.map_or_else(|| partition.topic.clone(), |table| table.state.name.to_string());
        let reason = format!(
            "{} partition {} offset {offset}: {error:#}. To skip it, stop the writers and move their group's offset",
            partition.topic, partition.index
        );
        let mut parked = None;
        Parked::set(&mut parked, NAME, &name, reason);
        self.hold(id, offset, Hold::Unreadable { _parked: parked })
    }

    fn release_holds(&mut self) -> Result<()> {
        let is_free = |id: &PartitionId| match self.partitions.owned[id].hold {
            Some(Hold::Row { table, version, sequence }) => {
                matches!(self.admission(table, version, sequence), Admission::Load | Admission::Discard)
            }
            Some(Hold::Unreadable { .. }) | None => false,
        };
        let free: Vec<_> = self.held.iter().copied().filter(is_free).collect();
        free.into_iter().try_for_each(|id| self.release(id))
    }

    fn release(&mut self, id: PartitionId) -> Result<()> {
        match self.partitions.owned.get_mut(&id) {
            Some(partition) if self.held.remove(&id) => {
                partition.hold = None;
                self.group.resume(partition)
            }
            _ => Ok(()),
        }
    }

    fn run_loads(&mut self) -> Result<()> {
        while let Some(ended) = self.attempts.try_join_next_with_id() {
            self.end_attempt(ended)?;
        }
        self.active.retain(|id| !self.tables[id].is_idle());
        self.buffered_bytes = self.active.iter().map(|id| self.tables[id].buffered_bytes()).sum();

        let now = Instant::now();
        let crowded = self.is_crowded();
        let due = |&id: &TableId| {
            let table = &self.tables[&id];
            table.due().filter(|&due| due <= now || (crowded && !table.is_failing())).map(|due| (due, id))
        };
        let due: BTreeSet<_> = self.active.iter().filter_map(due).collect();
        if !due.is_empty() && !self.group.is_confirmed() {
            self.commit()?;
        }
        // A writer that was frozen may have lost its partitions, and must not load behind their new owner.
        let slots = if self.group.is_confirmed() { self.settings.concurrent_loads.get() } else { 0 };
        for (_, id) in due.into_iter().take(slots.saturating_sub(self.attempts.len())) {
            let frontend = self.frontend.clone();
            let spawn =
                |load: lockstep_doris::Load| self.attempts.spawn(async move { (id, load.send(&frontend).await) });
            self.tables.get_mut(&id).expect("active tables are known").start_attempt(spawn);
        }
        Ok(())
    }

    async fn wait_for_a_load(&mut self, limit: Duration) -> Result<()> {
        match tokio::time::timeout(limit, self.attempts.join_next_with_id()).await {
            Ok(Some(ended)) => self.end_attempt(ended),
            _ => Ok(()),
        }
    }

    fn end_attempt(&mut self, ended: Result<(task::Id, Attempt), JoinError>) -> Result<()> {
        let (task, (table, result)) = match ended {
            Err(error) if error.is_cancelled() => return Ok(()),
            other => other?,
        };
        self.progressed = true;
        let origins = self.tables.get_mut(&table).map(|table| table.end_attempt(task, result));
        self.rewind(origins.unwrap_or_default())
    }

    /// Reads dropped rows again.
    fn rewind(&mut self, origins: Origins) -> Result<()> {
        for (id, offset) in origins {
            if let Some(partition) = self.partitions.owned.get_mut(&id).filter(|partition| offset < partition.next) {
                partition.next = offset;
                self.group.seek(partition)?;
                self.release(id)?;
            }
        }
        Ok(())
    }

    fn follow_rebalances(&mut self) -> Result<()> {
        while let Ok(rebalance) = self.group.rebalances.try_recv() {
            match rebalance? {
                Rebalance::Assigned(places) => {
                    places.into_iter().for_each(|(topic, index, offset)| self.partitions.assign(topic, index, offset));
                }
                Rebalance::Revoked(places) => {
                    places.iter().for_each(|(topic, index, _)| self.partitions.revoke(topic, *index));
                    self.held.retain(|id| self.partitions.owned.contains_key(id));
                    let topics: HashSet<_> = places.iter().map(|(topic, ..)| topic).collect();
                    let mut dropped = Vec::new();
                    for table in self.tables.values_mut() {
                        if table.origins().any(|(id, _)| !self.partitions.owned.contains_key(&id)) {
                            dropped.extend(table.abandon());
                        }
                        if table.state.topic.as_ref().is_some_and(|topic| topics.contains(topic)) {
                            table.unpark();
                        }
                    }
                    self.rewind(dropped)?;
                }
            }
        }
        Ok(())
    }

    /// Only between polls does the consumer's position stand behind rows that were all taken.
    fn skip_markers(&mut self) -> Result<()> {
        for (topic, index, position) in self.group.positions()? {
            let id = self.partitions.find(&topic, index).filter(|id| !self.held.contains(id));
            if let Some(partition) = id.and_then(|id| self.partitions.owned.get_mut(&id)) {
                partition.next = partition.next.max(position);
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.last_commit = Instant::now();
        let mut safe = self.partitions.safe_offsets(self.active.iter().flat_map(|id| self.tables[id].origins()));
        // Any commit proves membership, so one is sent when a load may need the proof.
        let proof = safe.keys().next().copied().filter(|_| !self.active.is_empty() && !self.group.is_confirmed());
        safe.retain(|id, offset| *offset > self.partitions.owned[id].committed || Some(*id) == proof);
        let place = |(id, &offset)| (self.partitions.owned[id].topic.clone(), self.partitions.owned[id].index, offset);
        if safe.is_empty() || self.group.commit(&safe.iter().map(place).collect::<Vec<_>>())? {
            self.progressed = false;
            for (id, offset) in safe {
                self.partitions.owned.entry(id).and_modify(|partition| partition.committed = offset);
            }
        }
        Ok(())
    }

    /// Some partition no longer has the offset that we need. Its tables are read again from MySQL.
    async fn report_lost_rows(&mut self) -> Result<()> {
        let offsets = Offsets::new(self.cluster, &self.cluster.topics.control("reader"))?;
        let (ids, asked): (Vec<_>, Vec<_>) = self
            .partitions
            .owned
            .iter()
            .map(|(&id, partition)| (id, (partition.topic.as_str(), partition.index)))
            .unzip();
        let bounds = offsets.starts(&asked)?.into_iter().zip(offsets.ends(&asked)?);
        for (id, (start, end)) in ids.into_iter().zip(bounds) {
            let partition = self.partitions.owned.get_mut(&id).expect("listed above");
            if (start..=end).contains(&partition.next) {
                continue;
            }
            let topic = partition.topic.clone();
            tracing::warn!(topic, "rows expired before they were loaded, so a snapshot follows; raise kafka.retention");
            let users = self.tables.values().filter(|table| table.state.topic.as_ref() == Some(&topic));
            let tables = users.map(|table| table.state.table).collect();
            Requests::new(self.cluster).send(&SnapshotRequest::RowsLost { topic, tables }).await?;
            (partition.next, partition.committed, partition.hold) = (start, -1, None);
            self.held.remove(&id);
            self.group.restart(partition)?;
        }
        Ok(())
    }
}
