//! The shape that a MySQL table has in Doris.

use lockstep_config::{Policy, Storage, Unit, Zone};
use lockstep_doris::names::{self, same_column};
use lockstep_doris::{DorisType, LiveColumn, NO_DATE, StoredColumn};
use lockstep_table::{Column, ColumnId, ColumnType, Mask, TableDef};
use lockstep_wire::{DELETED_COLUMN, ORIGIN_COLUMN, SEQUENCE_COLUMN};

use super::text_dates::make_text;

/// The ids of Lockstep's own columns.
const ORIGIN: ColumnId = ColumnId(u32::MAX);
const DELETED: ColumnId = ColumnId(u32::MAX - 1);
pub(crate) const PARTITION: ColumnId = ColumnId(u32::MAX - 2);
/// Two names of 64 characters.
const ORIGIN_BYTES: u64 = 520;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The columns in Doris's order, without the sequence column.
    pub columns: Vec<LayoutColumn>,
    pub comment: String,
    pub storage: Storage,
    pub partition: Option<Partition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    pub column: ColumnId,
    /// Doris needs the column in the key, and MySQL does not have it there.
    pub extends_key: bool,
    /// Absent if the partitions are those of an adopted table.
    pub unit: Option<Unit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LayoutColumn {
    pub id: ColumnId,
    pub name: String,
    pub kind: DorisType,
    pub key: bool,
    pub encoding: Encoding,
    /// The default, as SQL. It gave old rows their value, and every MODIFY must repeat it.
    pub default: Option<String>,
    pub comment: String,
}

/// What the Doris type does not tell about the stored values. ALTER cannot change it.
#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    Plain,
    /// A number kept as text, with this many decimals.
    Decimals(u8),
    /// `None` is UTC.
    Timestamp(Option<Zone>),
    Masked(Mask),
    /// A key's date as MySQL prints it, with the type that it would have if no date in it were
    /// invalid.
    DateText(DorisType),
}

fn timestamp_encoding(key: bool, zone: &Zone) -> Encoding {
    // Two instants in a repeated hour would become one key.
    Encoding::Timestamp(
        Some(zone.clone()).filter(|zone| !zone.is_utc() && (!key || zone.is_fixed())),
    )
}

impl LayoutColumn {
    /// `identifies` tells whether it is in MySQL's key.
    fn of(
        definition: &TableDef,
        column: &Column,
        name: String,
        key: bool,
        identifies: bool,
        zone: &Zone,
    ) -> Self {
        let kind = DorisType::of(&column.kind, key);
        let encoding = match (&column.kind, kind) {
            _ if let Some(mask) = definition.mask_of(column.id) => Encoding::Masked(mask),
            (ColumnType::Timestamp { .. }, _) => timestamp_encoding(identifies, zone),
            (ColumnType::Decimal { scale, .. }, DorisType::Varchar { .. }) => {
                Encoding::Decimals(*scale)
            }
            (ColumnType::Float { .. }, DorisType::Varchar { .. }) => Encoding::Decimals(u8::MAX),
            _ => Encoding::Plain,
        };
        Self {
            id: column.id,
            name,
            kind,
            key,
            encoding,
            default: None,
            comment: column.comment.clone(),
        }
    }

    /// The default lets other programs load the table.
    fn own(id: ColumnId, name: &str, kind: DorisType, key: bool, default: &str) -> Self {
        let (name, default) = (name.into(), Some(default.into()));
        Self {
            id,
            name,
            kind,
            key,
            encoding: Encoding::Plain,
            default,
            comment: String::new(),
        }
    }

    /// MySQL has no such column.
    pub fn is_own(&self) -> bool {
        self.id >= PARTITION
    }

    pub fn is_text_date(&self) -> bool {
        matches!(self.encoding, Encoding::DateText(_))
    }

    pub fn zone(&self) -> Option<&Zone> {
        if let Encoding::Timestamp(zone) = &self.encoding {
            zone.as_ref()
        } else {
            None
        }
    }
}

/// The column by which the table is partitioned, and by what unit.
fn partition_column<'a>(
    definition: &'a TableDef,
    policy: &Policy,
    adopted: Option<&str>,
) -> Result<Option<(&'a Column, Option<Unit>)>, String> {
    let is_temporal = |column: &&Column| DorisType::of(&column.kind, true).is_temporal();
    let Some((name, unit)) = &policy.partition else {
        // Only a date has a value that can stand for NULL.
        let column = adopted
            .and_then(|name| definition.named(name))
            .filter(|it| is_temporal(it) || !it.nullable);
        return Ok(column.map(|column| (column, None)));
    };
    match definition.named(name).filter(is_temporal) {
        Some(column) => Ok(Some((column, Some(*unit)))),
        None => Err(format!(
            "it has no DATE, DATETIME or TIMESTAMP column {name:?}; correct table.partition_by"
        )),
    }
}

