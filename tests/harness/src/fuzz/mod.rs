//! Random tables, settings and statements. [`run`] is `make fuzz`, and each of its seeds has three
//! parts.
//!
//! `statements.grammar` says what can be written on plain tables, with MySQL as the oracle. A
//! [`Workload`] writes it for the tables that MySQL has at the moment, and needs no pipeline, so
//! any test can run one beside its own faults.
//!
//! A story has few types, but `[[table]]` settings, cut-overs, bad rows and commands. A stage plays
//! it, and the model says what Doris must then hold.
//!
//! `unlogged` races cascades and changes to tables without a key, and forbids needless snapshots.

mod grammar;
mod leaks;
mod report;
mod runner;
pub(crate) mod stage;
pub(crate) mod story;
mod tables;
mod tally;
mod unlogged;
mod wide;
mod workload;
mod writer;

pub use leaks::secrets_in_kafka;
pub use report::{Report, Verdict};
pub use runner::{Part, run};
pub use tally::Tally;
pub use workload::{Mix, Workload};
