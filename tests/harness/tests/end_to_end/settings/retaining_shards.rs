//! Merged tables under `keep_on` and soft deletes.

use anyhow::{Context, Result, ensure};
use lockstep_harness::{Pipeline, Role};

use crate::support::rig::{Rig, UNLOGGED};

const SHARDS: &str = "CREATE TABLE o_1 (id INT PRIMARY KEY, v INT); CREATE TABLE o_2 LIKE o_1;
    INSERT INTO o_1 VALUES (1, 1), (2, 2); INSERT INTO o_2 VALUES (1, 3)";

async fn start(settings: &str) -> Result<Rig> {
    let settings = format!("[[table]]\nmatch = 'd.o_?'\nmerge_into = 'o'\n{settings}");
    let rig = Rig::start(SHARDS, &settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    Ok(rig)
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_rows_outlast_their_shard_a_renamed_column_and_a_rebuild() -> Result<()> {
    let mut rig = start("keep_on = ['truncate', 'drop_table']").await?;
    rig.run(
        "TRUNCATE o_1; INSERT INTO o_1 VALUES (4, 4); DROP TABLE o_2; ALTER TABLE o_1 RENAME COLUMN v TO w;
         ALTER TABLE o_1 MODIFY id BIGINT; INSERT INTO o_1 VALUES (5, 5)",
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    let rows = "d.o_1:1:NULL:1 d.o_1:2:NULL:2 d.o_1:4:NULL:4 d.o_1:5:NULL:5 d.o_2:1:3:NULL";
    rig.expect("_lockstep_origin, id, v, w", "o", rows).await?;
    rig.expect_layout("o", &["`id` bigint"]).await?;

    // A new shard of the dropped one's name neither sweeps its rows nor finds them extra.
    rig.restart().await?;
    rig.run(&format!(
        "CREATE TABLE o_2 LIKE o_1; {UNLOGGED}; INSERT INTO o_2 VALUES (6, 6)"
    ))
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    let rows = format!("{rows} d.o_2:6:NULL:6");
    rig.expect("_lockstep_origin, id, v, w", "o", &rows).await?;
    rig.verify().await?;

    rig.run("DROP TABLE o_1, o_2").await?;
    rig.expect("_lockstep_origin, id, v, w", "o", &rows).await?;
    assert_eq!(rig.tables().await?, ["o"]);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn marked_rows_stay_with_their_origin_whenever_the_applier_dies() -> Result<()> {
    let mut rig = start("soft_delete = true").await?;
    rig.run("DELETE FROM o_1 WHERE id = 1; RENAME TABLE o_1 TO own")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run(
        "TRUNCATE o_2; ALTER TABLE o_2 RENAME COLUMN v TO w; INSERT INTO o_2 VALUES (4, 4);
         ALTER TABLE o_2 MODIFY id BIGINT",
    )
    .await?;
    assert!(rig.crash_after_every_step().await? > 5);
    rig.pipeline.command(&["wait"]).await?;
    let rows = "d.o_1:1:1:NULL:1 d.o_2:1:NULL:3:1 d.o_2:4:NULL:4:0";
    rig.expect("_lockstep_origin, id, v, w, _lockstep_deleted", "o", rows)
        .await?;
    rig.expect("id, v, _lockstep_deleted", "own", "2:2:0")
        .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_becomes_a_shard_leaves_its_kept_rows_in_a_table_of_their_own() -> Result<()> {
    let mut rig = start("[[table]]\nmatch = 'd.own'\nkeep_on = ['truncate']").await?;
    rig.run(
        "CREATE TABLE own LIKE o_1; INSERT INTO own VALUES (7, 7); TRUNCATE own; INSERT INTO own VALUES (8, 8);
         RENAME TABLE own TO o_3",
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect(
        "_lockstep_origin, id",
        "o",
        "d.o_1:1 d.o_1:2 d.o_2:1 d.o_3:8",
    )
    .await?;
    let apart = rig.table_named("own_unmerged_").await?;
    rig.expect("id", &apart, "7 8").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_shard_keeps_a_renamed_column_and_gets_a_later_mask() -> Result<()> {
    let settings = |masks: &str| {
        format!(
            "[[table]]\nmatch = 'd.o_?'\nmerge_into = 'o'\nkeep_on = ['drop_table']\nmask_columns = [{masks}]"
        )
    };
    let tables = "CREATE TABLE o_1 (id INT PRIMARY KEY, v INT, Card TEXT, pin TEXT); CREATE TABLE o_2 LIKE o_1;
        ALTER TABLE o_2 RENAME COLUMN Card TO card; INSERT INTO o_1 VALUES (1, 1, 'c', 'p'); INSERT INTO o_2 VALUES (2, 2, 'c', 'p')";
    let mut rig = Rig::start(tables, &settings("'pin'")).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("ALTER TABLE o_2 RENAME COLUMN v TO w; ALTER TABLE o_1 RENAME COLUMN v TO w; DROP TABLE o_1").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("RENAME TABLE o_2 TO o_3; ALTER TABLE o_3 MODIFY id BIGINT")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, w, card, pin", "o", "1:1:c:*** 2:2:c:***")
        .await?;

    rig.reconfigure(&settings("'pin', 'card'")).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, w, card, pin", "o", "1:1:NULL:*** 2:2:***:***")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_into_another_database_brings_the_rows_of_dropped_shards() -> Result<()> {
    let mut rig = start("keep_on = ['drop_table']").await?;
    rig.run("DROP TABLE o_1").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline
        .command(&["replay", "--database", "copy"])
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM copy.o", "3")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_without_a_key_parks_where_a_gap_would_double_its_rows() -> Result<()> {
    let settings = "[[table]]\nmatch = 'd.o_?'\nmerge_into = 'o'\nkeep_on = ['truncate']";
    let mut rig = Rig::start(
        "CREATE TABLE o_1 (v INT); INSERT INTO o_1 VALUES (1)",
        settings,
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline.terminate().await?;
    rig.stack
        .mysql
        .sql
        .execute("INSERT INTO d.o_1 VALUES (2)")
        .await?;
    rig.stack.mysql.purge_binlog().await?;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.o_1"]).await?;
    let has_code = async |pipeline: &Pipeline| {
        let status = pipeline.invoke(&["status"])?.expect(3).await?;
        ensure!(status.out.contains("[would-lose-rows]"), "{}", status.out);
        Ok(())
    };
    rig.pipeline.wait_until(has_code).await?;
    rig.stack
        .doris
        .sql
        .execute("DELETE FROM d.o WHERE _lockstep_origin = 'd.o_1'")
        .await?;
    rig.expect("v", "o", "1 2").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_is_dropped_during_a_rebuild_leaves_its_later_rows_apart() -> Result<()> {
    let mut rig = start("keep_on = ['drop_table']").await?;
    rig.run("ALTER TABLE o_1 MODIFY id BIGINT; INSERT INTO o_1 VALUES (7, 7); DROP TABLE o_1")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("_lockstep_origin, id", "o", "d.o_1:1 d.o_1:2 d.o_2:1")
        .await?;
    let tables = rig.tables().await?;
    let apart = tables.iter().find(|name| name.contains("_unfinished_"));
    rig.expect("id", apart.context("no table is set apart")?, "1 2 7")
        .await?;
    assert_eq!(tables.len(), 2, "{tables:?}");
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_is_kept_that_a_table_loses_as_it_leaves_or_joins_the_shards() -> Result<()> {
    let mut rig = start("[[table]]\nmatch = 'd.*'\nkeep_on = ['drop_column']").await?;
    rig.run("ALTER TABLE o_1 DROP v, RENAME own").await?;
    let copy = rig.table_named("o_columns_").await?;
    rig.expect("id, v", &copy, "1:1 2:2").await?;

    rig.run("ALTER TABLE own ADD w INT DEFAULT 7; ALTER TABLE own DROP w, RENAME o_3")
        .await?;
    let copy = rig.table_named("own_columns_").await?;
    rig.expect("id, w", &copy, "1:7 2:7").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_whose_rows_are_all_in_a_shadow_can_leave() -> Result<()> {
    let mut rig = start("soft_delete = true").await?;
    // The shadow cannot go live without the paused shard.
    rig.pipeline.command(&["pause", "d.o_2"]).await?;
    rig.run("CREATE TABLE o_3 (id BIGINT PRIMARY KEY, v INT); INSERT INTO o_3 VALUES (9, 9)")
        .await?;
    rig.run("RENAME TABLE o_3 TO own").await?;
    rig.pipeline
        .wait_for_doris("SELECT id FROM d.own", "9")
        .await?;
    rig.pipeline.command(&["resume", "d.o_2"]).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namesake_that_joins_a_rebuild_replaces_kept_rows_in_other_partitions() -> Result<()> {
    let shards =
        "CREATE TABLE o_1 (id INT PRIMARY KEY, day DATE NOT NULL); CREATE TABLE o_2 LIKE o_1;
        INSERT INTO o_1 VALUES (1, '2024-01-01'), (2, '2024-01-01')";
    let settings = "[[table]]\nmatch = 'd.o_?'\nmerge_into = 'o'\nkeep_on = ['drop_table']\npartition_by = 'day'";
    let mut rig = Rig::start(shards, settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run(
        "DROP TABLE o_1; CREATE TABLE o_1 (id BIGINT PRIMARY KEY, day DATE NOT NULL);
        INSERT INTO o_1 VALUES (1, '2024-05-01')",
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect_layout("o", &["`id` bigint"]).await?;
    rig.expect("id, day", "o", "1:2024-05-01 2:2024-01-01")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lone_new_shard_resumes_once_the_rows_that_do_not_fit_its_key_are_deleted() -> Result<()>
{
    let mut rig = start("keep_on = ['drop_table']").await?;
    rig.run("DROP TABLE o_1, o_2").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("CREATE TABLE o_3 (id INT, v INT, PRIMARY KEY (id, v)); INSERT INTO o_3 VALUES (7, 7)")
        .await?;
    rig.pipeline.wait_for_parked(&["d.o_3"]).await?;
    let delete = "DELETE FROM d.o WHERE _lockstep_seq >= 0";
    rig.stack.doris.sql.execute(delete).await?;
    rig.expect("id, v", "o", "7:7").await?;
    rig.finish().await
}
