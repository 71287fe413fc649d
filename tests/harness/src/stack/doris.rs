use anyhow::{Context, Result};
use doris_stand_in::{Options, StandIn};
use reqwest::{Client, Method, Response};
use serde_json::Value;

use crate::Sql;

/// The stand-in, running inside this process, or the addresses of a real Doris.
pub struct Doris {
    pub sql: Sql,
    pub http_address: String,
    pub stand_in: Option<StandIn>,
}

impl Doris {
    /// Starts an empty stand-in. Each setting is `name=value`.
    pub async fn stand_in(settings: &[&str]) -> Result<Self> {
        let mut options = Options::default();
        for setting in settings {
            let (name, value) =
                setting.split_once('=').with_context(|| format!("the Doris setting {setting:?} is not name=value"))?;
            options.set(name, value)?;
        }
        let stand_in = StandIn::start(options).await?;
        let (query, http) = (stand_in.query_addr().to_string(), stand_in.fe_http_addr().to_string());
        let doris = Self::at(&query, &http, "root", None)?;
        Ok(Self { stand_in: Some(stand_in), ..doris })
    }

    pub fn at(query_address: &str, http_address: &str, user: &str, password: Option<&str>) -> Result<Self> {
        let (host, port) = query_address
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, port.parse().ok()?)))
            .context("Doris's query address must be host:port, such as doris.example.com:9030")?;
        let sql = Sql::new(host, port, user, password, "SET enable_unicode_name_support = true");
        Ok(Self { sql, http_address: http_address.to_owned(), stand_in: None })
    }

    /// Changes a setting of the stand-in or arms a fault, such as `faults/lost_reply?times=2`.
    pub async fn control(&self, request: &str) -> Result<()> {
        self.call(Method::POST, request).await.map(drop)
    }

    /// Whether the stand-in has faults that have yet to fire.
    pub async fn is_armed(&self) -> Result<bool> {
        Ok(!self.armed().await?.is_empty())
    }

    pub(crate) async fn armed(&self) -> Result<Vec<Value>> {
        Ok(self.call(Method::GET, "faults").await?.json().await?)
    }

    pub async fn disarm(&self) -> Result<()> {
        self.call(Method::DELETE, "faults").await.map(drop)
    }

    async fn call(&self, method: Method, request: &str) -> Result<Response> {
        let url = format!("http://{}/_stand_in/{request}", self.http_address);
        Ok(Client::builder().no_proxy().build()?.request(method, url).send().await?.error_for_status()?)
    }
}
