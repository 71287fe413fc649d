//! The way to Kafka of what a read has found.

use anyhow::Result;
use lockstep_config::{Config, Policy};
use lockstep_table::TableName;
use lockstep_telemetry::metrics::{CAPTURE_ROWS, DEAD_LETTERS};
use lockstep_wire::{DeadLetter, Op, RowStamp, TableVersion};

use super::Snapshots;
use super::extra_rows::key_image;
use super::lookups::KeylessRecord;
use super::pace::Pace;
use super::rows::{BadRow, Found};
use crate::NAME;
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::entry::{Entry, Published};
use crate::source::origin::source;
use crate::source::position::Position;
use crate::source::server::Server;
use crate::source::transaction::Transaction;
use crate::source::upstream::Upstream;

/// The publisher, with what tells where the rows come from.
pub struct Output<'a> {
    pub config: &'a Config,
    pub server: &'a Server,
    pub position: &'a Position,
    pub transaction: &'a Transaction,
    pub upstream: Option<&'a mut Upstream>,
    pub publisher: &'a mut Publisher,
}

impl Output<'_> {
    /// Publishes a snapshot's rows, and counts them towards the sinks' backlog.
    pub(super) fn publish_paced(
        &mut self,
        catalog: &Catalog,
        pace: &mut Pace,
        name: &TableName,
        rows: &[Found],
    ) -> Result<Result<(), BadRow>> {
        let bytes_before = self.publisher.uncommitted_bytes;
        let published = self.publish_rows(catalog, name, rows)?;
        if let Some(table @ Published { topic, .. }) = catalog.get(name).and_then(Entry::streaming)
        {
            let bytes = self.publisher.uncommitted_bytes - bytes_before;
            pace.note_published(table, self.publisher.partitions(topic), rows.len(), bytes);
        }
        Ok(published)
    }

    /// Stamps rows as read from MySQL now.
    fn stamp(&mut self, stamp: &mut RowStamp, name: &TableName, table: &Published) {
        let now = lockstep_wire::unix_millis();
        self.publisher.clock.observe(now);
        let source = source(
            self.config,
            self.server,
            self.position,
            self.transaction,
            None,
        );
        stamp.set(&source, name, table.id, table.version, now);
    }

    /// Publishes all the rows, a bad one as a dead letter if the table has those, or else none.
    pub(super) fn publish_rows(
        &mut self,
        catalog: &Catalog,
        name: &TableName,
        rows: &[Found],
    ) -> Result<Result<(), BadRow>> {
        if let Some(upstream) = &mut self.upstream {
            upstream.order.note_read(name, self.position.at);
        }
        let Some(published) = catalog.get(name).and_then(Entry::streaming) else {
            return Ok(Ok(()));
        };
        let mut stamp = RowStamp::default();
        self.stamp(&mut stamp, name, published);
        let room = self.publisher.room(&stamp);
        let (good, bad): (Vec<Found>, Vec<Found>) = rows
            .iter()
            .partition(|(key, image)| image.is_ok_and(|image| key.len() + image.len() <= room));
        let label = name.to_string();
        for row in bad {
            let BadRow(reason) = BadRow::new(row);
            if !Policy::of(name, &self.config.tables).dead_letters {
                return Ok(Err(BadRow(reason)));
            }
            tracing::warn!(table = %name, "dead letter: {reason}");
            let key =
                Some(String::from_utf8_lossy(row.0).into_owned()).filter(|key| !key.is_empty());
            let seen = Some(TableVersion {
                id: published.id,
                version: published.version,
            });
            let letter = DeadLetter {
                table: name.clone(),
                seen,
                sink: None,
                key,
                reason,
                origin: None,
                record: None,
            };
            self.publisher.dead_letter(&letter)?;
            DEAD_LETTERS
                .with_label_values(&[label.as_str(), NAME])
                .inc();
        }
        let topic = self.publisher.topic(&published.topic);
        for (key, image) in &good {
            self.publisher.row(
                topic,
                &stamp,
                Op::Read,
                key,
                [&[], image.unwrap_or_default()],
                0,
            )?;
        }
        CAPTURE_ROWS
            .with_label_values(&[label.as_str(), Op::Read.code()])
            .inc_by(good.len() as u64);
        Ok(Ok(()))
    }

    /// Publishes the changes of a table without a key, whose rows a sink has found.
    pub(super) fn publish_keyless(
        &mut self,
        catalog: &Catalog,
        name: &TableName,
        records: &[KeylessRecord],
    ) -> Result<()> {
        let Some(table) = catalog.get(name).and_then(Entry::streaming) else {
            return Ok(());
        };
        let (topic, label, mut stamp) = (
            self.publisher.topic(&table.topic),
            name.to_string(),
            RowStamp::default(),
        );
        for record in records {
            match record.logged {
                Some(logged) => stamp.set(
                    &logged.source(&self.config.name),
                    name,
                    table.id,
                    table.version,
                    lockstep_wire::unix_millis(),
                ),
                None => self.stamp(&mut stamp, name, table),
            }
            stamp.row_id = Some(record.id);
            let place = record.logged.map_or(0, |logged| logged.row);
            self.publisher.row(
                topic,
                &stamp,
                record.op,
                &[],
                [record.image.as_bytes(); 2],
                place,
            )?;
            // The stream has counted the logged ones.
            if record.logged.is_none() {
                CAPTURE_ROWS
                    .with_label_values(&[label.as_str(), record.op.code()])
                    .inc();
            }
        }
        Ok(())
    }

    /// A read has shown that MySQL lacks these rows, and the stream has passed that read.
    pub(super) fn publish_deletes(
        &mut self,
        catalog: &Catalog,
        snapshots: &mut Snapshots,
        name: &TableName,
        keys: &[Vec<u8>],
    ) -> Result<()> {
        let Some(entry) = catalog.get(name).filter(|_| !keys.is_empty()) else {
            return Ok(());
        };
        let Some(published) = entry.streaming() else {
            return Ok(());
        };
        let definition = entry.definition.visible();
        let mut stamp = RowStamp::key_only();
        self.stamp(&mut stamp, name, published);
        let topic = self.publisher.topic(&published.topic);
        for key in keys {
            let Some(image) = key_image(&definition, key) else {
                continue;
            };
            self.publisher
                .row(topic, &stamp, Op::Delete, key, [&image, &[]], 0)?;
            snapshots.note_key_in_reads(published.id, key);
            snapshots.extra.remove(published.id, key);
            CAPTURE_ROWS
                .with_label_values(&[name.to_string().as_str(), Op::Delete.code()])
                .inc();
        }
        Ok(())
    }
}
