//! Commands to a running pipeline. Each is a record on its requests topic, so it also reaches a service that is down.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use clap::Subcommand;
use lockstep_config::{Config, Pattern};
use lockstep_kafka::{Cluster, Follower, Pauses, Record, Sender};
use lockstep_table::TableName;
use lockstep_wire::{DeadLetter, Request};

/// Keeps a request within the smallest message size.
const KEYS_PER_REQUEST: usize = 100;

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
        /// As database.table; * and ? are wildcards.
        #[arg(value_name = "TABLE", default_value = "*.*")]
        tables: Vec<Pattern>,
    },
}

pub async fn run(operation: Operation, config: &Config) -> Result<()> {
    let cluster = Cluster::connect(config, "operator").await?;
    let captured = lockstep_binlog_capture::captured_tables(config, &cluster).await?;
    let (sender, sink) = (Sender::new(&cluster), || config.doris.sink.to_string());
    let tell = async |request, outcome: String| sender.request(&request).await.inspect(|()| println!("{outcome}"));
    match operation {
        Operation::Resync { all: true, .. } => {
            tell(Request::ResyncAll, "Every table will be read again.".into()).await?
        }
        Operation::Resync { tables, .. } => {
            for table in matching(&tables, &captured, "captured")? {
                tell(Request::Resync { table: table.clone() }, format!("{table} will be read again.")).await?;
            }
        }
        Operation::Pause { tables } => {
            for table in matching(&tables, &captured, "captured")? {
                tell(Request::Pause { sink: sink(), table: table.clone() }, format!("{table} is paused.")).await?;
            }
        }
        Operation::Resume { tables } => {
            let mut pauses = Pauses::new(&config.doris.sink);
            Follower::start(&cluster, &cluster.topics.requests())?
                .read_all(|record| drop(pauses.follow(&record)))
                .await?;
            for table in matching(&tables, &Vec::from_iter(pauses.tables), "paused")? {
                tell(Request::Resume { sink: sink(), table: table.clone() }, format!("{table} is resumed.")).await?;
            }
        }
        Operation::Redrive { tables } => {
            let mut letters = new_dead_letters(&cluster).await?;
            letters.retain(|table, _| tables.iter().any(|pattern| pattern.matches(table)));
            for (table, letters) in &letters {
                for group in letters.chunks(KEYS_PER_REQUEST) {
                    let keys = group.iter().map(|(_, key)| key.clone()).collect();
                    let next_offset = group.last().map_or(0, |(offset, _)| offset + 1);
                    sender.request(&Request::Redrive { table: table.clone(), keys, next_offset }).await?;
                }
                println!("{table}: the rows of {} dead letters will be read again.", letters.len());
            }
            if letters.is_empty() {
                println!("There are no new dead letters.");
            }
        }
    }
    Ok(())
}

/// Fails unless each pattern matches a table, so that a typo changes nothing.
fn matching<'a>(patterns: &[Pattern], tables: &'a [TableName], state: &str) -> Result<Vec<&'a TableName>> {
    for pattern in patterns {
        ensure!(tables.iter().any(|table| pattern.matches(table)), "no {state} table matches {pattern}");
    }
    Ok(tables.iter().filter(|table| patterns.iter().any(|pattern| pattern.matches(table))).collect())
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
