//! What a MySQL 8 server cannot show: the forms of the binlog, other servers' syntax, and giving
//! up.

use lockstep_ddl::{Change, ParseError, Session, Statement, definition, interpret};
use lockstep_table::{Charset, ColumnType, TableName};

use crate::catalog::Catalog;
use crate::information_schema::describe;

pub fn mysql() -> Session {
    Session {
        database: Some("d".into()),
        server_charset: Some(Charset("latin1".into())),
        explicit_defaults_for_timestamp: Some(true),
        ..Session::default()
    }
}

pub fn mariadb() -> Session {
    Session {
        mariadb: true,
        ..mysql()
    }
}

pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.run("CREATE DATABASE d", &mysql());
    catalog.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT UNIQUE)",
        &mysql(),
    );
    catalog
}

fn summary(sql: &str, session: &Session) -> String {
    let line = |change: &Change| match change {
        Change::DatabaseSet { name, charset } => format!("database {name} {}", charset.0),
        Change::DatabaseDropped { name } => format!("dropped database {name}"),
        Change::Created { name, .. } => format!("created {name}"),
        Change::Altered {
            name,
            rewrite: Some(_),
            ..
        } => format!("rewritten {name}"),
        Change::Altered { name, fills, .. } => fills
            .values()
            .fold(format!("altered {name}"), |line, fill| {
                format!("{line} [{fill}]")
            }),
        Change::Renamed { from, to } => format!("renamed {from} {to}"),
        Change::Truncated { name } => format!("truncated {name}"),
        Change::Dropped { name } => format!("dropped {name}"),
        Change::RowsChanged { name, .. } => format!("rows {name}"),
        Change::AnyRowsChanged { databases } => {
            format!(
                "rows of {}",
                databases.as_ref().map_or("any".into(), |all| all.join(" "))
            )
        }
        Change::PartitionRemoved { name, .. } => format!("partition {name}"),
        Change::Repartitioned { name, .. } => format!("bounds {name}"),
        Change::Unknown { name, .. } => format!("unknown {name}"),
        Change::Unclear { .. } => "unclear".into(),
    };
    match interpret(sql, session, &catalog()) {
        Statement::Changes(changes) => changes.iter().map(line).collect::<Vec<_>>().join(", "),
        Statement::Ignored(kind) => kind.into(),
        other => format!("{other:?}"),
    }
}

#[track_caller]
fn check(session: &Session, cases: &[(&str, &str)]) {
    for (sql, wanted) in cases {
        assert_eq!(summary(sql, session), *wanted, "{sql}");
    }
}

fn table_after(sql: &str, session: &Session) -> Vec<String> {
    match catalog().run(sql, session).pop() {
        Some(Change::Created { definition, .. } | Change::Altered { definition, .. }) => {
            describe(&definition)
        }
        other => panic!("{sql}: {other:?}"),
    }
}

