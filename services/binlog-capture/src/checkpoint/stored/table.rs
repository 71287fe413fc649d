//! A table's entry, as it is stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockstep_table::{TableDef, TableName};
use lockstep_wire::{Cause, SchemaVersion, Sequence, TableId};
use serde::{Deserialize, Serialize};

use super::masks::StoredTrail;
use crate::schema::entry::{Entry, OldValues, OpenSnapshot, Published, SnapshotState, TableState};
use crate::schema::need::Need;

#[derive(Serialize, Deserialize)]
pub struct StoredTable {
    definition: Arc<TableDef>,
    unresolved: bool,
    suspended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    announced: Option<Arc<TableDef>>,
    published: Option<StoredPublished>,
    need: Option<StoredNeed>,
    awaits_scan: bool,
    source_bytes: u64,
    need_since: Option<Sequence>,
    open_since: Option<Sequence>,
    #[serde(default)]
    old_values: StoredOldValues,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trail: Option<StoredTrail>,
}

impl From<&Entry> for StoredTable {
    fn from(entry: &Entry) -> Self {
        let (state, snapshots) = (entry.state(), entry.snapshots());
        Self {
            definition: entry.definition.clone(),
            unresolved: entry.is_unresolved(),
            suspended: state.is_suspended(),
            announced: state.announced().cloned(),
            published: state.published().cloned().map(Into::into),
            need: snapshots.need.clone().map(Into::into),
            awaits_scan: snapshots.open.is_some_and(|open| open.is_scan),
            source_bytes: entry.source_bytes,
            need_since: snapshots.need_since,
            open_since: snapshots.open.map(|open| open.since),
            old_values: entry.old_values().into(),
            trail: (!entry.trail.is_empty()).then(|| entry.trail.clone().into()),
        }
    }
}

impl From<StoredTable> for Entry {
    fn from(stored: StoredTable) -> Self {
        let published = stored
            .published
            .map(|published| published.with(stored.old_values.into()));
        let state = match (published, stored.suspended) {
            (None, false) => TableState::Unpublished,
            (None, true) => TableState::Withheld,
            (Some(published), false) => TableState::Streaming(published),
            (Some(published), true) => TableState::Suspended {
                published,
                announced: stored.announced,
            },
        };
        let is_open = stored.awaits_scan || stored.open_since.is_some();
        let snapshots = SnapshotState {
            need: stored.need.map(Into::into),
            need_since: stored.need_since,
            open: is_open.then_some(OpenSnapshot {
                since: stored.open_since.unwrap_or(Sequence::NEVER),
                is_scan: stored.awaits_scan,
            }),
        };
        let mut entry = Self::restore(stored.definition, stored.unresolved, state, snapshots);
        entry.source_bytes = stored.source_bytes;
        entry.trail = stored.trail.map(Into::into).unwrap_or_default();
        entry
    }
}

#[derive(Serialize, Deserialize)]
struct StoredPublished {
    id: TableId,
    version: SchemaVersion,
    name: TableName,
    topic: String,
    topics: BTreeSet<String>,
    last_snapshot: SchemaVersion,
}

impl From<Published> for StoredPublished {
    fn from(published: Published) -> Self {
        Self {
            id: published.id,
            version: published.version,
            name: published.name,
            topic: published.topic,
            topics: published.topics,
            last_snapshot: published.last_snapshot,
        }
    }
}

impl StoredPublished {
    fn with(self, old_values: OldValues) -> Published {
        Published {
            id: self.id,
            version: self.version,
            name: self.name,
            topic: self.topic,
            topics: self.topics,
            last_snapshot: self.last_snapshot,
            old_values,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredNeed {
    cause: Cause,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    also: BTreeSet<Cause>,
    reason: String,
    statement: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_names: Vec<TableName>,
}

impl From<Need> for StoredNeed {
    fn from(need: Need) -> Self {
        Self {
            cause: need.cause,
            also: need.also,
            reason: need.reason,
            statement: need.statement,
            former_names: need.former_names,
        }
    }
}

impl From<StoredNeed> for Need {
    fn from(stored: StoredNeed) -> Self {
        Self {
            cause: stored.cause,
            also: stored.also,
            reason: stored.reason,
            statement: stored.statement,
            former_names: stored.former_names,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredOldValues {
    #[default]
    Unneeded,
    LeftOut,
    Needed,
}

impl From<OldValues> for StoredOldValues {
    fn from(old_values: OldValues) -> Self {
        match old_values {
            OldValues::Unneeded => Self::Unneeded,
            OldValues::LeftOut => Self::LeftOut,
            OldValues::Needed => Self::Needed,
        }
    }
}

impl From<StoredOldValues> for OldValues {
    fn from(stored: StoredOldValues) -> Self {
        match stored {
            StoredOldValues::Unneeded => Self::Unneeded,
            StoredOldValues::LeftOut => Self::LeftOut,
            StoredOldValues::Needed => Self::Needed,
        }
    }
}
