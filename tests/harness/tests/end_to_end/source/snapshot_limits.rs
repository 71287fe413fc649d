//! Snapshots keep to their limits, let the binlog pass, and resume.

use std::time::Instant;

use anyhow::Result;
use lockstep_harness::{Pipeline, Role, Stack};

use crate::support::rig::Rig;

const ROWS: u64 = 20_000;
const CAPTURED: &str = "lockstep_capture_rows_total";

fn filled(table: &str, columns: &str, rows: u64) -> String {
    format!(
        "CREATE TABLE shop.{table} ({columns}); SET cte_max_recursion_depth = {rows};
         INSERT INTO shop.{table}
           WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < {rows}) SELECT i, 0 FROM s;"
    )
}

async fn snapshot_rows(pipeline: &Pipeline, table: &str) -> Result<u64> {
    Ok(pipeline
        .metrics(Role::Capture)
        .await?
        .sum(CAPTURED, &[("op", "r"), ("table", table)]))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_keeps_its_rate_and_resumes_at_its_chunk() -> Result<()> {
    const RATE: u64 = 200;
    let stack = Stack::start("snapshot-rate").await?;
    let mysql = &stack.mysql.sql;
    mysql
        .execute(&format!(
            "CREATE DATABASE shop; {}",
            filled("t", "id INT PRIMARY KEY, n INT", ROWS)
        ))
        .await?;
    let started = Instant::now();
    let limits = format!("snapshot = {{ chunk_rows = 500, max_rows_per_second = {RATE} }}");
    let mut pipeline = stack
        .pipeline("shop")
        .toml(&limits)
        .start(&Role::SEPARATE)?;
    let loaded = pipeline
        .wait_for_metric(
            Role::Writer,
            "lockstep_writer_rows_loaded_total",
            &[],
            3 * RATE,
        )
        .await?;

    mysql
        .execute(&format!("UPDATE shop.t SET n = 7 WHERE id = {ROWS}"))
        .await?;
    pipeline
        .wait_for_doris(&format!("SELECT n FROM shop.t WHERE id = {ROWS}"), "7")
        .await?;
    let read = snapshot_rows(&pipeline, "shop.t").await?;
    assert!(
        read <= RATE * (started.elapsed().as_secs() + 2),
        "{read} rows in {:?}",
        started.elapsed()
    );
    assert!(read < ROWS, "the update waited for the snapshot");

    pipeline.service(Role::Capture).kill();
    mysql
        .execute("DELETE FROM shop.t WHERE id % 1000 = 1")
        .await?;
    pipeline
        .service(Role::Capture)
        .env("LOCKSTEP__SNAPSHOT__MAX_ROWS_PER_SECOND", "1000000")
        .start()?;
    pipeline.wait_until_equal().await?;
    let rest = snapshot_rows(&pipeline, "shop.t").await?;
    assert!(
        rest > 0 && rest <= ROWS - loaded,
        "{rest} rows were read after the first {loaded}"
    );
    assert_eq!(
        pipeline
            .metrics(Role::Capture)
            .await?
            .sum("lockstep_capture_snapshots_total", &[]),
        0
    );
    drop(pipeline);
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn snapshots_wait_for_the_sink_while_the_binlog_flows() -> Result<()> {
    let stack = Stack::start("snapshot-backlog").await?;
    let mysql = &stack.mysql.sql;
    // MySQL refuses any connection beyond the two readers and the two others that capture may hold.
    let setup = [
        "CREATE DATABASE shop; CREATE USER few WITH MAX_USER_CONNECTIONS 4; GRANT ALL ON *.* TO few;".into(),
        filled("keyed", "id INT PRIMARY KEY, n INT", ROWS),
        filled("keyless", "id INT, n INT", ROWS),
        (1..=4).map(|number| filled(&format!("small{number}"), "id INT PRIMARY KEY, n INT", 500)).collect(),
    ];
    mysql.execute(&setup.concat()).await?;
    let limits = "mysql.user = 'few'\nsnapshot = { connections = 2, chunk_rows = 200, max_backlog = '1 MiB' }";
    let mut pipeline = stack
        .pipeline("shop")
        .toml(limits)
        .start(&[Role::Applier])?;
    pipeline.wait_until_ready(Role::Applier).await?;
    pipeline.add(Role::Capture)?.start()?;

    // A scan must not hold its transaction open while it waits for a sink, so it goes to its end.
    let scanned = [("op", "r"), ("table", "shop.keyless")];
    pipeline
        .wait_for_metric(Role::Capture, CAPTURED, &scanned, ROWS)
        .await?;

    // Until a round trip through the binlog passes with no snapshot row.
    let (mut inserts, mut before) = (0, None);
    loop {
        mysql.execute("INSERT INTO shop.keyless VALUES (1, 0); UPDATE shop.keyed SET n = n + 1 WHERE id = 9").await?;
        inserts += 1;
        pipeline.wait_until_captured().await?;
        let read = pipeline
            .metrics(Role::Capture)
            .await?
            .sum(CAPTURED, &[("op", "r")])
            - ROWS;
        if before.replace(read) == Some(read) && inserts >= 10 {
            assert!(read < ROWS / 2, "{read} rows were published with no writer");
            break;
        }
    }
    let streamed = [("op", "c"), ("table", "shop.keyless")];
    assert_eq!(
        pipeline
            .metrics(Role::Capture)
            .await?
            .sum(CAPTURED, &streamed),
        inserts
    );

    pipeline.add(Role::Writer)?.start()?;
    pipeline.wait_until_equal().await?;
    mysql
        .execute("INSERT INTO shop.keyless VALUES (1, 0), (1, 0)")
        .await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(snapshot_rows(&pipeline, "shop.keyless").await?, ROWS);
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    let log = pipeline.service(Role::Capture).log();
    assert!(!log.contains(" WARN "), "{log}");
    drop(pipeline);
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn chunks_of_one_row_miss_none_whatever_a_keys_prefix_cuts_off() -> Result<()> {
    let values = [
        "'a'",
        "'ab\\tx'",
        "'Ac'",
        "'ad  z'",
        "'ßßßß'",
        "'zz'",
        "'ö😀😀😀'",
        "'chx'",
        "''",
        "'c  h'",
    ];
    let rows = values.map(|value| format!("({value}, 1)")).join(", ");
    let keys = [
        ("VARCHAR(9) COLLATE utf8mb4_general_ci", "a(2)"),
        ("VARCHAR(9) COLLATE utf8mb4_cs_0900_ai_ci", "a(2) DESC"),
        ("CHAR(9) CHARSET utf16", "b DESC, a(3)"),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "a(2), b"),
        ("BINARY(20)", "a(2)"),
    ];
    let mut tables = String::from("SET NAMES utf8mb4");
    for (number, (kind, key)) in keys.iter().enumerate() {
        tables += &format!(
            "; CREATE TABLE t{number} (a {kind}, b INT, PRIMARY KEY ({key}));
             INSERT INTO t{number} VALUES {rows}"
        );
    }
    let mut rig = Rig::start(&tables, "snapshot.chunk_rows = 1").await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}
