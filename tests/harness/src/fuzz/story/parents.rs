//! Draws foreign keys, and the two tables that they refer to.

use super::{Author, pick};
use crate::model::{Column, Definition, ForeignKey, Key, PARENT_ID, PARENTS, Table, Value};

impl Author {
    /// The seed alone decides, so that the other stories spend no draws on it.
    pub(super) fn has_parents(&self) -> bool {
        self.seed.is_multiple_of(3)
    }

    pub(super) fn create_parents(&mut self) {
        for (place, name) in PARENTS.into_iter().enumerate() {
            let mut definition = Definition {
                key: Key::Int,
                columns: super::tables::plain_columns(),
                partitions: None,
                foreign_key: None,
            };
            if place > 0 {
                self.give_parent(&mut definition, &PARENTS[..place]);
            }
            for step in self.create_and_fill(name, definition) {
                self.push(step);
            }
        }
    }

    /// MySQL allows no foreign key in a table with partitions. It gets the column all the same, so
    /// that shards are alike.
    pub(super) fn give_parent(&mut self, definition: &mut Definition, parents: &[&'static str]) {
        definition.columns.push(Column::new(PARENT_ID, "INT"));
        if definition.partitions.is_none() {
            definition.foreign_key = Some(ForeignKey {
                parent: pick(&mut self.rng, parents),
                nulls_on_delete: self.one_in(4),
                nulls_on_update: self.one_in(4),
            });
        }
    }

    pub(super) fn any_parent(&mut self) -> Table {
        self.model.table(pick(&mut self.rng, &PARENTS)).clone()
    }

    pub(super) fn parent_id(&mut self, foreign_key: ForeignKey) -> Value {
        let ids = self.model.table(foreign_key.parent).rows.keys();
        let id = self.rng.choice(ids).map(u32::to_string);
        id.filter(|_| !self.one_in(8))
    }
}
