//! Measures capture and the writer on the reference workload.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_harness::{Doris, Pipeline, Role, Service, Stack, Usage};

const WORKLOAD: &[u8] = include_bytes!("../../../../bench/orders.sql");
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
enum Path {
    Snapshot,
    Binlog,
}

pub async fn run(rows: u32) -> Result<()> {
    let rows = u64::from(rows).next_multiple_of(1000);
    let build = if cfg!(debug_assertions) { "an unoptimized" } else { "a release" };
    let cores = std::thread::available_parallelism()?;
    println!("{rows} rows of tests/bench/orders.sql, with {build} build.");
    println!("MySQL, Kafka, Lockstep and the Doris stand-in share {cores} cores.");
    println!("Rows/s is from a process's first row to its last; CPU and memory include its start.\n");
    println!("{:<10}{:<16}{:>10}{:>18}{:>14}", "path", "process", "rows/s", "rows/CPU-second", "peak RSS MB");
    measure(Path::Snapshot, rows).await?;
    measure(Path::Binlog, rows).await?;
    println!("\nDoris equalled MySQL on both paths.");
    Ok(())
}

async fn measure(path: Path, rows: u64) -> Result<()> {
    let (name, operation) = match path {
        Path::Snapshot => ("snapshot", "r"),
        Path::Binlog => ("binlog", "c"),
    };
    let stack = Stack::start_with("measure", &["--innodb-buffer-pool-size=1G"], Doris::stand_in(&[]).await?).await?;
    let mut pipeline = start_behind(&stack, path, rows).await?;

    let mut meters = [
        Meter::new(Role::Capture, "lockstep_capture_rows_total", vec![("op", operation)]),
        Meter::new(Role::Writer, "lockstep_writer_rows_loaded_total", Vec::new()),
    ];
    pipeline
        .wait_until(async |pipeline| {
            for meter in &mut meters {
                meter.sample(pipeline, rows).await;
            }
            ensure!(meters.iter().all(|meter| meter.elapsed.is_some()), "not all {rows} rows have arrived");
            Ok(())
        })
        .await?;
    let usages = [pipeline.service(Role::Capture).usage()?, pipeline.service(Role::Writer).usage()?];

    pipeline.wait_until_equal().await?;
    ensure!(pipeline.repeat_snapshots().await? == 0, "the table was snapshotted again, so the figures are void");
    for (meter, usage) in meters.iter().zip(usages) {
        meter.print(name, rows, usage);
    }
    pipeline.terminate().await?;
    stack.finish()
}

/// Fills the table while no service runs, then starts them.
async fn start_behind(stack: &Stack, path: Path, rows: u64) -> Result<Pipeline> {
    stack.mysql.run_script(WORKLOAD).await?;
    let mut pipeline = stack.pipeline("bench").toml("kafka.partitions = 4").default_load_interval().start(&[])?;
    for role in Role::SEPARATE {
        pipeline.add(role)?;
    }
    if matches!(path, Path::Binlog) {
        pipeline.services.iter_mut().try_for_each(Service::start)?;
        pipeline.wait_until_equal().await?;
        pipeline.terminate().await?;
    }
    stack.mysql.sql.execute(&format!("CALL bench.fill({rows})")).await?;
    pipeline.services.iter_mut().try_for_each(Service::start)?;
    pipeline.timeout = TIMEOUT;
    Ok(pipeline)
}

/// Times one process by its count of rows.
struct Meter {
    role: Role,
    counter: &'static str,
    labels: Vec<(&'static str, &'static str)>,
    last_idle: Instant,
    elapsed: Option<Duration>,
}

impl Meter {
    fn new(role: Role, counter: &'static str, labels: Vec<(&'static str, &'static str)>) -> Self {
        Self { role, counter, labels, last_idle: Instant::now(), elapsed: None }
    }

    async fn sample(&mut self, pipeline: &Pipeline, rows: u64) {
        // A process that is starting does not answer yet.
        let Ok(metrics) = pipeline.metrics(self.role).await else { return };
        match metrics.sum(self.counter, &self.labels) {
            0 => self.last_idle = Instant::now(),
            count if count >= rows => self.elapsed = self.elapsed.or(Some(self.last_idle.elapsed())),
            _ => {}
        }
    }

    fn print(&self, path: &str, rows: u64, usage: Usage) {
        let rate = |time: Duration| rows as f64 / time.as_secs_f64();
        let (per_second, per_cpu_second) = (rate(self.elapsed.unwrap_or_default()), rate(usage.cpu));
        let megabytes = usage.peak_resident_bytes as f64 / 1e6;
        println!("{path:<10}{:<16}{per_second:>10.0}{per_cpu_second:>18.0}{megabytes:>14.0}", self.role.subcommand());
    }
}
