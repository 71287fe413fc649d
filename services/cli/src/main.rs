//! The `lockstep` binary.

mod host;
mod operate;
mod topics;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use lockstep_config::Config;
use lockstep_telemetry::describe;
use tokio::runtime::Runtime;

use crate::host::{Service, host};
use crate::operate::Operation;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps Apache Doris equal to MySQL through Kafka.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The TOML file. Variables such as LOCKSTEP__MYSQL__PASSWORD override it.
    #[arg(long, short, global = true, value_name = "FILE", env = "LOCKSTEP_CONFIG")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run all three services in this process.
    Run,
    #[command(flatten)]
    Service(Service),
    #[command(flatten)]
    Operation(Operation),
    /// Print the topics, with their settings, and the ACLs that the pipeline needs, as a script.
    Topics,
}

fn main() -> ExitCode {
    // Before librdkafka does, which would have OpenSSL freed at exit under the threads that still use it.
    openssl::init();
    let cli = Cli::parse();
    let config = match Config::load(cli.config.as_deref()) {
        Ok(config) => config,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::from(2);
        }
    };
    lockstep_telemetry::init_logs(config.log.format);
    let work = async {
        match cli.command {
            Command::Run => host(config, vec![Service::BinlogCapture, Service::DdlApplier, Service::RowWriter]).await,
            Command::Service(service) => host(config, vec![service]).await,
            Command::Operation(operation) => operate::run(operation, &config).await,
            Command::Topics => topics::print(&config).await,
        }
    };
    let result = Runtime::new().context("cannot start threads").and_then(|runtime| {
        let result = runtime.block_on(work);
        // A service that did not drain may be blocked in a call to Kafka, and would panic if its timers were shut down.
        std::mem::forget(runtime);
        result
    });
    if let Err(error) = &result {
        tracing::error!("{}", describe(error));
    }
    ExitCode::from(u8::from(result.is_err()))
}
