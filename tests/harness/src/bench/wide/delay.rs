//! The time from MySQL's commit until a row can be read, under a steady load.
//!
//! Each table has one partition and only inserts, so its nth row has arrived once n rows have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use mysql_async::prelude::Queryable;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Figures, finish, start};
use crate::{Pipeline, Role, Stack};

const TICK: Duration = Duration::from_millis(10);
const TICKS: u64 = 3000;
/// A table's first rows wait for its partition to be taken up.
const WARM_UP_TICKS: usize = 200;
const ALTER_AT: u64 = 2000;
const CREATE_AT: u64 = 2500;
const LOADED: &str = "lockstep_writer_rows_loaded_total";

/// When a count of rows was reached.
pub type Arrivals = Vec<(u64, Instant)>;

pub async fn measure(stack: &Stack, rate: u64) -> Result<Figures> {
    let table = "(id BIGINT PRIMARY KEY AUTO_INCREMENT, v VARCHAR(200))";
    stack
        .mysql
        .sql
        .execute(&format!("CREATE DATABASE bench; USE bench; CREATE TABLE busy {table}; CREATE TABLE altered {table}"))
        .await?;
    let pipeline = start(stack)?;
    pipeline.command(&["wait"]).await?;
    let (per_tick, is_over) = (rate / 100, Arc::new(AtomicBool::new(false)));
    let consumer = consume(
        stack.kafka.brokers(),
        &format!("{}.bench.busy", pipeline.name),
        is_over.clone(),
    )?;
    let (commits, [busy, altered, new]) = tokio::try_join!(
        write(stack, per_tick, table),
        watch_loads(&pipeline, TICKS * per_tick)
    )?;
    is_over.store(true, Ordering::Relaxed);
    let in_kafka = consumer.await?;

    let of_busy = |arrivals| delays(&commits[0], arrivals).split_off(WARM_UP_TICKS);
    let of_altered = delays(&commits[1], &altered);
    let longest = |ticks: std::ops::Range<usize>| percentile(of_altered[ticks].into(), 100);
    let (before_alter, after_alter) = (
        longest(WARM_UP_TICKS..ALTER_AT as usize),
        longest(ALTER_AT as usize..TICKS as usize),
    );
    let figures = vec![
        (
            "readable in Kafka, 99th percentile".into(),
            percentile(of_busy(&in_kafka), 99),
            "ms",
        ),
        (
            "visible in Doris, 99th percentile".into(),
            percentile(of_busy(&busy), 99),
            "ms",
        ),
        (
            "loads of the table".into(),
            busy.len() as f64 / (TICK * TICKS as u32).as_secs_f64(),
            "a second",
        ),
        (
            "longest delay before an ADD COLUMN".into(),
            before_alter,
            "ms",
        ),
        ("longest delay after it".into(), after_alter, "ms"),
        (
            "the other table's, after it".into(),
            percentile(delays(&commits[0], &busy).split_off(ALTER_AT as usize), 100),
            "ms",
        ),
        (
            "a new table's first row".into(),
            percentile(delays(&commits[2], &new), 100),
            "ms",
        ),
    ];
    finish(pipeline).await.map(|()| figures)
}

/// Gives the commits to `busy`, `altered` and `new`.
async fn write(stack: &Stack, per_tick: u64, table: &str) -> Result<[Arrivals; 3]> {
    let (mut session, mut ticks, mut commits) = (
        stack.mysql.sql.connect().await?,
        tokio::time::interval(TICK),
        <[Arrivals; 3]>::default(),
    );
    let rows = vec!["(REPEAT(MD5(RAND()), 4))"; per_tick as usize].join(", ");
    for tick in 0..TICKS {
        ticks.tick().await;
        if tick == ALTER_AT {
            session
                .query_drop("ALTER TABLE bench.altered ADD n INT DEFAULT 1")
                .await?;
        } else if tick == CREATE_AT {
            session
                .query_drop(format!(
                    "CREATE TABLE bench.new {table}; INSERT INTO bench.new (v) VALUES ('')"
                ))
                .await?;
            commits[2].push((1, Instant::now()));
        }
        session
            .query_drop(format!("INSERT INTO bench.busy (v) VALUES {rows}"))
            .await?;
        commits[0].push(((tick + 1) * per_tick, Instant::now()));
        session
            .query_drop("INSERT INTO bench.altered (v) VALUES ('')")
            .await?;
        commits[1].push((tick + 1, Instant::now()));
    }
    Ok(commits)
}

fn consume(
    brokers: &str,
    topic: &str,
    is_over: Arc<AtomicBool>,
) -> Result<tokio::task::JoinHandle<Arrivals>> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "delay")
        .set("enable.auto.commit", "false")
        .create()?;
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Beginning)?;
    consumer.assign(&list)?;
    Ok(tokio::task::spawn_blocking(move || {
        let polls = std::iter::from_fn(|| {
            (!is_over.load(Ordering::Relaxed))
                .then(|| consumer.poll(TICK).is_some_and(|it| it.is_ok()))
        });
        (1..)
            .zip(polls.filter(|is_record| *is_record).map(|_| Instant::now()))
            .collect()
    }))
}

/// The writer counts a row once Doris shows it.
async fn watch_loads(pipeline: &Pipeline, busy_rows: u64) -> Result<[Arrivals; 3]> {
    let (mut arrivals, wanted) = (<[Arrivals; 3]>::default(), [busy_rows, TICKS, 1]);
    while arrivals
        .iter()
        .zip(wanted)
        .any(|(arrivals, wanted)| arrivals.last().is_none_or(|&(rows, _)| rows < wanted))
    {
        tokio::time::sleep(TICK * 2).await;
        let metrics = pipeline.metrics(Role::Writer).await?;
        for (arrivals, table) in
            arrivals
                .iter_mut()
                .zip(["bench.busy", "bench.altered", "bench.new"])
        {
            let rows = metrics.sum(LOADED, &[("table", table)]);
            arrivals.extend(
                (rows > arrivals.last().map_or(0, |&(rows, _)| rows))
                    .then(|| (rows, Instant::now())),
            );
        }
    }
    Ok(arrivals)
}

/// Each commit's, in milliseconds.
pub fn delays(commits: &Arrivals, arrivals: &Arrivals) -> Vec<f64> {
    let delay = |&(rows, at): &(u64, Instant)| {
        let arrival = arrivals.get(arrivals.partition_point(|&(arrived, _)| arrived < rows));
        arrival.map_or(f64::INFINITY, |(_, arrived)| {
            arrived.duration_since(at).as_secs_f64() * 1e3
        })
    };
    commits.iter().map(delay).collect()
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}
