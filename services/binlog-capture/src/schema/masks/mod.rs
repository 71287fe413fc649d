//! Decides which columns are masked. No I/O happens here but the reading of the secret.
//!
//! Invariant: a column stays masked for as long as the setting that first matched it stands,
//! whatever the column and its table are called by then.

pub mod guard;
#[cfg(test)]
mod guard_tests;
mod masker;
pub mod suspicion;
mod trail;
pub mod unmatched;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hmac::{Hmac, Mac};
use lockstep_config::{Config, Pattern, Table};
use lockstep_table::{
    ColumnId, Mask, MaskedColumn, SYSTEM_DATABASES, TableDef, TableName, same_column,
};
use lockstep_telemetry::Fatal;
use lockstep_wire::Code;
use sha2::Sha256;

pub use self::masker::Masker;
use self::trail::Match;
pub use self::trail::{Doubt, Former, Formers, Trail};

/// How gh-ost, pt-online-schema-change and Spirit end the names of a table's copies.
const COPY_ENDINGS: [&str; 4] = ["_gho", "_del", "_new", "_old"];

#[derive(Clone)]
pub struct Masks {
    sections: Vec<Table>,
    /// The patterns of the sections that have `masks_reviewed`.
    reviewed: Vec<Pattern>,
    /// The patterns that match a table in a database which the filter does not cover.
    uncovered: BTreeSet<String>,
    hasher: Hmac<Sha256>,
}

impl Default for Masks {
    fn default() -> Self {
        Self::of(&[], "")
    }
}

impl Masks {
    pub fn new(config: &Config) -> Result<Self> {
        if config
            .tables
            .iter()
            .all(|section| section.hash_columns.is_empty())
        {
            return Ok(Self::of(&config.tables, ""));
        }
        let secret = config.mysql.hash_secret()?;
        ensure!(
            !secret.expose().is_empty(),
            Fatal::new(
                Code::InvalidConfig,
                "mysql.hash_key is empty; give it a long random text"
            )
        );
        Ok(Self::of(&config.tables, secret.expose()))
    }

    pub fn of(sections: &[Table], secret: &str) -> Self {
        let reviewed = sections.iter().filter(|section| section.masks_reviewed);
        Self {
            reviewed: reviewed
                .flat_map(|section| section.patterns.iter().cloned())
                .collect(),
            uncovered: BTreeSet::new(),
            sections: sections
                .iter()
                .filter(|section| section.masks())
                .cloned()
                .collect(),
            hasher: Hmac::new_from_slice(secret.as_bytes())
                .expect("HMAC takes a key of any length"),
        }
    }

    fn hash(&self, text: &[u8]) -> String {
        format!(
            "{:x}",
            self.hasher
                .clone()
                .chain_update(text)
                .finalize()
                .into_bytes()
        )
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    fn columns_of<'a>(&'a self, section: &'a Table) -> impl Iterator<Item = (&'a String, Mask)> {
        let hashed = section
            .hash_columns
            .iter()
            .map(|name| (name, Mask::Hashed(self.fingerprint())));
        let starred = section
            .mask_columns
            .iter()
            .map(|name| (name, Mask::Starred));
        hashed.chain(starred).chain(
            section
                .exclude_columns
                .iter()
                .map(|name| (name, Mask::Excluded)),
        )
    }

    /// The columns that the settings name for this table, each with its mask.
    fn listed(&self, table: &TableName) -> impl Iterator<Item = (&String, Mask)> {
        self.sections
            .iter()
            .filter(|section| section.matches(table))
            .flat_map(|section| self.columns_of(section))
    }

    /// Whether a mask's section matches the name.
    pub fn names(&self, table: &TableName) -> bool {
        self.sections.iter().any(|section| section.matches(table))
    }

    /// Each pattern of each section, with each of the section's columns.
    fn pairs(&self) -> impl Iterator<Item = (&Table, &Pattern, &String)> {
        self.sections.iter().flat_map(|section| {
            let columns = section
                .hash_columns
                .iter()
                .chain(&*section.mask_columns)
                .chain(&*section.exclude_columns);
            columns.flat_map(move |column| {
                section
                    .patterns
                    .iter()
                    .map(move |pattern| (section, pattern, column))
            })
        })
    }

