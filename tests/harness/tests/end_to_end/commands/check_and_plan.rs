//! `init`, `check` and `plan`: all that comes before a start.

use anyhow::{Context, Result};
use lockstep_harness::{Invocation, Role, Stack};
use serde_json::{Value, json};

pub fn named<'a>(items: &'a Value, field: &str, name: &str) -> Result<&'a Value> {
    let found = items
        .as_array()
        .into_iter()
        .flatten()
        .find(|item| item[field] == name);
    found.with_context(|| format!("no {name} in {items:#}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn check_lists_every_fault_with_its_fix() -> Result<()> {
    let stack = Stack::start("check").await?;
    let mysql = &stack.mysql.sql;
    let setup = "CREATE DATABASE shop; USE shop; CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE log (v INT);
        CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
        CREATE TABLE tags (id INT, FOREIGN KEY (id) REFERENCES child (id) ON DELETE SET NULL);
        CREATE USER weak; GRANT SELECT ON shop.* TO weak; GRANT REPLICATION CLIENT ON *.* TO weak";
    mysql.execute(setup).await?;

    let file = stack.dir.path().join("new.toml").display().to_string();
    Invocation::new(&["init", "--config", &file])?
        .expect(0)
        .await?;
    let again = Invocation::new(&["init", "--config", &file])?
        .expect(2)
        .await?;
    assert!(again.log.contains("File exists"), "{again:?}");
    let name = stack.pipeline("shop").start(&[])?.name;
    let check = |overrides: &[(&str, &str)]| {
        let addresses = [
            ("NAME", name.as_str()),
            ("MYSQL__ADDRESS", &mysql.address()),
            ("MYSQL__USER", "root"),
            ("KAFKA__BROKERS", stack.kafka.brokers()),
            ("DORIS__QUERY_ADDRESS", &stack.doris.sql.address()),
            ("DORIS__HTTP_ADDRESS", &stack.doris.http_address),
            ("DORIS__USER", "root"),
        ];
        let set = |it: Invocation, (name, value): &(&str, &str)| {
            it.env(&format!("LOCKSTEP__{name}"), value)
        };
        anyhow::Ok(
            addresses
                .iter()
                .chain(overrides)
                .fold(Invocation::new(&["check", "--config", &file])?, set),
        )
    };

    let fit = check(&[])?.json(0).await?;
    let costly = named(&fit["mysql"], "setting", "shop.tags")?;
    assert!(
        costly["fix"]
            .as_str()
            .is_some_and(|fix| fix.contains("SET NULL")),
        "{costly}"
    );
    for cheap in ["shop.parent", "shop.child", "shop.log"] {
        assert!(named(&fit["mysql"], "setting", cheap).is_err(), "{cheap}");
    }
    assert_eq!(
        named(&fit["doris"], "setting", "Stream Load into shop")?["grade"],
        "ok"
    );
    assert_eq!(stack.kafka.topics_of(&name).await?, [""; 0]);

    mysql
        .execute("SET GLOBAL binlog_format = MIXED, GLOBAL binlog_expire_logs_seconds = 7200")
        .await?;
    let faults = [
        ("MYSQL__USER", "weak"),
        ("KAFKA__REPLICATION", "3"),
        ("DORIS__REPLICATION", "2"),
    ];
    let unfit = check(&faults)?.json(3).await?;
    for (server, setting, grade, found, fix) in [
        (
            "mysql",
            "binlog_format",
            "failure",
            "MIXED",
            "SET PERSIST binlog_format = 'ROW'",
        ),
        (
            "mysql",
            "binlog_expire_logs_seconds",
            "warning",
            "2 hours",
            "raise binlog_expire_logs_seconds",
        ),
        (
            "mysql",
            "REPLICATION SLAVE",
            "failure",
            "failed",
            "grant REPLICATION SLAVE",
        ),
        ("kafka", "kafka.replication", "failure", "3", "at most 1"),
        (
            "kafka",
            &format!("topic {name}.ddl"),
            "failure",
            "unusable",
            "refused to create",
        ),
        (
            "doris",
            "live backends",
            "failure",
            "1",
            "lower doris.replication",
        ),
    ] {
        let finding = named(&unfit[server], "setting", setting)?;
        assert!(
            finding["grade"] == grade && finding["found"] == found,
            "{finding}"
        );
        assert!(
            finding["fix"]
                .as_str()
                .is_some_and(|text| text.contains(fix)),
            "{finding}"
        );
    }

    // Amazon RDS has a procedure of this name and shape. With NULL it purges the binlog as soon as
    // it can.
    let rds = "CREATE PROCEDURE mysql.rds_show_configuration() SELECT 'binlog retention hours' name, NULL value, '' description";
    mysql
        .execute(&format!("SET GLOBAL binlog_format = ROW; {rds}"))
        .await?;
    let text = check(&[("DORIS__PASSWORD", "hunter2")])?
        .expect(3)
        .await?
        .out;
    assert!(
        text.contains("rds_set_configuration('binlog retention hours', 168)"),
        "{text}"
    );
    assert!(
        text.contains("check doris.user and doris.password") && !text.contains("hunter2"),
        "{text}"
    );
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn plan_tells_what_a_start_and_an_edited_config_would_do() -> Result<()> {
    let stack = Stack::start("plan").await?;
    let setup = "CREATE DATABASE d; USE d; CREATE TABLE plain (id INT PRIMARY KEY); CREATE TABLE leaving LIKE plain;
        CREATE TABLE timed (id INT PRIMARY KEY, at TIMESTAMP NULL); CREATE TABLE joining LIKE plain; INSERT INTO joining VALUES (1)";
    stack.mysql.sql.execute(setup).await?;
    let mut pipeline = stack
        .pipeline("d")
        .toml("mysql.exclude = 'd.joining'")
        .start(&[])?;
    let first = pipeline.invoke(&["plan"])?.json(0).await?;
    assert_eq!(
        named(
            &first["topics"],
            "name",
            &format!("{}.d.timed", pipeline.name)
        )?["action"],
        "create"
    );
    assert_eq!(
        first["acls"][1],
        json!({"resource": "group", "prefix": format!("{}.", pipeline.name), "operations": ["Read"]})
    );
    assert_eq!(stack.kafka.topics_of(&pipeline.name).await?, [""; 0]);
    assert!(
        !stack
            .doris
            .sql
            .query::<String>("SHOW DATABASES")
            .await?
            .contains(&"d".into())
    );

    pipeline.add(Role::Run)?.start()?;
    pipeline.command(&["wait"]).await?;
    let (log, statements) = (
        pipeline.service(Role::Run).log(),
        first["statements"].as_array().context("no statements")?,
    );
    assert!(
        statements.len() == 4 && statements.iter().all(|sql| log.contains(&sql.to_string())),
        "{statements:?}\n{log}"
    );

    let edited = |more: (&str, &str)| {
        let edits = [
            ("MYSQL__EXCLUDE", "d.leaving"),
            ("DORIS__TIME_ZONE", "+08:00"),
            ("KAFKA__RETENTION", "1h"),
            more,
        ];
        anyhow::Ok(
            edits
                .iter()
                .fold(pipeline.invoke(&["plan"])?, |it, (name, value)| {
                    it.env(&format!("LOCKSTEP__{name}"), value)
                }),
        )
    };
    let later = edited(("LOG__FORMAT", "text"))?.json(0).await?;
    for (table, action) in [
        ("d.plain", "keep"),
        ("d.timed", "rebuild"),
        ("d.leaving", "leave"),
        ("d.joining", "create"),
    ] {
        assert_eq!(
            named(&later["tables"], "name", table)?["action"],
            action,
            "{table}"
        );
    }
    let topic = named(
        &later["topics"],
        "name",
        &format!("{}.d.plain", pipeline.name),
    )?;
    assert_eq!(topic["detail"], "retention.ms from 604800000 to 3600000");
    for (edit, reason) in [
        (("DORIS__DATABASE", "other"), "set it back"),
        (("DORIS__SINK", "second"), "did not create"),
    ] {
        let text = edited(edit)?.expect(3).await?.out;
        assert!(text.contains(reason), "{text}");
    }

    // A table that joins the filter is read while the others stream.
    pipeline.service(Role::Run).terminate().await?;
    stack
        .mysql
        .sql
        .execute(&format!(
            "DELETE FROM d.joining; {}",
            crate::support::reader::fill("d.joining", 300)
        ))
        .await?;
    let slow = pipeline
        .service(Role::Run)
        .env("LOCKSTEP__SNAPSHOT__MAX_ROWS_PER_SECOND", "1");
    slow.env("LOCKSTEP__MYSQL__EXCLUDE", "d.none").start()?;
    pipeline
        .wait_for_status("d.joining", |table| table["state"] == "snapshotting")
        .await?;
    stack
        .mysql
        .sql
        .execute("INSERT INTO d.plain VALUES (1)")
        .await?;
    pipeline.command(&["wait", "d.plain"]).await?;
    assert_eq!(
        stack
            .doris
            .sql
            .one::<u32>("SELECT COUNT(*) FROM d.plain")
            .await?,
        1
    );
    pipeline
        .wait_for_status("d.joining", |table| table["state"] == "snapshotting")
        .await?;
    pipeline
        .service(Role::Run)
        .env("LOCKSTEP__SNAPSHOT__MAX_ROWS_PER_SECOND", "100000")
        .stop()
        .await?;
    pipeline.service(Role::Run).start()?;
    pipeline.wait_until_equal().await?;
    stack.finish()
}
