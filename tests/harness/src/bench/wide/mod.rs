//! `make bench-wide`: everything else that users call, at a usual size and at ten times that.

mod delay;
mod expressions;
mod rows;
mod steady;
mod tables;
mod unlogged;

use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;

use super::{TIMEOUT, start_stack};
use crate::{Doris, Pipeline, Release, Role, Stack};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Part {
    /// Kinds of rows and transactions.
    Shapes,
    /// End to end, refresh, rebuild, replay and verify.
    Paths,
    /// Many tables: starts, commands, a trickle and idling.
    Tables,
    /// A long schema history.
    Ddl,
    /// From MySQL's commit to Kafka and to Doris.
    Delay,
    /// Cascades and changes to tables without a key, one at a time and under a steady load.
    Unlogged,
    /// A filter and two computed columns, beside the plain table.
    Expressions,
}

/// What was timed, the figure, and its unit.
type Figures = Vec<(String, f64, &'static str)>;

pub async fn run(parts: &[Part], unlogged_rows: u64) -> Result<()> {
    let mut stack = start_stack("bench-wide", Release::default()).await?;
    println!("Doris is a stand-in, on the same cores. Each part ends with both sides compared.");
    for part in if parts.is_empty() {
        Part::value_variants()
    } else {
        parts
    } {
        match part {
            Part::Shapes => {
                for (name, script, rows) in rows::SHAPES {
                    at_two_sizes(&mut stack, name, rows, async |stack, rows| {
                        rows::shape(stack, script, rows).await
                    })
                    .await?;
                }
            }
            Part::Paths => at_two_sizes(&mut stack, "orders, rows", 100_000, rows::paths).await?,
            Part::Tables => at_two_sizes(&mut stack, "tables", 200, tables::many_tables).await?,
            Part::Ddl => {
                at_two_sizes(&mut stack, "DDL statements", 1000, tables::long_history).await?
            }
            Part::Delay => at_two_sizes(&mut stack, "rows a second", 1000, delay::measure).await?,
            Part::Expressions => {
                at_two_sizes(&mut stack, "orders, rows", 50_000, expressions::measure).await?
            }
            Part::Unlogged => {
                let rows = unlogged_rows;
                at_two_sizes(
                    &mut stack,
                    "one change, rows",
                    rows,
                    unlogged::single_changes,
                )
                .await?;
                let title = "1,000 changes a second, rows";
                at_sizes(&mut stack, title, [rows / 2, rows * 15], steady::measure).await?;
            }
        }
    }
    stack.finish()
}

async fn at_two_sizes(
    stack: &mut Stack,
    title: &str,
    size: u64,
    measure: impl AsyncFn(&Stack, u64) -> Result<Figures>,
) -> Result<()> {
    at_sizes(stack, title, [size, size * 10], measure).await
}

async fn at_sizes(
    stack: &mut Stack,
    title: &str,
    sizes: [u64; 2],
    measure: impl AsyncFn(&Stack, u64) -> Result<Figures>,
) -> Result<()> {
    let mut results = Vec::new();
    for size in sizes {
        stack.doris = Doris::stand_in(&[]).await?;
        results.push(measure(stack, size).await?);
        stack
            .mysql
            .sql
            .execute("DROP DATABASE bench; DROP DATABASE IF EXISTS bench_util")
            .await?;
    }
    println!("\n{title:<44}{:>10}{:>10}", sizes[0], sizes[1]);
    for ((name, usual, unit), (_, large, _)) in results[0].iter().zip(&results[1]) {
        println!("  {name:<42}{usual:>10.2}{large:>10.2}  {unit}");
    }
    Ok(())
}

fn start(stack: &Stack) -> Result<Pipeline> {
    start_with(stack, "")
}

/// With default settings but for these, under a name of its own.
fn start_with(stack: &Stack, settings: &str) -> Result<Pipeline> {
    let name = format!("wide-{}", fastrand::u32(..));
    let mut pipeline = stack
        .pipeline("bench")
        .name(&name)
        .default_load_interval()
        .toml(settings)
        .start(&Role::SEPARATE)?;
    pipeline.timeout = TIMEOUT;
    Ok(pipeline)
}

async fn finish(mut pipeline: Pipeline) -> Result<()> {
    pipeline.wait_until_equal().await?;
    pipeline.terminate().await?;
    pipeline
        .command(&["remove", "--pipeline", "--yes"])
        .await
        .map(drop)
}

/// Of capture, the applier and the writer.
fn cpu_seconds(pipeline: &Pipeline) -> Result<[f64; 3]> {
    let of = |index: usize| anyhow::Ok(pipeline.services[index].usage()?.cpu.as_secs_f64());
    Ok([of(0)?, of(1)?, of(2)?])
}

async fn seconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let started = Instant::now();
    work.await.map(|_| started.elapsed().as_secs_f64())
}
