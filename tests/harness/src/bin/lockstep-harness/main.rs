//! The program behind the Makefile's commands.

mod demo;
mod playground;
mod scale;
mod writers;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use lockstep_harness::{Release, Stack, bench, chaos, deploy, fuzz, interop, scenario, upgrade};
use playground::DorisChoice;
use tokio::signal::unix::{SignalKind, signal};

/// Runs Lockstep on a local MySQL and Kafka, with a stand-in for Doris.
#[derive(Parser)]
enum Command {
    /// Show changes arriving in Doris, then compare both sides.
    Demo(DorisChoice),
    /// Keep the demo's stack and pipeline running until a signal.
    Up {
        #[command(flatten)]
        doris: DorisChoice,
        /// Where to write how each part is reached, once all are ready.
        #[arg(long)]
        directions: PathBuf,
    },
    /// Run SQL scripts through the pipeline and compare both sides.
    Scenario {
        #[command(flatten)]
        doris: DorisChoice,
        /// Files, or folders of them.
        paths: Vec<PathBuf>,
    },
    /// Run the scripts on several kinds of server. A script that a server refuses is named, and not
    /// counted.
    Matrix {
        #[arg(long, required = true, num_args = 1..)]
        servers: Vec<Release>,
        /// Files, or folders of them.
        paths: Vec<PathBuf>,
    },
    /// Run random settings, DDL and DML through the pipeline, and check what Doris holds.
    Fuzz {
        #[command(flatten)]
        seeds: Seeds,
        /// With none, all are run.
        parts: Vec<fuzz::Part>,
    },
    /// The same, with random faults. Needs a dev build, for its failpoints.
    Chaos(Seeds),
    /// Measure Lockstep, Debezium and Flink CDC side by side.
    Bench(bench::Options),
    /// Time everything else at a usual size and at ten times that.
    BenchWide {
        /// With none, all are run.
        parts: Vec<bench::wide::Part>,
        /// The usual size of the tables in `unlogged`. Its steady load has half and 15 times that.
        #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1000..))]
        unlogged_rows: u64,
    },
    /// Check each service's memory under large inputs.
    Scale {
        /// With none, all are run.
        cases: Vec<scale::Case>,
    },
    /// Measure one table's throughput by the number of writers, against a stand-in that limits each
    /// load's speed.
    Writers,
    /// Test the chart, the compose file, the alert rules and the dashboard.
    Helm {
        /// With none, all are run.
        parts: Vec<deploy::Part>,
    },
    /// Have Flink read Lockstep's topics, and Lockstep read Debezium's and Flink CDC's.
    Interop {
        /// With none, all are run.
        parts: Vec<interop::Part>,
    },
    /// Install Lockstep with cargo and from the tarball, and run each outside the checkout.
    Installs {
        #[arg(long)]
        profile: String,
    },
    /// Stop a released build in the middle of its work, and have this one go on.
    Upgrade {
        /// A dev build of the released `lockstep`.
        #[arg(long)]
        released: PathBuf,
        /// With none, all are run.
        parts: Vec<upgrade::Part>,
    },
    /// Have a released build write every kind of stored record, and keep some of each as fixtures.
    Fixtures {
        /// A dev build of the released `lockstep`.
        #[arg(long)]
        released: PathBuf,
        folder: PathBuf,
    },
    /// Run a program with LOCKSTEP_TEST_MYSQL_URL and LOCKSTEP_TEST_KAFKA_BROKERS naming fresh
    /// servers.
    WithStack {
        program: OsString,
        arguments: Vec<OsString>,
    },
}

#[derive(clap::Args)]
struct Seeds {
    /// The first run's seed. Each further run takes the next.
    #[arg(long)]
    seed: u32,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run_until_signal(Command::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A signal drops the command, and with it the processes and the data that it owns.
async fn run_until_signal(command: Command) -> Result<bool> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    tokio::select! {
        passed = run(command) => passed,
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    }
}

async fn run(command: Command) -> Result<bool> {
    match command {
        Command::Demo(doris) => demo::run(doris).await.map(|()| true),
        Command::Up { doris, directions } => playground::keep_running(doris, &directions)
            .await
            .map(|()| true),
        Command::Scenario { doris, paths } => {
            let files = scenario::find(&paths)?;
            let outcomes = match doris.real().await? {
                Some(doris) => scenario::run_on(&doris, &files).await?,
                None => scenario::run(&files).await?,
            };
            Ok(outcomes.iter().all(|outcome| outcome.result.is_ok()))
        }
        Command::Matrix { servers, paths } => {
            let outcomes = scenario::run_matrix(&servers, &scenario::find(&paths)?).await?;
            Ok(!outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.result.is_ok()))
        }
        Command::Chaos(Seeds { seed, runs }) => {
            Ok(chaos::run(seed, runs).await?.runs.have_all_passed())
        }
        Command::Fuzz { seeds, parts } => Ok(fuzz::run(seeds.seed, seeds.runs, &parts)
            .await?
            .have_all_passed()),
        Command::Bench(options) => bench::run(&options).await.map(|()| true),
        Command::BenchWide {
            parts,
            unlogged_rows,
        } => bench::wide::run(&parts, unlogged_rows).await.map(|()| true),
        Command::Scale { cases } => Ok(scale::run(&cases).await),
        Command::Writers => writers::run().await.map(|()| true),
        Command::Helm { parts } => Ok(deploy::test(&parts).await),
        Command::Interop { parts } => Ok(interop::test(&parts).await),
        Command::Installs { profile } => deploy::test_installs(&profile).await,
        Command::Upgrade { released, parts } => upgrade::test(&released, &parts).await,
        Command::Fixtures { released, folder } => upgrade::record_fixtures(&released, &folder)
            .await
            .map(|()| true),
        Command::WithStack { program, arguments } => with_stack(program, arguments).await,
    }
}

async fn with_stack(program: OsString, arguments: Vec<OsString>) -> Result<bool> {
    let stack = Stack::start("with-stack").await?;
    let status = tokio::process::Command::new(&program)
        .args(arguments)
        .env("LOCKSTEP_TEST_MYSQL_URL", stack.mysql.url())
        .env("LOCKSTEP_TEST_KAFKA_BROKERS", stack.kafka.brokers())
        .kill_on_drop(true)
        .status()
        .await
        .with_context(|| format!("cannot run {}", program.display()))?;
    if status.success() {
        stack.finish()?;
    }
    Ok(status.success())
}
