//! `where` and `computed`. The language has its own tests against MySQL, in `shared/expression`.

use anyhow::Result;
use lockstep_harness::{Doris, Role, Stack};

use crate::kafka::records::raw;
use crate::support::rig::{Rig, UNLOGGED};

const ORDERS: &str = "CREATE TABLE t (
        id INT PRIMARY KEY, status VARCHAR(9), qty INT, price DECIMAL(6,2), note VARCHAR(20));
    INSERT INTO t VALUES
        (1, 'paid', 2, 1.25, 'a'), (2, 'DRÁFT', 1, 1, 'secret'), (3, NULL, 1, 1, 'secret')";
const SHAPED: &str = r#"[[table]]
    match = "d.t"
    where = "status <> 'draft'"
    computed = { Total = "qty * price" }"#;

fn assert_no_secret(rig: &Rig, topics: &[&str]) -> Result<()> {
    for topic in topics {
        let records = raw(&rig.stack, &format!("{}.{topic}", rig.pipeline.name), 1)?;
        let leaked = records.iter().find(|(_, _, it)| it.contains("secret"));
        assert!(!records.is_empty() && leaked.is_none(), "{leaked:?}");
    }
    Ok(())
}

async fn expect_refusal(rig: &mut Rig, words: &str) -> Result<()> {
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    let log = rig.pipeline.service(Role::Capture).log();
    assert!(log.contains(words), "{log}");
    for command in ["check", "plan"] {
        let answer = rig.pipeline.invoke(&[command])?.expect(3).await?;
        assert!(answer.out.contains(words), "{}", answer.out);
    }
    Ok(())
}

