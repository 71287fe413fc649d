//! Turns a parent's row into the values by which a foreign key's children are found.

use lockstep_table::{Column, ColumnType, ForeignKey, TableDef, TableName, collation};
use lockstep_wire::{field, json_name, object};

pub struct Link {
    pub child: TableName,
    pairs: Vec<Pair>,
    /// An update of the parent gives the children other keys, which only MySQL can tell.
    pub moves_rows: bool,
}

/// A referenced column and the one that refers to it. Their names are JSON text.
struct Pair {
    parent: String,
    child: String,
    is_in_key: bool,
    is_date: bool,
}

#[derive(Debug, PartialEq)]
pub enum Referenced {
    /// A JSON object, with the names of the child's columns.
    Values(String),
    /// No row refers to NULL.
    Null,
    Unknown,
}

impl Link {
    /// The error tells why the child's rows cannot be found by the parent's values.
    pub fn of(
        key: &ForeignKey,
        parent: &TableDef,
        name: &TableName,
        child: &TableDef,
    ) -> Result<Self, &'static str> {
        let unknown = "the columns of its foreign key are not known yet";
        if key.columns.len() != key.parent_columns.len() {
            return Err(unknown);
        }
        let (parent_key, child_key) = (parent.key(), child.key());
        let (mut pairs, mut is_in_child_key) = (Vec::new(), child_key.is_empty());
        let mut mixes_padding = false;
        for (referenced, &referring) in key.parent_columns.iter().zip(&key.columns) {
            let (referenced, referring) = parent
                .named(referenced)
                .zip(child.column(referring))
                .ok_or(unknown)?;
            if !parent.publishes_as_is(referenced.id) || !child.publishes_as_is(referring.id) {
                return Err("a column of its foreign key is masked or computed");
            }
            if !can_be_matched(referenced, referring)
                || parent.is_text_date(referenced)
                || child.is_text_date(referring)
            {
                return Err("Doris cannot be searched by a column of its foreign key");
            }
            if is_generated_from(&child_key, referring, child) {
                return Err("its key is generated from a column of its foreign key");
            }
            is_in_child_key |= child_key.contains(&referring);
            mixes_padding |= is_padded(referenced) != is_padded(referring);
            pairs.push(Pair {
                parent: json_name(&referenced.name),
                child: json_name(&referring.name),
                is_in_key: parent_key.contains(&referenced),
                is_date: referenced.kind.is_date(),
            });
        }
        let moves_rows = is_in_child_key && key.acts_on_update && !key.nulls_on_update;
        if moves_rows && mixes_padding {
            return Err(
                "its foreign key joins CHAR and VARCHAR, so an update can add or drop spaces",
            );
        }
        if moves_rows && !child_key.is_empty() && shares_plain_column(key, child) {
            return Err("two of its foreign keys change one column outside its key");
        }
        Ok(Self {
            child: name.clone(),
            pairs,
            moves_rows,
        })
    }

    /// The link from only the parent's key. `None` if that would find other parents' children too.
    pub fn by_key(mut self, parent: &TableDef) -> Option<Self> {
        let is_within_key = self.pairs.iter().all(|pair| pair.is_in_key);
        self.pairs.retain(|pair| pair.is_in_key);

        let has_whole_key = self.pairs.len() == parent.key().len();
        (!self.pairs.is_empty() && (is_within_key || has_whole_key)).then_some(self)
    }

    /// Those of the parent's values that the child has too, under its own names. `None` if it has none.
    pub fn shared_part(&self, values: &str) -> Option<String> {
        let value = |pair: &Pair| field(values.as_bytes(), pair.parent.as_bytes());
        let shared: Vec<_> = self
            .pairs
            .iter()
            .filter_map(|pair| Some((&pair.child, value(pair)?)))
            .collect();
        (!shared.is_empty()).then(|| object(shared))
    }

    /// The values by which rows refer to the image. Unless that `is_whole`, only its key counts.
    pub fn referenced(&self, image: &[u8], is_whole: bool) -> Referenced {
        let is_null = |pair: &Pair| matches!(pair.value_in(image, is_whole), Some(b"null"));
        if self.pairs.iter().any(is_null) {
            return Referenced::Null;
        }
        self.values(image, is_whole)
            .map_or(Referenced::Unknown, Referenced::Values)
    }

    /// The values that ON UPDATE CASCADE gives the children, of which some may be NULL. `None` if
    /// one is not known.
    pub fn values(&self, image: &[u8], is_whole: bool) -> Option<String> {
        let mut values = Vec::new();
        for pair in &self.pairs {
            values.push((&pair.child, pair.value_in(image, is_whole)?));
        }
        Some(object(values))
    }
}

impl Pair {
    /// `None` if the image does not tell it.
    fn value_in<'a>(&self, image: &'a [u8], is_whole: bool) -> Option<&'a [u8]> {
        let value = field(image, self.parent.as_bytes()).filter(|_| is_whole || self.is_in_key)?;
        // An invalid date is published as NULL, or in a key as a day of the year 0.
        let may_be_invalid = self.is_date && (value == b"null" || value.starts_with(b"\"0000"));
        (!may_be_invalid).then_some(value)
    }
}

fn is_padded(column: &Column) -> bool {
    matches!(column.kind, ColumnType::Char { .. })
}

/// Whether any of the columns reads `input`, also by way of other generated columns.
fn is_generated_from(columns: &[&Column], input: &Column, table: &TableDef) -> bool {
    let mut inputs = vec![input];
    // A generated column can read only the generated columns that come before it.
    for column in &table.columns {
        if inputs.iter().any(|input| column.may_read(&input.name)) {
            inputs.push(column);
        }
    }
    inputs[1..].iter().any(|it| columns.contains(it))
}

/// Whether another foreign key can change one of the key's columns without moving the row. That
/// could hide a moved row from the read by its new values.
fn shares_plain_column(key: &ForeignKey, child: &TableDef) -> bool {
    let row_key = child.key_ids();
    let others = child.foreign_keys.iter().filter(|it| it.name != key.name);
    others
        .filter(|other| other.acts_on_update || other.nulls_on_delete)
        .flat_map(|other| &other.columns)
        .any(|column| key.columns.contains(column) && !row_key.contains(column))
}

/// InnoDB compares stored bytes, so it also joins types whose values are published differently.
fn can_be_matched(referenced: &Column, referring: &Column) -> bool {
    use ColumnType::*;
    match (&referenced.kind, &referring.kind) {
        (Char { charset, .. } | VarChar { charset, .. }, Char { .. } | VarChar { .. }) => {
            collation::is_covered(charset)
        }
        (VarBinary { .. }, VarBinary { .. }) => true,
        (Float { .. } | Double { .. }, _) => false,
        (kind, other) => kind == other,
    }
}
