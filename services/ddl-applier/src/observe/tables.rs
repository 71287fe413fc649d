//! What a table's Doris tables are like now.

use anyhow::Result;
use lockstep_doris::{Sql, SqlError};
use lockstep_table::TableName;
use lockstep_wire::SEQUENCE_COLUMN;

use super::names::existing_columns;
use crate::model::error::ApplyError;
use crate::model::owner::refuse_existing;
use crate::model::printed::Printed;
use crate::model::selection::{Selection, any_row};
use crate::model::tables::{DorisTable, TargetTables};
use crate::plan::adopt::ExistingTable;
use crate::plan::context::PlanContext;
use crate::plan::retention::carry::Matching;
use crate::sink::task::Task;

pub fn difference(table: &DorisTable, exists: bool) -> String {
    format!(
        "someone {} Doris table {}",
        if exists {
            "changed the columns of"
        } else {
            "dropped or renamed"
        },
        table.name
    )
}

/// Ids are certain only if no change was skipped, and a RENAME may come with a definition that was
/// read again.
pub fn altered_table(task: &Task, targets: &TargetTables) -> Option<TableName> {
    let is_alter = Matching::after(&task.change.action) == Matching::ById
        && task.may_keep
        && !targets.is_behind
        && task.with(|stored| stored.writers.name == task.change.name);
    targets
        .target()
        .filter(|_| is_alter)
        .map(|target| target.name.clone())
}

/// A column that someone added ahead of MySQL would pass for the ALTER's own, whatever its rows
/// hold.
pub async fn ensure_untouched(task: &Task, targets: &TargetTables) -> Result<(), ApplyError> {
    let Some(target) = targets.target() else {
        return Ok(());
    };
    match task.sink.sql.describe(&target.name).await? {
        Some(found) if target.layout.has_names_of(&found) => Ok(()),
        found => Err(ApplyError::NeedsSnapshot(difference(
            target,
            found.is_some(),
        ))),
    }
}

pub async fn observe_retained_rows(
    task: &Task,
    targets: &TargetTables,
    found: &mut PlanContext<'_>,
) -> Result<(), ApplyError> {
    if !targets.has_retained_rows() && !task.policy.retains_rows() {
        return Ok(());
    }
    let sql = &task.sink.sql;
    let has_any = async |table, rows: Selection| {
        sql.query(&any_row(table, Some(&rows)))
            .await
            .map(|it| !it.is_empty())
    };
    // Only a change of the settings discards marked rows, and never a change of name.
    let wants_marks =
        task.policy.soft_delete || task.with(|stored| stored.policy(&task.sink.tables).soft_delete);
    for table @ DorisTable { name, layout } in targets.tables() {
        let Some(columns) = sql.describe(name).await? else {
            continue;
        };
        if layout.is_described_by(&columns) {
            found.intact.push(name.clone());
        }
        let kept = targets.kept_rows(table);
        if !kept.is_empty() && has_any(name, kept).await? {
            found.with_kept_rows.push(name.clone());
        }
        if wants_marks
            && layout.has_soft_deletes()
            && has_any(name, targets.marked_rows(table)).await?
        {
            found.with_deleted.push(name.clone());
        }
    }
    Ok(())
}

/// Finds out what a plan needs to make a table.
pub async fn observe_name(
    task: &Task,
    targets: &TargetTables,
    context: &mut PlanContext<'_>,
) -> Result<()> {
    context.existing = existing_columns(task, &context.name).await?;
    context.backends = task.sink.backends().await?;
    if targets.target().is_none() && context.existing.is_some() {
        let mark = task
            .sink
            .sql
            .column_comment(&context.name, SEQUENCE_COLUMN)
            .await
            .map_err(ApplyError::from)?;
        refuse_existing(&context.name, mark.as_deref(), &task.sink.owner)?;
    }
    if targets.adopted.is_some() && context.existing.is_some() {
        let printed = task
            .sink
            .sql
            .definition(&context.name)
            .await
            .map_err(ApplyError::from)?;
        context.inherited = Some(Printed::read(&printed));
    }
    Ok(())
}

/// A copy is as large as its table, so it gets that table's buckets.
pub async fn observe_buckets(
    task: &Task,
    targets: &TargetTables,
    context: &mut PlanContext<'_>,
) -> Result<(), ApplyError> {
    if let Some(target) = targets.target() {
        context.buckets = Printed::read(&task.sink.sql.definition(&target.name).await?).buckets();
    }
    Ok(())
}

/// `None` if Doris has no table of that name.
pub async fn read_existing(sql: &Sql, name: &TableName) -> Result<Option<ExistingTable>, SqlError> {
    let Some(columns) = sql.describe(name).await? else {
        return Ok(None);
    };
    let printed = Printed::read(&sql.definition(name).await?);
    Ok(Some(ExistingTable {
        columns,
        printed,
        mark: sql.column_comment(name, SEQUENCE_COLUMN).await?,
    }))
}
