use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The Doris column that holds a row's sequence. It is the key of a table that has none.
pub const SEQUENCE_COLUMN: &str = "_lockstep_seq";
/// In a table that shards share, the one that a row is from.
pub const ORIGIN_COLUMN: &str = "_lockstep_origin";
/// With soft deletes, 1 in a row that MySQL no longer has.
pub const DELETED_COLUMN: &str = "_lockstep_deleted";
/// Holds the date that chooses a row's partition, where the partition column is text.
pub const PARTITION_COLUMN: &str = "_lockstep_partition";
const COUNTER_BITS: u32 = 20;

/// The key on the row topic of a row that has none in MySQL.
pub fn keyless_key(id: Sequence) -> String {
    format!("{{\"{SEQUENCE_COLUMN}\":{}}}", id.0)
}

/// Orders everything that capture publishes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Sequence(pub u64);

impl Sequence {
    pub const NEVER: Self = Self(u64::MAX);

    /// The first of that millisecond.
    pub fn at(unix_millis: u64) -> Self {
        Self(unix_millis << COUNTER_BITS)
    }

    /// About when capture published it.
    pub fn unix_millis(self) -> u64 {
        self.0 >> COUNTER_BITS
    }
}

/// Names a table across renames. It is the sequence at which capture first met the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u64);

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Counts a table's records on the DDL topic, from 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SchemaVersion(pub u32);

impl SchemaVersion {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A table as someone saw it. Unlike a name, this means the same table however late it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableVersion {
    pub id: TableId,
    pub version: SchemaVersion,
}

/// A hybrid logical clock: milliseconds above a 20-bit counter. The counter keeps it growing when
/// the wall clock steps back, and the wall clock keeps it growing when the checkpoint is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock(Sequence);

impl Clock {
    pub fn observe(&mut self, unix_millis: u64) {
        self.0 = self.0.max(Sequence::at(unix_millis));
    }

    /// All that is published later has a higher sequence.
    pub fn now(self) -> Sequence {
        self.0
    }

    pub fn tick(&mut self) -> Sequence {
        self.0.0 += 1;
        self.0
    }
}

pub fn unix_millis() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// The first 48 bits of the text's SHA-256, which tell mapped names apart.
pub fn short_hash(text: &str) -> u64 {
    Sha256::digest(text)[..6]
        .iter()
        .fold(0, |hash, &byte| hash << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_grows_when_time_steps_back() {
        let mut clock = Clock::default();
        clock.observe(2_000);
        let first = clock.tick();
        clock.observe(1_000);
        assert!(clock.tick() > first);
    }

    #[test]
    fn the_hash_is_the_start_of_sha_256() {
        assert_eq!(short_hash("abc"), 0xba78_16bf_8f01);
    }
}
