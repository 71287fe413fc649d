use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use mysql_async::Row;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::start_server;
use crate::paths::{DataDir, stack_script};
use crate::port::Port;
use crate::process::Process;
use crate::sql::field;
use crate::{RunDir, Sql, stack_dir};

/// A real MySQL server.
pub struct MySql {
    pub sql: Sql,
    process: Process,
    _data: DataDir,
    _port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinlogPosition {
    pub file_number: u64,
    pub offset: u64,
}

impl MySql {
    pub async fn start(dir: &RunDir, flags: &[&str]) -> Result<Self> {
        ensure!(Self::client().exists(), "MySQL is not installed; run `make install`");
        let (data, port) = (DataDir(dir.subfolder("mysql")?), Port::reserve()?);
        let mut process = Process::new("MySQL", &stack_script("mysql"), data.0.with_extension("log"));
        process.command().arg(&data.0).arg(port.argument()).args(flags);
        let sql = Sql::new("127.0.0.1", port.address.port(), "root", None, "SET NAMES utf8mb4");
        let mut server = Self { sql, process, _data: data, _port: port };
        server.restart().await?;
        Ok(server)
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it with the same data and port.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        start_server(&mut self.process, async || self.sql.execute("DO 1").await.is_ok()).await
    }

    pub fn client() -> PathBuf {
        stack_dir().join("mysql/bin/mysql")
    }

    pub fn url(&self) -> String {
        format!("mysql://{}@{}", self.sql.user(), self.sql.address())
    }

    /// Feeds a script to the `mysql` client, which knows `DELIMITER` and passes comments on.
    pub async fn run_script(&self, script: &[u8]) -> Result<()> {
        let mut client = Command::new(Self::client())
            .args(["--no-defaults", "--comments", "--default-character-set=utf8mb4", "--max-allowed-packet=1G"])
            .args(["--host", self.sql.host(), "--port", &self.sql.port().to_string(), "--user", self.sql.user()])
            .env_remove("MYSQL_PWD")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start the mysql client")?;
        let mut input = client.stdin.take().context("the mysql client has no input")?;
        let (written, output) = tokio::join!(async move { input.write_all(script).await }, client.wait_with_output());
        let output = output?;
        ensure!(
            output.status.success(),
            "MySQL refused the script: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(written?)
    }
}

impl BinlogPosition {
    pub(crate) async fn end_of(mysql: &Sql) -> Result<Self> {
        let status: Row = mysql.one("SHOW BINARY LOG STATUS").await?;
        let file: String = field(&status, "File")?;
        let (_, number) = file.rsplit_once('.').context("the binlog's name has no number")?;
        Ok(Self { file_number: number.parse()?, offset: field(&status, "Position")? })
    }
}
