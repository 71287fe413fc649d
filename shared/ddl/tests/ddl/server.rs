//! Runs statements on MySQL and on the tracker, and notes where they disagree.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_ddl::{Change, Literals, Session, definition};
use lockstep_table::{Charset, ColumnType, Partitioning, TableDef, TableName};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts};

use crate::catalog::Catalog;
use crate::information_schema::{self, as_printed};
use crate::rows::{self, Row};

const SQL_MODES: &[(&str, u32)] = &[
    ("REAL_AS_FLOAT", 0),
    ("ANSI_QUOTES", 2),
    ("NO_BACKSLASH_ESCAPES", 20),
    ("STRICT_TRANS_TABLES", 21),
    ("PAD_CHAR_TO_FULL_LENGTH", 31),
];

pub struct Server {
    writer: Conn,
    /// Keeps plain settings whatever the statements set.
    reader: Conn,
    /// The test's database. It may also use one with `_other` appended.
    database: &'static str,
    catalog: Catalog,
    pub faults: Vec<String>,
    /// The latest statement left a row in doubt, so its rows were not compared.
    pub has_met_misfit: bool,
}

pub async fn connect() -> Conn {
    let url =
        std::env::var("LOCKSTEP_TEST_MYSQL_URL").expect("this test needs MySQL: run `make test`");
    let mut conn = Conn::new(Opts::from_url(&url).unwrap()).await.unwrap();
    conn.query_drop("SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_log_bin = 0")
        .await
        .unwrap();
    conn
}

impl Server {
    pub async fn start(database: &'static str) -> Self {
        let (writer, reader) = (connect().await, connect().await);
        let mut server = Self {
            writer,
            reader,
            database,
            catalog: Catalog::default(),
            faults: Vec::new(),
            has_met_misfit: false,
        };
        server.drop_databases().await;
        server
            .run(&format!("CREATE DATABASE {database} CHARSET utf8mb4"))
            .await
            .unwrap();
        let setup = format!(
            "USE {database}; SET sql_mode = 'STRICT_TRANS_TABLES', timestamp = 1700000000.125"
        );
        server.writer.query_drop(setup).await.unwrap();
        server
    }

    pub fn version(&self) -> (u16, u16, u16) {
        self.reader.server_version()
    }

    pub async fn finish(mut self) {
        self.drop_databases().await;
        assert!(
            self.faults.is_empty(),
            "{} faults:\n{}",
            self.faults.len(),
            self.faults.join("\n")
        );
    }

    async fn drop_databases(&mut self) {
        let sql = format!(
            "DROP DATABASE IF EXISTS {0}_other; DROP DATABASE IF EXISTS {0}",
            self.database
        );
        self.reader.query_drop(sql).await.unwrap();
    }

    /// Runs a statement that the binlog would not hold as text.
    pub async fn prepare(&mut self, sql: &str) -> Result<(), mysql_async::Error> {
        self.writer.query_drop(sql).await
    }

    /// An error means that MySQL refused the statement.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Change>, mysql_async::Error> {
        let session = self.session().await;
        let before = self.catalog.clone();
        let mut old_rows = BTreeMap::new();
        for (name, table) in before
            .tables
            .iter()
            .filter(|(name, _)| sql.contains(&name.table))
        {
            old_rows.insert(name, rows::read(&mut self.reader, name, table).await);
        }
        self.writer.query_drop(sql).await?;
        let mut logged = self.as_logged(sql).await;
        // The statement was sent in UTF-8, and capture decodes it from the client's character set.
        if !["binary", "utf8mb3", "utf8mb4"].contains(&session.literals.client.0.as_str()) {
            let hex: String = logged.bytes().map(|byte| format!("{byte:02x}")).collect();
            let decode = format!(
                "SELECT CONVERT(_{} x'{hex}' USING utf8mb4)",
                session.literals.client.0
            );
            logged = self.reader.query_first(decode).await.unwrap().unwrap();
        }
        let changes = self.catalog.run(&logged, &session);

