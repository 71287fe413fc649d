//! Holds Doris, `status`, `verify` and Kafka against the models.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::{Run, Sink, Stage};
use crate::fuzz::Verdict;
use crate::fuzz::leaks::{secrets_in, secrets_in_kafka};
use crate::model::{Model, Step};
use crate::{Pipeline, Stack};

/// How long a difference may outlast `lockstep wait`, which cannot know of a snapshot that a sink
/// has yet to ask for.
const PATIENCE: Duration = Duration::from_secs(15);
const COMPARE_EVERY: Duration = Duration::from_secs(2);
const VERIFY: [&str; 3] = ["verify", "--timeout", "120s"];

impl Stage {
    /// Ends a stretch that is closed, and gives a verdict to each run that went wrong in it.
    pub async fn judge(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        self.note("Doris is compared with the model.");
        let mut mysql = stack.mysql.sql.connect().await?;
        for run in self.active() {
            run.check_model(&mut mysql).await?;
        }
        mysql.disconnect().await?;
        for sink in self.sinks.clone() {
            self.compare(stack, pipeline, sink).await?;
            self.check_status(pipeline, sink).await?;
        }
        for run in self.active() {
            run.count(
                ("seen", "kept row"),
                run.model().captured().map(|table| table.kept_rows()).sum(),
            );
            run.count(
                ("seen", "marked row"),
                run.model()
                    .captured()
                    .map(|table| table.marked_rows())
                    .sum(),
            );
        }
        self.index += 1;
        Ok(())
    }

    async fn compare(&mut self, stack: &Stack, pipeline: &mut Pipeline, sink: Sink) -> Result<()> {
        let (started, mut right) = (Instant::now(), BTreeSet::new());
        loop {
            let (mut doris, is_final) = (
                stack.doris.sql.connect().await?,
                started.elapsed() > PATIENCE,
            );
            for run in self
                .active()
                .filter(|run| !right.contains(&run.story.seed))
                .collect::<Vec<_>>()
            {
                let differences = match sink.read(&mut doris, &run.story.database).await {
                    Ok(warehouse) => {
                        let differences = run.model_of(sink).differences(&warehouse, &[]);
                        if differences.is_empty() {
                            run.model_of(sink).conclude(Some(&warehouse));
                            right.insert(run.story.seed);
                        }
                        differences
                    }
                    Err(error) => vec![format!("{error:#}")],
                };
                if is_final {
                    fail(run, sink, &differences);
                }
            }
            doris.disconnect().await?;
            if self.active().all(|run| right.contains(&run.story.seed)) {
                return Ok(());
            }
            tokio::time::sleep(COMPARE_EVERY).await;
            self.wait(stack, pipeline).await?;
        }
    }

    /// `status` must list the model's tables, all as streaming. It can be a few seconds behind.
    async fn check_status(&mut self, pipeline: &mut Pipeline, sink: Sink) -> Result<()> {
        let started = Instant::now();
        loop {
            let status = self.insist(pipeline, sink, &["status"], &[]).await?;
            let (mut is_agreed, is_final) = (true, started.elapsed() > PATIENCE);
            for run in self.active() {
                let told = told_of(run, &status, |it| {
                    format!("{} {}", it["state"], it["detail"])
                });
                let differences = disagreements("status", &told, run.model(), |_| {
                    r#""streaming" null"#.to_owned()
                });
                is_agreed &= differences.is_empty();
                if is_final {
                    fail(run, sink, &differences);
                }
            }
            if is_agreed || is_final {
                return Ok(());
            }
            tokio::time::sleep(COMPARE_EVERY).await;
        }
    }

    /// `verify --repair` must find the tables that were changed without the binlog, and no others.
    pub(super) async fn repair(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        self.note("lockstep verify --repair");
        let (index, tables) = (self.index, self.patterns());
        if tables.is_empty() {
            return Ok(());
        }
        let found = self
            .insist(
                pipeline,
                Sink::First,
                &[&VERIFY[..], &["--repair"]].concat(),
                &tables,
            )
            .await?;
        for run in self.active() {
            let written = |step: &Step| {
                if let Step::Write { table, .. } = step {
                    Some(table.clone())
                } else {
                    None
                }
            };
            let damaged: Vec<_> = run.story.stretches[index].halves[0]
                .iter()
                .filter_map(written)
                .collect();
            let told = told_of(run, &found, |it| match it["result"].as_str() {
                Some(result @ ("equal" | "repaired")) => result.to_owned(),
                _ => it.to_string(),
            });
            let wanted = |name: &str| {
                if damaged.iter().any(|it| it == name) {
                    "repaired"
                } else {
                    "equal"
                }
                .to_owned()
            };
            let differences = disagreements("verify --repair", &told, run.model(), wanted);
            fail(run, Sink::First, &differences);
            run.count(
                ("seen", "table that verify repaired"),
                told.values().filter(|it| *it == "repaired").count(),
            );
        }
        // A repair goes through Kafka, so it reaches every sink.
        self.wait(stack, pipeline).await
    }

