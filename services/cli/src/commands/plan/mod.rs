//! `lockstep plan`: what a start would do to Doris and Kafka.

mod shape;

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use lockstep_binlog_capture::{Definition, Source};
use lockstep_config::{Config, Policy, Start};
use lockstep_ddl_applier::{InDoris, Preview, preview, read_existing};
use lockstep_kafka::TopicKind;
use lockstep_table::{MaskedColumn, TableName};
use serde::Serialize;

use super::topics::{Acl, acls};
use crate::output::{Outcome, columns, counted, lines};
use crate::view::View;
use crate::view::warehouse::Warehouse;

#[derive(Serialize)]
pub struct Planned {
    tables: Vec<Item>,
    statements: Vec<String>,
    topics: Vec<Item>,
    acls: Vec<Acl>,
}

#[derive(Serialize)]
struct Item {
    name: String,
    action: Action,
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Adopt,
    Keep,
    Change,
    Refresh,
    Rebuild,
    Leave,
    Stop,
}

pub async fn run(config: &Config) -> Result<Planned> {
    let mut source = Source::connect(config).await?;
    let mut tables = source.definitions(source.tables().await?).await?;
    let view = View::open_any(config).await?;
    let mut holds = source.holds(&view.checkpoint, &mut tables).await?;
    for (name, definition) in &mut tables {
        if let Some(reason) = holds.tables.remove(name) {
            *definition = Err(reason);
        }
    }
    let mut planned = Planned {
        tables: Vec::new(),
        statements: Vec::new(),
        topics: Vec::new(),
        acls: acls(config),
    };
    planned.add_tables(config, &view, &tables).await?;
    for (name, _) in view
        .checkpoint
        .captured()
        .filter(|(name, _)| !source.filter.captures(name))
    {
        let detail = "it is no longer updated; Doris keeps it as it is".into();
        planned.tables.push(Item {
            name: name.to_string(),
            action: Action::Leave,
            detail,
        });
    }
    planned.add_topics(config, &view, &tables).await?;
    Ok(planned)
}

impl Planned {
    async fn add_tables(
        &mut self,
        config: &Config,
        view: &View,
        tables: &[(TableName, Definition)],
    ) -> Result<()> {
        let mut doris = Warehouse::connect(config).await?;
        let mut placed = HashMap::new();
        for record in view.state.tables.values() {
            let in_doris = InDoris::of(record)?;
            if record.writers.topic.is_some() && in_doris.has_table() {
                placed.insert(&record.writers.name, in_doris);
            }
        }
        let is_backdated = view.checkpoint.head.is_none()
            && !matches!(config.mysql.start, Start::Snapshot | Start::SnapshotOnly);
        let merges = |name: &TableName| Policy::of(name, &config.tables).merges;
        let mut seen = HashSet::new();
        // Each table of ours in Doris, with a MySQL table that has it.
        let mut holders: HashMap<_, _> = placed
            .keys()
            .map(|name| (doris.name_of(name), *name))
            .collect();
        for (name, definition) in tables {
            let (in_doris, stored) = (doris.name_of(name), placed.get(name));
            let holder = *holders.entry(in_doris.clone()).or_insert(name);
            if holder != name && stored.is_none() {
                let (action, detail) = match merges(name) && merges(holder) {
                    true => (
                        Action::Create,
                        format!("it shares {in_doris} with {holder}"),
                    ),
                    false => (
                        Action::Stop,
                        format!(
                            "{holder} is also {in_doris}; use table.merge_into, or another name"
                        ),
                    ),
                };
                self.tables.push(Item {
                    name: name.to_string(),
                    action,
                    detail,
                });
                continue;
            }
            let is_occupied = doris.has(&in_doris).await?;
            let existing = if is_occupied && stored.is_none() {
                read_existing(&doris.sql, &in_doris).await?
            } else {
                None
            };
            let is_captured = view
                .checkpoint
                .table(name)
                .is_some_and(|entry| entry.published.is_some());
            let is_newly_masked = |new: &MaskedColumn| {
                let known = view
                    .checkpoint
                    .table(name)
                    .map(|entry| &entry.definition.masked);
                known.is_some_and(|known| {
                    !known
                        .iter()
                        .any(|it| (&it.name, it.mask) == (&new.name, new.mask))
                })
            };
            let has_new_mask = definition
                .iter()
                .any(|(it, _)| it.masked.iter().any(is_newly_masked));
            let new = definition.as_ref().ok().map(|(definition, _)| definition);
            let known = view.checkpoint.table(name).map(|entry| &*entry.definition);
            let reshaping = known
                .zip(new)
                .and_then(|(was, now)| shape::change(was, now));
            let previewed = definition.as_ref().map_or_else(
                |reason| Preview::Stop(reason.clone()),
                |(definition, bytes)| {
                    preview(
                        config,
                        (name, &definition.visible(), *bytes),
                        stored,
                        existing.as_ref(),
                        doris.backends,
                    )
                },
            );
            let (action, detail): (_, String) = match previewed {
                Preview::Create(statements) => {
                    self.statements.extend(
                        statements
                            .into_iter()
                            .filter(|statement| seen.insert(statement.clone())),
                    );
                    let rows = match (is_captured, is_backdated) {
                        (true, _) => "it is filled from Kafka",
                        (_, true) => "it gets the changes from mysql.start on",
                        _ => "it is filled by a snapshot",
                    };
                    (Action::Create, rows.into())
                }
                Preview::Adopt(how) => (Action::Adopt, how.into()),
                Preview::Stay if !is_occupied => (Action::Rebuild, "Doris no longer has it".into()),
                Preview::Stay if has_new_mask => (Action::Rebuild, "its masks changed".into()),
                Preview::Stay if let Some(action) = reshaping => {
                    (action, "its expressions changed".into())
                }
                Preview::Stay if !is_captured => {
                    (Action::Refresh, "it joins the filter again".into())
                }
                Preview::Stay => (Action::Keep, String::new()),
                Preview::Rebuild(reason) => (Action::Rebuild, reason.into()),
                Preview::Stop(reason) => (Action::Stop, reason),
            };
            let mut details = Vec::from_iter(Some(detail).filter(|it| !it.is_empty()));
            details.extend(
                new.iter()
                    .flat_map(|it| shape::describe(&it.shape, &config.tables)),
            );
            self.tables.push(Item {
                name: name.to_string(),
                action,
                detail: details.join("; "),
            });
        }
        Ok(())
    }

