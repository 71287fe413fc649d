//! Columns whose values must not leave capture.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ColumnId, TableName};

/// The masks, in rising order of strength.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mask {
    /// The number changes with the secret.
    Hashed(u64),
    Starred,
    Excluded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MaskedColumn {
    pub column: ColumnId,
    /// The column's present name, which a definition that is published may lack.
    pub name: String,
    pub mask: Mask,
    /// What the table and the column were called when the settings matched them. The mask follows
    /// their renames.
    pub rule: (TableName, String),
    /// Other names under which the settings have matched them. The mask stays while any rule stands.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub other_rules: BTreeSet<(TableName, String)>,
}

impl MaskedColumn {
    pub fn rules(&self) -> impl Iterator<Item = &(TableName, String)> {
        self.other_rules.iter().chain([&self.rule])
    }
}

impl Mask {
    pub const STARS: &str = "***";
}
