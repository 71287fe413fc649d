//! Cascades, and updates and deletes without a key, cost their own rows and no snapshot.

use anyhow::{Result, ensure};
use lockstep_harness::{Pipeline, Role, Stack};
use serde_json::{Value, json};

use crate::kafka::records::raw;
use crate::support::rig::Rig;
use crate::support::traffic::during;

const SHOP: &str = "CREATE TABLE customers (id INT PRIMARY KEY);
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT, FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE items (o INT, line INT, PRIMARY KEY (o, line), FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE);
    CREATE TABLE tags (o INT, tag VARCHAR(9), FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE);
    INSERT INTO customers VALUES (1), (2); INSERT INTO orders VALUES (1, 1), (2, 2);
    INSERT INTO items VALUES (1, 1), (1, 2), (2, 1); INSERT INTO tags VALUES (1, 'a'), (2, 'b'), (2, 'b')";

async fn shop(settings: &str) -> Result<Rig> {
    let rig = Rig::start(SHOP, settings).await?;
    rig.pipeline.command(&["wait"]).await?;
    Ok(rig)
}

async fn run(stack: &Stack, statements: &str) -> Result<()> {
    stack
        .mysql
        .sql
        .execute(&format!("USE d; {statements}"))
        .await
}

/// Waits until Kafka has all that MySQL has, whatever the sink has loaded.
async fn until_published(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.wait_until_captured().await?;
    let has_nothing_pending = async |pipeline: &Pipeline| {
        let metrics = pipeline.metrics(Role::Capture).await?;
        let pending = metrics.value("lockstep_capture_snapshots_pending")?;
        ensure!(pending == 0, "{pending} tables are pending");
        Ok(())
    };
    pipeline.wait_until(has_nothing_pending).await
}

