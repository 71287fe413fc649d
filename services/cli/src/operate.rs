//! Commands to a running pipeline. Each is a record on its requests topic, so it also reaches a service that is down.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use clap::Subcommand;
use lockstep_config::{Config, Pattern};
use lockstep_kafka::{Cluster, Follower, Record, Sender};
use lockstep_table::TableName;
use lockstep_wire::{DeadLetter, Request};

use crate::output::Told;
use crate::tables::Tables;
use crate::view::View;

/// Keeps a request within the smallest message size.
pub const KEYS_PER_REQUEST: usize = 100;

#[derive(Subcommand)]
pub enum Operation {
    /// Read tables from MySQL again, with their definitions. Doris stays readable meanwhile.
    Resync {
        /// As database.table; * and ? are wildcards.
        #[arg(value_name = "TABLE", required_unless_present = "all")]
        tables: Vec<Pattern>,
        /// Every table. This also accepts a MySQL that lacks transactions which are already published.
        #[arg(long, conflicts_with = "tables")]
        all: bool,
    },
    /// Stop loading and altering tables in Doris. Their changes wait in Kafka.
    Pause {
        /// As database.table; * and ? are wildcards.
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<Pattern>,
    },
    /// Go on with paused tables.
    Resume {
        /// As database.table; * and ? are wildcards.
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<Pattern>,
    },
    /// Read the rows of new dead letters from MySQL again.
    Redrive {
        #[command(flatten)]
        tables: Tables,
    },
}

pub async fn run(operation: Operation, config: &Config) -> Result<Told> {
    let view = View::open(config).await?;
    let (sender, sink, mut told) = (Sender::new(&view.cluster), || view.sink.clone(), Told::default());
    let mut tell = async |request, outcome: String| sender.request(&request).await.map(|_| told.done.push(outcome));
    let captured = |patterns| Tables { patterns }.among(view.captured(), "captured");
    match operation {
        Operation::Resync { all: true, .. } => {
            tell(Request::ResyncAll, "Every table will be read again.".into()).await?
        }
        Operation::Resync { tables, .. } => {
            for table in captured(tables)? {
                tell(Request::Resync { table: table.clone() }, format!("{table} will be read again.")).await?;
            }
        }
        Operation::Pause { tables } => {
            for table in captured(tables)? {
                tell(Request::Pause { sink: sink(), table: table.clone() }, format!("{table} is paused.")).await?;
            }
        }
        Operation::Resume { tables } => {
            for table in (Tables { patterns: tables }).among(&view.pauses.tables, "paused")? {
                tell(Request::Resume { sink: sink(), table: table.clone() }, format!("{table} is resumed.")).await?;
            }
        }
        Operation::Redrive { tables } => {
            let mut letters = new_dead_letters(&view.cluster).await?;
            letters.retain(|table, _| tables.contains(table));
            for (table, letters) in &letters {
                for group in letters.chunks(KEYS_PER_REQUEST) {
                    let keys = group.iter().map(|(_, key)| key.clone()).collect();
                    let next_offset = group.last().map_or(0, |(offset, _)| offset + 1);
                    sender.request(&Request::Redrive { table: table.clone(), keys, next_offset }).await?;
                }
                told.done.push(format!("{table}: the rows of {} dead letters will be read again.", letters.len()));
            }
            told.done.extend(letters.is_empty().then(|| "There are no new dead letters.".into()));
        }
    }
    Ok(told)
}

/// The offset and key of each table's letters that no redrive has covered.
async fn new_dead_letters(cluster: &Cluster) -> Result<BTreeMap<TableName, Vec<(i64, Option<String>)>>> {
    let (topic, mut redriven, mut letters) =
        (cluster.topics.dead_letters(), HashMap::new(), BTreeMap::<_, Vec<_>>::new());
    ensure!(cluster.list_topics()?.contains_key(&topic), "there is no topic {topic}; no table has dead_letters set");
    let note_redrive = |record: Record| {
        if let Some(Request::Redrive { table, next_offset, .. }) = record.request() {
            redriven.insert(table, next_offset);
        }
    };
    Follower::start(cluster, &cluster.topics.requests())?.read_all(note_redrive).await?;
    let note_letter = |record: Record| {
        let DeadLetter { table, key, .. } = lockstep_wire::decode(record.value.as_deref().unwrap_or_default())?;
        if redriven.get(&table).is_none_or(|&next| record.offset >= next) {
            letters.entry(table).or_default().push((record.offset, key));
        }
        Ok(())
    };
    Follower::start(cluster, &topic)?.catch_up(note_letter).await?;
    Ok(letters)
}
