//! Makes batches of JSON rows from an event. No I/O happens here, and no clock is read.
//!
//! Invariant: a batch depends only on the arguments of `Decoder::decode`, so any thread can make it.

mod batch;
mod binlog;
#[cfg(test)]
mod tests;
mod upstream;

use lockstep_rows::{BinlogDecoder, RowError, Spans};
use mysql_async::binlog::events::RowsEventData;

pub use self::batch::{DecodedRow, RowBatch};
pub use self::upstream::{UpstreamDecoder, may_change_defaults};
use crate::source::rows_event::{Encoded, RowsEvent};
use crate::transform::Transform;

/// All that decoding knows of a table.
pub struct Decoder {
    pub format: Format,
    /// A table that is not captured has none, because its rows go nowhere.
    pub transform: Option<Transform>,
    /// The places of the columns whose change can cascade.
    pub referenced: Vec<usize>,
}

pub enum Format {
    Binlog(BinlogDecoder),
    Upstream(UpstreamDecoder),
}

/// Where in its event a batch begins.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    offset: usize,
    row: u32,
}

/// What one thread decodes into.
#[derive(Default)]
pub struct Output {
    pub batch: RowBatch,
    spans: Spans,
}

impl Decoder {
    /// Replaces the batch with the rows at `from`, and tells where the next begins if there is one.
    /// After an error the batch has the rows before the bad one.
    ///
    /// A row that is larger than `room`, lacks a value or makes an expression fail keeps only its
    /// keys. A read of the key tells what the event cannot, or whether a bad value is still there.
    pub fn decode(
        &self,
        event: &RowsEvent,
        from: Cursor,
        room: usize,
        output: &mut Output,
    ) -> Result<Option<Cursor>, RowError> {
        output.batch.clear();
        match (&self.format, event.rows) {
            (Format::Binlog(decoder), Encoded::Binlog(rows)) => {
                let images = binlog::Images::new(decoder, rows, event.op, &self.referenced);
                self.decode_binlog(&images, rows, from, room, output)
            }
            (Format::Upstream(decoder), Encoded::Upstream { row, place }) => {
                let batch = &mut output.batch;
                batch.changes_referenced = self.may_change_referenced(event);
                if self.transform.is_some() {
                    let out = batch.next_row();
                    if decoder.read(row, true, out).is_err() || !self.finish_whole(out, room) {
                        decoder.read(row, false, out)?;
                        self.finish_keys(out);
                    }
                    let bytes = out.bytes();
                    batch.accept(place, bytes);
                }
                Ok(None)
            }
            _ => unreachable!("a route is made for the origin of its events"),
        }
    }

    fn decode_binlog(
        &self,
        images: &binlog::Images,
        rows: &RowsEventData,
        from: Cursor,
        room: usize,
        Output { batch, spans }: &mut Output,
    ) -> Result<Option<Cursor>, RowError> {
        let all = rows.rows_data();
        let (mut data, mut place) = (&all[from.offset..], from.row);
        while !data.is_empty() {
            if batch.is_full() {
                return Ok(Some(Cursor {
                    offset: all.len() - data.len(),
                    row: place,
                }));
            }
            let (start, out) = (data, batch.next_row());
            let (mut whole, mut whole_bytes) = (None, 0);
            if images.are_whole {
                match images.read_whole(&mut data, out, spans) {
                    Ok(changed) if self.finish_whole(out, room) => whole = Some(changed),
                    Err(error @ RowError::Malformed { .. }) => return Err(error),
                    Ok(_) | Err(_) => whole_bytes = out.bytes(),
                }
            }
            let changed = match whole {
                Some(changed) => changed,
                None => {
                    data = start;
                    let changed = images.read_keys(&mut data, out)?;
                    self.finish_keys(out);
                    changed
                }
            };
            let bytes = out.bytes().max(whole_bytes);
            batch.accept(place, bytes);
            batch.changes_referenced |= changed;
            place += 1;
        }
        Ok(None)
    }

    /// Transforms the row's images, and returns whether they can be published.
    #[inline]
    fn finish_whole(&self, row: &mut DecodedRow, room: usize) -> bool {
        if let Some(transform) = &self.transform {
            for image in row.images() {
                let Ok(is_kept) = transform.apply(&mut image.row) else {
                    return false;
                };
                image.is_left_out = !is_kept;
            }
        }
        row.size() <= room
    }

    fn finish_keys(&self, row: &mut DecodedRow) {
        if let Some(transform) = &self.transform {
            for image in row.images() {
                transform.apply_to_key(&mut image.row);
            }
        }
    }

    /// Whether, as far as shows without decoding, the event may change a referenced column.
    pub fn may_change_referenced(&self, event: &RowsEvent) -> bool {
        match (&self.format, event.rows) {
            (Format::Upstream(decoder), Encoded::Upstream { row, .. }) => {
                decoder.has_changed(row, &self.referenced)
            }
            _ => true,
        }
    }

    /// Whether the event has a column that the definition lacks. The binlog's columns are checked
    /// once, when the route is made.
    pub fn has_other_columns(&self, event: &RowsEvent) -> bool {
        match (&self.format, event.rows) {
            (Format::Upstream(decoder), Encoded::Upstream { row, .. }) => {
                decoder.has_other_columns(row)
            }
            _ => false,
        }
    }
}
