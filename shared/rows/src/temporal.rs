//! Dates and times: MySQL's packed forms, their text, and the rules for invalid dates.

use crate::cursor::{big_endian, little_endian, signed_little_endian};
use crate::error::Fault;
use crate::number::fill_digits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock {
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub micros: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DateTime {
    pub year: u32,
    pub month: u32,
    pub day: u32,
    pub clock: Clock,
}

/// A signed duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Time {
    pub negative: bool,
    pub clock: Clock,
}

/// How much of a [`DateTime`] is printed.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Date,
    DateTime { fraction: u8 },
}

/// What becomes of a date that is not in the calendar.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DateRole {
    /// It is NULL.
    Value,
    /// Only the zero date is NULL, because that lies in the same partition.
    Partition,
    /// Only the zero date has a form.
    Key,
    /// It is written as MySQL prints it.
    TextKey,
}

const MIDNIGHT: Clock = Clock {
    hour: 0,
    minute: 0,
    second: 0,
    micros: 0,
};
const ZERO: DateTime = DateTime {
    year: 0,
    month: 0,
    day: 0,
    clock: MIDNIGHT,
};
/// Stands for [`ZERO`] in a key, which cannot be NULL.
const ZERO_IN_KEY: DateTime = DateTime {
    month: 1,
    day: 1,
    ..ZERO
};

/// The microseconds in one unit of a fraction, by its length in bytes.
const MICROS_PER_UNIT: [u64; 4] = [0, 10_000, 100, 1];

fn fraction_len(fraction: u8) -> usize {
    usize::from(fraction.min(6)).div_ceil(2)
}

#[inline]
fn read_micros(data: &mut &[u8], fraction: u8) -> Result<u32, Fault> {
    let len = fraction_len(fraction);
    Ok((big_endian(data, len)? * MICROS_PER_UNIT[len]) as u32)
}

impl Clock {
    fn from_bits(bits: u64, micros: u32) -> Self {
        Self {
            hour: (bits >> 12) as u32,
            minute: (bits >> 6) as u32 & 63,
            second: bits as u32 & 63,
            micros,
        }
    }

    fn from_hhmmss(digits: u32) -> Self {
        Self {
            hour: digits / 10_000,
            minute: digits / 100 % 100,
            second: digits % 100,
            micros: 0,
        }
    }

    /// Prints the last two digits of the hour, and the rest.
    #[inline]
    fn write(self, out: &mut Vec<u8>, fraction: u8) -> Result<(), Fault> {
        if self.minute > 59 || self.second > 59 || self.micros > 999_999 {
            return Err(Fault::OutOfRange);
        }
        let mut text = *b"00:00:00";
        fill_digits(&mut text[..2], self.hour);
        fill_digits(&mut text[3..5], self.minute);
        fill_digits(&mut text[6..], self.second);
        out.extend_from_slice(&text);
        if fraction > 0 {
            let mut text = *b".000000";
            fill_digits(&mut text[1..], self.micros);
            out.extend_from_slice(&text[..=usize::from(fraction.min(6))]);
        }
        Ok(())
    }
}

impl DateTime {
    #[inline]
    pub(crate) fn read_date(data: &mut &[u8]) -> Result<Self, Fault> {
        let bits = little_endian(data, 3)? as u32;
        Ok(Self {
            year: bits >> 9,
            month: (bits >> 5) & 15,
            day: bits & 31,
            clock: MIDNIGHT,
        })
    }

    #[inline]
    pub(crate) fn read(data: &mut &[u8], fraction: u8) -> Result<Self, Fault> {
        let bits = big_endian(data, 5)? ^ (1 << 39);
        Ok(Self::from_bits(bits, read_micros(data, fraction)?))
    }

    #[inline]
    pub(crate) fn read_timestamp(data: &mut &[u8], fraction: u8) -> Result<Self, Fault> {
        let seconds = big_endian(data, 4)? as u32;
        Ok(Self::from_epoch(seconds, read_micros(data, fraction)?))
    }

    /// The form from before MySQL 5.6.4: the number YYYYMMDDhhmmss.
    pub(crate) fn read_old(data: &mut &[u8]) -> Result<Self, Fault> {
        let digits = little_endian(data, 8)?;
        let date = u32::try_from(digits / 1_000_000).map_err(|_| Fault::OutOfRange)?;
        let clock = Clock::from_hhmmss((digits % 1_000_000) as u32);
        Ok(Self {
            year: date / 10_000,
            month: date / 100 % 100,
            day: date % 100,
            clock,
        })
    }

    pub(crate) fn read_old_timestamp(data: &mut &[u8]) -> Result<Self, Fault> {
        Ok(Self::from_epoch(little_endian(data, 4)? as u32, 0))
    }

    /// The 64-bit form inside JSON.
    pub(crate) fn from_packed(packed: u64) -> Self {
        Self::from_bits(packed >> 24, packed as u32 & 0xFF_FFFF)
    }

    fn from_bits(bits: u64, micros: u32) -> Self {
        let months = (bits >> 22) as u32;
        let clock = Clock::from_bits(bits & 0x1_FFFF, micros);
        Self {
            year: months / 13,
            month: months % 13,
            day: (bits >> 17) as u32 & 31,
            clock,
        }
    }

