use lockstep_wire::Cause;

use crate::rehearsal::{Rehearsal, name};

const PHONE: &str = "{'match': 'd.people', 'mask_columns': 'phone'}";
const PEOPLE: &str = "id INT PRIMARY KEY, name TEXT, phone TEXT";
const RENAMED: &str = "id INT PRIMARY KEY, name TEXT, tel TEXT";
const SHOPS: &str = "id INT PRIMARY KEY, phone TEXT";
const ORDERS: &str = "id INT PRIMARY KEY, total INT";

fn start(sections: &str) -> Rehearsal {
    let tables = [("people", PEOPLE), ("shops", SHOPS), ("orders", ORDERS)];
    let statements = tables.map(|(table, columns)| format!("CREATE TABLE {table} ({columns})"));
    Rehearsal::new(sections, &statements.join(";"))
}

/// The captured tables that publish no rows, although every snapshot that may begin is taken.
fn held(rehearsal: &mut Rehearsal) -> String {
    let catalog = &rehearsal.snapshot().catalog;
    let stopped = catalog
        .names_where(|name, entry| catalog.filter.captures(name) && entry.streaming().is_none());
    assert!(
        stopped
            .iter()
            .all(|name| catalog.get(name).unwrap().trail.held.is_some()),
        "{stopped:?}"
    );
    stopped
        .into_iter()
        .map(|name| name.table)
        .collect::<Vec<_>>()
        .join(" ")
}

fn masked(rehearsal: &Rehearsal, table: &str) -> Vec<String> {
    rehearsal
        .entry(table)
        .definition
        .masked
        .iter()
        .map(|it| it.name.clone())
        .collect()
}

#[test]
fn a_slip_holds_back_what_it_may_have_been_meant_for_until_it_is_corrected() {
    for (patterns, columns, wanted) in [
        ("'d.people'", "'phone'", ""),
        ("'d.people'", "'phon'", "people"),
        ("'d.people'", "['phone', 'nam']", "people"),
        ("'d.peple'", "'phone'", "people shops"),
        ("'dd.people'", "'name'", "people"),
        ("'d.peple'", "'telephone'", "people"),
        ("'d.persons'", "'nane'", "people"),
        ("'d.payouts'", "'iban'", ""),
        ("['d.people', 'd.shps']", "'phone'", "shops"),
        ("['d.people', 'd.orders']", "'name'", "orders"),
        ("['d.people', 'd.orders']", "['name', 'total']", ""),
        ("'d.*'", "'phone'", ""),
        ("'d.*'", "'phon'", "orders people shops"),
    ] {
        for setting in ["exclude_columns", "mask_columns", "hash_columns"] {
            let section = format!("'match': {patterns}, '{setting}': {columns}");
            let mut new = start(&format!("{{{section}}}"));
            assert_eq!(held(&mut new), wanted, "{section}");
            assert_eq!(
                held(new.restart(&format!("{{{section}}}"))),
                wanted,
                "{section}"
            );
            assert_eq!(
                held(start("").restart(&format!("{{{section}}}"))),
                wanted,
                "{section}"
            );
            assert_eq!(
                held(&mut start(&format!("{{{section}, 'yet_to_come': true}}"))),
                "",
                "{section}"
            );
        }
    }
    assert_eq!(
        held(start("{'match': 'd.peple', 'mask_columns': 'phone'}").restart(PHONE)),
        ""
    );
}

#[test]
fn a_hold_follows_its_table_and_ends_when_the_column_comes() {
    let rehearsal = &mut start("{'match': 'd.people', 'mask_columns': 'mobile'}");
    assert_eq!(held(rehearsal.run("RENAME TABLE people TO staff")), "staff");
    assert_eq!(
        held(rehearsal.run("CREATE TABLE copy LIKE staff")),
        "copy staff"
    );
    rehearsal.run("DROP TABLE copy");
    assert_eq!(
        held(rehearsal.gap(&[("crew", PEOPLE), ("orders", ORDERS)])),
        "crew"
    );
    assert_eq!(
        held(rehearsal.run("RENAME TABLE crew TO people; ALTER TABLE people ADD mobile TEXT")),
        ""
    );
}

