//! Reads each side of a table into a spill: a row's key, and a digest of its values.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_binlog_capture::{Reader, read_whole};
use lockstep_config::Config;
use lockstep_ddl_applier::KeptRows;
use lockstep_doris::Sql;
use lockstep_kafka::{Cluster, Next, SpanReader};
use lockstep_wire::{Row, Span};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_128;

use super::cells::Columns;
use super::spill::Spill;
use crate::output::Progress;

/// Starts each value. Then comes the key as it is on the wire for MySQL, and the sequence for
/// Doris.
pub const DIGEST_BYTES: usize = 8;

/// A row without a key is known by its whole digest.
fn push(spill: &mut Spill, key: &[u8], row: &[u8], more: &[u8]) -> Result<()> {
    let digest = xxh3_128(row).to_le_bytes();
    if key.is_empty() {
        spill.push(&digest, &[])
    } else {
        spill.push(key, &[&digest[..DIGEST_BYTES], more])
    }
}

/// Reads MySQL's side, and gives the number of rows that the filter keeps.
pub async fn mysql(
    reader: &Reader,
    columns: &Columns,
    config: &Config,
    most_per_second: Option<u32>,
) -> Result<(Spill, u64)> {
    let most_rows = most_per_second
        .map_or(u32::MAX, |rate| rate.div_ceil(4))
        .min(config.snapshot.chunk_rows.get());
    let at_once = if most_per_second.is_some() {
        1
    } else {
        config.snapshot.connections.get()
    };
    let ((sender, mut chunks), estimate) = (mpsc::channel(1), reader.estimate_rows().await?);
    let read = read_whole(reader, at_once, most_rows as usize, sender);
    let digest = async {
        let (mut spill, mut key, mut row) = (Spill::default(), Vec::new(), Vec::new());
        let (mut count, mut kept) = (0, 0);
        let (started, mut progress) = (Instant::now(), Progress::start());
        while let Some(rows) = chunks.recv().await {
            for (wire_key, image) in rows.iter() {
                columns.mysql_key(wire_key, &mut key);
                // A row that has no form in Doris equals none there.
                columns.mysql_row(image.unwrap_or_default(), &mut row);
                push(&mut spill, &key, &row, wire_key)?;
                kept += 1;
            }
            count += rows.count() as u64;
            if progress.is_due() {
                progress.show(&reader.name.to_string(), count, estimate);
            }
            if let Some(rate) = most_per_second {
                tokio::time::sleep_until(
                    (started + Duration::from_secs_f64(count as f64 / f64::from(rate))).into(),
                )
                .await;
            }
        }
        Ok((spill, kept))
    };
    Ok(tokio::try_join!(read, digest)?.1)
}

/// Rows without a key that a policy has kept are left out.
pub async fn doris(sql: &Arc<Sql>, columns: &Arc<Columns>, kept: KeptRows) -> Result<Spill> {
    let (sql, columns) = (sql.clone(), columns.clone());
    let scan = async move {
        let (mut spill, mut key, mut row) = (Spill::default(), Vec::new(), Vec::new());
        let each = |values: &[Option<&[u8]>]| {
            let sequence = columns
                .doris_row(values, &mut row, &mut key)
                .context("a row has no sequence")?;
            let is_kept = columns.is_keyless() && kept.contain(sequence);
            if is_kept {
                Ok(())
            } else {
                push(&mut spill, &key, &row, &sequence.to_le_bytes())
            }
        };
        sql.scan(&columns.select(&[]), each)
            .await
            .context("cannot read the table in Doris")
            .map(|()| spill)
    };
    AbortOnDropHandle::new(tokio::spawn(scan)).await?
}

/// The keys of the span's records, or in a table without a key the digests of their rows.
pub fn changed_rows(cluster: &Cluster, span: Span, columns: &Columns) -> Result<Spill> {
    let (mut spill, mut cells) = (Spill::default(), Vec::new());
    if span.records() > 0 {
        SpanReader::open(cluster, vec![span])?.read_all(|record| {
            if !columns.is_keyless() {
                columns.mysql_key(record.key, &mut cells);
                spill.push(&cells, &[])?;
            } else if let Ok(row) = Row::read(record.value) {
                columns.mysql_row(row.image, &mut cells);
                push(&mut spill, &[], &cells, &[])?;
            }
            Ok(Next::GoOn)
        })?;
    }
    Ok(spill)
}
