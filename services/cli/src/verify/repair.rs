//! Repairs a table through the pipeline, which keeps each key's rows in order. Only extra rows are deleted directly.

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_wire::{Request, Sequence, unix_millis};

use super::rows::Tally;
use super::{Verdict, Verifier};
use crate::operate::KEYS_PER_REQUEST;

/// Each is a statement of its own.
const MOST_DELETES: u64 = 100;

impl Verifier<'_> {
    /// Tries the cheap way first. Gives the last way that was tried, and what a comparison then found.
    pub(super) async fn repair(&mut self, name: &TableName, found: &Verdict) -> Result<(&'static str, Verdict)> {
        if let Verdict::Rows(tally, columns) = found
            && is_repairable_by_key(tally)
        {
            let keys = tally.faults.iter().flat_map(|fault| &fault.in_mysql);
            let keys: Vec<String> = keys.map(|key| String::from_utf8_lossy(key).into()).collect();
            for keys in keys.chunks(KEYS_PER_REQUEST) {
                self.sender.request(&Request::Reread { table: name.clone(), keys: keys.into() }).await?;
            }
            for fault in tally.faults.iter().filter(|fault| fault.in_mysql.is_none()) {
                self.sql.query(&columns.delete(&fault.key, fault.in_doris.unwrap_or_default())).await?;
            }
            let after = self.wait_and_compare(name).await?;
            if !after.is_difference() {
                return Ok(("by key", after));
            }
        }
        self.sender.request(&Request::Damaged { table: name.clone() }).await?;
        Ok(("by a rebuild", self.wait_and_compare(name).await?))
    }
}

/// A row with a sequence from the future would keep out the right one, and so would its tombstone.
fn is_repairable_by_key(tally: &Tally) -> bool {
    let now = Sequence::at(unix_millis()).0 as i64;
    tally.faults.len() as u64 == tally.differences()
        && tally.extra <= MOST_DELETES
        && tally.faults.iter().all(|fault| fault.in_doris < Some(now))
}
