//! Why a table awaits a snapshot.
//!
//! Invariant: no cause is lost to a more urgent one, because sinks act on each.

use std::collections::BTreeSet;

use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// The most urgent cause, which `reason` explains.
    pub cause: Cause,
    pub also: BTreeSet<Cause>,
    pub reason: String,
    /// The definition as the server printed it, if that is where it came from.
    pub statement: String,
    /// The table's earlier names that no record has told of.
    pub former_names: Vec<TableName>,
}

impl Need {
    pub fn new(cause: Cause, reason: &str) -> Self {
        Self {
            cause,
            also: BTreeSet::new(),
            reason: reason.into(),
            statement: String::new(),
            former_names: Vec::new(),
        }
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.cause == cause || self.also.contains(&cause)
    }

    pub fn causes(&self) -> impl Iterator<Item = Cause> {
        self.also.iter().copied().chain([self.cause])
    }

    pub fn add(&mut self, cause: Cause, reason: &str) {
        if cause > self.cause {
            *self = Self {
                also: self.causes().collect(),
                former_names: std::mem::take(&mut self.former_names),
                ..Self::new(cause, reason)
            };
        } else if cause < self.cause {
            self.also.insert(cause);
        }
    }

    /// The begin of the snapshot that meets it.
    pub fn begin(&self, source_bytes: u64) -> Action {
        Action::SnapshotBegin {
            cause: self.cause,
            also: self.also.clone(),
            source_bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_reaches_the_sinks_in_whatever_order_they_come() {
        let mut causes = [
            Cause::Resync,
            Cause::Damaged,
            Cause::Unresolved,
            Cause::Added,
        ];
        for _ in causes {
            causes.rotate_left(1);
            let mut need = Need::new(causes[0], causes[0].label());
            for cause in causes {
                need.add(cause, cause.label());
            }
            assert_eq!((need.cause, need.reason.as_str()), (Cause::Added, "added"));
            assert!(
                causes.iter().all(|&cause| need.begin(0).has_cause(cause)),
                "{causes:?}"
            );
            assert!(!need.begin(0).has_cause(Cause::Ddl));
        }
    }
}
