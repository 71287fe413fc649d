//! Random tables and random DDL and DML, with MySQL as the oracle.
//!
//! `statements.grammar` says what can be written. A [`Workload`] writes it for the tables that MySQL has at the
//! moment, and needs no pipeline, so any test can run one beside its own faults. [`run`] is `make fuzz`.

mod grammar;
mod runner;
mod tables;
mod tally;
mod workload;
mod writer;

pub use runner::{Report, run};
pub use tally::Tally;
pub use workload::{Mix, Workload};
