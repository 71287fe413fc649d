//! What hosted and newer servers do differently: their certificates, logins, binlog retention and
//! cascades.

use anyhow::Result;
use lockstep_harness::{Certificates, Doris, Kafka, MySql, Proxy, Release, Role, RunDir, Stack};
use serde_json::Value;

use crate::commands::check_and_plan::named;
use crate::commands::start_up::assert_refused;
use crate::kafka::records::raw;

const TABLE: &str =
    "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY); INSERT INTO d.t VALUES (1)";

#[tokio::test(flavor = "multi_thread")]
async fn an_automatic_certificate_is_verified_without_its_name_only_on_request() -> Result<()> {
    let stack = Stack::start("nameless").await?;
    let mysql = &stack.mysql.sql;
    let account = "CREATE USER u IDENTIFIED BY 'hunter2' REQUIRE SSL;
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO u";
    mysql.execute(&format!("{TABLE}; {account}")).await?;
    let own = format!(
        "mysql.ca_file = {:?}",
        mysql
            .one::<String>("SELECT CONCAT(@@datadir, 'ca.pem')")
            .await?
    );
    let other = Certificates::make(&stack.dir, "key")?
        .other_authority
        .certificate_file;
    let over_tls = || {
        stack
            .pipeline("d")
            .toml("mysql = { user = 'u', password = 'hunter2', tls = true }")
    };
    let waived = || over_tls().toml("mysql.verify_host_name = false");

    assert_refused(over_tls(), Role::Capture, 1, "ca.pem in its data directory").await?;
    assert_refused(
        over_tls().toml(&own),
        Role::Capture,
        1,
        "set mysql.verify_host_name = false",
    )
    .await?;
    assert_refused(
        waived(),
        Role::Capture,
        2,
        "mysql.verify_host_name = false needs mysql.ca_file",
    )
    .await?;
    assert_refused(
        waived().toml(&format!("mysql.ca_file = {other:?}")),
        Role::Capture,
        1,
        "set mysql.ca_file",
    )
    .await?;

    let mut pipeline = waived().toml(&own).start(&[Role::Run])?;
    pipeline.command(&["wait"]).await?;
    mysql.execute("INSERT INTO d.t VALUES (2)").await?;
    pipeline.wait_until_equal().await?;
    pipeline.command(&["check"]).await?;
    pipeline.command(&["verify"]).await?;
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    stack.finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_that_cannot_work_names_its_own_fix() -> Result<()> {
    let stack = Stack::start("logins").await?;
    let mysql = &stack.mysql.sql;
    let accounts = "CREATE USER old IDENTIFIED WITH sha256_password BY 'hunter2';
        GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO old;
        CREATE USER barred IDENTIFIED BY 'hunter2' ACCOUNT LOCK; CREATE USER lapsed IDENTIFIED BY 'hunter2' PASSWORD EXPIRE";
    mysql.execute(&format!("{TABLE}; {accounts}")).await?;
    let login = |user: &str| {
        stack.pipeline("d").toml(&format!(
            "mysql = {{ user = '{user}', password = 'hunter2' }}"
        ))
    };
    let method = "\"sha256_password\", which is not supported; check mysql.user, and if that account exists, run ALTER USER";
    for (user, fix) in [
        ("old", method),
        ("barred", "unlock the account"),
        ("lapsed", "a new password"),
    ] {
        assert_refused(login(user), Role::Capture, 1, fix).await?;
    }

    // The driver would panic at this method of MariaDB's.
    let proxy = Proxy::start(mysql.address()).await?;
    proxy.rewrite_reply(b"sha256_password", b"client_ed25519\0", usize::MAX);
    let proxied = login("old").toml(&format!("mysql.address = '{}'", proxy.address()));
    assert_refused(
        proxied,
        Role::Capture,
        1,
        "\"client_ed25519\", which is not supported",
    )
    .await?;

    mysql
        .execute("ALTER USER old IDENTIFIED WITH caching_sha2_password BY 'hunter2'")
        .await?;
    login("old").start(&[])?.command(&["check"]).await?;
    stack.finish()
}

/// What `check` says of MySQL when a proxy gives the server one of a service's marks. Both texts
/// are equally long.
async fn checked_as(stack: &Stack, (plain, mark): (&str, &str), exit_code: i32) -> Result<Value> {
    let proxy = Proxy::start(stack.mysql.sql.address()).await?;
    proxy.rewrite_reply(plain.as_bytes(), mark.as_bytes(), usize::MAX);
    let pipeline = stack
        .pipeline("d")
        .toml(&format!("mysql.address = '{}'", proxy.address()))
        .start(&[])?;
    Ok(pipeline.invoke(&["check"])?.json(exit_code).await?["mysql"].take())
}

#[track_caller]
fn assert_finding(findings: &Value, setting: &str, [grade, found, fix]: [&str; 3]) {
    let finding = named(findings, "setting", setting).unwrap();
    assert!(
        finding["grade"] == grade && finding["found"] == found,
        "{finding}"
    );
    assert!(
        finding["fix"].as_str().unwrap_or_default().contains(fix),
        "{finding}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn check_knows_how_each_service_purges_its_binlog() -> Result<()> {
    const EXPIRY: &str = "binlog_expire_logs_seconds";
    let stack = Stack::start("hosts").await?;
    let mysql = &stack.mysql.sql;
    mysql
        .execute(&format!(
            "{TABLE}; SET GLOBAL {EXPIRY} = 0, GLOBAL binlog_row_image = MINIMAL"
        ))
        .await?;
    let plain = stack
        .pipeline("d")
        .start(&[])?
        .invoke(&["check"])?
        .json(0)
        .await?;
    assert_finding(&plain["mysql"], EXPIRY, ["ok", "for ever", ""]);

    let azure = ("log_slave_updates", "azure_server_name");
    let findings = checked_as(&stack, azure, 3).await?;
    assert_finding(
        &findings,
        EXPIRY,
        ["failure", "0 hours", "in the server parameters"],
    );
    assert_finding(
        &findings,
        "binlog_row_image",
        ["warning", "MINIMAL", "in the server parameters"],
    );

    let findings = checked_as(&stack, ("binlog_row_image", "rds_release_date"), 0).await?;
    assert_finding(
        &findings,
        "local log retention",
        ["warning", "unknown", "RDS console"],
    );

    let basedir: String = mysql.one("SELECT @@basedir").await?;
    let findings = checked_as(
        &stack,
        (&basedir, &format!("{:/<1$}", "/rdsdbbin", basedir.len())),
        0,
    )
    .await?;
    assert_finding(
        &findings,
        "binlog retention hours",
        ["warning", "unknown", "rds_set_configuration"],
    );
    assert_finding(
        &findings,
        "binlog_row_image",
        ["warning", "MINIMAL", "parameter group"],
    );

    mysql
        .execute(&format!("SET GLOBAL {EXPIRY} = 604800"))
        .await?;
    assert_finding(
        &checked_as(&stack, azure, 0).await?,
        EXPIRY,
        ["ok", "168 hours", ""],
    );
    stack.finish()
}

/// The replica's binlog has both its own cascades, which it logs, and those of its older source,
/// which it does not.
#[tokio::test(flavor = "multi_thread")]
async fn a_cascade_is_looked_up_only_where_mysql_9_has_not_logged_it() -> Result<()> {
    let dir = RunDir::create("cascades")?;
    let (older, newer, kafka) = tokio::try_join!(
        MySql::start_release(&dir, Release::MySql84, &[]),
        MySql::start_release(&dir, Release::MySql9, &["--server-id=9"]),
        Kafka::shared_or_start(&dir)
    )?;
    let tables = "CREATE DATABASE d; USE d; CREATE TABLE parent (id INT PRIMARY KEY);
        CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE note (id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES child (id) ON DELETE SET NULL);
        INSERT INTO parent VALUES (1), (2), (3), (4); INSERT INTO child SELECT id, id FROM parent;
        INSERT INTO note SELECT id, id FROM parent";
    older.sql.execute(tables).await?;
    let source = format!(
        "SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root'",
        older.sql.port()
    );
    newer
        .sql
        .execute(&format!(
            "CHANGE REPLICATION SOURCE TO {source}, SOURCE_AUTO_POSITION = 1; START REPLICA"
        ))
        .await?;
    newer.catch_up_with(&older).await?;
    let stack = Stack {
        mysql: newer,
        kafka,
        doris: Doris::stand_in(&[]).await?,
        dir,
    };
    let mut pipeline = stack.pipeline("d").start(&[Role::Run])?;
    pipeline.wait_until_equal().await?;
    assert!(
        !pipeline
            .command(&["check"])
            .await?
            .contains("cascades from")
    );

    stack
        .mysql
        .sql
        .execute("DELETE FROM d.parent WHERE id = 1; UPDATE d.parent SET id = 22 WHERE id = 2")
        .await?;
    pipeline.wait_until_equal().await?;
    let reports = format!("{}.reports", pipeline.name);
    let has_asked = || {
        anyhow::Ok(
            raw(&stack, &reports, 1)?
                .iter()
                .any(|(_, key, _)| key == "question"),
        )
    };
    assert!(!has_asked()?);

    older
        .sql
        .execute("DELETE FROM d.parent WHERE id = 3")
        .await?;
    stack.mysql.catch_up_with(&older).await?;
    pipeline.wait_until_equal().await?;
    assert_eq!(
        stack
            .doris
            .sql
            .one::<u32>("SELECT COUNT(*) FROM d.child")
            .await?,
        2
    );
    assert!(has_asked()?);
    assert_eq!(pipeline.repeat_snapshots().await?, 0);
    drop(older);
    stack.finish()
}
