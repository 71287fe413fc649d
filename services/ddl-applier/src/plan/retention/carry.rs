//! Carries rows that MySQL no longer has over to a rebuilt table. No I/O happens here.

use lockstep_doris::names::same_column;
use lockstep_doris::{NO_DATE, quote_string};
use lockstep_table::{TableName, quote_identifier as quoted};
use lockstep_wire::{Action, Cause, Code, DELETED_COLUMN, PARTITION_COLUMN, SEQUENCE_COLUMN};

use crate::model::error::ApplyError;
use crate::model::layout::{Encoding, Layout, LayoutColumn};
use crate::model::selection::Selection;
use crate::model::step::{Operation, Step};
use crate::model::tables::DorisTable;
use crate::model::text_dates::carried_text;
use crate::plan::context::PlanContext;

/// The columns to copy.
pub struct Carried {
    plain: Vec<String>,
    computed: Vec<(String, String)>,
    /// The new table has no soft deletes, so a marked row would pass for a live one there.
    leaves_marked_rows: bool,
}

/// How a column of one layout is found in another.
#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    /// One ALTER lies between the two, which may have renamed columns or given their names to
    /// others.
    ById,
    /// A definition that is read from the server, or is another table's, has other ids.
    ByName,
}

impl Matching {
    /// How the definition after `action` relates to the one before it.
    pub fn after(action: &Action) -> Self {
        match action {
            Action::Alter { .. }
            | Action::SnapshotBegin {
                cause: Cause::Ddl, ..
            } => Self::ById,
            _ => Self::ByName,
        }
    }

    fn find<'a>(self, column: &LayoutColumn, other: &'a Layout) -> Option<&'a LayoutColumn> {
        match self {
            Self::ById => other.column(column.id),
            Self::ByName => other.like(&column.name),
        }
    }
}

impl Carried {
    /// The columns for a copy within one table.
    pub fn all_of(layout: &Layout) -> Self {
        Self::between(layout, layout, Matching::ByName).expect("a table's rows fit it")
    }

    /// `None` unless the rows of `old` keep their identity and their values in `new`. A column that
    /// is newly masked stays behind.
    pub fn between(old: &Layout, new: &Layout, matching: Matching) -> Option<Self> {
        let has_own = |layout: &Layout, other: &Layout| {
            layout
                .columns
                .iter()
                .any(|column| !column.is_own() && matching.find(column, other).is_none())
        };
        let may_hide_a_rename =
            matching == Matching::ByName && has_own(old, new) && has_own(new, old);
        let is_keyed_alike = old
            .identity()
            .map(|was| matching.find(was, new))
            .eq(new.identity().map(Some));
        // A partition column that becomes text leaves its date to a column of ours.
        let date = new
            .partitioned_text()
            .and_then(|text| matching.find(text, old))
            .filter(|was| !was.is_text_date());
        let is_given = |column: &LayoutColumn| column.name == PARTITION_COLUMN && date.is_some();
        let has_keys = new
            .key()
            .all(|column| matching.find(column, old).is_some() || is_given(column));
        if !is_keyed_alike || !has_keys || may_hide_a_rename {
            return None;
        }
        let leaves_marked_rows = old.has_soft_deletes() && !new.has_soft_deletes();
        let mut carried = Self {
            plain: Vec::new(),
            computed: Vec::new(),
            leaves_marked_rows,
        };
        if let Some(date) = date {
            carried
                .computed
                .push((PARTITION_COLUMN.into(), quoted(&date.name)));
        }
        for was in &old.columns {
            let Some(now) = matching.find(was, new) else {
                continue;
            };
            let name = now.name.clone();
            if let Some(text) = carried_text(was, now) {
                carried.computed.push((name, text));
            } else if matches!(now.encoding, Encoding::Masked(_)) && was.encoding != now.encoding {
                continue;
            } else if !was.kind.widens_to(now.kind) || was.encoding != now.encoding {
                return None;
            } else if now.key && !was.key {
                carried
                    .computed
                    .push((name, or_no_date(&quoted(&was.name))));
            } else if !same_column(&name, &was.name) {
                carried.computed.push((name, quoted(&was.name)));
            } else {
                carried.plain.push(name);
            }
        }
        carried.plain.push(SEQUENCE_COLUMN.into());
        Some(carried)
    }

