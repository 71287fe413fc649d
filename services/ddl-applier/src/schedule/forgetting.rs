//! Removes what the sink no longer needs to know, so that its state, its memory and the time of a
//! start follow the number of tables and not the pipeline's age.
//!
//! Invariant: a table's record goes in the same commit that marks its id as forgotten. So its DDL
//! is never applied again, and writers discard any row of it that they meet.

use std::collections::HashSet;

use anyhow::Result;
use lockstep_control::{RECENT_RECORDS, SchemaHistory, TableProgress};
use lockstep_wire::TableId;
use tokio::task::block_in_place;

use crate::sink::Sink;
use crate::state::record::Stored;

/// A pass looks at every table, so with more tables it comes less often.
const TABLES_PER_RECORD: usize = 10;

/// How many more DDL records are applied before the next pass.
pub fn records_between_passes(tables: usize) -> u64 {
    (tables / TABLES_PER_RECORD).max(RECENT_RECORDS / 2) as u64
}

/// Gives the tables that it has forgotten. `is_unfinished` takes the number of a DDL record.
pub async fn forget_the_past(
    sink: &Sink,
    is_unfinished: impl Fn(u64) -> bool,
) -> Result<HashSet<TableId>> {
    let has_dropped_tables = sink.history().tables().any(|(_, it)| it.is_dropped());
    let topics = match has_dropped_tables {
        true => block_in_place(|| sink.cluster.admin.list_topics())?,
        false => Default::default(),
    };
    let paused: HashSet<_> = sink.pauses.borrow().iter().filter_map(|it| it.1).collect();
    let (tables, needed) = {
        let mut history = sink.history();
        let mut tables = HashSet::from_iter(history.obsolete_tables(|it| topics.contains_key(it)));
        tables.retain(|table| !paused.contains(table));
        sink.store.view(
            |_| true,
            |all| {
                for stored in all {
                    spare_needed(&mut tables, stored, &history, &is_unfinished);
                    let table = stored.writers.table;
                    let done_through = stored.done_through(history.version(table));
                    history.condense(table, done_through);
                }
            },
        );
        history.forget(|table| tables.contains(&table));
        (tables, history.needed_places())
    };
    sink.store.forget(&tables, &needed).await?;
    Ok(tables)
}

/// Takes out of `obsolete` the tables that the sink needs for the sake of this one.
fn spare_needed(
    obsolete: &mut HashSet<TableId>,
    stored: &Stored,
    history: &SchemaHistory,
    is_unfinished: impl Fn(u64) -> bool,
) {
    let table = stored.writers.table;
    // A replay must be able to tell that the retained rows may be those of an earlier table.
    if stored.targets.has_retained_rows()
        && let Some(earlier) = history.successions.replaced_by(table).first()
    {
        obsolete.remove(earlier);
    }
    let Some(known) = history.table(table).filter(|_| obsolete.contains(&table)) else {
        return;
    };
    let is_applied = stored.is_left_out() || stored.writers.version == known.version();
    // Another table of the same record may have yet to take its place.
    let is_awaited = known
        .schemas()
        .iter()
        .any(|it| is_unfinished(it.place.number));
    if !is_applied || is_awaited || !stored.holds_nothing() {
        obsolete.remove(&table);
    }
}