async fn cross_the_filter(row_image: &str) -> Result<u64> {
    let flag = format!("--binlog-row-image={row_image}");
    let stack = Stack::start_with("filter", &[&flag], Doris::stand_in(&[]).await?).await?;
    let mut rig = Rig::on(stack, ORDERS, SHAPED).await?;
    rig.restart().await?;
    rig.expect("id, Total", "t", "1:2.50").await?;
    rig.expect_layout("t", &["`Total` decimal"]).await?;
    for (statements, rows) in [
        (
            "INSERT INTO t VALUES (4, 'Draft', 1, 1, 'secret'), (5, 'new', 3, NULL, 'b')",
            "1:2.50 5:NULL",
        ),
        (
            "UPDATE t SET status = 'new', note = 'c' WHERE id = 2",
            "1:2.50 2:1.00 5:NULL",
        ),
        (
            "UPDATE t SET status = 'draft', note = 'secret' WHERE id = 1",
            "2:1.00 5:NULL",
        ),
        (
            "UPDATE t SET price = 7 WHERE id IN (1, 5)",
            "2:1.00 5:21.00",
        ),
        ("UPDATE t SET id = 6, status = NULL WHERE id = 2", "5:21.00"),
        (
            "UPDATE t SET id = 7, status = 'new', note = 'd' WHERE id = 3",
            "5:21.00 7:1.00",
        ),
        ("DELETE FROM t WHERE id IN (4, 5)", "7:1.00"),
    ] {
        rig.run(statements).await?;
        rig.expect("id, Total", "t", rows).await?;
    }
    let snapshots = rig.pipeline.repeat_snapshots().await?;
    rig.run(&format!(
        "{UNLOGGED}; UPDATE t SET status = IF(id = 6, 'new', NULL)"
    ))
    .await?;
    rig.expect("id, Total", "t", "6:1.00").await?;
    rig.stack.doris.sql.execute("DROP TABLE d.t").await?;
    rig.pipeline.command(&["replay"]).await?;
    rig.expect("id, Total", "t", "6:1.00").await?;
    rig.verify().await?;
    assert_no_secret(&rig, &["d.t", "ddl"])?;
    rig.finish().await.map(|()| snapshots)
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_enter_and_leave_the_filter_and_the_others_never_reach_kafka() -> Result<()> {
    let snapshots = tokio::try_join!(cross_the_filter("FULL"), cross_the_filter("MINIMAL"))?;
    assert_eq!(snapshots, (0, 0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn expressions_follow_renames_cut_overs_and_other_collations() -> Result<()> {
    let mut rig = Rig::start(ORDERS, SHAPED).await?;
    rig.expect("id, Total", "t", "1:2.50").await?;
    rig.run(
        "ALTER TABLE t RENAME COLUMN status TO state, RENAME COLUMN qty TO n, ADD status INT FIRST;
         RENAME TABLE t TO u;
         INSERT INTO u VALUES (0, 4, 'draft', 1, 1, 'secret'), (0, 5, 'new', 3, 2, 'b')",
    )
    .await?;
    rig.expect("id, Total", "u", "1:2.50 5:6.00").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.restart().await?;
    rig.pipeline.command(&["check"]).await?;

    rig.run(
        "RENAME TABLE u TO t; CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new MODIFY price DECIMAL(8,3);
         INSERT INTO _t_new SELECT * FROM t; RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old",
    )
    .await?;
    rig.expect("id, Total", "t", "1:2.500 5:6.000").await?;
    assert_no_secret(&rig, &["d.t", "d.u", "ddl"])?;

    rig.run("ALTER TABLE t MODIFY state VARCHAR(9) COLLATE utf8mb4_bin")
        .await?;
    rig.expect("id", "t", "1 2 5").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_column_parks_the_table_until_it_returns() -> Result<()> {
    let mut rig = Rig::start(ORDERS, SHAPED).await?;
    rig.expect("id", "t", "1").await?;
    rig.run("ALTER TABLE t DROP status; INSERT INTO t VALUES (4, 1, 1, 'secret')")
        .await?;
    expect_refusal(&mut rig, "which the table does not have").await?;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;

    rig.run("ALTER TABLE t ADD status TEXT; UPDATE t SET status = 'new', note = 'b' WHERE id = 3")
        .await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.expect("id, Total", "t", "3:1.00").await?;
    rig.verify().await?;
    assert_no_secret(&rig, &["d.t", "ddl"])?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_may_read_a_masked_column_and_a_computed_column_may_not() -> Result<()> {
    let section = "[[table]]\nmatch = 'd.t'\nexclude_columns = 'note'\n";
    let mut rig = Rig::start(ORDERS, &format!("{section}computed.copy = 'LOWER(note)'")).await?;
    expect_refusal(&mut rig, "could reveal column").await?;

    rig.reconfigure(&format!("{section}where = \"note = 'secret'\""))
        .await?;
    rig.run("INSERT INTO t VALUES (4, 'new', 1, 1, 'secret'), (5, 'new', 1, 1, 'b')")
        .await?;
    rig.expect("id", "t", "2 3 4").await?;
    rig.verify().await?;
    assert_no_secret(&rig, &["d.t", "ddl"])?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn what_mysql_would_evaluate_otherwise_is_refused() -> Result<()> {
    let section = |text: &str| format!("[[table]]\nmatch = 'd.t'\nwhere = \"{text}\"");
    let mut rig = Rig::start(ORDERS, &section("qty = '1'")).await?;
    expect_refusal(&mut rig, "table.where cannot be evaluated").await?;
    assert!(rig.tables().await.unwrap_or_default().is_empty());

    rig.pipeline.terminate().await?;
    rig.stack
        .pipeline("d")
        .toml(&section("qty > RAND()"))
        .start(&[])?;
    let answer = rig.pipeline.invoke(&["check"])?.answer().await?;
    let said = answer.out + &answer.log;
    assert!(answer.code != Some(0) && said.contains("RAND"), "{said}");
    rig.stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_of_the_settings_is_planned_and_followed() -> Result<()> {
    let mut rig = Rig::start(ORDERS, "").await?;
    rig.expect("id", "t", "1 2 3").await?;
    for (settings, action, columns, rows) in [
        ("where = 'id > 1'", "refresh", "id", "2 3"),
        (
            "where = 'id < 3'\ncomputed.n = 'qty + 1'",
            "rebuild",
            "id, n",
            "1:3 2:2",
        ),
        ("computed.n = 'qty + 2'", "refresh", "id, n", "1:4 2:3 3:3"),
        (
            "computed = { 'a.b' = '7', Z = 'qty' }",
            "rebuild",
            "`a.b`, Z",
            "7:1 7:1 7:2",
        ),
    ] {
        let section = format!("[[table]]\nmatch = 'd.t'\n{settings}");
        let next = rig.stack.pipeline("d").toml(&section).start(&[])?;
        let planned = next.invoke(&["plan"])?.json(0).await?;
        assert_eq!(planned["tables"][0]["action"], action, "{planned}");
        let text = settings.rsplit('\'').nth(1).unwrap_or_default();
        assert!(
            planned["tables"][0]["detail"].to_string().contains(text),
            "{planned}"
        );
        rig.restart().await?;
        rig.pipeline.command(&["wait"]).await?;
        rig.expect(columns, "t", rows).await?;
        rig.verify().await?;
    }
    rig.reconfigure("").await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_computed_column_can_partition_and_can_shorten_a_value() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, at BIGINT, body LONGTEXT);
        INSERT INTO t VALUES (1, 86400, REPEAT('a', 2000000))";
    let settings = "[[table]]\nmatch = 'd.t'\npartition_by = 'day'\n\
        computed = { day = 'DATE(FROM_UNIXTIME(at))', body = 'LEFT(body, 3)' }";
    let mut rig = Rig::start(tables, settings).await?;
    rig.expect("id, day, body", "t", "1:1970-01-02:aaa").await?;
    rig.expect_layout("t", &["AUTO PARTITION", "`body` varchar(12)"])
        .await?;
    rig.run(
        "UPDATE t SET at = 1709164800; INSERT INTO t VALUES (2, NULL, REPEAT('b', 3000000));
         ALTER TABLE t RENAME COLUMN body TO text; UPDATE t SET text = 'cdef' WHERE id = 1",
    )
    .await?;
    rig.expect("id, day, text", "t", "1:2024-02-29:cde 2:0001-01-01:bbb")
        .await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_on_which_an_expression_fails_is_a_bad_row() -> Result<()> {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v BIGINT); INSERT INTO t VALUES (1, 2)";
    let mut rig = Rig::start(
        tables,
        "[[table]]\nmatch = 'd.t'\ncomputed.square = 'v * v'",
    )
    .await?;
    rig.expect("square", "t", "4").await?;
    rig.run("INSERT INTO t VALUES (2, 5000000000)").await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    let log = rig.pipeline.service(Role::Capture).log();
    assert!(
        log.contains("fails on it") && !log.contains("5000000000"),
        "{log}"
    );
    rig.run("UPDATE t SET v = 5 WHERE id = 2").await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.expect("square", "t", "25 4").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shards_row_that_leaves_the_filter_is_marked() -> Result<()> {
    let tables = "CREATE TABLE t_1 (id INT PRIMARY KEY, v INT); CREATE TABLE t_2 LIKE t_1;
        INSERT INTO t_1 VALUES (1, 1), (2, 0); INSERT INTO t_2 VALUES (1, 3)";
    let settings = "[[table]]\nmatch = 'd.t_*'\nmerge_into = 't'\nsoft_delete = true\n\
        where = 'v > 0'\ncomputed.twice = 'v * 2'";
    let mut rig = Rig::start(tables, settings).await?;
    let columns = "_lockstep_origin, twice, _lockstep_deleted";
    rig.expect(columns, "t", "d.t_1:2:0 d.t_2:6:0").await?;
    rig.run(
        "UPDATE t_2 SET v = 0; DELETE FROM t_1 WHERE id = 2;
         CREATE TABLE t_3 LIKE t_1; INSERT INTO t_3 VALUES (1, 4), (2, -1)",
    )
    .await?;
    rig.expect(columns, "t", "d.t_1:2:0 d.t_2:6:1 d.t_3:8:0")
        .await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn adoption_keeps_no_row_that_the_filter_leaves_out() -> Result<()> {
    let stack = Stack::start("rig").await?;
    stack.doris.sql.execute("CREATE DATABASE d").await?;
    let theirs = "CREATE TABLE d.t (id INT NOT NULL, v INT) UNIQUE KEY(id) \
        DISTRIBUTED BY HASH(id) BUCKETS 3 PROPERTIES ('replication_num' = '1')";
    stack.doris.sql.execute(theirs).await?;
    let rows = "{\"id\":1,\"v\":1}\n{\"id\":2,\"v\":0}\n";
    stack.doris.load_lines("d/t", rows.into(), &[]).await?;
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 0)";
    let settings =
        "mysql.start = 'latest'\n[[table]]\nmatch = 'd.t'\nadopt = true\nwhere = 'v > 0'";
    let mut rig = Rig::on(stack, tables, settings).await?;
    rig.restart().await?;
    rig.expect("id", "t", "1").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn no_copy_of_a_computed_column_outlasts_a_mask() -> Result<()> {
    let section = "[[table]]\nmatch = 'd.t'\nkeep_on = ['drop_column']\n";
    let mut rig = Rig::start(ORDERS, &format!("{section}computed.copy = 'note'")).await?;
    rig.expect("copy", "t", "a secret secret").await?;
    rig.reconfigure(&format!("{section}mask_columns = 'note'"))
        .await?;
    rig.expect("note", "t", "*** *** ***").await?;
    rig.pipeline.command(&["wait"]).await?;
    assert_eq!(rig.tables().await?, ["t"]);
    rig.finish().await
}
