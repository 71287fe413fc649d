//! Random faults in random DDL and DML, with MySQL as the oracle. [`run`] is `make chaos`.
//!
//! A run has a pipeline, a stand-in and a workload of its own. Runs mostly wait, so several lanes go at once, each
//! with a MySQL and a Kafka that its runs use in turn. A seed fixes the faults and statements, but not their timing.

mod faults;
mod inject;
mod run;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use self::faults::{FAULTS, Fault};
use self::run::Run;
use crate::{Doris, Kafka, MySql, RunDir, Stack};

/// The first has three brokers.
const LANES: u64 = 6;
/// A frozen capture can hold a table's lock, and the workload then draws another statement.
const MYSQL_FLAGS: [&str; 1] = ["--lock-wait-timeout=5"];

#[derive(Default)]
pub struct Report {
    pub passed: usize,
    pub failed_seeds: Vec<u64>,
    /// How often each kind took effect. One that was armed and never fired does not count.
    pub faults: BTreeMap<String, usize>,
}

struct Outcome {
    seed: u64,
    faults: Vec<Fault>,
    has_passed: bool,
}

/// Runs the seeds from `first_seed` on, printing each outcome and then the totals.
pub async fn run(first_seed: u32, runs: u32) -> Result<Report> {
    let dir = RunDir::create("chaos")?;
    let lanes = (0..LANES).map(|lane| {
        let seeds = (u64::from(first_seed)..).take(runs as usize).filter(|seed| seed % LANES == lane).collect();
        run_lane(&dir, seeds, lane == 0)
    });
    let mut report =
        Report { faults: FAULTS.iter().map(|(_, fault)| (fault.to_string(), 0)).collect(), ..Report::default() };
    for Outcome { seed, faults, has_passed } in try_join_all(lanes).await?.into_iter().flatten() {
        faults.iter().for_each(|fault| *report.faults.entry(fault.to_string()).or_default() += 1);
        report.passed += usize::from(has_passed);
        report.failed_seeds.extend((!has_passed).then_some(seed));
    }
    report.faults.iter().for_each(|(kind, times)| println!("{times:>7}  {kind}"));
    let (total, at_zero) = (report.faults.values().sum::<usize>(), report.faults.values().filter(|&&n| n == 0).count());
    println!("{total} faults of {} kinds, {at_zero} at zero", report.faults.len());
    if report.failed_seeds.is_empty() {
        dir.remove()?;
    } else {
        println!("Failed seeds: {:?}\nStatements and logs: {}", report.failed_seeds, dir.path().display());
    }
    println!("{} passed, {} failed", report.passed, report.failed_seeds.len());
    Ok(report)
}

async fn run_lane(dir: &RunDir, seeds: Vec<u64>, has_three_brokers: bool) -> Result<Vec<Outcome>> {
    let (mut reusable, mut outcomes) = (None, Vec::new());
    for seed in seeds {
        let (mysql, kafka) = match reusable.take() {
            Some(servers) => servers,
            None => {
                let kafka =
                    async { if has_three_brokers { Kafka::start_three(dir).await } else { Kafka::start(dir).await } };
                tokio::try_join!(MySql::start(dir, &MYSQL_FLAGS), kafka)?
            }
        };
        let doris = Doris::stand_in(&["heavy_job_ms=30", "busy_after_job_ms=10"]).await?;
        let mut stack = Stack { mysql, kafka, doris, dir: dir.clone() };
        let plan = faults::plan(seed, has_three_brokers);
        let run = Run::start(&mut stack, seed, &plan).await.with_context(|| format!("cannot start seed {seed}"))?;
        let (faults, result) = run.carry_out(&plan).await;
        match &result {
            Ok(()) => println!("ok      seed {seed}, {} faults", faults.len()),
            Err(error) => println!("FAILED  seed {seed}. Try it again with: make chaos SEED={seed} RUNS=1\n{error:#}"),
        }
        // A failed run may have left a server down.
        reusable = result.is_ok().then_some((stack.mysql, stack.kafka));
        outcomes.push(Outcome { seed, faults, has_passed: result.is_ok() });
    }
    Ok(outcomes)
}
