//! What a foreign key does to the children of a row that is deleted or gets another key.

use super::{Logging, Model};

/// The column that refers to a parent's `id`.
pub const PARENT_ID: &str = "parent_id";
/// The tables that others refer to, the second of which is a child of the first. No DDL meets them.
pub const PARENTS: [&str; 2] = ["top", "middle"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForeignKey {
    pub parent: &'static str,
    /// Each action is SET NULL, or else CASCADE.
    pub nulls_on_delete: bool,
    pub nulls_on_update: bool,
}

impl ForeignKey {
    pub fn sql(self) -> String {
        let action = |nulls| if nulls { "SET NULL" } else { "CASCADE" };
        format!(
            "FOREIGN KEY ({PARENT_ID}) REFERENCES {} (id) ON DELETE {} ON UPDATE {}",
            self.parent,
            action(self.nulls_on_delete),
            action(self.nulls_on_update)
        )
    }
}

impl Model {
    /// Any update or delete in a parent may leave the tables below it to a snapshot, as some of
    /// their settings and states do.
    pub(super) fn unsettle_children(&mut self, parent: &str) {
        for (child, _) in self.children(parent) {
            self.table_mut(&child).recent.awaits_snapshot = true;
            self.unsettle_children(&child);
        }
    }

    /// The parent's row has got the key `new_id`, or else is deleted.
    pub(super) fn cascade(&mut self, parent: &str, id: u32, new_id: Option<u32>) {
        for (child, foreign_key) in self.children(parent) {
            for (own_id, row) in self.table(&child).rows.clone() {
                if row[PARENT_ID] != Some(id.to_string()) {
                    continue;
                }
                let table = self.table_mut(&child);
                if new_id.is_none() && !foreign_key.nulls_on_delete {
                    table.delete(own_id, Logging::Unlogged);
                    self.cascade(&child, own_id, None);
                } else {
                    let value = new_id.filter(|_| !foreign_key.nulls_on_update);
                    let changes = [(PARENT_ID.to_owned(), value.map(|it| it.to_string()))];
                    table.update(own_id, own_id, &changes.into(), Logging::Unlogged);
                }
            }
        }
    }

    fn children(&self, parent: &str) -> Vec<(String, ForeignKey)> {
        self.tables
            .iter()
            .filter_map(|table| Some((table.name.clone(), table.definition.foreign_key?)))
            .filter(|(_, foreign_key)| foreign_key.parent == parent)
            .collect()
    }
}
