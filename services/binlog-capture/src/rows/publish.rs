//! Gives decoded rows their sequences and records, or has them read by their keys.

use anyhow::Result;
use lockstep_rows::Zoned;
use lockstep_table::TableName;
use lockstep_wire::{Cause, Op, RowStamp, Source};

use super::decode::{DecodedRow, RowBatch};
use super::routes::Destination;
use crate::backfill::Snapshots;
use crate::backfill::lookups::{Logged, Planner, Work};
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::entry::OldValues;
use crate::schema::zone::{Correction, Course, Situation};

/// Publishes the rows of one event.
pub struct RowPublisher<'a> {
    pub catalog: &'a mut Catalog,
    pub snapshots: &'a mut Snapshots,
    pub publisher: &'a mut Publisher,
    pub name: &'a TableName,
    pub destination: &'a Destination,
    pub stamp: &'a mut RowStamp,
    pub source: &'a Source<'a>,
}

impl RowPublisher<'_> {
    /// `logged` is the kind of the event. An update that crosses the filter is published as another.
    pub fn publish_batch(&mut self, logged: Op, batch: &RowBatch) -> Result<()> {
        let mut counts = [0; Op::ALL.len()];
        for row in batch.rows() {
            self.note_left_out(row);
            let Some(op) = row.op(logged) else {
                continue;
            };
            counts[op as usize] += 1;
            self.stamp.is_key_only = !row.is_whole;
            match self.destination.zoned {
                Some(zoned) if row.is_whole || zoned == Zoned::Key => {
                    self.publish_zoned(op, row, zoned)?
                }
                _ if !self.destination.keyed => self.publish_keyless(op, row)?,
                _ => self.publish(op, row)?,
            }
        }
        for (counter, count) in self.destination.counters.iter().zip(counts) {
            if count > 0 {
                counter.inc_by(count);
            }
        }
        Ok(())
    }

    /// A key that waits for a read may leave with no record, and the read must not take that for a
    /// change which the stream has missed.
    #[inline]
    fn note_left_out(&mut self, DecodedRow { before, after, .. }: &DecodedRow) {
        let table = self.destination.table;
        if before.is_left_out
            && before.key != after.key
            && self.snapshots.stale.has_key(table, &before.key)
        {
            self.snapshots.extra.add(table, &before.key);
        }
    }

    /// An update or a delete waits until a sink has told which row it means.
    fn publish_keyless(&mut self, op: Op, row: &DecodedRow) -> Result<()> {
        if !row.is_whole {
            let reason = "it has no key, and a row could not be published from the binlog";
            self.catalog
                .request_snapshot(self.name, Cause::Unlogged, reason);
            return Ok(());
        }
        let images = [row.before.published(), row.after.published()];
        for image in images {
            self.snapshots
                .lookups
                .note_changed(self.destination.table, image);
        }
        if op == Op::Create || op == Op::Read {
            return self.send(op, &[], row);
        }

        let [before, after] =
            images.map(|image| (!image.is_empty()).then(|| String::from_utf8_lossy(image).into()));
        let logged = Some(Logged::new(self.source, row.place));
        let mut planner = Planner {
            snapshots: self.snapshots,
            catalog: self.catalog,
            clock: &mut self.publisher.clock,
        };
        let descent = planner.now();
        planner.add(
            self.name,
            Work::Change {
                before,
                after,
                logged,
            },
            descent,
        );
        Ok(())
    }

    fn publish(&mut self, op: Op, row: &DecodedRow) -> Result<()> {
        let Self {
            name, destination, ..
        } = *self;
        // A delete is published even then, for the sinks that need no old values.
        let awaits_snapshot = !row.is_whole && !self.catalog.may_leave_out_old_values(name);
        let key = if op == Op::Delete {
            &row.before.key
        } else {
            &row.after.key
        };
        // The old key may live in another partition, and must vanish there.
        let moves = op == Op::Update && row.before.key != row.after.key;
        if moves {
            self.send(Op::Delete, &row.before.key, row)?;
        }
        if row.is_whole || op == Op::Delete {
            return self.send(if moves { Op::Create } else { op }, key, row);
        }
        if !awaits_snapshot {
            self.snapshots
                .mark_stale(self.catalog, destination.table, name, key);
        }
        Ok(())
    }

    /// Publishes a row whose virtual columns are as the session that wrote it read them.
    fn publish_zoned(&mut self, op: Op, row: &DecodedRow, zoned: Zoned) -> Result<()> {
        let Self {
            name, destination, ..
        } = *self;
        let DecodedRow { before, after, .. } = row;
        let Some(entry) = self.catalog.get(name) else {
            return Ok(());
        };
        let situation = Situation {
            zoned,
            is_keyed: destination.keyed,
            needs_old_values: entry.old_values() == OldValues::Needed,
            awaits_snapshot: entry.need().is_some(),
            is_unread: self.snapshots.stale.has_key(destination.table, &before.key),
        };
        if !situation.needs_old_values {
            // The logged values may be wrong, so a sink that asks for old values later needs a
            // snapshot.
            self.catalog.may_leave_out_old_values(name);
        }
        let course = Course::of(op, situation);
        let moves = op == Op::Update && before.key != after.key;
        if course.publishes_delete && (moves || op == Op::Delete) {
            self.send(Op::Delete, &before.key, row)?;
        }
        if course.publishes_row && op != Op::Delete {
            self.send(if moves { Op::Create } else { op }, &after.key, row)?;
        }
        let is_corrected = course.correction == Correction::Reread
            && (op == Op::Delete
                || situation.awaits_snapshot
                || self
                    .snapshots
                    .stale
                    .add(destination.table, name, &after.key));
        if !is_corrected {
            self.catalog.request_snapshot(
                name,
                Cause::Unlogged,
                "a virtual column is logged in its writer's time zone",
            );
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, op: Op, key: &[u8], row: &DecodedRow) -> Result<()> {
        let table = self.destination.table;
        // The change tells of one row, and the key may have another.
        let stays_stale =
            self.destination.has_chosen_key && self.snapshots.stale.has_key(table, key);
        self.snapshots.note_key(table, key);
        if stays_stale {
            self.snapshots
                .mark_stale(self.catalog, table, self.name, key);
        }
        let images = [row.before.published(), row.after.published()];
        self.publisher.row(
            self.destination.topic,
            self.stamp,
            op,
            key,
            images,
            row.place,
        )
    }
}
