//! The few table shapes and values that the model knows. The grammar's runs cover all the others.

use std::collections::BTreeMap;

use super::ForeignKey;
use crate::sql::literal;

/// As both servers print it.
pub type Value = Option<String>;
/// By column name. In the model it lacks the key's columns, which follow from the row's number.
pub type Row = BTreeMap<String, Value>;

/// Stands for bytes that are not text in the column's character set.
pub const NOT_TEXT: &str = "\u{fffd}";
/// A longer value repeats one letter.
pub const LONGEST_PLAIN_VALUE: usize = 100;
const DATES: [&str; 3] = ["2023-02-28", "2023-00-00", "2023-02-30"];

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub key: Key,
    pub columns: Vec<Column>,
    /// The bounds of MySQL's range partitions, less the last, which has none.
    pub partitions: Option<Vec<u32>>,
    pub foreign_key: Option<ForeignKey>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Int,
    BigInt,
    Text,
    Composite,
    /// Its second column is a date, and two in three of its values are invalid.
    Dated,
    /// The table has no key, and no two rows ever have the same `id`.
    None,
    /// `table.key` names `id`. MySQL declares no key, because its unique index allows NULL.
    Chosen,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: &'static str,
    /// The default as SQL, and its value.
    pub default: Option<(&'static str, &'static str)>,
}

impl Key {
    /// The columns that tell rows apart, with their types.
    pub fn columns(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Int | Self::None | Self::Chosen => &[("id", "INT")],
            Self::BigInt => &[("id", "BIGINT")],
            Self::Text => &[("id", "VARCHAR(12)")],
            Self::Composite => &[("id", "INT"), ("part", "INT")],
            Self::Dated => &[("id", "INT"), ("born", "DATE")],
        }
    }

    pub fn names(self) -> Vec<String> {
        self.columns()
            .iter()
            .map(|(name, _)| (*name).to_owned())
            .collect()
    }

    /// What those columns hold for the row with this number.
    pub fn values(self, id: u32) -> Vec<String> {
        match self {
            Self::Int | Self::BigInt | Self::None | Self::Chosen => vec![id.to_string()],
            Self::Text => vec![format!("k{id}")],
            Self::Composite => vec![(id / 3).to_string(), (id % 3).to_string()],
            Self::Dated => vec![(id / 3).to_string(), DATES[id as usize % 3].to_owned()],
        }
    }

    pub fn is_invalid(self, id: u32) -> bool {
        self == Self::Dated && !id.is_multiple_of(3)
    }

    /// Such as `id = '7'`, for each column.
    pub fn equations(self, id: u32) -> Vec<String> {
        self.names()
            .iter()
            .zip(self.values(id))
            .map(|(name, value)| format!("{name} = '{value}'"))
            .collect()
    }
}

impl Column {
    pub fn new(name: &str, kind: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            default: None,
        }
    }

    pub fn default_value(&self) -> Value {
        self.default.map(|(_, value)| value.to_owned())
    }

    pub fn has_expression_default(&self) -> bool {
        self.default.is_some_and(|(sql, _)| sql.starts_with('('))
    }

    pub fn sql(&self) -> String {
        let default = self.default.map(|(sql, _)| format!(" DEFAULT {sql}"));
        format!("{} {}{}", self.name, self.kind, default.unwrap_or_default())
    }
}

impl Definition {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The key's columns, and then the others.
    pub fn names(&self) -> Vec<String> {
        self.key
            .names()
            .into_iter()
            .chain(self.columns.iter().map(|column| column.name.clone()))
            .collect()
    }

    /// A row's values in the order of `names`.
    pub fn values(&self, id: u32, row: &Row) -> Vec<Value> {
        let others = self.columns.iter().map(|column| row[&column.name].clone());
        self.key
            .values(id)
            .into_iter()
            .map(Some)
            .chain(others)
            .collect()
    }

    /// What follows the name in CREATE TABLE.
    pub fn sql(&self) -> String {
        let null = if self.key == Key::Chosen {
            "NULL"
        } else {
            "NOT NULL"
        };
        let mut parts: Vec<_> = self
            .key
            .columns()
            .iter()
            .map(|(name, kind)| format!("{name} {kind} {null}"))
            .collect();
        parts.extend(self.columns.iter().map(Column::sql));
        match self.key {
            Key::None => {}
            Key::Chosen => parts.push("UNIQUE (id)".to_owned()),
            key => parts.push(format!("PRIMARY KEY ({})", key.names().join(", "))),
        }
        parts.extend(self.foreign_key.map(ForeignKey::sql));
        let mut sql = format!("({})", parts.join(", "));
        if let Some(bounds) = &self.partitions {
            let ranges: String = bounds
                .iter()
                .map(|it| format!("PARTITION p{it} VALUES LESS THAN ({it}), "))
                .collect();
            sql += &format!(
                " PARTITION BY RANGE (id) ({ranges}PARTITION rest VALUES LESS THAN MAXVALUE)"
            );
        }
        sql
    }
}

pub fn value_sql(value: &Value) -> String {
    match value.as_deref() {
        None => "NULL".to_owned(),
        Some(NOT_TEXT) => "x'D800'".to_owned(),
        Some(text) if text.len() > LONGEST_PLAIN_VALUE => {
            format!("REPEAT('{}', {})", &text[..1], text.len())
        }
        Some(text) => literal(text),
    }
}
