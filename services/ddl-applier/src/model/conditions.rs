//! The SQL for conditions on MySQL's values, in a table that holds them in Doris's types.

use lockstep_doris::{DorisType, NO_DATE, quote_string, unrepeated_in_zone};
use lockstep_table::{Condition, Test, Values, quote_identifier};

use super::layout::{Encoding, Layout, LayoutColumn};
use super::step::list;

/// A row passes if it meets any of the conditions. `None` if Doris cannot test one of them.
pub fn any(layout: &Layout, conditions: &[Condition]) -> Option<String> {
    Some(each(layout, conditions)?.join(" OR "))
}

/// A row passes if it meets all conditions of any one list, none of which may be empty.
pub fn any_list(layout: &Layout, lists: &[Vec<Condition>]) -> Option<String> {
    let all = |conditions: &Vec<Condition>| Some(each(layout, conditions)?.join(" AND "));
    Some(
        lists
            .iter()
            .map(all)
            .collect::<Option<Vec<_>>>()?
            .join(" OR "),
    )
}

fn each(layout: &Layout, conditions: &[Condition]) -> Option<Vec<String>> {
    conditions.iter().map(|it| sql(layout, it)).collect()
}

fn sql(layout: &Layout, Condition { column, test }: &Condition) -> Option<String> {
    let column = layout.column(*column)?;
    let name = quote_identifier(&column.name);
    let is_as_on_the_wire = matches!(column.encoding, Encoding::Plain | Encoding::Timestamp(_));
    let compare = |sign, value| Some(format!("{name} {sign} {}", literal(column, value)?));
    let printed = |pattern: &str| format!("CAST({name} AS STRING) REGEXP '{pattern}'");
    Some(match test {
        Test::Null if layout.moves_row(column) && column.kind.is_temporal() => {
            format!("{name} = {}", quote_string(NO_DATE))
        }
        Test::Null => format!("{name} IS NULL"),
        _ if !is_as_on_the_wire => return None,
        Test::Below(value) => compare("<", value)?,
        Test::AtLeast(value) => compare(">=", value)?,
        Test::Above(value) => compare(">", value)?,
        Test::OneOf(values) => among(column, "IN", values)?,
        Test::NoneOf(values) => among(column, "NOT IN", values)?,
        Test::LongerThan(chars) => format!("CHAR_LENGTH({name}) > {chars}"),
        Test::HasDecimalsPast(kept) => {
            printed(&format!("[.]{}0*[1-9]", "[0-9]".repeat((*kept).into())))
        }
        Test::HasTime => printed(" .*[1-9]"),
        Test::EndsInSpace => format!("{name} REGEXP ' $'"),
        Test::NotAscii => format!("{name} REGEXP '[^ -~]'"),
        Test::NotDigits(most) => {
            format!("{name} NOT REGEXP '^(0|[1-9][0-9]*)$' OR CHAR_LENGTH({name}) > {most}")
        }
    })
}

fn among(column: &LayoutColumn, operator: &str, listed: &Values) -> Option<String> {
    let mut tested = quote_identifier(&column.name);
    if listed.is_loose {
        tested = format!("LOWER(RTRIM({tested}))");
    }
    let values = listed.values.iter().map(|value| literal(column, value));
    let values: Vec<_> = values.collect::<Option<_>>()?;
    Some(format!("{tested} {operator} ({})", list(values)))
}

/// `None` for an instant in an hour that the column's zone repeats, where local times are not in
/// the instants' order.
fn literal(column: &LayoutColumn, value: &str) -> Option<String> {
    Some(match (column.zone(), column.kind) {
        (Some(zone), _) => quote_string(&unrepeated_in_zone(value, zone.rules())?),
        (None, DorisType::Float | DorisType::Double) => return None,
        (None, kind) => kind.literal(value),
    })
}

#[cfg(test)]
mod tests {
    use lockstep_config::{Policy, Unit, Zone};
    use lockstep_table::{ColumnId, TableName};

    use super::*;

    fn in_berlin(columns: &str, policy: &Policy, test: Test) -> Option<String> {
        let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
        let definition = lockstep_ddl::definition(&create, &TableName::new("d", "t"), false);
        let zone = Zone::try_from("Europe/Berlin".to_owned()).unwrap();
        let layout = Layout::of(&definition.unwrap(), &zone, policy, None).unwrap();
        any(&layout, &[test.on(ColumnId(0))])
    }

    #[test]
    fn an_instant_is_compared_in_the_zone_of_its_column_unless_that_repeats_it() {
        let below =
            |columns, utc: &str| in_berlin(columns, &Policy::default(), Test::Below(utc.into()));
        let (value, key) = ("c TIMESTAMP NULL", "c TIMESTAMP NOT NULL, PRIMARY KEY (c)");
        assert_eq!(
            below(value, "2024-07-01 00:00:00").unwrap(),
            "`c` < '2024-07-01 02:00:00'"
        );
        assert_eq!(below(value, "2024-10-27 00:30:00"), None);
        assert_eq!(
            below(key, "2024-10-27 00:30:00").unwrap(),
            "`c` < '2024-10-27 00:30:00'"
        );
    }

    #[test]
    fn a_value_that_doris_holds_in_another_form_is_tested_in_that_form_or_not_at_all() {
        let by_month = Policy {
            partition: Some(("c".into(), Unit::Month)),
            ..Policy::default()
        };
        assert_eq!(
            in_berlin("c DATE", &by_month, Test::Null).unwrap(),
            "`c` = '0001-01-01'"
        );
        let wide = in_berlin(
            "c DECIMAL(50,2)",
            &Policy::default(),
            Test::Below("0".into()),
        );
        assert_eq!(wide, None);
    }
}
