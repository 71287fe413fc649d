//! The rows that a read found.

use std::collections::HashSet;

use anyhow::{Result, bail};
use lockstep_kafka::Batch;
use lockstep_rows::RowError;
use lockstep_table::TableDef;
use lockstep_wire::fields;

use super::Reader;

/// A key, which is empty if there is none, and the row's image or why it has none.
pub type Found<'a> = (&'a [u8], Result<&'a [u8], &'a RowError>);

#[derive(Default)]
pub struct Rows {
    images: Batch,
    unrepresentable: Vec<(Vec<u8>, RowError)>,
    /// The keys of the rows that the filter leaves out.
    left_out: Batch,
    key: Vec<u8>,
    image: Vec<u8>,
}

impl Rows {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            images: Batch::with_capacity(bytes),
            ..Self::default()
        }
    }

    pub fn push(
        &mut self,
        Reader {
            codec, transform, ..
        }: &Reader,
        row: &mysql_async::Row,
    ) -> Result<(), RowError> {
        self.key.clear();
        self.image.clear();
        match lockstep_rows::snapshot_row(codec, row, &mut self.image, &mut self.key) {
            Ok(()) => match transform.apply(&mut self.image) {
                Ok(true) => (self.images).push(&self.key, |out| out.extend_from_slice(&self.image)),
                Ok(false) => self.left_out.push(&self.key, |_| {}),
                Err(error) => self.unrepresentable.push((self.key.clone(), error)),
            },
            Err(error @ RowError::Unrepresentable { .. }) => {
                self.unrepresentable.push((
                    lockstep_rows::snapshot_key(codec, row).unwrap_or_default(),
                    error,
                ));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The rows that were read, whether the filter keeps them or not.
    pub fn count(&self) -> usize {
        self.images.records().len() + self.unrepresentable.len() + self.left_out.records().len()
    }

    pub fn size(&self) -> usize {
        self.images.size() + self.left_out.size()
    }

    pub fn keys_left_out(&self) -> impl Iterator<Item = &[u8]> {
        self.left_out.records().map(|(key, _)| key)
    }

    /// Makes a bad row of each further row under one key, which MySQL allows under `table.key`.
    /// Gives the error if there is one.
    pub fn mark_duplicates(&mut self, definition: &TableDef) -> Option<RowError> {
        let first = definition.column(*definition.chosen_key.first()?)?;
        let error = RowError::duplicate_of_chosen_key(&first.name);
        let (all, mut seen) = (std::mem::take(&mut self.images), HashSet::new());
        for (key, image) in all.records() {
            if seen.insert(key) {
                self.images.push(key, |out| out.extend_from_slice(image));
            } else {
                self.unrepresentable.push((key.into(), error.clone()));
            }
        }
        (seen.len() < all.records().len()).then_some(error)
    }

    /// A MERGE table's key is unique only within each part, and Doris would keep one of the rows.
    pub fn check_keys(&self) -> Result<()> {
        let mut seen = HashSet::new();
        if let Some((key, _)) = self.iter().find(|(key, _)| !seen.insert(*key)) {
            bail!(BadRow(format!(
                "the row with key {:.200}: it is in two parts of this MERGE table; remove one, or exclude the table",
                String::from_utf8_lossy(key)
            )));
        }
        Ok(())
    }

    /// The rows that the filter keeps.
    pub fn iter(&self) -> impl Iterator<Item = Found<'_>> {
        let unrepresentable = self
            .unrepresentable
            .iter()
            .map(|(key, error)| (&key[..], Err(error)));
        self.images
            .records()
            .map(|(key, image)| (key, Ok(image)))
            .chain(unrepresentable)
    }
}

/// A row that cannot be published, with its key, its column and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadRow(pub(super) String);

impl BadRow {
    pub(super) fn new((key, image): Found) -> Self {
        let fault = match image.map(|image| {
            fields(image)
                .max_by_key(|(_, value)| value.len())
                .unwrap_or_default()
        }) {
            Ok((column, value)) => format!(
                "column {} has {} bytes, which makes the row too large; shorten it, or raise kafka.max_message_size \
                 if Kafka allows more",
                String::from_utf8_lossy(column),
                value.len()
            ),
            Err(error) => error.to_string(),
        };
        Self(match key {
            [] => fault,
            _ => format!(
                "the row with key {:.200}: {fault}",
                String::from_utf8_lossy(key)
            ),
        })
    }
}
