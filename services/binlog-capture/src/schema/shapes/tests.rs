//! The expressions here have only numbers, because collations come from a server.

use lockstep_wire::Action;

use super::*;
use crate::rehearsal::Rehearsal;
use crate::transform::Transform;

const SETTINGS: &str =
    "{'match': 'd.t', 'where': 'tenant = 7', 'computed': {'total': 'qty * price'}}";
const COLUMNS: &str = "id INT PRIMARY KEY, tenant INT, qty INT, price INT, note INT";

fn started(settings: &str) -> Rehearsal {
    let mut rehearsal = Rehearsal::new(settings, &format!("CREATE TABLE t ({COLUMNS})"));
    assert!(rehearsal.entry("t").is_unresolved());
    rehearsal.read("t", COLUMNS).snapshot();
    rehearsal
}

/// What is published of the image, if anything.
fn published(rehearsal: &Rehearsal, table: &str, image: &str) -> Option<String> {
    let (catalog, entry) = (&rehearsal.catalog, rehearsal.entry(table));
    assert!(entry.streaming().is_some(), "{:?}", entry.refusal);
    let program = Program::new(&catalog.shapes, &entry.definition, &Default::default());
    let transform = Transform::of(&catalog.masks, &entry.definition, Some(program.unwrap()));
    let mut image = image.replace('\'', "\"").into_bytes();
    let is_kept = transform.apply(&mut image).unwrap();
    is_kept.then(|| String::from_utf8(image).unwrap().replace('"', ""))
}

fn refusal(rehearsal: &Rehearsal) -> &str {
    assert!(rehearsal.entry("t").streaming().is_none());
    assert!(rehearsal.catalog.awaiting_snapshot.is_empty());
    rehearsal.entry("t").refusal.as_deref().unwrap()
}

#[test]
fn a_row_is_filtered_then_computed_then_masked() {
    let rehearsal = started(
        "{'match': 'd.t', 'where': 'tenant = 7', 'exclude_columns': 'tenant', 'mask_columns': 'note',
          'computed': {'total': 'qty * price', 'QTY': '-qty'}}",
    );
    let row = |tenant| format!("{{'id':1,'tenant':{tenant},'qty':2,'price':3,'note':4}}");
    assert_eq!(
        published(&rehearsal, "t", &row("7")).unwrap(),
        "{id:1,qty:-2,price:3,note:***,total:6}"
    );
    assert_eq!(published(&rehearsal, "t", &row("8")), None);
    assert_eq!(published(&rehearsal, "t", &row("null")), None);

    let visible = rehearsal.entry("t").definition.visible();
    let names = Vec::from_iter(visible.columns.iter().map(|it| it.name.as_str()));
    assert_eq!(names, ["id", "qty", "price", "note", "total"]);
    assert_eq!(visible.visible(), visible);
}

#[test]
fn expressions_follow_renames_through_a_restart_and_a_read() {
    let mut rehearsal = started(SETTINGS);
    rehearsal
        .run("ALTER TABLE t RENAME COLUMN tenant TO note, RENAME COLUMN note TO tenant")
        .run("RENAME TABLE t TO u")
        .restart(SETTINGS);
    let row = "{'id':1,'note':7,'qty':2,'price':3,'tenant':0}";
    assert!(published(&rehearsal, "u", row).is_some());

    let columns = "id INT PRIMARY KEY, note INT, qty INT, price INT, tenant INT";
    rehearsal.gap(&[("u", columns)]);
    assert!(
        published(&rehearsal, "u", row)
            .unwrap()
            .ends_with("total:6}")
    );
}

#[test]
fn a_successor_has_the_renames_of_the_table_that_it_replaces() {
    let mut rehearsal = started(SETTINGS);
    let columns = "id INT PRIMARY KEY, shop INT, qty INT, price INT, tenant INT";
    rehearsal
        .run("ALTER TABLE t RENAME COLUMN tenant TO shop")
        .run(&format!("CREATE TABLE _t_new ({columns})"))
        .run("RENAME TABLE t TO _t_old, _t_new TO t")
        .read("t", columns)
        .snapshot();
    let row = "{'id':1,'shop':7,'qty':2,'price':3,'tenant':0}";
    assert!(published(&rehearsal, "t", row).is_some());
}

#[test]
fn only_an_alter_that_can_change_a_result_has_the_table_read_again() {
    for (clauses, is_read_again) in [
        ("ADD x INT FIRST, DROP note", false),
        ("CHANGE qty amount INT COMMENT 'pieces'", false),
        ("MODIFY note TINYINT", false),
        ("MODIFY qty BIGINT", true),
        ("MODIFY tenant INT NOT NULL", true),
        ("DROP price", true),
        ("ADD Total INT", true),
    ] {
        let mut rehearsal = started(SETTINGS);
        let changes = rehearsal.pending_changes(&format!("ALTER TABLE t {clauses}"));
        let entry = rehearsal.entry("t");
        assert_eq!(entry.is_unresolved(), is_read_again, "{clauses}");
        for change in changes {
            assert!(matches!(change.action, Action::Alter { .. }), "{clauses}");
            assert_eq!(change.definition.shape.added().count(), 1, "{clauses}");
        }
    }
}

