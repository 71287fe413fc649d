//! The writer's loop, which passes rows from the reader to the loader, and offsets back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_config::Config;
use lockstep_control::{RequestSkips, StateRecord};
use lockstep_doris::Frontend;
use lockstep_kafka::{Cluster, Record, Sender};
use lockstep_loads::Loads;
use lockstep_telemetry::Expiry;
use lockstep_telemetry::metrics::{WRITER_FAILURES, WRITER_ROWS};
use lockstep_wire::{Request, Row, TableId};
use prefetch_index::prefetch_index;
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

use crate::attempts::Ended;
use crate::bad_records::BadRecords;
use crate::handover::Handover;
use crate::idle::{self, IdlePause};
use crate::late_loads::LateLoads;
use crate::loader::Loader;
use crate::partitions::{Hold, Mark, Origins, Partition, PartitionId};
use crate::reader::Reader;
use crate::settling::Settling;
use crate::table::Admission;

const BUSY_POLL: Duration = Duration::from_millis(5);
const IDLE_POLL: Duration = Duration::from_millis(50);
const ROWS_PER_STEP: usize = 4096;
const CACHE_LINE: usize = 64;
const PREFETCHED_BYTES: usize = 2048;
/// A pause throws away prefetched rows, so a full table first waits this long for its load.
const PATIENCE: Duration = Duration::from_millis(250);
/// The wait is longer while no other table has rows, because it then most likely holds up none.
const LONE_PATIENCE: Duration = Duration::from_secs(1);
const BUSY_COMMIT: Duration = Duration::from_millis(20);
/// Only aborted records move a partition that gives no rows.
const IDLE_COMMIT: Duration = Duration::from_secs(1);
/// An outage gives an error for each attempt to connect.
const WARN_EVERY: Duration = Duration::from_secs(10);
/// Leaves time to commit and to leave the group before the process's own limit.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);

pub struct Writer<'a> {
    cluster: &'a Cluster,
    // Dropped first, so that no load goes on after we have left the group.
    loader: Loader,
    settling: Settling,
    reader: Reader,
    sender: Arc<Sender>,
    bad_records: BadRecords,
    late_loads: LateLoads,
    handover: Option<Handover>,
    series: Expiry,
    idle_pause: Option<IdlePause>,
    pub request_skips: RequestSkips,
    topics_changed: bool,
    /// Whether an offset may have become safe since the last commit.
    progressed: bool,
    last_commit: Instant,
    last_warning: Option<Instant>,
}

impl<'a> Writer<'a> {
    pub fn new(config: &Config, cluster: &'a Cluster, frontend: Frontend) -> Result<Self> {
        let loads = Arc::new(Loads::open(
            cluster,
            &config.doris.sink,
            Arc::new(frontend),
        )?);
        let sender = Arc::new(Sender::new(cluster));
        Ok(Self {
            cluster,
            loader: Loader::new(config, loads.clone(), sender.clone()),
            settling: Settling::new(loads),
            reader: Reader::join(cluster, &config.doris.sink)?,
            bad_records: BadRecords::new(&config.doris.sink, sender.clone()),
            sender,
            late_loads: LateLoads::default(),
            handover: None,
            series: Expiry::of(&[&WRITER_ROWS, &WRITER_FAILURES]),
            idle_pause: None,
            request_skips: RequestSkips::default(),
            topics_changed: false,
            progressed: false,
            last_commit: Instant::now(),
            last_warning: None,
        })
    }

    /// Takes in a record of the state topic.
    pub fn learn(&mut self, record: &Record) -> Result<()> {
        match StateRecord::read(record)? {
            Some(StateRecord::Table(table)) => {
                self.topics_changed |= self.loader.learn(table.writers)?;
            }
            Some(StateRecord::Forgotten(range)) => {
                self.topics_changed |= self.loader.forget(range)?;
            }
            Some(StateRecord::RequestSkips(skips)) => self.request_skips = skips,
            _ => return Ok(()),
        }
        self.progressed = true;
        Ok(())
    }

    /// Takes in a record of the requests topic.
    pub fn follow_pauses(&mut self, record: &Record) {
        self.loader.pauses.follow(record);
    }