    fn has_pattern(&self, text: &str) -> bool {
        self.pairs().any(|(_, pattern, _)| pattern.text() == text)
    }

    fn has_match(&self, text: &str, name: &str) -> bool {
        self.pairs()
            .any(|(_, pattern, column)| pattern.text() == text && column == name)
    }

    /// Those that the table would give, if it had every column.
    fn matches_of(&self, table: &TableName) -> Vec<Match> {
        let matching = self
            .pairs()
            .filter(|(_, pattern, _)| pattern.matches(table));
        matching
            .map(|(_, pattern, column)| (pattern.text().into(), column.clone()))
            .collect()
    }

    /// The matches because of which the column is masked.
    fn matches_behind(
        &self,
        MaskedColumn {
            rule: (table, column),
            ..
        }: &MaskedColumn,
    ) -> Vec<Match> {
        let mut matches = self.matches_of(table);
        matches.retain(|(_, listed)| same_column(listed, column));
        matches
    }

    /// Whether the settings still ask for it.
    fn stands(&self, masked: &MaskedColumn) -> bool {
        masked.rules().any(|rule| self.mask_by(rule).is_some())
    }

    /// The strongest mask that the settings give the column of the table.
    fn mask_by(&self, (table, column): &(TableName, String)) -> Option<Mask> {
        let masks = self
            .listed(table)
            .filter(|(name, _)| same_column(name, column));
        masks.map(|(_, mask)| mask).max()
    }

    fn is_yet_to_come(
        &self,
        MaskedColumn {
            rule: (table, column),
            ..
        }: &MaskedColumn,
    ) -> bool {
        let mut behind = self
            .pairs()
            .filter(|(_, pattern, name)| same_column(name, column) && pattern.matches(table));
        behind.all(|(section, ..)| section.yet_to_come)
    }

    fn is_reviewed(&self, table: &TableName) -> bool {
        self.reviewed.iter().any(|pattern| pattern.matches(table))
    }

    /// Pipelines on one server may share their `[[table]]` sections, so a pattern for one of these
    /// tables is no slip.
    pub fn note_uncovered<'a>(&mut self, tables: impl Iterator<Item = &'a TableName>) {
        for table in tables.filter(|table| !SYSTEM_DATABASES.contains(&table.database.as_str())) {
            let matches = self.matches_of(table);
            self.uncovered
                .extend(matches.into_iter().map(|(pattern, _)| pattern));
        }
    }

    fn is_for_another_pipeline(&self, pattern: &Pattern) -> bool {
        self.uncovered.contains(pattern.text())
    }

    /// The masks of a table whose columns are unknown, which `carry_over` passes on by name.
    pub fn expected(&self, table: &TableName) -> Vec<MaskedColumn> {
        let masked = |(name, mask): (&String, Mask)| MaskedColumn {
            column: ColumnId::default(),
            name: name.clone(),
            mask,
            rule: (table.clone(), name.clone()),
            other_rules: Default::default(),
        };
        self.listed(table).map(masked).collect()
    }

    fn fingerprint(&self) -> u64 {
        lockstep_wire::short_hash(&self.hash(b"lockstep"))
    }

    /// The table's columns that are to be masked, given those that have been.
    pub fn masked(&self, table: &TableName, definition: &TableDef) -> Vec<MaskedColumn> {
        if self.sections.is_empty() {
            return Vec::new();
        }
        let names: Vec<_> = originals(table).chain([table.clone()]).collect();
        let settle = |column: &lockstep_table::Column| {
            let earlier = definition
                .masked
                .iter()
                .filter(|it| it.column == column.id)
                .flat_map(|it| it.rules().cloned());
            let rules = earlier.chain(names.iter().map(|name| (name.clone(), column.name.clone())));
            let standing: Vec<_> = rules
                .filter_map(|rule| Some((self.mask_by(&rule)?, rule)))
                .collect();
            let (mask, rule) = standing.iter().max_by_key(|(mask, _)| *mask)?.clone();
            let others = standing.into_iter().map(|(_, other)| other);
            Some(MaskedColumn {
                column: column.id,
                name: column.name.clone(),
                mask,
                other_rules: others.filter(|other| *other != rule).collect(),
                rule,
            })
        };
        let mut all: Vec<_> = definition.columns.iter().filter_map(settle).collect();
        // A generated column can repeat what it reads, which is a plain column or an earlier
        // generated one.
        for column in &definition.columns {
            let known = all
                .iter()
                .filter(|it| it.column == column.id || column.may_read(&it.name));
            if let Some(strongest) = known.max_by_key(|it| it.mask).cloned() {
                all.retain(|it| it.column != column.id);
                all.push(MaskedColumn {
                    column: column.id,
                    name: column.name.clone(),
                    ..strongest
                });
            }
        }
        all
    }

    pub fn masker(&self, definition: &TableDef) -> Option<Masker> {
        (!definition.masked.is_empty()).then(|| Masker::new(self.clone(), definition))
    }
}

