//! Removes rows that have no event of their own, which a policy lowers to delete, mark or keep.
//!
//! A row is marked by writing it again with its own sequence. On a tie Doris takes the later write,
//! and any row that MySQL still has comes with a higher sequence.

use lockstep_config::Removal;
use lockstep_control::Outcome;
use lockstep_wire::{Action, Cause, Sequence, TableChange};

use super::carry::Carried;
use crate::model::error::{ApplyError, no_table};
use crate::model::selection::Selection;
use crate::model::step::Operation;
use crate::model::tables::DorisTable;
use crate::plan::context::PlanContext;
use crate::plan::draft::Draft;

/// Deletes or marks the rows below a sequence, except the kept ones.
pub fn remove_rows(draft: &mut Draft, table: &DorisTable, below: Sequence) {
    remove(draft, table, draft.then.unkept_rows(table, below));
}

/// Deletes the rows, or marks them if the table has soft deletes.
pub fn remove(draft: &mut Draft, table: &DorisTable, rows: Selection) {
    if !table.layout.has_soft_deletes() {
        delete(draft, table, rows);
    } else if !draft.context.missing.contains(&table.name) {
        let columns = Carried::all_of(&table.layout);
        let unmarked = Selection {
            deleted: Some(false),
            ..rows
        };
        draft.steps.push(
            columns
                .marked_deleted()
                .copy(&table.name, &table.name, unmarked),
        );
    }
}

/// Deletes rows whatever the policy says, because they are elsewhere too.
pub fn delete(draft: &mut Draft, table: &DorisTable, rows: Selection) {
    if !draft.context.missing.contains(&table.name) {
        draft.steps.push(Operation::Sweep { rows }.on(&table.name));
    }
}

pub fn truncate(draft: &mut Draft) -> Result<Outcome, ApplyError> {
    if draft.context.keeps(Removal::Truncate) {
        discard_scan(draft);
        keep_all(draft, false);
        return Ok(Outcome::Keep);
    }
    draft.then.kept.set_below(draft.then.first_sequence());
    let had = draft.then.clone();
    let target = had.target().ok_or_else(no_table)?;
    if had.shard.is_some() {
        // The shadow may wait long for the other shards, so the live table must show it too.
        for table in had.tables() {
            remove_rows(draft, table, draft.sequence);
        }
    } else if target.layout.has_soft_deletes() {
        remove_rows(draft, target, draft.sequence);
    } else {
        draft.steps.push(Operation::Truncate.on(&target.name));
    }
    Ok(Outcome::Truncate)
}

/// Only the snapshot that follows tells which rows went.
pub fn remove_partition(draft: &mut Draft) -> Outcome {
    if !draft.context.keeps(Removal::DropPartition) {
        return Outcome::Nothing;
    }
    keep_all(draft, true);
    Outcome::Keep
}

/// Whether a snapshot begins after a gap, in which a TRUNCATE or a partition's drop that the policy
/// names may have gone unseen.
pub fn may_have_missed_one(change: &TableChange, context: &PlanContext) -> bool {
    let is_begin = matches!(change.action, Action::SnapshotBegin { .. });
    let has_gap =
        change.action.has_cause(Cause::Unresolved) || is_begin && change.barrier.is_none();
    let keeps_rows = context.keeps(Removal::Truncate) || context.keeps(Removal::DropPartition);
    has_gap && keeps_rows && !has_lost_all_rows(change, context)
}

/// Whether a snapshot begins after a TRUNCATE that had no record, and that the policy does not name.
fn has_lost_all_rows(change: &TableChange, context: &PlanContext) -> bool {
    change.action.has_cause(Cause::Truncated) && !context.keeps(Removal::Truncate)
}

/// At a snapshot's begin, decides which of the earlier rows its sweep is to spare.
pub fn choose_kept_rows(draft: &mut Draft) {
    if has_lost_all_rows(draft.change, draft.context) {
        draft.then.kept.set_below(draft.then.first_sequence());
    } else if may_have_missed_one(draft.change, draft.context) && draft.then.live.is_some() {
        keep_all(draft, true);
    }
}

/// At a snapshot's end, removes the rows that it did not bring again.
pub fn sweep(draft: &mut Draft) {
    if let Some(below) = draft.then.sweep_below.take()
        && let Some(target) = draft.then.target().cloned()
    {
        remove_rows(draft, &target, below);
    }
}

/// `is_mixed` tells that MySQL still has some of the rows.
fn keep_all(draft: &mut Draft, is_mixed: bool) {
    draft.then.kept.set_below(draft.sequence);
    draft.then.kept.is_mixed = is_mixed;
}

/// A half-finished scan of a table without a key has rows that were there before it too, and both
/// would be kept.
pub fn discard_scan(draft: &mut Draft) {
    let then = &draft.then;
    let Some(target) = then.target().filter(|it| it.layout.is_keyless()).cloned() else {
        return;
    };
    let has_second_table =
        then.live.is_some() && then.shadow.is_some() && !then.is_staging && !then.is_prefilled();
    let begin = if has_second_table {
        Some(then.kept.below)
    } else {
        then.sweep_below
    };
    if let Some(begin) = begin {
        let rows = then.select(&target, begin.max(then.kept.below)..draft.sequence);
        delete(draft, &target, rows);
    }
}