#[test]
fn a_mask_stays_matched_through_what_the_binlog_shows() {
    for statements in [
        "ALTER TABLE people RENAME COLUMN phone TO tel; RENAME TABLE people TO staff",
        "ALTER TABLE people DROP phone; ALTER TABLE people ADD note TEXT",
        "DROP TABLE people",
        "RENAME TABLE people TO _gone; DROP TABLE _gone",
        "CREATE TABLE _people_gho LIKE people; ALTER TABLE _people_gho DROP phone, ADD note TEXT;
         RENAME TABLE people TO _people_del, _people_gho TO people; DROP TABLE _people_del",
    ] {
        let rehearsal = &mut start(PHONE);
        assert_eq!(held(rehearsal.run(statements)), "", "{statements}");
        assert_eq!(held(rehearsal.restart(PHONE)), "", "{statements}");
    }
}

#[test]
fn a_successor_that_lacks_the_masked_column_is_held_back() {
    let wildcard = "{'match': 'd.*', 'mask_columns': 'phone'}";
    for statements in [
        "DROP TABLE people; CREATE TABLE people (@)",
        "DROP TABLE people; CREATE TABLE people (@); DROP TABLE people; CREATE TABLE people (@)",
        "DROP TABLE people; CREATE TABLE people (id INT PRIMARY KEY); ALTER TABLE people ADD tel TEXT",
        "CREATE TABLE _people_new (@); RENAME TABLE people TO _old, _people_new TO people",
        "CREATE TABLE _next (@); RENAME TABLE people TO _old; RENAME TABLE _next TO people",
    ] {
        for sections in [PHONE, wildcard] {
            let rehearsal = &mut start(sections);
            assert_eq!(
                held(rehearsal.run(&statements.replace('@', RENAMED))),
                "people",
                "{statements}"
            );
            assert_eq!(held(rehearsal.restart(sections)), "people", "{statements}");
            let corrected = format!("{sections}, {{'match': 'd.people', 'mask_columns': 'tel'}}");
            assert_eq!(held(rehearsal.restart(&corrected)), "", "{statements}");
        }
    }
    let rehearsal =
        &mut start("{'match': 'd.people', 'mask_columns': 'phone', 'yet_to_come': true}");
    assert_eq!(
        held(rehearsal.run(&format!(
            "DROP TABLE people; CREATE TABLE people ({RENAMED})"
        ))),
        ""
    );
}

#[test]
fn masks_follow_cut_overs_in_two_statements_and_through_other_databases() {
    let renamed = "ALTER TABLE people RENAME COLUMN phone TO tel";
    let rehearsal = &mut start(PHONE);
    rehearsal.run(renamed).run(&format!(
        "CREATE TABLE _next ({RENAMED}); RENAME TABLE people TO _old"
    ));
    assert_eq!(
        held(rehearsal.restart(PHONE).run("RENAME TABLE _next TO people")),
        ""
    );
    assert_eq!(masked(rehearsal, "people"), ["tel"]);

    let rehearsal = &mut start(PHONE);
    rehearsal.run("RENAME TABLE people TO x.a").restart(PHONE);
    rehearsal.run("RENAME TABLE x.a TO x.b; ALTER TABLE x.b RENAME COLUMN phone TO tel; RENAME TABLE x.b TO staff");
    assert_eq!(held(rehearsal.read("staff", RENAMED)), "");
    assert_eq!(masked(rehearsal, "staff"), ["tel"]);

    let rehearsal = &mut start(PHONE);
    rehearsal
        .run(renamed)
        .run("RENAME TABLE people TO x.old, x.untracked TO people");
    assert_eq!(held(rehearsal.read("people", RENAMED)), "");
    assert_eq!(masked(rehearsal, "people"), ["tel"]);
}

#[test]
fn after_a_gap_the_tables_that_may_be_a_masked_one_are_held_back() {
    let (shops, orders) = (("shops", SHOPS), ("orders", ORDERS));
    for (tables, wanted) in [
        (
            &[("people", PEOPLE), shops, orders, ("fresh", SHOPS)][..],
            "",
        ),
        (&[shops, orders], ""),
        (&[("staff", PEOPLE), shops, orders], "staff"),
        (&[shops, orders, ("staff", RENAMED)], "staff"),
        (&[shops, ("orders", RENAMED)], "orders"),
        (
            &[
                shops,
                ("orders", "id INT PRIMARY KEY, total INT, note TEXT"),
            ],
            "",
        ),
        (&[("people", ORDERS), shops, ("orders", PEOPLE)], "orders"),
        (
            &[("people_2026", PEOPLE), ("people", PEOPLE), shops, orders],
            "people_2026",
        ),
        (&[("people", PEOPLE), ("staff", PEOPLE), shops, orders], ""),
    ] {
        let rehearsal = &mut start(PHONE);
        assert_eq!(held(rehearsal.gap(tables)), wanted, "{tables:?}");
        assert_eq!(
            held(rehearsal.restart(PHONE).gap(tables)),
            wanted,
            "{tables:?}"
        );
        let reviewed = format!("{PHONE}, {{'match': 'd.*', 'masks_reviewed': true}}");
        assert_eq!(held(rehearsal.restart(&reviewed)), "", "{tables:?}");
    }
}

