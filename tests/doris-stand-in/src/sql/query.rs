//! Filters, sorts and projects rows that are already out of the lock.

use std::cmp::Ordering;
use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::floats;
use super::functions::{self, Function};
use super::statement::{Call, Condition, Item, Selection};
use crate::table::cells::{self, Cells};
use crate::table::names::same_column;
use crate::table::schema::Column;
use crate::table::types::{DataType, MAX_VARCHAR_BYTES};
use crate::table::value::{self, Rank};
use crate::{Profile, not_modelled};

const TEXT: DataType = DataType::Varchar(MAX_VARCHAR_BYTES);
/// No row has this slot, so every row reads the fill.
pub const CONSTANT: usize = usize::MAX;

/// Rows, and the columns to read from them.
#[derive(Clone)]
pub struct Relation {
    pub columns: Vec<Column>,
    pub rows: Vec<Cells>,
}

pub type Filter<'a> = Box<dyn Fn(&[u8]) -> bool + 'a>;

impl Relation {
    pub fn of_text<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [Option<String>; N]>,
    ) -> Self {
        Self::of_rows(&headings, rows)
    }

    pub fn of_rows<R: AsRef<[Option<String>]>>(
        headings: &[&str],
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let encode = |row: R| {
            let mut encoded = Vec::new();
            row.as_ref()
                .iter()
                .for_each(|cell| cells::push(&mut encoded, cell.as_deref()));
            Cells::from(encoded)
        };
        let columns = headings
            .iter()
            .enumerate()
            .map(|(slot, heading)| Column::new(heading, TEXT, slot))
            .collect();
        Self {
            columns,
            rows: rows.into_iter().map(encode).collect(),
        }
    }

    /// What a SELECT without FROM reads.
    pub fn one_empty_row() -> Self {
        Self::of_text([], [[]])
    }

    /// `lookup` gives the value of a variable or a function.
    pub fn select(
        mut self,
        items: Vec<(Item, String)>,
        mut selection: Selection,
        profile: Profile,
        lookup: impl Fn(&Item) -> Result<Option<String>>,
    ) -> Result<Self> {
        if let [(Item::Count, heading)] = items.as_slice() {
            let matching = self.narrow(Selection {
                condition: selection.condition.take(),
                ..Selection::default()
            })?;
            self = Self::of_text(
                [heading.as_str()],
                [[Some(matching.rows.len().to_string())]],
            );
            self.columns[0].data_type = DataType::BigInt;
            return self.narrow(selection);
        }
        let (mut columns, mut applied) = (Vec::new(), Vec::new());
        for (item, name) in items {
            let constant = |data_type, fill| Column {
                fill,
                ..Column::new(&name, data_type, CONSTANT)
            };
            match item {
                Item::All if self.columns.is_empty() => bail!("SELECT * needs a table"),
                Item::All => columns.extend(self.columns.iter().cloned()),
                Item::Column(source) => columns.push(Column {
                    name,
                    ..find(&self.columns, &source)?.clone()
                }),
                Item::Computed(source, calls) => {
                    let source = find(&self.columns, &source)?;
                    let mut data_type = source.data_type;
                    for call in &calls {
                        applied.push((columns.len(), functions::bind(call, data_type, profile)?));
                        data_type = functions::result_type(call, data_type, profile);
                    }
                    columns.push(Column {
                        name,
                        data_type,
                        ..source.clone()
                    });
                }
                Item::Null => columns.push(constant(TEXT, None)),
                Item::Integer(digits) => columns.push(constant(DataType::BigInt, Some(digits))),
                Item::Double(text) => columns.push(constant(
                    DataType::Double,
                    value::cast(&text, DataType::Double).map(Into::into),
                )),
                Item::Text(text) => columns.push(constant(TEXT, Some(text))),
                Item::Variable(_) | Item::Function(_) => {
                    columns.push(constant(TEXT, lookup(&item)?))
                }
                Item::Count => bail!(not_modelled("COUNT(*) beside other items")),
            }
        }
        let selected = Self {
            columns,
            rows: self.narrow(selection)?.rows,
        };
        if applied.is_empty() {
            Ok(selected)
        } else {
            selected.compute(&applied)
        }
    }

    pub fn distinct(mut self) -> Self {
        let mut seen = HashSet::new();
        self.rows.retain(|row| {
            let values = self
                .columns
                .iter()
                .map(|column| column.read(row).map(str::to_owned));
            seen.insert(values.collect::<Vec<_>>())
        });
        self
    }

    pub fn with_short_floats(self) -> Result<Self> {
        let printer = |(position, column): (usize, &Column)| {
            Some((position, floats::short(column.data_type)?))
        };
        let applied: Vec<_> = self
            .columns
            .iter()
            .enumerate()
            .filter_map(printer)
            .collect();
        let mut printed = self.compute(&applied)?;
        // Constants are printed too, so they are now read from the rows.
        for (position, column) in printed.columns.iter_mut().enumerate() {
            column.slot = position;
        }
        Ok(printed)
    }

    /// Rewrites every row. Each function comes with the position of its column.
    fn compute(mut self, applied: &[(usize, Function)]) -> Result<Self> {
        for row in &mut self.rows {
            let mut values: Vec<_> = self
                .columns
                .iter()
                .map(|column| column.read(row).map(str::to_owned))
                .collect();
            for (position, function) in applied {
                values[*position] = function(values[*position].take())?;
            }
            let mut encoded = Vec::new();
            values
                .iter()
                .for_each(|cell| cells::push(&mut encoded, cell.as_deref()));
            *row = encoded.into();
        }
        for (position, column) in self
            .columns
            .iter_mut()
            .enumerate()
            .filter(|(_, column)| column.slot != CONSTANT)
        {
            column.slot = position;
        }
        Ok(self)
    }

    pub fn narrow(mut self, selection: Selection) -> Result<Self> {
        if let Some(condition) = &selection.condition {
            let matches = filter(condition, &self.columns)?;
            self.rows.retain(|row| matches(row));
        }
        if !selection.order.is_empty() {
            self.rows = self.sorted(&selection.order)?;
        }
        self.rows.drain(..selection.offset.min(self.rows.len()));
        self.rows.truncate(selection.limit.unwrap_or(usize::MAX));
        Ok(self)
    }

    fn sorted(&self, order: &[(String, bool)]) -> Result<Vec<Cells>> {
        let mut keys = Vec::new();
        for (name, descending) in order {
            let column = comparable(&self.columns, name)?;
            let ranks: Vec<_> = self
                .rows
                .iter()
                .map(|row| value::rank(column.read(row)?, column.data_type))
                .collect();
            keys.push((ranks, *descending));
        }
        let mut indexes: Vec<_> = (0..self.rows.len()).collect();
        indexes.sort_unstable_by(|&a, &b| {
            let mut orders = keys.iter().filter_map(|(ranks, descending)| {
                ranks[a]
                    .partial_cmp(&ranks[b])
                    .map(|order| if *descending { order.reverse() } else { order })
            });
            orders
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        });
        Ok(indexes
            .into_iter()
            .map(|index| self.rows[index].clone())
            .collect())
    }
}

