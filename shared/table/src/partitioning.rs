//! How MySQL divides a table's rows among partitions, where their values tell.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Partitioning {
    /// Only the server can tell. Definitions on the DDL topic, and those from release 0.1.0, have
    /// this.
    #[default]
    Unknown,
    /// The table has no partitions, or has them by a hash or by some other expression.
    Unbounded,
    /// Rows have joined a partition unchecked, and may lie outside its bounds.
    Unchecked,
    Bounded(Box<Partitions>),
}

impl Partitioning {
    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partitions {
    /// MySQL refers to them by name, so they do not follow a column that is renamed.
    pub columns: Vec<String>,
    /// It takes the only column, and the bounds are then its results.
    pub function: Option<PartitionFunction>,
    /// Ranges are in rising order.
    pub partitions: Vec<Partition>,
    /// A sink may hold NULL for a date such as `2020-00-00`, which need not lie where NULL does.
    pub may_have_invalid_dates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartitionFunction {
    Year,
    ToDays,
    ToSeconds,
    UnixTimestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    /// Whether `tuples` lists the rows' values. Otherwise its only tuple is above them all.
    pub is_list: bool,
    /// Each has a value for each column. `None` is NULL in a list, and MAXVALUE in a range.
    pub tuples: Vec<Vec<Option<String>>>,
}
