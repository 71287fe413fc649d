//! Who has, or wants, a name in Doris.
//!
//! Two tables can want one name because of the settings, or because their names differ only in
//! case. MySQL may tell those apart, while a Doris with `lower_case_table_names` would load both
//! into one table.

use anyhow::Result;
use lockstep_config::Policy;
use lockstep_doris::{LiveColumn, TableCase};
use lockstep_table::TableName;
use lockstep_wire::{Code, TableId};

use crate::model::error::ApplyError;
use crate::model::tables::{DorisTable, TargetTables};
use crate::sink::Sink;
use crate::sink::task::Task;
use crate::state::record::Stored;

/// Holds the table up if Doris takes the name that it wants for another table's.
pub fn refuse_namesake(sink: &Sink, table: TableId, wanted: &TableName) -> Result<(), ApplyError> {
    if sink.case == TableCase::Counts {
        return Ok(());
    }
    let is_namesake = |stored: &Stored| {
        let all_targets = stored
            .plan
            .iter()
            .map(|plan| &plan.then)
            .chain([&stored.targets]);
        let mut live = all_targets.filter_map(|targets| targets.live.as_ref());
        stored.writers.table != table
            && live.any(|live| sink.case.are_namesakes(&live.name, wanted))
    };
    let Some(Stored { writers: other, .. }) = sink.store.find(is_namesake).pop() else {
        return Ok(());
    };
    let clash = format!(
        "Doris ignores the case of table names, so {wanted} is the table of {}",
        other.name
    );
    if sink
        .history()
        .successions
        .is_named(other.table, &other.name)
    {
        Err(ApplyError::NeedsOperator(Code::NameTaken.with(format!(
            "{clash}; give one of the two another name with table.rename. In that section's match, write its name \
             between slashes, because only a regular expression minds case"
        ))))
    } else {
        Err(ApplyError::Stalled(format!(
            "{clash}, whose drop or rename has yet to reach Doris"
        )))
    }
}

/// The columns of the table that has this name. An error tells that it is another of our tables'.
pub async fn existing_columns(task: &Task, name: &TableName) -> Result<Option<Vec<LiveColumn>>> {
    refuse_namesake(&task.sink, task.change.table, name)?;
    let found = task
        .sink
        .sql
        .describe(name)
        .await
        .map_err(ApplyError::from)?;
    refuse_rival(task, name, found.is_some())?;
    Ok(found)
}

/// Parks the table if the settings give its name to another too.
fn refuse_rival(task: &Task, name: &TableName, exists: bool) -> Result<(), ApplyError> {
    let holds =
        |targets: &TargetTables| targets.live.as_ref().is_some_and(|live| live.name == *name);
    if task.with(|stored| holds(&stored.targets)) {
        return Ok(());
    }
    // A shard that is leaving has its place there too, even if all its rows are in a shadow.
    let is_shard = task.policy.merges
        || task.with(|stored| (stored.targets.shard.as_ref()).is_some_and(|it| it.merged == *name));
    let shares = |targets: &TargetTables| targets.shard.is_some() && is_shard;
    let is_rival = |stored: &Stored| {
        let mut places = stored
            .plan
            .iter()
            .map(|plan| &plan.then)
            .chain(exists.then_some(&stored.targets));
        stored.writers.name != task.change.name
            && places.any(|targets| holds(targets) && !shares(targets))
    };
    match task
        .sink
        .store
        .find(|stored| stored.writers.table != task.change.table && is_rival(stored))
        .pop()
    {
        // It leaves at its next snapshot, which waits behind this one.
        Some(rival)
            if task.policy.merges && Policy::of(&rival.writers.name, &task.sink.tables).merges =>
        {
            Err(ApplyError::NeedsSnapshot(format!(
                "{} has yet to become a shard",
                rival.writers.name
            )))
        }
        Some(rival) if rival.writers.topic.is_some() && task.sink.name_for(&rival) != *name => {
            Err(ApplyError::Refused(format!(
                "Doris table {name} is still that of {}, which gives the name up when its snapshot begins",
                rival.writers.name
            )))
        }
        Some(rival) => Err(ApplyError::NeedsOperator(Code::NameTaken.with(format!(
            "Doris table {name} is that of {}; give one of the two another name with table.rename, or let them \
             share it with table.merge_into",
            rival.writers.name
        )))),
        None => Ok(()),
    }
}

/// Whether new settings give this table's `present` name to another, while it must itself wait for
/// a name.
pub fn is_in_a_ring(task: &Task, present: &TableName) -> bool {
    let (sink, wanted) = (&task.sink, task.name());
    let is_other = |stored: &Stored| {
        stored.writers.table != task.change.table && stored.writers.topic.is_some()
    };
    sink.store.view(is_other, |others| {
        let has_wanted = |other: &&Stored| {
            other
                .targets
                .live
                .as_ref()
                .is_some_and(|live| live.name == wanted)
        };
        others.iter().any(has_wanted) && others.iter().any(|other| sink.name_for(other) == *present)
    })
}

/// The other table whose Doris table has this one's new name, or has rows that must stay with that
/// name.
pub fn name_holder(task: &Task) -> Option<Stored> {
    let name = task.name();
    let named = other_table(task, |_, live| live.name == name);
    named.or_else(|| replaced_table(task).filter(|replaced| replaced.targets.has_retained_rows()))
}

/// Its Doris table can have another name than this one gets, while a change of the settings waits
/// for its rebuild.
pub fn replaced_table(task: &Task) -> Option<Stored> {
    let replaced = task.replaces?;
    other_table(task, |stored, _| stored.writers.table == replaced)
}

fn other_table(task: &Task, is_wanted: impl Fn(&Stored, &DorisTable) -> bool) -> Option<Stored> {
    let fits = |stored: &Stored| {
        stored.writers.table != task.change.table
            && stored.plan.is_none()
            && stored.targets.shard.is_none()
            && stored
                .targets
                .live
                .as_ref()
                .is_some_and(|live| is_wanted(stored, live))
    };
    task.sink.store.find(fits).pop()
}
