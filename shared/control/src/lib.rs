//! What the DDL topic and a sink's state topic tell. The applier, the writers and the commands all
//! read those topics through this crate.

mod history;
mod log;
mod route;
mod state;

pub use history::{Entry, Place, Schema, SchemaHistory, Snapshot, Successions, TableHistory};
pub use log::DdlLog;
pub use route::{Route, Shortfall, route, spans, topic_end};
pub use state::{
    Applied, Forgotten, IdRange, Outcome, Replay, RequestSkips, SinkState, SinkTable, Skips, Stage,
    StateRecord, Stretch, TableProgress, Write,
};

/// Nothing in this many of the latest DDL records is forgotten, so that the status page can show
/// them.
pub const RECENT_RECORDS: usize = 100;
