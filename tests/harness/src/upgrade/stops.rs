//! Takes the released build to each point at which it is stopped, and checks that it was really
//! there.

use anyhow::{Context, Result, bail, ensure};

use super::shop::Shop;
use super::snapshots::{Due, Snapshots};
use super::{Part, records};
use crate::{Pipeline, Role, wait_for};

/// It has both kept and marked rows.
const ARCHIVE: &str = "shaped.archive";
const REBUILT: [&str; 10] = [
    ARCHIVE,
    "shaped.masked",
    "shaped.orders_0",
    "shaped.orders_1",
    "shaped.soft",
    "shaped.kept_rows",
    "shaped.kept_partition",
    "shaped.dated",
    "shaped.named",
    "shaped.adopted",
];
/// Doris loses their rows first, so only a replay that goes on to its end makes them equal.
const EMPTIED: [&str; 5] = [
    "shop.kinds",
    "shop.log",
    "shaped.masked",
    "shaped.soft",
    "shaped.dated",
];
const ALSO_REPLAYED: [&str; 4] = [
    ARCHIVE,
    "shaped.kept_rows",
    "shaped.orders_0",
    "shaped.adopted",
];

/// No process runs afterwards. Gives the tables that the last statements left in need of a
/// snapshot.
pub async fn run_until(shop: &mut Shop, part: Part) -> Result<Due> {
    let mut due = Due::default();
    if part == Part::Snapshot {
        inside_the_first_snapshot(shop).await?;
    } else {
        shop.start()?;
        shop.wait_until_loaded().await?;
        run_history(shop).await?;
    }
    match part {
        Part::Drained => shop.pipeline.terminate().await?,
        Part::Rebuilds => due = inside_rebuilds(shop, &REBUILT).await?,
        Part::KeptRebuild => due = inside_rebuilds(shop, &[ARCHIVE]).await?,
        Part::KeptCopy => between_copies(shop).await?,
        Part::Replay => inside_replays(shop).await?,
        Part::Snapshot | Part::Upstream => {}
    }
    shop.pipeline.services.clear();
    Ok(due)
}

pub async fn run_history(shop: &mut Shop) -> Result<()> {
    shop.run(include_str!("../../../upgrade/history.sql"))
        .await?;
    shop.wait_until_loaded().await?;
    shop.leave_work_waiting().await
}

/// Starts the process with a failpoint, and waits until that has killed it.
pub async fn kill_at(pipeline: &mut Pipeline, role: Role, place: &str, passage: u32) -> Result<()> {
    let fired_before = pipeline.service(role).fired(place);
    pipeline
        .service(role)
        .restart_armed(&format!("{place}:{passage}:kill"))
        .await?;
    let timeout = pipeline.timeout;
    let has_fired = async || Ok((pipeline.service(role).fired(place) > fired_before).then_some(()));
    wait_for(&format!("failpoint {place}"), timeout, has_fired)
        .await
        .map_err(|error| pipeline.with_logs(error))?;
    pipeline.service(role).wait_for_exit().await.map(drop)
}

async fn inside_the_first_snapshot(shop: &mut Shop) -> Result<()> {
    shop.start()?;
    // Each life reads a little more, until some tables are whole.
    shop.pipeline.service(Role::Capture).kill();
    for _ in 0..20 {
        kill_at(&mut shop.pipeline, Role::Capture, "inside-snapshot", 3).await?;
        let snapshots = Snapshots::read(&shop.stack, &shop.pipeline)?;
        if snapshots.whole_tables(&Due::default()).len() >= 3 {
            ensure!(!snapshots.open_tables().is_empty(), "no snapshot is open");
            let loaded = "lockstep_writer_rows_loaded_total";
            return shop
                .pipeline
                .wait_for_metric(Role::Writer, loaded, &[], 1)
                .await
                .map(drop);
        }
    }
    bail!("the snapshots make no progress")
}

/// Stops the appliers first, so that the caller decides when the rebuilds begin. The second sink
/// stays behind.
async fn widen_keys(shop: &mut Shop, tables: &[&str]) -> Result<()> {
    for applier in shop
        .pipeline
        .services
        .iter_mut()
        .filter(|service| service.role == Role::Applier)
    {
        applier.terminate().await?;
    }
    for table in tables {
        shop.run(&format!("ALTER TABLE {table} MODIFY id INT"))
            .await?;
    }
    shop.pipeline.wait_until_captured().await
}

async fn inside_rebuilds(shop: &mut Shop, tables: &[&str]) -> Result<Due> {
    let due = Snapshots::read(&shop.stack, &shop.pipeline)?.due_from_now(tables);
    widen_keys(shop, tables).await?;
    shop.pipeline.service(Role::Capture).terminate().await?;
    shop.pipeline.service(Role::Applier).start()?;
    // Shards take turns, so the second does not ask yet.
    let asking = tables
        .iter()
        .filter(|&&table| table != "shaped.orders_1")
        .count();
    records::wait_for(
        &shop.stack,
        &mut shop.pipeline,
        "requests",
        "\"kind\":\"rebuild\"",
        asking,
    )
    .await?;

    kill_at(&mut shop.pipeline, Role::Capture, "inside-snapshot", 1).await?;
    let snapshots = Snapshots::read(&shop.stack, &shop.pipeline)?;
    ensure!(
        snapshots.open_tables().contains(ARCHIVE),
        "only {:?} are being read",
        snapshots.open_tables()
    );
    let doris = &shop.stack.doris.sql;
    let has_rows_in_a_shadow = async |_: &Pipeline| {
        for table in doris.query::<String>("SHOW TABLES FROM shaped").await? {
            if table.contains("shadow")
                && doris
                    .one::<u32>(&format!("SELECT COUNT(*) FROM shaped.`{table}`"))
                    .await?
                    > 0
            {
                return Ok(());
            }
        }
        bail!("no shadow table has rows")
    };
    shop.pipeline.wait_until(has_rows_in_a_shadow).await?;
    Ok(due)
}

/// The snapshot has ended by then, so the table must not be read again.
async fn between_copies(shop: &mut Shop) -> Result<()> {
    widen_keys(shop, &[ARCHIVE]).await?;
    kill_at(&mut shop.pipeline, Role::Applier, "after-step-Copy", 1).await
}

async fn inside_replays(shop: &mut Shop) -> Result<()> {
    shop.pipeline.service(Role::Applier).terminate().await?;
    for table in EMPTIED {
        shop.stack
            .doris
            .sql
            .execute(&format!("TRUNCATE TABLE {table}"))
            .await?;
    }
    let tables = [&EMPTIED[..], &ALSO_REPLAYED].concat();
    // The command would wait for the replays' end. It is killed when it is dropped.
    let mut replay = shop.pipeline.invoke(&[&["replay"], &tables[..]].concat())?;
    let _asking = replay
        .command
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()?;
    records::wait_for(
        &shop.stack,
        &mut shop.pipeline,
        "requests",
        "\"kind\":\"replay\"",
        tables.len(),
    )
    .await?;
    kill_at(&mut shop.pipeline, Role::Applier, "after-replay-load", 6).await?;

    let mut stages = std::collections::HashMap::new();
    for record in records::read(&shop.stack, &shop.pipeline, "state-doris")? {
        stages.insert(
            record.key.clone().context("a state record has no key")?,
            record.json()?["replay"]["stage"].take(),
        );
    }
    ensure!(
        stages.values().any(|stage| stage.get("rows").is_some()),
        "no replay is under way"
    );
    Ok(())
}
