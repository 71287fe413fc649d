//! Takes a shard out of a merged table.

use lockstep_config::Removal;
use lockstep_control::Outcome;
use lockstep_doris::names;
use lockstep_table::TableName;

use super::group::Group;
use super::promotion::promote;
use crate::model::departed::Departed;
use crate::model::error::ApplyError;
use crate::model::layout::{Encoding, Layout, LayoutColumn};
use crate::model::plan::Plan;
use crate::model::selection::Selection;
use crate::model::step::Operation;
use crate::model::tables::{DorisTable, TargetTables};
use crate::plan::draft::Draft;
use crate::plan::new_tables::create;
use crate::plan::retention::removal::{delete, discard_scan, remove_rows};

/// Takes the shard's rows and columns out, but for those that a policy retains. `is_dropped` tells
/// that MySQL no longer has the rows, under any name that is captured.
pub fn depart(group: &mut Group, draft: &mut Draft, is_dropped: bool) -> Outcome {
    let (had, context) = (draft.then.clone(), draft.context);
    let keeps_all = is_dropped && context.keeps(Removal::DropTable);
    let marks_all = is_dropped && context.policy.soft_delete;
    let retains = |table: &&DorisTable| {
        let has_rows = keeps_all
            || marks_all && table.layout.has_soft_deletes()
            || context.has_retained_rows(&table.name);
        has_rows && table.layout.is_shared() && !context.missing.contains(&table.name)
    };
    if keeps_all && had.shadow.is_none() {
        discard_scan(draft);
    }
    if let Some(shadow) = &had.shadow {
        if retains(&shadow) {
            set_apart(draft, shadow);
        }
        leave_table(group, draft, shadow);
    }
    let Some(live) = had.live.as_ref().filter(retains) else {
        if let Some(live) = &had.live {
            leave_table(group, draft, live);
        }
        return Outcome::Drop;
    };
    if marks_all && !keeps_all {
        remove_rows(draft, live, draft.sequence);
    } else if !keeps_all {
        let unmarked = live.layout.has_soft_deletes().then_some(false);
        let rows = had.unkept_rows(live, draft.sequence);
        delete(
            draft,
            live,
            Selection {
                deleted: unmarked,
                ..rows
            },
        );
    }
    note_departure(group, draft, live);
    Outcome::Keep
}

/// Removes all that the shard has in a table, and with the last shard the table.
pub fn leave_table(group: &mut Group, draft: &mut Draft, table: &DorisTable) {
    let has_siblings = group
        .siblings
        .iter()
        .any(|it| it.layout_in(&table.name).is_some());
    if has_siblings || group.departed_in(&table.name).is_some() {
        let rows = draft
            .then
            .select(table, draft.then.first_sequence()..draft.sequence);
        delete(draft, table, rows);
        group.drop_unused(draft, table, None);
    } else {
        draft.steps.push(Operation::Drop.on(&table.name));
        group.tables.retain(|other| other.name != table.name);
    }
}

/// Empties the departed shards' values in the columns that this shard's `layout` now masks, because
/// no snapshot reads their rows again.
pub fn mask_departed(group: &mut Group, draft: &mut Draft, layout: &Layout) {
    let (Some(mut departed), Some(live)) = (group.departed_in(&group.name).cloned(), group.live())
    else {
        return;
    };
    let is_newly_masked = |was: &LayoutColumn| {
        let now = layout.like(&was.name);
        now.is_some_and(|now| {
            matches!(now.encoding, Encoding::Masked(_)) && now.encoding != was.encoding
        })
    };
    let columns = &mut departed.table.layout.columns;
    if !columns.iter().any(is_newly_masked) {
        return;
    }
    columns.retain(|was| !is_newly_masked(was) && live.find(&was.name).is_some());
    for rows in departed.rows() {
        draft
            .steps
            .push(copy_as_is(&departed.table, rows).on(&live.name));
    }
    group.departed = Some(departed);
}

/// Writes the columns of `to`, so that any others get their defaults.
fn copy_as_is(to: &DorisTable, rows: Selection) -> Operation {
    Operation::Copy {
        to: to.name.table.clone(),
        to_database: None,
        columns: to.layout.names(),
        computed: Vec::new(),
        rows: Some(rows),
    }
}

/// The shadow may never go live, so the shard's rows in it get a table of their own.
fn set_apart(draft: &mut Draft, shadow: &DorisTable) {
    let rows = draft
        .then
        .select(shadow, draft.then.first_sequence()..draft.sequence);
    let stem = TableName::new(
        &shadow.name.database,
        rows.origin.as_deref().unwrap_or_default(),
    );
    let copy = DorisTable {
        name: names::kept_table(&names::table(&stem), "unfinished", draft.sequence),
        layout: shadow.layout.clone(),
    };
    draft.steps.extend(create(&copy, 0, draft.context));
    draft.steps.push(copy_as_is(&copy, rows).on(&shadow.name));
}

fn note_departure(group: &mut Group, draft: &Draft, live: &DorisTable) {
    let Some(shard) = &draft.then.shard else {
        return;
    };
    let mut departed = Departed {
        table: live.clone(),
        origins: Default::default(),
        adopted: draft.then.adopted.clone(),
    };
    if let Some(earlier) = group.departed_in(&live.name) {
        departed.table.layout = earlier.added_to(departed.table.layout);
        departed.origins.clone_from(&earlier.origins);
    }
    departed
        .origins
        .insert(shard.origin.clone(), draft.sequence);
    group.departed = Some(departed);
}

/// Takes a shard out that goes on under another name or other settings.
pub fn plan_leaving(mut draft: Draft, group: &mut Group) -> Result<Plan, ApplyError> {
    depart(group, &mut draft, false);
    finish_departure(group, &mut draft)?;
    Ok(draft.preparation())
}

/// The shadow may have waited only for this shard.
pub fn finish_departure(group: &mut Group, draft: &mut Draft) -> Result<(), ApplyError> {
    draft.then = TargetTables {
        adopted: draft.then.adopted.take(),
        ..TargetTables::default()
    };
    promote(group, draft)?;
    draft.then = TargetTables::default();
    Ok(())
}
