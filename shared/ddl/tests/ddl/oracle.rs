//! MySQL is the oracle: after each statement, definitions, fills and rows must be as the tracker
//! says.

use lockstep_ddl::Change;

use crate::random::Random;
use crate::server::Server;

pub const TYPES: &str = include_str!("cases/types.sql");
pub const TABLES: &str = include_str!("cases/tables.sql");
pub const KEYS: &str = include_str!("cases/keys.sql");
pub const FILLS: &str = include_str!("cases/fills.sql");
pub const CONVERSIONS: &str = include_str!("cases/conversions.sql");

/// A script's statements. Each ends with `;` at the end of a line, or with `; -- ` and the outcome
/// that it must have, so that giving up cannot pass for understanding.
pub fn statements(script: &str) -> Vec<(String, &str)> {
    let mut statements = Vec::new();
    let mut sql = String::new();
    for line in script.lines().filter(|line| !line.starts_with("-- ")) {
        let end = line
            .strip_suffix(';')
            .map(|text| (text, ""))
            .or_else(|| line.rsplit_once("; -- "));
        sql += end.map_or(line, |(text, _)| text);
        match end {
            Some((_, outcome)) => {
                statements.push((std::mem::take(&mut sql).trim().into(), outcome))
            }
            None => sql.push('\n'),
        }
    }
    statements
}

fn outcome(changes: &[Change]) -> &'static str {
    let outcome = |change: &Change| match change {
        Change::Altered {
            rewrite: Some(_), ..
        } => Some("rewrite"),
        Change::Altered { misfits, .. } if !misfits.is_empty() => Some("misfits"),
        Change::RowsChanged { .. } | Change::PartitionRemoved { .. } => Some("rows"),
        Change::Unknown { .. } => Some("unknown"),
        Change::Unclear { .. } => Some("unclear"),
        _ => None,
    };
    changes.iter().find_map(outcome).unwrap_or_default()
}

async fn follow(database: &'static str, script: &str) {
    let mut server = Server::start(database).await;
    // Most scripts are written for 8.4. Elsewhere a statement may be refused, and those after it
    // then meet other tables.
    let is_own = database.ends_with("mariadb") || matches!(server.version(), (8, 4, _));
    for (sql, wanted) in statements(&script.replace("$db", database)) {
        // MariaDB 10.11 loses the table's other foreign keys in this one, which only costs a
        // needless refresh.
        if server.version().0 >= 10 && sql.contains("ADD FOREIGN KEY") && sql.contains(", RENAME ")
        {
            continue;
        }
        let is_setup = ["INSERT ", "SET ", "USE "]
            .iter()
            .any(|start| sql.starts_with(start))
            && !sql.contains(" FOR ");
        let ran = if is_setup {
            server.prepare(&sql).await.map(|()| Vec::new())
        } else {
            server.run(&sql).await
        };
        match ran {
            Ok(changes) if outcome(&changes) == wanted => {}
            Ok(changes) if !is_own => {
                println!("{:?} where 8.4 has {wanted:?}: {sql}", outcome(&changes))
            }
            Err(mysql_async::Error::Server(error)) if !is_own => {
                println!("refused: {sql}\n    {error}")
            }
            Ok(changes) => server.faults.push(format!(
                "{sql}\n    wanted {wanted:?}, got {:?}",
                outcome(&changes)
            )),
            Err(error) => server.faults.push(format!("{sql}\n    {error}")),
        }
    }
    server.finish().await;
}

#[tokio::test]
async fn types_and_their_synonyms() {
    follow("ddl_oracle_types", TYPES).await;
}

#[tokio::test]
async fn tables_columns_and_partitions() {
    follow("ddl_oracle_tables", TABLES).await;
}

#[tokio::test]
async fn keys_and_constraints() {
    follow("ddl_oracle_keys", KEYS).await;
}

#[tokio::test]
async fn values_of_added_columns() {
    follow("ddl_oracle_fills", FILLS).await;
}

