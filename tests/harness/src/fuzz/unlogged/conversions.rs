//! Draws ALTERs that keep every value of a table, but change its types and its key. No I/O happens
//! here.

use fastrand::Rng;

use crate::fuzz::Tally;

const KEYS: [&str; 4] = ["id", "code", "day, id", "id, code"];
/// Each column has its plainest type, the others that hold its values, and a value that only the
/// plainest holds.
const COLUMNS: [(&str, &str, &[&str], &str); 5] = [
    (
        "id",
        "BIGINT",
        &["TINYINT", "INT UNSIGNED", "DECIMAL(4,1)"],
        "5000000000",
    ),
    (
        "code",
        "VARCHAR(30)",
        &["VARCHAR(4)", "CHAR(5)", "VARCHAR(9) CHARSET latin1"],
        "'too long for the others'",
    ),
    (
        "day",
        "DATETIME(3)",
        &["DATE", "DATETIME"],
        "'2024-01-01 01:02:03.456'",
    ),
    (
        "n",
        "BIGINT",
        &["SMALLINT", "DECIMAL(6,2)", "VARCHAR(3)"],
        "5000000000",
    ),
    (
        "label",
        "TEXT",
        &["ENUM('b', 'a')", "VARCHAR(1)", "TINYTEXT"],
        "REPEAT('a', 300)",
    ),
];

pub struct Converted {
    name: String,
    has_key: bool,
    /// Whether each column has another type than its plainest.
    is_narrow: [bool; COLUMNS.len()],
}

impl Converted {
    pub fn draw(rng: &mut Rng, database: &str) -> Self {
        Self {
            name: format!("{database}.converted"),
            has_key: rng.bool(),
            is_narrow: Default::default(),
        }
    }

    pub fn create(&self, rng: &mut Rng) -> Vec<String> {
        let mut parts = COLUMNS
            .map(|(name, kind, ..)| format!("{name} {kind}"))
            .to_vec();
        parts.extend(self.has_key.then(|| "PRIMARY KEY (id)".to_owned()));
        let mut statements = vec![format!("CREATE TABLE {} ({})", self.name, parts.join(", "))];
        statements.extend((0..6).map(|_| self.write(rng)).collect::<Vec<_>>().concat());
        statements
    }

    /// The pipeline must have caught up. Without a key, later ALTERs could meet changes that wait
    /// for a lookup.
    pub fn first_burst(&mut self, rng: &mut Rng, tally: &mut Tally) -> Vec<String> {
        if self.has_key || rng.bool() {
            return vec![self.convert(rng, tally)];
        }
        tally.count(("burst", "add a key"), 1);
        self.has_key = true;
        vec![format!(
            "ALTER TABLE {} ADD PRIMARY KEY ({})",
            self.name,
            KEYS[rng.usize(..KEYS.len())]
        )]
    }

    pub fn burst(&mut self, rng: &mut Rng, tally: &mut Tally) -> Vec<String> {
        let mut statements = self.write(rng);
        if !self.has_key {
            return statements;
        }
        if rng.u8(..6) == 0 {
            tally.count(("burst", "change the key"), 1);
            let key = KEYS[rng.usize(..KEYS.len())];
            statements.push(format!(
                "ALTER TABLE {} DROP PRIMARY KEY, ADD PRIMARY KEY ({key})",
                self.name
            ));
        } else {
            statements.push(self.convert(rng, tally));
        }
        statements.extend(self.write(rng));
        statements
    }

    fn convert(&mut self, rng: &mut Rng, tally: &mut Tally) -> String {
        let place = rng.usize(..COLUMNS.len());
        let (column, plainest, others, _) = COLUMNS[place];
        self.is_narrow[place] ^= true;
        let (kind, name) = match self.is_narrow[place] {
            true => (others[rng.usize(..others.len())], "narrow a column"),
            false => (plainest, "widen a column"),
        };
        tally.count(("burst", name), 1);
        let mode = ["DEFAULT", "''"][usize::from(rng.bool() && !kind.starts_with("ENUM"))];
        let null = if rng.bool() { "NOT NULL" } else { "" };
        format!(
            "SET sql_mode = {mode}; ALTER TABLE {} MODIFY {column} {kind} {null}; SET sql_mode = DEFAULT",
            self.name
        )
    }

    /// Replaces a row, and sometimes gives it a value for a while that a replay must later pass over.
    fn write(&self, rng: &mut Rng) -> Vec<String> {
        let (name, id) = (&self.name, rng.u8(1..=9));
        let (n, label) = (rng.u8(..100), ["a", "b"][rng.usize(..2)]);
        let row = [
            id.to_string(),
            format!("'k{id}'"),
            format!("'2024-01-0{}'", rng.u8(1..=9)),
            n.to_string(),
            format!("'{label}'"),
        ];
        let mut statements = vec![
            format!("DELETE FROM {name} WHERE id IN ({id}, {})", rng.u8(1..=18)),
            format!("INSERT INTO {name} VALUES ({})", row.join(", ")),
        ];
        let place = rng.usize(..COLUMNS.len());
        let (column, .., misfit) = COLUMNS[place];
        if !self.is_narrow[place] {
            statements.push(format!(
                "UPDATE {name} SET {column} = {misfit} WHERE id = {id}"
            ));
            statements.push(format!(
                "UPDATE {name} SET {column} = {} WHERE {column} = {misfit}",
                row[place]
            ));
        }
        statements
    }
}
