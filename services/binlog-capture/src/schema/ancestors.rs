//! The tables from which a cascade can reach a captured one, wherever they are.
//!
//! Invariant: each such table is tracked. While one's definition is unknown, so are its own foreign
//! keys, and a change to any table is taken to cascade through it.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_table::{TableDef, TableName};
use lockstep_wire::Cause;

use super::catalog::Catalog;
use super::entry::Entry;
use super::resolver::{self, Found};
use crate::source::position::FilePosition;
use crate::source::server::Server;

#[derive(Default)]
pub struct Ancestors {
    /// Names that a foreign key refers to, and that no table has.
    pub absent: BTreeSet<TableName>,
    /// The tables that the log has named as unreadable.
    hidden: BTreeSet<TableName>,
    /// Names that were looked up ahead of the stream, and the position of that.
    ahead: (BTreeSet<TableName>, FilePosition),
}

impl Ancestors {
    pub fn pass(&mut self, stream: FilePosition) {
        if stream >= self.ahead.1 {
            self.ahead.0.clear();
        }
    }
}

/// The captured tables that a change to any table may cascade into.
#[derive(Default)]
pub struct Unseen {
    pub on_delete: BTreeSet<TableName>,
    pub on_update: BTreeSet<TableName>,
}

impl Unseen {
    pub fn of(catalog: &Catalog) -> Self {
        let mut unseen = Self::default();
        for (child, key) in catalog
            .unresolved
            .iter()
            .flat_map(|parent| catalog.references(parent))
        {
            if !key.acts() {
                continue;
            }
            let mut reached = catalog.descendants(child);
            reached
                .retain(|name| !catalog.unresolved.contains(name) && catalog.filter.captures(name));
            if key.acts_on_update {
                unseen.on_update.extend(reached.iter().cloned());
            }
            // ON DELETE SET NULL turns a delete further up into an update.
            unseen.on_delete.extend(reached);
        }
        unseen
    }
}

/// The places of the columns that a foreign key could refer to, which are those with an index.
pub fn indexed_places(table: &TableDef) -> impl Iterator<Item = usize> {
    let unique = table.unique_keys.iter().flat_map(|key| &key.parts);
    let others = table
        .other_indexes
        .iter()
        .flat_map(|index| index.parts.iter().flatten());
    unique.chain(others).filter_map(|part| {
        table
            .columns
            .iter()
            .position(|column| column.id == part.column)
    })
}

fn is_ancestor(catalog: &Catalog, name: &TableName) -> bool {
    catalog
        .descendants(name)
        .iter()
        .any(|table| table != name && catalog.filter.captures(table))
}

/// What it costs that an ancestor's definition cannot be read.
pub const HIDDEN: &str = "its own foreign keys are unknown, so a delete in any table costs a snapshot of the tables \
    that it cascades into";

pub fn warn_of_hidden(catalog: &mut Catalog, name: &TableName, reason: &str) {
    if !catalog.ancestors.hidden.contains(name) && is_ancestor(catalog, name) {
        tracing::warn!(table = %name, "{HIDDEN}: {reason}");
        catalog.ancestors.hidden.insert(name.clone());
    }
}

fn untracked(catalog: &Catalog) -> Vec<TableName> {
    let unknown = catalog
        .parents()
        .filter(|it| catalog.get(it).is_none() && !catalog.ancestors.absent.contains(it));
    unknown
        .filter(|name| is_ancestor(catalog, name))
        .cloned()
        .collect()
}

/// Has the definitions of new ancestors read.
///
/// A dump creates tables before their parents, so after a statement a captured parent is left to
/// its own CREATE.
pub fn follow(catalog: &mut Catalog, after_statement: bool) {
    for name in untracked(catalog) {
        if !(after_statement && catalog.filter.captures(&name)) {
            track(catalog, &name);
        }
    }
    release(catalog);
}

/// Lets go of the tables outside the filter that no longer matter.
pub fn release(catalog: &mut Catalog) {
    let has_settings = |entry: &Entry| {
        let masked = entry.definition.masked.iter().map(|it| &it.rule.0);
        let shaped = entry
            .definition
            .shape
            .expressions
            .iter()
            .map(|it| &it.matched);
        let was_inside = masked
            .chain(shaped)
            .any(|it| catalog.filter.covers(&it.database));
        was_inside || entry.trail.held.is_some()
    };
    let mut unneeded = catalog.outside.clone();
    unneeded
        .retain(|name| !catalog.get(name).is_some_and(has_settings) && !is_ancestor(catalog, name));
    for name in unneeded {
        catalog.remove(&name);
    }
}

