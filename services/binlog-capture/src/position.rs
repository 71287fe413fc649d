//! How far the binlog has been read.

use serde::{Deserialize, Serialize};

use crate::gtid::{Gtid, GtidSet};
use crate::mariadb::DomainGtids;

/// Comparable only on one server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FilePosition {
    pub file_number: u64,
    pub offset: u64,
}

impl FilePosition {
    pub fn new(file: &str, offset: u64) -> Self {
        Self { file_number: file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0), offset }
    }

    /// An event's header holds only the low 32 bits of its end, and one transaction can take a file past them.
    pub fn after_event(self, end: u32) -> Self {
        let ahead = end.wrapping_sub(self.offset as u32);
        let moves = end != 0 && (ahead < 1 << 31 || u64::from(end) > self.offset);
        Self { offset: self.offset + if moves { u64::from(ahead) } else { 0 }, ..self }
    }
}

/// The end of the last whole transaction, and how much of the next is published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub server_uuid: String,
    pub file: String,
    pub at: FilePosition,
    /// Absent if the server does not use MySQL's GTIDs.
    pub gtids: Option<GtidSet>,
    /// MariaDB's.
    pub domain_gtids: Option<DomainGtids>,
    pub partial: Option<Partial>,
}

impl Position {
    /// Whether the stream has come to `other`, which may be another server's.
    pub fn has_reached(&self, other: &Self) -> bool {
        if self.server_uuid == other.server_uuid {
            return self.at >= other.at;
        }
        self.gtids.as_ref().zip(other.gtids.as_ref()).is_some_and(|(own, other)| other.is_within(own))
            || self
                .domain_gtids
                .as_ref()
                .zip(other.domain_gtids.as_ref())
                .is_some_and(|(own, other)| own.has_reached(other))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    pub gtid: Option<String>,
    /// Row events and statements, as the server that logged them cut them.
    pub events: u64,
    pub server_uuid: String,
}

/// A transaction's place.
#[derive(Clone, Debug)]
pub struct Mark {
    pub gtid: Option<Gtid>,
    pub start: FilePosition,
}

/// Transactions that a read is known to see.
#[derive(Debug)]
pub enum Visible {
    Gtids(GtidSet),
    UpTo(FilePosition),
}

impl Visible {
    pub fn includes(&self, mark: &Mark) -> bool {
        match self {
            Self::Gtids(set) => mark.gtid.as_ref().is_some_and(|gtid| set.contains(gtid)),
            Self::UpTo(end) => mark.start < *end,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_only_grow_and_pass_four_gibibytes() {
        let at = |offset| FilePosition::new("binlog.000012", offset);
        assert_eq!(at(4).file_number, 12);
        assert_eq!(at(500).after_event(0), at(500));
        assert_eq!(at(500).after_event(126), at(500));
        assert_eq!(at(4).after_event(3 << 30), at(3 << 30));
        assert_eq!(at((1 << 32) - 10).after_event(90), at((1 << 32) + 90));
    }
}
