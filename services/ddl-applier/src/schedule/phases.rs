//! The phases of a change. Each observes what it depends on, and gives a plan.

use anyhow::Result;
use lockstep_config::Removal;
use lockstep_table::TableName;
use lockstep_wire::Action;

use super::predecessor::own_or_inherited_tables;
use crate::execute::plan::evict_dropped;
use crate::model::error::{ApplyError, no_table};
use crate::model::plan::Plan;
use crate::model::step::Operation;
use crate::model::tables::TargetTables;
use crate::observe::doubts;
use crate::observe::names::{existing_columns, name_holder, replaced_table};
use crate::observe::shards::{departed_shards, shared_tables, siblings_adoption, with_siblings};
use crate::observe::tables::{
    altered_table, ensure_untouched, observe_buckets, observe_name, observe_retained_rows,
    read_existing,
};
use crate::plan::adopt::Adoption;
use crate::plan::change::{plan_change, plan_passing_over, plan_staging, plan_superseded};
use crate::plan::context::PlanContext;
use crate::plan::copy;
use crate::plan::draft::Draft;
use crate::plan::moves::{plan_becoming_shard, plan_move, plan_respelling, plan_restart};
use crate::plan::own_table::OwnTable;
use crate::plan::retention::columns::{Holder, plan_column_copies};
use crate::plan::retention::removal::may_have_missed_one;
use crate::plan::shards::departure::plan_leaving;
use crate::plan::shards::group::Group;
use crate::plan::shards::placement::InGroup;
use crate::plan::take_over::{TakeOver, awaits_table};
use crate::sink::task::Task;
use crate::state::record::Stored;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Keeps the dropped columns of a table that is about to give up its place.
    CopyColumnsLeft,
    /// Gives up a place that does not suit a shard, or suits only a shard.
    Leave,
    /// Keeps the columns that only the replaced table of a cut-over has.
    CopyReplacedColumns,
    /// Takes the name that another table of the record has. `may_keep` tells whether either of the
    /// two has a keep policy.
    TakeOver {
        may_keep: bool,
    },
    /// Frees the table's name for another table.
    StepAside,
    TakeName,
    Adopt,
    CopyColumns,
    Change,
    /// Stands in for a change that Doris cannot make.
    Staging,
}

/// `None` if the phase has nothing to do.
pub async fn plan_phase(task: &Task, phase: Phase) -> Result<Option<Plan>> {
    let targets = &own_or_inherited_tables(task).await?;
    let mut context = PlanContext::new(&task.sink.config, &task.change.name, &task.policy, 0);
    context.altered = altered_table(task, targets);
    let is_shard =
        targets.shard.is_some() || task.policy.merges && task.change.action != Action::Drop;
    if phase == Phase::Change && !task.is_superseded() {
        settle_doubts(task, targets, &mut context).await?;
    }
    match phase {
        Phase::Change if task.is_superseded() => {
            let draft = without_copy(task, targets, &context).await?;
            Ok(Some(plan_superseded(draft)))
        }
        Phase::Staging if task.is_outdated_misfit() => {
            Ok(Some(plan_passing_over(draft(task, targets, &context))))
        }
        Phase::Adopt => plan_adoption(task, targets, context).await,
        Phase::Leave if targets.target().is_none() => Ok(None),
        Phase::Leave if targets.shard.is_none() => {
            observe_retained_rows(task, targets, &mut context).await?;
            Ok(Some(plan_becoming_shard(draft(task, targets, &context))))
        }
        Phase::Leave => plan_for_shard(task, phase, targets, context)
            .await
            .map(Some),
        Phase::Change | Phase::Staging if is_shard => plan_for_shard(task, phase, targets, context)
            .await
            .map(Some),
        Phase::Change | Phase::Staging => plan_for_own_table(task, phase, targets, context)
            .await
            .map(Some),
        Phase::CopyColumns | Phase::CopyColumnsLeft | Phase::CopyReplacedColumns => {
            plan_copies(task, phase, targets, context).await
        }
        Phase::TakeOver { .. } | Phase::StepAside | Phase::TakeName if is_shard => Ok(None),
        Phase::TakeOver { may_keep } => plan_take_over(task, targets, may_keep, context).await,
        Phase::StepAside => {
            plan_name(
                task,
                targets,
                context.scratch("aside", &task.change),
                context,
            )
            .await
        }
        Phase::TakeName => plan_name(task, targets, task.name(), context).await,
    }
}

fn draft<'a>(task: &'a Task, targets: &TargetTables, context: &'a PlanContext) -> Draft<'a> {
    Draft::new(targets, &task.change, task.sequence, context)
}

