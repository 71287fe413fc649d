//! Finds a row in MySQL by its key on the wire.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lockstep_table::{ColumnType, quote_identifier};

use crate::bounds::hex_literal;
use crate::codec::RowCodec;

impl RowCodec {
    /// A condition that the row meets, given each key column's value as JSON. Under a collation, others may too.
    /// `None` if the values are not of this table's key.
    pub fn key_condition<'a>(&self, mut values: impl Iterator<Item = &'a [u8]>) -> Option<String> {
        let tests = self.key.iter().map(|&index| {
            let field = &self.fields[index];
            Some(format!("{} = {}", quote_identifier(&field.name), literal(&field.kind, values.next()?)?))
        });
        Some(tests.collect::<Option<Vec<_>>>()?.join(" AND "))
    }
}

fn literal(kind: &ColumnType, json: &[u8]) -> Option<String> {
    use ColumnType as Type;
    let text = match json {
        [b'"', ..] => serde_json::from_slice(json).ok()?,
        number => String::from_utf8(number.into()).ok()?,
    };
    let is_numeral = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    let string = |text: &str| format!("_utf8mb4 {}", hex_literal(text.as_bytes()));
    Some(match kind {
        Type::Int { .. } | Type::Year | Type::Bit { .. } | Type::Decimal { .. } => is_numeral.then_some(text)?,
        // MySQL widens a FLOAT to compare it.
        Type::Float { .. } => format!("{:e}", f64::from(text.parse::<f32>().ok()?)),
        Type::Double { .. } => format!("{:e}", text.parse::<f64>().ok()?),
        Type::Date | Type::DateTime { .. } | Type::Timestamp { .. } => match text.strip_prefix("0000-01-01") {
            Some(time) if time.bytes().all(|byte| b"0 :.".contains(&byte)) => string(&format!("0000-00-00{time}")),
            _ => string(&text),
        },
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry { .. } => {
            format!("_binary {}", hex_literal(&STANDARD.decode(text).ok()?))
        }
        _ => string(&text),
    })
}
