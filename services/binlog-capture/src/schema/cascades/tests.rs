use super::*;
use crate::rehearsal::{Rehearsal, name};

const SHOP: &str = "CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, day DATE UNIQUE);
    CREATE TABLE m (id INT PRIMARY KEY, p INT, tag INT UNIQUE, UNIQUE (p, id), FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)";

/// The tables that the event in `p` reaches, with a `!` behind each that needs a snapshot.
fn reached(sections: &str, more: &str, event: Event) -> String {
    let rehearsal = Rehearsal::new(sections, &format!("{SHOP}; {more}"));
    let mut tables = BTreeSet::new();
    for cascade in Cascade::all(&rehearsal.catalog, &name("p"), event) {
        for name in &cascade.reached {
            let mark = if cascade.snapshots.contains_key(name) {
                "!"
            } else {
                ""
            };
            tables.insert(format!("{}{mark}", name.table));
        }
    }
    Vec::from_iter(tables).join(" ")
}

fn child(name: &str, key: &str, reference: &str) -> String {
    format!("CREATE TABLE {name} (id INT {key}, a INT, b INT, FOREIGN KEY {reference})")
}

#[test]
fn a_chain_is_followed_by_keys_and_only_as_far_as_the_event_goes() {
    for (key, reference, on_delete, on_update) in [
        (
            "PRIMARY KEY",
            "(a) REFERENCES m (id) ON DELETE CASCADE ON UPDATE CASCADE",
            "g m",
            "m",
        ),
        ("", "(a) REFERENCES m (id) ON DELETE CASCADE", "g m", "m"),
        ("", "(a) REFERENCES m (id) ON DELETE SET NULL", "g! m", "m"),
        (
            "PRIMARY KEY",
            "(a) REFERENCES m (tag) ON DELETE CASCADE",
            "g! m",
            "m",
        ),
        (
            "PRIMARY KEY",
            "(a) REFERENCES m (tag) ON UPDATE CASCADE",
            "m",
            "m",
        ),
        (
            "PRIMARY KEY",
            "(a, b) REFERENCES m (p, id) ON DELETE CASCADE ON UPDATE CASCADE",
            "g m",
            "g! m",
        ),
    ] {
        let more = child("g", key, reference);
        assert_eq!(reached("", &more, Event::Delete), on_delete, "{more}");
        assert_eq!(reached("", &more, Event::Update), on_update, "{more}");
    }
}

#[test]
fn an_excluded_or_masked_table_costs_snapshots_from_there_on() {
    let excluded = child(
        "_x",
        "PRIMARY KEY",
        "(a) REFERENCES p (id) ON DELETE CASCADE",
    );
    let below = child(
        "g",
        "PRIMARY KEY",
        "(a) REFERENCES _x (id) ON DELETE CASCADE",
    );
    assert_eq!(reached("", &excluded, Event::Delete), "m");
    assert_eq!(
        reached("", &format!("{excluded}; {below}"), Event::Delete),
        "g! m"
    );

    let below = child(
        "g",
        "PRIMARY KEY",
        "(a) REFERENCES m (id) ON DELETE CASCADE",
    );
    assert_eq!(
        reached(
            "{'match': 'd.m', 'hash_columns': ['p']}",
            &below,
            Event::Delete
        ),
        "g! m!"
    );
}

#[test]
fn a_table_that_refers_to_itself_is_followed() {
    let more = "ALTER TABLE m ADD FOREIGN KEY (tag) REFERENCES m (id) ON DELETE CASCADE";
    assert_eq!(reached("", more, Event::Delete), "m");
}

