//! What `plan` says of a table's filter and computed columns. No I/O happens here.

use lockstep_config::Table;
use lockstep_table::{Shape, TableDef, TableExpression};
use lockstep_wire::short_hash;

use super::Action;

/// The expressions as the settings spell them.
pub fn describe(shape: &Shape, sections: &[Table]) -> Vec<String> {
    let describe = |expression: &TableExpression| {
        let mut all = sections.iter().flat_map(Table::expressions);
        let (_, text) = all.find(|(_, text)| short_hash(text) == expression.digest)?;
        let text = Vec::from_iter(text.lines().map(str::trim)).join(" ");
        Some(match &expression.result {
            Some(column) => format!("{} = {text}", column.name),
            None => format!("only rows where {text}"),
        })
    };
    shape.expressions.iter().filter_map(describe).collect()
}

/// What it takes to bring a table from the `known` expressions to the `new` ones, if they differ.
pub fn change(known: &TableDef, new: &TableDef) -> Option<Action> {
    let (was, now) = (&known.shape.expressions, &new.shape.expressions);
    if was.len() == now.len() && was.iter().zip(now).all(|(was, now)| was.is_same_as(now)) {
        return None;
    }
    let columns = |table: &TableDef| {
        let visible = table.visible().columns.into_iter();
        Vec::from_iter(visible.map(|it| (it.name, it.kind)))
    };
    let keeps_table = columns(known) == columns(new) && !new.key().is_empty();
    Some(if keeps_table {
        Action::Refresh
    } else {
        Action::Rebuild
    })
}
