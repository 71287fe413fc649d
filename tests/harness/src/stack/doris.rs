use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use doris_stand_in::{Options, Profile, StandIn};
use mysql_async::Row;
use reqwest::{Client, Method, Response};
use serde_json::Value;

use crate::Sql;

/// Making a client reads the system's certificates, which is slow. It keeps no connection, because
/// each test has a runtime.
static HTTP: LazyLock<Client> = LazyLock::new(|| {
    Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0)
        .build()
        .expect("the options are constant")
});

/// The stand-in, running inside this process, or the addresses of a real Doris.
pub struct Doris {
    pub sql: Sql,
    pub http_address: String,
    pub stand_in: Option<StandIn>,
}

impl Doris {
    /// Starts an empty stand-in. Each setting is `name=value`. Without `profile`, `DORIS_PROFILE`
    /// chooses one.
    pub async fn stand_in(settings: &[&str]) -> Result<Self> {
        let mut options = Options::default();
        options.settings.profile = Profile::chosen()?;
        // Lockstep gives a table the same name on every release.
        options.set("name_rules", "strictest")?;
        for setting in settings {
            let (name, value) = setting
                .split_once('=')
                .with_context(|| format!("the Doris setting {setting:?} is not name=value"))?;
            options.set(name, value)?;
        }
        let stand_in = StandIn::start(options).await?;
        let (query, http) = (
            stand_in.query_addr().to_string(),
            stand_in.fe_http_addr().to_string(),
        );
        let doris = Self::at(&query, &http, "root", None)?;
        Ok(Self {
            stand_in: Some(stand_in),
            ..doris
        })
    }

    pub fn at(
        query_address: &str,
        http_address: &str,
        user: &str,
        password: Option<&str>,
    ) -> Result<Self> {
        let (host, port) = query_address
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, port.parse().ok()?)))
            .context("Doris's query address must be host:port, such as doris.example.com:9030")?;
        let sql = Sql::new(
            host,
            port,
            user,
            password,
            "SET enable_unicode_name_support = true",
        );
        Ok(Self {
            sql,
            http_address: http_address.to_owned(),
            stand_in: None,
        })
    }

    /// Changes a setting of the stand-in or arms a fault, such as `faults/lost_reply?times=2`.
    pub async fn control(&self, request: &str) -> Result<()> {
        self.call(Method::POST, request).await.map(drop)
    }

    /// Writes a row by Stream Load, as a person might. `table` is `database/table`.
    pub async fn load(&self, table: &str, row: &Value) -> Result<()> {
        self.load_with(table, row, &[]).await
    }

    pub async fn load_with(
        &self,
        table: &str,
        row: &Value,
        headers: &[(&str, &str)],
    ) -> Result<()> {
        self.load_lines(table, row.to_string(), headers).await
    }

    pub async fn load_lines(
        &self,
        table: &str,
        lines: String,
        headers: &[(&str, &str)],
    ) -> Result<()> {
        let backend = self
            .stand_in
            .as_ref()
            .context("not the stand-in")?
            .be_http_addr();
        let request = HTTP
            .put(format!("http://{backend}/api/{table}/_stream_load"))
            .basic_auth("root", Some(""))
            .header("format", "json")
            .header("read_json_by_line", "true")
            .header("strict_mode", "true");
        let request = headers.iter().fold(request, |request, &(name, value)| {
            request.header(name, value)
        });
        let reply: Value = request.body(lines).send().await?.json().await?;
        ensure!(reply["Status"] == "Success", "{reply}");
        Ok(())
    }

    /// Changes some of a row's values, and keeps its sequence unless that is among them.
    pub async fn damage(&self, table: &str, condition: &str, changes: Value) -> Result<()> {
        let found: Row = self
            .sql
            .one(&format!("SELECT * FROM {table} WHERE {condition}"))
            .await?;
        let value = |index| Value::from(found.get::<Option<String>, usize>(index).flatten());
        let names = found
            .columns_ref()
            .iter()
            .map(|column| column.name_str().into_owned());
        let mut row: serde_json::Map<_, _> = names.zip((0..).map(value)).collect();
        row.extend(changes.as_object().cloned().unwrap_or_default());
        self.load(&table.replace('.', "/"), &row.into()).await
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
        Ok(HTTP.request(method, url).send().await?.error_for_status()?)
    }
}
