//! SIGKILL at each failpoint.

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use lockstep_harness::Role::{self, Applier, Capture, Writer};
use lockstep_harness::{Pipeline, Stack};

use crate::support::reader::fill;

/// Statements, and the places that they lead past, each with the passage that is fatal.
type Case = (Role, &'static str, &'static [(&'static str, u8)]);

/// `log` has no key, so a row that is published twice shows twice.
const TABLES: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(4)); CREATE TABLE log (v INT)";

const CAPTURE: &[Case] = &[
    (
        Capture,
        "ALTER TABLE t ADD r CHAR(36) DEFAULT 'x'; ALTER TABLE t ADD g INT AS (id)",
        &[("inside-snapshot", 2)],
    ),
    // Between a snapshot's last rows and its end.
    (
        Capture,
        "CREATE TABLE u (id INT PRIMARY KEY) SELECT 1 id; ALTER TABLE u ADD g INT AS (id)",
        &[("snapshot-read", 1)],
    ),
    // After a pause, a commit is due with the first rows.
    (
        Capture,
        "DO SLEEP(1); INSERT INTO log SELECT x.id FROM t x, t y WHERE y.id <= 40",
        &[("inside-transaction", 1)],
    ),
    (
        Capture,
        "TRUNCATE log; INSERT INTO log VALUES (1)",
        &[("before-commit", 2), ("after-commit", 2)],
    ),
];
const APPLIER: &[Case] = &[
    (
        Applier,
        "ALTER TABLE t DROP a, ADD a INT DEFAULT 7, CHANGE b c VARCHAR(9) FIRST; UPDATE t SET a = 8 WHERE id = 1",
        &[
            ("after-step-DropColumn", 1),
            ("after-step-RenameColumn", 1),
            ("after-step-Modify", 1),
            ("before-step-AddColumn", 1),
        ],
    ),
    (
        Applier,
        "ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT",
        &[
            ("after-step-Create(", 1),
            ("before-step-Replace", 1),
            ("after-step-Replace", 1),
        ],
    ),
];
const HANDOVERS: &[Case] = &[
    (
        Applier,
        "RENAME TABLE t TO x, log TO t, x TO log",
        &[("before-step-Swap", 1), ("after-step-Swap", 1)],
    ),
    (
        Applier,
        "SET binlog_format = STATEMENT; DELETE FROM log WHERE id > 100",
        &[("before-step-Sweep", 1), ("after-step-Sweep", 1)],
    ),
];
const WRITER: &[Case] = &[(
    Writer,
    "UPDATE t SET a = 1; TRUNCATE log; INSERT INTO log VALUES (2)",
    &[("before-load", 1), ("after-load", 1)],
)];
const KEPT: &[Case] = &[(
    Applier,
    "TRUNCATE t; ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT",
    &[("before-step-Copy", 1), ("after-step-Copy", 1)],
)];

async fn crash(stack: &Stack, database: &str, overlay: &str, cases: &[Case]) -> Result<Pipeline> {
    let run = async |sql: &str| {
        stack
            .mysql
            .sql
            .execute(&format!("USE {database}; {sql}"))
            .await
    };
    stack
        .mysql
        .sql
        .execute(&format!("CREATE DATABASE {database}"))
        .await?;
    run(&format!(
        "{TABLES}; {}; INSERT INTO log VALUES (0)",
        fill("t", 200)
    ))
    .await?;
    // A snapshot must last for several commits.
    let mut pipeline = stack
        .pipeline(database)
        .toml("snapshot = { chunk_rows = 20, max_rows_per_second = 200 }")
        .toml(overlay)
        .start(&Role::SEPARATE)?;
    for &(role, statements, places) in cases {
        pipeline.wait_until_equal().await?;
        for (index, (place, nth)) in places.iter().enumerate() {
            pipeline
                .service(role)
                .restart_armed(&format!("{place}:{nth}:kill"))
                .await?;
            if *place == "inside-transaction" {
                pipeline.wait_until_ready(role).await?;
            }
            if index == 0 {
                run(statements).await?;
            }
            // An idle capture commits only when the binlog moves.
            stack.mysql.sql.execute("FLUSH PRIVILEGES").await?;
            let service = pipeline.service(role);
            let status = service
                .wait_for_exit()
                .await
                .with_context(|| format!("{place}:\n{}", service.log()))?;
            ensure!(
                status.code().is_none() && service.fired(place) == 1,
                "{place}: {status}\n{}",
                service.log()
            );
        }
        pipeline.service(role).start()?;
    }
    pipeline.wait_until_applied().await?;
    Ok(pipeline)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_failpoint_fires_and_both_sides_end_equal() -> Result<()> {
    let stack = Stack::start("crashes").await?;
    let groups = [
        ("capture", CAPTURE),
        ("applier", APPLIER),
        ("handovers", HANDOVERS),
        ("writer", WRITER),
    ];
    let mirrored = groups.map(async |(database, cases)| {
        crash(&stack, database, "", cases)
            .await?
            .wait_until_equal()
            .await
    });
    let kept = async {
        let mut pipeline = crash(
            &stack,
            "kept",
            "[[table]]\nmatch = 'kept.t'\nkeep_on = ['truncate']",
            KEPT,
        )
        .await?;
        pipeline
            .wait_for_doris("SELECT COUNT(*) FROM kept.t", "200")
            .await
    };
    tokio::try_join!(try_join_all(mirrored), kept)?;
    stack.finish()
}
