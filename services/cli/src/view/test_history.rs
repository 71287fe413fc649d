//! Makes schema histories for tests.

use lockstep_control::{Entry, Place, SchemaHistory};
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause, DdlRecord, Sequence, TableChange, TableId};

/// Each record lists a table's id, its name in the database `d` afterwards, and `alter`, `snapshot`
/// or `drop`.
pub fn history_of(records: &[&[(u64, &str, &str)]]) -> SchemaHistory {
    let mut history = SchemaHistory::default();
    for record in records {
        let changes = record.iter().map(|&(table, name, action)| TableChange {
            table: TableId(table),
            version: history.version(TableId(table)).next(),
            name: TableName::new("d", name),
            topic: name.into(),
            definition: Default::default(),
            barrier: None,
            action: match action {
                "snapshot" => Action::SnapshotBegin {
                    cause: Cause::Ddl,
                    also: Default::default(),
                    source_bytes: 0,
                },
                "drop" => Action::Drop,
                _ => Action::alter(Default::default()),
            },
            former_names: Vec::new(),
            lives_on: false,
        });
        let record = DdlRecord {
            sequence: Sequence(1),
            changes: changes.collect(),
            is_logged: true,
        };
        history.read(&Entry::new(Place::default(), record, ""));
    }
    history
}
