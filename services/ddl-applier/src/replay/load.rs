//! One batch of a replay, from Kafka to Doris.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_control::{Replay, Schema, Stage};
use lockstep_doris::{Lines, Load, LoadError};
use lockstep_kafka::{Next, SpanReader};
use lockstep_loads::{Batch, Origin, Remedy, Retries, Tracked, complete};
use lockstep_table::TableName;
use lockstep_telemetry::metrics::APPLIER_REPLAYED;
use lockstep_telemetry::{Note, failpoint};
use lockstep_wire::{Code, Remark, Row, Sequence, TableId, Target};
use tokio::task::block_in_place;

use super::projection::{Fate, Projection};
use crate::model::error::ApplyError;
use crate::sink::Sink;

/// The table's DDL waits meanwhile.
const READ_LIMIT: Duration = Duration::from_secs(1);

pub struct BatchLoader<'a> {
    pub sink: &'a Sink,
    pub table: TableId,
    pub name: &'a TableName,
    /// Rows below it may be kept, although MySQL has removed them.
    pub kept_below: Sequence,
}

impl BatchLoader<'_> {
    /// Loads from the first span. `kept` is a reader that stands at its start.
    pub async fn load_next(
        &self,
        kept: &mut Option<SpanReader>,
        replay: &mut Replay,
        schemas: &[Schema],
        target: &Target,
    ) -> Result<()> {
        let mut reader = match kept.take() {
            Some(reader) => reader,
            None => SpanReader::open(&self.sink.cluster, replay.spans[..1].to_vec())?,
        };
        let (lines, mut projections) = (Lines::new(target.clone())?, HashMap::new());
        let (mut batch, mut image, mut before) = (Batch::default(), Vec::new(), Vec::new());
        let has_strays = self.sink.strays.are_possible(target, schemas[0].sequence);
        // A row that the writers loaded meanwhile could not remove a stray that was replayed after
        // it.
        let push = if replay.stage == Stage::Deletes && !has_strays {
            Batch::push_removal
        } else {
            Batch::push
        };
        let mut take = |row: Row| {
            // The writers have yet to come to a later version.
            let age = schemas
                .binary_search_by_key(&row.version, |schema| schema.version)
                .ok();
            let Some(age) = age.filter(|_| row.table == self.table) else {
                return Some(0);
            };
            match projections
                .entry(age)
                .or_insert_with(|| Projection::over(&schemas[age..]))
            {
                Some(projection) => {
                    let fate = projection.write(row.image, &mut image)?;
                    if let Some(was) = row.before {
                        projection.write(was, &mut before)?;
                    }
                    let projected = Row {
                        image: &image,
                        before: row.before.map(|_| &before[..]),
                        ..row
                    };
                    match fate {
                        Fate::Stays => push(&mut batch, &lines, &projected).ok()?,
                        Fate::Removed if row.sequence >= self.kept_below => {
                            push_as_removed(&mut batch, &lines, projected).ok()?
                        }
                        Fate::Removed | Fate::Obsolete => {}
                    }
                }
                None => push(&mut batch, &lines, &row).ok()?,
            }
            Some(batch.bytes())
        };
        let mut unreadable = 0;
        block_in_place(|| {
            reader.read(READ_LIMIT, |record| {
                let size = Row::read(record.value).ok().and_then(&mut take);
                unreadable += u64::from(size.is_none());
                Ok(if size >= Some(self.sink.batch_size) {
                    Next::Rest
                } else {
                    Next::GoOn
                })
            })
        })?;
        replay.left_out += unreadable;
        self.send(replay, &lines, batch, has_strays.then_some(target))
            .await?;
        replay.spans[0] = reader.spans[0].clone();
        *kept = Some(reader).filter(|reader| !reader.is_done());
        Ok(())
    }

    /// The topic still has the rows that the writers left out or wait at, so a refused batch is
    /// halved to find them.
    async fn send(
        &self,
        replay: &mut Replay,
        lines: &Lines,
        batch: Batch,
        with_strays: Option<&Target>,
    ) -> Result<()> {
        let (mut remainder, mut retries) = (batch.into_remainder(lines), Retries::default());
        while let Some(part) = remainder.next_load(lines, retries.most_rows()) {
            let sql = async { Ok(&self.sink.sql) };
            let load = complete(part.clone(), with_strays, &self.sink.strays, sql)
                .await
                .map_err(apply_error)?;
            match self.until_answered(&load, part.rows, &mut retries).await? {
                None => {
                    replay.rows += part.rows;
                    APPLIER_REPLAYED
                        .with_label_values(&[self.name.to_string()])
                        .inc_by(part.rows);
                    failpoint!("after-replay-load");
                }
                Some(Remedy::Halve) => continue,
                Some(Remedy::PoisonRow(error)) => {
                    let row = lines.describe(&part.body, &error);
                    tracing::warn!(table = %self.name, "the replay leaves out {row}: {error}");
                    replay.left_out += 1;
                }
                Some(
                    Remedy::Resend { error, .. } | Remedy::Relabel(error) | Remedy::Park(error),
                ) => {
                    return Err(apply_error(error).into());
                }
            }
            remainder.pass(&part);
        }
        Ok(())
    }

    /// Gives the remedy if the load has failed. It keeps the table's turn while the outcome is
    /// unknown, or the load could land behind a TRUNCATE.
    async fn until_answered(
        &self,
        load: &Load,
        rows: u64,
        retries: &mut Retries,
    ) -> Result<Option<Remedy>> {
        let loads = self.sink.loads().await?;
        let tracked = Tracked::new(load, self.table, self.name.clone(), Origin::Replay);
        let mut _retrying = None;
        retries.forget_failures();
        let remedy = loop {
            // A replaced applier cannot commit.
            let proof = async { self.sink.store.save(vec![self.table]).await };
            let Err(error) = loads.send(load, &tracked, proof).await? else {
                retries.after_success();
                break None;
            };
            match retries.after_failure(error, rows, Instant::now()) {
                Remedy::Resend { error, at } => {
                    tracing::warn!(table = %self.name, "a replay's load will be retried: {error}");
                    _retrying = Some(Note::new(&self.name, Remark::Retrying(error.to_string())));
                    tokio::time::sleep_until(at.into()).await;
                }
                remedy => break Some(remedy),
            }
        };
        if let Some(unsettled) = loads.finish(&tracked) {
            loads.settle(unsettled).await?;
        }
        Ok(remedy)
    }
}

/// Leaving the record out would not do, because an earlier one may have the row in another partition.
fn push_as_removed(batch: &mut Batch, lines: &Lines, row: Row) -> Result<()> {
    if !row.deleted {
        batch.push_removal(lines, &row)?;
    }
    let removed = Row {
        deleted: true,
        before: None,
        ..row
    };
    batch.push_removal(lines, &removed)
}

fn apply_error(error: LoadError) -> ApplyError {
    match error {
        LoadError::Retry(_) | LoadError::Untraceable(_) => ApplyError::Outage(error.to_string()),
        LoadError::Unrecognised(_) | LoadError::Rejected { .. } => {
            ApplyError::NeedsOperator(Code::LoadRefused.with(error.to_string()))
        }
    }
}