/// Asks for a snapshot if the change does not tell what has become of a row that Doris has.
async fn settle_doubts(
    task: &Task,
    targets: &TargetTables,
    context: &mut PlanContext<'_>,
) -> Result<()> {
    match &task.change.action {
        Action::Alter { misfits, .. } => doubts::ensure_values_stay(task, targets, misfits).await?,
        Action::RemoveRows(rows) => {
            if let Some(reason) =
                doubts::of_removal(task, &draft(task, targets, context), rows).await?
            {
                tracing::info!(table = %task.change.name, "asking for a snapshot: {reason}");
                task.ask_for_snapshot(reason).await?;
                context.is_in_doubt = true;
            }
        }
        _ => {}
    }
    Ok(())
}

/// A draft that drops the copy of the table, if a plan that was given up has left one.
async fn without_copy<'a>(
    task: &'a Task,
    targets: &TargetTables,
    context: &'a PlanContext<'a>,
) -> Result<Draft<'a>, ApplyError> {
    let (mut draft, copy) = (
        draft(task, targets, context),
        copy::scratch(context, &task.change),
    );
    let is_alter = matches!(task.change.action, Action::Alter { .. });
    if is_alter && task.sink.sql.describe(&copy).await?.is_some() {
        draft.steps.push(Operation::Drop.on(&copy));
    }
    Ok(draft)
}

async fn plan_for_own_table(
    task: &Task,
    phase: Phase,
    targets: &TargetTables,
    mut context: PlanContext<'_>,
) -> Result<Plan> {
    let action = &task.change.action;
    if phase == Phase::Staging {
        context.backends = task.sink.backends().await?;
        observe_retained_rows(task, targets, &mut context).await?;
        let draft = without_copy(task, targets, &context).await?;
        return Ok(plan_staging(draft, &mut OwnTable)?);
    }
    let builds_on_it = !targets.is_staging && !targets.is_behind;
    if builds_on_it && matches!(action, Action::Alter { .. } | Action::SnapshotEnd) {
        ensure_untouched(task, targets).await?;
    }
    if builds_on_it && copy::is_needed(&draft(task, targets, &context)) {
        observe_name(task, targets, &mut context).await?;
        observe_buckets(task, targets, &mut context).await?;
    }
    if matches!(
        action,
        Action::Create | Action::SnapshotBegin { .. } | Action::SnapshotEnd
    ) {
        evict_dropped(task, &context.name).await?;
        observe_name(task, targets, &mut context).await?;
    }
    observe_retained_rows(task, targets, &mut context).await?;
    Ok(plan_change(draft(task, targets, &context), &mut OwnTable)?)
}

async fn plan_for_shard(
    task: &Task,
    phase: Phase,
    targets: &TargetTables,
    mut context: PlanContext<'_>,
) -> Result<Plan> {
    if let Some(shard) = &targets.shard {
        context.name = shard.merged.clone();
    } else if !matches!(
        task.change.action,
        Action::Create | Action::SnapshotBegin { .. }
    ) && phase == Phase::Change
    {
        return Err(no_table().into());
    }
    let name = context.name.clone();
    let tables = shared_tables(task, targets, &name).await?;
    let departed = departed_shards(task, &name, &tables).await?;
    evict_dropped(task, &name).await?;
    observe_name(task, targets, &mut context).await?;
    // A shard is read again in place, so the rows that a gap makes kept ones count at once.
    let mut observed = targets.clone();
    if may_have_missed_one(&task.change, &context) {
        observed.kept.below = task.sequence;
    }
    observe_retained_rows(task, &observed, &mut context).await?;
    let has = |name: &TableName| tables.iter().any(|table| table.name == *name);
    context.missing = targets
        .tables()
        .map(|it| it.name.clone())
        .filter(|name| !has(name))
        .collect();
    let is_name_taken = context.existing.is_some() && !has(&name);
    let (mut plan, requests) =
        with_siblings(&task.sink, task.change.table, &context.name, |siblings| {
            let group = Group {
                name,
                siblings,
                departed,
                tables,
                is_name_taken,
                requests: Vec::new(),
            };
            let mut place = InGroup {
                group,
                in_snapshot: task.in_snapshot,
            };
            let draft = draft(task, targets, &context);
            let plan = match phase {
                Phase::Leave => plan_leaving(draft, &mut place.group),
                Phase::Staging => plan_staging(draft, &mut place),
                _ => plan_change(draft, &mut place),
            };
            plan.map(|plan| (plan, place.group.requests))
        })?;
    for request in requests {
        task.sink.sender.request(&request).await?;
    }
    plan.departed.take_if(|departed| {
        task.sink.store.departed_from(&context.name).as_ref() == Some(departed)
    });
    Ok(plan)
}

