//! Loads a table's rows from Kafka again, beside the writers.
//!
//! Invariant: a replay leaves no row that MySQL has deleted. Sequences keep old rows from
//! overwriting newer ones, but Doris forgets deletes. So once the rows are in, the deletes that
//! were published meanwhile are loaded again too. A later delete reaches Doris after every replayed
//! row. Progress is stored before each load, so a crash repeats one.
//!
//! The table's DDL runs between two loads, and each load has the columns of its moment.

mod load;
mod origin;
mod projection;
mod shortfall;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_config::Policy;
use lockstep_control::{Replay, Route, Schema, Stage, TableProgress, route, spans, topic_end};
use lockstep_kafka::{Expired, Offsets, SpanReader};
use lockstep_table::TableName;
use lockstep_telemetry::{Backoff, Note, Parked};
use lockstep_wire::{Action, Remark, Request, SchemaVersion, TableId};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, block_in_place};
use tokio_util::sync::CancellationToken as Latch;

use self::load::BatchLoader;
use self::shortfall::{Found, shortfall, under_another_key};
use crate::NAME;
use crate::execute::patience::Patience;
use crate::execute::sending::Sending;
use crate::execute::step::execute;
use crate::model::error::ApplyError;
use crate::model::selection::{Selection, any_row};
use crate::model::tables::DorisTable;
use crate::observe::tables::difference;
use crate::plan::context::PlanContext;
use crate::plan::new_tables::create;
use crate::sink::Sink;
use crate::sink::pause::{is_paused, until_resumed};
use crate::state::record::Stored;

/// Each holds a batch in memory.
const TABLES_AT_ONCE: usize = 4;

pub struct Replays {
    sink: Arc<Sink>,
    offsets: Arc<Offsets>,
    slots: Arc<Semaphore>,
    /// A replay must run to its end, so a table's next one waits.
    latest: HashMap<TableId, Latch>,
    pub running: JoinSet<Result<()>>,
}

impl Replays {
    pub fn new(sink: Arc<Sink>) -> Result<Self> {
        let offsets = Arc::new(Offsets::of_committed_records(&sink.cluster)?);
        let slots = Arc::new(Semaphore::new(TABLES_AT_ONCE));
        Ok(Self {
            sink,
            offsets,
            slots,
            latest: HashMap::new(),
            running: JoinSet::new(),
        })
    }

    /// Starts or resumes the replay that the request at this offset asks for, unless it is over.
    pub fn start(&mut self, request: i64, table: TableId, since_ms: Option<i64>) {
        let stored = self.sink.store.get(table);
        let Some(Stored { writers, .. }) = stored.filter(|it| !it.has_replayed(request)) else {
            return;
        };
        let (sink, offsets, name) = (self.sink.clone(), self.offsets.clone(), writers.name);
        let (slots, done) = (self.slots.clone(), Latch::new());
        self.latest.retain(|_, latest| !latest.is_cancelled());
        let before = self.latest.insert(table, done.clone());
        let mut job = Job {
            sink,
            offsets,
            table,
            name,
            request,
            since_ms,
            reader: None,
        };
        self.running.spawn(async move {
            if let Some(before) = before {
                before.cancelled().await;
            }
            job.run(&slots).await.inspect(|()| done.cancel())
        });
    }
}

struct Job {
    sink: Arc<Sink>,
    offsets: Arc<Offsets>,
    table: TableId,
    name: TableName,
    request: i64,
    since_ms: Option<i64>,
    /// Stands at the first span's start.
    reader: Option<SpanReader>,
}

