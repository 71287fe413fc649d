//! Finds an expression's columns in a definition that was read from the server. No I/O happens here.

use std::collections::BTreeSet;

use lockstep_expression::Collations;
use lockstep_table::{
    Column, ColumnId, ColumnType, Shape, TableDef, TableExpression, TableName, same_column,
};

use super::traits::Traits;
use super::{Program, Shapes};

/// The shape of `table` with its columns found, and its computed columns not yet typed. `earlier`
/// are the shapes that it or its predecessor has had, the latest first. They tell which columns
/// have been renamed since the expressions were written.
pub fn draft(
    shapes: &Shapes,
    (name, table): (&TableName, &TableDef),
    earlier: &[&Shape],
    traits: &Traits,
) -> Shape {
    let followed = earlier.first().map_or(&[][..], |it| &it.expressions);
    let mut expressions = shapes.wanted(name, followed);
    if expressions.is_empty() {
        return Shape::default();
    }
    for (place, expression) in expressions.iter_mut().enumerate() {
        let all = earlier.iter().flat_map(|shape| &shape.expressions);
        let known: Vec<_> = all.filter(|it| it.is_same_as(expression)).collect();
        find_operands(expression, &known, table, traits);
        expression.result = result_of(expression, place, &known, table);
    }
    Shape {
        expressions,
        collation: traits.collation.clone(),
        zone: shapes.zone.clone(),
        is_outdated: true,
    }
}

/// Gives a draft's computed columns their types. After an error, which has the fix, it stays outdated.
pub fn finish(
    shapes: &Shapes,
    table: &mut TableDef,
    collations: &Collations,
) -> Result<(), String> {
    if table.shape.is_empty() {
        return Ok(());
    }
    let program = Program::new(shapes, table, collations)?;
    let expressions = table.shape.expressions.iter_mut();
    let results = expressions.filter_map(|it| it.result.as_mut());
    for (result, kind) in results.zip(program.kinds()) {
        result.kind = kind.clone();
    }
    table.shape.is_outdated = false;
    Ok(())
}

/// The column that was `written` so, under the first of its `later` names that the table has.
fn find<'a, 'n>(
    table: &'a TableDef,
    written: &'n str,
    later: impl Iterator<Item = &'n str>,
) -> Option<&'a Column> {
    let renamed = later.filter(|name| !same_column(name, written));
    renamed.chain([written]).find_map(|name| table.named(name))
}

fn find_operands(
    expression: &mut TableExpression,
    known: &[&TableExpression],
    table: &TableDef,
    traits: &Traits,
) {
    for (place, operand) in expression.operands.iter_mut().enumerate() {
        let mut later = known.iter().filter_map(|it| it.operands.get(place));
        let names = later.clone().map(|it| it.name.as_str());
        let Some(column) = find(table, &operand.written, names) else {
            // It may come back under the name that it last had.
            if let Some(last) = later.next() {
                operand.name.clone_from(&last.name);
            }
            continue;
        };
        operand.name.clone_from(&column.name);
        if let Some(found) = traits.columns.iter().find(|it| it.name == column.name) {
            operand.collation.clone_from(&found.collation);
            operand.is_zerofill = found.is_zerofill;
        }
    }
}

fn result_of(
    expression: &TableExpression,
    place: usize,
    known: &[&TableExpression],
    table: &TableDef,
) -> Option<Column> {
    let written = expression.name.as_ref()?;
    let later = known.iter().filter_map(|it| it.result.as_ref());
    let replaced = find(table, written, later.map(|it| it.name.as_str()));
    Some(Column {
        id: replaced.map_or(ColumnId::computed(place), |it| it.id),
        name: replaced.map_or(written, |it| &it.name).clone(),
        kind: ColumnType::Json,
        nullable: true,
        auto_increment: false,
        invisible: false,
        generated: None,
        is_stored: None,
        comment: String::new(),
    })
}

/// The collations that the shape's expressions may need.
pub fn collations_of<'a>(shapes: &'a Shapes, shape: &'a Shape) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for expression in &shape.expressions {
        names.insert(shape.collation.as_str());
        let operands = expression.operands.iter();
        names.extend(operands.filter_map(|it| it.collation.as_deref()));
        let parsed = shapes.by_digest.get(&expression.digest);
        names.extend(parsed.into_iter().flat_map(|it| it.collations()));
    }
    names
}
