//! Some of a table's rows, and the SQL that chooses them.

use std::ops::Range;

use lockstep_doris::quote_string;
use lockstep_table::{TableName, quote_identifier as quoted};
use lockstep_wire::{DELETED_COLUMN, ORIGIN_COLUMN, SEQUENCE_COLUMN, Sequence};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Their sequences.
    pub range: Range<Sequence>,
    /// Sequences that count as within the range.
    pub also: Vec<Sequence>,
    /// Sequences that count as outside it.
    pub except: Vec<Sequence>,
    /// It narrows the rows to one shard's.
    pub origin: Option<String>,
    /// Only those that are marked as deleted, or only the others.
    pub deleted: Option<bool>,
    /// The SQL of a further condition on their values.
    pub condition: Option<String>,
}

impl From<Range<Sequence>> for Selection {
    fn from(range: Range<Sequence>) -> Self {
        Self {
            range,
            ..Self::default()
        }
    }
}

impl Selection {
    /// It is above every sequence, and still a BIGINT.
    pub const END: Sequence = Sequence(i64::MAX as u64);

    pub fn below(sequence: Sequence) -> Self {
        (Sequence::default()..sequence).into()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty() && self.also.is_empty()
    }

    /// The conditions that matter, for a statement that an operator is offered.
    pub fn for_people(&self) -> String {
        let mut range = Vec::new();
        if self.range.start > Sequence::default() {
            range.push(format!("{SEQUENCE_COLUMN} >= {}", self.range.start.0));
        }
        if self.range.end < Self::END {
            range.push(format!("{SEQUENCE_COLUMN} < {}", self.range.end.0));
        }
        let mut conditions: Vec<_> = scope(self.origin.as_deref(), None).collect();
        conditions.extend(self.sequences(SEQUENCE_COLUMN, range));
        if let Some(deleted) = self.deleted {
            conditions.push(format!("{DELETED_COLUMN} = {}", u8::from(deleted)));
        }
        conditions.join(" AND ")
    }

    fn sql(&self) -> String {
        let (Range { start, end }, sequence) = (&self.range, quoted(SEQUENCE_COLUMN));
        let range = format!("{sequence} >= {} AND {sequence} < {}", start.0, end.0);
        let mut conditions = self.sequences(&sequence, vec![range]);
        conditions.extend(scope(self.origin.as_deref(), self.deleted));
        conditions.extend(self.condition.iter().map(|sql| format!("({sql})")));
        conditions.join(" AND ")
    }

    /// The conditions on the sequence `column`, given those of the range alone.
    fn sequences(&self, column: &str, mut conditions: Vec<String>) -> Vec<String> {
        let list =
            |all: &[Sequence]| Vec::from_iter(all.iter().map(|it| it.0.to_string())).join(", ");
        if !self.also.is_empty() && !conditions.is_empty() {
            let listed = format!("{column} IN ({})", list(&self.also));
            conditions = if self.range.is_empty() {
                vec![listed]
            } else {
                vec![format!("({} OR {listed})", conditions.join(" AND "))]
            };
        }
        if !self.except.is_empty() {
            conditions.push(format!("{column} NOT IN ({})", list(&self.except)));
        }
        conditions
    }
}

/// The conditions that choose a shard's rows, and rows by their mark.
pub fn scope(origin: Option<&str>, deleted: Option<bool>) -> impl Iterator<Item = String> + use<> {
    let origin =
        origin.map(|origin| format!("{} = {}", quoted(ORIGIN_COLUMN), quote_string(origin)));
    origin
        .into_iter()
        .chain(deleted.map(|deleted| format!("{} = {}", quoted(DELETED_COLUMN), u8::from(deleted))))
}

pub fn from_where(table: &TableName, rows: Option<&Selection>) -> String {
    format!(
        "FROM {}{}",
        table.quoted(),
        rows.map(|rows| format!(" WHERE {}", rows.sql()))
            .unwrap_or_default()
    )
}

/// A query that gives one row if the table has any of these, or with `None` any at all.
pub fn any_row(table: &TableName, rows: Option<&Selection>) -> String {
    format!("SELECT 1 {} LIMIT 1", from_where(table, rows))
}