impl Job {
    async fn run(&mut self, slots: &Semaphore) -> Result<()> {
        let (mut backoff, mut parked, mut slot) = (Backoff::default(), None, None);
        let mut patience = Patience::default();
        loop {
            // The table may have been renamed since the last load.
            self.name = self.with(|stored| stored.writers.name.clone());
            if is_paused(&self.sink, self.table, &self.name) {
                slot = None;
                until_resumed(&self.sink, self.table, &self.name).await;
            }
            if slot.is_none() {
                slot = Some(slots.acquire().await?);
            }
            let _retrying = match self.step().await {
                Ok(stage @ (Stage::Done | Stage::Superseded | Stage::Refused(_))) => {
                    tracing::info!(table = %self.name, "the replay has ended: {stage:?}");
                    return self.sink.store.save(vec![self.table]).await;
                }
                Ok(_) => {
                    backoff = Backoff::default();
                    parked = None;
                    patience = Patience::default();
                    continue;
                }
                Err(error) => {
                    let error = error.downcast::<ApplyError>()?;
                    if patience.is_spent(&error, &self.sink.frontend).await {
                        Parked::set(&mut parked, NAME, &self.name, error.problem());
                        None
                    } else {
                        tracing::warn!(table = %self.name, "the replay waits: {error}");
                        Some(Note::new(&self.name, Remark::Retrying(error.to_string())))
                    }
                }
            };
            self.reader = None;
            slot = None;
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    fn with<T>(&self, access: impl FnOnce(&mut Stored) -> T) -> T {
        self.sink.store.with(self.table, &self.name, access)
    }

    /// Takes the table's turn for one load.
    async fn step(&mut self) -> Result<Stage> {
        let _turn = self.sink.turns.take(self.table).await;
        let stored = self.with(|stored| stored.clone());
        self.name = stored.writers.name.clone();
        let (schemas, is_shared) = {
            let history = self.sink.history();
            let known = history.table(self.table);
            let schemas = known.map_or(Vec::new(), |it| it.up_to(stored.writers.version).to_vec());
            let is_shared = history.is_shared(&schemas);
            (schemas, is_shared)
        };
        let known = stored
            .replay
            .clone()
            .filter(|replay| replay.request == self.request);
        let base = schemas
            .first()
            .map(|schema| schema.version)
            .unwrap_or_default();
        let new = Replay {
            request: self.request,
            stage: Stage::Done,
            base,
            spans: Vec::new(),
            rows: 0,
            left_out: 0,
        };
        let mut replay = known.clone().unwrap_or(new.clone());
        let is_above_watermark = schemas
            .first()
            .is_some_and(|schema| !stored.has_watermark_above(schema.sequence));
        // The rows from before a staging table may not belong there, and a snapshot follows anyway.
        let doris_table = stored
            .targets
            .target()
            .filter(|_| !stored.targets.is_staging);
        match doris_table.zip(stored.writers.target.as_ref()) {
            Some((doris_table, target))
                if is_above_watermark && replay.base == base && stored.writers.topic.is_some() =>
            {
                if stored.plan.is_some() {
                    return Err(ApplyError::Outage(
                        "the table is in the middle of a change".into(),
                    )
                    .into());
                }
                match self
                    .sink
                    .sql
                    .describe(&doris_table.name)
                    .await
                    .map_err(ApplyError::from)?
                {
                    Some(found) if !doris_table.layout.is_described_by(&found) => {
                        replay.stage = Stage::Refused(difference(doris_table, true));
                    }
                    None if doris_table.layout.is_shared() => {
                        replay.stage = Stage::Refused(
                            "Doris has lost the table that it shares with other shards".into(),
                        );
                    }
                    Some(_) if known.is_some() => self.go_on(&mut replay, &schemas, target).await?,
                    found => {
                        replay = new;
                        self.begin(
                            &mut replay,
                            &schemas,
                            is_shared,
                            found.is_none().then_some(doris_table),
                        )
                        .await?;
                    }
                }
            }
            _ => replay.stage = Stage::Superseded,
        }
        Ok(self.with(|stored| stored.replay.insert(replay).stage.clone()))
    }

    /// `missing` is the table, if Doris no longer has it.
    async fn begin(
        &mut self,
        replay: &mut Replay,
        schemas: &[Schema],
        is_shared: bool,
        missing: Option<&DorisTable>,
    ) -> Result<()> {
        self.reader = None;
        let targets = self.with(|stored| stored.targets.clone());
        let found = match targets.target().filter(|_| missing.is_none()) {
            Some(doris_table) => {
                let own = targets.select(doris_table, targets.first_sequence()..Selection::END);
                let rows = self
                    .sink
                    .sql
                    .query(&any_row(&doris_table.name, Some(&own)))
                    .await
                    .map_err(ApplyError::from)?;
                if rows.is_empty() {
                    Found::EmptyTable
                } else {
                    Found::Rows
                }
            }
            None => Found::Nothing,
        };
        let route = block_in_place(|| {
            route(
                &self.sink.cluster,
                &self.offsets,
                schemas,
                is_shared,
                self.since_ms,
            )
        })?;
        let replaced = self.sink.history().successions.replaced_by(self.table);
        let has_past = replay.base > SchemaVersion(1) || !replaced.is_empty();
        let checked = route.and_then(|route| {
            shortfall(&targets, has_past, found, self.since_ms.is_some())
                .or_else(|| under_another_key(schemas, self.since_ms))
                .map_or(Ok(route), Err)
        });
        let Route { spans, end } = match checked {
            Ok(route) => route,
            Err(shortfall) => {
                replay.stage = Stage::Refused(shortfall);
                return Ok(());
            }
        };
        replay.stage = Stage::Rows(schemas[schemas.len() - 1].version, end);
        replay.spans = spans;
        tracing::info!(table = %self.name, "replaying {} records", replay.records_left());
        self.with(|stored| stored.replay = Some(replay.clone()));
        let Some(doris_table) = missing else {
            return Ok(());
        };
        let policy = Policy::of(&self.name, &self.sink.tables);
        let context = PlanContext::new(
            &self.sink.config,
            &self.name,
            &policy,
            self.sink.backends().await?,
        );
        let size = if let Action::SnapshotBegin { source_bytes, .. } = schemas[0].action {
            source_bytes
        } else {
            0
        };
        for step in create(doris_table, size, &context) {
            execute(
                &Sending {
                    sink: &self.sink,
                    table: self.table,
                    name: &self.name,
                },
                &step,
                true,
            )
            .await?;
        }
        Ok(())
    }

    async fn go_on(
        &mut self,
        replay: &mut Replay,
        schemas: &[Schema],
        target: &lockstep_wire::Target,
    ) -> Result<()> {
        replay.spans.retain(|span| span.records() > 0);
        let topic = match (replay.spans.first(), &replay.stage) {
            (Some(span), _) => {
                let topic = span.topic.clone();
                let loader = BatchLoader {
                    sink: &self.sink,
                    table: self.table,
                    name: &self.name,
                    kept_below: self.with(|stored| stored.targets.kept.below),
                };
                match loader
                    .load_next(&mut self.reader, replay, schemas, target)
                    .await
                {
                    Err(error) if error.is::<Expired>() => topic,
                    other => return other,
                }
            }
            (None, Stage::Rows(version, reached)) => {
                let mut later =
                    schemas[schemas.partition_point(|schema| schema.version < *version)..].to_vec();
                later[0].start.clone_from(reached);
                let topic = later[later.len() - 1].topic.clone();
                if let Some(end) =
                    block_in_place(|| topic_end(&self.sink.cluster, &self.offsets, &topic))?
                {
                    replay.stage = Stage::Deletes;
                    replay.spans = spans(&later, end);
                    return Ok(());
                }
                topic
            }
            (None, _) => {
                replay.stage = Stage::Done;
                return Ok(());
            }
        };
        // The rows that are in may include deleted ones.
        self.sink
            .sender
            .request(&Request::RowsLost { topic })
            .await?;
        replay.stage = Stage::Refused(
            "its rows left Kafka during the replay, so a snapshot was asked for".into(),
        );
        Ok(())
    }
}
