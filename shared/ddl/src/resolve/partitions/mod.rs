//! Follows the bounds of a table's partitions through the clauses that change them.

mod bounds;
mod rows;

use lockstep_table::{Partition, Partitioning, Partitions, TableDef, TableName};

use crate::statement::{Change, Session};
use crate::syntax::{PartitionEdit, PartitionSpec, same_name};

/// A definition with its bounds must fit one record of the checkpoint.
const MOST_BYTES: usize = 512 << 10;

pub fn after(old: &Partitioning, edit: &PartitionEdit, session: &Session) -> Partitioning {
    let partitions = match (edit, old) {
        (PartitionEdit::Unbound, _) => return Partitioning::Unbounded,
        (PartitionEdit::TakeUnchecked, _)
        | (PartitionEdit::Unreadable, Partitioning::Unchecked) => {
            return Partitioning::Unchecked;
        }
        (PartitionEdit::Unreadable, _) => None,
        (
            PartitionEdit::Define {
                columns,
                function,
                partitions,
            },
            _,
        ) => evaluate(partitions, session).map(|partitions| Partitions {
            columns: columns.clone(),
            function: *function,
            partitions,
            may_have_invalid_dates: true,
        }),
        (PartitionEdit::Reorganize { replaced, added }, Partitioning::Bounded(old)) => {
            evaluate(added, session).and_then(|added| replace(old, replaced, added))
        }
        (PartitionEdit::Drop { names, optional }, Partitioning::Bounded(old)) => {
            replace(old, &existing(old, names, *optional), Vec::new())
        }
        _ => return old.clone(),
    };
    match partitions {
        Some(partitions) if weight(&partitions) > MOST_BYTES => Partitioning::Unbounded,
        Some(partitions) => Partitioning::Bounded(partitions.into()),
        None => Partitioning::Unknown,
    }
}

/// Every row of a new table is published under its partitions, so an invalid date will be noticed.
pub fn of_new_table(partitioning: Partitioning) -> Partitioning {
    let Partitioning::Bounded(mut partitions) = partitioning else {
        return partitioning;
    };
    partitions.may_have_invalid_dates = false;
    Partitioning::Bounded(partitions)
}

/// The changes of a statement that moves rows into or out of partitions. `removes` tells that rows
/// have left the table.
pub fn moved_rows(
    name: TableName,
    table: Option<&TableDef>,
    edit: Option<&PartitionEdit>,
    removes: bool,
    session: &Session,
) -> Vec<Change> {
    let mut changes = Vec::new();
    if removes {
        changes.push(Change::PartitionRemoved {
            name: name.clone(),
            rows: table
                .zip(edit)
                .and_then(|(table, edit)| removed(table, edit)),
        });
    }
    if let Some(edit) = edit {
        let partitioning = table.map_or(Partitioning::Unknown, |it| {
            after(&it.partitioning, edit, session)
        });
        changes.push(Change::Repartitioned { name, partitioning });
    }
    changes
}

fn removed(table: &TableDef, edit: &PartitionEdit) -> Option<lockstep_table::RemovedRows> {
    match (edit, &table.partitioning) {
        (PartitionEdit::TruncateAll, _) => Some(rows::all()),
        (PartitionEdit::Truncate(names), Partitioning::Bounded(all)) => {
            rows::of(table, all, &places(all, names)?)
        }
        (PartitionEdit::Drop { names, optional }, Partitioning::Bounded(all)) => {
            rows::of(table, all, &places(all, &existing(all, names, *optional))?)
        }
        _ => None,
    }
}

fn evaluate(specs: &[PartitionSpec], session: &Session) -> Option<Vec<Partition>> {
    let mut partitions = Vec::new();
    for spec in specs {
        let mut tuples = Vec::new();
        for tuple in &spec.tuples {
            let values = tuple.iter().map(|bound| bounds::evaluate(bound, session));
            tuples.push(values.collect::<Option<_>>()?);
        }
        // The server prints a list in an order of its own.
        tuples.sort();
        partitions.push(Partition {
            name: spec.name.clone(),
            is_list: spec.is_list,
            tuples,
        });
    }
    Some(partitions)
}

fn place(all: &Partitions, name: &str) -> Option<usize> {
    all.partitions
        .iter()
        .position(|it| same_name(&it.name, name))
}

/// The places are in rising order. `None` if a name is unknown, as a subpartition's is.
fn places(all: &Partitions, names: &[String]) -> Option<Vec<usize>> {
    let mut places: Vec<_> = (names.iter().map(|name| place(all, name))).collect::<Option<_>>()?;
    places.sort_unstable();
    places.dedup();
    Some(places)
}

/// Under IF EXISTS, the server passes over the names that it lacks.
fn existing(all: &Partitions, names: &[String], optional: bool) -> Vec<String> {
    let counts = |name: &&String| !optional || place(all, name).is_some();
    names.iter().filter(counts).cloned().collect()
}

/// Puts `added` where the `replaced` partitions were, or at the end. `None` if the names do not fit
/// the known ones.
fn replace(old: &Partitions, replaced: &[String], added: Vec<Partition>) -> Option<Partitions> {
    let places = places(old, replaced)?;
    let mut new = old.clone();
    for &place in places.iter().rev() {
        new.partitions.remove(place);
    }
    if added.iter().any(|it| place(&new, &it.name).is_some()) {
        return None;
    }
    let at = places.first().copied().unwrap_or(new.partitions.len());
    new.partitions.splice(at..at, added);
    Some(new)
}

/// About the bytes that the bounds take as JSON.
fn weight(all: &Partitions) -> usize {
    let values = all
        .partitions
        .iter()
        .flat_map(|it| it.tuples.iter().flatten());
    let names = all.partitions.iter().map(|it| it.name.len() + 40);
    let values = values.map(|value| value.as_ref().map_or(0, String::len) + 6);
    names.chain(values).sum()
}
