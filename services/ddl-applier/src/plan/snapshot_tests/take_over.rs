//! A RENAME that gives one table the name of another.

use std::sync::Arc;

use lockstep_table::TableName;
use lockstep_wire::{Action, Cause};

use super::story::{Found, KEYED, Story, print, snapshot_begin};
use crate::plan::take_over::TakeOver;

#[test]
fn a_name_passes_to_another_table() {
    let mut text = String::new();
    for settings in [
        "",
        r#""soft_delete": true,"#,
        r#""keep_on": ["truncate"],"#,
        r#""keep_on": ["drop_table"],"#,
    ] {
        let holder = Story::new(1, "t", KEYED, settings).after([Action::Create, Action::Truncate]);
        let mut successor = Story::new(2, "t_new", KEYED, settings).after([Action::Create]);
        successor.change.name = TableName::new("d", "t");
        successor.policy = holder.policy.clone();
        successor.change.version.0 = 8;
        successor.advance(Action::alter(Default::default()));
        let (own, holder) = (&successor.targets, &holder.targets);
        for (is_cut_over, is_whole) in [(true, true), (true, false), (false, true), (false, false)]
        {
            let context = successor.context(&[own, holder], Found::Full);
            let plan = TakeOver {
                holder,
                is_whole,
                is_cut_over,
                may_keep: !settings.is_empty(),
            }
            .plan(successor.draft(&context));
            text +=
                &format!("\n## Settings: {settings} cut-over: {is_cut_over}, whole: {is_whole}\n");
            text += &print(&plan.map(Option::unwrap));
        }
    }
    insta::assert_snapshot!(text);
}

#[test]
fn marked_rows_with_invalid_dates_pass_to_a_successor_that_has_none() {
    let (columns, settings) = (
        "born DATE NOT NULL, v INT, PRIMARY KEY (born)",
        r#""soft_delete": true,"#,
    );
    let mut holder = Story::new(1, "t", columns, settings);
    let definition = Arc::make_mut(&mut holder.change.definition);
    definition.text_dates.insert(definition.columns[0].id);
    let holder = holder.after([Action::Create, snapshot_begin(Cause::Damaged)]);
    let mut successor = Story::new(2, "t_new", columns, settings).after([Action::Create]);
    successor.change.name = TableName::new("d", "t");
    successor.policy = holder.policy.clone();
    successor.advance(Action::alter(Default::default()));
    let context = successor.context(&[&successor.targets, &holder.targets], Found::Full);
    let take_over = TakeOver {
        holder: &holder.targets,
        is_whole: true,
        is_cut_over: true,
        may_keep: true,
    };
    let plan = take_over.plan(successor.draft(&context)).unwrap().unwrap();
    assert!(plan.then.is_prefilled());
    assert!(plan.then.shadow.unwrap().layout.columns[0].is_text_date());
}
