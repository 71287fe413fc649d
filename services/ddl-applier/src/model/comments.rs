//! The statements that change only a comment.

use lockstep_doris::{quote_default, quote_string};
use lockstep_table::{TableName, quote_identifier as quoted};

/// Has no escapes where the choice of quotes can avoid them.
pub fn literal(comment: &str) -> String {
    quote_default(comment).unwrap_or_else(|| quote_string(comment))
}

/// Changes the comment of a column, or with `None` that of the table.
pub fn statement(table: &TableName, column: Option<&str>, literal: &str) -> String {
    let column = column
        .map(|name| format!("COLUMN {} ", quoted(name)))
        .unwrap_or_default();
    format!(
        "ALTER TABLE {} MODIFY {column}COMMENT {literal}",
        table.quoted()
    )
}
