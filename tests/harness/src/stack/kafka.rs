use anyhow::{Result, ensure};
use tokio::net::TcpStream;

use super::start_server;
use crate::paths::{DataDir, stack_script};
use crate::port::Port;
use crate::process::Process;
use crate::{RunDir, stack_dir};

/// A real one-node Kafka cluster.
pub struct Kafka {
    process: Process,
    _data: DataDir,
    port: Port,
    _controller_port: Port,
}

impl Kafka {
    pub async fn start(dir: &RunDir) -> Result<Self> {
        ensure!(stack_dir().join("kafka/libs").exists(), "Kafka is not installed; run `make install`");
        let (data, port, controller_port) = (DataDir(dir.subfolder("kafka")?), Port::reserve()?, Port::reserve()?);
        let mut process = Process::new("Kafka", &stack_script("kafka"), data.0.with_extension("log"));
        process.command().arg(&data.0).arg(port.argument()).arg(controller_port.argument());
        let mut server = Self { process, _data: data, port, _controller_port: controller_port };
        server.restart().await?;
        Ok(server)
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the broker if it runs, and starts it with the same data and ports.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        start_server(&mut self.process, async || TcpStream::connect(self.port.address).await.is_ok()).await
    }

    pub fn brokers(&self) -> String {
        self.port.address.to_string()
    }
}
