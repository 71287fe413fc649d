//! Deletes, marks or keeps the rows of removed partitions, which are known by their values.
//!
//! Kept rows must stay apart from those that MySQL has, or the next sweep would take the former or
//! spare the latter. So they are written again with other sequences. In a table with a key, Doris
//! takes only a higher one, and they all get the change's own as a stamp. In a table without one the
//! sequence is the row's id, so each gets an id below all live ones.

use lockstep_config::Removal;
use lockstep_control::Outcome;
use lockstep_table::{RemovedRows, quote_identifier};
use lockstep_wire::{SEQUENCE_COLUMN, Sequence};

use super::carry::Carried;
use super::removal::{delete, remove};
use crate::model::conditions;
use crate::model::selection::Selection;
use crate::model::tables::DorisTable;
use crate::plan::draft::Draft;

/// Each kept partition adds a stamp to the table's state and to its sweeps.
const MOST_STAMPS: usize = 200;
/// Sequences have been above it since 2004. It is 35 years' worth, so a lowered id is below that of
/// every younger row.
const LOWERING: u64 = 1 << 60;

/// The table that has the rows, and their selection. An error tells why a snapshot must show which
/// they were.
pub fn select(draft: &Draft, rows: &RemovedRows) -> Result<(DorisTable, Selection), &'static str> {
    let then = &draft.then;
    let target = then
        .target()
        .filter(|_| !then.is_staging && !then.is_behind);
    let target = target.ok_or("it awaits a snapshot")?;
    if draft.context.keeps(Removal::DropPartition) {
        let is_scanned = target.layout.is_keyless() && then.sweep_below.is_some();
        if then.shadow.is_some() || is_scanned {
            return Err("some of the rows to keep may be in a table that a snapshot is to replace");
        }
        if target.layout.is_keyless() && then.first_sequence() > Sequence::default() {
            return Err("it has no key, and an earlier shard of its name has left rows");
        }
    }
    let mut selection = then.unkept_rows(target, draft.sequence);
    if !rows.any_of.iter().any(Vec::is_empty) {
        let condition = conditions::any_list(&target.layout, &rows.any_of);
        selection.condition =
            Some(condition.ok_or("Doris cannot compare its values with the bounds")?);
    }
    Ok((target.clone(), selection))
}

/// `select` has given the table and the rows.
pub fn remove_or_keep(draft: &mut Draft, table: &DorisTable, rows: Selection) -> Outcome {
    if rows.condition.as_deref() == Some("") {
        return Outcome::Nothing;
    }
    if !draft.context.keeps(Removal::DropPartition) {
        remove(draft, table, rows);
        return Outcome::Delete;
    }
    if table.layout.is_keyless() {
        lower(draft, table, rows);
    } else {
        stamp(draft, table, rows);
    }
    Outcome::Keep
}

fn stamp(draft: &mut Draft, table: &DorisTable, rows: Selection) {
    let stamp = draft.sequence;
    rewrite(draft, table, rows, stamp.0.to_string());
    if draft.then.kept.stamps.len() >= MOST_STAMPS {
        let earlier = Selection {
            also: std::mem::take(&mut draft.then.kept.stamps),
            ..draft.then.select(table, stamp..stamp)
        };
        rewrite(draft, table, earlier, stamp.0.to_string());
    }
    draft.then.kept.stamps.push(stamp);
}

fn lower(draft: &mut Draft, table: &DorisTable, mut rows: Selection) {
    let kept = &mut draft.then.kept;
    kept.below = kept
        .below
        .max(Sequence(draft.sequence.0.saturating_sub(LOWERING)));
    rows.range.start = kept.below;
    let lowered = format!("{} - {LOWERING}", quote_identifier(SEQUENCE_COLUMN));
    rewrite(draft, table, rows.clone(), lowered);
    delete(draft, table, rows);
}

/// `sequence` is the SQL for each row's new one.
fn rewrite(draft: &mut Draft, table: &DorisTable, rows: Selection, sequence: String) {
    let columns = Carried::all_of(&table.layout).with(SEQUENCE_COLUMN, sequence);
    draft
        .steps
        .push(columns.copy(&table.name, &table.name, rows));
}
