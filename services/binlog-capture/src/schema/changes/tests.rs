use lockstep_config::TableFilter;
use lockstep_ddl::{Session, Statement};
use lockstep_table::Charset;
use lockstep_wire::{SchemaVersion, TableChange, TableId};

use super::*;
use crate::rehearsal::Rehearsal;
use crate::schema::catalog::Catalog;
use crate::schema::pending_change::PendingChange;

/// Runs the statements, and describes what the last one announces.
fn last_changes(statements: &[&str]) -> (Vec<String>, Catalog) {
    let mut catalog = Catalog::new(
        TableFilter::new(&["d.*".into()], &["d._*".into()], false).unwrap(),
        Default::default(),
        Default::default(),
        Default::default(),
    );
    catalog.set_database("d", Some(Charset::default()));
    let session = Session {
        database: Some("d".into()),
        ..Session::default()
    };
    let mut told = Vec::new();
    for sql in statements {
        let Statement::Changes(changes) = lockstep_ddl::interpret(sql, &session, &catalog) else {
            panic!("{sql}")
        };
        told.clear();
        for PendingChange {
            name,
            before,
            action,
            ..
        } in apply(&mut catalog, changes, false).pending_changes
        {
            let was = before.map_or("-".into(), |before| before.name.table);
            told.push(format!(
                "{was} {} {}",
                name.table,
                format!("{action:?}").split(' ').next().unwrap()
            ));
            catalog.edit(&name, |entry| {
                entry.follow(&TableChange {
                    table: TableId(1),
                    version: SchemaVersion(1),
                    name: name.clone(),
                    topic: String::new(),
                    definition: entry.definition.clone(),
                    barrier: None,
                    action: Action::Create,
                    former_names: Vec::new(),
                    lives_on: false,
                });
            });
        }
    }
    (told, catalog)
}

const A: &str = "CREATE TABLE a (id INT PRIMARY KEY, v INT)";

#[test]
fn a_swap_is_two_renames() {
    let (told, _) = last_changes(&[
        A,
        "CREATE TABLE b LIKE a",
        "RENAME TABLE a TO _x, b TO a, _x TO b",
    ]);
    assert_eq!(told, ["b a Alter", "a b Alter"]);
}

#[test]
fn an_online_schema_change_keeps_the_doris_table_until_its_snapshot() {
    let (told, catalog) = last_changes(&[
        A,
        "CREATE TABLE _new LIKE a",
        "RENAME TABLE a TO _old, _new TO a",
    ]);
    assert_eq!(told, [""; 0]);
    let name = TableName::new("d", "a");
    assert!(
        catalog.awaiting_snapshot.contains(&name)
            && catalog.get(&name).unwrap().published().is_some()
    );
}

#[test]
fn what_the_sinks_expect_of_an_id_outlives_a_cut_over() {
    let mut rehearsal = Rehearsal::new("", A);
    let (name, id) = (
        TableName::new("d", "a"),
        rehearsal.entry("a").published().unwrap().id,
    );
    rehearsal.catalog.need_old_values(&[id].into());
    rehearsal
        .catalog
        .request_snapshot(&name, Cause::Damaged, "its rows differ");
    rehearsal.run("CREATE TABLE _new LIKE a; RENAME TABLE a TO _old, _new TO a");
    assert!(rehearsal.entry("a").need().unwrap().begin(0).must_rebuild());
    assert!(!rehearsal.snapshot().catalog.may_leave_out_old_values(&name));
}

#[test]
fn a_request_for_old_values_that_were_left_out_costs_one_snapshot() {
    let mut rehearsal = Rehearsal::new("", A);
    let (name, id) = (
        TableName::new("d", "a"),
        rehearsal.entry("a").published().unwrap().id,
    );
    assert!(rehearsal.catalog.may_leave_out_old_values(&name));
    rehearsal.catalog.need_old_values(&[id].into());
    assert!(rehearsal.catalog.awaiting_snapshot.contains(&name));
    rehearsal
        .snapshot()
        .restart("")
        .catalog
        .need_old_values(&[id].into());
    assert!(rehearsal.catalog.awaiting_snapshot.is_empty());
}

