//! Remembers the renames that no record can tell of, because their table has no id yet. No I/O
//! happens here.
//!
//! A sink needs them, because some settings follow a table to its new name.

use lockstep_table::TableName;
use lockstep_table::renames::{Move, former_names};

use crate::schema::catalog::Catalog;
use crate::schema::entry::Entry;

/// Where one statement has taken each table, in however many steps.
#[derive(Default)]
pub struct Moves(Vec<Move>);

impl Moves {
    pub fn note(&mut self, from: &TableName, to: &TableName, entry: Option<&Entry>) {
        match self.0.iter_mut().find(|it| it.to.as_ref() == Some(from)) {
            Some(earlier) => earlier.to = Some(to.clone()),
            None => self.0.push(Move {
                from: from.clone(),
                to: Some(to.clone()),
                former_names: entry.map(Entry::former_names).unwrap_or_default().into(),
            }),
        }
    }

    /// Each table must have the id under which the statement is published, if it has any.
    pub fn remember(mut self, catalog: &mut Catalog) {
        for Move { to, .. } in &mut self.0 {
            to.take_if(|to| !catalog.filter.captures(to));
        }
        let all = former_names(&self.0, |name| catalog.filter.captures(name));
        for (Move { from, to, .. }, mut names) in self.0.into_iter().zip(all) {
            let Some(to) = to else {
                continue;
            };
            catalog.edit(&to, |entry| {
                // The statement's own record tells of this one.
                if entry.published().is_some_and(|it| it.name == from) {
                    names.retain(|name| *name != from);
                }
                entry.set_former_names(names);
            });
        }
    }
}
