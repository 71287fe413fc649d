//! A table's shape as Doris should have it, and as Doris has it.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};
use mysql_async::{Conn, Row};

use super::expressions::Expressions;
use super::types::{self, Mapping, SourceColumn};
use super::{TableName, dates, names};
use crate::sql::{field, literal, select};

const SEQUENCE_COLUMN: &str = "_lockstep_seq";

pub struct Shape {
    comment: String,
    columns: Vec<Column>,
}

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub key: bool,
    doris_type: String,
    nullable: bool,
    comment: String,
}

/// What Doris should have for one MySQL table.
pub struct Expected {
    comment: String,
    /// In Doris's order, without the sequence.
    pub columns: Vec<(Column, Mapping)>,
    /// What follows FROM to give the rows in MySQL.
    pub source: String,
}

impl Expected {
    /// `stays_text` tells, by its name in Doris, whether a key's date may be text although none is
    /// invalid now.
    pub async fn read(
        mysql: &mut Conn,
        table: &TableName,
        expressions: Option<&Expressions>,
        zone: &str,
        stays_text: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let key = read_key(mysql, table).await?;
        let place_in_key = |column: &SourceColumn| key.iter().position(|name| *name == column.name);
        let mut sources = read_columns(mysql, table).await?;
        sources.extend(expressions.into_iter().flat_map(Expressions::columns));
        sources.sort_by_key(|column| place_in_key(column).unwrap_or(usize::MAX));

        let mut columns = Vec::new();
        for source in sources {
            let key = place_in_key(&source).is_some();
            let is_text = key
                && matches!(source.data_type.as_str(), "date" | "datetime")
                && (stays_text(&names::column(&source.name))
                    || dates::holds_invalid_key(mysql, table, &source.name).await?);
            let mapping = if is_text {
                types::date_as_text(&source)
            } else {
                types::map(&source, key, zone)?
            };
            let (name, doris_type) = (names::column(&source.name), mapping.doris_type.clone());
            columns.push((
                Column {
                    name,
                    key,
                    doris_type,
                    nullable: !key,
                    comment: source.comment,
                },
                mapping,
            ));
        }
        // An index on a virtual column holds what each writer's session computed.
        let stored = format!("{} USE INDEX ()", table.quoted());
        Ok(Self {
            comment: read_table_comment(mysql, table).await?,
            columns,
            source: expressions.map_or(stored.clone(), |it| it.applied_to(&stored)),
        })
    }

    /// Of names that Doris takes for equal, exactly one is kept. It is the oldest, which MySQL does
    /// not tell.
    pub fn name_twins(&mut self, found: &Shape) {
        let all: Vec<_> = self
            .columns
            .iter()
            .map(|(column, _)| column.name.clone())
            .collect();
        if all.iter().all(|name| name.is_ascii()) {
            return;
        }
        for (column, _) in &mut self.columns {
            let twins: Vec<_> = all
                .iter()
                .filter(|other| names::are_twins(other, &column.name))
                .collect();
            let kept = twins
                .iter()
                .find(|name| found.column(name).is_some())
                .unwrap_or(&twins[0]);
            if **kept != column.name {
                column.name = names::twin_column(&column.name);
            }
        }
    }

    pub fn key_length(&self) -> usize {
        self.columns.iter().filter(|(column, _)| column.key).count()
    }

    /// Whether Doris has every column, so that the rows can be read.
    pub fn is_readable_from(&self, found: &Shape) -> bool {
        self.columns
            .iter()
            .all(|(column, _)| found.column(&column.name).is_some())
    }

    pub fn differences(&self, found: &Shape) -> Vec<String> {
        let wanted = self.shape(found);
        let mut differences = Vec::new();
        if wanted.comment != found.comment {
            differences.push(format!(
                "the comment should be {:?} but is {:?}",
                wanted.comment, found.comment
            ));
        }
        if wanted.names() != found.names() {
            differences.push(format!(
                "the columns should be {:?} but are {:?}",
                wanted.names(),
                found.names()
            ));
        }
        for column in &wanted.columns {
            if let Some(found) = found.column(&column.name).filter(|found| *found != column) {
                differences.push(format!(
                    "column {} should be {column} but is {found}",
                    column.name
                ));
            }
        }
        differences
    }

