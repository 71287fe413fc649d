//! `keep_on`: data that MySQL removes stays in Doris, through whatever comes later.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lockstep_harness::{Pipeline, Role};

use crate::support::rig::{Rig, UNLOGGED, widen_by_request};

/// The policy covers the tables whose names start with `t`.
async fn start(keep_on: &str, tables: &str) -> Result<Rig> {
    let mut rig = Rig::start(
        tables,
        &format!("[[table]]\nmatch = 'd.t*'\nkeep_on = [{keep_on}]"),
    )
    .await?;
    rig.pipeline.wait_until_equal().await?;
    Ok(rig)
}

/// Waits until the applier parks `table` for its kept rows, and returns the DELETE that it offers.
/// `test` is how that DELETE's condition on the sequence must begin.
async fn offered_delete(rig: &mut Rig, table: &str, test: &str) -> Result<String> {
    rig.pipeline.parked_timeout = Duration::MAX;
    let offer = async |pipeline: &Pipeline| {
        let log = pipeline.services[1].log();
        let start = log
            .find(&format!(
                "DELETE FROM `d`.`{table}` WHERE _lockstep_seq {test}"
            ))
            .context("no offer")?;
        ensure!(
            pipeline.parked().await.len() == 1,
            "nothing shows as parked"
        );
        let end = log[start..]
            .find(" table=")
            .context("the offer has no end")?;
        Ok(log[start..start + end].to_owned())
    };
    rig.pipeline.wait_until(offer).await
}

#[tokio::test(flavor = "multi_thread")]
async fn truncated_rows_outlive_a_refresh_and_a_rebuild() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO t VALUES (1, 1);
                  CREATE TABLE t_keyless (v INT); INSERT INTO t_keyless VALUES (1), (1);
                  CREATE TABLE mirror LIKE t; INSERT INTO mirror VALUES (1, 1)";
    let mut rig = start("'truncate'", tables).await?;

    // Rows that are still in Kafka count as well.
    rig.pipeline.service(Role::Writer).terminate().await?;
    rig.run("INSERT INTO t VALUES (2, 2); TRUNCATE t; INSERT INTO t VALUES (3, 3), (4, 4); TRUNCATE mirror").await?;
    rig.run(&format!("{UNLOGGED}; DELETE FROM t WHERE id = 3"))
        .await?;
    rig.pipeline.service(Role::Applier).restart()?;
    rig.pipeline.service(Role::Writer).start()?;
    rig.expect("id", "t", "1 2 4").await?;
    rig.expect("id", "mirror", "").await?;

    rig.run("ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT; INSERT INTO t VALUES (5000000000, 5)")
        .await?;
    rig.expect("id, v", "t", "1:1 2:2 4:4 5000000000:5").await?;
    rig.run("TRUNCATE t_keyless; INSERT INTO t_keyless VALUES (2), (3); DELETE FROM t_keyless WHERE v = 2").await?;
    rig.expect("v", "t_keyless", "1 1 3").await?;

    rig.run("ALTER TABLE t MODIFY id BIGINT, DROP PRIMARY KEY, ADD PRIMARY KEY (v)")
        .await?;
    let delete = offered_delete(&mut rig, "t", "< ").await?;
    assert_eq!(
        rig.stack
            .doris
            .sql
            .one::<u64>("SELECT COUNT(*) FROM d.t")
            .await?,
        4
    );
    rig.stack.doris.sql.execute(&delete).await?;
    rig.expect("v, id", "t", "4:4 5:5000000000").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_partition_outlives_refreshes_until_its_table_is_set_apart() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (2),
                    PARTITION b VALUES LESS THAN (3), PARTITION c VALUES LESS THAN MAXVALUE);
                  INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)";
    let mut rig = start("'drop_partition'", tables).await?;
    rig.run("ALTER TABLE t DROP PARTITION a; ALTER TABLE t TRUNCATE PARTITION b; DELETE FROM t WHERE id = 3").await?;
    rig.expect("id", "t", "1 2 4 5").await?;
    rig.run(&format!(
        "{UNLOGGED}; DELETE FROM t WHERE id = 4; UPDATE t SET v = 50"
    ))
    .await?;
    rig.expect("id, v", "t", "1:1 2:2 5:50").await?;

    rig.run("ALTER TABLE t MODIFY v DECIMAL(50,0)").await?;
    offered_delete(&mut rig, "t", "IN (").await?;
    rig.stack
        .doris
        .sql
        .execute("ALTER TABLE d.t RENAME history")
        .await?;
    rig.expect("id, v", "t", "5:50").await?;
    rig.expect("id", "history", "1 2 5").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn dropped_tables_and_columns_stay_beside_their_successors() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT); INSERT INTO t VALUES (1, 10, 20, 30);
                  CREATE TABLE t2 (id INT PRIMARY KEY); INSERT INTO t2 VALUES (1)";
    let mut rig = start("'drop_table', 'drop_column'", tables).await?;

    rig.run("INSERT INTO t VALUES (2, 11, 21, 31); ALTER TABLE t DROP a; UPDATE t SET c = 0")
        .await?;
    let copy = rig.table_named("t_columns_").await?;
    rig.expect("id, a", &copy, "1:10 2:11").await?;
    rig.stack
        .doris
        .sql
        .execute(&format!("ALTER TABLE d.{copy} RENAME seen"))
        .await?;
    rig.run("ALTER TABLE t DROP b, MODIFY id BIGINT AUTO_INCREMENT")
        .await?;
    let copy = rig.table_named("t_columns_").await?;
    rig.expect("id, b", &copy, "1:20 2:21").await?;
    rig.expect("id, c", "t", "1:0 2:0").await?;

    rig.run("INSERT INTO t VALUES (3, 3); DROP TABLE t").await?;
    rig.expect("id", "t", "1 2 3").await?;
    rig.pipeline.service(Role::Applier).restart()?;
    rig.run("CREATE TABLE t (k INT PRIMARY KEY); INSERT INTO t VALUES (7)")
        .await?;
    let dropped = rig.table_named("t_dropped_").await?;
    rig.expect("id", &dropped, "1 2 3").await?;
    rig.expect("k", "t", "7").await?;

    // The applier learns too late to ask for a snapshot that Doris cannot make this ALTER.
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run(&format!(
        "{}; INSERT INTO t2 VALUES (5000000000); DROP TABLE t2",
        widen_by_request("t2")
    ))
    .await?;
    rig.pipeline.service(Role::Applier).start()?;
    let unfinished = rig.table_named("t2_unfinished_").await?;
    rig.expect("id", &unfinished, "5000000000").await?;
    rig.expect("id", "t2", "1").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncate_takes_kept_rows_even_if_a_snapshot_has_overtaken_it() -> Result<()> {
    let table = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)";
    let mut rig = Rig::start(table, "[[table]]\nmatch = 'd.t'\nkeep_on = ['truncate']").await?;
    rig.expect("id", "t", "1").await?;
    rig.run("TRUNCATE t; INSERT INTO t VALUES (2)").await?;
    rig.expect("id", "t", "1 2").await?;

    rig.reconfigure("").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run("TRUNCATE t; INSERT INTO t VALUES (3); ALTER TABLE t ADD v INT DEFAULT (1 + 1)")
        .await?;
    rig.pipeline.service(Role::Applier).start()?;
    rig.expect("id, v", "t", "3:2").await?;
    rig.finish().await
}
