use lockstep_config::{Policy, Zone};
use lockstep_table::TableName;
use lockstep_wire::{SchemaVersion, TableId};

use super::*;
use crate::lookup::queries;
use crate::model::layout::Layout;
use crate::model::selection::Selection;

fn subject(columns: &str, zone: &str) -> Subject {
    let name = TableName::new("d", "t");
    let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
    let definition = lockstep_ddl::definition(&create, &name, false).unwrap();
    let zone = Zone::try_from(zone.to_owned()).unwrap();
    let layout = Layout::of(&definition, &zone, &Policy::default(), None).unwrap();
    Subject {
        target: name.clone(),
        name,
        rows: Selection::below(Sequence(99)),
        columns: layout.stored_columns(&definition).unwrap(),
        key: (0..definition.key().len()).collect(),
        topic: String::new(),
        version: SchemaVersion(1),
        start: Vec::new(),
        base: SchemaVersion(1),
    }
}

fn search(purpose: Purpose, values: &str) -> Search {
    Search {
        purpose,
        values: values.replace('\'', "\""),
        below: Sequence(50),
    }
}

/// A stored row is its id and its values between bars. A record is its id, its key and its image,
/// which starts with `-` for a delete.
fn find(
    subject: &Subject,
    searches: &[Search],
    stored: &[(u64, &str)],
    records: &[(u64, &str, &str)],
) -> Result<Vec<String>, Finding> {
    let mut all = vec![Vec::new(); searches.len()];
    for mut sieve in Sieve::all(subject, searches, records.len(), 300)? {
        for (id, row) in stored {
            let printed: Vec<_> = row
                .split('|')
                .map(|it| (it != "NULL").then_some(it.as_bytes()))
                .collect();
            sieve.take_stored(&printed, Sequence(*id))?;
        }
        for (id, key, image) in records {
            let image = image.replace('\'', "\"");
            let row = Row {
                image: image.trim_start_matches('-').as_bytes(),
                deleted: image.starts_with('-'),
                is_insert: false,
                is_key_only: false,
                before: None,
                table: TableId(1),
                version: SchemaVersion(1),
                sequence: Sequence(*id),
                row_id: None,
            };
            sieve.take_record(key.replace('\'', "\"").as_bytes(), &row)?;
        }
        sieve.pour_into(&mut all)?;
    }
    let show = |rows: &Vec<FoundRow>| {
        let rows: Vec<_> = rows
            .iter()
            .map(|FoundRow(id, text)| format!("{}{text}", id.0))
            .collect();
        rows.join(" ").replace('"', "'")
    };
    Ok(all.iter().map(show).collect())
}

#[test]
fn children_are_found_in_any_spelling_and_as_the_latest_record_has_them() {
    let subject = subject("id INT PRIMARY KEY, code VARCHAR(9)", "UTC");
    let stored = [
        (1, "1|ABC"),
        (2, "2|àbc "),
        (3, "3|abd"),
        (4, "4|abc"),
        (5, "5|abc"),
        (6, "6|NULL"),
        (60, "7|abc"),
    ];
    let records = [
        (10, "{'id':4}", "-{'id':4,'code':null}"),
        (11, "{'id':5}", "{'id':5,'code':'x'}"),
        (12, "{'id':3}", "{'id':3,'code':'Abc'}"),
    ];
    let found = find(
        &subject,
        &[search(Purpose::Children, "{'code':'abc'}")],
        &stored,
        &records,
    );
    assert_eq!(found.unwrap(), ["12{'id':3} 2{'id':2} 1{'id':1}"]);
}

#[test]
fn the_newest_copies_that_no_record_has_deleted_are_found() {
    let subject = subject("a INT, b DECIMAL(5,2)", "UTC");
    let stored = [
        (5, "1|NULL"),
        (4, "1|NULL"),
        (3, "1|0.5"),
        (2, "1|NULL"),
        (1, "1|NULL"),
    ];
    let records = [
        (9, "{'_lockstep_seq':5}", "-{'a':1,'b':null}"),
        (10, "{'_lockstep_seq':10}", "{'a':1,'b':'0.50'}"),
    ];
    let searches = [
        search(Purpose::Copies { most: 2 }, "{'a':1,'b':null}"),
        search(Purpose::Copies { most: 9 }, "{'a':1,'b':'0.50'}"),
    ];
    assert_eq!(
        find(&subject, &searches, &stored, &records).unwrap(),
        ["4{} 2{}", "10{} 3{}"]
    );
}

#[test]
fn a_group_has_whole_images_and_only_its_own_spelling() {
    let subject = subject("code VARCHAR(9), at DATETIME(2), f FLOAT", "UTC");
    let stored = [
        (1, "a|2020-01-01 00:00:00|0.10000000149011612"),
        (2, "A|NULL|NULL"),
        (3, "A|NULL|1"),
    ];
    let searches = [
        search(Purpose::Group, "{'code':'a'}"),
        search(Purpose::Children, "{'code':'a'}"),
    ];
    assert_eq!(
        find(&subject, &searches, &stored, &[]).unwrap(),
        [
            "1{'code':'a','at':'2020-01-01 00:00:00.00','f':0.1}",
            "3{'code':'A'} 1{'code':'a'}"
        ]
    );
}

