//! The topics and ACLs of a pipeline, as a script for Kafka's admin.

use anyhow::Result;
use lockstep_config::Config;
use lockstep_kafka::TopicKind;
use lockstep_wire::Topics;

const USUAL_REPLICATION: u16 = 3;

/// Needs only MySQL, because the Kafka account may not exist yet.
pub async fn print(config: &Config) -> Result<()> {
    let rows = lockstep_binlog_capture::row_topics(config).await?;
    let (topics, name) = (Topics::new(&config.name), &*config.name);
    let replicas = config.kafka.replication.map_or(USUAL_REPLICATION, Into::into).into();
    let create = |topic: &str, partitions: usize, kind: TopicKind| {
        let settings = kind.settings(&config.kafka, replicas).into_iter();
        let settings: String = settings.map(|(key, value)| format!(" --config {key}={value}")).collect();
        println!(
            "kafka-topics.sh \"$@\" --create --if-not-exists --topic {topic} --partitions {partitions} \
             --replication-factor {replicas}{settings}"
        );
    };

    println!("# The topics and ACLs of pipeline {name}. Run: sh THIS_FILE --bootstrap-server HOST:PORT\nset -e");
    println!("\n# Control topics");
    TopicKind::histories(config).iter().for_each(|topic| create(topic, 1, TopicKind::History));
    [topics.checkpoint(), topics.state(&config.doris.sink)].iter().for_each(|topic| create(topic, 1, TopicKind::State));
    println!("\n# A topic for each table");
    rows.iter().for_each(|(topic, partitions)| create(topic, *partitions, TopicKind::Rows));

    println!("\n# ACLs. With Create and AlterConfigs on these topics too, Lockstep makes them by itself.");
    let principal = match &config.kafka.user {
        Some(user) => format!("'User:{}'", user.replace('\'', r"'\''")),
        None => "\"${PRINCIPAL:?set it to the account, such as User:CN=lockstep}\"".into(),
    };
    for (resource, operations) in
        [("topic", &["Read", "Write", "DescribeConfigs"][..]), ("group", &["Read"]), ("transactional-id", &["Write"])]
    {
        let operations: String = operations.iter().map(|operation| format!(" --operation {operation}")).collect();
        println!(
            "kafka-acls.sh \"$@\" --add --allow-principal {principal} --resource-pattern-type prefixed \
             --{resource} {name}.{operations}"
        );
    }
    Ok(())
}
