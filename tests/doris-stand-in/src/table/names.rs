//! The patterns that names must match.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::settings::NameRules;

/// The rules in force in one session.
#[derive(Clone, Copy)]
pub struct Names {
    pub rules: NameRules,
    /// `enable_unicode_name_support`.
    pub unicode: bool,
}

impl Names {
    pub fn check_database(self, name: &str) -> Result<()> {
        ensure!(self.is_object_name(name), "Incorrect database name '{name}'");
        Ok(())
    }

    pub fn check_table(self, name: &str) -> Result<()> {
        ensure!(self.is_object_name(name), "Incorrect table name '{name}'");
        Ok(())
    }

    pub fn check_column(self, name: &str) -> Result<()> {
        let (old, new) = (self.rules != NameRules::New, self.rules != NameRules::Old);
        let is_space = |c: char| c.is_ascii_whitespace() || c == '\x0B';
        let is_loose = |c: char| is_space(c) || "\":".contains(c);
        let is_other = |c: char| {
            self.is_letter(c)
                || c.is_ascii_digit()
                || "._+-/?@#$%^&*,".contains(c)
                || (is_loose(c) && !(old && self.unicode))
        };
        let is_first = |c: char| !old || self.is_letter(c) || c.is_ascii_digit() || "_@/".contains(c) || is_space(c);
        let fits = name.starts_with(is_first) && name.chars().all(is_other) && name.chars().count() <= 256;
        ensure!(fits, "Incorrect column name '{name}'");

        let prefixes = [("__doris_shadow_", true), ("mv_", old), ("mva_", old), ("__doris_", new)];
        for (prefix, refused) in prefixes {
            let has_prefix = name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
            ensure!(!(refused && has_prefix), "Incorrect column name '{name}': it can't start with '{prefix}'");
        }
        Ok(())
    }

    fn is_object_name(self, name: &str) -> bool {
        name.starts_with(|c| self.is_letter(c))
            && name.chars().all(|c| self.is_letter(c) || c.is_ascii_digit() || "-_".contains(c))
            && name.chars().count() <= 64
    }

    fn is_letter(self, c: char) -> bool {
        // Doris asks Java. 2.1 runs on Java 8, which knows Unicode 6.2; 4.x on Java 17, which knows 13.0.
        static LETTERS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            ["6.2", "13.0"].map(|age| Regex::new(&format!(r"[\p{{L}}&&\p{{Age={age}}}]")).expect("a valid pattern"))
        });
        let letters = || &LETTERS[usize::from(self.rules == NameRules::New)];
        c.is_ascii_alphabetic() || (self.unicode && !c.is_ascii() && letters().is_match(c.encode_utf8(&mut [0; 4])))
    }
}

/// Compares column names as Java's `equalsIgnoreCase` does: one character at a time.
pub fn same_column(a: &str, b: &str) -> bool {
    fn fold(c: char) -> Option<char> {
        let upper = Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
        upper.unwrap_or(c).to_lowercase().next()
    }
    a.chars().map(fold).eq(b.chars().map(fold))
}
