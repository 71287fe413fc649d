//! Rows that have left with their partitions, and are known by their values.

use lockstep_table::{ColumnId, RemovedRows, Test};
use lockstep_wire::{Action, Cause};

use super::story::{Found, Story, print, snapshot_begin};

const KEYED: &str = "id INT NOT NULL, v INT, PRIMARY KEY (id)";
const KEEP: &str = r#""keep_on": ["drop_partition"],"#;

fn removal() -> Action {
    let tests = [Test::Below("5".into()), Test::Null];
    Action::RemoveRows(RemovedRows {
        any_of: tests.map(|test| vec![test.on(ColumnId(0))]).into(),
        doubts: Vec::new(),
    })
}

#[test]
fn a_partition_and_the_sweep_of_a_later_snapshot() {
    let mut text = String::new();
    for (columns, settings) in [
        (KEYED, ""),
        (KEYED, r#""soft_delete": true,"#),
        (KEYED, KEEP),
    ] {
        let mut story = Story::new(1, "t", columns, settings).after([Action::Create]);
        text += &format!("## {settings}\n");
        for action in [
            removal(),
            snapshot_begin(Cause::Unlogged),
            Action::SnapshotEnd,
        ] {
            story.advance(action);
            let plan = story.plan(Found::Full);
            text += &print(&plan);
            story.targets = plan.unwrap().then;
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn the_stamps_of_kept_partitions_do_not_grow_without_end() {
    let mut story = Story::new(1, "t", KEYED, KEEP)
        .after([Action::Create])
        .after(vec![removal(); 200]);
    story.advance(removal());
    let plan = story.plan(Found::Full).unwrap();
    assert_eq!(plan.then.kept.stamps, [story.sequence()]);
    let restamp = plan.steps[1].sql("");
    assert!(
        restamp.contains("`v`, 20200 FROM") && restamp.contains("IN (200, 300, "),
        "{restamp}"
    );
}
