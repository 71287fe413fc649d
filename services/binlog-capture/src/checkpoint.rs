//! Capture's memory, on a compacted topic. It commits together with the rows and DDL that it describes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use lockstep_kafka::{Cluster, Follower, Record};
use lockstep_table::{Charset, TableName};
use lockstep_wire::{Clock, TableId, decode, encode};
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Entry};
use crate::position::Position;
use crate::row_topics::Known;
use crate::snapshot::Progress;

/// What changes with nearly every commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub position: Position,
    pub clock: Clock,
    pub ddl_records: u64,
    pub next_request: i64,
    /// The `mysql.include` under which tables were last listed.
    pub listed_for: Vec<String>,
    /// The tables that each prepared XA transaction has written.
    pub prepared: BTreeMap<String, BTreeSet<TableName>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    Head(Head),
    Database(String, Charset),
    Table(TableName, Entry),
    Snapshot(TableId, Progress),
    StaleKeys(TableId, Vec<String>),
    Topic(String, Known),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    item: Item,
}

/// A key and its value; no value deletes the key.
pub type Write = (String, Option<Vec<u8>>);

fn write(key: String, item: Option<Item>) -> Write {
    (key, item.map(|item| encode(&Stored { item })))
}

pub fn head(head: Head) -> Write {
    write("head".into(), Some(Item::Head(head)))
}

pub fn snapshot(table: TableId, progress: Option<Progress>) -> Write {
    write(format!("snapshot {table}"), progress.map(|progress| Item::Snapshot(table, progress)))
}

pub fn stale_keys(table: TableId, keys: Option<Vec<String>>) -> Write {
    write(format!("stale {table}"), keys.map(|keys| Item::StaleKeys(table, keys)))
}

pub fn topic(name: &str, known: Option<Known>) -> Write {
    write(format!("topic {name}"), known.map(|known| Item::Topic(name.into(), known)))
}

pub fn catalog_changes(catalog: &mut Catalog) -> Vec<Write> {
    let (databases, tables) =
        (std::mem::take(&mut catalog.unsaved_databases), std::mem::take(&mut catalog.unsaved_tables));
    let databases = databases.into_iter().map(|name| {
        write(
            format!("database {name}"),
            catalog.databases.get(&name).map(|charset| Item::Database(name, charset.clone())),
        )
    });
    let tables = tables.into_iter().map(|name| {
        write(format!("table {}", name.quoted()), catalog.get(&name).map(|entry| Item::Table(name, entry.clone())))
    });
    databases.chain(tables).collect()
}

/// The reads that were unfinished at the checkpoint, and the topics that it knew.
#[derive(Default)]
pub struct Unread {
    pub snapshots: HashMap<TableId, Progress>,
    pub stale_keys: HashMap<TableId, Vec<String>>,
    pub topics: HashMap<String, Known>,
}

/// Fills the catalog, and returns the head if there is one.
pub async fn load(cluster: &Cluster, catalog: &mut Catalog) -> Result<(Option<Head>, Unread)> {
    let mut latest = HashMap::new();
    let keep = |record: Record| drop(latest.insert(record.key, record.value));
    Follower::start(cluster, &cluster.topics.checkpoint())?.read_all(keep).await?;
    let (mut head, mut unread) = (None, Unread::default());
    for value in latest.into_values().flatten() {
        match decode::<Stored>(&value)?.item {
            Item::Head(stored) => head = Some(stored),
            Item::Database(name, charset) => drop(catalog.databases.insert(name, charset)),
            Item::Table(name, entry) => catalog.insert(&name, entry),
            Item::Snapshot(table, progress) => drop(unread.snapshots.insert(table, progress)),
            Item::StaleKeys(table, keys) => drop(unread.stale_keys.insert(table, keys)),
            Item::Topic(name, known) => drop(unread.topics.insert(name, known)),
        }
    }
    catalog.unsaved_tables.clear();
    Ok((head, unread))
}
