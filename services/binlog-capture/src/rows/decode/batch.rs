//! Decoded rows, in buffers that every event reuses.

use lockstep_wire::Op;

/// A batch is small, so that its rows are still in the cache when they are published.
const MOST_ROWS: usize = 32;
const MOST_BYTES: usize = 32 << 10;
/// Only the first row's buffers may stay larger, or each row's could grow to the largest row.
const KEPT_BYTES: usize = 4 * MOST_BYTES;

/// A row and its key, as JSON objects. Both are empty if the change has no such image.
#[derive(Default)]
pub struct Image {
    pub row: Vec<u8>,
    pub key: Vec<u8>,
    /// The filter leaves the row out. Its image serves only to follow cascades.
    pub is_left_out: bool,
}

impl Image {
    /// The row, or nothing if it must not be published.
    pub fn published(&self) -> &[u8] {
        if self.is_left_out { &[] } else { &self.row }
    }

    fn bytes(&self) -> usize {
        self.row.len() + self.key.len()
    }
}

#[derive(Default)]
pub struct DecodedRow {
    pub before: Image,
    pub after: Image,
    /// The images have every value, and not only their keys.
    pub is_whole: bool,
    /// The row's place in its binlog event.
    pub place: u32,
}

impl DecodedRow {
    pub(super) fn clear(&mut self, is_whole: bool) {
        self.is_whole = is_whole;
        for image in [&mut self.before, &mut self.after] {
            image.row.clear();
            image.key.clear();
            image.is_left_out = false;
        }
    }

    /// The images that the change has.
    pub(super) fn images(&mut self) -> impl Iterator<Item = &mut Image> {
        let both = [&mut self.before, &mut self.after].into_iter();
        both.filter(|image| !image.row.is_empty())
    }

    /// What a change of the kind `logged` does to the rows that the filter keeps, if anything.
    pub fn op(&self, logged: Op) -> Option<Op> {
        match (logged, self.before.is_left_out, self.after.is_left_out) {
            (_, false, false) => Some(logged),
            (Op::Update, true, false) => Some(Op::Create),
            (Op::Update, false, true) => Some(Op::Delete),
            _ => None,
        }
    }

    /// What it adds to its record. A delete's key is not the one of `after`, so both count.
    pub(super) fn size(&self) -> usize {
        let size = |image: &Image| if image.is_left_out { 0 } else { image.bytes() };
        size(&self.before) + size(&self.after)
    }

    /// What it holds, whether that is published or not.
    pub(super) fn bytes(&self) -> usize {
        self.before.bytes() + self.after.bytes()
    }

    fn capacity(&self) -> usize {
        let capacity = |image: &Image| image.row.capacity() + image.key.capacity();
        capacity(&self.before) + capacity(&self.after)
    }
}

#[derive(Default)]
pub struct RowBatch {
    /// Those past `count` are only kept for their buffers.
    rows: Vec<DecodedRow>,
    count: usize,
    bytes: usize,
    /// An update may have changed a column that a foreign key references.
    pub changes_referenced: bool,
}

impl RowBatch {
    pub fn rows(&self) -> &[DecodedRow] {
        &self.rows[..self.count]
    }

    pub(super) fn clear(&mut self) {
        // The row after the last may have grown before it failed.
        for row in self.rows.iter_mut().skip(1).take(self.count) {
            if row.capacity() > KEPT_BYTES {
                *row = DecodedRow::default();
            }
        }
        self.count = 0;
        self.bytes = 0;
        self.changes_referenced = false;
    }

    pub(super) fn is_full(&self) -> bool {
        self.count >= MOST_ROWS || self.bytes >= MOST_BYTES
    }

    /// The buffers for one more row, which is not in the batch until `accept`.
    pub(super) fn next_row(&mut self) -> &mut DecodedRow {
        if self.count == self.rows.len() {
            self.rows.push(DecodedRow::default());
        }
        &mut self.rows[self.count]
    }

    /// `bytes` is the most that the row has held, which is more than its size if only its keys stay.
    pub(super) fn accept(&mut self, place: u32, bytes: usize) {
        self.rows[self.count].place = place;
        self.count += 1;
        self.bytes += bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(batch: &mut RowBatch, sizes: impl IntoIterator<Item = usize>) {
        batch.clear();
        for size in sizes {
            assert!(!batch.is_full());
            let row = batch.next_row();
            row.clear(true);
            row.after.row.resize(size, b' ');
            batch.accept(0, size);
        }
    }

    #[test]
    fn large_rows_at_every_place_leave_only_one_large_buffer() {
        const LARGE: usize = 1 << 20;
        let mut batch = RowBatch::default();
        for place in 0..MOST_ROWS {
            fill(&mut batch, std::iter::repeat_n(10, place).chain([LARGE]));
            assert!(batch.is_full());
        }
        batch.clear();
        assert!(batch.rows.iter().map(DecodedRow::capacity).sum::<usize>() < 2 * LARGE);
    }

    #[test]
    fn the_next_batch_writes_into_the_same_buffers() {
        let mut batch = RowBatch::default();
        fill(&mut batch, [500; MOST_ROWS]);
        fill(&mut batch, [1; MOST_ROWS]);
        assert!(batch.rows().iter().all(|row| row.capacity() >= 500));
    }
}
