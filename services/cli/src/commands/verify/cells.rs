//! A table's rows in one spelling, whether they come from MySQL or from Doris. No I/O happens here.

use anyhow::{Context, Result};
use lockstep_ddl_applier::LiveTable;
use lockstep_doris::{DorisType, StoredColumn, cells};
use lockstep_table::{TableDef, quote_identifier};
use lockstep_wire::{SEQUENCE_COLUMN, fields, json_name, object};

/// It needs all 17 digits.
const LONG_DOUBLE: f64 = 0.300_000_000_000_000_04;

/// A table's columns, in MySQL's order.
pub struct Columns {
    all: Vec<StoredColumn>,
    /// The key's places, in its own order.
    key: Vec<usize>,
    table: String,
    /// The conditions that leave out other shards' rows, and softly deleted ones.
    scope: Vec<String>,
}

impl Columns {
    pub fn of(definition: &TableDef, placed: &LiveTable) -> Result<Self> {
        let place = |id| definition.columns.iter().position(|column| column.id == id);
        let key = definition
            .key()
            .iter()
            .filter_map(|column| place(column.id))
            .collect();
        Ok(Self {
            all: placed
                .columns(definition)
                .context("the sink lacks a column")?,
            key,
            table: placed.name.quoted(),
            scope: placed.scope.clone(),
        })
    }

    /// The query that shows how Doris prints a DOUBLE, if the table has one. It reads the table so
    /// that a backend prints the number, and not the frontend.
    pub fn double_sample(&self) -> Option<String> {
        let has_double = self
            .all
            .iter()
            .any(|column| column.kind == DorisType::Double);
        has_double.then(|| {
            format!(
                "SELECT CAST('{LONG_DOUBLE}' AS DOUBLE) FROM {} LIMIT 1",
                self.table
            )
        })
    }

    /// Takes that query's answer. Without one, rounding is the choice that raises no false alarm.
    pub fn fit_doubles_to(&mut self, sample: Option<f64>) {
        for column in &mut self.all {
            column.is_rounded = sample != Some(LONG_DOUBLE);
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.key.is_empty()
    }

    /// The sequence comes last. An empty key chooses all rows.
    pub fn select(&self, key: &[u8]) -> String {
        let items: Vec<_> = self
            .all
            .iter()
            .map(StoredColumn::selected)
            .chain([quote_identifier(SEQUENCE_COLUMN)])
            .collect();
        format!("SELECT {} {}", items.join(", "), self.rows_of(key))
    }

    fn rows_of(&self, key: &[u8]) -> String {
        let test = |(&place, cell): (&usize, Option<&[u8]>)| {
            let (column, text) = (
                &self.all[place],
                String::from_utf8_lossy(cell.unwrap_or_default()),
            );
            format!(
                "{} = {}",
                quote_identifier(&column.name),
                column.kind.literal(&text)
            )
        };
        let conditions: Vec<_> = self
            .key
            .iter()
            .zip(cells(key))
            .map(test)
            .chain(self.scope.clone())
            .collect();
        format!(
            "FROM {}{}{}",
            self.table,
            if conditions.is_empty() { "" } else { " WHERE " },
            conditions.join(" AND ")
        )
    }

    pub fn mysql_row(&self, image: &[u8], out: &mut Vec<u8>) {
        out.clear();
        for (column, (_, value)) in self.all.iter().zip(fields(image)) {
            column.push_json(value, out);
        }
    }

    /// It also takes the key of a record in Kafka.
    pub fn mysql_key(&self, key: &[u8], out: &mut Vec<u8>) {
        out.clear();
        for (&place, (_, value)) in self.key.iter().zip(fields(key)) {
            self.all[place].push_json(value, out);
        }
    }

    /// Gives the row's sequence.
    pub fn doris_row(
        &self,
        values: &[Option<&[u8]>],
        row: &mut Vec<u8>,
        key: &mut Vec<u8>,
    ) -> Option<i64> {
        row.clear();
        key.clear();
        for (column, value) in self.all.iter().zip(values) {
            column.push(*value, row);
        }
        for &place in &self.key {
            self.all[place].push(values[place], key);
        }
        str::from_utf8((*values.last()?)?).ok()?.parse().ok()
    }

    /// Each key column's name and value.
    pub fn describe_key(&self, key: &[u8]) -> Vec<(String, String)> {
        let text =
            |cell: Option<&[u8]>| String::from_utf8_lossy(cell.unwrap_or_default()).into_owned();
        self.key
            .iter()
            .zip(cells(key))
            .map(|(&place, cell)| (self.all[place].source.name.clone(), text(cell)))
            .collect()
    }

    /// A key that only Doris has, as on the wire. `None` if it has no sure spelling there.
    pub fn wire_key(&self, key: &[u8]) -> Option<String> {
        let mut fields = Vec::new();
        for (&place, cell) in self.key.iter().zip(cells(key)) {
            let column = &self.all[place];
            fields.push((json_name(&column.source.name), column.wire_value(cell)?));
        }
        Some(object(fields))
    }

    pub fn differing(&self, row: &[u8], other: &[u8]) -> Vec<String> {
        let pairs = self.all.iter().zip(cells(row).zip(cells(other)));
        pairs
            .filter(|(_, (cell, other))| cell != other)
            .map(|(column, _)| column.source.name.clone())
            .collect()
    }
}
