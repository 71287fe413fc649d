//! Finds tables that people changed, renamed or dropped in Doris, and has them rebuilt.
//!
//! Nothing else would notice, because Doris answers `Success` to a load that names a column it
//! lacks.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_doris::LiveColumn;
use lockstep_table::TableName;
use lockstep_telemetry::Parked;
use lockstep_wire::{Code, Problem, Request, SchemaVersion, TableId, TableState};

use crate::NAME;
use crate::model::error::ApplyError;
use crate::model::tables::DorisTable;
use crate::observe::names::refuse_namesake;
use crate::observe::shards::holdup;
use crate::observe::tables::difference;
use crate::sink::Sink;
use crate::sink::pause::is_paused;
use crate::state::record::Stored;

/// Keeps a round of many tables cheap for Doris.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
const WATCH_PARKED_EVERY: Duration = Duration::from_secs(1);

/// A difference for which a snapshot was asked.
struct Reported {
    version: SchemaVersion,
    found: Option<Vec<LiveColumn>>,
}

struct ParkedTable {
    mark: Option<Parked>,
    /// The Doris table that its rows went to at its last check.
    target: DorisTable,
}

struct Rounds {
    sink: Arc<Sink>,
    reported: HashMap<TableId, Reported>,
    parked: HashMap<TableId, ParkedTable>,
}

pub async fn watch(sink: Arc<Sink>) -> Result<Infallible> {
    let mut rounds = Rounds {
        sink: sink.clone(),
        reported: HashMap::new(),
        parked: HashMap::new(),
    };
    loop {
        let ids_of = |all: Vec<&Stored>| Vec::from_iter(all.iter().map(|it| it.writers.table));
        let tables = sink
            .store
            .view(|stored| stored.writers.topic.is_some(), ids_of);
        let ids: HashSet<_> = tables.iter().collect();
        rounds.reported.retain(|id, _| ids.contains(id));
        let pause = (sink.config.check_interval / (tables.len() as u32 + 1)).max(LEAST_PAUSE);
        rounds.rest(pause).await?;
        for table in tables {
            rounds.check(table).await?;
            rounds.rest(pause).await?;
        }
    }
}

/// The table that rows go to, unless the applier is changing it.
fn at_rest(stored: &Stored) -> Option<(TableState, DorisTable)> {
    let is_at_rest = stored.plan.is_none() && stored.writers.topic.is_some();
    stored
        .targets
        .target()
        .filter(|_| is_at_rest)
        .map(|target| (stored.writers.clone(), target.clone()))
}

impl Rounds {
    /// A round can take many minutes, and no table should stay parked for that long in vain.
    async fn rest(&mut self, pause: Duration) -> Result<()> {
        let until = Instant::now() + pause;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            tokio::time::sleep(left.min(WATCH_PARKED_EVERY)).await;
            self.follow_parked().await?;
        }
        Ok(())
    }

    /// Frees the parked tables that are gone, and checks those again that have another target now.
    async fn follow_parked(&mut self) -> Result<()> {
        let mut changed = Vec::new();
        self.parked.retain(|&id, parked| {
            let Some(stored) = self.sink.store.get(id) else {
                return false;
            };
            if let Some((_, target)) = at_rest(&stored)
                && target != parked.target
            {
                parked.target = target;
                changed.push(id);
            }
            stored.writers.topic.is_some()
        });
        for id in changed {
            self.check(id).await?;
        }
        Ok(())
    }

    fn park(&mut self, id: TableId, name: &TableName, target: DorisTable, problem: Problem) {
        let mut mark = self.parked.remove(&id).and_then(|parked| parked.mark);
        Parked::set(&mut mark, NAME, name, problem);
        self.parked.insert(id, ParkedTable { mark, target });
    }

    async fn check(&mut self, id: TableId) -> Result<()> {
        let sink = &self.sink.clone();
        let look = || at_rest(&sink.store.get(id)?);
        let before = look();
        let Some((TableState { name, version, .. }, target)) = before.clone() else {
            return Ok(());
        };
        // Whoever paused it may be working on it.
        if is_paused(sink, id, &name) {
            return Ok(());
        }
        let found = match sink.sql.describe(&target.name).await {
            Ok(found) => found,
            Err(error) => {
                tracing::warn!(table = %name, "cannot check its columns in Doris: {error}");
                return Ok(());
            }
        };
        if let Some(found) = found
            .as_ref()
            .filter(|found| target.layout.is_described_by(found))
        {
            self.reported.remove(&id);
            let clash = match refuse_namesake(sink, id, &target.name) {
                Err(ApplyError::NeedsOperator(reason)) => Some(reason),
                _ => None,
            };
            match clash.or_else(|| {
                holdup(sink, &sink.store.get(id)?, found)
                    .map(|text| Code::ShardsDisagree.with(text))
            }) {
                Some(reason) => self.park(id, &name, target, reason),
                None => {
                    self.parked.remove(&id);
                }
            }
            return Ok(());
        }
        // Another table's plan can move this one. Once it has ended, this one's record shows that.
        let is_being_moved = |other: &Stored| {
            other
                .plan
                .iter()
                .flat_map(|plan| &plan.steps)
                .any(|step| step.tables().contains(&target.name))
        };
        let reported = self.reported.get(&id);
        if !sink.store.find(is_being_moved).is_empty()
            || look() != before
            || reported.is_some_and(|reported| reported.version == version)
        {
            return Ok(());
        }
        // A release of Doris that spells a type in a new way must not cause one rebuild after
        // another.
        if found
            .as_ref()
            .is_some_and(|found| target.layout.has_names_of(found))
            && reported.is_some_and(|reported| reported.found == found)
        {
            let reason = format!(
                "Doris table {} has other types than it was just rebuilt with. If someone changed them, run \
                 `lockstep resync` on it; otherwise report this",
                target.name
            );
            self.park(id, &name, target, Code::DorisUnexpected.with(reason));
            return Ok(());
        }
        let reason = difference(&target, found.is_some());
        tracing::warn!(table = %name, "asking for a snapshot: {reason}");
        // Under a keep policy only a resync discards the rows that wait for a table which is gone.
        let keeps = sink
            .store
            .with(id, &name, |stored| stored.policy(&sink.tables).may_keep());
        let request = if keeps {
            Request::Resync {
                table: name,
                id: Some(id),
            }
        } else {
            Request::Rebuild {
                table: id,
                version,
                reason,
            }
        };
        sink.sender.request(&request).await?;
        self.reported.insert(id, Reported { version, found });
        Ok(())
    }
}
