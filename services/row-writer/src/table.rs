//! Decides what becomes of one table's rows: whether each is admitted, and where those of a load go
//! when its attempt has ended.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_doris::{Lines, Load, LoadError};
use lockstep_loads::{Remedy, Retries};
use lockstep_telemetry::metrics::{ONLY, WRITER_FAILURES, WRITER_LOAD_TIME, WRITER_ROWS};
use lockstep_telemetry::{Note, Parked};
use lockstep_wire::{Code, Remark, Row, SchemaVersion, Sequence, TableState, Target};
use tokio::task::{self, AbortHandle};

use crate::NAME;
use crate::buffer::{Attempted, Buffer};
use crate::partitions::{Origins, PartitionId};
use crate::poison_row::PoisonRow;

/// What a table may buffer even when stuck tables fill the writer's buffer.
const RESERVE: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Admission {
    Load,
    Discard,
    AwaitVersion,
    AwaitRoom,
    AwaitResume,
    /// Doris refuses the row, and the table goes on without it.
    LeaveOut,
}

pub struct Table {
    pub state: TableState,
    lines: Option<Lines>,
    pub buffer: Buffer,
    retries: Retries,
    parked: Option<Parked>,
    retrying: Option<Note>,
    /// While it is set, no other row is loaded.
    pub poison_row: Option<PoisonRow>,
    pub has_dead_letters: bool,
}

impl Table {
    pub fn new(state: TableState) -> Result<Self> {
        let lines = state.target.clone().map(Lines::new).transpose()?;
        Ok(Self {
            state,
            lines,
            buffer: Buffer::default(),
            retries: Retries::default(),
            parked: None,
            retrying: None,
            poison_row: None,
            has_dead_letters: false,
        })
    }

    /// A batch has rows of one version, and a watermark is also a version's start, so it lies
    /// wholly on one side.
    pub fn update(&mut self, state: TableState) -> Result<()> {
        let passed =
            state.version > self.state.version || state.loaded_through > self.state.loaded_through;
        if passed || state.watermark > self.state.watermark {
            self.buffer
                .discard(|first| passed || first < state.watermark);
            self.unpark();
        }
        if state.target != self.state.target {
            self.unpark();
        }
        self.lines = state.target.clone().map(Lines::new).transpose()?;
        self.state = state;
        Ok(())
    }

    /// Discards all its rows from now on, as the news of its drop would.
    pub fn retire(&mut self) -> Result<()> {
        self.update(TableState {
            topic: None,
            watermark: Sequence::NEVER,
            ..self.state.clone()
        })
    }

    pub fn admission(
        &self,
        version: SchemaVersion,
        sequence: Sequence,
        batch_size: usize,
        crowded: bool,
    ) -> Admission {
        if sequence < self.state.watermark || version <= self.state.loaded_through {
            return Admission::Discard;
        }
        if version > self.state.version {
            return Admission::AwaitVersion;
        }
        match &self.poison_row {
            Some(poison_row) if poison_row.sequence != sequence => return Admission::AwaitRoom,
            Some(poison_row) if self.has_dead_letters || poison_row.is_outdated() => {
                return Admission::LeaveOut;
            }
            Some(poison_row) if poison_row.is_deleted || version < self.state.latest_version => {
                return Admission::LeaveOut;
            }
            _ => {}
        }
        let resting = self
            .retries
            .retry_at()
            .is_some_and(|at| self.buffer.label().is_some() || Instant::now() < at);
        let open = self.buffer.open_bytes();
        let is_full = self.buffer.open_rows() >= self.retries.most_rows() || open >= batch_size;
        if resting || is_full || (crowded && open >= RESERVE) {
            Admission::AwaitRoom
        } else {
            Admission::Load
        }
    }

    /// Returns the bytes added.
    pub fn push(
        &mut self,
        row: &Row,
        partition: PartitionId,
        offset: i64,
        interval: Duration,
    ) -> Result<usize> {
        let lines = self
            .lines
            .as_ref()
            .context("the applier has made no table for this row")?;
        if lines.leaves_to_snapshot(row) {
            return Ok(0);
        }
        self.buffer.push(lines, row, (partition, offset), interval)
    }

    /// Whether the row leaves its former self in another partition.
    pub fn moves(&self, row: &Row) -> bool {
        self.lines
            .as_ref()
            .is_some_and(|lines| lines.departure(row).is_some())
    }

    /// The target and the oldest row of the load that the next attempt sends.
    pub fn next_load(&self) -> Option<(&Target, Sequence)> {
        self.state
            .target
            .as_ref()
            .zip(self.buffer.oldest_of_next_load())
    }

