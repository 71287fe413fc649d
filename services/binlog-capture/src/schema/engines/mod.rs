//! Tables whose engines' row events do not describe their contents.
//!
//! A statement does not settle a table's engine: the session's default is not logged, the server
//! may substitute another, and a replica may differ from its source. So the server is asked at each
//! start, and after each statement on a table. Its answer may be ahead of the stream, which at
//! worst costs a snapshot that was not needed.

mod overlaps;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_ddl::Schema;
use lockstep_table::{Engine, SYSTEM_DATABASES, TableDef, TableName};
use lockstep_wire::Cause;
use mysql_async::Row;

use self::overlaps::{Overlaps, Parts, is_faithful, parts_of};
use super::catalog::Catalog;
use crate::source::server::{INTERRUPTED, Server, error_code};

pub const REASON: &str = "the binlog does not tell what a table of its engine holds";
const REMOTE_INTERVAL: Duration = Duration::from_secs(60);
const REST: Duration = Duration::from_secs(3);
/// Unknown database and table.
const GONE: [u16; 2] = [1049, 1146];

/// The MERGE tables outside the covered databases that write captured ones, which the catalog does
/// not track.
pub type OuterMerges = Vec<(TableName, Parts)>;

/// Its methods return the tables that must be read again.
pub struct Engines {
    overlaps: Overlaps,
    unchecked: BTreeSet<TableName>,
    next_check: Instant,
    remotes_read: Instant,
}

enum Shown {
    Table(Box<TableDef>),
    Gone,
    Busy,
    Unreadable,
}

impl Engines {
    pub fn new(catalog: &Catalog, outer_merges: OuterMerges) -> Self {
        let now = Instant::now();
        let mut engines = Self {
            overlaps: Overlaps::default(),
            unchecked: BTreeSet::new(),
            next_check: now,
            remotes_read: now,
        };
        for (name, parts) in outer_merges {
            engines.overlaps.set(&name, Some(parts));
            engines.unchecked.insert(name);
        }
        for (name, entry) in catalog
            .iter()
            .filter(|(_, entry)| !entry.definition.engine.is_ordinary())
        {
            engines.track(name, &entry.definition);
            engines.unchecked.insert(name.clone());
        }
        engines
    }

    /// Finds the server's tables that are not ordinary. Checking them also opens each MEMORY table,
    /// which makes a server that has restarted log that it is empty.
    pub async fn survey(&mut self, server: &Server, catalog: &Catalog) -> Result<()> {
        let sql = "SELECT table_schema, table_name, engine FROM information_schema.tables WHERE engine <> 'InnoDB'";
        for (database, table, engine) in server
            .control()
            .await?
            .query::<(String, String, String)>(sql)
            .await?
        {
            let name = TableName::new(server.fold(database), server.fold(table));
            let matters = match Engine::named(&engine) {
                Engine::Ordinary => false,
                Engine::Merge { .. } => true,
                _ => catalog.get(&name).is_some(),
            };
            if matters {
                self.unchecked.insert(name);
            }
        }
        Ok(())
    }

    pub fn outer_merges(&self, catalog: &Catalog) -> OuterMerges {
        let is_wanted = |name: &TableName| {
            catalog.get(name).is_none()
                && self
                    .reached_by(name)
                    .iter()
                    .any(|table| catalog.filter.captures(table))
        };
        let wanted = self.overlaps.iter().filter(|(name, _)| is_wanted(name));
        wanted
            .map(|(name, parts)| (name.clone(), parts.clone()))
            .collect()
    }

    pub fn track(&mut self, name: &TableName, definition: &TableDef) {
        self.overlaps.set(name, parts_of(definition));
    }

    pub fn reached_by(&self, written: &TableName) -> BTreeSet<TableName> {
        self.overlaps.reached_by(written)
    }

    /// The catalog is as after a statement that may have changed the table's definition or rows.
    pub fn note_statement(&mut self, catalog: &Catalog, name: &TableName) -> BTreeSet<TableName> {
        if catalog.get(name).is_none() && catalog.filter.covers(&name.database) {
            self.overlaps.set(name, None);
            return self.reached_by(name);
        }
        if !SYSTEM_DATABASES.contains(&name.database.as_str()) {
            self.unchecked.insert(name.clone());
        }
        let Some(definition) = catalog.table(name) else {
            return self.reached_by(name);
        };
        let parts = parts_of(definition);
        let is_new = parts.is_some() && self.overlaps.parts(name) != parts.as_ref();
        self.overlaps.set(name, parts);
        // A new UNION leaves the parts' own rows as they are.
        if is_new || definition.engine == Engine::Remote {
            [name.clone()].into()
        } else {
            self.reached_by(name)
        }
    }

    pub async fn tend(
        &mut self,
        server: &Server,
        catalog: &mut Catalog,
    ) -> Result<BTreeSet<TableName>> {
        let mut stale = BTreeSet::new();
        if self.remotes_read.elapsed() >= REMOTE_INTERVAL {
            self.remotes_read = Instant::now();
            stale.extend(catalog.names_where(|_, entry| entry.definition.engine == Engine::Remote));
        }
        while Instant::now() >= self.next_check
            && let Some(name) = self.unchecked.pop_first()
        {
            match show(server, &name).await? {
                Shown::Table(shown) => stale.extend(self.reconcile(catalog, &name, Some(&shown))),
                Shown::Gone => stale.extend(self.reconcile(catalog, &name, None)),
                Shown::Unreadable => {}
                Shown::Busy => {
                    self.unchecked.insert(name);
                    self.next_check = Instant::now() + REST;
                }
            }
        }
        Ok(stale)
    }

