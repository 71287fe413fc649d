//! Tells which requests still matter to the sink, so that no start and no command reads the others
//! again. No I/O happens here.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_control::RequestSkips;
use lockstep_kafka::Pauses;
use lockstep_wire::{Request, TableId};

/// Fewer requests cost less to read again than to store a stretch for.
const REQUESTS_BETWEEN_SAVES: i64 = 200;

pub struct StandingRequests {
    sink: String,
    /// The offsets of the replays that may not have ended, with their tables.
    replays: BTreeMap<i64, TableId>,
    /// A later release may be able to read the records at these offsets.
    unreadable: BTreeSet<i64>,
    /// The offset of the latest record that was read.
    last: Option<i64>,
    /// What `last` was when the skips were stored.
    saved_at: i64,
}

impl StandingRequests {
    pub fn new(sink: &str, stored: &RequestSkips) -> Self {
        Self {
            sink: sink.into(),
            replays: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            last: None,
            saved_at: stored.end(),
        }
    }

    /// `request` is `None` for any record that cannot be read.
    pub fn note(&mut self, offset: i64, request: Option<&Request>) {
        self.last = Some(offset);
        match request {
            Some(Request::Replay { sink, table, .. }) if *sink == self.sink => {
                self.replays.insert(offset, *table);
            }
            Some(_) => {}
            None => {
                self.unreadable.insert(offset);
            }
        }
    }

    /// Gives new skips when it is time to store them, and the tables whose replays they now leave
    /// out. Those tables' records must go into the same commit. `is_replayed` takes a request's offset.
    pub fn take_skips(
        &mut self,
        pauses: &Pauses,
        is_replayed: impl Fn(TableId, i64) -> bool,
    ) -> Option<(RequestSkips, Vec<TableId>)> {
        let last = self.last?;
        // A topic that ends before the stored skips has lost records, and new ones take their offsets.
        if (self.saved_at..self.saved_at + REQUESTS_BETWEEN_SAVES).contains(&last) {
            return None;
        }
        self.saved_at = last;
        let ended = self
            .replays
            .extract_if(.., |&offset, table| is_replayed(*table, offset));
        let replayed = ended.map(|(_, table)| table).collect();

        let mut needed = BTreeSet::from([last]);
        needed.extend(self.replays.keys().chain(&self.unreadable));
        needed.extend(pauses.offsets());
        Some((RequestSkips::around(&needed), replayed))
    }
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;

    use super::*;

    fn pause(sink: &str, id: u64) -> Request {
        Request::Pause {
            sink: sink.into(),
            table: TableName::new("d", "t"),
            id: Some(TableId(id)),
        }
    }

    fn replay(id: u64) -> Request {
        Request::Replay {
            sink: "own".into(),
            table: TableId(id),
            since_ms: None,
        }
    }

    #[test]
    fn only_what_stands_is_read_again() {
        let mut standing = StandingRequests::new("own", &RequestSkips::default());
        let resume = Request::Resume {
            sink: "own".into(),
            table: TableName::new("d", "renamed"),
            id: Some(TableId(2)),
        };
        let requests = [
            pause("own", 1),
            pause("own", 2),
            pause("other", 3),
            resume,
            replay(4),
            replay(5),
        ];
        let mut pauses = Pauses::new("own");
        for (offset, request) in (0..).zip(requests) {
            standing.note(offset, Some(&request));
            pauses.take(offset, request);
        }
        standing.note(10, None);
        let is_replayed = |table, _| table == TableId(4);
        assert_eq!(standing.take_skips(&pauses, is_replayed), None);

        standing.note(500, Some(&Request::ResyncAll));
        let skips = RequestSkips::around(&[0, 5, 10, 500].into());
        assert_eq!(
            standing.take_skips(&pauses, is_replayed),
            Some((skips, vec![TableId(4)]))
        );
        assert_eq!(standing.take_skips(&pauses, is_replayed), None);
    }

    #[test]
    fn skips_end_where_a_topic_ends_that_has_lost_records() {
        let mut standing = StandingRequests::new("own", &RequestSkips::around(&[500].into()));
        standing.note(490, Some(&Request::ResyncAll));
        let (skips, _) = standing
            .take_skips(&Pauses::new("own"), |_, _| true)
            .unwrap();
        assert_eq!(skips.end(), 490);
    }
}
