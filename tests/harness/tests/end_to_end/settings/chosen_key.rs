//! `table.key` gives a key to a table for which MySQL declares none, and never merges rows in silence.

use anyhow::Result;
use lockstep_harness::{Role, Stack};

use crate::support::rig::Rig;

const BY_CODE: &str = "[[table]]\nmatch = 'd.t'\nkey = 'code'";
const TABLE: &str =
    "CREATE TABLE t (v INT, code VARCHAR(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b')";

async fn expect_parked(rig: &mut Rig, words: &str) -> Result<()> {
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    let log = rig.pipeline.service(Role::Capture).log();
    assert!(log.contains(words), "{log}");
    Ok(())
}

async fn expect_healed(rig: &mut Rig, rows: &str) -> Result<()> {
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("code, v", "t", rows).await?;
    rig.verify().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_duplicate_is_reported_and_the_row_that_is_left_comes_back() -> Result<()> {
    let mut rig = Rig::start(TABLE, BY_CODE).await?;
    rig.expect_layout("t", &["UNIQUE KEY(`code`)"]).await?;
    rig.run("UPDATE t SET v = 3 WHERE code = 'b'; DELETE FROM t WHERE code = 'a'; INSERT INTO t VALUES (4, 'a')").await?;
    expect_healed(&mut rig, "a:4 b:3").await?;

    rig.run("INSERT INTO t VALUES (5, 'a')").await?;
    expect_parked(&mut rig, "duplicate of this key").await?;
    rig.run("UPDATE t SET v = 6 WHERE v = 5; DELETE FROM t WHERE v = 6")
        .await?;
    expect_healed(&mut rig, "a:4 b:3").await?;

    // This one is gone before anybody can see it, and both its records are in one load.
    rig.run("BEGIN; INSERT INTO t VALUES (7, 'c'), (8, 'c'); DELETE FROM t WHERE v = 8; COMMIT")
        .await?;
    expect_healed(&mut rig, "a:4 b:3 c:7").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_parks_at_a_null_and_at_a_duplicate() -> Result<()> {
    let mut rig = Rig::start(&format!("{TABLE}, (3, NULL)"), BY_CODE).await?;
    expect_parked(&mut rig, "holds NULL").await?;
    rig.run("UPDATE t SET code = 'c' WHERE v = 3").await?;
    expect_healed(&mut rig, "a:1 b:2 c:3").await?;

    rig.reconfigure("").await?;
    rig.run("INSERT INTO t VALUES (4, 'c')").await?;
    expect_healed(&mut rig, "a:1 b:2 c:3 c:4").await?;
    rig.reconfigure(BY_CODE).await?;
    expect_parked(&mut rig, "duplicate of this key").await?;
    rig.run("DELETE FROM t WHERE v = 4").await?;
    expect_healed(&mut rig, "a:1 b:2 c:3").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_null_or_a_duplicate_that_a_cascade_makes_is_reported() -> Result<()> {
    let tables = "CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(9), zone INT, UNIQUE (code, zone));
        CREATE TABLE t (v INT, code VARCHAR(9), zone INT,
            FOREIGN KEY (code, zone) REFERENCES p (code, zone) ON DELETE SET NULL ON UPDATE CASCADE);
        INSERT INTO p VALUES (1, 'a', 1), (2, 'b', 2); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)";
    let mut rig = Rig::start(tables, BY_CODE).await?;
    expect_healed(&mut rig, "a:1 b:2").await?;

    rig.run("UPDATE p SET code = 'a' WHERE id = 2").await?;
    expect_parked(&mut rig, "duplicate of this key").await?;
    rig.run("UPDATE p SET code = 'c' WHERE id = 2").await?;
    expect_healed(&mut rig, "a:1 c:2").await?;

    rig.run("DELETE FROM p WHERE id = 2").await?;
    expect_parked(&mut rig, "holds NULL").await?;
    rig.run("UPDATE t SET code = 'd' WHERE v = 2").await?;
    expect_healed(&mut rig, "a:1 d:2").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn adoption_keeps_the_key_that_doris_has_and_check_names_a_misspelt_one() -> Result<()> {
    let stack = Stack::start("rig").await?;
    stack.doris.sql.execute("CREATE DATABASE d").await?;
    let theirs = "CREATE TABLE d.t (code VARCHAR(36) NOT NULL, v INT) UNIQUE KEY(code) \
        DISTRIBUTED BY HASH(code) BUCKETS 3 PROPERTIES ('replication_num' = '1')";
    stack.doris.sql.execute(theirs).await?;
    let mut rig = Rig::on(
        stack,
        TABLE,
        "[[table]]\nmatch = 'd.t'\nadopt = true\nkey = 'kode'",
    )
    .await?;
    let refused = rig.pipeline.invoke(&["check"])?.answer().await?;
    assert!(
        refused.code != Some(0) && refused.out.contains("correct table.key"),
        "{}",
        refused.out
    );

    rig.reconfigure(&format!("{BY_CODE}\nadopt = true")).await?;
    expect_healed(&mut rig, "a:1 b:2").await?;
    rig.expect_layout("t", &["UNIQUE KEY(`code`)", "BUCKETS 3"])
        .await?;
    rig.finish().await
}
