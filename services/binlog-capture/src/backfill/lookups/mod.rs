//! Finds the rows that the binlog does not name: those that a cascade has changed, and the one that
//! an update or a delete means in a table without a key.
//!
//! MySQL no longer has them as they were, but the sinks do. So a change becomes a task, a sink tells
//! which rows it may mean, and for a cascade MySQL tells what has become of those. Too many rows do
//! no harm there. Tasks commit with the checkpoint, and what they publish commits with their end.
//!
//! Invariant: a row whose last record a cascade has outdated is the subject of a task, is a child of
//! such a row, or is in a table that awaits a snapshot. Four rules keep that true:
//!
//! - A question waits until the reads that began before its change have been published.
//! - A row that a read finds gone, or under a new key, makes tasks for its children.
//! - A read by new values also has the tables below searched for them, because a row may have had
//!   its new key only for a while.
//! - A row that the stream inserts while a cascade may still reach its table makes tasks for its
//!   children, because it may take the place of a removed row before a sink has found that one.

mod carry;
mod exchange;
mod keyless;
mod outcomes;
mod pending;
mod planner;
mod question;
mod queue;
mod task;

pub use self::exchange::Exchange;
pub use self::keyless::Record as KeylessRecord;
pub use self::outcomes::Outcomes;
pub use self::pending::{Lookups, Page};
pub use self::planner::Planner;
pub use self::task::{Descent, Logged, Task, Work};
