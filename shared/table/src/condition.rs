//! Describes rows by their values, where a statement has removed or may have changed them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{ColumnId, ColumnType};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub column: ColumnId,
    pub test: Test,
}

/// Values are spelt as on the wire. NULL passes only `Null`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Null,
    Below(String),
    AtLeast(String),
    Above(String),
    OneOf(Values),
    NoneOf(Values),
    /// It has more than so many characters.
    LongerThan(u64),
    /// A number or a time has a digit other than 0 after so many decimals.
    HasDecimalsPast(u8),
    /// A DATETIME is not at midnight.
    HasTime,
    EndsInSpace,
    /// It has a character that is not printable ASCII.
    NotAscii,
    /// It is not a whole number of at most so many digits, without a sign or leading zeros.
    NotDigits(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Values {
    pub values: Vec<String>,
    /// A text is compared in the form that `loose` gives it, which the values have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_loose: bool,
}

/// The rows of the partitions that a statement has dropped or emptied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedRows {
    /// A row is gone if it meets all conditions of any one list.
    pub any_of: Vec<Vec<Condition>>,
    /// The wire does not tell the partition of a row that meets one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Condition>,
}

impl RemovedRows {
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.any_of.iter().flatten().chain(&self.doubts)
    }
}

impl Values {
    pub fn exact(values: Vec<String>) -> Self {
        Self {
            values,
            is_loose: false,
        }
    }

    /// The text without trailing spaces, and with small ASCII letters.
    pub fn loose(text: &str) -> String {
        text.trim_end_matches(' ').to_ascii_lowercase()
    }

    fn contain(&self, kind: &ColumnType, value: &str) -> bool {
        if self.is_loose {
            return self.values.contains(&Self::loose(value));
        }
        (self.values.iter()).any(|listed| compare(kind, value, listed).is_eq())
    }
}

impl Test {
    pub fn on(self, column: ColumnId) -> Condition {
        Condition { column, test: self }
    }

    /// `value` is the text of a value of this type, without JSON's quotes and escapes.
    pub fn is_passed_by(&self, kind: &ColumnType, value: Option<&str>) -> bool {
        let Some(value) = value else {
            return *self == Self::Null;
        };
        let has_digits = |text: &str| text.contains(|c| matches!(c, '1'..='9'));
        match self {
            Self::Null => false,
            Self::Below(bound) => compare(kind, value, bound).is_lt(),
            Self::AtLeast(bound) => compare(kind, value, bound).is_ge(),
            Self::Above(bound) => compare(kind, value, bound).is_gt(),
            Self::OneOf(values) => values.contain(kind, value),
            Self::NoneOf(values) => !values.contain(kind, value),
            Self::LongerThan(most) => value.chars().count() as u64 > *most,
            Self::HasDecimalsPast(kept) => value
                .split_once('.')
                .and_then(|(_, decimals)| decimals.get(usize::from(*kept)..))
                .is_some_and(has_digits),
            Self::HasTime => value.split_once(' ').is_some_and(|it| has_digits(it.1)),
            Self::EndsInSpace => value.ends_with(' '),
            Self::NotAscii => value.contains(|c| !matches!(c, ' '..='~')),
            Self::NotDigits(most) => {
                let is_plain = value.parse::<u64>().is_ok_and(|it| it.to_string() == value);
                !is_plain || value.len() > usize::from(*most)
            }
        }
    }
}

/// Either side may lack decimals or a time of day that the other has.
fn compare(kind: &ColumnType, value: &str, other: &str) -> Ordering {
    use ColumnType::*;
    match kind {
        Int { .. } | Year | Decimal { .. } => number(value).cmp(&number(other)),
        Date | DateTime { .. } | Timestamp { .. } => {
            let [value, other] = [value, other].map(|it| it.trim_end_matches(['0', ' ', ':', '.']));
            value.cmp(other)
        }
        _ => value.cmp(other),
    }
}

/// The whole part, and the decimals in units of 10^-30. Both have the number's sign.
fn number(text: &str) -> (i128, i128) {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let decimals: i128 = format!("{decimals:0<30}").parse().unwrap_or_default();
    (whole.parse().unwrap_or(sign * i128::MAX), sign * decimals)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passing<'a>(test: Test, kind: ColumnType, values: &[&'a str]) -> Vec<&'a str> {
        assert!(!test.is_passed_by(&kind, None));
        let passes = |value: &&str| test.is_passed_by(&kind, Some(value));
        values.iter().copied().filter(passes).collect()
    }

    #[test]
    fn numbers_and_dates_are_compared_by_value() {
        let decimal = || ColumnType::Decimal {
            precision: 9,
            scale: 2,
            unsigned: false,
        };
        let numbers = ["-10.00", "-0.01", "0.00", "9.50", "10.00"];
        let below = |bound: &str| passing(Test::Below(bound.into()), decimal(), &numbers);
        assert_eq!(below("0"), numbers[..2]);
        assert_eq!(below("10"), numbers[..4]);

        let times = [
            "2020-01-09 23:59:59.900",
            "2020-01-10",
            "2020-01-10 00:00:00.001",
            "2020-01-11",
        ];
        let kind = || ColumnType::DateTime { fraction: 3 };
        let bound = || "2020-01-10 00:00:00".to_owned();
        assert_eq!(passing(Test::AtLeast(bound()), kind(), &times), times[1..]);
        assert_eq!(passing(Test::Above(bound()), kind(), &times), times[2..]);
        assert_eq!(passing(Test::HasTime, kind(), &times), [times[0], times[2]]);
        assert_eq!(
            passing(Test::HasDecimalsPast(1), kind(), &times),
            [times[2]]
        );
    }

    #[test]
    fn texts_are_tested_by_their_characters() {
        let texts = ["7", "007", "+7", "EU ", "é", "1234"];
        let passing = |test| passing(test, ColumnType::Json, &texts);
        assert_eq!(passing(Test::NotDigits(3)), texts[1..]);
        assert_eq!(passing(Test::LongerThan(3)), ["1234"]);
        assert_eq!(passing(Test::NotAscii), ["é"]);
        assert_eq!(passing(Test::EndsInSpace), ["EU "]);
        let mut values = Values::exact(vec!["eu".into()]);
        assert_eq!(passing(Test::NoneOf(values.clone())), texts);
        values.is_loose = true;
        assert_eq!(passing(Test::OneOf(values)), ["EU "]);
    }
}
