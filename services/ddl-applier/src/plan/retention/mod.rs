//! The retention policy: what `keep_on` and `soft_delete` make of the rows that MySQL removes.
//!
//! Invariant: once rows are kept, no step deletes them but a TRUNCATE that is mirrored. They are
//! the rows below a sequence, and those with a stamp. A sweep spares them, and a rebuild carries
//! them over or parks.

pub mod carry;
pub mod columns;
pub mod partitions;
pub mod removal;
pub mod succession;
