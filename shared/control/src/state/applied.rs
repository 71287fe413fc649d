//! What a change becomes in Doris.

use lockstep_wire::{SchemaVersion, TableId};
use serde::{Deserialize, Serialize};

use super::outcome::Outcome;

/// Only this many changes of each table are kept, so that the topic stays small.
const CHANGES_KEPT: u32 = 20;

/// What one change became in Doris.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applied {
    pub table: TableId,
    pub version: SchemaVersion,
    pub outcome: Outcome,
    pub statements: Vec<String>,
}

impl Applied {
    /// A later version takes the key over.
    pub fn key(table: TableId, version: SchemaVersion) -> String {
        format!("applied {table} {}", version.0 % CHANGES_KEPT)
    }

    /// The keys that a table has used up to that version.
    pub fn keys(table: TableId, latest: SchemaVersion) -> impl Iterator<Item = String> {
        (1..=latest.0.min(CHANGES_KEPT))
            .map(move |version| Self::key(table, SchemaVersion(version)))
    }
}
