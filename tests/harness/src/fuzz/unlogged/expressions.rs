//! Draws `where` and `computed` for a run's tables. No I/O happens here.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::schema::{Column, Table};
use crate::compare::expressions::{Computed, Expressions, Kind};
use crate::fuzz::Tally;

const FILTERS: [&str; 5] = [
    "v <> 1",
    "v IS NULL OR v < 2",
    "NOT v <=> 0",
    "v IN (0, 2, NULL)",
    "v % 2 = 0",
];
const THIRD: Kind = Kind::Decimal {
    precision: 15,
    scale: 3,
};

/// Gives each table's expressions by its name. Unless `allows_snapshots`, a filter stands only where
/// the docs promise that it costs none.
pub fn draw(
    rng: &mut Rng,
    database: &str,
    tables: &[Table],
    allows_snapshots: bool,
    tally: &mut Tally,
) -> BTreeMap<String, Expressions> {
    let mut drawn = BTreeMap::new();
    for (place, table) in tables.iter().enumerate() {
        let mut keys = tables.iter().flat_map(|it| &it.foreign_keys);
        let is_parent = keys.any(|it| it.parent == place);
        let referring = table.foreign_keys.first().map(|it| &it.columns[0]);
        let mut expressions = Expressions::default();
        if let Some(column) = referring.filter(|_| rng.bool()) {
            tally.count(("expression", "computed from a foreign key"), 1);
            expressions.computed.push(of_foreign_key(column));
        }
        expressions.computed.extend(rng.bool().then(third));
        if let Some(column) = referring.filter(|_| allows_snapshots && rng.u8(..3) == 0) {
            tally.count(("expression", "filter on a foreign key"), 1);
            expressions.filter = Some(format!("{} IS NULL OR v > 0", column.name));
        } else if (allows_snapshots || !is_parent) && rng.u8(..4) > 0 {
            let name = match (is_parent, table.key.is_empty()) {
                (true, _) => "filter on a parent",
                (false, true) => "filter without a key",
                (false, false) => "filter on a child",
            };
            tally.count(("expression", name), 1);
            expressions.filter = Some(FILTERS[rng.usize(..FILTERS.len())].to_owned());
        }
        drawn.insert(table.name.clone(), expressions);
    }
    let of_partitions = Expressions {
        filter: Some("v % 2 = 0 OR id < 2".to_owned()),
        computed: vec![third()],
    };
    drawn.insert(format!("{database}.parts"), of_partitions);
    let of_conversions = Expressions {
        filter: allows_snapshots.then(|| "CAST(n AS SIGNED) > 30 OR label = 'A'".to_owned()),
        computed: vec![Computed {
            name: "one",
            text: "1".to_owned(),
            kind: Kind::TinyInt,
        }],
    };
    drawn.insert(format!("{database}.converted"), of_conversions);
    drawn
}

fn third() -> Computed {
    Computed {
        name: "third",
        text: "CAST(v / 3 AS DECIMAL(15, 3))".to_owned(),
        kind: THIRD,
    }
}

fn of_foreign_key(Column { name, domain }: &Column) -> Computed {
    let (text, kind) = if domain.sql == "INT" {
        (format!("CAST({name} / 3 AS DECIMAL(15, 3))"), THIRD)
    } else if domain.sql.contains("CHAR") {
        let kind = Kind::VarChar { length: 9 };
        (format!("LPAD({name}, 9, '.')"), kind)
    } else {
        (format!("{name} IS NULL"), Kind::TinyInt)
    };
    Computed {
        name: "of_parent",
        text,
        kind,
    }
}

/// Statements that take the column `v`, or its table, away and bring it back.
pub fn detour(rng: &mut Rng, table: &Table, tally: &mut Tally) -> Vec<String> {
    let name = &table.name;
    let update = |table: &str, column| {
        format!("UPDATE {table} SET {column} = (IFNULL({column}, 0) + 1) % 3 LIMIT 3")
    };
    let alter = |change| format!("ALTER TABLE {name} {change}");
    let (kind, statements) = match rng.u8(..3) {
        0 => (
            "its column is renamed",
            vec![
                alter("RENAME COLUMN v TO w"),
                update(name, "w"),
                alter("RENAME COLUMN w TO v"),
            ],
        ),
        1 => (
            "its table is renamed",
            vec![
                format!("RENAME TABLE {name} TO {name}_away"),
                update(&format!("{name}_away"), "v"),
                format!("RENAME TABLE {name}_away TO {name}"),
            ],
        ),
        _ => (
            "its column goes and returns",
            vec![
                alter("DROP v"),
                format!("DELETE FROM {name} LIMIT 1"),
                alter("ADD v SMALLINT DEFAULT 2"),
                update(name, "v"),
            ],
        ),
    };
    tally.count(("expression", kind), 1);
    statements
}
