//! Draws statements that follow each other faster than the pipeline can. No I/O happens here.
//!
//! They choose their rows in SQL, by `RAND` with a seed. So they need no knowledge of the rows, and
//! still do the same in each run.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::conversions::Converted;
use super::expressions;
use super::kinds::{self, Fallback};
use super::partitions::Partitioned;
use super::schema::{self, Column, Table, names};
use crate::compare::expressions::Expressions;
use crate::fuzz::Tally;

const BURSTS_IN_A_ROUND: usize = 30;

pub struct Author {
    rng: Rng,
    fallback: Option<Fallback>,
    tables: Vec<Table>,
    partitioned: Partitioned,
    converted: Converted,
    statements: Vec<String>,
    /// By the table's name.
    pub expressions: BTreeMap<String, Expressions>,
    pub tally: Tally,
}

impl Author {
    pub fn new(seed: u64, databases: &[String; 2]) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let fallback = Fallback::of_seed(seed);
        let (tables, drawn) = schema::draw(&mut rng, databases, fallback);
        let mut tally = Tally::of(&kinds::all());
        for kind in drawn.into_iter().chain(fallback.map(Fallback::kind)) {
            tally.count(kind, 1);
        }
        let is_free = fallback == Some(Fallback::Expressions);
        // The expressions on `v` would be refused once it is a DOUBLE.
        let is_shaped = seed.is_multiple_of(5) && fallback != Some(Fallback::TypeChange);
        let expressions = if is_free || is_shaped {
            expressions::draw(&mut rng, &databases[0], &tables, is_free, &mut tally)
        } else {
            BTreeMap::new()
        };
        Self {
            expressions,
            partitioned: Partitioned::draw(&mut rng, &databases[0]),
            converted: Converted::draw(&mut rng, &databases[0]),
            rng,
            fallback,
            tables,
            statements: Vec::new(),
            tally,
        }
    }

    pub fn setup(&mut self) -> Vec<String> {
        for table in &self.tables {
            self.statements.push(table.create(&self.tables));
        }
        self.statements
            .extend(self.partitioned.create(&mut self.rng));
        self.statements.extend(self.converted.create(&mut self.rng));
        self.fill_from(0);
        self.fill_from(0);
        std::mem::take(&mut self.statements)
    }

    /// The pipeline must have caught up before each round.
    pub fn round(&mut self) -> Vec<String> {
        self.statements
            .extend(self.converted.first_burst(&mut self.rng, &mut self.tally));
        // A logged change to such a table may cost a snapshot if it comes just after a cascade.
        for table in self.tables.clone() {
            if table.is_keyless_and_follows_updates() {
                self.change_keyless(&table);
                self.change_keyless(&table);
            }
        }
        self.fill_from(0);
        for _ in 0..BURSTS_IN_A_ROUND {
            if self.fallback == Some(Fallback::PartialImages) {
                let image = self.pick(&["MINIMAL", "MINIMAL", "NOBLOB", "FULL"]);
                self.push(format!("SET binlog_row_image = {image}"));
            }
            match self.rng.u8(..20) {
                0 | 1 => self.transaction(),
                2 => self.without_checks(),
                3 => self.alter(),
                4 if self.fallback == Some(Fallback::TypeChange) => self.change_type(),
                4 | 9 | 10 if self.fallback == Some(Fallback::Expressions) => self.detour(),
                5 | 6 => self
                    .statements
                    .extend(self.partitioned.burst(&mut self.rng, &mut self.tally)),
                7 | 8 => self
                    .statements
                    .extend(self.converted.burst(&mut self.rng, &mut self.tally)),
                _ => self.burst(),
            }
        }
        std::mem::take(&mut self.statements)
    }

    fn transaction(&mut self) {
        self.count("transaction");
        self.push("BEGIN".to_owned());
        for _ in 0..self.rng.usize(2..=4) {
            self.burst();
        }
        let end = self.pick(&["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"]);
        self.push(end.to_owned());
    }

    fn without_checks(&mut self) {
        self.count("foreign_key_checks = 0");
        self.push("SET foreign_key_checks = 0".to_owned());
        self.burst();
        self.push("SET foreign_key_checks = 1".to_owned());
    }

    fn alter(&mut self) {
        self.count("ALTER of another column");
        let place = self.rng.usize(..self.tables.len());
        let table = &mut self.tables[place];
        let (change, extra) = match table.extra {
            None if self.rng.bool() => ("ADD x INT DEFAULT 5".to_owned(), Some("x")),
            None => ("ADD x INT".to_owned(), Some("x")),
            Some("x") if self.rng.bool() => ("RENAME COLUMN x TO y".to_owned(), Some("y")),
            Some(name) => (format!("DROP {name}"), None),
        };
        table.extra = extra;
        self.statements
            .push(format!("ALTER TABLE {} {change}", table.name));
    }

    fn change_type(&mut self) {
        let place = self.rng.usize(..self.tables.len());
        let kind = self.pick(&["SMALLINT", "DECIMAL(6,2)", "DOUBLE"]);
        self.push(format!(
            "ALTER TABLE {} MODIFY v {kind}",
            self.tables[place].name
        ));
    }

    fn detour(&mut self) {
        let table = &self.tables[self.rng.usize(..self.tables.len())];
        let statements = expressions::detour(&mut self.rng, table, &mut self.tally);
        self.statements.extend(statements);
    }

    fn burst(&mut self) {
        // The first table has the most descendants, so it gets more than its share.
        let place = self.rng.usize(..=self.tables.len()).saturating_sub(1);
        let table = self.tables[place].clone();
        if table.key.is_empty() {
            let is_promised = self.fallback.is_none();
            if self.rng.u8(..4) == 0 || is_promised && table.is_keyless_and_follows_updates() {
                self.count("insert");
                self.insert("INSERT IGNORE", &table, 4);
            } else {
                self.change_keyless(&table);
                self.change_keyless(&table);
            }
            return;
        }
        match self.rng.u8(..12) {
            0 => {
                self.count("insert");
                self.fill_from(place);
            }
            1 => {
                self.count("REPLACE");
                self.insert("REPLACE", &table, 2);
            }
            2 | 3 => {
                self.count("update");
                self.update(&table);
            }
            4 => {
                self.count("delete");
                self.delete(&table);
            }
            5..=7 => {
                self.count("delete and insert again");
                self.delete(&table);
                self.fill_from(place);
            }
            _ => self.move_keys(place, &table),
        }
    }

    fn change_keyless(&mut self, table: &Table) {
        match self.rng.u8(..5) {
            0 => {
                self.count("duplicate rows");
                let (name, order) = (&table.name, self.random());
                self.push(format!(
                    "INSERT IGNORE INTO {name} SELECT * FROM {name} ORDER BY {order} LIMIT 3"
                ));
            }
            1 | 2 => {
                self.count("update without a key");
                self.update(table);
            }
            _ => {
                self.count("delete without a key");
                self.delete(table);
            }
        }
    }

    /// Changes a column that children can refer to.
    fn move_keys(&mut self, place: usize, table: &Table) {
        let column = self.pick(&[table.key.clone(), table.unique.clone()].concat());
        let (name, key) = (&table.name, &column.name);
        let mut values = column.domain.values.to_vec();
        self.rng.shuffle(&mut values);
        let (first, second, third) = (values[0], values[1], values[2]);
        let delete = |value| format!("DELETE FROM {name} WHERE {key} = {value}");
        let update = |from, to| format!("UPDATE {name} SET {key} = {to} WHERE {key} = {from}");
        let (kind, statements) = match self.rng.u8(..4) {
            0 if !column.domain.spellings.is_empty() => {
                let spelt = self.pick(column.domain.spellings).replace('$', key);
                let rows = self.some_rows(table);
                let statement = format!("UPDATE {name} SET {key} = {spelt} {rows}");
                ("spell a key another way", vec![statement])
            }
            0 | 1 => (
                "update a key twice",
                vec![
                    delete(second),
                    update(first, second),
                    delete(third),
                    update(second, third),
                ],
            ),
            2 => (
                "swap keys",
                vec![
                    delete(third),
                    update(first, third),
                    update(second, first),
                    update(third, second),
                ],
            ),
            _ => (
                "update a key and delete",
                vec![update(first, second), update(first, third), delete(third)],
            ),
        };
        self.count(kind);
        self.statements.extend(statements);
        if self.rng.bool() {
            self.fill_from(place);
        }
    }

    /// Keys are few, so this gives those that have just gone to new rows, under any parent.
    fn fill_from(&mut self, place: usize) {
        for table in self.tables.clone().iter().skip(place) {
            let rows = if table.key.is_empty() { 3 } else { 8 };
            self.insert("INSERT IGNORE", table, rows);
        }
    }

    fn insert(&mut self, verb: &str, table: &Table, rows: usize) {
        let mut sources = "(SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) n".to_owned();
        let mut values = Vec::new();
        for column in &table.own {
            values.push(self.any_value(table, column));
        }
        for (number, foreign_key) in table.foreign_keys.iter().enumerate() {
            // A row may lack a parent, but not in its key, where IGNORE would write a zero date.
            let is_in_key = table.is_in_key(&foreign_key.columns[0]);
            let join = if is_in_key { "JOIN" } else { "LEFT JOIN" };
            let parent = &self.tables[foreign_key.parent].name;
            sources += &format!(" {join} {parent} p{number} ON TRUE");
            for (own, theirs) in foreign_key.columns.iter().zip(&foreign_key.referenced) {
                let mut choices = vec![format!("p{number}.{}", theirs.name); 6];
                for spelling in own.domain.spellings {
                    choices.push(spelling.replace('$', &choices[0]));
                }
                if !table.is_in_key(own) && self.rng.bool() {
                    choices.push("NULL".to_owned());
                }
                values.push(self.one_of(&choices));
            }
        }
        let (columns, values, order) = (names(&table.columns()), values.join(", "), self.random());
        self.push(format!(
            "{verb} INTO {} ({columns}) SELECT {values} FROM {sources} ORDER BY {order} LIMIT {rows}",
            table.name
        ));
    }

    fn update(&mut self, table: &Table) {
        let column = self.pick(&table.columns());
        let mut changes = format!("{} = {}", column.name, self.any_value(table, &column));
        if let Some(extra) = table.extra {
            changes += &format!(", {extra} = {}", self.rng.u8(..3));
        }
        let rows = self.some_rows(table);
        self.push(format!("UPDATE {} SET {changes} {rows}", table.name));
    }

    fn delete(&mut self, table: &Table) {
        let rows = self.some_rows(table);
        self.push(format!("DELETE FROM {} {rows}", table.name));
    }

    fn some_rows(&mut self, table: &Table) -> String {
        match self.rng.u8(..12) {
            0 if !table.key.is_empty() => "WHERE TRUE".to_owned(),
            0..=2 => format!("WHERE v <=> {}", self.pick(&["0", "1", "2", "NULL"])),
            _ => format!("ORDER BY {} LIMIT {}", self.random(), self.rng.u8(1..=2)),
        }
    }

    /// An expression that gives each row another value.
    fn any_value(&mut self, table: &Table, column: &Column) -> String {
        let mut choices: Vec<_> = column
            .domain
            .values
            .iter()
            .map(|&it| it.to_owned())
            .collect();
        if !table.is_in_key(column) {
            choices.push("NULL".to_owned());
        }
        // ELT gives text, and a BIT column would take that for its bytes.
        if column.domain.sql.starts_with("BIT") {
            return self.pick(&choices);
        }
        self.one_of(&choices)
    }

    fn one_of(&mut self, choices: &[String]) -> String {
        let (random, count) = (self.random(), choices.len());
        format!("ELT(1 + FLOOR({random} * {count}), {})", choices.join(", "))
    }

    fn random(&mut self) -> String {
        format!("RAND({})", self.rng.u32(..1_000_000))
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn push(&mut self, statement: String) {
        self.statements.push(statement);
    }

    fn count(&mut self, name: &'static str) {
        self.tally.count(("burst", name), 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_seeds_draw_every_kind() {
        let mut tally = Tally::of(&[]);
        for seed in 1..=100 {
            let mut author = Author::new(seed, &["shown".to_owned(), "hidden".to_owned()]);
            author.round();
            tally.add(&author.tally);
        }
        let mut undrawn = tally.at_zero();
        undrawn.retain(|kind| !kind.starts_with("pipeline"));
        assert_eq!(undrawn, [""; 0]);
    }
}
