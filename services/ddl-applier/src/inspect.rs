//! A table's place in Doris, as the operator's commands see it.

use anyhow::Result;
use lockstep_config::Config;
use lockstep_control::SinkTable;
use lockstep_doris::{LiveColumn, StoredColumn};
use lockstep_table::{TableDef, TableName};
use lockstep_wire::Sequence;

use crate::model::layout::Layout;
use crate::model::tables::Kept;
use crate::plan::adopt::ExistingTable;
use crate::plan::preview::{self, Preview, Source};
use crate::state::format;
use crate::state::record::Stored;

/// The applier's own part of a table's record.
pub struct InDoris(Stored);

impl InDoris {
    pub fn of(record: &SinkTable) -> Result<Self> {
        format::open(record.clone()).map(Self)
    }

    /// The record as this release would write it.
    pub fn record(&self) -> SinkTable {
        format::record(&self.0)
    }

    pub fn has_table(&self) -> bool {
        self.0.targets.target().is_some()
    }

    pub fn is_adopted(&self) -> bool {
        self.0.targets.adopted.is_some()
    }

    /// The statement that is running, or is next.
    pub fn next_statement(&self) -> Option<String> {
        Some(self.0.plan.as_ref()?.steps.first()?.sql(""))
    }

    pub fn live_table(&self) -> Option<LiveTable> {
        let targets = &self.0.targets;
        let live = targets.live.as_ref()?;
        Some(LiveTable {
            name: live.name.clone(),
            scope: targets.scope(),
            kept: KeptRows(targets.kept.clone()),
            layout: live.layout.clone(),
        })
    }
}

/// What would become of a table. `existing` is someone else's table of the name that it is to get.
pub fn preview(
    config: &Config,
    source: Source,
    in_doris: Option<&InDoris>,
    existing: Option<&ExistingTable>,
    backends: usize,
) -> Preview {
    let stored = in_doris.map(|in_doris| &in_doris.0);
    preview::preview(config, source, stored, existing, backends)
}

/// The Doris table that users query.
pub struct LiveTable {
    pub name: TableName,
    /// The conditions that leave out other shards' rows, and softly deleted ones.
    pub scope: Vec<String>,
    pub kept: KeptRows,
    layout: Layout,
}

/// The rows that MySQL may no longer have.
#[derive(Clone)]
pub struct KeptRows(Kept);

impl KeptRows {
    /// Whether a row is among them, by its `_lockstep_seq`.
    pub fn contain(&self, sequence: i64) -> bool {
        u64::try_from(sequence)
            .map(Sequence)
            .is_ok_and(|it| it < self.0.below || self.0.stamps.contains(&it))
    }
}

impl LiveTable {
    pub fn is_described_by(&self, found: &[LiveColumn]) -> bool {
        self.layout.is_described_by(found)
    }

    /// `None` unless it has each of the definition's columns.
    pub fn columns(&self, definition: &TableDef) -> Option<Vec<StoredColumn>> {
        self.layout.stored_columns(definition)
    }
}
