//! Casts text to a column's type. A stored value is the text that a query prints, so equal values
//! are equal bytes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use jiff::{SignedDuration, civil};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::types::DataType;

const MAX_JSON_DEPTH: usize = 100;
const MAX_JSON_KEY_BYTES: usize = 255;

/// The stored form of `text`, or `None` if it is not a value of that type. Lengths are checked
/// apart, by `byte_limit`.
pub fn cast(text: &str, to: DataType) -> Option<Cow<'_, str>> {
    match to {
        DataType::Varchar(_) | DataType::Text => Some(text.into()),
        DataType::Char(_) => text.split('\0').next().map(Cow::from),
        DataType::Boolean => match text.to_ascii_lowercase().as_str() {
            "0" | "false" => Some("0".into()),
            "1" | "true" => Some("1".into()),
            _ => None,
        },
        // Doris reads a double and narrows it, which rounds twice.
        DataType::Float => text
            .parse()
            .ok()
            .map(|n: f64| n as f32)
            .filter(|n| n.is_finite())
            .map(shortest),
        DataType::Double => text
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite())
            .map(shortest),
        DataType::Decimal(precision, scale) => decimal(text, precision, scale).map(Cow::from),
        DataType::Date => calendar(text).map(|_| text[..10].into()),
        DataType::DateTime(digits) => datetime(text, digits),
        DataType::Json => json(serde_json::from_str(text).ok()?, 0).map(Cow::from),
        DataType::TinyInt
        | DataType::SmallInt
        | DataType::Int
        | DataType::BigInt
        | DataType::LargeInt => {
            let number: i128 = text.parse().ok()?;
            let fits = matches!(number >> (to.integer_bits()? - 1), 0 | -1);
            let is_plain = matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..]);
            fits.then(|| {
                if is_plain {
                    text.into()
                } else {
                    number.to_string().into()
                }
            })
        }
    }
}

pub fn byte_limit(data_type: DataType, string_limit: usize) -> usize {
    match data_type {
        DataType::Char(bytes) | DataType::Varchar(bytes) => bytes,
        DataType::Text | DataType::Json => string_limit,
        _ => usize::MAX,
    }
}

/// What a heavy ALTER makes of a stored value.
pub fn convert(stored: &str, from: DataType, to: DataType) -> Option<Cow<'_, str>> {
    match (from, to) {
        // The bits are widened, so 0.1 becomes 0.10000000149011612.
        (DataType::Float, DataType::Double) => {
            stored.parse::<f32>().ok().map(|n| shortest(f64::from(n)))
        }
        // The decimals are cut off, not rounded.
        (DataType::Decimal(..), _) if to.integer_bits().is_some() => {
            cast(stored.split('.').next()?, to)
        }
        _ => cast(stored, to).filter(|value| value.len() <= byte_limit(to, usize::MAX)),
    }
}

/// Orders the values of one column. NULL is `None`, which comes first.
#[derive(PartialEq, PartialOrd)]
pub enum Rank<'a> {
    /// The whole part, and the fraction in units of 10^-38, both with the number's sign.
    Exact(i128, i128),
    Approximate(f64),
    Bytes(&'a str),
}

pub fn rank(text: &str, data_type: DataType) -> Option<Rank<'_>> {
    match data_type {
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => Some(Rank::Bytes(text)),
        DataType::Json => None,
        DataType::Float => text
            .parse::<f32>()
            .ok()
            .map(|n| Rank::Approximate(n.into())),
        DataType::Double => text
            .parse()
            .ok()
            .filter(|n: &f64| !n.is_nan())
            .map(Rank::Approximate),
        DataType::Date | DataType::DateTime(_) => {
            Some(Rank::Exact(sequence(&datetime(text, 6)?), 0))
        }
        _ => match text.split_once('.') {
            None => text.parse().ok().map(|whole| Rank::Exact(whole, 0)),
            Some((whole, fraction)) => {
                let sign = if whole.starts_with('-') { "-" } else { "" };
                Some(Rank::Exact(
                    whole.parse().ok()?,
                    format!("{sign}{fraction:0<38}").parse().ok()?,
                ))
            }
        },
    }
}

/// A stored integer, date or datetime as a number that orders like it.
pub fn sequence(stored: &str) -> i128 {
    let digits = || {
        stored
            .bytes()
            .filter(u8::is_ascii_digit)
            .fold(0, |n, digit| n * 10 + i128::from(digit - b'0'))
    };
    stored.parse().unwrap_or_else(|_| digits())
}

/// The shortest text that reads back as the same number.
fn shortest(number: impl fmt::Debug) -> Cow<'static, str> {
    let text = format!("{number:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned().into()
}

