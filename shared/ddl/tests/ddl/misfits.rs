//! MySQL is the oracle for conversions: a value that is no misfit must come through unchanged.

use lockstep_ddl::Change;

use crate::server::Server;

/// Each has a type, a new type, the values that fit that, and those that a sink must doubt.
const CONVERSIONS: &[[&str; 4]] = &[
    ["INT", "TINYINT", "-128, 127", "-129; 128"],
    ["BIGINT UNSIGNED", "INT", "0, 2147483647", "2147483648"],
    ["INT", "SMALLINT UNSIGNED", "0, 65535", "-1; 65536"],
    ["INT", "DECIMAL(5,2)", "-999, 999", "-1000; 1000"],
    ["BIGINT", "FLOAT", "-16777216, 16777215", "16777217"],
    ["BIGINT", "DOUBLE", "9007199254740991", "9007199254740993"],
    ["INT", "VARCHAR(3)", "-99, 0, 999", "-100; 1000"],
    ["DECIMAL(6,3)", "DECIMAL(3,1)", "-99, 99.9", "0.05; 100"],
    ["DECIMAL(2,2)", "DECIMAL(3,2) UNSIGNED", "0, 0.99", "-0.01"],
    ["DECIMAL(6,2)", "TINYINT", "-128, 127", "0.5; 128"],
    [
        "VARCHAR(9)",
        "VARCHAR(2)",
        "'', 'é ', '😀😀'",
        "'ab '; 'abc'",
    ],
    ["VARCHAR(9)", "CHAR(9)", "'', ' a'", "'a '"],
    ["TEXT", "TINYTEXT", "REPEAT('😀', 63)", "REPEAT('x', 256)"],
    [
        "TEXT",
        "VARCHAR(3) CHARSET latin1",
        "'a\\\\~'",
        "'я'; 'abcd'",
    ],
    [
        "VARCHAR(12)",
        "INT",
        "'0', '999999999'",
        "'007'; '1 '; ''; '9999999999'",
    ],
    ["ENUM('a','bb')", "CHAR(1)", "'a'", "'bb'"],
    ["SET('a','b')", "TEXT", "'', 'a,b'", ""],
    [
        "VARBINARY(9)",
        "VARBINARY(3)",
        "x'', x'ff0020'",
        "x'ff002020'",
    ],
    [
        "DATETIME(6)",
        "DATETIME(1)",
        "'2024-02-29 23:59:59.9'",
        "'2024-02-29 23:59:59.95'",
    ],
    [
        "DATETIME(3)",
        "DATE",
        "'2024-02-29', '2020-00-00'",
        "'2024-02-29 00:00:00.001'",
    ],
    [
        "TIMESTAMP(3) NULL",
        "TIMESTAMP NULL",
        "'2024-02-29 01:02:03'",
        "'2024-02-29 01:02:03.001'",
    ],
    ["INT", "INT NOT NULL", "0", "NULL"],
];

/// Only a strict mode keeps an ENUM's labels apart.
const TO_ENUMS: &[[&str; 4]] = &[
    ["ENUM('a','b','2')", "ENUM('2','b','A')", "'b', '2'", "'a'"],
    ["VARCHAR(5)", "ENUM('b','1','中')", "'1', '中'", "'B'; 'b '"],
];

/// Whether the tracker doubts one of the values. The server checks all others.
async fn is_doubted(server: &mut Server, [old, new]: [&str; 2], values: &str) -> bool {
    server
        .run(&format!("CREATE TABLE t (c {old}) CHARSET utf8mb4"))
        .await
        .unwrap();
    let rows = format!(
        "INSERT INTO t VALUES ({})",
        values.replace(", '", "), ('").replace(", x'", "), (x'")
    );
    let rows = if values.contains('\'') {
        rows
    } else {
        rows.replace(", ", "), (")
    };
    server.prepare(&rows).await.unwrap();
    let changes = server
        .run(&format!("ALTER TABLE t MODIFY c {new}"))
        .await
        .unwrap();
    assert!(
        matches!(changes[..], [Change::Altered { rewrite: None, .. }]),
        "{old} to {new}: {changes:?}"
    );
    let is_doubted = server.has_met_misfit;
    server.run("DROP TABLE t").await.unwrap();
    is_doubted
}

#[tokio::test]
async fn just_the_values_that_a_new_type_can_change_are_in_doubt() {
    let mut server = Server::start("ddl_misfits").await;
    for (mode, conversions) in [("", CONVERSIONS), ("STRICT_TRANS_TABLES", TO_ENUMS)] {
        server
            .prepare(&format!("SET sql_mode = '{mode}'"))
            .await
            .unwrap();
        for &[old, new, fitting, doubted] in conversions {
            assert!(
                !is_doubted(&mut server, [old, new], fitting).await,
                "{fitting} to {new}"
            );
            for value in doubted.split("; ").filter(|it| !it.is_empty()) {
                assert!(
                    is_doubted(&mut server, [old, new], value).await,
                    "{value} to {new}"
                );
            }
        }
    }
    server.finish().await;
}