impl Layout {
    /// `adopted` is the partition column of a table that was adopted. An error says what to change
    /// in the settings.
    pub fn of(
        definition: &TableDef,
        zone: &Zone,
        policy: &Policy,
        adopted: Option<&str>,
    ) -> Result<Self, String> {
        let (key, partition) = (
            definition.key(),
            partition_column(definition, policy, adopted)?,
        );
        let extension = partition
            .map(|(column, _)| column)
            .filter(|column| !key.contains(column));
        let values = definition
            .columns
            .iter()
            .filter(|column| !key.contains(column) && Some(*column) != extension);
        let names = names::columns(definition);
        let of = |column: &Column, key, identifies| {
            LayoutColumn::of(
                definition,
                column,
                names[&column.id].clone(),
                key,
                identifies,
                zone,
            )
        };

        let mut columns: Vec<_> = key.iter().map(|column| of(column, true, true)).collect();
        columns.extend(extension.map(|column| of(column, true, false)));
        // Without a key, rows are told apart by their sequences, which no two shards share.
        let origin = DorisType::Varchar {
            bytes: ORIGIN_BYTES,
        };
        if policy.merges {
            columns.push(LayoutColumn::own(
                ORIGIN,
                ORIGIN_COLUMN,
                origin,
                !key.is_empty(),
                "''",
            ));
        }
        columns.extend(values.map(|column| of(column, false, false)));
        let flag = DorisType::Integer { bits: 8 };
        if policy.soft_delete {
            columns.push(LayoutColumn::own(
                DELETED,
                DELETED_COLUMN,
                flag,
                false,
                "'0'",
            ));
        }
        if policy.soft_delete && key.is_empty() {
            return Err("it has no key, which soft deletes need; add a primary key, or unset table.soft_delete".into());
        }
        let mut layout = Self {
            columns,
            comment: definition.comment.clone(),
            storage: policy.storage.clone(),
            partition: partition.map(|(column, unit)| Partition {
                column: column.id,
                extends_key: extension.is_some(),
                unit,
            }),
        };
        for &id in &definition.text_dates {
            make_text(&mut layout, id);
        }
        Ok(layout)
    }

    pub fn column(&self, id: ColumnId) -> Option<&LayoutColumn> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// How it holds the definition's columns, in their order. `None` if it lacks one.
    pub fn stored_columns(&self, definition: &TableDef) -> Option<Vec<StoredColumn>> {
        let mut stored = Vec::new();
        for source in &definition.columns {
            let column = self.column(source.id)?;
            stored.push(StoredColumn {
                source: source.clone(),
                name: column.name.clone(),
                kind: column.kind,
                zone: column.zone().cloned(),
                null: (self.moves_row(column) && column.kind.is_temporal()).then_some(NO_DATE),
                becomes_text: column.is_text_date() && !definition.is_text_date(source),
                is_rounded: true,
            });
        }
        Some(stored)
    }

    /// Adds another table's column as a value, under an id that no column here has.
    pub fn push_foreign(&mut self, column: &LayoutColumn) {
        let is_computed = column.id.is_computed();
        let is_alike = |it: &&LayoutColumn| !it.is_own() && it.id.is_computed() == is_computed;
        let last = self.columns.iter().filter(is_alike).map(|it| it.id.0).max();
        let first = if is_computed {
            ColumnId::computed(0)
        } else {
            ColumnId(0)
        };
        let id = last.map_or(first, |id| ColumnId(id + 1));
        self.columns.push(LayoutColumn {
            id,
            key: false,
            ..column.clone()
        });
    }

    pub fn named(&self, name: &str) -> Option<&LayoutColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The column that Doris takes for one of this name.
    pub fn like(&self, name: &str) -> Option<&LayoutColumn> {
        self.columns
            .iter()
            .find(|column| same_column(&column.name, name))
    }

    pub fn key(&self) -> impl Iterator<Item = &LayoutColumn> {
        self.columns.iter().take_while(|column| column.key)
    }

    /// Whether the column is in Doris's key only for the partitions' sake.
    pub fn moves_row(&self, column: &LayoutColumn) -> bool {
        self.partition
            .is_some_and(|partition| partition.extends_key && partition.column == column.id)
    }

    /// The columns that tell rows apart.
    pub fn identity(&self) -> impl Iterator<Item = &LayoutColumn> {
        self.key()
            .filter(|column| !self.moves_row(column) && column.id != PARTITION)
    }

    /// Whether the same columns tell rows apart in both.
    pub fn has_identity_of(&self, other: &Self) -> bool {
        (self.identity().map(|it| it.id)).eq(other.identity().map(|it| it.id))
    }

    pub fn has_text_dates(&self) -> bool {
        self.key().any(LayoutColumn::is_text_date)
    }

    /// The text column whose date chooses each row's partition, if there is one.
    pub fn partitioned_text(&self) -> Option<&LayoutColumn> {
        self.column(PARTITION)
            .and(self.column(self.partition?.column))
    }

    pub fn is_keyless(&self) -> bool {
        self.identity().next().is_none()
    }

    pub fn is_shared(&self) -> bool {
        self.column(ORIGIN).is_some()
    }

