//! The Doris side of a writer: every table's buffered rows, within one budget of memory and of
//! loads.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use lockstep_config::{Config, Policy};
use lockstep_control::{Forgotten, IdRange};
use lockstep_kafka::{Pauses, Sender};
use lockstep_loads::{Loads, OpenLoad};
use lockstep_wire::{Row, TableId, TableState};

use crate::attempts::{Attempts, Ended, Sent};
use crate::partitions::{Mark, Origins, Partition, PartitionId};
use crate::reader::Reader;
use crate::table::{Admission, Table};

const SLOW_LOAD: Duration = Duration::from_secs(3);
/// A Doris that is slow for every table must not get a load for each.
const SLOW_LOADS_PER_SLOT: usize = 3;

pub struct Loader {
    settings: lockstep_config::Writer,
    sections: Vec<lockstep_config::Table>,
    pub pauses: Pauses,
    tables: HashMap<TableId, Table>,
    forgotten: Forgotten,
    /// The tables that have buffered rows.
    active: HashSet<TableId>,
    buffered_bytes: usize,
    pub attempts: Attempts,
}

impl Loader {
    pub fn new(config: &Config, loads: Arc<Loads>, sender: Arc<Sender>) -> Self {
        Self {
            settings: config.writer.clone(),
            sections: config.tables.clone(),
            pauses: Pauses::new(&config.doris.sink),
            tables: HashMap::default(),
            forgotten: Forgotten::default(),
            active: HashSet::new(),
            buffered_bytes: 0,
            attempts: Attempts::new(config, loads, sender),
        }
    }

    /// Returns whether the table's topic changed.
    pub fn learn(&mut self, state: TableState) -> Result<bool> {
        let known = self.tables.get_mut(&state.table);
        let moved =
            known.as_ref().and_then(|table| table.state.topic.as_ref()) != state.topic.as_ref();
        let table = match known {
            Some(table) => table.update(state).map(|()| table)?,
            None => self
                .tables
                .entry(state.table)
                .insert_entry(Table::new(state)?)
                .into_mut(),
        };
        table.has_dead_letters = Policy::of(&table.state.name, &self.sections).dead_letters;
        Ok(moved)
    }

    /// Returns whether a table lost its topic, as when compaction has removed the news of its drop.
    /// A table that still has a batch stays until a later range comes.
    pub fn forget(&mut self, range: IdRange) -> Result<bool> {
        self.forgotten.add(range);
        let mut had_topic = false;
        for (&id, table) in &mut self.tables {
            if self.forgotten.contains(id) && table.state.topic.is_some() {
                had_topic = true;
                table.retire()?;
            }
        }
        self.tables.retain(|id, _| {
            !self.forgotten.contains(*id)
                || self.active.contains(id)
                || self.attempts.has_recorded(*id)
        });
        Ok(had_topic)
    }

    pub fn topics(&self) -> BTreeSet<String> {
        self.tables
            .values()
            .filter_map(|table| table.state.topic.clone())
            .collect()
    }

    /// The names of the tables that have a topic.
    pub fn names(&self) -> Vec<String> {
        let states = self.tables.values().map(|table| &table.state);
        states
            .filter(|state| state.topic.is_some())
            .map(|state| state.name.to_string())
            .collect()
    }

    pub fn users_of(&self, topic: &str) -> impl Iterator<Item = &TableState> {
        self.tables
            .values()
            .map(|table| &table.state)
            .filter(move |state| state.topic.as_deref() == Some(topic))
    }

    pub fn table(&mut self, id: TableId) -> Option<&mut Table> {
        self.tables.get_mut(&id)
    }

    /// Whether a snapshot, TRUNCATE or DROP has made a record pointless, whatever it is.
    pub fn is_below_a_watermark(&self, partition: &Partition, offset: i64) -> bool {
        self.tables.values().any(|table| {
            partition
                .watermark_of(&table.state)
                .is_some_and(|watermark| offset < watermark)
        })
    }

    /// Whether every table on the partition has its watermark at `offset` or later, as in a new
    /// sink.
    pub fn needs_nothing_before(&self, partition: &Partition, offset: i64) -> bool {
        self.users_of(&partition.topic).all(|state| {
            partition
                .watermark_of(state)
                .is_some_and(|watermark| offset <= watermark)
        })
    }

    pub fn busy_tables(&self) -> usize {
        self.active.len()
    }

    pub fn has_rows(&self) -> bool {
        self.busy_tables() > 0
    }

    pub fn is_loading(&self) -> bool {
        self.attempts.running() > 0
    }

    fn is_crowded(&self) -> bool {
        self.buffered_bytes >= self.settings.buffer_size.bytes()
    }

    pub fn admission(&self, row: Mark) -> Admission {
        let batch_size = self.settings.batch_size.bytes();
        let admit = |table: &Table| match table.admission(
            row.version,
            row.sequence,
            batch_size,
            self.is_crowded(),
        ) {
            Admission::Load | Admission::AwaitRoom
                if self.pauses.holds(row.table, &table.state.name) =>
            {
                Admission::AwaitResume
            }
            admission => admission,
        };
        match self.tables.get(&row.table) {
            Some(table) => admit(table),
            None if self.forgotten.contains(row.table) => Admission::Discard,
            None => Admission::AwaitVersion,
        }
    }

    /// Buffers a row that was admitted.
    pub fn push(&mut self, row: &Row, partition: PartitionId, offset: i64) -> Result<()> {
        let table = self
            .tables
            .get_mut(&row.table)
            .context("the row's table is unknown")?;
        let was_idle = table.buffer.is_empty();
        let pushed = table.push(row, partition, offset, self.settings.interval);
        if was_idle && !table.buffer.is_empty() {
            self.active.insert(row.table);
        }
        self.buffered_bytes += pushed?;
        Ok(())
    }

