//! Gathers rows into the body of a load. No I/O happens here.

use std::collections::HashSet;

use anyhow::Result;
use bytes::{Buf, Bytes};
use lockstep_doris::{Lines, Load};
use lockstep_wire::Row;

/// All its rows must be written by the same `Lines`.
#[derive(Default)]
pub struct Batch {
    body: Vec<u8>,
    /// A row that moves to another partition has two.
    lines: u64,
    /// The ids of the rows without a key that it deletes.
    removed: HashSet<u64>,
}

impl Batch {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            body: Vec::with_capacity(bytes),
            ..Self::default()
        }
    }

    /// Leaves the batch as it was on an error.
    #[inline]
    pub fn push(&mut self, lines: &Lines, row: &Row) -> Result<()> {
        self.lines += lines.push(row, &mut self.body)?;
        if row.deleted
            && let Some(id) = row.row_id
        {
            self.removed.insert(id.0);
        }
        Ok(())
    }

    /// Does as `push` for only what the row deletes.
    pub fn push_removal(&mut self, lines: &Lines, row: &Row) -> Result<()> {
        self.lines += lines.push_removal(row, &mut self.body)?;
        Ok(())
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.body.len()
    }

    /// The load has a fresh label, which only its own retries reuse.
    pub fn into_load(mut self, lines: &Lines) -> Load {
        self.drop_removed_rows(lines);
        lines.load(self.body.into(), self.lines)
    }

    /// Serves a sender that halves a refused batch in memory, and does not read its rows again.
    pub fn into_remainder(mut self, lines: &Lines) -> Remainder {
        self.drop_removed_rows(lines);
        Remainder(self.body.into())
    }

    /// A table without a key has no sequence column, so Doris promises no order within a load.
    fn drop_removed_rows(&mut self, lines: &Lines) {
        if self.removed.is_empty() {
            return;
        }
        let mut kept = Vec::with_capacity(self.body.len());
        for line in self.body.split_inclusive(|&byte| byte == b'\n') {
            if lines
                .added_by(line)
                .is_some_and(|id| self.removed.contains(&id))
            {
                self.lines -= 1;
            } else {
                kept.extend_from_slice(line);
            }
        }
        self.body = kept;
    }
}

/// The lines of a batch that are neither loaded nor left out yet. Each counts as a row.
pub struct Remainder(Bytes);

impl Remainder {
    /// Gives the first rows under a fresh label. They stay until `pass` is called.
    pub fn next_load(&self, lines: &Lines, most_rows: u64) -> Option<Load> {
        let (mut rows, mut bytes) = (0, 0);
        for end in memchr::memchr_iter(b'\n', &self.0) {
            if rows == most_rows {
                break;
            }
            rows += 1;
            bytes = end + 1;
        }
        (rows > 0).then(|| lines.load(self.0.slice(..bytes), rows))
    }

    /// Goes on behind a load, as `next_load` gave it.
    pub fn pass(&mut self, load: &Load) {
        self.0.advance(load.body.len());
    }
}

#[cfg(test)]
mod tests {
    use lockstep_doris::{LoadError, Rejection};
    use lockstep_table::TableName;
    use lockstep_wire::{SchemaVersion, Sequence, TableId, Target, TargetColumn, fields};

    use super::*;
    use crate::{Remedy, Retries};

    fn lines() -> Lines {
        let id = TargetColumn {
            source: "id".into(),
            name: "id".into(),
            key: true,
            zone: None,
            moves_row: false,
            becomes_text: false,
            gives_partition: false,
        };
        let target = Target {
            name: TableName::new("d", "t"),
            columns: vec![id],
            origin: None,
            soft_delete: false,
            retains_rows: false,
            chosen_key: Vec::new(),
        };
        Lines::new(target).unwrap()
    }

