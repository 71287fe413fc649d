//! Decides which steps a change needs, from a table's state and from what was observed in Doris.
//!
//! No I/O happens here. `change` is the planner, and `snapshot_tests` shows its SQL for each action,
//! setting and state of Doris.

pub mod adopt;
pub mod alter;
pub mod buckets;
pub mod change;
pub mod context;
pub mod copy;
pub mod defaults;
pub mod draft;
pub mod moves;
pub mod new_tables;
pub mod own_table;
pub mod preview;
pub mod retention;
pub mod shards;
#[cfg(test)]
mod snapshot_tests;
pub mod take_over;
