//! Where the rows of each table go. A route is derived from the catalog, and never changes.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_rows::Zoned;
use lockstep_table::TableName;
use lockstep_telemetry::metrics::IntCounter;
use lockstep_wire::{SchemaVersion, TableId};
use mysql_async::binlog::events::Event;

use super::cascading::Cascading;
use super::decode::Decoder;
use crate::publish::publisher::TopicId;

/// MySQL numbers a table anew each time that it reopens it.
const MOST_MAPS: usize = 20_000;

pub struct Route {
    pub name: TableName,
    /// A table that is not captured has one too, if its changes can cascade.
    pub decoder: Option<Decoder>,
    pub destination: Option<Destination>,
    pub cascading: Cascading,
}

pub struct Destination {
    pub table: TableId,
    pub version: SchemaVersion,
    pub topic: TopicId,
    pub keyed: bool,
    /// MySQL does not enforce the key.
    pub has_chosen_key: bool,
    pub zoned: Option<Zoned>,
    /// The counters of published rows, indexed by `Op`.
    pub counters: [IntCounter; 4],
}

/// A route, and the catalog's generation that it was made for.
type Made = (u64, Arc<Route>);

/// A table as a TABLE_MAP event describes it.
pub(super) struct Mapped {
    pub event: Event,
    route: Option<Made>,
}

impl Mapped {
    pub fn route_at(&self, generation: u64) -> Option<Arc<Route>> {
        let (made_for, route) = self.route.as_ref()?;
        (*made_for == generation).then(|| route.clone())
    }

    pub fn set_route(&mut self, generation: u64, route: &Arc<Route>) {
        self.route = Some((generation, route.clone()));
    }
}

#[derive(Default)]
pub struct Routes {
    /// The binlog's tables, by the numbers that it gives them.
    mapped: HashMap<u64, Mapped>,
    /// The tables of another producer's records.
    pub(super) named: HashMap<TableName, Made>,
}

impl Routes {
    pub fn remember(&mut self, event: Event) -> Result<()> {
        let id = event
            .data()
            .get(..6)
            .context("a TABLE_MAP event is cut short")?;
        let id = id.iter().rfold(0, |id, &byte| id << 8 | u64::from(byte));
        if self
            .mapped
            .get(&id)
            .is_none_or(|known| known.event.data() != event.data())
        {
            self.mapped.insert(id, Mapped { event, route: None });
        }
        Ok(())
    }

    pub(super) fn mapped(&mut self, id: u64) -> Result<&mut Mapped> {
        self.mapped
            .get_mut(&id)
            .context("a row event names a table that no TABLE_MAP described")
    }

    /// It may be called only between transactions, which map their tables again.
    pub fn trim(&mut self) {
        if self.mapped.len() > MOST_MAPS {
            self.mapped.clear();
        }
    }
}
