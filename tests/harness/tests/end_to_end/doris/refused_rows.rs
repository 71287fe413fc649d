//! A row that Doris refuses holds up no later change of its table, and nothing of any other table.

use std::time::Duration;

use anyhow::Result;
use lockstep_harness::Role;
use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::kafka::records;
use crate::support::reader::fill;
use crate::support::rig::Rig;

const KEYED: &str = "(id INT PRIMARY KEY, v LONGTEXT)";
const TOO_LONG: &str = "REPEAT('x', 1100000)";
const SNAPSHOTS: &str = "lockstep_capture_snapshots_total";

/// Each table gets a good row and a refused one.
async fn park(tables: &[&str], settings: &str) -> Result<Rig> {
    let for_each = |sql: &str| {
        tables
            .iter()
            .map(|table| sql.replace('@', table))
            .collect::<Vec<_>>()
            .join(";")
    };
    let mut rig = Rig::start(
        &for_each(&format!(
            "CREATE TABLE @ {KEYED}; INSERT INTO @ VALUES (1, 'a')"
        )),
        settings,
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run(&for_each(&format!("INSERT INTO @ VALUES (2, {TOO_LONG})")))
        .await?;
    let names: Vec<_> = tables.iter().map(|table| format!("d.{table}")).collect();
    rig.pipeline
        .wait_for_parked(&names.iter().map(String::as_str).collect::<Vec<_>>())
        .await?;
    Ok(rig)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_correction_counts_whatever_ddl_came_before_it() -> Result<()> {
    let mut rig = park(&["moved", "rekeyed", "narrowed", "still_bad"], "").await?;
    rig.run(
        "RENAME TABLE moved TO renamed; UPDATE renamed SET v = 'b' WHERE id = 2;
         ALTER TABLE rekeyed RENAME COLUMN id TO number; UPDATE rekeyed SET v = 'b' WHERE number = 2;
         ALTER TABLE narrowed DROP v; ALTER TABLE still_bad ADD n INT DEFAULT 7",
    )
    .await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM d.renamed WHERE id = 2", "b")
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM d.rekeyed WHERE number = 2", "b")
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.narrowed", "2")
        .await?;

    // The row is not forgotten: it parks its table again, behind the ALTER.
    rig.pipeline
        .wait_for_doris("SELECT n FROM d.still_bad", "7")
        .await?;
    rig.pipeline.wait_for_parked(&["d.still_bad"]).await?;
    rig.pipeline
        .invoke(&["wait", "--timeout", "1s", "d.still_bad"])?
        .expect(3)
        .await?;
    rig.run("UPDATE still_bad SET v = 'b' WHERE id = 2").await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncate_or_a_delete_frees_a_table_that_keeps_data() -> Result<()> {
    let settings = "[[table]]\nmatch = 'd.kept'\nkeep_on = ['truncate']
        [[table]]\nmatch = 'd.emptied'\nkeep_on = ['drop_column']
        [[table]]\nmatch = 'd.soft'\nsoft_delete = true";
    let mut rig = park(&["kept", "emptied", "soft"], settings).await?;
    rig.run(
        "TRUNCATE kept; INSERT INTO kept VALUES (3, 'c'); TRUNCATE emptied; INSERT INTO emptied VALUES (3, 'c');
         DELETE FROM soft WHERE id = 2; INSERT INTO soft VALUES (3, 'c')",
    )
    .await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("id, v", "kept", "1:a 3:c").await?;
    rig.expect("id, v", "emptied", "3:c").await?;
    rig.expect("id, v, _lockstep_deleted", "soft", "1:a:0 3:c:0")
        .await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_without_a_key_resume_and_hold_nothing_meanwhile() -> Result<()> {
    let keyless = |table: &str| {
        let rows = fill(table, 3000);
        format!(
            "CREATE TABLE {table} (id INT, v LONGTEXT); INSERT INTO {table} VALUES (0, {TOO_LONG}); {rows}"
        )
    };
    let tables = format!(
        "CREATE TABLE ok (id INT PRIMARY KEY, v INT); {}; {}",
        keyless("a"),
        keyless("b")
    );
    let mut rig = Rig::start(
        &tables,
        "snapshot = { connections = 2, chunk_rows = 200, max_backlog = '64 KiB' }",
    )
    .await?;
    rig.pipeline.wait_for_parked(&["d.a", "d.b"]).await?;
    rig.run("ALTER TABLE ok MODIFY id BIGINT AUTO_INCREMENT; INSERT INTO ok VALUES (2, 2)")
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM d.ok", "2")
        .await?;
    let mysql = rig.stack.mysql.sql.clone();
    let no_transaction = "SELECT 1 FROM information_schema.innodb_trx HAVING COUNT(*) = 0";
    rig.pipeline
        .wait_until(async |_| mysql.one::<u8>(no_transaction).await)
        .await?;

    rig.run("DELETE FROM a WHERE id = 0; UPDATE b SET v = 'short' WHERE id = 0")
        .await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_that_met_a_bad_row_is_repeated_only_after_a_change() -> Result<()> {
    let table = |name: &str| {
        format!("CREATE TABLE {name} (v CHAR(1) CHARSET ucs2); INSERT INTO {name} VALUES (x'D800')")
    };
    let mut rig = Rig::start(&[table("idle"), table("corrected")].join(";"), "").await?;
    rig.pipeline
        .wait_for_parked(&["d.idle", "d.corrected"])
        .await?;
    // Two scans of one table span more than the pause after which the other's would be repeated.
    for (scans, change) in [
        (
            2,
            "INSERT INTO corrected VALUES ('a'); DELETE FROM corrected WHERE v = 'a'",
        ),
        (3, "UPDATE corrected SET v = 'b'"),
    ] {
        rig.run(change).await?;
        rig.pipeline
            .wait_for_metric(Role::Capture, SNAPSHOTS, &[("table", "d.corrected")], scans)
            .await?;
    }
    rig.pipeline
        .wait_for_doris("SELECT v FROM d.corrected", "b")
        .await?;
    assert_eq!(
        rig.pipeline
            .metrics(Role::Capture)
            .await?
            .sum(SNAPSHOTS, &[("table", "d.idle")]),
        1
    );
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_each_snapshot_brings_is_stored_in_one_dead_letter() -> Result<()> {
    let table = format!("CREATE TABLE t {KEYED}; INSERT INTO t VALUES (1, {TOO_LONG})");
    let mut rig = Rig::start(&table, "[[table]]\nmatch = 'd.t'\ndead_letters = true").await?;
    for letters in 1..=3 {
        rig.pipeline
            .wait_for_metric(Role::Writer, "lockstep_dead_letters_total", &[], letters)
            .await?;
        if letters < 3 {
            rig.pipeline.command(&["resync", "d.t"]).await?;
        }
    }
    let letters = records::raw(
        &rig.stack,
        &format!("{}.dead-letters", rig.pipeline.name),
        1,
    )?;
    let has_row: Vec<_> = letters
        .iter()
        .map(|(.., letter)| letter.len() > 1_000_000)
        .collect();
    assert_eq!(has_row, [true, false, false]);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resync_passes_an_unreadable_record_on_the_topic_of_a_former_name() -> Result<()> {
    let mut rig = Rig::start(&format!("CREATE TABLE t {KEYED}"), "").await?;
    rig.pipeline.command(&["wait"]).await?;
    let producer: FutureProducer = ClientConfig::new()
        .set("bootstrap.servers", rig.stack.kafka.brokers())
        .create()?;
    let topic = format!("{}.d.t", rig.pipeline.name);
    let junk = FutureRecord::to(&topic).key("k").payload("junk");
    producer
        .send(junk, Duration::from_secs(60))
        .await
        .map_err(|(error, _)| error)?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    rig.run("INSERT INTO t VALUES (1, 'a'); RENAME TABLE t TO u")
        .await?;
    rig.pipeline.command(&["resync", "d.u"]).await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_row_that_is_deleted_is_marked_as_doris_last_had_it() -> Result<()> {
    let mut rig = park(&["t"], "[[table]]\nmatch = 'd.t'\nsoft_delete = true").await?;
    rig.run(&format!(
        "UPDATE t SET v = {TOO_LONG} WHERE id = 1; DELETE FROM t; INSERT INTO t VALUES (3, 'c')"
    ))
    .await?;
    rig.pipeline.wait_for_parked(&[]).await?;
    rig.expect("id, v, _lockstep_deleted", "t", "1:a:1 3:c:0")
        .await?;
    rig.finish().await
}