    /// Where the buffered rows begin.
    pub fn origins(&self) -> Origins {
        self.active
            .iter()
            .flat_map(|id| self.tables[id].buffer.origins())
            .collect()
    }

    pub fn hurry(&mut self, table: TableId) {
        if let Some(table) = self.tables.get_mut(&table) {
            table.buffer.hurry();
        }
    }

    /// Hurries every table, and returns those that are due and not failing.
    pub fn due_at_the_end(&mut self) -> Vec<TableId> {
        for table in self.tables.values_mut() {
            table.buffer.hurry();
        }
        self.due()
            .into_iter()
            .filter(|id| !self.tables[id].is_failing())
            .collect()
    }

    /// Since when the table has waited for room, or `None` if no running load can give it any.
    pub fn waiting_since(&self, table: TableId, asked: Instant) -> Option<Instant> {
        let table = self
            .tables
            .get(&table)
            .filter(|table| !table.is_failing() && self.is_loading())?;
        Some(
            table
                .buffer
                .loading_since()
                .map_or(asked, |since| since.min(asked)),
        )
    }

    /// The tables whose next attempt should start, the most overdue first.
    pub fn due(&mut self) -> Vec<TableId> {
        self.active.retain(|id| !self.tables[id].buffer.is_empty());
        self.buffered_bytes = self
            .active
            .iter()
            .map(|id| self.tables[id].buffer.bytes())
            .sum();
        let (now, crowded) = (Instant::now(), self.is_crowded());
        let due = |&id: &TableId| {
            let table = &self.tables[&id];
            table
                .due()
                .filter(|&due| due <= now || (crowded && !table.is_failing()))
                .map(|due| (due, id))
        };
        self.active
            .iter()
            .filter_map(due)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|(_, id)| id)
            .collect()
    }

    /// Slow loads move to slots of their own, so that they do not hold up the other tables.
    fn free_slots(&self) -> usize {
        let slots = self.settings.concurrent_loads.get();
        let is_slow = |table: &&Table| {
            table.due().is_none()
                && table
                    .buffer
                    .loading_since()
                    .is_some_and(|since| since.elapsed() > SLOW_LOAD)
        };
        let slow = self
            .active
            .iter()
            .map(|id| &self.tables[id])
            .filter(is_slow)
            .count();
        (slots + slow.min(slots * SLOW_LOADS_PER_SLOT)).saturating_sub(self.attempts.running())
    }

    /// Starts as many as there are free slots. None is sent after `deadline`. It must follow
    /// `take_unsettled`.
    pub fn start(&mut self, due: Vec<TableId>, deadline: Instant, reader: &Reader) {
        for id in due.into_iter().take(self.free_slots()) {
            let table = self.tables.get_mut(&id).expect("due tables are known");
            self.attempts.start(table, deadline, reader);
        }
    }

    /// Returns the offsets that must be read again.
    pub fn end(&mut self, ended: Ended) -> Result<(Origins, Option<Sent>)> {
        let (task, outcome) = match ended {
            Err(error) if error.is_cancelled() => return Ok(Default::default()),
            other => other?,
        };
        let Some(table) = self.tables.get_mut(&outcome.table) else {
            return Ok((Origins::new(), outcome.sent));
        };
        let sent = outcome.sent.map(|sent| Sent {
            is_overtaken: table.is_load_overtaken(),
            ..sent
        });
        Ok((table.end_attempt(task, outcome.result), sent))
    }

    /// The loads that their tables have dropped, for whatever reason, while Doris could still
    /// commit them.
    pub fn take_unsettled(&mut self) -> Vec<(OpenLoad, Origins)> {
        self.attempts
            .take_unsettled(|id| self.tables.get(&id)?.buffer.label())
    }

    /// Whether the table has buffered rows from such a partition.
    pub fn has_rows_from(&self, table: TableId, is_meant: impl Fn(PartitionId) -> bool) -> bool {
        self.tables[&table]
            .buffer
            .origins()
            .any(|(id, _)| is_meant(id))
    }

    /// Whether a running load has rows from such a partition.
    pub fn is_sending(&self, is_meant: impl Fn(PartitionId) -> bool) -> bool {
        self.active
            .iter()
            .any(|id| self.tables[id].buffer.is_sending(&is_meant))
    }

    /// Drops each batch that has a row from such a partition and is not being sent. Returns where
    /// its rows came from.
    pub fn drop_unsent(&mut self, is_meant: impl Fn(PartitionId) -> bool) -> Origins {
        let mut dropped = Origins::new();
        for id in &self.active {
            self.tables
                .entry(*id)
                .and_modify(|table| dropped.extend(table.buffer.drop_unsent(&is_meant)));
        }
        dropped
    }

    /// The same for those that are being sent, from partitions of these topics that are no longer
    /// ours.
    pub fn give_up(
        &mut self,
        topics: &HashSet<String>,
        is_gone: impl Fn(PartitionId) -> bool,
    ) -> Origins {
        let mut dropped = Origins::new();
        for table in self.tables.values_mut() {
            if table.buffer.is_sending(&is_gone) {
                dropped.extend(table.buffer.abandon());
            }
            if table
                .state
                .topic
                .as_ref()
                .is_some_and(|topic| topics.contains(topic))
            {
                table.unpark();
            }
        }
        dropped
    }
}
