//! Plays stories through one pipeline, and does what its operator would.
//!
//! The runs go through each stretch together, so that they share restarts, commands and waits. A
//! stretch is [`Stage::open`], [`Stage::turn`], [`Stage::close`] and [`Stage::judge`]. Whoever
//! drives it may play single steps and bring about faults in between.

mod environment;
mod hazards;
mod judge;
mod pauses;
mod run;
mod sink;
mod wait;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::task::JoinSet;

pub use self::environment::Environment;
pub use self::run::Run;
use self::sink::Sink;
use super::story::{Act, Command, Harm, Story, string_limit};
use crate::model::Slip;
use crate::{Answer, Pipeline, Service, Stack};

/// Long enough for the pipeline to meet the bad rows, and to park their tables.
const TIME_TO_PARK: &str = "3s";
const TIME_TO_REPLAY: Duration = Duration::from_secs(60);

pub struct Stage {
    pub runs: Vec<Run>,
    environment: Environment,
    acts: Vec<(Act, Harm)>,
    /// The stretch under way.
    index: usize,
    sinks: Vec<Sink>,
    second_sink: Vec<Service>,
    replays: JoinSet<Result<Answer>>,
    /// Some table may be paused or parked until the stretch is closed.
    is_holding: bool,
}

impl Stage {
    /// Does all that comes before the pipeline's first start.
    pub async fn prepare(
        stack: &Stack,
        seeds: &[u64],
        environment: Environment,
        acts: &[(Act, Harm)],
    ) -> Result<Self> {
        let sinks = if environment.has_second_sink {
            vec![Sink::First, Sink::Second]
        } else {
            vec![Sink::First]
        };
        let mut runs: Vec<_> = seeds
            .iter()
            .map(|&seed| Run::new(Story::draw(seed, acts), &sinks))
            .collect();
        for run in &mut runs {
            run.note(&format!("{environment:?}"));
            run.count(("seen", "second sink"), environment.has_second_sink.into());
            run.count(
                ("seen", "short tombstone and label lives"),
                environment.forgets_soon.into(),
            );
            stack
                .mysql
                .sql
                .execute(&format!("CREATE DATABASE {}", run.story.database))
                .await?;
        }
        let (second_sink, replays) = Default::default();
        let mut stage = Self {
            runs,
            environment,
            acts: acts.to_vec(),
            index: 0,
            sinks,
            second_sink,
            replays,
            is_holding: false,
        };
        stage.limit_strings(stack, 0).await?;
        stage.queue_half(0);
        stage.play(stack, usize::MAX).await?;
        Ok(stage)
    }

    /// Gives the settings to a pipeline that has yet to start, and starts it.
    pub async fn start(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        if let Some(slip) = self.environment.slip {
            self.capture_with_slip(pipeline, slip).await?;
        }
        self.configure(pipeline, None)?;
        pipeline.services.iter_mut().try_for_each(Service::start)?;
        if self.sinks.contains(&Sink::Second) {
            self.second_sink = Sink::Second.start_services(pipeline)?;
        }
        self.note("The services start.");
        Ok(())
    }

    fn configure(&self, pipeline: &Pipeline, slip: Option<Slip>) -> Result<()> {
        let (mut sections, mut excluded) = (String::new(), Vec::new());
        for run in &self.runs {
            let mut settings = run.model().settings.clone();
            if let Some(slip) = slip {
                settings = settings.misspelt(slip);
            }
            sections += &settings.to_toml(&run.story.database);
            if run.model().settings.excludes_helpers {
                excluded.push(format!("{}._*", run.story.database));
            }
        }
        let mut config: toml::Table = fs::read_to_string(&pipeline.config_file)?.parse()?;
        config.remove("table");
        config.extend(sections.parse::<toml::Table>()?);
        let mysql = config["mysql"]
            .as_table_mut()
            .context("the configuration has no [mysql]")?;
        mysql.insert("exclude".to_owned(), excluded.into());
        // A run that has ended still has the key of its time.
        let current = self
            .runs
            .iter()
            .find(|run| run.verdict.is_none())
            .unwrap_or(&self.runs[0]);
        mysql.insert(
            "hash_key".to_owned(),
            current.model().settings.hash_key.clone().into(),
        );
        Ok(fs::write(&pipeline.config_file, config.to_string())?)
    }

    pub fn is_over(&self) -> bool {
        self.index == self.acts.len() || self.runs.iter().all(|run| run.verdict.is_some())
    }

    /// Whether some table may be waiting for its operator, who acts only when the stretch is closed.
    pub fn may_stand_still(&self) -> bool {
        self.is_holding || self.runs.iter().any(|run| run.model().may_park())
    }

    fn act(&self) -> Act {
        self.acts[self.index].0
    }

    fn active(&mut self) -> impl Iterator<Item = &mut Run> {
        self.runs.iter_mut().filter(|run| run.verdict.is_none())
    }

    pub fn note(&mut self, text: &str) {
        for run in self.active() {
            run.note(text);
        }
    }

    fn queue_half(&mut self, half: usize) {
        let index = self.index;
        for run in self.active() {
            run.queue
                .extend(run.story.stretches[index].halves[half].clone());
        }
    }

    /// Plays up to `most` of each run's waiting steps.
    pub async fn play(&mut self, stack: &Stack, most: usize) -> Result<()> {
        try_join_all(self.active().map(|run| run.play(stack, most))).await?;
        Ok(())
    }

