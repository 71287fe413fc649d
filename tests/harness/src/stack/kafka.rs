use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;

use super::start_server;
use crate::paths::{DataDir, stack_script};
use crate::port::Port;
use crate::process::Process;
use crate::{RunDir, stack_dir};

/// A real one-node Kafka cluster.
pub struct Kafka {
    brokers: String,
    /// Starts each pipeline's name, so that the users of one cluster have different topics.
    pub(crate) namespace: String,
    /// Absent if the cluster is shared.
    broker: Option<Broker>,
}

struct Broker {
    process: Process,
    _data: DataDir,
    port: Port,
    _controller_port: Port,
}

impl Kafka {
    /// A cluster of the caller's own, which it may kill.
    pub async fn start(dir: &RunDir) -> Result<Self> {
        Self::start_with(dir, &[]).await
    }

    /// `variables` are those of the stack's script.
    pub(super) async fn start_with(dir: &RunDir, variables: &[(&str, String)]) -> Result<Self> {
        ensure!(stack_dir().join("kafka/libs").exists(), "Kafka is not installed; run `make install`");
        let (data, port, controller_port) = (DataDir(dir.subfolder("kafka")?), Port::reserve()?, Port::reserve()?);
        let mut process = Process::new("Kafka", &stack_script("kafka"), data.0.with_extension("log"));
        process.command().arg(&data.0).arg(port.argument()).arg(controller_port.argument());
        process.command().envs(variables.iter().cloned());
        let brokers = port.address.to_string();
        let broker = Broker { process, _data: data, port, _controller_port: controller_port };
        let mut cluster = Self { brokers, namespace: String::new(), broker: Some(broker) };
        cluster.restart().await?;
        Ok(cluster)
    }

    /// The cluster that `with-stack` lends to all tests, if there is one. A start costs more than most tests.
    pub async fn shared_or_start(dir: &RunDir) -> Result<Self> {
        match std::env::var("LOCKSTEP_TEST_KAFKA_BROKERS") {
            Ok(brokers) => Ok(Self::shared(brokers)),
            Err(_) => Self::start(dir).await,
        }
    }

    pub fn shared(brokers: String) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let namespace = format!("p{}n{}-", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        Self { brokers, namespace, broker: None }
    }

    fn own_broker(&mut self) -> Result<&mut Broker> {
        self.broker.as_mut().context("this Kafka is shared; use Kafka::start for one to kill")
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.own_broker().map(|broker| broker.process.kill())
    }

    /// Kills the broker if it runs, and starts it with the same data and ports.
    pub async fn restart(&mut self) -> Result<()> {
        let Broker { process, port, .. } = self.own_broker()?;
        process.kill();
        start_server(process, async || TcpStream::connect(port.address).await.is_ok()).await
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }
}