    fn reconcile(
        &mut self,
        catalog: &mut Catalog,
        name: &TableName,
        shown: Option<&TableDef>,
    ) -> BTreeSet<TableName> {
        if let Some(tracked) = catalog.table(name) {
            // The stream will come to the statement that removed it.
            let Some(shown) = shown.filter(|shown| shown.engine != tracked.engine) else {
                return BTreeSet::new();
            };
            let corrected = TableDef {
                engine: shown.engine.clone(),
                ..tracked.clone()
            };
            if is_faithful(tracked) && is_faithful(&corrected) {
                catalog.edit(name, |entry| entry.definition = Arc::new(corrected));
                return BTreeSet::new();
            }
            catalog.invalidate_schema(
                name,
                Cause::Ddl,
                "it has another engine, or other parts, than the binlog told",
            );
        }
        let parts = shown.and_then(parts_of);
        if self.overlaps.parts(name) == parts.as_ref() {
            return BTreeSet::new();
        }
        // Writes may have passed while it had the old parts or the new.
        let mut stale = self.reached_by(name);
        self.overlaps.set(name, parts);
        stale.extend(self.reached_by(name));
        stale
    }
}

/// Unlike `information_schema`, this waits for a statement that is logged and has not ended.
async fn show(server: &Server, name: &TableName) -> Result<Shown> {
    let row = match server
        .control()
        .await?
        .first::<Row>(&format!("SHOW CREATE TABLE {}", name.quoted()))
        .await
    {
        Ok(row) => row,
        Err(error) => {
            return match error_code(&error) {
                Some(code) if GONE.contains(&code) => Ok(Shown::Gone),
                Some(code) if INTERRUPTED.contains(&code) => Ok(Shown::Busy),
                Some(_) => Ok(Shown::Unreadable),
                None => Err(error),
            };
        }
    };
    let statement: Vec<u8> = row.and_then(|row| row.get(1)).unwrap_or_default();
    let definition = lockstep_ddl::definition(
        &String::from_utf8_lossy(&statement),
        name,
        server.facts.lower_case_names,
    );
    Ok(definition.map_or(Shown::Unreadable, |definition| {
        Shown::Table(definition.into())
    }))
}

#[cfg(test)]
mod tests {
    use lockstep_config::TableFilter;

    use super::*;
    use crate::schema::entry::Entry;

    fn definition(options: &str) -> TableDef {
        let statement = format!("CREATE TABLE `t` (`id` int) {options} DEFAULT CHARSET=latin1");
        lockstep_ddl::definition(&statement, &TableName::new("d", "t"), false).unwrap()
    }

    /// The catalog has `d.t` and `d.part` with no engine, as an older checkpoint does.
    fn reconciled(name: &TableName, shown: &str) -> (Engines, Catalog, Vec<String>) {
        let mut catalog = Catalog::new(
            TableFilter::new(&["d.*".into()], &[], false).unwrap(),
            Default::default(),
            Default::default(),
            Default::default(),
        );
        for table in ["t", "part"] {
            let entry = Entry::new(definition("").into());
            catalog.insert(&TableName::new("d", table), entry);
        }
        let mut engines = Engines::new(&catalog, Vec::new());
        let stale = engines.reconcile(&mut catalog, name, Some(&definition(shown)));
        (
            engines,
            catalog,
            stale.iter().map(TableName::to_string).collect(),
        )
    }

    #[test]
    fn learning_an_engine_costs_a_snapshot_only_where_rows_may_be_wrong() {
        let name = TableName::new("d", "t");
        for engine in ["InnoDB", "MyISAM", "MEMORY", "CSV", "ARCHIVE"] {
            let (_, catalog, stale) = reconciled(&name, &format!("ENGINE={engine}"));
            assert!(
                stale.is_empty() && catalog.get(&name).unwrap().need().is_none(),
                "{engine}"
            );
            assert_eq!(catalog.table(&name).unwrap().engine, Engine::named(engine));
        }
        for engine in ["BLACKHOLE", "FEDERATED", "MRG_MyISAM"] {
            assert!(
                reconciled(&name, &format!("ENGINE={engine}"))
                    .1
                    .unresolved
                    .contains(&name),
                "{engine}"
            );
        }
        assert_eq!(
            reconciled(&name, "ENGINE=MRG_MyISAM UNION=(part)").2,
            ["d.part", "d.t"]
        );
    }

    #[test]
    fn a_merge_table_outside_the_filter_is_remembered_until_it_is_gone() {
        let outer = TableName::new("other", "whole");
        let (mut engines, mut catalog, stale) =
            reconciled(&outer, "ENGINE=MRG_MyISAM UNION=(d.part)");
        assert_eq!(stale, ["d.part", "other.whole"]);
        assert_eq!(
            engines.outer_merges(&catalog),
            [(outer.clone(), [TableName::new("d", "part")].into())]
        );
        assert!(
            engines
                .reconcile(&mut catalog, &outer, None)
                .contains(&TableName::new("d", "part"))
        );
        assert_eq!(engines.outer_merges(&catalog), []);
    }
}