    /// Makes the copy one that can be repeated within a single table: a renamed column keeps its
    /// values under its old name too. `None` if another column has taken that name.
    pub fn within(mut self, old: &Layout, new: &Layout) -> Option<Self> {
        for was in &old.columns {
            let is_renamed = self
                .computed
                .iter()
                .any(|(_, value)| *value == quoted(&was.name));
            if is_renamed
                && new
                    .columns
                    .iter()
                    .any(|now| same_column(&now.name, &was.name))
            {
                return None;
            }
            if is_renamed {
                self.plain.push(was.name.clone());
            }
        }
        Some(self)
    }

    /// Whether the column's values are copied as they are.
    pub fn copies(&self, column: &str) -> bool {
        self.plain.iter().any(|name| name == column)
    }

    pub fn marked_deleted(self) -> Self {
        self.with(DELETED_COLUMN, "1".into())
    }

    /// `value` is the SQL for what the column gets in place of its own value.
    pub fn with(mut self, column: &str, value: String) -> Self {
        self.plain.retain(|name| name != column);
        self.computed.push((column.into(), value));
        self
    }

    pub fn copy(self, from: &TableName, to: &TableName, mut rows: Selection) -> Step {
        if self.leaves_marked_rows {
            rows.deleted = Some(false);
        }
        let to_database = Some(to.database.clone()).filter(|database| *database != from.database);
        let Self {
            plain: columns,
            computed,
            ..
        } = self;
        Operation::Copy {
            to: to.table.clone(),
            to_database,
            columns,
            computed,
            rows: Some(rows),
        }
        .on(from)
    }
}

/// `None` also if someone has changed the table that has the rows.
pub fn carried(from: &DorisTable, to: &DorisTable, context: &PlanContext) -> Option<Carried> {
    let is_altered = context.altered.as_ref() == Some(&from.name);
    Carried::between(
        &from.layout,
        &to.layout,
        if is_altered {
            Matching::ById
        } else {
            Matching::ByName
        },
    )
    .filter(|_| context.intact.contains(&from.name))
}

/// The SQL for a value in a partition column.
pub fn or_no_date(value: &str) -> String {
    format!("IFNULL({value}, {})", quote_string(NO_DATE))
}

/// `rows` are those that `setting` has kept.
pub fn cannot_carry(table: &TableName, setting: &str, rows: &Selection) -> ApplyError {
    let (quoted, condition) = (table.quoted(), rows.for_people());
    ApplyError::NeedsOperator(Code::WouldLoseRows.with(format!(
        "Doris table {table} has rows that table.{setting} kept, and they do not fit the table that is to replace it. \
         In Doris, either keep them apart with ALTER TABLE {quoted} RENAME another_name, or accept their loss with \
         DELETE FROM {quoted} WHERE {condition}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::layout::for_test;

    fn carried(old: &str, new: &str) -> Option<String> {
        let layout = |columns| for_test(columns, &Default::default());
        Carried::between(&layout(old), &layout(new), Matching::ByName)
            .map(|carried| carried.plain.join(" "))
    }

    #[test]
    fn rows_are_carried_only_where_nothing_can_change_them() {
        let old = "id INT NOT NULL, a INT NOT NULL, b INT, PRIMARY KEY (id)";
        let widened = "id BIGINT NOT NULL, c INT, b INT, a INT, PRIMARY KEY (id)";
        assert_eq!(
            carried(old, widened).as_deref(),
            Some("id a b _lockstep_seq")
        );
        assert_eq!(
            carried(old, "id INT NOT NULL, a INT, PRIMARY KEY (id)").as_deref(),
            Some("id a _lockstep_seq")
        );
        for new in [
            "id INT NOT NULL, a INT NOT NULL, b INT, PRIMARY KEY (a)",
            "id INT NOT NULL, a TINYINT, b INT, PRIMARY KEY (id)",
            "id INT NOT NULL, a INT, renamed INT, PRIMARY KEY (id)",
        ] {
            assert_eq!(carried(old, new), None, "{new}");
        }
    }
}
