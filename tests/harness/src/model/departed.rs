//! The shards that have left their merged table, and the kept and marked rows that they left in it.

use super::expected::{self, Expected, Found};
use super::held::{Fate, States, Version};
use super::policy::{Followed, Policy};
use super::settings::Settings;
use super::table::{Recent, STEADY_COLUMNS, Table};

/// In the order in which they left. A later shard of the same name and key takes the rows into its
/// own account.
#[derive(Clone, Default)]
pub struct Departed(Vec<Table>);

impl Departed {
    pub fn note(&mut self, shard: &Table, is_dropped: bool) {
        if let Some(left) = shard.left_behind(is_dropped) {
            self.take_namesake(shard);
            self.0.push(left);
        }
    }

    fn take_namesake(&mut self, shard: &Table) -> Option<Table> {
        let place = self.0.iter().position(|left| {
            left.name == shard.name && left.definition.key == shard.definition.key
        })?;
        Some(self.0.remove(place))
    }

    /// Takes note of a table that MySQL has now.
    pub fn meet(&mut self, table: &mut Table) {
        if !table.policy.merges || !table.policy.is_captured {
            return;
        }
        if let Some(left) = self.take_namesake(table) {
            table.held.take_up(left.held);
        }
        for left in &mut self.0 {
            left.recent.met_another_key |= left.definition.key != table.definition.key;
        }
    }

    /// Whether some of their rows may not fit the rebuild that a shard with another key needs.
    pub fn may_park(&self) -> bool {
        self.0
            .iter()
            .any(|left| left.recent.met_another_key && left.may_retain_rows())
    }

    /// The operator has deleted the rows that did not fit.
    pub fn accept_loss(&mut self) {
        for left in &mut self.0 {
            if left.recent.met_another_key {
                left.held.allow_absence(|_| true);
            }
        }
    }

    /// Until a shard has left, its rows still replace those of their keys, and may still be marked.
    pub fn allow_last_writes(&mut self, leaving: &Table) {
        let Some(left) = self.0.iter_mut().rfind(|left| left.name == leaving.name) else {
            return;
        };
        for (id, row) in leaving.published() {
            if left.policy.soft_delete {
                left.held.allow(id, Version::new(Fate::Marked, row.clone()));
            }
            if let Some(states) = left.held.0.get_mut(&id) {
                states.may_be_absent = true;
            }
        }
        left.held.leave_behind(&STEADY_COLUMNS);
    }

    /// Their rows go through each rebuild of the merged table, under the settings of that time.
    pub fn follow(&mut self, settings: &Settings) {
        for table in &mut self.0 {
            if Policy::of(&table.name, &Followed::default(), settings).merges {
                table.follow(settings);
            }
            if !table.policy.soft_delete {
                table.held.allow_absence(States::may_be_marked);
            }
        }
    }

    pub fn tables(&self) -> Vec<&Table> {
        self.0.iter().collect()
    }

    /// The merged table has been rebuilt as the settings say, for it has a shard.
    pub fn settle(&mut self) {
        for table in &mut self.0 {
            table.settle();
        }
    }

    /// `found` is the merged table, if it has a shard.
    pub fn conclude(&mut self, database: &str, found: Option<&Found>) {
        for table in &mut self.0 {
            if let Some(found) = found {
                expected::learn(database, table, found);
            }
            table.recent = Recent::default();
        }
    }

    /// With no shard, the table stays as it was last built, so only its keys are certain.
    pub fn differences(&self, database: &str, found: Option<&Found>) -> Vec<String> {
        let lacks_rows = |table: &&Table| {
            let expected = Expected::of(database, &[table]);
            expected.must_have_rows() && !found.is_some_and(|it| expected.has_certain_keys(it))
        };
        let lacking = self.0.iter().filter(lacks_rows);
        lacking
            .map(|table| format!("Doris lacks rows that the shard {} left", table.name))
            .collect()
    }

    pub fn merged_name(&self) -> Option<&String> {
        self.0.first().map(|table| &table.policy.name_in_doris)
    }
}
