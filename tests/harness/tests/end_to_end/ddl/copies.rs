//! An ALTER that keeps every value costs no read of MySQL, even where Doris needs a new table.

use anyhow::Result;
use lockstep_harness::Role;

use crate::support::rig::Rig;

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9) NOT NULL, n BIGINT);
    INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)";

async fn start(settings: &str) -> Result<Rig> {
    let rig = Rig::start(TABLE, settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    Ok(rig)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_survives_a_crash_at_each_step_and_keeps_the_buckets() -> Result<()> {
    let mut rig = start("doris.buckets = 7").await?;
    rig.reconfigure("").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run(r"ALTER TABLE t MODIFY id BIGINT, CHANGE n m TINYINT, ADD s CHAR(3) DEFAULT 'a\\b'")
        .await?;
    rig.run("INSERT INTO t VALUES (5000000000, 'c', 3, ''); DELETE FROM t WHERE id = 1")
        .await?;
    assert!(rig.crash_after_every_step().await? >= 4);

    rig.expect("id, m, s", "t", r"2:2:a\b 5000000000:3:")
        .await?;
    rig.expect_layout("t", &["`id` bigint", "`m` tinyint", "BUCKETS 7"])
        .await?;
    assert_eq!(rig.tables().await?, ["t"]);
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_mysql_has_changed_costs_a_snapshot_and_an_earlier_one_does_not() -> Result<()>
{
    let mut rig = start("").await?;
    rig.run("UPDATE t SET n = 1000; UPDATE t SET n = id; ALTER TABLE t MODIFY n TINYINT")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    let replayed = rig.pipeline.invoke(&["replay", "d.t"])?.json(0).await?;
    assert_eq!(replayed["tables"][0]["left_out"], 0, "{replayed}");
    rig.expect("id, n", "t", "1:1 2:2").await?;

    // Even a strict mode cuts spaces off without an error.
    rig.run("UPDATE t SET code = 'b  ' WHERE id = 2; ALTER TABLE t MODIFY code CHAR(9) NOT NULL")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, code", "t", "1:a 2:b").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 1);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_key_takes_the_rows_along_and_a_replay_says_what_it_cannot_follow() -> Result<()> {
    let mut rig = start("").await?;
    rig.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (code); UPDATE t SET id = 2")
        .await?;
    rig.expect("id, code", "t", "2:a 2:b").await?;
    rig.expect_layout("t", &["UNIQUE KEY(`code`)"]).await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);

    let refused = rig.pipeline.invoke(&["replay", "d.t"])?.answer().await?;
    assert!(
        refused.code != Some(0) && refused.out.contains("its key has changed"),
        "{}",
        refused.out
    );
    rig.pipeline
        .command(&["replay", "d.t", "--database", "again"])
        .await?;
    let again: Vec<String> = rig
        .stack
        .doris
        .sql
        .query("SELECT code FROM again.t WHERE id = 2 ORDER BY code")
        .await?;
    assert_eq!(again, ["a", "b"]);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_is_given_up_is_dropped() -> Result<()> {
    let mut rig = start("").await?;
    let index = "CREATE INDEX by_hand ON d.t (n) USING INVERTED";
    rig.stack.doris.sql.execute(index).await?;
    rig.run("ALTER TABLE t MODIFY id BIGINT").await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    rig.run("DROP TABLE t").await?;
    assert_eq!(rig.tables().await?, [""; 0]);
    rig.finish().await
}
