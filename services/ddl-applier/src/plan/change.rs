//! The planner: what each action means, for a table of its own and for a shard alike.

use std::collections::BTreeMap;

use lockstep_control::Outcome;
use lockstep_table::ColumnId;
use lockstep_wire::Action;

use super::draft::Draft;
use super::retention::{partitions, removal, succession};
use crate::model::error::{ApplyError, no_table};
use crate::model::plan::Plan;

/// Where a MySQL table's rows are in Doris: in a table of its own, or in one that shards share.
pub trait Placement {
    fn create(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError>;

    /// `fills` has the values that existing rows got in added columns.
    fn alter(
        &mut self,
        draft: &mut Draft,
        fills: &BTreeMap<ColumnId, String>,
    ) -> Result<Outcome, ApplyError>;

    /// Chooses the table that the snapshot's rows go to.
    fn begin_snapshot(
        &mut self,
        draft: &mut Draft,
        source_bytes: u64,
    ) -> Result<Outcome, ApplyError>;

    /// Chooses a table that can take rows until a snapshot begins.
    fn stage(&mut self, draft: &mut Draft) -> Result<(), ApplyError>;

    fn drop_table(&mut self, draft: &mut Draft) -> Result<Outcome, ApplyError>;

    /// Comes last in each plan, and lets a shadow that is whole take the name that users query.
    fn promote(&mut self, draft: &mut Draft) -> Result<(), ApplyError>;
}

/// The live table, if any, already has its new name.
pub fn plan_change(mut draft: Draft, place: &mut impl Placement) -> Result<Plan, ApplyError> {
    let then = &draft.then;
    let outcome = match &draft.change.action {
        Action::Create => place.create(&mut draft)?,
        Action::Drop => place.drop_table(&mut draft)?,
        Action::SnapshotBegin { source_bytes, .. } => {
            removal::choose_kept_rows(&mut draft);
            let outcome = place.begin_snapshot(&mut draft, *source_bytes)?;
            draft.then.is_staging = false;
            draft.then.is_behind = false;
            outcome
        }
        _ if then
            .shard
            .as_ref()
            .is_some_and(|shard| shard.is_stale || then.target().is_none()) =>
        {
            return Err(no_table());
        }
        Action::Alter { .. } if then.is_behind => return Ok(draft.complete(Outcome::Superseded)),
        Action::SnapshotEnd if then.is_behind || then.is_staging => {
            return Ok(draft.complete(Outcome::Superseded));
        }
        Action::Alter { fills, .. } => place.alter(&mut draft, fills)?,
        Action::Truncate => removal::truncate(&mut draft)?,
        Action::RemoveRows(rows) if !draft.context.is_in_doubt => {
            let selected = partitions::select(&draft, rows);
            let (table, rows) =
                selected.map_err(|reason| ApplyError::NeedsSnapshot(reason.into()))?;
            partitions::remove_or_keep(&mut draft, &table, rows)
        }
        Action::RemovePartition | Action::RemoveRows(_) => removal::remove_partition(&mut draft),
        Action::SnapshotEnd => {
            let is_prefilled = then.is_prefilled();
            removal::sweep(&mut draft);
            if !is_prefilled {
                succession::fill_up(&mut draft)?;
            }
            Outcome::Nothing
        }
    };
    place.promote(&mut draft)?;
    Ok(draft.complete(outcome))
}

/// Passes over a change that a later snapshot or drop has made pointless.
pub fn plan_superseded(mut draft: Draft) -> Plan {
    // The snapshot would spare the rows that an earlier policy has kept.
    if draft.change.action == Action::Truncate {
        draft.then.kept.set_below(draft.then.first_sequence());
    }
    draft.complete(Outcome::Superseded)
}

/// Stands in for a change that Doris cannot make. The rows after it get a table to go to, so that
/// none is discarded before a policy has had its say.
pub fn plan_staging(mut draft: Draft, place: &mut impl Placement) -> Result<Plan, ApplyError> {
    place.stage(&mut draft)?;
    draft.then.is_staging = true;
    Ok(draft.complete(Outcome::Superseded))
}

/// Passes over a definition that can have no table under the settings. Its rows are lost to any
/// policy.
pub fn plan_passing_over(mut draft: Draft) -> Plan {
    draft.then.is_behind = true;
    draft.complete(Outcome::Superseded)
}