    async fn limit_strings(&self, stack: &Stack, stretch: usize) -> Result<()> {
        stack
            .doris
            .control(&format!(
                "settings?string_type_length_soft_limit_bytes={}",
                string_limit(stretch)
            ))
            .await
    }

    /// The tables of the runs that have drawn the command for this stretch.
    fn tables_for(&mut self, command: Command) -> Vec<String> {
        let (index, mut tables) = (self.index, Vec::new());
        for run in self
            .active()
            .filter(|run| run.story.stretches[index].commands.contains(&command))
        {
            run.note(&format!(
                "lockstep {} '{}'",
                format!("{command:?}").to_lowercase(),
                run.pattern()
            ));
            tables.push(run.pattern());
        }
        tables
    }

    /// Gives a command again while it fails, as it does while a server is down.
    async fn insist(
        &mut self,
        pipeline: &mut Pipeline,
        sink: Sink,
        command: &[&str],
        tables: &[String],
    ) -> Result<Value> {
        let started = Instant::now();
        loop {
            pipeline
                .services
                .iter_mut()
                .chain(&mut self.second_sink)
                .try_for_each(Service::tend)?;
            match sink.ask(pipeline, command, tables).await {
                Err(_) if started.elapsed() < pipeline.timeout => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                answer => return answer,
            }
        }
    }

    /// Begins a stretch, whose first half then waits to be played. Only the first sink is ever
    /// paused.
    pub async fn open(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        let (index, act) = (self.index, self.act());
        if act == Act::Start {
            return Ok(());
        }
        let paused = self.tables_for(Command::Pause);
        if !paused.is_empty() {
            self.insist(pipeline, Sink::First, &["pause"], &paused)
                .await?;
        }
        self.is_holding = !paused.is_empty()
            || self
                .active()
                .any(|run| run.story.stretches[index].has_bad_rows);
        self.queue_half(0);
        if matches!(act, Act::Restart { .. }) {
            self.stop(pipeline).await?;
            self.remember_paused(stack).await?;
            self.play(stack, usize::MAX).await?;
            self.configure(pipeline, None)?;
            pipeline
                .services
                .iter_mut()
                .chain(&mut self.second_sink)
                .try_for_each(Service::start)?;
            self.note("The services start.");
        }
        Ok(())
    }

    async fn stop(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        self.note("The services stop.");
        try_join_all(
            pipeline
                .services
                .iter_mut()
                .chain(&mut self.second_sink)
                .map(Service::stop),
        )
        .await?;
        Ok(())
    }

    /// Ends the first half and gives the commands that come between. The second half then waits to
    /// be played.
    pub async fn turn(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        self.play(stack, usize::MAX).await?;
        let resynced = self.tables_for(Command::Resync);
        if !resynced.is_empty() {
            self.insist(pipeline, Sink::First, &["resync"], &resynced)
                .await?;
        }
        let replayed = self.tables_for(Command::Replay);
        if !replayed.is_empty() {
            self.replays.spawn(
                Sink::First
                    .invoke(pipeline, &["replay"], &replayed)?
                    .answer(),
            );
        }
        self.queue_half(1);
        Ok(())
    }

    /// Ends the second half, removes every cause for a table to stand still, and waits for the
    /// sinks.
    pub async fn close(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        self.play(stack, usize::MAX).await?;
        let index = self.index;
        self.check_flow(stack, pipeline).await?;
        self.resume(stack, pipeline).await?;
        let with_bad_rows = self
            .active()
            .filter(|run| run.story.stretches[index].has_bad_rows);
        let with_bad_rows: Vec<_> = with_bad_rows.map(|run| run.pattern()).collect();
        if !with_bad_rows.is_empty() {
            self.insist(
                pipeline,
                Sink::First,
                &["wait", "--timeout", TIME_TO_PARK],
                &with_bad_rows,
            )
            .await?;
            self.note(&format!(
                "Doris's string limit rises from {} to {}.",
                string_limit(index),
                string_limit(index + 1)
            ));
        }
        self.limit_strings(stack, index + 1).await?;
        for run in self.active() {
            run.queue
                .extend(run.story.stretches[index].corrections.clone());
            for kind in run.story.stretches[index].kinds.clone() {
                run.count(kind, 1);
            }
        }
        self.play(stack, usize::MAX).await?;
        self.is_holding = false;
        // Without such a setting there is no topic to read.
        let mut sections = self
            .runs
            .iter()
            .flat_map(|run| &run.model().settings.sections);
        let redrives = !with_bad_rows.is_empty() && sections.any(|section| section.dead_letters);
        if redrives {
            self.wait_without_verdict(stack, pipeline).await?;
        } else {
            self.wait(stack, pipeline).await?;
        }
        if !self.replays.is_empty() {
            // The replay of a table that is stuck never ends.
            let _ = tokio::time::timeout(TIME_TO_REPLAY, self.replays.join_next()).await;
            self.replays.shutdown().await;
        }
        if redrives {
            self.redrive(stack, pipeline).await?;
        }
        if self.act() == Act::Repair {
            self.repair(stack, pipeline).await?;
        }
        Ok(())
    }

    async fn redrive(&mut self, stack: &Stack, pipeline: &mut Pipeline) -> Result<()> {
        self.note("lockstep redrive");
        let told = self
            .insist(pipeline, Sink::First, &["redrive"], &[])
            .await?
            .to_string();
        for run in self.active() {
            run.count(
                ("seen", "redrive"),
                told.contains(&format!("{}.", run.story.database)).into(),
            );
        }
        self.wait(stack, pipeline).await
    }
}
