//! Default settings under each hosted Kafka's limits, which `tests/hosted-kafka` imitates on three
//! real brokers.

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lockstep_harness::{Doris, Kafka, MySql, Pipeline, Role, RunDir, Stack};
use serde_json::Value;

use crate::commands::start_up::assert_refused;
use crate::kafka::admin::{Admin, listed_settings};
use crate::kafka::records;
use crate::security::logins::wait_for_log;
use crate::support::load::occupy;

/// Each names a pipeline and its database, and has the `max.message.bytes` that its topics must
/// get.
const SERVICES: [(&str, Option<&str>); 7] = [
    ("confluent", Some("8388608")),
    ("serverless", Some("8388608")),
    ("express", Some("68157440")),
    ("msk", Some("68157440")),
    ("aliyun", Some("9961472")),
    ("redpanda", Some("68157440")),
    ("fixed", None),
];
const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, a LONGTEXT, b LONGTEXT, c LONGTEXT, d LONGTEXT, e LONGTEXT,
    f LONGTEXT, g LONGTEXT, h LONGTEXT); INSERT INTO t (id) VALUES (1)";
/// 100,000 characters that do not compress.
const NOISE: &str = "SET group_concat_max_len = 100000; SET @noise = (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL
    SELECT i + 1 FROM n WHERE i < 50) SELECT GROUP_CONCAT(HEX(RANDOM_BYTES(1000)) SEPARATOR '') FROM n)";

fn finding<'a>(checked: &'a Value, setting: &str) -> Result<&'a Value> {
    let found = checked["kafka"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|finding| finding["setting"] == setting);
    found.with_context(|| format!("no {setting} in {:#}", checked["kafka"]))
}

