//! The kinds of thing that a change can become in Doris.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Create,
    Alter,
    /// A copy inside Doris has given the table a shape that no ALTER can.
    Copy,
    /// The rows of some partitions were deleted or marked by their values.
    Delete,
    Truncate,
    Drop,
    /// A policy has kept what MySQL removed.
    Keep,
    Adopt,
    /// A snapshot goes into a new table that users can already query.
    Fill,
    /// A snapshot goes into the live table.
    Refresh,
    /// A snapshot goes into a shadow table.
    Rebuild,
    Nothing,
    /// A later snapshot or drop has made the change pointless.
    Superseded,
}

/// It is written as it is stored.
impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
