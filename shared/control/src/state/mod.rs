//! The records of a sink's state topic. A change of one of these types is a change of format.

mod applied;
mod forgotten;
mod outcome;
mod progress;
mod replay;
mod request_skips;
mod skips;
mod table;

use std::collections::HashMap;

use anyhow::Result;
use lockstep_kafka::Record;
use lockstep_wire::{SchemaVersion, TableId, decode};

pub use self::applied::Applied;
pub use self::forgotten::{Forgotten, IdRange};
pub use self::outcome::Outcome;
pub use self::progress::TableProgress;
pub use self::replay::{Replay, Stage};
pub use self::request_skips::RequestSkips;
pub use self::skips::{Skips, Stretch};
pub use self::table::SinkTable;

/// A record's key and value. A tombstone has no value.
pub type Write = (String, Option<Vec<u8>>);

pub enum StateRecord {
    Table(Box<SinkTable>),
    Applied(Applied),
    Forgotten(IdRange),
    Skip(Stretch),
    RequestSkips(RequestSkips),
}

impl StateRecord {
    /// Gives `None` for a tombstone. It needs no reading, because it always comes with the range of
    /// ids or offsets that has taken its record's place.
    pub fn read(record: &Record) -> Result<Option<Self>> {
        let Some(value) = &record.value else {
            return Ok(None);
        };
        Ok(Some(match record.key.split_once(' ') {
            None => Self::Table(decode(value)?),
            Some((IdRange::KIND, _)) => Self::Forgotten(decode(value)?),
            Some((Stretch::KIND, _)) => Self::Skip(decode(value)?),
            Some((RequestSkips::KIND, _)) => Self::RequestSkips(decode(value)?),
            Some(_) => Self::Applied(decode(value)?),
        }))
    }
}

/// What the state topic says.
#[derive(Default)]
pub struct SinkState {
    pub tables: HashMap<TableId, SinkTable>,
    applied: HashMap<String, Applied>,
    pub forgotten: Forgotten,
    pub skips: Skips,
    pub request_skips: RequestSkips,
}

impl SinkState {
    pub fn follow(&mut self, record: Record) -> Result<()> {
        match StateRecord::read(&record)? {
            Some(StateRecord::Table(table)) => {
                self.tables.insert(table.writers.table, *table);
            }
            Some(StateRecord::Applied(applied)) => {
                self.applied.insert(record.key, applied);
            }
            Some(StateRecord::Forgotten(range)) => self.forgotten.add(range),
            Some(StateRecord::Skip(stretch)) => self.skips.add(stretch),
            Some(StateRecord::RequestSkips(skips)) => self.request_skips = skips,
            None => {
                if let Ok(id) = record.key.parse() {
                    self.tables.remove(&TableId(id));
                }
                self.applied.remove(&record.key);
            }
        }
        Ok(())
    }

    /// Tells whether the sink has never had a table.
    pub fn is_new(&self) -> bool {
        self.tables.is_empty() && self.forgotten.is_empty()
    }

    /// The table's version in the sink, or 0 if the sink does not know the table.
    pub fn version(&self, table: TableId) -> SchemaVersion {
        let known = self.tables.get(&table);
        known.map(|it| it.writers.version).unwrap_or_default()
    }

    pub fn applied(&self, table: TableId, version: SchemaVersion) -> Option<&Applied> {
        self.applied
            .get(&Applied::key(table, version))
            .filter(|applied| applied.version == version)
    }
}
