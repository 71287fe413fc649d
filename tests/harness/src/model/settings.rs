//! The `[[table]]` sections of one database.

use std::collections::{BTreeMap, BTreeSet};

/// The column that every table has for `partition_by`.
pub const DAY: &str = "day";
/// What `rename` puts before a table's name.
pub const RENAME_PREFIX: &str = "ods_";

/// In rising order of strength.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mask {
    Hashed,
    Starred,
    Excluded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Truncate,
    DropPartition,
    DropTable,
    DropColumn,
}

/// The name that someone has misspelt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slip {
    Table,
    Column,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// A change of settings leaves each section its place and its pattern.
    pub sections: Vec<Section>,
    pub hash_key: String,
    /// Whether the filter leaves out the tables whose names start with `_`.
    pub excludes_helpers: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// A table's name, or with a final `*` all names that start alike.
    pub pattern: String,
    pub renames: bool,
    pub merge_into: Option<String>,
    pub partition_unit: Option<&'static str>,
    pub masks: BTreeMap<String, Mask>,
    pub yet_to_come: bool,
    pub masks_reviewed: bool,
    pub soft_delete: bool,
    pub keep_on: BTreeSet<Removal>,
    pub adopt: bool,
    pub dead_letters: bool,
    /// `table.key` names `id`. No change of the settings sets or unsets it.
    pub chooses_key: bool,
    /// It has `where` and `computed`. No change of the settings sets or unsets this either.
    pub has_expressions: bool,
}

impl Removal {
    pub const ALL: [Self; 4] = [
        Self::Truncate,
        Self::DropPartition,
        Self::DropTable,
        Self::DropColumn,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Truncate => "truncate",
            Self::DropPartition => "drop_partition",
            Self::DropTable => "drop_table",
            Self::DropColumn => "drop_column",
        }
    }
}

impl Mask {
    pub const ALL: [Self; 3] = [Self::Hashed, Self::Starred, Self::Excluded];

    pub fn setting(self) -> &'static str {
        match self {
            Self::Hashed => "hash_columns",
            Self::Starred => "mask_columns",
            Self::Excluded => "exclude_columns",
        }
    }
}

impl Settings {
    pub fn captures(&self, table: &str) -> bool {
        !(self.excludes_helpers && table.starts_with('_'))
    }

    /// The sections that match the name, each with its place.
    pub fn matching<'a>(&'a self, table: &'a str) -> impl Iterator<Item = (usize, &'a Section)> {
        self.sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.matches(table))
    }

    /// The same with a slip in each section whose masks must fail closed.
    pub fn misspelt(mut self, slip: Slip) -> Self {
        for section in self
            .sections
            .iter_mut()
            .filter(|section| !section.yet_to_come && !section.masks.is_empty())
        {
            match slip {
                Slip::Table => section.pattern.insert(0, 'q'),
                Slip::Column => {
                    let (name, mask) = section.masks.pop_last().expect("the section has masks");
                    section.masks.insert(name[1..].to_owned(), mask);
                }
            }
        }
        self
    }

    pub fn to_toml(&self, database: &str) -> String {
        self.sections
            .iter()
            .map(|section| section.to_toml(database))
            .collect()
    }
}

impl Section {
    pub fn of(pattern: &str) -> Self {
        Self {
            pattern: pattern.to_owned(),
            ..Self::default()
        }
    }

    pub fn matches(&self, table: &str) -> bool {
        self.pattern
            .strip_suffix('*')
            .map_or(self.pattern == table, |start| table.starts_with(start))
    }

    fn to_toml(&self, database: &str) -> String {
        let mut lines = Vec::new();
        if self.renames {
            lines.push(format!("rename = '{RENAME_PREFIX}{{table}}'"));
        }
        if self.chooses_key {
            lines.push("key = 'id'".to_owned());
        }
        if self.has_expressions {
            lines.push(super::expressions::SETTINGS.to_owned());
        }
        if let Some(name) = &self.merge_into {
            lines.push(format!("merge_into = '{name}'"));
        }
        if let Some(unit) = self.partition_unit {
            lines.push(format!("partition_by = '{DAY}'\npartition_unit = '{unit}'"));
        }
        for mask in Mask::ALL {
            let columns: Vec<_> = self
                .masks
                .iter()
                .filter(|(_, it)| **it == mask)
                .map(|(name, _)| name)
                .collect();
            if !columns.is_empty() {
                lines.push(format!("{} = {columns:?}", mask.setting()));
            }
        }
        if !self.keep_on.is_empty() {
            lines.push(format!(
                "keep_on = {:?}",
                self.keep_on.iter().map(|it| it.name()).collect::<Vec<_>>()
            ));
        }
        let flags = [
            ("yet_to_come", self.yet_to_come && !self.masks.is_empty()),
            ("masks_reviewed", self.masks_reviewed),
            ("soft_delete", self.soft_delete),
            ("adopt", self.adopt),
            ("dead_letters", self.dead_letters),
        ];
        for (name, is_set) in flags {
            if is_set {
                lines.push(format!("{name} = true"));
            }
        }
        if lines.is_empty() {
            return String::new();
        }
        format!(
            "[[table]]\nmatch = '{database}.{}'\n{}\n",
            self.pattern,
            lines.join("\n")
        )
    }
}
