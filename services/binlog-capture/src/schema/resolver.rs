//! Reads definitions from the server, for tables that the binlog could not explain.
//!
//! A definition read between two binlog positions is the one in force at the second, unless a
//! statement named the table in between. So it is used once the stream has passed the second
//! position and has seen no such statement since the first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_ddl::ParseError;
use lockstep_table::{TableDef, TableName};
use mysql_async::Row;
use tokio::task::JoinSet;

use super::catalog::Catalog;
use super::entry::Entry;
use super::masks::guard;
use super::shapes::traits::{self, Traits};
use crate::source::link::Link;
use crate::source::position::FilePosition;
use crate::source::server::{INTERRUPTED, Server, binlog_end, error_code};

const TABLES_PER_READING: usize = 250;
const RETRY: Duration = Duration::from_secs(3);
const UNKNOWN_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;

#[expect(clippy::large_enum_variant, reason = "nearly all are tables")]
pub enum Found {
    Table {
        definition: TableDef,
        statement: String,
        source_bytes: u64,
        /// When the table was made, in Unix seconds.
        created_at: u64,
    },
    Nothing,
    /// MariaDB logs its state as rows, so it keeps being asked for.
    Sequence,
    Busy,
    Unreadable(String),
}

pub struct Reading {
    before: FilePosition,
    pub after: FilePosition,
    pub tables: Vec<(TableName, Found)>,
    /// The names of all the server's tables, if they were asked for.
    pub listed: Option<BTreeSet<TableName>>,
    /// Only the tables that have expressions are in it.
    pub traits: HashMap<TableName, Traits>,
}

#[derive(Default)]
pub struct Resolver {
    running: JoinSet<Result<Reading>>,
    read: Option<Reading>,
    /// Where the latest statement on each table ended, since the reading began.
    touched: HashMap<TableName, FilePosition>,
    resting: HashMap<TableName, Instant>,
    /// The definitions under which tables were found to have a hidden row id.
    with_row_id: HashMap<TableName, Arc<TableDef>>,
}

impl Resolver {
    pub fn start(&mut self, catalog: &Catalog, server: &Server) {
        if self.is_reading() {
            return;
        }
        self.touched.clear();
        self.resting.retain(|_, since| since.elapsed() < RETRY);
        let ready = catalog
            .unresolved
            .iter()
            .filter(|name| !self.resting.contains_key(name));
        let names: Vec<_> = ready.take(TABLES_PER_READING).cloned().collect();
        if !names.is_empty() {
            let request = Request::new(catalog, names);
            self.running.spawn(request.read(server.clone()));
        }
    }

    pub fn is_reading(&self) -> bool {
        !self.running.is_empty() || self.read.is_some()
    }

    /// Safe to cancel. Never returns while nothing is being read.
    pub async fn progress(&mut self) -> Result<()> {
        let Some(ended) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        self.read = Some(ended?.context("cannot read table definitions")?);
        Ok(())
    }

    /// Whether a last column that only the binlog has is hidden by the server, and was not added
    /// unlogged.
    pub async fn hides_column(
        &mut self,
        server: &Server,
        name: &TableName,
        known: &Arc<TableDef>,
    ) -> Result<bool> {
        if self.with_row_id.get(name) == Some(known) {
            return Ok(true);
        }
        let names = |table: &TableDef| {
            table
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect::<Vec<_>>()
        };
        let is_hidden = match read_table(
            &mut server.control().await?,
            name,
            server.facts.lower_case_names,
        )
        .await
        {
            Ok(found) => {
                matches!(found, Found::Table { definition, .. } if names(&definition) == names(known))
            }
            Err(error) if error_code(&error).is_some() => false,
            Err(error) => return Err(error),
        };
        if is_hidden {
            self.with_row_id.insert(name.clone(), known.clone());
        }
        Ok(is_hidden)
    }

    pub fn note_statement(&mut self, name: &TableName, end: FilePosition) {
        self.with_row_id.remove(name);
        self.touched.insert(name.clone(), end);
    }

    pub fn forget_reading(&mut self) {
        *self = Self::default();
    }

    /// What holds at the stream's position, once it has come far enough. A name that a statement
    /// has touched meanwhile counts as listed, because the binlog tells what has become of it.
    pub fn take_valid(&mut self, stream: FilePosition) -> Option<Reading> {
        let mut reading = self.read.take_if(|reading| reading.after <= stream)?;
        self.touched.retain(|_, end| *end > reading.before);
        reading
            .tables
            .retain(|(name, _)| !self.touched.contains_key(name));
        if let Some(listed) = &mut reading.listed {
            listed.extend(self.touched.keys().cloned());
        }
        let failed = reading.tables.iter().filter(|(_, found)| {
            matches!(found, Found::Sequence | Found::Busy | Found::Unreadable(_))
        });
        self.resting
            .extend(failed.map(|(name, _)| (name.clone(), Instant::now())));
        Some(reading)
    }
}

pub async fn read(server: Server, names: Vec<TableName>) -> Result<Reading> {
    // DDL holds its table's lock until it commits, so whatever is logged before this shows in the
    // read.
    let before = binlog_end(&mut server.control().await?).await?;
    let tables = read_tables(&server, names).await?;
    Ok(Reading {
        before,
        after: binlog_end(&mut server.control().await?).await?,
        tables,
        listed: None,
        traits: HashMap::new(),
    })
}

