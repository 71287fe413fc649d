//! Virtual columns that each session reads in its own time zone.
//!
//! Invariant: once the table is quiet, such a column is published as a session in the server's
//! default zone reads it. The binlog has the value of the session that wrote the row, and does not
//! tell that session's zone. So every logged row is followed by a read, and a change of the default
//! zone by a snapshot.

mod course;
mod default;
mod keys;
mod offsets;

pub use self::course::{Correction, Course, Situation};
pub use self::default::DefaultZone;
pub use self::keys::check_keys;
pub use self::offsets::daily_offsets;
