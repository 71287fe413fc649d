//! One keyed table's snapshot: its ranges, and the keys that changed while they were read.

use std::collections::HashMap;
use std::time::Instant;

use lockstep_table::TableName;

use super::ranges::{Bound, Progress, Range};
use super::read::CHUNK_BYTES;

/// Past this, the running reads are given up and ordered again.
const MOST_RECORDED_BYTES: usize = 32 << 20;
const BYTES_PER_RECORDED_KEY: usize = 48;
/// Until a chunk has shown how wide the rows are.
const FIRST_CHUNK_ROWS: usize = 1024;

struct Piece {
    range: Range,
    /// Whether it is known to hold no more than a chunk.
    is_sized: bool,
    job: Option<u64>,
}

pub enum Task {
    Probe(Range),
    Read(Range),
}

pub struct Open {
    pub name: TableName,
    pub source_bytes: u64,
    pieces: Vec<Piece>,
    ordering: Option<String>,
    rows_that_fit: usize,
    /// The latest chunk had a row for most values of an integer key, so the next ones need no
    /// probe.
    is_dense: bool,
    /// Each changed key, with the newest job at the time.
    recorded: HashMap<Vec<u8>, u64>,
    recorded_bytes: usize,
    /// Tells operators about how many rows there are.
    pub size: Option<lockstep_telemetry::Note>,
    pub resting_until: Option<Instant>,
    pub backoff: lockstep_telemetry::Backoff,
}

impl Open {
    pub fn new(name: TableName, source_bytes: u64, progress: Option<Progress>) -> Self {
        let Progress { ranges, ordering } = progress.unwrap_or(Progress {
            ranges: vec![Range::default()],
            ordering: None,
        });
        Self {
            name,
            source_bytes,
            pieces: ranges
                .into_iter()
                .map(|range| Piece {
                    range,
                    is_sized: false,
                    job: None,
                })
                .collect(),
            ordering,
            rows_that_fit: FIRST_CHUNK_ROWS,
            is_dense: false,
            recorded: HashMap::new(),
            recorded_bytes: 0,
            size: None,
            resting_until: None,
            backoff: Default::default(),
        }
    }

