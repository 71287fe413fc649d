//! Notices that the DDL topic or the sink's state has lost records, or that compaction may have
//! removed rows.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_control::TableProgress;
use lockstep_kafka::Offsets;
use lockstep_telemetry::Fatal;
use lockstep_wire::{
    Action, Code, DdlRecord, Request, SchemaVersion, Sequence, TableChange, unix_millis,
};

use crate::sink::Sink;
use crate::state::store::{PREVENTION, lost_state};

fn lost_history(topic: &str) -> Fatal {
    Fatal::new(
        Code::TopicLost,
        format!(
            "topic {topic} has lost records, so the sink cannot follow the tables' history. Stop the services, run \
         `lockstep remove --pipeline --yes`, drop or rename the tables in Doris, and start again. {PREVENTION}"
        ),
    )
}

/// Comes before the history takes the record. Each of a table's records raises its version by one.
pub fn check_next(record: &DdlRecord, sink: &Sink) -> Result<()> {
    for change in &record.changes {
        let read = sink.history().version(change.table);
        // Most records follow the one before, and need no look at the store.
        let applied = || match sink.store.get(change.table) {
            Some(stored) if stored.is_left_out() => change.version,
            Some(stored) => stored.writers.version,
            None => SchemaVersion::default(),
        };
        ensure!(
            lacks_nothing(change.version, read, applied),
            lost_history(&sink.cluster.topics.ddl())
        );
    }
    Ok(())
}

/// Returns whether no change is missing before `version` that the sink has yet to apply.
fn lacks_nothing(
    version: SchemaVersion,
    read: SchemaVersion,
    applied: impl FnOnce() -> SchemaVersion,
) -> bool {
    version <= read.next() || version <= applied().next()
}

/// Comes once the whole topic is read.
pub fn check_state(sink: &Sink) -> Result<()> {
    let (cluster, name) = (&sink.cluster, &*sink.config.sink);
    let history = sink.history();
    let ahead = sink
        .store
        .find(|stored| stored.writers.version > history.version(stored.writers.table));
    ensure!(ahead.is_empty(), lost_history(&cluster.topics.ddl()));
    if !sink.store.is_new {
        return Ok(());
    }
    let schemas = history.tables().flat_map(|(_, table)| table.schemas());
    let topics: BTreeSet<_> = schemas.map(|schema| &schema.topic).collect();
    if topics.is_empty() {
        return Ok(());
    }
    // Writers take their topics from the state, so their offsets prove that there was one.
    let (existing, mut places) = (cluster.admin.list_topics()?, Vec::new());
    for topic in topics {
        let partitions = existing.get(topic).copied().unwrap_or(0);
        places.extend(lockstep_kafka::partitions_of(topic, partitions));
    }
    let committed =
        Offsets::new(cluster, &cluster.topics.writer_group(name))?.committed(&places)?;
    ensure!(
        committed.iter().all(|&offset| offset == 0),
        lost_state(&cluster.topics.state(name), name)
    );
    Ok(())
}

/// The next table came no earlier than this one `left`, and compaction leaves its rows alone for
/// `retention`.
fn may_be_compacted(
    left: Sequence,
    reused: Option<Sequence>,
    retention: Duration,
    now_ms: u64,
) -> bool {
    let age = Duration::from_millis(now_ms.saturating_sub(left.unix_millis()));
    reused.is_some_and(|reused| reused >= left) && age >= retention
}

/// Comes when the writers have passed the change's barrier. `sequence` is that of its record.
///
/// Compaction goes by key alone, so a later table on the topic can replace rows that we had yet to
/// load.
pub async fn heal_compacted_rows(
    sink: &Sink,
    change: &TableChange,
    sequence: Sequence,
) -> Result<()> {
    let kafka = &sink.cluster.config;
    let is_last_on_topic = |topic: &String| *topic != change.topic || change.action == Action::Drop;
    let Some(barrier) = change
        .barrier
        .as_ref()
        .filter(|barrier| kafka.compact_rows && is_last_on_topic(&barrier.topic))
    else {
        return Ok(());
    };
    let reused = sink.history().reused_at(&barrier.topic);
    if !may_be_compacted(sequence, reused, kafka.retention, unix_millis()) {
        return Ok(());
    }
    let reason = format!(
        "another table has used topic {}, and compaction may have removed its rows",
        barrier.topic
    );
    tracing::warn!(table = %change.name, "{reason}; raise kafka.retention");
    sink.sender
        .request(&Request::Rebuild {
            table: change.table,
            version: change.version,
            reason,
        })
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_in_the_versions_counts_unless_it_was_applied() {
        let follows = |version, read, applied| {
            lacks_nothing(SchemaVersion(version), SchemaVersion(read), || {
                SchemaVersion(applied)
            })
        };
        assert!(follows(1, 0, 0) && follows(2, 1, 0) && follows(4, 2, 3));
        assert!(!follows(6, 4, 4) && !follows(2, 0, 0));
    }

    #[test]
    fn only_a_later_table_and_a_long_lag_can_cost_rows() {
        let risk = |reused: Option<u64>, now_ms| {
            may_be_compacted(
                Sequence::at(1000),
                reused.map(Sequence::at),
                Duration::from_secs(5),
                now_ms,
            )
        };
        assert!(risk(Some(1000), 6000) && risk(Some(3000), 6000));
        assert!(!risk(Some(1000), 5999) && !risk(Some(999), 6000) && !risk(None, 6000));
    }
}
