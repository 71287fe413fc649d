//! Kafka loses the last records of a topic, as at an unclean leader election or a power cut.
//!
//! A broker's start is slow, so each kind of topic has a pipeline of its own, and all lose their
//! records at once.

use std::fs;

use anyhow::{Result, ensure};
use lockstep_harness::{Doris, Kafka, MySql, Pipeline, Role, RunDir, Stack};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::kafka::admin::Admin;
use crate::kafka::records;
use crate::support::load::occupy;

const UNCLEAN: &str = "unclean.leader.election.enable";

/// The length of some topics' files.
struct Lengths(Vec<(std::path::PathBuf, u64)>);

impl Lengths {
    fn of(stack: &Stack, topics: &[String]) -> Result<Self> {
        let mut lengths = Vec::new();
        for topic in topics {
            let file = stack.kafka.segment(topic)?;
            lengths.push((file.clone(), fs::metadata(file)?.len()));
        }
        Ok(Self(lengths))
    }

    /// The broker must be down.
    fn cut_back(&self) -> Result<()> {
        for (file, length) in &self.0 {
            ensure!(
                fs::metadata(file)?.len() > *length,
                "{file:?} has nothing to lose"
            );
            fs::File::options()
                .write(true)
                .open(file)?
                .set_len(*length)?;
        }
        Ok(())
    }
}

async fn start(stack: &Stack, database: &str) -> Result<Pipeline> {
    let tables = format!(
        "CREATE DATABASE {database}; USE {database}; CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE log (v INT);
        CREATE TABLE filled LIKE t; CREATE TABLE renamed LIKE t; INSERT INTO t VALUES (1)"
    );
    stack.mysql.sql.execute(&tables).await?;
    let mut pipeline = stack.pipeline(database).start(&[Role::Run])?;
    pipeline.timeout *= 2;
    pipeline.parked_timeout = pipeline.timeout;
    pipeline.wait_until_equal().await?;
    Ok(pipeline)
}

/// Leaves what a capture does that dies before its commit.
fn abort_records(stack: &Stack, topic: &str) -> Result<()> {
    let timeout = std::time::Duration::from_secs(60);
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", stack.kafka.brokers())
        .set("transactional.id", "test");
    let producer: BaseProducer = config.create()?;
    producer.init_transactions(timeout)?;
    producer.begin_transaction()?;
    for _ in 0..20 {
        producer
            .send(BaseRecord::to(topic).key("k").payload("v"))
            .map_err(|(error, _)| error)?;
    }
    producer.flush(timeout)?;
    Ok(producer.abort_transaction(timeout)?)
}

