//! Draws a partitioned table, and statements that fill and remove its partitions. No I/O happens
//! here.

use fastrand::Rng;

use crate::fuzz::Tally;

const NUMBERS: &[&str] = &["-3", "0", "9", "10", "19", "20", "99"];
const TIMES: &[&str] = &[
    "'2023-12-31 23:59:59'",
    "'2024-01-01 00:00:00'",
    "'2024-02-29 12:00:00'",
    "'2025-01-01 00:00:00'",
    "'2026-06-01 00:00:00'",
];
const DAYS: &[&str] = &[
    "'2023-12-31'",
    "'2024-01-01'",
    "'2024-12-31'",
    "'2025-01-01'",
];
const REGIONS: &[&str] = &["'eu'", "'EU'", "'us'", "'Asia'", "'o''z'"];

#[derive(Clone, Copy)]
struct Scheme {
    column: &'static str,
    values: &'static [&'static str],
    by: &'static str,
    /// What follows VALUES in `p0`, `p1` and `p2`.
    bounds: [&'static str; 3],
}

const fn scheme(
    column: &'static str,
    values: &'static [&'static str],
    by: &'static str,
    bounds: [&'static str; 3],
) -> Scheme {
    Scheme {
        column,
        values,
        by,
        bounds,
    }
}

const TOP: &str = "LESS THAN MAXVALUE";
const SCHEMES: [Scheme; 9] = [
    scheme(
        "INT",
        NUMBERS,
        "RANGE (c)",
        ["LESS THAN (0)", "LESS THAN (20)", TOP],
    ),
    scheme(
        "BIGINT",
        NUMBERS,
        "LIST (c)",
        ["IN (NULL, 0)", "IN (-3, 9, 10)", "IN (19, 20, 99)"],
    ),
    scheme(
        "INT",
        NUMBERS,
        "RANGE COLUMNS (c, id)",
        [
            "LESS THAN (9, 4)",
            "LESS THAN (20, 2)",
            "LESS THAN (MAXVALUE, MAXVALUE)",
        ],
    ),
    scheme(
        "DATE",
        DAYS,
        "RANGE (YEAR(c))",
        ["LESS THAN (2024)", "LESS THAN (2025)", TOP],
    ),
    scheme(
        "DATE",
        DAYS,
        "RANGE COLUMNS (c)",
        [
            "LESS THAN ('2024-01-01')",
            "LESS THAN ('2025-01-01')",
            "LESS THAN (MAXVALUE)",
        ],
    ),
    scheme(
        "DATETIME",
        TIMES,
        "RANGE (TO_DAYS(c))",
        ["LESS THAN (0)", "LESS THAN (TO_DAYS('2024-02-29'))", TOP],
    ),
    scheme(
        "DATETIME(3)",
        TIMES,
        "RANGE (TO_SECONDS(c))",
        [
            "LESS THAN (TO_SECONDS('2024-01-01'))",
            "LESS THAN (63902822400)",
            TOP,
        ],
    ),
    scheme(
        "TIMESTAMP",
        TIMES,
        "RANGE (UNIX_TIMESTAMP(c))",
        [
            "LESS THAN (UNIX_TIMESTAMP('2024-01-01'))",
            "LESS THAN (1735689600)",
            TOP,
        ],
    ),
    scheme(
        "VARCHAR(9)",
        REGIONS,
        "LIST COLUMNS (c)",
        ["IN ('eu', NULL)", "IN ('US', 'asia')", "IN ('o''z')"],
    ),
];

pub struct Partitioned {
    name: String,
    scheme: Scheme,
    has_key: bool,
}

impl Partitioned {
    pub fn draw(rng: &mut Rng, database: &str) -> Self {
        Self {
            name: format!("{database}.parts"),
            scheme: SCHEMES[rng.usize(..SCHEMES.len())],
            has_key: rng.bool(),
        }
    }

    pub fn create(&self, rng: &mut Rng) -> Vec<String> {
        let Scheme { column, by, .. } = self.scheme;
        let key = if self.has_key {
            "NOT NULL, PRIMARY KEY (id, c)"
        } else {
            "NULL"
        };
        let create = format!(
            "CREATE TABLE {} (id INT, v INT, c {column} {key}) PARTITION BY {by} ({})",
            self.name,
            self.partitions(&[0, 1, 2])
        );
        vec![create, self.insert(rng)]
    }

    pub fn burst(&self, rng: &mut Rng, tally: &mut Tally) -> Vec<String> {
        let (name, some) = (
            &self.name,
            format!("ORDER BY RAND({}) LIMIT 2", rng.u16(..)),
        );
        let mut statements = vec![
            self.insert(rng),
            format!(
                "UPDATE {name} SET c = {}, v = v + 1 {some}",
                self.value(rng)
            ),
            format!("DELETE FROM {name} {some}"),
        ];
        rng.shuffle(&mut statements);
        let place = rng.usize(..3);
        let (kind, clauses) = match rng.u8(..5) {
            0 => (
                "truncate several partitions",
                vec![format!(
                    "TRUNCATE PARTITION {}",
                    ["ALL", "p0, p1", "p2, p0"][place]
                )],
            ),
            1 | 2 => (
                "truncate a partition",
                vec![format!("TRUNCATE PARTITION p{place}")],
            ),
            _ => (
                "drop a partition",
                vec![format!("DROP PARTITION p{place}"), self.restore(place)],
            ),
        };
        tally.count(("burst", kind), 1);
        statements.extend(
            clauses
                .iter()
                .map(|clause| format!("ALTER TABLE {name} {clause}")),
        );
        statements.push(self.insert(rng));
        statements
    }

    /// A range can be added only at the end, so any other is split from the next.
    fn restore(&self, place: usize) -> String {
        if place == 2 || self.scheme.by.starts_with("LIST") {
            return format!("ADD PARTITION ({})", self.partitions(&[place]));
        }
        let next = place + 1;
        format!(
            "REORGANIZE PARTITION p{next} INTO ({})",
            self.partitions(&[place, next])
        )
    }

    fn partitions(&self, places: &[usize]) -> String {
        let define =
            |&place: &usize| format!("PARTITION p{place} VALUES {}", self.scheme.bounds[place]);
        Vec::from_iter(places.iter().map(define)).join(", ")
    }

    fn insert(&self, rng: &mut Rng) -> String {
        let rows = (0..6).map(|_| format!("({}, 0, {})", rng.u8(..6), self.value(rng)));
        format!(
            "INSERT IGNORE INTO {} VALUES {}",
            self.name,
            Vec::from_iter(rows).join(", ")
        )
    }

    fn value(&self, rng: &mut Rng) -> &'static str {
        if !self.has_key && rng.u8(..6) == 0 {
            return "NULL";
        }
        self.scheme.values[rng.usize(..self.scheme.values.len())]
    }
}
