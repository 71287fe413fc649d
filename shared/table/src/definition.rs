use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    Charset, Column, ColumnId, ColumnType, Engine, Mask, MaskedColumn, Partitioning, Shape,
    TableName, same_column,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDef {
    /// The columns in MySQL's order, invisible ones included.
    pub columns: Vec<Column>,
    /// The primary key, named `PRIMARY`, and the unique indexes over plain columns.
    pub unique_keys: Vec<UniqueKey>,
    /// The remaining indexes, by name. Their names decide what MySQL calls the next unnamed unique
    /// key.
    pub other_indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// What a new column inherits.
    pub charset: Charset,
    pub comment: String,
    pub next_column_id: ColumnId,
    /// The end and the start of MariaDB's application-time period, which a unique key can name in
    /// their place.
    pub period: Vec<ColumnId>,
    /// MariaDB's unique keys by hash, when the definition was last read. Each adds a hidden column
    /// to logged rows.
    pub hashed_keys: usize,
    /// Columns whose name Doris takes for that of another column, which had its name first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub junior_twins: Vec<ColumnId>,
    /// Capture sets it. A copy of the table inherits it.
    #[serde(rename = "concealed", default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<MaskedColumn>,
    #[serde(default, skip_serializing_if = "Engine::is_ordinary")]
    pub engine: Engine,
    /// The key columns in which capture has met an invalid date.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub text_dates: BTreeSet<ColumnId>,
    #[serde(default, skip_serializing_if = "Partitioning::is_unknown")]
    pub partitioning: Partitioning,
    /// The key that `table.key` gives a table for which MySQL declares none. Capture sets it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen_key: Vec<ColumnId>,
    /// Capture sets it.
    #[serde(default, skip_serializing_if = "Shape::is_empty")]
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UniqueKey {
    pub name: String,
    pub parts: Vec<KeyPart>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    /// `None` stands for an expression.
    pub parts: Vec<Option<KeyPart>>,
    /// MySQL made it for a foreign key, and drops it once another index can serve.
    pub implicit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPart {
    pub column: ColumnId,
    pub prefix: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    /// CASCADE or SET NULL: InnoDB then changes this table's rows without logging them.
    pub acts_on_delete: bool,
    pub acts_on_update: bool,
    /// This table's columns, in the order of the parent's. Definitions from release 0.1.0 have none,
    /// and do not tell SET NULL from CASCADE either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<ColumnId>,
    /// The action is SET NULL.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nulls_on_delete: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nulls_on_update: bool,
}

impl ForeignKey {
    /// Whether a change of the parent can change this table's rows.
    pub fn acts(&self) -> bool {
        self.acts_on_delete || self.acts_on_update
    }
}

impl TableDef {
    pub fn column(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// Finds a column by its name in any case, as MySQL does.
    pub fn named(&self, name: &str) -> Option<&Column> {
        self.columns
            .iter()
            .find(|column| same_column(&column.name, name))
    }

    /// Whether the column is a date that is published as MySQL prints it, so that invalid dates
    /// stay distinct keys.
    pub fn is_text_date(&self, column: &Column) -> bool {
        self.text_dates.contains(&column.id)
            && matches!(column.kind, ColumnType::Date | ColumnType::DateTime { .. })
            && self.key().contains(&column)
    }

    /// Whether the column is a date outside the key that chooses a row's partition, and has held no
    /// invalid date so far.
    pub fn is_watched_date(&self, column: &Column) -> bool {
        let Partitioning::Bounded(partitions) = &self.partitioning else {
            return false;
        };
        let is_named = |name: &String| same_column(name, &column.name);
        !partitions.may_have_invalid_dates
            && partitions.columns.iter().any(is_named)
            && matches!(column.kind, ColumnType::Date | ColumnType::DateTime { .. })
            && !self.key().contains(&column)
    }

    /// The columns that identify a row. Empty for a keyless table.
    pub fn key(&self) -> Vec<&Column> {
        if self.chosen_key.is_empty() {
            return self.declared_key();
        }
        self.chosen_key
            .iter()
            .filter_map(|&id| self.column(id))
            .collect()
    }

    pub fn key_ids(&self) -> Vec<ColumnId> {
        self.key().iter().map(|column| column.id).collect()
    }

    /// The primary key, or else the first unique key without nullable columns.
    pub fn declared_key(&self) -> Vec<&Column> {
        let primary_first = self.unique_keys.iter().filter(|key| key.name == "PRIMARY");
        primary_first
            .chain(&self.unique_keys)
            .find_map(|key| {
                let usable =
                    |part: &KeyPart| self.column(part.column).filter(|column| !column.nullable);
                key.parts.iter().map(usable).collect()
            })
            .unwrap_or_default()
    }

    pub fn mask_of(&self, column: ColumnId) -> Option<Mask> {
        self.masked
            .iter()
            .find(|masked| masked.column == column)
            .map(|masked| masked.mask)
    }

    /// Whether published rows have MySQL's values in the column.
    pub fn publishes_as_is(&self, column: ColumnId) -> bool {
        self.mask_of(column).is_none() && !self.shape.replaces(column)
    }

    /// Whether a change of the column may move a row into the filter or out of it.
    pub fn filters_by(&self, column: ColumnId) -> bool {
        let Some(filter) = self.shape.filter() else {
            return false;
        };
        let mut operands = self.columns.iter().filter(|it| filter.reads(it));
        operands.any(|it| it.id == column || it.generated.is_some())
    }

    /// The definition that published rows have. A key stays, because no row is published while it
    /// is masked. The partitions are left out, because they can be many and only capture needs them.
    pub fn visible(&self) -> Self {
        let key = self.key_ids();
        let mut visible = self.clone();
        visible.partitioning = Partitioning::Unknown;
        visible.columns.retain_mut(|column| {
            let chars = match self
                .mask_of(column.id)
                .filter(|_| !key.contains(&column.id))
            {
                None => return true,
                Some(Mask::Excluded) => return false,
                Some(Mask::Starred) => Mask::STARS.len() as u32,
                Some(Mask::Hashed(_)) => 64,
            };
            column.kind = ColumnType::VarChar {
                chars,
                charset: Charset::default(),
            };
            true
        });
        self.shape.apply(&mut visible.columns);
        visible
    }
}
