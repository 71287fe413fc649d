//! Shares the seeds out to pipelines, and adds up how they ended.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::stage::{Environment, Stage};
use super::{Report, Verdict, unlogged, wide};
use crate::{Doris, Kafka, MySql, Pipeline, Role, RunDir, Stack};

/// Each has its own MySQL, and mostly waits.
const PIPELINES_AT_ONCE: usize = 4;
/// Each seed of this part runs its own `wait`, and forty of those starve a broker on two cores.
const UNLOGGED_AT_ONCE: usize = 2;
/// Many runs share the budget for refreshes, which would otherwise set the pace.
pub(super) const NO_RESTS: &str = "snapshot.refresh_percent = 200";

/// A seed has all of them, each in databases of its own.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Table settings, cut-overs, bad rows and commands, judged by the model.
    Settings,
    /// The grammar's wide DDL and types on plain tables, judged by MySQL.
    Grammar,
    /// Cascades and tables without a key, judged by MySQL and by the snapshots that they cost.
    Unlogged,
}

/// Runs the seeds from `first_seed` on, printing each one that does not pass and then the totals.
/// With no `parts`, all are run.
pub async fn run(first_seed: u32, runs: u32, parts: &[Part]) -> Result<Report> {
    let dir = RunDir::create("fuzz")?;
    let kafka = Kafka::shared_or_start(&dir).await?;
    let seeds: Vec<_> = (u64::from(first_seed)..).take(runs as usize).collect();
    let share_a_pipeline =
        |first: &u64, next: &u64| Environment::number_of(*first) == Environment::number_of(*next);
    let stories = seeds
        .chunk_by(share_a_pipeline)
        .map(|seeds| (Part::Settings, seeds));
    let grammars = seeds
        .chunks(wide::RUNS_PER_PIPELINE)
        .map(|seeds| (Part::Grammar, seeds));
    let cascades = seeds
        .chunk_by(|first, next| unlogged::pipeline_of(*first) == unlogged::pipeline_of(*next))
        .map(|seeds| (Part::Unlogged, seeds));
    let is_wanted = |(part, _): &(Part, _)| parts.is_empty() || parts.contains(part);
    let light: Vec<_> = stories.chain(grammars).filter(is_wanted).collect();
    let heavy: Vec<_> = cascades.filter(is_wanted).collect();
    let mut report = Report::default();
    for (batches, at_once) in [(light, PIPELINES_AT_ONCE), (heavy, UNLOGGED_AT_ONCE)] {
        let mut batches = stream::iter(batches)
            .map(|(part, seeds)| run_batch(&dir, &kafka, part, seeds))
            .buffer_unordered(at_once);
        while let Some(batch) = batches.try_next().await? {
            report.add(batch);
        }
    }
    drop(kafka);
    report.print(dir.path());
    if report.passed() == seeds.len() {
        dir.remove()?;
    }
    Ok(report)
}

async fn run_batch(dir: &RunDir, kafka: &Kafka, part: Part, seeds: &[u64]) -> Result<Report> {
    let environment = Environment::of_seed(seeds[0]);
    let doris_settings = if part == Part::Settings {
        environment.doris_settings()
    } else {
        wide::DORIS_SETTINGS.into()
    };
    let stack = Stack {
        mysql: MySql::start(dir, &[]).await?,
        kafka: Kafka::shared(kafka.brokers().to_owned()),
        doris: Doris::stand_in(&doris_settings).await?,
        dir: dir.clone(),
    };
    let report = match part {
        Part::Settings => run_stories(&stack, seeds, environment).await?,
        Part::Grammar => wide::run(&stack, seeds).await?,
        Part::Unlogged => unlogged::run(&stack, seeds).await?,
    };
    // Every client reads the names of all topics, so those of earlier batches would slow the later
    // ones.
    stack.kafka.delete_own_topics().await?;
    let (first, last, stuck, failed) = (
        seeds[0],
        seeds[seeds.len() - 1],
        report.stuck_seeds.len(),
        report.failed_seeds.len(),
    );
    println!("seeds {first} to {last}, {part:?}: {stuck} stuck, {failed} failed");
    Ok(report)
}

async fn run_stories(stack: &Stack, seeds: &[u64], environment: Environment) -> Result<Report> {
    let mut stage = Stage::prepare(stack, seeds, environment, &environment.acts()).await?;
    let builder = stack
        .pipeline("story_*")
        .name(&format!("story-{}", seeds[0]));
    let mut pipeline = builder
        .toml(NO_RESTS)
        .toml(&environment.to_toml())
        .start(&[])?;
    pipeline.timeout *= 4;
    pipeline.add(Role::Run)?;
    if let Err(error) = play(&mut stage, stack, &mut pipeline).await {
        // Any of the runs that were left may be to blame.
        println!("{error:#}");
        for run in stage.runs.iter_mut().filter(|run| run.verdict.is_none()) {
            run.verdict = Some(Verdict::Wrong(
                format!("{error:#}")
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
            ));
        }
    }
    let mut report = Report::default();
    for run in &stage.runs {
        report.add_story(
            run,
            &pipeline.dir,
            &format!("make fuzz SEED={} RUNS=1 PARTS=settings", run.story.seed),
        )?;
    }
    Ok(report)
}

async fn play(stage: &mut Stage, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
    stage.start(pipeline).await?;
    while !stage.is_over() {
        stage.open(stack, pipeline).await?;
        stage.turn(stack, pipeline).await?;
        stage.close(stack, pipeline).await?;
        stage.judge(stack, pipeline).await?;
    }
    stage.finish(stack, pipeline).await
}