    pub fn progress(&self) -> Progress {
        Progress {
            ranges: self
                .pieces
                .iter()
                .map(|piece| piece.range.clone())
                .collect(),
            ordering: self.ordering.clone(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn rows_that_fit(&self) -> usize {
        self.rows_that_fit
    }

    pub fn has_work(&self) -> bool {
        self.pieces.iter().any(|piece| piece.job.is_none())
            && self
                .resting_until
                .is_none_or(|until| until <= Instant::now())
    }

    /// A read is of at most `rows`.
    pub fn take_task(&mut self, job: u64, rows: usize) -> Option<Task> {
        let place = self.pieces.iter().position(|piece| piece.job.is_none())?;
        if self.is_dense
            && !self.pieces[place].is_sized
            && let Some(bound) = self.pieces[place].range.bound_after(rows)
        {
            self.cut(place, Some(bound));
        }
        let piece = &mut self.pieces[place];
        piece.job = Some(job);
        Some(if piece.is_sized {
            Task::Read(piece.range.clone())
        } else {
            Task::Probe(piece.range.clone())
        })
    }

    /// The oldest job whose rows are yet to be published.
    pub fn oldest_job(&self) -> Option<u64> {
        self.pieces
            .iter()
            .filter(|piece| piece.is_sized)
            .filter_map(|piece| piece.job)
            .min()
    }

    /// False if the job was given up meanwhile.
    pub fn awaits(&self, job: u64) -> bool {
        self.place(job).is_some()
    }

    fn place(&self, job: u64) -> Option<usize> {
        self.pieces.iter().position(|piece| piece.job == Some(job))
    }

    /// Gives up the running jobs, whose answers may no longer fit.
    pub fn interrupt(&mut self) {
        for piece in &mut self.pieces {
            piece.job = None;
        }
        self.recorded = HashMap::new();
        self.recorded_bytes = 0;
    }

    pub fn record(&mut self, key: &[u8], newest_job: u64) {
        if self
            .pieces
            .iter()
            .any(|piece| piece.is_sized && piece.job.is_some())
            && self.recorded.insert(key.into(), newest_job).is_none()
        {
            self.recorded_bytes += key.len() + BYTES_PER_RECORDED_KEY;
            if self.recorded_bytes > MOST_RECORDED_BYTES {
                self.interrupt();
            }
        }
    }

    /// Whether the stream has published the key, and so something at least as new as any running
    /// read.
    pub fn has_changed(&self, key: &[u8]) -> bool {
        !self.recorded.is_empty() && self.recorded.contains_key(key)
    }

    pub fn split(&mut self, job: u64, bound: Option<Bound>) {
        if let Some(place) = self.place(job) {
            self.cut(place, bound);
        }
    }

    fn cut(&mut self, place: usize, bound: Option<Bound>) {
        let piece = &mut self.pieces[place];
        piece.is_sized = true;
        piece.job = None;
        if bound.is_some() && bound != piece.range.up_to {
            let rest = Range {
                after: bound.clone(),
                up_to: std::mem::replace(&mut piece.range.up_to, bound),
            };
            self.pieces.insert(
                place + 1,
                Piece {
                    range: rest,
                    is_sized: false,
                    job: None,
                },
            );
        }
    }

    pub fn shrink(&mut self, job: u64, rows_that_fit: usize) {
        let Some(place) = self.place(job) else { return };
        self.rows_that_fit = (rows_that_fit / 2).max(1);
        self.pieces[place].is_sized = false;
        self.pieces[place].job = None;
    }

    /// False, and starts over, if the key now sorts otherwise than when the published ranges were
    /// read.
    pub fn accepts_ordering(&mut self, ordering: String) -> bool {
        let is_same = self
            .ordering
            .replace(ordering.clone())
            .is_none_or(|known| known == ordering);
        if !is_same {
            *self = Self {
                ordering: Some(ordering),
                ..Self::new(self.name.clone(), self.source_bytes, None)
            };
        }
        is_same
    }

    pub fn finish(&mut self, job: u64, rows: usize, bytes: usize) {
        if let Some(place) = self.place(job) {
            self.is_dense = self
                .pieces
                .remove(place)
                .range
                .integers()
                .is_some_and(|keys| keys <= 2 * rows as i128);
        }
        if let Some(fit) = (CHUNK_BYTES * rows).checked_div(bytes) {
            self.rows_that_fit = fit.max(1);
        }
        let oldest = self.oldest_job();
        self.recorded
            .retain(|_, newest_job| oldest.is_some_and(|oldest| *newest_job >= oldest));
        self.recorded_bytes = self
            .recorded
            .keys()
            .map(|key| key.len() + BYTES_PER_RECORDED_KEY)
            .sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading_two_chunks() -> Open {
        let mut open = Open::new(TableName::new("d", "t"), 0, None);
        assert!(matches!(open.take_task(1, 10), Some(Task::Probe(_))));
        open.split(1, Some(vec!["10".into()]));
        assert!(matches!(open.take_task(2, 10), Some(Task::Read(_))));
        assert!(matches!(open.take_task(3, 10), Some(Task::Probe(_))));
        open.split(3, None);
        assert!(matches!(open.take_task(4, 10), Some(Task::Read(_))));
        open
    }

    #[test]
    fn a_key_stays_recorded_while_a_read_that_began_before_it_runs() {
        let mut open = reading_two_chunks();
        open.record(b"k", 4);
        open.finish(2, 10, 100);
        assert!(open.has_changed(b"k"));
        assert_eq!(
            open.progress().ranges,
            [Range {
                after: Some(vec!["10".into()]),
                up_to: None
            }]
        );
        open.finish(4, 10, 100);
        assert!(open.is_done() && !open.has_changed(b"k"));
    }

    #[test]
    fn dense_integer_keys_are_not_probed_until_a_chunk_comes_back_sparse() {
        let mut open = Open::new(TableName::new("d", "t"), 0, None);
        let range = |after: &str, up_to: &str| Range {
            after: Some(vec![after.into()]),
            up_to: Some(vec![up_to.into()]),
        };
        for (job, bound) in [(1, "10"), (3, "20")] {
            assert!(matches!(open.take_task(job, 10), Some(Task::Probe(_))));
            open.split(job, Some(vec![bound.into()]));
            open.take_task(job + 1, 10);
            open.finish(job + 1, 10, 100);
        }
        assert!(
            matches!(open.take_task(5, 10), Some(Task::Read(read)) if read == range("20", "30"))
        );
        open.finish(5, 4, 40);
        assert!(matches!(
            open.take_task(6, 10),
            Some(Task::Probe(Range { up_to: None, .. }))
        ));
    }

    #[test]
    fn another_collation_starts_the_ranges_over() {
        let mut open = reading_two_chunks();
        assert!(open.accepts_ordering("utf8mb4_bin".into()));
        open.finish(2, 10, 100);
        assert!(!open.accepts_ordering("utf8mb4_general_ci".into()));
        assert_eq!(open.progress().ranges, [Range::default()]);
    }
}
