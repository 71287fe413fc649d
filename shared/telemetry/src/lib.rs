//! Logs, metrics, probes, failpoints and the restart policy.

pub mod failpoint;
mod http;
mod logs;
pub mod metrics;
mod parked;
mod supervise;

pub use http::serve;
pub use logs::{describe, init_logs};
pub use parked::Parked;
pub use supervise::{Backoff, Fatal, Readiness, supervise};
