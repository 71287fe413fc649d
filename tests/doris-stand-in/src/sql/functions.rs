//! The functions that a SELECT can apply to a column.

use anyhow::{Context, Result, ensure};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::statement::Call;
use crate::table::types::DataType;
use crate::table::value;
use crate::{Profile, not_modelled};

pub type Function = Box<dyn Fn(Option<String>) -> Result<Option<String>>>;

pub fn result_type(call: &Call, data_type: DataType, profile: Profile) -> DataType {
    match (call, data_type) {
        (Call::DateFormat(_), _) => DataType::Text,
        (Call::ToDouble, _) => DataType::Double,
        // Doris 2.1 reads the literal as a date, and 4.x prints the date as a text.
        (Call::IfNull(_), DataType::Date | DataType::DateTime(_)) if profile == Profile::V4 => {
            DataType::Text
        }
        _ => data_type,
    }
}

pub fn bind(call: &Call, data_type: DataType, profile: Profile) -> Result<Function> {
    Ok(match call {
        Call::IfNull(literal) => {
            let data_type = result_type(call, data_type, profile);
            let fallback = value::cast(literal, data_type)
                .filter(|stored| value::rank(stored, data_type).is_some())
                .filter(|stored| value::rank(stored, data_type) == value::rank(literal, data_type))
                .with_context(|| {
                    not_modelled(format_args!("IFNULL of a {data_type} and '{literal}'"))
                })?
                .into_owned();
            Box::new(move |cell| Ok(cell.or_else(|| Some(fallback.clone()))))
        }
        Call::NullIf(text) => {
            ensure!(
                data_type.is_text(),
                not_modelled("NULLIF of anything but text")
            );
            let text = text.clone();
            Box::new(move |cell| Ok(cell.filter(|stored| *stored != text)))
        }
        &Call::Left(length) => {
            ensure!(
                data_type.is_text(),
                not_modelled("LEFT of anything but text")
            );
            Box::new(move |cell| Ok(cell.map(|stored| stored.chars().take(length).collect())))
        }
        Call::Lower | Call::RightTrim | Call::Replace(..) => {
            ensure!(
                data_type.is_text(),
                not_modelled("this function of anything but text")
            );
            let call = call.clone();
            let edit = move |stored: String| match &call {
                // Releases differ on other letters, so a query must not rely on those.
                Call::Lower => stored.to_ascii_lowercase(),
                Call::Replace(from, to) if !from.is_empty() => stored.replace(from, to),
                Call::Replace(..) => stored,
                _ => stored.trim_end_matches(' ').into(),
            };
            Box::new(move |cell| Ok(cell.map(&edit)))
        }
        &Call::Minus(number) => {
            ensure!(
                data_type == DataType::BigInt,
                not_modelled("a subtraction from anything but a BIGINT")
            );
            let subtract = move |stored: String| {
                let difference = stored.parse::<i64>()?.checked_sub(number);
                Ok(difference.context(not_modelled("an overflow"))?.to_string())
            };
            Box::new(move |cell| cell.map(subtract).transpose())
        }
        Call::Abs => {
            ensure!(
                data_type == DataType::Double,
                not_modelled("ABS of anything but a DOUBLE")
            );
            Box::new(|cell| Ok(cell.map(|stored| stored.trim_start_matches('-').into())))
        }
        Call::ToDouble => {
            ensure!(
                data_type == DataType::Float,
                not_modelled("CAST AS DOUBLE of anything but a FLOAT")
            );
            let widen = |stored: String| {
                Some(value::convert(&stored, DataType::Float, DataType::Double)?.into_owned())
            };
            Box::new(move |cell| Ok(cell.and_then(widen)))
        }
        Call::DateFormat(format) => {
            let is_date = matches!(data_type, DataType::Date | DataType::DateTime(_));
            ensure!(
                is_date && format == "%Y-%m-%d %H:%i:%s.%f",
                not_modelled("this DATE_FORMAT")
            );
            Box::new(|cell| {
                Ok(cell.and_then(|stored| {
                    Some(value::cast(&stored, DataType::DateTime(6))?.into_owned())
                }))
            })
        }
        Call::ConvertTz { from, to } => {
            ensure!(
                matches!(data_type, DataType::DateTime(_)),
                not_modelled("CONVERT_TZ of anything but a DATETIME")
            );
            let (from, to) = (zone(from)?, zone(to)?);
            Box::new(move |cell| {
                let convert = |stored: String| {
                    let moved = shift(&stored, &from, &to)
                        .filter(|moved| value::cast(moved, data_type).is_some());
                    moved.with_context(|| {
                        not_modelled(format_args!("CONVERT_TZ of {stored} between these zones"))
                    })
                };
                cell.map(convert).transpose()
            })
        }
    })
}

fn zone(name: &str) -> Result<TimeZone> {
    let is_plain = match name.as_bytes() {
        [b'+', _, _, b':', _, _] => name <= "+14:00",
        [b'-', _, _, b':', _, _] => name <= "-12:00",
        _ => name.starts_with(|c: char| c.is_ascii_uppercase()),
    };
    let zone = DateTimeParser::new()
        .parse_time_zone(name)
        .ok()
        .filter(|_| is_plain);
    zone.with_context(|| not_modelled(format_args!("the time zone '{name}'")))
}

/// `None` for a time that the clocks skipped. One that they repeated is taken as the earlier.
fn shift(stored: &str, from: &TimeZone, to: &TimeZone) -> Option<String> {
    let (seconds, fraction) = stored.split_at(stored.find('.').unwrap_or(stored.len()));
    let time: civil::DateTime = seconds.parse().ok()?;
    let (AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. }) =
        from.to_ambiguous_timestamp(time).offset()
    else {
        return None;
    };
    // A timestamp ends a day before the calendar does, and no zone changes its offset on that day.
    let new_offset = to.to_offset(offset.to_timestamp(time).unwrap_or(Timestamp::MAX));
    let moved = time
        .checked_add(SignedDuration::from_secs(
            (new_offset.seconds() - offset.seconds()).into(),
        ))
        .ok()?;
    Some(format!("{}{fraction}", moved.strftime("%Y-%m-%d %H:%M:%S")))
}