#[test]
fn a_missing_table_is_looked_for_until_the_settings_name_it() {
    let rehearsal = &mut start(PHONE);
    rehearsal
        .gap(&[("_hidden", PEOPLE), ("orders", ORDERS)])
        .restart(PHONE);
    rehearsal.run(&format!(
        "CREATE TABLE fresh ({RENAMED}); RENAME TABLE _hidden TO staff, x.unknown TO crew"
    ));
    assert_eq!(held(rehearsal.read("crew", RENAMED)), "crew staff");
    assert_eq!(
        held(rehearsal.restart("{'match': 'd.staff', 'mask_columns': 'phone'}")),
        ""
    );
    assert_eq!(masked(rehearsal, "staff"), ["phone"]);
}

#[test]
fn a_lookalike_is_held_back_only_if_the_missing_table_is_nowhere_else() {
    let twin = format!("CREATE TABLE twin ({PEOPLE})");
    assert_eq!(
        held(start(PHONE).run(&twin).gap(&[("twin", PEOPLE)])),
        "twin"
    );
    assert_eq!(
        held(
            start(PHONE)
                .run(&twin)
                .gap(&[("staff", PEOPLE), ("twin", PEOPLE)])
        ),
        "staff"
    );
}

#[test]
fn a_table_that_is_read_again_without_a_gap_is_not_taken_for_a_missing_one() {
    let twin = "{'match': 'd.twin', 'mask_columns': 'phone'}";
    let rehearsal = &mut start(&format!("{PHONE}, {twin}"));
    rehearsal.run(&format!("CREATE TABLE twin ({PEOPLE})"));
    let catalog = &mut rehearsal.catalog;
    catalog.invalidate_schema(&name("people"), Cause::Resync, "an operator asked for it");
    rehearsal.run("DROP TABLE people").restart(PHONE);
    assert_eq!(held(rehearsal.read("twin", PEOPLE)), "");
}

fn resync<'a>(rehearsal: &'a mut Rehearsal, table: &str) -> &'a mut Rehearsal {
    rehearsal
        .catalog
        .invalidate_schema(&name(table), Cause::Resync, "an operator asked for it");
    rehearsal
}

#[test]
fn a_table_that_is_copied_or_renamed_unread_keeps_the_masks() {
    let cut_over = "CREATE TABLE _@_new LIKE @; RENAME TABLE @ TO _@_old, _@_new TO @;
                    DROP TABLE _@_old; RENAME TABLE @ TO free";
    for statements in [
        cut_over,
        "CREATE TABLE free LIKE @; DROP TABLE @",
        "CREATE TABLE other.copy LIKE @; RENAME TABLE other.copy TO free; DROP TABLE @",
        "CREATE TABLE _first LIKE @; CREATE TABLE free LIKE _first; DROP TABLE _first; DROP TABLE @",
        &format!("{cut_over}; RENAME TABLE free TO away; RENAME TABLE away TO free"),
        "CREATE TABLE _@_new LIKE @; RENAME TABLE _@_new TO free; DROP TABLE @",
        "RENAME TABLE @ TO _gone; CREATE TABLE @ LIKE _gone; DROP TABLE _gone;
         RENAME TABLE @ TO free",
    ] {
        // The settings name `people`, while `staff` has its mask from an earlier rename.
        for (table, restarts) in [("people", false), ("people", true), ("staff", false)] {
            let rehearsal = &mut start(PHONE);
            if table == "staff" {
                rehearsal.run("RENAME TABLE people TO staff");
            }
            resync(rehearsal, table).run(&statements.replace('@', table));
            if restarts {
                rehearsal.restart(PHONE);
            }
            rehearsal.read("free", PEOPLE);
            assert_eq!(
                masked(rehearsal, "free"),
                ["phone"],
                "{table}: {statements}"
            );
            assert_eq!(held(rehearsal), "", "{table}: {statements}");
        }
        let rehearsal = &mut start(PHONE);
        resync(rehearsal, "people")
            .run(&statements.replace('@', "people"))
            .run("ALTER TABLE free RENAME COLUMN phone TO tel");
        assert_eq!(
            held(rehearsal.read("free", RENAMED)),
            "free",
            "{statements}"
        );
    }
}

