//! The Debezium envelope of a row, written and read without building a JSON tree.
//!
//! A column's value is never an object, and a quote inside a string is always escaped. So
//! `,"after":` and `,"source":{` can be found by searching, whatever the columns are named or hold.

use std::sync::LazyLock;

use lockstep_table::TableName;
use memchr::memmem::Finder;
use serde::Serialize;

use crate::{FORMAT, FormatError, SchemaVersion, Sequence, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Read,
    Create,
    Update,
    Delete,
}

impl Op {
    pub const ALL: [Self; 4] = [Self::Read, Self::Create, Self::Update, Self::Delete];

    pub fn code(self) -> &'static str {
        ["r", "c", "u", "d"][self as usize]
    }
}

/// Where in MySQL a record comes from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub pipeline: &'a str,
    pub snapshot: bool,
    pub ts_ms: u64,
    pub server_id: u32,
    pub gtid: Option<&'a str>,
    pub file: &'a str,
    pub pos: u64,
}

#[derive(Serialize)]
pub(crate) struct SourceBlock<'a> {
    version: &'a str,
    connector: &'a str,
    name: &'a str,
    db: &'a str,
    table: &'a str,
    snapshot: &'a str,
    server_id: u32,
    ts_ms: u64,
    gtid: Option<&'a str>,
    file: &'a str,
    pos: u64,
}

impl<'a> Source<'a> {
    pub(crate) fn block(&self, table: &'a TableName) -> SourceBlock<'a> {
        let Self {
            pipeline,
            snapshot,
            ts_ms,
            server_id,
            gtid,
            file,
            pos,
        } = *self;
        SourceBlock {
            version: env!("CARGO_PKG_VERSION"),
            connector: "mysql",
            name: pipeline,
            db: &table.database,
            table: &table.table,
            snapshot: if snapshot { "true" } else { "false" },
            server_id,
            ts_ms,
            gtid,
            file,
            pos,
        }
    }
}

/// The part of the envelope that all rows of one event or chunk share, rendered once.
#[derive(Default)]
pub struct RowStamp {
    /// A delete's image is null outside its key, whatever the row held.
    pub is_key_only: bool,
    /// The id of a row without a key, unless that is its record's sequence.
    pub row_id: Option<Sequence>,
    up_to_row: Vec<u8>,
    up_to_sequence: Vec<u8>,
}

/// It ends the `source` block of a delete whose other values are not known.
const KEY_ONLY: &[u8] = b",\"key_only\":true";

fn push_number(out: &mut Vec<u8>, label: &[u8], number: impl itoa::Integer) {
    out.extend_from_slice(label);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

impl RowStamp {
    pub fn key_only() -> Self {
        Self {
            is_key_only: true,
            ..Self::default()
        }
    }

    pub fn set(
        &mut self,
        source: &Source,
        name: &TableName,
        table: TableId,
        version: SchemaVersion,
        now_ms: u64,
    ) {
        let out = &mut self.up_to_row;
        out.clear();
        out.extend_from_slice(b",\"source\":");
        serde_json::to_writer(&mut *out, &source.block(name))
            .expect("writing to memory cannot fail");
        out.pop();

        let out = &mut self.up_to_sequence;
        out.clear();
        push_number(out, b"\",\"ts_ms\":", now_ms);
        push_number(out, b",\"lockstep\":{\"format\":", FORMAT);
        push_number(out, b",\"table\":", table.0);
        push_number(out, b",\"version\":", version.0);
    }

    /// An upper bound on what the envelope adds to its images.
    pub fn overhead(&self) -> usize {
        self.up_to_row.len() + self.up_to_sequence.len() + KEY_ONLY.len() + 128
    }

    /// Appends an envelope. Of the images, `op` uses those that it has.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        op: Op,
        before: &[u8],
        after: &[u8],
        row: u32,
        sequence: Sequence,
    ) {
        out.extend_from_slice(b"{\"before\":");
        out.extend_from_slice(if matches!(op, Op::Update | Op::Delete) {
            before
        } else {
            b"null"
        });
        out.extend_from_slice(b",\"after\":");
        out.extend_from_slice(if op == Op::Delete { b"null" } else { after });
        out.extend_from_slice(&self.up_to_row);
        push_number(out, b",\"row\":", row);
        if op == Op::Delete && self.is_key_only {
            out.extend_from_slice(KEY_ONLY);
        }
        out.extend_from_slice(b"},\"op\":\"");
        out.extend_from_slice(op.code().as_bytes());
        out.extend_from_slice(&self.up_to_sequence);
        push_number(out, b",\"sequence\":", sequence.0);
        if let Some(id) = self.row_id {
            push_number(out, b",\"row_id\":", id.0);
        }
        out.extend_from_slice(b"}}");
    }
}

/// What a writer needs of an envelope.
#[derive(Debug, PartialEq, Eq)]
pub struct Row<'a> {
    /// The JSON object to load: `after`, or `before` for a delete.
    pub image: &'a [u8],
    pub deleted: bool,
    /// Its `op` is `c`.
    pub is_insert: bool,
    /// This delete's image is null outside its key, whatever the row held.
    pub is_key_only: bool,
    /// The image before an update.
    pub before: Option<&'a [u8]>,
    pub table: TableId,
    pub version: SchemaVersion,
    pub sequence: Sequence,
    /// The id of a row without a key, unless that is `sequence`.
    pub row_id: Option<Sequence>,
}