    async fn add_topics(
        &mut self,
        config: &Config,
        view: &View,
        tables: &[(TableName, Definition)],
    ) -> Result<()> {
        let sizes = tables
            .iter()
            .map(|(name, definition)| (name, definition.as_ref().map_or(0, |(_, bytes)| *bytes)));
        let new = Source::topics(config, view.cluster.admin.list_topics()?.into_keys(), sizes);
        let rows = tables
            .iter()
            .zip(&new)
            .map(|((name, _), (topic, partitions))| {
                let published = view
                    .checkpoint
                    .table(name)
                    .and_then(|entry| entry.published.as_ref());
                (
                    published
                        .map_or(topic, |published| &published.topic)
                        .as_str(),
                    *partitions,
                    TopicKind::Rows,
                )
            });
        let control = TopicKind::control_topics(config);
        let topics: Vec<_> = control
            .iter()
            .map(|(name, kind)| (name.as_str(), 1, *kind))
            .chain(rows)
            .collect();
        for (&(name, partitions, _), review) in topics
            .iter()
            .zip(view.cluster.provisioner().review(&topics).await?)
        {
            let changes = review
                .changes
                .iter()
                .map(|(key, from, to)| format!("{key} from {from} to {to}"));
            let (action, detail) = match review.fault {
                Some(fault) => (Action::Stop, fault),
                None if review.description.is_none() => {
                    let replicas = counted(review.replicas as u64, "replica");
                    (
                        Action::Create,
                        format!("{}, {replicas}", counted(partitions as u64, "partition")),
                    )
                }
                None if review.changes.is_empty() => (Action::Keep, String::new()),
                None => (Action::Change, changes.collect::<Vec<_>>().join(", ")),
            };
            self.topics.push(Item {
                name: name.into(),
                action,
                detail,
            });
        }
        Ok(())
    }
}

impl Outcome for Planned {
    fn text(&self) -> String {
        let table = |heading, items: &[Item]| {
            let row = |item: &Item| {
                [
                    item.name.clone(),
                    format!("{:?}", item.action).to_lowercase(),
                    item.detail.clone(),
                ]
            };
            columns([heading, "ACTION", "DETAIL"], items.iter().map(row))
        };
        let acls = self.acls.iter().map(|acl| {
            [
                acl.resource.into(),
                acl.prefix.clone(),
                acl.operations.join(", "),
            ]
        });
        let statements: Vec<_> = self
            .statements
            .iter()
            .map(|statement| format!("{statement};"))
            .collect();
        let parts = [
            table("TABLE", &self.tables),
            lines(&statements),
            table("TOPIC", &self.topics),
            columns(["ACL", "PREFIX", "OPERATIONS"], acls),
            "Nothing was changed. `lockstep topics` prints the topics and ACLs as a script.\n"
                .into(),
        ];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn needs_operator(&self) -> bool {
        self.tables
            .iter()
            .chain(&self.topics)
            .any(|item| item.action == Action::Stop)
    }
}
