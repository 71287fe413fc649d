//! One spelling for each value, whether it comes from the wire as JSON or from Doris as text. No
//! I/O happens here.
//!
//! A value in that spelling is a cell. Cells are joined in one buffer, which `cells` parts again.

mod wire;

use std::borrow::Cow;

use lockstep_config::Zone;
use lockstep_table::{Column, quote_identifier};

use crate::{DorisType, text_dates, utc_to_zone};

const NULL: u32 = u32::MAX;

/// How a Doris table holds one of MySQL's columns.
pub struct StoredColumn {
    pub source: Column,
    pub name: String,
    pub kind: DorisType,
    /// The zone into which a TIMESTAMP is converted, unless it stays in UTC.
    pub zone: Option<Zone>,
    /// What Doris holds for NULL.
    pub null: Option<&'static str>,
    /// It is a key's date that is text in Doris and not on the wire.
    pub becomes_text: bool,
    /// Doris prints a DOUBLE with only 16 digits, so both sides are rounded to those.
    pub is_rounded: bool,
}

impl StoredColumn {
    /// Doris 4 prints a FLOAT with 7 digits, too few to tell it from its neighbours. As a DOUBLE it
    /// gets enough.
    pub fn selected(&self) -> String {
        let name = quote_identifier(&self.name);
        if self.kind == DorisType::Float {
            format!("CAST({name} AS DOUBLE)")
        } else {
            name
        }
    }

    /// The text that a load gives Doris for a value of the wire.
    pub fn loaded_text<'a>(&self, json: &'a [u8]) -> Option<Cow<'a, str>> {
        let text = match json {
            b"null" => return self.null.map(Cow::Borrowed),
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => String::from_utf8_lossy(text),
            [b'"', ..] => Cow::Owned(serde_json::from_slice(json).unwrap_or_default()),
            number => String::from_utf8_lossy(number),
        };
        if self.becomes_text {
            return Some(text_dates::as_text(&text).into_owned().into());
        }
        let moved = self
            .zone
            .as_ref()
            .and_then(|zone| utc_to_zone(&text, zone.rules()));
        Some(moved.map_or(text, Cow::Owned))
    }

    /// Appends the cell of a value of the wire.
    pub fn push_json(&self, json: &[u8], out: &mut Vec<u8>) {
        self.push(self.loaded_text(json).as_deref().map(str::as_bytes), out);
    }

    /// Appends the cell of a value as Doris prints it.
    pub fn push(&self, value: Option<&[u8]>, out: &mut Vec<u8>) {
        let Some(text) = value else {
            return out.extend(NULL.to_le_bytes());
        };
        let number = match self.kind {
            DorisType::Float => str::from_utf8(text)
                .ok()
                .and_then(|text| text.parse::<f32>().ok())
                .map(f64::from),
            DorisType::Double => {
                let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                if self.is_rounded {
                    number.map(to_16_digits)
                } else {
                    number
                }
            }
            _ => None,
        };
        // Adding zero makes the two zeros one.
        let bits = number.map(|number| (number + 0.0).to_le_bytes());
        let text = match (&bits, self.kind) {
            (Some(bits), _) => bits,
            (_, DorisType::Decimal { .. }) => without_zero_decimals(text),
            // A table that shards share may hold a DATE as a DATETIME.
            (_, kind) if kind.is_temporal() => {
                let time = without_zero_decimals(text);
                time.strip_suffix(b" 00:00:00").unwrap_or(time)
            }
            _ => text,
        };
        out.extend((text.len() as u32).to_le_bytes());
        out.extend_from_slice(text);
    }

    /// A cell's value as capture spells it. `None` where that is in doubt.
    pub fn wire_value(&self, cell: Option<&[u8]>) -> Option<String> {
        let Some(cell) = cell else {
            return Some("null".into());
        };
        if matches!(self.kind, DorisType::Float | DorisType::Double) {
            return wire::float(&self.source.kind, f64::from_le_bytes(cell.try_into().ok()?));
        }
        let json = wire::value(
            &self.source.kind,
            self.zone.as_ref(),
            str::from_utf8(cell).ok()?,
        )?;
        let mut read_back = Vec::new();
        self.push_json(json.as_bytes(), &mut read_back);
        let is_sure =
            cells(&read_back).next() == Some(Some(cell)) && !self.is_ambiguous(json.as_bytes());
        is_sure.then_some(json)
    }

    /// Whether Doris holds the same for this value of the wire as for another.
    pub fn is_ambiguous(&self, json: &[u8]) -> bool {
        let Some(text) = self.loaded_text(json) else {
            return false;
        };
        self.null.is_some_and(|null| text.starts_with(null))
            || self
                .zone
                .as_ref()
                .is_some_and(|zone| wire::is_repeated(&text, zone))
    }
}

