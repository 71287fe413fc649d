//! Compares one table, at a time when no DDL, snapshot or replay is changing it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use lockstep_binlog_capture::RowError;
use lockstep_control::TableProgress;
use lockstep_ddl_applier::InDoris;
use lockstep_doris::DorisType;
use lockstep_table::{TableDef, TableName};
use lockstep_wire::{SchemaVersion, TableId};

use super::cells::Columns;
use super::rows::{Subject, Tally, compare_keyed, compare_keyless};
use super::sides::{Behind, Sides};
use crate::view::unloaded;

/// DDL or a snapshot during a comparison makes it void.
const ATTEMPTS: usize = 3;

pub enum Verdict {
    Rows(Tally, Arc<Columns>),
    /// The rows were not compared, because the tables differ so.
    Shape(String),
    /// It could not be compared.
    Unknown(String),
    /// It was dropped or renamed meanwhile.
    Gone,
}

impl Verdict {
    pub fn is_difference(&self) -> bool {
        match self {
            Self::Rows(tally, _) => tally.differences() > 0,
            Self::Shape(_) => true,
            Self::Unknown(_) | Self::Gone => false,
        }
    }
}

pub async fn wait_and_compare(sides: &mut Sides<'_>, name: &TableName) -> Result<Verdict> {
    match sides.catch_up(name, true).await {
        Ok(()) => compare(sides, name).await,
        Err(error) => Ok(Verdict::Unknown(error.downcast::<Behind>()?.0)),
    }
}

/// What changes when DDL, a snapshot or a replay begins.
fn identity(sides: &Sides<'_>, name: &TableName) -> Option<(TableId, SchemaVersion, Option<i64>)> {
    let published = sides.view.checkpoint.table(name)?.published.as_ref()?;
    let replay = sides
        .view
        .state
        .tables
        .get(&published.id)
        .and_then(|stored| stored.replay.as_ref());
    Some((
        published.id,
        published.version,
        replay.map(|replay| replay.request),
    ))
}

pub async fn compare(sides: &mut Sides<'_>, name: &TableName) -> Result<Verdict> {
    try_comparing(sides, name)
        .await
        .or_else(|error| Ok(Verdict::Unknown(error.downcast::<Behind>()?.0)))
}

async fn try_comparing(sides: &mut Sides<'_>, name: &TableName) -> Result<Verdict> {
    for _ in 0..ATTEMPTS {
        sides.view.refresh().await?;
        let before = identity(sides, name);
        match attempt(sides, name).await {
            Ok(Some(verdict)) if !verdict.is_difference() => return Ok(verdict),
            Ok(None) => {}
            Err(error) if error.is::<Behind>() => return Err(error),
            // DDL that the pipeline has yet to tell of may explain it.
            doubted => {
                sides.catch_up(name, false).await?;
                if identity(sides, name) == before {
                    let failed = |error| Verdict::Unknown(lockstep_telemetry::describe(&error));
                    return doubted
                        .unwrap_or_else(|error| Some(failed(error)))
                        .context("it has a verdict");
                }
            }
        }
        sides.catch_up(name, true).await?;
    }
    bail!(Behind(
        "changed by DDL or a snapshot during each attempt".into()
    ))
}

/// `None` if the table is not at rest.
async fn attempt(sides: &mut Sides<'_>, name: &TableName) -> Result<Option<Verdict>> {
    let in_mysql = sides.source.definitions(vec![name.clone()]).await?.pop();
    let entry = sides
        .view
        .checkpoint
        .table(name)
        .filter(|entry| entry.published.is_some() || entry.need.is_some())
        .cloned();
    let (definition, entry) = match (in_mysql, entry) {
        (None, None) => return Ok(Some(Verdict::Gone)),
        (None, Some(_)) => return Ok(Some(Verdict::Shape("MySQL no longer has it".into()))),
        (Some(_), None) => {
            return Ok(Some(Verdict::Shape("the pipeline does not know it".into())));
        }
        (Some((_, definition)), Some(entry)) => (definition.map_err(anyhow::Error::msg)?.0, entry),
    };
    let Some(published) = entry
        .published
        .as_ref()
        .filter(|_| entry.lacks_since().is_none())
    else {
        return Ok(None);
    };
    let unloaded = unloaded(
        &sides.view,
        [&published.topic].into_iter(),
        &sides.view.group,
    )?
    .pop()
    .context("its topic is gone")?;
    sides.view.refresh().await?;
    let Some(stored) = sides.view.state.tables.get(&published.id) else {
        return Ok(None);
    };
    if stored.is_left_out() {
        return Ok(Some(Verdict::Gone));
    }
    let live = InDoris::of(stored)?.live_table();
    let Some(placed) = live.filter(|_| stored.is_whole_at(published.version)) else {
        return Ok(None);
    };
    let shape = match sides.sql.describe(&placed.name).await? {
        _ if shape_of(&definition) != shape_of(&entry.definition) => {
            Some("MySQL has other columns than its binlog told".into())
        }
        None => Some(format!("Doris has no table {}", placed.name)),
        Some(found) => (!placed.is_described_by(&found))
            .then(|| format!("Doris table {} has other columns", placed.name)),
    };
    if let Some(shape) = shape {
        return Ok(Some(Verdict::Shape(shape)));
    }
    let mut columns = Columns::of(&entry.definition.visible(), &placed)?;
    if let Some(query) = columns.double_sample() {
        let rows = sides.sql.query(&query).await?;
        columns.fit_doubles_to(rows.first().and_then(|row| row.get_opt(0)?.ok()));
    }
    let columns = Arc::new(columns);
    let reader = sides.source.reader(name, &entry.definition).await?;
    let subject = Subject {
        reader,
        columns: columns.clone(),
        unloaded,
        kept: placed.kept.clone(),
    };
    let tally = if columns.is_keyless() {
        compare_keyless(sides, &subject).await
    } else {
        compare_keyed(sides, &subject).await
    };
    if let Some(error @ RowError::NeedsText { .. }) =
        tally.as_ref().err().and_then(|error| error.downcast_ref())
    {
        return Ok(Some(Verdict::Shape(error.to_string())));
    }
    Ok(Some(Verdict::Rows(tally?, columns)))
}

fn shape_of(definition: &TableDef) -> Vec<(&str, DorisType)> {
    definition
        .columns
        .iter()
        .map(|column| (column.name.as_str(), DorisType::of(&column.kind, false)))
        .collect()
}
