//! `lockstep check`. One server's failure does not keep the others from being tested.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_binlog_capture::{Checkpoint, Source};
use lockstep_config::{Config, Policy, Table};
use lockstep_doris::names;
use lockstep_kafka::Cluster;
use lockstep_table::TableName;
use lockstep_telemetry::{Finding, Grade};
use serde::Serialize;

use crate::output::{Outcome, columns, counted};
use crate::view::View;

#[derive(Serialize)]
pub struct Checked {
    mysql: Vec<Finding>,
    kafka: Vec<Finding>,
    doris: Vec<Finding>,
}

pub async fn run(config: &Config) -> Result<Checked> {
    let cluster = Cluster::reach(config, "operator").await;
    let mut kafka = vec![Finding::of_attempt("kafka.brokers", "reachable", &cluster)];
    let mut checkpoint = Checkpoint::default();
    // Only the checkpoint knows which masks and expressions have followed a rename.
    let follows_renames = |section: &Table| section.masks() || section.has_expressions();
    if cluster.is_ok() && config.tables.iter().any(follows_renames) {
        let view = View::open_any(config).await;
        kafka.push(Finding::of_attempt("checkpoint", "readable", &view));
        checkpoint = view.map(|view| view.checkpoint).unwrap_or_default();
    }
    let found = Source::findings(config, &checkpoint).await;
    let failure = Finding::of_attempt("queries", "answered", &found);
    let (mysql, tables) = found.unwrap_or_else(|_| (vec![failure], Vec::new()));
    if let Ok(cluster) = &cluster {
        let sizes = tables
            .iter()
            .map(|(name, definition)| (name, definition.as_ref().map_or(0, |(_, bytes)| *bytes)));
        match kafka_findings(config, cluster, sizes).await {
            Ok(findings) => kafka.extend(findings),
            failed => kafka.push(Finding::of_attempt("requests", "answered", &failed)),
        }
    }
    let database = |name| names::table_in(&config.doris, name, &Policy::default()).database;
    let databases: BTreeSet<_> = tables.iter().map(|(name, _)| database(name)).collect();
    let doris = lockstep_doris::findings(&config.doris, &Vec::from_iter(databases)).await;
    Ok(Checked {
        mysql,
        kafka,
        doris,
    })
}

/// Takes each table with its size.
async fn kafka_findings<'a>(
    config: &Config,
    cluster: &Cluster,
    tables: impl Iterator<Item = (&'a TableName, u64)>,
) -> Result<Vec<Finding>> {
    let topics = cluster.admin.list_topics()?;
    let mut findings = lockstep_kafka::findings(
        cluster,
        config,
        &Source::topics(config, topics.keys().cloned(), tables),
    )
    .await?;
    if config.upstream.is_used() {
        let count = topics
            .keys()
            .filter(|topic| config.upstream.has(topic))
            .count();
        let fix = "correct upstream.topics, and let kafka.user read them";
        findings.push(Finding::new("upstream topics", count, "some").unless(
            count > 0,
            Grade::Failure,
            fix,
        ));
    }
    Ok(findings)
}

impl Checked {
    fn all(&self) -> impl Iterator<Item = (&str, &Finding)> {
        let servers = [
            ("MySQL", &self.mysql),
            ("Kafka", &self.kafka),
            ("Doris", &self.doris),
        ];
        servers
            .into_iter()
            .flat_map(|(server, findings)| findings.iter().map(move |finding| (server, finding)))
    }

    fn count(&self, grade: Grade) -> u64 {
        self.all()
            .filter(|(_, finding)| finding.grade == grade)
            .count() as u64
    }
}

impl Outcome for Checked {
    fn text(&self) -> String {
        let shown = |text: &str| {
            if text.is_empty() {
                "(empty)".into()
            } else {
                text.to_owned()
            }
        };
        let rows = self.all().map(
            |(
                server,
                Finding {
                    grade,
                    setting,
                    found,
                    wanted,
                    fix,
                    note,
                },
            )| {
                let grade = ["ok", "WARN", "FAIL"][*grade as usize];
                let advice: Vec<_> = fix
                    .iter()
                    .cloned()
                    .chain(note.iter().map(|note| format!("Note: {note}")))
                    .collect();
                [
                    grade.into(),
                    server.into(),
                    setting.clone(),
                    shown(found),
                    shown(wanted),
                    advice.join(". "),
                ]
            },
        );
        let table = columns(["", "SERVER", "SETTING", "FOUND", "WANTED", "FIX"], rows);
        format!(
            "{table}\n{}, {}\n",
            counted(self.count(Grade::Failure), "failure"),
            counted(self.count(Grade::Warning), "warning")
        )
    }

    fn needs_operator(&self) -> bool {
        self.count(Grade::Failure) > 0
    }
}
