//! The shape that a MySQL table has in Doris.

use lockstep_config::Zone;
use lockstep_doris::{DorisType, LiveColumn, names};
use lockstep_table::{Column, ColumnId, ColumnType, TableDef, TableName};
use lockstep_wire::{SEQUENCE_COLUMN, Target, TargetColumn};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// In Doris's order, without the sequence column.
    pub columns: Vec<LayoutColumn>,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayoutColumn {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: DorisType,
    pub key: bool,
    pub encoding: Encoding,
    /// As SQL. It gave old rows their value, and every MODIFY must repeat it.
    pub default: Option<String>,
    pub comment: String,
}

/// What the Doris type does not tell about the stored values. ALTER cannot change it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Plain,
    /// A number kept as text, with this many decimals.
    Decimals(u8),
    /// `None` is UTC.
    Timestamp(Option<Zone>),
}

fn timestamp_encoding(key: bool, zone: &Zone) -> Encoding {
    // Two instants in a repeated hour would become one key.
    Encoding::Timestamp(Some(zone.clone()).filter(|zone| !zone.is_utc() && (!key || zone.is_fixed())))
}

impl LayoutColumn {
    fn of(column: &Column, key: bool, zone: &Zone) -> Self {
        let kind = DorisType::of(&column.kind, key);
        let encoding = match (&column.kind, kind) {
            (ColumnType::Timestamp { .. }, _) => timestamp_encoding(key, zone),
            (ColumnType::Decimal { scale, .. }, DorisType::Varchar { .. }) => Encoding::Decimals(*scale),
            (ColumnType::Float { .. }, DorisType::Varchar { .. }) => Encoding::Decimals(u8::MAX),
            _ => Encoding::Plain,
        };
        let (name, comment) = (names::column(&column.name), column.comment.clone());
        Self { id: column.id, name, kind, key, encoding, default: None, comment }
    }

    pub fn zone(&self) -> Option<&Zone> {
        if let Encoding::Timestamp(zone) = &self.encoding { zone.as_ref() } else { None }
    }
}

impl Layout {
    pub fn of(definition: &TableDef, zone: &Zone) -> Self {
        let key = definition.key();
        let values = definition.columns.iter().filter(|column| key.iter().all(|part| part.id != column.id));
        let columns = key.iter().map(|column| LayoutColumn::of(column, true, zone));
        Self {
            columns: columns.chain(values.map(|column| LayoutColumn::of(column, false, zone))).collect(),
            comment: definition.comment.clone(),
        }
    }

    pub fn column(&self, id: ColumnId) -> Option<&LayoutColumn> {
        self.columns.iter().find(|column| column.id == id)
    }

    pub fn named(&self, name: &str) -> Option<&LayoutColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn key(&self) -> impl Iterator<Item = &LayoutColumn> {
        self.columns.iter().take_while(|column| column.key)
    }

    pub fn is_keyless(&self) -> bool {
        self.key().next().is_none()
    }

    /// One item for each Doris column, with `sequence` in the sequence column's place.
    pub fn with_sequence<T>(&self, columns: impl Iterator<Item = T>, sequence: T) -> Vec<T> {
        let mut all: Vec<_> = columns.collect();
        all.insert(if self.is_keyless() { 0 } else { all.len() }, sequence);
        all
    }

    pub fn names(&self) -> Vec<String> {
        self.with_sequence(self.columns.iter().map(|column| column.name.clone()), SEQUENCE_COLUMN.into())
    }

    pub fn has_names_of(&self, live: &[LiveColumn]) -> bool {
        self.names().iter().eq(live.iter().map(|column| &column.name))
    }

    pub fn is_described_by(&self, live: &[LiveColumn]) -> bool {
        let kinds = self.with_sequence(self.columns.iter().map(|column| column.kind), DorisType::Integer { bits: 64 });
        self.has_names_of(live)
            && kinds.iter().zip(live).all(|(kind, column)| kind.is_described_as(&column.described_type))
    }

    /// Whether rows for `other` can be loaded into a table of this layout.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&LayoutColumn, &LayoutColumn)| {
            (&a.name, a.kind, a.key, &a.encoding) == (&b.name, b.kind, b.key, &b.encoding)
        };
        self.columns.len() == other.columns.len() && self.columns.iter().zip(&other.columns).all(same)
    }

    pub fn is_in_zone(&self, zone: &Zone) -> bool {
        let mut timestamps = self.columns.iter().filter(|column| matches!(column.encoding, Encoding::Timestamp(_)));
        timestamps.all(|column| column.encoding == timestamp_encoding(column.key, zone))
    }

    /// `None` unless the layout has each of the definition's columns.
    pub fn target(&self, name: &TableName, definition: &TableDef) -> Option<Target> {
        let column = |source: &Column| {
            let column = self.column(source.id)?;
            let zone = column.zone().cloned().map(String::from);
            Some(TargetColumn { source: source.name.clone(), name: column.name.clone(), key: column.key, zone })
        };
        Some(Target { name: name.clone(), columns: definition.columns.iter().map(column).collect::<Option<_>>()? })
    }
}
