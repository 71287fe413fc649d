//! `status` and `wait`.

use anyhow::Result;
use lockstep_harness::{Role, Stack};
use mysql_async::prelude::Queryable;
use serde_json::Value;

use crate::support::reader::fill;
use crate::support::traffic::during;

fn says(table: &Value, state: &str, detail: &str) -> bool {
    table["state"] == state
        && table["detail"]
            .as_str()
            .unwrap_or_default()
            .contains(detail)
}

#[tokio::test(flavor = "multi_thread")]
async fn status_names_each_state_and_the_lag() -> Result<()> {
    let stack = Stack::start("status").await?;
    let mysql = &stack.mysql.sql;
    let setup = "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT); CREATE TABLE big LIKE t;
        CREATE TABLE log SELECT 1 v";
    mysql
        .execute(&format!(
            "{setup}; {}; ANALYZE TABLE big",
            fill("big", 2000)
        ))
        .await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("snapshot.max_rows_per_second = 100")
        .start(&Role::SEPARATE)?;
    pipeline.parked_timeout = pipeline.timeout;
    // A `status` that begins before the topics exist could outlast the snapshot.
    pipeline.wait_for_doris("SELECT v FROM d.log", "1").await?;
    let is_midway = |table: &Value| {
        table["percent"]
            .as_u64()
            .is_some_and(|percent| (10..90).contains(&percent))
    };
    pipeline
        .wait_for_status("d.big", |table| {
            table["state"] == "snapshotting" && is_midway(table)
        })
        .await?;

    mysql.execute("ALTER TABLE d.t ADD n INT").await?;
    let table = pipeline
        .wait_for_status("d.t", |table| {
            table["state"] == "streaming" && table["latest_ddl"]["outcome"] == "alter"
        })
        .await?;
    assert_eq!(
        table["latest_ddl"]["statement"], "ALTER TABLE d.t ADD n INT",
        "{table}"
    );
    pipeline.command(&["wait"]).await?;
    let text = pipeline.command(&["status"]).await?;
    assert!(
        text.contains("1 binlog-capture, 1 ddl-applier, 1 row-writer")
            && text.contains("ALTER TABLE d.t ADD"),
        "{text}"
    );

    pipeline.service(Role::Writer).terminate().await?;
    mysql.execute("SET timestamp = UNIX_TIMESTAMP() - 500; INSERT INTO d.t (id) VALUES (1), (2); INSERT INTO d.t (id) VALUES (3)").await?;
    let table = pipeline
        .wait_for_status("d.t", |table| table["lag_rows"] == 3)
        .await?;
    assert!(
        says(&table, "waiting", "row-writer, which is not running")
            && table["lag_seconds"].as_u64() >= Some(500),
        "{table}"
    );
    pipeline.invoke(&["status"])?.expect(3).await?;
    pipeline
        .wait_for_metric(
            Role::Applier,
            "lockstep_table_lag_seconds",
            &[("table", "d.t")],
            500,
        )
        .await?;
    let late = pipeline
        .invoke(&["wait", "--timeout", "1s"])?
        .json(3)
        .await?;
    assert!(
        late["behind"]
            .as_array()
            .is_some_and(|behind| behind.len() == 1)
            && late["behind"][0]["table"] == "d.t",
        "{late}"
    );

    stack
        .doris
        .control("faults/too_many_versions?times=1000")
        .await?;
    pipeline.service(Role::Writer).start()?;
    pipeline
        .wait_for_status("d.t", |table| says(table, "waiting", "E-235"))
        .await?;
    stack.doris.disarm().await?;
    mysql
        .execute("INSERT INTO d.t (id, v) VALUES (4, REPEAT('x', 1100000))")
        .await?;
    pipeline
        .wait_for_status("d.t", |table| says(table, "parked", "key (4)"))
        .await?;
    mysql.execute("DELETE FROM d.t WHERE id = 4").await?;
    pipeline
        .wait_for_status("d.t", |table| {
            table["state"] == "streaming" && table["lag_rows"] == 0
        })
        .await?;

    // The lock keeps the scan from beginning.
    let mut session = mysql.connect().await?;
    session
        .query_drop(
            "SET binlog_format = STATEMENT; LOCK TABLES d.log WRITE; UPDATE d.log SET v = 2",
        )
        .await?;
    pipeline
        .wait_for_status("d.log", |table| {
            says(table, "stale", "logged in place of its rows")
        })
        .await?;
    pipeline.command(&["pause", "d.t"]).await?;
    pipeline
        .wait_for_status("d.t", |table| table["state"] == "paused")
        .await?;
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn after_wait_doris_has_every_earlier_change_while_writes_go_on() -> Result<()> {
    let stack = Stack::start("wait").await?;
    let (mysql, doris) = (&stack.mysql.sql, &stack.doris.sql);
    let setup = "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE busy LIKE t;
        CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); CREATE TABLE log (v INT)";
    mysql
        .execute(&format!(
            "{setup}; {}; INSERT INTO child SELECT id FROM t; INSERT INTO log VALUES (1)",
            fill("t", 50)
        ))
        .await?;
    let pipeline = stack
        .pipeline("d")
        .default_load_interval()
        .start(&[Role::Run])?;
    let steps = async {
        for (change, query, wanted) in [
            ("DO 0", "SELECT COUNT(*) FROM d.t", 50),
            (
                "UPDATE t SET v = 7 WHERE id = 9",
                "SELECT v FROM d.t WHERE id = 9",
                7,
            ),
            (
                "DELETE FROM t WHERE id < 5",
                "SELECT COUNT(*) FROM d.child",
                46,
            ),
            ("UPDATE log SET v = 2", "SELECT v FROM d.log", 2),
            (
                "SET binlog_row_image = MINIMAL; UPDATE t SET v = 8 WHERE id = 9",
                "SELECT v FROM d.t WHERE id = 9",
                8,
            ),
            (
                "ALTER TABLE t ADD w INT DEFAULT 3",
                "SELECT w FROM d.t WHERE id = 9",
                3,
            ),
            (
                "DROP TABLE child; ALTER TABLE t MODIFY id BIGINT, ADD x INT DEFAULT 4",
                "SELECT x FROM d.t WHERE id = 9",
                4,
            ),
            (
                "CREATE TABLE new (id INT PRIMARY KEY) SELECT 5 id; RENAME TABLE new TO newer",
                "SELECT id FROM d.newer",
                5,
            ),
            ("TRUNCATE t", "SELECT COUNT(*) FROM d.t", 0),
            (
                "DROP TABLE log",
                "SELECT COUNT(*) FROM information_schema.tables WHERE TABLE_SCHEMA = 'd'",
                3,
            ),
        ] {
            mysql.execute(&format!("USE d; {change}")).await?;
            pipeline.command(&["wait"]).await?;
            assert_eq!(doris.one::<u32>(query).await?, wanted, "{change}");
        }
        Ok(())
    };
    during(
        mysql,
        |round| format!("REPLACE INTO d.busy VALUES ({round} % 10, {round})"),
        steps,
    )
    .await?;
    let typo = pipeline.invoke(&["wait", "d.typo"])?.expect(1).await?;
    assert!(typo.log.contains("no captured table matches"), "{typo:?}");
    stack.finish()
}
