//! Spells a value that Doris holds as capture would.
//!
//! A key's bytes must be the same, because they choose the partition, and compaction compares them.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use lockstep_config::Zone;
use lockstep_table::ColumnType;
use serde_json::Value;

/// `None` where the spelling is in doubt.
pub fn value(kind: &ColumnType, zone: Option<&Zone>, text: &str) -> Option<String> {
    use ColumnType as Type;
    let text = match *kind {
        Type::Int { .. } | Type::Year | Type::Bit { .. } => {
            return Some(text.parse::<i128>().ok()?.to_string());
        }
        Type::Float { .. } | Type::Double { .. } => return None,
        Type::Decimal { scale, .. } => with_decimals(text, scale)?,
        Type::Date => real_time(text)?.date().to_string(),
        Type::DateTime { fraction } | Type::Timestamp { fraction } => {
            let mut time = real_time(text)?;
            if let Some(zone) = zone {
                time = Offset::UTC.to_datetime(
                    zone.rules()
                        .to_ambiguous_timestamp(time)
                        .unambiguous()
                        .ok()?,
                );
            }
            with_decimals(&format!("{} {}", time.date(), time.time()), fraction)?
        }
        _ => text.into(),
    };
    Some(Value::from(text).to_string())
}

/// A DOUBLE has only the digits that Doris prints.
pub fn float(kind: &ColumnType, number: f64) -> Option<String> {
    let json = match kind {
        ColumnType::Float { .. } => serde_json::to_string(&(number as f32)),
        _ => serde_json::to_string(&number),
    };
    json.ok().filter(|_| number.is_finite())
}

/// Whether the zone's clocks showed this time twice.
pub fn is_repeated(text: &str, zone: &Zone) -> bool {
    real_time(text).is_some_and(|time| zone.rules().to_ambiguous_timestamp(time).is_ambiguous())
}

/// The year 0 stands in for dates that Doris does not have.
fn real_time(text: &str) -> Option<DateTime> {
    text.parse::<DateTime>().ok().filter(|time| time.year() > 0)
}

fn with_decimals(text: &str, count: u8) -> Option<String> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    match usize::from(count) {
        count if decimals.len() > count => None,
        0 => Some(whole.into()),
        count => Some(format!("{whole}.{decimals:0<count$}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_get_back_their_decimals_and_their_zone() {
        let east = Zone::try_from("+08:00".to_owned()).unwrap();
        let decimal = ColumnType::Decimal {
            precision: 9,
            scale: 2,
            unsigned: false,
        };
        for (kind, zone, text, expected) in [
            (ColumnType::Year, None, "2020", Some("2020")),
            (decimal.clone(), None, "-0.5", Some(r#""-0.50""#)),
            (decimal, None, "0.505", None),
            (
                ColumnType::Date,
                None,
                "2024-02-29",
                Some(r#""2024-02-29""#),
            ),
            (ColumnType::Date, None, "0000-01-01", None),
            (
                ColumnType::DateTime { fraction: 3 },
                None,
                "2024-02-29",
                Some(r#""2024-02-29 00:00:00.000""#),
            ),
            (
                ColumnType::Timestamp { fraction: 2 },
                Some(&east),
                "2025-01-01 04:00:00.5",
                Some(r#""2024-12-31 20:00:00.50""#),
            ),
            (
                ColumnType::VarBinary { bytes: 9 },
                None,
                "a\"\n",
                Some(r#""a\"\n""#),
            ),
        ] {
            assert_eq!(value(&kind, zone, text).as_deref(), expected, "{text}");
        }
    }
}
