//! Keeps the outdated copies of a table without a key out of Doris's recycle bin.
//!
//! Such a table is rebuilt after each change that cannot be looked up, and the bin would hold
//! hundreds of its copies. Every other table that Lockstep drops or replaces can still be
//! recovered from there.

use std::sync::atomic::Ordering;

use lockstep_doris::{LiveColumn, SqlError, names};
use lockstep_wire::SEQUENCE_COLUMN;

use crate::model::step::{Operation, Step};
use crate::sink::Sink;

const FORCE: &str = " FORCE";

/// The step's SQL, with FORCE if it removes such a copy. `removed` are the columns of the table
/// that it removes.
pub async fn statement(
    sink: &Sink,
    step: &Step,
    removed: &[LiveColumn],
) -> Result<String, SqlError> {
    let is_keyless = removed
        .first()
        .is_some_and(|first| first.name == SEQUENCE_COLUMN);
    let is_forced = match step.operation {
        Operation::Replace { .. } => {
            is_keyless && !sink.lacks_forced_replace.load(Ordering::Relaxed)
        }
        // An adopted original has a shadow's name for a moment, but not our mark.
        Operation::Drop if is_keyless && names::is_scratch_table("shadow", &step.table) => sink
            .sql
            .column_comment(&step.table, SEQUENCE_COLUMN)
            .await?
            .is_some_and(|mark| mark == sink.owner),
        _ => false,
    };
    Ok(step.sql(&sink.owner) + if is_forced { FORCE } else { "" })
}

/// Whether the statement was refused only for a FORCE that this Doris lacks. It is then left out
/// from now on.
pub fn learns_from(sink: &Sink, step: &Step, statement: &str, refusal: &str) -> bool {
    let is_about_force = matches!(step.operation, Operation::Replace { .. })
        && statement.ends_with(FORCE)
        && refusal.contains(FORCE.trim());
    sink.lacks_forced_replace
        .fetch_or(is_about_force, Ordering::Relaxed);
    is_about_force
}
