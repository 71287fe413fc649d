//! The names that may be views at the stream's position. MySQL logs a CREATE TABLE IF NOT EXISTS on
//! such a name although it makes nothing.
//!
//! Nothing is stored. The views are listed at each start, when the stream may be behind, so the
//! list can lack a view that the stream has yet to see dropped or renamed. A table that was taken
//! for created in its place is read from the server when that statement comes.

use std::collections::BTreeSet;

use lockstep_ddl::{Change, ObjectChange, Schema};
use lockstep_table::{Charset, TableDef, TableName};

use crate::source::position::FilePosition;

const REASON: &str = "it may have been a view";

pub struct Views {
    listed: BTreeSet<TableName>,
    /// The end of the binlog after the listing.
    listed_at: FilePosition,
    /// The views that the stream has seen made or renamed.
    seen: BTreeSet<TableName>,
}

impl Views {
    pub fn new(listed: BTreeSet<TableName>, listed_at: FilePosition) -> Self {
        Self {
            listed,
            listed_at,
            seen: BTreeSet::new(),
        }
    }

    fn may_have(&self, name: &TableName) -> bool {
        self.listed.contains(name) || self.seen.contains(name)
    }

    fn forget(&mut self, is_gone: impl Fn(&TableName) -> bool, at: FilePosition) {
        self.seen.retain(|name| !is_gone(name));
        if at > self.listed_at {
            self.listed.retain(|name| !is_gone(name));
        }
    }

    /// Follows a statement on views that ends at `at`. Returns what it means for the tracked
    /// tables.
    pub fn follow_objects(
        &mut self,
        changes: &[ObjectChange],
        at: FilePosition,
        tables: &impl Schema,
    ) -> Vec<Change> {
        let mut doubts = Vec::new();
        for change in changes {
            match change {
                ObjectChange::ViewDefined(name) if tables.table(name).is_none() => {
                    self.seen.insert(name.clone());
                }
                ObjectChange::ViewDefined(name) => {
                    self.seen.insert(name.clone());
                    doubts.push(Change::unknown(name.clone(), REASON));
                }
                ObjectChange::ViewDropped(name) => {
                    self.forget(|view| view == name, at);
                    if at <= self.listed_at && tables.table(name).is_some() {
                        doubts.push(Change::unknown(name.clone(), REASON));
                    }
                }
                ObjectChange::ProgramRemoved { .. } => {}
            }
        }
        doubts
    }

    /// Follows a statement on tables, which may rename views too.
    pub fn follow_tables(&mut self, changes: &[Change], at: FilePosition) -> Vec<Change> {
        let mut doubts = Vec::new();
        for change in changes {
            match change {
                Change::Renamed { from, to } => {
                    if at <= self.listed_at && self.listed.contains(to) {
                        doubts.push(Change::unknown(to.clone(), REASON));
                    }
                    if self.may_have(from) {
                        self.forget(|view| view == from, at);
                        self.seen.insert(to.clone());
                    }
                }
                Change::DatabaseDropped { name } => self.forget(|view| view.database == *name, at),
                _ => {}
            }
        }
        doubts
    }
}

/// The tables and the views together.
pub struct WithViews<'a, S>(pub &'a S, pub &'a Views);

impl<S: Schema> Schema for WithViews<'_, S> {
    fn table(&self, name: &TableName) -> Option<&TableDef> {
        self.0.table(name)
    }

    fn last_known(&self, name: &TableName) -> Option<&TableDef> {
        self.0.last_known(name)
    }

    fn database_charset(&self, database: &str) -> Option<&Charset> {
        self.0.database_charset(database)
    }

    fn may_be_view(&self, name: &TableName) -> bool {
        self.1.may_have(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::objects::fixtures::Tables;
    use crate::schema::objects::fixtures::at;
    use crate::schema::objects::fixtures::name;

    fn renamed(from: &str, to: &str) -> [Change; 1] {
        [Change::Renamed {
            from: name(from),
            to: name(to),
        }]
    }

    #[test]
    fn a_view_is_followed_through_renames_until_it_is_dropped() {
        let (mut views, tables) = (Views::new([name("v")].into(), at(10)), Tables::of(&["t"]));
        assert!(views.follow_tables(&renamed("v", "w"), at(11)).is_empty());
        assert!(!views.may_have(&name("v")) && views.may_have(&name("w")));
        let dropped = [
            ObjectChange::ViewDropped(name("w")),
            ObjectChange::ViewDropped(name("t")),
        ];
        assert!(views.follow_objects(&dropped, at(12), &tables).is_empty());
        assert!(!views.may_have(&name("w")));
    }

    #[test]
    fn behind_the_listing_a_table_that_turns_out_to_be_a_view_is_doubted() {
        let (mut views, tables) = (
            Views::new([name("w")].into(), at(10)),
            Tables::of(&["t", "u"]),
        );
        let dropped = [
            ObjectChange::ViewDropped(name("t")),
            ObjectChange::ViewDropped(name("w")),
        ];
        assert_eq!(
            views.follow_objects(&dropped, at(5), &tables)[0].redefined(),
            [&name("t")]
        );
        assert_eq!(
            views.follow_tables(&renamed("u", "w"), at(6))[0].redefined(),
            [&name("w")]
        );
    }
}
