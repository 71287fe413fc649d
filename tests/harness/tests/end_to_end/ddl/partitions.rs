//! A dropped or truncated partition costs its own rows, and no read of MySQL.

use anyhow::Result;
use lockstep_harness::Role;

use crate::support::rig::{Rig, UNLOGGED};

const RANGES: &str = "PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (3), \
    PARTITION b VALUES LESS THAN (5), PARTITION c VALUES LESS THAN MAXVALUE)";

/// The table `t` has a key and `u` has none. Both have the rows 1, 3 and 5.
async fn start(settings: &str) -> Result<Rig> {
    let tables = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT) {RANGES}; CREATE TABLE u (id INT, v INT) {RANGES};
        INSERT INTO t VALUES (1, 0), (3, 0), (5, 0); INSERT INTO u SELECT * FROM t"
    );
    let rig = Rig::start(&tables, settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    Ok(rig)
}

async fn run_on_both(rig: &mut Rig, statements: &str) -> Result<()> {
    for table in ["t", "u"] {
        rig.run(&statements.replace('$', table)).await?;
    }
    rig.pipeline.command(&["wait"]).await.map(drop)
}

async fn expect_in_both(rig: &mut Rig, rows: &str) -> Result<()> {
    rig.expect("id, v", "t", rows).await?;
    rig.expect("id, v", "u", rows).await?;
    rig.verify().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_removes_the_rows_again() -> Result<()> {
    let mut rig = start("").await?;
    let statements = "ALTER TABLE $ DROP PARTITION a; INSERT INTO $ VALUES (2, 1), (4, 1);
        ALTER TABLE $ TRUNCATE PARTITION c; INSERT INTO $ VALUES (5, 2);
        ALTER TABLE $ REMOVE PARTITIONING; ALTER TABLE $ CHANGE v v BIGINT FIRST";
    run_on_both(&mut rig, statements).await?;
    expect_in_both(&mut rig, "2:1 3:0 4:1 5:2").await?;

    for table in ["t", "u"] {
        rig.stack
            .doris
            .sql
            .execute(&format!("DROP TABLE d.{table}"))
            .await?;
    }
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.pipeline.command(&["replay", "d.*"]).await?;
    expect_in_both(&mut rig, "2:1 3:0 4:1 5:2").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_rows_stay_apart_from_those_that_mysql_has() -> Result<()> {
    keep_partitions("t", "u").await?;
    keep_partitions("u", "t").await
}

/// The applier crashes after each step of the first table's DROP PARTITION.
async fn keep_partitions(crashing: &str, other: &str) -> Result<()> {
    let mut rig = start("[[table]]\nmatch = 'd.*'\nkeep_on = ['drop_partition']").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run(&format!("ALTER TABLE {crashing} DROP PARTITION a"))
        .await?;
    assert!(rig.crash_after_every_step().await? >= 1);
    rig.run(&format!("ALTER TABLE {other} DROP PARTITION a"))
        .await?;
    run_on_both(
        &mut rig,
        "ALTER TABLE $ TRUNCATE PARTITION c; UPDATE $ SET v = 1",
    )
    .await?;
    expect_in_both(&mut rig, "1:0 3:1 5:0").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);

    rig.pipeline.command(&["replay", "d.*"]).await?;
    expect_in_both(&mut rig, "1:0 3:1 5:0").await?;
    // Only a snapshot finds this delete. It must take the row that MySQL had, and no kept one.
    run_on_both(
        &mut rig,
        &format!("INSERT INTO $ VALUES (4, 2); {UNLOGGED}; DELETE FROM $ WHERE id = 3"),
    )
    .await?;
    expect_in_both(&mut rig, "1:0 4:2 5:0").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn soft_deletes_mark_the_rows_also_in_a_replay() -> Result<()> {
    let mut rig = start("[[table]]\nmatch = 'd.t'\nsoft_delete = true").await?;
    rig.run("ALTER TABLE t DROP PARTITION b").await?;
    for _ in 0..2 {
        rig.expect("id, _lockstep_deleted", "t", "1:0 3:1 5:0")
            .await?;
        rig.pipeline.command(&["replay", "d.t"]).await?;
    }
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn null_is_in_the_lowest_range_unless_it_may_stand_for_an_invalid_date() -> Result<()> {
    let table = "CREATE TABLE t (id INT, day DATE) PARTITION BY RANGE (YEAR(day))
        (PARTITION a VALUES LESS THAN (2000), PARTITION b VALUES LESS THAN (2010))";
    let mut rig = Rig::start(table, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run(
        "INSERT INTO t VALUES (1, NULL), (2, '2001-01-01'); ALTER TABLE t TRUNCATE PARTITION a",
    )
    .await?;
    rig.expect("id", "t", "2").await?;
    // Only the server can compute this bound.
    rig.run("ALTER TABLE t ADD PARTITION (PARTITION c VALUES LESS THAN (2000 + 20))")
        .await?;
    rig.run("INSERT INTO t VALUES (3, '2019-12-31')").await?;
    rig.run("ALTER TABLE t TRUNCATE PARTITION c").await?;
    rig.expect("id", "t", "2").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);

    rig.run("SET sql_mode = ''; INSERT INTO t VALUES (4, '2005-00-00'), (5, NULL)")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("ALTER TABLE t TRUNCATE PARTITION a").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id", "t", "2 4").await?;
    rig.finish().await
}
