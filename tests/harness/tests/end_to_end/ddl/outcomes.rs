//! Each kind of DDL has the outcome that docs/ddl.md gives it. Equal rows alone would not show
//! that, because a rebuild hides any failure to understand a statement.

use anyhow::{Result, ensure};
use lockstep_harness::{Metrics, Pipeline, Role, Stack};

use crate::support::reader::{Reader, fill};

/// Each case has a table `$t` of its own.
const TABLE: &str = "
    CREATE TABLE $t (id INT NOT NULL, n INT, s VARCHAR(10), d DECIMAL(6,2), f FLOAT, born DATE, seen DATETIME,
      e ENUM('a','b'), tags SET('x','y'), old VARCHAR(5) CHARSET latin1, raw VARBINARY(4), u INT NOT NULL,
      PRIMARY KEY (id), KEY by_n (n));
    INSERT INTO $t VALUES (1, 10, '12', 1.25, 0.5, '2020-01-02', '2020-01-02 03:04:05', 'a', 'x,y', 'é', 0x00FF, 1),
      (2, -20, '7', -9.99, 2, '1999-12-31', '1999-12-31 23:59:59', 'b', '', 'b', '', 2), (30, 0, '', 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, 3)";
const PARTITIONED: &str = "ALTER TABLE $t PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN (99))";
const CHILD: &str =
    "CREATE TABLE $t_parent (id INT PRIMARY KEY); INSERT INTO $t_parent VALUES (1), (2), (3);
    ALTER TABLE $t ADD FOREIGN KEY (u) REFERENCES $t_parent (id) ON DELETE CASCADE";
const KEYLESS: &str = "ALTER TABLE $t DROP PRIMARY KEY";

