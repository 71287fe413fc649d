//! Takes the rows that were read for stale keys, by the same rules as a snapshot's chunks.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_wire::{Cause, Code, TableId};

use super::Snapshots;
use super::output::Output;
use super::read::{Answer, REST, is_passing};
use crate::schema::cascades;
use crate::schema::catalog::Catalog;
use crate::schema::parking::Parking;

pub fn give_up(snapshots: &mut Snapshots, catalog: &mut Catalog, table: TableId, name: &TableName) {
    snapshots.stale.forget(table);
    // A cascade may have removed the row, and then no sink can tell its children.
    let is_child = catalog
        .get(name)
        .is_some_and(|entry| cascades::is_child(&entry.definition));
    let tables = if is_child {
        catalog.descendants(name)
    } else {
        [name.clone()].into()
    };
    for name in tables {
        catalog.request_snapshot(
            &name,
            Cause::Unlogged,
            "a changed row could not be read by its key",
        );
    }
}

pub fn take(
    snapshots: &mut Snapshots,
    catalog: &mut Catalog,
    parking: &mut Parking,
    output: &mut Output,
    table: TableId,
    job: u64,
    answer: Result<Option<Answer>>,
) -> Result<()> {
    let Some((name, asked)) = snapshots.stale.asked(table, job) else {
        return Ok(());
    };
    match &answer {
        Ok(Some(Answer::Chunk { rows, .. })) if catalog.streams(table, &name) => {
            let found: Vec<_> = rows
                .iter()
                .filter(|(key, _)| asked.contains(*key))
                .collect();
            let present: HashSet<_> = found.iter().map(|&(key, _)| key).collect();
            let gone: Vec<_> = asked
                .iter()
                .filter(|key| !present.contains(key.as_slice()))
                .cloned()
                .collect();
            let left_out: HashSet<_> = rows.keys_left_out().collect();
            let lost = gone.iter().filter(|key| !left_out.contains(key.as_slice()));
            // The stream has passed the read, so it has seen the delete of any row that was lost.
            if !snapshots.extra.explain(table, lost) {
                give_up(snapshots, catalog, table, &name);
            } else if let Err(bad_row) = output.publish_rows(catalog, &name, &found)? {
                parking.show(
                    catalog,
                    &name,
                    Code::RowUnpublishable.with(bad_row.to_string()),
                );
                snapshots.stale.interrupt(table, &name, REST);
            } else {
                for (key, _) in &found {
                    snapshots.note_key_in_reads(table, key);
                }
                output.publish_deletes(catalog, snapshots, &name, &gone)?;
                snapshots.stale.finish(table);
                if !snapshots.is_open(table) && !catalog.awaiting_snapshot.contains(&name) {
                    parking.release(&name);
                }
            }
        }
        Ok(Some(Answer::TooHeavy { rows_that_fit })) => {
            snapshots.stale.shrink(table, *rows_that_fit);
            snapshots.stale.interrupt(table, &name, Duration::ZERO);
        }
        Err(error) if is_passing(error) => {
            tracing::warn!(table = %name, "a read will be retried: {error:#}");
            snapshots.stale.interrupt(table, &name, REST);
        }
        _ => give_up(snapshots, catalog, table, &name),
    }
    Ok(())
}
