//! Names, comments and defaults that try to be SQL, headers, paths, log lines or metrics.

use anyhow::Result;
use lockstep_harness::{Role, Stack};

use crate::security::wait_for_log;

const ATTEMPTS: [&str; 6] = [
    "x`; DROP TABLE victim; -- x",
    "x'); DROP TABLE victim; -- \\",
    "x\r\nlabel: forged\r\n\r\nforged",
    "../../victim/_stream_load?a=%2e#",
    "x\"} 1\nforged_metric{a=\"\\",
    "x\nforged \u{1b}[2J\u{7}\u{9b}$(id)*/",
];

fn name(text: &str) -> String {
    format!("`{}`", text.replace('`', "``"))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

#[tokio::test(flavor = "multi_thread")]
async fn hostile_text_stays_text() -> Result<()> {
    let stack = Stack::start("hostile").await?;
    let mysql = &stack.mysql.sql;
    let database = name("d\n`'/\"");
    let mut before = format!(
        "CREATE USER u; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO u; GRANT SELECT ON {database}.* TO u;
         CREATE DATABASE {database}; USE {database}; CREATE TABLE victim (id INT PRIMARY KEY); INSERT INTO victim VALUES (1);"
    );
    let mut after = format!("USE {database};");
    for (index, attempt) in ATTEMPTS.into_iter().enumerate() {
        let (name, renamed, text) = (name(attempt), name(&format!("{attempt}{index}")), literal(attempt));
        before += &format!(
            "CREATE TABLE {name} ({name} VARCHAR(60) PRIMARY KEY COMMENT {text}) COMMENT {text};
             INSERT INTO {name} VALUES ({text}), ('a'), ('z');"
        );
        after += &format!(
            "ALTER TABLE {name} ADD v VARCHAR(60) NOT NULL DEFAULT {text} COMMENT {text}; RENAME TABLE {name} TO {renamed};
             ALTER TABLE {renamed} RENAME COLUMN v TO {renamed}; INSERT INTO {renamed} ({name}) VALUES ('b');"
        );
    }
    mysql.execute(&before).await?;
    let mut pipeline = stack.pipeline("d*").toml("mysql.user = 'u'\nsnapshot.chunk_rows = 1").start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    mysql.execute(&after).await?;
    pipeline.wait_until_equal().await?;
    let list = pipeline.command(&["topics"]).await?;
    assert!(!["DROP TABLE", "$(id)", "\nforged", "`"].iter().any(|text| list.contains(text)), "{list}");

    // MySQL's own error quotes the name of a table that the account may not read.
    let hidden = name(ATTEMPTS[5]);
    mysql.execute(&format!("CREATE DATABASE d2; CREATE TABLE d2.{hidden} (id INT PRIMARY KEY)")).await?;
    pipeline.wait_until_applied().await?;
    let told = pipeline.command(&["resync", "d2.*"]).await?;
    wait_for_log(&mut pipeline, "command denied").await?;
    let service = pipeline.service(Role::Run);
    let (log, metrics) = (service.log(), service.get("/metrics").await?.text().await?);
    for (text, starts) in [(&log, &["2"][..]), (&metrics, &["# ", "lockstep_", "process_"]), (&told, &["d2."])] {
        for line in text.split_terminator('\n') {
            assert!(starts.iter().any(|start| line.starts_with(start)) && !line.contains(char::is_control), "{line:?}");
        }
    }
    assert!(log.contains(r"for table 'x\nforged \u{1b}[2J"), "{log}");
    drop(pipeline);
    stack.finish()
}
