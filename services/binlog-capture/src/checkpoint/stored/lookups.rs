//! A lookup's task, as it is stored.

use lockstep_wire::{Sequence, TableId};
use serde::{Deserialize, Serialize};

use crate::backfill::lookups::{Descent, Logged, Task, Work};

#[derive(Serialize, Deserialize)]
pub struct StoredTask {
    pub table: TableId,
    id: Sequence,
    pub since: Sequence,
    depth: u8,
    below: Option<Sequence>,
    work: StoredWork,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredWork {
    Children(String),
    Suspect(String),
    Arrival(String),
    Change(Option<String>, Option<String>, Option<StoredLogged>),
    Clear(String),
}

/// The time, the server, the GTID, the file, the position and the row.
type StoredLogged = (u64, u32, Option<String>, String, u64, u32);

impl From<(TableId, Sequence, Task)> for StoredTask {
    fn from((table, id, task): (TableId, Sequence, Task)) -> Self {
        let work = match task.work {
            Work::Children(values) => StoredWork::Children(values),
            Work::Suspect(values) => StoredWork::Suspect(values),
            Work::Arrival(values) => StoredWork::Arrival(values),
            Work::Clear(values) => StoredWork::Clear(values),
            Work::Change {
                before,
                after,
                logged,
            } => StoredWork::Change(
                before,
                after,
                logged.map(|it| (it.ts_ms, it.server_id, it.gtid, it.file, it.pos, it.row)),
            ),
        };
        Self {
            table,
            id,
            since: task.descent.since,
            depth: task.descent.depth,
            below: task.below,
            work,
        }
    }
}

impl From<StoredTask> for (TableId, Sequence, Task) {
    fn from(stored: StoredTask) -> Self {
        let logged = |(ts_ms, server_id, gtid, file, pos, row)| Logged {
            ts_ms,
            server_id,
            gtid,
            file,
            pos,
            row,
        };
        let work = match stored.work {
            StoredWork::Children(values) => Work::Children(values),
            StoredWork::Suspect(values) => Work::Suspect(values),
            StoredWork::Arrival(values) => Work::Arrival(values),
            StoredWork::Clear(values) => Work::Clear(values),
            StoredWork::Change(before, after, place) => Work::Change {
                before,
                after,
                logged: place.map(logged),
            },
        };
        let descent = Descent {
            depth: stored.depth,
            since: stored.since,
        };
        (
            stored.table,
            stored.id,
            Task {
                work,
                descent,
                below: stored.below,
            },
        )
    }
}
