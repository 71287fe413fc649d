//! Turns the held changes of a table without a key into records. No I/O happens here.
//!
//! Each published row has an id, which is its key in Kafka and in Doris. A change takes the newest of
//! the equal rows that are older than itself. An older one may be a row that a cascade has removed,
//! which must stay until its own lookup has found it.

use std::collections::{BTreeSet, HashMap, HashSet};

use lockstep_wire::{FoundRow, Op, Sequence, field, fields, object};

use super::task::{Logged, Task, Work};

#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    pub op: Op,
    pub id: Sequence,
    pub image: &'a str,
    pub logged: Option<&'a Logged>,
}

/// The sets of columns by which some groups of rows are known.
pub struct Groupings<'a>(BTreeSet<Vec<&'a [u8]>>);

impl<'a> Groupings<'a> {
    pub fn of(groups: impl Iterator<Item = &'a str>) -> Self {
        let names = |group: &'a str| fields(group.as_bytes()).map(|(name, _)| name).collect();
        Self(groups.map(names).collect())
    }

    /// The groups that a row is in.
    pub fn groups_of(&self, image: &[u8]) -> Vec<String> {
        let group = |names: &Vec<&[u8]>| {
            object(
                names
                    .iter()
                    .map(|name| (name, field(image, name).unwrap_or(b"null"))),
            )
        };
        self.0.iter().map(group).collect()
    }
}

/// Takes each task with its id and the rows that its search has found. `None` if a change finds no
/// row.
pub fn records<'a>(tasks: &[(Sequence, &'a Task, &'a [FoundRow])]) -> Option<Vec<Record<'a>>> {
    let cleared = tasks
        .iter()
        .filter(|(_, task, _)| matches!(task.work, Work::Clear(_)));
    let groupings = Groupings::of(cleared.filter_map(|(_, task, _)| task.work.values()));
    // The rows that these very tasks add, under their images and under their groups.
    let mut added = HashMap::<String, Vec<(Sequence, &str)>>::new();
    let (mut records, mut removed) = (Vec::new(), HashSet::new());

    for &(own_id, task, found) in tasks {
        let stored = found
            .iter()
            .filter(|row| Some(row.0) < task.below)
            .map(|FoundRow(id, image)| (*id, image.as_str()));
        let own = task
            .work
            .values()
            .and_then(|values| added.get(values))
            .into_iter()
            .flatten();
        let mut rows =
            newest_first(own.rev().copied(), stored).filter(|(id, _)| removed.insert(*id));
        let Work::Change {
            before,
            after,
            logged,
        } = &task.work
        else {
            records.extend(rows.map(|(id, image)| Record {
                op: Op::Delete,
                id,
                image,
                logged: None,
            }));
            continue;
        };

        let logged = logged.as_ref();
        if let Some(image) = before {
            let (id, _) = rows.next()?;
            records.push(Record {
                op: Op::Delete,
                id,
                image,
                logged,
            });
        }
        drop(rows);
        if let Some(image) = after {
            let op = if logged.is_some() {
                Op::Create
            } else {
                Op::Read
            };
            records.push(Record {
                op,
                id: own_id,
                image,
                logged,
            });
            for name in groupings
                .groups_of(image.as_bytes())
                .into_iter()
                .chain([image.clone()])
            {
                added.entry(name).or_default().push((own_id, image));
            }
        }
    }
    Some(records)
}

/// Merges two lists of rows, each of which has its newest first.
fn newest_first<T: Ord>(
    own: impl Iterator<Item = T>,
    stored: impl Iterator<Item = T>,
) -> impl Iterator<Item = T> {
    let (mut own, mut stored) = (own.peekable(), stored.peekable());
    std::iter::from_fn(move || {
        if own.peek() > stored.peek() {
            own.next()
        } else {
            stored.next()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backfill::lookups::task::Descent;

    const A: &str = r#"{"p":1,"v":"a"}"#;
    const B: &str = r#"{"p":1,"v":"b"}"#;

    fn change(before: Option<&str>, after: Option<&str>) -> Work {
        Work::Change {
            before: before.map(String::from),
            after: after.map(String::from),
            logged: None,
        }
    }

    /// The tasks have the ids 10, 11 and so on, and each comes with the ids that its search found.
    fn outcome(work: Vec<(Work, &[u64])>) -> Option<String> {
        let mut owned = Vec::new();
        for ((work, found), id) in work.into_iter().zip(10..) {
            let task = Task {
                work,
                descent: Descent::new(Sequence(id)),
                below: Some(Sequence(id)),
            };
            let found: Vec<_> = found
                .iter()
                .map(|&id| FoundRow(Sequence(id), A.into()))
                .collect();
            owned.push((Sequence(id), task, found));
        }
        let tasks: Vec<_> = owned
            .iter()
            .map(|(id, task, found)| (*id, task, &found[..]))
            .collect();
        let shown: Vec<_> = records(&tasks)?
            .iter()
            .map(|it| format!("{}{}", it.op.code(), it.id.0))
            .collect();
        Some(shown.join(" "))
    }

    #[test]
    fn equal_rows_are_taken_one_by_one() {
        let delete = || (change(Some(A), None), &[2, 1][..]);
        assert_eq!(outcome(vec![delete(), delete()]).unwrap(), "d2 d1");
        assert_eq!(outcome(vec![delete(), delete(), delete()]), None);
    }

    #[test]
    fn a_change_takes_the_row_that_an_earlier_one_left() {
        let there_and_back = vec![
            (change(Some(A), Some(B)), &[1][..]),
            (change(Some(B), Some(A)), &[]),
            (change(Some(A), None), &[1]),
        ];
        assert_eq!(outcome(there_and_back).unwrap(), "d1 r10 d10 r11 d11");
    }

    #[test]
    fn the_newest_row_is_taken_whether_it_is_stored_or_just_added() {
        let add = || (change(None, Some(A)), &[][..]);
        let delete = || (change(Some(A), None), &[11, 1][..]);
        let other = (change(None, Some(B)), &[][..]);
        assert_eq!(
            outcome(vec![add(), other, delete(), delete(), delete()]).unwrap(),
            "r10 r11 d11 d10 d1"
        );
    }

    #[test]
    fn a_row_that_is_newer_than_the_change_is_not_taken() {
        assert_eq!(outcome(vec![(change(Some(A), None), &[50])]), None);
    }

    #[test]
    fn a_group_goes_whole_and_once() {
        let clear = || (Work::Clear(r#"{"p":1}"#.into()), &[50, 2, 1][..]);
        let tasks = vec![
            (change(Some(A), Some(B)), &[1][..]),
            clear(),
            (change(None, Some(A)), &[]),
            clear(),
        ];
        assert_eq!(outcome(tasks).unwrap(), "d1 r10 d10 d2 r12 d12");
    }
}
