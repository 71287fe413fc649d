//! `lockstep replay`: loads tables from Kafka again.

mod live;
mod new_sink;

use std::str::FromStr;

use anyhow::Result;
use lockstep_config::{Config, Moment, Name};
use lockstep_ddl_applier::{Lineages, Route, route};
use lockstep_kafka::{Follower, Sender};
use lockstep_table::TableName;
use lockstep_wire::{DdlRecord, Request, TableId, unix_millis};
use serde::Serialize;

use crate::output::{Outcome, counted, lines};
use crate::tables::Tables;
use crate::view::View;

/// Load tables from Kafka again, without reading MySQL.
///
/// The running applier does the work while rows and DDL go on, and creates a table that Doris has lost. It goes on if
/// this command is stopped. With --new-sink or --database, this process fills other tables instead; if it is stopped,
/// run it again. Exits with 3 if a table could not be replayed whole.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    tables: Tables,
    /// Only rows published since then: a time such as 2027-01-31T08:00:00Z, or an age such as 2h.
    #[arg(long, value_name = "TIME")]
    since: Option<Since>,
    /// Read a table from MySQL if Kafka no longer holds enough of it. Every sink gets that snapshot.
    #[arg(long)]
    or_snapshot: bool,
    /// Fill new tables in the configuration's Doris, which may be another cluster.
    #[arg(long)]
    new_sink: bool,
    /// Fill new tables in this database, where {database} stands for MySQL's.
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Keep the new sink under this doris.sink, for an applier and writers to carry on.
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Name::try_from(name.to_owned()))]
    keep_as: Option<Name>,
}

#[derive(Clone)]
struct Since {
    unix_millis: i64,
    as_typed: String,
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unix_millis = match humantime::parse_duration(text) {
            Ok(age) => u128::from(unix_millis()).saturating_sub(age.as_millis()) as i64,
            Err(_) => {
                text.parse::<Moment>().map_err(|fix| format!("{fix}, or an age like 2h"))?.0.as_millisecond().max(0)
            }
        };
        Ok(Self { unix_millis, as_typed: text.into() })
    }
}

#[derive(Serialize)]
pub struct Replayed {
    tables: Vec<TableReplay>,
    /// The new sink, if it is kept.
    sink: Option<String>,
}

#[derive(Serialize)]
struct TableReplay {
    table: String,
    #[serde(flatten)]
    result: Ending,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Ending {
    Replayed {
        rows: u64,
        left_out: u64,
    },
    /// A snapshot, TRUNCATE or DROP took the replay's place.
    Superseded,
    SnapshotAsked {
        reason: String,
    },
    NeedsSnapshot {
        reason: String,
    },
    Stopped {
        reason: String,
    },
}

/// A chosen table, and its rows in Kafka or why they are not enough.
struct Candidate {
    name: TableName,
    table: Option<TableId>,
    route: Result<Route, String>,
}

pub async fn run(arguments: &Arguments, config: &Config) -> Result<Replayed> {
    let mut view = View::open(config).await?;
    let candidates = candidates(&view, arguments).await?;
    if arguments.new_sink || arguments.database.is_some() || arguments.keep_as.is_some() {
        return new_sink::fill(arguments, config, view, candidates).await;
    }
    Ok(Replayed { tables: live::replay(arguments, &mut view, candidates).await?, sink: None })
}

async fn candidates(view: &View, arguments: &Arguments) -> Result<Vec<Candidate>> {
    let (mut lineages, mut candidates) = (Lineages::default(), Vec::new());
    let mut ddl = Follower::start(&view.cluster, &view.cluster.topics.ddl())?;
    ddl.catch_up(|record| {
        lineages.read(&DdlRecord::decode(&record.value.unwrap_or_default())?);
        Ok(())
    })
    .await?;
    for name in arguments.tables.among(view.captured(), "captured")? {
        let Some(published) = view.checkpoint.table(&name).and_then(|entry| entry.published.as_ref()) else {
            candidates.push(Candidate { name, table: None, route: Err("its first snapshot has not begun".into()) });
            continue;
        };
        let eras = lineages.up_to(published.id, published.version).to_vec();
        let route =
            route(&view.cluster, &view.committed_records, &eras, lineages.is_shared(&eras), arguments.since_ms())?;
        candidates.push(Candidate { name, table: Some(published.id), route });
    }
    Ok(candidates)
}

impl Arguments {
    fn since_ms(&self) -> Option<i64> {
        self.since.as_ref().map(|since| since.unix_millis)
    }

    /// The ending of a table that only MySQL can supply.
    async fn fall_back(&self, sender: &Sender, name: &TableName, reason: String) -> Result<TableReplay> {
        let result = if self.or_snapshot {
            sender.request(&Request::Resync { table: name.clone() }).await?;
            Ending::SnapshotAsked { reason }
        } else {
            Ending::NeedsSnapshot { reason }
        };
        Ok(TableReplay { table: name.to_string(), result })
    }
}

impl Outcome for Replayed {
    fn text(&self) -> String {
        let line = |TableReplay { table, result }: &TableReplay| match result {
            Ending::Replayed { rows, left_out: 0 } => format!("{table}: replayed {}.", counted(*rows, "row")),
            Ending::Replayed { rows, left_out } => format!(
                "{table}: replayed {}, and left out {left_out} that Doris refuses or that cannot be read. \
                 `lockstep verify` tells whether they matter.",
                counted(*rows, "row")
            ),
            Ending::Superseded => format!("{table}: a snapshot, TRUNCATE or DROP has taken the replay's place."),
            Ending::SnapshotAsked { reason } => format!("{table}: {reason}, so it will be read from MySQL."),
            Ending::NeedsSnapshot { reason } => {
                format!("{table}: not replayed: {reason}. Add --or-snapshot to read it from MySQL.")
            }
            Ending::Stopped { reason } => format!("{table} is {reason}"),
        };
        let kept = self.sink.iter().map(|sink| {
            format!("Snapshots wait for sink {sink}, so start its applier and writers, or run: lockstep remove --sink {sink} --yes")
        });
        lines(&self.tables.iter().map(line).chain(kept).collect::<Vec<_>>())
    }

    fn needs_operator(&self) -> bool {
        let is_whole = |result: &Ending| {
            matches!(result, Ending::Replayed { left_out: 0, .. } | Ending::Superseded | Ending::SnapshotAsked { .. })
        };
        !self.tables.iter().all(|table| is_whole(&table.result))
    }
}
