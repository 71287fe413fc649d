//! Foreign keys, and how they follow the tables and columns that they refer to.

use lockstep_table::{ForeignKey, TableDef, TableName};

use super::keys::PRIMARY;
use super::{Context, columns};
use crate::statement::{ParseError, Result};
use crate::syntax::{Edits, KeySpec, PartSpec, Reference, ReferenceAction, same_name};

/// Updates the foreign keys of `table`, called `name` until now, after any table was renamed.
///
/// They point to the new name, and the names that MySQL made up for them follow their own table.
pub fn follow_rename(table: &mut TableDef, name: &TableName, from: &TableName, to: &TableName) {
    for key in &mut table.foreign_keys {
        if key.parent == *from {
            key.parent = to.clone();
        }
        if let Some(number) = generated_suffix(key, from).filter(|_| name == from) {
            key.name = generated_name(to, number);
        }
    }
    sort(table);
}

/// Updates the foreign keys of `child` after its parent was altered from `old` to `new`.
pub fn follow_column_renames(
    child: &mut TableDef,
    parent: &TableName,
    old: &TableDef,
    new: &TableDef,
) {
    let keys = child
        .foreign_keys
        .iter_mut()
        .filter(|key| key.parent == *parent);
    for name in keys.flat_map(|key| &mut key.parent_columns) {
        if let Some(column) = columns::find(old, name).and_then(|column| new.column(column.id)) {
            name.clone_from(&column.name);
        }
    }
}

fn generated_name(table: &TableName, suffix: &str) -> String {
    format!("{}_ibfk_{suffix}", table.table)
}

fn generated_suffix<'a>(key: &'a ForeignKey, table: &TableName) -> Option<&'a str> {
    key.name.strip_prefix(&generated_name(table, ""))
}

fn sort(table: &mut TableDef) {
    table.foreign_keys.sort_by(|a, b| a.name.cmp(&b.name));
}

pub(super) fn define(
    new: &mut TableDef,
    old: &TableDef,
    edits: &Edits,
    added: &[&KeySpec],
    context: &Context,
) -> Result<()> {
    let mut kept = TableDef {
        foreign_keys: old.foreign_keys.clone(),
        ..TableDef::default()
    };
    follow_column_renames(&mut kept, context.name, old, new);
    let mut keys = kept.foreign_keys;
    for target in &edits.dropped_foreign_keys {
        match keys
            .iter()
            .position(|key| same_name(&key.name, &target.name))
        {
            Some(index) => {
                keys.remove(index);
            }
            None if target.optional => {}
            None => {
                return Err(ParseError::Missing(
                    "a foreign key that the statement names",
                ));
            }
        }
    }
    keys.retain(|key| {
        !edits
            .dropped_constraints
            .iter()
            .any(|name| same_name(&key.name, name))
    });

    let numbers = old
        .foreign_keys
        .iter()
        .filter_map(|key| generated_suffix(key, context.name)?.parse::<u32>().ok());
    let mut number = u64::from(numbers.max().unwrap_or(0));
    for key in added {
        let Some(reference) = &key.reference else {
            continue;
        };
        let id = |part: &Option<PartSpec>| Some(columns::find(new, &part.as_ref()?.column)?.id);
        let own_columns: Option<_> = key.parts.iter().map(id).collect();

        let name = reference.constraint.clone().unwrap_or_else(|| {
            number += 1;
            generated_name(context.name, &number.to_string())
        });
        let parent = TableName::new(
            reference
                .database
                .as_ref()
                .unwrap_or(&context.name.database),
            &reference.table,
        );
        let definition = if parent == *context.name {
            Some(&*new)
        } else {
            context.schema.and_then(|s| s.table(&parent))
        };
        keys.push(ForeignKey {
            name,
            parent_columns: parent_columns(reference, definition)
                .ok_or(ParseError::Missing("the parent's key"))?,
            parent,
            acts_on_delete: reference.on_delete != ReferenceAction::Restrict,
            acts_on_update: reference.on_update != ReferenceAction::Restrict,
            columns: own_columns.ok_or(columns::NO_SUCH_COLUMN)?,
            nulls_on_delete: reference.on_delete == ReferenceAction::SetNull,
            nulls_on_update: reference.on_update == ReferenceAction::SetNull,
        });
    }
    new.foreign_keys = keys;
    sort(new);
    Ok(())
}

/// Spelt as the parent spells them, if it is known. With no columns given, a reference means the
/// primary key.
fn parent_columns(reference: &Reference, parent: Option<&TableDef>) -> Option<Vec<String>> {
    if reference.columns.is_empty() {
        let primary = parent?.unique_keys.iter().find(|key| key.name == PRIMARY)?;
        return primary
            .parts
            .iter()
            .map(|part| Some(parent?.column(part.column)?.name.clone()))
            .collect();
    }
    let spelt = |name: &String| {
        parent
            .and_then(|parent| columns::find(parent, name))
            .map_or(name, |c| &c.name)
            .clone()
    };
    Some(reference.columns.iter().map(spelt).collect())
}
