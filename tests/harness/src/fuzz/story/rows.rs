//! Draws rows, good and bad, and the statements that write them.

use super::sections::MASKABLE;
use super::{Author, pick};
use crate::model::{
    DAY, Definition, Key, Logging, NOT_TEXT, PARENT_ID, Row, SECRET, Step, Table, Value, Write,
};

/// Keys are few, so that new rows meet kept and marked ones.
const KEYS: std::ops::Range<u32> = 1..12;
const DAYS: [Option<&str>; 5] = [
    None,
    Some("2024-01-01"),
    Some("2024-01-20"),
    Some("2024-05-05"),
    Some("2025-03-03"),
];
/// Longer than Doris ever takes.
const HOPELESS_LENGTH: usize = 12_000;

impl Author {
    fn value(&mut self, column: &str) -> Value {
        self.serial += 1;
        if column == DAY {
            pick(&mut self.rng, &DAYS).map(str::to_owned)
        } else if self.one_in(8) {
            None
        } else if MASKABLE.iter().any(|name| column.starts_with(name)) {
            Some(format!("{SECRET}{}-{}.", self.seed, self.serial))
        } else {
            Some(self.serial.to_string())
        }
    }

    pub(super) fn row(&mut self, definition: &Definition) -> Row {
        let mut row: Row = definition
            .columns
            .iter()
            .map(|column| (column.name.clone(), self.value(&column.name)))
            .collect();
        if let Some(foreign_key) = definition.foreign_key {
            row.insert(PARENT_ID.to_owned(), self.parent_id(foreign_key));
        }
        row
    }

    /// Up to `count` numbers that the table does not have.
    fn free_ids(&mut self, definition: &Definition, taken: &[u32], count: usize) -> Vec<u32> {
        if definition.key == Key::None {
            self.serial += count as u32;
            return (0..count as u32)
                .map(|offset| KEYS.end + self.serial - offset)
                .collect();
        }
        let mut free: Vec<_> = KEYS.filter(|id| !taken.contains(id)).collect();
        self.rng.shuffle(&mut free);
        free.truncate(count);
        free
    }

    pub(super) fn new_rows(
        &mut self,
        definition: &Definition,
        taken: &[u32],
        count: usize,
    ) -> Vec<(u32, Row)> {
        self.free_ids(definition, taken, count)
            .into_iter()
            .map(|id| (id, self.row(definition)))
            .collect()
    }

    pub(super) fn some_ids(&mut self, table: &Table, most: usize) -> Vec<u32> {
        let mut ids = ids_of(table);
        self.rng.shuffle(&mut ids);
        ids.truncate(self.rng.usize(1..=most));
        ids
    }

    fn write(&mut self, table: &Table, write: Write) -> Option<Vec<Step>> {
        Some(vec![Step::Write {
            table: table.name.clone(),
            write,
            logging: pick(&mut self.rng, self.loggings),
        }])
    }

    pub(super) fn dml(&mut self) -> Option<Vec<Step>> {
        let table = if self.has_parents() && self.rng.bool() {
            self.any_parent()
        } else {
            self.any_table()?
        };
        let write = match self.rng.u8(..10) {
            _ if table.rows.len() < 2 => self.insert(&table, 4)?,
            0..=2 => self.insert(&table, 3)?,
            3..=6 => self.update(&table)?,
            _ => Write::Delete(self.some_ids(&table, 2)),
        };
        self.write(&table, write)
    }

    fn insert(&mut self, table: &Table, count: usize) -> Option<Write> {
        let rows = self.new_rows(&table.definition, &ids_of(table), count);
        (!rows.is_empty()).then_some(Write::Insert(rows))
    }

    fn update(&mut self, table: &Table) -> Option<Write> {
        let id = self.some_ids(table, 1).pop()?;
        let new_id = if self.one_in(5) || table.is_parent() && self.rng.bool() {
            self.free_ids(&table.definition, &ids_of(table), 1).pop()?
        } else {
            id
        };
        let mut changes = self.row(&table.definition);
        changes.retain(|name, _| {
            if name == DAY {
                self.rng.bool()
            } else {
                self.one_in(3)
            }
        });
        (!changes.is_empty() || new_id != id).then_some(Write::Update {
            id,
            new_id,
            changes,
        })
    }

    /// `length` is too long for Doris until the stretch ends.
    pub(super) fn bad_row(&mut self, length: usize) -> Option<Vec<Step>> {
        let table = self.any_table()?;
        let mut write = if self.rng.bool() {
            self.insert(&table, 2)?
        } else {
            self.update(&table)?
        };
        let (column, value) = match self.rng.u8(..3) {
            0 => ("tag", NOT_TEXT.to_owned()),
            1 => ("note", "x".repeat(HOPELESS_LENGTH)),
            _ => ("note", "y".repeat(length)),
        };
        let row = match &mut write {
            Write::Insert(rows) => &mut rows[0].1,
            Write::Update { changes, .. } => changes,
            Write::Copy { .. } | Write::Delete(_) => return None,
        };
        row.insert(column.to_owned(), Some(value));
        self.write(&table, write)
    }

    /// Corrects or deletes each bad row, except some that a higher limit heals.
    pub(super) fn correct_bad_rows(&mut self, limit: usize) {
        for table in self.model.tables.clone() {
            for (&id, row) in &table.rows {
                let note = row["note"].as_ref().map_or(0, String::len);
                let is_hopeless =
                    note == HOPELESS_LENGTH || row["tag"].as_deref() == Some(NOT_TEXT);
                if !is_hopeless && (note <= limit || self.rng.bool()) {
                    continue;
                }
                let changes = ["note", "tag"]
                    .map(|name| (name.to_owned(), self.value(name)))
                    .into();
                let write = if self.one_in(3) {
                    Write::Delete(vec![id])
                } else {
                    Write::Update {
                        id,
                        new_id: id,
                        changes,
                    }
                };
                for step in self.write(&table, write).into_iter().flatten() {
                    self.push(step);
                }
            }
        }
    }

    /// Gives some tables one difference each, which the binlog does not tell.
    pub(super) fn damage(&mut self) {
        // A parent's cascade would damage other tables too.
        let tables = self.model.captured().filter(|table| !table.is_parent());
        for table in tables.cloned().collect::<Vec<_>>() {
            let write = match (self.rng.u8(..8), self.some_ids(&table, 1).pop()) {
                (0, _) => self.insert(&table, 1),
                (1, Some(id)) => Some(Write::Delete(vec![id])),
                (2, Some(id)) => {
                    // No other statement writes this day, so the row does change.
                    let changes = [(DAY.to_owned(), Some("2023-07-07".to_owned()))].into();
                    Some(Write::Update {
                        id,
                        new_id: id,
                        changes,
                    })
                }
                _ => None,
            };
            // No side shows a change to a row that the filter leaves out.
            let shows = |write: &Write| match write {
                Write::Insert(rows) => table.policy.publishes(&rows[0].1),
                Write::Delete(ids) => table.publishes(ids[0]),
                Write::Update { id, .. } => table.publishes(*id),
                Write::Copy { .. } => false,
            };
            if let Some(write) = write.filter(shows) {
                self.push(Step::Write {
                    table: table.name,
                    write,
                    logging: Logging::Unlogged,
                });
            }
        }
    }
}

fn ids_of(table: &Table) -> Vec<u32> {
    table.rows.keys().copied().collect()
}