/// The tables that this one is a copy of, if it is named like an online schema change's.
pub fn originals(table: &TableName) -> impl Iterator<Item = TableName> {
    let original = COPY_ENDINGS
        .iter()
        .find_map(|end| table.table.strip_prefix('_')?.strip_suffix(end));
    let names = original
        .into_iter()
        .flat_map(|name| [name, name.trim_start_matches('_')]);
    names.map(|name| TableName::new(&table.database, name))
}

/// Gives a table that stands in for another the masks of the columns that have the same names.
pub fn inherit(old: &[MaskedColumn], new: &mut TableDef) {
    let successors = old.iter().filter_map(|it| {
        Some(MaskedColumn {
            column: new.named(&it.name)?.id,
            ..it.clone()
        })
    });
    new.masked.extend(successors.collect::<Vec<_>>());
}

/// Passes the masks on to a definition that was read from the server, after statements that were
/// not seen. A new name may be a masked column's if it stands in that one's place, or if the masked
/// name is gone.
fn carry_over(old: &TableDef, new: &mut TableDef) {
    inherit(&old.masked, new);
    if old.columns.is_empty() {
        return;
    }
    let is_new = |name: &str| {
        old.named(name).is_none() && !old.masked.iter().any(|it| same_column(&it.name, name))
    };
    for masked in &old.masked {
        let place = old
            .columns
            .iter()
            .position(|column| column.id == masked.column);
        let is_gone = new.named(&masked.name).is_none();
        let successors = new
            .columns
            .iter()
            .enumerate()
            .filter(|(at, it)| is_new(&it.name) && (is_gone || Some(*at) == place));
        new.masked.extend(successors.map(|(_, it)| MaskedColumn {
            column: it.id,
            ..masked.clone()
        }));
    }
}

/// Whether rows that were published under `old` would be masked otherwise under `new`.
pub fn differ(old: &TableDef, new: &TableDef) -> bool {
    old.columns
        .iter()
        .filter_map(|was| Some((was, new.column(was.id)?)))
        .any(|(was, now)| {
            let mask = new.mask_of(now.id);
            // Another type can write the same value in another way.
            old.mask_of(was.id) != mask
                || matches!(mask, Some(Mask::Hashed(_))) && was.kind != now.kind
        })
}

#[cfg(test)]
mod tests {
    use lockstep_ddl::Change;

    use super::*;

    fn masks() -> Masks {
        let section = r#"{"match": "d.users", "mask_columns": "Email", "exclude_columns": "ssn", "hash_columns": "pin"}"#;
        Masks::of(&[serde_json::from_str(section).unwrap()], "key")
    }

    fn settled(table: &str, columns: &str, before: Option<&TableDef>) -> TableDef {
        let (name, create) = (
            TableName::new("d", table),
            format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4"),
        );
        let mut definition = lockstep_ddl::definition(&create, &name, false).unwrap();
        if let Some(before) = before {
            carry_over(before, &mut definition);
        }
        TableDef {
            masked: masks().masked(&name, &definition),
            ..definition
        }
    }

