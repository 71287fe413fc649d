//! The SQL that the stand-in understands: parsed in `parse`, run by a `Session`.

mod delete;
mod floats;
mod follower;
mod functions;
mod insert;
mod parse;
mod privileges;
mod processes;
mod pruning;
mod query;
mod recording;
mod session;
mod show;
mod statement;
mod views;
mod write;

pub use parse::names as parse_names;
pub use processes::Processes;
pub use query::Relation;
pub use recording::{ServerError, exchanges};
pub use session::{Outcome, SERVER_VERSION, Session};
pub use views::View;
