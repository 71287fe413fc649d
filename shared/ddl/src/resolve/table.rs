//! Puts a new definition together. Creating a table is altering an empty one.

use std::collections::BTreeMap;

use lockstep_table::{Charset, Partitioning, TableDef, TableName};

use super::columns::{self, Slot};
use super::{Context, conversion, engine, fill, foreign_keys, keys, partitions};
use crate::statement::{Change, ParseError, Result, Session};
use crate::syntax::{CharsetChoice, Edits, same_name};

/// Above the limits of every server. They bound the work that a hostile statement can cause.
const MAX_COLUMNS: usize = 4096;
const MAX_KEYS: usize = 1024;
const MAX_KEY_PARTS: usize = 64;

const MAX_TABLE_COMMENT: usize = 2048;

pub fn create(edits: &Edits, context: &Context) -> Result<TableDef> {
    let charset = chosen_charset(
        edits.charset.as_ref().unwrap_or(&CharsetChoice::Inherited),
        context,
    )?;
    let empty = TableDef {
        partitioning: Partitioning::Unbounded,
        ..TableDef::default()
    };
    let (mut definition, _) = apply(&empty, charset, edits, context)?;
    definition.partitioning = partitions::of_new_table(definition.partitioning);
    Ok(definition)
}

pub fn printed_table(mut edits: Edits, name: &TableName, session: &Session) -> Result<TableDef> {
    for edit in &mut edits.columns {
        edit.spec.nullable.get_or_insert(true);
    }
    let mut definition = create(
        &edits,
        &Context {
            name,
            session,
            schema: None,
        },
    )?;
    // The server prints the keys in its own order, which their columns do not always explain.
    let place = |name: &str| {
        edits
            .keys
            .iter()
            .position(|key| key.name.as_deref() == Some(name))
    };
    definition.unique_keys.sort_by_key(|key| place(&key.name));
    keys::guess_implicit(&mut definition, &edits);
    // Asking the server again would tell no more.
    if definition.partitioning.is_unknown() {
        definition.partitioning = Partitioning::Unbounded;
    }
    Ok(definition)
}

pub fn alter(old: &TableDef, edits: &Edits, context: &Context) -> Result<Change> {
    if edits.convert.is_some() && edits.charset.is_some() && edits.convert != edits.charset {
        return Err(ParseError::Unsupported(
            "converting to one character set while defaulting to another",
        ));
    }
    let charset = match edits.convert.as_ref().or(edits.charset.as_ref()) {
        None => old.charset.clone(),
        // Some servers take DEFAULT from the session's database, others from the table's.
        Some(CharsetChoice::Inherited)
            if context.session.database.as_ref() != Some(&context.name.database) =>
        {
            return Err(ParseError::Missing("the default character set"));
        }
        Some(choice) => chosen_charset(choice, context)?,
    };
    let (definition, slots) = apply(old, charset, edits, context)?;
    let (mut fills, mut misfits) = (BTreeMap::new(), Vec::new());
    let mut rewrite = edits
        .rewrite
        .or(engine::doubt(&old.engine, &definition.engine))
        .map(String::from);
    let mut in_doubt = Vec::new();
    for (column, slot) in definition.columns.iter().zip(&slots) {
        let is_converted = edits.convert.is_some() && conversion::has_collation(&column.kind);
        if let Some(before) = slot.old.filter(|_| slot.spec.is_some() || is_converted) {
            if conversion::has_collation(&before.kind)
                || conversion::may_be_zero_filled(&before.kind)
            {
                in_doubt.push(column.id);
            }
            let doubt = conversion::doubt_of_labels(before, column, context.session);
            rewrite = rewrite.or(doubt.map(String::from));
        }
    }
    for (column, slot) in definition.columns.iter().zip(&slots) {
        let doubt = match (slot.old, slot.spec) {
            (Some(before), _) => conversion::misfits(before, column, context.session)
                .map(|tests| misfits.extend(tests.into_iter().map(|test| test.on(column.id))))
                .err()
                .or_else(|| slot.spec.and_then(conversion::doubt_of_strings))
                .or_else(|| conversion::doubt_of_inputs(column, [old, &definition], &in_doubt)),
            (None, Some(spec)) => {
                fill::existing_rows(column, spec, &definition, edits, context.session)
                    .map(|value| fills.extend(value.map(|value| (column.id, value))))
                    .err()
            }
            (None, None) => None,
        };
        rewrite = rewrite.or(doubt.map(String::from));
    }
    rewrite = rewrite.or(conversion::doubt_of_copy(&definition, context.session).map(String::from));
    Ok(Change::Altered {
        name: context.name.clone(),
        definition,
        fills,
        misfits,
        in_doubt,
        rewrite,
    })
}

