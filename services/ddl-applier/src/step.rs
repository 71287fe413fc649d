//! The statements that the applier runs, and how to tell from Doris that one has run.

use std::ops::Range;

use lockstep_doris::{LiveColumn, quote_comment};
use lockstep_table::{TableName, quote_identifier as quoted};
use lockstep_wire::{SEQUENCE_COLUMN, Sequence};
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, LayoutColumn};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub table: TableName,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    CreateDatabase,
    Create {
        layout: Layout,
        buckets: u64,
        replication: usize,
    },
    Drop,
    Truncate,
    /// The step's table takes another name in its database.
    Rename {
        to: String,
    },
    /// The step's table takes the place of another.
    Replace {
        live: String,
    },
    /// The step's table, whose comment is `mark`, exchanges names with another.
    Swap {
        live: String,
        mark: String,
    },
    /// Deletes the rows that a refresh did not bring again.
    Sweep {
        rows: Range<Sequence>,
    },
    /// Copies rows into a table of the same database. Their sequences make it safe to repeat.
    Copy {
        to: String,
        columns: Vec<String>,
        rows: Range<Sequence>,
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
        Step { table: table.clone(), operation: self }
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn definition(column: &LayoutColumn) -> String {
    let mut sql = format!("{} {} {}", quoted(&column.name), column.kind, if column.key { "NOT NULL" } else { "NULL" });
    if let Some(default) = &column.default {
        sql += &format!(" DEFAULT {default}");
    }
    if !column.comment.is_empty() {
        sql += &format!(" COMMENT {}", quote_comment(&column.comment));
    }
    sql
}

fn create(table: &str, layout: &Layout, buckets: u64, replication: usize, owner: &str) -> String {
    let sequence = format!("{} BIGINT NOT NULL COMMENT {}", quoted(SEQUENCE_COLUMN), quote_comment(owner));
    let columns = list(layout.with_sequence(layout.columns.iter().map(definition), sequence));
    // Doris can fail a DELETE when the sequence column is also the key.
    let (key, ordering) = if layout.is_keyless() {
        (quoted(SEQUENCE_COLUMN), String::new())
    } else {
        let key = list(layout.key().map(|column| quoted(&column.name)));
        (key, format!(", 'function_column.sequence_col' = '{SEQUENCE_COLUMN}'"))
    };
    format!(
        "CREATE TABLE {table} ({columns}) UNIQUE KEY({key}) COMMENT {} DISTRIBUTED BY HASH({key}) BUCKETS {buckets} \
         PROPERTIES ('replication_num' = '{replication}', 'enable_unique_key_merge_on_write' = 'true', \
         'light_schema_change' = 'true'{ordering})",
        quote_comment(&layout.comment)
    )
}

fn from_where(table: &TableName, rows: &Range<Sequence>) -> String {
    let (table, sequence) = (table.quoted(), quoted(SEQUENCE_COLUMN));
    format!("FROM {table} WHERE {sequence} >= {} AND {sequence} < {}", rows.start.0, rows.end.0)
}

/// A query that gives one row if the table has any with these sequences.
pub fn any_row(table: &TableName, rows: &Range<Sequence>) -> String {
    format!("SELECT 1 {} LIMIT 1", from_where(table, rows))
}

impl Step {
    pub fn sql(&self, owner: &str) -> String {
        let table = self.table.quoted();
        let alter = |clause: String| format!("ALTER TABLE {table} {clause}");
        match &self.operation {
            Operation::CreateDatabase => format!("CREATE DATABASE IF NOT EXISTS {}", quoted(&self.table.database)),
            Operation::Create { layout, buckets, replication } => create(&table, layout, *buckets, *replication, owner),
            Operation::Drop => format!("DROP TABLE IF EXISTS {table}"),
            Operation::Truncate => format!("TRUNCATE TABLE {table}"),
            Operation::Rename { to } => alter(format!("RENAME {}", quoted(to))),
            Operation::Replace { live } | Operation::Swap { live, .. } => format!(
                "ALTER TABLE {} REPLACE WITH TABLE {} PROPERTIES ('swap' = '{}')",
                TableName::new(&self.table.database, live).quoted(),
                quoted(&self.table.table),
                matches!(self.operation, Operation::Swap { .. })
            ),
            Operation::Sweep { rows } => format!("DELETE {}", from_where(&self.table, rows)),
            Operation::Copy { to, columns, rows } => format!(
                "INSERT INTO {} ({columns}) SELECT {columns} {}",
                TableName::new(&self.table.database, to).quoted(),
                from_where(&self.table, rows),
                columns = list(columns.iter().map(|name| quoted(name)))
            ),
            Operation::AddColumn { column, after } => {
                alter(format!("ADD COLUMN {} AFTER {}", definition(column), quoted(after)))
            }
            Operation::DropColumn { name } => alter(format!("DROP COLUMN {}", quoted(name))),
            Operation::RenameColumn { from, to } => alter(format!("RENAME COLUMN {} {}", quoted(from), quoted(to))),
            Operation::ModifyColumns { columns } => {
                alter(list(columns.iter().map(|column| format!("MODIFY COLUMN {}", definition(column)))))
            }
            Operation::Reorder { names } => {
                alter(format!("ORDER BY ({})", list(names.iter().map(|name| quoted(name)))))
            }
            Operation::CommentColumn { name, comment } => {
                alter(format!("MODIFY COLUMN {} COMMENT {}", quoted(name), quote_comment(comment)))
            }
            Operation::CommentTable { comment } => alter(format!("MODIFY COMMENT {}", quote_comment(comment))),
        }
    }

    /// The names that it reads or changes.
    pub fn tables(&self) -> Vec<TableName> {
        let other = match &self.operation {
            Operation::Rename { to } | Operation::Copy { to, .. } => Some(to),
            Operation::Replace { live } | Operation::Swap { live, .. } => Some(live),
            _ => None,
        };
        other.map(|name| TableName::new(&self.table.database, name)).into_iter().chain([self.table.clone()]).collect()
    }

    /// Whether Doris may run it as a background job.
    pub fn may_be_heavy(&self) -> bool {
        matches!(self.operation, Operation::ModifyColumns { .. } | Operation::Reorder { .. })
    }

    /// Whether the table's live columns, or its absence, show the step as done. `None` for a step
    /// that leaves no such trace; those are safe to repeat, but for a swap, which has its mark.
    pub fn shows_in(&self, live: Option<&[LiveColumn]>) -> Option<bool> {
        let find = |name: &str| live.and_then(|live| live.iter().find(|column| column.name == name));
        Some(match &self.operation {
            Operation::Create { .. } => live.is_some(),
            Operation::Drop | Operation::Rename { .. } | Operation::Replace { .. } => live.is_none(),
            Operation::AddColumn { column: LayoutColumn { name, .. }, .. }
            | Operation::RenameColumn { to: name, .. } => find(name).is_some(),
            Operation::DropColumn { name } => live.is_some() && find(name).is_none(),
            Operation::ModifyColumns { columns } => columns
                .iter()
                .all(|column| find(&column.name).is_some_and(|live| column.kind.is_described_as(&live.described_type))),
            Operation::Reorder { names } => live.is_some_and(|live| live.iter().map(|column| &column.name).eq(names)),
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
