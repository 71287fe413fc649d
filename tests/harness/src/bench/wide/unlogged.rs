//! What one change costs MySQL, where the binlog does not name its rows.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::{Figures, finish, start};
use crate::sql::select;
use crate::{Pipeline, Role, Stack};

pub const SCHEMA: &[u8] = include_bytes!("../../../../bench/unlogged.sql");
const IDLE_TIME: Duration = Duration::from_secs(5);
/// A read that follows the visible change still belongs to its cost.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Each has a name, a statement, and the rows that Doris has until it shows the change.
fn changes(rows: u64) -> [(&'static str, String, String); 14] {
    let change =
        |name, statement: &str, stale: &str| (name, statement.to_owned(), stale.to_owned());
    // A later row reaches Doris only after the ALTER has.
    let alter = |name, clauses: &str, id: u8| {
        let statements =
            format!("ALTER TABLE accounts {clauses}; DELETE FROM accounts WHERE id = {id}");
        (name, statements, format!("accounts WHERE id = {id}"))
    };
    [
        change(
            "delete",
            "DELETE FROM orders WHERE id = 1",
            "items WHERE order_id = 1",
        ),
        change(
            "set null",
            "DELETE FROM agents WHERE id = 1",
            "tickets WHERE agent_id = 1",
        ),
        change(
            "update of a key",
            "UPDATE orders SET id = -2 WHERE id = 2",
            "items WHERE order_id = 2",
        ),
        change(
            "chain",
            "DELETE FROM customers WHERE id = 1",
            "items WHERE order_id >= 5 AND order_id < 10",
        ),
        change(
            "childless parent",
            &format!("DELETE FROM orders WHERE id = {rows}"),
            &format!("orders WHERE id = {rows}"),
        ),
        change(
            "string key",
            "DELETE FROM tags WHERE name = 'tag-1'",
            "posts WHERE id >= 5 AND id < 10",
        ),
        change(
            "update without a key",
            "UPDATE events SET is_done = 1 WHERE n = 1",
            "events WHERE n = 1 AND is_done = 0",
        ),
        change(
            "delete without a key",
            "DELETE FROM events WHERE n = 2",
            "events WHERE n = 2",
        ),
        change(
            "drop partition",
            "ALTER TABLE visits DROP PARTITION january",
            "visits WHERE day < '2024-02-01'",
        ),
        change(
            "truncate partition",
            "ALTER TABLE visits TRUNCATE PARTITION february",
            "visits WHERE day < '2024-03-01'",
        ),
        alter("not null", "MODIFY level INT NOT NULL", 1),
        alter("narrower type", "MODIFY total INT", 2),
        alter("wider key", "MODIFY id BIGINT", 3),
        alter("new key", "DROP PRIMARY KEY, ADD PRIMARY KEY (code)", 4),
    ]
}

pub async fn single_changes(stack: &Stack, rows: u64) -> Result<Figures> {
    stack.mysql.run_script(SCHEMA).await?;
    let mut mysql = stack.mysql.sql.connect().await?;
    mysql
        .query_drop(format!("USE bench; CALL fill({rows}); CALL fill_others()"))
        .await?;
    let mut pipeline = start(stack)?;
    pipeline.command(&["wait"]).await?;
    tokio::time::sleep(AFTERMATH).await;
    let before = Traffic::read(&mut mysql).await?;
    tokio::time::sleep(IDLE_TIME).await;
    let idle = Traffic::read(&mut mysql).await?.since(&before);
    let idle_rate = (idle.sent + idle.received) / idle.seconds;
    let mut figures = vec![(
        "idle, sent and received".into(),
        idle_rate / 1e3,
        "kB a second",
    )];

    for (name, statement, stale) in changes(rows) {
        let count = format!("SELECT COUNT(*) FROM bench.{stale}");
        ensure!(
            stack.doris.sql.one::<u64>(&count).await? > 0,
            "Doris has no {stale}"
        );
        let snapshots = pipeline.repeat_snapshots().await?;
        let before = Traffic::read(&mut mysql).await?;
        mysql.query_drop(statement).await?;
        let committed = Instant::now();
        pipeline.wait_for_doris(&count, "0").await?;
        let delay = committed.elapsed().as_secs_f64();
        wait_for_quiet(&mut pipeline).await?;
        let busy = Traffic::read(&mut mysql).await?.since(&before);
        let share = busy.seconds / idle.seconds;
        let snapshots = pipeline.repeat_snapshots().await? - snapshots;
        figures.extend([
            (
                format!("{name}: MySQL sent"),
                (busy.sent - idle.sent * share) / 1e3,
                "kB",
            ),
            (
                format!("{name}: MySQL received"),
                (busy.received - idle.received * share) / 1e3,
                "kB",
            ),
            (format!("{name}: snapshots"), snapshots as f64, ""),
            (format!("{name}: visible in Doris"), delay, "s"),
        ]);
    }
    mysql.disconnect().await?;
    finish(pipeline).await.map(|()| figures)
}

/// `lockstep wait` would talk to MySQL, and so add to the count.
async fn wait_for_quiet(pipeline: &mut Pipeline) -> Result<()> {
    tokio::time::sleep(AFTERMATH).await;
    pipeline
        .wait_until(async |pipeline| {
            let metrics = pipeline.metrics(Role::Capture).await?;
            let pending = metrics.value("lockstep_capture_snapshots_pending")?;
            ensure!(pending == 0, "{pending} snapshots are pending");
            Ok(())
        })
        .await
}

/// MySQL's bytes to and from all sessions but the one that asks, which is the harness's only one.
struct Traffic {
    sent: f64,
    received: f64,
    /// The server's clock.
    seconds: f64,
}

impl Traffic {
    async fn read(mysql: &mut Conn) -> Result<Self> {
        let of_others = |name| {
            let of = |scope| {
                format!(
                    "(SELECT variable_value FROM performance_schema.{scope}_status WHERE variable_name = '{name}')"
                )
            };
            format!("{} - {}", of("global"), of("session"))
        };
        let query = format!(
            "SELECT {}, {}, UNIX_TIMESTAMP(NOW(6))",
            of_others("Bytes_sent"),
            of_others("Bytes_received")
        );
        let (sent, received, seconds) = select(mysql, &query).await?[0];
        Ok(Self {
            sent,
            received,
            seconds,
        })
    }

    fn since(&self, earlier: &Self) -> Self {
        Self {
            sent: self.sent - earlier.sent,
            received: self.received - earlier.received,
            seconds: self.seconds - earlier.seconds,
        }
    }
}
