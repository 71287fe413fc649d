use lockstep_table::TableName;
use lockstep_wire::{SchemaVersion, TableId};

use super::*;

const KEYED: &str = "id INT PRIMARY KEY";

fn definition(columns: &str) -> Arc<TableDef> {
    let create = format!("CREATE TABLE t ({columns}) CHARSET=utf8mb4");
    Arc::new(lockstep_ddl::definition(&create, &TableName::new("d", "t"), false).unwrap())
}

fn publish(entry: &mut Entry, topic: &str, action: Action) {
    entry.follow(&TableChange {
        table: TableId(1),
        version: entry
            .published()
            .map_or(SchemaVersion(1), |it| it.version.next()),
        name: TableName::new("d", topic),
        topic: topic.into(),
        definition: entry.definition_for_sinks(),
        barrier: None,
        action,
        former_names: Vec::new(),
        lives_on: false,
    });
}

fn begin() -> Action {
    Need::new(Cause::Requested, "").begin(0)
}

fn streaming(columns: &str) -> Entry {
    let mut entry = Entry::new(definition(columns));
    publish(&mut entry, "t", Action::Create);
    assert!(entry.streaming().is_some());
    entry
}

#[test]
fn the_sinks_keep_their_definition_until_a_snapshot_ends_the_suspension() {
    let mut entry = streaming(KEYED);
    entry.suspend();
    entry.definition = definition("other INT PRIMARY KEY");
    entry.suspend();
    publish(&mut entry, "u", Action::Truncate);
    assert_eq!(entry.streaming(), None);
    assert_eq!(entry.definition_for_sinks(), definition(KEYED));

    publish(&mut entry, "u", begin());
    let published = entry.streaming().unwrap();
    assert_eq!(published.last_snapshot, SchemaVersion(3));
    assert_eq!(published.topics, ["t".into(), "u".into()].into());
    assert_eq!(entry.definition_for_sinks(), entry.definition);
}

#[test]
fn a_suspension_needs_no_id_and_outlasts_one() {
    let mut entry = Entry::new(definition(KEYED));
    entry.suspend();
    assert_eq!(*entry.state(), TableState::Withheld);
    publish(&mut entry, "t", begin());
    entry.unpublish();
    assert_eq!(*entry.state(), TableState::Unpublished);

    let mut entry = streaming(KEYED);
    entry.suspend();
    assert!(entry.unpublish().published().is_some());
    assert_eq!(*entry.state(), TableState::Withheld);
}

#[test]
fn what_the_sinks_expect_goes_with_the_id() {
    let mut original = streaming(KEYED);
    original.set_old_values(OldValues::Needed);
    publish(&mut original, "t", begin());
    original.request_snapshot(Cause::Damaged, "its rows differ");
    let mut successor = Entry::new(definition("other INT PRIMARY KEY"));
    successor.succeed(original.unpublish());

    assert_eq!(successor.published().unwrap().id, TableId(1));
    assert_eq!(successor.streaming(), None);
    assert_eq!(successor.definition_for_sinks(), definition(KEYED));
    assert!(successor.need().unwrap().has(Cause::Damaged));
    assert_eq!(successor.old_values(), OldValues::Needed);
    assert_eq!(original.old_values(), OldValues::Unneeded);
}

#[test]
fn a_table_lacks_rows_from_its_first_need_to_the_end_of_its_last_snapshot() {
    let mut entry = streaming(KEYED);
    for now in [5, 6] {
        entry.request_snapshot(Cause::Unlogged, "");
        entry.stamp(Sequence(now));
        publish(&mut entry, "t", begin());
        entry.stamp(Sequence(7));
        assert_eq!(entry.lacks_since(), Some(Sequence(5)));
    }
    entry.request_snapshot(Cause::Unlogged, "");
    entry.stamp(Sequence(8));
    publish(&mut entry, "t", Action::SnapshotEnd);
    assert_eq!(entry.lacks_since(), Some(Sequence(8)));
}

#[test]
fn a_snapshot_that_nothing_asked_for_dates_from_its_commit() {
    let mut entry = streaming(KEYED);
    publish(&mut entry, "t", begin());
    entry.stamp(Sequence(5));
    entry.unpublish();
    assert_eq!(entry.lacks_since(), Some(Sequence(5)));
}

#[test]
fn only_an_open_scan_must_begin_again() {
    for (columns, awaits) in [(KEYED, false), ("v INT", true)] {
        let mut entry = streaming(columns);
        publish(&mut entry, "t", begin());
        assert_eq!(entry.awaits_snapshot(), awaits);
        publish(&mut entry, "t", Action::SnapshotEnd);
        assert!(!entry.awaits_snapshot());
    }
}
