//! A change on its way to the DDL topic.

use std::sync::Arc;

use lockstep_table::{TableDef, TableName};
use lockstep_wire::Action;

use super::entry::Published;

/// A change that is decided but has no version or barrier yet.
#[derive(Debug)]
pub struct PendingChange {
    pub name: TableName,
    pub before: Option<Published>,
    pub definition: Arc<TableDef>,
    pub action: Action,
    /// The action is a drop that ends only the id, because the table goes on under another.
    pub lives_on: bool,
}
