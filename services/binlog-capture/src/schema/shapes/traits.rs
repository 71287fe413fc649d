//! Reads what decides an expression's result, and is not in a table's tracked definition.

use anyhow::{Context, Result};
use lockstep_table::TableName;
use mysql_async::Row;

use crate::source::link::Link;

#[derive(Default)]
pub struct Traits {
    /// The server's default for utf8mb4, which a client's own text has.
    pub collation: String,
    pub columns: Vec<ColumnTraits>,
}

pub struct ColumnTraits {
    pub name: String,
    pub collation: Option<String>,
    pub is_zerofill: bool,
}

pub async fn read(link: &mut Link, table: &TableName) -> Result<Traits> {
    let text = |row: &Row, column: &str| {
        let bytes: Vec<u8> = row.get_opt(column)?.ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let mut columns = Vec::new();
    let sql = format!("SHOW FULL COLUMNS FROM {}", table.quoted());
    for row in link.query::<Row>(&sql).await? {
        columns.push(ColumnTraits {
            name: text(&row, "Field").context("MySQL lists a column without a name")?,
            collation: text(&row, "Collation"),
            is_zerofill: text(&row, "Type").is_some_and(|it| it.ends_with(" zerofill")),
        });
    }
    let collation = link.first("SELECT COLLATION(CONVERT('' USING utf8mb4))");
    Ok(Traits {
        collation: collation.await?.context("MySQL has no utf8mb4")?,
        columns,
    })
}
