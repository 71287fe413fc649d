//! MySQL names as Doris names. `docs/types.md` states the rule; it must never change, because
//! users' tables carry the results.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use lockstep_config::Policy;
use lockstep_table::{ColumnId, TableDef, TableName, fold_as_doris};
use lockstep_wire::{SchemaVersion, Sequence, TableId, short_hash};
use regex::Regex;

const STEM_CHARS: usize = 50;
const MOST_CHARS: usize = 64;
/// Pinned, so that neither a newer regex crate nor Doris's Java changes the answer.
const LETTER: &str = r"[\p{L}&&\p{Age:6.0}]";

struct Rule {
    refused_char: Regex,
    refused_start: Regex,
}

impl Rule {
    fn new(first: &str, other: &str, prefixes: &str) -> Self {
        let compile = |pattern: String| Regex::new(&pattern).expect("the patterns are constant");
        Self {
            refused_char: compile(format!("[^{LETTER}{other}]")),
            refused_start: compile(format!("^(?:[^{LETTER}{first}]{prefixes})")),
        }
    }

    fn apply(&self, name: &str) -> String {
        static LOOKS_MAPPED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("__[0-9a-fA-F]{12}$").expect("constant"));
        let legal = self.refused_char.replace_all(name, "_");
        let lead = if self.refused_start.is_match(&legal) {
            "x"
        } else {
            ""
        };
        if legal == name
            && lead.is_empty()
            && !LOOKS_MAPPED.is_match(name)
            && name.chars().count() <= MOST_CHARS
        {
            return name.into();
        }
        mapped(
            &lead
                .chars()
                .chain(legal.chars())
                .take(STEM_CHARS)
                .collect::<String>(),
            name,
        )
    }
}

fn mapped(stem: &str, original: &str) -> String {
    format!("{stem}__{:012x}", short_hash(original))
}

pub fn table(name: &TableName) -> TableName {
    static RULE: LazyLock<Rule> = LazyLock::new(|| Rule::new("", r"0-9_\-", ""));
    TableName::new(RULE.apply(&name.database), RULE.apply(&name.table))
}

pub fn column(name: &str) -> String {
    static RULE: LazyLock<Rule> = LazyLock::new(|| {
        Rule::new(
            "0-9_@",
            r"0-9_.,+\-/?@\#$%\^\&*",
            "|(?i-u:mva?_|__doris_|_lockstep_)",
        )
    });
    RULE.apply(name)
}

/// Whether Doris takes the two for the name of one column. MySQL tells more names apart.
pub fn same_column(name: &str, other: &str) -> bool {
    name == other || fold_as_doris(name) == fold_as_doris(other)
}

/// The name that a column has if another column of its table has claimed [`column`]'s. Only kept
/// names can collide.
pub fn twin_column(name: &str) -> String {
    mapped(&name.chars().take(STEM_CHARS).collect::<String>(), name)
}

/// Whether the Doris column can stand for a MySQL column of this very name.
pub fn stands_for(doris_name: &str, name: &str) -> bool {
    doris_name == column(name) || doris_name == twin_column(name)
}

/// The names of a table's columns, no two of which Doris takes for equal.
pub fn columns(table: &TableDef) -> HashMap<ColumnId, String> {
    let mut claimed = HashSet::new();
    let mut names = HashMap::new();
    for source in lockstep_table::by_seniority(table) {
        let name = column(&source.name);
        let is_free = claimed.insert(fold_as_doris(&name));
        names.insert(
            source.id,
            if is_free {
                name
            } else {
                twin_column(&source.name)
            },
        );
    }
    names
}

/// Where a MySQL table is in this sink.
pub fn table_in(sink: &lockstep_config::Doris, name: &TableName, policy: &Policy) -> TableName {
    table(&TableName::new(
        sink.database_for(&name.database),
        &policy.table,
    ))
}

/// A name for a table that Lockstep needs for a while. It has the mapped form, so no kept name
/// equals it.
pub fn scratch_table(
    purpose: &str,
    database: &str,
    table: TableId,
    version: SchemaVersion,
) -> TableName {
    TableName::new(
        database,
        mapped(
            &format!("lockstep_{purpose}"),
            &format!("{table} {}", version.0),
        ),
    )
}

/// Whether the name has the form that [`scratch_table`] gives for this purpose.
pub fn is_scratch_table(purpose: &str, name: &TableName) -> bool {
    let hash = name.table.strip_prefix(&format!("lockstep_{purpose}__"));
    hash.is_some_and(|hash| hash.len() == 12)
}

/// A name for data that a policy keeps apart from `table`, such as `orders_dropped_20240229__` and
/// a hash.
pub fn kept_table(table: &TableName, what: &str, since: Sequence) -> TableName {
    kept_part(table, "", what, since)
}

/// Does as `kept_table` for the data of one shard, of which one statement can change several.
pub fn kept_part(table: &TableName, origin: &str, what: &str, since: Sequence) -> TableName {
    let day = jiff::Timestamp::from_millisecond(since.unix_millis() as i64).unwrap_or_default();
    let stem = format!("{:.32}_{what}_{}", table.table, day.strftime("%Y%m%d"));
    TableName::new(
        &table.database,
        mapped(&stem, &format!("{} {}{origin}", table.table, since.0)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_doris_accepts_are_kept() {
        for name in ["orders", "a-b", "订单", "Été_1"] {
            assert_eq!(
                table(&TableName::new(name, name)),
                TableName::new(name, name)
            );
        }
        for name in ["_id", "2fa", "unit.price", "x,y", "编号", "mvp"] {
            assert_eq!(column(name), name);
        }
    }

    #[test]
    fn refused_names_are_mapped_apart() {
        let of = |name| table(&TableName::new("d", name)).table;
        assert_eq!(of("a.b"), "a_b__2e7336dc8eba");
        assert_ne!(of("a.b"), of("a b"));
        assert_ne!(of("a_b__2e7336dc8eba"), of("a.b"));
        assert!(of("2024_log").starts_with("x2024_log__"));
        assert_eq!(of(&"$".repeat(64)).len(), 64);
        assert_eq!(table(&TableName::new("d", "a".repeat(65))).table.len(), 64);
        for name in ["MV_total", "_lockstep_seq", "__DORIS_DELETE_SIGN__", "$a"] {
            assert!(column(name).starts_with(&format!("x{name}__")), "{name}");
        }
    }
}