/// Each outcome, with its cases. What stands before ` => ` is run before the pipeline starts.
fn cases() -> Vec<(&'static str, String)> {
    let after = |setup: &str, statement: &str| format!("{setup} => {statement}");
    let nothing = [
        "CREATE INDEX by_s ON $t (s)",
        "DROP INDEX by_n ON $t",
        "ALTER TABLE $t RENAME INDEX by_n TO other, ADD UNIQUE (u)",
        "ALTER TABLE $t ADD FULLTEXT (s)",
        "ALTER TABLE $t ALTER INDEX by_n INVISIBLE",
        "ALTER TABLE $t ALTER n SET DEFAULT 5, ALTER s DROP DEFAULT",
        "ALTER TABLE $t ALTER n SET INVISIBLE",
        "ALTER TABLE $t ADD CHECK (u > 0)",
        "CREATE TABLE $t_parent (id INT PRIMARY KEY) SELECT id FROM (SELECT u AS id FROM $t) AS ids => \
         ALTER TABLE $t ADD FOREIGN KEY (u) REFERENCES $t_parent (id)",
        "ALTER TABLE $t ENGINE = InnoDB, ROW_FORMAT = COMPACT, AUTO_INCREMENT = 9, DEFAULT CHARSET = latin1",
        "OPTIMIZE TABLE $t; ANALYZE TABLE $t",
        "CREATE VIEW $t_view AS SELECT id FROM $t; CREATE TRIGGER $t_trigger BEFORE INSERT ON $t FOR EACH ROW SET @a = 1",
        "ALTER TABLE $t MODIFY u INT NULL",
        "ALTER TABLE $t MODIFY n INT NOT NULL, MODIFY s VARCHAR(10) NOT NULL",
        "ALTER TABLE $t MODIFY e ENUM('a','b','c'), MODIFY tags SET('x','y','z')",
        "ALTER TABLE $t MODIFY e ENUM('b','c','a')",
        "ALTER TABLE $t MODIFY old VARCHAR(5) CHARSET utf8mb4",
        "ALTER TABLE $t CONVERT TO CHARACTER SET utf8mb4",
        PARTITIONED,
        &after(
            PARTITIONED,
            "ALTER TABLE $t ADD PARTITION (PARTITION top VALUES LESS THAN MAXVALUE)",
        ),
        &after(
            PARTITIONED,
            "ALTER TABLE $t REORGANIZE PARTITION low, high INTO (PARTITION p VALUES LESS THAN (99))",
        ),
        &after(PARTITIONED, "ALTER TABLE $t REMOVE PARTITIONING"),
        &after(CHILD, "DELETE FROM $t_parent WHERE id = 2"),
        &after(KEYLESS, "UPDATE $t SET n = 1 WHERE id = 2"),
    ];
    let alter = [
        "ALTER TABLE $t ADD c INT",
        "ALTER TABLE $t ADD c INT NOT NULL FIRST, ADD c2 VARCHAR(5) NOT NULL AFTER n, ADD c3 JSON NOT NULL",
        "ALTER TABLE $t ADD (c VARCHAR(9) DEFAULT 'it''s', c2 DECIMAL(5,2) DEFAULT 1.5, c3 ENUM('p','q') DEFAULT 'q')",
        "ALTER TABLE $t ADD c DATE DEFAULT '2020-02-29', ADD c2 DOUBLE DEFAULT 0.1, ADD c3 BIT(3) DEFAULT b'101'",
        "ALTER TABLE $t ADD c FLOAT DEFAULT 0.1, ADD c2 BINARY(2) DEFAULT 'a', ADD c3 BOOL NOT NULL DEFAULT TRUE",
        "ALTER TABLE $t ADD c TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)",
        "SET time_zone = '+08:00'; ALTER TABLE $t ADD c DATETIME DEFAULT CURRENT_TIMESTAMP",
        "ALTER TABLE $t ADD c DATETIME(6) DEFAULT NOW(6)",
        "ALTER TABLE $t DROP n",
        "ALTER TABLE $t DROP s, ADD s INT DEFAULT 3",
        "ALTER TABLE $t RENAME COLUMN s TO text",
        "ALTER TABLE $t CHANGE n s INT, CHANGE s n VARCHAR(10)",
        "ALTER TABLE $t RENAME COLUMN id TO pk",
        "ALTER TABLE $t MODIFY d DECIMAL(6,2) FIRST, MODIFY n INT AFTER e",
        "ALTER TABLE $t MODIFY n BIGINT",
        "ALTER TABLE $t MODIFY u INT UNSIGNED NOT NULL",
        "ALTER TABLE $t MODIFY u BIGINT UNSIGNED NOT NULL",
        "ALTER TABLE $t MODIFY s VARCHAR(300), MODIFY raw VARBINARY(40)",
        "ALTER TABLE $t MODIFY s TEXT, MODIFY raw BLOB",
        "ALTER TABLE $t MODIFY d DECIMAL(12,4)",
        "ALTER TABLE $t MODIFY f DOUBLE",
        "ALTER TABLE $t MODIFY born DATETIME, MODIFY seen DATETIME(6)",
        "ALTER TABLE $t COMMENT 'a table', MODIFY n INT COMMENT 'a number'",
        "ALTER TABLE $t RENAME TO $t_before => RENAME TABLE $t_before TO $t",
        "ALTER TABLE $t RENAME TO $t_before => ALTER TABLE $t_before ADD c INT DEFAULT 1, RENAME TO $t",
        "CREATE TABLE $t_other (id INT PRIMARY KEY); INSERT INTO $t_other VALUES (1) => \
         RENAME TABLE $t TO $t_spare, $t_other TO $t, $t_spare TO $t_other",
        &after(KEYLESS, "ALTER TABLE $t ADD c INT DEFAULT 4, DROP n"),
    ];
    let delete: [&str; 2] = [
        &after(PARTITIONED, "ALTER TABLE $t DROP PARTITION low"),
        &after(PARTITIONED, "ALTER TABLE $t TRUNCATE PARTITION high"),
    ];
    let copy = [
        r"ALTER TABLE $t ADD c VARCHAR(9) DEFAULT 'a\\b'",
        "ALTER TABLE $t MODIFY n SMALLINT",
        "ALTER TABLE $t MODIFY s VARCHAR(2)",
        "ALTER TABLE $t MODIFY n DECIMAL(20,0)",
        "ALTER TABLE $t MODIFY n VARCHAR(20)",
        "ALTER TABLE $t MODIFY id BIGINT NOT NULL",
        "ALTER TABLE $t DROP PRIMARY KEY, ADD PRIMARY KEY (u, id)",
        &after(KEYLESS, "ALTER TABLE $t ADD PRIMARY KEY (id)"),
    ];
    let refresh = [
        "SET sql_mode = ''; ALTER TABLE $t MODIFY born DATE NOT NULL",
        "SET sql_mode = ''; ALTER TABLE $t MODIFY tags SET('x')",
        "SET sql_mode = ''; ALTER TABLE $t MODIFY old VARCHAR(5) CHARSET ascii",
        "ALTER TABLE $t CONVERT TO CHARACTER SET latin1",
        "ALTER TABLE $t MODIFY id INT NOT NULL AUTO_INCREMENT",
        "ALTER TABLE $t ADD g INT AS (n + 1) => ALTER TABLE $t MODIFY g INT AS (n + 2)",
        "ALTER TABLE $t PARTITION BY HASH (id) PARTITIONS 2 => ALTER TABLE $t TRUNCATE PARTITION p0",
        &after(
            &format!("CREATE TABLE $t_other LIKE $t; {PARTITIONED}"),
            "ALTER TABLE $t EXCHANGE PARTITION low WITH TABLE $t_other",
        ),
    ];
    let rebuild = [
        "ALTER TABLE $t ADD c CHAR(36) DEFAULT (CONCAT('row ', id))",
        "ALTER TABLE $t ADD g INT AS (n + 1) STORED",
        "ALTER TABLE $t ADD g INT AS (n + 1) VIRTUAL",
        "ALTER TABLE $t ADD c INT NOT NULL AUTO_INCREMENT UNIQUE",
        "ALTER TABLE $t MODIFY d DECIMAL(4,1)",
        "ALTER TABLE $t MODIFY d DECIMAL(50,2)",
        "ALTER TABLE $t MODIFY id BIGINT NOT NULL AUTO_INCREMENT",
        KEYLESS,
        &after(
            KEYLESS,
            "SET binlog_format = STATEMENT; UPDATE $t SET n = 1 WHERE id = 2",
        ),
        "RENAME TABLE $t TO kinds_other.$t => RENAME TABLE kinds_other.$t TO $t",
        "RENAME TABLE $t TO outside.$t => RENAME TABLE outside.$t TO $t",
    ];
    let create = [
        "DROP TABLE $t => CREATE TABLE $t (id INT PRIMARY KEY); INSERT INTO $t VALUES (1)",
        "RENAME TABLE $t TO $t_model => CREATE TABLE $t LIKE $t_model",
        "RENAME TABLE $t TO $t_model => CREATE TABLE $t (PRIMARY KEY (id)) SELECT id, s FROM $t_model",
    ];
    let groups: [(_, &[&str]); 9] = [
        ("nothing", &nothing),
        ("alter", &alter),
        (
            "truncate",
            &["TRUNCATE $t; INSERT INTO $t (id, u) VALUES (9, 9)"],
        ),
        ("delete", &delete),
        ("copy", &copy),
        ("refresh", &refresh),
        ("rebuild", &rebuild),
        ("create", &create),
        ("drop", &["DROP TABLE $t", "RENAME TABLE $t TO outside.$t"]),
    ];
    groups
        .iter()
        .flat_map(|&(outcome, cases)| cases.iter().map(move |case| (outcome, case.to_string())))
        .collect()
}

