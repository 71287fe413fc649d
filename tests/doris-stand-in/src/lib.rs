//! A stand-in for Apache Doris, for tests.

mod settings;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use crate::settings::Settings;

/// How to start. A port of 0 means any free one.
#[derive(Clone, Default)]
pub struct Options {
    pub query_port: u16,
    pub fe_http_port: u16,
    pub be_http_port: u16,
    /// The password of `root`, the only user.
    pub password: String,
    pub settings: Settings,
}

impl Options {
    /// Changes one of the settings that the README lists.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.set(name, value)
    }
}

/// Holds the three ports until it is dropped. It does not serve them yet.
pub struct StandIn {
    addrs: [SocketAddr; 3],
    _listeners: [TcpListener; 3],
}

impl StandIn {
    pub async fn start(options: Options) -> Result<Self> {
        let all =
            [bind(options.query_port).await?, bind(options.fe_http_port).await?, bind(options.be_http_port).await?];
        Ok(Self { addrs: [all[0].local_addr()?, all[1].local_addr()?, all[2].local_addr()?], _listeners: all })
    }

    pub fn query_addr(&self) -> SocketAddr {
        self.addrs[0]
    }

    pub fn fe_http_addr(&self) -> SocketAddr {
        self.addrs[1]
    }

    pub fn be_http_addr(&self) -> SocketAddr {
        self.addrs[2]
    }
}

async fn bind(port: u16) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| format!("cannot listen on port {port}"))
}
