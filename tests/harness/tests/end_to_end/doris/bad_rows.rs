//! Rows that Doris or Kafka cannot hold, and records that are no rows.

use std::time::Duration;

use anyhow::Result;
use lockstep_harness::{Pipeline, Role, Stack};
use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};

/// A row of `long` is too large for Doris, one of `large` for Kafka, and `odd` gets bytes that are
/// not text.
const TABLES: &str = "
    CREATE DATABASE d; USE d; CREATE TABLE `long` (id INT PRIMARY KEY, body LONGTEXT); CREATE TABLE large LIKE `long`;
    CREATE TABLE junk LIKE `long`; CREATE TABLE other LIKE `long`;
    CREATE TABLE odd (body VARCHAR(9) CHARSET ucs2, id INT PRIMARY KEY)";
const BAD_ROWS: &str = "
    USE d; INSERT INTO `long` WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 50)
      SELECT i, REPEAT('private', IF(i IN (21, 42), 160000, 1)) FROM s;
    INSERT INTO large VALUES (1, 'a'), (2, REPEAT('private', 400000)), (3, 'c');
    INSERT INTO odd VALUES (x'D800', 7), ('fine', 8)";

async fn start(overlay: &str) -> Result<(Stack, Pipeline)> {
    let stack = Stack::start("bad-rows").await?;
    stack.mysql.sql.execute(TABLES).await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("kafka.max_message_size = '2 MiB'")
        .toml(overlay)
        .start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    let producer: FutureProducer = ClientConfig::new()
        .set("bootstrap.servers", stack.kafka.brokers())
        .create()?;
    let topic = format!("{}.d.junk", pipeline.name);
    let junk = FutureRecord::to(&topic).key("k").payload("{\"after\":");
    producer
        .send(junk, Duration::from_secs(60))
        .await
        .map_err(|(error, _)| error)?;
    stack
        .mysql
        .sql
        .execute(&format!(
            "{BAD_ROWS}; INSERT INTO junk VALUES (1, 'behind')"
        ))
        .await?;
    Ok((stack, pipeline))
}

fn assert_names_the_rows(log: &str) {
    for words in [
        r#"column "body" of the row with key (21) has about"#,
        r#"the row with key {"id":2}: column "body" has 2800002 bytes"#,
        r#"the row with key {"id":7}: column "body" holds bytes that are not text"#,
        "d.junk partition 0 offset",
    ] {
        assert!(log.contains(words), "{words:?} is not in:\n{log}");
    }
    assert!(!log.contains("private"), "the log has a row's value");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_parks_its_own_table_until_the_cause_is_gone() -> Result<()> {
    let (stack, mut pipeline) = start("").await?;
    pipeline
        .wait_for_parked(&["d.long", "d.large", "d.odd", "d.junk"])
        .await?;
    assert_names_the_rows(&pipeline.service(Role::Run).log());
    stack
        .mysql
        .sql
        .execute("INSERT INTO d.other VALUES (1, 'flows')")
        .await?;
    pipeline
        .wait_for_doris("SELECT body FROM d.other", "flows")
        .await?;

    let corrections =
        "USE d; UPDATE `long` SET body = 'short' WHERE id = 21; DELETE FROM `long` WHERE id = 42;
        UPDATE large SET body = 'short' WHERE id = 2; UPDATE odd SET body = 'text' WHERE id = 7";
    stack.mysql.sql.execute(corrections).await?;
    pipeline.wait_for_parked(&["d.junk"]).await?;
    pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.`long`", "49")
        .await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 0);

    pipeline.command(&["resync", "d.junk"]).await?;
    pipeline.wait_for_parked(&[]).await?;
    pipeline.wait_until_equal().await?;
    pipeline.terminate().await?;
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncate_frees_a_table_of_its_bad_row() -> Result<()> {
    let (stack, mut pipeline) = start("").await?;
    pipeline
        .wait_for_parked(&["d.long", "d.large", "d.odd", "d.junk"])
        .await?;
    let truncates = "USE d; TRUNCATE `long`; TRUNCATE large; TRUNCATE odd; TRUNCATE junk;
        INSERT INTO odd VALUES ('next', 9)";
    stack.mysql.sql.execute(truncates).await?;
    pipeline.wait_for_parked(&[]).await?;
    pipeline.wait_until_equal().await?;
    pipeline.terminate().await?;
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn dead_letters_let_the_tables_go_on_and_can_be_redriven() -> Result<()> {
    let (stack, mut pipeline) = start("[[table]]\nmatch = '*.*'\ndead_letters = true").await?;
    for (table, rows) in [
        ("`long`", "48"),
        ("large", "2"),
        ("odd", "1"),
        ("junk", "1"),
    ] {
        pipeline
            .wait_for_doris(&format!("SELECT COUNT(*) FROM d.{table}"), rows)
            .await?;
    }
    pipeline
        .wait_for_metric(Role::Run, "lockstep_dead_letters_total", &[], 5)
        .await?;
    let log = pipeline.service(Role::Run).log();
    assert_names_the_rows(&log);
    assert!(!log.contains("parked"), "{log}");

    // Corrections that the binlog does not have, so that only a redrive brings them.
    let corrections =
        "USE d; SET sql_log_bin = 0; UPDATE `long` SET body = 'short' WHERE id IN (21, 42);
        UPDATE large SET body = 'short' WHERE id = 2; UPDATE odd SET body = 'text' WHERE id = 7";
    stack.mysql.sql.execute(corrections).await?;
    assert_eq!(
        pipeline.command(&["redrive", "d.long"]).await?,
        "d.long: the rows of 2 dead letters will be read again.\n"
    );
    pipeline
        .wait_for_doris("SELECT COUNT(*) FROM d.`long`", "50")
        .await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    assert_eq!(pipeline.command(&["redrive"]).await?.lines().count(), 3);
    pipeline.wait_until_equal().await?;
    assert_eq!(
        pipeline.command(&["redrive"]).await?,
        "There are no new dead letters.\n"
    );
    pipeline.terminate().await?;
    stack.finish()
}
