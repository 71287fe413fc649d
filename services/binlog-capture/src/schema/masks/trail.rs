//! What is remembered of a table for the sake of masks, while it lives and after it has left its
//! name.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_table::{MaskedColumn, TableDef, TableName};
use lockstep_wire::Cause;

use super::Masks;
use super::suspicion::{Outline, Suspicion};

/// Tables that come and go under ever new names must not grow the checkpoint without bound.
const MOST_FORMERS: usize = 1000;

/// A pattern of `match`, and a column as the pattern's section spells it.
pub type Match = (String, String);

/// Why statements about a table that is being read may have been missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// An operator asked for this table. A request can overtake the binlog, so a CREATE or DROP
    /// that comes before the read still accounts for the table.
    Asked,
    /// The stream has a gap, or an operator asked for every table.
    Gap,
}

impl Doubt {
    pub fn of(cause: Cause) -> Self {
        match cause {
            Cause::Added | Cause::Initial | Cause::Requested => Self::None,
            Cause::Resync | Cause::Damaged => Self::Asked,
            _ => Self::Gap,
        }
    }
}

/// It stays with its table through renames.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trail {
    /// Why none of its rows may be published.
    pub held: Option<String>,
    /// The patterns of masks that one of its names has matched.
    pub patterns: BTreeSet<String>,
    /// The masks that have found a column in it, also if that was renamed or dropped since.
    pub matches: BTreeSet<Match>,
    pub suspicions: Vec<Suspicion>,
    /// Its former columns, from when its definition is read until it is known whether it may be a
    /// masked table.
    pub unvetted: Option<Vec<String>>,
    pub doubt: Doubt,
    /// When the server says that it was made, in Unix seconds.
    pub created_at: u64,
}

impl Trail {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a mask has matched its table, or may have been meant for it.
    pub fn matters(&self) -> bool {
        !self.matches.is_empty() || !self.suspicions.is_empty() || self.held.is_some()
    }

    /// That of a table which is made like this one. It would have got the masks, so it gets the
    /// doubts too.
    pub fn of_copy(&self) -> Self {
        Self {
            doubt: Doubt::None,
            created_at: 0,
            ..self.clone()
        }
    }

    /// Adds what the settings say of the table now, and forgets what they no longer have.
    pub fn note(&mut self, masks: &Masks, name: &TableName, definition: &TableDef) {
        self.patterns.retain(|pattern| masks.has_pattern(pattern));
        self.matches
            .retain(|(pattern, column)| masks.has_match(pattern, column));
        for name in crate::schema::masks::originals(name).chain([name.clone()]) {
            for (pattern, column) in masks.matches_of(&name) {
                self.patterns.insert(pattern.clone());
                if definition.named(&column).is_some() {
                    self.matches.insert((pattern, column));
                }
            }
        }
        for masked in &definition.masked {
            for found in masks.matches_behind(masked) {
                self.patterns.insert(found.0.clone());
                // A table that is yet to be read may lack the column.
                if !definition.columns.is_empty() {
                    self.matches.insert(found);
                }
            }
        }
    }

    /// Whether the mask of another table's column has at some time found a column in this one.
    pub(super) fn has_met(&self, masks: &Masks, masked: &MaskedColumn) -> bool {
        masks
            .matches_behind(masked)
            .iter()
            .any(|found| self.matches.contains(found))
    }
}

/// The masked table that last had a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Former {
    pub outline: Outline,
    pub trail: Trail,
    /// No statement told where it went, so it may turn up under any name.
    pub is_missing: bool,
    /// Later ones have higher numbers.
    pub number: u64,
}

#[derive(Default)]
pub struct Formers {
    pub by_name: BTreeMap<TableName, Former>,
    /// Changed since the last checkpoint.
    pub unsaved: BTreeSet<TableName>,
}

impl Formers {
    pub fn record(
        &mut self,
        name: &TableName,
        definition: &TableDef,
        trail: &Trail,
        is_missing: bool,
    ) {
        let number = self
            .by_name
            .values()
            .map(|former| former.number + 1)
            .max()
            .unwrap_or(0);
        let mut trail = trail.clone();
        if let Some(earlier) = self.by_name.remove(name) {
            trail.matches.extend(earlier.trail.matches);
        }
        self.by_name.insert(
            name.clone(),
            Former {
                outline: Outline::of(name, definition),
                trail,
                is_missing,
                number,
            },
        );
        self.unsaved.insert(name.clone());
        if self.by_name.len() > MOST_FORMERS {
            let oldest = self
                .by_name
                .iter()
                .min_by_key(|(_, former)| (former.is_missing, former.number));
            if let Some(oldest) = oldest.map(|(name, _)| name.clone()) {
                self.by_name.remove(&oldest);
                self.unsaved.insert(oldest);
            }
        }
    }
}