        let mut faults = Vec::new();
        for name in self
            .table_names()
            .await
            .union(&self.catalog.tables.keys().cloned().collect())
        {
            if changes.iter().any(
                |change| matches!(change, Change::Unknown { name: unknown, .. } if unknown == name),
            ) {
                self.relearn(name).await;
            }
            if sql.contains(&name.table) || before.tables.get(name) != self.catalog.tables.get(name)
            {
                faults.extend(self.check_definition(name).await.err());
            }
        }
        if faults.is_empty() {
            faults.extend(self.check_change(&changes, &before, &old_rows).await.err());
        }
        self.faults
            .extend(faults.iter().map(|fault| format!("{sql}\n    {fault}")));
        Ok(changes)
    }

    /// Compares the rows after a statement with what its changes say of those before it.
    async fn check_change(
        &mut self,
        changes: &[Change],
        before: &Catalog,
        old_rows: &BTreeMap<&TableName, Vec<Row>>,
    ) -> Result<(), String> {
        self.has_met_misfit = false;
        let (name, fills, doubts, removed) = match changes {
            [
                Change::Altered {
                    name,
                    fills,
                    misfits,
                    rewrite: None,
                    ..
                },
            ] => (name, fills, misfits, &Vec::new()),
            [
                Change::PartitionRemoved {
                    name,
                    rows: Some(rows),
                },
                ..,
            ] => (name, &Row::new(), &rows.doubts, &rows.any_of),
            _ => return Ok(()),
        };
        let (old, new) = (&before.tables[name], &self.catalog.tables[name]);
        let mut left = old_rows[name].clone();
        self.has_met_misfit = left
            .iter()
            .any(|row| doubts.iter().any(|it| rows::meets(row, old, it)));
        if self.has_met_misfit {
            return Ok(());
        }
        left.retain(|row| {
            !removed
                .iter()
                .any(|all| all.iter().all(|it| rows::meets(row, old, it)))
        });
        let new_rows = rows::read(&mut self.reader, name, new).await;
        check_rows((old, &left), (new, &new_rows), fills)
    }

    /// The binlog has a space for the `!` of each code comment that the server skipped.
    async fn as_logged(&mut self, sql: &str) -> String {
        let mut logged = sql.to_owned();
        for (at, _) in sql.match_indices("/*!") {
            let version: String = sql[at + 3..]
                .chars()
                .take_while(char::is_ascii_digit)
                .collect();
            if self
                .reader
                .query_first(format!("SELECT 0 /*!{version} + 1 */"))
                .await
                .ok()
                == Some(Some(0))
            {
                logged.replace_range(at + 2..at + 3, " ");
            }
        }
        logged
    }

    async fn session(&mut self) -> Session {
        let sql = "SELECT DATABASE(), @@sql_mode, @@character_set_server, @@time_zone,
            CAST(@@timestamp * 1000000 AS SIGNED), @@explicit_defaults_for_timestamp, SUBSTRING_INDEX(@@version, _utf8mb4'.', 1)";
        let (database, modes, charset, time_zone, unix_micros, explicit, major_version): (
            _,
            String,
            _,
            _,
            _,
            _,
            _,
        ) = self.writer.query_first(sql).await.unwrap().unwrap();
        let sql = "SELECT REPLACE(CONCAT(@@character_set_client, _utf8mb4' ', @@character_set_connection, _utf8mb4' '),
            _utf8mb4'utf8 ', _utf8mb4'utf8mb3 ')";
        let names: String = self.writer.query_first(sql).await.unwrap().unwrap();
        let names: Vec<_> = names.split(' ').map(|name| Charset(name.into())).collect();
        Session {
            literals: Literals {
                client: names[0].clone(),
                connection: names[1].clone(),
                ..Literals::default()
            },
            database,
            sql_mode: SQL_MODES
                .iter()
                .filter(|(name, _)| modes.contains(name))
                .map(|(_, bit)| 1 << bit)
                .sum(),
            server_charset: Some(Charset(charset)),
            time_zone,
            unix_micros,
            explicit_defaults_for_timestamp: explicit,
            mariadb: self.version().0 >= 10,
            major_version,
            ..Session::default()
        }
    }

    async fn table_names(&mut self) -> BTreeSet<TableName> {
        let sql = "SELECT table_schema, table_name FROM information_schema.tables
            WHERE table_type = 'BASE TABLE' AND table_schema IN (?, ?)";
        let databases = (self.database, format!("{}_other", self.database));
        let names: Vec<(String, String)> = self.reader.exec(sql, databases).await.unwrap();
        names
            .into_iter()
            .map(|(database, table)| TableName::new(database, table))
            .collect()
    }

    async fn printed(&mut self, name: &TableName) -> Result<TableDef, String> {
        let shown = self
            .reader
            .query_first(format!("SHOW CREATE TABLE {}", name.quoted()))
            .await;
        let (_, bytes): (String, Vec<u8>) = shown.map_err(|error| error.to_string())?.unwrap();
        let text = String::from_utf8_lossy(&bytes);
        definition(&text, name, false).map_err(|error| format!("{error} in {text}"))
    }

    async fn relearn(&mut self, name: &TableName) {
        let table = self.printed(name).await.unwrap();
        self.catalog.tables.insert(name.clone(), table);
    }

    async fn check_definition(&mut self, name: &TableName) -> Result<(), String> {
        let printed = self.printed(name).await?;
        let actual = information_schema::read(&mut self.reader, name).await;
        let tracked = self
            .catalog
            .tables
            .get(name)
            .ok_or(format!("{name} is not tracked"))?;
        let key_order = |table: &TableDef| {
            table
                .unique_keys
                .iter()
                .map(|key| key.name.clone())
                .collect::<Vec<_>>()
        };
        let outcome = same("tracked", &information_schema::describe(tracked), &actual)
            .and(same(
                "printed",
                &information_schema::describe(&printed),
                &actual,
            ))
            .and(
                same("key order", &[key_order(tracked)], &[key_order(&printed)])
                    .map_err(|fault| format!("{fault}\n    in {actual:?}")),
            )
            .and(check_lossy(tracked, &printed))
            .and(check_partitions(tracked, &printed));
        if outcome.is_err() {
            self.relearn(name).await;
        }
        outcome
    }
}

fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    ours: &[T],
    theirs: &[T],
) -> Result<(), String> {
    match (0..ours.len().max(theirs.len())).find(|&index| ours.get(index) != theirs.get(index)) {
        Some(index) => Err(format!(
            "{what}: {:?}, but MySQL has {:?}",
            ours.get(index),
            theirs.get(index)
        )),
        None => Ok(()),
    }
}

/// Either side may have given up on the bounds, but the two must not differ.
fn check_partitions(tracked: &TableDef, printed: &TableDef) -> Result<(), String> {
    match (&tracked.partitioning, &printed.partitioning) {
        (Partitioning::Bounded(ours), Partitioning::Bounded(theirs)) => same(
            "function",
            &[ours.function],
            &[theirs.function],
        )
        .and(same("partitions", &ours.partitions, &theirs.partitions)),
        (Partitioning::Bounded(ours), _) => Err(format!("no bounds were read where {ours:?} are")),
        _ => Ok(()),
    }
}

fn check_lossy(tracked: &TableDef, printed: &TableDef) -> Result<(), String> {
    for (tracked, printed) in tracked.columns.iter().zip(&printed.columns) {
        if let (ColumnType::Enum(real), ColumnType::Enum(read))
        | (ColumnType::Set(real), ColumnType::Set(read)) = (&tracked.kind, &printed.kind)
            && real.labels.iter().any(|label| as_printed(label) != *label)
            && !read.lossy
        {
            return Err(format!(
                "{} lost characters and is not marked",
                printed.name
            ));
        }
    }
    Ok(())
}

fn check_rows(
    old: (&TableDef, &[Row]),
    new: (&TableDef, &[Row]),
    fills: &Row,
) -> Result<(), String> {
    let (kept, added): (Vec<_>, Vec<_>) = new
        .0
        .columns
        .iter()
        .map(|column| column.id)
        .partition(|id| old.0.column(*id).is_some());
    same(
        "rows",
        &rows::comparable(old.1, old.0, &kept),
        &rows::comparable(new.1, new.0, &kept),
    )?;
    let cells = |row: &Row| {
        added
            .iter()
            .map(|id| (*id, row.get(id).cloned()))
            .collect::<Vec<_>>()
    };
    new.1
        .iter()
        .try_for_each(|row| same("fill", &cells(fills), &cells(row)))
}
