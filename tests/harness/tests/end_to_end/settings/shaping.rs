//! Names, layouts, partitions and soft deletes.

use anyhow::Result;
use lockstep_harness::{Doris, Role, Stack};

use crate::support::rig::{Rig, UNLOGGED, widen_by_request};

#[tokio::test(flavor = "multi_thread")]
async fn tables_get_their_names_and_layouts_and_follow_a_change_of_them() -> Result<()> {
    let settings = |name: &str, buckets: u8| {
        format!(
            r#"table = [
                {{ match = "d.*", rename = "{name}" }},
                {{ match = 'd./v\d_(.+)/', rename = "{{1}}", buckets = {buckets}, indexes = ["v", "note:english"] }},
                {{ match = "d.*", only_as = "items", properties = {{ compression = "zstd" }} }}]"#
        )
    };
    let tables =
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, note TEXT); INSERT INTO t VALUES (1, 1, 'a');
        CREATE TABLE v2_items LIKE t; INSERT INTO v2_items VALUES (2, 2, 'b')";
    let mut rig = Rig::start(tables, &settings("ods_{table}_all", 7)).await?;
    rig.expect("id", "ods_t_all", "1").await?;
    rig.expect_layout(
        "items",
        &["BUCKETS 7", "(`v`) USING INVERTED", "english", "ZSTD"],
    )
    .await?;

    rig.run(
        "RENAME TABLE t TO u; INSERT INTO u (id) VALUES (3); ALTER TABLE v2_items MODIFY v BIGINT",
    )
    .await?;
    rig.expect("id", "ods_u_all", "1 3").await?;
    rig.expect_layout("items", &["`v` bigint", "(`v`) USING INVERTED"])
        .await?;

    rig.reconfigure(&settings("raw_{table}", 9)).await?;
    rig.expect("id", "raw_u", "1 3").await?;
    rig.expect_layout("items", &["BUCKETS 9"]).await?;
    rig.expect("id", "items", "2").await?;
    assert_eq!(rig.tables().await?, ["items", "raw_u"]);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn two_tables_never_share_a_name_by_accident() -> Result<()> {
    let tables = "CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1)";
    let mut rig = Rig::start(tables, "table = [{ match = 'd.*', rename = 'one' }]").await?;
    rig.expect("id", "one", "1").await?;
    rig.run("CREATE TABLE b LIKE a; INSERT INTO b VALUES (2)")
        .await?;
    rig.pipeline.wait_for_parked(&["d.b"]).await?;
    rig.pipeline.invoke(&["plan"])?.expect(3).await?;
    assert_eq!(
        rig.stack
            .doris
            .sql
            .query::<u8>("SELECT id FROM d.one")
            .await?,
        [1]
    );
    rig.finish().await
}

