//! Repairs a table through the pipeline. That keeps each key's rows in order, and gives replays and
//! every sink the repair.

use anyhow::Result;
use lockstep_kafka::Sender;
use lockstep_table::TableName;
use lockstep_wire::{Request, Sequence, TableVersion, unix_millis};

use super::cells::Columns;
use super::rows::Tally;
use super::sides::Sides;
use super::table::{Verdict, wait_and_compare};
use crate::commands::KEYS_PER_REQUEST;

/// `found` is the verdict on the table as it was `seen`. Gives the last way that was tried, and
/// the verdict after it.
pub async fn repair(
    sides: &mut Sides<'_>,
    sender: &Sender,
    name: &TableName,
    seen: Option<TableVersion>,
    found: &Verdict,
) -> Result<(&'static str, Verdict)> {
    sides.view.refresh().await?;
    if sides.view.seen(name) == seen {
        return mend(sides, sender, name, found).await;
    }
    let now = wait_and_compare(sides, name).await?;
    if now.is_difference() {
        mend(sides, sender, name, &now).await
    } else {
        Ok(("by a later change or snapshot", now))
    }
}

/// Tries the cheap way first.
async fn mend(
    sides: &mut Sides<'_>,
    sender: &Sender,
    name: &TableName,
    found: &Verdict,
) -> Result<(&'static str, Verdict)> {
    // The view still shows the table that was compared.
    let seen = sides.view.seen(name);
    if let Verdict::Rows(tally, columns) = found
        && is_repairable_by_key(tally)
        && let Some(extra) = extra_keys(tally, columns)
    {
        let keys = tally.faults.iter().flat_map(|fault| &fault.in_mysql);
        let keys: Vec<String> = keys
            .map(|key| String::from_utf8_lossy(key).into())
            .collect();
        let reread = |keys: &[String], extra: &[String]| Request::Reread {
            table: name.clone(),
            seen,
            keys: keys.into(),
            extra: extra.into(),
        };
        for keys in keys.chunks(KEYS_PER_REQUEST) {
            sender.request(&reread(keys, &[])).await?;
        }
        for extra in extra.chunks(KEYS_PER_REQUEST) {
            sender.request(&reread(&[], extra)).await?;
        }
        let after = wait_and_compare(sides, name).await?;
        if !after.is_difference() {
            let table = seen.and_then(|seen| sides.view.history.table(seen.id));
            let was_read_whole = table
                .zip(seen)
                .is_some_and(|(table, seen)| table.fresh_start() > seen.version);
            return Ok((
                if was_read_whole {
                    "by a snapshot"
                } else {
                    "by key"
                },
                after,
            ));
        }
    }
    sender
        .request(&Request::Damaged {
            table: name.clone(),
            id: sides.view.id_of(name),
        })
        .await?;
    Ok(("by a rebuild", wait_and_compare(sides, name).await?))
}

/// The keys that only Doris has, as on the wire. `None` if one of them has no sure spelling
/// there.
fn extra_keys(tally: &Tally, columns: &Columns) -> Option<Vec<String>> {
    let extra = tally.faults.iter().filter(|fault| fault.in_mysql.is_none());
    extra.map(|fault| columns.wire_key(&fault.key)).collect()
}

/// A row with a sequence from the future would keep out the right one, and so would its tombstone.
fn is_repairable_by_key(tally: &Tally) -> bool {
    let now = Sequence::at(unix_millis()).0 as i64;
    tally.faults.len() as u64 == tally.differences()
        && tally.faults.iter().all(|fault| fault.in_doris < Some(now))
}
