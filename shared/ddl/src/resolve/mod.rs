//! Applies what a statement says to the definitions in force.

mod columns;
mod conversion;
mod data_type;
mod decimal;
mod engine;
mod fill;
mod foreign_keys;
mod keys;
mod misfits;
mod partitions;
mod table;
mod temporal;

use std::collections::HashMap;

pub use foreign_keys::{follow_column_renames, follow_rename};
use lockstep_table::{TableDef, TableName};
pub use table::printed_table;

use crate::statement::{
    ALTERED_TABLE, COPIED_TABLE, Change, ParseError, Result, Schema, Session, Statement,
};
use crate::syntax::{Body, CharsetChoice, Edits, Existing, Parsed};

/// What a table's edits are applied under.
struct Context<'a> {
    name: &'a TableName,
    session: &'a Session,
    schema: Option<&'a dyn Schema>,
}

pub fn statement(parsed: Parsed, session: &Session, schema: &impl Schema) -> Statement {
    let database_set = |name, choice| {
        let charset = match choice {
            CharsetChoice::Named(charset) => charset,
            CharsetChoice::Inherited => session.server_charset.clone()?,
        };
        Some(Change::DatabaseSet { name, charset })
    };
    let unclear = || Change::Unclear {
        reason: ParseError::Missing("the server's character set").to_string(),
    };
    Statement::Changes(match parsed {
        Parsed::Complete(statement) => return statement,
        Parsed::CreateDatabase {
            name,
            existing: Existing::Kept,
            ..
        } if schema.database_charset(&name).is_some() => {
            return Statement::Ignored("exists");
        }
        Parsed::CreateDatabase {
            name,
            existing,
            charset,
        } => {
            let dropped = (existing == Existing::Replaced)
                .then(|| Change::DatabaseDropped { name: name.clone() });
            let set = database_set(name, charset.unwrap_or(CharsetChoice::Inherited))
                .unwrap_or_else(unclear);
            dropped.into_iter().chain([set]).collect()
        }
        Parsed::AlterDatabase { charset: None, .. } => {
            return Statement::Ignored("database_option");
        }
        Parsed::AlterDatabase {
            name,
            charset: Some(choice),
        } => {
            vec![database_set(name, choice).unwrap_or_else(unclear)]
        }
        Parsed::CreateTable {
            name,
            existing: Existing::Kept,
            ..
        } if schema.table(&name).is_some() => {
            return Statement::Ignored("exists");
        }
        // MySQL logs the statement even if a view has the name.
        Parsed::CreateTable {
            name,
            existing: Existing::Kept,
            ..
        } if schema.may_be_view(&name) => {
            vec![Change::unknown(
                name,
                "a view may have kept the table from being created",
            )]
        }
        Parsed::RenameExisting(pairs) => {
            let renames = possible_renames(pairs, schema);
            if renames.is_empty() {
                return Statement::Ignored("exists");
            }
            renames
        }
        Parsed::CreateTable {
            name,
            existing,
            body,
        } => {
            let dropped =
                (existing == Existing::Replaced).then(|| Change::Dropped { name: name.clone() });
            let like = if let Ok(Body::Like(source)) = &body {
                Some(source.clone())
            } else {
                None
            };
            let created = match body.and_then(|body| create(&name, body, session, schema)) {
                Ok(definition) => Change::Created {
                    name,
                    definition,
                    like,
                },
                Err(error) => Change::Unknown {
                    name,
                    reason: error.to_string(),
                    like,
                },
            };
            dropped.into_iter().chain([created]).collect()
        }
        Parsed::MoveRows {
            name,
            edit,
            removes,
            others,
        } => {
            let table = schema.last_known(&name);
            let own = partitions::moved_rows(name, table, edit.as_ref(), removes, session);
            [own, others].concat()
        }
        Parsed::Rebuilt(names) => {
            let changed = |name: TableName| {
                let reason = conversion::doubt_of_copy(schema.table(&name)?, session)?.into();
                Some(Change::RowsChanged { name, reason })
            };
            let changes: Vec<_> = names.into_iter().filter_map(changed).collect();
            if changes.is_empty() {
                return Statement::Ignored("maintenance");
            }
            changes
        }
        Parsed::AlterTable {
            name,
            new_name,
            edits,
        } => {
            let renamed = new_name.clone().map(|to| Change::Renamed {
                from: name.clone(),
                to,
            });
            match edits.and_then(|edits| alter(&name, &edits, session, schema)) {
                Ok(altered) => [altered].into_iter().chain(renamed).collect(),
                // The server knows the table only by its new name.
                Err(error) => {
                    let unknown = Change::unknown(new_name.unwrap_or(name), error.to_string());
                    renamed.into_iter().chain([unknown]).collect()
                }
            }
        }
    })
}

/// Leaves out each pair whose new name is taken, because the server must have passed over it.
fn possible_renames(pairs: Vec<(TableName, TableName)>, schema: &impl Schema) -> Vec<Change> {
    let mut moved = HashMap::new();
    let mut renames = Vec::new();
    for (from, to) in pairs {
        let is_table = |name| {
            moved
                .get(name)
                .copied()
                .unwrap_or_else(|| schema.table(name).is_some())
        };
        let has_source = is_table(&from);
        if has_source || !is_table(&to) {
            moved.insert(from.clone(), false);
            moved.insert(to.clone(), has_source);
            renames.push(Change::Renamed { from, to });
        }
    }
    renames
}

fn create(
    name: &TableName,
    body: Body,
    session: &Session,
    schema: &impl Schema,
) -> Result<TableDef> {
    match body {
        Body::Like(source) => {
            let source = schema
                .table(&source)
                .ok_or(ParseError::Missing(COPIED_TABLE))?;
            Ok(TableDef {
                foreign_keys: Vec::new(),
                text_dates: Default::default(),
                chosen_key: Vec::new(),
                partitioning: partitions::of_new_table(source.partitioning.clone()),
                ..source.clone()
            })
        }
        Body::Edits(edits) => table::create(&edits, &Context::new(name, session, schema)),
    }
}

fn alter(
    name: &TableName,
    edits: &Edits,
    session: &Session,
    schema: &impl Schema,
) -> Result<Change> {
    let apply = |old| table::alter(old, edits, &Context::new(name, session, schema));
    match schema.table(name) {
        Some(old) => apply(old),
        None => schema
            .last_known(name)
            .and_then(|old| apply(old).ok())
            .ok_or(ParseError::Missing(ALTERED_TABLE)),
    }
}

impl<'a> Context<'a> {
    fn new(name: &'a TableName, session: &'a Session, schema: &'a dyn Schema) -> Self {
        Self {
            name,
            session,
            schema: Some(schema),
        }
    }
}
