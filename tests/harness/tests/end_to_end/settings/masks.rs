//! Columns that are excluded, masked or hashed.

use anyhow::Result;
use lockstep_harness::{Doris, Stack};

use crate::kafka::records::raw;
use crate::support::rig::Rig;

const PEOPLE: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, card VARCHAR(20), phone BIGINT, mail VARCHAR(20), v INT);
    INSERT INTO t VALUES (1, 'secret card', 5550001234, 'secret@a', 1), (2, NULL, NULL, NULL, 2)";

fn settings(key: &str) -> String {
    format!(
        "mysql.hash_key = '{key}'
         table = [{{ match = 'd.t', exclude_columns = 'CARD', mask_columns = 'phone', hash_columns = 'mail' }}]"
    )
}

fn assert_nothing_leaked(rig: &Rig, topics: &[&str]) -> Result<()> {
    for topic in topics {
        let records = raw(&rig.stack, &format!("{}.{topic}", rig.pipeline.name), 1)?;
        let leaked = records
            .iter()
            .find(|(_, _, value)| value.contains("secret") || value.contains("555000"));
        assert!(
            !records.is_empty() && leaked.is_none(),
            "{topic}: {leaked:?}"
        );
    }
    Ok(())
}

async fn conceal(row_image: &str) -> Result<()> {
    let stack = Stack::start_with(
        "masks",
        &[&format!("--binlog-row-image={row_image}")],
        Doris::stand_in(&[]).await?,
    )
    .await?;
    let mut rig = Rig::on(stack, PEOPLE, &settings("key")).await?;
    rig.restart().await?;
    rig.expect("id, phone", "t", "1:*** 2:NULL").await?;
    let hash: String = rig
        .stack
        .doris
        .sql
        .one("SELECT mail FROM d.t WHERE id = 1")
        .await?;
    assert!(
        hash.len() == 64
            && rig
                .stack
                .doris
                .sql
                .execute("SELECT card FROM d.t")
                .await
                .is_err()
    );

    rig.run(
        "UPDATE t SET v = 3 WHERE id = 1; ALTER TABLE t CHANGE card c TEXT, RENAME COLUMN phone TO p, RENAME COLUMN mail TO m;
         UPDATE t SET c = 'secret', p = 5550009, m = 'secret@a' WHERE id = 2; RENAME TABLE t TO u",
    )
    .await?;
    rig.restart().await?;
    rig.run(
        "INSERT INTO u VALUES (3, 'secret', 5550008, 'secret@a', 4); DELETE FROM u WHERE id = 1",
    )
    .await?;
    // A copy inside Doris is followed by a rebuild.
    rig.run("ALTER TABLE u MODIFY id BIGINT; ALTER TABLE u MODIFY id INT AUTO_INCREMENT")
        .await?;
    rig.expect(
        "id, p, m, v",
        "u",
        &format!("2:***:{hash}:2 3:***:{hash}:4"),
    )
    .await?;
    rig.verify().await?;
    assert_nothing_leaked(&rig, &["d.t", "d.u", "ddl"])?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn values_never_reach_kafka_whatever_is_renamed() -> Result<()> {
    tokio::try_join!(conceal("FULL"), conceal("MINIMAL")).map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_mask_scrubs_doris_and_its_removal_brings_the_values_back() -> Result<()> {
    let mut rig = Rig::start(PEOPLE, "").await?;
    rig.expect("card, phone", "t", "NULL:NULL secret card:5550001234")
        .await?;
    let mut hashes = Vec::new();
    for key in ["one", "two"] {
        let planned = rig
            .stack
            .pipeline("d")
            .toml(&settings(key))
            .start(&[])?
            .invoke(&["plan"])?
            .json(0)
            .await?;
        assert_eq!(planned["tables"][0]["action"], "rebuild");
        rig.restart().await?;
        rig.expect("phone", "t", "*** NULL").await?;
        rig.verify().await?;
        hashes.push(
            rig.stack
                .doris
                .sql
                .one::<String>("SELECT mail FROM d.t WHERE id = 1")
                .await?,
        );
    }
    assert!(
        hashes[0] != hashes[1]
            && rig
                .stack
                .doris
                .sql
                .execute("SELECT card FROM d.t")
                .await
                .is_err()
    );
    assert_eq!(rig.tables().await?, ["t"]);
    rig.reconfigure("").await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_concealed_key_parks_its_table() -> Result<()> {
    let tables = "CREATE TABLE t (mail VARCHAR(20) PRIMARY KEY); INSERT INTO t VALUES ('secret@a')";
    let mut rig = Rig::start(
        tables,
        "mysql.hash_key = 'key'\ntable = [{ match = 'd.t', hash_columns = 'mail' }]",
    )
    .await?;
    rig.pipeline.wait_for_parked(&["d.t"]).await?;
    rig.run("INSERT INTO t VALUES ('secret@b'); ALTER TABLE t DROP PRIMARY KEY, ADD id INT AUTO_INCREMENT PRIMARY KEY")
        .await?;
    rig.expect("id", "t", "1 2").await?;
    assert_nothing_leaked(&rig, &["d.t", "ddl"])?;
    rig.finish().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renamed_column_stays_concealed_in_copies_and_when_the_setting_follows() -> Result<()> {
    let excluding = |column| {
        format!(
            "mysql.exclude = 'd.n*'\ntable = [{{ match = 'd.t', exclude_columns = '{column}' }}]"
        )
    };
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, a TEXT); INSERT INTO t VALUES (1, 'secret')";
    let mut rig = Rig::start(tables, &excluding("a")).await?;
    rig.run("ALTER TABLE t RENAME COLUMN a TO b").await?;
    for copy in ["_t_new", "next"] {
        rig.run(&format!(
            "CREATE TABLE {copy} (id INT PRIMARY KEY, b TEXT); INSERT INTO {copy} SELECT * FROM t"
        ))
        .await?;
        rig.run(&format!(
            "RENAME TABLE t TO now_old, {copy} TO t; DROP TABLE now_old"
        ))
        .await?;
        rig.verify().await?;
    }
    rig.pipeline.terminate().await?;
    let backlog = "INSERT INTO d.t VALUES (2, 'secret'); ALTER TABLE d.t RENAME COLUMN b TO c";
    rig.stack.mysql.sql.execute(backlog).await?;
    rig.reconfigure(&excluding("c")).await?;
    rig.expect("id", "t", "1 2").await?;
    assert_nothing_leaked(&rig, &["d.t", "d._t_new"])?;
    rig.finish().await
}
