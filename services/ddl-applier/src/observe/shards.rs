//! What the other shards of a merged table are doing.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstep_doris::LiveColumn;
use lockstep_table::TableName;
use lockstep_wire::TableId;

use crate::model::departed::Departed;
use crate::model::error::ApplyError;
use crate::model::selection::any_row;
use crate::model::tables::{Adopted, DorisTable, Shard, TargetTables};
use crate::plan::shards::fit::SharedTable;
use crate::plan::shards::group::Sibling;
use crate::sink::Sink;
use crate::sink::task::Task;
use crate::state::record::Stored;

/// Shows the other shards of a table, without copying them.
pub fn with_siblings<T>(
    sink: &Sink,
    own: TableId,
    merged: &TableName,
    look: impl FnOnce(Vec<Sibling>) -> T,
) -> T {
    let is_sibling = |stored: &Stored| {
        stored.writers.table != own
            && stored
                .targets
                .shard
                .as_ref()
                .is_some_and(|shard| shard.merged == *merged)
    };
    sink.store.view(is_sibling, |all| {
        look(
            all.into_iter()
                .map(|stored| Sibling {
                    stored,
                    is_followed: sink.filter.captures(&stored.writers.name),
                })
                .collect(),
        )
    })
}

/// Whether a shard's shadow may be waiting for one that has since left the filter.
pub fn may_wait_in_vain(
    sink: &Sink,
    Stored {
        writers, targets, ..
    }: &Stored,
) -> bool {
    let shard = targets
        .shard
        .as_ref()
        .filter(|shard| targets.shadow.is_some() && shard.filled_at.is_some());
    let has_left = |siblings: Vec<Sibling>| siblings.iter().any(|sibling| !sibling.is_followed);
    shard.is_some_and(|shard| with_siblings(sink, writers.table, &shard.merged, has_left))
}

/// Why a shard's rows cannot show yet, if that is up to MySQL. `found` are its shadow's columns.
pub fn holdup(sink: &Sink, stored: &Stored, found: &[LiveColumn]) -> Option<String> {
    let (shard, DorisTable { name, layout }) = (
        stored.targets.shard.as_ref()?,
        stored.targets.shadow.clone()?,
    );
    let shadow = SharedTable {
        name,
        columns: found.into(),
        layout,
    };
    with_siblings(sink, stored.writers.table, &shard.merged, |siblings| {
        let other = &siblings
            .iter()
            .find(|sibling| sibling.holds_up(&shadow))?
            .stored
            .writers
            .name;
        Some(format!(
            "its key, column types or settings cannot share Doris table {} with those of {other}, so its changes \
             do not show there yet; make the shards agree, or take one out of table.merge_into",
            shard.merged
        ))
    })
}

pub fn shard_place(task: &Task) -> Option<(String, TableName)> {
    task.with(|stored| stored.targets.shard.as_ref().map(Shard::place))
}

pub fn wanted_place(task: &Task) -> Option<(String, TableName)> {
    task.policy
        .merges
        .then(|| Shard::new(&task.change.name, &task.name()).place())
}

/// A plan counts on the shared table as it found it, so no shard begins one while another's is half
/// run.
pub fn yield_to_other_shards(task: &Task) -> Result<(), ApplyError> {
    let own = [shard_place(task), wanted_place(task)].map(|place| place.map(|(_, merged)| merged));
    if own.iter().all(Option::is_none) {
        return Ok(());
    }
    let is_in_the_way = |stored: &Stored| {
        let Some(plan) = stored
            .plan
            .as_ref()
            .filter(|_| stored.writers.table != task.change.table)
        else {
            return false;
        };
        // A table that is becoming a shard may be giving up the merged table's name.
        let shards = stored.targets.shard.iter().chain(&plan.then.shard);
        let mut names = shards
            .map(|shard| &shard.merged)
            .chain(plan.steps.iter().map(|step| &step.table));
        names.any(|name| own.iter().flatten().any(|merged| merged == name))
    };
    match task.sink.store.view(is_in_the_way, |found| {
        found.first().map(|it| it.writers.name.clone())
    }) {
        Some(other) => Err(ApplyError::Outage(format!(
            "{other} is changing the Doris table that the two share"
        ))),
        None => Ok(()),
    }
}

/// `None` if the table has had no other shard yet.
pub fn siblings_adoption(task: &Task) -> Option<Option<Adopted>> {
    let adoption =
        |siblings: Vec<Sibling>| siblings.first().map(|it| it.stored.targets.adopted.clone());
    let (sink, merged) = (&task.sink, task.name());
    with_siblings(sink, task.change.table, &merged, adoption)
        .or_else(|| Some(sink.store.departed_from(&merged)?.adopted))
}

/// The Doris tables of a merged table's shards, in the order of their names.
pub async fn shared_tables(
    task: &Task,
    own: &TargetTables,
    merged: &TableName,
) -> Result<Vec<SharedTable>, ApplyError> {
    let sink = &task.sink;
    let departed = sink.store.departed_from(merged);
    let layouts = with_siblings(sink, task.change.table, merged, |siblings| {
        // The last one counts, and a shard that has left the filter may have missed a rebuild.
        let of = |is_followed| {
            let chosen = siblings
                .iter()
                .filter(move |it| it.is_followed == is_followed);
            chosen.flat_map(|it| it.stored.targets.tables())
        };
        let all = of(false)
            .chain(departed.iter().map(|it| &it.table))
            .chain(own.tables())
            .chain(of(true));
        let by_name: BTreeMap<_, _> = all.map(|table| (&table.name, table)).collect();
        by_name.into_values().cloned().collect::<Vec<_>>()
    });
    let mut tables = Vec::new();
    for DorisTable { name, layout } in layouts {
        if let Some(columns) = sink.sql.describe(&name).await? {
            tables.push(SharedTable {
                name,
                columns,
                layout,
            });
        }
    }
    Ok(tables)
}

/// The merged table's departed shards. Where the plan may have to carry their rows over or drop the
/// table, those are left out whose rows someone has deleted.
pub async fn departed_shards(
    task: &Task,
    merged: &TableName,
    tables: &[SharedTable],
) -> Result<Option<Departed>, ApplyError> {
    let sink = &task.sink;
    let Some(mut departed) = sink.store.departed_from(merged) else {
        return Ok(None);
    };
    // A shard that waits for no other can make a shadow and put it in place in one plan.
    let is_alone = with_siblings(sink, task.change.table, merged, |siblings| {
        siblings.iter().all(|sibling| !sibling.is_followed)
    });
    if !tables.iter().any(|table| table.name == *merged) {
        departed.origins.clear();
    } else if is_alone || tables.len() > 1 {
        for rows in departed.rows().collect::<Vec<_>>() {
            if sink
                .sql
                .query(&any_row(merged, Some(&rows)))
                .await?
                .is_empty()
            {
                departed
                    .origins
                    .retain(|origin, _| Some(origin) != rows.origin.as_ref());
            }
        }
    }
    Ok(Some(departed))
}
