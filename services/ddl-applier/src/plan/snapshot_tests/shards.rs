//! Two shards of one table.

use std::collections::BTreeMap;

use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};

use super::story::{Found, KEYED, Story, described, print, snapshot_begin};
use crate::model::departed::Departed;
use crate::model::error::ApplyError;
use crate::model::step::{Operation, Step};
use crate::plan::change::{plan_change, plan_staging};
use crate::plan::shards::fit::SharedTable;
use crate::plan::shards::group::{Group, Sibling};
use crate::plan::shards::placement::InGroup;
use crate::state::record::Stored;

struct Shards {
    stories: [Story; 2],
    doris: BTreeMap<TableName, SharedTable>,
    departed: Option<Departed>,
    text: String,
}

impl Shards {
    fn created(settings: &str) -> Self {
        let settings = format!(r#""merge_into": "t", {settings}"#);
        let mut shards = Self {
            stories: [(1, "t_0"), (2, "t_1")]
                .map(|(id, name)| Story::new(id, name, KEYED, &settings)),
            doris: BTreeMap::new(),
            departed: None,
            text: String::new(),
        };
        shards.act(0, "CREATE TABLE", Action::Create);
        shards.act(1, "CREATE TABLE", Action::Create);
        shards
    }

    fn snapshot(&mut self, shard: usize) {
        self.act(
            shard,
            "The snapshot that was asked for",
            snapshot_begin(Cause::Requested),
        );
        self.act(shard, "The snapshot ends", Action::SnapshotEnd);
    }

    fn act(&mut self, shard: usize, title: &str, action: Action) {
        self.stories[shard].advance(action.clone());
        let (story, other) = (&self.stories[shard], &self.stories[1 - shard]);
        let mut stored = Stored::new(other.change.table, &other.change.name);
        stored.targets = other.targets.clone();
        let mut context = story.context(&[&story.targets], Found::Full);
        context.existing = self
            .doris
            .get(&context.name)
            .map(|table| table.columns.clone());
        let sibling = stored.targets.shard.as_ref().map(|_| Sibling {
            stored: &stored,
            is_followed: true,
        });
        let group = Group {
            name: context.name.clone(),
            siblings: Vec::from_iter(sibling),
            departed: self.departed.clone(),
            tables: self.doris.values().cloned().collect(),
            is_name_taken: false,
            requests: Vec::new(),
        };
        let mut place = InGroup {
            group,
            in_snapshot: matches!(action, Action::SnapshotBegin { .. }),
        };
        let mut plan = plan_change(story.draft(&context), &mut place);
        self.text += &format!("\n## {}: {title}\n{}", story.change.name, print(&plan));
        if story.policy.may_keep() && matches!(plan, Err(ApplyError::NeedsSnapshot(_))) {
            plan = plan_staging(story.draft(&context), &mut place);
            self.text += &print(&plan);
        }
        for request in place.group.requests {
            self.text += &format!("-- {request:?}\n");
        }
        if let Ok(plan) = plan {
            self.stories[shard].targets = plan.then;
            self.departed = plan.departed.or(self.departed.take());
            for step in plan.steps {
                self.run(step);
            }
        }
    }

    fn alter(&mut self, shard: usize, clauses: &str) {
        let action = self.stories[shard].alter(clauses);
        self.act(shard, clauses, action);
    }

    fn run(&mut self, step: Step) {
        let name = step.changed_table();
        match step.operation {
            Operation::Create(new) => {
                let table = SharedTable {
                    name: name.clone(),
                    columns: described(&new.layout),
                    layout: new.layout,
                };
                self.doris.insert(name, table);
            }
            Operation::Drop => {
                self.doris.remove(&name);
            }
            Operation::Replace { .. } => {
                let table = self.doris.remove(&step.table).unwrap();
                self.doris
                    .insert(name.clone(), SharedTable { name, ..table });
                for story in &mut self.stories {
                    story.targets.go_live();
                }
            }
            Operation::AddColumn { column, .. } => {
                let table = self.doris.get_mut(&name).unwrap();
                table.layout.columns.push(column);
                table.columns = described(&table.layout);
            }
            Operation::DropColumn { name: column } => {
                let table = self.doris.get_mut(&name).unwrap();
                table.layout.columns.retain(|it| it.name != column);
                table.columns = described(&table.layout);
            }
            Operation::Copy { columns, .. } => {
                for column in columns {
                    assert!(self.doris[&name].find(&column).is_some(), "{}", self.text);
                }
            }
            _ => {}
        }
    }
}

#[test]
fn a_shard_removes_only_its_own_rows_and_columns() {
    let mut shards = Shards::created("");
    for clauses in ["ADD w INT", "DROP v"] {
        shards.alter(0, clauses);
        shards.alter(1, clauses);
    }
    shards.act(0, "TRUNCATE", Action::Truncate);
    shards.act(1, "A cascade", snapshot_begin(Cause::Unlogged));
    shards.act(1, "The snapshot ends", Action::SnapshotEnd);
    for shard in [0, 1] {
        shards.alter(shard, "MODIFY id BIGINT NOT NULL");
        shards.snapshot(shard);
    }
    shards.act(0, "DROP TABLE", Action::Drop);
    shards.act(1, "DROP TABLE", Action::Drop);
    insta::assert_snapshot!(shards.text);
}

#[test]
fn shards_retain_rows() {
    for (name, settings) in [
        (
            "shards_keep_on",
            r#""keep_on": ["truncate", "drop_table"],"#,
        ),
        ("shards_soft_delete", r#""soft_delete": true,"#),
    ] {
        let mut shards = Shards::created(settings);
        shards.act(0, "TRUNCATE", Action::Truncate);
        shards.act(0, "A cascade", snapshot_begin(Cause::Unlogged));
        shards.act(0, "The snapshot ends", Action::SnapshotEnd);
        shards.alter(0, "RENAME COLUMN v TO w");
        shards.snapshot(0);
        shards.act(1, "DROP TABLE", Action::Drop);
        shards.alter(0, "MODIFY id BIGINT NOT NULL");
        shards.snapshot(0);
        shards.act(0, "DROP TABLE", Action::Drop);
        insta::assert_snapshot!(name, shards.text);
    }
}

#[test]
fn a_shard_that_leaves_a_rebuild_keeps_the_column_that_only_it_had() {
    let mut shards = Shards::created(r#""keep_on": ["drop_table"],"#);
    shards.alter(0, "ADD w INT");
    shards.alter(0, "MODIFY id BIGINT NOT NULL");
    shards.act(0, "Its snapshot", snapshot_begin(Cause::Requested));
    shards.alter(1, "MODIFY id BIGINT NOT NULL");
    shards.snapshot(1);
    shards.act(0, "DROP TABLE", Action::Drop);
    let live = &shards.doris[&TableName::new("d", "t")];
    assert_eq!(
        live.find("id").unwrap().described_type.to_lowercase(),
        "bigint"
    );
    assert!(live.find("w").is_some(), "{}", shards.text);
}