    /// The sequence column has no source, so its comment, and outside the key its nullability, are
    /// as found.
    fn shape(&self, found: &Shape) -> Shape {
        let keyless = self.key_length() == 0;
        let found = found.column(SEQUENCE_COLUMN);
        let sequence = Column {
            name: SEQUENCE_COLUMN.to_owned(),
            key: keyless,
            doris_type: "bigint".to_owned(),
            nullable: !keyless && found.is_some_and(|column| column.nullable),
            comment: found
                .map(|column| column.comment.clone())
                .unwrap_or_default(),
        };
        let mut columns: Vec<_> = self
            .columns
            .iter()
            .map(|(column, _)| column.clone())
            .collect();
        columns.insert(if keyless { 0 } else { columns.len() }, sequence);
        Shape {
            comment: self.comment.clone(),
            columns,
        }
    }
}

impl Shape {
    pub async fn read(doris: &mut Conn, table: &TableName) -> Result<Self> {
        let mut comments = HashMap::new();
        for row in
            select::<Row>(doris, &format!("SHOW FULL COLUMNS FROM {}", table.quoted())).await?
        {
            comments.insert(
                field::<String>(&row, "Field")?,
                field::<String>(&row, "Comment")?,
            );
        }
        let mut columns = Vec::new();
        for row in select::<Row>(doris, &format!("DESC {}", table.quoted())).await? {
            let name: String = field(&row, "Field")?;
            columns.push(Column {
                key: field::<String>(&row, "Key")? == "true",
                doris_type: types::normalize_doris_type(&field::<String>(&row, "Type")?),
                nullable: field::<String>(&row, "Null")?.eq_ignore_ascii_case("yes"),
                comment: types::as_mysql_comment(
                    comments
                        .get(&name)
                        .context("the table changed while it was read")?,
                ),
                name,
            });
        }
        Ok(Self {
            comment: types::as_mysql_comment(&read_table_comment(doris, table).await?),
            columns,
        })
    }

    pub fn has_text(&self, name: &str) -> bool {
        self.column(name)
            .is_some_and(|column| column.doris_type.starts_with("varchar"))
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    fn names(&self) -> Vec<&str> {
        self.columns
            .iter()
            .map(|column| column.name.as_str())
            .collect()
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key { " KEY" } else { "" };
        let null = if self.nullable { "NULL" } else { "NOT NULL" };
        write!(
            f,
            "{}{key} {null} COMMENT {:?}",
            self.doris_type, self.comment
        )
    }
}

fn condition(table: &TableName) -> String {
    format!(
        "TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        literal(&table.database),
        literal(&table.table)
    )
}

async fn read_table_comment(server: &mut Conn, table: &TableName) -> Result<String> {
    let query = format!(
        "SELECT TABLE_COMMENT FROM information_schema.tables WHERE {}",
        condition(table)
    );
    select(server, &query)
        .await?
        .pop()
        .with_context(|| format!("{table} is gone"))
}

async fn read_columns(mysql: &mut Conn, table: &TableName) -> Result<Vec<SourceColumn>> {
    let query = format!(
        "SELECT COLUMN_NAME, COLUMN_COMMENT, DATA_TYPE, COLUMN_TYPE LIKE '% unsigned%',
           COALESCE(CHARACTER_MAXIMUM_LENGTH, 0), COALESCE(NUMERIC_PRECISION, 0),
           COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, 0)
         FROM information_schema.columns WHERE {} ORDER BY ORDINAL_POSITION",
        condition(table)
    );
    let rows = select(mysql, &query).await?.into_iter();
    let columns = rows.map(
        |(name, comment, data_type, unsigned, length, precision, scale)| SourceColumn {
            name,
            comment,
            data_type,
            unsigned,
            length,
            precision,
            scale,
        },
    );
    Ok(columns.collect())
}

/// The first unique index whose parts are all NOT NULL columns. MySQL lists the primary key first.
async fn read_key(mysql: &mut Conn, table: &TableName) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    for row in select::<Row>(mysql, &format!("SHOW INDEX FROM {}", table.quoted())).await? {
        let usable =
            !field::<bool>(&row, "Non_unique")? && field::<String>(&row, "Null")?.is_empty();
        let column: Option<String> = field(&row, "Column_name")?;
        parts.push((
            field::<String>(&row, "Key_name")?,
            column.filter(|_| usable),
        ));
    }
    let mut indexes = parts.chunk_by(|(index, _), (next, _)| index == next);
    Ok(indexes
        .find_map(|index| index.iter().map(|(_, column)| column.clone()).collect())
        .unwrap_or_default())
}
