//! What Doris may hold under each key of one table, if no snapshot corrects it.
//!
//! While a table streams, each key has one possible state. While it waits for a snapshot, Doris may
//! miss any write, so the states add up. A key that is not listed must be absent.

use std::collections::{BTreeMap, BTreeSet};

use super::definition::{Row, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Live,
    /// MySQL has removed it without an event, so it stays until the next snapshot ends.
    Unswept,
    Kept,
    Marked,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub fate: Fate,
    pub row: Row,
    /// The columns in which a rebuild may have left NULL.
    pub blank: BTreeSet<String>,
    /// A shard left it behind, so no statement on a later shard of that name bears on it.
    pub is_left_behind: bool,
}

#[derive(Clone, Debug)]
pub struct States {
    pub may_be_absent: bool,
    pub versions: Vec<Version>,
    /// Whether a row was removed under this key since the last comparison.
    pub is_recent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Held(pub BTreeMap<u32, States>);

impl Version {
    pub fn new(fate: Fate, row: Row) -> Self {
        Self {
            fate,
            row,
            blank: BTreeSet::new(),
            is_left_behind: false,
        }
    }

    pub fn is_retained(&self) -> bool {
        matches!(self.fate, Fate::Kept | Fate::Marked)
    }
}

impl States {
    pub fn may_be_marked(&self) -> bool {
        self.versions
            .iter()
            .any(|version| version.fate == Fate::Marked)
    }
}

impl Held {
    /// The row replaces whatever had its key.
    pub fn replace(&mut self, id: u32, row: Row) {
        let versions = vec![Version::new(Fate::Live, row)];
        self.0.insert(
            id,
            States {
                may_be_absent: false,
                versions,
                is_recent: false,
            },
        );
    }

    /// Doris may or may not get this version.
    pub fn allow(&mut self, id: u32, version: Version) {
        let absent = States {
            may_be_absent: true,
            versions: Vec::new(),
            is_recent: false,
        };
        self.0.entry(id).or_insert(absent).versions.push(version);
    }

    /// Gives the key's versions that have the fate `from` another, or with `None` removes them.
    pub fn change(&mut self, id: u32, from: Fate, to: Option<Fate>) {
        let Some(states) = self.0.get_mut(&id) else {
            return;
        };
        let changed: Vec<_> = states
            .versions
            .extract_if(.., |version| {
                version.fate == from && (from != Fate::Kept || !version.is_left_behind)
            })
            .collect();
        if changed.is_empty() {
            return;
        }
        states.is_recent |= matches!(from, Fate::Live | Fate::Unswept);
        match to {
            Some(fate) => states.versions.extend(
                changed
                    .into_iter()
                    .map(|version| Version { fate, ..version }),
            ),
            None => states.may_be_absent = true,
        }
        if states.versions.is_empty() {
            self.0.remove(&id);
        }
    }

    pub fn change_all(&mut self, from: Fate, to: Option<Fate>) {
        for id in self.ids() {
            self.change(id, from, to);
        }
    }

    /// A refresh that cannot load the key's row sweeps the one that Doris has.
    pub fn allow_sweep(&mut self, id: u32) {
        let Some(states) = self.0.get_mut(&id) else {
            return;
        };
        for mut version in states.versions.clone() {
            if version.fate == Fate::Live {
                version.fate = Fate::Unswept;
                states.versions.push(version);
            }
        }
    }

    /// Doris cannot tell the rows that it has yet to sweep from those that it is to keep.
    pub fn allow_keeping_unswept(&mut self) {
        for states in self.0.values_mut() {
            let unswept = states
                .versions
                .iter()
                .filter(|version| version.fate == Fate::Unswept);
            let kept: Vec<_> = unswept
                .map(|version| Version {
                    fate: Fate::Kept,
                    ..version.clone()
                })
                .collect();
            states.versions.extend(kept);
        }
    }

    /// A change that tells only its key removes what Doris has under it, also if its row is filtered.
    pub fn allow_removal(&mut self, id: u32) {
        if let Some(states) = self.0.get_mut(&id) {
            states.may_be_absent = true;
        }
    }

    pub fn allow_absence(&mut self, is_chosen: impl Fn(&States) -> bool) {
        for states in self.0.values_mut() {
            states.may_be_absent |= is_chosen(states);
        }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    pub fn count(&self, fate: Fate) -> usize {
        self.0
            .values()
            .filter(|states| states.versions.iter().all(|version| version.fate == fate))
            .count()
    }

    pub fn may_retain_some(&self) -> bool {
        self.0
            .values()
            .flat_map(|states| &states.versions)
            .any(|version| version.fate != Fate::Live)
    }

    /// Whether some kept or marked row is certain to be there.
    pub fn must_retain_some(&self, counts_recent: bool) -> bool {
        let is_certain = |states: &States| {
            !states.may_be_absent && states.versions.iter().all(Version::is_retained)
        };
        self.0
            .values()
            .any(|states| is_certain(states) && (counts_recent || !states.is_recent))
    }

    fn versions(&mut self) -> impl Iterator<Item = &mut Version> {
        let all = self.0.values_mut().flat_map(|states| &mut states.versions);
        all.filter(|version| !version.is_left_behind)
    }

    /// The rows stay when their shard leaves. Only these of their columns are followed further.
    pub fn leave_behind(&mut self, columns: &[&str]) {
        for version in self.versions() {
            version
                .row
                .retain(|name, _| columns.contains(&name.as_str()));
            version.is_left_behind = true;
        }
    }

    /// Takes up the rows that an earlier shard of the same name left. One of ours replaces such a
    /// row only once Doris gets it.
    pub fn take_up(&mut self, earlier: Self) {
        for (id, theirs) in earlier.0 {
            match self.0.get_mut(&id) {
                None => {
                    self.0.insert(id, theirs);
                }
                Some(ours) if ours.may_be_absent => {
                    ours.may_be_absent = theirs.may_be_absent;
                    ours.versions.extend(theirs.versions);
                }
                Some(_) => {}
            }
        }
    }

    pub fn forget_left_behind(&mut self) {
        for states in self.0.values_mut() {
            states.may_be_absent |= states.versions.iter().any(|it| it.is_left_behind);
            states.versions.retain(|version| !version.is_left_behind);
        }
        self.0.retain(|_, states| !states.versions.is_empty());
    }

    /// Doris's own ALTER gives old rows the default, and a rebuild carries them over with NULL.
    pub fn add_column(&mut self, name: &str, default: &Value, is_in_place: bool) {
        for version in self.versions() {
            version.row.insert(name.to_owned(), default.clone());
            if !is_in_place || version.fate != Fate::Live {
                version.blank.insert(name.to_owned());
            }
        }
    }

    pub fn drop_column(&mut self, name: &str) {
        for version in self.versions() {
            version.row.remove(name);
            version.blank.remove(name);
        }
    }

    pub fn rename_column(&mut self, from: &str, to: &str) {
        for version in self.versions() {
            if let Some(value) = version.row.remove(from) {
                version.row.insert(to.to_owned(), value);
            }
            if version.blank.remove(from) {
                version.blank.insert(to.to_owned());
            }
        }
    }

    pub fn allow_blank(&mut self, name: &str) {
        for version in self.versions() {
            version.blank.insert(name.to_owned());
        }
    }
}