    pub fn names(definition: &TableDef) -> Vec<&str> {
        definition
            .masked
            .iter()
            .map(|masked| masked.name.as_str())
            .collect()
    }

    #[test]
    fn a_rename_that_was_not_seen_masks_every_new_column() {
        let before = settled("users", "id INT, email TEXT, ssn TEXT", None);
        let after = settled(
            "people",
            "id INT, ssn TEXT, mail TEXT, age INT",
            Some(&before.visible()),
        );
        assert_eq!(names(&after), ["ssn", "mail", "age"]);
        assert_eq!(
            names(&settled(
                "users",
                "id INT, email TEXT, ssn TEXT, age INT",
                Some(&before)
            )),
            ["email", "ssn"]
        );
    }

    #[test]
    fn a_name_that_passed_to_a_new_column_hides_neither() {
        let before = settled("users", "id INT, ssn TEXT", None);
        assert_eq!(
            names(&settled(
                "users",
                "id INT, old TEXT, ssn TEXT, age INT",
                Some(&before)
            )),
            ["old", "ssn"]
        );
    }

    #[test]
    fn a_rename_that_is_not_trusted_takes_the_masks_along() {
        let filter = lockstep_config::TableFilter::new(&["d.*".into()], &[], false).unwrap();
        let mut catalog = crate::schema::catalog::Catalog::new(
            filter,
            masks(),
            Default::default(),
            Default::default(),
        );
        let ([from, to], columns) = (
            ["users", "people"].map(|it| TableName::new("d", it)),
            "id INT, ssn TEXT",
        );
        let created = Change::Created {
            name: from.clone(),
            definition: settled("users", columns, None),
            like: None,
        };
        crate::schema::changes::apply(&mut catalog, vec![created], false);
        crate::schema::changes::suspect_renames(
            &mut catalog,
            &[Change::Renamed {
                from,
                to: to.clone(),
            }],
        );
        assert_eq!(
            names(&settled(
                "people",
                columns,
                Some(&catalog.get(&to).unwrap().definition)
            )),
            ["ssn"]
        );
    }

    #[test]
    fn a_generated_column_is_masked_like_what_it_reads() {
        let columns = "a TEXT AS (LOWER(`Email`)), b TEXT AS (CONCAT(a, ssn)), c INT AS (email_id), email TEXT, ssn TEXT, email_id INT";
        let found = settled("users", columns, None)
            .masked
            .into_iter()
            .map(|it| (it.name, it.mask));
        let wanted = [
            ("a", Mask::Starred),
            ("b", Mask::Excluded),
            ("email", Mask::Starred),
            ("ssn", Mask::Excluded),
        ];
        assert!(found.eq(wanted.map(|(name, mask)| (name.to_owned(), mask))));
    }

    #[test]
    fn an_online_schema_changes_copies_are_masked_too() {
        for (table, count) in [
            ("_users_gho", 1),
            ("__users_new", 1),
            ("users_new", 0),
            ("_other_new", 0),
        ] {
            assert_eq!(
                settled(table, "email TEXT", None).masked.len(),
                count,
                "{table}"
            );
        }
    }

    #[test]
    fn null_stays_null_and_a_hash_is_hmac_sha256_of_the_text() {
        let masker = masks()
            .masker(&settled(
                "users",
                "ssn INT, email TEXT, id INT, pin TEXT",
                None,
            ))
            .unwrap();
        let apply_masks = |image: &str| {
            let mut image = image.as_bytes().to_vec();
            masker.apply_masks(&mut image);
            String::from_utf8(image).unwrap()
        };
        assert_eq!(
            apply_masks(r#"{"ssn":1,"email":null,"id":2,"pin":null}"#),
            r#"{"email":null,"id":2,"pin":null}"#
        );
        assert_eq!(
            apply_masks(
                r#"{"ssn":1,"email":"a\",b","id":2,"pin":"The quick brown fox jumps over the lazy \u0064og"}"#
            ),
            r#"{"email":"***","id":2,"pin":"f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8"}"#
        );
    }
}
