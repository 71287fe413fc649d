//! MySQL is the oracle for partitions: the rows that it removes must be those that the bounds name.

use lockstep_ddl::Change;

use crate::server::Server;

const NUMBERS: &str = "(NULL), (-5), (0), (9), (10), (19), (20), (99)";
const TIMES: &str = "(NULL), (0), ('1999-12-31 23:59:59'), ('2000-01-01'), ('2000-02-29 12:00:00'), \
    ('2000-03-01'), ('2001-01-01'), ('2030-01-01')";

/// Each has the columns, the rows, the scheme, and the values of the partitions `p0`, `p1` and `p2`.
const TABLES: &[(&str, &str, &str, [&str; 3])] = &[
    ("c INT", NUMBERS, "RANGE (c)", ["(0)", "(20)", "MAXVALUE"]),
    (
        "c INT",
        NUMBERS,
        "RANGE (`C`) SUBPARTITION BY HASH (c) SUBPARTITIONS 2",
        ["(-4)", "(10)", "(100)"],
    ),
    (
        "c INT",
        NUMBERS,
        "LIST (c)",
        ["(0, NULL)", "(-5, 9, 10)", "(19, 20, 99)"],
    ),
    (
        "`year` YEAR",
        "(NULL), (0), (1999), (2000)",
        "RANGE (year)",
        ["(1)", "(2000)", "(2001)"],
    ),
    (
        "c DATE",
        TIMES,
        "RANGE (YEAR(c))",
        ["(2000)", "(YEAR('2001-05-05'))", "(10000)"],
    ),
    (
        "c DATE",
        TIMES,
        "LIST (YEAR(c))",
        ["(1999, NULL, 2030)", "(2000)", "(2001)"],
    ),
    (
        "c DATETIME",
        TIMES,
        "RANGE (TO_DAYS(c))",
        ["(0)", "(TO_DAYS('2000-03-01'))", "MAXVALUE"],
    ),
    (
        "c DATETIME(3)",
        TIMES,
        "RANGE (TO_SECONDS(c))",
        [
            "(TO_SECONDS('2000-01-01'))",
            "(TO_SECONDS('2000-02-29 12:00:01'))",
            "MAXVALUE",
        ],
    ),
    (
        "c TIMESTAMP NULL",
        TIMES,
        "RANGE (UNIX_TIMESTAMP(c))",
        [
            "(UNIX_TIMESTAMP('2000-01-01 00:00:00'))",
            "(978307200)",
            "MAXVALUE",
        ],
    ),
    (
        "c TIMESTAMP(3) NULL",
        TIMES,
        "RANGE (FLOOR(UNIX_TIMESTAMP(c)))",
        ["(946684800)", "(978307200)", "MAXVALUE"],
    ),
    (
        "c DATE",
        TIMES,
        "RANGE COLUMNS (c)",
        ["('2000-01-01')", "('2000-03-01')", "(MAXVALUE)"],
    ),
    (
        "a INT, b DATETIME",
        "(NULL, NULL), (1, NULL), (1, '1999-01-01'), (1, '2000-01-01'), (2, NULL), (2, '2030-01-01'), (3, NULL)",
        "RANGE COLUMNS (a, b)",
        ["(1, '2000-01-01')", "(2, MAXVALUE)", "(MAXVALUE, MAXVALUE)"],
    ),
    (
        "a INT, b INT",
        "(1, 1), (1, 2), (2, NULL), (2, 1)",
        "LIST COLUMNS (a, b)",
        ["((1, 1), (2, NULL))", "((1, 2))", "((2, 1))"],
    ),
    (
        "c VARCHAR(5)",
        "(NULL), ('eu'), ('EU'), ('us'), ('x')",
        "LIST COLUMNS (c)",
        ["('Eu')", "('us', NULL)", "('x')"],
    ),
    (
        "c VARCHAR(5)",
        "('北京'), ('上海'), ('x')",
        "LIST COLUMNS (c)",
        ["('北京')", "('上海')", "('x')"],
    ),
];

/// The server compares the rows after each of these.
const REMOVALS: [&str; 6] = [
    "TRUNCATE PARTITION p0",
    "TRUNCATE PARTITION P1",
    "TRUNCATE PARTITION p2, p0",
    "TRUNCATE PARTITION ALL",
    "DROP PARTITION p1",
    "DROP PARTITION p2",
];

#[tokio::test]
async fn the_bounds_name_just_the_rows_that_a_partition_had() {
    let mut server = Server::start("ddl_partitions").await;
    server.prepare("SET time_zone = '+08:00'").await.unwrap();
    for (columns, rows, scheme, values) in TABLES {
        let words = if scheme.starts_with("LIST") {
            "IN"
        } else {
            "LESS THAN"
        };
        let partitions = (0..)
            .zip(values)
            .map(|(n, values)| format!("PARTITION p{n} VALUES {words} {values}"));
        let partitions = Vec::from_iter(partitions).join(", ");
        let create = format!(
            "CREATE TABLE t ({columns}) CHARSET utf8mb4 PARTITION BY {scheme} ({partitions})"
        );
        server.run(&create).await.expect(&create);
        for removal in REMOVALS {
            server
                .prepare(&format!("INSERT IGNORE INTO t VALUES {rows}"))
                .await
                .unwrap();
            let changes = server
                .run(&format!("ALTER TABLE t {removal}"))
                .await
                .unwrap();
            let is_told = matches!(changes[0], Change::PartitionRemoved { rows: Some(_), .. });
            assert!(is_told && !server.has_met_misfit, "{create}; {removal}");
        }
        server.run("DROP TABLE t").await.unwrap();
    }
    server.finish().await;
}

#[tokio::test]
async fn a_row_whose_partition_the_wire_does_not_tell_is_in_doubt() {
    let mut server = Server::start("ddl_partitions_in_doubt").await;
    for (column, value, scheme) in [
        (
            "DATE",
            "'2000-00-00'",
            "RANGE (YEAR(c)) (PARTITION p VALUES LESS THAN (2000), PARTITION q VALUES LESS THAN (2001))",
        ),
        (
            "DATE",
            "0",
            "LIST (YEAR(c)) (PARTITION p VALUES IN (NULL), PARTITION q VALUES IN (0))",
        ),
        (
            "CHAR(2)",
            "'é'",
            "LIST COLUMNS (c) (PARTITION p VALUES IN ('e'), PARTITION q VALUES IN ('x'))",
        ),
    ] {
        server
            .run(&format!("CREATE TABLE t (c {column}) CHARSET utf8mb4"))
            .await
            .unwrap();
        server
            .prepare(&format!("INSERT INTO t VALUES ({value})"))
            .await
            .unwrap();
        server
            .run(&format!("ALTER TABLE t PARTITION BY {scheme}"))
            .await
            .unwrap();
        server.run("ALTER TABLE t DROP PARTITION p").await.unwrap();
        assert!(server.has_met_misfit, "{scheme}");
        server.run("DROP TABLE t").await.unwrap();
    }
    server.finish().await;
}
