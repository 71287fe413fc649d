//! One row of a binlog event, as JSON.

use lockstep_rows::{BinlogDecoder, RowError, Spans};
use lockstep_wire::{Op, fields};
use mysql_async::binlog::events::RowsEventData;

use super::batch::DecodedRow;

/// How one event's images are read.
pub struct Images<'a> {
    decoder: &'a BinlogDecoder,
    rows: &'a RowsEventData<'a>,
    op: Op,
    /// The places of the columns whose change is reported.
    watched: &'a [usize],
    /// They have every value.
    pub are_whole: bool,
}

impl<'a> Images<'a> {
    pub fn new(
        decoder: &'a BinlogDecoder,
        rows: &'a RowsEventData<'a>,
        op: Op,
        watched: &'a [usize],
    ) -> Self {
        let images = [rows.columns_before_image(), rows.columns_after_image()];
        let are_whole = images.iter().flatten().all(|columns| columns.all()) && !has_edits(rows);
        Self {
            decoder,
            rows,
            op,
            watched,
            are_whole,
        }
    }

    /// Consumes one row's images, and returns whether an update changed a watched column.
    pub fn read_whole(
        &self,
        data: &mut &[u8],
        out: &mut DecodedRow,
        spans: &mut Spans,
    ) -> Result<bool, RowError> {
        out.clear(true);
        let DecodedRow { before, after, .. } = out;
        match self.op {
            Op::Update => self.decoder.update(
                data,
                [&mut before.row, &mut after.row],
                [&mut before.key, &mut after.key],
                spans,
            ),
            Op::Delete => self.decoder.row(data, &mut before.row, &mut before.key),
            Op::Create | Op::Read => self.decoder.row(data, &mut after.row, &mut after.key),
        }?;
        let Some(last) = self.watched.iter().max() else {
            return Ok(false);
        };
        let pairs = fields(&before.row).zip(fields(&after.row)).enumerate();
        Ok(pairs.take(last + 1).any(|(place, (was, now))| {
            (was != now || spans.is_replaced(place)) && self.watched.contains(&place)
        }))
    }

    /// Does as `read_whole` for images that do not tell every value.
    pub fn read_keys(&self, data: &mut &[u8], out: &mut DecodedRow) -> Result<bool, RowError> {
        out.clear(false);
        let Self {
            decoder,
            rows,
            watched,
            ..
        } = *self;
        let [before, after] = [
            (rows.columns_before_image(), false),
            (rows.columns_after_image(), has_edits(rows)),
        ]
        .map(|(columns, has_options)| {
            let columns = columns?;
            Some(lockstep_rows::PartialImage::read(
                decoder,
                data,
                |place| columns.get(place).is_some_and(|bit| *bit),
                has_options,
            ))
        });
        let (before, mut after, mut changed) = (before.transpose()?, after.transpose()?, false);
        if let Some(before) = &before {
            before.key_row(decoder, &mut out.before.row, &mut out.before.key)?;
            changed = after
                .as_ref()
                .is_some_and(|after| watched.iter().any(|&place| after.changes(before, place)));
            after = after.map(|after| after.over(before));
        }
        if let Some(after) = &after {
            after.key_row(decoder, &mut out.after.row, &mut out.after.key)?;
        }
        Ok(changed)
    }
}

fn has_edits(rows: &RowsEventData) -> bool {
    matches!(rows, RowsEventData::PartialUpdateRowsEvent(_))
}
