//! What sinks and operators ask of capture.

use anyhow::Result;
use lockstep_kafka::{Cluster, Follower, Leadership, Record};
use lockstep_table::TableName;
use lockstep_wire::{Cause, Request, TableId, TableVersion};

use super::deferred::{DeferredRequests, is_pending};
use crate::backfill::{Snapshots, key_image};
use crate::checkpoint::Head;
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::entry::{Entry, Published};

pub const BY_OPERATOR: &str = "an operator asked for it";
const ROWS_WANTED: &str = "some of its rows must be read again";

/// How far the requests topic has been read.
pub struct Requests {
    pub leadership: Leadership,
    pub next: i64,
    pub deferred: DeferredRequests,
}

impl Requests {
    /// Whether the record is to be carried out now. A later capture's claim is an error.
    pub fn admit(&mut self, record: &Record, publisher: &mut Publisher) -> Result<bool> {
        self.leadership.check(record)?;
        if !self.deferred.admit(record, self.next) {
            return Ok(false);
        }
        if record.offset >= self.next {
            publisher.note_request(record);
            self.next = record.offset + 1;
        }
        Ok(true)
    }
}

/// The requests that a start must carry out, and the follower that gives the later ones.
pub async fn pending_requests(cluster: &Cluster, head: &Head) -> Result<(Follower, Vec<Record>)> {
    // The checkpoint of release 0.1.0 has neither the deferred requests nor those for old values.
    let first = head.deferred_requests.as_ref().map_or(0, |deferred| {
        deferred.first().copied().unwrap_or(head.next_request)
    });
    let mut requests = Follower::after(cluster, &cluster.topics.requests(), first)?;
    let mut pending = Vec::new();
    let keep = |record: Record| {
        if is_pending(&record, head.next_request, head.deferred_requests.as_ref())
            || wants_old_values(&record).is_some()
        {
            pending.push(record);
        }
    };
    requests.read_all(keep).await?;
    Ok((requests, pending))
}

/// A sink asks only once, so its request stands for as long as the table's id does.
pub fn wants_old_values(record: &Record) -> Option<TableId> {
    match record.request()? {
        Request::OldValues { table } => Some(table),
        _ => None,
    }
}

/// Turns requests into snapshots and reads by key.
pub struct Scheduler<'a> {
    pub catalog: &'a mut Catalog,
    pub snapshots: &'a mut Snapshots,
}

impl Scheduler<'_> {
    pub fn carry_out(&mut self, request: Request) {
        match request {
            Request::Rebuild {
                table,
                version,
                reason,
            } => {
                self.request_snapshots_where(
                    |published| published.id == table && published.last_snapshot <= version,
                    &reason,
                );
            }
            Request::OldValues { table } => self.catalog.need_old_values(&[table].into()),
            Request::RowsLost { topic } => self.request_snapshots_where(
                |published| published.topics.contains(&topic),
                "its rows expired in Kafka before a sink loaded them",
            ),
            Request::Repair { table, names } => self.request_snapshots_where(
                |published| published.id == table || names.contains(&published.name),
                "a replaced writer or applier may have changed it in Doris",
            ),
            Request::Resync { table, id } => {
                let name = self.present_name(id).unwrap_or(table);
                self.catalog
                    .invalidate_schema(&name, Cause::Resync, BY_OPERATOR)
            }
            Request::Damaged { table, id } => {
                let name = self.present_name(id).unwrap_or(table);
                self.catalog
                    .invalidate_schema(&name, Cause::Damaged, "its rows differ in Doris")
            }
            Request::Redrive {
                table, seen, keys, ..
            } => self.read_again(table, seen, keys, Vec::new()),
            Request::Reread {
                table,
                seen,
                keys,
                extra,
            } => self.read_again(table, seen, Some(keys), extra),
            // The loop carries out the first, which needs the server. The others are for sinks.
            Request::ResyncAll
            | Request::Pause { .. }
            | Request::Resume { .. }
            | Request::Replay { .. }
            | Request::Claim { .. } => {}
        }
    }

    /// `None` if no table has the id any more. Whatever has its name by then stands in for it.
    fn present_name(&self, id: Option<TableId>) -> Option<TableName> {
        let id = id?;
        self.catalog
            .names_where(|_, entry| entry.published().is_some_and(|it| it.id == id))
            .pop()
    }

    /// Reads the rows of `keys` and `extra`, or without keys all rows.
    fn read_again(
        &mut self,
        name: TableName,
        seen: Option<TableVersion>,
        keys: Option<Vec<String>>,
        extra: Vec<String>,
    ) {
        let name = match seen {
            Some(seen) => self.present_name(Some(seen.id)),
            None => Some(name),
        };
        let Some((entry, name)) = name.and_then(|name| Some((self.catalog.get(&name)?, name)))
        else {
            return;
        };
        let table = match way_to_read(entry, seen, keys.is_some(), &extra) {
            Way::Nothing => return,
            Way::Snapshot => {
                return self
                    .catalog
                    .request_snapshot(&name, Cause::Requested, ROWS_WANTED);
            }
            Way::Keys(table) => table,
        };
        for key in &extra {
            self.snapshots.extra.add(table, key.as_bytes());
        }
        for key in keys.iter().flatten().chain(&extra) {
            self.snapshots
                .mark_stale(self.catalog, table, &name, key.as_bytes());
        }
        // If a snapshot takes the keys' place, it must not wait for its budget and for every sink.
        if self
            .catalog
            .get(&name)
            .is_some_and(|entry| entry.need().is_some())
        {
            self.catalog
                .request_snapshot(&name, Cause::Requested, ROWS_WANTED);
        }
    }

    fn request_snapshots_where(&mut self, is_wanted: impl Fn(&Published) -> bool, reason: &str) {
        for name in self
            .catalog
            .names_where(|_, entry| entry.published().is_some_and(&is_wanted))
        {
            self.catalog
                .request_snapshot(&name, Cause::Requested, reason);
        }
    }
}

