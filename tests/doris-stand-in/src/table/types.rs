//! Column types: their spellings, and which may be altered to which.

use anyhow::{Result, bail, ensure};

use crate::Profile;
use DataType::{
    BigInt, Boolean, Char, Date, DateTime, Decimal, Double, Float, Int, Json, LargeInt,
};
use DataType::{SmallInt, Text, TinyInt, Varchar};

pub const MAX_VARCHAR_BYTES: usize = 65_533;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    LargeInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(usize, usize),
    Date,
    DateTime(usize),
    Char(usize),
    Varchar(usize),
    /// STRING.
    Text,
    Json,
}

impl DataType {
    /// The type that a definition means by `name(arguments)`.
    pub fn from_sql(name: &str, arguments: &[usize]) -> Result<Self> {
        Ok(match (name.to_ascii_lowercase().as_str(), arguments) {
            ("boolean", []) => Boolean,
            ("tinyint", [] | [_]) => TinyInt,
            ("smallint", [] | [_]) => SmallInt,
            ("int" | "integer", [] | [_]) => Int,
            ("bigint", [] | [_]) => BigInt,
            ("largeint", [] | [_]) => LargeInt,
            ("float", []) => Float,
            ("double", []) => Double,
            ("decimal" | "decimalv3", &[precision, scale]) => {
                ensure!(
                    (1..=38).contains(&precision),
                    "Precision of decimal must between 1 and 38: {precision}"
                );
                ensure!(
                    scale <= precision,
                    "Scale of decimal must not be greater than its precision: {scale}"
                );
                Decimal(precision, scale)
            }
            ("date" | "datev2", []) => Date,
            ("datetime" | "datetimev2", []) => DateTime(0),
            ("datetime" | "datetimev2", &[digits]) => {
                ensure!(
                    digits <= 6,
                    "Scale of Datetime/Time must between 0 and 6: {digits}"
                );
                DateTime(digits)
            }
            ("char", &[bytes]) => {
                ensure!(
                    (1..=255).contains(&bytes),
                    "CHAR size must be > 0 and <= 255: {bytes}"
                );
                Char(bytes)
            }
            ("varchar", &[bytes]) => {
                ensure!(
                    (1..=MAX_VARCHAR_BYTES).contains(&bytes),
                    "VARCHAR size must be > 0 and <= 65533: {bytes}"
                );
                Varchar(bytes)
            }
            ("string" | "text", []) => Text,
            ("json" | "jsonb", []) => Json,
            ("time", _) => bail!("Time type is not supported for olap table"),
            _ => bail!(crate::not_modelled(format_args!(
                "the type {name} with {} arguments",
                arguments.len()
            ))),
        })
    }

    pub fn integer_bits(self) -> Option<u32> {
        match self {
            TinyInt => Some(8),
            SmallInt => Some(16),
            Int => Some(32),
            BigInt => Some(64),
            LargeInt => Some(128),
            _ => None,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Char(_) | Varchar(_) | Text)
    }

    pub fn name(self) -> &'static str {
        match self {
            Boolean => "boolean",
            TinyInt => "tinyint",
            SmallInt => "smallint",
            Int => "int",
            BigInt => "bigint",
            LargeInt => "largeint",
            Float => "float",
            Double => "double",
            Decimal(..) => "decimal",
            Date => "date",
            DateTime(_) => "datetime",
            Char(_) => "char",
            Varchar(_) => "varchar",
            Text => "text",
            Json => "json",
        }
    }

    /// As DESC prints it.
    pub fn spelling(self, old: bool) -> String {
        let name = if old {
            self.name().to_ascii_uppercase()
        } else {
            self.name().to_owned()
        };
        match self {
            Decimal(precision, scale) if old => format!("{name}({precision}, {scale})"),
            Decimal(precision, scale) => format!("{name}({precision},{scale})"),
            Char(size) | Varchar(size) | DateTime(size @ 1..) => format!("{name}({size})"),
            _ => name,
        }
    }

    /// As SHOW FULL COLUMNS prints it.
    pub fn internal_spelling(self) -> String {
        match self {
            Decimal(precision, scale) => format!("decimalv3({precision},{scale})"),
            Date => "datev2".to_owned(),
            DateTime(digits) => format!("datetimev2({digits})"),
            _ => self.to_string(),
        }
    }

    /// The bytes that a VARCHAR needs before a number may be altered to it.
    fn printed_width(self) -> Option<usize> {
        match self {
            TinyInt => Some(4),
            SmallInt => Some(6),
            Int => Some(11),
            BigInt => Some(20),
            LargeInt => Some(40),
            Float => Some(24),
            Double => Some(32),
            Decimal(precision, _) => Some(precision + 2),
            _ => None,
        }
    }

    /// Whether the stand-in knows what an INSERT makes of a value that fits.
    pub fn inserts_into(self, to: Self) -> bool {
        let is_whole = self == Boolean || self.integer_bits().is_some();
        let is_exact = |it: Self| it.integer_bits().is_some() || matches!(it, Decimal(..));
        (is_whole && (to.integer_bits().is_some() || to.is_text()))
            || (is_exact(self) && is_exact(to))
            || (self.is_text() && !matches!(to, Boolean | Json))
            || (self, to) == (Double, Float)
            || self.check_alter_to(to, Profile::V4).is_ok()
    }

    pub fn check_alter_to(self, to: Self, profile: Profile) -> Result<()> {
        let allowed = match (self, to) {
            _ if self == to => true,
            (Char(old), Char(new) | Varchar(new)) | (Varchar(old), Varchar(new)) => {
                ensure!(
                    new >= old || profile == Profile::V4,
                    "Cannot shorten string length"
                );
                ensure!(
                    new >= old,
                    "Shorten type length is prohibited, srcType={self}, dstType={to}"
                );
                true
            }
            (_, Varchar(bytes)) if self.printed_width().is_some() => {
                ensure!(
                    Some(bytes) >= self.printed_width(),
                    "Can not change from wider type {self} to narrower type {to}"
                );
                true
            }
            (_, Text) if self.printed_width().is_some() => true,
            (_, Float | Double) if self.integer_bits().is_some() => true,
            (Char(_) | Varchar(_), _) if to.integer_bits().is_some() => true,
            (Char(_) | Varchar(_), Text | Float | Double) | (Varchar(_), Json | Date) => true,
            (Float, Double)
            | (Decimal(..), Decimal(..))
            | (Text, Json)
            | (Json, Text | Varchar(_)) => true,
            (Date | DateTime(_), Date | DateTime(_)) => true,
            _ => self
                .integer_bits()
                .zip(to.integer_bits())
                .is_some_and(|(old, new)| new > old),
        };
        ensure!(
            allowed,
            "Can not change {} to {}",
            self.spelling(true),
            to.spelling(true)
        );
        Ok(())
    }
}

impl std::fmt::Display for DataType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.spelling(false))
    }
}
