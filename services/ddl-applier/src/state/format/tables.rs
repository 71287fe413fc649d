//! A table's tables in Doris, as they are stored.

use std::collections::BTreeMap;

use lockstep_table::TableName;
use lockstep_wire::{Sequence, TableId};
use serde::{Deserialize, Serialize};

use super::layout::StoredLayout;
use crate::model::departed::Departed;
use crate::model::tables::{Adopted, DorisTable, Kept, Shard, TargetTables};

#[derive(Serialize, Deserialize)]
pub struct StoredTargetTables {
    live: Option<StoredDorisTable>,
    shadow: Option<StoredDorisTable>,
    sweep_below: Option<Sequence>,
    is_shadow_stopgap: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_behind: bool,
    kept: StoredKept,
    #[serde(default)]
    shard: Option<StoredShard>,
    #[serde(default)]
    adopted: Option<StoredAdopted>,
}

impl From<TargetTables> for StoredTargetTables {
    fn from(tables: TargetTables) -> Self {
        Self {
            live: tables.live.map(Into::into),
            shadow: tables.shadow.map(Into::into),
            sweep_below: tables.sweep_below,
            is_shadow_stopgap: tables.is_staging,
            is_behind: tables.is_behind,
            kept: tables.kept.into(),
            shard: tables.shard.map(Into::into),
            adopted: tables.adopted.map(Into::into),
        }
    }
}

impl From<StoredTargetTables> for TargetTables {
    fn from(stored: StoredTargetTables) -> Self {
        Self {
            live: stored.live.map(Into::into),
            shadow: stored.shadow.map(Into::into),
            sweep_below: stored.sweep_below,
            is_staging: stored.is_shadow_stopgap,
            is_behind: stored.is_behind,
            kept: stored.kept.into(),
            shard: stored.shard.map(Into::into),
            adopted: stored.adopted.map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredDorisTable {
    name: TableName,
    layout: StoredLayout,
}

impl From<DorisTable> for StoredDorisTable {
    fn from(table: DorisTable) -> Self {
        Self {
            name: table.name,
            layout: table.layout.into(),
        }
    }
}

impl From<StoredDorisTable> for DorisTable {
    fn from(stored: StoredDorisTable) -> Self {
        Self {
            name: stored.name,
            layout: stored.layout.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredShard {
    origin: String,
    merged: TableName,
    abandoned: Vec<String>,
    filled_at: Option<Sequence>,
    is_stale: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_shadow_complete: bool,
    #[serde(default)]
    since: Sequence,
}

impl From<Shard> for StoredShard {
    fn from(shard: Shard) -> Self {
        Self {
            origin: shard.origin,
            merged: shard.merged,
            abandoned: shard.abandoned,
            filled_at: shard.filled_at,
            is_stale: shard.is_stale,
            is_shadow_complete: shard.is_shadow_complete,
            since: shard.since,
        }
    }
}

impl From<StoredShard> for Shard {
    fn from(stored: StoredShard) -> Self {
        Self {
            origin: stored.origin,
            merged: stored.merged,
            abandoned: stored.abandoned,
            filled_at: stored.filled_at,
            is_stale: stored.is_stale,
            is_shadow_complete: stored.is_shadow_complete,
            since: stored.since,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredKept {
    below: Sequence,
    is_mixed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stamps: Vec<Sequence>,
    dropped_at: Option<Sequence>,
    columns_copied_for: Sequence,
}

impl From<Kept> for StoredKept {
    fn from(kept: Kept) -> Self {
        Self {
            below: kept.below,
            is_mixed: kept.is_mixed,
            stamps: kept.stamps,
            dropped_at: kept.dropped_at,
            columns_copied_for: kept.columns_copied_for,
        }
    }
}

impl From<StoredKept> for Kept {
    fn from(stored: StoredKept) -> Self {
        Self {
            below: stored.below,
            is_mixed: stored.is_mixed,
            stamps: stored.stamps,
            dropped_at: stored.dropped_at,
            columns_copied_for: stored.columns_copied_for,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredAdopted {
    by: TableId,
    partition_column: Option<String>,
}

impl From<Adopted> for StoredAdopted {
    fn from(adopted: Adopted) -> Self {
        Self {
            by: adopted.by,
            partition_column: adopted.partition_column,
        }
    }
}

impl From<StoredAdopted> for Adopted {
    fn from(stored: StoredAdopted) -> Self {
        Self {
            by: stored.by,
            partition_column: stored.partition_column,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredDeparted {
    table: StoredDorisTable,
    origins: BTreeMap<String, Sequence>,
    adopted: Option<StoredAdopted>,
}

impl From<Departed> for StoredDeparted {
    fn from(departed: Departed) -> Self {
        Self {
            table: departed.table.into(),
            origins: departed.origins,
            adopted: departed.adopted.map(Into::into),
        }
    }
}

impl From<StoredDeparted> for Departed {
    fn from(stored: StoredDeparted) -> Self {
        Self {
            table: stored.table.into(),
            origins: stored.origins,
            adopted: stored.adopted.map(Into::into),
        }
    }
}
