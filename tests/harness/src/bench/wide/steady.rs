//! The delay under 1,000 changes a second, of which a tenth are cascades or have no key.
//!
//! Each kind of change goes through its table in order, so the first row that Doris still has
//! unchanged tells how many have arrived.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use serde_json::Value;

use super::delay::{Arrivals, delays, percentile};
use super::unlogged::SCHEMA;
use super::{Figures, finish, start};
use crate::{Pipeline, Stack};

const TICK: Duration = Duration::from_millis(10);
const INSERTS_A_TICK: u64 = 9;
const MEASURED_TICKS: u64 = 3000;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A change that has not arrived by then counts as infinitely late.
const PATIENCE: Duration = Duration::from_secs(180);
const KINDS: [&str; 3] = ["inserts", "cascades", "changes without a key"];

pub async fn measure(stack: &Stack, rows: u64) -> Result<Figures> {
    stack.mysql.run_script(SCHEMA).await?;
    stack
        .mysql
        .sql
        .execute(&format!("CALL bench.fill({rows})"))
        .await?;
    let pipeline = start(stack)?;
    pipeline.command(&["wait"]).await?;
    // A small table must have rows left to change while `verify` runs.
    let (ticks, is_over) = (MEASURED_TICKS.min(rows / 10), Cell::new(false));
    // The stand-in prepares itself for a column at the first query on it, which is not to be timed.
    watch(stack, rows, 0).await?;
    let observe = async {
        let seen = watch(stack, rows, ticks).await?;
        let snapshots = pipeline.repeat_snapshots().await?;
        let unjudged = tables_not_verified(&pipeline).await?;
        is_over.set(true);
        Ok((seen, snapshots, unjudged))
    };
    let (commits, ((arrivals, longest_look), snapshots, unjudged)) =
        tokio::try_join!(write(stack, rows, ticks, &is_over), observe)?;

    let mut figures = Figures::new();
    for (kind, (commits, arrivals)) in KINDS.iter().zip(commits.iter().zip(&arrivals)) {
        let delay = percentile(delays(commits, arrivals), 99);
        figures.push((format!("{kind}, 99th percentile"), delay, "ms"));
    }
    let (first, last) = (commits[0][0].1, commits[0][ticks as usize - 1].1);
    let rate = ((ticks - 1) * (INSERTS_A_TICK + 1)) as f64 / (last - first).as_secs_f64();
    figures.extend([
        (
            "of which a look at Doris, at most".into(),
            longest_look.as_secs_f64() * 1e3,
            "ms",
        ),
        ("changes that MySQL took".into(), rate, "a second"),
        ("snapshots".into(), snapshots as f64, ""),
        (
            "tables that verify does not call equal".into(),
            unjudged as f64,
            "",
        ),
    ]);
    finish(pipeline).await.map(|()| figures)
}

/// Writes until `is_over`, and gives each kind's commits of the first `measured` ticks.
async fn write(
    stack: &Stack,
    rows: u64,
    measured: u64,
    is_over: &Cell<bool>,
) -> Result<[Arrivals; 3]> {
    let mut mysql = stack.mysql.sql.connect().await?;
    let mut clock = tokio::time::interval(TICK);
    let mut commits = <[Arrivals; 3]>::default();
    let mut tick = 0;
    while !is_over.get() {
        clock.tick().await;
        let first = rows + tick * INSERTS_A_TICK;
        let items: Vec<_> = (first..first + INSERTS_A_TICK)
            .map(|id| format!("({id}, {}, MD5({id}))", rows + 1))
            .collect();
        mysql
            .query_drop(format!(
                "INSERT INTO bench.items VALUES {}",
                items.join(", ")
            ))
            .await?;
        let inserted = Instant::now();
        // The order that takes the new items must stay.
        let number = (tick / 2).min(rows - 1);
        let (kind, statement) = match tick % 4 {
            0 | 2 => (1, format!("DELETE FROM bench.orders WHERE id = {number}")),
            1 => (
                2,
                format!("UPDATE bench.events SET is_done = 1 WHERE n = {number}"),
            ),
            _ => (2, format!("DELETE FROM bench.events WHERE n = {number}")),
        };
        mysql.query_drop(statement).await?;
        tick += 1;
        if tick <= measured {
            commits[0].push((tick * INSERTS_A_TICK, inserted));
            commits[kind].push((number + 1, Instant::now()));
        }
    }
    mysql.disconnect().await?;
    Ok(commits)
}

/// Also gives the longest look, because each adds to the delays.
async fn watch(stack: &Stack, rows: u64, ticks: u64) -> Result<([Arrivals; 3], Duration)> {
    let wanted = [ticks * INSERTS_A_TICK, ticks.div_ceil(2), ticks / 2];
    let [_, orders, events] = wanted;
    let queries = [
        format!("SELECT COUNT(*) FROM bench.items WHERE id >= {rows}"),
        format!(
            "SELECT order_id FROM bench.items WHERE order_id < {orders} ORDER BY order_id LIMIT 1"
        ),
        format!("SELECT n FROM bench.events WHERE n < {events} AND is_done < 1 ORDER BY n LIMIT 1"),
    ];
    let started = Instant::now();
    let (mut arrivals, mut longest) = (<[Arrivals; 3]>::default(), Duration::ZERO);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let (asked, mut has_all) = (Instant::now(), true);
        for (kind, query) in queries.iter().enumerate() {
            let found = stack.doris.sql.query(query).await?.pop();
            let arrived = found.unwrap_or(wanted[kind]);
            arrivals[kind].push((arrived, Instant::now()));
            has_all &= arrived >= wanted[kind];
        }
        longest = longest.max(asked.elapsed());
        if has_all || started.elapsed() > PATIENCE {
            return Ok((arrivals, longest));
        }
    }
}

/// Counts and prints each table that is not called equal, because all of them are.
async fn tables_not_verified(pipeline: &Pipeline) -> Result<usize> {
    let verify = pipeline.invoke(&["verify", "--json", "--timeout", "60s"])?;
    let answer = verify.answer().await?;
    let report: Value = serde_json::from_str(&answer.out).context(answer.log)?;
    let tables = report["tables"]
        .as_array()
        .context("verify names no tables")?;
    let mut unjudged = 0;
    for table in tables.iter().filter(|it| it["result"] != "equal") {
        println!("verify says {table}");
        unjudged += 1;
    }
    Ok(unjudged)
}
