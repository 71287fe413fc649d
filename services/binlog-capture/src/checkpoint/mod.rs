//! Capture's memory, on a compacted topic. It commits together with the rows and DDL that it
//! describes.

pub mod recovery;
mod stored;
#[cfg(test)]
mod tests;
pub mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use lockstep_kafka::{Cluster, Follower, Offsets, Record};
use lockstep_table::TableName;
use lockstep_wire::{Clock, Sequence, TableId, decode, encode};

use self::stored::Item;
pub use self::stored::Stored;
use self::view::{CapturedTable, LatestCommit};
use crate::backfill::Progress;
use crate::backfill::lookups::Page;
use crate::publish::Write;
use crate::publish::losses::audit::lost_topics;
use crate::publish::losses::tally::{Saved, Tally};
use crate::publish::row_topics::Known;
use crate::schema::cascades;
use crate::schema::catalog::Catalog;
use crate::schema::engines::OuterMerges;
use crate::schema::entry::Entry;
use crate::schema::masks::Former;
use crate::schema::objects::Reliance;
use crate::source::position::Position;
use crate::source::upstream::Partition;
use crate::source::upstream::order::{Order, PartitionMark};

/// What changes with nearly every commit.
#[derive(Clone, Debug)]
pub struct Head {
    pub position: Position,
    pub clock: Clock,
    pub ddl_records: u64,
    pub next_request: i64,
    /// The offsets of earlier requests that only a later release can read. Release 0.1.0 kept no
    /// such list.
    pub deferred_requests: Option<BTreeSet<i64>>,
    /// The `mysql.include` under which tables were last listed.
    pub listed_for: Vec<String>,
    /// The tables that each prepared XA transaction has written.
    pub prepared: BTreeMap<String, BTreeSet<TableName>>,
    pub reliance: Reliance,
    pub outer_merges: OuterMerges,
    /// Set while another producer's topics are read.
    pub upstream: Option<Order>,
    /// The rules of the zone in which virtual columns were read, once one has depended on it.
    pub default_zone: Option<String>,
}

fn write(key: String, item: Option<Item>) -> Write {
    (key, item.map(|item| encode(&Stored { item })))
}

pub fn head(head: Head) -> Write {
    write("head".into(), Some(Item::Head(head.into())))
}

pub fn snapshot(table: TableId, progress: Option<Progress>) -> Write {
    write(
        format!("snapshot {table}"),
        progress.map(|progress| Item::Snapshot(table, progress.into())),
    )
}

pub fn stale_keys(table: TableId, keys: Option<(Sequence, Vec<String>)>) -> Write {
    write(
        stale_key(table),
        keys.map(|(since, keys)| Item::StaleKeys(table, since, keys)),
    )
}

pub fn lookups(page: usize, tasks: Page) -> Write {
    let tasks: Vec<_> = tasks.into_iter().map(Into::into).collect();
    write(
        format!("lookups {page}"),
        (!tasks.is_empty()).then_some(Item::Lookups(page, tasks)),
    )
}

pub fn topic(name: &str, known: Known) -> Write {
    write(topic_key(name), Some(Item::Topic(name.into(), known)))
}

pub fn partition(partition: Partition, mark: PartitionMark) -> Write {
    write(
        format!("upstream {} {}", partition.0, partition.1),
        Some(Item::Partition(partition, mark.into())),
    )
}

pub fn catalog_changes(catalog: &mut Catalog) -> Vec<Write> {
    let (databases, tables) = (
        std::mem::take(&mut catalog.unsaved_databases),
        std::mem::take(&mut catalog.unsaved_tables),
    );
    let databases = databases.into_iter().map(|name| {
        write(
            format!("database {name}"),
            catalog
                .databases
                .get(&name)
                .map(|charset| Item::Database(name, charset.clone())),
        )
    });
    let tables = tables.into_iter().map(|name| {
        write(
            table_key(&name),
            catalog
                .get(&name)
                .map(|entry| Item::Table(name, entry.into())),
        )
    });
    let mut writes: Vec<_> = databases.chain(tables).collect();
    for name in std::mem::take(&mut catalog.formers.unsaved) {
        let former = catalog.formers.by_name.get(&name).cloned();
        writes.push(write(
            format!("former {}", name.quoted()),
            former.map(|former| Item::Former(name, former.into())),
        ));
    }
    writes
}