    fn row(image: &str, deleted: bool) -> Row<'_> {
        Row {
            image: image.as_bytes(),
            deleted,
            is_insert: false,
            is_key_only: false,
            row_id: None,
            before: None,
            table: TableId(1),
            version: SchemaVersion(1),
            sequence: Sequence(9),
        }
    }

    fn batch(rows: u32) -> Batch {
        let mut batch = Batch::default();
        for id in 0..rows {
            let image = format!(r#"{{"id":{id}}}"#);
            batch.push(&lines(), &row(&image, false)).unwrap();
        }
        batch
    }

    fn ids(load: &Load) -> Vec<u32> {
        let mut ids = Vec::new();
        for line in str::from_utf8(&load.body).unwrap().lines() {
            let (_, id) = fields(line.as_bytes()).next().unwrap();
            ids.push(str::from_utf8(id).unwrap().parse().unwrap());
        }
        assert_eq!(ids.len() as u64, load.rows);
        ids
    }

    /// Gives the rows that Doris took, those that were left out, and the number of loads.
    fn load_all(rows: u32, poison: &[u32]) -> (Vec<u32>, Vec<u32>, usize) {
        let (mut remainder, mut retries) =
            (batch(rows).into_remainder(&lines()), Retries::default());
        let (mut loaded, mut left_out, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(load) = remainder.next_load(&lines(), retries.most_rows()) {
            assert!(!labels.contains(&load.label().to_owned()));
            labels.push(load.label().to_owned());
            if ids(&load).iter().any(|id| poison.contains(id)) {
                let refusal = LoadError::Rejected {
                    cause: "too long".into(),
                    fix: Rejection::BadValue,
                };
                match retries.after_failure(refusal, load.rows, std::time::Instant::now()) {
                    Remedy::Halve => continue,
                    Remedy::PoisonRow(_) => left_out.extend(ids(&load)),
                    other => panic!("{other:?}"),
                }
            } else {
                retries.after_success();
                loaded.extend(ids(&load));
            }
            remainder.pass(&load);
        }
        (loaded, left_out, labels.len())
    }

    #[test]
    fn a_load_counts_the_lines_that_were_written() {
        let mut batch = batch(2);
        for (image, deleted) in [(r#"{"id":7}"#, false), (r#"{"id":8}"#, true)] {
            batch.push_removal(&lines(), &row(image, deleted)).unwrap();
        }
        let unfit = row(r#"{"id":9,"other":1}"#, true);
        assert!(batch.push(&lines(), &unfit).is_err());
        assert_eq!(ids(&batch.into_load(&lines())), [0, 1, 8]);
    }

    #[test]
    fn a_row_without_a_key_that_its_own_batch_deletes_is_not_sent() {
        let mut batch = Batch::default();
        for (image, deleted, id) in [
            (r#"{"id":1}"#, false, 5),
            (r#"{"id":2}"#, false, 6),
            (r#"{"id":3}"#, true, 5),
        ] {
            let row = Row {
                row_id: Some(Sequence(id)),
                ..row(image, deleted)
            };
            batch.push(&lines(), &row).unwrap();
        }
        let load = batch.into_load(&lines());
        assert_eq!(ids(&load), [2, 3]);
        assert!(load.body.ends_with(b":1,\"_lockstep_seq\":5}\n"));
    }

    #[test]
    fn halving_leaves_out_just_the_poison_rows_and_keeps_the_order() {
        for rows in 0..=7 {
            for choice in 0..1u32 << rows {
                let (poison, good): (Vec<_>, Vec<_>) =
                    (0..rows).partition(|id| choice & (1 << id) != 0);
                let (loaded, left_out, _) = load_all(rows, &poison);
                assert_eq!((loaded, left_out), (good, poison));
            }
        }
    }

    #[test]
    fn one_poison_row_costs_few_loads() {
        assert_eq!(load_all(1000, &[]).2, 1);
        for poison in [0, 1, 333, 499, 500, 666, 999] {
            let (.., loads) = load_all(1000, &[poison]);
            assert!(loads <= 40, "row {poison} cost {loads} loads");
        }
    }
}
