//! A pipeline on the database `d`, for tests in which Doris is meant to differ from MySQL.

use anyhow::{Result, bail, ensure};
use lockstep_harness::{Pipeline, Role, Stack};
use mysql_async::Row;

pub const UNLOGGED: &str = "SET binlog_format = STATEMENT";

pub struct Rig {
    pub stack: Stack,
    pub pipeline: Pipeline,
}

impl Rig {
    pub async fn start(tables: &str, settings: &str) -> Result<Self> {
        let mut rig = Self::on(Stack::start("rig").await?, tables, settings).await?;
        rig.restart().await?;
        Ok(rig)
    }

    /// Its processes are yet to be started.
    pub async fn on(stack: Stack, tables: &str, settings: &str) -> Result<Self> {
        stack
            .mysql
            .sql
            .execute(&format!("CREATE DATABASE d; USE d; {tables}"))
            .await?;
        let mut pipeline = stack.pipeline("d").toml(settings).start(&[])?;
        Role::SEPARATE
            .into_iter()
            .try_for_each(|role| pipeline.add(role).map(drop))?;
        Ok(Self { stack, pipeline })
    }

    pub async fn restart(&mut self) -> Result<()> {
        self.pipeline.terminate().await?;
        self.pipeline
            .services
            .iter_mut()
            .try_for_each(|service| service.start())?;
        self.pipeline.wait_until_ready(Role::Applier).await?;
        self.pipeline.wait_until_captured().await
    }

    pub async fn reconfigure(&mut self, settings: &str) -> Result<()> {
        self.stack.pipeline("d").toml(settings).start(&[])?;
        self.restart().await
    }

    pub async fn run(&mut self, statements: &str) -> Result<()> {
        self.stack
            .mysql
            .sql
            .execute(&format!("USE d; {statements}"))
            .await?;
        self.pipeline.wait_until_captured().await
    }

    /// `expected` has the rows of the Doris query, sorted, as `1:a 2:b`.
    pub async fn expect(&mut self, columns: &str, table: &str, expected: &str) -> Result<()> {
        self.pipeline.wait_until_applied().await?;
        let (doris, query) = (
            &self.stack.doris.sql,
            format!("SELECT {columns} FROM d.`{table}`"),
        );
        let cell = |row: &Row, index| {
            row.get::<Option<String>, _>(index)
                .flatten()
                .unwrap_or("NULL".into())
        };
        let line = |row: &Row| {
            (0..row.len())
                .map(|index| cell(row, index))
                .collect::<Vec<_>>()
                .join(":")
        };
        let matches = async |_: &Pipeline| {
            let mut rows: Vec<_> = doris.query(&query).await?.iter().map(line).collect();
            rows.sort();
            ensure!(
                rows.join(" ") == expected,
                "{query} gives {rows:?}, not {expected}"
            );
            Ok(())
        };
        self.pipeline.wait_until(matches).await
    }

    /// Waits until Doris's CREATE TABLE has each of the parts.
    pub async fn expect_layout(&mut self, table: &str, parts: &[&str]) -> Result<()> {
        let has_parts = async |_: &Pipeline| {
            let (_, made): (String, String) = self
                .stack
                .doris
                .sql
                .one(&format!("SHOW CREATE TABLE d.{table}"))
                .await?;
            ensure!(
                parts.iter().all(|part| made.contains(part)),
                "{made} lacks one of {parts:?}"
            );
            Ok(())
        };
        self.pipeline.wait_until(has_parts).await
    }

    pub async fn tables(&mut self) -> Result<Vec<String>> {
        self.pipeline.wait_until_applied().await?;
        self.stack.doris.sql.query("SHOW TABLES FROM d").await
    }

    pub async fn table_named(&mut self, start: &str) -> Result<String> {
        let tables = self.tables().await?;
        let [table] = &tables
            .iter()
            .filter(|name| name.starts_with(start))
            .collect::<Vec<_>>()[..]
        else {
            bail!("not one of {tables:?} starts with {start}");
        };
        Ok(table.to_string())
    }

    /// Kills the applier after each step, until it has no more to do. Gives the number of deaths.
    pub async fn crash_after_every_step(&mut self) -> Result<usize> {
        for deaths in 0..100 {
            // A later life first finishes the step that the one before it died in.
            let failpoint = format!("after-step:{}:kill", if deaths == 0 { 1 } else { 2 });
            self.pipeline
                .service(Role::Applier)
                .restart_armed(&failpoint)
                .await?;
            let outcome = self.pipeline.wait_until_applied().await;
            if self.pipeline.service(Role::Applier).fired("after-step") == deaths {
                outcome?;
                return self
                    .pipeline
                    .service(Role::Applier)
                    .restart()
                    .map(|()| deaths);
            }
        }
        bail!("the applier makes no progress")
    }

    pub async fn verify(&self) -> Result<()> {
        self.pipeline
            .command(&["verify"])
            .await
            .map(drop)
            .map_err(|error| self.pipeline.with_logs(error))
    }

    pub async fn finish(mut self) -> Result<()> {
        self.pipeline.terminate().await?;
        self.stack.finish()
    }
}

/// Widens `id` so that the applier must ask for a snapshot, and capture begins none by itself. The
/// table must have a row, in which the applier finds a space that CHAR drops.
pub fn widen_by_request(table: &str) -> String {
    format!(
        "ALTER TABLE {table} ADD padded VARCHAR(2) DEFAULT 'a ' INVISIBLE;
        ALTER TABLE {table} MODIFY id BIGINT, MODIFY padded CHAR(2) INVISIBLE"
    )
}