    pub async fn step(&mut self) -> Result<()> {
        if self.reader.group.may_subscribe() && std::mem::take(&mut self.topics_changed) {
            self.reader.group.subscribe(self.loader.topics())?;
        }
        match &mut self.idle_pause {
            Some(idle_pause) => idle_pause.step(&mut self.reader)?,
            None if self.reader.group.topics.len() >= idle::FROM_TOPICS => {
                self.idle_pause = Some(IdlePause::start(self.cluster)?)
            }
            None => {}
        }
        self.poll().await?;
        if let Some(error) = self.reader.group.listen() {
            self.note(error)?;
        }
        self.follow_rebalances()?;
        self.run_loads(Loader::due)?;
        self.late_loads.repair(&self.sender).await;
        self.series.tend(|| self.loader.names());
        self.reader.release_where(|partition, hold| match hold {
            Hold::Row(row) => {
                matches!(
                    self.loader.admission(*row),
                    Admission::Load | Admission::Discard | Admission::LeaveOut
                )
            }
            Hold::Unreadable { .. } => self.loader.is_below_a_watermark(partition, partition.next),
            Hold::Leaving => false,
        })?;
        if self.last_commit.elapsed()
            >= if self.progressed {
                BUSY_COMMIT
            } else {
                IDLE_COMMIT
            }
        {
            self.reader.skip_markers()?;
            self.commit()?;
        }
        Ok(())
    }

    /// Loads what is buffered, unless its table is failing or Doris is too slow, and commits.
    pub async fn drain(&mut self) -> Result<()> {
        let started = Instant::now();
        self.run_loads(Loader::due_at_the_end)?;
        while self.loader.is_loading() && started.elapsed() < DRAIN_LIMIT {
            self.wait_for_a_load(PATIENCE).await?;
            self.run_loads(Loader::due_at_the_end)?;
        }
        if self.loader.has_rows() {
            tracing::warn!(
                "Doris has not taken all buffered rows; they stay in Kafka for the next writer"
            );
        }
        self.commit()
    }

    /// Comes before the writer is dropped, also after an error.
    pub async fn leave(&mut self, has_drained: bool) {
        if !has_drained && let Err(error) = self.await_loads().await {
            tracing::warn!("running loads were not awaited: {error:#}");
        }
        self.late_loads.repair(&self.sender).await;
    }

    async fn await_loads(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.loader.is_loading() && started.elapsed() < DRAIN_LIMIT {
            self.wait_for_a_load(PATIENCE).await?;
        }
        self.commit()
    }

    /// Never waits, so the partitions that stay keep flowing.
    fn follow_rebalances(&mut self) -> Result<()> {
        if self.handover.is_none() {
            let mut assigned = Origins::new();
            let leaving = self.reader.follow_rebalances(&mut assigned)?;
            self.settling.take_over(assigned);
            self.handover = leaving.map(Handover::begin);
        }
        let Some(handover) = self.handover.take() else {
            return Ok(());
        };
        if !handover.prepare(&mut self.loader, &mut self.reader)? {
            self.handover = Some(handover);
            return Ok(());
        }
        self.commit()?;
        handover.finish(&mut self.loader, &mut self.reader)
    }

    async fn poll(&mut self) -> Result<()> {
        let consumer = self.reader.consumer();
        let is_busy = self.loader.has_rows()
            || self.reader.has_holds()
            || self.settling.is_busy()
            || self.progressed;
        let mut wait = if is_busy { BUSY_POLL } else { IDLE_POLL };
        for _ in 0..ROWS_PER_STEP {
            match consumer.poll(std::mem::take(&mut wait)) {
                None => break,
                Some(Ok(message)) => {
                    if let Some(partition) =
                        self.reader.flowing(message.topic(), message.partition())
                    {
                        self.take(partition, &message).await?;
                    }
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    self.report_lost_rows().await?
                }
                Some(Err(error)) => self.note(error)?,
            }
        }
        Ok(())
    }

    fn note(&mut self, error: KafkaError) -> Result<()> {
        if let KafkaError::MessageConsumptionFatal(_) = error {
            return Err(error.into());
        }
        if self
            .last_warning
            .is_none_or(|last| last.elapsed() >= WARN_EVERY)
        {
            tracing::warn!("reading rows: {error}");
            self.last_warning = Some(Instant::now());
        }
        Ok(())
    }

    async fn take(&mut self, id: PartitionId, message: &BorrowedMessage<'_>) -> Result<()> {
        let (offset, payload) = (message.offset(), message.payload().unwrap_or_default());
        // Another thread has unpacked the records, one behind the other, so the next is not in this
        // core's cache.
        let next =
            payload.len()..payload.len() + (payload.len() + 2 * CACHE_LINE).min(PREFETCHED_BYTES);
        for at in next.step_by(CACHE_LINE) {
            prefetch_index(payload, at);
        }
        let row = match Row::read(payload) {
            Ok(row) => row,
            Err(error) => return self.take_unreadable(id, message, &error.into()).await,
        };
        let mark = Mark {
            table: row.table,
            version: row.version,
            sequence: row.sequence,
        };
        let mut admission = self.loader.admission(mark);
        if admission == Admission::AwaitRoom {
            let next = self.reader.partition(id).next;
            self.make_room(mark).await?;
            // A refused load has sent this partition back, and the row will come again.
            if self.reader.partition(id).next != next {
                return Ok(());
            }
            admission = self.loader.admission(mark);
        }
        match admission {
            Admission::Discard => self.progressed = true,
            Admission::Load => {
                if let Err(error) = self.loader.push(&row, id, offset) {
                    return self.take_unreadable(id, message, &error).await;
                }
            }
            Admission::LeaveOut => {
                self.progressed = true;
                self.bad_records
                    .leave_out(&mut self.loader, &row, message)
                    .await?;
            }
            Admission::AwaitVersion | Admission::AwaitRoom | Admission::AwaitResume => {
                let poison_row = self
                    .loader
                    .table(row.table)
                    .and_then(|table| table.poison_row.as_mut());
                if let Some(poison_row) =
                    poison_row.filter(|poison_row| poison_row.sequence == row.sequence)
                {
                    poison_row.look_ahead(self.cluster, row.table, message)?;
                }
                self.loader.hurry(row.table);
                self.progressed = true;
                return self.reader.hold(id, offset, Hold::Row(mark));
            }
        }
        self.reader.advance(id, offset + 1);
        Ok(())
    }

