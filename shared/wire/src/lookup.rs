//! Capture's questions about the rows that it has published, and the sinks' answers. Both travel
//! on the reports topic, and either may be lost or come twice.

use serde::{Deserialize, Serialize};

use crate::{Sequence, TableId, TableVersion};

/// It is sent only when all of the table's earlier rows are committed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    pub table: TableVersion,
    pub searches: Vec<Search>,
}

impl Question {
    pub const KEY: &str = "question";
    /// Capture waits this long for an answer, and then takes a snapshot.
    pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(600);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub purpose: Purpose,
    /// A JSON object with some of the table's columns, as on the row topic.
    pub values: String,
    /// Only rows with a lower `_lockstep_seq` count.
    pub below: Sequence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Finds the rows whose values MySQL may take for these, under any collation. It gives their
    /// keys, or in a table without a key each of their own spellings of the values.
    Children,
    /// Finds the newest rows that have exactly these values, and gives only their ids.
    Copies { most: usize },
    /// Finds the rows that have exactly these values, and gives their ids and images.
    Group,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub question: u64,
    pub table: TableId,
    pub finding: Finding,
}

impl Reply {
    pub const KEY: &str = "reply";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The rows of each search, newest first.
    Rows(Vec<Vec<FoundRow>>),
    /// The rows do not fit one record.
    TooMany,
    /// The sink cannot be sure, for this reason.
    Unsure(String),
}

/// A row's `_lockstep_seq`, and the JSON object that the purpose asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FoundRow(pub Sequence, pub String);
