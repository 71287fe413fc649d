//! Compares one table's rows while writes go on.
//!
//! Invariant: no difference is reported that a write explains. Doris has every record before the
//! writers' offsets at the start. Afterwards we wait until Kafka has all that MySQL's rows showed.
//! A key that has no record in between did not change, so both sides must agree on it. The pipeline
//! overwrites any other.

use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_binlog_capture::Reader;
use lockstep_ddl_applier::KeptRows;
use lockstep_wire::Span;
use serde::Serialize;

use super::cells::Columns;
use super::scan::{self, DIGEST_BYTES};
use super::sides::Sides;
use super::spill::Spill;
use crate::view;

/// Past this many, a table is repaired whole.
const KEYS_REMEMBERED: usize = 10_000;

#[derive(Default, Serialize)]
pub struct Tally {
    /// The number of rows in MySQL.
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    /// They changed during the comparison.
    pub in_flight: u64,
    /// The number of rows that only Doris has, as `keep_on` asks.
    pub kept: u64,
    /// The first of the differences.
    pub examples: Vec<Example>,
    #[serde(skip)]
    pub faults: Vec<Fault>,
}

#[derive(Serialize)]
pub struct Example {
    pub key: serde_json::Map<String, serde_json::Value>,
    pub kind: &'static str,
    pub columns: Vec<String>,
}

/// A key on which the two sides differ.
pub struct Fault {
    pub key: Vec<u8>,
    /// The key as it is on the wire, if MySQL has the row.
    pub in_mysql: Option<Vec<u8>>,
    /// The row's sequence, if Doris has it.
    pub in_doris: Option<i64>,
}

impl Tally {
    pub fn differences(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    fn add(&mut self, fault: Fault) {
        *match (&fault.in_mysql, fault.in_doris) {
            (Some(_), Some(_)) => &mut self.different,
            (Some(_), None) => &mut self.missing,
            (None, _) => &mut self.extra,
        } += 1;
        if self.faults.len() < KEYS_REMEMBERED {
            self.faults.push(fault);
        }
    }
}

/// A table that is whole in Doris.
pub struct Subject {
    pub reader: Reader,
    pub columns: Arc<Columns>,
    /// The records from the writers' offsets on.
    pub unloaded: Span,
    pub kept: KeptRows,
}

pub async fn compare_keyed(sides: &mut Sides<'_>, subject: &Subject) -> Result<Tally> {
    let (mysql, rows, doris) = read_both(sides, subject).await?;
    let (mut tally, mut suspects) = (
        Tally {
            rows,
            ..Tally::default()
        },
        Spill::default(),
    );
    mysql.join(doris, &mut |key, [mysql, doris]| {
        let [(digest, wire_key), (other, sequence)] =
            [&mysql, &doris].map(|side| side.value.split_at(DIGEST_BYTES.min(side.value.len())));
        // A row can be left behind in another partition.
        let is_same = digest == other && doris.count == 1;
        if is_same {
            Ok(())
        } else {
            suspects.push(key, &[&[sequence.len() as u8], sequence, wire_key])
        }
    })?;
    if suspects.is_empty() {
        return Ok(tally);
    }
    let changed = changed_since_start(sides, subject).await?;
    suspects.join(changed, &mut |key, [suspect, changed]| {
        let Some((&length, rest)) = suspect.value.split_first() else {
            return Ok(());
        };
        let (sequence, wire_key) = rest.split_at(length.into());
        let in_doris = sequence.try_into().ok().map(i64::from_le_bytes);
        match wire_key {
            _ if changed.count > 0 => tally.in_flight += 1,
            [] if in_doris.is_some_and(|sequence| subject.kept.contain(sequence)) => {
                tally.kept += 1
            }
            _ => tally.add(Fault {
                key: key.into(),
                in_mysql: (!wire_key.is_empty()).then(|| wire_key.into()),
                in_doris,
            }),
        }
        Ok(())
    })?;
    tally.faults.sort_by(|a, b| a.key.cmp(&b.key));
    for fault in tally.faults.iter().take(sides.examples) {
        tally.examples.push(example(sides, subject, fault).await?);
    }
    Ok(tally)
}

/// Without a key, a row is known by its values, and both sides must have as many of each.
pub async fn compare_keyless(sides: &mut Sides<'_>, subject: &Subject) -> Result<Tally> {
    let (mysql, rows, doris) = read_both(sides, subject).await?;
    let (mut tally, mut suspects) = (
        Tally {
            rows,
            ..Tally::default()
        },
        Spill::default(),
    );
    mysql.join(doris, &mut |digest, [mysql, doris]| {
        let surplus = doris.count as i64 - mysql.count as i64;
        if surplus == 0 {
            Ok(())
        } else {
            suspects.push(digest, &[&surplus.to_le_bytes()])
        }
    })?;
    if suspects.is_empty() {
        return Ok(tally);
    }

    let changed = changed_since_start(sides, subject).await?;
    suspects.join(changed, &mut |_, [suspect, changed]| {
        let surplus = (*suspect.value).try_into().map_or(0, i64::from_le_bytes);
        // Each record explains one row, so a busy value cannot hide a larger difference.
        let explained = changed.count.min(surplus.unsigned_abs());
        tally.in_flight += explained;
        let kind = if surplus > 0 {
            &mut tally.extra
        } else {
            &mut tally.missing
        };
        *kind += surplus.unsigned_abs() - explained;
        Ok(())
    })?;
    Ok(tally)
}

/// Gives MySQL's rows, their number, and Doris's rows.
async fn read_both(sides: &Sides<'_>, subject: &Subject) -> Result<(Spill, u64, Spill)> {
    let columns = &subject.columns;
    let ((mysql, rows), doris) = tokio::try_join!(
        scan::mysql(
            &subject.reader,
            columns,
            sides.config,
            sides.most_per_second
        ),
        scan::doris(&sides.sql, columns, subject.kept.clone())
    )?;
    Ok((mysql, rows, doris))
}

/// The rows that have a record since the comparison began, once Kafka has all that MySQL showed.
async fn changed_since_start(sides: &mut Sides<'_>, subject: &Subject) -> Result<Spill> {
    let Span { topic, next, .. } = &subject.unloaded;
    sides.catch_up(&subject.reader.name, false).await?;
    let now = view::unloaded(&sides.view, [topic].into_iter(), &sides.view.group)?.pop();
    let span = Span::new(topic, next, now.context("its topic is gone")?.end);
    scan::changed_rows(&sides.view.cluster, span, &subject.columns)
}

async fn example(
    sides: &Sides<'_>,
    Subject {
        reader, columns, ..
    }: &Subject,
    fault: &Fault,
) -> Result<Example> {
    let key = columns
        .describe_key(&fault.key)
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .collect();
    let (Some(wire_key), Some(_)) = (&fault.in_mysql, fault.in_doris) else {
        return Ok(Example {
            key,
            kind: if fault.in_doris.is_some() {
                "extra"
            } else {
                "missing"
            },
            columns: Vec::new(),
        });
    };
    let (mut mysql, mut doris) = (Vec::new(), Vec::new());
    for (_, image) in reader.row_of(wire_key).await?.iter() {
        columns.mysql_row(image.unwrap_or_default(), &mut mysql);
    }
    let take = |values: &[Option<&[u8]>]| {
        columns
            .doris_row(values, &mut doris, &mut Vec::new())
            .map(drop)
            .context("a row has no sequence")
    };
    sides.sql.scan(&columns.select(&fault.key), take).await?;
    Ok(Example {
        key,
        kind: "different",
        columns: columns.differing(&mysql, &doris),
    })
}
