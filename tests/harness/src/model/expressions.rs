//! The one filter and the one computed column that the model knows, by docs/expressions.md.

use super::definition::{Row, Value};

pub const SETTINGS: &str = "where = 'v IS NULL OR v % 3 <> 0'\ncomputed.twice = 'v * 2'";
pub const COMPUTED: &str = "twice";
/// Both follow their column through its renames.
const OPERAND: [&str; 2] = ["v", "v2"];

pub fn is_operand(column: &str) -> bool {
    OPERAND.contains(&column)
}

fn operand(row: &Row) -> Option<u64> {
    let value = OPERAND.iter().find_map(|name| row.get(*name)?.as_ref())?;
    Some(value.parse().expect("the column holds numbers"))
}

pub fn keeps(row: &Row) -> bool {
    operand(row).is_none_or(|value| value % 3 != 0)
}

pub fn compute(row: &Row) -> Value {
    operand(row).map(|value| (value * 2).to_string())
}
