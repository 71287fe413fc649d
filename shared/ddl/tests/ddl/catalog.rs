//! A schema that follows the changes that it is given.

use std::collections::BTreeMap;

use lockstep_ddl::{
    Change, Schema, Session, Statement, follow_column_renames, follow_rename, interpret,
};
use lockstep_table::{Charset, TableDef, TableName};

#[derive(Clone, Default)]
pub struct Catalog {
    pub databases: BTreeMap<String, Charset>,
    pub tables: BTreeMap<TableName, TableDef>,
}

impl Schema for Catalog {
    fn table(&self, name: &TableName) -> Option<&TableDef> {
        self.tables.get(name)
    }

    fn database_charset(&self, database: &str) -> Option<&Charset> {
        self.databases.get(database)
    }
}

impl Catalog {
    pub fn run(&mut self, sql: &str, session: &Session) -> Vec<Change> {
        let Statement::Changes(changes) = interpret(sql, session, self) else {
            return Vec::new();
        };
        for change in changes.iter().cloned() {
            self.apply(change);
        }
        changes
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::DatabaseSet { name, charset } => {
                self.databases.insert(name, charset);
            }
            Change::DatabaseDropped { name } => {
                self.databases.remove(&name);
                self.tables.retain(|table, _| table.database != name);
            }
            Change::Created {
                name, definition, ..
            } => {
                self.tables.insert(name, definition);
            }
            Change::Altered {
                name, definition, ..
            } => {
                let old = self.tables.remove(&name).unwrap();
                for child in self.tables.values_mut() {
                    follow_column_renames(child, &name, &old, &definition);
                }
                self.tables.insert(name, definition);
            }
            Change::Repartitioned { name, partitioning } => {
                self.tables.get_mut(&name).unwrap().partitioning = partitioning;
            }
            Change::Renamed { from, to } => {
                for (name, table) in &mut self.tables {
                    follow_rename(table, name, &from, &to);
                }
                if let Some(table) = self.tables.remove(&from) {
                    self.tables.insert(to, table);
                }
            }
            Change::Dropped { name } | Change::Unknown { name, .. } => {
                self.tables.remove(&name);
            }
            Change::Truncated { .. }
            | Change::RowsChanged { .. }
            | Change::AnyRowsChanged { .. }
            | Change::PartitionRemoved { .. }
            | Change::Unclear { .. } => {}
        }
    }
}