    #[inline]
    pub(crate) fn from_epoch(seconds: u32, micros: u32) -> Self {
        if seconds == 0 && micros == 0 {
            return ZERO;
        }
        let clock = Clock {
            hour: seconds / 3600 % 24,
            minute: seconds / 60 % 60,
            second: seconds % 60,
            micros,
        };
        // Years are counted from 0000-03-01, which puts each leap day last. 400 years have 146,097
        // days.
        let quarter_days = 4 * (seconds / 86_400 + 719_468) + 3;
        let in_century = (quarter_days % 146_097) | 3;
        let year = quarter_days / 146_097 * 100 + in_century / 1461;
        let fifth_days = in_century % 1461 / 4 * 5 + 2;
        let month = fifth_days / 153 + 3;
        let (year, month) = if month > 12 {
            (year + 1, month - 12)
        } else {
            (year, month)
        };
        Self {
            year,
            month,
            day: fifth_days % 153 / 5 + 1,
            clock,
        }
    }

    fn is_in_calendar(self) -> bool {
        let divisible = |by| self.year.is_multiple_of(by);
        // The year 0 has no leap day in MySQL or in Doris.
        let leap = || self.year != 0 && divisible(4) && (!divisible(100) || divisible(400));
        let days = match self.month {
            1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
            4 | 6 | 9 | 11 => 30,
            2 => 28 + u32::from(leap()),
            _ => 0,
        };
        (1..=days).contains(&self.day)
    }

    #[inline]
    pub(crate) fn in_role(self, role: DateRole) -> Result<Self, Fault> {
        match self {
            _ if role == DateRole::Partition && self != ZERO && !self.is_in_calendar() => {
                Err(Fault::InvalidKeyDate)
            }
            _ if role != DateRole::Key => Ok(self),
            ZERO => Ok(ZERO_IN_KEY),
            _ if self != ZERO_IN_KEY && self.is_in_calendar() => Ok(self),
            _ => Err(Fault::InvalidKeyDate),
        }
    }

    #[inline]
    pub(crate) fn write_json(
        self,
        out: &mut Vec<u8>,
        shape: Shape,
        role: DateRole,
    ) -> Result<(), Fault> {
        let value = self.in_role(role)?;
        if value.is_in_calendar() || role == DateRole::TextKey {
            out.push(b'"');
            value.write(out, shape)?;
            out.push(b'"');
        } else {
            out.extend_from_slice(b"null");
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn write(self, out: &mut Vec<u8>, shape: Shape) -> Result<(), Fault> {
        if self.year > 9999 || self.clock.hour > 23 {
            return Err(Fault::OutOfRange);
        }
        let mut text = *b"0000-00-00";
        fill_digits(&mut text[..4], self.year);
        fill_digits(&mut text[5..7], self.month);
        fill_digits(&mut text[8..], self.day);
        out.extend_from_slice(&text);
        match shape {
            Shape::Date => Ok(()),
            Shape::DateTime { fraction } => {
                out.push(b' ');
                self.clock.write(out, fraction)
            }
        }
    }
}

impl Time {
    /// The seconds and the fraction are one biased number, so a negative fraction borrows from the
    /// seconds.
    pub(crate) fn read(data: &mut &[u8], fraction: u8) -> Result<Self, Fault> {
        let len = fraction_len(fraction);
        let signed = big_endian(data, 3 + len)? as i64 - (1 << (23 + 8 * len));
        let bits = signed.unsigned_abs();
        let micros = (bits & ((1 << (8 * len)) - 1)) * MICROS_PER_UNIT[len];
        Ok(Self {
            negative: signed < 0,
            clock: Clock::from_bits(bits >> (8 * len), micros as u32),
        })
    }

    /// The form from before MySQL 5.6.4: the number ±hhmmss.
    pub(crate) fn read_old(data: &mut &[u8]) -> Result<Self, Fault> {
        let digits = signed_little_endian(data, 3)?;
        Ok(Self {
            negative: digits < 0,
            clock: Clock::from_hhmmss(digits.unsigned_abs() as u32),
        })
    }

    /// The 64-bit form inside JSON.
    pub(crate) fn from_packed(packed: i64) -> Self {
        let bits = packed.unsigned_abs();
        Self {
            negative: packed < 0,
            clock: Clock::from_bits(bits >> 24, bits as u32 & 0xFF_FFFF),
        }
    }

    pub(crate) fn write_json(self, out: &mut Vec<u8>, fraction: u8) -> Result<(), Fault> {
        out.push(b'"');
        self.write(out, fraction)?;
        out.push(b'"');
        Ok(())
    }

    pub(crate) fn write(self, out: &mut Vec<u8>, fraction: u8) -> Result<(), Fault> {
        if self.negative {
            out.push(b'-');
        }
        match self.clock.hour {
            ..100 => {}
            hour @ 100..=838 => out.push(b'0' + (hour / 100) as u8),
            _ => return Err(Fault::OutOfRange),
        }
        self.clock.write(out, fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_day_of_the_epoch_follows_the_one_before() {
        let mut expected = DateTime {
            year: 1970,
            month: 1,
            day: 1,
            clock: Clock {
                second: 1,
                ..MIDNIGHT
            },
        };
        for seconds in (1..=u32::MAX).step_by(86_400) {
            assert_eq!(DateTime::from_epoch(seconds, 0), expected);
            let next_day = DateTime {
                day: expected.day + 1,
                ..expected
            };
            let next_month = DateTime {
                month: expected.month + 1,
                day: 1,
                ..expected
            };
            let next_year = DateTime {
                year: expected.year + 1,
                month: 1,
                day: 1,
                ..expected
            };
            expected = [next_day, next_month, next_year]
                .into_iter()
                .find(|date| date.is_in_calendar())
                .unwrap();
        }
        assert_eq!((expected.year, expected.month, expected.day), (2106, 2, 8));
    }
}