/// The checkpoint as an onlooker follows it.
#[derive(Default)]
pub struct Checkpoint {
    pub head: Option<LatestCommit>,
    /// The tables, by their records' keys.
    tables: BTreeMap<String, (TableName, CapturedTable)>,
    /// The same tables as the catalog has them, for a preview of the masks.
    entries: BTreeMap<String, (TableName, Entry)>,
    formers: HashMap<String, (TableName, Former)>,
    stale_keys: HashMap<String, Sequence>,
    /// For each page of lookups, since when each of its tables has waited.
    lookups: HashMap<String, HashMap<TableId, Sequence>>,
    topics: BTreeMap<String, (String, Known)>,
    tally: Saved,
}

impl Checkpoint {
    pub fn follow(&mut self, Record { key, value, .. }: Record) -> Result<()> {
        if Saved::is_under(&key) {
            self.tally.follow(key, value);
            return Ok(());
        }
        match value
            .as_deref()
            .map(decode::<Stored>)
            .transpose()?
            .map(|stored| stored.item)
        {
            Some(Item::Head(head)) => self.head = Some(Head::from(head).into()),
            Some(Item::Table(name, stored)) => {
                let entry = Entry::from(stored);
                self.tables
                    .insert(key.clone(), (name.clone(), (&entry).into()));
                self.entries.insert(key, (name, entry));
            }
            Some(Item::Former(name, former)) => {
                self.formers.insert(key, (name, former.into()));
            }
            Some(Item::StaleKeys(_, since, _)) => {
                self.stale_keys.insert(key, since);
            }
            Some(Item::Lookups(_, tasks)) => {
                let mut tables = HashMap::new();
                for task in tasks {
                    let since = tables.entry(task.table).or_insert(task.since);
                    *since = task.since.min(*since);
                }
                self.lookups.insert(key, tables);
            }
            Some(Item::Topic(name, known)) => {
                self.topics.insert(key, (name, known));
            }
            Some(Item::Database(..) | Item::Snapshot(..) | Item::Partition(..)) => {}
            None => {
                self.tables.remove(&key);
                self.entries.remove(&key);
                self.formers.remove(&key);
                self.stale_keys.remove(&key);
                self.lookups.remove(&key);
            }
        }
        Ok(())
    }

    pub(crate) fn fill(&self, catalog: &mut Catalog) {
        for (name, entry) in self.entries.values() {
            catalog.insert(name, entry.clone());
        }
        catalog
            .formers
            .by_name
            .extend(self.formers.values().cloned());
    }

    /// The tables that are published, or are to be.
    pub fn captured(&self) -> impl Iterator<Item = (&TableName, &CapturedTable)> {
        let tables = self.tables.values().map(|(name, table)| (name, table));
        tables.filter(|(_, table)| table.published.is_some() || table.need.is_some())
    }

    pub fn table(&self, name: &TableName) -> Option<&CapturedTable> {
        self.tables.get(&table_key(name)).map(|(_, table)| table)
    }

    /// Since when some of the table's rows wait to be read by their keys or to be looked up. A lookup
    /// in a table above it may yet lead to its rows.
    pub fn stale_since(&self, name: &TableName) -> Option<Sequence> {
        let id = self.table(name)?.published.as_ref()?.id;
        let mut since = self.stale_keys.get(&stale_key(id)).copied();
        if !self.lookups.is_empty() {
            let lineage = cascades::lineage(name, |name| {
                let table = self.table(name)?;
                Some((&*table.definition, table.published.as_ref().map(|it| it.id)))
            });
            let dates = self
                .lookups
                .values()
                .flat_map(|page| lineage.iter().filter_map(|id| page.get(id).copied()));
            since = dates.chain(since).min();
        }
        since
    }

