//! The doc comments here are the text of `docs/configuration.md`; a test keeps the two equal.

use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Glob, List, Name, Oauth, Properties, Sasl, Secret, Size, Start, Table, Zone};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The pipeline's name, which starts each topic's name. Up to 64 of `a-z`, `0-9` and `-`.
    pub name: Name,
    pub mysql: Mysql,
    pub kafka: Kafka,
    pub doris: Doris,
    #[serde(default)]
    pub snapshot: Snapshot,
    #[serde(default)]
    pub upstream: Upstream,
    #[serde(default)]
    pub writer: Writer,
    #[serde(default)]
    pub http: Http,
    #[serde(default)]
    pub log: Log,
    #[serde(default, rename = "table")]
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mysql {
    /// `host:port` of the server.
    pub address: Address,
    /// The account.
    pub user: String,
    /// Its password.
    pub password: Option<Secret>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// Connects over [TLS](security.md#tls), and verifies the server's chain and host name.
    #[serde(default)]
    pub tls: bool,
    /// A PEM file of the authorities that may sign the server's certificate. Unset, the system's.
    pub ca_file: Option<PathBuf>,
    /// `false` accepts [any certificate that `ca_file` signed](security.md#certificates-that-name-no-host), whatever host it names.
    #[serde(default = "yes")]
    pub verify_host_name: bool,
    /// The tables to capture, as `database.table` patterns such as `shop.*` or `shop./orders_\d+/`.
    pub include: List<String>,
    /// Tables to leave out although they are included.
    #[serde(default)]
    pub exclude: List<String>,
    /// [Where a new pipeline begins](operating.md#start-modes): `snapshot`, `snapshot-only`, `latest`, `earliest`, `position FILE:OFFSET`, `gtids SET` or `time 2027-01-31T08:00:00Z`.
    #[serde(default)]
    pub start: Start,
    /// The replica id under which the binlog is read. Unset, it is derived from `name` and the Kafka cluster's id.
    pub server_id: Option<NonZeroU32>,
    /// How long a connection may be silent before it is replaced, at least `2s`. A query that the server is still working on may take longer.
    #[serde(default = "half_minute", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// The secret with which `table.hash_columns` are hashed. A change rebuilds those tables.
    pub hash_key: Option<Secret>,
    /// A file that holds that secret.
    pub hash_key_file: Option<PathBuf>,
}

impl Mysql {
    pub fn secret(&self) -> Result<Secret> {
        Secret::resolve(
            "mysql.password",
            self.password.as_ref(),
            self.password_file.as_deref(),
        )
    }

    pub fn hash_secret(&self) -> Result<Secret> {
        Secret::resolve(
            "mysql.hash_key",
            self.hash_key.as_ref(),
            self.hash_key_file.as_deref(),
        )
    }
}

fn yes() -> bool {
    true
}

fn half_minute() -> Duration {
    Duration::from_secs(30)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    /// `host:port` of one or more brokers.
    pub brokers: List<Address>,
    /// Connects over [TLS](security.md#tls), and verifies each broker's chain and host name.
    #[serde(default)]
    pub tls: bool,
    /// A PEM file of the authorities that may sign the brokers' certificates. Unset, the system's.
    pub ca_file: Option<PathBuf>,
    /// For mutual TLS, a PEM file of our certificate and its chain.
    pub certificate_file: Option<PathBuf>,
    /// A PEM file of that certificate's private key.
    pub key_file: Option<PathBuf>,
    /// The key's password, if it is encrypted.
    pub key_password: Option<Secret>,
    /// A file that holds the key's password.
    pub key_password_file: Option<PathBuf>,
    /// [Logs in](security.md#logging-in-to-kafka) by `scram-sha-256`, `scram-sha-512`, `plain`, `oauthbearer` or `aws-msk-iam`.
    pub sasl: Option<Sasl>,
    /// The account for that login.
    pub user: Option<String>,
    /// Its password.
    pub password: Option<Secret>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    pub oauth: Option<Oauth>,
    /// The cluster's region, for `aws-msk-iam`. Unset, the one in the brokers' names.
    pub aws_region: Option<String>,
    /// Replicas of a new topic. Unset, 3, or as many as a smaller cluster has brokers.
    pub replication: Option<NonZeroU16>,
    /// Partitions of a new row topic. Unset, one for each 2 GiB of the table, from 1 to 16.
    pub partitions: Option<NonZeroU16>,
    /// How long row topics keep a row, such as `12h` or `7days`.
    #[serde(default = "week", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub retention: Duration,
    /// After `retention`, keep each key's latest row instead of deleting it.
    #[serde(default)]
    pub compact_rows: bool,
    /// The largest record, at most 96 MiB, and lowered to [what Kafka allows](wire-format.md#when-kafka-refuses-a-setting). An update holds the row twice. A larger one parks its table.
    #[serde(default = "Size::mebibytes::<64>")]
    pub max_message_size: Size,
    /// `lz4`, `zstd` (half the bytes, more CPU) or `none`.
    #[serde(default)]
    pub compression: Compression,
    /// A section of [librdkafka's own settings](security.md#other-kafka-settings), such as `"client.rack" = "a"`.
    #[serde(default)]
    pub properties: Properties,
}