#[test]
fn a_mask_finds_no_column_in_a_table_that_is_renamed_before_its_first_read() {
    for (columns, wanted) in [(PEOPLE, ""), (RENAMED, "free")] {
        let rehearsal = &mut Rehearsal::new(PHONE, &format!("CREATE TABLE orders ({ORDERS})"));
        let catalog = &mut rehearsal.catalog;
        catalog.invalidate_schema(&name("people"), Cause::Initial, "first start");
        rehearsal.run("RENAME TABLE people TO free");
        assert_eq!(held(rehearsal.read("free", columns)), wanted);
        assert_eq!(masked(rehearsal, "free").is_empty(), columns == RENAMED);
    }
}

#[test]
fn a_drop_that_a_resync_overtook_leaves_no_table_missing() {
    let rehearsal = &mut start(PHONE);
    rehearsal.run(&format!("CREATE TABLE twin ({PEOPLE})"));
    resync(rehearsal, "people").restart(PHONE);
    resync(rehearsal.run("DROP TABLE people"), "twin");
    rehearsal.run("CREATE TABLE copy LIKE twin");
    assert_eq!(
        held(rehearsal.read("twin", PEOPLE).read("copy", PEOPLE)),
        ""
    );
}

#[test]
fn a_drop_after_a_gap_may_be_of_another_table() {
    let rehearsal = &mut start(PHONE);
    resync(resync(rehearsal, "people"), "staff");
    super::guard::note_gap(&mut rehearsal.catalog);
    rehearsal.run("DROP TABLE people");
    assert_eq!(held(rehearsal.read("staff", PEOPLE)), "staff");
}

#[test]
fn a_resync_of_an_unknown_lookalike_holds_it_back_unless_its_create_follows() {
    let create = format!("CREATE TABLE twin ({PEOPLE})");
    for (statement, wanted) in [("DROP TABLE shops", "twin"), (&create, "")] {
        let rehearsal = &mut start(PHONE);
        resync(resync(rehearsal, "people"), "twin").run(statement);
        rehearsal.read("twin", PEOPLE).read("people", PEOPLE);
        assert_eq!(held(rehearsal), wanted, "{statement}");
    }
}

#[test]
fn a_table_that_the_server_does_not_list_is_missing_unless_the_stream_shows_where_it_went() {
    let unlisted = |statement: &str| {
        let mut rehearsal = start(PHONE);
        super::guard::doubt_unlisted(&mut rehearsal.catalog, &Default::default());
        resync(&mut rehearsal, "staff").run(statement);
        rehearsal
    };
    let renamed = unlisted("RENAME TABLE people TO crew");
    assert!(!renamed.entry("crew").need().unwrap().has(Cause::Unresolved));
    for (statement, wanted) in [
        ("DROP TABLE people", ""),
        ("RENAME TABLE shops TO people", "staff"),
    ] {
        assert_eq!(
            held(unlisted(statement).read("staff", PEOPLE)),
            wanted,
            "{statement}"
        );
    }
}

#[test]
fn a_rename_onto_a_masked_table_shows_that_it_has_left_unseen() {
    let mut rehearsal = start(PHONE);
    resync(rehearsal.run("RENAME TABLE shops TO people"), "staff").read("staff", PEOPLE);
    assert_eq!(held(&mut rehearsal), "staff");
}

#[test]
fn a_mask_stays_while_the_section_of_any_former_name_asks_for_it() {
    let both =
        format!("{PHONE}, {{'match': 'd.staff', 'mask_columns': 'phone', 'yet_to_come': true}}");
    let mut rehearsal = start(&both);
    rehearsal.run("RENAME TABLE people TO staff; RENAME TABLE staff TO others");
    rehearsal.restart(PHONE);
    assert!(!rehearsal.entry("others").is_unresolved());
    assert_eq!(masked(&rehearsal, "others"), ["phone"]);
}