pub fn filter<'a>(condition: &'a Condition, columns: &'a [Column]) -> Result<Filter<'a>> {
    let each = |parts: &'a [Condition]| {
        parts
            .iter()
            .map(|part| filter(part, columns))
            .collect::<Result<Vec<_>>>()
    };
    Ok(match condition {
        Condition::Compare {
            column,
            accepted,
            literal,
        } => {
            let column = comparable(columns, column)?;
            let wanted = rank_of(literal, column)?;
            Box::new(move |row| {
                let order = column
                    .read(row)
                    .and_then(|text| value::rank(text, column.data_type)?.partial_cmp(&wanted));
                order.is_some_and(|order| accepted.contains(&order))
            })
        }
        Condition::IsNull { column, expected } => {
            let column = find(columns, column)?;
            Box::new(move |row| column.read(row).is_none() == *expected)
        }
        Condition::All(parts) => {
            let parts = each(parts)?;
            Box::new(move |row| parts.iter().all(|matches| matches(row)))
        }
        Condition::In {
            column,
            calls,
            literals,
            expected,
        } => {
            let column = comparable(columns, column)?;
            let is_among = among(column, calls, literals)?;
            Box::new(move |row| column.read(row).is_some() && is_among(row) == *expected)
        }
        Condition::Longer { column, chars } => {
            let column = find(columns, column)?;
            ensure!(
                column.data_type.is_text(),
                not_modelled("CHAR_LENGTH of anything but text")
            );
            Box::new(move |row| {
                column
                    .read(row)
                    .is_some_and(|it| it.chars().count() > *chars)
            })
        }
        Condition::Regexp {
            column,
            pattern,
            is_cast,
            expected,
        } => {
            let column = find(columns, column)?;
            let prints_plainly = matches!(
                column.data_type,
                DataType::Decimal(..) | DataType::DateTime(_)
            );
            // Doris's two engines agree with this one on classes, repeats, alternatives and anchors.
            let is_plain = !pattern.contains(['\\', '?', '{']);
            ensure!(
                is_plain && (column.data_type.is_text() || *is_cast && prints_plainly),
                not_modelled("this REGEXP")
            );
            let pattern = Regex::new(pattern)?;
            Box::new(move |row| {
                column
                    .read(row)
                    .is_some_and(|it| pattern.is_match(it) == *expected)
            })
        }
        Condition::Any(parts) => {
            let parts = each(parts)?;
            Box::new(move |row| parts.iter().any(|matches| matches(row)))
        }
    })
}