    /// The row topics that capture has made or taken up.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.topics
            .values()
            .filter(|(_, known)| *known != Known::Lost)
            .map(|(name, _)| name.as_str())
    }

    /// The number of row topics that were deleted or have lost records. It never falls.
    pub fn abandoned_topics(&self) -> u64 {
        self.topics
            .values()
            .filter(|(_, known)| !known.is_usable())
            .count() as u64
    }

    /// It covers the topics that are in use.
    pub(crate) fn tally(&self, cluster: &Cluster) -> Result<Tally> {
        let mut tally = self.tally.tally()?;
        for (topic, known) in self.topics.values() {
            tally.cover(topic, known.partitions());
        }
        let is_control = |topic: &String| {
            *topic == cluster.topics.ddl() || *topic == cluster.topics.checkpoint()
        };
        let is_usable = |topic: &String| {
            self.topics
                .get(&topic_key(topic))
                .is_some_and(|(_, known)| known.is_usable())
        };
        for topic in Vec::from_iter(
            tally
                .ends
                .keys()
                .filter(|topic| !is_control(topic) && !is_usable(topic))
                .cloned(),
        ) {
            tally.forget(&topic);
        }
        Ok(tally)
    }

    /// The topics that have lost records, and that capture has yet to give up. `offsets` must see
    /// all records.
    pub fn lost_topics(
        &self,
        cluster: &Cluster,
        offsets: &Offsets,
        is_wanted: impl Fn(&String) -> bool,
    ) -> Result<BTreeSet<String>> {
        let mut ends = self.tally(cluster)?.ends;
        ends.retain(|topic, _| is_wanted(topic));
        lost_topics(cluster, offsets, ends)
    }

    /// The number of partitions that the topic's rows are spread over.
    pub fn partitions(&self, topic: &str) -> usize {
        self.topics
            .get(&topic_key(topic))
            .map_or(0, |(_, known)| known.partitions())
    }
}

fn table_key(name: &TableName) -> String {
    format!("table {}", name.quoted())
}

fn stale_key(table: TableId) -> String {
    format!("stale {table}")
}

fn topic_key(name: &str) -> String {
    format!("topic {name}")
}

pub fn is_of_a_topic(key: &str) -> bool {
    key.starts_with("topic ")
}

/// The latest value of each key that has one.
pub type Records = HashMap<String, Vec<u8>>;

pub async fn read(cluster: &Cluster) -> Result<Records> {
    let mut latest = Records::new();
    let keep = |record: Record| {
        match record.value {
            Some(value) => latest.insert(record.key, value),
            None => latest.remove(&record.key),
        };
    };
    Follower::start(cluster, &cluster.topics.checkpoint())?
        .read_all(keep)
        .await?;
    Ok(latest)
}

/// It has only the head, the topics and the tally.
pub fn outline(records: &Records) -> Result<Checkpoint> {
    let mut outline = Checkpoint::default();
    for (key, value) in records {
        if key == "head" || is_of_a_topic(key) || Saved::is_under(key) {
            outline.follow(Record {
                offset: 0,
                key: key.clone(),
                value: Some(value.clone()),
            })?;
        }
    }
    Ok(outline)
}

/// The reads that were unfinished at the checkpoint, and the topics that it knew.
#[derive(Default)]
pub struct Unread {
    pub snapshots: HashMap<TableId, Progress>,
    pub stale_keys: HashMap<TableId, (Sequence, Vec<String>)>,
    pub lookups: Vec<(usize, Page)>,
    pub topics: HashMap<String, Known>,
    pub partitions: HashMap<Partition, PartitionMark>,
}

/// Fills the catalog, and returns the head if there is one.
pub async fn load(cluster: &Cluster, catalog: &mut Catalog) -> Result<(Option<Head>, Unread)> {
    restore(read(cluster).await?, catalog)
}

pub fn restore(mut records: Records, catalog: &mut Catalog) -> Result<(Option<Head>, Unread)> {
    records.retain(|key, _| !Saved::is_under(key));
    let (mut head, mut unread) = (None, Unread::default());
    for value in records.into_values() {
        match decode::<Stored>(&value)?.item {
            Item::Head(stored) => head = Some(stored.into()),
            Item::Database(name, charset) => {
                catalog.databases.insert(name, charset);
            }
            Item::Table(name, stored) => {
                let entry = Entry::from(stored);
                let definition = entry.definition.clone();
                catalog.insert(&name, entry);
                if catalog
                    .get(&name)
                    .is_some_and(|entry| Arc::ptr_eq(&entry.definition, &definition))
                {
                    catalog.unsaved_tables.remove(&name);
                }
            }
            Item::Former(name, former) => {
                catalog.formers.by_name.insert(name, former.into());
            }
            Item::Partition(partition, mark) => {
                unread.partitions.insert(partition, mark.into());
            }
            Item::Snapshot(table, progress) => {
                unread.snapshots.insert(table, progress.into());
            }
            Item::StaleKeys(table, since, keys) => {
                unread.stale_keys.insert(table, (since, keys));
            }
            Item::Lookups(page, tasks) => {
                unread
                    .lookups
                    .push((page, tasks.into_iter().map(Into::into).collect()));
            }
            Item::Topic(name, known) => {
                unread.topics.insert(name, known);
            }
        }
    }
    Ok((head, unread))
}