#[test]
fn a_suspended_table_keeps_its_id_in_a_swap_and_not_in_a_cut_over() {
    for (renames, keeps) in [
        ("a TO _x, b TO a, _x TO b", true),
        ("a TO old, b TO a", false),
    ] {
        let mut rehearsal = Rehearsal::new("", &format!("{A}; CREATE TABLE b LIKE a"));
        let id = rehearsal.entry("b").published().unwrap().id;
        rehearsal
            .catalog
            .invalidate_schema(&TableName::new("d", "b"), Cause::Resync, "asked for");
        rehearsal.run(&format!("RENAME TABLE {renames}"));
        assert_eq!(
            rehearsal.entry("a").published().unwrap().id == id,
            keeps,
            "{renames}"
        );
    }
}

#[test]
fn a_drop_tells_whether_only_the_id_ends() {
    for (statement, lives_on) in [
        ("RENAME TABLE a TO old, b TO a", true),
        ("RENAME TABLE b TO _away", false),
        ("DROP TABLE b", false),
    ] {
        let mut rehearsal = Rehearsal::new("", &format!("{A}; CREATE TABLE b LIKE a"));
        rehearsal
            .catalog
            .invalidate_schema(&TableName::new("d", "b"), Cause::Resync, "asked for");
        let told = rehearsal.pending_changes(statement);
        let told: Vec<_> = told
            .iter()
            .map(|it| (&*it.name.table, &it.action, it.lives_on))
            .collect();
        assert_eq!(told, [("b", &Action::Drop, lives_on)], "{statement}");
    }
}

#[test]
fn a_name_keeps_its_id_when_it_passes_to_a_table_that_was_never_published() {
    for (renames, holder) in [
        ("a TO old, _new TO a", "a"),
        ("b TO c, a TO b, _new TO a", "b"),
    ] {
        let mut rehearsal = Rehearsal::new(
            "",
            &format!("{A}; CREATE TABLE b LIKE a; CREATE TABLE _new LIKE a"),
        );
        let id = rehearsal.entry("a").published().unwrap().id;
        rehearsal.run(&format!("RENAME TABLE {renames}"));
        assert_eq!(
            rehearsal.entry(holder).published().unwrap().id,
            id,
            "{renames}"
        );
    }
}

#[test]
fn a_need_outlives_a_swap_by_way_of_an_excluded_name() {
    let mut rehearsal = Rehearsal::new("", &format!("{A}; CREATE TABLE b LIKE a"));
    rehearsal
        .catalog
        .request_snapshot(&TableName::new("d", "a"), Cause::Unlogged, "a cascade");
    rehearsal.run("RENAME TABLE a TO _x, b TO a, _x TO b");
    assert_eq!(
        rehearsal.catalog.awaiting_snapshot,
        [TableName::new("d", "b")].into()
    );
}

#[test]
fn leaving_the_filter_by_rename_is_a_drop() {
    assert_eq!(last_changes(&[A, "RENAME TABLE a TO _old"]).0, ["a a Drop"]);
}

#[test]
fn only_changed_rows_or_keys_need_a_snapshot() {
    assert_eq!(
        last_changes(&[A, "ALTER TABLE a MODIFY v BIGINT"]).0,
        ["a a Alter"]
    );
    assert_eq!(
        last_changes(&[A, "ALTER TABLE a MODIFY v YEAR"]).0,
        ["a a SnapshotBegin"]
    );
    assert_eq!(
        last_changes(&[A, "ALTER TABLE a DROP PRIMARY KEY"]).0,
        ["a a SnapshotBegin"]
    );
    assert_eq!(last_changes(&[A, "ALTER TABLE a ENGINE=InnoDB"]).0, [""; 0]);
}

