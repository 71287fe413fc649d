//! The placement of a shard.

use std::collections::BTreeMap;

use lockstep_control::Outcome;
use lockstep_doris::names::same_column;
use lockstep_doris::{DorisType, quote_default};
use lockstep_table::ColumnId;
use lockstep_wire::Action;

use super::departure::{depart, finish_departure};
use super::fit::SharedTable;
use super::group::{Group, has_column};
use super::join::join;
use super::promotion::promote;
use crate::model::error::{ApplyError, no_table};
use crate::model::layout::{Layout, LayoutColumn};
use crate::plan::adopt::needs_rows;
use crate::plan::alter::plan_alter;
use crate::plan::change::Placement;
use crate::plan::draft::Draft;
use crate::plan::retention::removal::{discard_scan, remove_rows};

pub struct InGroup<'a> {
    pub group: Group<'a>,
    /// A snapshot of the shard is open after the change.
    pub in_snapshot: bool,
}

impl Placement for InGroup<'_> {
    fn create(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError> {
        if self.group.is_name_taken && draft.then.adopted.is_some() {
            return Err(needs_rows());
        }
        // Rows that it has already are those of a table of its name that left the filter.
        let has_rows = draft.then.target().is_some();
        join(&mut self.group, draft, 0)?;
        draft.then.sweep_below = None;
        draft.then.is_staging = false;
        if has_rows {
            for table in draft.then.clone().tables() {
                remove_rows(draft, table, draft.sequence);
            }
        }
        Ok(Outcome::Create)
    }

    fn alter(
        &mut self,
        draft: &mut Draft,
        fills: &BTreeMap<ColumnId, String>,
    ) -> Result<Outcome, ApplyError> {
        let old = draft.then.target().ok_or_else(no_table)?.clone();
        let (own_operations, layout) =
            plan_alter(&old.layout, draft.layout()?, fills).map_err(ApplyError::NeedsSnapshot)?;
        let needs_snapshot = |reason: &str| ApplyError::NeedsSnapshot(reason.into());
        let table = self
            .group
            .table(&old.name)
            .filter(|table| old.layout.is_described_by(&table.columns));
        let table = table
            .ok_or_else(|| needs_snapshot("someone changed the Doris table that it shares"))?;
        let shard = draft.then.shard.as_mut().ok_or_else(no_table)?;
        for column in &layout.columns {
            if !has_right_values(table, &old.layout, column, &shard.abandoned) {
                let reason = format!(
                    "its rows need new values in the shared column {:?}",
                    column.name
                );
                return Err(ApplyError::NeedsSnapshot(reason));
            }
        }
        let operations = table
            .fit(&layout)
            .ok_or_else(|| needs_snapshot("it no longer fits the table that it shares"))?;
        for column in &old.layout.columns {
            if !has_column(&layout, &column.name) {
                shard.abandoned.push(column.name.clone());
            }
        }
        self.group.make_room(draft, &old.name, operations);
        self.group.drop_unused(draft, &old, Some(&layout));
        draft.then.target_mut().ok_or_else(no_table)?.layout = layout;
        Ok(if own_operations.is_empty() {
            Outcome::Nothing
        } else {
            Outcome::Alter
        })
    }

    fn begin_snapshot(
        &mut self,
        draft: &mut Draft,
        source_bytes: u64,
    ) -> Result<Outcome, ApplyError> {
        if draft.context.policy.may_keep() && draft.then.sweep_below.is_some() {
            discard_scan(draft);
        }
        join(&mut self.group, draft, source_bytes)
    }

    fn stage(&mut self, draft: &mut Draft) -> Result<(), ApplyError> {
        let (had, open_scan) = (
            draft.then.target().map(|it| it.name.clone()),
            draft.then.sweep_below,
        );
        join(&mut self.group, draft, 0)?;
        let stays = draft.then.target().map(|it| &it.name) == had.as_ref();
        draft.then.sweep_below = open_scan.filter(|_| stays);
        if let Some(shard) = &mut draft.then.shard {
            shard.filled_at = None;
        }
        draft.departed.clone_from(&self.group.departed);
        Ok(())
    }

    fn drop_table(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError> {
        let is_dropped = !draft.change.lives_on;
        let outcome = depart(&mut self.group, draft, is_dropped);
        finish_departure(&mut self.group, draft)?;
        Ok(outcome)
    }

    fn promote(&mut self, draft: &mut Draft) -> Result<(), ApplyError> {
        if draft.change.action == Action::Drop {
            return Ok(());
        }
        let is_filled = !self.in_snapshot && !draft.then.is_staging;
        if let Some(shard) = &mut draft.then.shard {
            shard.filled_at = is_filled.then_some(draft.sequence);
        }
        promote(&mut self.group, draft)
    }
}

/// Whether the shard's rows already have the values that MySQL's have in this column.
fn has_right_values(
    table: &SharedTable,
    old: &Layout,
    column: &LayoutColumn,
    abandoned: &[String],
) -> bool {
    match (old.column(column.id), table.find(&column.name)) {
        // Another shard may have widened it, and then our rows were loaded as DOUBLEs.
        (Some(was), _) => {
            same_column(&was.name, &column.name)
                && (was.kind, column.kind) != (DorisType::Float, DorisType::Double)
        }
        // Our rows have had the default of whichever shard added it first.
        (None, Some(found)) => {
            found.default.as_deref().and_then(quote_default) == column.default
                && !has_column(old, &column.name)
                && !abandoned.iter().any(|name| same_column(name, &column.name))
        }
        (None, None) => true,
    }
}
