//! `replay`, into the live tables and into a new sink.

use anyhow::Result;
use lockstep_harness::{Comparison, Databases, Doris, Pipeline, Role, Stack};
use serde_json::json;

use crate::support::reader::fill;
use crate::support::traffic::during;

const HISTORY: [&str; 7] = [
    "INSERT INTO t VALUES (1000, 0, 0, NULL); TRUNCATE t; INSERT INTO t (id) VALUES (1), (2), (3)",
    "ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT",
    "UPDATE t SET gone = 5, f = 0.1, day = '2020-02-29'; INSERT INTO t (id) VALUES (4)",
    "ALTER TABLE t DROP gone, ADD gone VARCHAR(5) DEFAULT 'new' FIRST, ADD g FLOAT DEFAULT 0.7, ADD at TIMESTAMP NULL DEFAULT '2021-01-01'",
    "DELETE FROM t WHERE id = 2; INSERT INTO t (id) VALUES (5); RENAME TABLE t TO u; CREATE TABLE t (id INT PRIMARY KEY)",
    "INSERT INTO t VALUES (1); DELETE FROM u WHERE id = 5; ALTER TABLE u CHANGE f wide DOUBLE, MODIFY g DOUBLE, MODIFY day DATETIME",
    "INSERT INTO u (id) VALUES (6); INSERT INTO log VALUES (1), (1); ALTER TABLE log ADD w INT DEFAULT 2",
];

async fn with_history(stack: &Stack) -> Result<Pipeline> {
    let setup = "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, gone INT, f FLOAT, day DATE); CREATE TABLE log (v INT)";
    stack.mysql.sql.execute(setup).await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("kafka.partitions = 2\ndoris.time_zone = '+08:00'")
        .start(&Role::SEPARATE)?;
    for statements in HISTORY {
        pipeline.wait_until_equal().await?;
        stack
            .mysql
            .sql
            .execute(&format!("USE d; {statements}"))
            .await?;
    }
    pipeline.wait_until_equal().await?;
    Ok(pipeline)
}

