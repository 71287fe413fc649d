//! Which tables are captured.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use lockstep_table::{SYSTEM_DATABASES, TableName};
use regex::{Regex, RegexBuilder};

#[derive(Clone, Debug)]
pub struct TableFilter {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl TableFilter {
    /// `ignore_case` follows the server's `lower_case_table_names`.
    pub fn new(include: &[String], exclude: &[String], ignore_case: bool) -> Result<Self> {
        ensure!(!include.is_empty(), "mysql.include is empty; name some tables, such as [\"shop.*\"]");
        let parse = |setting: &str, patterns: &[String]| -> Result<Vec<Pattern>> {
            let one = |text: &String| Pattern::parse(text, ignore_case).with_context(|| format!("{setting} {text:?}"));
            patterns.iter().map(one).collect()
        };
        Ok(Self { include: parse("mysql.include", include)?, exclude: parse("mysql.exclude", exclude)? })
    }

    pub fn captures(&self, name: &TableName) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(name);
        self.covers(&name.database) && self.include.iter().any(matches) && !self.exclude.iter().any(matches)
    }

    pub(crate) fn covers_one_database(&self) -> bool {
        self.include.iter().all(|it| it.has_plain_database && it.database.as_str() == self.include[0].database.as_str())
    }

    /// Whether the database can hold a captured table.
    pub fn covers(&self, database: &str) -> bool {
        !SYSTEM_DATABASES.contains(&database) && self.include.iter().any(|pattern| pattern.database.is_match(database))
    }
}

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    database: Regex,
    table: Regex,
    has_plain_database: bool,
}

/// Ignores case, because a sink cannot ask MySQL whether it does.
impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, true)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}

impl Pattern {
    pub fn matches(&self, name: &TableName) -> bool {
        self.database.is_match(&name.database) && self.table.is_match(&name.table)
    }

    fn parse(text: &str, ignore_case: bool) -> Result<Self> {
        const FORM: &str = "write database.table, where * is any text, ? any character, and \\ escapes the next \
                            character; these are not regular expressions";
        let mut parts = vec![String::new()];
        let (mut chars, mut has_plain_database) = (text.chars(), true);
        while let Some(c) = chars.next() {
            has_plain_database &= parts.len() > 1 || !matches!(c, '*' | '?');
            let piece = match c {
                '.' => {
                    parts.push(String::new());
                    continue;
                }
                '*' => ".*".into(),
                '?' => ".".into(),
                '\\' => regex::escape(&chars.next().context(FORM)?.to_string()),
                // Left unescaped, these are almost always a regular expression or SQL that would match nothing.
                '|' | '[' | '(' | '%' | '`' => anyhow::bail!(FORM),
                _ => regex::escape(&c.to_string()),
            };
            parts.last_mut().expect("starts with one part").push_str(&piece);
        }
        ensure!(parts.len() == 2 && parts.iter().all(|part| !part.is_empty()), FORM);
        let whole = |part: &str| RegexBuilder::new(&format!("(?s)^{part}$")).case_insensitive(ignore_case).build();
        Ok(Self { text: text.into(), database: whole(&parts[0])?, table: whole(&parts[1])?, has_plain_database })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &str, exclude: &[String]) -> Result<TableFilter> {
        TableFilter::new(&[include.into()], exclude, false)
    }

    #[test]
    fn matches_whole_names_and_exclusion_wins() {
        let filter = filter("shop.*", &["*.tmp_?".into()]).unwrap();
        assert!(filter.captures(&TableName::new("shop", "a.b")));
        assert!(filter.captures(&TableName::new("shop", "tmp_10")));
        assert!(!filter.captures(&TableName::new("shop", "tmp_1")));
        assert!(!filter.captures(&TableName::new("shop2", "a")));
        assert!(!filter.captures(&TableName::new("Shop", "a")));
    }

    #[test]
    fn system_databases_are_never_captured() {
        assert!(!filter("*.*", &[]).unwrap().captures(&TableName::new("mysql", "user")));
    }

    #[test]
    fn a_backslash_makes_a_dot_literal() {
        assert!(filter(r"eu\.1.t", &[]).unwrap().captures(&TableName::new("eu.1", "t")));
    }

    #[test]
    fn other_pattern_languages_are_refused() {
        for pattern in ["shop", r"shop\..*x|y", "shop..*", "shop.(a|b)", "shop.%", "shop."] {
            let error = format!("{:#}", filter(pattern, &[]).unwrap_err());
            assert!(error.contains("write database.table"), "{pattern}: {error}");
        }
    }
}
