//! Which tables have taken the place of others, as the DDL topic tells. No I/O happens here.
//!
//! An id follows its table through renames and swaps. People think of a name, though, and the table
//! behind a name gets another id in a cut-over, when it is made anew, or when it is renamed where
//! the binlog cannot be followed.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use lockstep_table::{TableDef, TableName};
use lockstep_wire::{Action, Cause, DdlRecord, SchemaVersion, TableChange, TableId, TableVersion};

/// Among more missing tables with the same columns, a new table's columns tell nothing.
const MOST_LOOK_ALIKES: usize = 16;

struct Table {
    name: TableName,
    version: SchemaVersion,
    is_dropped: bool,
}

struct Succession {
    /// The first version at which the earlier table no longer had the place.
    left_at: SchemaVersion,
    heir: TableVersion,
}

#[derive(Default)]
pub struct Successions {
    tables: HashMap<TableId, Table>,
    /// The table that has each name, or was dropped under it.
    holders: HashMap<TableName, TableId>,
    successions: HashMap<TableId, Vec<Succession>>,
    /// The tables whose rows each table came to stand for. One that is created empty stands for
    /// none.
    replaced: HashMap<TableId, Vec<TableId>>,
    /// The tables that went without a statement, by a hash of their columns.
    missing: HashMap<u64, Vec<TableVersion>>,
}

impl Successions {
    pub(super) fn read(&mut self, record: &DdlRecord) {
        for change in &record.changes {
            if change.action != Action::Drop {
                self.take_name(change, record);
            }
            self.follow_gap(change, record.is_logged);
        }
        for change in &record.changes {
            let Some(known) = self.tables.get(&change.table) else {
                continue;
            };
            if self.holders.get(&known.name) == Some(&change.table) {
                self.holders.remove(&known.name);
            }
        }
        for change in &record.changes {
            let is_dropped = change.action == Action::Drop;
            if !is_dropped || !self.holders.contains_key(&change.name) {
                self.holders.insert(change.name.clone(), change.table);
            }
            self.tables.insert(
                change.table,
                Table {
                    name: change.name.clone(),
                    version: change.version,
                    is_dropped,
                },
            );
        }
    }

    fn take_name(&mut self, change: &TableChange, record: &DdlRecord) {
        let Some(&holder) = self
            .holders
            .get(&change.name)
            .filter(|&&holder| holder != change.table)
        else {
            return;
        };
        let change_of = |table: TableId| record.changes.iter().find(|change| change.table == table);
        // In a swap or a longer rotation more names change hands, and neither table replaces the
        // other.
        let is_swapped = change_of(holder).is_some_and(|departure| {
            let next_holder = self.holders.get(&departure.name);
            departure.action != Action::Drop
                && next_holder.is_some_and(|&next| change_of(next).is_some())
        });
        let is_followed = self.name_of(change.table).is_some_and(|former| {
            record
                .changes
                .iter()
                .any(|other| other.name == *former && other.action != Action::Drop)
        });
        if is_swapped || is_followed && change_of(holder).is_some() {
            return;
        }
        let Table {
            version,
            is_dropped,
            ..
        } = self.tables[&holder];
        if !is_dropped || matches!(change.action, Action::SnapshotBegin { .. }) {
            self.replaced.entry(change.table).or_default().push(holder);
        }
        self.add(
            holder,
            if is_dropped { version } else { version.next() },
            change,
        );
    }

