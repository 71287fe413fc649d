//! Decides whether Doris equals MySQL. This is a second implementation of docs/types.md, apart from
//! the product's.

mod dates;
pub(crate) mod expressions;
pub(crate) mod names;
mod rows;
mod schema;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, ensure};
use expressions::Expressions;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use schema::{Expected, Shape};

use crate::Sql;
use crate::sql::{identifier, literal, select};

const SYSTEM_DATABASES: [&str; 5] = [
    "information_schema",
    "mysql",
    "performance_schema",
    "sys",
    "__internal_schema",
];

/// One database's name, or with a final `*` all names that start alike.
#[derive(Clone)]
pub struct Databases(String);

impl Databases {
    pub fn new(pattern: &str) -> Self {
        Self(pattern.to_owned())
    }

    pub fn contains(&self, name: &str) -> bool {
        !SYSTEM_DATABASES.contains(&name)
            && self
                .0
                .strip_suffix('*')
                .map_or(self.0 == name, |start| name.starts_with(start))
    }
}

#[derive(Clone)]
pub struct Comparison {
    pub mysql: Sql,
    pub(crate) doris: Sql,
    pub databases: Databases,
    /// The pipeline's `doris.time_zone`. MySQL must know a named zone, from its time zone tables.
    pub time_zone: String,
    /// By `database.table`.
    pub(crate) expressions: BTreeMap<String, Expressions>,
    /// A key's dates stay text after the last invalid one has gone, which MySQL's rows no longer
    /// show.
    had_invalid_keys: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TableName {
    database: String,
    table: String,
}

impl Comparison {
    pub fn new(mysql: &Sql, doris: &Sql, databases: Databases) -> Self {
        let time_zone = "UTC".to_owned();
        Self {
            mysql: mysql.clone(),
            doris: doris.clone(),
            databases,
            time_zone,
            expressions: BTreeMap::new(),
            had_invalid_keys: false,
        }
    }

    /// Tells the comparison what MySQL has run, in case that put an invalid date into a key and
    /// took it out again.
    pub fn note_statements(&mut self, statements: &[u8]) {
        self.had_invalid_keys |= dates::names_invalid_key(statements);
    }

    pub async fn ensure_equal(&self) -> Result<()> {
        let differences = self.differences().await?;
        ensure!(
            differences.is_empty(),
            "Doris differs from MySQL:\n  {}",
            differences.join("\n  ")
        );
        Ok(())
    }

    /// One line for each difference in tables, columns, comments and rows.
    pub async fn differences(&self) -> Result<Vec<String>> {
        let (mut mysql, mut doris) = (self.mysql.connect().await?, self.doris.connect().await?);
        let zone = if self.time_zone == "UTC" {
            "+00:00"
        } else {
            &self.time_zone
        };
        mysql
            .query_drop(format!("SET sql_mode = '', time_zone = {}", literal(zone)))
            .await?;
        // That showed that MySQL knows the zone. Generated columns must be what a session in its
        // default zone reads.
        mysql.query_drop("SET time_zone = DEFAULT").await?;
        mysql
            .query_drop("/*!80030 SET show_gipk_in_create_table_and_information_schema = ON */")
            .await?;

        let sources = self.mysql_tables(&mut mysql).await?;
        let mut unclaimed = self.doris_tables(&mut mysql, &mut doris).await?;
        let mut differences = Vec::new();
        for table in sources {
            let found = if unclaimed.remove(&table.in_doris()) {
                let found = self
                    .compare_table(&mut mysql, &mut doris, &table, zone)
                    .await;
                found.with_context(|| format!("cannot compare {table}"))?
            } else {
                vec![format!("Doris has no table {}", table.in_doris())]
            };
            differences.extend(
                found
                    .into_iter()
                    .map(|difference| format!("{table}: {difference}")),
            );
        }
        differences.extend(
            unclaimed
                .into_iter()
                .map(|table| format!("{table}: the table is left over in Doris")),
        );
        mysql.disconnect().await?;
        doris.disconnect().await?;
        Ok(differences)
    }

    async fn compare_table(
        &self,
        mysql: &mut Conn,
        doris: &mut Conn,
        table: &TableName,
        zone: &str,
    ) -> Result<Vec<String>> {
        let found = Shape::read(doris, &table.in_doris()).await?;
        let expressions = self.expressions.get(&table.to_string());
        let stays_text = |column: &str| self.had_invalid_keys && found.has_text(column);
        let mut expected = Expected::read(mysql, table, expressions, zone, stays_text).await?;
        expected.name_twins(&found);
        let mut differences = expected.differences(&found);
        if expected.is_readable_from(&found) {
            differences.extend(rows::differences(mysql, doris, table, &expected).await?);
        }
        Ok(differences)
    }

    async fn mysql_tables(&self, mysql: &mut Conn) -> Result<BTreeSet<TableName>> {
        let query = "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.tables
            WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";
        let tables = select(mysql, query)
            .await?
            .into_iter()
            .map(|(database, table)| TableName { database, table });
        Ok(tables
            .filter(|table| self.databases.contains(&table.database))
            .collect())
    }

    /// Looks in the databases that MySQL's map to, and in those that match by name, which MySQL may
    /// have dropped.
    async fn doris_tables(
        &self,
        mysql: &mut Conn,
        doris: &mut Conn,
    ) -> Result<BTreeSet<TableName>> {
        let sources = list(mysql, "SHOW DATABASES")
            .await?
            .into_iter()
            .filter(|name| self.databases.contains(name));
        let mapped: BTreeSet<_> = sources.map(|name| names::object(&name)).collect();
        let mut tables = BTreeSet::new();
        for database in list(doris, "SHOW DATABASES").await? {
            if mapped.contains(&database) || self.databases.contains(&database) {
                let found = list(
                    doris,
                    &format!("SHOW TABLES FROM {}", identifier(&database)),
                )
                .await?;
                tables.extend(found.into_iter().map(|table| TableName {
                    database: database.clone(),
                    table,
                }));
            }
        }
        Ok(tables)
    }
}

async fn list(server: &mut Conn, query: &str) -> Result<Vec<String>> {
    let rows = select::<Row>(server, query).await?;
    rows.iter()
        .map(|row| Ok(row.get_opt(0).context("an empty row")??))
        .collect()
}

impl TableName {
    fn in_doris(&self) -> Self {
        Self {
            database: names::object(&self.database),
            table: names::object(&self.table),
        }
    }

    fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.database), identifier(&self.table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}",
            self.database.escape_debug(),
            self.table.escape_debug()
        )
    }
}
