//! Compares a table's rows as multisets.
//!
//! The first pass keeps only a digest of each row, so that a large table fits in memory.
//! If some do not cancel out, a second pass fetches a few of those rows to show.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use super::TableName;
use super::schema::Expected;
use super::types::Reading;
use crate::sql::identifier;

const ROWS_SHOWN: usize = 5;
const BYTES_SHOWN: usize = 80;

type Cell = Option<Vec<u8>>;
type Row = Vec<Cell>;

struct Side<'a> {
    connection: &'a mut Conn,
    query: String,
    readings: Vec<Reading>,
    read: fn(Reading, Vec<u8>) -> Cell,
}

pub async fn differences(
    mysql: &mut Conn,
    doris: &mut Conn,
    table: &TableName,
    expected: &Expected,
) -> Result<Vec<String>> {
    let expressions = expected
        .columns
        .iter()
        .map(|(_, mapping)| mapping.expression.clone());
    let mut mysql = Side::new(
        mysql,
        &expected.source,
        expected,
        expressions.collect(),
        Reading::of_mysql,
    );
    let names = expected
        .columns
        .iter()
        .map(|(column, _)| identifier(&column.name));
    let mut doris = Side::new(
        doris,
        &table.in_doris().quoted(),
        expected,
        names.collect(),
        |r, value| Some(r.of_doris(value)),
    );

    let mut surplus = HashMap::<u64, i64>::new();
    mysql
        .scan(|row| *surplus.entry(digest(&row)).or_default() += 1)
        .await?;
    doris
        .scan(|row| *surplus.entry(digest(&row)).or_default() -= 1)
        .await?;
    surplus.retain(|_, count| *count != 0);
    if surplus.is_empty() {
        return Ok(Vec::new());
    }

    let only_in = |sign: i64| {
        surplus
            .values()
            .map(|count| (count * sign).max(0))
            .sum::<i64>()
    };
    let surplus_of = |row: &Row| surplus.get(&digest(row)).copied().unwrap_or_default();
    let missing = mysql.lowest(|row| surplus_of(row) > 0).await?;
    let extra = doris.lowest(|row| surplus_of(row) < 0).await?;
    let mut differences = vec![format!(
        "rows only in MySQL: {}, only in Doris: {}",
        only_in(1),
        only_in(-1)
    )];
    differences.extend(describe(expected, &missing, &extra));
    Ok(differences)
}

impl<'a> Side<'a> {
    fn new(
        connection: &'a mut Conn,
        source: &str,
        expected: &Expected,
        expressions: Vec<String>,
        read: fn(Reading, Vec<u8>) -> Cell,
    ) -> Self {
        let query = format!("SELECT {} FROM {source}", expressions.join(", "));
        Self {
            connection,
            query,
            readings: expected
                .columns
                .iter()
                .map(|(_, map)| map.reading)
                .collect(),
            read,
        }
    }

    async fn scan(&mut self, mut visit: impl FnMut(Row)) -> Result<()> {
        let failed = || format!("cannot run {}", self.query);
        let mut result = self
            .connection
            .query_iter(&self.query)
            .await
            .with_context(failed)?;
        while let Some(row) = result.next().await.with_context(failed)? {
            let cells = row
                .unwrap()
                .into_iter()
                .zip(&self.readings)
                .map(|(value, &reading)| match value {
                    Value::Bytes(text) => (self.read)(reading, text),
                    // The text protocol has nothing else but NULL.
                    _ => None,
                });
            visit(cells.collect());
        }
        Ok(())
    }

    /// Both sides keep their lowest keys, so that two versions of one row meet.
    async fn lowest(&mut self, is_wanted: impl Fn(&Row) -> bool) -> Result<BTreeSet<Row>> {
        let mut rows = BTreeSet::new();
        self.scan(|row| {
            if is_wanted(&row) && rows.insert(row) && rows.len() > ROWS_SHOWN {
                rows.pop_last();
            }
        })
        .await?;
        Ok(rows)
    }
}

fn digest(row: &Row) -> u64 {
    let mut hasher = DefaultHasher::new();
    row.hash(&mut hasher);
    hasher.finish()
}

fn describe(expected: &Expected, missing: &BTreeSet<Row>, extra: &BTreeSet<Row>) -> Vec<String> {
    let names = || expected.columns.iter().map(|(column, _)| &column.name);
    let key_length = Some(expected.key_length())
        .filter(|length| *length > 0)
        .unwrap_or(expected.columns.len());
    let keys: BTreeSet<&[Cell]> = missing
        .iter()
        .chain(extra)
        .map(|row| &row[..key_length])
        .collect();

    let describe_key = |key: &[Cell]| {
        let label: Vec<_> = names()
            .zip(key)
            .map(|(name, cell)| format!("{name}={}", show(cell, 0)))
            .collect();
        let [wanted, found] =
            [missing, extra].map(|rows| rows.iter().find(|row| row.starts_with(key)));
        let problem = match (wanted, found) {
            (Some(wanted), Some(found)) => {
                let cells = names()
                    .zip(wanted.iter().zip(found))
                    .filter(|(_, (wanted, found))| wanted != found);
                cells
                    .map(|(name, (wanted, found))| contrast(name, wanted, found))
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            (Some(_), None) => "missing from Doris".to_owned(),
            (None, _) => "extra in Doris".to_owned(),
        };
        format!("row {}: {problem}", label.join(", "))
    };
    keys.into_iter()
        .take(ROWS_SHOWN)
        .map(describe_key)
        .collect()
}

fn contrast(name: &str, wanted: &Cell, found: &Cell) -> String {
    let common = wanted
        .iter()
        .flatten()
        .zip(found.iter().flatten())
        .take_while(|(a, b)| a == b)
        .count();
    let from = common.saturating_sub(BYTES_SHOWN / 2);
    format!(
        "{name} should be {} but is {}",
        show(wanted, from),
        show(found, from)
    )
}

fn show(cell: &Cell, from: usize) -> String {
    let Some(bytes) = cell else {
        return "NULL".to_owned();
    };
    let excerpt = &bytes[from..bytes.len().min(from + BYTES_SHOWN)];
    let text = format!("{:?}", String::from_utf8_lossy(excerpt));
    if excerpt.len() == bytes.len() {
        text
    } else {
        format!("{text} (from byte {from} of {})", bytes.len())
    }
}
