//! The columns of a new definition, in MySQL's order.
//!
//! DROP, CHANGE, MODIFY and RENAME name a column as it was before the statement. AFTER names it as
//! it will be.

use lockstep_table::{
    Column, ColumnId, ColumnType, IntWidth, TableDef, fold_as_doris, fold_as_mysql,
};

use super::data_type;
use crate::statement::{ParseError, Result, Session};
use crate::syntax::{ColumnEdit, ColumnSpec, Edits, Position, same_name};

const MAX_COLUMN_COMMENT: usize = 1024;
pub const NO_SUCH_COLUMN: ParseError = ParseError::Missing("a column that the statement names");

/// One column of the new table.
pub struct Slot<'a> {
    pub name: &'a str,
    /// `None` if it is added.
    pub old: Option<&'a Column>,
    /// `None` if the statement does not define it.
    pub spec: Option<&'a ColumnSpec>,
}

pub fn find<'a>(table: &'a TableDef, name: &str) -> Option<&'a Column> {
    table
        .columns
        .iter()
        .find(|column| same_name(&column.name, name))
}

/// MariaDB's releases differ on the case of letters outside ASCII, and so on whether a clause with
/// IF EXISTS or IF NOT EXISTS has met its column. Doris's rule takes for equal all that any of them
/// does.
pub fn ensure_conditions_are_clear(old: &TableDef, edits: &Edits) -> Result<()> {
    let targets = edits
        .dropped_columns
        .iter()
        .chain(edits.renamed_columns.iter().map(|(target, _)| target));
    let removed = targets
        .filter(|target| target.optional)
        .map(|target| &target.name);
    let defined = edits.columns.iter().filter(|edit| edit.optional);
    for name in removed.chain(defined.map(|edit| edit.old_name.as_ref().unwrap_or(&edit.spec.name)))
    {
        let may_be_meant = |column: &Column| {
            !column.name.eq_ignore_ascii_case(name)
                && fold_as_doris(&column.name) == fold_as_doris(name)
        };
        if old.columns.iter().any(may_be_meant) {
            return Err(ParseError::Missing(
                "whether a name in another case means the same column",
            ));
        }
    }
    Ok(())
}

/// For each of `edits.columns`, whether its IF EXISTS or IF NOT EXISTS cancels it.
pub fn skipped(old: &TableDef, edits: &Edits) -> Vec<bool> {
    let cancelled = |(index, edit): (usize, &ColumnEdit)| {
        let defined_earlier = || {
            edits.columns[..index]
                .iter()
                .any(|other| same_name(&other.spec.name, &edit.spec.name))
        };
        edit.optional
            && match &edit.old_name {
                Some(name) => find(old, name).is_none(),
                None => find(old, &edit.spec.name).is_some() || defined_earlier(),
            }
    };
    edits.columns.iter().enumerate().map(cancelled).collect()
}

pub fn arrange<'a>(old: &'a TableDef, edits: &'a Edits, skipped: &[bool]) -> Result<Vec<Slot<'a>>> {
    let mut slots: Vec<Slot> = old
        .columns
        .iter()
        .map(|column| Slot {
            name: &column.name,
            old: Some(column),
            spec: None,
        })
        .collect();
    let existing = |slots: &[Slot], name: &str| {
        slots.iter().position(|slot| {
            slot.spec.is_none() && slot.old.is_some_and(|old| same_name(&old.name, name))
        })
    };
    for target in &edits.dropped_columns {
        match existing(&slots, &target.name) {
            Some(index) => {
                slots.remove(index);
            }
            None if target.optional => {}
            None => return Err(NO_SUCH_COLUMN),
        }
    }
    for (target, name) in &edits.renamed_columns {
        match existing(&slots, &target.name) {
            Some(index) => slots[index].name = name,
            None if target.optional => {}
            None => return Err(NO_SUCH_COLUMN),
        }
    }
    let defined = || {
        edits
            .columns
            .iter()
            .zip(skipped)
            .filter(|(_, skipped)| !**skipped)
            .map(|(edit, _)| edit)
    };
    for edit in defined() {
        if let Some(old_name) = &edit.old_name {
            let index = existing(&slots, old_name).ok_or(NO_SUCH_COLUMN)?;
            slots[index] = Slot {
                name: &edit.spec.name,
                spec: Some(&edit.spec),
                ..slots[index]
            };
        }
    }
    for edit in defined() {
        place(&mut slots, edit)?;
    }
    let distinct = slots
        .iter()
        .map(|slot| fold_as_mysql(slot.name))
        .collect::<std::collections::BTreeSet<_>>()
        .len();
    if distinct == slots.len() && distinct > 0 {
        Ok(slots)
    } else {
        Err(ParseError::Missing("the table's set of columns"))
    }
}

