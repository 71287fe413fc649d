//! What a row costs, by its shape and by its path.

use anyhow::Result;

use super::{Figures, cpu_seconds, finish, seconds, start};
use crate::bench::DATABASE;
use crate::interop::peer::count_rows;
use crate::{Pipeline, Role, Stack};

pub const ORDERS: &[u8] = include_bytes!("../../../../bench/orders.sql");

/// Each with its usual number of rows.
pub const SHAPES: [(&str, &[u8], u64); 6] = [
    (
        "one-row transactions",
        include_bytes!("../../../../bench/one-row.sql"),
        10_000,
    ),
    (
        "300 columns",
        include_bytes!("../../../../bench/wide.sql"),
        4000,
    ),
    (
        "JSON and BLOB of 100 kB",
        include_bytes!("../../../../bench/large.sql"),
        200,
    ),
    (
        "GBK text",
        include_bytes!("../../../../bench/gbk.sql"),
        20_000,
    ),
    (
        "deletes",
        include_bytes!("../../../../bench/deletes.sql"),
        40_000,
    ),
    (
        "composite string keys with gaps",
        include_bytes!("../../../../bench/string-keys.sql"),
        30_000,
    ),
];

/// Runs the statements while capture is down, and starts it.
async fn backlog(stack: &Stack, script: &[u8], statements: &str) -> Result<Pipeline> {
    stack.mysql.run_script(script).await?;
    let mut pipeline = start(stack)?;
    pipeline.command(&["wait"]).await?;
    pipeline.service(Role::Capture).terminate().await?;
    stack.mysql.sql.execute(statements).await?;
    pipeline.service(Role::Capture).start().map(|()| pipeline)
}

pub async fn refresh(pipeline: &Pipeline) -> Result<String> {
    pipeline.command(&["resync", "bench.*"]).await?;
    pipeline.command(&["wait"]).await
}

pub async fn shape(stack: &Stack, script: &[u8], rows: u64) -> Result<Figures> {
    let mut pipeline = backlog(
        stack,
        script,
        &format!("CALL bench.fill({rows}); CALL bench.churn({rows})"),
    )
    .await?;
    let [.., idle] = cpu_seconds(&pipeline)?;
    pipeline.command(&["wait"]).await?;
    let [capture, _, writer] = cpu_seconds(&pipeline)?;
    let records = pipeline
        .metrics(Role::Capture)
        .await?
        .sum("lockstep_capture_rows_total", &[]) as f64;
    pipeline.wait_until_equal().await?;
    let [before, ..] = cpu_seconds(&pipeline)?;
    refresh(&pipeline).await?;
    let snapshot = cpu_seconds(&pipeline)?[0] - before;
    let figures = [
        ("capture, binlog", capture / records),
        (
            "capture, snapshot",
            snapshot / count_rows(stack, DATABASE).await? as f64,
        ),
        ("writer", (writer - idle) / records),
    ];
    finish(pipeline).await?;
    Ok(figures
        .map(|(name, seconds)| (name.into(), seconds * 1e6, "CPU-µs a row"))
        .into())
}

pub async fn paths(stack: &Stack, rows: u64) -> Result<Figures> {
    let mut pipeline = backlog(stack, ORDERS, &format!("CALL bench.fill({rows})")).await?;
    let mut figures = vec![(
        "MySQL to Doris, from a start",
        seconds(pipeline.command(&["wait"])).await?,
    )];
    figures.push(("verify", seconds(pipeline.command(&["verify"])).await?));
    figures.push(("refresh", seconds(refresh(&pipeline)).await?));
    pipeline.wait_until_equal().await?;
    stack.doris.sql.execute("DROP TABLE bench.orders").await?;
    figures.push(("replay", seconds(pipeline.command(&["replay"])).await?));
    pipeline.wait_until_equal().await?;
    stack
        .mysql
        .sql
        .execute("ALTER TABLE bench.orders MODIFY id BIGINT AUTO_INCREMENT")
        .await?;
    figures.push(("rebuild", seconds(pipeline.command(&["wait"])).await?));
    finish(pipeline).await?;
    Ok(figures
        .into_iter()
        .map(|(name, seconds)| (name.into(), seconds * 1e6 / rows as f64, "µs a row"))
        .collect())
}
