//! Snapshots wait for a sink only where it has rows to load.

use std::time::Instant;

use anyhow::Result;
use lockstep_harness::{Pipeline, Role};

use crate::support::reader::fill;
use crate::support::rig::{Rig, UNLOGGED};

async fn refreshes(pipeline: &Pipeline, table: &str) -> Result<u64> {
    let labels = [("table", table), ("cause", "unlogged")];
    Ok(pipeline
        .metrics(Role::Capture)
        .await?
        .sum("lockstep_capture_snapshots_total", &labels))
}

/// The second of two refreshes begins only when every sink that matters has loaded the first.
async fn refresh_twice(rig: &mut Rig, table: &str) -> Result<()> {
    for value in ["1", "2"] {
        rig.run(&format!("{UNLOGGED}; UPDATE {table} SET v = {value}"))
            .await?;
        rig.pipeline
            .wait_for_doris(&format!("SELECT v FROM d.{table}"), value)
            .await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_holds_up_only_the_tables_that_it_follows() -> Result<()> {
    let tables = format!(
        "CREATE TABLE chosen (v INT); INSERT INTO chosen VALUES (0); CREATE TABLE other AS SELECT * FROM chosen;
         CREATE TABLE large (id INT PRIMARY KEY); {}",
        fill("large", 600)
    );
    let settings = "snapshot = { chunk_rows = 200, max_backlog = '32 KiB', refresh_percent = 100 }";
    let mut rig = Rig::start(&tables, settings).await?;
    rig.pipeline.wait_until_equal().await?;
    rig.pipeline
        .command(&[
            "replay",
            "d.chosen",
            "--since",
            "0s",
            "--database",
            "copy",
            "--keep-as",
            "copy",
        ])
        .await?;

    // A new capture lists the sinks at once, and has counted nothing for this one.
    rig.pipeline.service(Role::Capture).terminate().await?;
    rig.pipeline.service(Role::Capture).start()?;
    refresh_twice(&mut rig, "other").await?;
    rig.pipeline.command(&["resync", "d.large"]).await?;
    rig.pipeline
        .wait_for_metric(
            Role::Capture,
            "lockstep_capture_rows_total",
            &[("table", "d.large")],
            600,
        )
        .await?;

    // The sink follows these two, although it has never heard of one, and its services have yet to
    // start.
    let since = Instant::now();
    rig.run("CREATE TABLE later (v INT); INSERT INTO later VALUES (0)")
        .await?;
    rig.run(&format!(
        "{UNLOGGED}; UPDATE chosen SET v = 1; UPDATE later SET v = 1"
    ))
    .await?;
    rig.expect("v", "chosen", "1").await?;
    rig.expect("v", "later", "1").await?;
    rig.run(&format!(
        "{UNLOGGED}; UPDATE chosen SET v = 2; UPDATE later SET v = 2"
    ))
    .await?;
    refresh_twice(&mut rig, "other").await?;
    let (chosen, later) = (
        refreshes(&rig.pipeline, "d.chosen").await?,
        refreshes(&rig.pipeline, "d.later").await?,
    );
    // After 15 seconds the sink has stalled, and is no longer waited for.
    assert!(
        (chosen, later) == (1, 1) || since.elapsed().as_secs() >= 15,
        "{chosen} and {later} refreshes"
    );

    for role in [Role::Applier, Role::Writer] {
        rig.pipeline
            .add(role)?
            .env("LOCKSTEP__DORIS__SINK", "copy")
            .env("LOCKSTEP__DORIS__DATABASE", "copy")
            .start()?;
    }
    rig.pipeline
        .wait_for_doris("SELECT v FROM copy.chosen", "2")
        .await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM copy.later", "2")
        .await?;

    // The left-out table's topic now has the rows of one that the sink follows.
    rig.run("DROP TABLE other; CREATE TABLE other (v INT); INSERT INTO other VALUES (0)")
        .await?;
    refresh_twice(&mut rig, "other").await?;
    rig.pipeline
        .wait_for_doris("SELECT v FROM copy.other", "2")
        .await?;
    rig.pipeline.wait_until_equal().await?;
    rig.finish().await
}
