//! Cascades, changes to tables without a key, removed partitions and ALTERs that keep the values,
//! with MySQL as the oracle.
//!
//! After each round of statements, `lockstep wait` must succeed, and Doris must then equal MySQL at
//! once. A snapshot fails its run, unless the run has drawn a case in which the docs allow one.
//! Runs share a pipeline and go through their rounds together.

mod bursts;
mod conversions;
mod domains;
mod expressions;
mod kinds;
mod partitions;
mod run;
mod schema;
mod snapshots;

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;

use self::kinds::Fallback;
use self::run::Run;
use super::wide::DORIS_SETTINGS;
use super::{Report, Verdict};
use crate::{Comparison, Databases, Doris, Pipeline, Role, Service, Stack};

/// Seeds 1 to 10 share the first pipeline, and so on, so a seed that is run alone meets the same
/// settings and faults.
const SEEDS_PER_PIPELINE: u64 = 10;
const DATABASES: &str = "unlogged_*";
const ROUNDS: usize = 3;
const REPLAY_ROUND: usize = 1;
const KILL_ROUND: usize = 2;
/// The longest that a kill waits after the first half of a round. A search takes about as long.
const KILL_WITHIN_MS: u64 = 800;

pub fn pipeline_of(seed: u64) -> u64 {
    seed.saturating_sub(1) / SEEDS_PER_PIPELINE
}

pub async fn run(stack: &Stack, seeds: &[u64]) -> Result<Report> {
    let mut runs = Vec::new();
    for &seed in seeds {
        runs.push(Run::prepare(&stack.mysql.sql, seed).await?);
    }
    let number = pipeline_of(seeds[0]);
    let second_doris = if number % 3 == 1 {
        Some(Doris::stand_in(&DORIS_SETTINGS).await?)
    } else {
        None
    };
    let mut batch = Batch {
        stack,
        number,
        sinks: start_sinks(stack, number, &runs, second_doris.as_ref())?,
        runs,
    };
    if let Err(error) = batch.play().await {
        // Any of the runs that were left may be to blame.
        for run in active(&mut batch.runs) {
            run.verdict = Some(Verdict::Wrong(format!("{error:#}")));
        }
    }
    let mut report = Report::default();
    for run in &batch.runs {
        report.seeds.insert(run.seed);
        report.statements += run.statements;
        report.tally.add(&run.author.tally);
        if let Some(verdict) = &run.verdict {
            let (seed, logs) = (run.seed, &batch.sinks[0].dir);
            let command = format!("make fuzz SEED={seed} RUNS=1 PARTS=unlogged");
            report.add_failure(seed, verdict, &run.database, &run.script, logs, &command)?;
        }
    }
    Ok(report)
}

/// The first has capture too. The second fills another Doris, so both have the same comparison.
fn start_sinks(
    stack: &Stack,
    number: u64,
    runs: &[Run],
    second: Option<&Doris>,
) -> Result<Vec<Pipeline>> {
    let sections: String = runs.iter().map(Run::settings).collect();
    let builder = || {
        stack
            .pipeline(DATABASES)
            .name(&format!("unlogged-{number}"))
            .toml(&sections)
    };
    let mut first = builder();
    if number % 4 >= 2 {
        // Doris is then further behind MySQL when a sink looks for rows in it.
        first = first.default_load_interval();
    }
    if number % 5 == 2 {
        first = first.toml("kafka.partitions = 2");
    }
    let mut sinks = vec![first.start(&Role::SEPARATE)?];
    if let Some(doris) = second {
        let settings = format!(
            "doris = {{ sink = 'second', query_address = '{}', http_address = '{}' }}",
            doris.sql.address(),
            doris.http_address
        );
        let mut sink = builder()
            .toml(&settings)
            .config_file(sinks[0].dir.join("second.toml"))
            .start(&[Role::Applier, Role::Writer])?;
        sink.comparison = Comparison::new(&stack.mysql.sql, &doris.sql, Databases::new(DATABASES));
        sinks.push(sink);
    }
    Ok(sinks)
}

struct Batch<'a> {
    stack: &'a Stack,
    number: u64,
    sinks: Vec<Pipeline>,
    runs: Vec<Run>,
}

fn active(runs: &mut [Run]) -> impl Iterator<Item = &mut Run> {
    runs.iter_mut().filter(|run| run.verdict.is_none())
}

