//! Spares a query on a large table the rows that its condition rules out.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::statement::Condition;
use crate::table::cells::Cells;
use crate::table::names::same_column;
use crate::table::schema::Column;
use crate::table::storage::Storage;

/// A smaller table is scanned quickly enough.
const FEWEST_ROWS: usize = 50_000;

/// The values that an integer column has in all rows that match.
struct Bounds<'a> {
    column: &'a Column,
    ranges: Vec<RangeInclusive<i128>>,
}

/// Rows among which are all that match. `None` if the table is to be scanned.
pub fn candidates(
    storage: &mut Storage,
    columns: &[Column],
    condition: &Condition,
) -> Option<Vec<Cells>> {
    if storage.size() < FEWEST_ROWS {
        return None;
    }
    let best = bounds(condition, columns).into_iter().min_by_key(|it| {
        let is_open = it.ranges.iter().any(|range| range.start() != range.end());
        (is_open, !storage.has_finder(it.column))
    })?;
    storage.find(best.column, &best.ranges)
}

fn bounds<'a>(condition: &Condition, columns: &'a [Column]) -> Vec<Bounds<'a>> {
    match condition {
        Condition::All(parts) => parts.iter().flat_map(|it| bounds(it, columns)).collect(),
        Condition::Any(parts) if parts.len() == 1 => bounds(&parts[0], columns),
        _ => bounds_of_one(condition, columns).into_iter().collect(),
    }
}

fn bounds_of_one<'a>(condition: &Condition, columns: &'a [Column]) -> Option<Bounds<'a>> {
    let (name, ranges) = match condition {
        Condition::Compare {
            column,
            accepted,
            literal,
        } => {
            let value = literal.parse().ok()?;
            let end = |order, far| {
                if accepted.contains(&order) {
                    far
                } else {
                    value
                }
            };
            (
                column,
                vec![end(Ordering::Less, i128::MIN)..=end(Ordering::Greater, i128::MAX)],
            )
        }
        Condition::In {
            column,
            calls,
            literals,
            expected: true,
        } if calls.is_empty() => {
            let points = literals
                .iter()
                .map(|it| it.parse().ok().map(|value| value..=value));
            (column, points.collect::<Option<_>>()?)
        }
        _ => return None,
    };
    let column = columns.iter().find(|it| same_column(&it.name, name))?;
    column.data_type.integer_bits()?;
    Some(Bounds { column, ranges })
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::settings::Settings;
    use crate::sql::parse;
    use crate::sql::statement::Statement;
    use crate::table::cells;
    use crate::table::storage::{Change, Effect};
    use crate::table::types::DataType;

    fn write(storage: &mut Storage, key: usize, value: usize, effect: Effect) {
        let mut row = Vec::new();
        cells::push(&mut row, Some(&value.to_string()));
        let (key, cells) = (key.to_be_bytes().into(), row.into());
        storage.apply(
            Change {
                key,
                cells,
                sequence: 0,
                effect,
            },
            Instant::now(),
        );
    }

    #[test]
    fn the_candidates_follow_later_writes_and_a_wide_range_is_scanned() {
        let (mut storage, columns) = (Storage::default(), [Column::new("v", DataType::BigInt, 0)]);
        for key in 0..FEWEST_ROWS {
            write(&mut storage, key, key, Effect::Upsert);
        }
        let values = |storage: &mut Storage, condition: &str| {
            let query = format!("SELECT v FROM t WHERE {condition}");
            let parsed = parse::statements(&query, &Settings::default()).unwrap();
            let [Statement::Select(select)] = &parsed[..] else {
                panic!("{query} is one SELECT");
            };
            let condition = select.selection.condition.as_ref()?;
            let rows = candidates(storage, &columns, condition)?;
            let mut values: Vec<_> = rows.iter().filter_map(|row| columns[0].read(row)).collect();
            values.sort();
            Some(values.join(" "))
        };
        assert_eq!(values(&mut storage, "v <= 2").unwrap(), "0 1 2");
        assert_eq!(values(&mut storage, "v > 0 AND v IN (4)").unwrap(), "4");
        assert_eq!(values(&mut storage, "v = 1 OR v = 2"), None);

        write(&mut storage, 0, 0, Effect::Tombstone);
        write(&mut storage, 1, 2, Effect::Upsert);
        write(&mut storage, 9, 1, Effect::Upsert);
        assert_eq!(values(&mut storage, "v <= 2").unwrap(), "1 2 2");
        assert_eq!(values(&mut storage, "v > 2"), None);
    }
}