/// Some tables, with what else the catalog must know before it can publish their rows.
pub struct Request {
    names: Vec<TableName>,
    shaped: BTreeSet<TableName>,
    needs_list: bool,
}

impl Request {
    pub fn new(catalog: &Catalog, names: Vec<TableName>) -> Self {
        let is_shaped = |name: &&TableName| {
            let shape = |entry: &Entry| catalog.shapes.settle(name, &entry.definition.shape);
            catalog.get(name).is_some_and(|it| !shape(it).is_empty())
        };
        Self {
            shaped: names.iter().filter(is_shaped).cloned().collect(),
            needs_list: guard::may_have_lost_one(catalog, names.iter()),
            names,
        }
    }

    pub async fn read(self, server: Server) -> Result<Reading> {
        let mut reading = read(server.clone(), self.names).await?;
        for (name, found) in &mut reading.tables {
            if !self.shaped.contains(name) || !matches!(found, Found::Table { .. }) {
                continue;
            }
            match traits::read(&mut server.control().await?, name).await {
                Ok(traits) => drop(reading.traits.insert(name.clone(), traits)),
                // It was readable a moment ago, so DDL has come between.
                Err(error) if error_code(&error).is_some() => *found = Found::Busy,
                Err(error) => return Err(error),
            }
        }
        // The list comes last, so that it lacks the old name of any table that was read under a new
        // one.
        if self.needs_list {
            let all = server.tables(false).await?;
            reading.listed = Some(all.into_iter().map(|(name, _)| name).collect());
        }
        reading.after = binlog_end(&mut server.control().await?).await?;
        Ok(reading)
    }
}

pub async fn read_tables(
    server: &Server,
    names: Vec<TableName>,
) -> Result<Vec<(TableName, Found)>> {
    let mut tables = Vec::new();
    for name in names {
        let found = match read_table(
            &mut server.control().await?,
            &name,
            server.facts.lower_case_names,
        )
        .await
        {
            Ok(found) => found,
            Err(error) => match error_code(&error) {
                Some(UNKNOWN_DATABASE | NO_SUCH_TABLE) => Found::Nothing,
                Some(code) if INTERRUPTED.contains(&code) => Found::Busy,
                Some(_) => Found::Unreadable(format!(
                    "cannot read its definition ({error}); grant SELECT on it, or exclude it"
                )),
                None => return Err(error),
            },
        };
        tables.push((name, found));
    }
    Ok(tables)
}

async fn read_table(link: &mut Link, name: &TableName, lower_case_names: bool) -> Result<Found> {
    // A server can be set to leave a generated primary key out of what it prints.
    link.run("/*!80030 SET show_gipk_in_create_table_and_information_schema = ON */")
        .await?;
    let row: Row = link
        .first(&format!("SHOW CREATE TABLE {}", name.quoted()))
        .await?
        .context("no definition")?;
    if row.columns_ref()[0].name_str() == "View" {
        return Ok(Found::Nothing);
    }
    let statement =
        String::from_utf8_lossy(&row.get::<Vec<u8>, _>(1).unwrap_or_default()).into_owned();
    let definition = match lockstep_ddl::definition(&statement, name, lower_case_names) {
        Ok(definition) => definition,
        Err(ParseError::Sequence) => return Ok(Found::Sequence),
        Err(error @ ParseError::Versioned) => {
            return Ok(Found::Unreadable(format!(
                "{error}; exclude it, or run ALTER TABLE ... DROP SYSTEM VERSIONING"
            )));
        }
        Err(error) => {
            return Ok(Found::Unreadable(format!(
                "cannot parse its definition ({error}); exclude it, and report this"
            )));
        }
    };
    let (source_bytes, created_at) = crate::schema::sizes::statistics(link, name).await?;
    let statement = lockstep_ddl::without_secrets(&statement, &Default::default());
    Ok(Found::Table {
        definition,
        statement,
        source_bytes,
        created_at,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rehearsal::name;

    fn at(offset: u64) -> FilePosition {
        FilePosition {
            offset,
            ..FilePosition::default()
        }
    }

    #[test]
    fn a_list_holds_once_the_stream_has_passed_it_and_has_the_names_that_came_meanwhile() {
        let mut resolver = Resolver {
            read: Some(Reading {
                before: at(10),
                after: at(20),
                tables: vec![
                    (name("read"), Found::Nothing),
                    (name("new"), Found::Nothing),
                ],
                listed: Some([name("listed")].into()),
                traits: HashMap::new(),
            }),
            ..Resolver::default()
        };
        resolver.note_statement(&name("read"), at(10));
        resolver.note_statement(&name("new"), at(15));
        assert!(resolver.take_valid(at(19)).is_none());

        let Reading { tables, listed, .. } = resolver.take_valid(at(20)).unwrap();
        assert_eq!(
            Vec::from_iter(tables.into_iter().map(|it| it.0)),
            [name("read")]
        );
        assert_eq!(listed, Some([name("listed"), name("new")].into()));
    }
}