    /// When the next attempt should start.
    pub fn due(&self) -> Option<Instant> {
        self.buffer.due(self.retries.retry_at())
    }

    pub fn start_attempt(&mut self, spawn: impl FnOnce(Load, &Origins) -> AbortHandle) {
        self.buffer
            .close_batch(self.lines.as_ref(), self.state.version);
        self.buffer.start_attempt(spawn);
    }

    /// Returns the offsets that must be read again.
    pub fn end_attempt(&mut self, task: task::Id, result: Result<(), LoadError>) -> Origins {
        let Some(attempted) = self.buffer.end_attempt(task) else {
            return Origins::new();
        };
        let name = [self.state.name.to_string()];
        if let Err(error) = result {
            WRITER_FAILURES.with_label_values(&name).inc();
            return self.follow_failure(&attempted, error);
        }
        WRITER_ROWS.with_label_values(&name).inc_by(attempted.rows);
        WRITER_LOAD_TIME
            .with_label_values(ONLY)
            .observe(attempted.started.elapsed().as_secs_f64());
        self.buffer.finish_load();
        self.retries.after_success();
        self.unpark();
        Origins::new()
    }

    fn follow_failure(&mut self, failed: &Attempted, error: LoadError) -> Origins {
        // Once its version has passed, another writer has loaded these rows, and a retry would meet
        // another schema.
        if failed.first < self.state.watermark || failed.version <= self.state.loaded_through {
            self.buffer.finish_load();
            return Origins::new();
        }
        // Shards move to another table without a change of their own.
        let has_moved = self
            .state
            .target
            .as_ref()
            .is_some_and(|target| target.name != failed.load.table);
        if has_moved
            && !matches!(error, LoadError::Retry(_))
            && !Retries::would_halve(&error, failed.rows)
        {
            return self.buffer.abandon();
        }
        match self
            .retries
            .after_failure(error, failed.rows, Instant::now())
        {
            Remedy::Resend { error, .. } => {
                self.note_retry(&error);
                return Origins::new();
            }
            Remedy::Relabel(error) => self.note_retry(&error),
            Remedy::Halve => {}
            Remedy::PoisonRow(error) => {
                let reason = self.note_poison_row(failed, &error);
                self.park(Code::RowRefused, reason);
            }
            Remedy::Park(error) => self.park(Code::LoadRefused, error.to_string()),
        }
        // The rows wait in Kafka, not in memory.
        self.buffer.abandon()
    }

    fn note_retry(&mut self, error: &LoadError) {
        tracing::warn!(table = %self.state.name, "load will be retried: {error}");
        let remark = Remark::Retrying(error.to_string());
        self.retrying = Some(Note::new(&self.state.name, remark));
    }

    /// Returns the reason, which names the row.
    fn note_poison_row(&mut self, failed: &Attempted, error: &LoadError) -> String {
        let Some(lines) = &self.lines else {
            return error.to_string();
        };
        let body = &failed.load.body;
        let reason = format!("{}: {error}", lines.describe(body, error));
        if self.poison_row.is_none() {
            let is_deleted = lines.is_soft_delete(body);
            self.poison_row = Some(PoisonRow::new(failed.first, reason.clone(), is_deleted));
        }
        reason
    }

    /// A table goes on unparked if its poison row is about to become a dead letter.
    fn park(&mut self, code: Code, reason: String) {
        self.retrying = None;
        if !(self.has_dead_letters && self.poison_row.is_some()) {
            Parked::set(&mut self.parked, NAME, &self.state.name, code.with(reason));
        }
    }

    /// Forgets failures.
    pub fn unpark(&mut self) {
        self.retries.forget_failures();
        self.parked = None;
        self.retrying = None;
        self.poison_row = None;
    }

    pub fn is_failing(&self) -> bool {
        self.retries.retry_at().is_some()
    }