fn records(rig: &Rig, topic: &str) -> Result<Vec<(Value, Value)>> {
    let records = raw(&rig.stack, &format!("{}.{topic}", rig.pipeline.name), 1)?;
    let read = |(_, key, value): (_, String, String)| {
        Ok((serde_json::from_str(&key)?, serde_json::from_str(&value)?))
    };
    records.into_iter().map(read).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rows_are_on_their_topics_and_the_ddl_topic_gets_nothing() -> Result<()> {
    let mut rig = shop("").await?;
    let ddl_records = records(&rig, "ddl")?.len();
    for statement in [
        "UPDATE tags SET tag = 'c' WHERE o = 2 LIMIT 1",
        "UPDATE customers SET id = 3 WHERE id = 2",
        "DELETE FROM customers WHERE id = 1",
    ] {
        run(&rig.stack, statement).await?;
        rig.pipeline.command(&["wait"]).await?;
    }
    rig.verify().await?;
    assert_eq!(records(&rig, "ddl")?.len(), ddl_records);

    let summary =
        |(_, value): &(Value, Value)| json!([value["op"], value["before"], value["after"]]);
    let orders = records(&rig, "d.orders")?;
    assert_eq!(
        Vec::from_iter(orders[2..].iter().map(summary)),
        [
            json!(["r", null, {"id": 2, "customer": 3}]),
            json!(["d", {"id": 1, "customer": null}, null])
        ]
    );
    assert_eq!(records(&rig, "d.items")?.len(), 3 + 2);
    let tags = records(&rig, "d.tags")?;
    assert_eq!(
        Vec::from_iter(tags[3..].iter().map(summary)),
        [
            json!(["d", {"o": 2, "tag": "b"}, null]),
            json!(["c", null, {"o": 2, "tag": "c"}]),
            json!(["d", {"o": 1, "tag": "a"}, null])
        ]
    );
    assert_eq!((&tags[3].0, &tags[5].0), (&tags[2].0, &tags[0].0));
    assert_eq!(
        tags[3].1["lockstep"]["row_id"],
        tags[2].1["lockstep"]["sequence"]
    );
    assert_eq!(tags[3].1["source"]["snapshot"], "false");
    assert!(tags.is_sorted_by_key(|(_, value)| value["lockstep"]["sequence"].as_u64()));

    for table in ["orders", "items", "tags"] {
        rig.stack
            .doris
            .sql
            .execute(&format!("TRUNCATE TABLE d.{table}"))
            .await?;
    }
    rig.pipeline
        .command(&["replay", "d.orders", "d.items", "d.tags"])
        .await?;
    rig.expect("o, tag", "tags", "2:b 2:c").await?;
    rig.verify().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_wait_for_a_sink_through_a_crash_and_an_alter() -> Result<()> {
    let mut rig = shop("").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    // The new order takes the removed one's place in Doris before any sink has looked there.
    let changes = "DELETE FROM customers WHERE id = 1; INSERT INTO orders VALUES (1, 2); INSERT INTO items VALUES (1, 2);
        UPDATE tags SET tag = 'c' WHERE o = 2; DELETE FROM tags WHERE o = 2 LIMIT 1; INSERT INTO customers VALUES (9)";
    run(&rig.stack, changes).await?;
    rig.pipeline
        .wait_for_doris("SELECT id FROM d.customers WHERE id = 9", "9")
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT customer FROM d.orders WHERE id = 1", "2")
        .await?;
    let behind = rig
        .pipeline
        .invoke(&["wait", "--timeout", "1s", "d.items"])?;
    behind.expect(3).await?;

    rig.pipeline.service(Role::Capture).restart()?;
    run(
        &rig.stack,
        "ALTER TABLE tags ADD n INT DEFAULT 7 FIRST, RENAME COLUMN tag TO label",
    )
    .await?;
    rig.pipeline.wait_until_ready(Role::Capture).await?;
    rig.pipeline.service(Role::Applier).start()?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("o, line", "items", "1:2 2:1").await?;
    rig.expect("n, o, label", "tags", "7:2:c").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_no_writer_has_loaded_are_found_too() -> Result<()> {
    let mut rig = shop("").await?;
    rig.pipeline.service(Role::Writer).terminate().await?;
    let changes = "INSERT INTO orders VALUES (3, 1); INSERT INTO tags VALUES (3, 'c'), (2, 'd');
        DELETE FROM tags WHERE tag = 'd'; DELETE FROM customers WHERE id = 1";
    run(&rig.stack, changes).await?;
    until_published(&mut rig.pipeline).await?;
    let deletes = records(&rig, "d.tags")?
        .iter()
        .filter(|(_, it)| it["op"] == "d")
        .count();
    assert_eq!(deletes, 3);

    rig.pipeline.service(Role::Writer).start()?;
    rig.expect("o, tag", "tags", "2:b 2:b").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chain_that_breaks_while_it_is_followed_costs_a_snapshot() -> Result<()> {
    let mut rig = shop("").await?;
    rig.pipeline.service(Role::Applier).terminate().await?;
    run(
        &rig.stack,
        "DELETE FROM customers WHERE id = 1; ALTER TABLE items DROP FOREIGN KEY items_ibfk_1",
    )
    .await?;
    rig.pipeline
        .wait_until(async |pipeline: &Pipeline| {
            ensure!(
                pipeline.repeat_snapshots().await? == 1,
                "no snapshot has begun"
            );
            Ok(())
        })
        .await?;
    run(
        &rig.stack,
        "SET foreign_key_checks = 0; TRUNCATE orders; SET foreign_key_checks = 1",
    )
    .await?;
    rig.pipeline.service(Role::Applier).start()?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("o, line", "items", "2:1").await?;
    rig.expect("o, tag", "tags", "2:b 2:b").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_come_and_go_while_a_cascade_is_followed_leave_nothing_behind() -> Result<()> {
    let tables = "CREATE TABLE p (id INT PRIMARY KEY);
        CREATE TABLE kids (p INT, v CHAR(1), FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
        CREATE TABLE m (p INT, n INT, PRIMARY KEY (p, n), FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE g (id INT PRIMARY KEY, p INT, n INT, FOREIGN KEY (p, n) REFERENCES m (p, n) ON DELETE CASCADE ON UPDATE CASCADE);
        INSERT INTO p VALUES (1), (2), (9); INSERT INTO kids VALUES (1, 'x'), (9, 'a');
        INSERT INTO m VALUES (2, 1), (9, 1); INSERT INTO g VALUES (1, 9, 1)";
    let mut rig = Rig::start(tables, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    // A logged delete must not take the equal row that the cascade has removed.
    let equal_row =
        "UPDATE kids SET v = 'b' WHERE p = 9; DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (1);
        INSERT INTO kids VALUES (1, 'x'); DELETE FROM kids WHERE p = 1";
    // The row (3, 1) of `m` is never published, but its child is.
    let passing_key = "UPDATE p SET id = 3 WHERE id = 2; INSERT INTO g VALUES (7, 3, 1); DELETE FROM p WHERE id = 3";
    run(
        &rig.stack,
        &format!("BEGIN; {equal_row}; {passing_key}; COMMIT"),
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("p, v", "kids", "9:b").await?;
    rig.expect("id", "g", "1").await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_sink_a_snapshot_tells_the_change() -> Result<()> {
    let stack = Stack::start("no-sink").await?;
    stack
        .mysql
        .sql
        .execute(&format!("CREATE DATABASE d; USE d; {SHOP}"))
        .await?;
    let mut pipeline = stack.pipeline("d").start(&[Role::Capture])?;
    until_published(&mut pipeline).await?;
    run(&stack, "DELETE FROM customers WHERE id = 1").await?;
    until_published(&mut pipeline).await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 3);
    pipeline.terminate().await?;
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_that_lacks_a_dead_letters_row_does_not_answer_for_its_children() -> Result<()> {
    let mut rig = shop("[[table]]\nmatch = 'd.orders'\ndead_letters = true").await?;
    let changes = "ALTER TABLE orders ADD note LONGTEXT; INSERT INTO orders VALUES (3, 1, REPEAT('x', 11000000));
        INSERT INTO items VALUES (3, 1)";
    rig.run(changes).await?;
    rig.expect("o, line", "items", "1:1 1:2 2:1 3:1").await?;
    rig.run("DELETE FROM customers WHERE id = 1").await?;
    rig.expect("o, line", "items", "2:1").await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_gives_a_verdict_under_steady_changes_and_still_finds_a_difference() -> Result<()> {
    let rig = shop("").await?;
    let round = |round| {
        let (new, old) = (round + 10, round + 7);
        format!("USE d; INSERT INTO customers VALUES ({new}); INSERT INTO orders VALUES ({new}, {new}); INSERT INTO items VALUES ({new}, 1);
            INSERT INTO tags VALUES ({new}, 'x'); UPDATE tags SET tag = '{round}' WHERE o = 1; DELETE FROM customers WHERE id = {old}")
    };
    let work = async {
        rig.verify().await?;
        rig.stack
            .doris
            .sql
            .execute("DELETE FROM d.tags WHERE tag = 'b'")
            .await?;
        let answer = rig
            .pipeline
            .invoke(&["verify", "d.tags"])?
            .expect(3)
            .await?;
        ensure!(answer.out.contains("2 missing"), "{}", answer.out);
        Ok(())
    };
    during(&rig.stack.mysql.sql, round, work).await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_to_which_an_update_cascades_a_null_arrive() -> Result<()> {
    let tables = "CREATE TABLE p (id INT PRIMARY KEY, zone INT, code VARCHAR(9), UNIQUE (id, zone), UNIQUE (code));
        CREATE TABLE keyless (p INT, zone INT, FOREIGN KEY (p, zone) REFERENCES p (id, zone) ON UPDATE CASCADE);
        CREATE TABLE keyed (p INT PRIMARY KEY, zone INT, FOREIGN KEY (p, zone) REFERENCES p (id, zone) ON UPDATE CASCADE);
        CREATE TABLE coded (code VARCHAR(9), v INT, FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
        INSERT INTO p VALUES (1, 1, 'a'), (2, 2, 'b'); INSERT INTO keyed VALUES (1, 1), (2, 2);
        INSERT INTO keyless VALUES (1, 1), (1, 1), (2, 2), (3, NULL);
        INSERT INTO coded VALUES ('A', 1), ('b', 2), (NULL, 3)";
    let mut rig = Rig::start(tables, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("UPDATE p SET id = 3, zone = NULL, code = NULL WHERE id = 1")
        .await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.expect("p", "keyless", "2 3 3 3").await?;
    rig.expect("p", "keyed", "2 3").await?;
    rig.expect("v", "coded", "1 2 3").await?;
    rig.verify().await?;
    assert_eq!(rig.pipeline.repeat_snapshots().await?, 0);
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cascade_that_no_lookup_can_follow_is_not_lost() -> Result<()> {
    let tables = "SET sql_mode = ''; CREATE TABLE p (id INT PRIMARY KEY, day DATE UNIQUE, code CHAR(3) UNIQUE);
        CREATE TABLE dated (day DATE PRIMARY KEY, FOREIGN KEY (day) REFERENCES p (day) ON UPDATE CASCADE);
        CREATE TABLE coded (code VARCHAR(3) PRIMARY KEY, FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE);
        CREATE TABLE m (k ENUM('a', 'b') PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
        CREATE TABLE g (k ENUM('a', 'b') PRIMARY KEY, FOREIGN KEY (k) REFERENCES m (k) ON DELETE CASCADE);
        INSERT INTO p VALUES (1, '2020-00-00', 'USD'), (2, NULL, NULL); INSERT INTO dated VALUES ('2020-00-00');
        INSERT INTO coded VALUES ('USD'); INSERT INTO m VALUES ('a', 1), ('b', 2); INSERT INTO g VALUES ('a'), ('b')";
    let mut rig = Rig::start(tables, "").await?;
    rig.pipeline.command(&["wait"]).await?;
    rig.run("SET sql_mode = ''; UPDATE p SET day = '2021-00-00' WHERE id = 1")
        .await?;
    rig.expect("day", "dated", "2021-00-00").await?;
    rig.run("UPDATE p SET code = 'EU' WHERE id = 1").await?;
    rig.expect("code", "coded", "EU ").await?;

    // The link to `g` breaks while the cascade waits in `m`.
    rig.pipeline.service(Role::Applier).terminate().await?;
    rig.run("DELETE FROM p WHERE id = 2; ALTER TABLE g MODIFY k ENUM('a', 'b', 'c') NOT NULL")
        .await?;
    rig.pipeline.service(Role::Applier).start()?;
    rig.expect("k", "g", "a").await?;
    rig.finish().await
}
