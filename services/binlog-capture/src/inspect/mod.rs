//! MySQL, as the operator's commands see it.

mod costs;
pub mod masks;
pub mod shapes;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use lockstep_config::{Config, TableFilter};
use lockstep_table::{TableDef, TableName};
use lockstep_telemetry::{Coded, Finding, Grade};
use lockstep_wire::{Code, Topics};

use self::masks::{Holds, preview};
use self::shapes::Binder;
use crate::backfill::Reader;
use crate::checkpoint::Checkpoint;
use crate::publish::row_topics::{Namer, partitions_for};
use crate::schema::ancestors::HIDDEN;
use crate::schema::catalog::Catalog;
use crate::schema::chosen_keys::ChosenKeys;
use crate::schema::codecs::Codecs;
use crate::schema::masks::Masks;
use crate::schema::resolver::{self, Found};
use crate::schema::shapes::Shapes;
use crate::source::dump::{Dump, passing_id};
use crate::source::landmark::Landmark;
use crate::source::monitor::Monitor;
use crate::source::position::Position;
use crate::source::retention::Retention;
use crate::source::server::Server;

pub struct Source {
    server: Server,
    pub filter: TableFilter,
    masks: Masks,
    keys: ChosenKeys,
    shapes: Shapes,
    codecs: Codecs,
}

/// A table's definition and size in bytes, or why they cannot be read.
pub type Definition = Result<(TableDef, u64), String>;

impl Source {
    pub async fn connect(config: &Config) -> Result<Self> {
        Self::of(
            Server::connect(config).await.coded(Code::MysqlUnusable)?,
            config,
        )
    }

    /// Connects only to read definitions, which need no binlog.
    pub async fn reach(config: &Config) -> Result<Self> {
        Self::of(
            Server::reach(config).await.coded(Code::MysqlUnusable)?.0,
            config,
        )
    }

    fn of(server: Server, config: &Config) -> Result<Self> {
        let filter = TableFilter::new(
            &config.mysql.include,
            &config.mysql.exclude,
            server.facts.lower_case_names,
        )?;
        Ok(Self {
            codecs: Codecs::new(server.clone()),
            server,
            filter,
            masks: Masks::new(config)?,
            keys: ChosenKeys::of(&config.tables),
            shapes: Shapes::new(config)?,
        })
    }

    fn empty_catalog(&self) -> Catalog {
        Catalog::new(
            self.filter.clone(),
            self.masks.clone(),
            self.keys.clone(),
            self.shapes.clone(),
        )
    }

    /// The end of the binlog.
    pub async fn present(&self) -> Result<Position> {
        let present = self.server.present().await?;
        // An account for another producer's topics may not read the binlog.
        Ok(Position {
            landmark: Landmark::read(&self.server, &present.file).await.ok(),
            ..present
        })
    }

    /// The tables that the filter captures, in order.
    pub async fn tables(&self) -> Result<Vec<TableName>> {
        let mut names: Vec<_> = self
            .server
            .tables(false)
            .await?
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        names.retain(|name| self.filter.captures(name));
        names.sort();
        Ok(names)
    }

    /// A table that is gone is left out.
    pub async fn definitions(&self, names: Vec<TableName>) -> Result<Vec<(TableName, Definition)>> {
        let definition = |name: &TableName, found| match found {
            Found::Table {
                definition,
                source_bytes,
                ..
            } => Some(Ok((
                TableDef {
                    masked: self.masks.masked(name, &definition),
                    chosen_key: self.keys.settle(name, &definition, &[]),
                    ..definition
                },
                source_bytes,
            ))),
            Found::Nothing | Found::Sequence => None,
            Found::Busy => Some(Err("it is locked; try again".into())),
            Found::Unreadable(reason) => Some(Err(reason)),
        };
        let tables = resolver::read_tables(&self.server, names)
            .await?
            .into_iter();
        Ok(tables
            .filter_map(|(name, found)| definition(&name, found).map(|it| (name, it)))
            .collect())
    }

    /// The tables that capture would hold back for a mask or an expression. Also gives `tables`
    /// their shapes, and the masks that have followed renames.
    pub async fn holds(
        &mut self,
        checkpoint: &Checkpoint,
        tables: &mut [(TableName, Definition)],
    ) -> Result<Holds> {
        let mut holds = Holds::default();
        if !self.masks.is_empty() {
            let mut catalog = self.empty_catalog();
            checkpoint.fill(&mut catalog);
            holds = preview(&self.server, catalog, tables).await?;
        }
        let mut binder = Binder {
            server: &self.server,
            shapes: &self.shapes,
            codecs: &mut self.codecs,
        };
        binder.bind_all(checkpoint, tables, &mut holds).await?;
        Ok(holds)
    }

    pub async fn reader(&mut self, name: &TableName, definition: &Arc<TableDef>) -> Result<Reader> {
        let transform = self.codecs.transform(&self.masks, &self.shapes, definition);
        Ok(Reader {
            transform: transform.await?.map_err(anyhow::Error::msg)?,
            server: self.server.clone(),
            name: name.clone(),
            definition: definition.clone(),
            codec: self.codecs.get(name, definition).await??,
            seen: None,
        })
    }