#[tokio::test]
async fn conversions() {
    follow("ddl_oracle_conversions", CONVERSIONS).await;
}

#[tokio::test]
#[ignore = "needs MariaDB, which `make sources` installs"]
async fn mariadb_grammar() {
    follow("ddl_oracle_mariadb", include_str!("cases/mariadb.sql")).await;
}

const NAMES: &[&str] = &["a", "b", "c", "d", "e", "B", "a_2"];
const KINDS: &[&str] = &[
    "TINYINT",
    "INT",
    "BIGINT UNSIGNED",
    "DECIMAL(5,1)",
    "DECIMAL(9,3)",
    "FLOAT",
    "DOUBLE",
    "BIT(8)",
    "CHAR(4)",
    "VARCHAR(2)",
    "VARCHAR(9)",
    "VARCHAR(9) CHARSET latin1",
    "BINARY(4)",
    "VARBINARY(9)",
    "TINYTEXT",
    "ENUM('1','7')",
    "ENUM('1','7','x')",
];
const ATTRIBUTES: &[&str] = &[
    "",
    "",
    "NOT NULL",
    "DEFAULT 7",
    "NOT NULL DEFAULT '7'",
    "UNIQUE",
    "COMMENT 'c'",
];
const CLAUSES: &[&str] = &[
    "ADD @ $",
    "ADD @ $ AFTER @",
    "ADD @ $ FIRST",
    "DROP @",
    "MODIFY @ $",
    "MODIFY @ $ AFTER @",
    "CHANGE @ @ $",
    "CHANGE @ @ $ FIRST",
    "RENAME COLUMN @ TO @",
    "ADD UNIQUE (@)",
    "ADD UNIQUE (@(2), @)",
    "ADD INDEX (@, @)",
    "ADD PRIMARY KEY (@)",
    "DROP PRIMARY KEY",
    "DROP INDEX @",
    "RENAME INDEX @ TO @",
    "CHARSET latin1",
    "CONVERT TO CHARSET utf8mb4",
    "ALGORITHM = COPY",
];

const KEY_CLAUSES: &[&str] = &[
    "ADD UNIQUE (@)",
    "ADD UNIQUE (@, @)",
    "ADD UNIQUE (@(2))",
    "ADD UNIQUE (@(3))",
    "ADD PRIMARY KEY (@)",
    "ADD PRIMARY KEY (@, @)",
    "DROP PRIMARY KEY",
    "DROP INDEX @",
    "MODIFY @ VARCHAR(3) NOT NULL",
    "MODIFY @ VARCHAR(9) NOT NULL",
    "MODIFY @ INT NOT NULL UNIQUE",
    "MODIFY @ CHAR(4)",
    "MODIFY @ INT KEY",
    "RENAME INDEX @ TO @",
    "FORCE",
];

fn random_clause(random: &mut Random, clauses: &[&str]) -> String {
    let template = random.pick(clauses);
    let piece = |c| match c {
        '@' => random.pick(NAMES).into(),
        '$' => format!("{} {}", random.pick(KINDS), random.pick(ATTRIBUTES)),
        c => c.to_string(),
    };
    template.chars().map(piece).collect()
}

#[tokio::test]
async fn random_statements_of_several_clauses() {
    follow_random("ddl_oracle_random", CLAUSES, 20).await;
}

/// Their order decides which of them is the table's key.
#[tokio::test]
async fn random_unique_keys() {
    follow_random("ddl_oracle_random_keys", KEY_CLAUSES, 12).await;
}

