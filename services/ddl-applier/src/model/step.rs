//! The statements that the applier runs, and how to tell from Doris that one has run.

use lockstep_doris::{LiveColumn, quote_string};
use lockstep_table::{TableName, quote_identifier as quoted};

use super::additions::Configured;
use super::comments;
use super::layout::LayoutColumn;
use super::new_table::NewTable;
use super::selection::{Selection, from_where};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub table: TableName,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    CreateDatabase,
    Create(NewTable),
    Drop,
    Truncate,
    /// The step's table takes another name in its database.
    Rename {
        to: String,
    },
    /// The step's table takes the place of another.
    Replace {
        live: String,
        configured: Configured,
    },
    /// The step's table, whose comment is `mark`, exchanges names with another.
    Swap {
        live: String,
        mark: String,
        configured: Configured,
    },
    /// Deletes rows, such as those that a refresh did not bring again.
    Sweep {
        rows: Selection,
    },
    /// Copies rows into another table. Their sequences make it safe to repeat.
    Copy {
        to: String,
        /// It is absent if both tables are in one database.
        to_database: Option<String>,
        columns: Vec<String>,
        /// Further columns, each with the SQL for its value.
        computed: Vec<(String, String)>,
        /// Absent if the table is adopted, and has no sequences.
        rows: Option<Selection>,
    },
    AddColumn {
        column: LayoutColumn,
        after: String,
    },
    DropColumn {
        name: String,
    },
    RenameColumn {
        from: String,
        to: String,
    },
    ModifyColumns {
        columns: Vec<LayoutColumn>,
    },
    Reorder {
        names: Vec<String>,
    },
    CommentColumn {
        name: String,
        comment: String,
    },
    CommentTable {
        comment: String,
    },
}

impl Operation {
    pub fn on(self, table: &TableName) -> Step {
        Step {
            table: table.clone(),
            operation: self,
        }
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub fn definition(column: &LayoutColumn) -> String {
    let mut sql = format!(
        "{} {} {}",
        quoted(&column.name),
        column.kind,
        if column.key { "NOT NULL" } else { "NULL" }
    );
    if let Some(default) = &column.default {
        sql += &format!(" DEFAULT {default}");
    }
    if !column.comment.is_empty() {
        sql += &format!(" COMMENT {}", quote_string(&column.comment));
    }
    sql
}

impl Step {
    pub fn sql(&self, owner: &str) -> String {
        let table = self.table.quoted();
        let alter = |clause: String| format!("ALTER TABLE {table} {clause}");
        match &self.operation {
            Operation::CreateDatabase => format!(
                "CREATE DATABASE IF NOT EXISTS {}",
                quoted(&self.table.database)
            ),
            Operation::Create(new) => new.sql(&table, owner),
            Operation::Drop => format!("DROP TABLE IF EXISTS {table}"),
            Operation::Truncate => format!("TRUNCATE TABLE {table}"),
            Operation::Rename { to } => alter(format!("RENAME {}", quoted(to))),
            Operation::Replace { live, .. } | Operation::Swap { live, .. } => format!(
                "ALTER TABLE {} REPLACE WITH TABLE {} PROPERTIES ('swap' = '{}')",
                TableName::new(&self.table.database, live).quoted(),
                quoted(&self.table.table),
                matches!(self.operation, Operation::Swap { .. })
            ),
            Operation::Sweep { rows } => format!("DELETE {}", from_where(&self.table, Some(rows))),
            Operation::Copy {
                columns,
                computed,
                rows,
                ..
            } => format!(
                "INSERT INTO {} ({}) SELECT {} {}",
                self.changed_table().quoted(),
                list(
                    columns
                        .iter()
                        .chain(computed.iter().map(|(name, _)| name))
                        .map(|name| quoted(name))
                ),
                list(
                    columns
                        .iter()
                        .map(|name| quoted(name))
                        .chain(computed.iter().map(|(_, value)| value.clone()))
                ),
                from_where(&self.table, rows.as_ref()),
            ),
            Operation::AddColumn { column, after } => alter(format!(
                "ADD COLUMN {} AFTER {}",
                definition(column),
                quoted(after)
            )),
            Operation::DropColumn { name } => alter(format!("DROP COLUMN {}", quoted(name))),
            Operation::RenameColumn { from, to } => {
                alter(format!("RENAME COLUMN {} {}", quoted(from), quoted(to)))
            }
            Operation::ModifyColumns { columns } => {
                alter(list(columns.iter().map(|column| {
                    format!("MODIFY COLUMN {}", definition(column))
                })))
            }
            Operation::Reorder { names } => alter(format!(
                "ORDER BY ({})",
                list(names.iter().map(|name| quoted(name)))
            )),
            Operation::CommentColumn { name, comment } => {
                comments::statement(&self.table, Some(name), &comments::literal(comment))
            }
            Operation::CommentTable { comment } => {
                comments::statement(&self.table, None, &comments::literal(comment))
            }
        }
    }

    /// The table whose rows or columns it changes, or which it replaces.
    pub fn changed_table(&self) -> TableName {
        let database = &self.table.database;
        match &self.operation {
            Operation::Copy {
                to, to_database, ..
            } => TableName::new(to_database.as_ref().unwrap_or(database), to),
            Operation::Replace { live, .. } | Operation::Swap { live, .. } => {
                TableName::new(database, live)
            }
            _ => self.table.clone(),
        }
    }

    /// The names that it reads or changes.
    pub fn tables(&self) -> [TableName; 2] {
        match &self.operation {
            Operation::Rename { to } => {
                [self.table.clone(), TableName::new(&self.table.database, to)]
            }
            _ => [self.table.clone(), self.changed_table()],
        }
    }

    /// Whether Doris may run it as a background job.
    pub fn may_be_heavy(&self) -> bool {
        matches!(
            self.operation,
            Operation::ModifyColumns { .. } | Operation::Reorder { .. }
        )
    }

    /// Whether the table's live columns, or its absence, show the step as done. `None` for a step
    /// that leaves no such trace; those are safe to repeat, but for a swap, which has its mark.
    pub fn shows_in(&self, live: Option<&[LiveColumn]>) -> Option<bool> {
        let find =
            |name: &str| live.and_then(|live| live.iter().find(|column| column.name == name));
        Some(match &self.operation {
            Operation::Create { .. } => live.is_some(),
            Operation::Drop | Operation::Rename { .. } | Operation::Replace { .. } => {
                live.is_none()
            }
            Operation::AddColumn {
                column: LayoutColumn { name, .. },
                ..
            }
            | Operation::RenameColumn { to: name, .. } => find(name).is_some(),
            Operation::DropColumn { name } => live.is_some() && find(name).is_none(),
            Operation::ModifyColumns { columns } => columns.iter().all(|column| {
                find(&column.name)
                    .is_some_and(|live| column.kind.is_described_as(&live.described_type))
            }),
            Operation::Reorder { names } => {
                live.is_some_and(|live| live.iter().map(|column| &column.name).eq(names))
            }
            Operation::CreateDatabase
            | Operation::Truncate
            | Operation::Swap { .. }
            | Operation::Sweep { .. }
            | Operation::Copy { .. }
            | Operation::CommentColumn { .. }
            | Operation::CommentTable { .. } => return None,
        })
    }
}
