//! What both paths share: a table's columns, and the objects around their values.

use lockstep_table::{Column, ColumnType, Mask, TableDef};

use crate::charset::{Charsets, Encoding};
use crate::error::{Fault, RowError};
use crate::session::{self, Zoned};
use crate::string::{Padded, escaped};
use crate::temporal::DateRole;
use crate::{bounds, labels, snapshot};

/// MariaDB's limit. MySQL's is 16.
const MAX_KEY_PARTS: usize = 32;

/// Encodes the rows of one version of one table.
pub struct RowCodec {
    pub(crate) fields: Vec<Field>,
    /// Indexes into `fields`, in key order.
    pub(crate) key: Vec<usize>,
    pub(crate) hashed_keys: usize,
    /// What follows a whole double in the server's JSON text.
    pub(crate) whole_suffix: &'static [u8],
    /// The table is read in the server's default zone.
    pub(crate) is_zoned: bool,
    index_hint: String,
    select_list: String,
    bound_select_list: String,
}

pub(crate) struct Field {
    pub name: String,
    pub kind: ColumnType,
    pub encoding: Encoding,
    /// `,"name":`
    prefix: Padded,
    key_part: Option<usize>,
    /// In a key, only `table.key` allows that.
    is_nullable: bool,
    pub date_role: DateRole,
    /// It is a TIMESTAMP that a snapshot reads as microseconds since the epoch.
    pub is_read_as_instant: bool,
    hides_zero_sign: bool,
    /// Its value is neither published nor filtered by, so a snapshot need not read it.
    pub is_excluded: bool,
}

impl Field {
    pub(crate) fn in_key(&self) -> bool {
        self.key_part.is_some()
    }

    pub(crate) fn ambiguous_labels(&self) -> Vec<usize> {
        if self.in_key() {
            labels::ambiguous(&self.kind)
        } else {
            Vec::new()
        }
    }

    pub(crate) fn has_one_zero(&self) -> bool {
        self.hides_zero_sign || self.in_key()
    }

    #[inline]
    pub(crate) fn write_null(&self, out: &mut Vec<u8>) -> Result<(), Fault> {
        if self.in_key() {
            return Err(if self.is_nullable {
                Fault::NullInChosenKey
            } else {
                Fault::NullKey
            });
        }
        out.extend_from_slice(b"null");
        Ok(())
    }
}

impl RowCodec {
    pub fn new(def: &TableDef, charsets: &Charsets) -> Result<Self, RowError> {
        let zoned = Zoned::of(def);
        let is_excluded = |it: &Column| def.mask_of(it.id) == Some(Mask::Excluded);
        let mut fields = Vec::new();
        for column in &def.columns {
            fields.push(Field {
                name: column.name.clone(),
                kind: column.kind.clone(),
                encoding: Encoding::of_column(&column.kind, charsets)
                    .map_err(|fault| fault.in_column(&column.name))?,
                prefix: Padded::new([b",\"", escaped(&column.name).as_slice(), b"\":"].concat()),
                key_part: None,
                is_nullable: column.nullable,
                date_role: if def.is_watched_date(column) {
                    DateRole::Partition
                } else {
                    DateRole::Value
                },
                is_read_as_instant: zoned.is_some()
                    && matches!(column.kind, ColumnType::Timestamp { .. }),
                hides_zero_sign: false,
                is_excluded: is_excluded(column) && !def.shape.reads(column),
            });
        }
        let is_needed =
            |column: &&Column| def.key().contains(column) || def.columns.iter().all(is_excluded);
        if let Some(column) = def
            .columns
            .iter()
            .filter(|column| def.mask_of(column.id).is_some())
            .find(is_needed)
        {
            return Err(Fault::MaskedColumn.in_column(&column.name));
        }
        if fields.is_empty() {
            return Err(RowError::Malformed {
                column: String::new(),
                cause: "the definition has no columns",
            });
        }
        let mut key = Vec::new();
        for part in def.key() {
            if key.len() == MAX_KEY_PARTS {
                return Err(Fault::TooManyKeyParts.in_column(&part.name));
            }
            if let Some(index) = def
                .columns
                .iter()
                .position(|column| std::ptr::eq(column, part))
            {
                fields[index].key_part = Some(key.len());
                fields[index].date_role = if def.is_text_date(part) {
                    DateRole::TextKey
                } else {
                    DateRole::Key
                };
                key.push(index);
            }
        }
        let select_list = fields
            .iter()
            .map(snapshot::select_item)
            .collect::<Vec<_>>()
            .join(", ");
        let bound_select_list = key
            .iter()
            .map(|&at| bounds::select_item(&fields[at]))
            .collect::<Vec<_>>()
            .join(", ");
        Ok(Self {
            fields,
            key,
            hashed_keys: def.hashed_keys,
            whole_suffix: b".0",
            is_zoned: zoned.is_some(),
            index_hint: session::index_hint(def, zoned),
            select_list,
            bound_select_list,
        })
    }

    /// Before 8, MySQL prints the JSON double 1.0 as 1. MariaDB logs a negative zero, but shows it
    /// without its sign.
    pub fn for_server(mut self, is_mariadb: bool, major: u32) -> Self {
        for field in &mut self.fields {
            field.hides_zero_sign = is_mariadb;
        }
        Self {
            whole_suffix: if major < 8 { b"" } else { self.whole_suffix },
            ..self
        }
    }

    /// For `SELECT <list> FROM t`, whose rows go to [`crate::snapshot_row`].
    pub fn select_list(&self) -> &str {
        &self.select_list
    }

    /// For `SELECT <list> FROM t ORDER BY <key>`, whose rows go to [`crate::bound_literals`]. Empty
    /// without a key.
    pub fn bound_select_list(&self) -> &str {
        &self.bound_select_list
    }

    /// Follows the table's name in each SELECT.
    pub fn index_hint(&self) -> &str {
        &self.index_hint
    }

    /// Appends the row to `out` and its key to `key`, or nothing on an error.
    /// Key values are copied from the row, so the two cannot differ.
    #[inline]
    pub(crate) fn write_row(
        &self,
        out: &mut Vec<u8>,
        key: &mut Vec<u8>,
        mut write_value: impl FnMut(usize, &Field, &mut Vec<u8>) -> Result<(), Fault>,
    ) -> Result<(), RowError> {
        let row_start = out.len();
        let mut key_spans = [(0, 0); MAX_KEY_PARTS];
        for (index, field) in self.fields.iter().enumerate() {
            let start = out.len();
            field.prefix.append_to(out);
            if let Err(fault) = write_value(index, field, out) {
                out.truncate(row_start);
                return Err(fault.in_column(&field.name));
            }
            if let Some(part) = field.key_part {
                key_spans[part] = (start, out.len());
            }
        }
        if !self.key.is_empty() {
            let key_start = key.len();
            for &(start, end) in &key_spans[..self.key.len()] {
                key.extend_from_slice(&out[start..end]);
            }
            close_object(key, key_start);
        }
        close_object(out, row_start);
        Ok(())
    }
}

/// Turns `,"a":1,"b":2` into `{"a":1,"b":2}`.
#[inline]
fn close_object(out: &mut Vec<u8>, start: usize) {
    out[start] = b'{';
    out.push(b'}');
}
