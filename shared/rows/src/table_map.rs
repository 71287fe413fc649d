//! Checks a TABLE_MAP event against a definition, and finds each column's layout.

use std::sync::Arc;

use lockstep_table::{ColumnType, LobSize};
use mysql_async::binlog::events::{OptionalMetadataField, TableMapEvent};
use mysql_async::consts::ColumnType as Code;

use crate::binlog::{BinlogDecoder, Cell, Labels};
use crate::codec::{Field, RowCodec};
use crate::error::Mismatch;

/// MariaDB's codes for a compressed BLOB and a compressed VARCHAR.
const COMPRESSED_CODES: [u8; 2] = [140, 141];

impl RowCodec {
    /// Checks the event against the definition. The decoder is good for as long as the event's bytes stay the same.
    pub fn bind(self: &Arc<Self>, map: &TableMapEvent<'_>) -> Result<BinlogDecoder, Mismatch> {
        if map.columns_count() != self.fields.len() as u64 {
            return Err(Mismatch::ColumnCount { logged: map.columns_count(), defined: self.fields.len() });
        }
        let cells = self.fields.iter().enumerate().map(|(index, field)| bind_column(map, index, field));
        let cells = cells.collect::<Result<_, _>>()?;
        // Rows can be decoded without optional metadata, so fields that a newer server adds are passed over.
        for metadata in map.iter_optional_meta().map_while(Result::ok) {
            match metadata {
                OptionalMetadataField::Signedness(flags) => {
                    check_signedness(&self.fields, &flags.iter().by_vals().collect::<Vec<_>>())?;
                }
                OptionalMetadataField::ColumnName(names) => {
                    for (field, name) in self.fields.iter().zip(names.iter_names()) {
                        if name.map_err(|_| Mismatch::Damaged)?.name_raw() != field.name.as_bytes() {
                            return Err(differs(field, "name"));
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(BinlogDecoder { codec: self.clone(), cells })
    }
}

fn differs(field: &Field, property: &'static str) -> Mismatch {
    Mismatch::Column { column: field.name.clone(), property }
}

fn bind_column(map: &TableMapEvent<'_>, index: usize, field: &Field) -> Result<Cell, Mismatch> {
    let unsupported = |storage, fix| Mismatch::Unsupported { column: field.name.clone(), storage, fix };
    let code = match map.get_raw_column_type(index) {
        Ok(code) => code.ok_or(Mismatch::Damaged)?,
        Err(unknown) if COMPRESSED_CODES.contains(&unknown.0) => {
            return Err(unsupported("a COMPRESSED column", "remove that attribute with ALTER TABLE"));
        }
        Err(_) => return Err(differs(field, "type")),
    };
    let metadata = map.get_column_metadata(index).ok_or(Mismatch::Damaged)?;
    let old = |fraction, cell| match fraction {
        0 => Ok(cell),
        _ => Err(unsupported("a fractional time of MariaDB 5.3", "rebuild the table with ALTER TABLE ... FORCE")),
    };
    match (&field.kind, code) {
        (&ColumnType::DateTime { fraction }, Code::MYSQL_TYPE_DATETIME) => old(fraction, Cell::OldDateTime),
        (&ColumnType::Timestamp { fraction }, Code::MYSQL_TYPE_TIMESTAMP) => old(fraction, Cell::OldTimestamp),
        (&ColumnType::Time { fraction }, Code::MYSQL_TYPE_TIME) => old(fraction, Cell::OldTime),
        // MariaDB's JSON is a LONGTEXT.
        (ColumnType::Json, Code::MYSQL_TYPE_BLOB) if metadata == [4] => Ok(Cell::Text { prefix: 4, padded: false }),
        _ => {
            let expected = layout(field).ok_or_else(|| differs(field, "size"))?;
            if code != expected.code {
                Err(differs(field, "type"))
            } else if metadata != expected.metadata {
                Err(differs(field, "length or precision"))
            } else {
                Ok(expected.cell)
            }
        }
    }
}

/// What a TABLE_MAP says of a column, and what its rows then hold.
struct Layout {
    code: Code,
    metadata: Vec<u8>,
    cell: Cell,
}

/// `None` for a size that no MySQL column has.
fn layout(field: &Field) -> Option<Layout> {
    use ColumnType as Type;
    let of = |code, metadata: &[u8], cell| Some(Layout { code, metadata: metadata.to_vec(), cell });
    let text_len = |chars: u32| u16::try_from(chars).ok()?.checked_mul(field.encoding.max_len().into());
    let prefix_for = |len: u16| if len > 255 { 2 } else { 1 };
    let lob = |code, prefix: u8, cell| of(code, &[prefix], cell);
    // CHAR, BINARY, ENUM and SET share a code. The real one follows, with two bits of the length folded into it.
    let fixed = |real: Code, len: u16, cell| {
        of(Code::MYSQL_TYPE_STRING, &[real as u8 ^ ((len & 0x300) >> 4) as u8, len as u8], cell)
    };
    match field.kind {
        Type::Int { width, unsigned } => {
            let len = usize::from(width.bits() / 8);
            let code = match len {
                1 => Code::MYSQL_TYPE_TINY,
                2 => Code::MYSQL_TYPE_SHORT,
                3 => Code::MYSQL_TYPE_INT24,
                4 => Code::MYSQL_TYPE_LONG,
                _ => Code::MYSQL_TYPE_LONGLONG,
            };
            of(code, &[], if unsigned { Cell::Unsigned { len } } else { Cell::Signed { len } })
        }
        Type::Decimal { precision, scale, .. } => {
            of(Code::MYSQL_TYPE_NEWDECIMAL, &[precision, scale], Cell::Decimal { precision, scale })
        }
        Type::Float { .. } => of(Code::MYSQL_TYPE_FLOAT, &[4], Cell::Float),
        Type::Double { .. } => of(Code::MYSQL_TYPE_DOUBLE, &[8], Cell::Double),
        Type::Bit { bits: 65.. } => None,
        Type::Bit { bits } => {
            of(Code::MYSQL_TYPE_BIT, &[bits % 8, bits / 8], Cell::Bit { len: bits.div_ceil(8).into() })
        }
        Type::Year => of(Code::MYSQL_TYPE_YEAR, &[], Cell::Year),
        Type::Date => of(Code::MYSQL_TYPE_DATE, &[], Cell::Date),
        Type::Time { fraction } => of(Code::MYSQL_TYPE_TIME2, &[fraction], Cell::Time { fraction }),
        Type::DateTime { fraction } => of(Code::MYSQL_TYPE_DATETIME2, &[fraction], Cell::DateTime { fraction }),
        Type::Timestamp { fraction } => of(Code::MYSQL_TYPE_TIMESTAMP2, &[fraction], Cell::Timestamp { fraction }),
        Type::Char { chars, .. } => {
            let len = text_len(chars)?;
            fixed(Code::MYSQL_TYPE_STRING, len, Cell::Text { prefix: prefix_for(len), padded: true })
        }
        Type::VarChar { chars, .. } => {
            let len = text_len(chars)?;
            of(Code::MYSQL_TYPE_VARCHAR, &len.to_le_bytes(), Cell::Text { prefix: prefix_for(len), padded: false })
        }
        Type::Binary { bytes } => {
            let len = u8::try_from(bytes).ok()?;
            fixed(Code::MYSQL_TYPE_STRING, len.into(), Cell::Binary { len })
        }
        Type::VarBinary { bytes } => {
            let len = u16::try_from(bytes).ok()?;
            of(Code::MYSQL_TYPE_VARCHAR, &len.to_le_bytes(), Cell::Bytes { prefix: prefix_for(len) })
        }
        Type::Text { size, .. } => {
            lob(Code::MYSQL_TYPE_BLOB, lob_prefix(size), Cell::Text { prefix: lob_prefix(size).into(), padded: false })
        }
        Type::Blob { size } => {
            lob(Code::MYSQL_TYPE_BLOB, lob_prefix(size), Cell::Bytes { prefix: lob_prefix(size).into() })
        }
        Type::Enum(ref members) => {
            let len = if members.labels.len() > 255 { 2 } else { 1 };
            fixed(Code::MYSQL_TYPE_ENUM, len, Cell::Enum { len: len.into(), labels: Labels::new(members) })
        }
        Type::Set(ref members) => {
            let len = match members.labels.len().div_ceil(8) {
                len @ 1..=4 => len as u16,
                _ => 8,
            };
            fixed(Code::MYSQL_TYPE_SET, len, Cell::Set { len: len.into(), labels: Labels::new(members) })
        }
        Type::Json => lob(Code::MYSQL_TYPE_JSON, 4, Cell::Json),
        Type::Geometry { .. } => lob(Code::MYSQL_TYPE_GEOMETRY, 4, Cell::Bytes { prefix: 4 }),
        Type::Vector { .. } => lob(Code::MYSQL_TYPE_VECTOR, 4, Cell::Bytes { prefix: 4 }),
    }
}

fn lob_prefix(size: LobSize) -> u8 {
    match size {
        LobSize::Tiny => 1,
        LobSize::Plain => 2,
        LobSize::Medium => 3,
        LobSize::Long => 4,
    }
}

/// Each numeric column has a flag. Servers disagree on whether YEAR is one, so either reading will do.
fn check_signedness(fields: &[Field], flags: &[bool]) -> Result<(), Mismatch> {
    let first_difference = |year_has_flag: bool| {
        let defined = fields.iter().filter_map(|field| match field.kind {
            ColumnType::Int { unsigned, .. }
            | ColumnType::Decimal { unsigned, .. }
            | ColumnType::Float { unsigned, .. }
            | ColumnType::Double { unsigned, .. } => Some((field, unsigned)),
            ColumnType::Year if year_has_flag => Some((field, true)),
            _ => None,
        });
        defined.zip(flags).find_map(|((field, unsigned), &logged)| (unsigned != logged).then_some(field))
    };
    match (first_difference(true), first_difference(false)) {
        (Some(field), Some(_)) => Err(differs(field, "signedness")),
        _ => Ok(()),
    }
}