static AFTER: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"},\"after\":"));
static SOURCE: LazyLock<Finder> = LazyLock::new(|| Finder::new(b",\"source\":{"));

impl<'a> Row<'a> {
    /// When MySQL logged the row, or a snapshot read it.
    pub fn source_millis(envelope: &[u8]) -> Option<u64> {
        let source = envelope.get(SOURCE.find(envelope)? + SOURCE.needle().len() - 1..)?;
        let (_, digits) = crate::fields(source).find(|(name, _)| *name == b"\"ts_ms\"")?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    pub fn read(envelope: &'a [u8]) -> Result<Self, FormatError> {
        let foreign = || FormatError::Foreign("not a row envelope".into());
        let mut rest = envelope.strip_suffix(b"}}").ok_or_else(foreign)?;
        let (head, last) = trailing_number(rest).ok_or_else(foreign)?;
        let (row_id, sequence);
        (rest, row_id, sequence) = match head.strip_suffix(b",\"row_id\":") {
            Some(head) => {
                let (head, sequence) = trailing_number(head).ok_or_else(foreign)?;
                (head, Some(Sequence(last)), sequence)
            }
            None => (head, None, last),
        };
        rest = rest.strip_suffix(b",\"sequence\":").ok_or_else(foreign)?;
        let mut last_number = |label: &[u8]| {
            let (head, number) = trailing_number(rest)?;
            rest = head.strip_suffix(label)?;
            Some(number)
        };
        let version = last_number(b",\"version\":")
            .and_then(|number| number.try_into().ok())
            .ok_or_else(foreign)?;
        let table = last_number(b",\"table\":").ok_or_else(foreign)?;
        let format = last_number(b",\"lockstep\":{\"format\":").ok_or_else(foreign)?;
        if format != u64::from(FORMAT) {
            return Err(FormatError::Newer(format));
        }
        let [before, after] = images(rest).ok_or_else(foreign)?;
        Ok(Self {
            image: after.or(before).ok_or_else(foreign)?,
            deleted: after.is_none(),
            is_insert: before.is_none() && is_insert(rest),
            is_key_only: after.is_none() && is_key_only(rest),
            before: after.and(before),
            table: TableId(table),
            version: SchemaVersion(version),
            sequence: Sequence(sequence),
            row_id,
        })
    }

    /// What Doris holds in `_lockstep_seq`.
    #[inline]
    pub fn stored_sequence(&self) -> Sequence {
        self.row_id.unwrap_or(self.sequence)
    }
}

/// Parts a text from the number of at most 19 digits that ends it.
#[inline]
fn trailing_number(text: &[u8]) -> Option<(&[u8], u64)> {
    let (mut head, mut number, mut scale) = (text, 0, 1);
    // Ids and sequences are long, and a writer reads two of them in every row.
    for _ in 0..2 {
        let Some((rest, value)) = head
            .split_last_chunk()
            .and_then(|(rest, &digits)| Some((rest, eight_digits(digits)?)))
        else {
            break;
        };
        (head, number, scale) = (rest, number + value * scale, scale * 100_000_000);
    }
    while let Some((&digit @ b'0'..=b'9', rest)) = head.split_last() {
        if text.len() - head.len() == 19 {
            return None;
        }
        (head, number, scale) = (rest, number + u64::from(digit - b'0') * scale, scale * 10);
    }
    (head.len() < text.len()).then_some((head, number))
}

/// Reads all eight at once, by joining neighbours into pairs, fours and the whole.
#[inline]
fn eight_digits(digits: [u8; 8]) -> Option<u64> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let ones = u64::from_le_bytes(digits) ^ (u64::from(b'0') * EACH_BYTE);
    // Adding 118 sets the high bit of each byte that is above 9.
    if (ones | ones.wrapping_add(118 * EACH_BYTE)) & (128 * EACH_BYTE) != 0 {
        return None;
    }
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours & 0xffff) * 10_000 + (fours >> 32))
}