    /// Whether the applier has gone on without waiting for the load, as it does when the rows'
    /// topic is lost.
    pub fn is_load_overtaken(&self) -> bool {
        self.buffer
            .loading_version()
            .is_some_and(|version| version <= self.state.loaded_through)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use lockstep_doris::Rejection;
    use lockstep_table::TableName;
    use lockstep_wire::TableId;

    use super::*;
    use crate::partitions::Partitions;

    fn state(name_in_doris: &str) -> TableState {
        let target = Target {
            name: TableName::new("d", name_in_doris),
            columns: Vec::new(),
            origin: None,
            soft_delete: false,
            retains_rows: false,
            chosen_key: Vec::new(),
        };
        TableState {
            table: TableId(1),
            name: TableName::new("d", "t"),
            version: SchemaVersion(2),
            loaded_through: SchemaVersion(1),
            latest_version: SchemaVersion(2),
            watermark: Sequence(50),
            watermark_offsets: None,
            topic: None,
            target: Some(target),
        }
    }

    /// Each row's offset is its sequence.
    fn push(table: &mut Table, sequences: std::ops::Range<u64>) {
        let partition = Partitions::default().assign("t".into(), 0, 0);
        for sequence in sequences {
            let row = Row {
                image: br#"{"id":1}"#,
                deleted: false,
                is_insert: false,
                is_key_only: false,
                row_id: None,
                before: None,
                table: TableId(1),
                version: SchemaVersion(2),
                sequence: Sequence(sequence),
            };
            table
                .push(&row, partition, sequence as i64, Duration::ZERO)
                .unwrap();
        }
    }

    fn admission(table: &Table, sequence: u64) -> Admission {
        table.admission(SchemaVersion(2), Sequence(sequence), usize::MAX, false)
    }

    fn start(table: &mut Table) -> task::Id {
        let attempt = tokio::spawn(async {}).abort_handle();
        table.start_attempt(|_, _| attempt.clone());
        attempt.id()
    }

    /// Gives the offsets that are read again.
    fn fail(table: &mut Table, task: task::Id, error: LoadError) -> Vec<i64> {
        let origins = table.end_attempt(task, Err(error));
        origins.into_iter().map(|(_, offset)| offset).collect()
    }

    fn rejected(fix: Rejection) -> LoadError {
        let cause = "no".into();
        LoadError::Rejected { cause, fix }
    }

    #[test]
    fn a_retired_table_loads_no_row() {
        let mut table = Table::new(state("t")).unwrap();
        push(&mut table, 60..62);
        table.retire().unwrap();
        assert!(table.buffer.is_empty());
        assert_eq!(admission(&table, 70), Admission::Discard);
    }

    #[tokio::test]
    async fn a_refused_batch_is_read_again_in_halves_down_to_the_poison_row() {
        let mut table = Table::new(state("t")).unwrap();
        for end in [62, 61] {
            push(&mut table, 60..end);
            let task = start(&mut table);
            assert_eq!(fail(&mut table, task, rejected(Rejection::BadValue)), [60]);
            assert!(table.buffer.is_empty());
            assert_eq!(table.retries.most_rows(), 1);
            assert_eq!(table.parked.is_some(), end == 61);
        }
        table.has_dead_letters = true;
        assert_eq!(admission(&table, 60), Admission::LeaveOut);
        assert_eq!(admission(&table, 61), Admission::AwaitRoom);
    }

    #[tokio::test]
    async fn a_retry_keeps_its_label_until_a_watermark_passes_its_rows() {
        let mut table = Table::new(state("t")).unwrap();
        push(&mut table, 60..62);
        let task = start(&mut table);
        let label = table.buffer.label().unwrap().to_owned();
        assert_eq!(fail(&mut table, task, anyhow!("no reply").into()), [0; 0]);
        assert_eq!(admission(&table, 62), Admission::AwaitRoom);
        let task = start(&mut table);
        let watermark = Sequence(70);
        table
            .update(TableState {
                watermark,
                ..state("t")
            })
            .unwrap();
        assert_eq!(table.buffer.label(), Some(&label[..]));
        assert_eq!(fail(&mut table, task, anyhow!("no reply").into()), [0; 0]);
        assert!(table.buffer.is_empty() && !table.is_failing());
    }

    #[tokio::test]
    async fn a_refusal_by_the_table_that_a_shard_has_left_does_not_park_it() {
        let mut table = Table::new(state("t")).unwrap();
        push(&mut table, 60..62);
        let task = start(&mut table);
        table.update(state("shadow")).unwrap();
        assert_eq!(fail(&mut table, task, rejected(Rejection::Unknown)), [60]);
        assert!(table.parked.is_none() && !table.is_failing());
    }

    #[test]
    fn the_watermark_wins_over_the_version() {
        let table = Table::new(state("t")).unwrap();
        let admission = |version, sequence| {
            table.admission(SchemaVersion(version), Sequence(sequence), 100, false)
        };
        assert_eq!(admission(2, 51), Admission::Load);
        assert_eq!(admission(3, 51), Admission::AwaitVersion);
        assert_eq!(admission(3, 49), Admission::Discard);
        assert_eq!(admission(1, 51), Admission::Discard);
    }
}
