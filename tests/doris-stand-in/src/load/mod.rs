//! Turns the headers and body of a Stream Load into changes to a table.

mod body;
mod headers;
mod plan;

pub use body::{Tally, read};
pub use headers::Headers;
pub use plan::Plan;