fn decimal(text: &str, precision: usize, scale: usize) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole.as_bytes(), fraction.as_bytes()].concat();
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let kept = (whole.len() + scale).checked_add_signed(exponent.parse::<i16>().ok()?.into());
    let digit = |index: usize| {
        digits
            .get(index)
            .map_or(0, |digit| u128::from(digit - b'0'))
    };
    let units = match kept {
        Some(kept) => (0..kept)
            .try_fold(0u128, |units, index| {
                units.checked_mul(10)?.checked_add(digit(index))
            })?
            .checked_add((digit(kept) >= 5).into())?,
        None => 0,
    };
    if units >= 10u128.pow(precision as u32) {
        return None;
    }
    let sign = if units > 0 && text.starts_with('-') {
        "-"
    } else {
        ""
    };
    let mut printed = format!("{sign}{units:0width$}", width = scale + 1);
    if scale > 0 {
        printed.insert(printed.len() - scale, '.');
    }
    Some(printed)
}

/// Splits `YYYY-MM-DD[ HH:MM:SS[.f]]` into its whole seconds and the digits of its fraction.
fn calendar(text: &str) -> Option<(civil::DateTime, &str)> {
    let number = |from: usize, to: usize| {
        text.as_bytes()[from..to].iter().try_fold(0i16, |n, byte| {
            byte.is_ascii_digit()
                .then(|| n * 10 + i16::from(byte - b'0'))
        })
    };
    let two = |at: usize| number(at, at + 2).map(|n| n as i8);
    let [_, _, _, _, b'-', _, _, b'-', _, _, clock @ ..] = text.as_bytes() else {
        return None;
    };
    let date = civil::Date::new(number(0, 4)?, two(5)?, two(8)?).ok()?;
    // Doris's year 0 is not a leap year.
    if text.starts_with("0000-02-29") {
        return None;
    }
    let fraction = match clock {
        [] => return Some((date.into(), "")),
        [b' ' | b'T', _, _, b':', _, _, b':', _, _] => "",
        [b' ' | b'T', _, _, b':', _, _, b':', _, _, b'.', digits @ ..]
            if digits.iter().all(u8::is_ascii_digit) =>
        {
            &text[20..]
        }
        _ => return None,
    };
    Some((
        date.to_datetime(civil::Time::new(two(11)?, two(14)?, two(17)?, 0).ok()?),
        fraction,
    ))
}

fn datetime(text: &str, digits: usize) -> Option<Cow<'_, str>> {
    let (mut time, fraction) = calendar(text)?;
    if fraction.len() == digits && text.as_bytes().get(10) == Some(&b' ') && !text.ends_with('.') {
        return Some(text.into());
    }
    let tenths: u32 = format!("{fraction:0<7}")[..=digits].parse().ok()?;
    let mut units = (tenths + 5) / 10;
    if units == 10u32.pow(digits as u32) {
        (time, units) = (time.checked_add(SignedDuration::from_secs(1)).ok()?, 0);
    }
    let seconds = time.strftime("%Y-%m-%d %H:%M:%S");
    Some(
        if digits == 0 {
            seconds.to_string()
        } else {
            format!("{seconds}.{units:0digits$}")
        }
        .into(),
    )
}

/// Drops whitespace and turns every number but a 128-bit integer into a double.
fn json(document: &RawValue, depth: usize) -> Option<String> {
    let text = document.get();
    match text.as_bytes().first()? {
        b'{' | b'[' if depth == MAX_JSON_DEPTH => None,
        b'{' => {
            let mut seen = HashSet::new();
            let members = members(text)
                .ok()?
                .into_iter()
                .filter(|(key, _)| seen.insert(key.clone()))
                .map(|(key, value)| {
                    let key =
                        (key.len() <= MAX_JSON_KEY_BYTES).then(|| serde_json::Value::from(key))?;
                    Some(format!("{key}:{}", json(value, depth + 1)?))
                });
            Some(format!(
                "{{{}}}",
                members.collect::<Option<Vec<_>>>()?.join(",")
            ))
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)
                .ok()?
                .into_iter()
                .map(|item| json(item, depth + 1));
            Some(format!(
                "[{}]",
                items.collect::<Option<Vec<_>>>()?.join(",")
            ))
        }
        b'"' | b't' | b'f' | b'n' => Some(text.to_owned()),
        _ => cast(text, DataType::LargeInt)
            .or_else(|| cast(text, DataType::Double))
            .map(Cow::into_owned),
    }
}

type Members<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// The members of a JSON object in their order, repeats included, with each value's source text.
pub fn members(object: &str) -> serde_json::Result<Members<'_>> {
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Collect;

    impl<'a> Visitor<'a> for Collect {
        type Value = Members<'a>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let mut members = Vec::with_capacity(32);
            while let Some((Key(key), value)) = map.next_entry()? {
                members.push((key, value));
            }
            Ok(members)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(Collect)?;
    parser.end().map(|()| members)
}