#[test]
fn ddl_during_a_resync_is_not_taken_for_a_gap() {
    let is_gap = |sql: &str, table: &str| {
        let (mut catalog, name) = (last_changes(&[A]).1, TableName::new("d", table));
        catalog.invalidate_schema(
            &TableName::new("d", "a"),
            Cause::Resync,
            "an operator asked",
        );
        let session = Session {
            database: Some("d".into()),
            ..Session::default()
        };
        let Statement::Changes(changes) = lockstep_ddl::interpret(sql, &session, &catalog) else {
            panic!("{sql}")
        };
        apply(&mut catalog, changes, false);
        let entry = catalog.get(&name).unwrap();
        assert!(entry.is_unresolved(), "{sql}");
        entry.need().unwrap().has(Cause::Unresolved)
    };
    assert!(!is_gap("ALTER TABLE a ADD w INT", "a"));
    assert!(!is_gap("ALTER TABLE a ADD w INT, RENAME TO b", "b"));
    assert!(!is_gap("CREATE TABLE b LIKE a", "b"));
    assert!(is_gap(
        "ALTER TABLE never_created ADD w INT",
        "never_created"
    ));
}

/// The columns that the statement announces, each with its id, or nothing.
fn announced_columns(rehearsal: &mut Rehearsal, sql: &str) -> String {
    let mut columns = Vec::new();
    for PendingChange {
        definition, action, ..
    } in rehearsal.pending_changes(sql)
    {
        let has_no_fills = matches!(action, Action::Alter { fills, .. } if fills.is_empty());
        assert!(has_no_fills, "{sql}");
        columns.extend(
            definition
                .columns
                .iter()
                .map(|column| format!("{}:{}", column.name, column.id.0)),
        );
    }
    columns.join(" ")
}

#[test]
fn sinks_learn_of_renamed_and_dropped_columns_before_the_snapshot() {
    for cause in [Cause::Resync, Cause::Damaged, Cause::Requested] {
        let mut rehearsal = Rehearsal::new(
            "",
            "CREATE TABLE a (id INT PRIMARY KEY, v INT, w INT, x INT UNIQUE)",
        );
        rehearsal
            .catalog
            .invalidate_schema(&TableName::new("d", "a"), cause, "asked for");
        for (edits, columns) in [
            ("ADD y INT, MODIFY v TINYINT", ""),
            ("RENAME COLUMN y TO z", ""),
            (
                "RENAME COLUMN v TO w, RENAME COLUMN w TO v",
                "id:0 w:1 v:2 x:3",
            ),
            ("DROP x, ADD x INT", "id:0 w:1 v:2"),
            ("RENAME COLUMN id TO k", "k:0 w:1 v:2"),
        ] {
            assert_eq!(
                announced_columns(rehearsal.restart(""), &format!("ALTER TABLE a {edits}")),
                columns,
                "{edits}"
            );
        }
        assert_eq!(
            announced_columns(&mut rehearsal, "ALTER TABLE a DROP k"),
            ""
        );
        assert!(
            rehearsal.entry("a").is_unresolved() && rehearsal.entry("a").state().is_suspended()
        );
        assert!(
            rehearsal
                .read("a", "w INT")
                .snapshot()
                .entry("a")
                .state()
                .announced()
                .is_none()
        );
    }
}

#[test]
fn until_its_snapshot_a_successor_is_announced_with_the_columns_that_the_sinks_have() {
    let mut rehearsal = Rehearsal::new(
        "",
        &format!("{A}; CREATE TABLE _new (w INT, v INT, id INT PRIMARY KEY)"),
    );
    rehearsal.run("RENAME TABLE a TO _old, _new TO a");
    assert_eq!(
        announced_columns(&mut rehearsal, "RENAME TABLE a TO b"),
        "id:0 v:1"
    );
    assert_eq!(
        announced_columns(
            rehearsal.run("RENAME TABLE b TO a"),
            "ALTER TABLE a CHANGE v u INT"
        ),
        "id:0 u:1"
    );
}

