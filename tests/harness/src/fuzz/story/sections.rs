//! Draws `[[table]]` sections, and changes to them.

use fastrand::Rng;

use super::{Author, pick};
use crate::model::{Key, Mask, Model, Removal, Section, Settings, Step, Table};

/// The columns whose values are secrets.
pub const MASKABLE: [&str; 3] = ["card", "phone", "mail"];
pub const SHARDS: &str = "s_*";
const MERGED: &str = "s";
const UNITS: [&str; 3] = ["day", "month", "year"];

/// Each family of names has a section, and sometimes the whole database has one before them.
pub fn first_settings(rng: &mut Rng, seed: u64) -> Settings {
    let has_shards = rng.u8(..3) == 0;
    let mut whole = Section {
        masks_reviewed: rng.bool(),
        chooses_key: seed % 3 == 1,
        has_expressions: seed.is_multiple_of(5),
        ..Section::of("*")
    };
    if rng.u8(..3) == 0 {
        whole.renames = rng.u8(..3) == 0;
        whole.dead_letters = rng.bool();
        draw_retention(rng, &mut whole);
    }
    let mut sections = vec![whole];
    let families = if has_shards {
        [["a", "a*"], [SHARDS, SHARDS]]
    } else {
        [["a", "a*"], ["b", "b*"]]
    };
    for patterns in families {
        let mut section = Section::of(pick(rng, &patterns));
        draw_retention(rng, &mut section);
        if section.pattern == SHARDS {
            section.merge_into = (rng.u8(..8) > 0).then(|| MERGED.to_owned());
        } else {
            section.renames = rng.u8(..5) == 0;
            section.adopt = rng.u8(..5) == 0;
        }
        section.partition_unit = (rng.u8(..3) == 0).then(|| pick(rng, &UNITS));
        section.dead_letters = rng.u8(..3) == 0;
        section.yet_to_come = rng.u8(..4) == 0;
        if rng.bool() {
            for _ in 0..rng.u8(1..=4) {
                section
                    .masks
                    .insert(pick(rng, &MASKABLE).to_owned(), pick(rng, &Mask::ALL));
            }
        }
        sections.push(section);
    }
    Settings {
        sections,
        hash_key: "first key".to_owned(),
        excludes_helpers: rng.bool(),
    }
}

fn draw_retention(rng: &mut Rng, section: &mut Section) {
    section.soft_delete = rng.u8(..5) < 2;
    if rng.bool() {
        section.keep_on = Removal::ALL
            .into_iter()
            .filter(|_| rng.u8(..3) > 0)
            .collect();
    }
}

impl Author {
    pub(super) fn change_settings(&mut self, changes_hash_key: bool) {
        let mut unchanged = self.model.settings.clone();
        if changes_hash_key {
            unchanged.hash_key = "second key".to_owned();
        }
        self.attempt(|author| {
            let mut settings = unchanged.clone();
            for _ in 0..author.rng.u8(..4) {
                author.change_section(&mut settings);
            }
            Some(vec![Step::Configure(settings)])
        });
    }

    fn change_section(&mut self, settings: &mut Settings) {
        let place = self.rng.usize(..settings.sections.len());
        let section = &mut settings.sections[place];
        match self.rng.u8(..12) {
            0 | 1 => section.soft_delete = !section.soft_delete,
            2 | 3 if !section.keep_on.is_empty() => section.keep_on.clear(),
            2 | 3 => {
                section.keep_on = Removal::ALL
                    .into_iter()
                    .filter(|_| self.rng.bool())
                    .collect()
            }
            4 | 5 => section.partition_unit = self.rng.bool().then(|| pick(&mut self.rng, &UNITS)),
            6..=8 if section.pattern != "*" => {
                let column = pick(&mut self.rng, &MASKABLE);
                if section.masks.remove(column).is_none() || self.rng.bool() {
                    section
                        .masks
                        .insert(column.to_owned(), pick(&mut self.rng, &Mask::ALL));
                    let is_meant = |table: &Table| {
                        section.matches(&table.name) && table.definition.column(column).is_some()
                    };
                    section.yet_to_come |= !self.model.tables.iter().any(is_meant);
                }
            }
            9 if section.pattern != SHARDS => section.renames = !section.renames,
            10 => section.dead_letters = !section.dead_letters,
            11 if section.pattern == SHARDS => {
                section.merge_into = section.merge_into.is_none().then(|| MERGED.to_owned())
            }
            _ => {}
        }
    }
}

/// Whether the docs promise that every table flows, rather than parks until someone changes the
/// settings.
pub fn is_supported(model: &Model) -> bool {
    let shards: Vec<_> = model
        .captured()
        .filter(|table| table.policy.merges)
        .collect();
    let fits_first = |shard: &&Table| {
        let (policy, first) = (&shard.policy, shards[0]);
        let is_usual = |name| {
            shard
                .definition
                .column(name)
                .is_some_and(|column| column.kind != "MEDIUMINT")
        };
        policy.masks == first.policy.masks
            && shard.definition.key == first.definition.key
            && shard.definition.key != Key::BigInt
            && MASKABLE.into_iter().chain(["v"]).all(is_usual)
    };
    model
        .captured()
        .any(|table| !table.name.starts_with('_') && !table.is_parent())
        && shards.iter().all(fits_first)
        && !model
            .tables
            .iter()
            .any(|table| table.is_keyless() && table.policy.soft_delete)
}
