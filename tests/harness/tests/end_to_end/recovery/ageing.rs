//! A sink's state, and what a start reads, do not grow with the pipeline's age.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use lockstep_harness::{Pipeline, Role, Stack};
use serde_json::json;

use crate::kafka::later_requests::produce_times;
use crate::kafka::records::raw;
use crate::support::rig::Rig;

const DROPPED_TABLES: usize = 30;
/// They leave a stretch of the DDL topic that is long enough to seek over.
const TRUNCATES: usize = 400;

async fn run(stack: &Stack, statements: &str) -> Result<()> {
    let sql = &stack.mysql.sql;
    sql.execute(&format!("USE d; {statements}")).await
}

/// The keys that compaction would leave on the state topic.
fn state_keys(stack: &Stack, pipeline: &Pipeline) -> Result<Vec<String>> {
    let records = raw(stack, &format!("{}.state-doris", pipeline.name), 1)?;
    let mut latest = BTreeMap::from_iter(records.into_iter().map(|(_, key, value)| (key, value)));
    latest.retain(|_, value| !value.is_empty());
    Ok(latest.into_keys().collect())
}

/// How many DDL records the applier read at its latest start.
fn records_read(pipeline: &mut Pipeline) -> Result<usize> {
    let log = pipeline.service(Role::Applier).log();
    let (before, _) = log
        .rsplit_once(" of the DDL topic's")
        .context("the applier has not said")?;
    Ok(before.rsplit(' ').next().unwrap_or_default().parse()?)
}

#[tokio::test(flavor = "multi_thread")]
async fn dropped_tables_and_old_versions_are_forgotten_and_never_come_back() -> Result<()> {
    let stack = Stack::start("ageing").await?;
    let tables = "CREATE DATABASE d; USE d; CREATE TABLE busy (id INT PRIMARY KEY);
        INSERT INTO busy VALUES (1); CREATE TABLE quiet LIKE busy; CREATE TABLE kept LIKE busy;
        INSERT INTO kept VALUES (1)";
    stack.mysql.sql.execute(tables).await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("[[table]]\nmatch = 'd.kept'\nkeep_on = ['drop_table']")
        .start(&Role::SEPARATE)?;
    pipeline.timeout *= 3;
    pipeline.wait_until_equal().await?;
    run(&stack, "ALTER TABLE quiet ADD n INT; DROP TABLE kept").await?;

    let scratch = "CREATE TABLE scratch (id INT PRIMARY KEY); INSERT INTO scratch VALUES (1);";
    let history = format!("{scratch} DROP TABLE scratch;").repeat(DROPPED_TABLES);
    run(&stack, &history).await?;
    run(&stack, &scratch.replace("(1)", "(2)")).await?;
    run(&stack, &"TRUNCATE busy;".repeat(TRUNCATES)).await?;
    pipeline.command(&["wait", "--timeout", "4m"]).await?;

    // The first start forgets whatever has become obsolete since the last pass.
    for _ in 0..2 {
        pipeline.service(Role::Applier).restart()?;
        run(&stack, "TRUNCATE busy; INSERT INTO busy VALUES (3)").await?;
        pipeline.command(&["wait"]).await?;
    }
    let read = records_read(&mut pipeline)?;
    assert!(read < 130, "the applier has read {read} DDL records");
    let keys = state_keys(&stack, &pipeline)?;
    let tables = keys.iter().filter(|key| !key.contains(' ')).count();
    // Beside the three that MySQL has, one is kept, and one tells where the rows of `scratch` begin.
    assert!(tables == 5 && keys.len() < 45, "{keys:?}");

    // The writer reads the topic of `scratch` from its start, and meets the forgotten tables' rows.
    pipeline.service(Role::Writer).terminate().await?;
    stack.kafka.forget_offsets(&pipeline.name).await?;
    pipeline.service(Role::Writer).start()?;
    run(&stack, "INSERT INTO scratch VALUES (4)").await?;
    pipeline.command(&["wait"]).await?;
    let scratch_rows = "SELECT id FROM d.scratch ORDER BY id";
    assert_eq!(stack.doris.sql.query::<i32>(scratch_rows).await?, [2, 4]);

    stack.doris.sql.execute("TRUNCATE TABLE d.scratch").await?;
    pipeline.command(&["replay", "d.scratch"]).await?;
    assert_eq!(stack.doris.sql.query::<i32>(scratch_rows).await?, [2, 4]);
    pipeline
        .wait_for_doris("SELECT id FROM d.kept", "1")
        .await?;
    let quiet = pipeline
        .wait_for_status("d.quiet", |table| table["state"] == "streaming")
        .await?;
    assert_eq!(
        quiet["latest_ddl"]["statement"],
        "ALTER TABLE quiet ADD n INT"
    );
    pipeline.command(&["verify"]).await?;
    pipeline.wait_until_applied().await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn old_requests_are_not_read_again_while_a_pause_among_them_stands() -> Result<()> {
    let mut rig = Rig::start(
        "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u LIKE t",
        "",
    )
    .await?;
    rig.pipeline.command(&["wait"]).await?;
    let claims = async |rig: &Rig| {
        let claim = json!({"format": 1, "kind": "claim", "role": "old", "process": "old"});
        produce_times(rig, "requests", "", &claim, 1000).await
    };
    claims(&rig).await?;
    rig.pipeline.command(&["pause", "d.*"]).await?;
    claims(&rig).await?;
    rig.pipeline.command(&["resume", "d.u"]).await?;
    claims(&rig).await?;
    rig.restart().await?;
    rig.run("INSERT INTO u VALUES (1)").await?;
    rig.pipeline.command(&["wait", "d.u"]).await?;

    rig.restart().await?;
    let log = rig.pipeline.service(Role::Applier).log();
    let (before, _) = log.rsplit_once(" requests").context("no count")?;
    let read: usize = before.rsplit(' ').next().unwrap_or_default().parse()?;
    assert!(read < 210, "the applier has read {read} requests");
    rig.run("INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)")
        .await?;
    rig.pipeline.command(&["wait", "d.u"]).await?;
    rig.pipeline
        .wait_for_status("d.t", |table| table["state"] == "paused")
        .await?;
    let rows: u64 = rig.stack.doris.sql.one("SELECT COUNT(*) FROM d.t").await?;
    assert_eq!(rows, 0);
    rig.pipeline.command(&["resume", "d.t"]).await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}
