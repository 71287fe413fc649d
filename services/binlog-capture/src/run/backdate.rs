//! A first start without a snapshot, at the present or in the past.
//!
//! Only today's definitions can be read. So the binlog from the start to now is searched first, and
//! a table that DDL changed in it gets a snapshot after all.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use lockstep_ddl::{Change, Statement};
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};
use mysql_async::binlog::events::{Event, EventData};

use super::stages::Stages;
use super::statements;
use crate::schema::entry::Entry;
use crate::schema::masks::guard;
use crate::schema::resolver::{Found, Reading, Request};
use crate::schema::statement::StatementReader;
use crate::source::gtid::GtidSet;
use crate::source::start_position::{Stretch, add_gtids, locate};
use crate::source::stream::{gtid_of, opens_transaction};

/// Every table is listed and awaits its first snapshot, and the position is the present.
pub async fn backdate(stages: &mut Stages<'_>, reader: &mut StatementReader) -> Result<()> {
    let durable = &mut stages.durable;
    let names = durable.catalog.unresolved.iter().cloned().collect();
    let request = Request::new(&durable.catalog, names);
    let reading = request.read(stages.server.clone()).await?;
    let changed = match &mut durable.upstream {
        Some(upstream) => {
            durable.stream.position.at = upstream.backdate(
                &durable.config.mysql.start,
                durable.stream.position.at,
                reading.after,
            );
            Some(HashSet::new())
        }
        None => rewind(stages, reader).await?,
    };
    publish_creations(stages, reading, changed).await
}

/// Gives the tables that DDL changed between the start and now, or `None` if any may be.
async fn rewind(
    stages: &mut Stages<'_>,
    reader: &mut StatementReader,
) -> Result<Option<HashSet<TableName>>> {
    let server = stages.server.clone();
    let mut start = locate(
        &server,
        &stages.durable.config.mysql.start,
        &stages.durable.stream.position,
    )
    .await?;
    let (mut changed, mut later, mut is_inside) = (Some(HashSet::new()), GtidSet::default(), false);
    let mut stretch = Stretch::open(&server, &start).await?;
    while let Some((_, event)) = stretch.next(&server).await? {
        is_inside |= opens_transaction(&event);
        if let Some(gtid) = gtid_of(&event)? {
            later.add(&gtid);
        }
        if let Ok(Some(
            EventData::QueryEvent(_)
            | EventData::TableMapEvent(_)
            | EventData::RowsEvent(_)
            | EventData::XidEvent(_),
        )) = event.read_data()
        {
            ensure!(
                is_inside,
                "no transaction starts there; take a position from SHOW BINARY LOG STATUS"
            );
            changed = changed
                .zip(redefined_by(stages, reader, &event).await?)
                .map(|(mut all, more)| {
                    all.extend(more);
                    all
                });
        }
    }
    add_gtids(&server, &mut start, &stages.durable.stream.position, later).await?;
    stages.durable.stream.cursor = start.at;
    stages.durable.stream.position = start;
    Ok(changed)
}

async fn publish_creations(
    stages: &mut Stages<'_>,
    mut reading: Reading,
    changed: Option<HashSet<TableName>>,
) -> Result<()> {
    let catalog = &mut stages.durable.catalog;
    let mut created = Vec::new();
    for (name, found) in reading.tables {
        let Found::Table {
            mut definition,
            statement,
            source_bytes,
            ..
        } = found
        else {
            continue;
        };
        if changed
            .as_ref()
            .is_none_or(|changed| changed.contains(&name))
        {
            tracing::warn!(table = %name, "DDL changed it after mysql.start, so it gets a snapshot");
            continue;
        }
        let traits = reading.traits.remove(&name).unwrap_or_default();
        let refusal = (stages.codecs)
            .bind_shape(&catalog.shapes, (&name, &mut definition), &[], &traits)
            .await?;
        let mut entry = Entry::new(Arc::new(definition));
        entry.refusal = refusal;
        entry.source_bytes = source_bytes;
        catalog.insert(&name, entry);
        if catalog.filter.captures(&name) {
            created.push((name, Action::Create, statement));
        }
    }
    if !catalog.masks.is_empty() {
        // A name that has gone since the start may be a former one of a table that the settings
        // mask.
        for name in changed
            .iter()
            .flatten()
            .filter(|name| catalog.get(name).is_none())
            .collect::<Vec<_>>()
        {
            catalog.invalidate_schema(name, Cause::Initial, "DDL changed it after mysql.start");
        }
    }
    guard::review(catalog);
    created.retain(|(name, ..)| {
        catalog
            .get(name)
            .is_some_and(|entry| !entry.state().is_suspended())
    });
    stages.ddl().publish_steps(created).await
}

/// The tables whose definition the event may have changed, or `None` if any.
async fn redefined_by(
    stages: &mut Stages<'_>,
    reader: &mut StatementReader,
    event: &Event,
) -> Result<Option<Vec<TableName>>> {
    let Some(EventData::QueryEvent(query)) = event.read_data()? else {
        return Ok(Some(Vec::new()));
    };
    let logged = statements::read(stages, reader, event, &query).await?;
    let Statement::Changes(changes) =
        lockstep_ddl::interpret(&logged.text, &logged.session, &stages.durable.catalog)
    else {
        return Ok(Some(Vec::new()));
    };
    let is_clear = !changes
        .iter()
        .any(|change| matches!(change, Change::Unclear { .. }));
    Ok(is_clear.then(|| {
        changes
            .iter()
            .flat_map(Change::redefined)
            .cloned()
            .collect()
    }))
}
