//! Row events, from binlog bytes to records.

use anyhow::Result;
use lockstep_rows::{BinlogDecoder, RowError};
use lockstep_wire::{Op, RowStamp, fields};
use mysql_async::binlog::events::{Event, RowsEventData};

use crate::capture::Capture;
use crate::catalog::Cause;
use crate::routes::{Outlet, Route};

#[derive(Default)]
struct Image {
    row: Vec<u8>,
    key: Vec<u8>,
}

impl Image {
    fn read(&mut self, decoder: &BinlogDecoder, data: &mut &[u8], present: bool) -> Result<(), RowError> {
        self.row.clear();
        self.key.clear();
        if present { decoder.row(data, &mut self.row, &mut self.key) } else { Ok(()) }
    }
}

/// Buffers that every event reuses.
#[derive(Default)]
pub struct Scratch {
    before: Image,
    after: Image,
    stamp: RowStamp,
}

impl Scratch {
    fn changes_any(&self, places: &[usize]) -> bool {
        let pairs = fields(&self.before.row).zip(fields(&self.after.row)).enumerate();
        pairs
            .take(places.iter().max().map_or(0, |last| last + 1))
            .any(|(place, (was, now))| was != now && places.contains(&place))
    }
}

impl Capture<'_> {
    pub async fn on_rows(&mut self, event: &Event, rows: &RowsEventData<'_>) -> Result<()> {
        let route = self.route(rows.table_id()).await?;
        let images = [rows.columns_before_image(), rows.columns_after_image()];
        let op = match images {
            [None, _] => Op::Create,
            [_, None] => Op::Delete,
            _ => Op::Update,
        };
        let is_whole = images.iter().flatten().all(|columns| columns.all())
            && !matches!(rows, RowsEventData::PartialUpdateRowsEvent(_));
        self.transaction.note_table(&route.name);
        self.snapshots.note_event(&route.name, || self.transaction.mark());

        // Unless the rows show otherwise, an update may have changed a referenced column.
        let mut cascades = op != Op::Create;
        let unpublishable = match &route.outlet {
            Some(_) if self.transaction.is_recut => Some("a transaction was cut differently by the new server"),
            Some(_) if !is_whole => Some("a session logged partial row images"),
            Some(outlet) if !outlet.keyed && op != Op::Create => {
                Some("a table without a key was updated or deleted from")
            }
            _ => None,
        };
        if let Some(reason) = unpublishable {
            self.catalog.want(&route.name, Cause::Unlogged, reason);
        } else if let Some(decoder) = route.decoder.as_ref().filter(|_| is_whole) {
            let mut scratch = std::mem::take(&mut self.scratch);
            let referenced_changed = self.decode(&mut scratch, &route, decoder, op, event, rows.rows_data())?;
            cascades &= op == Op::Delete || referenced_changed;
            self.scratch = scratch;
        }
        for child in if op == Op::Delete { &route.on_delete } else { &route.on_update.0 }.iter().filter(|_| cascades) {
            self.catalog.want(child, Cause::Unlogged, "a foreign key may have cascaded into it");
            self.snapshots.note_event(child, || self.transaction.mark());
        }
        Ok(())
    }

    /// Returns whether a column that a foreign key references may have changed.
    fn decode(
        &mut self,
        scratch: &mut Scratch,
        route: &Route,
        decoder: &BinlogDecoder,
        op: Op,
        event: &Event,
        mut data: &[u8],
    ) -> Result<bool> {
        if let Some(outlet) = &route.outlet {
            let now = lockstep_wire::unix_millis();
            self.outbox.clock.observe(now);
            scratch.stamp.set(&self.source(Some(event)), &route.name, outlet.table, outlet.version, now);
        }
        let (mut referenced_changed, mut row) = (false, 0);
        while !data.is_empty() {
            let read = scratch.before.read(decoder, &mut data, op != Op::Create);
            if let Err(error) = read.and_then(|()| scratch.after.read(decoder, &mut data, op != Op::Delete)) {
                match error {
                    RowError::Unrepresentable { .. } => self.park(&route.name, error.to_string()),
                    RowError::NeedsRead { .. } => self.catalog.want(&route.name, Cause::Unlogged, &error.to_string()),
                    RowError::Malformed { .. } => {
                        self.catalog.distrust(&route.name, Cause::Unresolved, &error.to_string())
                    }
                }
                return Ok(true);
            }
            referenced_changed |= op == Op::Update && scratch.changes_any(&route.on_update.1);
            if let Some(outlet) = &route.outlet {
                self.publish(scratch, route, outlet, op, row)?;
            }
            row += 1;
        }
        if let Some(outlet) = &route.outlet {
            outlet.counters[op as usize].inc_by(row.into());
        }
        Ok(referenced_changed)
    }

    fn publish(&mut self, scratch: &Scratch, route: &Route, outlet: &Outlet, op: Op, row: u32) -> Result<()> {
        let Scratch { before, after, stamp } = scratch;
        let key = if op == Op::Delete { &before.key } else { &after.key };
        if let Err(error) = self.outbox.check_size(stamp, key, before.row.len() + after.row.len()) {
            self.park(&route.name, error.to_string());
            return Ok(());
        }
        let mut send = |op, key: &[u8]| {
            self.snapshots.note_key(outlet.table, key);
            self.outbox.row(outlet.topic, stamp, op, key, [&before.row, &after.row], row)
        };
        // The old key may live in another partition, and must vanish there.
        if op == Op::Update && before.key != after.key {
            send(Op::Delete, &before.key)?;
            return send(Op::Create, key);
        }
        send(op, key)
    }
}
