//! Asks the server for the parts of a definition that no row depends on, so that no snapshot is
//! needed: bounds of partitions that a statement did not spell out, and all that release 0.1.0 did
//! not track.

use std::sync::Arc;

use anyhow::Result;
use lockstep_table::{ForeignKey, Partitioning, TableDef, TableName};

use crate::schema::catalog::Catalog;
use crate::schema::resolver::{self, Found};
use crate::source::position::FilePosition;
use crate::source::server::Server;

/// The stream waits meanwhile.
const TABLES_AT_ONCE: usize = 100;

/// What the server has shown. It counts for a table that no statement changes before the stream has
/// passed that read.
#[derive(Default)]
pub struct Completion {
    /// Each table's tracked definition, and the server's.
    tables: Vec<(TableName, Arc<TableDef>, TableDef)>,
    read_at: FilePosition,
}

impl Completion {
    pub async fn tend(
        &mut self,
        server: &Server,
        catalog: &mut Catalog,
        stream: FilePosition,
    ) -> Result<()> {
        if self.tables.is_empty() && !catalog.incomplete.is_empty() {
            *self = Self::read(server, catalog).await?;
        }
        self.apply(catalog, stream);
        Ok(())
    }

    async fn read(server: &Server, catalog: &mut Catalog) -> Result<Self> {
        let next = std::iter::from_fn(|| catalog.incomplete.pop_first());
        let names = next.take(TABLES_AT_ONCE).collect();
        let reading = resolver::read(server.clone(), names).await?;
        let mut tables = Vec::new();
        for (name, found) in reading.tables {
            if let (Some(entry), Found::Table { definition, .. }) = (catalog.get(&name), found) {
                tables.push((name, entry.definition.clone(), definition));
            }
        }
        Ok(Self {
            tables,
            read_at: reading.after,
        })
    }

    fn apply(&mut self, catalog: &mut Catalog, stream: FilePosition) {
        if stream < self.read_at {
            return;
        }
        for (name, tracked, shown) in self.tables.drain(..) {
            if catalog
                .get(&name)
                .is_some_and(|entry| Arc::ptr_eq(&entry.definition, &tracked))
            {
                catalog.edit(&name, |entry| {
                    entry.definition = completed(&tracked, &shown).into()
                });
                // Asking again would tell no more.
                catalog.incomplete.remove(&name);
            }
        }
    }
}

/// The two definitions may number their columns differently.
fn completed(tracked: &TableDef, shown: &TableDef) -> TableDef {
    let mut definition = tracked.clone();
    if definition.partitioning.is_unknown() {
        definition.partitioning = shown.partitioning.clone();
        // Nobody has watched the rows that are already published.
        if let Partitioning::Bounded(partitions) = &mut definition.partitioning {
            partitions.may_have_invalid_dates = true;
        }
    }
    for key in &mut definition.foreign_keys {
        let Some(found) = shown
            .foreign_keys
            .iter()
            .find(|it| it.name == key.name && it.parent == key.parent)
        else {
            continue;
        };
        let own_id = |id| Some(tracked.named(&shown.column(id)?.name)?.id);
        if let Some(columns) = found.columns.iter().copied().map(own_id).collect() {
            *key = ForeignKey {
                columns,
                ..found.clone()
            };
        }
    }
    definition
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rehearsal::{Rehearsal, name};

    #[test]
    fn a_key_is_completed_once_the_stream_has_passed_the_read_and_only_if_no_statement_came() {
        let key = "FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL";
        let tables = format!(
            "CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE a (x INT, p INT, {key}); CREATE TABLE b (x INT, p INT, {key})"
        );
        let mut rehearsal = Rehearsal::new("", &tables);
        let whole = rehearsal.entry("a").definition.foreign_keys.clone();
        let mut completion = Completion {
            read_at: FilePosition {
                file_number: 1,
                offset: 9,
            },
            ..Completion::default()
        };
        for table in ["a", "b"] {
            rehearsal.catalog.edit(&name(table), |entry| {
                let key = &mut Arc::make_mut(&mut entry.definition).foreign_keys[0];
                (key.columns, key.nulls_on_delete) = (Vec::new(), false);
            });
            let create =
                format!("CREATE TABLE {table} (p INT, x INT, {key}) DEFAULT CHARSET=utf8mb4");
            let shown = lockstep_ddl::definition(&create, &name(table), false).unwrap();
            completion.tables.push((
                name(table),
                rehearsal.entry(table).definition.clone(),
                shown,
            ));
        }
        rehearsal.run("ALTER TABLE b ADD y INT");

        completion.apply(&mut rehearsal.catalog, FilePosition::default());
        assert_ne!(rehearsal.entry("a").definition.foreign_keys, whole);
        completion.apply(&mut rehearsal.catalog, completion.read_at);
        assert_eq!(rehearsal.entry("a").definition.foreign_keys, whole);
        assert!(
            rehearsal.entry("b").definition.foreign_keys[0]
                .columns
                .is_empty()
        );
    }
}
