//! How runs ended.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::stage::Run;
use super::{Tally, story};

const LOG_LINES_SHOWN: usize = 12;

/// How a run ended that did not pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Doris has a wrong row, a masked value has leaked, or a command has said what is not so.
    Wrong(String),
    /// A table has not caught up, and `lockstep wait` says so. Nothing else is wrong.
    Stuck(String),
}

pub struct Report {
    pub failed_seeds: BTreeSet<u64>,
    pub stuck_seeds: BTreeSet<u64>,
    pub seeds: BTreeSet<u64>,
    pub statements: usize,
    pub tally: Tally,
}

impl Default for Report {
    fn default() -> Self {
        let (failed_seeds, stuck_seeds, seeds) = Default::default();
        Self {
            failed_seeds,
            stuck_seeds,
            seeds,
            statements: 0,
            tally: Tally::of(&[]),
        }
    }
}

impl Report {
    pub fn passed(&self) -> usize {
        self.seeds.len() - self.failed_seeds.union(&self.stuck_seeds).count()
    }

    /// A stuck run has not passed, because every table must catch up once its causes are gone.
    pub fn have_all_passed(&self) -> bool {
        self.passed() == self.seeds.len()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.failed_seeds.extend(other.failed_seeds);
        self.stuck_seeds.extend(other.stuck_seeds);
        self.stuck_seeds
            .retain(|seed| !self.failed_seeds.contains(seed));
        self.seeds.extend(other.seeds);
        self.statements += other.statements;
        self.tally.add(&other.tally);
    }

    /// Counts a story. One that did not pass is saved in `logs`, the folder of its pipeline's logs,
    /// and told of. `command` is the one that runs it again.
    pub(crate) fn add_story(&mut self, run: &Run, logs: &Path, command: &str) -> Result<()> {
        let story::Story { seed, database, .. } = &run.story;
        self.seeds.insert(*seed);
        self.statements += run.statements;
        self.tally.add(&run.tally);
        match &run.verdict {
            Some(verdict) => self.add_failure(*seed, verdict, database, &run.script, logs, command),
            None => Ok(()),
        }
    }

    /// Saves the script of a run that did not pass beside its logs, and tells of it.
    pub(super) fn add_failure(
        &mut self,
        seed: u64,
        verdict: &Verdict,
        database: &str,
        script: &str,
        logs: &Path,
        command: &str,
    ) -> Result<()> {
        let (label, text, seeds) = match verdict {
            Verdict::Wrong(text) => ("FAILED", text, &mut self.failed_seeds),
            Verdict::Stuck(text) => ("STUCK ", text, &mut self.stuck_seeds),
        };
        seeds.insert(seed);
        let file = logs.join(format!("{}.sql", database.replace('_', "-")));
        let notes = text
            .lines()
            .map(str::to_owned)
            .chain(last_complaints(logs, database)?);
        let notes: String = notes.map(|line| format!("--   {line}\n")).collect();
        let saved = format!("-- Found by `{command}`.\n{notes}{script}");
        fs::write(&file, saved).with_context(|| format!("cannot write {}", file.display()))?;
        println!(
            "{label}  seed {seed}. Run it again with `{command}`, or read {}",
            file.display()
        );
        for line in text.lines().take(LOG_LINES_SHOWN) {
            println!("        {line}");
        }
        Ok(())
    }

    /// Prints the closing lines. `dir` has the files of the runs that did not pass.
    pub(crate) fn print(&self, dir: &Path) {
        println!("{}\n{} statements accepted", self.tally, self.statements);
        for (label, seeds) in [("Failed", &self.failed_seeds), ("Stuck", &self.stuck_seeds)] {
            if !seeds.is_empty() {
                println!("{label} seeds: {:?}", Vec::from_iter(seeds));
            }
        }
        if !self.have_all_passed() {
            println!("Statements and logs: {}", dir.display());
        }
        println!(
            "{} passed, {} stuck, {} failed",
            self.passed(),
            self.stuck_seeds.len(),
            self.failed_seeds.len()
        );
    }
}

/// The last warnings and errors about the database's tables.
fn last_complaints(logs: &Path, database: &str) -> Result<Vec<String>> {
    let (own, mut lines) = (format!("{database}."), Vec::new());
    for file in fs::read_dir(logs)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "log") {
            let log = String::from_utf8_lossy(&fs::read(path)?).into_owned();
            lines.extend(
                log.lines()
                    .filter(|it| it.contains(&own) && !it.contains(" INFO "))
                    .map(str::to_owned),
            );
        }
    }
    // Each line starts with its time.
    lines.sort();
    Ok(lines.split_off(lines.len().saturating_sub(LOG_LINES_SHOWN)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stuck_run_fails_the_whole() {
        let mut report = Report::default();
        report.seeds.extend([1, 2]);
        assert!(report.have_all_passed());
        report.stuck_seeds.insert(2);
        assert!(!report.have_all_passed());
    }
}
