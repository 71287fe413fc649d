//! Runs one step and waits until Doris shows it.

use std::time::Duration;

use anyhow::Result;
use lockstep_doris::{Frontend, Sql, SqlError};
use lockstep_table::TableName;

use super::guards::{check_drop, check_owner, check_succession};
use super::sending::Sending;
use super::{comments, recycle_bin, refusal};
use crate::model::error::ApplyError;
use crate::model::selection::{Selection, any_row};
use crate::model::step::{Operation, Step};
use crate::sink::Sink;

const POLL: Duration = Duration::from_millis(200);

/// `may_have_run` is set after a crash, a lost reply or any other failed try. An error is an
/// `ApplyError` unless the applier must end.
pub async fn execute(sending: &Sending<'_>, step: &Step, may_have_run: bool) -> Result<()> {
    if !has_run(sending, step, may_have_run).await? {
        run(sending, step, may_have_run).await?;
    }
    comments::mend(sending, step).await
}

async fn has_run(
    sending: &Sending<'_>,
    step: &Step,
    may_have_run: bool,
) -> Result<bool, ApplyError> {
    let (sql, owner) = (&sending.sink.sql, &sending.sink.owner);
    let is_shown = async || Ok(shows(sql, step).await? == Some(true));
    sending.settle(is_shown()).await?;
    check_owner(sql, step, owner).await?;
    Ok(may_have_run && is_shown().await?)
}

async fn run(sending: &Sending<'_>, step: &Step, is_second_try: bool) -> Result<()> {
    let sink = sending.sink;
    loop {
        let statement = checked_statement(sink, step).await?;
        match sending.send(step, &statement).await? {
            Ok(label) => {
                if let Some(label) = label {
                    await_visibility(&sink.frontend, &step.changed_table().database, &label)
                        .await?;
                }
                return Ok(await_result(&sink.sql, step, &statement).await?);
            }
            Err(SqlError::Refused(message))
                if recycle_bin::learns_from(sink, step, &statement, &message) => {}
            Err(SqlError::Refused(message)) => {
                return Err(
                    refusal::handle(sending, step, &statement, &message, is_second_try)
                        .await
                        .into(),
                );
            }
            Err(error) => return Err(ApplyError::from(error).into()),
        }
    }
}

/// The next step may read the rows that this one wrote.
async fn await_visibility(
    frontend: &Frontend,
    database: &str,
    label: &str,
) -> Result<(), ApplyError> {
    let outage = |error| ApplyError::Outage(format!("{error:#}"));
    while frontend.load_state(database, label).await.map_err(outage)? == "COMMITTED" {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

async fn await_result(sql: &Sql, step: &Step, statement: &str) -> Result<(), ApplyError> {
    while !shows_rows(sql, step).await? {
        tokio::time::sleep(POLL).await;
    }
    if shows(sql, step).await? != Some(false) {
        return Ok(());
    }
    match sql.latest_job(&step.table).await? {
        Some(job) if step.may_be_heavy() && job.state == "CANCELLED" => Err(
            ApplyError::NeedsSnapshot(format!("Doris cancelled its ALTER job: {:?}", job.message)),
        ),
        _ => Err(ApplyError::Stalled(format!(
            "Doris does not show the result of {statement:?} yet"
        ))),
    }
}

/// A DELETE or an INSERT can answer before it is visible.
async fn shows_rows(sql: &Sql, step: &Step) -> Result<bool, SqlError> {
    let has_any = async |table: &TableName, rows: Option<&Selection>| {
        sql.query(&any_row(table, rows))
            .await
            .map(|found| !found.is_empty())
    };
    Ok(match &step.operation {
        Operation::Sweep { rows } => !has_any(&step.table, Some(rows)).await?,
        // Once they are marked, the rows are no longer among those that it selects.
        Operation::Copy {
            rows: Some(rows), ..
        } if step.changed_table() == step.table && rows.deleted.is_some() => {
            !has_any(&step.table, Some(rows)).await?
        }
        Operation::Copy { rows: None, .. } => {
            has_any(&step.changed_table(), None).await? || !has_any(&step.table, None).await?
        }
        _ => true,
    })
}

/// The step's SQL, unless it would lose something that people added in Doris.
async fn checked_statement(sink: &Sink, step: &Step) -> Result<String, ApplyError> {
    let sql = &sink.sql;
    let mut removed = None;
    match &step.operation {
        Operation::Drop => {
            removed = sql.describe(&step.table).await?;
            if removed.is_some() {
                check_drop(sql, &step.table).await?;
            }
        }
        Operation::Replace { live, configured }
        | Operation::Swap {
            live, configured, ..
        } => {
            let replaced = TableName::new(&step.table.database, live);
            removed = sql.describe(&replaced).await?;
            // An operator may have dropped it to accept the loss.
            if removed.is_none() {
                return Ok(Operation::Rename { to: live.clone() }
                    .on(&step.table)
                    .sql(&sink.owner));
            }
            check_succession(sql, &replaced, &step.table, configured).await?;
        }
        _ => {}
    }
    Ok(recycle_bin::statement(sink, step, &removed.unwrap_or_default()).await?)
}

async fn shows(sql: &Sql, step: &Step) -> Result<Option<bool>, SqlError> {
    if let Operation::Swap { live, mark, .. } = &step.operation {
        let name = TableName::new(&step.table.database, live);
        return Ok(Some(
            sql.describe(&name).await?.is_some() && sql.definition(&name).await?.contains(mark),
        ));
    }
    if step.shows_in(None).is_none() {
        return Ok(None);
    }
    let mut pause = Duration::from_millis(20);
    while step.may_be_heavy()
        && sql
            .latest_job(&step.table)
            .await?
            .is_some_and(|job| !job.is_over())
    {
        tokio::time::sleep(pause).await;
        pause = (pause + pause / 4).min(Duration::from_secs(5));
    }
    Ok(step.shows_in(sql.describe(&step.table).await?.as_deref()))
}
