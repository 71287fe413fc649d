//! Asks Doris for the rows that have the MySQL keys of a load's lines. No I/O happens here.

use std::collections::BTreeSet;

use lockstep_table::{quote_identifier, same_column};
use lockstep_wire::{ORIGIN_COLUMN, Target};

use crate::{DorisType, LiveColumn, MOST_VALUES_IN_A_QUERY, quote_string};

const BYTES_PER_QUERY: usize = 512 << 10;

/// One of the target's columns.
pub struct Part<'a> {
    place: usize,
    pub name: &'a str,
    kind: DorisType,
}

impl<'a> Part<'a> {
    pub fn new(target: &'a Target, place: usize, found: &[LiveColumn]) -> Option<Self> {
        let name = &target.columns[place].name;
        let found = found.iter().find(|found| same_column(&found.name, name))?;
        let kind = DorisType::described(&found.described_type)?;
        Some(Self { place, name, kind })
    }

    /// Gives a value one spelling, although Doris and the wire may differ in their decimals.
    pub fn plain(&self, text: &str) -> String {
        let mut text = text;
        if matches!(
            self.kind,
            DorisType::Decimal { .. } | DorisType::DateTime { .. }
        ) {
            if text.contains('.') {
                text = text.trim_end_matches('0').trim_end_matches('.');
            }
            text = text.trim_end_matches(" 00:00:00");
        }
        text.into()
    }

    pub fn read(&self, values: &[&[u8]]) -> Option<String> {
        let value = values.get(self.place)?;
        match value.first()? {
            b'"' => Some(self.plain(&serde_json::from_slice::<String>(value).ok()?)),
            _ => Some(self.plain(str::from_utf8(value).ok()?)),
        }
    }
}

pub struct KeyQuery<'a> {
    target: &'a Target,
    key: Vec<Part<'a>>,
}

impl<'a> KeyQuery<'a> {
    /// `None` if Doris's table, which has the columns `found`, lacks one of the key's.
    pub fn new(target: &'a Target, found: &[LiveColumn]) -> Option<Self> {
        let places = (0..target.columns.len()).filter(|&place| target.columns[place].key);
        let key = places.map(|place| Part::new(target, place, found));
        Some(Self {
            target,
            key: key.collect::<Option<_>>()?,
        })
    }

    /// The key of a line that has these values.
    pub fn key_in(&self, values: &[&[u8]]) -> Option<Vec<String>> {
        self.key.iter().map(|part| part.read(values)).collect()
    }

    /// The key of a row that a query has found, and its extra values.
    pub fn split(&self, row: &[Option<&[u8]>]) -> (Vec<String>, Vec<String>) {
        let mut cells = row
            .iter()
            .map(|cell| String::from_utf8_lossy(cell.unwrap_or_default()));
        let key = self
            .key
            .iter()
            .zip(&mut cells)
            .map(|(part, text)| part.plain(&text));
        (key.collect(), cells.map(String::from).collect())
    }

    /// Each gives a key's columns, and then the `extra` ones.
    pub fn queries<'k>(
        &self,
        keys: impl Iterator<Item = &'k Vec<String>>,
        extra: &[&str],
    ) -> Vec<String> {
        let mut sorted: Vec<_> = keys.collect();
        sorted.sort();
        let (mut queries, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (index, key) in sorted.iter().enumerate() {
            bytes += key.iter().map(String::len).sum::<usize>();
            if index + 1 == sorted.len()
                || index + 1 - start == MOST_VALUES_IN_A_QUERY / self.key.len()
                || bytes >= BYTES_PER_QUERY
            {
                queries.push(self.query(&sorted[start..=index], extra));
                start = index + 1;
                bytes = 0;
            }
        }
        queries
    }

    /// With a key of several columns it may also find other rows, which are ignored.
    fn query(&self, keys: &[&Vec<String>], extra: &[&str]) -> String {
        let mut conditions = Vec::new();
        for (index, part) in self.key.iter().enumerate() {
            let values: BTreeSet<_> = keys
                .iter()
                .map(|key| part.kind.literal(&key[index]))
                .collect();
            conditions.push(format!(
                "{} IN ({})",
                quote_identifier(part.name),
                Vec::from_iter(values).join(", ")
            ));
        }
        if let Some(origin) = &self.target.origin {
            conditions.push(format!(
                "{} = {}",
                quote_identifier(ORIGIN_COLUMN),
                quote_string(origin)
            ));
        }
        let names = self
            .key
            .iter()
            .map(|part| part.name)
            .chain(extra.iter().copied());
        let names: Vec<_> = names.map(quote_identifier).collect();
        format!(
            "SELECT {} FROM {} WHERE {}",
            names.join(", "),
            self.target.name.quoted(),
            conditions.join(" AND ")
        )
    }
}