/// Gives the live table the name `to`.
async fn plan_name(
    task: &Task,
    targets: &TargetTables,
    to: TableName,
    mut context: PlanContext<'_>,
) -> Result<Option<Plan>> {
    let leaves_database = targets
        .target()
        .is_some_and(|target| target.name.database != to.database);
    if leaves_database && targets.has_retained_rows() {
        context.backends = task.sink.backends().await?;
        observe_retained_rows(task, targets, &mut context).await?;
        task.ask_for_snapshot("it moved to another database")
            .await?;
        return Ok(Some(plan_restart(draft(task, targets, &context), None)?));
    }
    if let Some(plan) = plan_respelling(targets, &to, task.sink.case) {
        return Ok(Some(plan));
    }
    if plan_move(targets, &to, false)?.is_none() {
        return Ok(None);
    }
    evict_dropped(task, &to).await?;
    let is_occupied = existing_columns(task, &to).await?.is_some();
    Ok(plan_move(targets, &to, is_occupied)?)
}

async fn plan_adoption(
    task: &Task,
    targets: &TargetTables,
    mut context: PlanContext<'_>,
) -> Result<Option<Plan>> {
    let (change, owner) = (&task.change, &task.sink.owner);
    let may_begin = matches!(change.action, Action::Create | Action::SnapshotBegin { .. })
        && !task.is_superseded();
    if !may_begin || targets.target().is_some() || targets.adopted.is_some() {
        return Ok(None);
    }
    if task.policy.merges
        && let Some(adopted) = siblings_adoption(task)
    {
        let plan = |adopted| {
            Plan::new(
                Vec::new(),
                TargetTables {
                    adopted: Some(adopted),
                    ..targets.clone()
                },
            )
        };
        return Ok(adopted.map(plan));
    }
    evict_dropped(task, &context.name).await?;
    if existing_columns(task, &context.name).await?.is_none() {
        return Ok(None);
    }
    let Some(existing) = read_existing(&task.sink.sql, &context.name)
        .await
        .map_err(ApplyError::from)?
    else {
        return Ok(None);
    };
    context.backends = task.sink.backends().await?;
    let adoption = Adoption::of(&existing, &change.definition, &context, owner)?;
    if adoption.loses_key() {
        tracing::warn!(table = %change.name, "MySQL declares no key for it, so the successor of Doris table {} has none; table.key can keep that table's", context.name);
    }
    // A table that MySQL has just created has none of those rows.
    if change.action == Action::Create && (task.is_logged || !adoption.is_faithful) {
        task.ask_for_snapshot("the table that it adopts may have other values than MySQL")
            .await?;
    }
    Ok(Some(adoption.plan(change, task.sequence, context, owner)))
}

async fn plan_copies(
    task: &Task,
    phase: Phase,
    own: &TargetTables,
    mut context: PlanContext<'_>,
) -> Result<Option<Plan>> {
    if !context.keeps(Removal::DropColumn) {
        return Ok(None);
    }
    let replaced;
    let holder = match phase {
        Phase::CopyReplacedColumns => {
            let is_past = awaits_table(own, &context.scratch("shadow", &task.change));
            let Some(holder) = replaced_table(task).filter(|_| !is_past) else {
                return Ok(None);
            };
            replaced = holder.targets;
            Holder::Replaced(&replaced)
        }
        Phase::CopyColumnsLeft => {
            let Some(target) = own.target() else {
                return Ok(None);
            };
            // The copy stays in the database that the table leaves.
            context.name.database.clone_from(&target.name.database);
            Holder::Leaving
        }
        _ => Holder::Staying,
    };
    context.backends = task.sink.backends().await?;
    Ok(plan_column_copies(draft(task, own, &context), holder))
}

async fn plan_take_over(
    task: &Task,
    own: &TargetTables,
    may_keep: bool,
    mut context: PlanContext<'_>,
) -> Result<Option<Plan>> {
    let Some(Stored {
        targets: holder, ..
    }) = name_holder(task)
    else {
        return Ok(None);
    };
    context.backends = task.sink.backends().await?;
    for targets in [own, &holder] {
        observe_retained_rows(task, targets, &mut context).await?;
    }
    let is_whole = own.is_settled() && !task.in_snapshot && !task.is_superseded();
    let take_over = TakeOver {
        holder: &holder,
        is_whole,
        is_cut_over: task.replaces.is_some(),
        may_keep,
    };
    let plan = take_over.plan(draft(task, own, &context))?;
    if plan.as_ref().is_some_and(|plan| plan.then.live.is_none()) {
        task.ask_for_snapshot("it takes the place of another table in Doris")
            .await?;
    }
    Ok(plan)
}
