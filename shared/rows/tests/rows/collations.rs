//! `lockstep_table::collation` against the weights of each of the server's collations.

use std::collections::HashMap;

use lockstep_table::Charset;
use lockstep_table::collation::{Outline, fold_ascii, is_covered, is_printable_ascii};
use mysql_async::prelude::Queryable;

use crate::server::connect;

/// The alphabets and the Chinese characters, and samples of the forms that stand for others.
fn characters() -> Vec<char> {
    let ranges = [
        '\0'..='\u{6ff}',
        '\u{900}'..='\u{97f}',
        '\u{e00}'..='\u{e5b}',
        '\u{3041}'..='\u{30ff}',
        '\u{1100}'..='\u{1112}',
        '\u{1e00}'..='\u{218f}',
        '\u{2f00}'..='\u{2f10}',
        '\u{3380}'..='\u{33df}',
        '\u{4e00}'..='\u{9fa5}',
        '\u{ac00}'..='\u{ac40}',
        '\u{fb00}'..='\u{fb4f}',
        '\u{ff01}'..='\u{ff5e}',
        '\u{1f600}'..='\u{1f602}',
    ];
    ranges.into_iter().flatten().collect()
}

/// Pairs of ASCII letters, which a language may take for one letter or for each other.
fn pairs() -> Vec<String> {
    let pair = |first| ('a'..='z').map(move |second| format!("{first}{second}"));
    ('a'..='z').flat_map(pair).collect()
}

#[tokio::test]
async fn strings_that_a_collation_takes_for_equal_may_be_equal() {
    let mut server = connect().await;
    let texts: Vec<_> = characters()
        .into_iter()
        .map(String::from)
        .chain(pairs())
        .chain([String::new()])
        .collect();
    let rows: Vec<_> = texts
        .iter()
        .map(|text| format!("({})", crate::model::text(text)))
        .collect();
    let fill = format!(
        "CREATE DATABASE IF NOT EXISTS collations; CREATE TEMPORARY TABLE collations.t (c VARCHAR(2) CHARSET utf8mb4 COLLATE utf8mb4_bin); \
         SET sql_mode = ''; INSERT INTO collations.t VALUES {}",
        rows.join(",")
    );
    server.query_drop(fill).await.unwrap();
    let listing = "SELECT collation_name, character_set_name FROM information_schema.collations \
        WHERE character_set_name NOT IN ('binary', 'ucs2', 'utf16', 'utf16le', 'utf32')";
    let collations: Vec<(String, String)> = server.query(listing).await.unwrap();
    assert!(collations.len() > 100);

    let mut faults = Vec::new();
    for (collation, charset) in collations {
        if !is_covered(&Charset(charset.clone())) {
            continue;
        }
        // Most languages leave the Chinese characters as they are, and to weigh them takes time.
        let is_tailored = charset.starts_with("utf8")
            && !["general", "unicode", "mb4_0900", "_zh_", "_ja_"]
                .iter()
                .any(|it| collation.contains(it));
        let skipped = if is_tailored {
            "AND c NOT BETWEEN '\u{4e60}' AND '\u{9fa5}'"
        } else {
            ""
        };
        // A last digit keeps padding from hiding a weight.
        let query = format!(
            "SELECT c, WEIGHT_STRING(CONVERT(CONCAT(c, '0') USING {charset}) COLLATE {collation}) FROM collations.t \
             WHERE CONVERT(CONVERT(c USING {charset}) USING utf8mb4) = c {skipped}"
        );
        let mut equal = HashMap::<Vec<u8>, Vec<String>>::new();
        for (text, weight) in server.query::<(String, Vec<u8>), _>(query).await.unwrap() {
            equal.entry(weight).or_default().push(text);
        }
        for texts in equal.values().filter(|texts| texts.len() > 1) {
            let outlines: Vec<_> = texts.iter().map(|text| (text, Outline::of(text))).collect();
            // Two characters that may stand for nothing always pass.
            let sure = outlines
                .iter()
                .filter(|(_, it)| !it.may_equal(&Outline::of("")));
            for (text, outline) in sure {
                for (other, its) in &outlines {
                    if !outline.may_equal(its) {
                        faults.push(format!("{collation} {text:?} {other:?}"));
                    }
                }
            }
            let mut plain = texts
                .iter()
                .filter(|text| text.chars().all(is_printable_ascii));
            if let Some(first) = plain.next() {
                let differing = plain.filter(|other| fold_ascii(other) != fold_ascii(first));
                faults.extend(
                    differing.map(|other| format!("{collation} {first:?} {other:?} in ASCII")),
                );
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
