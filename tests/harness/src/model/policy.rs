//! What the settings say about one table, by docs/shaping.md and docs/keeping-data.md.

use std::collections::{BTreeMap, BTreeSet};

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::definition::{Definition, Row, Value};
use super::expressions;
use super::settings::{DAY, Mask, RENAME_PREFIX, Removal, Settings};
use crate::compare::names;

/// What stands for NULL in the column of `partition_by`.
pub const NO_DAY: &str = "0001-01-01";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub is_captured: bool,
    pub name_in_doris: String,
    pub merges: bool,
    pub partition_unit: Option<&'static str>,
    pub dead_letters: bool,
    pub has_expressions: bool,
    pub soft_delete: bool,
    pub keep_on: BTreeSet<Removal>,
    pub masks: BTreeMap<String, Mask>,
    pub hash_key: String,
}

/// The settings that follow a table through renames.
#[derive(Clone, Debug, Default)]
pub struct Followed {
    /// The names that had soft deletes or `keep_on` when it left them.
    pub former_names: BTreeSet<String>,
    pub masks: BTreeSet<MaskRule>,
}

/// A column is masked for as long as the section still lists the name under which it matched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MaskRule {
    pub column: String,
    pub section: usize,
    pub listed: String,
}

impl MaskRule {
    pub fn stands_in(&self, settings: &Settings) -> bool {
        settings.sections[self.section]
            .masks
            .contains_key(&self.listed)
    }
}

impl Followed {
    /// Takes up what matches the table now, and lets go of what no longer stands.
    pub fn update(&mut self, name: &str, definition: &Definition, settings: &Settings) {
        for (place, section) in settings
            .matching(name)
            .chain(settings.matching(original_of(name)))
        {
            for column in section.masks.keys() {
                self.masks.insert(MaskRule {
                    column: column.clone(),
                    section: place,
                    listed: column.clone(),
                });
            }
        }
        self.masks
            .retain(|rule| definition.column(&rule.column).is_some() && rule.stands_in(settings));
    }

    pub fn leave(&mut self, name: &str, settings: &Settings) {
        if settings
            .matching(name)
            .any(|(_, section)| section.soft_delete || !section.keep_on.is_empty())
        {
            self.former_names.insert(name.to_owned());
        }
    }

    pub fn rename_column(&mut self, from: &str, to: &str) {
        let renamed: Vec<_> = self
            .masks
            .extract_if(.., |rule| rule.column == from)
            .collect();
        self.masks.extend(renamed.into_iter().map(|rule| MaskRule {
            column: to.to_owned(),
            ..rule
        }));
    }
}

impl Policy {
    pub fn of(name: &str, followed: &Followed, settings: &Settings) -> Self {
        let mut policy = Self {
            is_captured: settings.captures(name),
            name_in_doris: names::object(name),
            hash_key: settings.hash_key.clone(),
            ..Self::default()
        };
        for (_, section) in settings.matching(name) {
            if let Some(merged) = &section.merge_into {
                policy.name_in_doris = merged.clone();
                policy.merges = true;
            } else if section.renames {
                policy.name_in_doris = format!("{RENAME_PREFIX}{name}");
                policy.merges = false;
            }
            policy.partition_unit = section.partition_unit.or(policy.partition_unit);
            policy.dead_letters |= section.dead_letters;
            policy.has_expressions |= section.has_expressions;
        }
        let is_shard = policy.merges;
        let former_names = followed.former_names.iter().filter(|_| !is_shard);
        let names = former_names.map(String::as_str).chain([name]);
        for (_, section) in names.flat_map(|name| settings.matching(name)) {
            policy.soft_delete |= section.soft_delete;
            policy.keep_on.extend(&section.keep_on);
        }
        for rule in &followed.masks {
            let mask = settings.sections[rule.section].masks[&rule.listed];
            let strongest = policy.masks.entry(rule.column.clone()).or_insert(mask);
            *strongest = mask.max(*strongest);
        }
        policy
    }

    pub fn may_keep(&self) -> bool {
        self.soft_delete || !self.keep_on.is_empty()
    }

    pub fn keeps_rows(&self) -> bool {
        self.keep_on.contains(&Removal::Truncate) || self.keep_on.contains(&Removal::DropPartition)
    }

    pub fn publishes(&self, row: &Row) -> bool {
        !self.has_expressions || expressions::keeps(row)
    }

    pub fn excludes(&self, column: &str) -> bool {
        self.masks.get(column) == Some(&Mask::Excluded)
    }

    /// What Doris holds for a value of MySQL's.
    pub fn stored(&self, column: &str, value: &Value) -> Value {
        let Some(text) = value else {
            return (column == DAY && self.partition_unit.is_some()).then(|| NO_DAY.to_owned());
        };
        match self.masks.get(column) {
            None => Some(text.clone()),
            Some(Mask::Hashed) => {
                Some(hmac(&self.hash_key, text).expect("HMAC takes any key and text"))
            }
            Some(Mask::Starred) => Some("***".to_owned()),
            Some(Mask::Excluded) => None,
        }
    }
}

/// The copies of an online schema change are masked like the table that they are named after.
fn original_of(name: &str) -> &str {
    let original = ["_new", "_old"]
        .iter()
        .find_map(|end| name.strip_prefix('_')?.strip_suffix(end));
    original.unwrap_or(name)
}

fn hmac(key: &str, text: &str) -> anyhow::Result<String> {
    let key = PKey::hmac(key.as_bytes())?;
    let digest =
        Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes())?;
    Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}
