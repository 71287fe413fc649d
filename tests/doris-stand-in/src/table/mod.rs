//! One table's definition and rows, and the rules for both. Nothing here does I/O or takes a lock.

pub mod additions;
pub mod alter;
pub mod casts;
pub mod cells;
pub mod create;
pub mod defaults;
pub mod finder;
pub mod indexes;
pub mod model;
pub mod names;
pub mod partitions;
pub mod print;
pub mod properties;
pub mod schema;
pub mod storage;
pub mod types;
pub mod value;
