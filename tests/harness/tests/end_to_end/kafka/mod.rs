//! Topics and records, and a Kafka that is limited, changed or broken.

pub mod admin;
mod faults;
mod hosted;
pub mod later_requests;
mod lost_records;
mod many_tables;
pub mod records;
mod row_topics;
mod tokens;