fn to_16_digits(number: f64) -> f64 {
    format!("{number:.15e}").parse().unwrap_or(number)
}

fn without_zero_decimals(text: &[u8]) -> &[u8] {
    let Some(point) = text.iter().rposition(|&byte| byte == b'.') else {
        return text;
    };
    &text[..text[point + 1..]
        .iter()
        .rposition(|&byte| byte != b'0')
        .map_or(point, |last| point + last + 2)]
}

pub fn cells(mut bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
        Some(if length == NULL {
            None
        } else {
            bytes.split_off(..length as usize)
        })
    })
}

#[cfg(test)]
mod tests {
    use lockstep_table::ColumnType;

    use super::*;

    fn is_same(kind: DorisType, json: &str, text: Option<&str>) -> bool {
        agrees(&column(kind), json, text)
    }

    fn column(kind: DorisType) -> StoredColumn {
        let source = Column {
            id: Default::default(),
            name: "c".into(),
            kind: ColumnType::Json,
            nullable: true,
            auto_increment: false,
            invisible: false,
            generated: None,
            is_stored: None,
            comment: String::new(),
        };
        StoredColumn {
            source,
            name: "c".into(),
            kind,
            zone: None,
            null: None,
            becomes_text: false,
            is_rounded: false,
        }
    }

    fn agrees(column: &StoredColumn, json: &str, text: Option<&str>) -> bool {
        let (mut mysql, mut doris) = (Vec::new(), Vec::new());
        column.push_json(json.as_bytes(), &mut mysql);
        column.push(text.map(str::as_bytes), &mut doris);
        mysql == doris
    }

    #[test]
    fn a_double_that_doris_prints_with_16_digits_is_compared_by_those() {
        let rounded = StoredColumn {
            is_rounded: true,
            ..column(DorisType::Double)
        };
        for (json, printed, other) in [
            ("0.30000000000000004", "0.3", "0.3000000000000001"),
            ("1234567890123456.5", "1234567890123456", "1234567890123457"),
            ("1.0000000000000001e23", "1e+23", "1.000000000000001e+23"),
            (
                "1.7976931348623157e308",
                "1.797693134862316e+308",
                "1.797693134862315e+308",
            ),
            ("5e-324", "4.940656458412465e-324", "0"),
        ] {
            assert!(
                agrees(&rounded, json, Some(printed)) && !agrees(&rounded, json, Some(other)),
                "{json}"
            );
        }
        for number in (0..20_000).map(|step: u64| f64::from_bits(step * 0x1_A2F0_3C4D_5E6F)) {
            assert!(
                agrees(
                    &rounded,
                    &format!("{number:e}"),
                    Some(&format!("{number:.15e}"))
                ),
                "{number:e}"
            );
        }
    }

    #[test]
    fn a_float_is_read_as_a_double_and_compared_exactly() {
        let float = column(DorisType::Float);
        assert_eq!(float.selected(), "CAST(`c` AS DOUBLE)");
        for bits in (0..20_000).map(|step: u32| step * 106_951) {
            let [number, next] = [bits, bits + 1].map(f32::from_bits);
            let agrees_with = |it| {
                agrees(
                    &float,
                    &format!("{number:e}"),
                    Some(&format!("{:.15e}", f64::from(it))),
                )
            };
            assert!(agrees_with(number) && !agrees_with(next), "{number:e}");
        }
    }

    #[test]
    fn spellings_do_not_differ_and_values_do() {
        let decimal = DorisType::Decimal {
            precision: 9,
            scale: 2,
        };
        for (kind, json, same, other) in [
            (
                DorisType::Double,
                "1e21",
                "1.0E+21",
                "1.0000000000000002E+21",
            ),
            (DorisType::Float, "-0.0", "0", "1e-45"),
            (decimal, r#""10.00""#, "10", "1"),
            (decimal, r#""0.50""#, "0.5", "0.05"),
            (
                DorisType::DateTime { fraction: 3 },
                r#""2020-01-01 00:00:10.000""#,
                "2020-01-01 00:00:10",
                "2020-01-01 00:00:10.001",
            ),
            (DorisType::String, r#""1.50\n\"""#, "1.50\n\"", "1.5\n\""),
            (DorisType::String, r#""a ""#, "a ", "a"),
        ] {
            assert!(
                is_same(kind, json, Some(same)) && !is_same(kind, json, Some(other)),
                "{json}"
            );
        }
        assert!(is_same(DorisType::String, "null", None));
        assert!(
            !is_same(DorisType::String, r#""null""#, None)
                && !is_same(DorisType::String, r#""""#, None)
        );
    }
}
