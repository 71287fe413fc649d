//! One row or tombstone per key, in no order. In a duplicate table the whole row is the key, and
//! copies are counted.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::iter::repeat_n;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::Result;

use super::cells::Cells;
use super::finder::Finder;
use super::model::Model;
use super::schema::{Column, Schema};

/// The sequence of a row that has none, or whose sequence is NULL.
pub const NO_SEQUENCE: i128 = i128::MIN;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Upsert,
    /// What an upsert is to a duplicate table.
    Append,
    Tombstone,
    /// Removes the row and leaves no tombstone, as a stored delete predicate does.
    Erase,
}

pub struct Change {
    pub key: Box<[u8]>,
    pub cells: Cells,
    pub sequence: i128,
    pub effect: Effect,
}

impl Change {
    pub fn new(schema: &Schema, cells: Cells, sequence: i128, effect: Effect) -> Self {
        let appends = effect == Effect::Upsert && schema.model == Model::Duplicate;
        let effect = if appends { Effect::Append } else { effect };
        Self {
            key: schema.key_of(&cells),
            cells,
            sequence,
            effect,
        }
    }
}

struct Row {
    cells: Cells,
    sequence: i128,
    copies: usize,
    deleted_at: Option<Instant>,
}

#[derive(Default)]
pub struct Storage {
    rows: HashMap<Box<[u8]>, Row>,
    /// Oldest first. An entry is stale if its key was written again.
    tombstones: VecDeque<(Instant, Box<[u8]>)>,
    /// By the slot of their column. Each is made for the first query that needs it.
    finders: HashMap<usize, Finder>,
}

impl Storage {
    /// A lower sequence is discarded without a word, and on a tie the later change wins.
    pub fn apply(
        &mut self,
        Change {
            key,
            cells,
            sequence,
            effect,
        }: Change,
        now: Instant,
    ) {
        for finder in self.finders.values_mut() {
            finder.note(&key, &cells);
        }
        match self.rows.entry(key) {
            Entry::Occupied(old) if old.get().sequence > sequence => {}
            Entry::Occupied(old) if effect == Effect::Erase => drop(old.remove()),
            Entry::Occupied(old) if effect == Effect::Append => old.into_mut().copies += 1,
            Entry::Vacant(_) if effect == Effect::Erase => {}
            entry => {
                let deleted_at = (effect == Effect::Tombstone).then_some(now);
                self.tombstones
                    .extend(deleted_at.map(|at| (at, entry.key().clone())));
                entry.insert_entry(Row {
                    cells,
                    sequence,
                    copies: 1,
                    deleted_at,
                });
            }
        }
    }

    /// The visible rows, each with its sequence.
    pub fn scan(&self) -> impl Iterator<Item = (&Cells, i128)> {
        let visible = self.rows.values().filter(|row| row.deleted_at.is_none());
        visible.flat_map(|row| repeat_n((&row.cells, row.sequence), row.copies))
    }

    /// Tombstones count too.
    pub fn size(&self) -> usize {
        self.rows.len()
    }

    pub fn has_finder(&self, column: &Column) -> bool {
        self.finders.contains_key(&column.slot)
    }

    /// The visible rows that have or had such a value. `None` if a scan would be about as fast.
    pub fn find(&mut self, column: &Column, ranges: &[RangeInclusive<i128>]) -> Option<Vec<Cells>> {
        let rows = &self.rows;
        let finder = self.finders.entry(column.slot).or_insert_with(|| {
            Finder::new(column, rows.iter().map(|(key, row)| (&**key, &*row.cells)))
        });
        let keys = finder.keys(ranges, rows.len() / 10)?;
        let visible = keys
            .into_iter()
            .filter_map(|key| rows.get(key))
            .filter(|row| row.deleted_at.is_none());
        Some(
            visible
                .flat_map(|row| repeat_n(row.cells.clone(), row.copies))
                .collect(),
        )
    }

    pub fn purge_tombstones(&mut self, is_due: impl Fn(Instant) -> bool) {
        while let Some((at, key)) = self.tombstones.pop_front_if(|(at, _)| is_due(*at)) {
            if self
                .rows
                .get(&key)
                .is_some_and(|row| row.deleted_at == Some(at))
            {
                self.rows.remove(&key);
            }
        }
    }

    /// The copy that a heavy job builds.
    pub fn rewrite(&self, old: &Schema, new: &Schema, lenient: bool, now: Instant) -> Result<Self> {
        let mut copy = Self::default();
        for row in self.rows.values().flat_map(|row| repeat_n(row, row.copies)) {
            let effect = if row.deleted_at.is_some() {
                Effect::Tombstone
            } else {
                Effect::Upsert
            };
            copy.apply(
                Change::new(
                    new,
                    new.convert(&row.cells, old, lenient)?,
                    row.sequence,
                    effect,
                ),
                now,
            );
        }
        Ok(copy)
    }
}
