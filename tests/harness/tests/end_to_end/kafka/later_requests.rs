//! Requests that a later release writes while capture is still the older one.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use lockstep_harness::Role;
use lockstep_harness::upgrade::records;
use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

use crate::support::rig::Rig;

/// Gives its offset.
async fn produce(rig: &Rig, topic: &str, key: &str, value: &Value) -> Result<i64> {
    produce_times(rig, topic, key, value, 1).await
}

/// Gives the last one's offset.
pub async fn produce_times(
    rig: &Rig,
    topic: &str,
    key: &str,
    value: &Value,
    times: usize,
) -> Result<i64> {
    let producer: FutureProducer = ClientConfig::new()
        .set("bootstrap.servers", rig.stack.kafka.brokers())
        .create()?;
    let (topic, value) = (format!("{}.{topic}", rig.pipeline.name), value.to_string());
    let send = |_| {
        let record = FutureRecord::to(&topic).key(key).payload(&value);
        producer.send(record, Duration::from_secs(60))
    };
    let sent = try_join_all((0..times).map(send)).await;
    let offsets = sent.map_err(|(error, _)| error)?.into_iter();
    offsets
        .map(|it| it.offset)
        .max()
        .context("nothing was sent")
}

async fn stop_capture(rig: &mut Rig) -> Result<Value> {
    rig.pipeline.service(Role::Capture).terminate().await?;
    let checkpoint = records::read(&rig.stack, &rig.pipeline, "checkpoint")?;
    checkpoint
        .iter()
        .rfind(|record| record.key.as_deref() == Some("head"))
        .context("no head")?
        .json()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_capture_cannot_read_waits_for_one_that_can() -> Result<()> {
    let mut rig = Rig::start(
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)",
        "",
    )
    .await?;
    rig.pipeline.wait_until_equal().await?;
    let unknown = produce(
        &rig,
        "requests",
        "",
        &json!({"format": 1, "kind": "from_the_future"}),
    )
    .await?;
    produce(&rig, "requests", "", &json!("junk")).await?;
    rig.run("INSERT INTO t VALUES (2)").await?;
    rig.pipeline.command(&["wait"]).await?;
    assert!(
        rig.pipeline
            .service(Role::Capture)
            .log()
            .contains("upgrade this process")
    );
    let mut head = stop_capture(&mut rig).await?;
    assert_eq!(head["item"]["head"]["deferred_requests"], json!([unknown]));

    // This is the checkpoint of a capture that did not know `resync` either.
    let resync = json!({"format": 1, "kind": "resync", "table": {"database": "d", "table": "t"}});
    let resync = produce(&rig, "requests", "", &resync).await?;
    head["item"]["head"]["next_request"] = json!(resync + 1);
    head["item"]["head"]["deferred_requests"] = json!([unknown, resync]);
    produce(&rig, "checkpoint", "head", &head).await?;
    rig.pipeline.service(Role::Capture).start()?;
    rig.pipeline
        .wait_for_metric(
            Role::Capture,
            "lockstep_capture_snapshots_total",
            &[("cause", "resync")],
            1,
        )
        .await?;
    rig.pipeline.wait_until_equal().await?;
    assert_eq!(
        stop_capture(&mut rig).await?["item"]["head"]["deferred_requests"],
        json!([unknown])
    );
    rig.finish().await
}