    /// The checks that come once, after the last stretch. The services have stopped when it
    /// returns.
    pub async fn finish(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        for sink in self.sinks.clone() {
            self.check_verify(pipeline, sink).await?;
        }
        self.stop(pipeline).await?;
        // Being right in passing is not enough: what the writers still held must not undo it.
        let mut doris = stack.doris.sql.connect().await?;
        for sink in self.sinks.clone() {
            for run in self.active() {
                let warehouse = sink.read(&mut doris, &run.story.database).await?;
                let differences = run.model_of(sink).differences(&warehouse, &[]);
                fail(run, sink, &differences);
            }
        }
        if self.environment.ends_with_gap {
            self.capture_after_gap(stack, pipeline).await?;
        }
        self.check_leaks(stack, pipeline).await
    }

    async fn check_verify(&mut self, pipeline: &mut Pipeline, sink: Sink) -> Result<()> {
        let tables = self.patterns();
        if tables.is_empty() {
            return Ok(());
        }
        self.note("lockstep verify");
        let found = self.insist(pipeline, sink, &VERIFY, &tables).await?;
        for run in self.active() {
            let told = told_of(run, &found, |it| match it["result"].as_str() {
                Some("equal") => format!("equal, with {} rows and {} kept", it["rows"], it["kept"]),
                _ => it.to_string(),
            });
            let model = &*run.model_of(sink);
            let wanted = |name: &str| {
                let table = model.table(name);
                // Without a key, `verify` leaves kept rows out instead of counting them.
                let kept = if table.is_keyless() {
                    0
                } else {
                    table.kept_rows()
                };
                let rows = table.published().count();
                format!("equal, with {rows} rows and {kept} kept")
            };
            let differences = disagreements("verify", &told, model, wanted);
            fail(run, sink, &differences);
        }
        Ok(())
    }

    /// A leak also fails a run that was only stuck.
    async fn check_leaks(&mut self, stack: &Stack, pipeline: &Pipeline) -> Result<()> {
        let mut places = secrets_in_kafka(&stack.kafka, &pipeline.name).await?;
        for file in fs::read_dir(&pipeline.dir)? {
            let path = file?.path();
            for secret in secrets_in(&fs::read(&path)?) {
                places.insert(secret, path.display().to_string());
            }
        }
        for run in &mut self.runs {
            let leaks = run
                .model()
                .secrets()
                .filter_map(|it| Some(format!("the masked value {it} is in {}", places.get(it)?)));
            let leaks: Vec<_> = leaks.collect();
            run.count(
                ("seen", "value kept out of Kafka"),
                run.model().secrets().count() - leaks.len(),
            );
            if !leaks.is_empty() {
                run.verdict = Some(Verdict::Wrong(leaks.join("\n")));
            }
        }
        Ok(())
    }
}

fn fail(run: &mut Run, sink: Sink, differences: &[String]) {
    if !differences.is_empty() {
        run.verdict = Some(Verdict::Wrong(format!(
            "{sink:?} sink: {}",
            differences.join("\n")
        )));
    }
}

/// What a command's answer says of each of the run's tables.
fn told_of(run: &Run, answer: &Value, say: impl Fn(&Value) -> String) -> BTreeMap<String, String> {
    let tables = answer["tables"].as_array().into_iter().flatten();
    tables
        .filter_map(|it| Some((run.own(it["table"].as_str()?)?.to_owned(), say(it))))
        .collect()
}

fn disagreements(
    command: &str,
    told: &BTreeMap<String, String>,
    model: &Model,
    wanted: impl Fn(&str) -> String,
) -> Vec<String> {
    let wanted: BTreeMap<_, _> = model
        .captured()
        .map(|table| (table.name.clone(), wanted(&table.name)))
        .collect();
    let mut differences = Vec::new();
    for name in wanted.keys().chain(told.keys()).collect::<BTreeSet<_>>() {
        let [wanted, told] =
            [&wanted, told].map(|all| all.get(name).map_or("nothing", String::as_str));
        if wanted != told {
            differences.push(format!(
                "{name}: {command} should say {wanted}, but says {told}"
            ));
        }
    }
    differences
}
