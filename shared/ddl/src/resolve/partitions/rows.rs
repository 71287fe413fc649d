//! Describes the rows of some partitions by their values.
//!
//! Invariant: a published row that meets none of the doubts is in those partitions exactly if it
//! meets the conditions. MySQL sorts NULL, and the zero date that is published like it, below all
//! other values.

use std::collections::HashSet;

use lockstep_table::{
    Column, ColumnType, Condition, PartitionFunction, Partitions, RemovedRows, TableDef, Test,
    Values,
};

use super::bounds::{Edge, edge, floor};

/// Doris takes 10,000 values in one statement's conditions.
const MOST_VALUES: usize = 4000;

type Tuple = [Option<String>];
/// A row passes if it meets all conditions of any one list.
type AnyOf = Vec<Vec<Condition>>;

pub fn all() -> RemovedRows {
    RemovedRows {
        any_of: vec![Vec::new()],
        doubts: Vec::new(),
    }
}

/// `places` must be in rising order. `None` if the bounds cannot tell the rows.
pub fn of(table: &TableDef, all: &Partitions, places: &[usize]) -> Option<RemovedRows> {
    let columns = all.columns.iter().map(|name| table.named(name));
    let mut describer = Describer {
        table,
        all,
        columns: columns.collect::<Option<_>>()?,
        has_met_floor: false,
    };
    let is_list = all.partitions.first()?.is_list;
    let rows = match describer.columns[..] {
        [column] if is_list && is_text(column) => listed_texts(column, all, places),
        _ => {
            let any_of = if is_list {
                describer.lists(places)?
            } else {
                describer.ranges(places)?
            };
            let doubts = describer.doubts(is_list);
            RemovedRows { any_of, doubts }
        }
    };
    let values = rows.conditions().map(|it| match &it.test {
        Test::OneOf(listed) | Test::NoneOf(listed) => listed.values.len(),
        _ => 2,
    });
    (values.sum::<usize>() <= MOST_VALUES).then_some(rows)
}

fn is_text(column: &Column) -> bool {
    matches!(
        column.kind,
        ColumnType::Char { .. } | ColumnType::VarChar { .. }
    )
}

fn listed<'a>(all: &'a Partitions, places: &'a [usize]) -> impl Iterator<Item = &'a Tuple> {
    let tuples = places.iter().flat_map(|&it| &all.partitions[it].tuples);
    tuples.map(Vec::as_slice)
}

/// The collation is not known. But each row equals one listed value under it, so a row that is
/// spelt like one of them is in its partition, and any other is in doubt.
fn listed_texts(column: &Column, all: &Partitions, places: &[usize]) -> RemovedRows {
    let everywhere = Vec::from_iter(0..all.partitions.len());
    let texts = |places| Vec::from_iter(listed(all, places).flatten().flatten());
    let (every, mut forms) = (texts(&everywhere), HashSet::new());
    let is_plain = |text: &str| !Test::NotAscii.is_passed_by(&column.kind, Some(text));
    let is_loose = (every.iter()).all(|text| is_plain(text) && forms.insert(Values::loose(text)));
    let values = |texts: Vec<&String>| {
        let spell = |text: &String| {
            if is_loose {
                Values::loose(text)
            } else {
                text.clone()
            }
        };
        let values = texts.into_iter().map(spell).collect();
        Values { values, is_loose }
    };

    let (removed, mut any_of) = (texts(places), AnyOf::new());
    if !removed.is_empty() {
        any_of.push(vec![Test::OneOf(values(removed)).on(column.id)]);
    }
    if listed(all, places).flatten().any(Option::is_none) {
        any_of.push(vec![Test::Null.on(column.id)]);
    }
    let doubts = (!every.is_empty()).then(|| Test::NoneOf(values(every)).on(column.id));
    RemovedRows {
        any_of,
        doubts: doubts.into_iter().collect(),
    }
}

struct Describer<'a> {
    table: &'a TableDef,
    all: &'a Partitions,
    columns: Vec<&'a Column>,
    /// A bound that was looked at lies among the values that stand for others.
    has_met_floor: bool,
}

