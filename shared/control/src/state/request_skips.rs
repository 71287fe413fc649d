//! The stretches of the requests topic that a sink and its commands need not read again.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use lockstep_kafka::{Cluster, Follower};
use lockstep_wire::encode;
use serde::{Deserialize, Serialize};

use super::Write;

/// They hold no pause that stands, no replay that has yet to end, and no record that cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestSkips {
    /// In the order of their offsets.
    stretches: Vec<Range<i64>>,
}

impl RequestSkips {
    pub(super) const KIND: &str = "requests";

    /// Leaves out all that comes before the last of the `needed` offsets, and is none of them.
    pub fn around(needed: &BTreeSet<i64>) -> Self {
        let (mut stretches, mut from) = (Vec::new(), 0);
        for &offset in needed {
            if from < offset {
                stretches.push(from..offset);
            }
            from = offset + 1;
        }
        Self { stretches }
    }

    /// Every record from this offset on is read.
    pub fn end(&self) -> i64 {
        self.stretches.last().map_or(0, |stretch| stretch.end)
    }

    pub fn write(&self) -> Write {
        (format!("{} skips", Self::KIND), Some(encode(self)))
    }

    pub fn follower(&self, cluster: &Cluster) -> Result<Follower> {
        let stretches = self.stretches.iter().cloned().collect();
        Follower::skipping(cluster, &cluster.topics.requests(), stretches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_stretches_lie_between_the_needed_offsets() {
        let skips = RequestSkips::around(&[0, 4, 5, 9].into());
        let (key, value) = skips.write();
        assert_eq!((key.as_str(), skips.end()), ("requests skips", 9));
        assert_eq!(
            String::from_utf8(value.unwrap()).unwrap(),
            r#"{"format":1,"stretches":[{"start":1,"end":4},{"start":6,"end":9}]}"#
        );
    }
}
