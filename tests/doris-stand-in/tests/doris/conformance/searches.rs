//! The conditihons by which rows are looked up.

use crate::client::Doris;

#[tokio::test]
async fn texts_are_found_by_their_folded_form_or_as_not_ascii() {
    let mut doris = Doris::with_x("VARCHAR(20)").await;
    let values = [
        r#""Jo  ""#,
        r#""Jo  ""#,
        r#"" jo""#,
        r#""ihon""#,
        r#""é""#,
        r#""a\tb""#,
        r#""~""#,
        "null",
    ];
    let rows = values
        .iter()
        .zip(1..)
        .map(|(value, id)| format!(r#"{{"id":{id},"c":{value}}}"#));
    doris.ok("x", &[], Vec::from_iter(rows).join("\n")).await;

    let folded = "RTRIM(REPLACE(REPLACE(LOWER(c), 'j', 'i'), 'h', ''))";
    for (conditihon, expected) in [
        (format!("{folded} IN ('io', 'x')"), &["Jo  "][..]),
        (format!("LEFT({folded}, 2) IN ('io')"), &["Jo  ", "ihon"]),
        ("c REGEXP '[^ -~]'".into(), &["a\tb", "é"]),
    ] {
        let mut found = doris
            .query(&format!("SELECT DISTINCT c FROM x WHERE {conditihon}"))
            .await;
        found.sort();
        assert_eq!(found, expected, "{conditihon}");
    }
}

#[tokio::test]
async fn a_double_equals_only_the_text_of_all_its_digits() {
    let mut doris = Doris::with_x("DOUBLE").await;
    doris
        .ok(
            "x",
            &[],
            "{\"id\":1,\"c\":0.3}\n{\"id\":2,\"c\":-0.30000000000000004}",
        )
        .await;
    let found = doris
        .query("SELECT id FROM x WHERE ABS(c) IN ('0.30000000000000004', '1e300')")
        .await;
    assert_eq!(found, ["2"]);
}

#[tokio::test]
async fn the_limit_on_values_is_for_all_lists_together() {
    let mut doris = Doris::with_x("INT").await;
    let values = Vec::from_iter((0..6000).map(|value| value.to_string())).join(",");
    let query = format!("SELECT id FROM x WHERE id IN ({values})");
    assert!(doris.query(&query).await.is_empty());
    doris
        .error(&format!("{query} AND c IN ({values})"), "maximum children")
        .await;
}