/// The outcomes that a table has had, but for a first fill and "nothing", and whether it was read
/// again.
fn history(metrics: &Metrics, table: &str) -> (Vec<&'static str>, bool) {
    let had = |outcome| {
        metrics.sum(
            "lockstep_applier_changes_total",
            &[("table", table), ("outcome", outcome)],
        ) > 0
    };
    let outcomes = [
        "create", "alter", "truncate", "drop", "delete", "copy", "refresh", "rebuild",
    ]
    .into_iter()
    .filter(|&name| had(name));
    let snapshots = |labels: &[_]| metrics.sum("lockstep_capture_snapshots_total", labels);
    (
        outcomes.collect(),
        snapshots(&[("table", table)]) > snapshots(&[("table", table), ("cause", "initial")]),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_ddl_has_its_outcome() -> Result<()> {
    let stack = Stack::start("outcomes").await?;
    let run = async |index: usize, script: &str| {
        stack
            .mysql
            .sql
            .execute(&format!(
                "USE kinds; {}",
                script.replace("$t", &format!("t{index}"))
            ))
            .await
    };
    stack
        .mysql
        .sql
        .execute("CREATE DATABASE kinds; CREATE DATABASE kinds_other; CREATE DATABASE outside")
        .await?;
    let cases = cases();
    let steps = || {
        cases
            .iter()
            .map(|(_, case)| case.split_once(" => ").unwrap_or(("DO 0", case)))
            .enumerate()
    };
    for (index, (setup, _)) in steps() {
        run(index, &format!("{TABLE}; {setup}")).await?;
    }
    let mut pipeline = stack.pipeline("kinds*").start(&[Role::Run])?;
    pipeline.timeout *= 3;
    pipeline.wait_until_equal().await?;
    for (index, (_, statement)) in steps() {
        run(index, statement).await?;
    }
    pipeline.wait_until_equal().await?;

    let metrics = pipeline.metrics(Role::Run).await?;
    let mut wrong = Vec::new();
    for (index, (outcome, case)) in cases.iter().enumerate() {
        let outcomes = if *outcome == "nothing" {
            vec![]
        } else {
            vec![*outcome]
        };
        let wanted = (outcomes, matches!(*outcome, "refresh" | "rebuild"));
        let found = history(&metrics, &format!("kinds.t{index}"));
        if found != wanted {
            wrong.push(format!(
                "{case}\n  (outcomes, read again) is {found:?}, not {wanted:?}"
            ));
        }
    }
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    let unresolved = metrics.sum(
        "lockstep_capture_snapshots_total",
        &[("cause", "unresolved")],
    );
    assert_eq!(unresolved, 0, "a statement was not understood");
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_binlog_does_not_explain_heals_by_itself() -> Result<()> {
    const TABLES: [&str; 4] = ["garbled", "unlogged", "puzzling", "bystander"];
    let stack = Stack::start("healing").await?;
    let mysql = &stack.mysql.sql;
    mysql.execute("CREATE DATABASE heal").await?;
    for table in TABLES {
        mysql
            .execute(&format!("USE heal; {}", TABLE.replace("$t", table)))
            .await?;
    }
    let mut pipeline = stack.pipeline("heal").start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;

    // The comment is not UTF-8, so the statement cannot be read.
    stack
        .mysql
        .run_script(b"ALTER TABLE heal.garbled ADD /* \xff */ c INT DEFAULT 5;")
        .await?;
    mysql
        .execute(
            "USE heal; SET sql_log_bin = 0;
             ALTER TABLE unlogged ADD c INT DEFAULT 5 FIRST; ALTER TABLE puzzling ADD c INT DEFAULT 5;
             SET sql_log_bin = 1;
             ALTER TABLE puzzling RENAME COLUMN c TO seen_at_last",
        )
        .await?;
    for table in TABLES {
        mysql
            .execute(&format!("UPDATE heal.{table} SET n = 99 WHERE id = 2"))
            .await?;
    }
    pipeline.wait_until_equal().await?;

    let metrics = pipeline.metrics(Role::Run).await?;
    for table in TABLES {
        let wanted = if table == "bystander" {
            (vec![], false)
        } else {
            (vec!["rebuild"], true)
        };
        assert_eq!(
            history(&metrics, &format!("heal.{table}")),
            wanted,
            "{table}"
        );
    }
    assert_eq!(
        metrics.sum(
            "lockstep_capture_snapshots_total",
            &[("cause", "unresolved")]
        ),
        3
    );

    // The table has no trigger, so the statement can have written no other.
    mysql
        .execute("USE heal; SET binlog_format = STATEMENT; UPDATE bystander SET n = n + 1")
        .await?;
    pipeline.wait_until_equal().await?;
    let metrics = pipeline.metrics(Role::Run).await?;
    for table in TABLES {
        let is_refreshed = history(&metrics, &format!("heal.{table}"))
            .0
            .contains(&"refresh");
        assert_eq!(is_refreshed, table == "bystander", "{table}");
    }
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_never_see_an_empty_or_half_filled_table() -> Result<()> {
    const ROWS: u64 = 600;
    let stack = Stack::start("readers").await?;
    let (mysql, doris) = (&stack.mysql.sql, &stack.doris.sql);
    mysql
        .execute("CREATE DATABASE live; CREATE DATABASE live_other; CREATE DATABASE outside")
        .await?;
    // Slow enough that each table is loaded in several parts.
    let slowly = "snapshot = { chunk_rows = 50, max_rows_per_second = 400 }";
    let mut pipeline = stack.pipeline("live*").toml(slowly).start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    // Lockstep does not follow the bounds of such an expression.
    let partitions = "PARTITION BY RANGE (id + 0) (PARTITION low VALUES LESS THAN (11), PARTITION p VALUES LESS THAN (999))";
    for (table, definition) in [
        ("refreshed", format!("(id INT PRIMARY KEY) {partitions}")),
        ("rebuilt", "(id INT PRIMARY KEY)".into()),
        ("keyless", "(id INT)".into()),
        ("moved", "(id INT PRIMARY KEY)".into()),
        ("outside.joined", "(id INT PRIMARY KEY)".into()),
    ] {
        mysql
            .execute(&format!(
                "USE live; CREATE TABLE {table} {definition}; {}",
                fill(table, ROWS)
            ))
            .await?;
    }
    pipeline.wait_until_equal().await?;

    for (table, statement, outcome, counts) in [
        (
            "live.refreshed",
            "ALTER TABLE refreshed DROP PARTITION low",
            "refresh",
            &[ROWS - 10, ROWS][..],
        ),
        (
            "live.rebuilt",
            "ALTER TABLE rebuilt MODIFY id BIGINT AUTO_INCREMENT",
            "rebuild",
            &[ROWS],
        ),
        (
            "live.keyless",
            "SET binlog_format = STATEMENT; DELETE FROM keyless WHERE id = 1",
            "rebuild",
            &[ROWS - 1, ROWS],
        ),
        (
            "live_other.moved",
            "RENAME TABLE moved TO live_other.moved",
            "rebuild",
            &[ROWS],
        ),
        (
            "live.joined",
            "RENAME TABLE outside.joined TO joined",
            "rebuild",
            &[ROWS],
        ),
    ] {
        let (reader, loaded_before) =
            (Reader::start(doris, table).await?, loaded(&pipeline).await?);
        let is_new_name = doris.execute(&format!("DESC {table}")).await.is_err();
        mysql.execute(&format!("USE live; {statement}")).await?;
        pipeline.wait_until_equal().await?;
        let mut answers = reader.finish().await?;
        // A new name does not exist until its table is whole.
        answers.retain(|answer| answer.is_ok() || !is_new_name);
        assert_eq!(
            answers,
            counts.iter().copied().map(Ok).collect::<Vec<_>>(),
            "{statement}"
        );
        assert_eq!(
            history(&pipeline.metrics(Role::Run).await?, table).0.last(),
            Some(&outcome),
            "{statement}"
        );
        assert!(
            loaded(&pipeline).await? - loaded_before >= counts[0],
            "{statement} did not load the table again"
        );
    }
    stack.finish()
}

async fn loaded(pipeline: &Pipeline) -> Result<u64> {
    Ok(pipeline
        .metrics(Role::Writer)
        .await?
        .sum("lockstep_writer_rows_loaded_total", &[]))
}