impl Batch<'_> {
    async fn play(&mut self) -> Result<()> {
        if self.sinks.len() > 1 {
            self.note("second sink");
        }
        for sink in &self.sinks {
            sink.command(&["wait"]).await?;
        }
        let settled = snapshots::begun(self.stack, &self.sinks[0])?.len();
        ensure!(
            settled > 0,
            "the DDL topic does not show the first snapshots"
        );
        for round in 0..ROUNDS {
            if round == KILL_ROUND && self.number.is_multiple_of(2) {
                self.round_with_kills().await?;
            } else {
                let sinks = &self.sinks;
                try_join_all(active(&mut self.runs).map(|run| play_round(run, sinks, round)))
                    .await?;
            }
            for sink in &mut self.sinks {
                sink.services.iter_mut().try_for_each(Service::tend)?;
            }
        }
        self.forbid_snapshots(settled)?;
        // Equality in passing is not enough: what the services still held must not undo it.
        for sink in &mut self.sinks {
            sink.terminate().await?;
            for run in active(&mut self.runs) {
                if let Err(error) = run.comparison(sink).ensure_equal().await {
                    run.verdict = Some(Verdict::Wrong(format!("After the stop: {error:#}")));
                }
            }
        }
        Ok(())
    }

    /// Some services die with the first half's work under way, and miss the second half.
    async fn round_with_kills(&mut self) -> Result<()> {
        let mut rng = Rng::with_seed(self.number);
        let mut halves = Vec::new();
        let first_halves = active(&mut self.runs).map(|run| {
            let mut first = run.author.round();
            halves.push(first.split_off(first.len() / 2));
            async move { run.execute(&first).await }
        });
        try_join_all(first_halves).await?;
        tokio::time::sleep(Duration::from_millis(rng.u64(..KILL_WITHIN_MS))).await;
        let mut victims = Role::SEPARATE.to_vec();
        rng.shuffle(&mut victims);
        victims.truncate(rng.usize(1..=victims.len()));
        self.note("killed service");
        for &role in &victims {
            self.sinks[0].service(role).kill();
        }
        for (run, half) in active(&mut self.runs).zip(&halves) {
            run.note(&format!("Killed: {victims:?}"));
            run.execute(half).await?;
        }
        for role in victims {
            self.sinks[0].service(role).start()?;
        }
        try_join_all(active(&mut self.runs).map(|run| run.judge(&self.sinks))).await?;
        Ok(())
    }

    fn note(&mut self, name: &'static str) {
        for run in active(&mut self.runs) {
            run.note(&format!("Pipeline: {name}"));
            run.author.tally.count(("pipeline", name), 1);
        }
    }

    /// `settled` is the number of first snapshots.
    fn forbid_snapshots(&mut self, settled: usize) -> Result<()> {
        let later = snapshots::begun(self.stack, &self.sinks[0])?.split_off(settled);
        for run in active(&mut self.runs).filter(|run| run.fallback.is_none()) {
            let own = format!(".{}.", run.database);
            let mut lines = Vec::new();
            for it in later.iter().filter(|it| it.topic.contains(&own)) {
                lines.push(format!(
                    "{} had a snapshot, with cause {}",
                    it.topic, it.cause
                ));
            }
            if !lines.is_empty() {
                lines.sort();
                lines.dedup();
                run.verdict = Some(Verdict::Wrong(lines.join("\n")));
            }
        }
        Ok(())
    }
}

async fn play_round(run: &mut Run, sinks: &[Pipeline], round: usize) -> Result<()> {
    let (statements, pattern) = (run.author.round(), run.pattern());
    if run.fallback == Some(Fallback::Resync) {
        let (first, second) = statements.split_at(statements.len() / 3);
        run.execute(first).await?;
        run.note(&format!("lockstep resync '{pattern}'"));
        sinks[0].command(&["resync", &pattern]).await?;
        run.execute(second).await?;
    } else if round == REPLAY_ROUND && run.seed % 4 == 1 {
        run.note(&format!("Meanwhile: lockstep replay '{pattern}'"));
        let replay = sinks[0].invoke(&["replay", &pattern])?;
        // The statements are spread out, because the replay takes a moment to begin.
        let (answer, ()) = tokio::try_join!(replay.answer(), spread_out(run, &statements))?;
        // It may refuse, as when a table awaits a snapshot.
        run.note(&format!("The replay exits with {:?}.", answer.code));
        let times = (answer.code == Some(0)).into();
        run.author
            .tally
            .count(("pipeline", "replay beside cascades"), times);
    } else if run.seed % 4 == 2 {
        // Later statements then meet searches and reads that are half done.
        spread_out(run, &statements).await?;
    } else {
        run.execute(&statements).await?;
    }
    run.judge(sinks).await
}

async fn spread_out(run: &mut Run, statements: &[String]) -> Result<()> {
    for some in statements.chunks(statements.len().div_ceil(12)) {
        run.execute(some).await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