/// Only `ts_ms` stands between `op` and the `lockstep` field.
#[inline]
fn is_insert(up_to_lockstep: &[u8]) -> bool {
    trailing_number(up_to_lockstep).is_some_and(|(head, _)| head.ends_with(b"\"c\",\"ts_ms\":"))
}

/// The last brace before the `lockstep` field closes the `source` block.
fn is_key_only(up_to_lockstep: &[u8]) -> bool {
    memchr::memrchr(b'}', up_to_lockstep)
        .is_some_and(|end| up_to_lockstep[..end].ends_with(KEY_ONLY))
}

fn images(envelope: &[u8]) -> Option<[Option<&[u8]>; 2]> {
    let both = envelope[..SOURCE.find(envelope)?].strip_prefix(b"{\"before\":")?;
    let images = if let Some(after) = both.strip_prefix(b"null,\"after\":") {
        [None, Some(after)]
    } else if let Some(before) = both.strip_suffix(b",\"after\":null") {
        [Some(before), None]
    } else {
        let end = AFTER.find(both)?;
        [
            Some(&both[..=end]),
            Some(&both[end + AFTER.needle().len()..]),
        ]
    };
    images
        .iter()
        .flatten()
        .all(|image| image.starts_with(b"{\"") && image.ends_with(b"}"))
        .then_some(images)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &[u8] = br#"{"source":"},\"after\":{\"x\":1},\"source\":{","after":null}"#;
    const AFTER: &[u8] = br#"{"source":"x},","after":null}"#;

    fn envelope(op: Op) -> Vec<u8> {
        stamped(op, RowStamp::default())
    }

    fn stamped(op: Op, mut stamp: RowStamp) -> Vec<u8> {
        let source = Source {
            pipeline: "p",
            snapshot: false,
            ts_ms: 1000,
            server_id: 1,
            gtid: None,
            file: "b.000001",
            pos: 4,
        };
        let mut out = Vec::new();
        stamp.set(
            &source,
            &TableName::new("d", "t\"x"),
            TableId(7),
            SchemaVersion(3),
            2000,
        );
        stamp.write(&mut out, op, BEFORE, AFTER, 0, Sequence(i64::MAX as u64));
        assert!(out.len() <= BEFORE.len() + AFTER.len() + stamp.overhead());
        out
    }

    #[test]
    fn columns_named_like_the_envelope_do_not_confuse_the_reader() {
        for op in Op::ALL {
            let envelope = envelope(op);
            let json: serde_json::Value = serde_json::from_slice(&envelope).unwrap();
            assert_eq!(
                (&json["op"], &json["source"]["table"]),
                (&op.code().into(), &"t\"x".into())
            );
            let deleted = op == Op::Delete;
            let expected = Row {
                is_insert: op == Op::Create,
                image: if deleted { BEFORE } else { AFTER },
                deleted,
                is_key_only: false,
                row_id: None,
                before: (op == Op::Update).then_some(BEFORE),
                table: TableId(7),
                version: SchemaVersion(3),
                sequence: Sequence(i64::MAX as u64),
            };
            assert_eq!(Row::read(&envelope).unwrap(), expected);
            assert_eq!(Row::source_millis(&envelope), Some(1000));
        }
    }

    #[test]
    fn only_a_delete_says_that_it_has_no_values_but_its_key() {
        for op in Op::ALL {
            let envelope = stamped(op, RowStamp::key_only());
            let json: serde_json::Value = serde_json::from_slice(&envelope).unwrap();
            assert_eq!(json["source"]["key_only"] == true, op == Op::Delete);
            assert_eq!(Row::read(&envelope).unwrap().is_key_only, op == Op::Delete);
        }
    }

    #[test]
    fn a_cut_envelope_or_a_newer_format_is_refused() {
        let whole = envelope(Op::Update);
        assert!((0..whole.len()).all(|end| Row::read(&whole[..end]).is_err()));
        let newer = String::from_utf8(whole)
            .unwrap()
            .replace("\"format\":1", "\"format\":2");
        assert!(matches!(
            Row::read(newer.as_bytes()),
            Err(FormatError::Newer(2))
        ));
    }

    #[test]
    fn a_number_of_any_length_is_read_from_the_end() {
        for digits in ["9999999999999999999", "1020304050607080901"] {
            for length in 1..=digits.len() {
                for head in [
                    "",
                    "a long label:",
                    "12345678/",
                    "1234567:",
                    "1234567\u{b9}",
                ] {
                    let text = format!("{head}{}", &digits[..length]);
                    let expected = (head.as_bytes(), digits[..length].parse().unwrap());
                    assert_eq!(trailing_number(text.as_bytes()), Some(expected), "{text}");
                }
            }
        }
        for text in ["", "a", "10000000000000000000"] {
            assert_eq!(trailing_number(text.as_bytes()), None);
        }
    }
}
