//! One life of a table under each kind of setting.

use lockstep_control::Outcome;
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};

use super::story::{Found, KEYED, Story, print, snapshot_begin};
use crate::model::error::ApplyError;
use crate::model::plan::Plan;
use crate::plan::change::plan_staging;
use crate::plan::moves::{plan_eviction, plan_move, plan_restart};
use crate::plan::own_table::OwnTable;
use crate::plan::retention::columns::{Holder, plan_column_copies};

const OTHER_STATES: [Found; 4] = [
    Found::NoRetainedRows,
    Found::ChangedByHand,
    Found::DroppedByHand,
    Found::NameTaken,
];

struct Telling {
    story: Story,
    text: String,
}

impl Telling {
    /// Shows the plan for each state of Doris in which it differs, and goes on with the first that
    /// works.
    fn show(&mut self, title: &str, plan: impl Fn(&Story, Found) -> Result<Plan, ApplyError>) {
        let usual = plan(&self.story, Found::Full);
        self.text += &format!(
            "\n## {title}, at {}\n{}",
            self.story.sequence().0,
            print(&usual)
        );
        let mut next = usual.as_ref().ok().map(|plan| plan.then.clone());
        for found in OTHER_STATES {
            let other = plan(&self.story, found);
            if print(&other) != print(&usual) {
                self.text += &format!("# {found:?}\n{}", print(&other));
            }
            next = next.or(other.ok().map(|plan| plan.then));
        }
        if let Some(next) = next {
            self.story.targets = next;
        }
    }

    fn act(&mut self, title: &str, action: Action) {
        self.story.advance(action);
        self.show(title, Story::plan);
    }

    fn alter(&mut self, clauses: &str) {
        let action = self.story.alter(clauses);
        self.act(clauses, action);
    }

    fn rewrite(&mut self, clauses: &str) {
        self.story.alter(clauses);
        self.act(
            &format!("{clauses}, with a snapshot"),
            snapshot_begin(Cause::Ddl),
        );
    }

    fn end(&mut self) {
        self.act("The snapshot ends", Action::SnapshotEnd);
    }

    fn staging(&mut self, title: &str, gives_up_live: bool) {
        self.show(title, |story, found| {
            let context = story.context(&[&story.targets], found);
            if gives_up_live {
                plan_restart(story.draft(&context), None)
            } else {
                plan_staging(story.draft(&context), &mut OwnTable)
            }
        });
    }
}

fn begin(columns: &str, settings: &str) -> Telling {
    Telling {
        story: Story::new(1, "t", columns, settings),
        text: format!("Settings: {settings}\n"),
    }
}

fn life(columns: &str, settings: &str) -> String {
    let mut table = begin(columns, settings);
    table.act("The first snapshot", snapshot_begin(Cause::Initial));
    table.end();
    table.alter("ADD w INT DEFAULT 5, MODIFY v BIGINT");
    table.act("TRUNCATE", Action::Truncate);
    table.act("A cascade", snapshot_begin(Cause::Unlogged));
    table.end();
    table.rewrite("MODIFY id BIGINT NOT NULL");
    table.act("TRUNCATE during the rebuild", Action::Truncate);
    table.act("A resync during the rebuild", snapshot_begin(Cause::Resync));
    table.end();
    table.act("DROP PARTITION", Action::RemovePartition);
    table.rewrite("MODIFY v TINYINT");
    table.end();
    table.rewrite("ADD g INT AS (v)");
    table.act("DROP TABLE during the rebuild", Action::Drop);
    if let Some(plan) = plan_eviction(&table.story.targets) {
        table.show("MySQL uses the name again", |_, _| Ok(plan.clone()));
    }
    table.text
}