impl Describer<'_> {
    /// The column's value at the bound. The inner `None` is above all values.
    fn value_at(&mut self, column: &Column, bound: Option<&str>) -> Option<Option<String>> {
        let Some(bound) = bound else {
            return Some(None);
        };
        Some(match edge(bound, self.all.function, &column.kind)? {
            Edge::Floor => {
                self.has_met_floor = true;
                Some(floor(&column.kind).into())
            }
            Edge::At(value) => Some(value),
            Edge::Top => None,
        })
    }

    fn may_be_null(&self, column: &Column) -> bool {
        (column.nullable || column.kind.is_date()) && !self.table.key().contains(&column)
    }

    fn ranges(&mut self, places: &[usize]) -> Option<AnyOf> {
        let all = self.all;
        let bound = |place: usize| all.partitions[place].tuples.first();
        let mut any_of = AnyOf::new();
        for run in places.chunk_by(|a, b| a + 1 == *b) {
            let below = self.below(bound(run[run.len() - 1])?)?;
            let Some(before) = run[0].checked_sub(1) else {
                any_of.extend(below);
                continue;
            };
            for from in self.at_least(bound(before)?)? {
                // A row cannot be both NULL and at least some value.
                let is_possible = |to: &&Vec<Condition>| {
                    let mut nulls = to.iter().filter(|it| it.test == Test::Null);
                    nulls.all(|null| from.iter().all(|it| it.column != null.column))
                };
                let possible = below.iter().filter(is_possible);
                any_of.extend(possible.map(|to| [&from[..], to].concat()));
            }
        }
        Some(any_of)
    }

    /// Tuples are compared by their first columns that differ.
    fn below(&mut self, bound: &Tuple) -> Option<AnyOf> {
        let (mut any_of, mut equal) = (AnyOf::new(), Vec::new());
        for (column, bound) in self.columns.clone().into_iter().zip(bound) {
            let Some(value) = self.value_at(column, bound.as_deref())? else {
                any_of.push(equal);
                break;
            };
            any_of.push(and(&equal, Test::Below(value.clone()).on(column.id)));
            if self.may_be_null(column) {
                any_of.push(and(&equal, Test::Null.on(column.id)));
            }
            equal.push(equals(column, value));
        }
        Some(any_of)
    }

    fn at_least(&mut self, bound: &Tuple) -> Option<AnyOf> {
        let (mut any_of, mut equal) = (AnyOf::new(), Vec::new());
        for (column, bound) in self.columns.clone().into_iter().zip(bound) {
            let Some(value) = self.value_at(column, bound.as_deref())? else {
                break;
            };
            let is_last = equal.len() + 1 == self.columns.len();
            let test = if is_last { Test::AtLeast } else { Test::Above };
            any_of.push(and(&equal, test(value.clone()).on(column.id)));
            equal.push(equals(column, value));
        }
        Some(any_of)
    }

    fn lists(&mut self, places: &[usize]) -> Option<AnyOf> {
        let (all, mut any_of, mut singles) = (self.all, AnyOf::new(), Vec::new());
        for (place, partition) in all.partitions.iter().enumerate() {
            for tuple in &partition.tuples {
                // The other partitions' values count too, because one may be a zero date.
                let conditions = self.listed_as(tuple)?;
                match &conditions[..] {
                    _ if places.binary_search(&place).is_err() => {}
                    [
                        Condition {
                            test: Test::OneOf(one),
                            ..
                        },
                    ] => singles.extend(one.values.clone()),
                    _ => any_of.push(conditions),
                }
            }
        }
        if !singles.is_empty() {
            any_of.push(vec![
                Test::OneOf(Values::exact(singles)).on(self.columns[0].id),
            ]);
        }
        Some(any_of)
    }

    fn listed_as(&mut self, tuple: &Tuple) -> Option<Vec<Condition>> {
        let mut conditions = Vec::new();
        for (column, listed) in self.columns.clone().into_iter().zip(tuple) {
            let Some(listed) = listed else {
                conditions.push(Test::Null.on(column.id));
                continue;
            };
            let value = self.value_at(column, Some(listed))??;
            if self.all.function.is_none() {
                conditions.push(equals(column, value));
                continue;
            }
            let next = listed.parse::<i128>().ok()?.checked_add(1)?.to_string();
            conditions.push(Test::AtLeast(value).on(column.id));
            let end = self.value_at(column, Some(&next))?;
            conditions.extend(end.map(|end| Test::Below(end).on(column.id)));
        }
        Some(conditions)
    }

    fn doubts(&self, is_list: bool) -> Vec<Condition> {
        use PartitionFunction::{ToDays, ToSeconds};
        let tells_zero_from_null =
            self.has_met_floor && !matches!(self.all.function, Some(ToDays | ToSeconds));
        let mut doubts = Vec::new();
        for column in self.columns.iter().filter(|it| it.kind.is_date()) {
            let may_be_invalid = self.all.may_have_invalid_dates
                && !matches!(column.kind, ColumnType::Timestamp { .. });
            if self.may_be_null(column) && (may_be_invalid || tells_zero_from_null) {
                doubts.push(Test::Null.on(column.id));
            }
            if self.has_met_floor || is_list {
                doubts.push(Test::Below(floor(&column.kind).into()).on(column.id));
            }
        }
        doubts
    }
}

fn equals(column: &Column, value: String) -> Condition {
    Test::OneOf(Values::exact(vec![value])).on(column.id)
}

fn and(conditions: &[Condition], more: Condition) -> Vec<Condition> {
    [conditions, &[more]].concat()
}
