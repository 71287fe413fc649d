//! The placement of a table that has its Doris table to itself.

use std::collections::BTreeMap;

use lockstep_config::Removal;
use lockstep_control::Outcome;
use lockstep_doris::names;
use lockstep_table::ColumnId;
use lockstep_wire::{Action, Cause};

use super::adopt::{displace, needs_rows};
use super::alter::{comments, plan_alter};
use super::change::Placement;
use super::copy::plan_copy;
use super::defaults;
use super::draft::Draft;
use super::new_tables::create;
use super::retention::succession::{open_shadow, retire};
use crate::model::additions::Configured;
use crate::model::error::{ApplyError, foreign, no_table};
use crate::model::layout::Layout;
use crate::model::step::Operation;
use crate::model::tables::{DorisTable, TargetTables};

pub struct OwnTable;

impl Placement for OwnTable {
    fn create(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError> {
        let (change, context) = (draft.change, draft.context);
        if draft
            .then
            .adopted
            .as_ref()
            .is_some_and(|adopted| adopted.by == change.table)
        {
            return match draft.then.live {
                Some(_) => Ok(Outcome::Adopt),
                None => Err(needs_rows()),
            };
        }
        if draft.then.live.is_none() && context.existing.is_some() {
            return Err(foreign(&context.name));
        }
        let had = std::mem::take(&mut draft.then);
        let live = DorisTable {
            name: context.name.clone(),
            layout: draft.layout()?,
        };
        for table in had.tables() {
            retire(draft, &had, table)?;
        }
        draft.steps.extend(create(&live, 0, context));
        draft.then.live = Some(live);
        Ok(Outcome::Create)
    }

    fn alter(
        &mut self,
        draft: &mut Draft,
        fills: &BTreeMap<ColumnId, String>,
    ) -> Result<Outcome, ApplyError> {
        let target = draft.then.target().ok_or_else(no_table)?;
        let (operations, layout) = match plan_alter(&target.layout, draft.layout()?, fills) {
            Ok(planned) => planned,
            // A snapshot follows anyway.
            Err(reason) if draft.then.is_staging => return Err(ApplyError::NeedsSnapshot(reason)),
            Err(_) => return plan_copy(draft, fills),
        };
        let outcome = if operations.is_empty() {
            Outcome::Nothing
        } else {
            Outcome::Alter
        };
        for operation in operations {
            draft.steps.push(operation.on(&target.name));
        }
        draft.then.target_mut().ok_or_else(no_table)?.layout = layout;
        Ok(outcome)
    }

    fn begin_snapshot(
        &mut self,
        draft: &mut Draft,
        source_bytes: u64,
    ) -> Result<Outcome, ApplyError> {
        let (change, context) = (draft.change, draft.context);
        let (had, layout) = (draft.then.clone(), draft.layout()?);
        if had.live.is_none() && context.existing.is_some() && had.adopted.is_none() {
            return Err(foreign(&context.name));
        }
        let joins_later = matches!(
            change.action,
            Action::SnapshotBegin {
                cause: Cause::Added,
                ..
            }
        );
        let is_first = change.barrier.is_none() && !joins_later;
        let outcome = match &had.live {
            Some(live) if can_refresh(draft, &live.layout, &layout) => {
                refresh(draft, live, layout);
                Outcome::Refresh
            }
            // Nobody can be reading a new pipeline's table, so it fills in the open.
            None if is_first && context.existing.is_none() => {
                let live = DorisTable {
                    name: context.name.clone(),
                    layout,
                };
                draft.steps.extend(create(&live, source_bytes, context));
                draft.then.live = Some(live);
                draft.then.sweep_below = None;
                Outcome::Fill
            }
            _ => {
                draft.then.live.take_if(|_| context.existing.is_none());
                let obsolete = Vec::from_iter(had.shadow.as_ref().map(|shadow| (&had, shadow)));
                open_shadow(draft, layout, source_bytes, &had, &obsolete)?;
                return Ok(Outcome::Rebuild);
            }
        };
        if let Some(cancelled) = draft.then.shadow.take() {
            retire(draft, &had, &cancelled)?;
        }
        Ok(outcome)
    }

    fn stage(&mut self, draft: &mut Draft) -> Result<(), ApplyError> {
        let (had, layout) = (draft.then.clone(), draft.layout()?);
        let obsolete = Vec::from_iter(had.shadow.as_ref().map(|shadow| (&had, shadow)));
        open_shadow(draft, layout, 0, &had, &obsolete)
    }

    fn drop_table(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError> {
        // Kept rows follow a rename, such as an online schema change's, to a name that the policy
        // may not match.
        let has_retained_rows = draft
            .then
            .tables()
            .any(|table| draft.context.has_retained_rows(&table.name));
        let is_kept = draft.context.keeps(Removal::DropTable) && !draft.change.lives_on;
        if is_kept || has_retained_rows {
            settle_shadow(draft);
            draft.then.kept.dropped_at = Some(draft.sequence);
            return Ok(Outcome::Keep);
        }
        draft.steps.extend(draft.then.drops());
        draft.then = TargetTables::default();
        Ok(Outcome::Drop)
    }

    fn promote(&mut self, draft: &mut Draft) -> Result<(), ApplyError> {
        let has_ended = draft.change.action == Action::SnapshotEnd;
        let Some(shadow) = draft.then.shadow.take_if(|_| has_ended) else {
            return Ok(());
        };
        let context = draft.context;
        let name = &context.name;
        match (&context.existing, &draft.then.live) {
            (None, _) => draft.steps.push(
                Operation::Rename {
                    to: name.table.clone(),
                }
                .on(&shadow.name),
            ),
            (Some(_), Some(live)) => {
                let configured = context.configured(Some(&live.layout), &shadow.layout);
                draft.steps.push(
                    Operation::Replace {
                        live: name.table.clone(),
                        configured,
                    }
                    .on(&shadow.name),
                );
            }
            (Some(_), None) if draft.then.adopted.is_some() => {
                draft
                    .steps
                    .extend(displace(&shadow, context, draft.change, draft.sequence));
            }
            (Some(_), None) => return Err(foreign(name)),
        }
        draft.then.live = Some(DorisTable {
            name: name.clone(),
            layout: shadow.layout,
        });
        Ok(())
    }
}

/// Whether a snapshot can go into the live table.
fn can_refresh(draft: &Draft, live: &Layout, wanted: &Layout) -> bool {
    let is_intact = draft
        .context
        .existing
        .as_ref()
        .is_some_and(|columns| live.is_described_by(columns));
    is_intact
        && live.has_shape_of(wanted)
        // Rows without a key would show twice until the sweep.
        && !live.is_keyless()
        && !live.columns.iter().any(defaults::stops_loads)
        // A prefilled shadow has had deletes that the live table has not.
        && !draft.then.is_prefilled()
        && !draft.change.action.must_rebuild()
}

fn refresh(draft: &mut Draft, live: &DorisTable, mut layout: Layout) {
    let pairs = live.layout.columns.iter().zip(&layout.columns);
    for operation in comments(pairs, &live.layout, &layout) {
        draft.steps.push(operation.on(&live.name));
    }
    for (column, was) in layout.columns.iter_mut().zip(&live.layout.columns) {
        column.default.clone_from(&was.default);
    }
    draft.then.live = Some(DorisTable {
        name: draft.context.name.clone(),
        layout,
    });
    draft.then.sweep_below = Some(draft.sequence);
}

/// Gives the shadow of a dropped table a lasting name. A prefilled one is the better of the two,
/// and replaces the other.
fn settle_shadow(draft: &mut Draft) {
    let is_prefilled = draft.then.is_prefilled();
    let Some(shadow) = draft.then.shadow.take() else {
        return;
    };
    draft.then.sweep_below = None;
    let operation = match &mut draft.then.live {
        Some(live) if is_prefilled => {
            let configured = Configured::of([&live.layout, &shadow.layout]);
            live.layout = shadow.layout;
            Operation::Replace {
                live: live.name.table.clone(),
                configured,
            }
        }
        _ => Operation::Rename {
            to: names::kept_table(&draft.context.name, "unfinished", draft.sequence).table,
        },
    };
    draft.steps.push(operation.on(&shadow.name));
}
