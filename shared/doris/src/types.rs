use std::fmt;

use lockstep_table::ColumnType;
use serde::{Deserialize, Serialize};

use crate::quote_string;

const MAX_VARCHAR_BYTES: u64 = 65533;
const MAX_DECIMAL_DIGITS: u8 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DorisType {
    Integer { bits: u8 },
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    DateTime { fraction: u8 },
    Varchar { bytes: u64 },
    String,
}

impl DorisType {
    /// A value of this type in SQL. Doris would compare an exact number with a string as two DOUBLEs.
    pub fn literal(self, text: &str) -> String {
        let is_numeral = |byte: u8| byte.is_ascii_digit() || b"-.".contains(&byte);
        let is_exact = matches!(self, Self::Integer { .. } | Self::Decimal { .. });
        if is_exact && text.bytes().all(is_numeral) {
            text.into()
        } else {
            quote_string(text)
        }
    }

    /// The mapping of `docs/types.md`.
    pub fn of(kind: &ColumnType, key: bool) -> Self {
        let integer = |bits: u8| Self::Integer {
            bits: bits.next_power_of_two().max(8),
        };
        let text = |bytes: u64| match bytes {
            ..=MAX_VARCHAR_BYTES => Self::Varchar {
                bytes: bytes.max(1),
            },
            _ if key => Self::Varchar {
                bytes: MAX_VARCHAR_BYTES,
            },
            _ => Self::String,
        };
        match *kind {
            ColumnType::Int { width, unsigned } => integer(width.bits() + u8::from(unsigned)),
            ColumnType::Bit { bits } => integer(bits + 1),
            ColumnType::Year => integer(16),
            ColumnType::Decimal {
                precision: precision @ ..=MAX_DECIMAL_DIGITS,
                scale,
                ..
            } => Self::Decimal { precision, scale },
            ColumnType::Decimal { .. } => text(68),
            ColumnType::Float { .. } | ColumnType::Double { .. } if key => text(32),
            ColumnType::Float { .. } => Self::Float,
            ColumnType::Double { .. } => Self::Double,
            ColumnType::Date => Self::Date,
            ColumnType::DateTime { fraction } | ColumnType::Timestamp { fraction } => {
                Self::DateTime { fraction }
            }
            ColumnType::Time { .. } => text(17),
            ColumnType::Packed { format } => text(format.chars().into()),
            ColumnType::Char { chars, .. } | ColumnType::VarChar { chars, .. } => {
                text(4 * u64::from(chars))
            }
            ColumnType::Binary { bytes } | ColumnType::VarBinary { bytes } => {
                text(4 * u64::from(bytes).div_ceil(3))
            }
            ColumnType::Text { .. }
            | ColumnType::Blob { .. }
            | ColumnType::Enum(_)
            | ColumnType::Set(_)
            | ColumnType::Json
            | ColumnType::Geometry { .. }
            | ColumnType::Vector { .. } => text(u64::MAX),
        }
    }

    /// Whether Doris can ALTER a value column to `wider` and keep every value.
    pub fn widens_to(self, wider: Self) -> bool {
        match (self, wider) {
            (Self::Integer { bits }, Self::Integer { bits: more }) => more >= bits,
            (
                Self::Decimal { precision, scale },
                Self::Decimal {
                    precision: digits,
                    scale: decimals,
                },
            ) => decimals >= scale && digits - decimals >= precision - scale,
            (Self::DateTime { fraction }, Self::DateTime { fraction: more }) => more >= fraction,
            (Self::Varchar { bytes }, Self::Varchar { bytes: more }) => more >= bytes,
            (Self::Float, Self::Double)
            | (Self::Date, Self::DateTime { .. })
            | (Self::Varchar { .. }, Self::String) => true,
            _ => self == wider,
        }
    }

    /// Whether `DESC` means this type. Releases spell types differently.
    pub fn is_described_as(self, described: &str) -> bool {
        match self {
            Self::Decimal { precision, scale } if Self::lacks_sizes(described) => {
                scale == 0 || precision == 9
            }
            _ => Self::described(described) == Some(self),
        }
    }

    /// `None` for a type that Lockstep never makes.
    pub fn described(described: &str) -> Option<Self> {
        let described = plain(described);
        let (name, sizes) = described
            .trim_end_matches(')')
            .split_once('(')
            .unwrap_or((&described, "0"));
        Some(match name {
            "FLOAT" => Self::Float,
            "DOUBLE" => Self::Double,
            "DECIMAL" => {
                let (precision, scale) = sizes.split_once(',')?;
                Self::Decimal {
                    precision: precision.parse().ok()?,
                    scale: scale.parse().ok()?,
                }
            }
            "DATE" => Self::Date,
            "DATETIME" => Self::DateTime {
                fraction: sizes.parse().ok()?,
            },
            "VARCHAR" => Self::Varchar {
                bytes: sizes.parse().ok()?,
            },
            "STRING" | "TEXT" => Self::String,
            _ => [8, 16, 32, 64, 128]
                .map(|bits| Self::Integer { bits })
                .into_iter()
                .find(|it| it.to_string() == name)?,
        })
    }

    /// Whether `DESC` left out a decimal's sizes, as Doris 2.1.2 does if the scale is 0 or the
    /// precision 9.
    pub(crate) fn lacks_sizes(described: &str) -> bool {
        plain(described) == "DECIMAL"
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::DateTime { .. })
    }
}

fn plain(described: &str) -> String {
    described
        .to_uppercase()
        .replace(' ', "")
        .replace("V2", "")
        .replace("V3", "")
}

impl fmt::Display for DorisType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { bits: 8 } => f.write_str("TINYINT"),
            Self::Integer { bits: 16 } => f.write_str("SMALLINT"),
            Self::Integer { bits: 32 } => f.write_str("INT"),
            Self::Integer { bits: 64 } => f.write_str("BIGINT"),
            Self::Integer { .. } => f.write_str("LARGEINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::Date => f.write_str("DATE"),
            Self::DateTime { fraction } => write!(f, "DATETIME({fraction})"),
            Self::Varchar { bytes } => write!(f, "VARCHAR({bytes})"),
            Self::String => f.write_str("STRING"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DorisType::*;

    #[test]
    fn old_and_new_spellings_are_recognised() {
        assert!(
            Decimal {
                precision: 10,
                scale: 2
            }
            .is_described_as("DECIMALV3(10, 2)")
        );
        assert!(DateTime { fraction: 0 }.is_described_as("datetime"));
        assert!(Integer { bits: 32 }.is_described_as("int(11)"));
        assert!(String.is_described_as("text"));
        assert!(!Date.is_described_as("datetime"));
        assert!(!Varchar { bytes: 4 }.is_described_as("varchar(40)"));
    }
}
