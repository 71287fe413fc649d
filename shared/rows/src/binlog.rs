//! Row images from the binlog.

use std::ops::Range;
use std::sync::Arc;

use lockstep_table::Packed;

use crate::codec::{Field, RowCodec};
use crate::cursor::{big_endian, little_endian, prefixed, signed_little_endian, take};
use crate::error::{Fault, RowError};
use crate::labels::Labels;
use crate::number::{write_float, write_integer, write_single};
use crate::string::write_quoted_base64;
use crate::temporal::{DateTime, Shape, Time};
use crate::{decimal, inflate, jsonb};

/// The length of a hidden column: the hash behind one of MariaDB's unique keys, or a row id.
pub(crate) const HASH_LEN: usize = 8;

/// Decodes the rows that follow one TABLE_MAP event.
pub struct BinlogDecoder {
    pub(crate) codec: Arc<RowCodec>,
    /// One for each field, and then one for each hidden column.
    pub(crate) cells: Vec<Cell>,
}

/// What is known of each value of an update's first image.
#[derive(Default)]
pub struct Spans(Vec<Span>);

/// Where the value lies in the binlog, and in the text. Both are empty for NULL.
#[derive(Clone, Default)]
struct Span {
    stored: Range<usize>,
    text: Range<usize>,
    is_replaced: bool,
}

impl Spans {
    /// Whether the latest update stored another value in the column, other than NULL. Its text may
    /// be the same, as for two invalid dates.
    pub fn is_replaced(&self, place: usize) -> bool {
        self.0.get(place).is_some_and(|span| span.is_replaced)
    }
}

impl BinlogDecoder {
    /// Consumes one full row image from the front of `data`. Appends `{"column":value,...}` to
    /// `out`, and the key's columns in the same form to `key`, if the table has a key. An error
    /// leaves all three as they were.
    pub fn row(
        &self,
        data: &mut &[u8],
        out: &mut Vec<u8>,
        key: &mut Vec<u8>,
    ) -> Result<(), RowError> {
        self.image(data, out, key, |index, field, out, rest| {
            self.cells[index].write(out, field, rest)
        })
    }

    /// Does as `row` for an update's two images. A value that stays as it was is decoded once.
    pub fn update(
        &self,
        data: &mut &[u8],
        [before, after]: [&mut Vec<u8>; 2],
        [before_key, after_key]: [&mut Vec<u8>; 2],
        Spans(spans): &mut Spans,
    ) -> Result<(), RowError> {
        let whole = *data;
        spans.clear();
        spans.resize(self.codec.fields.len(), Default::default());
        self.image(data, before, before_key, |index, field, out, rest| {
            let starts = (whole.len() - rest.len(), out.len());
            self.cells[index].write(out, field, rest)?;
            spans[index].stored = starts.0..whole.len() - rest.len();
            spans[index].text = starts.1..out.len();
            Ok(())
        })?;
        self.image(data, after, after_key, |index, field, out, rest| {
            let Span { stored, text, .. } = spans[index].clone();
            // Each stored value tells its own length, so one that starts the same is the same.
            match rest
                .strip_prefix(&whole[stored])
                .filter(|_| !text.is_empty())
            {
                Some(remainder) => *rest = remainder,
                None => {
                    spans[index].is_replaced = true;
                    return self.cells[index].write(out, field, rest);
                }
            }
            out.extend_from_slice(&before[text]);
            Ok(())
        })
    }

    #[inline]
    fn image(
        &self,
        data: &mut &[u8],
        out: &mut Vec<u8>,
        key: &mut Vec<u8>,
        mut write_value: impl FnMut(usize, &Field, &mut Vec<u8>, &mut &[u8]) -> Result<(), Fault>,
    ) -> Result<(), RowError> {
        let mut rest = *data;
        let nulls = take(&mut rest, self.cells.len().div_ceil(8));
        let has_value =
            |index: usize| nulls.map(|nulls| (nulls[index / 8] >> (index % 8)) & 1 == 0);
        let shown = self.codec.fields.len();
        self.codec.write_row(out, key, |index, field, out| {
            if has_value(index)? {
                write_value(index, field, out, &mut rest)
            } else {
                field.write_null(out)
            }?;
            if index + 1 == shown {
                for hidden in shown..self.cells.len() {
                    take(&mut rest, if has_value(hidden)? { HASH_LEN } else { 0 })?;
                }
            }
            Ok(())
        })?;
        *data = rest;
        Ok(())
    }
}

