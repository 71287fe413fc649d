//! The conditions by which rows are looked up.

use crate::client::Doris;

#[tokio::test]
async fn texts_are_found_by_their_folded_form_or_as_not_ascii() {
    let mut doris = Doris::with_x("id INT NOT NULL, v VARCHAR(20)").await;
    let values = [
        r#""Jo  ""#,
        r#""Jo  ""#,
        r#"" jo""#,
        r#""ion""#,
        r#""é""#,
        r#""a\tb""#,
        r#""~""#,
        "null",
    ];
    let rows = values
        .iter()
        .zip(1..)
        .map(|(value, id)| format!(r#"{{"id":{id},"v":{value}}}"#));
    doris.ok("x", &[], Vec::from_iter(rows).join("\n")).await;

    let folded = "REPLACE(LOWER(RTRIM(v)), 'j', 'i')";
    for (condition, expected) in [
        (format!("{folded} IN ('io', 'x')"), &["Jo  "][..]),
        (format!("LEFT({folded}, 2) IN ('io')"), &["Jo  ", "ion"]),
        ("v REGEXP '[^ -~]'".into(), &["a\tb", "é"]),
    ] {
        let mut found = doris
            .query(&format!("SELECT DISTINCT v FROM x WHERE {condition}"))
            .await;
        found.sort();
        assert_eq!(found, expected, "{condition}");
    }
}

#[tokio::test]
async fn a_double_equals_only_the_text_of_all_its_digits() {
    let mut doris = Doris::with_x("id INT NOT NULL, d DOUBLE").await;
    doris
        .ok(
            "x",
            &[],
            "{\"id\":1,\"d\":0.3}\n{\"id\":2,\"d\":0.30000000000000004}",
        )
        .await;
    let found = doris
        .query("SELECT id FROM x WHERE d IN ('0.30000000000000004', '1e300')")
        .await;
    assert_eq!(found, ["2"]);
}