#[tokio::test(flavor = "multi_thread")]
async fn with_mysql_stopped_tables_come_back_from_kafka_alone() -> Result<()> {
    let (mut stack, other) = (Stack::start("replay").await?, Doris::stand_in(&[]).await?);
    let mut pipeline = with_history(&stack).await?;
    pipeline.service(Role::Capture).terminate().await?;
    stack.mysql.kill();
    stack.doris.sql.execute("DROP TABLE d.u").await?;
    stack.doris.sql.execute("TRUNCATE TABLE d.log").await?;
    let part = pipeline
        .invoke(&["replay", "d.u", "--since", "1h"])?
        .expect(3)
        .await?;
    assert!(part.out.contains("leave out --since"), "{part:?}");
    assert_eq!(
        pipeline.command(&["replay", "d.u", "d.log"]).await?,
        "d.log: replayed 2 rows.\nd.u: replayed 11 rows.\n"
    );

    let topics = stack.kafka.topics_of(&pipeline.name).await?;
    let elsewhere = pipeline
        .invoke(&["replay", "--new-sink"])?
        .env("LOCKSTEP__DORIS__QUERY_ADDRESS", &other.sql.address());
    elsewhere
        .env("LOCKSTEP__DORIS__HTTP_ADDRESS", &other.http_address)
        .expect(0)
        .await?;
    assert_eq!(stack.kafka.topics_of(&pipeline.name).await?, topics);
    pipeline
        .command(&[
            "replay",
            "d.u",
            "--database",
            "{database}_copy",
            "--keep-as",
            "copy",
        ])
        .await?;
    assert_eq!(
        stack
            .doris
            .sql
            .query::<String>("SHOW TABLES FROM d_copy")
            .await?,
        ["u"]
    );
    assert_eq!(
        stack
            .doris
            .sql
            .query::<u32>("SELECT id FROM d_copy.u ORDER BY id")
            .await?,
        [1, 3, 4, 6]
    );
    let taken = pipeline
        .invoke(&["replay", "d.u", "--new-sink"])?
        .expect(3)
        .await?;
    assert!(taken.out.contains("did not create"), "{taken:?}");

    stack.mysql.restart().await?;
    pipeline.comparison.ensure_equal().await?;
    let mut copy = Comparison::new(&stack.mysql.sql, &other.sql, Databases::new("d"));
    copy.time_zone = "+08:00".into();
    copy.ensure_equal().await?;

    pipeline.service(Role::Capture).start()?;
    for role in [Role::Applier, Role::Writer] {
        pipeline
            .add(role)?
            .env("LOCKSTEP__DORIS__SINK", "copy")
            .env("LOCKSTEP__DORIS__DATABASE", "{database}_copy")
            .start()?;
    }
    stack
        .mysql
        .sql
        .execute("INSERT INTO d.u (id) VALUES (7)")
        .await?;
    pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d_copy.u", "5")
        .await?;
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_outlasts_crashes_ddl_and_forgotten_deletes() -> Result<()> {
    let stack = Stack::start_with(
        "replay-live",
        &[],
        Doris::stand_in(&["tombstone_retention_ms=0"]).await?,
    )
    .await?;
    let mysql = &stack.mysql.sql;
    mysql
        .execute(&format!(
            "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, v INT); {}",
            fill("d.t", 3000)
        ))
        .await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("kafka.partitions = 2")
        .start(&Role::SEPARATE)?;
    mysql.execute("DELETE FROM d.t WHERE id % 10 = 0").await?;
    pipeline.wait_until_equal().await?;
    stack
        .doris
        .sql
        .execute("DELETE FROM d.t WHERE id < 1000")
        .await?;
    let applier = pipeline
        .service(Role::Applier)
        .env("LOCKSTEP__WRITER__BATCH_SIZE", "8 KiB");
    applier.restart_armed("after-replay-load:3:kill").await?;
    applier.is_supervised = true;

    // The rows that the replay reads last are deleted first.
    let writes = |round: u64| {
        let ddl = match round % 40 {
            5 => format!("ALTER TABLE d.t ADD c{round} INT DEFAULT {round}"),
            25 => format!("ALTER TABLE d.t RENAME COLUMN c{0} TO r{0}", round - 20),
            _ => "DO 0".into(),
        };
        format!(
            "DELETE FROM d.t WHERE id = 3000 - {round}; UPDATE d.t SET v = {round} WHERE id = 1500 + {round}; {ddl}"
        )
    };
    let replay = pipeline.invoke(&["replay"])?.expect(0);
    let crash = async {
        pipeline.service(Role::Applier).wait_for_exit().await?;
        pipeline.service(Role::Applier).start()
    };
    during(mysql, writes, async { tokio::try_join!(replay, crash) }).await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(
        (
            pipeline.service(Role::Applier).fired("after-replay-load"),
            pipeline.repeat_snapshots().await?
        ),
        (1, 0)
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_can_start_at_a_time_and_says_when_rows_have_expired() -> Result<()> {
    let stack = Stack::start("replay-since").await?;
    let (mysql, doris) = (&stack.mysql.sql, &stack.doris.sql);
    let setup = "CREATE DATABASE d; USE d; CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT); INSERT INTO t VALUES (1, ''), (2, '')";
    mysql.execute(setup).await?;
    let mut pipeline = stack.pipeline("d").start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    let since: String = mysql
        .one("SELECT DATE_FORMAT(UTC_TIMESTAMP(3), '%Y-%m-%dT%T.%fZ')")
        .await?;
    mysql
        .execute("INSERT INTO d.t VALUES (3, ''), (4, REPEAT('x', 1100000)); UPDATE d.t SET v = '' WHERE id = 4")
        .await?;
    pipeline.wait_until_equal().await?;
    doris.execute("TRUNCATE TABLE d.t").await?;
    let later = pipeline
        .invoke(&["replay", "--since", &since])?
        .json(3)
        .await?;
    assert_eq!(
        later["tables"],
        json!([{"table": "d.t", "result": "replayed", "rows": 2, "left_out": 1}])
    );
    assert_eq!(
        doris.query::<u32>("SELECT id FROM d.t ORDER BY id").await?,
        [3, 4]
    );
    stack
        .doris
        .control("settings?string_type_length_soft_limit_bytes=2000000")
        .await?;
    pipeline
        .command(&["replay", "--since", &since, "--database", "later"])
        .await?;
    assert_eq!(
        doris
            .query::<u32>("SELECT id FROM later.t ORDER BY id")
            .await?,
        [3, 4]
    );

    stack.kafka.expire_rows(&pipeline.name).await?;
    for into in [&[][..], &["--database", "copy"]] {
        let refused = pipeline
            .invoke(&[&["replay"], into].concat())?
            .expect(3)
            .await?
            .out;
        assert!(
            refused.contains("no longer has its oldest rows") && refused.contains("--or-snapshot"),
            "{refused}"
        );
    }
    pipeline.command(&["replay", "--or-snapshot"]).await?;
    pipeline.command(&["wait"]).await?;
    pipeline.comparison.ensure_equal().await?;

    // What has expired is now below the floor, so a new sink does not need it.
    pipeline.command(&["replay", "--database", "copy"]).await?;
    assert_eq!(
        (
            doris.one::<u32>("SELECT COUNT(*) FROM copy.t").await?,
            pipeline.repeat_snapshots().await?
        ),
        (4, 1)
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_are_raised_behind_a_fence() -> Result<()> {
    let stack = Stack::start_with(
        "partitions",
        &[],
        Doris::stand_in(&["tombstone_retention_ms=0"]).await?,
    )
    .await?;
    let mysql = &stack.mysql.sql;
    mysql
        .execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)")
        .await?;
    let mut pipeline = stack.pipeline("d").start(&Role::SEPARATE)?;
    pipeline.wait_until_equal().await?;
    // The inserts wait in the first partition, and most of their deletes go to new ones.
    pipeline.service(Role::Writer).terminate().await?;
    mysql.execute(&fill("d.t", 20_000)).await?;
    pipeline.wait_until_captured().await?;
    pipeline.service(Role::Capture).terminate().await?;
    stack
        .kafka
        .raise_partitions(&format!("{}.d.t", pipeline.name), 4)
        .await?;
    pipeline.service(Role::Capture).start()?;
    crate::security::logins::wait_for_log(&mut pipeline, "go to 4 partitions").await?;
    mysql.execute("DELETE FROM d.t WHERE id > 19900").await?;
    pipeline.wait_until_captured().await?;
    pipeline
        .service(Role::Writer)
        .env("LOCKSTEP__WRITER__BATCH_SIZE", "16 KiB")
        .start()?;
    pipeline.command(&["wait"]).await?;
    pipeline.comparison.ensure_equal().await?;

    stack.doris.sql.execute("DROP TABLE d.t").await?;
    pipeline.command(&["replay"]).await?;
    pipeline.comparison.ensure_equal().await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    stack.finish()
}