async fn stops_with(pipeline: &mut Pipeline, words: &str) -> Result<()> {
    let service = pipeline.service(Role::Run);
    service.start()?;
    let status = service.wait_for_exit().await?;
    ensure!(
        !status.success() && service.log().contains(words),
        "{words:?} is not in:\n{}",
        service.log()
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_loss_on_any_topic_heals_or_stops_with_the_fix() -> Result<()> {
    let _turn = occupy(1).await;
    let dir = RunDir::create("lost-records")?;
    let (mysql, kafka) = tokio::try_join!(MySql::start(&dir, &[]), Kafka::start(&dir))?;
    let mut stack = Stack {
        mysql,
        kafka,
        doris: Doris::stand_in(&[]).await?,
        dir,
    };
    let mysql = stack.mysql.sql.clone();
    let mut data = start(&stack, "data").await?;
    let (mut live, mut checkpoint, mut requests, mut ddl, mut state) = tokio::try_join!(
        start(&stack, "live"),
        start(&stack, "checkpoint"),
        start(&stack, "requests"),
        start(&stack, "ddl"),
        start(&stack, "state"),
    )?;
    data.command(&["pause", "data.t"]).await?;
    data.command(&["pause", "data.filled"]).await?;
    data.command(&["pause", "data.renamed"]).await?;
    live.command(&["pause", "live.t"]).await?;
    let topics = [
        "data.data.t",
        "data.data.filled",
        "data.data.renamed",
        "live.live.t",
        "checkpoint.checkpoint",
        "requests.requests",
        "ddl.ddl",
        "state.state-doris",
    ];
    let lengths = Lengths::of(&stack, &topics.map(String::from))?;

    let changes = "INSERT INTO data.t VALUES (2), (3); INSERT INTO data.filled VALUES (2);
        INSERT INTO data.renamed VALUES (2); RENAME TABLE data.renamed TO data.other; INSERT INTO live.t VALUES (2), (3);
        INSERT INTO checkpoint.log VALUES (1); ALTER TABLE checkpoint.t ADD a INT;
        ALTER TABLE ddl.t ADD a INT; TRUNCATE state.t; INSERT INTO state.t VALUES (2)";
    mysql.execute(changes).await?;
    requests.command(&["resync", "requests.log"]).await?;
    requests.command(&["resync", "requests.filled"]).await?;
    requests.command(&["wait"]).await?;
    live.wait_until_captured().await?;
    data.wait_until_captured().await?;
    data.terminate().await?;
    for pipeline in [&mut checkpoint, &mut requests, &mut ddl, &mut state] {
        pipeline.wait_until_equal().await?;
        pipeline.terminate().await?;
    }
    stack.kafka.kill()?;
    lengths.cut_back()?;
    stack.kafka.revive().await?;

    // Nothing follows in one topic, and aborted records have taken the lost offsets of the others.
    abort_records(&stack, "data.data.filled")?;
    abort_records(&stack, "data.data.renamed")?;
    let status = data.invoke(&["status"])?.expect(3).await?.out;
    for table in ["t", "filled", "renamed"] {
        assert!(
            status.contains(&format!("topic data.data.{table} has lost records")),
            "{status}"
        );
    }
    assert!(!status.contains("data.log is parked"), "{status}");
    data.command(&["resume", "data.*"]).await?;
    data.service(Role::Run).start()?;
    // This pipeline has run all along, and its next rows take the lost offsets.
    mysql
        .execute("INSERT INTO live.t VALUES (5), (6), (7), (8)")
        .await?;
    live.command(&["resume", "live.t"]).await?;
    for pipeline in [&mut data, &mut live] {
        pipeline
            .command(&["wait"])
            .await
            .map_err(|error| pipeline.with_logs(error))?;
        pipeline
            .comparison
            .ensure_equal()
            .await
            .map_err(|error| pipeline.with_logs(error))?;
        let metrics = pipeline.metrics(Role::Capture).await?;
        let log = format!("{}.log", pipeline.name);
        assert_eq!(
            metrics.sum(
                "lockstep_capture_snapshots_total",
                &[("table", &log), ("cause", "requested")]
            ),
            0
        );
    }
    // A replay reads only what followed the loss.
    stack.doris.sql.execute("TRUNCATE TABLE data.t").await?;
    assert_eq!(
        data.command(&["replay", "data.t"]).await?,
        "data.t: replayed 3 rows.\n"
    );
    tokio::try_join!(data.terminate(), live.terminate())?;

    // From its older checkpoint, capture would publish the row of the table without a key twice.
    checkpoint.service(Role::Run).start()?;
    // This request takes an offset that capture has already passed.
    stack.doris.sql.execute("TRUNCATE TABLE requests.t").await?;
    requests.command(&["resync", "requests.t"]).await?;
    requests.service(Role::Run).start()?;
    for (pipeline, topic) in [
        (&mut checkpoint, "checkpoint.checkpoint"),
        (&mut requests, "requests.requests"),
    ] {
        pipeline.wait_until_equal().await?;
        assert!(
            pipeline
                .service(Role::Run)
                .log()
                .contains(&format!("topic {topic} has lost records"))
        );
        pipeline.terminate().await?;
    }
    stops_with(&mut ddl, "`lockstep remove --pipeline --yes`").await?;
    stops_with(&mut state, "`lockstep remove --sink doris --yes`").await?;
    assert_eq!(
        stack
            .doris
            .sql
            .query::<u32>("SELECT id FROM state.t")
            .await?,
        [2]
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn unclean_election_is_reported_and_turned_off() -> Result<()> {
    let stack = Stack::start("unclean").await?;
    stack
        .mysql
        .sql
        .execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)")
        .await?;
    let mut pipeline = stack.pipeline("d").start(&[])?;
    let topic = format!("{}.d.t", pipeline.name);
    Admin::of(&stack)?
        .create(&topic, 1, &[(UNCLEAN, "true")])
        .await?;
    let is_reported = async |pipeline: &Pipeline| {
        let checked = pipeline.command(&["check"]).await?;
        anyhow::Ok(
            checked
                .lines()
                .any(|line| line.starts_with("WARN") && line.contains(UNCLEAN)),
        )
    };
    assert!(is_reported(&pipeline).await?);
    pipeline.add(Role::Run)?.start()?;
    pipeline.wait_until_equal().await?;
    assert_eq!(records::settings(&stack, &topic).await?[UNCLEAN], "false");
    assert!(!is_reported(&pipeline).await?);
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lagging_sink_distrusts_a_compacted_topic_that_another_table_has_taken() -> Result<()> {
    let stack = Stack::start("compacted").await?;
    stack
        .mysql
        .sql
        .execute("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY)")
        .await?;
    let settings = "kafka = { compact_rows = true, retention = '2s' }";
    let mut pipeline = stack.pipeline("d").toml(settings).start(&Role::SEPARATE)?;
    pipeline.wait_until_equal().await?;
    pipeline.service(Role::Writer).terminate().await?;
    let changes = "USE d; INSERT INTO t VALUES (1); RENAME TABLE t TO old; CREATE TABLE t LIKE old; INSERT INTO t VALUES (1)";
    stack.mysql.sql.execute(changes).await?;
    pipeline.wait_until_captured().await?;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    pipeline.service(Role::Writer).start()?;
    pipeline
        .wait_for_metric(
            Role::Capture,
            "lockstep_capture_snapshots_total",
            &[("table", "d.old")],
            1,
        )
        .await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 1);
    stack.finish()
}
