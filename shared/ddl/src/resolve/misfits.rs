//! Which values a column's new type may change, where it keeps all others as they are.

use std::ops::Range;

use lockstep_table::{Charset, ColumnType, LobSize, Members, Test, Values};

use super::data_type::capacity;
use super::temporal;
use crate::charset::{self, holds_all};
use crate::statement::{Mode, Session};

/// Doris takes 10,000 values in one statement's conditions.
const MOST_LABELS: usize = 1000;
/// Doris keeps a longer DECIMAL as text.
const MOST_DIGITS: u8 = 38;

/// A value that passes none of the tests is the same afterwards, in any `sql_mode`. `None` if only
/// MySQL can tell what becomes of the values.
pub fn of(old: &ColumnType, new: &ColumnType, session: &Session) -> Option<Vec<Test>> {
    use ColumnType::*;
    match (old, new) {
        (Int { .. } | Decimal { .. }, _) => of_number(old, new),
        (Char { .. }, _) if session.has(Mode::PadCharToFullLength) => None,
        (Char { .. } | VarChar { .. } | Text { .. }, Int { .. }) => {
            let digits = (exact(new)?.0.end - 1).ilog10() as u8;
            Some(vec![Test::NotAscii, Test::NotDigits(digits)])
        }
        (Char { .. } | VarChar { .. } | Text { .. } | Enum(_), Enum(members)) => {
            of_labels(members, session)
        }
        (Char { .. } | VarChar { .. } | Text { .. } | Enum(_) | Set(_), _) => of_text(old, new),
        // Base64 takes four characters for three bytes.
        (Binary { .. } | VarBinary { .. } | Blob { .. }, VarBinary { bytes }) => {
            Some(vec![Test::LongerThan(u64::from(*bytes) / 3 * 4)])
        }
        (Binary { .. } | VarBinary { .. } | Blob { .. }, Blob { size }) => {
            Some(vec![Test::LongerThan(capacity(*size) / 3 * 4)])
        }
        // Rounding can carry a day that does not exist into the next month.
        (DateTime { .. }, _) if session.has(Mode::AllowInvalidDates) => None,
        (DateTime { .. }, Date) => Some(vec![Test::HasTime]),
        (DateTime { .. }, DateTime { fraction }) => Some(vec![Test::HasDecimalsPast(*fraction)]),
        (Timestamp { .. }, Timestamp { fraction }) if !temporal::may_repeat_hours(session) => {
            Some(vec![Test::HasDecimalsPast(*fraction)])
        }
        _ => None,
    }
}

/// The whole numbers among an exact type's values, and its decimals.
fn exact(kind: &ColumnType) -> Option<(Range<i128>, u8)> {
    Some(match *kind {
        ColumnType::Int { width, unsigned } => {
            let end = 1 << (width.bits() - u8::from(!unsigned));
            (if unsigned { 0 } else { -end }..end, 0)
        }
        ColumnType::Decimal {
            precision: precision @ ..=MOST_DIGITS,
            scale,
            unsigned,
        } => {
            let end = 10i128.pow(precision.saturating_sub(scale).into());
            (if unsigned { 0 } else { 1 - end }..end, scale)
        }
        _ => return None,
    })
}

fn of_number(old: &ColumnType, new: &ColumnType) -> Option<Vec<Test>> {
    use ColumnType::*;
    let floating =
        |bits: u32, unsigned: bool| (if unsigned { 0 } else { -(1 << bits) }..1 << bits, 0);
    // An unsigned column may have ZEROFILL, whose zeros the text would get.
    let is_plain = matches!(
        old,
        Int {
            unsigned: false,
            ..
        }
    );
    let (room, decimals) = match (old, new) {
        (
            Int { .. },
            &Float {
                digits: None,
                unsigned,
            },
        ) => floating(f32::MANTISSA_DIGITS, unsigned),
        (
            Int { .. },
            &Double {
                digits: None,
                unsigned,
            },
        ) => floating(f64::MANTISSA_DIGITS, unsigned),
        (_, Char { .. } | VarChar { .. } | Text { .. }) if is_plain => {
            let end = 10i128.pow(text_room(new)?.0.min(MOST_DIGITS.into()) as u32);
            (1 - end / 10..end, 0)
        }
        _ => exact(new)?,
    };
    let (held, had_decimals) = exact(old)?;
    let is_signed = matches!(
        old,
        Int {
            unsigned: false,
            ..
        } | Decimal {
            unsigned: false,
            ..
        }
    );
    let least = held.start - i128::from(is_signed && had_decimals > 0);
    let mut tests = Vec::new();
    if least < room.start {
        tests.push(Test::Below(room.start.to_string()));
    }
    if held.end > room.end {
        tests.push(Test::AtLeast(room.end.to_string()));
    }
    if had_decimals > decimals {
        tests.push(Test::HasDecimalsPast(decimals));
    }
    Some(tests)
}

/// Only a lenient mode allows two labels that are equal under the collation, of which the first
/// would take the values of both.
fn of_labels(members: &Members, session: &Session) -> Option<Vec<Test>> {
    let is_known = session.is_strict() && !members.lossy && members.labels.len() <= MOST_LABELS;
    is_known.then(|| vec![Test::NoneOf(Values::exact(members.labels.clone()))])
}

/// The number of characters that a text type surely holds, and their character set.
fn text_room(kind: &ColumnType) -> Option<(u64, &Charset)> {
    match kind {
        ColumnType::Char { chars, charset } | ColumnType::VarChar { chars, charset } => {
            Some(((*chars).into(), charset))
        }
        ColumnType::Text {
            size: LobSize::Long,
            charset,
        } => Some((u64::MAX, charset)),
        ColumnType::Text { size, charset } => Some((
            capacity(*size).checked_div(charset::max_bytes(charset))?,
            charset,
        )),
        _ => None,
    }
}

fn of_text(old: &ColumnType, new: &ColumnType) -> Option<Vec<Test>> {
    let (room, to) = text_room(new)?;
    let (most_chars, from) = match old {
        ColumnType::Enum(members) | ColumnType::Set(members) => (u64::MAX, &members.charset),
        ColumnType::Text { size, charset } => (capacity(*size), charset),
        _ => text_room(old)?,
    };
    if charset::is_binary(from) {
        return None;
    }
    let mut tests = Vec::new();
    if most_chars > room {
        tests.push(Test::LongerThan(room));
    }
    if matches!(new, ColumnType::Char { .. }) {
        tests.push(Test::EndsInSpace);
    }
    if !holds_all(from, to) {
        charset::holds(to, &String::from_iter(' '..='~')).then_some(())?;
        tests.push(Test::NotAscii);
    }
    Some(tests)
}
