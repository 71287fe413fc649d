//! Takes events in the stream's order: publishes their rows, and asks for the snapshots that must
//! tell the rest.

use anyhow::Result;
use lockstep_config::Config;
use lockstep_rows::RowError;
use lockstep_table::TableName;
use lockstep_wire::{Cause, Op, RowStamp};

use super::decode::{Cursor, Decoder, Output};
use super::publish::RowPublisher;
use super::routes::{Destination, Route};
use crate::backfill::Snapshots;
use crate::backfill::lookups::Planner;
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::engines::{self, Engines};
use crate::schema::text_dates;
use crate::source::origin::source;
use crate::source::position::Position;
use crate::source::rows_event::RowsEvent;
use crate::source::server::Server;
use crate::source::transaction::Transaction;

/// Buffers that every event reuses.
#[derive(Default)]
pub struct RowBuffers {
    decoded: Output,
    stamp: RowStamp,
}

/// Those buffers, with what the stage borrows from the others while it takes an event.
pub struct RowStage<'a> {
    pub buffers: &'a mut RowBuffers,
    pub config: &'a Config,
    pub server: &'a Server,
    pub position: &'a Position,
    pub transaction: &'a mut Transaction,
    pub catalog: &'a mut Catalog,
    pub engines: &'a Engines,
    pub snapshots: &'a mut Snapshots,
    pub publisher: &'a mut Publisher,
}

/// What became of an event.
#[derive(PartialEq)]
pub enum Taken {
    Done,
    /// The table's key changes its type. The event must come again once a snapshot of the table has
    /// begun.
    AfterSnapshot,
}

