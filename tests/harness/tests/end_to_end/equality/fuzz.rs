use std::time::Duration;

use anyhow::Result;
use lockstep_harness::fuzz::{self, Mix, Part, Workload};
use lockstep_harness::{Kafka, RunDir, Stack, scenario};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::load::occupy;

#[tokio::test(flavor = "multi_thread")]
async fn a_few_seeded_runs_end_equal() -> Result<()> {
    let _turn = occupy(1).await;
    let report = fuzz::run(1, 6, &[Part::Grammar]).await?;
    assert_eq!(report.passed(), 6);
    assert!(
        report.statements >= 6 * 40,
        "MySQL accepted only {} statements",
        report.statements
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_few_seeded_runs_with_settings_end_as_the_model_says() -> Result<()> {
    let _turn = occupy(1).await;
    let report = fuzz::run(8, 6, &[Part::Settings]).await?;
    assert_eq!(report.passed(), 6);
    let missed = report.tally.at_zero();
    for kind in [
        "seen kept row",
        "seen marked row",
        "seen value kept out of Kafka",
        "seen table that verify repaired",
    ] {
        assert!(!missed.iter().any(|it| it == kind), "no run had a {kind}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_few_seeded_runs_of_cascades_and_keyless_changes_take_no_snapshot() -> Result<()> {
    let _turn = occupy(2).await;
    assert_eq!(fuzz::run(7, 7, &[Part::Unlogged]).await?.passed(), 7);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_search_for_leaks_reads_compressed_records_of_aborted_transactions() -> Result<()> {
    let (dir, timeout) = (RunDir::create("leaks")?, Duration::from_secs(60));
    let kafka = Kafka::shared_or_start(&dir).await?;
    let pipeline = format!("leaks-{}", std::process::id());
    let topic = format!("{pipeline}.d.t");
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", kafka.brokers());
    let new_topic = NewTopic::new(&topic, 2, TopicReplication::Fixed(1));
    config
        .create::<AdminClient<_>>()?
        .create_topics([&new_topic], &AdminOptions::new())
        .await?;

    let producer: BaseProducer = config
        .set("transactional.id", &pipeline)
        .set("compression.type", "lz4")
        .create()?;
    producer.init_transactions(timeout)?;
    producer.begin_transaction()?;
    let value = format!("{0} secret-1-2. {0}", "padding ".repeat(500));
    producer
        .send(
            BaseRecord::to(&topic)
                .partition(1)
                .key("secret-1-3.")
                .payload(&value),
        )
        .map_err(|(error, _)| error)?;
    producer.flush(timeout)?;
    producer.abort_transaction(timeout)?;

    let places = fuzz::secrets_in_kafka(&kafka, &pipeline).await?;
    let place = format!("{topic} at offset 0");
    assert_eq!(
        places,
        ["secret-1-2.", "secret-1-3."]
            .map(|secret| (secret.to_owned(), place.clone()))
            .into()
    );
    drop(kafka);
    dir.remove()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workload_replays_as_a_scenario() -> Result<()> {
    let stack = Stack::start("fuzz-replay").await?;
    let mut workload = Workload::start(&stack.mysql.sql, 7).await?;
    for directive in ["start", "compare"] {
        workload.mark(directive);
        workload.run(Mix::Everything, 15).await?;
    }
    let file = stack.dir.path().join("fuzz-7.sql");
    std::fs::write(&file, &workload.script)?;
    scenario::run(&[file]).await?.remove(0).result?;
    stack.finish()
}
