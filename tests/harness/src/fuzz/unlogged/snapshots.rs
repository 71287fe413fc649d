//! Finds the snapshots that have begun. The DDL topic outlives a killed capture, and its metrics do
//! not.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::interop::topics::Topics;
use crate::{Pipeline, Stack};

pub struct Snapshot {
    /// The table's, which has the names of its database and of itself.
    pub topic: String,
    pub cause: String,
}

/// In the order of the topic, so a later call only adds to the list.
pub fn begun(stack: &Stack, pipeline: &Pipeline) -> Result<Vec<Snapshot>> {
    let topic = Topics::starting_with(stack, &format!("{}.ddl", pipeline.name))?;
    let mut snapshots = Vec::new();
    for record in topic.values()? {
        let record: Value = serde_json::from_str(&record)?;
        let changes = record["lockstep"]["changes"].as_array();
        for change in changes.context("a DDL record has no changes")? {
            if let Some(begin) = change["action"].get("snapshot_begin") {
                let topic = change["topic"].as_str().context("a change has no topic")?;
                snapshots.push(Snapshot {
                    topic: topic.to_owned(),
                    cause: begin["cause"].to_string(),
                });
            }
        }
    }
    Ok(snapshots)
}
