//! The checkpoint topic's records, as they are stored.
//!
//! Invariant: the names and the order of these types' fields are the format, which is released. The
//! working types may change freely, and the conversions here make up for it. A new field needs a
//! default.

mod head;
mod lookups;
mod masks;
mod position;
mod snapshot;
mod table;
mod upstream;

use lockstep_table::{Charset, TableName};
use lockstep_wire::{Sequence, TableId};
use serde::{Deserialize, Serialize};

use self::head::StoredHead;
use self::lookups::StoredTask;
use self::masks::StoredFormer;
use self::snapshot::StoredProgress;
use self::table::StoredTable;
use self::upstream::StoredMark;
use crate::publish::row_topics::Known;

/// The value of one record of the topic.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub(super) item: Item,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Head(StoredHead),
    Database(String, Charset),
    Table(TableName, StoredTable),
    Former(TableName, StoredFormer),
    Snapshot(TableId, StoredProgress),
    /// The keys that wait for a read, and the commit since which the oldest has waited.
    StaleKeys(TableId, Sequence, Vec<String>),
    /// A page of lookups, with its number.
    Lookups(usize, Vec<StoredTask>),
    Topic(String, Known),
    /// How far a partition of another producer's topic has been read.
    Partition((String, i32), StoredMark),
}
