//! Kept and marked rows, where they meet rebuilds, renames and partitions.

use anyhow::Result;
use lockstep_harness::{Doris, Role, Stack};

use crate::support::rig::{Rig, UNLOGGED, widen_by_request};

const MARKS: &str = "id, _lockstep_deleted";

/// Doris forgets each delete at once, as it does in any rebuild that lasts long.
async fn start(tables: &str, settings: &str) -> Result<Rig> {
    let stack = Stack::start_with(
        "retained",
        &[],
        Doris::stand_in(&["tombstone_retention_ms=0"]).await?,
    )
    .await?;
    let mut rig = Rig::on(stack, tables, settings).await?;
    rig.restart().await?;
    rig.pipeline.wait_until_applied().await?;
    Ok(rig)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_is_deleted_during_a_rebuild_does_not_come_back_as_kept() -> Result<()> {
    let tables = "CREATE TABLE p (id INT PRIMARY KEY, v INT)
            PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN MAXVALUE);
        CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE twice LIKE t; CREATE TABLE gone LIKE t;
        INSERT INTO p VALUES (1, 1), (11, 1), (12, 1);
        INSERT INTO t SELECT * FROM p; INSERT INTO twice SELECT * FROM p; INSERT INTO gone SELECT * FROM p";
    let settings =
        "table = [{ match = 'd.*', keep_on = ['drop_partition', 'truncate', 'drop_table'] }]";
    let mut rig = start(tables, settings).await?;
    rig.pipeline.terminate().await?;
    let widen_gone = widen_by_request("gone");
    let changes = format!(
        "USE d; ALTER TABLE p DROP PARTITION a; ALTER TABLE p ADD g INT AS (v + 1); DELETE FROM p WHERE id = 11;
        ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT, ADD g INT AS (v + 1); DELETE FROM t WHERE id = 11; TRUNCATE t;
        ALTER TABLE twice ADD g INT AS (v); DELETE FROM twice WHERE id = 11; ALTER TABLE twice RENAME COLUMN g TO h;
        TRUNCATE twice; ALTER TABLE twice MODIFY id BIGINT AUTO_INCREMENT;
        {widen_gone}; DELETE FROM gone WHERE id = 11; DROP TABLE gone");
    rig.stack.mysql.sql.execute(&changes).await?;
    rig.restart().await?;
    for table in ["p", "t", "twice", "gone"] {
        rig.expect("id", table, "1 12").await?;
    }
    assert_eq!(rig.tables().await?, ["gone", "p", "t", "twice"]);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_row_replaces_a_kept_or_marked_one_in_another_partition() -> Result<()> {
    let tables = "CREATE TABLE kept (id INT, part VARCHAR(4), day DATE, PRIMARY KEY (id, part)); CREATE TABLE soft LIKE kept;
        INSERT INTO kept VALUES (1, 'a''', '2024-01-01'), (2, 'b', NULL), (3, 'c', '2024-01-01'), (4, 'd', '2024-01-01');
        INSERT INTO soft SELECT * FROM kept";
    let settings = "table = [{ match = 'd.*', partition_by = 'day' }, { match = 'd.kept', keep_on = ['truncate'] },
        { match = 'd.soft', soft_delete = true }]";
    let mut rig = start(tables, settings).await?;
    rig.run(
        "TRUNCATE kept; INSERT INTO kept VALUES (1, 'a''', '2024-05-05'), (2, 'b', '2024-05-05'), (3, 'c', '2024-05-05');
         DELETE FROM kept WHERE id = 3;
         DELETE FROM soft WHERE id < 3; INSERT INTO soft VALUES (1, 'a''', '2024-05-05')",
    )
    .await?;
    rig.expect("id, day", "kept", "1:2024-05-05 2:2024-05-05 4:2024-01-01")
        .await?;
    rig.run(&format!(
        "{UNLOGGED}; UPDATE soft SET day = '2024-06-06' WHERE id = 3"
    ))
    .await?;
    let soft = "1:2024-05-05:0 2:0001-01-01:1 3:2024-06-06:0 4:2024-01-01:0";
    rig.expect("id, day, _lockstep_deleted", "soft", soft)
        .await?;

    // The row moves while the rebuild is under way, and its copy from the old table must not stay
    // behind.
    rig.pipeline.service(Role::Capture).terminate().await?;
    let rebuild =
        "ALTER TABLE d.soft ADD g INT AS (id); UPDATE d.soft SET day = '2024-07-07' WHERE id = 4";
    rig.stack.mysql.sql.execute(rebuild).await?;
    rig.restart().await?;
    rig.expect(
        "id, day, _lockstep_deleted",
        "soft",
        &soft.replace("4:2024-01-01", "4:2024-07-07"),
    )
    .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_and_marked_rows_follow_their_table_through_renames() -> Result<()> {
    let tables = "CREATE TABLE soft (id INT PRIMARY KEY); CREATE TABLE kept LIKE soft; CREATE TABLE plain LIKE soft;
        INSERT INTO soft VALUES (1), (2); INSERT INTO kept VALUES (1); INSERT INTO plain VALUES (9)";
    let settings = "table = [{ match = 'd.soft', soft_delete = true }, { match = 'd.kept', keep_on = ['truncate'] }]";
    let mut rig = start(tables, settings).await?;
    rig.run("DELETE FROM soft WHERE id = 2; TRUNCATE kept; RENAME TABLE soft TO s, kept TO k")
        .await?;
    rig.expect(MARKS, "s", "1:0 2:1").await?;
    rig.restart().await?;
    rig.run("INSERT INTO s VALUES (3); DELETE FROM s WHERE id = 3; INSERT INTO k VALUES (2); TRUNCATE k").await?;
    rig.expect("id", "k", "1 2").await?;
    rig.run("RENAME TABLE s TO soft").await?;
    rig.expect(MARKS, "soft", "1:0 2:1 3:1").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);

    rig.run("RENAME TABLE soft TO x, plain TO soft, x TO plain")
        .await?;
    rig.expect(MARKS, "plain", "1:0 2:1 3:1").await?;
    rig.expect(MARKS, "soft", "9:0").await?;

    // Both tables wait for a snapshot when the stream comes to their next swap.
    rig.pipeline.service(Role::Capture).terminate().await?;
    rig.pipeline
        .command(&["resync", "d.soft", "d.plain"])
        .await?;
    rig.stack
        .mysql
        .sql
        .execute("USE d; RENAME TABLE soft TO x, plain TO soft, x TO plain")
        .await?;
    rig.restart().await?;
    rig.expect(MARKS, "soft", "1:0 2:1 3:1").await?;
    rig.expect(MARKS, "plain", "9:0").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_and_marked_rows_stay_with_their_name_in_a_cut_over() -> Result<()> {
    let tables = "CREATE TABLE soft (id INT PRIMARY KEY); CREATE TABLE kept LIKE soft;
        INSERT INTO soft VALUES (1), (2), (3), (4); INSERT INTO kept VALUES (1); CREATE DATABASE outside";
    let settings = "table = [{ match = 'd.soft*', soft_delete = true }, { match = 'd.kept', keep_on = ['truncate'] }]";
    let mut rig = start(tables, settings).await?;
    rig.run(
        "DELETE FROM soft WHERE id = 1; TRUNCATE kept; INSERT INTO kept VALUES (2), (3);
         CREATE TABLE soft_new (id BIGINT PRIMARY KEY); INSERT INTO soft_new VALUES (3), (4), (5); DELETE FROM soft_new WHERE id = 5;
         CREATE TABLE kept_new LIKE soft_new; INSERT INTO kept_new SELECT * FROM kept;
         RENAME TABLE soft TO soft_old, soft_new TO soft; RENAME TABLE kept TO kept_old, kept_new TO kept;
         DELETE FROM soft WHERE id = 3; DELETE FROM kept WHERE id = 3; DROP TABLE soft_old, kept_old",
    )
    .await?;
    rig.expect(MARKS, "soft", "1:1 2:1 3:1 4:0 5:1").await?;
    rig.expect("id", "kept", "1 2").await?;
    assert_eq!(rig.tables().await?, ["kept", "soft"]);

    // This cut-over takes two statements, and passes through a database outside the filter.
    rig.run("RENAME TABLE soft TO outside.soft; DELETE FROM outside.soft; INSERT INTO outside.soft VALUES (6)").await?;
    rig.run("RENAME TABLE outside.soft TO soft").await?;
    rig.expect(MARKS, "soft", "1:1 2:1 3:1 4:1 5:1 6:0").await?;
    assert_eq!(rig.tables().await?, ["kept", "soft"]);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_follow_a_table_that_is_renamed_before_its_first_snapshot() -> Result<()> {
    let tables = "CREATE TABLE other (id INT PRIMARY KEY); CREATE DATABASE outside;
        CREATE TABLE outside.t (id INT PRIMARY KEY); INSERT INTO outside.t VALUES (1), (2)";
    let mut rig = start(tables, "table = [{ match = 'd.soft', soft_delete = true }]").await?;
    // Capture then meets all the renames before it reads the table.
    rig.pipeline.terminate().await?;
    let renames =
        "RENAME TABLE outside.t TO d.soft; RENAME TABLE d.soft TO d.u; RENAME TABLE d.u TO d.v";
    rig.stack.mysql.sql.execute(renames).await?;
    rig.restart().await?;
    rig.expect(MARKS, "v", "1:0 2:0").await?;
    rig.run("DELETE FROM v WHERE id = 1").await?;
    rig.expect(MARKS, "v", "1:1 2:0").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_and_marked_rows_move_to_another_database() -> Result<()> {
    let stack = Stack::start("retained").await?;
    let tables =
        "CREATE DATABASE d1; CREATE DATABASE d2; USE d1; CREATE TABLE t (id INT PRIMARY KEY);
        CREATE TABLE log (id INT); INSERT INTO t VALUES (1), (2); INSERT INTO log VALUES (1)";
    stack.mysql.sql.execute(tables).await?;
    let settings = "table = [{ match = 'd1.t', soft_delete = true }, { match = 'd1.log', keep_on = ['truncate'] }]";
    let mut pipeline = stack.pipeline("d*").toml(settings).start(&[Role::Run])?;
    pipeline.wait_until_applied().await?;
    let changes = "USE d1; DELETE FROM t WHERE id = 1; TRUNCATE log; INSERT INTO log VALUES (2);
        RENAME TABLE t TO d2.t, log TO d2.log";
    stack.mysql.sql.execute(changes).await?;
    pipeline
        .wait_for_doris("SELECT id FROM d2.t WHERE _lockstep_deleted = 1", "1")
        .await?;
    pipeline
        .wait_for_doris("SELECT id FROM d2.t WHERE _lockstep_deleted = 0", "2")
        .await?;
    pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d2.log", "2")
        .await?;
    assert_eq!(
        stack
            .doris
            .sql
            .query::<u8>("SELECT id FROM d2.log ORDER BY id")
            .await?,
        [1, 2]
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn kept_values_stay_with_their_columns() -> Result<()> {
    let tables =
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 10, 20);
        CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t";
    let mut rig = start(
        tables,
        "table = [{ match = ['d.t', 'd.u'], keep_on = ['truncate', 'drop_column'] }]",
    )
    .await?;
    rig.run(
        "TRUNCATE t; ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT, CHANGE a b INT, CHANGE b a INT;
         CREATE TABLE _u_new LIKE u; ALTER TABLE _u_new DROP a; INSERT INTO _u_new SELECT id, b FROM u;
         RENAME TABLE u TO _u_old, _u_new TO u; DROP TABLE _u_old",
    )
    .await?;
    rig.expect("id, a, b", "t", "1:20:10").await?;
    let copy = rig.table_named("u_columns_").await?;
    rig.expect("id, a", &copy, "1:10").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marked_row_keeps_its_values_when_capture_is_ahead_of_the_applier() -> Result<()> {
    let mut rig = start(
        "CREATE TABLE other (id INT PRIMARY KEY)",
        "table = [{ match = 'd.*', soft_delete = true }]",
    )
    .await?;
    // So capture has not heard that the new table needs old values.
    rig.pipeline.service(Role::Applier).terminate().await?;
    let changes = "USE d; CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
        SET binlog_row_image = MINIMAL; DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2";
    rig.stack.mysql.sql.execute(changes).await?;
    rig.pipeline.wait_until_captured().await?;
    rig.restart().await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.t WHERE _lockstep_deleted = 1", "2")
        .await?;
    rig.expect(
        "id, v, _lockstep_deleted",
        "t",
        "1:10:1 2:20:1 3:30:0 4:20:0",
    )
    .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn marked_rows_stay_with_their_name_in_a_cut_over_during_a_resync() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)";
    let mut rig = start(tables, "table = [{ match = 'd.t', soft_delete = true }]").await?;
    rig.run("DELETE FROM t WHERE id = 1").await?;
    rig.expect(MARKS, "t", "1:1 2:0 3:0").await?;
    rig.pipeline.service(Role::Capture).terminate().await?;
    rig.pipeline.command(&["resync", "d.t"]).await?;
    let cut_over = "USE d; CREATE TABLE new LIKE t; INSERT INTO new VALUES (3); RENAME TABLE t TO old, new TO t";
    rig.stack.mysql.sql.execute(cut_over).await?;
    rig.restart().await?;
    rig.expect(MARKS, "t", "1:1 2:1 3:0").await?;
    rig.expect("id", "old", "2 3").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_is_cut_over_during_a_resync_is_not_kept_as_a_dropped_table() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2);
        CREATE TABLE t_new LIKE t; CREATE TABLE s_1 LIKE t; CREATE TABLE s_new LIKE t;
        INSERT INTO t_new SELECT * FROM t; INSERT INTO s_1 SELECT * FROM t; INSERT INTO s_new SELECT * FROM t";
    let settings = "table = [{ match = 'd.*', keep_on = ['drop_table'] }, { match = 'd.s_*', merge_into = 's' }]";
    let mut rig = start(tables, settings).await?;
    rig.pipeline.service(Role::Capture).terminate().await?;
    rig.pipeline.command(&["resync", "d.*"]).await?;
    let cut_over = "USE d; RENAME TABLE t TO old, t_new TO t, s_1 TO old_shard, s_new TO s_1";
    rig.stack.mysql.sql.execute(cut_over).await?;
    rig.restart().await?;
    rig.verify().await?;
    assert_eq!(rig.tables().await?, ["old", "old_shard", "s", "t"]);
    rig.expect("id, _lockstep_origin", "s", "1:d.s_1 2:d.s_1")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_over_keeps_rows_and_columns_while_a_new_name_waits_for_its_rebuild() -> Result<()> {
    let tables =
        "CREATE TABLE t (id INT PRIMARY KEY, gone INT); INSERT INTO t VALUES (1, 10), (2, 20)";
    let settings = |more| {
        format!(
            "table = [{{ match = 'd.t', soft_delete = true, keep_on = ['drop_column']{more} }}]"
        )
    };
    let mut rig = start(tables, &settings("")).await?;
    rig.run("DELETE FROM t WHERE id = 1").await?;
    rig.expect(MARKS, "t", "1:1 2:0").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    let cut_over = "USE d; CREATE TABLE new (id INT PRIMARY KEY); INSERT INTO new VALUES (2);
        RENAME TABLE t TO old, new TO t; DROP TABLE old";
    rig.stack.mysql.sql.execute(cut_over).await?;
    rig.pipeline.wait_until_captured().await?;
    rig.reconfigure(&settings(", rename = 'ods_t'")).await?;
    rig.expect(MARKS, "ods_t", "1:1 2:0").await?;
    let copy = rig.table_named("t_columns_").await?;
    rig.expect("id, gone", &copy, "1:10 2:20").await?;
    assert_eq!(rig.tables().await?, ["ods_t", &copy]);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_keep_their_values_and_masks_through_renames_that_come_before_a_snapshot()
-> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT, card CHAR(9), mail CHAR(9));
        INSERT INTO t VALUES (1, 10, 100, 'c1', 'm1'), (2, 20, 200, 'c2', 'm2')";
    let settings = "[[table]]\nmatch = 'd.t'\nkeep_on = ['drop_column']\nsoft_delete = true\nmask_columns = 'card'";
    let mut rig = start(tables, &format!("{settings}\nexclude_columns = 'mail'")).await?;
    rig.run("DELETE FROM t WHERE id = 1").await?;
    rig.expect(MARKS, "t", "1:1 2:0").await?;
    rig.pipeline.terminate().await?;
    let renames = "USE d; ALTER TABLE t RENAME COLUMN v TO w, RENAME COLUMN w TO x;
        ALTER TABLE t RENAME COLUMN card TO card2";
    rig.stack.mysql.sql.execute(renames).await?;
    // A mask that is removed suspends the table until its definition has been read from the server.
    rig.reconfigure(settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect(
        "id, w, x, card2, mail",
        "t",
        "1:10:100:***:NULL 2:20:200:***:m2",
    )
    .await?;
    assert_eq!(rig.tables().await?, ["t"]);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_a_policy_has_yet_to_keep_stay_with_their_table_in_a_swap() -> Result<()> {
    let tables = "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a;
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)";
    let mut rig = start(
        tables,
        "table = [{ match = 'd.*', keep_on = ['truncate'] }]",
    )
    .await?;
    rig.pipeline.terminate().await?;
    let changes =
        "USE d; ALTER TABLE b ADD g INT AS (id); RENAME TABLE a TO x, b TO a, x TO b; TRUNCATE b";
    rig.stack.mysql.sql.execute(changes).await?;
    rig.restart().await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id", "b", "1").await?;
    rig.expect("id, g", "a", "2:2").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partly_logged_delete_is_not_kept_once_soft_deletes_have_ended() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)";
    let mut rig = start(tables, "table = [{ match = 'd.t', soft_delete = true }]").await?;
    rig.reconfigure("table = [{ match = 'd.t', keep_on = ['truncate'] }]")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("SET binlog_row_image = MINIMAL; DELETE FROM t WHERE id = 1; TRUNCATE t")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id", "t", "2").await?;
    rig.finish().await
}