    /// No statement tells of a rename in a gap. One table goes missing, and another with its
    /// columns appears.
    fn follow_gap(&mut self, change: &TableChange, is_logged: bool) {
        match change.action {
            Action::Drop if !is_logged => {
                let gone = TableVersion {
                    id: change.table,
                    version: change.version,
                };
                self.missing
                    .entry(columns_hash(&change.definition))
                    .or_default()
                    .push(gone);
            }
            Action::SnapshotBegin {
                cause: Cause::Unresolved | Cause::Resync,
                ..
            } if change.barrier.is_none() => {
                let alike = self.missing.get(&columns_hash(&change.definition));
                for gone in alike
                    .filter(|alike| alike.len() <= MOST_LOOK_ALIKES)
                    .cloned()
                    .unwrap_or_default()
                {
                    self.add(gone.id, gone.version, change);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, from: TableId, left_at: SchemaVersion, to: &TableChange) {
        let heir = TableVersion {
            id: to.table,
            version: to.version,
        };
        self.successions
            .entry(from)
            .or_default()
            .push(Succession { left_at, heir });
    }

    /// The tables that have taken this one's place after that version, and those that have taken
    /// theirs.
    pub fn successors(&self, of: TableVersion) -> Vec<TableId> {
        let (mut reached, mut queue, mut successors) = (HashSet::new(), vec![of], Vec::new());
        while let Some(TableVersion { id, version }) = queue.pop() {
            for Succession { left_at, heir } in self.successions.get(&id).into_iter().flatten() {
                if *left_at > version && reached.insert(*heir) {
                    queue.push(*heir);
                    successors.push(heir.id);
                }
            }
        }
        successors
    }

    /// The tables that this one has replaced under their name, as in a cut-over, and those that
    /// they had replaced.
    pub fn replaced_by(&self, table: TableId) -> Vec<TableId> {
        let (mut reached, mut queue, mut replaced) =
            (HashSet::from([table]), vec![table], Vec::new());
        while let Some(table) = queue.pop() {
            for &earlier in self.replaced.get(&table).into_iter().flatten() {
                if reached.insert(earlier) {
                    queue.push(earlier);
                    replaced.push(earlier);
                }
            }
        }
        replaced
    }

    pub(super) fn forget(&mut self, is_forgotten: impl Fn(TableId) -> bool) {
        self.tables.retain(|&table, _| !is_forgotten(table));
        self.holders.retain(|_, table| !is_forgotten(*table));
        self.successions.retain(|&table, successions| {
            successions.retain(|succession| !is_forgotten(succession.heir.id));
            !is_forgotten(table)
        });
        self.replaced.retain(|&table, replaced| {
            replaced.retain(|&earlier| !is_forgotten(earlier));
            !is_forgotten(table)
        });
        self.missing.retain(|_, alike| {
            alike.retain(|gone| !is_forgotten(gone.id));
            !alike.is_empty()
        });
    }

    /// The table's latest name.
    pub fn name_of(&self, table: TableId) -> Option<&TableName> {
        self.tables.get(&table).map(|table| &table.name)
    }

    /// Whether the table has this name after its latest change.
    pub fn is_named(&self, table: TableId, name: &TableName) -> bool {
        self.tables
            .get(&table)
            .is_some_and(|table| !table.is_dropped && table.name == *name)
    }
}

fn columns_hash(definition: &TableDef) -> u64 {
    let mut hasher = DefaultHasher::new();
    for column in &definition.columns {
        column.name.hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use super::*;
    use lockstep_wire::{Barrier, Sequence};

    /// Each record lists a table's id, its name afterwards and the action. Only `gone` and `found`
    /// are not logged.
    fn successions(records: &[&[(u64, &str, &str)]]) -> Successions {
        let (mut successions, mut versions) = (Successions::default(), HashMap::<u64, u32>::new());
        for record in records {
            let is_logged = !matches!(record[0].2, "gone" | "found");
            let changes = record.iter().map(|&(table, name, action)| {
                let version = *versions
                    .entry(table)
                    .and_modify(|version| *version += 1)
                    .or_insert(1);
                TableChange {
                    table: TableId(table),
                    version: SchemaVersion(version),
                    name: TableName::new("d", name),
                    topic: name.into(),
                    definition: Arc::default(),
                    barrier: (version > 1).then(|| Barrier {
                        topic: name.into(),
                        offsets: vec![0],
                    }),
                    action: match action {
                        "create" => Action::Create,
                        "drop" | "gone" => Action::Drop,
                        "found" => Action::SnapshotBegin {
                            cause: Cause::Unresolved,
                            also: Default::default(),
                            source_bytes: 0,
                        },
                        _ => Action::alter(BTreeMap::new()),
                    },
                    former_names: Vec::new(),
                    lives_on: false,
                }
            });
            successions.read(&DdlRecord {
                sequence: Sequence(1),
                changes: changes.collect(),
                is_logged,
            });
        }
        successions
    }

    fn successors(successions: &Successions, table: u64, version: u32) -> Vec<u64> {
        let of = TableVersion {
            id: TableId(table),
            version: SchemaVersion(version),
        };
        successions
            .successors(of)
            .into_iter()
            .map(|heir| heir.0)
            .collect()
    }

    const TWO: &[(u64, &str, &str)] = &[(1, "t", "create"), (2, "new", "create")];

    #[test]
    fn a_cut_over_passes_the_place_on_and_so_does_the_next() {
        let first = [(1, "old", "rename"), (2, "t", "rename")];
        let second = [(2, "older", "rename"), (3, "t", "rename")];
        let found = successions(&[TWO, &first, &[(3, "new", "create")], &second]);
        assert_eq!(
            (successors(&found, 1, 1), successors(&found, 1, 2)),
            (vec![2, 3], vec![])
        );
        assert_eq!(found.replaced_by(TableId(3)), [TableId(2), TableId(1)]);
    }

    #[test]
    fn a_swap_or_a_reused_name_passes_nothing_on() {
        let swapped = successions(&[TWO, &[(1, "new", "rename"), (2, "t", "rename")]]);
        assert_eq!(
            (successors(&swapped, 1, 1), successors(&swapped, 2, 1)),
            (vec![], vec![])
        );
        let reused = successions(&[TWO, &[(1, "u", "rename")], &[(3, "t", "create")]]);
        assert!(successors(&reused, 1, 1).is_empty());
        assert_eq!(reused.name_of(TableId(1)), Some(&TableName::new("d", "u")));
    }

    #[test]
    fn a_table_that_is_made_anew_has_the_place_but_replaces_nothing() {
        let found = successions(&[TWO, &[(1, "t", "drop")], &[(3, "t", "create")]]);
        assert_eq!(
            (successors(&found, 1, 1), found.replaced_by(TableId(3))),
            (vec![3], vec![])
        );
    }

    #[test]
    fn only_a_table_that_went_missing_may_have_been_renamed_in_a_gap() {
        let found = successions(&[
            TWO,
            &[(2, "new", "drop")],
            &[(1, "t", "gone")],
            &[(3, "u", "found")],
        ]);
        assert_eq!(
            (successors(&found, 1, 1), successors(&found, 2, 1)),
            (vec![3], vec![])
        );
    }
}
