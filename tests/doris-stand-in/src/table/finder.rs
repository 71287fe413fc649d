//! Finds a large table's rows by the value of an integer column.
//!
//! Doris skips pages by their lowest and highest values, and filters whole columns at once. The
//! stand-in reads each row's text, so without this a benchmark would time little else.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use super::schema::Column;

/// It only grows, so it may name rows that no longer have the value.
pub struct Finder {
    column: Column,
    keys_by_value: BTreeSet<(i128, Box<[u8]>)>,
}

impl Finder {
    /// Each row comes as its key and its cells.
    pub fn new<'a>(column: &Column, rows: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let entries = rows.filter_map(|(key, cells)| Some((value_of(column, cells)?, key.into())));
        Self {
            column: column.clone(),
            keys_by_value: entries.collect(),
        }
    }

    pub fn note(&mut self, key: &[u8], cells: &[u8]) {
        let entry = value_of(&self.column, cells).map(|value| (value, key.into()));
        self.keys_by_value.extend(entry);
    }

    /// `None` if there are more than `most`. The keys come in no order, as a scan's rows do.
    pub fn keys(&self, ranges: &[RangeInclusive<i128>], most: usize) -> Option<HashSet<&[u8]>> {
        let entries = ranges.iter().flat_map(|range| {
            let from_start = self.keys_by_value.range((*range.start(), Box::default())..);
            from_start.take_while(|(value, _)| range.contains(value))
        });
        let keys: Vec<_> = entries.map(|(_, key)| &**key).take(most + 1).collect();
        (keys.len() <= most).then(|| keys.into_iter().collect())
    }
}

fn value_of(column: &Column, cells: &[u8]) -> Option<i128> {
    column.read(cells)?.parse().ok()
}