async fn move_rows(row_image: &str) -> Result<()> {
    let stack = Stack::start_with(
        "moves",
        &[&format!("--binlog-row-image={row_image}")],
        Doris::stand_in(&[]).await?,
    )
    .await?;
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, made DATETIME, v INT);
        INSERT INTO t VALUES (1, '2024-01-05', 1), (2, '2024-02-05', 2), (3, NULL, 3), (4, '2024-02-06', 4)";
    let mut rig = Rig::on(
        stack,
        tables,
        "table = [{ match = 'd.t', partition_by = 'made' }]",
    )
    .await?;
    rig.restart().await?;
    rig.expect("id", "t", "1 2 3 4").await?;
    assert_eq!(
        rig.stack
            .doris
            .sql
            .query::<mysql_async::Row>("SHOW PARTITIONS FROM d.t")
            .await?
            .len(),
        3
    );

    rig.run(
        "UPDATE t SET made = '2024-03-01' WHERE id = 1; UPDATE t SET made = '2024-01-05', v = 9 WHERE id = 1;
         UPDATE t SET made = NULL WHERE id = 2; UPDATE t SET made = '2025-01-01' WHERE id = 3; DELETE FROM t WHERE id = 4",
    )
    .await?;
    rig.expect(
        "id, made, v",
        "t",
        "1:2024-01-05 00:00:00:9 2:0001-01-01 00:00:00:2 3:2025-01-01 00:00:00:3",
    )
    .await?;
    rig.run(&format!("UPDATE t SET id = 5, made = '2026-01-01' WHERE id = 3; {UNLOGGED}; UPDATE t SET made = '2020-01-01' WHERE id = 1"))
        .await?;
    rig.expect(
        "id, made",
        "t",
        "1:2020-01-01 00:00:00 2:0001-01-01 00:00:00 5:2026-01-01 00:00:00",
    )
    .await?;
    rig.verify().await?;

    rig.stack
        .doris
        .damage("d.t", "id = 5", serde_json::json!({ "made": "2027-01-01" }))
        .await?;
    rig.pipeline.invoke(&["verify"])?.expect(3).await?;
    rig.pipeline.command(&["verify", "--repair"]).await?;
    rig.expect("id", "t", "1 2 5").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_moves_between_partitions_stays_one_row() -> Result<()> {
    tokio::try_join!(move_rows("FULL"), move_rows("MINIMAL")).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn softly_deleted_rows_stay_however_they_go() -> Result<()> {
    const COLUMNS: &str = "id, v, _lockstep_deleted";
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4)";
    let mut rig = Rig::start(tables, "table = [{ match = 'd.t', soft_delete = true }]").await?;
    rig.expect(COLUMNS, "t", "1:1:0 2:2:0 3:3:0 4:4:0").await?;
    rig.run("DELETE FROM t WHERE id < 3; INSERT INTO t VALUES (2, 20)")
        .await?;
    rig.expect(COLUMNS, "t", "1:1:1 2:20:0 3:3:0 4:4:0").await?;
    rig.run(&format!("{UNLOGGED}; DELETE FROM t WHERE id = 3"))
        .await?;
    rig.expect(COLUMNS, "t", "1:1:1 2:20:0 3:3:1 4:4:0").await?;
    rig.run("ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT, ADD w INT")
        .await?;
    rig.expect(COLUMNS, "t", "1:1:1 2:20:0 3:3:1 4:4:0").await?;
    rig.verify().await?;
    rig.run("TRUNCATE t; INSERT INTO t VALUES (4, 40, 0)")
        .await?;
    rig.expect(COLUMNS, "t", "1:1:1 2:20:1 3:3:1 4:40:0")
        .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn softly_deleted_rows_outlive_a_cut_over_a_rebuild_and_a_drop() -> Result<()> {
    let tables =
        "CREATE TABLE t (id INT PRIMARY KEY, v TINYINT); INSERT INTO t VALUES (1, 1), (2, 2)";
    let mut rig = Rig::start(tables, "table = [{ match = 'd.t', soft_delete = true }]").await?;
    rig.expect("id", "t", "1 2").await?;
    rig.run("DELETE FROM t WHERE id = 1; CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD w INT")
        .await?;
    rig.run("INSERT INTO _t_gho SELECT *, 5 FROM t; RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del").await?;
    rig.expect("id, w, _lockstep_deleted", "t", "1:NULL:1 2:5:0")
        .await?;

    // The row goes to a table that the snapshot for the ALTER replaces.
    rig.pipeline.service(Role::Applier).stop().await?;
    rig.run(&format!(
        "{}; INSERT INTO t VALUES (3, 3, 3); DELETE FROM t WHERE id = 3",
        widen_by_request("t")
    ))
    .await?;
    rig.pipeline.service(Role::Applier).start()?;
    rig.expect("id, _lockstep_deleted", "t", "1:1 2:0 3:1")
        .await?;
    rig.run("DROP TABLE t").await?;
    rig.expect("id", "t", "1 2 3").await?;
    rig.finish().await
}
