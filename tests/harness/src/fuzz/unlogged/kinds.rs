//! What a run can draw, and what the tally counts of it.

use crate::fuzz::grammar::Kind;

/// A case in which the docs allow a snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    Resync,
    HiddenMiddle,
    UniqueReference,
    NullIntoKeyless,
    PartialImages,
    TypeChange,
    Expressions,
}

impl Fallback {
    const ALL: [Self; 7] = [
        Self::Resync,
        Self::HiddenMiddle,
        Self::UniqueReference,
        Self::NullIntoKeyless,
        Self::PartialImages,
        Self::TypeChange,
        Self::Expressions,
    ];

    /// Every third seed has one, and they take turns.
    pub fn of_seed(seed: u64) -> Option<Self> {
        seed.is_multiple_of(3)
            .then(|| Self::ALL[(seed / 3) as usize % Self::ALL.len()])
    }

    pub fn kind(self) -> Kind {
        let name = match self {
            Self::Resync => "running snapshot",
            Self::HiddenMiddle => "excluded middle table",
            Self::UniqueReference => "reference to a unique column",
            Self::NullIntoKeyless => "SET NULL without a key",
            Self::PartialImages => "partial row images",
            Self::TypeChange => "another type for a column",
            Self::Expressions => "filters anywhere, and DDL on what they read",
        };
        ("fallback", name)
    }
}

pub fn all() -> Vec<Kind> {
    let mut kinds = KINDS.to_vec();
    kinds.extend(Fallback::ALL.map(Fallback::kind));
    kinds
}

const KINDS: &[Kind] = &[
    ("table", "one-to-one child"),
    ("table", "foreign key within the key"),
    ("table", "child with its own key"),
    ("table", "diamond"),
    ("table", "self-reference"),
    ("table", "fourth of a chain"),
    ("table", "referenced by more than its key"),
    ("table", "referenced by a part of its key"),
    ("table", "composite foreign key"),
    ("table", "foreign key of text"),
    ("table", "child without a key"),
    ("table", "many types without a key"),
    ("on delete", "CASCADE"),
    ("on delete", "SET NULL"),
    ("on update", "CASCADE"),
    ("on update", "SET NULL"),
    ("on update", "RESTRICT"),
    ("burst", "insert"),
    ("burst", "REPLACE"),
    ("burst", "update"),
    ("burst", "delete"),
    ("burst", "delete and insert again"),
    ("burst", "update a key twice"),
    ("burst", "swap keys"),
    ("burst", "spell a key another way"),
    ("burst", "update a key and delete"),
    ("burst", "update without a key"),
    ("burst", "delete without a key"),
    ("burst", "duplicate rows"),
    ("burst", "transaction"),
    ("burst", "foreign_key_checks = 0"),
    ("burst", "ALTER of another column"),
    ("burst", "drop a partition"),
    ("burst", "truncate a partition"),
    ("burst", "truncate several partitions"),
    ("burst", "narrow a column"),
    ("burst", "widen a column"),
    ("burst", "add a key"),
    ("burst", "change the key"),
    ("expression", "computed from a foreign key"),
    ("expression", "filter on a foreign key"),
    ("expression", "filter on a parent"),
    ("expression", "filter on a child"),
    ("expression", "filter without a key"),
    ("expression", "its column is renamed"),
    ("expression", "its table is renamed"),
    ("expression", "its column goes and returns"),
    ("pipeline", "killed service"),
    ("pipeline", "second sink"),
    ("pipeline", "replay beside cascades"),
];
