//! A snapshot's lesser causes have their say beside the most urgent one.

use lockstep_control::Outcome;
use lockstep_wire::{Action, Cause};

use super::story::{Found, KEYED, Story};
use crate::model::plan::Plan;

fn plan(settings: &str, cause: Cause, also: &[Cause]) -> Plan {
    let mut story = Story::new(1, "t", KEYED, settings).after([Action::Create]);
    story.advance(Action::SnapshotBegin {
        cause,
        also: also.iter().copied().collect(),
        source_bytes: 0,
    });
    story.plan(Found::Full).unwrap()
}

#[test]
fn damage_and_growth_force_a_rebuild() {
    let outcome = |also: &[Cause]| plan("", Cause::Unresolved, also).outcome.unwrap();
    assert_eq!(outcome(&[Cause::Resync]), Outcome::Refresh);
    assert_eq!(outcome(&[Cause::Damaged]), Outcome::Rebuild);
    assert_eq!(outcome(&[Cause::Outgrown]), Outcome::Rebuild);
}

#[test]
fn a_gap_keeps_the_rows_that_a_missed_truncate_would_have_kept() {
    let keeps = |also: &[Cause]| {
        !plan(r#""keep_on": ["truncate"],"#, Cause::Added, also)
            .then
            .kept
            .is_empty()
    };
    assert!(keeps(&[Cause::Unresolved]) && !keeps(&[]));
}

#[test]
fn a_truncate_without_a_record_leaves_only_what_the_policy_names() {
    let keeps = |removal: &str| {
        let settings = format!(r#""keep_on": ["{removal}"],"#);
        let plan = plan(
            &settings,
            Cause::Added,
            &[Cause::Unresolved, Cause::Truncated],
        );
        !plan.then.kept.is_empty()
    };
    assert!(keeps("truncate") && !keeps("drop_partition"));
}
