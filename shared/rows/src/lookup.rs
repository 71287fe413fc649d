//! Finds a row in MySQL by its key on the wire.

use std::cmp::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lockstep_table::{ColumnType, quote_identifier};

use crate::bounds::hex_literal;
use crate::codec::{Field, RowCodec};
use crate::session::compare_instant;
use crate::temporal::DateRole;

/// A condition that the row meets, given each key column's value as JSON. Under a collation,
/// others may too. `None` if the values are not of this table's key.
pub fn key_condition<'a>(
    codec: &RowCodec,
    mut values: impl Iterator<Item = &'a [u8]>,
) -> Option<String> {
    let tests = codec
        .key
        .iter()
        .map(|&index| equality(&codec.fields[index], values.next()?));
    Some(tests.collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// Does as `key_condition` for any columns, given each one's name and value as JSON.
pub fn values_condition<'a>(
    codec: &RowCodec,
    values: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Option<String> {
    let mut tests = Vec::new();
    for (name, value) in values {
        let name: String = serde_json::from_slice(name).ok()?;
        let field = codec.fields.iter().find(|field| field.name == name)?;
        tests.push(match value {
            b"null" => format!("{} IS NULL", quote_identifier(&name)),
            _ => equality(field, value)?,
        });
    }
    (!tests.is_empty()).then(|| tests.join(" AND "))
}

fn equality(field: &Field, json: &[u8]) -> Option<String> {
    let mut text: String = match json {
        [b'"', ..] => serde_json::from_slice(json).ok()?,
        number => String::from_utf8(number.into()).ok()?,
    };
    if field.kind.is_date()
        && field.date_role == DateRole::Key
        && let Some(time) = text.strip_prefix("0000-01-01")
        && time.bytes().all(|byte| b"0 :.".contains(&byte))
    {
        text = format!("0000-00-00{time}");
    }
    let name = quote_identifier(&field.name);
    if field.is_read_as_instant {
        return compare_instant(&name, Ordering::Equal, &text);
    }
    Some(format!("{name} = {}", literal(&field.kind, text)?))
}

fn literal(kind: &ColumnType, text: String) -> Option<String> {
    use ColumnType as Type;
    let is_numeral = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    let string = |text: &str| format!("_utf8mb4 {}", hex_literal(text.as_bytes()));
    Some(match kind {
        Type::Int { .. } | Type::Year | Type::Bit { .. } | Type::Decimal { .. } => {
            is_numeral.then_some(text)?
        }
        // MySQL widens a FLOAT to compare it.
        Type::Float { .. } => format!("{:e}", f64::from(text.parse::<f32>().ok()?)),
        Type::Double { .. } => format!("{:e}", text.parse::<f64>().ok()?),
        Type::Binary { .. }
        | Type::VarBinary { .. }
        | Type::Blob { .. }
        | Type::Geometry { .. } => {
            format!("_binary {}", hex_literal(&STANDARD.decode(text).ok()?))
        }
        _ => string(&text),
    })
}
