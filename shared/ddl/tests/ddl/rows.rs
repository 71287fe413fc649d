//! Reads a table's rows as wire text.

use std::collections::BTreeMap;

use lockstep_table::{
    Column, ColumnId, ColumnType, Condition, TableDef, TableName, quote_identifier,
};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row as ServerRow};

/// NULL has no entry.
pub type Row = BTreeMap<ColumnId, String>;

/// `conn` must be in UTC.
pub async fn read(conn: &mut Conn, name: &TableName, table: &TableDef) -> Vec<Row> {
    let list = table
        .columns
        .iter()
        .map(expression)
        .collect::<Vec<_>>()
        .join(", ");
    let rows: Vec<ServerRow> = conn
        .query(format!("SELECT {list} FROM {}", name.quoted()))
        .await
        .unwrap();
    let cells = |row: ServerRow| {
        let cell = |(index, column): (usize, &Column)| {
            Some((
                column.id,
                wire_text(row.get::<Option<String>, _>(index).unwrap()?, &column.kind)?,
            ))
        };
        table.columns.iter().enumerate().filter_map(cell).collect()
    };
    rows.into_iter().map(cells).collect()
}

pub fn meets(row: &Row, table: &TableDef, Condition { column, test }: &Condition) -> bool {
    let kind = &table.column(*column).unwrap().kind;
    test.is_passed_by(kind, row.get(column).map(String::as_str))
}

fn expression(column: &Column) -> String {
    use ColumnType::*;
    let name = quote_identifier(&column.name);
    match column.kind {
        Int { .. } | Decimal { .. } | Bit { .. } | Year => format!("{name} + 0"),
        Float { .. } | Double { .. } => format!("{name} + 0e0"),
        Binary { .. } | VarBinary { .. } | Blob { .. } | Geometry { .. } => {
            format!("REPLACE(TO_BASE64({name}), '\n', '')")
        }
        _ => name,
    }
}

fn wire_text(text: String, kind: &ColumnType) -> Option<String> {
    match kind {
        ColumnType::Float { .. } => Some(
            ryu::Buffer::new()
                .format(text.parse::<f64>().unwrap() as f32)
                .into(),
        ),
        ColumnType::Double { .. } => Some(
            ryu::Buffer::new()
                .format(text.parse::<f64>().unwrap())
                .into(),
        ),
        ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => text[..10]
            .parse::<jiff::civil::Date>()
            .is_ok()
            .then_some(text),
        _ => Some(text),
    }
}

/// The sorted values of `columns`, in a form that a wider type of the same family shares.
pub fn comparable(
    rows: &[Row],
    table: &TableDef,
    columns: &[ColumnId],
) -> Vec<Vec<Option<String>>> {
    let cell = |row: &Row, id: &ColumnId| {
        let text = row.get(id)?;
        Some(match table.column(*id).unwrap().kind {
            ColumnType::Float { .. } => f64::from(text.parse::<f32>().unwrap()).to_string(),
            ColumnType::Double { .. } => text.parse::<f64>().unwrap().to_string(),
            ColumnType::Date => format!("{text} 00:00:00"),
            ColumnType::Decimal { .. }
            | ColumnType::DateTime { .. }
            | ColumnType::Timestamp { .. }
                if text.contains('.') =>
            {
                text.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ => text.clone(),
        })
    };
    let mut rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| columns.iter().map(|id| cell(row, id)).collect())
        .collect();
    rows.sort();
    rows
}
