//! `lockstep verify`: compares MySQL with Doris, value by value.

mod cells;
mod repair;
mod rows;
mod scan;
mod sides;
mod spill;
mod summary;
mod table;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstep_binlog_capture::Source;
use lockstep_config::Config;
use lockstep_doris::Sql;
use lockstep_kafka::Sender;
use lockstep_telemetry::Coded;
use lockstep_wire::Code;

use self::repair::repair;
use self::sides::Sides;
use self::summary::{TableSummary, Verified};
use self::table::{Verdict, compare};
use super::table_selection::Tables;
use crate::view::View;
use crate::view::wait::Wait;

/// Compare MySQL with Doris, value by value.
///
/// Writes may go on. It names the keys and columns that differ, and shows no other values. Exits
/// with 3 if a table differs and was not repaired, or could not be compared.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    tables: Tables,
    /// Fix what differs, and compare again. Many differences, or other columns, cost a rebuild of
    /// the table.
    #[arg(long)]
    repair: bool,
    /// Read MySQL no faster than this.
    #[arg(long, value_name = "N")]
    max_rows_per_second: Option<NonZeroU32>,
    /// How many of a table's differing keys to name, at most 10,000.
    #[arg(long, value_name = "N", default_value_t = 20)]
    show: usize,
    /// The longest wait for the pipeline to catch up, or to carry out a repair.
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub async fn run(arguments: &Arguments, config: &Config) -> Result<Verified> {
    let (source, sql) = (
        Source::connect(config).await?,
        Arc::new(
            Sql::connect(&config.doris)
                .await
                .coded(Code::DorisUnusable)?,
        ),
    );
    let mut view = View::open(config).await?;
    let names = arguments.tables.among(
        source.tables().await?.iter().chain(view.captured()),
        "captured",
    )?;
    let mut wait = Wait::new(
        &mut view,
        |name| arguments.tables.contains(name),
        arguments.timeout,
    );
    wait.is_impatient = true;
    let behind = wait.until_loaded(Some(&source.present().await?)).await?;
    drop(wait);

    let sender = Sender::new(&view.cluster);
    let mut sides = Sides {
        config,
        source,
        sql,
        view,
        timeout: arguments.timeout,
        most_per_second: arguments.max_rows_per_second.map(Into::into),
        examples: arguments.show,
    };
    let mut compared = Vec::new();
    for name in names {
        let found = match behind.iter().find(|it| {
            it.table
                .as_ref()
                .is_none_or(|table| *table == name.to_string())
        }) {
            Some(behind) => Verdict::Unknown(behind.reason.clone()),
            None => compare(&mut sides, &name).await?,
        };
        compared.push((sides.view.seen(&name), name, found));
    }
    // Repairs come last, because one shard's can mend the others, whose differences would then go
    // unreported.
    let mut tables = Vec::new();
    for (seen, name, found) in compared {
        let mut repaired = None;
        if arguments.repair && found.is_difference() {
            repaired = Some(repair(&mut sides, &sender, &name, seen, &found).await?);
        }
        tables.extend(TableSummary::of(&name, found, repaired));
    }
    Ok(Verified { tables })
}
