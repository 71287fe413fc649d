//! One table's definition and rows, and the rules for both. Nothing here does I/O or takes a lock.

pub mod additions;
pub mod alter;
pub mod cells;
pub mod create;
pub mod names;
pub mod schema;
pub mod storage;
pub mod types;
pub mod value;
