//! The pauses on the requests topic.

use std::collections::HashMap;

use lockstep_table::TableName;
use lockstep_wire::{Request, TableId};

use crate::Record;

/// The tables that an operator has paused in one sink.
pub struct Pauses {
    sink: String,
    /// The paused tables, each with the name that it was paused under and its request's offset.
    by_id: HashMap<TableId, (TableName, i64)>,
    /// These came without an id. The sink does not rename a paused table, so there the name keeps
    /// its meaning.
    by_name: HashMap<TableName, i64>,
}

impl Pauses {
    pub fn new(sink: &str) -> Self {
        Self {
            sink: sink.into(),
            by_id: HashMap::new(),
            by_name: HashMap::new(),
        }
    }

    /// Takes in a record of the requests topic. Returns whether it paused or resumed a table.
    pub fn follow(&mut self, record: &Record) -> bool {
        record
            .request()
            .is_some_and(|request| self.take(record.offset, request))
    }

    /// Does as `follow` with a request that is already decoded.
    pub fn take(&mut self, offset: i64, request: Request) -> bool {
        match request {
            Request::Pause { sink, table, id } if sink == self.sink => match id {
                Some(id) => self.by_id.insert(id, (table, offset)).is_none(),
                None => self.by_name.insert(table, offset).is_none(),
            },
            Request::Resume { sink, table, id } if sink == self.sink => match id {
                Some(id) => self.by_id.remove(&id).is_some(),
                None => self.by_name.remove(&table).is_some(),
            },
            _ => false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.by_name.is_empty()
    }

    /// `name` is the one that the table has in the sink, or is about to get there.
    pub fn holds(&self, table: TableId, name: &TableName) -> bool {
        self.by_id.contains_key(&table) || self.by_name.contains_key(name)
    }

    /// Each pause, as its `Resume` must name it.
    pub fn iter(&self) -> impl Iterator<Item = (&TableName, Option<TableId>)> {
        let by_id = self.by_id.iter().map(|(&id, (name, _))| (name, Some(id)));
        by_id.chain(self.by_name.keys().map(|name| (name, None)))
    }

    /// The offsets of the requests that still stand.
    pub fn offsets(&self) -> impl Iterator<Item = i64> {
        let by_id = self.by_id.values().map(|(_, offset)| offset);
        by_id.chain(self.by_name.values()).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_holds_its_table_under_any_name_and_no_other_table() {
        let (mut pauses, [t, u]) = (
            Pauses::new("a"),
            ["t", "u"].map(|name| TableName::new("d", name)),
        );
        assert!(!pauses.take(
            0,
            Request::Pause {
                sink: "b".into(),
                table: t.clone(),
                id: Some(TableId(2))
            }
        ));
        assert!(pauses.take(
            0,
            Request::Pause {
                sink: "a".into(),
                table: t.clone(),
                id: Some(TableId(1))
            }
        ));
        assert!(pauses.holds(TableId(1), &u) && !pauses.holds(TableId(2), &t));
        assert!(!pauses.take(
            0,
            Request::Resume {
                sink: "a".into(),
                table: t,
                id: Some(TableId(2))
            }
        ));
        assert!(pauses.take(
            0,
            Request::Resume {
                sink: "a".into(),
                table: u,
                id: Some(TableId(1))
            }
        ));
        assert!(pauses.is_empty());
    }

    #[test]
    fn a_pause_without_an_id_holds_its_name() {
        let stored =
            br#"{"format":1,"kind":"pause","sink":"a","table":{"database":"d","table":"t"}}"#;
        let (mut pauses, t) = (Pauses::new("a"), TableName::new("d", "t"));
        assert!(pauses.take(0, lockstep_wire::decode(stored).unwrap()));
        assert!(pauses.holds(TableId(1), &t));
        assert!(
            pauses.take(
                0,
                Request::Resume {
                    sink: "a".into(),
                    table: t,
                    id: None
                }
            ) && pauses.is_empty()
        );
    }
}
