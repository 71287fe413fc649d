use serde::{Deserialize, Serialize};

use crate::Packed;

/// Names a column across renames. A table never reuses one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

/// A MySQL character set by its canonical lower-case name, such as `utf8mb3` or `gbk`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Charset(pub String);

impl Default for Charset {
    fn default() -> Self {
        Self("utf8mb4".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub nullable: bool,
    pub auto_increment: bool,
    pub invisible: bool,
    /// The expression of a generated column.
    pub generated: Option<String>,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum ColumnType {
    Int {
        width: IntWidth,
        unsigned: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
        unsigned: bool,
    },
    /// `digits` is the (M, D) to which MySQL rounds stored values.
    Float {
        digits: Option<(u8, u8)>,
        unsigned: bool,
    },
    Double {
        digits: Option<(u8, u8)>,
        unsigned: bool,
    },
    Bit {
        bits: u8,
    },
    Year,
    Date,
    Time {
        fraction: u8,
    },
    DateTime {
        fraction: u8,
    },
    Timestamp {
        fraction: u8,
    },
    Char {
        chars: u32,
        charset: Charset,
    },
    VarChar {
        chars: u32,
        charset: Charset,
    },
    Text {
        size: LobSize,
        charset: Charset,
    },
    Binary {
        bytes: u32,
    },
    VarBinary {
        bytes: u32,
    },
    Blob {
        size: LobSize,
    },
    Enum(Members),
    Set(Members),
    Json,
    /// `shape` is the lower-case type name, such as `point`.
    Geometry {
        shape: String,
    },
    Vector {
        dimensions: u32,
    },
    Packed {
        format: Packed,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntWidth {
    Tiny,
    Small,
    Medium,
    Int,
    Big,
}

impl IntWidth {
    pub fn bits(self) -> u8 {
        match self {
            Self::Tiny => 8,
            Self::Small => 16,
            Self::Medium => 24,
            Self::Int => 32,
            Self::Big => 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LobSize {
    Tiny,
    Plain,
    Medium,
    Long,
}

/// The labels of an ENUM or SET, in MySQL's order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub labels: Vec<String>,
    pub charset: Charset,
    /// MySQL prints definitions in utf8mb3. In labels read from there, a `?` may stand for a four-byte character.
    pub lossy: bool,
}
