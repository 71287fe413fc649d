//! Follows one table through the DDL topic, ahead of its jobs, and decides which of its rows and
//! changes no longer matter. No I/O happens here.

use lockstep_config::Policy;
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause, SchemaVersion, Sequence, TableChange};
use tokio::sync::watch;

use super::damage::Damage;
use crate::sink::task::Outlook;
use crate::state::record::Stored;

pub struct Timeline {
    pub name: TableName,
    /// The former names that its record will have, once the changes that were read are applied.
    pub retained_as: Vec<TableName>,
    pub in_snapshot: bool,
    outlook: watch::Sender<Outlook>,
    /// The version of its latest change that may have removed data.
    last_removal: SchemaVersion,
    damage: Damage,
}

impl Timeline {
    pub fn new(name: TableName, retained_as: Vec<TableName>) -> Self {
        Self {
            name,
            retained_as,
            in_snapshot: false,
            outlook: watch::Sender::default(),
            last_removal: SchemaVersion::default(),
            damage: Damage::default(),
        }
    }

    pub fn outlook(&self) -> watch::Receiver<Outlook> {
        self.outlook.subscribe()
    }

    pub fn may_keep(&self) -> bool {
        self.outlook.borrow().may_keep
    }

    /// Notes that the definition of this version suits the table's settings.
    pub fn note_fit(&self, version: SchemaVersion) {
        self.outlook
            .send_modify(|outlook| outlook.last_fit = version);
    }

    /// Takes the table's next change. Tells whether it has raised the watermark in `stored`.
    ///
    /// The watermark rises before the outlook changes, because a superseded change publishes a
    /// version whose rows have no table.
    pub fn follow(
        &mut self,
        change: &mut TableChange,
        sequence: Sequence,
        policy: &Policy,
        stored: &mut Stored,
    ) -> bool {
        self.damage
            .pass_on(&mut change.action, change.version, stored.whole_at.0);
        let action = &change.action;
        let may_keep = self.may_keep() || policy.may_keep();
        let writers = &mut stored.writers;
        let is_resync = action.has_cause(Cause::Resync);
        let may_discard = !may_keep || is_resync && self.last_removal <= writers.version;
        let raises_watermark =
            action.raises_watermark() && may_discard && writers.watermark < sequence;
        if raises_watermark {
            writers.watermark = sequence;
            writers.watermark_offsets.clone_from(&change.barrier);
        }
        // A snapshot's end brings nothing that could correct one of the snapshot's rows.
        if *action != Action::SnapshotEnd {
            writers.latest_version = change.version;
        }
        self.outlook.send_modify(|outlook| {
            outlook.may_keep = may_keep;
            if action.supersedes() && !may_keep {
                outlook.fresh_start = change.version;
            }
        });
        if may_remove_data(action) {
            self.last_removal = change.version;
        }
        match action {
            Action::SnapshotBegin { .. } => self.in_snapshot = true,
            Action::SnapshotEnd => self.in_snapshot = false,
            _ => {}
        }
        self.name.clone_from(&change.name);
        raises_watermark
    }
}

fn may_remove_data(action: &Action) -> bool {
    !matches!(
        action,
        Action::SnapshotEnd
            | Action::SnapshotBegin {
                cause: Cause::Resync | Cause::Unlogged,
                ..
            }
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lockstep_wire::TableId;

    use super::*;

    fn snapshot(cause: Cause) -> Action {
        Action::SnapshotBegin {
            cause,
            also: Default::default(),
            source_bytes: 0,
        }
    }

    /// Gives the watermark and the outlook after these changes, each with or without soft deletes.
    /// A change's sequence is its version, and the sink has applied the first.
    fn after(changes: &[(Action, bool)]) -> (u64, u32, bool) {
        let name = TableName::new("d", "t");
        let create = "CREATE TABLE t (id INT PRIMARY KEY) DEFAULT CHARSET=utf8mb4";
        let definition = Arc::new(lockstep_ddl::definition(create, &name, false).unwrap());
        let mut stored = Stored::new(TableId(1), &name);
        stored.writers.version = SchemaVersion(1);
        let mut timeline = Timeline::new(name.clone(), Vec::new());
        for (version, (action, soft_delete)) in (1..).zip(changes.iter().cloned()) {
            let mut change = TableChange {
                table: TableId(1),
                version: SchemaVersion(version),
                name: name.clone(),
                topic: String::new(),
                definition: definition.clone(),
                barrier: None,
                action,
                former_names: Vec::new(),
                lives_on: false,
            };
            let policy = Policy {
                soft_delete,
                ..Policy::default()
            };
            timeline.follow(&mut change, Sequence(version.into()), &policy, &mut stored);
        }
        let outlook = *timeline.outlook().borrow();
        (
            stored.writers.watermark.0,
            outlook.fresh_start.0,
            outlook.may_keep,
        )
    }

    #[test]
    fn a_snapshot_supersedes_rows_and_changes_and_a_truncate_only_rows() {
        let changes =
            [Action::Create, snapshot(Cause::Ddl), Action::Truncate].map(|it| (it, false));
        assert_eq!(after(&changes), (3, 2, false));
    }

    #[test]
    fn nothing_is_superseded_once_the_table_has_had_a_keep_policy() {
        let changes = [
            (Action::Create, true),
            (Action::Truncate, false),
            (snapshot(Cause::Ddl), false),
        ];
        assert_eq!(after(&changes), (0, 0, true));
    }

    #[test]
    fn a_resync_discards_rows_under_a_keep_policy_unless_a_removal_still_waits() {
        let resync = (snapshot(Cause::Resync), true);
        assert_eq!(
            after(&[(Action::Create, true), resync.clone()]),
            (2, 0, true)
        );
        assert_eq!(
            after(&[(Action::Create, true), (Action::Truncate, true), resync]),
            (0, 0, true)
        );
    }
}
