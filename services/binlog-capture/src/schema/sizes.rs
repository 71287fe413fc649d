//! How large tables are, which decides the buckets of a new Doris table and the partitions of a new
//! topic.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstep_config::{Config, Policy};
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};
use mysql_async::prelude::Queryable;

use super::catalog::Catalog;
use super::masks;
use super::pending_change::PendingChange;
use crate::source::link::Link;
use crate::source::server::{Server, error_code};

/// Up to here a table gets the fewest buckets.
const LARGE: u64 = 8 << 30;

pub type Sizes = BTreeMap<TableName, u64>;

/// InnoDB's estimate of the table's bytes, and when the table was made, in Unix seconds.
pub async fn statistics(link: &mut Link, name: &TableName) -> Result<(u64, u64)> {
    // MySQL would otherwise answer with what it found up to a day ago.
    link.run("/*!80003 SET information_schema_stats_expiry = 0 */")
        .await?;
    let sql = "SELECT COALESCE(data_length, 0), CAST(COALESCE(UNIX_TIMESTAMP(create_time), 0) AS UNSIGNED) \
               FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
    Ok(link
        .ask(|connection| connection.exec_first(sql, (&name.database, &name.table)))
        .await?
        .unwrap_or_default())
}

/// A table that the server will not measure just now is left out.
pub async fn measure(server: &Server, names: Vec<TableName>) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    if names.is_empty() {
        return Ok(sizes);
    }
    let mut link = server.control().await?;
    for name in names {
        match statistics(&mut link, &name).await {
            Ok((bytes, _)) => {
                sizes.insert(name, bytes);
            }
            Err(error) if error_code(&error).is_some() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(sizes)
}

fn is_rename(pending_change: &PendingChange) -> bool {
    pending_change
        .before
        .as_ref()
        .is_some_and(|before| before.name != pending_change.name)
}

/// The tables whose present size bears on the changes.
pub fn to_measure(catalog: &Catalog, pending_changes: &[PendingChange]) -> Vec<TableName> {
    let mut names = Vec::new();
    for pending_change in pending_changes {
        match pending_change.action {
            // Its definition has just been read.
            Action::SnapshotBegin {
                cause: Cause::Initial,
                ..
            } => {}
            Action::Create => names.extend(
                masks::originals(&pending_change.name).filter(|it| catalog.get(it).is_some()),
            ),
            Action::SnapshotBegin { .. } => names.push(pending_change.name.clone()),
            _ if is_rename(pending_change) => names.push(pending_change.name.clone()),
            _ => {}
        }
    }
    names
}

/// Gives each change the size that its table has or is about to have. Returns those of the renamed
/// tables.
pub fn apply(
    config: &Config,
    catalog: &mut Catalog,
    pending_changes: &mut [PendingChange],
    measured: &Sizes,
) -> Sizes {
    let vacated: Vec<_> = pending_changes
        .iter()
        .filter_map(|it| Some(it.before.as_ref()?.name.clone()))
        .collect();
    let mut renamed = Sizes::new();
    for pending_change in pending_changes {
        let name = pending_change.name.clone();
        let known = catalog.get(&name).map_or(0, |entry| entry.source_bytes);
        let now = measured.get(&name).copied().unwrap_or(0);
        let is_renamed = is_rename(pending_change);
        match &mut pending_change.action {
            // InnoDB's estimate of a table that was just filled lags behind.
            Action::SnapshotBegin { source_bytes, .. } => *source_bytes = now.max(*source_bytes),
            Action::Create if known == 0 => {
                let source_bytes = size_of_original(catalog, pending_change, measured);
                if source_bytes > LARGE && derives_buckets(config, &name) {
                    // Only a snapshot tells the sinks a size, and that of an empty table costs
                    // nothing.
                    pending_change.action = Action::SnapshotBegin {
                        cause: Cause::Ddl,
                        also: Default::default(),
                        source_bytes,
                    };
                }
            }
            _ if is_renamed => {
                if vacated.contains(&name)
                    && now > LARGE.max(known * 2)
                    && derives_buckets(config, &name)
                {
                    catalog.request_snapshot(
                        &name,
                        Cause::Outgrown,
                        "it replaced another table, and has too few buckets",
                    );
                }
                renamed.insert(name, now.max(known));
            }
            _ => {}
        }
    }
    renamed
}

fn derives_buckets(config: &Config, name: &TableName) -> bool {
    let policy = Policy::of(name, &config.tables);
    config.doris.buckets.is_none() && policy.storage.buckets.is_none() && !policy.merges
}

/// A new table that is named or shaped like a large one is likely to be filled from it, and to take
/// its place.
fn size_of_original(
    catalog: &Catalog,
    PendingChange {
        name, definition, ..
    }: &PendingChange,
    measured: &Sizes,
) -> u64 {
    let originals: Vec<_> = masks::originals(name).collect();
    let large = catalog
        .iter()
        .filter(|(other, entry)| entry.source_bytes > LARGE && other.database == name.database);
    let alike = large.filter(|(other, entry)| {
        originals.contains(other) || entry.definition.columns == definition.columns
    });
    let measured = originals
        .iter()
        .filter_map(|original| measured.get(original).copied());
    alike
        .map(|(_, entry)| entry.source_bytes)
        .chain(measured)
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rehearsal::Rehearsal;
    use crate::rehearsal::name;

    const HUGE: u64 = 500 << 30;

    /// The last change's action, if the server finds `huge` to be so.
    fn action(rehearsal: &mut Rehearsal, sql: &str, huge: &str) -> Action {
        let settings = r#"{"name": "p", "mysql": {"address": "m:1", "user": "u", "include": "d.*"},
            "kafka": {"brokers": "k:1"}, "doris": {"query_address": "d:1", "http_address": "d:2", "user": "u"}}"#;
        let mut pending_changes = rehearsal.pending_changes(sql);
        let asked = to_measure(&rehearsal.catalog, &pending_changes).into_iter();
        let measured = asked
            .filter(|it| *it == name(huge))
            .map(|it| (it, HUGE))
            .collect();
        apply(
            &serde_json::from_str(settings).unwrap(),
            &mut rehearsal.catalog,
            &mut pending_changes,
            &measured,
        );
        pending_changes.pop().unwrap().action
    }

    fn start() -> Rehearsal {
        Rehearsal::new(
            "",
            "CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE u (k INT PRIMARY KEY)",
        )
    }

    #[test]
    fn a_rebuild_has_the_size_that_the_table_has_grown_to() {
        let begin = action(&mut start(), "ALTER TABLE t MODIFY v YEAR", "t");
        assert!(
            matches!(
                begin,
                Action::SnapshotBegin {
                    source_bytes: HUGE,
                    ..
                }
            ),
            "{begin:?}"
        );
    }

    #[test]
    fn a_copy_and_a_successor_have_the_size_of_their_original() {
        let rehearsal = &mut start();
        rehearsal
            .catalog
            .edit(&name("t"), |entry| entry.source_bytes = HUGE);
        let begin = action(rehearsal, "CREATE TABLE next LIKE t", "");
        assert!(
            matches!(
                begin,
                Action::SnapshotBegin {
                    source_bytes: HUGE,
                    ..
                }
            ),
            "{begin:?}"
        );
        assert_eq!(
            action(rehearsal, "CREATE TABLE other LIKE u", ""),
            Action::Create
        );
        rehearsal
            .run("CREATE TABLE _next (id INT PRIMARY KEY); RENAME TABLE t TO _old, _next TO t");
        assert_eq!(rehearsal.entry("t").source_bytes, HUGE);
    }

    #[test]
    fn only_a_table_that_replaces_another_is_rebuilt_for_its_size() {
        let rehearsal = &mut start();
        action(rehearsal, "RENAME TABLE u TO w", "w");
        assert_eq!(rehearsal.entry("w").need(), None);
        let rehearsal = &mut start();
        action(rehearsal, "RENAME TABLE t TO old, u TO t", "t");
        assert!(
            rehearsal
                .entry("t")
                .need()
                .unwrap()
                .begin(HUGE)
                .must_rebuild()
        );
        assert_eq!(rehearsal.entry("old").need(), None);
    }
}
