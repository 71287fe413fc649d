//! The sink's pauses, under the names that their tables have in MySQL now. No I/O happens here.

use std::collections::{BTreeSet, HashMap};

use lockstep_control::SchemaHistory;
use lockstep_kafka::Pauses;
use lockstep_table::TableName;
use lockstep_wire::{SchemaVersion, TableId, TableVersion};

pub struct Pause {
    /// The table's name, as the request to pause it has it.
    pub name: TableName,
    pub id: Option<TableId>,
    /// The names of the table, and of those that have taken its place. Never empty.
    pub present_names: BTreeSet<TableName>,
    /// The names that the sink has yet to leave behind.
    former_names: BTreeSet<TableName>,
}

pub struct Paused {
    pauses: Vec<Pause>,
    present_names: BTreeSet<TableName>,
    /// Each former name, with the paused table's present name.
    former_names: HashMap<TableName, TableName>,
}

impl Paused {
    /// `applied` gives the version that a table has in the sink.
    pub fn of(
        pauses: &Pauses,
        history: &SchemaHistory,
        applied: impl Fn(TableId) -> SchemaVersion,
    ) -> Self {
        let mut paused = Self {
            pauses: Vec::new(),
            present_names: BTreeSet::new(),
            former_names: HashMap::new(),
        };
        for (name, id) in pauses.iter() {
            let mut pause = Pause {
                name: name.clone(),
                id,
                present_names: BTreeSet::new(),
                former_names: BTreeSet::new(),
            };
            let mut last_name = name;
            if let Some(id) = id.or_else(|| called(name, history, &applied))
                && let Some(table) = history.table(id)
            {
                last_name = table.name();
                pause
                    .former_names
                    .extend(table.names_since(applied(id)).cloned());
                let successors = history.successions.successors(TableVersion {
                    id,
                    version: applied(id),
                });
                let tables = successors
                    .iter()
                    .chain([&id])
                    .filter_map(|id| history.table(*id));
                pause.present_names.extend(
                    tables
                        .filter(|table| !table.is_dropped())
                        .map(|table| table.name().clone()),
                );
            }
            if pause.present_names.is_empty() {
                pause.present_names.insert(last_name.clone());
            }
            let shown_as = pause
                .present_names
                .get(last_name)
                .or(pause.present_names.first())
                .unwrap_or(last_name);
            paused.former_names.extend(
                pause
                    .former_names
                    .iter()
                    .map(|former| (former.clone(), shown_as.clone())),
            );
            paused
                .present_names
                .extend(pause.present_names.iter().cloned());
            paused.pauses.push(pause);
        }
        paused
    }

    /// Among them are tables that MySQL has dropped, and that the pause keeps in Doris.
    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.present_names.iter()
    }

    pub fn contains(&self, name: &TableName) -> bool {
        self.present_names.contains(name)
    }

    /// The paused table that still has this name in the sink, so that no other can take it.
    pub fn in_the_way_of(&self, name: &TableName) -> Option<&TableName> {
        self.former_names.get(name).filter(|_| !self.contains(name))
    }

    /// All that `resume` accepts.
    pub fn names_to_resume(&self) -> impl Iterator<Item = &TableName> {
        self.names().chain(self.former_names.keys())
    }

    /// A former name counts only while no paused table has it now.
    pub fn chosen_by(&self, names: &[TableName]) -> Vec<&Pause> {
        let names: BTreeSet<_> = names.iter().collect();
        let is_chosen = |pause: &&Pause| {
            pause.present_names.iter().any(|name| names.contains(name))
                || pause
                    .former_names
                    .iter()
                    .any(|name| names.contains(name) && !self.contains(name))
        };
        self.pauses.iter().filter(is_chosen).collect()
    }
}

/// The table that a pause without an id holds: the one that has the name in the sink, or else is
/// the first to get it.
fn called(
    name: &TableName,
    history: &SchemaHistory,
    applied: &impl Fn(TableId) -> SchemaVersion,
) -> Option<TableId> {
    let unfinished = history
        .tables()
        .filter(|&(id, table)| !table.is_dropped() || applied(id) < table.version());
    let renames_away = unfinished.filter_map(|(id, table)| {
        let renames = table
            .names_since(applied(id))
            .position(|other| other == name)?;
        Some((renames, id))
    });
    renames_away.min().map(|(_, id)| id)
}

#[cfg(test)]
mod tests {
    use lockstep_wire::Request;

    use super::*;
    use crate::view::test_history::history_of;

    fn name(table: &str) -> TableName {
        TableName::new("d", table)
    }

    /// The sink has `t` and `other`, at their first versions.
    fn paused(pauses: &[(&str, Option<u64>)], later: &[&[(u64, &str, &str)]]) -> Paused {
        let mut all = Pauses::new("s");
        for &(table, id) in pauses {
            all.take(
                0,
                Request::Pause {
                    sink: "s".into(),
                    table: name(table),
                    id: id.map(TableId),
                },
            );
        }
        let first: &[_] = &[(1, "t", "snapshot"), (2, "other", "snapshot")];
        let history = history_of(&[&[first], later].concat());
        Paused::of(&all, &history, |table| SchemaVersion((table.0 <= 2).into()))
    }

    fn shown(paused: &Paused) -> Vec<&str> {
        paused.names().map(|name| name.table.as_str()).collect()
    }

    fn freed(paused: &Paused, table: &str) -> Vec<Option<TableId>> {
        paused
            .chosen_by(&[name(table)])
            .iter()
            .map(|pause| pause.id)
            .collect()
    }

    const REUSED: &[&[(u64, &str, &str)]] = &[&[(1, "u", "alter")], &[(3, "t", "snapshot")]];

    #[test]
    fn a_pause_follows_a_rename_or_a_swap_with_or_without_an_id() {
        for id in [Some(1), None] {
            let renamed = paused(&[("t", id)], REUSED);
            assert_eq!(
                (shown(&renamed), renamed.in_the_way_of(&name("t"))),
                (vec!["u"], Some(&name("u")))
            );
            assert_eq!(
                [freed(&renamed, "u"), freed(&renamed, "t")],
                [[id.map(TableId)]; 2]
            );
            assert_eq!(
                shown(&paused(
                    &[("t", id)],
                    &[&[(1, "other", "alter"), (2, "t", "alter")]]
                )),
                ["other"]
            );
        }
    }

    #[test]
    fn a_name_frees_the_paused_table_that_has_it_now() {
        let both = paused(&[("t", Some(1)), ("t", Some(3))], REUSED);
        assert_eq!(
            [freed(&both, "u"), freed(&both, "t")],
            [[Some(TableId(1))], [Some(TableId(3))]]
        );
    }

    #[test]
    fn a_pause_stays_with_the_name_in_a_cut_over_and_outlasts_a_drop() {
        let cut_over = paused(
            &[("t", Some(1))],
            &[
                &[(1, "old", "alter"), (2, "t", "alter")],
                &[(1, "old", "drop")],
            ],
        );
        assert_eq!(
            (shown(&cut_over), freed(&cut_over, "t")),
            (vec!["t"], vec![Some(TableId(1))])
        );
        assert_eq!(
            shown(&paused(&[("t", Some(1))], &[&[(1, "t", "drop")]])),
            ["t"]
        );
    }
}
