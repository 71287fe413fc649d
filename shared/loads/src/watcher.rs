//! Tells from repeated claims of a label whether a late request got through. No I/O happens here.
//!
//! A used label keeps the request out only until Doris forgets it, which a busy database does
//! within minutes.

use std::time::{Duration, Instant};

use lockstep_doris::Claim;
use serde::{Deserialize, Serialize};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a successor needs to go on watching.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub is_held: bool,
    /// The transaction that holds the label, if Doris named it.
    pub transaction: Option<u64>,
    /// The request could have been loaded and forgotten between two claims.
    pub is_in_doubt: bool,
}

pub struct Watcher {
    pub watch: Watch,
    /// When the present holder was first and last seen.
    first_seen: Instant,
    last_seen: Instant,
    has_lapsed: bool,
    has_seen_a_landing: bool,
}

impl Watcher {
    pub fn new(watch: Watch, now: Instant) -> Self {
        Self {
            watch,
            first_seen: now,
            last_seen: now,
            has_lapsed: false,
            has_seen_a_landing: false,
        }
    }

    /// Returns whether the request has been loaded since the claim before.
    pub fn see(&mut self, claim: Claim, now: Instant) -> bool {
        let (transaction, has_landed) = match claim {
            Claim::Running | Claim::Refused => return false,
            Claim::Held(transaction) if self.watch.is_held && self.may_be_holder(transaction) => {
                self.last_seen = now;
                return false;
            }
            Claim::Held(transaction) => (transaction, true),
            Claim::Taken(transaction) => {
                // A load in the gap would still hold the label, if labels are known to last longer
                // than the gap did.
                let was_covered = now - self.last_seen < self.last_seen - self.first_seen;
                self.watch.is_in_doubt |= self.watch.is_held && !was_covered;
                (transaction, false)
            }
        };
        self.has_lapsed |= self.watch.is_held;
        self.watch = Watch {
            is_held: true,
            transaction,
            ..self.watch
        };
        self.first_seen = now;
        self.last_seen = now;
        has_landed
    }

    /// Notes that the request seems to have landed, and returns whether to repair the table now.
    ///
    /// A partition's former owner watches the label too, and each takes the other's claims for the
    /// request. So only the first landing is repaired at once, and any others together at the end.
    pub fn note_landing(&mut self) -> bool {
        self.watch.is_in_doubt |= self.has_seen_a_landing;
        !std::mem::replace(&mut self.has_seen_a_landing, true)
    }

    fn may_be_holder(&self, transaction: Option<u64>) -> bool {
        transaction
            .zip(self.watch.transaction)
            .is_none_or(|(found, known)| found == known)
    }

    /// The time until the next claim.
    pub fn pause(&self, now: Instant) -> Duration {
        if self.has_lapsed && self.watch.is_in_doubt {
            return SHORTEST_PAUSE;
        }
        ((now - self.first_seen) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives whether the last claim showed the request, and whether there is doubt.
    fn after(claims: &[(u64, Claim)]) -> (bool, bool) {
        let start = Instant::now();
        let mut watcher = Watcher::new(Watch::default(), start);
        let mut has_landed = false;
        for &(second, claim) in claims {
            has_landed = watcher.see(claim, start + Duration::from_secs(second));
        }
        (has_landed, watcher.watch.is_in_doubt)
    }

    #[test]
    fn another_holder_is_the_late_request() {
        let ours = (0, Claim::Taken(Some(7)));
        assert_eq!(after(&[ours, (1, Claim::Held(Some(7)))]), (false, false));
        assert_eq!(after(&[ours, (1, Claim::Held(None))]), (false, false));
        assert_eq!(after(&[ours, (1, Claim::Held(Some(9)))]), (true, false));
        assert_eq!(
            after(&[(0, Claim::Refused), (1, Claim::Held(Some(9)))]),
            (true, false)
        );
    }

    #[test]
    fn further_landings_share_one_repair_at_the_end() {
        let mut watcher = Watcher::new(Watch::default(), Instant::now());
        assert!(watcher.note_landing() && !watcher.watch.is_in_doubt);
        assert!(!watcher.note_landing() && watcher.watch.is_in_doubt);
    }

    #[test]
    fn a_forgotten_label_leaves_doubt_only_if_it_was_short_lived() {
        let (ours, again) = ((0, Claim::Taken(Some(7))), Claim::Taken(Some(8)));
        assert_eq!(
            after(&[ours, (30, Claim::Held(Some(7))), (33, again)]),
            (false, false)
        );
        assert_eq!(
            after(&[ours, (1, Claim::Held(Some(7))), (33, again)]),
            (false, true)
        );
        assert_eq!(after(&[ours, (1, again)]), (false, true));
        assert_eq!(after(&[(0, Claim::Refused), (60, again)]), (false, false));
    }
}