/// MySQL keeps a generated invisible primary key in front, even of a column that is placed FIRST.
pub fn keep_generated_key_first(old: &TableDef, slots: &mut [Slot]) {
    let is_generated_key = |column: &&Column| {
        let is_primary = |key: &lockstep_table::UniqueKey| key.name == super::keys::PRIMARY;
        same_name(&column.name, "my_row_id")
            && column.kind
                == ColumnType::Int {
                    width: IntWidth::Big,
                    unsigned: true,
                }
            && column.auto_increment
            && column.invisible
            && old.unique_keys.iter().any(is_primary)
            && old.declared_key() == [*column]
    };
    let Some(key) = old.columns.first().filter(is_generated_key) else {
        return;
    };
    if let Some(index) = slots
        .iter()
        .position(|slot| slot.old == Some(key) && slot.spec.is_none())
    {
        slots[..=index].rotate_right(1);
    }
}

fn place<'a>(slots: &mut Vec<Slot<'a>>, edit: &'a ColumnEdit) -> Result<()> {
    let named = |slots: &[Slot], name: &str| {
        slots
            .iter()
            .position(|slot| same_name(slot.name, name))
            .ok_or(NO_SUCH_COLUMN)
    };
    let slot = match (&edit.old_name, &edit.position) {
        (None, _) => Slot {
            name: &edit.spec.name,
            old: None,
            spec: Some(&edit.spec),
        },
        (Some(_), Some(_)) => slots.remove(named(slots, &edit.spec.name)?),
        (Some(_), None) => return Ok(()),
    };
    let index = match &edit.position {
        None => slots.len(),
        Some(Position::First) => 0,
        Some(Position::After(name)) => named(slots, name)? + 1,
    };
    slots.insert(index, slot);
    Ok(())
}

pub fn define(new: &mut TableDef, slots: &[Slot], convert: bool, session: &Session) -> Result<()> {
    for slot in slots {
        let id = match slot.old {
            Some(old) => old.id,
            None => {
                let next = ColumnId(new.next_column_id.0.saturating_add(1));
                std::mem::replace(&mut new.next_column_id, next)
            }
        };
        let column = match (slot.spec, slot.old) {
            (Some(spec), _) => {
                let kind = data_type::resolve(spec, &new.charset, convert, &session.literals)?;
                Column {
                    id,
                    name: slot.name.into(),
                    nullable: nullable(spec, &kind, session)?,
                    kind,
                    auto_increment: spec.auto_increment,
                    invisible: spec.invisible,
                    generated: spec.generated.clone(),
                    is_stored: spec.generated.as_ref().map(|_| spec.is_stored),
                    comment: comment(&spec.comment, MAX_COLUMN_COMMENT),
                }
            }
            (None, Some(old)) => {
                let kind = if convert {
                    data_type::converted(&old.kind, &new.charset)?
                } else {
                    old.kind.clone()
                };
                Column {
                    name: slot.name.into(),
                    kind,
                    ..old.clone()
                }
            }
            (None, None) => return Err(NO_SUCH_COLUMN),
        };
        new.columns.push(column);
    }
    Ok(())
}

/// A period's columns are NOT NULL whether they say so or not.
pub fn define_period(new: &mut TableDef, old: &TableDef, edits: &Edits) -> Result<()> {
    let id = |name: &String| {
        find(new, name)
            .map(|column| column.id)
            .ok_or(NO_SUCH_COLUMN)
    };
    new.period = match &edits.period {
        Some(names) => names.iter().rev().map(id).collect::<Result<_>>()?,
        None => old.period.clone(),
    };
    for column in &mut new.columns {
        column.nullable &= !new.period.contains(&column.id);
    }
    Ok(())
}

fn nullable(spec: &ColumnSpec, kind: &ColumnType, session: &Session) -> Result<bool> {
    match (spec.nullable, kind) {
        (Some(nullable), _) => Ok(nullable),
        // Under the old rule, servers differ on generated columns.
        (None, ColumnType::Timestamp { .. }) => session
            .explicit_defaults_for_timestamp
            .filter(|&explicit| explicit || spec.generated.is_none())
            .ok_or(ParseError::Missing(
                "whether a TIMESTAMP column is nullable",
            )),
        (None, _) => Ok(!spec.auto_increment),
    }
}

/// A comment as MySQL keeps it: cut to length, and in utf8mb3.
pub fn comment(text: &str, max_chars: usize) -> String {
    text.chars()
        .take(max_chars)
        .map(|c| if c > '\u{ffff}' { '?' } else { c })
        .collect()
}
