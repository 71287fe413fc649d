//! Gets comments into Doris as they are in MySQL.
//!
//! Doris drops the backslashes of a comment in a column's definition. In a statement that changes
//! only a comment, 2.1 resolves escapes and 4.x keeps them. So a comment that needs an escape is
//! read back, and set again if it differs.

use anyhow::Result;
use lockstep_doris::{Sql, SqlError, quote_default, quote_string};
use lockstep_table::TableName;

use super::sending::Sending;
use crate::model::comments::statement;
use crate::model::error::ApplyError;
use crate::model::layout::LayoutColumn;
use crate::model::step::{Operation, Step};

/// Sets again each of the step's comments that Doris has changed. It is safe to repeat.
pub async fn mend(sending: &Sending<'_>, step: &Step) -> Result<()> {
    for (column, wanted) in stated(&step.operation) {
        if quote_default(wanted).is_some() {
            continue;
        }
        for attempt in [quote_string(wanted), verbatim(wanted)] {
            let is_needed = match found(&sending.sink.sql, &step.table, column).await {
                Ok(Some(found)) => needs(&attempt, wanted, &found),
                Ok(None) | Err(SqlError::Refused(_)) => false,
                Err(error) => return Err(ApplyError::from(error).into()),
            };
            if !is_needed {
                continue;
            }
            match sending
                .send(step, &statement(&step.table, column, &attempt))
                .await?
            {
                Ok(_) => {}
                // The step itself has run, and a comment is not worth the table's rows.
                Err(error @ SqlError::Refused(_)) => {
                    tracing::warn!(table = %step.table, "a comment differs: {error}")
                }
                Err(error) => return Err(ApplyError::from(error).into()),
            }
        }
    }
    Ok(())
}

/// The comments that Doris may store otherwise, each with its column.
fn stated(operation: &Operation) -> Vec<(Option<&str>, &str)> {
    fn of_columns(columns: &[LayoutColumn]) -> Vec<(Option<&str>, &str)> {
        columns
            .iter()
            .map(|column| (Some(column.name.as_str()), column.comment.as_str()))
            .collect()
    }
    match operation {
        Operation::Create(new) => of_columns(&new.layout.columns),
        Operation::AddColumn { column, .. } => of_columns(std::slice::from_ref(column)),
        Operation::ModifyColumns { columns } => of_columns(columns),
        Operation::CommentColumn { name, comment } => vec![(Some(name), comment)],
        Operation::CommentTable { comment } => vec![(None, comment)],
        _ => Vec::new(),
    }
}

async fn found(
    sql: &Sql,
    table: &TableName,
    column: Option<&str>,
) -> Result<Option<String>, SqlError> {
    match column {
        Some(column) => sql.column_comment(table, column).await,
        None => Ok(table_comment(&sql.definition(table).await?)),
    }
}

/// `SHOW CREATE TABLE` prints it between single quotes, and escapes only its double quotes.
fn table_comment(definition: &str) -> Option<String> {
    let (_, clauses) = definition.split_once("\n) ENGINE=")?;
    let (_, rest) = clauses.split_once("\nCOMMENT '")?;
    Some(rest[..rest.rfind("'\n")?].replace("\\\"", "\""))
}

/// Whether `attempt` is the literal to try next. The verbatim one is only for a Doris that has kept
/// the escapes.
fn needs(attempt: &str, wanted: &str, found: &str) -> bool {
    let escaped = quote_string(wanted);
    let has_kept_escapes = found == &escaped[1..escaped.len() - 1];
    found != wanted && (attempt == escaped) != has_kept_escapes
}

/// The comment between quotes, with no escape added. A backslash still hides the next character
/// from Doris's lexer. So a last one gets a space after it, and where both kinds of quote would end
/// the literal, double ones become single.
fn verbatim(comment: &str) -> String {
    let has_bare = |quote: char| {
        let mut is_hidden = false;
        comment.chars().any(|letter| {
            let ends = letter == quote && !is_hidden;
            is_hidden = letter == '\\' && !is_hidden;
            ends
        })
    };
    let is_open = comment
        .chars()
        .rev()
        .take_while(|&letter| letter == '\\')
        .count()
        % 2
        == 1;
    let padding = if is_open { " " } else { "" };
    if !has_bare('\'') {
        format!("'{comment}{padding}'")
    } else if !has_bare('"') {
        format!("\"{comment}{padding}\"")
    } else {
        format!("\"{}{padding}\"", comment.replace('"', "'"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::comments::literal;

    #[test]
    fn one_kind_of_quote_needs_no_escape() {
        assert_eq!(literal("it's"), r#""it's""#);
        assert_eq!(literal(r#"5" disk"#), r#"'5" disk'"#);
        assert_eq!(literal(r"it's a\b"), r"'it\'s a\\b'");
    }

    #[test]
    fn a_verbatim_literal_ends_only_at_its_last_quote() {
        for (comment, expected) in [
            (r"a\b", r"'a\b'"),
            (r"it's a\b", r#""it's a\b""#),
            (r#"\' and ""#, r#"'\' and "'"#),
            (r"\\', DROP COLUMN a", r#""\\', DROP COLUMN a""#),
            (r"C:\", r"'C:\ '"),
            (r"C:\\", r"'C:\\'"),
            (r#"it's "so""#, r#""it's 'so'""#),
        ] {
            assert_eq!(verbatim(comment), expected);
        }
    }

    #[test]
    fn the_next_attempt_follows_from_what_doris_has_stored() {
        let wanted = r"it's a\b";
        let attempts =
            |found| [quote_string(wanted), verbatim(wanted)].map(|it| needs(&it, wanted, found));
        assert_eq!(attempts(wanted), [false, false]);
        assert_eq!(attempts("it's ab"), [true, false]);
        assert_eq!(attempts(r"it\'s a\\b"), [false, true]);
    }

    #[test]
    fn a_tables_comment_is_read_from_its_definition() {
        let printed = "CREATE TABLE `t` (\n  `a` int NULL COMMENT \"x\"\n) ENGINE=OLAP\nUNIQUE KEY(`a`)\n\
                       COMMENT 'it\\'s \\\"so\\\"'\nDISTRIBUTED BY HASH(`a`) BUCKETS 1\nPROPERTIES (\n\"a\" = \"b\"\n);";
        assert_eq!(table_comment(printed).unwrap(), r#"it\'s "so""#);
    }
}