#[test]
fn masks_follow_their_columns_through_a_resync_and_are_guessed_only_after_a_gap() {
    let masked_after = |cause| {
        let create = "CREATE TABLE a (id INT PRIMARY KEY, card TEXT, mail TEXT)";
        let mut rehearsal = Rehearsal::new("{'match': 'd.a', 'mask_columns': 'card'}", create);
        rehearsal
            .catalog
            .invalidate_schema(&TableName::new("d", "a"), cause, "");
        rehearsal.run(
            "ALTER TABLE a RENAME COLUMN card TO card2; ALTER TABLE a RENAME COLUMN mail TO mail2",
        );
        rehearsal.read(
            "a",
            "id INT NOT NULL, card2 TEXT, mail2 TEXT, PRIMARY KEY (id)",
        );
        rehearsal
            .entry("a")
            .definition
            .masked
            .iter()
            .map(|it| it.name.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(masked_after(Cause::Resync), ["card2"]);
    assert_eq!(masked_after(Cause::Unresolved), ["card2", "mail2"]);
}

#[test]
fn a_snapshot_tells_of_a_truncate_that_came_before_the_table_had_an_id() {
    let tells = |statements: &str, table: &str| {
        let mut rehearsal = Rehearsal::new("", A);
        let need = rehearsal.run(statements).entry(table).need();
        need.is_some_and(|need| need.begin(0).has_cause(Cause::Truncated))
    };
    let returned = "RENAME TABLE a TO _away; RENAME TABLE _away TO a";
    assert!(tells(&format!("{returned}; TRUNCATE a"), "a"));
    assert!(!tells(returned, "a"));
    assert!(!tells("TRUNCATE a", "a"));
    assert!(!tells(
        &format!("{returned}; TRUNCATE a; RENAME TABLE a TO b"),
        "b"
    ));
}

#[test]
fn a_rename_before_the_snapshot_of_a_cut_over_tells_that_columns_may_be_gone() {
    for (edit, may_hide_drops) in [("DROP v", true), ("ADD w INT", false)] {
        let mut rehearsal = Rehearsal::new("", A);
        rehearsal.run(&format!(
            "CREATE TABLE _new LIKE a; ALTER TABLE _new {edit}; RENAME TABLE a TO _old, _new TO a"
        ));
        let told = rehearsal.pending_changes("RENAME TABLE a TO b");
        let wanted = Action::Alter {
            misfits: Vec::new(),
            fills: BTreeMap::new(),
            may_hide_drops,
        };
        assert_eq!(told[0].action, wanted, "{edit}");
    }
}

#[test]
fn no_sink_is_told_to_copy_columns_that_await_their_mask() {
    let mut rehearsal = Rehearsal::new("", A);
    let catalog = &mut rehearsal.catalog;
    catalog.invalidate_schema(&crate::rehearsal::name("a"), Cause::Unresolved, "a gap");
    rehearsal.restart("{'match': 'd.a', 'mask_columns': 'v'}");
    let told = rehearsal.pending_changes("RENAME TABLE a TO b");
    assert_eq!(told[0].action, Action::alter(BTreeMap::new()));
}

#[test]
fn a_snapshot_tells_of_the_names_that_its_table_had_without_an_id() {
    let told = |statements: &str, table: &str| {
        let mut rehearsal = Rehearsal::new("", &format!("{A}; CREATE TABLE other LIKE a"));
        rehearsal.run("RENAME TABLE a TO _away; RENAME TABLE _away TO a");
        let names = rehearsal.run(statements).entry(table).former_names();
        Vec::from_iter(names.iter().map(|name| name.table.as_str())).join(" ")
    };
    let renamed = "RENAME TABLE a TO b";
    assert_eq!(told(renamed, "b"), "a");
    assert_eq!(told("RENAME TABLE other TO b", "b"), "");
    assert_eq!(told("RENAME TABLE a TO x, x TO b", "b"), "a");
    assert_eq!(told(&format!("{renamed}; RENAME TABLE b TO c"), "c"), "a b");

    let left = format!("{renamed}; RENAME TABLE b TO _away; RENAME TABLE _away TO c");
    assert_eq!(told(&left, "c"), "");

    let cut_over = format!("{renamed}; RENAME TABLE b TO old, other TO b");
    assert_eq!(told(&cut_over, "old"), "");
    assert_eq!(told(&cut_over, "b"), "a");
}