async fn follow_random(database: &'static str, clauses: &[&str], tables: usize) {
    let mut server = Server::start(database).await;
    let mut random = Random(1);
    let mut accepted = 0;
    for _ in 0..tables {
        server.run("DROP TABLE IF EXISTS t").await.unwrap();
        server
            .run("CREATE TABLE t (a INT, b VARCHAR(4), c DECIMAL(4,1), d CHAR(3))")
            .await
            .unwrap();
        server
            .prepare("INSERT INTO t VALUES (1, '7 ', 1.5, '1')")
            .await
            .unwrap();
        for _ in 0..60 {
            let clauses: Vec<_> = (0..=random.below(4))
                .map(|_| random_clause(&mut random, clauses))
                .collect();
            let sql = format!("ALTER TABLE t {}", clauses.join(", "));
            if let Ok(changes) = server.run(&sql).await {
                accepted += 1;
                // MySQL refuses the second kind.
                let is_left_to_server = matches!(&changes[..], [Change::Unknown { reason, .. }]
                    if reason.contains("passed") || reason.contains("while defaulting to another"));
                if !is_left_to_server && !matches!(changes[..], [Change::Altered { .. }]) {
                    server.faults.push(format!("{sql}\n    {changes:?}"));
                }
            }
        }
    }
    // MySQL 5.7 lacks RENAME COLUMN.
    let least = if server.version().0 == 5 { 7 } else { 10 };
    server.finish().await;
    assert!(
        accepted > least * tables,
        "MySQL accepted only {accepted} statements"
    );
}

/// Each has a type, a value of it, a value that the new type cannot hold, and the new type.
const TIGHTENINGS: [[&str; 4]; 14] = [
    ["INT", "1", "NULL", "INT NOT NULL"],
    ["INT", "1", "NULL", "BIGINT NOT NULL DEFAULT 7"],
    ["INT", "1", "-1", "INT UNSIGNED"],
    ["INT", "1", "-1", "BIGINT UNSIGNED"],
    ["BIGINT", "1", "-1", "BIGINT UNSIGNED"],
    ["DECIMAL(5,2)", "1.5", "NULL", "DECIMAL(5,2) NOT NULL"],
    ["DOUBLE", "0.1", "NULL", "DOUBLE NOT NULL"],
    ["BIT(3)", "5", "NULL", "BIT(3) NOT NULL"],
    [
        "VARCHAR(5)",
        "'a '",
        "NULL",
        "VARCHAR(5) NOT NULL DEFAULT 'x'",
    ],
    ["BLOB", "''", "NULL", "BLOB NOT NULL"],
    ["JSON", "'null'", "NULL", "JSON NOT NULL"],
    ["ENUM('a','b')", "'b'", "NULL", "ENUM('a','b') NOT NULL"],
    [
        "DATETIME",
        "'2020-01-02'",
        "NULL",
        "DATETIME NOT NULL DEFAULT NOW()",
    ],
    ["POINT", "POINT(1, 2)", "NULL", "POINT NOT NULL"],
];

/// The misfit is in the second row, because some engines are strict only about the first.
#[tokio::test]
async fn a_strict_server_refuses_a_tighter_column_or_keeps_its_values() {
    let mut server = Server::start("ddl_oracle_tightenings").await;
    server
        .prepare("SET sql_mode = 'STRICT_TRANS_TABLES'")
        .await
        .unwrap();
    for (engine, algorithm) in [
        ("InnoDB", "DEFAULT"),
        ("InnoDB", "COPY"),
        ("MyISAM", "DEFAULT"),
    ] {
        for [old, value, misfit, new] in TIGHTENINGS {
            let create = format!("CREATE TABLE t (id INT PRIMARY KEY, c {old}) ENGINE = {engine}");
            server.run(&create).await.unwrap();
            let rows = format!("INSERT INTO t VALUES (1, {value}), (2, {misfit})");
            server.prepare(&rows).await.unwrap();
            let alter = format!("ALTER TABLE t MODIFY c {new}, ALGORITHM = {algorithm}");
            assert!(server.run(&alter).await.is_err(), "{engine}: {alter}");

            server.prepare("DELETE FROM t WHERE id = 2").await.unwrap();
            let changes = server.run(&alter).await.unwrap();
            assert_eq!(outcome(&changes), "", "{engine}: {alter}");
            server.run("DROP TABLE t").await.unwrap();
        }
    }
    server.finish().await;
}
