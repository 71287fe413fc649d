//! Gives a table of its own another name in Doris, or frees the one that it has.

use lockstep_doris::{TableCase, names};
use lockstep_table::TableName;

use super::draft::Draft;
use super::retention::succession::open_shadow;
use crate::model::error::{ApplyError, foreign};
use crate::model::plan::Plan;
use crate::model::step::Operation;
use crate::model::tables::{Shard, TargetTables};
use crate::model::text_dates::with_text_of;

/// Moves the live table to `to`, or gives `None` if there is nothing to move.
pub fn plan_move(
    targets: &TargetTables,
    to: &TableName,
    is_occupied: bool,
) -> Result<Option<Plan>, ApplyError> {
    // Doris renames only within a database.
    if targets
        .target()
        .is_some_and(|target| target.name.database != to.database)
    {
        return Ok(Some(Plan::new(targets.drops(), TargetTables::default())));
    }
    let Some(live) = targets.live.as_ref().filter(|live| live.name != *to) else {
        return Ok(None);
    };
    if is_occupied {
        return Err(foreign(to));
    }
    let step = Operation::Rename {
        to: to.table.clone(),
    }
    .on(&live.name);
    Ok(Some(Plan::new(vec![step], targets.renamed(to))))
}

/// A table whose new name Doris takes for its old one needs no statement, and Doris would refuse
/// one.
pub fn plan_respelling(targets: &TargetTables, to: &TableName, case: TableCase) -> Option<Plan> {
    let live = targets.live.as_ref()?;
    case.are_namesakes(&live.name, to)
        .then(|| Plan::new(Vec::new(), targets.renamed(to)))
}

/// Gives up the table's Doris tables for a staging table, so it needs a snapshot. `holder` has rows
/// that pass to it in a cut-over, and keeps its live table.
pub fn plan_restart(mut draft: Draft, holder: Option<&TargetTables>) -> Result<Plan, ApplyError> {
    let own = draft.then.clone();
    let mut obsolete: Vec<_> = own.tables().map(|table| (&own, table)).collect();
    if let Some(holder) = holder {
        let has_kept_rows = own
            .tables()
            .any(|table| draft.context.with_kept_rows.contains(&table.name));
        draft.then.kept = holder.kept.clone();
        draft.then.adopted = holder.adopted.clone();
        if has_kept_rows {
            draft.then.kept.join(&own.kept);
        }
        if let Some(shadow) = &holder.shadow {
            obsolete.insert(0, (holder, shadow));
        }
    }
    // The holder's rows may have invalid dates that this table never had.
    let donors = holder.into_iter().flat_map(TargetTables::tables);
    let layout = with_text_of(draft.layout()?, donors.map(|table| &table.layout));
    draft.then.live = None;
    draft.then.is_staging = true;
    open_shadow(&mut draft, layout, 0, holder.unwrap_or(&own), &obsolete)?;
    Ok(draft.preparation())
}

/// Frees the name of a table that was kept after its drop.
pub fn plan_eviction(targets: &TargetTables) -> Option<Plan> {
    let (live, since) = targets.live.as_ref().zip(targets.kept.dropped_at)?;
    let step = Operation::Rename {
        to: names::kept_table(&live.name, "dropped", since).table,
    }
    .on(&live.name);
    Some(Plan::new(vec![step], TargetTables::default()))
}

/// Gives up the tables that a new shard had to itself. One with kept or marked rows is set apart.
pub fn plan_becoming_shard(mut draft: Draft) -> Plan {
    let (own, context) = (std::mem::take(&mut draft.then), draft.context);
    let may_keep = context.policy.may_keep() || own.has_retained_rows();
    for table in own.tables() {
        let is_live = own.live.as_ref() == Some(table);
        if is_live && table.name == context.name && !may_keep {
            // It has the name that the shards are to share, so it stays until theirs replaces it.
            let shard = Shard {
                is_stale: true,
                ..Shard::new(&draft.change.name, &context.name)
            };
            draft.then.live = Some(table.clone());
            draft.then.shard = Some(shard);
            draft.then.adopted.clone_from(&own.adopted);
        } else if context.has_retained_rows(&table.name) {
            let stem = own
                .live
                .as_ref()
                .map_or(&draft.change.name, |live| &live.name);
            let to = names::kept_table(
                stem,
                if is_live { "unmerged" } else { "unfinished" },
                draft.sequence,
            );
            tracing::info!(table = %draft.change.name, "its kept and marked rows are in Doris table {to}");
            draft
                .steps
                .push(Operation::Rename { to: to.table }.on(&table.name));
        } else {
            draft.steps.push(Operation::Drop.on(&table.name));
        }
    }
    draft.preparation()
}