#[test]
fn a_table_under_each_setting() {
    const KEYLESS: &str = "id INT NOT NULL, v INT";
    for (name, columns, settings) in [
        ("plain", KEYED, ""),
        ("keyless", KEYLESS, ""),
        (
            "shaped",
            KEYED,
            r#""rename": "ods_{table}", "partition_by": "day", "buckets": 2, "indexes": "v","#,
        ),
        ("soft_delete", KEYED, r#""soft_delete": true,"#),
        ("keep_truncate", KEYED, r#""keep_on": ["truncate"],"#),
        (
            "keep_truncate_keyless",
            KEYLESS,
            r#""keep_on": ["truncate"],"#,
        ),
        ("keep_partition", KEYED, r#""keep_on": ["drop_partition"],"#),
        ("keep_table", KEYED, r#""keep_on": ["drop_table"],"#),
        (
            "everything",
            KEYED,
            r#""keep_on": ["drop_partition"], "soft_delete": true, "partition_by": "day","#,
        ),
    ] {
        insta::assert_snapshot!(name, life(columns, settings));
    }
}

#[test]
fn changes_that_doris_cannot_make_in_place() {
    let mut table = begin(
        KEYED,
        r#""keep_on": ["truncate", "drop_column"], "soft_delete": true,"#,
    );
    table.act("CREATE TABLE", Action::Create);
    table.act("TRUNCATE", Action::Truncate);
    let action = table.story.alter("DROP v");
    table.story.advance(action);
    table.show("The dropped column is copied", |story, found| {
        let context = story.context(&[&story.targets], found);
        Ok(plan_column_copies(story.draft(&context), Holder::Staying).unwrap())
    });
    table.show("DROP v", Story::plan);
    table.alter("DROP PRIMARY KEY, ADD PRIMARY KEY (id, day)");
    table.staging("Its rows go to a stopgap", false);
    table.act(
        "The snapshot that was asked for",
        snapshot_begin(Cause::Requested),
    );
    table.end();
    table.rewrite("ADD a INT, ADD b INT");
    table.end();
    table.rewrite("RENAME COLUMN a TO b, RENAME COLUMN b TO a, DROP day, ADD day DATE");
    table.end();
    table.act("A gap in the binlog", snapshot_begin(Cause::Unresolved));
    table.end();
    table.story.change.name = TableName::new("other", "t");
    table.story.advance(Action::alter(Default::default()));
    table.staging("RENAME to another database", true);
    table.story.policy.soft_delete = false;
    table.act("soft_delete is unset", snapshot_begin(Cause::Requested));
    table.end();
    insta::assert_snapshot!(table.text);
}

#[test]
fn copies_inside_doris() {
    let mut table = begin(KEYED, r#""partition_by": "day","#);
    table.act("CREATE TABLE", Action::Create);
    table.alter("MODIFY id BIGINT NOT NULL, CHANGE v w TINYINT, ADD s CHAR(4) DEFAULT 'NULL'");
    table.alter("DROP PRIMARY KEY, ADD PRIMARY KEY (day, id)");
    table.rewrite("ADD g INT AS (w)");
    table.alter("MODIFY id INT NOT NULL");
    insta::assert_snapshot!(table.text);
}

#[test]
fn renames_of_a_plain_table() {
    let story = Story::new(1, "t", KEYED, "").after([Action::Create]);
    let moves = [("d", false), ("d", true), ("other", false)].map(|(database, is_occupied)| {
        let plan = plan_move(&story.targets, &TableName::new(database, "u"), is_occupied);
        format!(
            "## To {database}.u, occupied: {is_occupied}\n{}",
            print(&plan.map(Option::unwrap))
        )
    });
    insta::assert_snapshot!(moves.join("\n"));
}

#[test]
fn a_resync_rebuilds_a_table_whose_default_stops_its_loads() {
    for (default, outcome) in [("'1.0e16'", Outcome::Refresh), ("'1e16'", Outcome::Rebuild)] {
        let mut story = Story::new(1, "t", "id INT NOT NULL, v DOUBLE, PRIMARY KEY (id)", "")
            .after([Action::Create]);
        story.targets.live.as_mut().unwrap().layout.columns[1].default = Some(default.into());
        story.advance(snapshot_begin(Cause::Resync));
        assert_eq!(story.plan(Found::Full).unwrap().outcome, Some(outcome));
    }
}
