//! Runs a new sink's applier and writer in this process, until it has caught up.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lockstep_config::{Config, Name};
use lockstep_ddl_applier::{Route, Seed, seed};
use lockstep_kafka::Sender;
use lockstep_telemetry::metrics::WRITER_ROWS;
use lockstep_wire::{Fence, PASSING_SINK, Sequence, TableId, short_hash};

use super::{Arguments, Candidate, Ending, Replayed, TableReplay};
use crate::host::{Host, Service};
use crate::remove::remove_sink;
use crate::view::View;
use crate::wait::Wait;

pub(super) async fn fill(
    arguments: &Arguments,
    config: &Config,
    view: View,
    candidates: Vec<Candidate>,
) -> Result<Replayed> {
    let config = &sink_config(arguments, config)?;
    let sink = config.doris.sink.to_string();
    let is_running = view
        .reports()
        .any(|report| report.sink == sink && report.services.iter().any(|name| name != lockstep_binlog_capture::NAME));
    ensure!(arguments.keep_as.is_none() || !is_running, "sink {sink} is running; give --keep-as a new name");

    let (sender, mut ended, mut chosen) = (Sender::new(&view.cluster), Vec::new(), HashMap::new());
    for Candidate { name, table, route } in candidates {
        if let Err(reason) = &route {
            ended.push(arguments.fall_back(&sender, &name, reason.clone()).await?);
        }
        chosen
            .extend(table.filter(|_| route.is_ok() || arguments.or_snapshot).map(|table| (table, (name, route.ok()))));
    }
    if chosen.is_empty() {
        return Ok(Replayed { tables: ended, sink: None });
    }
    seed(config, &view.cluster, seeds(&view, &chosen, arguments.since_ms())).await?;

    let mut view = View::open(config).await?;
    // A snapshot that was just asked for must be waited for too.
    let present = view
        .checkpoint
        .head
        .as_ref()
        .map(|head| head.position.clone())
        .filter(|_| !ended.is_empty() && arguments.or_snapshot);
    let mut wait = Wait::new(&mut view, |name| chosen.values().any(|(wanted, _)| wanted == name), Duration::MAX);
    wait.is_impatient = true;
    let behind =
        Host::new(&[Service::DdlApplier, Service::RowWriter]).run(config, wait.until_loaded(present.as_ref())).await?;
    let behind = behind.context("the replay was stopped; run the same command to go on")?;
    drop(wait);

    let mut reasons: HashMap<_, _> = behind.into_iter().map(|behind| (behind.table, behind.reason)).collect();
    let is_whole = reasons.is_empty();
    for (name, route) in chosen.values() {
        let table = name.to_string();
        let replayed = || Ending::Replayed { rows: WRITER_ROWS.with_label_values(&[&table]).get(), left_out: 0 };
        let stopped = reasons.remove(&Some(table.clone())).map(|reason| Ending::Stopped { reason });
        ended.extend(
            stopped
                .or_else(|| route.is_some().then(replayed))
                .map(|result| TableReplay { table: table.clone(), result }),
        );
    }
    ended.sort_by(|a, b| a.table.cmp(&b.table));
    if is_whole
        && arguments.keep_as.is_none()
        && let Err(error) = remove_sink(&view.cluster, &sink).await
    {
        tracing::warn!("the state of sink {sink} is no longer needed: {error:#}");
    }
    Ok(Replayed { tables: ended, sink: arguments.keep_as.as_ref().map(|_| sink) })
}

/// The same command gives the same sink, so that it goes on where it was stopped.
fn sink_config(arguments: &Arguments, config: &Config) -> Result<Config> {
    let mut config = config.clone();
    if let Some(database) = &arguments.database {
        config.doris.database.clone_from(database);
        config.check_database().context("fix --database")?;
    }
    let patterns: Vec<_> = arguments.tables.patterns.iter().map(ToString::to_string).collect();
    let since = arguments.since.as_ref().map(|since| &since.as_typed);
    let command = format!("{:?}", (&config.doris.query_address, &config.doris.database, patterns, since));
    let passing = Name::try_from(format!("{PASSING_SINK}{:012x}", short_hash(&command))).map_err(anyhow::Error::msg)?;
    config.doris.sink = arguments.keep_as.clone().unwrap_or(passing);
    Ok(config)
}

fn seeds<T>(view: &View, chosen: &HashMap<TableId, (T, Option<Route>)>, since_ms: Option<i64>) -> Vec<Seed> {
    let seed = |(&table, history): (&TableId, &crate::view::TableHistory)| {
        let name = history.name.clone();
        let Some((_, route)) = chosen.get(&table) else {
            return Some(Seed { table, name, since: Sequence::NEVER, offsets: None });
        };
        let (route, since_ms) = route.as_ref().zip(since_ms)?;
        let offsets = route.spans.first().map(|span| Fence { topic: span.topic.clone(), offsets: span.next.clone() });
        Some(Seed { table, name, since: Sequence::at(since_ms as u64), offsets })
    };
    view.history.tables.iter().filter_map(seed).collect()
}
