//! The stored records keep their bytes on their way through the working types.

use lockstep_table::TableDef;

use super::*;

const NAME: &str = r#"{"database":"d","table":"t"}"#;
const PUBLISHED: &str =
    r#"{"id":1,"version":3,"name":NAME,"topic":"b","topics":["a","b"],"last_snapshot":2}"#;
const TRAIL: &str = r#"{"held":"why","patterns":["d.*"],"matches":[["d.*","c"]],
    "suspicions":[{"of":OUTLINE,"is_successor":true}],"unvetted":["v"],"after_gap":true,"asked_for":false,"created_at":7}"#;
const OUTLINE: &str = r#"{"name":NAME,"plain":["id"],"masked":[]}"#;

fn written_again(value: &[u8]) -> String {
    let item = match decode::<Stored>(value).unwrap().item {
        Item::Head(head) => Item::Head(Head::from(head).into()),
        Item::Table(name, table) => Item::Table(name, (&Entry::from(table)).into()),
        Item::Former(name, former) => Item::Former(name, Former::from(former).into()),
        Item::Snapshot(table, progress) => Item::Snapshot(table, Progress::from(progress).into()),
        Item::Partition(partition, mark) => {
            Item::Partition(partition, PartitionMark::from(mark).into())
        }
        Item::Lookups(page, tasks) => {
            let tasks: Page = tasks.into_iter().map(Into::into).collect();
            Item::Lookups(page, tasks.into_iter().map(Into::into).collect())
        }
        item @ (Item::Database(..) | Item::StaleKeys(..) | Item::Topic(..)) => item,
    };
    String::from_utf8(encode(&Stored { item })).unwrap()
}

#[track_caller]
fn assert_kept(item: &str) {
    let definition = serde_json::to_string(&TableDef::default()).unwrap();
    let item = item
        .replace("PUBLISHED", PUBLISHED)
        .replace("TRAIL", TRAIL)
        .replace("OUTLINE", OUTLINE)
        .replace("NAME", NAME)
        .replace(char::is_whitespace, "")
        .replace("DEFINITION", &definition);
    let value = format!(r#"{{"format":1,"item":{item}}}"#);
    assert_eq!(written_again(value.as_bytes()), value);
}

#[test]
fn a_head_keeps_every_field() {
    assert_kept(
        r#"{"head":{"position":{"server_uuid":"a","file":"b.1","at":{"file_number":1,"offset":2},
        "gtids":"44fcc8f6-06c4-11f2-8732-02fc00000001:1-27","domain_gtids":"0-1-2",
        "partial":{"gtid":"g","events":3,"server_uuid":"b"},
        "landmark":{"file":"b.0","created":4,"event":{"offset":5,"seconds":6,"digest":7},
        "earlier":{"file":"a.9","created":3,"event":null}},
        "resumed_at":{"file_number":8,"offset":9}},
        "clock":10,"ddl_records":11,"next_request":12,"deferred_requests":[13],"listed_for":["d.*"],
        "prepared":{"x":[NAME]},
        "reliance":{"objects":[NAME],"databases":["d"],"may_be_any_database":true},
        "outer_merges":[[NAME,[NAME]]],
        "upstream":{"start":{"file_number":1,"offset":14},"passed":{"file_number":1,"offset":15},
        "all_read_at":{"file_number":1,"offset":16},"statement":[{"file_number":1,"offset":17},[18]]},
        "default_zone":"3600"}}"#,
    );
    assert_kept(
        r#"{"head":{"position":{"server_uuid":"a","file":"b.1","at":{"file_number":1,"offset":2},
        "gtids":null,"domain_gtids":null,"partial":null},"clock":10,"ddl_records":11,
        "next_request":12,"deferred_requests":null,"listed_for":[],"prepared":{},"upstream":null}}"#,
    );
}

#[test]
fn a_table_keeps_every_field() {
    assert_kept(
        r#"{"table":[NAME,{"definition":DEFINITION,"unresolved":true,"suspended":true,
        "announced":DEFINITION,"published":PUBLISHED,
        "need":{"cause":"added","also":["resync"],"reason":"r","statement":"s"},"awaits_scan":true,
        "source_bytes":4,"need_since":5,"open_since":6,"old_values":"left_out","trail":TRAIL}]}"#,
    );
}

#[test]
fn a_table_keeps_every_combination_of_its_flags() {
    for (published, old_values) in [
        ("null", "unneeded"),
        ("PUBLISHED", "unneeded"),
        ("PUBLISHED", "needed"),
    ] {
        for (unresolved, suspended) in [(false, false), (false, true), (true, false), (true, true)]
        {
            for (awaits_scan, open_since) in [(false, "null"), (false, "6"), (true, "6")] {
                assert_kept(&format!(
                    r#"{{"table":[NAME,{{"definition":DEFINITION,"unresolved":{unresolved},
                    "suspended":{suspended},"published":{published},"need":null,
                    "awaits_scan":{awaits_scan},"source_bytes":4,"need_since":null,
                    "open_since":{open_since},"old_values":"{old_values}"}}]}}"#
                ));
            }
        }
    }
}

#[test]
fn the_other_records_keep_every_field() {
    assert_kept(
        r#"{"former":[NAME,{"outline":OUTLINE,"trail":TRAIL,"is_missing":true,"number":2}]}"#,
    );
    assert_kept(r#"{"snapshot":[1,{"ranges":[{"after":["2"],"up_to":["3"]}],"ordering":"o"}]}"#);
    assert_kept(
        r#"{"partition":[["t",1],{"next":2,"last":[{"file_number":3,"offset":4},5],"newest_ms":6}]}"#,
    );
}

#[test]
fn a_page_of_lookups_keeps_every_field() {
    let changes = [
        r#"{"change":["b",null,null]}"#,
        r#"{"change":[null,"a",[1,2,"g","f",3,4]]}"#,
    ];
    let others =
        ["children", "suspect", "arrival", "clear"].map(|kind| format!(r#"{{"{kind}":"v"}}"#));
    for work in others.iter().map(String::as_str).chain(changes) {
        assert_kept(&format!(
            r#"{{"lookups":[7,[{{"table":1,"id":2,"since":3,"depth":4,"below":5,"work":{work}}}]]}}"#
        ));
    }
}

#[test]
fn the_working_types_lose_nothing_of_the_released_records() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../tests/fixtures/format-1/checkpoint.jsonl"
    );
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let value = &serde_json::from_str::<serde_json::Value>(line).unwrap()["value"];
        if !value.is_null() {
            let value = value.to_string().into_bytes();
            let stored = encode(&decode::<Stored>(&value).unwrap());
            assert_eq!(written_again(&value), String::from_utf8(stored).unwrap());
        }
    }
}
