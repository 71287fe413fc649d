//! Gives a table a shape that no ALTER can, by copying its rows into a new table inside Doris.
//!
//! Invariant: the table takes no row between the copy and the swap, because the writers wait for
//! the change's version. Each row keeps its sequence, so the copy is safe to repeat.

use std::collections::BTreeMap;

use lockstep_control::Outcome;
use lockstep_doris::{DorisType, quote_string};
use lockstep_table::{ColumnId, TableName, quote_identifier as quoted};
use lockstep_wire::{Action, SEQUENCE_COLUMN, TableChange};

use super::alter::plan_alter;
use super::context::PlanContext;
use super::defaults;
use super::draft::Draft;
use super::new_tables::create;
use crate::model::error::{ApplyError, no_table};
use crate::model::layout::{Layout, LayoutColumn};
use crate::model::selection::Selection;
use crate::model::step::Operation;
use crate::model::tables::DorisTable;

/// It tells the tables that `scratch` names from others.
pub const PURPOSE: &str = "altered";

/// The name of the new table, until it takes the old one's.
pub fn scratch(context: &PlanContext, change: &TableChange) -> TableName {
    context.scratch(PURPOSE, change)
}

/// Whether the change is an ALTER that Doris cannot make in place.
pub fn is_needed(draft: &Draft) -> bool {
    let (Action::Alter { fills, .. }, Some(target)) = (&draft.change.action, draft.then.target())
    else {
        return false;
    };
    (draft.layout()).is_ok_and(|layout| plan_alter(&target.layout, layout, fills).is_err())
}

/// None of the table's rows may be among the change's misfits.
pub fn plan_copy(
    draft: &mut Draft,
    fills: &BTreeMap<ColumnId, String>,
) -> Result<Outcome, ApplyError> {
    let context = draft.context;
    let old = draft.then.target().ok_or_else(no_table)?.clone();
    let new = DorisTable {
        name: scratch(context, draft.change),
        layout: draft.layout()?,
    };
    if !new.layout.has_identity_of(&old.layout) {
        ensure_keys_differ(&old, context).map_err(ApplyError::NeedsSnapshot)?;
    }
    let computed = values(&old.layout, &new.layout, fills).map_err(ApplyError::NeedsSnapshot)?;

    // An earlier plan for this change may have made the table under other settings.
    draft.steps.push(Operation::Drop.on(&new.name));
    draft.steps.extend(create(&new, 0, context));
    let copy = Operation::Copy {
        to: new.name.table.clone(),
        to_database: None,
        columns: vec![SEQUENCE_COLUMN.into()],
        computed,
        rows: Some(Selection::below(Selection::END)),
    };
    let replace = Operation::Replace {
        live: old.name.table.clone(),
        configured: context.configured(Some(&old.layout), &new.layout),
    };
    draft
        .steps
        .extend([copy.on(&old.name), replace.on(&new.name)]);
    draft.then.target_mut().ok_or_else(no_table)?.layout = new.layout;
    Ok(Outcome::Copy)
}

/// MySQL has shown the new key to be unique only among the rows that it has.
fn ensure_keys_differ(old: &DorisTable, context: &PlanContext) -> Result<(), String> {
    if context.has_retained_rows(&old.name) {
        Err("its key changed, and it has kept or marked rows".into())
    } else if context.policy.dead_letters {
        Err("its key changed, and a dead letter may have left an outdated row".into())
    } else {
        Ok(())
    }
}

/// The new table's columns, each with the SQL for its value. An error tells why only MySQL has them.
fn values(
    old: &Layout,
    new: &Layout,
    fills: &BTreeMap<ColumnId, String>,
) -> Result<Vec<(String, String)>, String> {
    let partitions = |layout: &Layout| layout.partition.map(|it| (it.column, it.unit));
    let has_same_settings = old.storage == new.storage
        && old.has_soft_deletes() == new.has_soft_deletes()
        && partitions(old) == partitions(new);
    if !has_same_settings || new.is_keyless() && !old.is_keyless() {
        return Err("its partition column or its settings changed".into());
    }
    let mut values = Vec::new();
    for now in &new.columns {
        let value = match (old.column(now.id), fills.get(&now.id)) {
            (Some(was), _) => converted(was, now)?,
            (None, _) if now.key => return Err("its key has a column that Doris lacks".into()),
            (None, Some(fill)) => quote_string(&defaults::stored(now, fill)?),
            (None, None) => continue,
        };
        values.push((now.name.clone(), value));
    }
    Ok(values)
}

/// An INSERT casts each value to its column's type.
fn converted(was: &LayoutColumn, now: &LayoutColumn) -> Result<String, String> {
    use DorisType::{Date, DateTime, Decimal, Double, Float, Integer, String as Text, Varchar};
    let is_cast_exactly = was.kind.widens_to(now.kind)
        || matches!(
            (was.kind, now.kind),
            (
                Integer { .. } | Decimal { .. },
                Integer { .. } | Decimal { .. }
            ) | (Integer { .. }, Float | Double | Varchar { .. } | Text)
                | (Varchar { .. } | Text, Varchar { .. } | Integer { .. })
                | (DateTime { .. }, DateTime { .. } | Date)
        );
    if is_cast_exactly && was.encoding == now.encoding {
        return Ok(quoted(&was.name));
    }
    Err(format!(
        "Doris cannot convert column {:?} from {} to {}",
        now.name, was.kind, now.kind
    ))
}