#[test]
fn rows_that_doris_cannot_tell_apart_are_not_chosen_from() {
    let copies = |values| search(Purpose::Copies { most: 1 }, values);
    let in_berlin = subject("at TIMESTAMP NULL", "Europe/Berlin");
    let (repeated, row) = (
        [copies("{'at':'2024-10-27 00:30:00'}")],
        "2024-10-27 02:30:00",
    );
    assert_eq!(
        find(&in_berlin, &repeated, &[(1, row)], &[]).unwrap(),
        ["1{}"]
    );
    assert!(matches!(
        find(&in_berlin, &repeated, &[(1, row), (2, row)], &[]),
        Err(Finding::Unsure(_))
    ));
}

#[test]
fn a_group_takes_no_record_of_the_other_run_of_a_repeated_hour() {
    let in_berlin = subject("at TIMESTAMP NULL", "Europe/Berlin");
    let (first, second) = (
        "{'at':'2024-10-27 00:30:00'}",
        "{'at':'2024-10-27 01:30:00'}",
    );
    let group = [search(Purpose::Group, first)];
    let found = find(
        &in_berlin,
        &group,
        &[],
        &[(1, "a", first), (2, "b", second)],
    );
    assert_eq!(found.unwrap(), [format!("1{first}")]);
}

#[test]
fn doubles_that_doris_prints_alike_get_queries_of_their_own() {
    let searches = ["{'d':0.3}", "{'d':-0.30000000000000004}", "{'d':2.0}"]
        .map(|values| search(Purpose::Copies { most: 1 }, values));
    let subject = subject("d DOUBLE", "UTC");
    let mut conditions = Vec::new();
    for sieve in Sieve::all(&subject, &searches, 0, 0).unwrap() {
        let query = queries::rows(&subject, &[0], sieve.wanted_texts()).unwrap();
        conditions.push(query.split(['(', ')']).nth(3).unwrap().to_owned());
    }
    conditions.sort();
    assert_eq!(conditions, ["'0.3', '2.0'", "'0.30000000000000004'"]);
}

#[test]
fn more_rows_than_fit_a_reply_are_too_many() {
    let rows: Vec<_> = (1..20).map(|id| (id, format!("{id}|1"))).collect();
    let stored: Vec<_> = rows.iter().map(|(id, row)| (*id, row.as_str())).collect();
    let found = find(
        &subject("id INT PRIMARY KEY, p INT", "UTC"),
        &[search(Purpose::Children, "{'p':1}")],
        &stored,
        &[],
    );
    assert_eq!(found, Err(Finding::TooMany));
}

#[test]
fn values_stay_text_in_the_queries() {
    let subject = subject("`v` VARCHAR(9), n INT, f FLOAT", "UTC");
    let searches = [
        r#"{"v":"it's\\","n":null,"f":1.5}"#,
        r#"{"v":"Joué","n":2,"f":1.5}"#,
    ]
    .map(|values| Search {
        values: values.into(),
        ..search(Purpose::Children, "")
    });
    let sieve = Sieve::all(&subject, &searches, 0, 0).unwrap().remove(0);
    let rows = "FROM `d`.`t` WHERE `_lockstep_seq` >= 0 AND `_lockstep_seq` < 99";
    assert_eq!(
        queries::rows(&subject, &[1], sieve.wanted_texts()).unwrap(),
        format!(
            r"SELECT `n`, `_lockstep_seq` {rows} AND `v` IN ('Joué', 'it\'s\\') AND (`n` IN (2) OR `n` IS NULL) ORDER BY `_lockstep_seq` DESC"
        )
    );

    let folded = "RTRIM(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(LOWER(`v`), \
        'j', 'i'), 'y', 'i'), '~', 'i'), 'v', 'u'), 'w', 'u'), 'h', ''), '`', ' '))";
    assert_eq!(
        queries::spellings(&subject, &subject.columns[0], &sieve.loose[&0]),
        format!(
            r"SELECT DISTINCT `v` {rows} AND (`v` REGEXP '[^ -~]' OR LEFT({folded}, 3) IN ('iou') OR {folded} IN ('it\'s\\'))"
        )
    );
}

#[test]
fn a_query_keeps_within_the_values_that_doris_takes() {
    let searches: Vec<_> = (0..3000)
        .map(|n| {
            search(
                Purpose::Copies { most: 1 },
                &format!("{{'a':{n},'b':{n},'c':{n}}}"),
            )
        })
        .collect();
    let query = |columns| {
        let subject = subject(columns, "UTC");
        let sieve = Sieve::all(&subject, &searches, 0, 0).unwrap().remove(0);
        queries::rows(&subject, &[], sieve.wanted_texts())
    };
    let with_one_double = query("a INT, b INT, c DOUBLE").unwrap();
    assert!(
        with_one_double.contains("ABS(`c`) IN") && with_one_double.matches(" IN (").count() == 2
    );
    assert_eq!(query("a DOUBLE, b DOUBLE, c DOUBLE"), None);
}