fn chosen_charset(choice: &CharsetChoice, context: &Context) -> Result<Charset> {
    match choice {
        CharsetChoice::Named(charset) => Some(charset),
        CharsetChoice::Inherited => context
            .schema
            .and_then(|schema| schema.database_charset(&context.name.database)),
    }
    .cloned()
    .ok_or(ParseError::Missing("the database's character set"))
}

/// The new definition, and where each of its columns came from.
fn apply<'a>(
    old: &'a TableDef,
    charset: Charset,
    edits: &'a Edits,
    context: &Context,
) -> Result<(TableDef, Vec<Slot<'a>>)> {
    check_size(edits)?;
    check_comments(edits, context.session)?;
    let mut new = TableDef {
        charset,
        comment: edits.comment.as_ref().map_or(old.comment.clone(), |text| {
            columns::comment(text, MAX_TABLE_COMMENT)
        }),
        next_column_id: old.next_column_id,
        hashed_keys: old.hashed_keys,
        masked: old.masked.clone(),
        text_dates: old.text_dates.clone(),
        partitioning: match &edits.partitions {
            Some(edit) => partitions::after(&old.partitioning, edit, context.session),
            None => old.partitioning.clone(),
        },
        engine: engine::define(&old.engine, edits, context.name),
        ..TableDef::default()
    };
    columns::ensure_conditions_are_clear(old, edits)?;
    let skipped = columns::skipped(old, edits);
    let mut slots = columns::arrange(old, edits, &skipped)?;
    if !context.session.mariadb {
        columns::keep_generated_key_first(old, &mut slots);
    }
    columns::define(&mut new, &slots, edits.convert.is_some(), context.session)?;
    for (name, invisible) in &edits.hidden_columns {
        let column = new
            .columns
            .iter_mut()
            .find(|column| same_name(&column.name, name));
        if let Some(column) = column {
            column.invisible = *invisible;
        }
    }
    lockstep_table::rank_twins(&mut new, old);
    columns::define_period(&mut new, old, edits)?;
    let added_keys = keys::added(old, edits, &skipped);
    keys::define(&mut new, old, &slots, edits, &added_keys, context.session)?;
    foreign_keys::define(&mut new, old, edits, &added_keys, context)?;
    Ok((new, slots))
}

fn check_comments(edits: &Edits, session: &Session) -> Result<()> {
    let mut comments = edits
        .columns
        .iter()
        .map(|edit| &edit.spec.comment)
        .chain(&edits.comment);
    if comments.all(|comment| session.literals.tell_comment(comment)) {
        Ok(())
    } else {
        Err(ParseError::Missing("how the server stored a comment"))
    }
}

fn check_size(edits: &Edits) -> Result<()> {
    let columns = [
        edits.columns.len(),
        edits.dropped_columns.len(),
        edits.renamed_columns.len(),
        edits.altered_columns.len() + edits.hidden_columns.len(),
    ];
    let keys = [
        edits.keys.len(),
        edits.dropped_keys.len(),
        edits.renamed_keys.len(),
        edits.dropped_foreign_keys.len(),
        edits.dropped_constraints.len(),
    ];
    let fits = columns.iter().all(|&count| count <= MAX_COLUMNS)
        && keys.iter().all(|&count| count <= MAX_KEYS)
        && edits
            .keys
            .iter()
            .all(|key| key.parts.len() <= MAX_KEY_PARTS);
    if fits {
        Ok(())
    } else {
        Err(ParseError::Unsupported(
            "a statement with so many columns or keys",
        ))
    }
}
