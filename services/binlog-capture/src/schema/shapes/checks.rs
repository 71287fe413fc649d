//! Whether a shape still suits its table. No I/O happens here.

use lockstep_table::{Column, ColumnId, Shape, TableDef, fold_as_doris, read_in_zone};

/// What an ALTER makes of the shape of `old`. The columns `in_doubt` may have other values or
/// another collation now.
pub fn after_alter(old: &TableDef, new: &TableDef, in_doubt: &[ColumnId]) -> Shape {
    let mut shape = old.shape.clone();
    if shape.is_empty() {
        return shape;
    }
    let is_disturbed = |was: &Column| {
        let matters = shape.reads(was) || shape.replaces(was.id);
        let has_changed = new.column(was.id).is_none_or(|now| now.kind != was.kind);
        // No sink can test the rows that the filter has left out.
        let may_cross = in_doubt.contains(&was.id) && old.filters_by(was.id);
        matters && (has_changed || in_doubt.contains(&was.id)) || may_cross
    };
    let is_outdated =
        old.columns.iter().any(is_disturbed) || shape.added().any(|it| twin_of(it, new).is_some());
    shape.is_outdated |= is_outdated;
    shape.follow_renames(|name| Some(new.column(old.named(name)?.id)?.name.clone()));
    shape
}

/// The MySQL column whose name Doris takes for that of the added one.
fn twin_of<'a>(added: &Column, table: &'a TableDef) -> Option<&'a Column> {
    let name = fold_as_doris(&added.name);
    let is_twin = |it: &&Column| fold_as_doris(&it.name) == name;
    table.columns.iter().find(is_twin)
}

/// Why the table's expressions must not be evaluated, with the fix.
pub fn conflict(table: &TableDef) -> Option<String> {
    if table.shape.is_empty() {
        return None;
    }
    let (zoned, key) = (read_in_zone(table), table.key_ids());
    for expression in &table.shape.expressions {
        let label = expression.label();
        if let Some(Column { name, .. }) = zoned.iter().find(|it| expression.reads(it)) {
            return Some(format!(
                "{label} reads column {name:?}, which is logged in its writer's time zone; make the column STORED"
            ));
        }
        // A filter tells no value, so it may read any column.
        let Some(result) = &expression.result else {
            continue;
        };
        let is_revealed = |it: &&Column| {
            table.mask_of(it.id).is_some() && (expression.reads(it) || it.id == result.id)
        };
        if let Some(Column { name, .. }) = table.columns.iter().find(is_revealed) {
            return Some(format!(
                "{label} could reveal column {name:?}, which is masked or excluded; remove the expression or the mask"
            ));
        }
        if key.contains(&result.id) {
            return Some(format!(
                "{label} would replace a column of the key; give it another name"
            ));
        }
        if let Some(twin) = twin_of(result, table).filter(|_| result.id.is_computed()) {
            return Some(format!(
                "Doris takes {label} for column {:?}; give it another name",
                twin.name
            ));
        }
    }
    None
}
