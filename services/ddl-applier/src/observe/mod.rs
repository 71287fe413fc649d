//! Asks Doris and the sink's state what a plan depends on. Nothing here changes either.

pub mod doubts;
pub mod names;
pub mod shards;
pub mod tables;
