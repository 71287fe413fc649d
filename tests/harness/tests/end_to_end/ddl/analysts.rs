//! What analysts build on the Doris tables is kept, or parks its table until they have dealt with
//! it.

use anyhow::{Context, Result, ensure};
use lockstep_harness::{Doris, Pipeline, Role, Stack};

const COPY: &str = "ALTER TABLE $t MODIFY id BIGINT";
const REBUILD: &str = "ALTER TABLE $t MODIFY id BIGINT AUTO_INCREMENT";

async fn start(label: &str, tables: &[&str]) -> Result<(Stack, Pipeline)> {
    let stack = Stack::start(label).await?;
    stack.mysql.sql.execute("CREATE DATABASE shop").await?;
    for table in tables {
        let create = format!("CREATE TABLE shop.{table} (id INT PRIMARY KEY, v INT, other INT)");
        stack
            .mysql
            .sql
            .execute(&format!(
                "{create}; INSERT INTO shop.{table} VALUES (1, 1, 1), (2, 2, 2)"
            ))
            .await?;
    }
    let mut pipeline = stack.pipeline("shop").start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    Ok((stack, pipeline))
}

#[tokio::test(flavor = "multi_thread")]
async fn views_and_grants_outlive_a_copy_and_a_rebuild() -> Result<()> {
    let (stack, mut pipeline) = start("views", &["t"]).await?;
    let doris = &stack.doris.sql;
    for statement in [
        "CREATE DATABASE reports",
        "CREATE VIEW reports.plain AS SELECT id, v FROM shop.t",
        "CREATE MATERIALIZED VIEW reports.stored BUILD IMMEDIATE REFRESH COMPLETE ON MANUAL \
         DISTRIBUTED BY RANDOM BUCKETS 1 AS SELECT id, v FROM shop.t",
        "CREATE USER IF NOT EXISTS 'analyst'",
        "GRANT SELECT_PRIV ON shop.t TO 'analyst'",
        "GRANT SELECT_PRIV ON reports.plain TO 'analyst'",
    ] {
        doris.execute(statement).await?;
    }
    stack
        .mysql
        .sql
        .execute(
            "ALTER TABLE shop.t MODIFY id BIGINT; INSERT INTO shop.t VALUES (5000000000, 3, 3);
            ALTER TABLE shop.t ADD twice INT AS (2 * v)",
        )
        .await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(
        pipeline
            .metrics(Role::Run)
            .await?
            .sum("lockstep_applier_changes_total", &[("outcome", "rebuild")]),
        1
    );

    let analyst = Doris::at(&doris.address(), &stack.doris.http_address, "analyst", None)?.sql;
    for source in ["shop.t", "reports.plain"] {
        assert_eq!(
            analyst
                .query::<u64>(&format!("SELECT id FROM {source} ORDER BY id"))
                .await?,
            [1, 2, 5_000_000_000]
        );
    }
    assert_eq!(
        doris
            .one::<u64>("SELECT COUNT(*) FROM reports.stored")
            .await?,
        2
    );
    doris
        .execute("REFRESH MATERIALIZED VIEW reports.stored COMPLETE")
        .await?;
    assert_eq!(
        doris
            .one::<u64>("SELECT COUNT(*) FROM reports.stored")
            .await?,
        3
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_would_block_a_change_or_be_lost_parks_its_table() -> Result<()> {
    const VIEW: &str = "CREATE MATERIALIZED VIEW narrow AS SELECT id AS k, v AS w FROM shop.$t";
    const INDEX: &str = "CREATE INDEX by_v ON shop.$t (v) USING INVERTED";
    const PROPERTY: &str = "ALTER TABLE shop.$t SET ('disable_auto_compaction' = 'true')";
    const CUT_OVER: &str =
        "CREATE TABLE $t_new LIKE $t; INSERT INTO $t_new SELECT id, -v, 0 FROM $t;
        RENAME TABLE $t TO $t_old, $t_new TO $t";
    // The table, what is built on it, MySQL's statement, and how the fix in the log starts.
    let cases = [
        (
            "dropped_column",
            VIEW,
            "ALTER TABLE $t DROP v",
            "DROP MATERIALIZED VIEW `narrow`",
        ),
        (
            "renamed_column",
            VIEW,
            "ALTER TABLE $t RENAME COLUMN v TO x",
            "DROP MATERIALIZED VIEW `narrow`",
        ),
        (
            "widened_column",
            VIEW,
            "ALTER TABLE $t MODIFY v BIGINT",
            "DROP MATERIALIZED VIEW `narrow`",
        ),
        ("rebuilt", VIEW, REBUILD, "DROP MATERIALIZED VIEW `narrow`"),
        (
            "dropped",
            VIEW,
            "DROP TABLE $t",
            "DROP MATERIALIZED VIEW `narrow`",
        ),
        (
            "migrated",
            VIEW,
            CUT_OVER,
            "DROP MATERIALIZED VIEW `narrow`",
        ),
        ("copied", VIEW, COPY, "DROP MATERIALIZED VIEW `narrow`"),
        ("indexed_copy", INDEX, COPY, "DROP INDEX `by_v`"),
        ("indexed", INDEX, REBUILD, "DROP INDEX `by_v`"),
        (
            "tuned",
            PROPERTY,
            REBUILD,
            "ALTER TABLE `shop`.`lockstep_shadow",
        ),
    ];
    let harmless =
        "ALTER TABLE $t ADD c INT, DROP other; TRUNCATE $t; INSERT INTO $t (id, v) VALUES (7, 7);
        ALTER TABLE $t MODIFY id INT AUTO_INCREMENT";
    let others = [
        ("given_up", INDEX, REBUILD, ""),
        ("swapped", VIEW, CUT_OVER, ""),
        ("unhindered", VIEW, harmless, ""),
    ];
    let tables: Vec<_> = cases
        .iter()
        .map(|(table, ..)| *table)
        .chain(others.map(|(table, ..)| table))
        .collect();
    let (stack, mut pipeline) = start("parked-by-views", &tables).await?;
    let (mysql, doris) = (&stack.mysql.sql, &stack.doris.sql);
    for (table, built, statement, _) in cases.iter().chain(&others) {
        doris.execute(&built.replace("$t", table)).await?;
        mysql
            .execute(&format!("USE shop; {}", statement.replace("$t", table)))
            .await?;
    }

    pipeline.parked_timeout = pipeline.timeout;
    pipeline
        .wait_until(async |pipeline| {
            let parked = pipeline.parked().await;
            ensure!(parked.len() == cases.len() + 2, "parked so far: {parked:?}");
            let metrics = pipeline.metrics(Role::Run).await?;
            let labels = [("table", "shop.unhindered"), ("outcome", "refresh")];
            ensure!(
                metrics.sum("lockstep_applier_changes_total", &labels) == 1,
                "the other table is held up"
            );
            Ok(())
        })
        .await?;
    // Parking outlives the process.
    pipeline.service(Role::Run).terminate().await?;
    let log = pipeline.service(Role::Run).log();
    // What a crash just after the applier's own swap leaves. It must not swap again.
    doris
        .execute(
            "ALTER TABLE shop.swapped REPLACE WITH TABLE swapped_new PROPERTIES ('swap' = 'true')",
        )
        .await?;
    pipeline.service(Role::Run).start()?;
    for (table, built, _, fix) in cases {
        assert_eq!(
            doris
                .query::<u64>(&format!("SELECT v FROM shop.{table} ORDER BY id"))
                .await?,
            [1, 2],
            "{table}"
        );
        if built == VIEW {
            assert!(has_view(&stack, table).await?, "{table}");
        }
        let is_its_own = |line: &&str| {
            line.contains("table parked") && line.contains(&format!("`shop`.`{table}`"))
        };
        let line = log
            .lines()
            .find(is_its_own)
            .with_context(|| format!("{table} is not named in:\n{log}"))?;
        let start = line
            .find(fix)
            .with_context(|| format!("no fix in {line}"))?;
        let statement = line[start..]
            .split(". It then")
            .next()
            .and_then(|rest| rest.split(", or unset").next());
        doris.execute(statement.unwrap_or_default()).await?;
    }
    doris.execute("DROP TABLE shop.given_up").await?;
    mysql
        .execute("INSERT INTO shop.rebuilt VALUES (5000000000, 3, 3)")
        .await?;
    pipeline.wait_until_equal().await?;

    assert_eq!(pipeline.parked().await, [""; 0]);
    assert!(has_view(&stack, "unhindered").await?);
    let (_, definition): (String, String) = doris.one("SHOW CREATE TABLE shop.tuned").await?;
    assert!(
        definition.contains(r#""disable_auto_compaction" = "true""#),
        "{definition}"
    );
    stack.finish()
}

async fn has_view(stack: &Stack, table: &str) -> Result<bool> {
    let rows = stack
        .doris
        .sql
        .query::<mysql_async::Row>(&format!("DESC shop.{table} ALL"))
        .await?;
    Ok(rows.iter().any(|row| {
        row.get::<String, _>("IndexName")
            .is_some_and(|index| index == "narrow")
    }))
}