#[test]
fn transactions() {
    let cases = [
        ("BEGIN", "Begin"),
        ("/* c */ begin;", "Begin"),
        ("COMMIT", "Commit"),
        ("ROLLBACK", "Rollback"),
        ("ROLLBACK TO `a`", "RollbackToSavepoint"),
        ("SAVEPOINT `a`", "savepoint"),
        ("XA START X'61',X'',1", r#"XaStart("X'61',X'',1")"#),
        ("XA END X'61',X'',1", "xa_end"),
        (
            "XA COMMIT X'61',X'',1 ONE PHASE",
            r#"XaCommit("X'61',X'',1")"#,
        ),
        ("XA ROLLBACK X'61',X'',1", r#"XaRollback("X'61',X'',1")"#),
    ];
    check(&mysql(), &cases);
}

#[test]
fn statements_that_change_no_table() {
    let cases = [
        (
            "CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`%` SQL SECURITY DEFINER VIEW `v` AS select 1",
            "view",
        ),
        ("CREATE OR REPLACE VIEW v AS TABLE t", "view"),
        (
            "CREATE DEFINER=root@localhost PROCEDURE p() BEGIN DROP TABLE t; END",
            "routine",
        ),
        (
            "CREATE DEFINER=CURRENT_USER() TRIGGER g AFTER INSERT ON t FOR EACH ROW DELETE FROM u",
            "trigger",
        ),
        (
            "/*!50106 CREATE*/ /*!50117 DEFINER='a'@'b'*/ /*!50106 EVENT e ON SCHEDULE AT 1 DO TRUNCATE t */",
            "event",
        ),
        (
            "ALTER USER 'u'@'%' IDENTIFIED WITH 'caching_sha2_password' AS '$A$005$'unbalanced'",
            "account",
        ),
        ("GRANT DROP ON t TO u", "account"),
        ("RENAME USER a TO b", "account"),
        (
            "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`",
            "temporary_table",
        ),
        ("OPTIMIZE TABLE t", "maintenance"),
        ("ALTER INSTANCE ROTATE INNODB MASTER KEY", "server"),
        ("ALTER DATABASE d READ ONLY = 1", "database_option"),
        ("CREATE TABLE IF NOT EXISTS t (other INT)", "exists"),
        ("# only a comment", "empty"),
    ];
    check(&mysql(), &cases);
}

#[test]
fn logged_forms() {
    let cases = [
        (
            "CREATE TABLE `s` (\n  `a` int NOT NULL DEFAULT '0'\n) START TRANSACTION",
            "created d.s",
        ),
        (
            "DROP TABLE `t`,`e`.`u` /* generated by server */",
            "dropped d.t, dropped e.u",
        ),
        (
            "ALTER TABLE t ADD f INT /*!80023 DEFAULT 8 */ /* 99999 , DROP b */",
            "altered d.t [8]",
        ),
        (
            "RENAME TABLE t TO x, v TO e.t",
            "renamed d.t d.x, renamed d.v e.t",
        ),
        (
            "ALTER TABLE t RENAME u, ADD b INT",
            "altered d.t, renamed d.t d.u",
        ),
        ("TRUNCATE TABLE `d`.`t`", "truncated d.t"),
        ("DROP DATABASE IF EXISTS d", "dropped database d"),
        (
            "ALTER TABLE t EXCHANGE PARTITION p WITH TABLE e.u",
            "partition d.t, rows e.u",
        ),
        ("ALTER TABLE t IMPORT TABLESPACE", "bounds d.t, rows d.t"),
        ("ALTER IGNORE TABLE t ADD UNIQUE (a)", "rewritten d.t"),
    ];
    check(&mysql(), &cases);
}

#[test]
fn statements_logged_in_place_of_rows() {
    let cases = [
        ("INSERT LOW_PRIORITY IGNORE t SELECT * FROM u", "rows d.t"),
        ("REPLACE INTO e.t VALUES ('unclosed", "rows e.t"),
        (
            "LOAD DATA INFILE 'INTO TABLE x' REPLACE INTO TABLE `t`",
            "rows d.t",
        ),
        (
            "UPDATE IGNORE t AS x SET a = 1, b = (SELECT 1 FROM u)",
            "rows d.t",
        ),
        (
            "UPDATE (t, u USE INDEX FOR JOIN (i)) JOIN (SELECT 1 FROM w) x ON f(a, b), v SET a = 1",
            "rows d.t, rows d.u, rows d.v",
        ),
        (
            "WITH c (n) AS (SELECT 1), e AS (SELECT 2) DELETE FROM t ORDER BY a, b LIMIT 1",
            "rows d.t",
        ),
        (
            "DELETE x FROM t x LEFT JOIN u USING (id) WHERE a",
            "rows d.t",
        ),
        ("DELETE FROM x.*, y USING t x, e.u y", "rows d.t, rows e.u"),
        ("DELETE FROM t WHERE a IN (SELECT 1 FROM u)", "rows d.t"),
    ];
    for (sql, named) in cases {
        check(&mysql(), &[(sql, &format!("{named}, rows of any"))]);
    }
    let listed = Session {
        used_databases: Some(vec!["d".into(), "e".into()]),
        ..mysql()
    };
    check(
        &listed,
        &[
            ("SELECT `d`.`writes`()", "rows of d e"),
            ("DELETE FROM t", "rows d.t, rows of d e"),
        ],
    );
    check(
        &mysql(),
        &[(
            "INSERT INTO mysql.heartbeat VALUES (1)",
            "rows mysql.heartbeat",
        )],
    );
    check(
        &mysql(),
        &[("DELETE FROM sys.sys_config", "rows sys.sys_config")],
    );
    check(
        &listed,
        &[(
            "DELETE FROM mysql.h WHERE d.writes()",
            "rows mysql.h, rows of d e",
        )],
    );
}

#[test]
fn what_is_not_understood_is_reported() {
    let cases = [
        ("ALTER TABLE t ADD b NEWTYPE", "unknown d.t"),
        ("ALTER TABLE t ADD b INT NEWFLAG", "unknown d.t"),
        (
            "ALTER TABLE t NEWCLAUSE, RENAME TO u",
            "renamed d.t d.u, unknown d.u",
        ),
        ("ALTER TABLE t SWALLOW TABLE u", "unclear"),
        ("ALTER TABLE t DROP missing", "unknown d.t"),
        ("ALTER TABLE t DROP INDEX missing", "unknown d.t"),
        ("ALTER TABLE t ADD a INT", "unknown d.t"),
        ("ALTER TABLE t ADD b INT /* unclosed", "unknown d.t"),
        ("ALTER TABLE t ADD b INT; DROP b", "unknown d.t"),
        ("ALTER TABLE t ADD b CHAR CHARSET klingon", "unknown d.t"),
        ("ALTER TABLE t ADD b INT REFERENCES t (id)", "unknown d.t"),
        ("ALTER TABLE u ADD b INT", "unknown d.u"),
        ("CREATE TABLE u LIKE missing", "unknown d.u"),
        ("CREATE TABLE e.u (a INT)", "unknown e.u"),
        ("CREATE TABLE e.u (a INT) CHARSET gbk", "created e.u"),
        (
            "CREATE TABLE u (a INT) PARTITION BY KEY () SELECT 1 b",
            "unknown d.u",
        ),
        ("CREATE NEWTHING x", "unclear"),
        ("DROP TABLE", "unclear"),
    ];
    check(&mysql(), &cases);
    let cases = [
        ("TRUNCATE t", "unclear"),
        ("ALTER TABLE d.t ADD b TIMESTAMP", "unknown d.t"),
    ];
    check(&Session::default(), &cases);
}

#[test]
fn reasons_do_not_quote_the_statement() {
    for sql in [
        "hunter2",
        "ALTER TABLE t ADD hunter2 hunter2",
        "ALTER TABLE t ADD hunter2 INT DEFAULT ('hunter2')",
    ] {
        let reason = match catalog().run(sql, &mysql()).pop() {
            Some(Change::Unknown { reason, .. } | Change::Unclear { reason }) => reason,
            Some(Change::Altered {
                rewrite: Some(reason),
                ..
            }) => reason,
            other => panic!("{sql}: {other:?}"),
        };
        assert!(!reason.contains("hunter2"), "{reason}");
    }
}

#[test]
fn names_fold_only_when_the_server_folds_them() {
    let folding = Session {
        lower_case_names: true,
        database: Some("D".into()),
        ..mysql()
    };
    check(
        &folding,
        &[
            ("RENAME TABLE T TO E.`Ü`", "renamed d.t e.ü"),
            ("CREATE DATABASE X", "database x latin1"),
        ],
    );
    check(&mysql(), &[("TRUNCATE T", "truncated d.T")]);
}

#[test]
fn ids_follow_columns_and_are_never_reused() {
    let mut catalog = catalog();
    catalog.run(
        "ALTER TABLE t DROP a, ADD a INT FIRST, CHANGE id pk BIGINT",
        &mysql(),
    );
    let columns = &catalog.tables[&TableName::new("d", "t")].columns;
    assert_eq!(
        columns
            .iter()
            .map(|column| (column.name.as_str(), column.id.0))
            .collect::<Vec<_>>(),
        [("a", 2), ("pk", 0)]
    );
}

#[test]
fn the_system_zone_is_known_except_near_a_change() {
    let system_offsets = [[8 * 3600; 10], [9 * 3600; 10]].concat().into();
    let session = Session {
        time_zone: Some("SYSTEM".into()),
        system_offsets,
        unix_micros: 1_000_000,
        ..mysql()
    };
    let cases = [
        (
            "ALTER TABLE t ADD b DATETIME DEFAULT NOW()",
            "altered d.t [1970-01-01 08:00:01]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '1970-01-01 08:00:01'",
            "altered d.t [1970-01-01 00:00:01]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '1970-01-15 09:00:00'",
            "altered d.t [1970-01-15 00:00:00]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '1970-01-11 09:00:00'",
            "rewritten d.t",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '1971-01-01 09:00:00'",
            "rewritten d.t",
        ),
    ];
    check(&session, &cases);
}

#[test]
fn named_time_zones() {
    let session = Session {
        time_zone: Some("America/New_York".into()),
        unix_micros: 1_720_000_000_000_000,
        ..mysql()
    };
    let cases = [
        (
            "ALTER TABLE t ADD b DATETIME DEFAULT NOW()",
            "altered d.t [2024-07-03 05:46:40]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '2024-01-01'",
            "altered d.t [2024-01-01 05:00:00]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP DEFAULT '2024-11-03 01:30:00'",
            "rewritten d.t",
        ),
    ];
    check(&session, &cases);
}

#[test]
fn mysql_9() {
    let session = Session {
        major_version: Some(9),
        ..mysql()
    };
    assert_eq!(
        table_after(
            "CREATE TABLE u (v VECTOR, w VECTOR(3), p INT REFERENCES t ON DELETE CASCADE)",
            &session
        ),
        [
            "v|vector(2048)|YES|0|0|",
            "w|vector(3)|YES|0|0|",
            "p|int|YES|0|0|",
            "latin1|",
            "p|1|p",
            "u_ibfk_1|d|t|id|1|0|0|0|p"
        ]
    );
}

#[test]
fn mariadb_statements() {
    let cases = [
        (
            "CREATE OR REPLACE TABLE t (a INT) PAGE_CHECKSUM=1 `ENCRYPTED`=YES",
            "dropped d.t, created d.t",
        ),
        (
            "CREATE OR REPLACE DATABASE d COMMENT 'c'",
            "dropped database d, database d latin1",
        ),
        (
            "SET STATEMENT max_statement_time=1 FOR ALTER ONLINE TABLE IF EXISTS t WAIT 5 FORCE",
            "altered d.t",
        ),
        ("RENAME TABLE IF EXISTS t NOWAIT TO u", "renamed d.t d.u"),
        ("RENAME TABLE IF EXISTS gone TO t", "exists"),
        (
            "RENAME TABLE IF EXISTS t TO u, gone TO u, v TO t",
            "renamed d.t d.u, renamed d.v d.t",
        ),
        (
            "ALTER TABLE t ADD b INT /*M!100100 DEFAULT 3 */",
            "altered d.t [3]",
        ),
        ("ALTER TABLE t ADD b TEXT DEFAULT 'x'", "altered d.t [x]"),
        (
            "ALTER TABLE t ADD b CHAR(36) DEFAULT uuid() NOT NULL",
            "rewritten d.t",
        ),
        ("ALTER TABLE t ADD b INT DEFAULT 1 + 1", "unknown d.t"),
        (
            "ALTER TABLE t CONVERT PARTITION p TO TABLE u",
            "partition d.t, bounds d.t, unknown d.u",
        ),
        (
            "ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES LESS THAN (9)",
            "bounds d.t, rows d.t, dropped d.u",
        ),
        ("ALTER TABLE t ADD SYSTEM VERSIONING", "unknown d.t"),
        (
            "ALTER TABLE t ADD b TIMESTAMP(2) DEFAULT NOW(2)",
            "altered d.t [1970-01-01 00:00:00.00]",
        ),
        (
            "ALTER TABLE t ADD b TIMESTAMP(2) DEFAULT NOW(1)",
            "rewritten d.t",
        ),
        (
            "ALTER TABLE t CONVERT TO CHARSET gbk, CHARSET latin1",
            "unknown d.t",
        ),
        ("CREATE SEQUENCE s", "sequence"),
    ];
    check(&mariadb(), &cases);
    let sql = "ALTER TABLE t ADD COLUMN IF NOT EXISTS a TEXT UNIQUE, ADD IF NOT EXISTS (j JSON), DROP IF EXISTS x,
        CHANGE IF EXISTS y z INT, MODIFY IF EXISTS y INT, ADD UNIQUE IF NOT EXISTS a (id), DROP KEY IF EXISTS k,
        DROP FOREIGN KEY IF EXISTS f, ADD c CHAR COLLATE uca1400_ai_ci, ADD g INT AS (id) PERSISTENT";
    assert_eq!(
        table_after(sql, &mariadb())[1..],
        [
            "a|int|YES|0|0|",
            "j|longtext|utf8mb4|YES|0|0|",
            "c|char(1)|latin1|YES|0|0|",
            "g|int|YES|0|1|",
            "PRIMARY|0|id",
            "a|0|a",
            "latin1|"
        ]
    );
}

#[test]
fn printed_definitions() {
    let name = TableName::new("d", "t");
    let text = "CREATE TABLE `t` (`a` enum('?') DEFAULT NULL, `b` enum('x'), `c` enum('?') CHARACTER SET latin1,
        `d` timestamp NOT NULL DEFAULT current_timestamp() ON UPDATE current_timestamp()) DEFAULT CHARSET=utf8mb4";
    let table = definition(text, &name, false).unwrap();
    let lossy = table
        .columns
        .iter()
        .map(|column| matches!(&column.kind, ColumnType::Enum(members) if members.lossy));
    assert_eq!(lossy.collect::<Vec<_>>(), [true, false, false, false]);

    let versioned = definition(
        "CREATE TABLE t (a int) CHARSET=latin1 WITH SYSTEM VERSIONING",
        &name,
        false,
    );
    assert_eq!(versioned, Err(ParseError::Versioned));
    assert!(definition("CREATE VIEW t AS SELECT 1", &name, false).is_err());
}
