//! Completes the foreign keys that release 0.1.0 tracked without their own columns.

use std::sync::Arc;

use anyhow::Result;
use lockstep_table::{ForeignKey, TableDef, TableName};

use crate::schema::catalog::Catalog;
use crate::schema::resolver::{self, Found};
use crate::source::position::FilePosition;
use crate::source::server::Server;

/// What the server showed at the start. It counts for a table that no statement changes before the
/// stream has passed that read.
#[derive(Default)]
pub struct Completion {
    /// Each table's tracked definition, and the server's.
    tables: Vec<(TableName, Arc<TableDef>, TableDef)>,
    read_at: FilePosition,
}

impl Completion {
    pub async fn read(server: &Server, catalog: &Catalog) -> Result<Self> {
        let is_incomplete = |key: &ForeignKey| key.acts() && key.columns.is_empty();
        let names =
            catalog.names_where(|_, entry| entry.definition.foreign_keys.iter().any(is_incomplete));
        if names.is_empty() {
            return Ok(Self::default());
        }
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

    pub fn apply(&mut self, catalog: &mut Catalog, stream: FilePosition) {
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
            }
        }
    }
}

/// The two definitions may number their columns differently.
fn completed(tracked: &TableDef, shown: &TableDef) -> TableDef {
    let mut definition = tracked.clone();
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
