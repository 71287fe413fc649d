//! Passes Doris tables between the tables of a RENAME, as at the cut-over of an online schema
//! change.

use anyhow::Result;
use lockstep_doris::names;
use lockstep_wire::Action;

use super::attempts::complete;
use super::phases::Phase;
use crate::model::tables::TargetTables;
use crate::observe::names::name_holder;
use crate::observe::shards::{shard_place, wanted_place};
use crate::plan::take_over::awaits_table;
use crate::sink::task::Task;
use crate::state::record::Stored;

/// Gives each table its new name, where another table of the record has it.
pub async fn hand_over(tasks: &[Task]) -> Result<()> {
    for task in tasks
        .iter()
        .filter(|task| task.change.action != Action::Drop && !task.policy.merges)
    {
        if task.replaces.is_some() {
            complete(task, Phase::CopyReplacedColumns).await?;
        }
        let Some(held) = name_holder(task) else {
            continue;
        };
        let Some(holder) = tasks
            .iter()
            .find(|other| other.change.table == held.writers.table)
        else {
            continue;
        };
        // A dropped table that a policy keeps makes way under a name of its own, unless its rows
        // are to be passed on.
        let makes_way = holder.change.action == Action::Drop && holder.may_keep;
        if !makes_way || task.replaces.is_some() && held.targets.has_retained_rows() {
            let may_keep = task.may_keep || holder.may_keep;
            complete(task, Phase::TakeOver { may_keep }).await?;
            borrow_table(task).await?;
        }
    }
    Ok(())
}

/// Takes each table out of a place that it no longer belongs in: a shared table, or as a new shard
/// its own.
pub async fn regroup(tasks: &[Task]) -> Result<()> {
    let staying = || {
        tasks
            .iter()
            .filter(|task| task.change.action != Action::Drop)
    };
    for task in staying().filter(|task| task.policy.merges && shard_place(task).is_none()) {
        leave(task).await?;
    }
    // A successor that is a shard itself must leave its own place before it can take another.
    let (successors, others): (Vec<_>, Vec<_>) =
        tasks.iter().partition(|task| task.replaces.is_some());
    for task in successors.into_iter().chain(others) {
        let is_dropped = task.change.action == Action::Drop;
        let Some(place) = shard_place(task)
            .filter(|place| is_dropped || Some(place) != wanted_place(task).as_ref())
        else {
            continue;
        };
        let is_successor = |other: &&Task| {
            // Rows that moved on with their table must not be kept or marked in its old place.
            let may_take_rows = !task.may_keep || other.replaces == Some(task.change.table);
            may_take_rows
                && wanted_place(other).as_ref() == Some(&place)
                && shard_place(other).is_none()
        };
        match staying().find(is_successor) {
            Some(successor) => transfer_shard(task, successor).await?,
            None if is_dropped => {}
            None => leave(task).await?,
        }
    }
    Ok(())
}

async fn leave(task: &Task) -> Result<()> {
    complete(task, Phase::CopyColumnsLeft).await?;
    complete(task, Phase::Leave).await
}

/// The holder is left with no table, so it asks for a snapshot too.
async fn borrow_table(task: &Task) -> Result<()> {
    let shadow = names::scratch_table(
        "shadow",
        &task.name().database,
        task.change.table,
        task.change.version,
    );
    let waits = task.with(|stored| awaits_table(&stored.targets, &shadow));
    let Some(holder) = name_holder(task).filter(|_| waits) else {
        return Ok(());
    };
    let borrow = |own: &mut Stored, holder: &mut Stored| {
        let holder = &mut holder.targets;
        own.targets.live = holder.live.clone();
        own.targets.adopted = holder.adopted.take();
        if holder.has_retained_rows() {
            *holder = TargetTables::default();
        }
        holder.live = None;
        holder.sweep_below = None;
    };
    task.sink
        .store
        .commit_pair([task.change.table, holder.writers.table], borrow)
        .await
}

/// As in an online schema change, the name's rows stay readable until the new ones are in.
async fn transfer_shard(task: &Task, successor: &Task) -> Result<()> {
    let pass_on = |own: &mut Stored, successor: &mut Stored| {
        successor.targets = std::mem::take(&mut own.targets);
        if let Some(shard) = &mut successor.targets.shard {
            shard.is_stale = true;
            shard.filled_at = None;
        }
    };
    task.sink
        .store
        .commit_pair([task.change.table, successor.change.table], pass_on)
        .await
}
