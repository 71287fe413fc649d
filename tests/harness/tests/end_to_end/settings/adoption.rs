//! Tables that Doris had before Lockstep came.

use anyhow::Result;
use lockstep_harness::{Role, Stack};
use serde_json::json;

use crate::support::rig::Rig;

const TABLES: &str = "SET time_zone = '+00:00';
    CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), made DATE NOT NULL, seen TIMESTAMP NULL, price DECIMAL(9,2));
    INSERT INTO t VALUES (1, 'a', '2024-01-05', '2024-01-01 00:00:00', 1.5), (2, 'b', '2024-02-05', NULL, 2)";
/// As CdcTools makes it, with an index and partitions that someone added.
const THEIRS: &str =
    "CREATE TABLE d.t (id INT, made DATEV2 NOT NULL, name VARCHAR(27), seen DATETIMEV2(0),
    price DECIMALV3(9,2), INDEX by_name (name) USING INVERTED) UNIQUE KEY(id, made)
    AUTO PARTITION BY RANGE (date_trunc(made, 'month')) () DISTRIBUTED BY HASH(id) BUCKETS AUTO
    PROPERTIES ('replication_num' = '1', 'light_schema_change' = 'true')";

async fn prepare(settings: &str) -> Result<Rig> {
    let rig = Rig::on(Stack::start("adoption").await?, TABLES, settings).await?;
    let doris = &rig.stack.doris;
    doris.sql.execute("CREATE DATABASE d").await?;
    doris.sql.execute(THEIRS).await?;
    doris
        .load("d/t", &json!({"id": 1, "name": "a", "made": "2024-01-05", "seen": "2024-01-01 08:00:00", "price": 1.5}))
        .await?;
    doris
        .load(
            "d/t",
            &json!({"id": 2, "name": "b", "made": "2024-02-05", "price": 2}),
        )
        .await?;
    Ok(rig)
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_partitions_and_indexes_are_kept_and_zones_agree() -> Result<()> {
    let mut rig =
        prepare("mysql.start = 'latest'\ntable = [{ match = 'd.*', adopt = true, adopt_time_zone = '+08:00' }]")
            .await?;
    assert_eq!(
        rig.pipeline.invoke(&["plan"])?.json(0).await?["tables"][0]["action"],
        "adopt"
    );
    for role in [Role::Capture, Role::Writer] {
        rig.pipeline.service(role).start()?;
    }
    assert!(rig.crash_after_every_step().await? >= 4);
    rig.run(
        "SET time_zone = '+00:00'; INSERT INTO t VALUES (3, 'c', '2024-03-05', '2024-01-01', 3)",
    )
    .await?;
    rig.expect(
        "id, seen",
        "t",
        "1:2024-01-01 00:00:00 2:NULL 3:2024-01-01 00:00:00",
    )
    .await?;
    rig.run("UPDATE t SET made = '2025-01-01' WHERE id = 1; DELETE FROM t WHERE id = 2")
        .await?;
    rig.expect("id, made", "t", "1:2025-01-01 3:2024-03-05")
        .await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);

    rig.run("ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT")
        .await?;
    rig.expect_layout(
        "t",
        &[
            "`id` bigint",
            "by_name",
            "date_trunc(`made`, 'month')",
            "BUCKETS AUTO",
        ],
    )
    .await?;
    rig.verify().await?;
    let original = rig.table_named("t_original_").await?;
    rig.expect("id, seen", &original, "1:2024-01-01 08:00:00 2:NULL")
        .await?;
    assert_eq!(rig.tables().await?.len(), 2);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_adopted_unasked_and_a_snapshot_mends_what_had_drifted() -> Result<()> {
    let mut rig = prepare("").await?;
    rig.stack
        .doris
        .load("d/t", &json!({"id": 9, "made": "2020-01-01"}))
        .await?;
    rig.stack
        .doris
        .load("d/t", &json!({"id": 1, "made": "2020-01-01"}))
        .await?;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    assert!(
        rig.pipeline
            .service(Role::Applier)
            .log()
            .contains("table.adopt")
    );

    rig.reconfigure("table = [{ match = 'd.*', adopt = true }]")
        .await?;
    rig.expect("id, seen", "t", "1:2024-01-01 00:00:00 2:NULL")
        .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_type_of_cdctools_is_adopted_and_ends_equal() -> Result<()> {
    let tables = "CREATE TABLE t (id BIGINT UNSIGNED, tag VARCHAR(9), flag TINYINT(1), bits BIT(9), built YEAR, big DECIMAL(50,2),
        span TIME, body BLOB, doc JSON, size ENUM('s'), n MEDIUMINT UNSIGNED, at DATETIME(3), PRIMARY KEY (id, tag));
        INSERT INTO t VALUES (1, 'a', 5, 300, 2024, 1.5, '01:02:03', 0xff, '[1, 2]', 's', 7, '2024-01-01 01:02:03.456');
        CREATE TABLE log (v INT); INSERT INTO log VALUES (1), (1)";
    let settings = "mysql.start = 'latest'\ntable = [{ match = 'd.*', adopt = true }]";
    let mut rig = Rig::on(Stack::start("adoption").await?, tables, settings).await?;
    for statement in [
        "CREATE DATABASE d",
        "CREATE TABLE d.t (id LARGEINT, tag VARCHAR(27), flag BOOLEAN, bits BOOLEAN, built INT, big STRING, span STRING,
         body STRING, doc JSONB, size STRING, n BIGINT, at DATETIMEV2(3)) UNIQUE KEY(id, tag)
         DISTRIBUTED BY HASH(id, tag) BUCKETS AUTO PROPERTIES ('replication_num' = '1')",
        "CREATE TABLE d.log (v INT) DISTRIBUTED BY HASH(v) BUCKETS AUTO PROPERTIES ('replication_num' = '1')",
    ] {
        rig.stack.doris.sql.execute(statement).await?;
    }
    rig.stack
        .doris
        .load("d/t", &json!({"id": 1, "tag": "a", "flag": true, "bits": true, "span": "3723000000", "doc": "[1,2]"}))
        .await?;
    rig.stack.doris.load("d/log", &json!({"v": 1})).await?;
    rig.restart().await?;
    rig.expect("flag, bits, span, doc", "t", "5:300:01:02:03:[1, 2]")
        .await?;
    rig.expect("v", "log", "1 1").await?;
    rig.verify().await?;
    let original = rig.table_named("log_original_").await?;
    rig.expect("v", &original, "1").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_incompatible_table_is_explained_and_left_alone() -> Result<()> {
    let cases = [
        (
            "a",
            "(id INT, v INT SUM) AGGREGATE KEY(id)",
            "it aggregates its rows",
        ),
        (
            "b",
            "(id INT, v INT) UNIQUE KEY(id, v)",
            "its key has other columns",
        ),
        (
            "c",
            "(id INT, v DATE) UNIQUE KEY(id)",
            "is date, where MySQL's needs",
        ),
        (
            "e",
            "(id INT, v INT, mine INT) UNIQUE KEY(id)",
            "which MySQL lacks",
        ),
    ];
    let tables = cases
        .map(|(name, ..)| format!("CREATE TABLE {name} (id INT PRIMARY KEY, v INT)"))
        .join(";");
    let mut rig = Rig::on(
        Stack::start("adoption").await?,
        &tables,
        "table = [{ match = 'd.*', adopt = true }]",
    )
    .await?;
    let doris = rig.stack.doris.sql.clone();
    doris.execute("CREATE DATABASE d").await?;
    for (name, shape, _) in cases {
        let rest = "DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')";
        doris
            .execute(&format!("CREATE TABLE d.{name} {shape} {rest}"))
            .await?;
    }
    let planned = rig.pipeline.invoke(&["plan"])?.expect(3).await?.out;
    rig.restart().await?;
    rig.pipeline
        .wait_for_parked(&["d.a", "d.b", "d.c", "d.e"])
        .await?;
    let log = rig.pipeline.service(Role::Applier).log();
    assert!(
        cases
            .iter()
            .all(|(.., reason)| planned.contains(reason) && log.contains(reason)),
        "{planned}{log}"
    );
    assert_eq!(
        doris.query::<String>("SHOW TABLES FROM d").await?,
        ["a", "b", "c", "e"]
    );
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_replace_their_merged_table_and_a_cut_over_keeps_the_layout() -> Result<()> {
    let mut rig =
        prepare("table = [{ match = 'd.*', adopt = true }, { match = 'd.s_*', merge_into = 's' }]")
            .await?;
    rig.stack
        .doris
        .sql
        .execute(&THEIRS.replace("d.t", "d.s"))
        .await?;
    let shard =
        |name| format!("CREATE TABLE d.{name} LIKE d.t; INSERT INTO d.{name} SELECT * FROM d.t");
    rig.stack
        .mysql
        .sql
        .execute(&["s_1", "s_2"].map(shard).join(";"))
        .await?;
    rig.restart().await?;
    rig.expect(
        "_lockstep_origin, id",
        "s",
        "d.s_1:1 d.s_1:2 d.s_2:1 d.s_2:2",
    )
    .await?;
    let original = rig.table_named("s_original_").await?;
    rig.expect("id", &original, "").await?;

    rig.run(&format!(
        "{}; ALTER TABLE _t_gho ADD w INT",
        shard("_t_gho")
    ))
    .await?;
    rig.expect("id", "t", "1 2").await?;
    rig.run("RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del")
        .await?;
    rig.expect("id, w", "t", "1:NULL 2:NULL").await?;
    for table in ["s", "t"] {
        rig.expect_layout(table, &["by_name", "date_trunc(`made`, 'month')"])
            .await?;
    }
    rig.verify().await?;
    rig.finish().await
}
