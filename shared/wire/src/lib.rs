//! The records on Lockstep's topics. `docs/wire-format.md` describes them.

mod control;
mod ddl;
mod envelope;
mod fields;
mod format;
mod history;
mod ids;
mod lookup;
mod partition;
mod problem;
mod report;
mod topics;

pub use control::{DeadLetter, Request, TableState, Target, TargetColumn};
pub use ddl::{Action, Barrier, Cause, DdlRecord, Span, TableChange};
pub use envelope::{Op, Row, RowStamp, Source};
pub use fields::{field, fields, json_name, object, text_of};
pub use format::{FORMAT, FormatError, decode, encode};
pub use history::{Statement, statement_in};
pub use ids::{
    Clock, DELETED_COLUMN, ORIGIN_COLUMN, PARTITION_COLUMN, SEQUENCE_COLUMN, SchemaVersion,
    Sequence, TableId, TableVersion, keyless_key, short_hash, unix_millis,
};
pub use lookup::{Finding, FoundRow, Purpose, Question, Reply, Search};
pub use partition::partition_of;
pub use problem::{Code, Problem};
pub use report::{Remark, Report, Written};
pub use topics::{PASSING_SINK, Topics, collision_form};
