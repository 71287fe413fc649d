//! The changes that would cost a snapshot, as `check` names them. No I/O happens here.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockstep_config::{Policy, Table};
use lockstep_table::{Mask, TableDef, TableName};
use lockstep_telemetry::{Finding, Grade};
use lockstep_wire::{Action, SchemaVersion, TableChange, TableId};

use crate::schema::cascades::{Cascade, Event};
use crate::schema::catalog::Catalog;
use crate::schema::chosen_keys::ChosenKeys;
use crate::schema::entry::{Entry, OldValues};

const ANOTHER_PRODUCER: &str = "the changes come from another producer";

pub fn of_table(name: &TableName, definition: &TableDef, reads_binlog: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    if definition.key().is_empty() && !reads_binlog {
        let fix = format!(
            "each update or delete costs a snapshot of the table, since {ANOTHER_PRODUCER}; add a primary key, or set table.key"
        );
        findings.push(Finding::new(name, "no key", "a key").unless(false, Grade::Warning, fix));
    }
    for column in lockstep_table::read_in_zone(definition) {
        let fix = "each changed row is read again, and with no key, partitions or soft deletes the whole table; make \
            the column STORED, exclude it, or accept that";
        let found = format!("virtual column {:?} depends on the time zone", column.name);
        if definition.mask_of(column.id) != Some(Mask::Excluded) {
            findings.push(Finding::new(name, found, "a stored column").unless(
                false,
                Grade::Warning,
                fix,
            ));
        }
    }
    findings
}

pub fn of_chosen_key(
    name: &TableName,
    definition: &TableDef,
    keys: &ChosenKeys,
) -> Option<Finding> {
    let key = match keys.named(name, definition) {
        Ok(key) => key,
        Err(fix) => {
            let finding = Finding::new(name, "no key", "that of table.key");
            return Some(finding.unless(false, Grade::Failure, fix));
        }
    };
    let first = key.first()?;
    let unique = definition.unique_keys.iter().map(|it| it.parts.first());
    let others = definition
        .other_indexes
        .iter()
        .map(|it| it.parts.first()?.as_ref());
    let is_indexed = unique
        .chain(others)
        .flatten()
        .any(|part| part.column == *first);
    let fix =
        "each chunk of a snapshot scans the whole table; add an index on the columns of table.key";
    (!is_indexed).then(|| {
        Finding::new(name, "no index on table.key", "an index").unless(false, Grade::Warning, fix)
    })
}

/// `tables` are the captured ones and all above them. `catalog` must be empty.
pub fn of_cascades<'a>(
    mut catalog: Catalog,
    tables: impl Iterator<Item = (&'a TableName, &'a TableDef)>,
    sections: &[Table],
    reads_binlog: bool,
) -> Vec<Finding> {
    for (name, definition) in tables {
        catalog.insert(
            name,
            streaming(name, definition, &Policy::of(name, sections)),
        );
    }
    let mut costs = BTreeMap::new();
    for parent in catalog.parents() {
        for event in [Event::Delete, Event::Update] {
            for cascade in Cascade::all(&catalog, parent, event) {
                for name in cascade.reached {
                    let reason = cascade
                        .snapshots
                        .get(&name)
                        .copied()
                        .or((!reads_binlog).then_some(ANOTHER_PRODUCER));
                    costs.extend(reason.map(|reason| ((name, parent), reason)));
                }
            }
        }
    }
    let finding = |((name, parent), reason)| {
        let fix = format!(
            "each costs a snapshot of the table, because MySQL does not log it and {reason}; use RESTRICT, or accept that"
        );
        Finding::new(name, format!("cascades from {parent}"), "no cascade").unless(
            false,
            Grade::Warning,
            fix,
        )
    };
    costs.into_iter().map(finding).collect()
}

/// The table as capture would have it after its first snapshot.
fn streaming(name: &TableName, definition: &TableDef, policy: &Policy) -> Entry {
    let mut entry = Entry::new(Arc::new(definition.clone()));
    entry.follow(&TableChange {
        table: TableId(0),
        version: SchemaVersion(1),
        name: name.clone(),
        topic: String::new(),
        definition: entry.definition.clone(),
        barrier: None,
        action: Action::Create,
        former_names: Vec::new(),
        lives_on: false,
    });
    let definition = definition.visible();
    let key = definition.key();
    let partition = policy
        .partition
        .as_ref()
        .and_then(|(column, _)| definition.named(column));
    if !key.is_empty()
        && (policy.soft_delete || partition.is_some_and(|column| !key.contains(&column)))
    {
        entry.set_old_values(OldValues::Needed);
    }
    entry
}
