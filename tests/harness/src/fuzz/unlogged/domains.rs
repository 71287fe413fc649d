//! The types of the columns, each with so few values that statements keep meeting the same rows.

#[derive(Clone, Copy)]
pub struct Domain {
    pub sql: &'static str,
    /// As SQL. In a key's domain, no two are equal under its collation.
    pub values: &'static [&'static str],
    /// Other ways to write the value `$`. The collation decides which of them are the same key.
    pub spellings: &'static [&'static str],
}

const fn plain(sql: &'static str, values: &'static [&'static str]) -> Domain {
    Domain {
        sql,
        values,
        spellings: &[],
    }
}

const fn text(sql: &'static str, values: &'static [&'static str]) -> Domain {
    Domain {
        sql,
        values,
        spellings: &["UPPER($)", "LOWER($)", "CONCAT(RTRIM($), ' ')"],
    }
}

const fn accented(sql: &'static str, values: &'static [&'static str]) -> Domain {
    Domain {
        sql,
        values,
        spellings: &[
            "UPPER($)",
            "CONCAT(RTRIM($), ' ')",
            "REPLACE($, 'e', 'é')",
            "REPLACE($, 'ü', 'u')",
            "REPLACE($, 'ü', 'ue')",
            "REPLACE($, 'ß', 'ss')",
            "REPLACE($, 'ß', 's')",
            "REPLACE($, 'ss', 'ß')",
        ],
    }
}

const LATIN: &[&str] = &["'cafe'", "'straße'", "'Müller'", "'mass'", "'o''e_%'", "''"];
const MIXED: &[&str] = &[
    "'cafe'",
    "'Maße'",
    "'Ёжик'",
    "'订单'",
    "'e\\\\😀'",
    "'über'",
];
const CYRILLIC: &[&str] = &["'ёж'", "'Москва'", "'чай'", "'abc'", "'Я'", "'юг'"];
const CHINESE: &[&str] = &["'订单'", "'客户a'", "'北京'", "'abc'", "'ａ型'", "'上海B'"];

pub const NUMBER: Domain = plain("INT", &["1", "2", "3", "4", "5", "6", "7", "8"]);
/// For the second column of a key.
pub const PART: Domain = plain("SMALLINT", &["0", "1", "2"]);

pub const TEXT_KEYS: [Domain; 12] = [
    accented("VARCHAR(20) COLLATE utf8mb4_0900_ai_ci", MIXED),
    accented("VARCHAR(20) COLLATE utf8mb4_0900_ai_ci", LATIN),
    accented("VARCHAR(20) COLLATE utf8mb4_0900_as_ci", MIXED),
    accented("VARCHAR(20) COLLATE utf8mb4_general_ci", MIXED),
    accented("VARCHAR(20) COLLATE utf8mb4_unicode_ci", LATIN),
    accented("CHAR(20) COLLATE utf8mb4_unicode_520_ci", MIXED),
    accented("VARCHAR(20) COLLATE latin1_swedish_ci", LATIN),
    accented("VARCHAR(20) COLLATE latin1_german2_ci", LATIN),
    text("VARCHAR(20) COLLATE utf8mb4_bin", MIXED),
    text("VARCHAR(20) COLLATE utf8mb4_general_ci", CYRILLIC),
    text("VARCHAR(20) COLLATE cp1251_general_ci", CYRILLIC),
    text("VARCHAR(20) COLLATE gbk_chinese_ci", CHINESE),
];

pub const OTHER_KEYS: [Domain; 4] = [
    plain(
        "BIGINT UNSIGNED",
        &[
            "0",
            "1",
            "2",
            "9007199254740992",
            "9007199254740993",
            "18446744073709551615",
        ],
    ),
    plain(
        "VARBINARY(4)",
        &["x'00'", "x'0000'", "x'61'", "x'41'", "x'ff27'", "x'5c'"],
    ),
    plain(
        "DECIMAL(6,2)",
        &["-1.5", "0", "0.01", "1.5", "10", "9999.99"],
    ),
    plain(
        "DATE",
        &[
            "'1000-01-01'",
            "'2024-02-29'",
            "'2024-03-01'",
            "'2025-01-01'",
            "'9999-12-31'",
        ],
    ),
];

/// Their values are close, so that a loose search for a row finds another.
pub const PAYLOADS: [Domain; 16] = [
    plain("DOUBLE", &["0.1", "0.10000000000000002", "1e300", "0"]),
    plain("FLOAT", &["0.1", "0.10000001", "16777216", "-3.4e38"]),
    plain(
        "DECIMAL(20,6)",
        &["0", "99999999999999.000001", "99999999999999.000002"],
    ),
    plain("DECIMAL(50,10)", &["-1", "1e30", "0.0000000001"]),
    plain(
        "TIMESTAMP(3)",
        &["'2024-03-31 01:30:00'", "'2024-03-31 01:30:00.001'"],
    ),
    plain(
        "DATETIME(6)",
        &["'1000-01-01 00:00:00'", "'9999-12-31 23:59:59.999999'"],
    ),
    plain("TIME(2)", &["'-838:59:59'", "'00:00:00.01'", "'00:00:00'"]),
    plain(
        "TEXT",
        &[
            "''",
            "'a'",
            "'A'",
            "'a '",
            "'NULL'",
            "'''\\\\\\n\"'",
            "REPEAT('я', 3000)",
        ],
    ),
    plain("VARCHAR(9) CHARSET latin1", &["'e'", "'é'", "'E'", "' '"]),
    plain("CHAR(4)", &["''", "'订单'", "'a'", "'%'"]),
    plain("BLOB", &["x''", "x'00'", "x'0000'", "x'ff27'"]),
    plain(
        "JSON",
        &[
            "'null'",
            "'1'",
            "'1.0'",
            "'\"1\"'",
            "'{\"b\": [0.1, \"é\"], \"a\": {}}'",
        ],
    ),
    plain(
        "BIGINT UNSIGNED",
        &["0", "18446744073709551614", "18446744073709551615"],
    ),
    plain("ENUM('', 'a', 'b')", &["''", "'a'", "'b'"]),
    plain("BIT(9)", &["0", "1", "511"]),
    plain("TINYINT(1)", &["0", "1", "2"]),
];