#[derive(Debug, PartialEq)]
enum Way {
    /// A snapshot has begun since the request was made.
    Nothing,
    Snapshot,
    Keys(TableId),
}

/// How to read the rows that someone asked for, who saw the table at `seen`.
fn way_to_read(entry: &Entry, seen: Option<TableVersion>, has_keys: bool, extra: &[String]) -> Way {
    let Some(published) = entry.streaming() else {
        return Way::Snapshot;
    };
    if seen.is_some_and(|seen| published.last_snapshot > seen.version) {
        return Way::Nothing;
    }
    // A key in another spelling finds no row, and its delete would go to another partition than the
    // row did.
    let is_current = seen.is_some_and(|seen| seen.version == published.version);
    let may_delete = extra
        .iter()
        .all(|key| is_current && key_image(&entry.definition, key.as_bytes()).is_some());
    if has_keys && may_delete && !entry.definition.key().is_empty() {
        Way::Keys(published.id)
    } else {
        Way::Snapshot
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lockstep_wire::{Action, SchemaVersion, TableChange};

    use super::*;

    const ID: TableId = TableId(1);

    /// A table at version 3, whose snapshot began at version 2.
    fn entry() -> Entry {
        let name = TableName::new("d", "t");
        let create = "CREATE TABLE t (id INT NOT NULL, PRIMARY KEY (id)) CHARSET=utf8mb4";
        let definition = Arc::new(lockstep_ddl::definition(create, &name, false).unwrap());
        let mut entry = Entry::new(definition.clone());
        let begin = Action::SnapshotBegin {
            cause: Cause::Resync,
            also: Default::default(),
            source_bytes: 0,
        };
        for (version, action) in [
            (SchemaVersion(2), begin),
            (SchemaVersion(3), Action::SnapshotEnd),
        ] {
            let (name, definition) = (name.clone(), definition.clone());
            let change = TableChange {
                table: ID,
                version,
                name,
                topic: "t".into(),
                definition,
                barrier: None,
                action,
                former_names: Vec::new(),
                lives_on: false,
            };
            entry.follow(&change);
        }
        entry
    }

    fn seen(version: u32) -> Option<TableVersion> {
        Some(TableVersion {
            id: ID,
            version: SchemaVersion(version),
        })
    }

    #[test]
    fn rows_are_read_by_key_or_by_a_snapshot_unless_one_has_begun_since() {
        assert_eq!(way_to_read(&entry(), seen(2), true, &[]), Way::Keys(ID));
        assert_eq!(way_to_read(&entry(), None, true, &[]), Way::Keys(ID));
        assert_eq!(way_to_read(&entry(), seen(3), false, &[]), Way::Snapshot);
        let mut suspended = entry();
        suspended.suspend();
        assert_eq!(way_to_read(&suspended, seen(3), true, &[]), Way::Snapshot);
        assert_eq!(way_to_read(&entry(), seen(1), true, &[]), Way::Nothing);
    }

    #[test]
    fn a_delete_needs_the_key_as_it_is_spelled_now() {
        let way = |version, key: &str| way_to_read(&entry(), seen(version), true, &[key.into()]);
        assert_eq!(way(3, r#"{"id":1}"#), Way::Keys(ID));
        assert_eq!(
            [way(2, r#"{"id":1}"#), way(3, r#"{"k":1}"#)],
            [Way::Snapshot, Way::Snapshot]
        );
    }
}