fn track(catalog: &mut Catalog, name: &TableName) {
    let mut entry = Entry::default();
    entry.invalidate_schema(Cause::Added, "a foreign key refers to it");
    catalog.insert(name, entry);
}

/// Reads the ancestors that the checkpoint lacks before the stream starts, or each delete in a
/// backlog would cost a snapshot.
pub async fn read_ahead(server: &Server, catalog: &mut Catalog) -> Result<()> {
    loop {
        let names = untracked(catalog);
        if names.is_empty() {
            follow(catalog, false);
            return Ok(());
        }
        let reading = resolver::read(server.clone(), names).await?;
        catalog.ancestors.ahead.1 = reading.after;
        for (name, found) in reading.tables {
            catalog.ancestors.ahead.0.insert(name.clone());
            match found {
                Found::Table { definition, .. } if !catalog.filter.captures(&name) => {
                    catalog.insert(&name, Entry::new(definition.into()));
                }
                // The stream will come to a captured table's CREATE.
                Found::Table { .. } | Found::Nothing | Found::Sequence => {
                    catalog.ancestors.absent.insert(name);
                }
                Found::Busy | Found::Unreadable(_) => track(catalog, &name),
            }
        }
    }
}

/// A statement may give the name another table or definition.
pub fn note_statement(catalog: &mut Catalog, name: &TableName) {
    catalog.ancestors.absent.remove(name);
    if catalog.ancestors.ahead.0.remove(name) && !catalog.filter.captures(name) {
        // What was read is how it is after the statement, so the cascades before may have gone
        // another way.
        for table in catalog.descendants(name) {
            catalog.request_snapshot(
                &table,
                Cause::Unlogged,
                "a foreign key may have cascaded into it",
            );
        }
        if catalog.get(name).is_some() {
            catalog.invalidate_schema(name, Cause::Unresolved, "it was read ahead of a statement");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::rehearsal::Rehearsal;
    use crate::rehearsal::name;

    fn child_of(parent: &str, event: &str) -> String {
        format!(
            "id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES {parent} (id) ON {event} CASCADE"
        )
    }

    fn chain() -> Rehearsal {
        let mut rehearsal = Rehearsal::new(
            "",
            &format!("CREATE TABLE cart ({})", child_of("x.member", "DELETE")),
        );
        rehearsal
            .read("x.member", &child_of("y.org", "DELETE"))
            .read("y.org", "id INT PRIMARY KEY");
        rehearsal
    }

    fn reaches_cart(rehearsal: &Rehearsal, table: &str) -> bool {
        rehearsal
            .catalog
            .cascades_from(&name(table))
            .contains(&name("cart"))
    }

    #[test]
    fn a_chain_is_followed_through_its_changes_and_no_further() {
        let rehearsal = &mut chain();
        rehearsal
            .run(&format!(
                "CREATE TABLE x.other ({}) CHARSET=utf8mb4",
                child_of("y.org", "DELETE")
            ))
            .restart("");
        assert!(reaches_cart(rehearsal, "y.org") && !reaches_cart(rehearsal, "x.other"));
        assert_eq!(
            rehearsal.catalog.outside,
            [name("x.member"), name("y.org")].into()
        );

        rehearsal.run("RENAME TABLE y.org TO z.firm, x.member TO z.user");
        rehearsal.run("ALTER TABLE z.firm ADD p INT, ADD FOREIGN KEY (p) REFERENCES z.land (id) ON DELETE CASCADE");
        rehearsal.read("z.land", "id INT PRIMARY KEY");
        assert!(reaches_cart(rehearsal, "z.land") && !reaches_cart(rehearsal, "y.org"));

        assert!(rehearsal.run("DROP TABLE cart").catalog.outside.is_empty());
    }

    #[test]
    fn any_table_may_cascade_through_one_whose_definition_is_unknown() {
        let rehearsal = &mut chain();
        rehearsal.run("DROP TABLE x.member");
        assert!(!reaches_cart(rehearsal, "y.org") && rehearsal.catalog.outside.is_empty());
        rehearsal.run("RENAME TABLE x.next TO x.member");
        assert!(
            reaches_cart(rehearsal, "any.table") && rehearsal.catalog.unseen().on_update.is_empty()
        );
        assert!(!reaches_cart(
            rehearsal.read("x.member", "id INT PRIMARY KEY"),
            "any.table"
        ));

        rehearsal.run(&format!(
            "CREATE TABLE tag ({})",
            child_of("x.label", "UPDATE")
        ));
        assert_eq!(rehearsal.catalog.unseen().on_update, [name("tag")].into());
    }
}