#[test]
fn a_moved_row_that_another_foreign_key_can_change_costs_a_snapshot() {
    let reached_with = |key: &str| {
        let more = format!(
            "ALTER TABLE p ADD zone INT, ADD UNIQUE (id, zone); CREATE TABLE zones (id INT PRIMARY KEY);
            CREATE TABLE c (p INT, zone INT, PRIMARY KEY ({key}),
                FOREIGN KEY (p, zone) REFERENCES p (id, zone) ON UPDATE CASCADE,
                FOREIGN KEY (zone) REFERENCES zones (id) ON UPDATE CASCADE)"
        );
        reached("", &more, Event::Update)
    };
    assert_eq!(reached_with("p"), "c! m");
    assert_eq!(reached_with("p, zone"), "c m");
}

#[test]
fn a_cascade_that_can_break_a_chosen_key_unseen_costs_a_snapshot() {
    let by_two = "(a, b) REFERENCES p (id, zone) ON DELETE CASCADE ON UPDATE CASCADE";
    let sets_null = "(a) REFERENCES p (id) ON DELETE SET NULL";
    for (key, reference, on_delete, on_update) in [
        ("'a', 'b'", by_two, "c m", "c m"),
        ("'a'", by_two, "c m", "c! m"),
        ("'id', 'a'", sets_null, "c! m", "m"),
        ("'id'", sets_null, "c m", "m"),
    ] {
        let section = format!("{{'match': 'd.c', 'key': [{key}]}}");
        let more = format!(
            "ALTER TABLE p ADD zone INT, ADD UNIQUE (id, zone); {}",
            child("c", "", reference)
        );
        assert_eq!(reached(&section, &more, Event::Delete), on_delete, "{key}");
        assert_eq!(reached(&section, &more, Event::Update), on_update, "{key}");
    }
}

#[test]
fn a_row_whose_new_key_cannot_be_read_by_the_parents_values_costs_a_snapshot() {
    for (columns, parent_column, wanted) in [
        ("a VARCHAR(9) PRIMARY KEY", "code", "c m"),
        ("a CHAR(9) PRIMARY KEY", "code", "c! m"),
        ("id INT PRIMARY KEY, a CHAR(9)", "code", "c m"),
        (
            "a INT, b INT AS (a), k INT AS (b) NOT NULL UNIQUE",
            "id",
            "c! m",
        ),
    ] {
        let more = format!(
            "CREATE TABLE c ({columns}, FOREIGN KEY (a) REFERENCES p ({parent_column}) ON UPDATE CASCADE)"
        );
        assert_eq!(reached("", &more, Event::Update), wanted, "{columns}");
    }
}

#[test]
fn a_link_gives_the_values_under_the_childs_names() {
    let tables = "CREATE TABLE c (id INT PRIMARY KEY, of VARCHAR(20), d DATE,
        FOREIGN KEY (of) REFERENCES p (code) ON DELETE CASCADE, FOREIGN KEY (d) REFERENCES p (day) ON DELETE CASCADE)".replace("of", "owner");
    let rehearsal = Rehearsal::new("", &format!("{SHOP}; {tables}"));
    let cascades = Cascade::all(&rehearsal.catalog, &name("p"), Event::Delete);
    let read = |image: &str, is_whole| -> Vec<_> {
        let links = cascades.iter().flat_map(|cascade| &cascade.link);
        links
            .map(|link| link.referenced(image.as_bytes(), is_whole))
            .collect()
    };
    let values = |text: &str| Referenced::Values(text.into());
    let whole = r#"{"id":1,"code":"a","day":"2020-01-01"}"#;
    assert_eq!(
        read(whole, true),
        [
            values(r#"{"owner":"a"}"#),
            values(r#"{"d":"2020-01-01"}"#),
            values(r#"{"p":1}"#)
        ]
    );
    let nulls = r#"{"id":1,"code":null,"day":null}"#;
    assert_eq!(
        read(nulls, true),
        [Referenced::Null, Referenced::Unknown, values(r#"{"p":1}"#)]
    );
    assert_eq!(
        read(nulls, false),
        [
            Referenced::Unknown,
            Referenced::Unknown,
            values(r#"{"p":1}"#)
        ]
    );
}
