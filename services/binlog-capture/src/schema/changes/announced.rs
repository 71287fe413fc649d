//! Keeps the sinks' columns in step with a suspended table's. No I/O happens here.
//!
//! Sinks match the columns of a snapshot to their own by name, so on its own it would make a
//! renamed column look dropped, and one that was dropped and added again look untouched. Renames
//! and drops are therefore announced at once.

use std::collections::HashSet;

use lockstep_table::{ColumnId, TableDef, fold_as_mysql};

/// What `announced` becomes through an ALTER from `old` to `new`, whose ids need not be those of
/// `announced`. `None` if it stays the same, or if only the snapshot can tell the change.
pub fn follow(announced: &TableDef, old: &TableDef, new: &TableDef) -> Option<TableDef> {
    let mut next = announced.clone();
    for column in &announced.columns {
        let Some(before) = old.named(&column.name) else {
            continue;
        };
        match new.column(before.id) {
            Some(after) if after.name == before.name => {}
            Some(after) => rename(&mut next, column.id, &after.name),
            None => remove(&mut next, column.id),
        }
    }
    next.shape
        .follow_renames(|name| Some(new.column(old.named(name)?.id)?.name.clone()));
    let added = next.shape.added().filter(|it| next.column(it.id).is_none());
    let columns: Vec<_> = next.columns.iter().chain(added).collect();
    let names: HashSet<_> = columns
        .iter()
        .map(|column| fold_as_mysql(&column.name))
        .collect();
    let is_valid = !next.columns.is_empty()
        && names.len() == columns.len()
        && next.key_ids() == announced.key_ids();
    if !is_valid || next == *announced {
        return None;
    }
    lockstep_table::rank_twins(&mut next, announced);
    Some(next)
}

fn rename(definition: &mut TableDef, id: ColumnId, name: &str) {
    for column in definition
        .columns
        .iter_mut()
        .filter(|column| column.id == id)
    {
        column.name = name.into();
    }
    for masked in definition
        .masked
        .iter_mut()
        .filter(|masked| masked.column == id)
    {
        masked.name = name.into();
    }
}

fn remove(definition: &mut TableDef, id: ColumnId) {
    definition.columns.retain(|column| column.id != id);
    definition.masked.retain(|masked| masked.column != id);
    definition
        .unique_keys
        .retain(|key| key.parts.iter().all(|part| part.column != id));
    definition
        .other_indexes
        .retain(|index| index.parts.iter().flatten().all(|part| part.column != id));
}
