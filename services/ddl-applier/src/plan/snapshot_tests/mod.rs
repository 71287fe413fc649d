//! Snapshots of the SQL that the planners give, by action, settings and state of Doris.
//!
//! After a change of a planner, read the differences that `cargo insta review` shows before you
//! accept them.

mod adoption;
mod causes;
mod one_table;
mod partitions;
mod shards;
mod story;
mod take_over;