#[test]
fn a_lost_column_holds_the_table_back_until_it_returns() {
    let mut rehearsal = started(SETTINGS);
    rehearsal
        .run("ALTER TABLE t DROP tenant")
        .read("t", "id INT PRIMARY KEY, qty INT, price INT");
    assert!(refusal(&rehearsal).contains(r#"table.where reads column "tenant", which"#));

    rehearsal
        .run("ALTER TABLE t ADD tenant INT")
        .read("t", "id INT PRIMARY KEY, qty INT, price INT, tenant INT")
        .snapshot();
    let row = "{'id':1,'qty':2,'price':3,'tenant':7}";
    assert!(published(&rehearsal, "t", row).is_some());
}

#[test]
fn a_computed_column_neither_reveals_a_mask_nor_replaces_the_key() {
    let mut rehearsal = started(SETTINGS);
    rehearsal.restart(&format!(
        "{SETTINGS}, {{'match': 'd.t', 'hash_columns': 'price'}}"
    ));
    assert!(refusal(&rehearsal).contains(r#"could reveal column "price""#));

    let mut rehearsal = started("{'match': 'd.t', 'computed': {'note': 'ABS(note)'}}");
    rehearsal.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (note)");
    rehearsal.read("t", "id INT, note INT PRIMARY KEY");
    assert!(refusal(&rehearsal).contains("would replace a column of the key"));
}

#[test]
fn a_change_of_the_settings_has_the_table_read_again() {
    for settings in [
        "",
        "{'match': 'd.t', 'where': 'tenant = 7'}",
        &SETTINGS.replace('7', "8"),
    ] {
        let mut rehearsal = started(SETTINGS);
        assert!(rehearsal.restart(settings).entry("t").is_unresolved());
        rehearsal.read("t", COLUMNS).snapshot().restart(settings);
        assert!(rehearsal.entry("t").streaming().is_some(), "{settings}");
    }
}

#[test]
fn a_copy_has_only_the_expressions_of_its_own_name() {
    let mut rehearsal = started(&SETTINGS.replace("d.t", "d.t*"));
    rehearsal.run("CREATE TABLE t2 LIKE t; CREATE TABLE u LIKE t");
    for (table, count) in [("t2", 2), ("u", 0)] {
        let entry = rehearsal.entry(table);
        assert!(entry.streaming().is_some());
        assert_eq!(entry.definition.shape.expressions.len(), count);
    }
}

#[test]
fn a_mistake_names_its_setting() {
    let section = serde_json::from_str(r#"{"match": "d.t", "computed": {"n": "1 +"}}"#).unwrap();
    let error = Shapes::of(&[section], "UTC".into()).err().unwrap();
    assert!(
        error.starts_with(r#"[[table]] number 1: computed "n": "#),
        "{error}"
    );
}

fn filter_of(rehearsal: &Rehearsal, table: &str) -> Option<u64> {
    let filter = rehearsal.entry(table).definition.shape.filter();
    filter.map(|it| it.digest)
}

#[test]
fn no_chain_of_renames_and_copies_loses_the_filter() {
    let rotate = |old| format!("CREATE TABLE next LIKE t; RENAME TABLE t TO {old}, next TO t");
    let rotations = ["a", "b", "u"].map(rotate).join(";");
    for statements in [
        "RENAME TABLE t TO u; CREATE TABLE _u_gho LIKE u; RENAME TABLE u TO _u_del, _u_gho TO u",
        "RENAME TABLE t TO u; CREATE TABLE next LIKE u; RENAME TABLE u TO old, next TO u",
        "RENAME TABLE t TO v; CREATE TABLE _v_new LIKE v; RENAME TABLE _v_new TO u",
        "RENAME TABLE t TO archive.t; RENAME TABLE archive.t TO u",
        "DROP TABLE t; RENAME TABLE t TO u",
        &rotations,
    ] {
        let mut rehearsal = started(SETTINGS);
        rehearsal.run(statements).restart(SETTINGS);
        rehearsal.read("u", COLUMNS).snapshot();
        let row = "{'id':1,'tenant':8,'qty':2,'price':3,'note':4}";
        assert_eq!(published(&rehearsal, "u", row), None, "{statements}");
    }
}

#[test]
fn only_a_section_for_the_new_name_alone_overrides_a_filter() {
    let settings = format!(
        "{{'match': 'd.v', 'where': 'TRUE'}}, {{'match': 'd./[tu]/', 'where': 'qty > 0'}}, {SETTINGS}"
    );
    let mut rehearsal = started(&settings);
    rehearsal.run("RENAME TABLE t TO u");
    assert_eq!(filter_of(&rehearsal, "u"), Some(short_hash("tenant = 7")));
    rehearsal.run("RENAME TABLE u TO v");
    assert_eq!(filter_of(&rehearsal, "v"), Some(short_hash("TRUE")));
}

#[test]
fn a_column_is_followed_before_its_new_table_has_been_read() {
    let statements = format!(
        "CREATE TABLE t ({COLUMNS}); ALTER TABLE t DROP note;
         ALTER TABLE t RENAME COLUMN tenant TO shop; ALTER TABLE t ADD tenant INT"
    );
    let mut rehearsal = Rehearsal::new(SETTINGS, &statements);
    let columns = "id INT PRIMARY KEY, shop INT, qty INT, price INT, tenant INT";
    rehearsal.read("t", columns).snapshot();
    let row = "{'id':1,'shop':7,'qty':2,'price':3,'tenant':0}";
    assert!(published(&rehearsal, "t", row).is_some());
}