fn week() -> Duration {
    Duration::from_secs(7 * 24 * 3600)
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    Lz4,
    Zstd,
    None,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Doris {
    /// `host:port` of one or more frontends' MySQL protocol, usually port 9030. When one fails, the next is used.
    pub query_address: List<Address>,
    /// `host:port` of one or more frontends' HTTP servers, usually port 8030.
    pub http_address: List<Address>,
    /// The account.
    pub user: String,
    /// Its password.
    pub password: Option<Secret>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// Connects over [TLS](security.md#tls) to frontends and backends, and verifies each one's chain and host name.
    #[serde(default)]
    pub tls: bool,
    /// A PEM file of the authorities that may sign their certificates. Unset, the system's.
    pub ca_file: Option<PathBuf>,
    /// The ports that stay in plain text although `tls` is set: any of `query`, `http` and `backends`.
    #[serde(default)]
    #[schemars(with = "List<String>")]
    pub without_tls: List<DorisPort>,
    /// `host:port` of the backends' HTTP servers, where the addresses that Doris advertises cannot be reached.
    #[serde(default)]
    pub backends: List<Address>,
    /// The name of each table's database, in which `{database}` stands for MySQL's. It cannot change once the sink has tables.
    #[serde(default = "same_database")]
    pub database: String,
    /// Replicas of a new table. Unset, the lesser of 3 and the number of backends that can hold one.
    pub replication: Option<NonZeroU16>,
    /// Buckets of a new table, or of each of its [partitions](shaping.md#partitions). Unset, one for each 2 GiB of the MySQL table, from 4 to 128.
    pub buckets: Option<NonZeroU16>,
    /// The zone in which TIMESTAMP values are stored, such as `+08:00` or `Asia/Shanghai`. A change rebuilds the tables that have such a column.
    #[serde(default)]
    pub time_zone: Zone,
    /// How often each table's columns are checked for [changes made by hand](failures.md#doris), at no more than 10 tables a second.
    #[serde(default = "minute", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub check_interval: Duration,
    /// Names this applier and its writers. Sinks with different names follow one capture independently.
    #[serde(default = "Name::default_sink")]
    pub sink: Name,
}

fn minute() -> Duration {
    Duration::from_secs(60)
}

pub(crate) fn same_database() -> String {
    "{database}".into()
}

impl Doris {
    pub fn secret(&self) -> Result<Secret> {
        Secret::resolve(
            "doris.password",
            self.password.as_ref(),
            self.password_file.as_deref(),
        )
    }

    pub fn database_for(&self, source: &str) -> String {
        self.database.replace(&same_database(), source)
    }

    pub fn uses_tls(&self, port: DorisPort) -> bool {
        self.tls && !self.without_tls.contains(&port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DorisPort {
    Query,
    Http,
    Backends,
}

impl std::str::FromStr for DorisPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "query" => Ok(Self::Query),
            "http" => Ok(Self::Http),
            "backends" => Ok(Self::Backends),
            _ => Err("no such port"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Snapshot {
    /// MySQL connections that read rows. Capture holds two more, for the binlog and for definitions.
    pub connections: NonZeroUsize,
    /// The most rows in one read. Reads of wide rows are smaller.
    pub chunk_rows: NonZeroU32,
    /// A limit on all snapshots together. Unset, there is none.
    pub max_rows_per_second: Option<NonZeroU32>,
    /// Snapshots wait while a sink has this much of their rows still to load, or more than it loads in an eighth of `kafka.retention`. A scan that has begun does not wait, and no sink that has stalled holds up another.
    pub max_backlog: Size,
    /// The part of one connection's time that snapshots for unlogged changes, such as cascades, may take in the long run.
    pub refresh_percent: NonZeroU8,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            connections: const { NonZeroUsize::new(2).unwrap() },
            chunk_rows: const { NonZeroU32::new(8192).unwrap() },
            max_rows_per_second: None,
            max_backlog: Size::mebibytes::<1024>(),
            refresh_percent: const { NonZeroU8::new(10).unwrap() },
        }
    }
}

/// Takes changes from [Debezium's or Flink CDC's topics](migration.md#reading-debeziums-or-flink-cdcs-topics), and not from the binlog.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Upstream {
    /// The topics of rows and of DDL, such as `["cdc", "cdc.*"]`. With none, the binlog is read.
    #[schemars(with = "List<String>")]
    pub topics: List<Glob>,
    /// How much later than its neighbours in the binlog a record may reach Kafka. Every change waits this long.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub settle: Duration,
    /// How records without a schema write a decimal in quotes: `base64` or `text`. Unset, a row is read from MySQL if it could be either.
    pub decimals: Option<Decimals>,
    /// The producer never sends a column's default for NULL. Otherwise a row with such a default is read from MySQL.
    pub keeps_nulls: bool,
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            topics: List::default(),
            settle: Duration::from_secs(2),
            decimals: None,
            keeps_nulls: false,
        }
    }
}

impl Upstream {
    pub fn is_used(&self) -> bool {
        !self.topics.is_empty()
    }

    pub fn has(&self, topic: &str) -> bool {
        self.topics.iter().any(|pattern| pattern.matches(topic))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decimals {
    Base64,
    Text,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Writer {
    /// The least time between a writer's loads of one table, such as `500ms`, unless the batch is full or DDL waits. Lower is fresher but costs Doris more compaction.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub interval: Duration,
    /// The size at which a batch is loaded without waiting.
    pub batch_size: Size,
    /// The rows that a writer holds in memory, over all tables.
    pub buffer_size: Size,
    /// Loads that a writer runs at once, at least 1. Those that take over 3 seconds do not count, up to three times as many.
    pub concurrent_loads: NonZeroUsize,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            batch_size: Size::mebibytes::<16>(),
            buffer_size: Size::mebibytes::<64>(),
            concurrent_loads: const { NonZeroUsize::new(8).unwrap() },
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    /// The `ip:port` where `/metrics`, `/healthz`, `/readyz` and the status page are served. Each process needs its own port.
    pub listen: SocketAddr,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 9464)),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Log {
    /// `text` or `json`. `RUST_LOG` sets the level.
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}
