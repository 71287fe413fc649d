//! Whatever is stuck or slow holds up nothing else, and gives way to what comes after it.

use anyhow::Result;
use lockstep_harness::{Role, Stack};

use crate::support::reader::{Reader, fill};
use crate::support::rig::{Rig, widen_by_request};

const KEYED: &str = "(id INT PRIMARY KEY, v INT)";

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_shard_holds_up_no_other() -> Result<()> {
    let tables = format!("CREATE TABLE o_1 {KEYED}; CREATE TABLE o_2 {KEYED}");
    let mut rig = Rig::start(&tables, "[[table]]\nmatch = 'd.o_*'\nmerge_into = 'o'").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline.command(&["pause", "d.o_1"]).await?;
    rig.run(
        "INSERT INTO o_1 VALUES (1, 1); ALTER TABLE o_1 ADD c INT DEFAULT 7, DROP v; ALTER TABLE o_2 ADD c INT DEFAULT 7;
         INSERT INTO o_2 VALUES (2, 2, 2); CREATE TABLE o_3 LIKE o_2; INSERT INTO o_3 VALUES (3, 3, 3)",
    )
    .await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.o WHERE id > 1 AND c > 1", "2")
        .await?;
    rig.pipeline.command(&["resume", "d.o_1"]).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, c", "o", "1:7 2:2 3:3").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_sink_holds_up_no_refresh_of_another() -> Result<()> {
    let mut rig = Rig::start("CREATE TABLE t (v INT); INSERT INTO t VALUES (0)", "").await?;
    let second = [
        ("LOCKSTEP__DORIS__SINK", "b"),
        ("LOCKSTEP__DORIS__DATABASE", "b"),
    ];
    for role in [Role::Applier, Role::Writer] {
        rig.pipeline
            .add(role)?
            .env(second[0].0, second[0].1)
            .env(second[1].0, second[1].1)
            .start()?;
    }
    rig.pipeline
        .wait_for_doris("SELECT v FROM b.t", "0")
        .await?;
    let of_second = |rig: &Rig, command| {
        anyhow::Ok(
            rig.pipeline
                .invoke(&[command, "d.t"])?
                .env(second[0].0, second[0].1)
                .env(second[1].0, second[1].1),
        )
    };
    of_second(&rig, "pause")?.expect(0).await?;
    for value in ["1", "2", "3"] {
        rig.run(&format!("UPDATE t SET v = {value}")).await?;
        rig.pipeline
            .wait_for_doris("SELECT v FROM d.t", value)
            .await?;
    }
    of_second(&rig, "resume")?.expect(0).await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM b.t", "3")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_definition_supersedes_one_that_does_not_suit_the_settings() -> Result<()> {
    let settings = "[[table]]\nmatch = 'd.soft*'\nsoft_delete = true
        [[table]]\nmatch = 'd.dated*'\npartition_by = 'day'
        [[table]]\nmatch = 'd.dated_kept'\nkeep_on = ['truncate']";
    let tables = format!(
        "CREATE TABLE soft_old {KEYED}; INSERT INTO soft_old VALUES (1, 1), (2, 2), (3, 3)"
    );
    let mut rig = Rig::start(&tables, settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run(&format!(
        "DELETE FROM soft_old WHERE id = 1; ALTER TABLE soft_old DROP PRIMARY KEY;
         CREATE TABLE soft_new (id INT NOT NULL); CREATE TABLE dated {KEYED}; CREATE TABLE dated_kept {KEYED}"
    ))
    .await?;
    rig.pipeline
        .wait_for_parked(&["d.soft_old", "d.soft_new", "d.dated", "d.dated_kept"])
        .await?;
    rig.run(
        "DELETE FROM soft_old WHERE id = 2; INSERT INTO soft_old VALUES (4, 4); ALTER TABLE soft_old ADD PRIMARY KEY (id);
         INSERT INTO soft_new VALUES (1); ALTER TABLE soft_new ADD PRIMARY KEY (id);
         INSERT INTO dated VALUES (1, 1); ALTER TABLE dated ADD day DATE NOT NULL DEFAULT '2024-02-29';
         INSERT INTO dated_kept VALUES (1, 1); ALTER TABLE dated_kept ADD day DATE NOT NULL DEFAULT '2024-02-29'",
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect(
        "id, v, _lockstep_deleted",
        "soft_old",
        "1:1:1 2:2:1 3:3:0 4:4:0",
    )
    .await?;
    rig.expect("id, _lockstep_deleted", "soft_new", "1:0")
        .await?;
    rig.expect("id, day", "dated", "1:2024-02-29").await?;
    rig.expect("id, day", "dated_kept", "1:2024-02-29").await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_can_pass_names_round() -> Result<()> {
    let tables = ["a", "b", "c"].map(|name| {
        format!("CREATE TABLE {name} (v CHAR PRIMARY KEY); INSERT INTO {name} VALUES ('{name}')")
    });
    let settings = |names: [&str; 3]| {
        let section =
            |(table, name)| format!("[[table]]\nmatch = 'd.{table}'\nrename = '{name}'\n");
        ["a", "b", "c"]
            .into_iter()
            .zip(names)
            .map(section)
            .collect::<String>()
    };
    let mut rig = Rig::start(&tables.join(";"), &settings(["x", "y", "z"])).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.reconfigure(&settings(["y", "z", "x"])).await?;
    rig.pipeline.command(&["wait"]).await?;
    for (table, value) in [("y", "a"), ("z", "b"), ("x", "c")] {
        rig.expect("v", table, value).await?;
    }
    assert_eq!(rig.tables().await?.len(), 3);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_stays_readable_while_it_becomes_a_shard_under_its_own_name() -> Result<()> {
    let tables = format!(
        "CREATE TABLE o {KEYED}; {}; CREATE TABLE log (id INT); {}; CREATE TABLE o_1 {KEYED}; INSERT INTO o_1 VALUES (1, 1)",
        fill("o", 300),
        fill("log", 300)
    );
    let mut rig = Rig::start(&tables, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    let doris = rig.stack.doris.sql.clone();
    let (keyed, keyless) = (
        Reader::start(&doris, "d.o").await?,
        Reader::start(&doris, "d.log").await?,
    );
    rig.reconfigure(
        "snapshot.max_rows_per_second = 300
         [[table]]\nmatch = 'd.o*'\nmerge_into = 'o'\n[[table]]\nmatch = 'd.log*'\nmerge_into = 'log'",
    )
    .await?;
    rig.pipeline
        .wait_for_doris(
            "SELECT COUNT(*) FROM d.o WHERE _lockstep_origin = 'd.o_1'",
            "1",
        )
        .await?;
    rig.pipeline
        .wait_for_doris(
            "SELECT COUNT(*) FROM d.log WHERE _lockstep_origin = 'd.log'",
            "300",
        )
        .await?;
    assert_eq!(keyed.finish().await?, [Ok(300), Ok(301)]);
    assert_eq!(keyless.finish().await?, [Ok(300)]);
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn wait_returns_while_refreshes_follow_each_other() -> Result<()> {
    let tables = format!(
        "CREATE TABLE p (id INT PRIMARY KEY); {};
         CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE); {}",
        fill("p", 1000),
        fill("c", 1000)
    );
    let rig = Rig::start(&tables, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    // Each refresh now ends after the next has begun.
    rig.stack
        .doris
        .control("faults/slow_delete?times=9999&ms=2000")
        .await?;
    let mysql = rig.stack.mysql.sql.clone();
    mysql.execute("DELETE FROM d.p WHERE id = 1").await?;
    let cascades = async {
        for id in 2..=1000 {
            mysql
                .execute(&format!("DELETE FROM d.p WHERE id = {id}; DO SLEEP(0.2)"))
                .await?;
        }
        anyhow::bail!("wait has outlasted the cascades")
    };
    tokio::select! {
        ended = cascades => return ended,
        waited = rig.pipeline.command(&["wait", "d.c"]) => waited?,
    };
    assert_eq!(
        rig.stack
            .doris
            .sql
            .one::<u8>("SELECT COUNT(*) FROM d.c WHERE id = 1")
            .await?,
        0
    );
    rig.stack.doris.disarm().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_that_a_rebuild_drops_are_kept_under_their_tables_name() -> Result<()> {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 1)";
    let mut rig = Rig::start(table, "[[table]]\nmatch = 'd.t'\nkeep_on = ['drop_column']").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline.terminate().await?;
    let changes = "USE d; ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT; INSERT INTO t VALUES (2, 2, 2); ALTER TABLE t DROP b";
    rig.stack.mysql.sql.execute(changes).await?;
    rig.restart().await?;
    rig.pipeline.command(&["wait"]).await?;
    let copy = rig.table_named("t_columns_2").await?;
    rig.expect("id, b", &copy, "1:1").await?;
    let tables = rig.tables().await?;
    assert!(
        tables.iter().all(|name| name.starts_with('t')),
        "{tables:?}"
    );
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_follows_its_index_and_ignores_the_servers_limits_on_queries() -> Result<()> {
    snapshot_in_few_reads("a INT, b INT, PRIMARY KEY (a DESC, b)", "id % 7", 3).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_by_a_columns_prefix_sorts_only_its_chunks() -> Result<()> {
    let columns = "a VARCHAR(99), b INT, PRIMARY KEY (a(12))";
    snapshot_in_few_reads(columns, "MD5(id)", 4).await?;
    let columns = "a VARBINARY(99), b INT, PRIMARY KEY (a(2), b)";
    snapshot_in_few_reads(columns, "MD5(id)", 6).await
}

/// MySQL must read each row fewer than `most_reads` times.
async fn snapshot_in_few_reads(columns: &str, first_value: &str, most_reads: u64) -> Result<()> {
    const ROWS: u64 = 20_000;
    let stack = Stack::start("index-order").await?;
    let mysql = stack.mysql.sql.clone();
    let table = format!(
        "CREATE TABLE n (id INT PRIMARY KEY); {}; CREATE TABLE t ({columns});
         INSERT INTO t SELECT {first_value}, id FROM n; DROP TABLE n",
        fill("n", ROWS)
    );
    let mut rig = Rig::on(stack, &table, "snapshot.chunk_rows = 500").await?;
    let rows_read = async || {
        Ok::<_, anyhow::Error>(
            mysql
                .one::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'")
                .await?
                .1,
        )
    };
    let before = rows_read().await?;
    mysql.execute("SET GLOBAL max_join_size = 10000").await?;
    rig.restart().await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.t", &ROWS.to_string())
        .await?;
    let read = rows_read().await? - before;
    assert!(read < most_reads * ROWS, "MySQL read {read} rows");
    rig.verify().await?;
    mysql.execute("SET GLOBAL max_join_size = DEFAULT").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_waits_for_a_snapshot_goes_on_when_its_table_takes_a_name_with_a_policy()
-> Result<()> {
    let tables = format!("CREATE TABLE t {KEYED}; INSERT INTO t VALUES (1, 1)");
    let mut rig = Rig::start(&tables, "[[table]]\nmatch = 'd.soft'\nsoft_delete = true").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run(&format!(
        "{}; INSERT INTO t VALUES (2, 2); RENAME TABLE t TO soft",
        widen_by_request("t")
    ))
    .await?;
    rig.restart().await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, _lockstep_deleted", "soft", "1:0 2:0")
        .await?;
    rig.finish().await
}
