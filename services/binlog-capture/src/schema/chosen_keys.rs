//! The keys that `table.key` gives to tables for which MySQL declares none. No I/O happens here.

use std::sync::Arc;

use lockstep_config::{Policy, Table};
use lockstep_table::{ColumnId, ColumnType, TableDef, TableName};

#[derive(Clone, Default)]
pub struct ChosenKeys {
    /// It is empty unless one of the sections names a key.
    sections: Arc<[Table]>,
}

impl ChosenKeys {
    pub fn of(sections: &[Table]) -> Self {
        let has_keys = sections.iter().any(|section| !section.key.is_empty());
        Self {
            sections: if has_keys { sections } else { &[] }.into(),
        }
    }

    /// The columns that the settings name, if they apply to the table. An error tells why they
    /// cannot be its key, and the fix.
    pub fn named(&self, name: &TableName, definition: &TableDef) -> Result<Vec<ColumnId>, String> {
        if self.sections.is_empty() || !definition.declared_key().is_empty() {
            return Ok(Vec::new());
        }
        let mut key = Vec::new();
        for written in Policy::of(name, &self.sections).key {
            let column = definition.named(&written);
            let column =
                column.ok_or_else(|| format!("it has no column {written:?}; correct table.key"))?;
            if matches!(
                column.kind,
                ColumnType::Json | ColumnType::Geometry { .. } | ColumnType::Vector { .. }
            ) {
                return Err(format!(
                    "MySQL cannot read in ranges of column {written:?}; take it out of table.key"
                ));
            }
            if !key.contains(&column.id) {
                key.push(column.id);
            }
        }
        Ok(key)
    }

    /// Does as `named`, but a `former` key outlasts the renaming of its columns. A table whose key
    /// cannot be had is followed like any other without one, so it stays right.
    pub fn settle(
        &self,
        name: &TableName,
        definition: &TableDef,
        former: &[ColumnId],
    ) -> Vec<ColumnId> {
        self.named(name, definition).unwrap_or_else(|_| {
            let is_whole = former.iter().all(|&id| definition.column(id).is_some());
            if is_whole { former.into() } else { Vec::new() }
        })
    }
}

#[cfg(test)]
mod tests {
    use lockstep_wire::Action;

    use crate::rehearsal::Rehearsal;

    const BY_B_AND_A: &str = "{'match': 'd.*', 'key': ['B', 'a']}";

    fn key(rehearsal: &Rehearsal, table: &str) -> String {
        let key = rehearsal.entry(table).definition.key();
        Vec::from_iter(key.iter().map(|it| it.name.as_str())).join(" ")
    }

    #[test]
    fn the_setting_counts_only_where_mysql_declares_no_key_and_has_the_columns() {
        let tables = "CREATE TABLE t (a INT, b INT); CREATE TABLE u (a INT PRIMARY KEY, b INT); CREATE TABLE v (a INT)";
        let mut rehearsal = Rehearsal::new(BY_B_AND_A, tables);
        assert_eq!(
            ["t", "u", "v"].map(|it| key(&rehearsal, it)),
            ["b a", "a", ""]
        );

        rehearsal
            .run("ALTER TABLE t RENAME COLUMN b TO c")
            .restart(BY_B_AND_A);
        assert_eq!(key(&rehearsal, "t"), "c a");
        assert!(rehearsal.entry("t").need().is_none());
    }

    #[test]
    fn a_key_that_mysql_does_not_enforce_comes_and_goes_with_a_snapshot() {
        let mut rehearsal = Rehearsal::new(
            "",
            "CREATE TABLE t (a INT NOT NULL, b INT, id INT NOT NULL)",
        );
        for (sections, expected) in [(BY_B_AND_A, "b a"), ("", ""), (BY_B_AND_A, "b a")] {
            rehearsal.restart(sections);
            assert_eq!(key(&rehearsal, "t"), expected);
            assert!(rehearsal.entry("t").state().is_suspended());
            rehearsal.snapshot();
        }
        for clause in ["ADD PRIMARY KEY (id)", "DROP PRIMARY KEY"] {
            let changes = rehearsal.pending_changes(&format!("ALTER TABLE t {clause}"));
            assert!(
                matches!(changes[0].action, Action::SnapshotBegin { .. }),
                "{clause}"
            );
        }
    }
}
