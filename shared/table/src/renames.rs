//! Which of its earlier names a table takes along through a RENAME.
//!
//! A cut-over is the exception: there a new table stands for the old one, so the earlier names
//! stay with the name.

use crate::TableName;

/// What one statement does to a table's name.
pub struct Move {
    pub from: TableName,
    /// It is absent if the table was dropped or left the filter.
    pub to: Option<TableName>,
    /// The earlier names whose settings the table still has.
    pub former_names: Vec<TableName>,
}

impl Move {
    fn takes(&self, name: &TableName) -> bool {
        self.to.as_ref() == Some(name) && self.from != *name
    }
}

/// The place of the table that the one at `place` replaces in a cut-over. A swap or a longer
/// rotation is none.
pub fn replaced_by(moves: &[Move], place: usize) -> Option<usize> {
    let successor = &moves[place];
    successor.to.as_ref().filter(|to| **to != successor.from)?;
    let holder = moves
        .iter()
        .position(|holder| successor.takes(&holder.from))?;
    let goes_on = moves
        .iter()
        .any(|other| other.takes(&successor.from) || moves[holder].takes(&other.from));
    (!goes_on).then_some(holder)
}

/// Each table's former names after the statement. A name is added only if it `has_settings`.
pub fn former_names(
    moves: &[Move],
    has_settings: impl Fn(&TableName) -> bool,
) -> Vec<Vec<TableName>> {
    let mut all: Vec<_> = moves.iter().map(|it| it.former_names.clone()).collect();
    for (names, Move { from, to, .. }) in all.iter_mut().zip(moves) {
        if to.as_ref().is_some_and(|to| to != from) && has_settings(from) {
            names.push(from.clone());
        }
    }
    for successor in 0..moves.len() {
        if let Some(holder) = replaced_by(moves, successor) {
            all[successor] = std::mem::take(&mut all[holder])
                .into_iter()
                .chain(all[successor].clone())
                .collect();
        }
    }
    for (names, Move { to, .. }) in all.iter_mut().zip(moves) {
        names.retain(|name| Some(name) != to.as_ref());
        names.sort();
        names.dedup();
    }
    all
}
