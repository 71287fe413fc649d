//! Statements that Doris refuses, or takes otherwise than they were meant.

use anyhow::{Result, ensure};
use lockstep_harness::{Doris, Pipeline, Role, Stack};

use crate::support::rig::Rig;

const KEYED: &str = "(id INT PRIMARY KEY, v INT)";

async fn start(doris: &[&str], tables: &str, settings: &str) -> Result<Rig> {
    let stack = Stack::start_with("doris-statements", &[], Doris::stand_in(doris).await?).await?;
    Rig::on(stack, tables, settings).await
}

/// Waits until the applier's log has the words this often.
async fn wait_for_log(rig: &mut Rig, words: &str, times: usize) -> Result<()> {
    let is_logged = async |pipeline: &Pipeline| {
        let applier = pipeline
            .services
            .iter()
            .find(|service| service.acts_as(Role::Applier));
        ensure!(
            applier.is_some_and(|it| it.log().matches(words).count() >= times),
            "{words:?} is not in the log"
        );
        Ok(())
    };
    rig.pipeline.wait_until(is_logged).await
}

#[tokio::test(flavor = "multi_thread")]
async fn defaults_comments_and_rebuilds_suit_both_releases() -> Result<()> {
    const TABLES: &str = r#"CREATE TABLE t (id INT PRIMARY KEY, a INT COMMENT 'it''s a\\b', b INT, c INT) COMMENT 'x\\y';
        CREATE TABLE daily (id INT PRIMARY KEY, day DATE); CREATE TABLE worded (id INT PRIMARY KEY); CREATE TABLE log (v INT);
        INSERT INTO t VALUES (1, 1, 1, 1); INSERT INTO daily VALUES (1, '2024-05-02'); INSERT INTO worded VALUES (1);
        INSERT INTO log VALUES (0)"#;
    const HOURLY: &str = "{ match = 'd.daily', partition_by = 'day', partition_unit = 'hour' }";
    for profile in ["profile=2.1", "profile=4.x"] {
        let row_store = "{ match = 'd.worded', properties = { store_row_column = 'true' } }";
        let mut rig = start(
            &[profile, "stale_until_sync=true"],
            TABLES,
            &format!("table = [{HOURLY}, {row_store}]"),
        )
        .await?;
        rig.restart().await?;
        rig.expect("id, day", "daily", "1:2024-05-02").await?;
        rig.expect_layout("daily", &["date_trunc(`day`, 'day')", "BUCKETS 1\n"])
            .await?;
        for value in 1..=3 {
            rig.run(&format!("UPDATE log SET v = {value}")).await?;
            rig.expect("v", "log", &value.to_string()).await?;
        }
        assert_eq!(
            rig.stack
                .doris
                .sql
                .query::<(String, String)>("SHOW CATALOG RECYCLE BIN")
                .await?,
            []
        );

        rig.run(
            r#"ALTER TABLE t ADD big DOUBLE DEFAULT 10000000000000000 COMMENT 'c\\d', MODIFY b INT COMMENT 'it''s',
                MODIFY c BIGINT COMMENT '"e\\n"', COMMENT 'Ann''s \\ table';
            INSERT INTO t (id) VALUES (2); ALTER TABLE worded ADD word VARCHAR(8) DEFAULT 'NULL'"#,
        )
        .await?;
        rig.expect("id", "t", "1 2").await?;
        rig.expect("LEFT(word, 2)", "worded", "NU").await?;
        rig.expect_layout("t", &[r#"DEFAULT "1.0e16""#]).await?;
        let columns = rig
            .stack
            .doris
            .sql
            .query::<mysql_async::Row>("SHOW FULL COLUMNS FROM d.t")
            .await?;
        let comments: Vec<String> = columns[1..5]
            .iter()
            .filter_map(|row| row.get("Comment"))
            .collect();
        assert_eq!(
            comments,
            [r"it's a\b", "it's", r#""e\n""#, r"c\d"],
            "{profile}"
        );
        let comment = "SELECT TABLE_COMMENT FROM information_schema.tables WHERE TABLE_NAME = 't'";
        rig.pipeline
            .wait_for_doris(comment, r"Ann's \ table")
            .await?;

        // The page size that Doris prints for a row store goes with the setting.
        rig.reconfigure(&format!("table = [{HOURLY}]")).await?;
        let has_no_row_store = async |_: &Pipeline| {
            let (_, made): (String, String) = rig
                .stack
                .doris
                .sql
                .one("SHOW CREATE TABLE d.worded")
                .await?;
            ensure!(!made.contains("row_store"), "{made}");
            Ok(())
        };
        rig.pipeline.wait_until(has_no_row_store).await?;
        rig.verify().await?;
        rig.finish().await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_table_follows_the_corrected_settings_and_the_backends_that_can_hold_it()
-> Result<()> {
    let tables = format!("CREATE TABLE t {KEYED}; INSERT INTO t VALUES (1, 1)");
    let mut rig = start(
        &["backends=3", "compute_backends=2"],
        &tables,
        "doris.replication = 3",
    )
    .await?;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    wait_for_log(&mut rig, "lower doris.replication", 1).await?;

    rig.reconfigure("").await?;
    rig.expect("id", "t", "1").await?;
    rig.expect_layout("t", &["tag.location.default: 1"]).await?;

    // With no backend alive, a refusal is an outage.
    rig.stack.doris.control("settings?backends=0").await?;
    rig.run(&format!("CREATE TABLE u {KEYED}")).await?;
    wait_for_log(&mut rig, "available backend num is 0", 3).await?;
    assert_eq!(rig.pipeline.parked().await, [""; 0]);
    rig.stack.doris.control("settings?backends=3").await?;
    rig.expect_layout("u", &["tag.location.default: 1"]).await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_that_lasts_parks_its_table_with_what_doris_said() -> Result<()> {
    let names = ["refused", "busy", "passing"];
    let tables = names
        .map(|name| format!("CREATE TABLE {name} {KEYED}"))
        .join(";");
    let mut rig = start(&[], &tables, "").await?;
    rig.restart().await?;
    rig.pipeline.wait_until_equal().await?;
    let doris = &rig.stack.doris;
    doris
        .control("faults/refused_statement?table=refused&times=100000")
        .await?;
    doris
        .control("faults/refused_statement?table=passing&times=2")
        .await?;
    doris
        .control("faults/slow_job?table=busy&ms=3600000")
        .await?;
    doris
        .sql
        .execute("ALTER TABLE d.busy MODIFY COLUMN v BIGINT NULL")
        .await?;
    rig.run(
        &names
            .map(|name| format!("ALTER TABLE {name} ADD w INT"))
            .join(";"),
    )
    .await?;

    rig.pipeline.timeout *= 2;
    rig.pipeline
        .wait_for_parked(&["d.refused", "d.busy"])
        .await?;
    for (table, words) in [
        ("d.refused", "a cause that no release has given yet"),
        ("d.busy", "is not NORMAL"),
    ] {
        rig.pipeline
            .wait_for_status(table, |status| {
                status["state"] == "parked" && status.to_string().contains(words)
            })
            .await?;
    }
    rig.expect_layout("passing", &["`w` int"]).await?;
    let log = rig.pipeline.service(Role::Applier).log();
    assert!(
        !log.lines()
            .any(|line| line.contains("table parked") && line.contains("passing")),
        "{log}"
    );

    rig.stack.doris.disarm().await?;
    rig.stack
        .doris
        .sql
        .execute("CANCEL ALTER TABLE COLUMN FROM d.busy")
        .await?;
    rig.pipeline.wait_until_equal().await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adopted_table_gives_up_what_its_successor_cannot_have() -> Result<()> {
    let tables =
        format!("CREATE TABLE t {KEYED}; CREATE TABLE log {KEYED}; INSERT INTO t VALUES (1, 1)");
    let mut rig = start(
        &["ssd_only=true"],
        &tables,
        "table = [{ match = 'd.*', adopt = true }]",
    )
    .await?;
    let doris = &rig.stack.doris.sql;
    doris.execute("CREATE DATABASE d").await?;
    for (table, model, property) in [
        (
            "t",
            "UNIQUE",
            "'colocate_with' = 'sales', 'bloom_filter_columns' = 'v'",
        ),
        ("log", "DUPLICATE", "'compaction_policy' = 'time_series'"),
    ] {
        let rest = format!(
            "DISTRIBUTED BY HASH(id) BUCKETS 2 PROPERTIES ('replication_num' = '1', {property})"
        );
        doris
            .execute(&format!(
                "CREATE TABLE d.{table} (id INT, v INT) {model} KEY(id) {rest}"
            ))
            .await?;
    }
    rig.restart().await?;
    rig.expect("id", "t", "1").await?;
    rig.expect_layout(
        "t",
        &[
            "_lockstep_seq",
            r#""colocate_with" = "sales""#,
            "bloom_filter_columns",
        ],
    )
    .await?;
    rig.expect_layout("log", &["_lockstep_seq", "BUCKETS 2"])
        .await?;

    rig.run(
        "ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT, DROP v; INSERT INTO t VALUES (5000000000)",
    )
    .await?;
    rig.expect("id", "t", "1 5000000000").await?;
    wait_for_log(
        &mut rig,
        "cannot have the adopted property colocate_with",
        1,
    )
    .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn names_that_differ_in_case_never_share_a_table_where_doris_ignores_it() -> Result<()> {
    let table = |name: &str, id: u8| {
        format!("CREATE TABLE {name} {KEYED}; INSERT INTO {name} VALUES ({id}, 0)")
    };
    let tables = [
        table("Twin", 1),
        table("low", 2),
        table("a", 3),
        table("b", 4),
        table("gone", 5),
    ]
    .join(";");
    let mut rig = start(&["lower_case_table_names=1"], &tables, "").await?;
    rig.restart().await?;
    rig.expect("id", "twin", "1").await?;

    rig.run(&format!(
        "RENAME TABLE low TO LOW; INSERT INTO LOW VALUES (6, 0); ALTER TABLE LOW MODIFY v BIGINT;
        RENAME TABLE a TO B, b TO A; DROP TABLE gone; {}",
        table("GONE", 7)
    ))
    .await?;
    for (name, ids) in [("low", "2 6"), ("a", "4"), ("b", "3"), ("gone", "7")] {
        rig.expect("id", name, ids).await?;
    }
    rig.expect_layout("low", &["`v` bigint"]).await?;
    assert!(
        !rig.pipeline
            .service(Role::Applier)
            .log()
            .contains("table parked")
    );

    rig.run(&table("twin", 8)).await?;
    rig.pipeline.wait_for_parked(&["d.twin"]).await?;
    wait_for_log(&mut rig, "is the table of d.Twin", 1).await?;
    rig.run("INSERT INTO Twin VALUES (9, 0)").await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.twin WHERE id = 9", "1")
        .await?;
    rig.reconfigure("table = [{ match = 'd./twin/', rename = 'other' }]")
        .await?;
    rig.expect("id", "other", "8").await?;
    rig.expect("id", "twin", "1 9").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_materialized_view_lets_other_columns_go_until_its_table_is_renamed() -> Result<()> {
    let mut rig = start(
        &["profile=4.x"],
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, a INT, b INT)",
        "",
    )
    .await?;
    rig.restart().await?;
    rig.pipeline.wait_until_equal().await?;
    rig.stack
        .doris
        .sql
        .execute("USE d; CREATE MATERIALIZED VIEW narrow AS SELECT id AS k, v AS w FROM t")
        .await?;
    rig.run("ALTER TABLE t DROP a").await?;
    rig.pipeline.wait_until_equal().await?;

    rig.run("RENAME TABLE t TO u; ALTER TABLE u DROP b").await?;
    rig.pipeline.wait_for_parked(&["d.u"]).await?;
    let fix = "DROP MATERIALIZED VIEW `narrow` ON `d`.`u`";
    wait_for_log(&mut rig, fix, 1).await?;
    rig.stack.doris.sql.execute(fix).await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}
