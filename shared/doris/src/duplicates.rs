//! Finds the inserts of a load that may meet a row of the same key, where MySQL does not enforce it.
//!
//! A key's records come in order, so such an insert follows a row of its key in the load, or else in
//! Doris. Only MySQL can tell whether that row is still there, so a false alarm costs one read.

use std::collections::HashMap;

use anyhow::{Context, Result};
use lockstep_wire::{DELETED_COLUMN, SEQUENCE_COLUMN, Sequence, Target, fields};

use crate::key_query::KeyQuery;
use crate::lookups::as_load_error;
use crate::{Lines, Load, LoadError, Sql};

/// Gives those of the `inserts` that may be duplicates. Rows below the `watermark` do not count,
/// because a snapshot reads them again.
pub async fn among(
    inserts: &[Sequence],
    load: &Load,
    (target, watermark): (&Target, Sequence),
    sql: &Sql,
) -> Result<Vec<Sequence>, LoadError> {
    let search = async {
        // A table that was changed in Doris refuses the load, or is rebuilt.
        let found = sql.describe(&target.name).await?;
        let Some(query) = found.and_then(|found| KeyQuery::new(target, &found)) else {
            return Ok(Vec::new());
        };
        let mut seen = Seen::in_load(&query, &Lines::new(target.clone())?, &load.body, inserts)
            .context("a line of the load cannot be read")?;
        let extra = [SEQUENCE_COLUMN, DELETED_COLUMN];
        for text in query.queries(
            seen.first.keys(),
            &extra[..1 + usize::from(target.soft_delete)],
        ) {
            let note = |row: &[Option<&[u8]>]| {
                let (key, rest) = query.split(row);
                let stored = Sequence(
                    rest.first()
                        .and_then(|it| it.parse().ok())
                        .unwrap_or_default(),
                );
                let is_marked = rest.get(1).is_some_and(|mark| mark == "1");
                let insert = seen.first.get(&key).filter(|_| !is_marked);
                seen.suspects
                    .extend(insert.filter(|&&it| (watermark..it).contains(&stored)));
                Ok(())
            };
            sql.scan(&text, note)
                .await
                .context("cannot look for duplicates of table.key")?;
        }
        anyhow::Ok(seen.suspects)
    };
    search.await.map_err(as_load_error)
}

#[derive(Default)]
struct Seen {
    /// The inserts that follow a row of their key.
    suspects: Vec<Sequence>,
    /// The keys whose first line is an insert.
    first: HashMap<Vec<String>, Sequence>,
}

impl Seen {
    /// `inserts` must be sorted.
    fn in_load(query: &KeyQuery, lines: &Lines, body: &[u8], inserts: &[Sequence]) -> Option<Self> {
        let (mut seen, mut has_row) = (Self::default(), HashMap::new());
        for line in body.split_inclusive(|&byte| byte == b'\n') {
            let key = query.key_in(&Vec::from_iter(fields(line).map(|(_, value)| value)))?;
            let added = lines.added_by(line).map(Sequence);
            let had_row = has_row.insert(key.clone(), added.is_some());
            match (
                added.filter(|it| inserts.binary_search(it).is_ok()),
                had_row,
            ) {
                (Some(insert), Some(true)) => seen.suspects.push(insert),
                (Some(insert), None) => drop(seen.first.insert(key, insert)),
                _ => {}
            }
        }
        Some(seen)
    }
}
