//! A catalog that unit tests take through statements, gaps and restarts, with no server.

use lockstep_config::{Table, TableFilter};
use lockstep_ddl::{Session, Statement};
use lockstep_table::{Charset, TableName};
use lockstep_wire::{Action, Cause, SchemaVersion, TableChange, TableId};

use crate::checkpoint;
use crate::schema::catalog::Catalog;
use crate::schema::chosen_keys::ChosenKeys;
use crate::schema::entry::Entry;
use crate::schema::masks::{Masks, guard};
use crate::schema::pending_change::PendingChange;
use crate::schema::shapes::traits::Traits;
use crate::schema::shapes::{self, Shapes};
use crate::schema::{ancestors, changes};

/// It captures the database `d`, but for the tables that start with `_`.
pub struct Rehearsal {
    pub catalog: Catalog,
    /// Each altered table has rows that are yet to be read or looked up.
    pub is_busy: bool,
    /// Counts table ids and seconds.
    clock: u64,
}

/// The name is in the database `d`, unless it has a dot.
pub fn name(text: &str) -> TableName {
    let (database, table) = text.split_once('.').unwrap_or(("d", text));
    TableName::new(database, table)
}

fn catalog(sections: &str) -> Catalog {
    let sections: Vec<Table> =
        serde_json::from_str(&format!("[{}]", sections.replace('\'', "\""))).unwrap();
    let filter = TableFilter::new(&["d.*".into()], &["d._*".into()], false).unwrap();
    let mut catalog = Catalog::new(
        filter,
        Masks::of(&sections, "key"),
        ChosenKeys::of(&sections),
        Shapes::of(&sections, "UTC".into()).unwrap(),
    );
    catalog.set_database("d", Some(Charset::default()));
    catalog
}

impl Rehearsal {
    /// `sections` are JSON objects, with single quotes.
    pub fn new(sections: &str, statements: &str) -> Self {
        let mut rehearsal = Self {
            catalog: catalog(sections),
            is_busy: false,
            clock: 0,
        };
        rehearsal.run(statements);
        rehearsal
    }

    pub fn entry(&self, table: &str) -> &Entry {
        self.catalog.get(&name(table)).expect(table)
    }

    /// Applies one statement, and publishes nothing.
    pub fn pending_changes(&mut self, sql: &str) -> Vec<PendingChange> {
        let session = Session {
            database: Some("d".into()),
            ..Session::default()
        };
        let Statement::Changes(changes) = lockstep_ddl::interpret(sql, &session, &self.catalog)
        else {
            panic!("{sql}")
        };
        changes::apply(&mut self.catalog, changes, self.is_busy).pending_changes
    }

    pub fn run(&mut self, statements: &str) -> &mut Self {
        for sql in statements.split(';') {
            for PendingChange { name, action, .. } in self.pending_changes(sql.trim()) {
                if action != Action::Drop {
                    self.publish(&name, action);
                }
            }
        }
        self
    }

    fn publish(&mut self, name: &TableName, action: Action) {
        self.clock += 1;
        let new = TableId(self.clock);
        self.catalog.edit(name, |entry| {
            let (table, version) = entry
                .published()
                .map_or((new, SchemaVersion(1)), |it| (it.id, it.version));
            let (name, definition) = (name.clone(), entry.definition.clone());
            entry.follow(&TableChange {
                table,
                version,
                name,
                topic: String::new(),
                definition,
                barrier: None,
                action,
                former_names: Vec::new(),
                lives_on: false,
            });
        });
    }

    /// Takes every snapshot that may begin.
    pub fn snapshot(&mut self) -> &mut Self {
        for name in self.catalog.awaiting_snapshot.clone() {
            let entry = self.catalog.get(&name).unwrap();
            if let Some(begin) = entry.need().map(|need| need.begin(entry.source_bytes)) {
                self.publish(&name, begin);
            }
            self.publish(&name, Action::SnapshotEnd);
        }
        self
    }

    /// The server shows the table with these columns. It is younger than those that it showed
    /// before.
    pub fn read(&mut self, table: &str, columns: &str) -> &mut Self {
        let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
        self.clock += 1;
        let (table, catalog) = (name(table), &mut self.catalog);
        let mut definition = lockstep_ddl::definition(&create, &table, false).unwrap();
        let earlier = catalog.get(&table).map(Entry::shapes).unwrap_or_default();
        let traits = Traits::default();
        definition.shape = shapes::draft(&catalog.shapes, (&table, &definition), &earlier, &traits);
        let refusal = shapes::finish(&catalog.shapes, &mut definition, &Default::default()).err();
        catalog.edit(&table, |entry| entry.refusal = refusal);
        catalog.resolve(&table, definition, self.clock);
        guard::review(&mut self.catalog);
        ancestors::follow(&mut self.catalog, false);
        self
    }

    /// Statements are missed, and then the server has these tables, which are read one by one.
    pub fn gap(&mut self, tables: &[(&str, &str)]) -> &mut Self {
        for table in self
            .catalog
            .names_in(None)
            .into_iter()
            .chain(tables.iter().map(|(table, _)| name(table)))
        {
            self.catalog
                .invalidate_schema(&table, Cause::Unresolved, "a gap");
        }
        for (table, columns) in tables {
            self.read(table, columns).snapshot();
        }
        for table in self.catalog.unresolved.clone() {
            self.catalog.remove_missing(&table);
        }
        guard::review(&mut self.catalog);
        self
    }

    /// Goes on from what the checkpoint would hold.
    pub fn restart(&mut self, sections: &str) -> &mut Self {
        let mut next = catalog(sections);
        let mut records = checkpoint::Records::new();
        self.catalog.unsaved_tables = self.catalog.names_in(None).into_iter().collect();
        self.catalog.formers.unsaved = self.catalog.formers.by_name.keys().cloned().collect();
        for (key, value) in checkpoint::catalog_changes(&mut self.catalog) {
            if let Some(value) = value {
                records.insert(key, value);
            }
        }
        checkpoint::restore(records, &mut next).unwrap();
        next.follow_filter();
        guard::review(&mut next);
        self.catalog = next;
        self
    }
}
