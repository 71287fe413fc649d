//! What a MySQL statement does to table definitions.

mod statement;

use lockstep_table::{TableDef, TableName};
pub use statement::{Change, ParseError, Schema, Session, Statement};

pub fn interpret(_sql: &str, _session: &Session, _schema: &impl Schema) -> Statement {
    Statement::Changes(vec![Change::Unclear { reason: "the grammar is not written yet".into() }])
}

pub fn definition(
    _show_create_table: &str,
    _name: &TableName,
    _lower_case_names: bool,
) -> Result<TableDef, ParseError> {
    Err(ParseError::Unsupported("reading a definition"))
}