fn assert_finding(checked: &Value, setting: &str, grade: &str, text: &str) -> Result<()> {
    let finding = finding(checked, setting)?;
    assert!(
        finding["grade"] == grade && finding.to_string().contains(text),
        "{finding}"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn default_settings_run_under_each_services_limits_and_check_agrees() -> Result<()> {
    let _turn = occupy(2).await;
    let dir = RunDir::create("hosted")?;
    let (mysql, kafka) = tokio::try_join!(MySql::start(&dir, &[]), Kafka::start_hosted(&dir))?;
    let mut stack = Stack {
        mysql,
        kafka,
        doris: Doris::stand_in(&[]).await?,
        dir,
    };
    let mut pipelines = Vec::new();
    for (service, _) in SERVICES {
        stack
            .mysql
            .sql
            .execute(&format!(
                "CREATE DATABASE {service}; USE {service}; {TABLE}"
            ))
            .await?;
        let mut pipeline = stack.pipeline(&format!("{service}*")).start(&[])?;
        (pipeline.timeout, pipeline.parked_timeout) = (pipeline.timeout * 2, pipeline.timeout);
        pipelines.push(pipeline);
    }
    // It is as the first release made it, while the other brokers were yet to join.
    Admin::of(&stack)?
        .create("msk.checkpoint", 1, &[("cleanup.policy", "compact")])
        .await?;

    let listed = foresee_the_limits(&stack, &pipelines).await?;
    for pipeline in &mut pipelines {
        pipeline.add(Role::Run)?.start()?;
    }
    for (pipeline, (service, _)) in pipelines.iter_mut().zip(SERVICES) {
        pipeline.wait_until_equal().await?;
        let changes =
            "ALTER TABLE t ADD n INT; UPDATE t SET n = 2; CREATE TABLE later (id INT PRIMARY KEY)";
        stack
            .mysql
            .sql
            .execute(&format!(
                "USE {service}; {changes}; INSERT INTO later VALUES (1)"
            ))
            .await?;
    }
    for (pipeline, (service, size)) in pipelines.iter_mut().zip(SERVICES) {
        pipeline.wait_until_equal().await?;
        for topic in [
            "ddl",
            "checkpoint",
            "state-doris",
            "reports",
            &format!("{service}.later"),
        ] {
            let settings = records::settings(&stack, &format!("{service}.{topic}")).await?;
            assert_eq!(
                settings["max.message.bytes"].as_str(),
                size,
                "{service}.{topic}"
            );
        }
        let log = pipeline.service(Role::Run).log();
        assert!(!log.contains("should have"), "{log}");
    }
    keep_what_each_service_allows(&stack, &listed).await?;

    let [confluent, serverless, .., fixed] = &mut pipelines[..] else {
        unreachable!("there are seven")
    };
    wait_for_log(
        confluent,
        "because Kafka refuses 68157440 (max.message.bytes may be 8388608 at most)",
    )
    .await?;
    park_only_what_is_too_large(&stack, confluent).await?;
    divide_what_outgrows_a_small_limit(&stack, fixed).await?;
    change_a_topic_whose_policy_is_protected(&stack, serverless).await?;
    try_join_all(pipelines.iter_mut().map(Pipeline::terminate)).await?;
    fail_alike(&stack).await?;
    count_a_broker_that_is_down(&mut stack).await?;
    stack.finish()
}

/// Gives what `lockstep topics` lists for Confluent Cloud.
async fn foresee_the_limits(stack: &Stack, pipelines: &[Pipeline]) -> Result<String> {
    let checked = try_join_all(
        pipelines
            .iter()
            .map(async |it| it.invoke(&["check"])?.json(0).await),
    )
    .await?;
    let [confluent, serverless, express, msk, ..] = &checked[..] else {
        unreachable!("there are seven")
    };
    assert_finding(confluent, "kafka.max_message_size", "warning", "7.0 MiB")?;
    assert_finding(
        confluent,
        "kafka.max_message_size",
        "warning",
        "max.message.bytes may be 8388608 at most",
    )?;
    assert_finding(
        serverless,
        "min.insync.replicas",
        "ok",
        "the broker's default",
    )?;
    assert_finding(express, "kafka.max_message_size", "ok", "64.0 MiB")?;
    assert_finding(msk, "kafka.replication", "ok", "3")?;
    assert_finding(
        msk,
        "replicas of topics",
        "warning",
        "1 on 1 of the topics, such as msk.checkpoint",
    )?;
    let listed = pipelines[0].command(&["topics"]).await?;
    assert_eq!(stack.kafka.topics_of("confluent").await?, [""; 0]);
    assert_eq!(
        records::settings(stack, "msk.checkpoint")
            .await?
            .as_object()
            .map(|it| it.len()),
        Some(1)
    );
    Ok(listed)
}

async fn keep_what_each_service_allows(stack: &Stack, listed: &str) -> Result<()> {
    for (topic, key, value) in [
        ("confluent.checkpoint", "segment.ms", Some("21600000")),
        ("confluent.checkpoint", "segment.bytes", Some("67108864")),
        ("confluent.confluent.t", "min.insync.replicas", Some("2")),
        ("serverless.checkpoint", "cleanup.policy", Some("compact")),
        ("serverless.ddl", "retention.bytes", Some("-1")),
        ("express.checkpoint", "segment.ms", None),
        (
            "express.checkpoint",
            "max.compaction.lag.ms",
            Some("3600000"),
        ),
        ("redpanda.reports", "retention.ms", Some("86400000")),
        ("msk.msk.t", "unclean.leader.election.enable", Some("false")),
        // Commit markers go after an hour, on a new checkpoint and on an old one.
        ("aliyun.checkpoint", "delete.retention.ms", Some("3600000")),
        ("msk.checkpoint", "delete.retention.ms", Some("3600000")),
    ] {
        assert_eq!(
            records::settings(stack, topic).await?[key].as_str(),
            value,
            "{key} of {topic}"
        );
    }
    for topic in ["confluent.checkpoint", "confluent.confluent.t"] {
        let listed: Value = listed_settings(listed, topic)?.into_iter().collect();
        assert_eq!(listed, records::settings(stack, topic).await?);
    }
    Ok(())
}

async fn park_only_what_is_too_large(stack: &Stack, confluent: &mut Pipeline) -> Result<()> {
    let rows =
        "SET @m = REPEAT(@noise, 10); INSERT INTO t (id, a, b, c, d, e, f, g) VALUES (2, @m, @m, @m, @m, @m, @m, @m);
        INSERT INTO t (id, a, b, c, d, e, f, g, h) VALUES (3, @m, @m, @m, @m, @m, @m, @m, @m)";
    stack
        .mysql
        .sql
        .execute(&format!("USE confluent; {NOISE}; {rows}"))
        .await?;
    confluent.wait_for_parked(&["confluent.t"]).await?;
    wait_for_log(confluent, "makes the row too large").await?;
    stack
        .mysql
        .sql
        .execute("DELETE FROM confluent.t WHERE id = 3")
        .await?;
    confluent.wait_for_parked(&[]).await?;
    confluent.wait_until_equal().await
}

/// One transaction's rows, and one statement's dropped tables, each come to more than the broker
/// takes at once.
async fn divide_what_outgrows_a_small_limit(stack: &Stack, fixed: &mut Pipeline) -> Result<()> {
    let rows: Vec<_> = (10..30).map(|id| format!("({id}, @noise)")).collect();
    let columns: String = (0..100)
        .map(|index| format!(", c{index} INT COMMENT '{}'", "x".repeat(1000)))
        .collect();
    let mut statements = format!(
        "{NOISE}; INSERT INTO fixed.t (id, a) VALUES {}; CREATE DATABASE fixed2",
        rows.join(", ")
    );
    for index in 0..11 {
        statements += &format!("; CREATE TABLE fixed2.t{index} (id INT PRIMARY KEY{columns})");
    }
    stack.mysql.sql.execute(&statements).await?;
    fixed.wait_until_equal().await?;
    stack.mysql.sql.execute("DROP DATABASE fixed2").await?;
    fixed.wait_until_equal().await?;
    let records = records::raw(stack, "fixed.ddl", 1)?;
    assert!(
        records
            .iter()
            .filter(|(.., value)| value.contains("DROP DATABASE"))
            .count()
            > 1
    );
    Ok(())
}

async fn change_a_topic_whose_policy_is_protected(
    stack: &Stack,
    serverless: &mut Pipeline,
) -> Result<()> {
    serverless.terminate().await?;
    serverless
        .service(Role::Run)
        .env("LOCKSTEP__KAFKA__RETENTION", "2days")
        .start()?;
    serverless.wait_until_ready(Role::Run).await?;
    let is_changed = async |_: &Pipeline| {
        let settings = records::settings(stack, "serverless.serverless.t").await?;
        ensure!(settings["retention.ms"] == "172800000", "{settings}");
        Ok(())
    };
    serverless.wait_until(is_changed).await
}

/// What cannot be spared fails `check` and `run` with the same words.
async fn fail_alike(stack: &Stack) -> Result<()> {
    let pipeline = |name| stack.pipeline("msk").name(name);
    for (name, setting, words) in [
        (
            "cloudstorage",
            "topic cloudstorage.ddl",
            "A topic on cloud storage needs two partitions",
        ),
        (
            "eventhubs",
            "transactions",
            "this Kafka has no transactions",
        ),
    ] {
        assert_finding(
            &pipeline(name)
                .start(&[])?
                .invoke(&["check"])?
                .json(3)
                .await?,
            setting,
            "failure",
            words,
        )?;
        assert_refused(pipeline(name), Role::Capture, 1, words).await?;
    }

    // Without its lag, compaction could remove rows that a sink has yet to load.
    let words = "min.compaction.lag.ms is not among";
    let mut compacted = pipeline("serverless-compacted")
        .toml("kafka.compact_rows = true")
        .start(&[])?;
    let checked = compacted.invoke(&["check"])?.json(3).await?;
    assert_finding(
        &checked,
        "topic serverless-compacted.msk.t",
        "failure",
        words,
    )?;
    compacted.add(Role::Capture)?.start()?;
    wait_for_log(&mut compacted, words).await
}

async fn count_a_broker_that_is_down(stack: &mut Stack) -> Result<()> {
    stack.kafka.stop_one().await?;
    let mut pipeline = stack
        .pipeline("aliyun")
        .name("confluent-late")
        .start(&[Role::Capture])?;
    pipeline.timeout *= 2;
    pipeline.wait_until_captured().await?;
    let checked = pipeline.invoke(&["check"])?.json(0).await?;
    assert_finding(&checked, "replicas of topics", "ok", "3")?;
    pipeline.terminate().await
}