/// How a column is laid out in a row image. `len` counts the value's bytes, `prefix` those of its
/// length.
pub(crate) enum Cell {
    Signed { len: usize },
    Unsigned { len: usize },
    Bit { len: usize },
    Year,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    DateTime { fraction: u8 },
    Timestamp { fraction: u8 },
    Time { fraction: u8 },
    OldDateTime,
    OldTimestamp,
    OldTime,
    Text { prefix: usize, padded: bool },
    Bytes { prefix: usize },
    Binary { len: u8 },
    Enum { len: usize, labels: Labels },
    Set { len: usize, labels: Labels },
    Json { whole_suffix: &'static [u8] },
    Packed(Packed),
    Compressed { prefix: usize, is_text: bool },
}

impl Cell {
    #[inline]
    pub(crate) fn write(
        &self,
        out: &mut Vec<u8>,
        field: &Field,
        data: &mut &[u8],
    ) -> Result<(), Fault> {
        let in_key = field.in_key();
        let date_time = |value: DateTime, out: &mut _, fraction| {
            value.write_json(out, Shape::DateTime { fraction }, field.date_role)
        };
        match *self {
            Self::Signed { len } => write_integer(out, signed_little_endian(data, len)?),
            Self::Unsigned { len } => write_integer(out, little_endian(data, len)?),
            Self::Bit { len } => write_integer(out, big_endian(data, len)?),
            Self::Year => match little_endian(data, 1)? {
                0 => out.push(b'0'),
                since_1900 => write_integer(out, 1900 + since_1900),
            },
            Self::Float => write_single(
                out,
                f32::from_bits(little_endian(data, 4)? as u32),
                field.has_one_zero(),
                field.in_key(),
            )?,
            Self::Double => write_float(
                out,
                f64::from_bits(little_endian(data, 8)?),
                field.has_one_zero(),
            )?,
            Self::Decimal { precision, scale } => {
                out.push(b'"');
                decimal::write_packed(out, data, precision, scale)?;
                out.push(b'"');
            }
            Self::Date => {
                DateTime::read_date(data)?.write_json(out, Shape::Date, field.date_role)?
            }
            Self::DateTime { fraction } => {
                date_time(DateTime::read(data, fraction)?, out, fraction)?
            }
            Self::Timestamp { fraction } => {
                date_time(DateTime::read_timestamp(data, fraction)?, out, fraction)?
            }
            Self::Time { fraction } => Time::read(data, fraction)?.write_json(out, fraction)?,
            Self::OldDateTime => date_time(DateTime::read_old(data)?, out, 0)?,
            Self::OldTimestamp => date_time(DateTime::read_old_timestamp(data)?, out, 0)?,
            Self::OldTime => Time::read_old(data)?.write_json(out, 0)?,
            Self::Text { prefix, padded } => {
                field
                    .encoding
                    .write_json(out, prefixed(data, prefix)?, padded, in_key)?
            }
            Self::Bytes { prefix } => write_quoted_base64(out, prefixed(data, prefix)?),
            Self::Binary { len } => write_zero_padded(out, prefixed(data, 1)?, len)?,
            Self::Enum { len, ref labels } => labels.write_enum(out, little_endian(data, len)?)?,
            Self::Set { len, ref labels } => labels.write_set(out, little_endian(data, len)?)?,
            Self::Json { whole_suffix } => {
                jsonb::write_json(out, prefixed(data, 4)?, whole_suffix)?
            }
            Self::Packed(format) => {
                let (bytes, mut bits) = (prefixed(data, 1)?, [0; 16]);
                bits.get_mut(..bytes.len())
                    .ok_or(Fault::OutOfRange)?
                    .copy_from_slice(bytes);
                field.encoding.write_json(
                    out,
                    format.text(u128::from_be_bytes(bits)).as_bytes(),
                    false,
                    in_key,
                )?;
            }
            Self::Compressed { prefix, is_text } => {
                let plain = inflate(prefixed(data, prefix)?).ok_or(Fault::OutOfRange)?;
                if is_text {
                    field.encoding.write_json(out, &plain, false, in_key)?
                } else {
                    write_quoted_base64(out, &plain)
                }
            }
        }
        Ok(())
    }
}

/// The binlog drops the trailing zeros of a BINARY.
fn write_zero_padded(out: &mut Vec<u8>, bytes: &[u8], len: u8) -> Result<(), Fault> {
    let padded = &mut [0; u8::MAX as usize][..len.into()];
    padded
        .get_mut(..bytes.len())
        .ok_or(Fault::OutOfRange)?
        .copy_from_slice(bytes);
    write_quoted_base64(out, padded);
    Ok(())
}