impl RowStage<'_> {
    pub fn take(&mut self, route: &Route, event: &RowsEvent) -> Result<Taken> {
        self.note_change(route, event);
        let decoder = route.decoder.as_ref();
        let mut changes_referenced = None;
        if self.admit(route, event)
            && let Some(decoder) = decoder
        {
            match self.publish(route, decoder, event)? {
                Ok(changes) => changes_referenced = Some(changes),
                Err(error) => {
                    self.fail_rows(&route.name, &error);
                    let needs_text = matches!(error, RowError::NeedsText { .. });
                    if needs_text && route.destination.is_some() && event.is_of_binlog() {
                        return Ok(Taken::AfterSnapshot);
                    }
                }
            }
        }
        if !event.has_logged_cascades {
            self.note_cascades(route, event, changes_referenced);
        }
        Ok(Taken::Done)
    }

    /// Tells the transaction and the snapshots that the table's rows have changed.
    fn note_change(&mut self, route: &Route, event: &RowsEvent) {
        if let Some(destination) = &route.destination
            && event.is_of_binlog()
            && self
                .snapshots
                .may_have_read(destination.table, (event.stamp.ts_ms / 1000) as u32)
        {
            self.catalog.request_snapshot(
                &route.name,
                Cause::Unlogged,
                "its scan may have seen rows that were yet to be logged",
            );
        }
        self.transaction.note_table(&route.name);
        self.snapshots
            .note_event(&route.name, || self.transaction.mark());
        let reached = self.engines.reached_by(&route.name);
        self.snapshots
            .note_unlogged(self.catalog, self.transaction, reached, engines::REASON);
    }

    /// False if only a snapshot can tell the change.
    fn admit(&mut self, route: &Route, event: &RowsEvent) -> bool {
        let Some(Destination { keyed, zoned, .. }) = route.destination else {
            return true;
        };
        // Rows with a key can be published again, from the transaction's start.
        let reason = if !keyed && self.transaction.is_from_other_server {
            "a transaction was cut differently by the new server"
        } else if !keyed && event.op != Op::Create && !event.is_of_binlog() {
            "it has no key, and its update or delete came from another producer"
        } else if !keyed && event.op != Op::Create && zoned.is_some() {
            "it has no key, and a virtual column is logged in its writer's time zone"
        } else if route
            .decoder
            .as_ref()
            .is_some_and(|decoder| decoder.has_other_columns(event))
        {
            self.catalog.invalidate_schema(
                &route.name,
                Cause::Unresolved,
                "a row has a column that no statement added",
            );
            return false;
        } else if !keyed && event.may_repeat {
            "it has no key, and Doris may already have a row that came"
        } else if keyed && event.may_be_overtaken {
            "a row with no Kafka key came after later ones"
        } else {
            return true;
        };
        self.catalog
            .request_snapshot(&route.name, Cause::Unlogged, reason);
        false
    }

    /// Returns whether a column that a foreign key references may have changed. The inner error is
    /// the table's.
    fn publish(
        &mut self,
        route: &Route,
        decoder: &Decoder,
        event: &RowsEvent,
    ) -> Result<Result<bool, RowError>> {
        let RowBuffers { decoded, stamp } = &mut *self.buffers;
        let source = source(
            self.config,
            self.server,
            self.position,
            self.transaction,
            Some(event.stamp),
        );
        if let Some(destination) = &route.destination {
            let now = lockstep_wire::unix_millis();
            self.publisher.clock.observe(now);
            stamp.set(
                &source,
                &route.name,
                destination.table,
                destination.version,
                now,
            );
        }
        let room = self.publisher.room(stamp);
        let (mut next, mut changes_referenced) = (Some(Cursor::default()), false);
        while let Some(from) = next {
            let outcome = decoder.decode(event, from, room, decoded);
            if let Some(destination) = &route.destination {
                let mut rows = RowPublisher {
                    catalog: self.catalog,
                    snapshots: self.snapshots,
                    publisher: self.publisher,
                    name: &route.name,
                    destination,
                    stamp,
                    source: &source,
                };
                rows.publish_batch(event.op, &decoded.batch)?;
            }
            if event.is_of_binlog() {
                let mut planner = Planner {
                    snapshots: self.snapshots,
                    catalog: self.catalog,
                    clock: &mut self.publisher.clock,
                };
                route.cascading.guard(&mut planner, &decoded.batch);
                if !event.has_logged_cascades {
                    route
                        .cascading
                        .follow(&mut planner, event.op, &decoded.batch);
                }
            }
            changes_referenced |= decoded.batch.changes_referenced;
            next = match outcome {
                Ok(next) => next,
                Err(error) => return Ok(Err(error)),
            };
        }
        Ok(Ok(changes_referenced))
    }

    fn fail_rows(&mut self, name: &TableName, error: &RowError) {
        match error {
            RowError::Unrepresentable { .. }
            | RowError::NoResult { .. }
            | RowError::NeedsRead { .. } => {
                self.catalog
                    .request_snapshot(name, Cause::Unlogged, &error.to_string())
            }
            RowError::NeedsText { column } => text_dates::switch(self.catalog, name, column),
            RowError::Malformed { .. } => {
                self.catalog
                    .invalidate_schema(name, Cause::Unresolved, &error.to_string())
            }
        }
    }

    /// `changes_referenced` is known if all of the event's rows were decoded.
    fn note_cascades(
        &mut self,
        route: &Route,
        event: &RowsEvent,
        changes_referenced: Option<bool>,
    ) {
        let may_change = || {
            route
                .decoder
                .as_ref()
                .is_none_or(|it| it.may_change_referenced(event))
        };
        let may_change = changes_referenced.unwrap_or_else(may_change);
        for child in route.cascading.reached(event.op, may_change) {
            self.snapshots.note_event(child, || self.transaction.mark());
        }
        let reason = match changes_referenced {
            // A child's record may come after its parent's, and no lookup would find that row.
            _ if !event.is_of_binlog() => "the changes come from another producer",
            None => "its parent's rows were not decoded",
            Some(_) => return,
        };
        route
            .cascading
            .fall_back(self.catalog, event.op, may_change, reason);
    }
}