    async fn take_unreadable(
        &mut self,
        id: PartitionId,
        message: &BorrowedMessage<'_>,
        error: &anyhow::Error,
    ) -> Result<()> {
        self.progressed = true;
        self.bad_records
            .take_unreadable(&mut self.loader, &mut self.reader, id, message, error)
            .await
    }

    async fn make_room(&mut self, row: Mark) -> Result<()> {
        let asked = Instant::now();
        loop {
            self.loader.hurry(row.table);
            self.run_loads(Loader::due)?;
            let patience = if self.loader.busy_tables() > 1 {
                PATIENCE
            } else {
                LONE_PATIENCE
            };
            let left = self
                .loader
                .waiting_since(row.table, asked)
                .and_then(|since| patience.checked_sub(since.elapsed()));
            match left {
                Some(left) if self.loader.admission(row) == Admission::AwaitRoom => {
                    self.wait_for_a_load(left).await?
                }
                _ => return Ok(()),
            }
        }
    }

    fn run_loads(&mut self, choose: fn(&mut Loader) -> Vec<TableId>) -> Result<()> {
        while let Some(ended) = self.loader.attempts.try_next_ended() {
            self.end_attempt(ended)?;
        }
        self.settle_dropped_loads();
        self.progressed |= self.settling.step(&self.reader)?;
        let mut due = choose(&mut self.loader);
        if !due.is_empty() && self.settling.is_busy() {
            let pinned = self.settling.pinned();
            due.retain(|&table| !self.loader.has_rows_from(table, |id| pinned.contains(&id)));
        }
        if !due.is_empty() && self.reader.group.may_send_until().is_none() {
            self.commit()?;
        }
        // A writer that was frozen may have lost its partitions, and must not load behind their new
        // owner.
        if let Some(deadline) = self.reader.group.may_send_until() {
            self.loader.start(due, deadline, &self.reader);
        }
        Ok(())
    }

    async fn wait_for_a_load(&mut self, limit: Duration) -> Result<()> {
        self.loader
            .attempts
            .next_ended(limit)
            .await
            .map_or(Ok(()), |ended| self.end_attempt(ended))
    }

    fn end_attempt(&mut self, ended: Ended) -> Result<()> {
        self.progressed = true;
        let (dropped, sent) = self.loader.end(ended)?;
        if let Some(sent) = sent {
            let was_member = self.reader.group.was_member_at(sent.ended);
            self.late_loads.note(sent, was_member);
        }
        self.reader.rewind(dropped)
    }

    fn settle_dropped_loads(&mut self) {
        for (load, origins) in self.loader.take_unsettled() {
            self.settling.settle(load, origins);
        }
    }

    fn commit(&mut self) -> Result<()> {
        self.last_commit = Instant::now();
        self.settle_dropped_loads();
        let mut unloaded = self.loader.origins();
        unloaded.extend(self.settling.pins());
        self.progressed &= !self.reader.commit(unloaded, self.settling.needs_proof())?;
        Ok(())
    }

    /// Some partition no longer has the offset that we need. Its tables are read again from MySQL.
    async fn report_lost_rows(&mut self) -> Result<()> {
        let expired = self.reader.find_expired(self.cluster)?;
        let is_lost = |partition: &Partition, start| {
            start < partition.next || !self.loader.needs_nothing_before(partition, start)
        };
        let lost = expired
            .iter()
            .map(|&(id, start)| (self.reader.partition(id), start));
        let lost = lost
            .filter(|&(partition, start)| is_lost(partition, start))
            .map(|(partition, _)| partition.topic.clone());
        for topic in lost.collect::<BTreeSet<_>>() {
            tracing::warn!(
                topic,
                "rows left the topic before they were loaded, so a snapshot follows; if they expired, raise kafka.retention"
            );
            self.sender.request(&Request::RowsLost { topic }).await?;
        }
        self.reader.restart(expired)
    }
}
