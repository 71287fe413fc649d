//! Unclean leader election, by which a replica that lacks committed records can take over.
//!
//! We turn it off where we may. Some services protect the setting, and that must not stop a
//! pipeline, because a loss is noticed in any case.

use anyhow::Result;
use lockstep_telemetry::{Finding, Grade};

use super::Reviewed;
use crate::Cluster;
use crate::provision::topic_settings::UNCLEAN_ELECTION;

const RISK: &str =
    "a broker's failure can lose records, which costs snapshots or stops the pipeline";

pub(super) async fn election_finding(
    cluster: &Cluster,
    reviewed: &[Reviewed<'_>],
) -> Result<Finding> {
    let unclean = topics_with_unclean_election(cluster).await?;
    let default = cluster
        .admin
        .broker_settings()
        .await
        .get(UNCLEAN_ELECTION)
        .map(String::as_str);
    let mut deviations = reviewed.iter().flat_map(|(.., review)| &review.deviations);
    let is_protected = deviations.any(|deviation| deviation.key == UNCLEAN_ELECTION);
    let (found, fix) = match (unclean.first(), is_protected) {
        (None, true) if default != Some("false") => (
            default.unwrap_or("unknown").to_owned(),
            "Kafka does not let us set it; have it off in the cluster's configuration",
        ),
        (None, _) => return Ok(Finding::new(UNCLEAN_ELECTION, "false", "false")),
        (Some(first), _) => (
            format!("true on {} of the topics, such as {first}", unclean.len()),
            "a start turns it off if Kafka lets it; otherwise turn it off on the topics or in the cluster",
        ),
    };
    let finding = Finding::new(UNCLEAN_ELECTION, found, "false");
    Ok(finding.unless(false, Grade::Warning, format!("{RISK}; {fix}")))
}

async fn topics_with_unclean_election(cluster: &Cluster) -> Result<Vec<String>> {
    let start = cluster.topics.control("");
    let mut ours: Vec<_> = cluster
        .admin
        .list_topics()?
        .into_keys()
        .filter(|topic| topic.starts_with(&start))
        .collect();
    ours.sort();
    let names: Vec<_> = ours.iter().map(String::as_str).collect();
    let mut unclean = Vec::new();
    for (topic, settings) in names
        .iter()
        .zip(cluster.admin.topic_settings(&names).await?)
    {
        if settings
            .all
            .get(UNCLEAN_ELECTION)
            .is_some_and(|value| value == "true")
        {
            unclean.push(topic.to_string());
        }
    }
    Ok(unclean)
}
