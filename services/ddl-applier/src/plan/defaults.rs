//! The default that gives an added column's old rows their value. No I/O happens here.

use lockstep_doris::{DorisType, quote_default, utc_to_zone};

use crate::model::layout::LayoutColumn;

/// The default as SQL, or why only a new table can give the rows that value.
pub fn for_fill(column: &LayoutColumn, fill: &str) -> Result<String, String> {
    // A backend reads this very text as no value.
    let value = Some(stored(column, fill)?).filter(|value| value != "NULL");
    value
        .and_then(|value| quote_default(&value))
        .ok_or_else(|| {
            format!(
                "Doris has no spelling for the default of column {:?}",
                column.name
            )
        })
}

/// The text of the value that Doris must hold for `fill`.
pub fn stored(column: &LayoutColumn, fill: &str) -> Result<String, String> {
    let value = match (column.zone(), column.kind) {
        (Some(zone), _) => utc_to_zone(fill, zone.rules()),
        // Doris refuses a FLOAT's default unless it is the same number as a DOUBLE.
        (None, DorisType::Float) => fill
            .parse::<f32>()
            .ok()
            .map(|number| with_point(&format!("{:?}", f64::from(number)))),
        (None, DorisType::Double) => Some(with_point(fill)),
        (None, _) => Some(fill.to_owned()),
    };
    value.ok_or_else(|| {
        format!(
            "the default of column {:?} does not fit its type",
            column.name
        )
    })
}

/// Doris 4 parses a number's default again in each load, and then takes `1e16` for the name of a
/// column.
fn with_point(number: &str) -> String {
    match number.split_once(['e', 'E']) {
        Some((digits, exponent)) if !digits.contains('.') => format!("{digits}.0e{exponent}"),
        _ => number.to_owned(),
    }
}

/// Whether the column has such a default, as Lockstep once gave. No ALTER can take it away.
pub fn stops_loads(column: &LayoutColumn) -> bool {
    let is_floating = matches!(column.kind, DorisType::Float | DorisType::Double);
    is_floating
        && column
            .default
            .as_ref()
            .is_some_and(|default| with_point(default) != *default)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::layout::for_test;

    fn column(kind: &str) -> LayoutColumn {
        for_test(&format!("c {kind}"), &Default::default())
            .columns
            .remove(0)
    }

    #[test]
    fn an_exponent_follows_a_decimal_point() {
        for (kind, fill, expected) in [
            ("DOUBLE", "1e16", "'1.0e16'"),
            ("DOUBLE", "-5e-324", "'-5.0e-324'"),
            ("DOUBLE", "1.5e300", "'1.5e300'"),
            ("DOUBLE", "100", "'100'"),
            ("FLOAT", "1e16", "'1.0000000272564224e16'"),
            ("VARCHAR(9)", "1e16", "'1e16'"),
        ] {
            let default = for_fill(&column(kind), fill).unwrap();
            assert_eq!(default, expected);
            assert!(!stops_loads(&LayoutColumn {
                default: Some(default),
                ..column(kind)
            }));
        }
        assert!(stops_loads(&LayoutColumn {
            default: Some("'1e16'".into()),
            ..column("DOUBLE")
        }));
    }

    #[test]
    fn the_text_null_has_no_spelling() {
        for kind in ["VARCHAR(8)", "ENUM('NULL')", "VARBINARY(3)"] {
            assert!(
                for_fill(&column(kind), "NULL")
                    .unwrap_err()
                    .contains("no spelling")
            );
        }
        assert_eq!(for_fill(&column("VARCHAR(8)"), "null").unwrap(), "'null'");
    }
}