fn among<'a>(column: &'a Column, calls: &[Call], literals: &'a [String]) -> Result<Filter<'a>> {
    ensure!(
        matches!(calls, [] | [Call::Abs]) || column.data_type.is_text(),
        not_modelled("this function in a condition")
    );
    let mut applied = Vec::new();
    for call in calls {
        applied.push(functions::bind(call, column.data_type, Profile::V4)?);
    }
    let mut wanted = Vec::new();
    for literal in literals {
        wanted.push(rank_of(literal, column)?);
    }
    let order = |a: &Rank, b: &Rank| a.partial_cmp(b).unwrap_or(Ordering::Less);
    wanted.sort_by(order);
    let is_wanted = move |text: &str| {
        value::rank(text, column.data_type)
            .is_some_and(|found| wanted.binary_search_by(|it| order(it, &found)).is_ok())
    };
    Ok(Box::new(move |row| {
        if applied.is_empty() {
            return column.read(row).is_some_and(&is_wanted);
        }
        let stored = column.read(row).map(str::to_owned);
        let computed = applied
            .iter()
            .try_fold(stored, |cell, function| function(cell));
        computed.ok().flatten().is_some_and(|text| is_wanted(&text))
    }))
}

fn rank_of<'a>(literal: &'a str, column: &Column) -> Result<Rank<'a>> {
    value::rank(literal, column.data_type).ok_or_else(|| {
        not_modelled(format_args!(
            "comparing a column of type {} with '{literal}'",
            column.data_type
        ))
    })
}

fn find<'a>(columns: &'a [Column], name: &str) -> Result<&'a Column> {
    let column = columns
        .iter()
        .find(|column| same_column(&column.name, name));
    column.with_context(|| format!("Unknown column '{name}' in 'table list'"))
}

fn comparable<'a>(columns: &'a [Column], name: &str) -> Result<&'a Column> {
    let column = find(columns, name)?;
    ensure!(
        column.data_type != DataType::Json,
        "The JSON column {name} does not support filter, group by or order by"
    );
    Ok(column)
}
