//! What capture keeps with a table through cut-overs and gaps, and what it follows outside the
//! filter.

use anyhow::{Result, ensure};
use lockstep_harness::{Role, Stack};

use crate::kafka::records::raw;
use crate::support::rig::Rig;

async fn run_stopped(rig: &mut Rig, statements: &str) -> Result<()> {
    rig.pipeline.terminate().await?;
    rig.stack
        .mysql
        .sql
        .execute(&format!("USE d; {statements}"))
        .await
}

async fn lose_checkpoint(rig: &mut Rig) -> Result<()> {
    rig.pipeline.terminate().await?;
    rig.stack
        .kafka
        .delete_topic(&format!("{}.checkpoint", rig.pipeline.name))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn masks_fail_closed_on_a_slip_and_after_a_gap() -> Result<()> {
    let masks = |table: &str, column: &str| {
        format!(
            "table = [{{ match = 'd.{table}', exclude_columns = 'card' }}, {{ match = 'd.calls', mask_columns = '{column}' }},
                      {{ match = 'd.plain', mask_columns = 'gone' }},
                      {{ match = 'd.later', mask_columns = 'pin', yet_to_come = true }}]"
        )
    };
    let tables = "CREATE TABLE calls (id INT PRIMARY KEY, phone TEXT); INSERT INTO calls VALUES (1, 'secret');
        CREATE TABLE cards (id INT PRIMARY KEY, card TEXT); INSERT INTO cards VALUES (1, 'secret');
        CREATE TABLE plain (id INT PRIMARY KEY, v INT, gone INT); INSERT INTO plain VALUES (1, 1, 1)";
    let mut rig = Rig::on(
        Stack::start("closed").await?,
        tables,
        &masks("cards", "phon"),
    )
    .await?;
    let checked = rig.pipeline.invoke(&["check"])?.expect(3).await?.out;
    assert!(
        checked.contains("\"phon\" is in no table") && !checked.contains("d.plain"),
        "{checked}"
    );
    rig.pipeline.parked_timeout = rig.pipeline.timeout;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.calls"]).await?;
    rig.run("INSERT INTO calls VALUES (2, 'secret'); ALTER TABLE plain DROP gone")
        .await?;
    rig.expect("id", "cards", "1").await?;

    run_stopped(
        &mut rig,
        "RENAME TABLE cards TO wallet; ALTER TABLE wallet RENAME COLUMN card TO pan",
    )
    .await?;
    rig.stack.mysql.purge_binlog().await?;
    rig.reconfigure(&masks("cards", "phone")).await?;
    rig.pipeline.wait_for_parked(&["d.wallet"]).await?;
    rig.expect("id, phone", "calls", "1:*** 2:***").await?;
    let status = rig
        .pipeline
        .wait_for_status("d.wallet", |table| table["state"] == "parked")
        .await?;
    assert!(
        status["detail"]
            .as_str()
            .is_some_and(|it| it.contains("d.cards") && it.contains("masks_reviewed"))
    );
    for command in [
        &["check"][..],
        &["plan"],
        &["wait", "--timeout", "1s", "d.wallet"],
    ] {
        let said = rig.pipeline.invoke(command)?.expect(3).await?.out;
        assert!(
            said.contains("it may be d.cards") && !said.contains("gone\" is in no"),
            "{said}"
        );
    }

    lose_checkpoint(&mut rig).await?;
    rig.restart().await?;
    rig.pipeline.wait_for_parked(&["d.wallet"]).await?;
    rig.run("INSERT INTO wallet VALUES (2, 'secret'); INSERT INTO plain VALUES (2, 2)")
        .await?;
    rig.expect("id", "plain", "1 2").await?;

    rig.reconfigure(&masks("wallet", "phone").replace("'card'", "'pan'"))
        .await?;
    rig.expect("id", "wallet", "1 2").await?;
    rig.run(
        "CREATE DATABASE x; RENAME TABLE wallet TO x.w; ALTER TABLE x.w RENAME COLUMN pan TO n",
    )
    .await?;
    rig.run("RENAME TABLE x.w TO purse; INSERT INTO purse VALUES (3, 'secret')")
        .await?;
    rig.expect("id", "purse", "1 2 3").await?;
    rig.pipeline.invoke(&["check"])?.expect(0).await?;

    rig.run(
        "SET sql_log_bin = 0; RENAME TABLE purse TO bag; SET sql_log_bin = 1; INSERT INTO bag VALUES (4, 'secret')",
    )
    .await?;
    rig.pipeline.wait_for_parked(&["d.bag"]).await?;
    for topic in rig.stack.kafka.topics_of(&rig.pipeline.name).await? {
        let records = raw(&rig.stack, &format!("{}.{topic}", rig.pipeline.name), 1)?;
        assert_eq!(
            records
                .iter()
                .find(|(_, _, value)| value.contains("secret")),
            None,
            "{topic}"
        );
    }
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn old_values_and_sizes_outlive_cut_overs() -> Result<()> {
    // InnoDB takes the pages of 16 KiB that a table has from here.
    let inflate = |table: &str| {
        format!(
            "UPDATE mysql.innodb_table_stats SET clustered_index_size = 20 << 16 WHERE table_name = '{table}';
             FLUSH TABLE {table}"
        )
    };
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, day DATE);
        INSERT INTO t VALUES (1, '2024-01-01'), (2, '2024-01-01'), (3, '2024-01-01')";
    let mut rig = Rig::start(
        tables,
        "mysql.exclude = 'd.x*'\ntable = [{ match = 'd.t', partition_by = 'day' }]",
    )
    .await?;
    rig.expect("id", "t", "1 2 3").await?;
    rig.run(
        "CREATE TABLE xn LIKE t; INSERT INTO xn SELECT * FROM t; RENAME TABLE t TO xo, xn TO t",
    )
    .await?;
    rig.expect("id", "t", "1 2 3").await?;
    let minimal = |change: &str| {
        format!("SET binlog_row_image = MINIMAL; {change}; SET binlog_row_image = FULL")
    };
    rig.run(&minimal(
        "UPDATE t SET day = '2024-05-05' WHERE id = 1; DELETE FROM t WHERE id = 2",
    ))
    .await?;
    rig.expect("id, day", "t", "1:2024-05-05 3:2024-01-01")
        .await?;

    for table in [
        "copied (id INT PRIMARY KEY)",
        "xbig (id INT PRIMARY KEY)",
        "xg (k CHAR(9) PRIMARY KEY)",
        "heap (v INT)",
    ] {
        rig.run(&format!("CREATE TABLE {table} STATS_AUTO_RECALC = 0"))
            .await?;
    }
    rig.run("CREATE TABLE swapped (id INT PRIMARY KEY); INSERT INTO heap VALUES (1)")
        .await?;
    rig.run(&["copied", "xbig", "xg", "heap"].map(inflate).join(";"))
        .await?;
    rig.run("CREATE TABLE _copied_gho LIKE copied").await?;
    rig.run("RENAME TABLE copied TO xc, _copied_gho TO copied")
        .await?;
    rig.run("RENAME TABLE swapped TO xs, xg TO swapped, xbig TO big")
        .await?;
    rig.run("SET binlog_format = STATEMENT; DELETE FROM heap")
        .await?;
    for table in ["copied", "swapped", "big", "heap"] {
        rig.expect_layout(table, &["BUCKETS 10"]).await?;
    }
    raw(&rig.stack, &format!("{}.d.big", rig.pipeline.name), 10)?;

    lose_checkpoint(&mut rig).await?;
    rig.restart().await?;
    rig.pipeline.wait_until_applied().await?;
    rig.run(&minimal("DELETE FROM t WHERE id = 3")).await?;
    rig.expect("id, day", "t", "1:2024-05-05").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn cascades_are_followed_through_tables_outside_the_filter() -> Result<()> {
    let child = |table: &str, parent: &str| {
        format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE CASCADE ON UPDATE CASCADE);
             INSERT INTO {table} SELECT id FROM {parent}"
        )
    };
    let tables = [
        "CREATE DATABASE x; CREATE DATABASE hidden; CREATE TABLE x.other (id INT PRIMARY KEY); INSERT INTO x.other VALUES (1)",
        "CREATE TABLE x.org (id INT PRIMARY KEY); INSERT INTO x.org VALUES (1), (2), (3), (4), (5)",
        &child("x.member", "x.org"),
        &child("cart", "x.member"),
        "CREATE USER reader; GRANT REPLICATION SLAVE, REPLICATION CLIENT, PROCESS ON *.* TO reader",
        "GRANT SELECT ON d.* TO reader; GRANT SELECT ON x.* TO reader",
    ];
    let mut rig = Rig::start(&tables.join(";"), "mysql.user = 'reader'").await?;
    rig.expect("id", "cart", "1 2 3 4 5").await?;
    rig.run("DELETE FROM x.other").await?;
    rig.pipeline.wait_until_applied().await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.run("DELETE FROM x.org WHERE id = 1").await?;
    rig.expect("id", "cart", "2 3 4 5").await?;

    run_stopped(
        &mut rig,
        "RENAME TABLE x.org TO x.firm; UPDATE x.firm SET id = 20 WHERE id = 2",
    )
    .await?;
    rig.restart().await?;
    rig.expect("id", "cart", "20 3 4 5").await?;

    rig.run(&[child("hidden.link", "x.firm"), child("tag", "hidden.link")].join(";"))
        .await?;
    rig.expect("id", "tag", "20 3 4 5").await?;
    rig.run("DELETE FROM x.firm WHERE id = 3").await?;
    rig.expect("id", "tag", "20 4 5").await?;
    rig.run("UPDATE x.firm SET id = 40 WHERE id = 4").await?;
    rig.expect("id", "tag", "20 40 5").await?;
    let checked = rig.pipeline.command(&["check"]).await?;
    assert!(
        checked
            .lines()
            .any(|line| line.starts_with("WARN") && line.contains("hidden.link ")),
        "{checked}"
    );
    let log = rig.pipeline.service(Role::Capture).log();
    ensure!(log.contains("its own foreign keys are unknown"), "{log}");
    rig.finish().await
}
