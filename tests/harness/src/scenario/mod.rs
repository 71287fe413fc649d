//! Runs SQL scripts through the pipeline, with MySQL as the oracle.

mod script;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
pub use script::find;
use script::{Script, stem};

use crate::{Databases, Doris, MySql, Role, Stack};

pub struct Outcome {
    /// The file's stem.
    pub name: String,
    /// The number of repeat snapshots, or why the scenario failed.
    pub result: Result<u64>,
}

/// Runs the files in turn, printing a line for each and then the totals.
pub async fn run(files: &[PathBuf]) -> Result<Vec<Outcome>> {
    let mut runner = Runner { stack: Stack::start("scenario").await?, mysqld_flags: Vec::new() };
    let mut outcomes = Vec::new();
    for (file, number) in files.iter().zip(1..) {
        let (name, started) = (stem(file), Instant::now());
        let result = runner.run(file, &format!("s{number}-{name}")).await;
        let seconds = started.elapsed().as_secs_f64();
        match &result {
            Ok(repeats) => println!("ok      {name:<32} {seconds:5.1} s  {repeats} repeat snapshots"),
            Err(error) => {
                let reason = format!("{error:#}").replace('\n', "\n    ");
                println!("FAILED  {name:<32} {seconds:5.1} s\n    {reason}");
            }
        }
        outcomes.push(Outcome { name, result });
    }

    let failed: Vec<_> = outcomes.iter().filter(|it| it.result.is_err()).map(|it| it.name.as_str()).collect();
    if failed.is_empty() {
        runner.stack.finish()?;
    } else {
        println!("Failed: {}\nLogs: {}", failed.join(" "), runner.stack.dir.path().display());
    }
    println!("{} passed, {} failed", outcomes.len() - failed.len(), failed.len());
    Ok(outcomes)
}

struct Runner {
    stack: Stack,
    mysqld_flags: Vec<String>,
}

impl Runner {
    async fn run(&mut self, file: &Path, pipeline_name: &str) -> Result<u64> {
        let script = Script::read(file)?;
        self.prepare_servers(&script).await?;

        self.run_half(&script, &script.before_start).await?;
        let mut pipeline = self.stack.pipeline(&script.databases).name(pipeline_name).start(&[Role::Run])?;
        pipeline.wait_until_equal().await.map_err(|error| error.context("before @start"))?;
        self.run_half(&script, &script.after_start).await?;
        pipeline.wait_until_equal().await.map_err(|error| error.context("after @start"))?;
        let repeat_snapshots = pipeline.repeat_snapshots().await?;

        // Equality in passing is not enough: what the writer still held must not undo it.
        pipeline.terminate().await?;
        let drained = pipeline.comparison.ensure_equal().await;
        drained.map_err(|error| pipeline.with_logs(error.context("after the pipeline drained")))?;
        fs::remove_dir_all(&pipeline.dir)?;
        Ok(repeat_snapshots)
    }

    /// Each script gets an empty Doris. MySQL is kept unless its flags or its databases are in the way.
    async fn prepare_servers(&mut self, script: &Script) -> Result<()> {
        self.stack.doris = Doris::stand_in(&as_strs(&script.doris_settings)).await?;
        let own = Databases::new(&script.databases);
        if script.mysqld_flags != self.mysqld_flags || self.databases().await?.iter().any(|name| own.contains(name)) {
            self.stack.mysql = MySql::start(&self.stack.dir, &as_strs(&script.mysqld_flags)).await?;
            self.mysqld_flags.clone_from(&script.mysqld_flags);
        }
        Ok(())
    }

    /// A database outside the pattern would be neither captured nor compared, and the script would pass untested.
    async fn run_half(&self, script: &Script, half: &[u8]) -> Result<()> {
        let before = self.databases().await?;
        self.stack.mysql.run_script(half).await?;
        let own = Databases::new(&script.databases);
        for name in self.databases().await?.difference(&before) {
            ensure!(
                own.contains(name),
                "database {name} does not match {}; start its name with the file's stem in snake_case",
                script.databases
            );
        }
        Ok(())
    }

    async fn databases(&self) -> Result<BTreeSet<String>> {
        Ok(self.stack.mysql.sql.query("SHOW DATABASES").await?.into_iter().collect())
    }
}

fn as_strs(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}
