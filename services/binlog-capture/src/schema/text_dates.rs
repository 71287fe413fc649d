//! Notes that a DATE or DATETIME holds a date that Doris has no value for, where NULL cannot stand
//! for it unnoticed. A key's column then becomes text, and a partitioning column puts its NULLs in
//! doubt.

use std::sync::Arc;

use lockstep_table::{Partitioning, TableDef, TableName};
use lockstep_wire::Cause;

use super::catalog::Catalog;
use super::entry::Entry;

/// A key's zero date is spelt otherwise from now on, so no row is published until the snapshot
/// begins.
pub fn switch(catalog: &mut Catalog, name: &TableName, column: &str) {
    tracing::info!(table = %name, "stale until its next snapshot: column {column:?} holds its first invalid date");
    catalog.edit(name, |entry| {
        let Some(column) = entry.definition.named(column).cloned() else {
            return;
        };
        entry.suspend_if_published();
        let definition = Arc::make_mut(&mut entry.definition);
        if definition.key().contains(&&column) {
            definition.text_dates.insert(column.id);
        } else if let Partitioning::Bounded(partitions) = &mut definition.partitioning {
            partitions.may_have_invalid_dates = true;
        }
        entry.request_snapshot(Cause::Requested, "it holds an invalid date");
    });
}

/// A definition from the server does not tell which dates are text, nor that rows may be in the wrong
/// partition. Only `resync` starts without those marks.
pub fn carry_over(known: &Entry, read: &mut TableDef) {
    if known.need().is_some_and(|need| need.has(Cause::Resync)) {
        return;
    }
    if known.definition.partitioning == Partitioning::Unchecked {
        read.partitioning = Partitioning::Unchecked;
    }
    for column in known
        .definition
        .columns
        .iter()
        .filter(|column| known.definition.is_text_date(column))
    {
        if let Some(id) = read.named(&column.name).map(|same| same.id) {
            read.text_dates.insert(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rehearsal::{Rehearsal, name};

    #[test]
    fn rows_that_joined_a_partition_unchecked_are_remembered() {
        let ranged = "CREATE TABLE t (id INT) DEFAULT CHARSET=utf8mb4 \
            PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (9))";
        let mut rehearsal = Rehearsal::new("", &format!("{ranged}; CREATE TABLE x (id INT)"));
        rehearsal.run(
            "ALTER TABLE t EXCHANGE PARTITION p0 WITH TABLE x WITHOUT VALIDATION;
            ALTER TABLE t ADD PARTITION (PARTITION p1 VALUES LESS THAN (3 * 9))",
        );
        let mut read = lockstep_ddl::definition(ranged, &name("t"), false).unwrap();
        carry_over(rehearsal.entry("t"), &mut read);
        assert_eq!(read.partitioning, Partitioning::Unchecked);
    }

    #[test]
    fn text_outlasts_a_new_reading_of_the_definition_but_not_a_resync() {
        let read = |columns: &str| {
            let create =
                format!("CREATE TABLE t ({columns}, PRIMARY KEY (d)) DEFAULT CHARSET=utf8mb4");
            lockstep_ddl::definition(&create, &TableName::new("d", "t"), false).unwrap()
        };
        let mut known = read("d DATE NOT NULL");
        known.text_dates.insert(known.columns[0].id);
        for (cause, stays) in [
            (Cause::Unresolved, true),
            (Cause::Damaged, true),
            (Cause::Resync, false),
        ] {
            let mut entry = Entry::new(Arc::new(known.clone()));
            entry.invalidate_schema(cause, "");
            let mut now = read("v INT, d DATE NOT NULL");
            carry_over(&entry, &mut now);
            assert_eq!(now.is_text_date(&now.columns[1]), stays, "{cause:?}");
        }
    }
}
