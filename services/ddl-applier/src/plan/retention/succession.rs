//! Passes kept and marked rows from a table to the one that replaces it.
//!
//! Invariant: the rows are copied before the new table takes any from Kafka. Doris forgets a delete
//! after a while, so a later copy would bring back rows that MySQL deleted during the rebuild.
//! Every row is copied, since a TRUNCATE may yet turn it into a kept one, and the rebuild then ends
//! like a refresh, with a sweep.

use lockstep_table::TableName;

use super::carry::{cannot_carry, carried};
use crate::model::error::ApplyError;
use crate::model::layout::Layout;
use crate::model::step::{Operation, Step};
use crate::model::tables::{DorisTable, TargetTables};
use crate::plan::draft::Draft;
use crate::plan::new_tables::create;

/// Makes the shadow of a table of its own, with the rows of `donor` where a policy needs them. Then
/// it drops the `obsolete` tables, each of which comes with the state that it belongs to.
pub fn open_shadow(
    draft: &mut Draft,
    layout: Layout,
    source_bytes: u64,
    donor: &TargetTables,
    obsolete: &[(&TargetTables, &DorisTable)],
) -> Result<(), ApplyError> {
    let shadow = DorisTable {
        name: draft.context.scratch("shadow", draft.change),
        layout,
    };
    // An earlier phase of this change has made it, with the same layout.
    if donor
        .shadow
        .as_ref()
        .is_some_and(|made| made.name == shadow.name)
    {
        return Ok(());
    }
    draft
        .steps
        .extend(create(&shadow, source_bytes, draft.context));
    let copied = prefill(draft, donor, &shadow);
    draft.then.sweep_below = (!copied.is_empty()).then_some(draft.sequence);
    draft.then.shadow = Some(shadow);
    for (owner, table) in obsolete {
        if copied.contains(&table.name) {
            draft.steps.push(Operation::Drop.on(&table.name));
        } else {
            retire(draft, owner, table)?;
        }
    }
    Ok(())
}

pub fn needs_prefill(draft: &Draft) -> bool {
    draft.context.policy.retains_rows() || !draft.then.kept.is_empty()
}

/// Copies the donor's rows into `to`, if a policy needs them and they fit. Gives the tables whose
/// rows it then has.
pub fn prefill(draft: &mut Draft, donor: &TargetTables, to: &DorisTable) -> Vec<TableName> {
    // Without a key, a row that is read again would not replace its copy.
    if !needs_prefill(draft) || to.layout.is_keyless() {
        return Vec::new();
    }
    // A prefilled shadow has all that the live table has, and the changes since.
    let shadow = donor.shadow.as_ref().filter(|_| donor.is_prefilled());
    let sources: Vec<_> = shadow
        .into_iter()
        .chain(&donor.live)
        .filter(|source| source.name != to.name)
        .collect();
    for (place, source) in sources.iter().enumerate() {
        if let Some(columns) = carried(source, to, draft.context) {
            let rows = donor.select(source, donor.first_sequence()..draft.sequence);
            draft.steps.push(columns.copy(&source.name, &to.name, rows));
            return sources[place..]
                .iter()
                .map(|source| source.name.clone())
                .collect();
        }
    }
    Vec::new()
}

/// Drops one of `owner`'s tables, once the draft's target has its kept and marked rows.
pub fn retire(
    draft: &mut Draft,
    owner: &TargetTables,
    table: &DorisTable,
) -> Result<(), ApplyError> {
    rescue(draft, owner, table)?;
    draft.steps.push(Operation::Drop.on(&table.name));
    Ok(())
}

/// Copies the kept and marked rows of one of `owner`'s tables into the draft's target, or parks.
pub fn rescue(
    draft: &mut Draft,
    owner: &TargetTables,
    table: &DorisTable,
) -> Result<(), ApplyError> {
    if draft.context.with_kept_rows.contains(&table.name) {
        draft.steps.push(copy_kept_rows(draft, owner, table)?);
    }
    if draft.context.with_deleted.contains(&table.name) {
        let rows = owner.marked_rows(table);
        let to = successor(draft, table).filter(|to| to.layout.has_soft_deletes());
        let Some((to, columns)) = to.and_then(|to| Some((to, carried(table, to, draft.context)?)))
        else {
            return Err(cannot_carry(&table.name, "soft_delete", &rows));
        };
        draft.steps.push(columns.copy(&table.name, &to.name, rows));
    }
    Ok(())
}

/// At the end of a rebuild that began with no copy, gives the shadow the live table's kept rows,
/// and as marked rows those that the snapshot did not bring again.
pub fn fill_up(draft: &mut Draft) -> Result<(), ApplyError> {
    let (had, context) = (draft.then.clone(), draft.context);
    let Some((live, shadow)) = had.live.as_ref().zip(had.shadow.as_ref()) else {
        return Ok(());
    };
    if context.with_kept_rows.contains(&live.name) {
        draft.steps.push(copy_kept_rows(draft, &had, live)?);
    }
    if shadow.layout.has_soft_deletes() {
        if let Some(columns) = carried(live, shadow, context) {
            let rows = had.unkept_rows(live, draft.sequence);
            draft.steps.push(
                columns
                    .marked_deleted()
                    .copy(&live.name, &shadow.name, rows),
            );
        } else if context.with_deleted.contains(&live.name) {
            return Err(cannot_carry(
                &live.name,
                "soft_delete",
                &had.marked_rows(live),
            ));
        }
    }
    if let Some(shard) = &mut draft.then.shard {
        shard.is_shadow_complete = true;
    }
    Ok(())
}

fn successor<'a>(draft: &'a Draft, from: &DorisTable) -> Option<&'a DorisTable> {
    draft.then.target().filter(|to| to.name != from.name)
}

fn copy_kept_rows(
    draft: &Draft,
    owner: &TargetTables,
    from: &DorisTable,
) -> Result<Step, ApplyError> {
    let rows = owner.kept_rows(from);
    // Without a key, a row that was read again would not replace its copy.
    let would_double = owner.kept.is_mixed && from.layout.is_keyless();
    let to = successor(draft, from).filter(|_| !would_double);
    match to.and_then(|to| Some((to, carried(from, to, draft.context)?))) {
        Some((to, columns)) => Ok(columns.copy(&from.name, &to.name, rows)),
        None => Err(cannot_carry(&from.name, "keep_on", &rows)),
    }
}
