//! Asks Doris whether it has a row of which a change does not tell what has become.

use anyhow::Result;
use lockstep_table::{Condition, RemovedRows};

use crate::model::conditions;
use crate::model::error::ApplyError;
use crate::model::selection::{Selection, any_row};
use crate::model::tables::{DorisTable, TargetTables};
use crate::plan::draft::Draft;
use crate::plan::retention::partitions;
use crate::sink::task::Task;

/// Fails if the ALTER may have changed one of the table's values. Kept and marked rows count too,
/// because they must fit the new types.
pub async fn ensure_values_stay(
    task: &Task,
    targets: &TargetTables,
    misfits: &[Condition],
) -> Result<(), ApplyError> {
    let Some(table) = targets.target().filter(|_| !targets.is_behind) else {
        return Ok(());
    };
    let rows = targets.select(table, targets.first_sequence()..Selection::END);
    if !misfits.is_empty() && may_have_any(task, table, rows, misfits).await? {
        return Err(ApplyError::NeedsSnapshot(
            "Doris has a value that the ALTER may have changed".into(),
        ));
    }
    Ok(())
}

/// Why only a snapshot can tell which rows have left with their partitions, if so.
pub async fn of_removal(
    task: &Task,
    draft: &Draft<'_>,
    rows: &RemovedRows,
) -> Result<Option<&'static str>> {
    let (table, mut live) = match partitions::select(draft, rows) {
        Ok(selected) => selected,
        Err(reason) => return Ok(Some(reason)),
    };
    live.deleted = table.layout.has_soft_deletes().then_some(false);
    let is_in_doubt = may_have_any(task, &table, live, &rows.doubts).await?;
    Ok(is_in_doubt.then_some("Doris cannot tell the partition of one of its rows"))
}

/// It is true also if Doris cannot be asked, as when someone has changed the table there.
async fn may_have_any(
    task: &Task,
    table: &DorisTable,
    mut rows: Selection,
    doubts: &[Condition],
) -> Result<bool, ApplyError> {
    let sql = &task.sink.sql;
    let columns = sql.describe(&table.name).await?;
    let is_intact = columns.is_some_and(|found| table.layout.is_described_by(&found));
    rows.condition = conditions::any(&table.layout, doubts);
    if !is_intact || rows.condition.is_none() {
        return Ok(true);
    }
    Ok(!doubts.is_empty()
        && !sql
            .query(&any_row(&table.name, Some(&rows)))
            .await?
            .is_empty())
}