    pub fn has_soft_deletes(&self) -> bool {
        self.column(DELETED).is_some()
    }

    /// Whether a changed row cannot be loaded without what it held before.
    pub fn needs_old_values(&self) -> bool {
        self.has_soft_deletes() || self.can_hold_key_twice()
    }

    /// Whether two partitions can each have a row under one of MySQL's keys.
    pub fn can_hold_key_twice(&self) -> bool {
        self.key().any(|column| self.moves_row(column)) && !self.is_keyless()
    }

    pub fn partitioning(&self) -> Option<(&str, Option<Unit>)> {
        self.partition.and_then(|partition| {
            Some((self.column(partition.column)?.name.as_str(), partition.unit))
        })
    }

    /// The span of the partitions that the settings ask for. An hour of a DATE would be empty, so
    /// that gets days.
    pub fn partition_unit(&self) -> Option<Unit> {
        let partition = self.partition?;
        let is_date = self
            .column(PARTITION)
            .or(self.column(partition.column))?
            .kind
            == DorisType::Date;
        partition.unit.map(|unit| {
            if is_date && unit == Unit::Hour {
                Unit::Day
            } else {
                unit
            }
        })
    }

    /// One item for each Doris column, with `sequence` in the sequence column's place.
    pub fn with_sequence<T>(&self, columns: impl Iterator<Item = T>, sequence: T) -> Vec<T> {
        let mut all: Vec<_> = columns.collect();
        all.insert(if self.is_keyless() { 0 } else { all.len() }, sequence);
        all
    }

    pub fn names(&self) -> Vec<String> {
        self.with_sequence(
            self.columns.iter().map(|column| column.name.clone()),
            SEQUENCE_COLUMN.into(),
        )
    }

    pub fn has_names_of(&self, live: &[LiveColumn]) -> bool {
        self.names()
            .iter()
            .eq(live.iter().map(|column| &column.name))
    }

    /// A table that shards share may have more columns, and wider ones.
    pub fn is_described_by(&self, live: &[LiveColumn]) -> bool {
        if self.is_shared() {
            let holds = |column: &LayoutColumn| {
                let found = live
                    .iter()
                    .find(|found| same_column(&found.name, &column.name));
                let kind = found.and_then(|found| DorisType::described(&found.described_type));
                kind.is_some_and(|kind| column.kind.widens_to(kind))
            };
            return self.columns.iter().all(holds);
        }
        let kinds = self.with_sequence(
            self.columns.iter().map(|column| column.kind),
            DorisType::Integer { bits: 64 },
        );
        self.has_names_of(live)
            && kinds
                .iter()
                .zip(live)
                .all(|(kind, column)| kind.is_described_as(&column.described_type))
    }

    /// Whether the two agree on all that no ALTER of ours changes, but for the key.
    pub fn has_settings_of(&self, other: &Self) -> bool {
        (
            &self.storage,
            self.partitioning(),
            self.has_soft_deletes(),
            self.is_keyless(),
        ) == (
            &other.storage,
            other.partitioning(),
            other.has_soft_deletes(),
            other.is_keyless(),
        )
    }

    /// Whether a table of this layout can stand for one of `other`.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&LayoutColumn, &LayoutColumn)| {
            (&a.name, a.kind, a.key, &a.encoding) == (&b.name, b.kind, b.key, &b.encoding)
        };
        self.has_settings_of(other)
            && self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(same)
    }

    /// The setting that has changed since the layout was made, if any.
    pub fn outdated_by(&self, zone: &Zone, policy: &Policy) -> Option<&'static str> {
        let is_in_other_zone = |column: &LayoutColumn| {
            matches!(column.encoding, Encoding::Timestamp(_))
                && column.encoding
                    != timestamp_encoding(column.key && !self.moves_row(column), zone)
        };
        let made = self
            .partitioning()
            .and_then(|(name, unit)| Some((name, unit?)));
        let has_partitions = match (made, &policy.partition) {
            (Some((made, made_unit)), Some((name, unit))) => {
                made_unit == *unit
                    && (same_column(made, &names::column(name)) || made == names::twin_column(name))
            }
            (made, wanted) => made.is_none() && wanted.is_none(),
        };
        if self.columns.iter().any(is_in_other_zone) {
            Some("doris.time_zone changed")
        } else if self.is_shared() != policy.merges {
            Some("table.merge_into changed")
        } else if self.has_soft_deletes() != policy.soft_delete {
            Some("table.soft_delete changed")
        } else if !has_partitions {
            Some("its partitions changed")
        } else if self.storage != policy.storage {
            Some("its buckets, properties or indexes changed")
        } else {
            None
        }
    }
}

/// The layout of a table with these columns and keys.
#[cfg(test)]
pub fn for_test(columns: &str, policy: &Policy) -> Layout {
    let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
    let definition =
        lockstep_ddl::definition(&create, &lockstep_table::TableName::new("d", "t"), false)
            .unwrap();
    Layout::of(&definition, &Zone::default(), policy, None).unwrap()
}