    /// The topic and the number of partitions that each of these tables would get beside the
    /// `existing` topics.
    pub fn topics<'a>(
        config: &Config,
        existing: impl IntoIterator<Item = String>,
        tables: impl Iterator<Item = (&'a TableName, u64)>,
    ) -> Vec<(String, usize)> {
        let mut namer = Namer::new(Topics::new(&config.name), existing);
        tables
            .map(|(name, bytes)| {
                (
                    namer.choose(name, |_| false),
                    partitions_for(&config.kafka, bytes),
                )
            })
            .collect()
    }

    /// Gives the findings of `check`, and the tables that are captured.
    pub async fn findings(
        config: &Config,
        checkpoint: &Checkpoint,
    ) -> Result<(Vec<Finding>, Vec<(TableName, Definition)>)> {
        let reached = Server::reach(config).await;
        let mut findings = vec![Finding::of_attempt("mysql.address", "a login", &reached)];
        let Ok((server, settings)) = reached else {
            return Ok((findings, Vec::new()));
        };
        findings.extend(settings);
        let reads_binlog = !config.upstream.is_used();
        findings.extend(Some(Retention::ask(&server).await?.finding()).filter(|_| reads_binlog));
        let present = server.present().await;
        findings.push(Finding::of_attempt(
            "REPLICATION CLIENT",
            "granted",
            &present,
        ));
        let Ok(present) = present else {
            return Ok((findings, Vec::new()));
        };
        if reads_binlog {
            let stream = Dump::follow(&server, &present, passing_id()).await;
            findings.push(Finding::of_attempt("REPLICATION SLAVE", "granted", &stream));
        }
        if !server.facts.uses_gtids {
            findings.push(Finding::of_attempt(
                "PROCESS",
                "granted",
                &server.check_process_grant().await,
            ));
        }
        findings.push(Finding::of_attempt(
            "changes from another server",
            "logged, or none",
            &Monitor::start(server.clone()).await,
        ));
        let mut source = Self::of(server, config)?;
        let mut tables = source.definitions(source.tables().await?).await?;
        let fix = "check mysql.include, and that mysql.user may SELECT from the tables";
        findings.push(
            Finding::new("matching tables", tables.len(), "some").unless(
                !tables.is_empty(),
                Grade::Warning,
                fix,
            ),
        );
        findings.extend(source.holds(checkpoint, &mut tables).await?.findings);
        findings.extend(source.table_findings(&tables, reads_binlog).await?);
        // Another producer's records do not tell whether a cascade was logged.
        if !(reads_binlog && source.server.facts.cascades.are_logged) {
            let ancestors = source.ancestors(&tables).await?;
            let readable = tables
                .iter()
                .chain(&ancestors)
                .filter_map(|(name, it)| Some((name, &it.as_ref().ok()?.0)));
            findings.extend(costs::of_cascades(
                source.empty_catalog(),
                readable,
                &config.tables,
                reads_binlog,
            ));
            for (name, definition) in &ancestors {
                if let Err(reason) = definition {
                    let finding = Finding::new(name, "unreadable", "readable");
                    findings.push(finding.unless(
                        false,
                        Grade::Warning,
                        format!("{HIDDEN}: {reason}"),
                    ));
                }
            }
        }
        Ok((findings, tables))
    }

    /// The other tables from which a cascade can reach these.
    async fn ancestors(
        &self,
        tables: &[(TableName, Definition)],
    ) -> Result<Vec<(TableName, Definition)>> {
        let mut seen: BTreeSet<_> = tables.iter().map(|(name, _)| name.clone()).collect();
        let (mut children, mut ancestors) = (tables.to_vec(), Vec::new());
        while !children.is_empty() {
            let keys = children
                .iter()
                .flat_map(|(_, it)| it)
                .flat_map(|(definition, _)| &definition.foreign_keys);
            let parents = keys.filter(|key| key.acts()).map(|key| key.parent.clone());
            let parents = parents
                .filter(|parent| seen.insert(parent.clone()))
                .collect();
            children = self.definitions(parents).await?;
            ancestors.extend(children.iter().cloned());
        }
        Ok(ancestors)
    }

    async fn table_findings(
        &self,
        tables: &[(TableName, Definition)],
        reads_binlog: bool,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (name, definition) in tables {
            let tried = self
                .server
                .control()
                .await?
                .run(&format!("SELECT * FROM {} LIMIT 0", name.quoted()))
                .await;
            let unreadable = |fix: &str| {
                Finding::new(name, "unreadable", "readable").unless(false, Grade::Failure, fix)
            };
            match (definition, tried) {
                (Err(reason), _) => findings.push(unreadable(reason)),
                (_, Err(error)) => findings.push(unreadable(&format!(
                    "{error}; grant SELECT on it, or exclude it"
                ))),
                (Ok((definition, _)), _) => {
                    findings.extend(costs::of_table(name, definition, reads_binlog));
                    findings.extend(costs::of_chosen_key(name, definition, &self.keys));
                }
            }
        }
        Ok(findings)
    }
}
