//! Reads a logged statement's text and session, and tells whether they can be believed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_ddl::{Author, Change, Literals, Session};
use lockstep_table::{Charset, Partitioning, TableName};
use mysql_async::binlog::events::{Event, QueryEvent, StatusVarVal};
use mysql_async::binlog::{EventFlags, StatusVarKey};

use super::codecs::Codecs;
use super::wording::{Wording, speaks_utf8};
use super::zone::daily_offsets;
use crate::source::server::Server;
use crate::source::status_variables;

/// Among MariaDB's flags of a statement.
const EXPLICIT_DEFAULTS_FOR_TIMESTAMP: u32 = 1 << 24;

#[derive(Default)]
pub struct Logged {
    pub text: String,
    pub session: Session,
    /// Why the text may not tell what happened.
    pub doubt: Option<&'static str>,
    /// A name in it may mean a temporary table.
    pub may_be_temporary: bool,
    /// It could not be decoded, so even its quotes may be misread.
    pub is_garbled: bool,
}

pub struct StatementReader {
    server: Server,
    collations: HashMap<u16, Charset>,
    /// It is empty until a statement needs it.
    system_offsets: Arc<[i32]>,
}

impl StatementReader {
    pub async fn start(server: &Server) -> Result<Self> {
        Ok(Self {
            server: server.clone(),
            collations: server.collations().await?,
            system_offsets: Arc::default(),
        })
    }

    pub async fn read(
        &mut self,
        event: &Event,
        query: &QueryEvent<'_>,
        in_transaction: bool,
        codecs: &mut Codecs,
    ) -> Result<Logged> {
        let (variables, databases) = status_variables::split(query.status_vars_raw());
        let readable = QueryEvent::new(&variables[..], query.schema_raw());
        let mut session = self.session(event, &readable);
        session.used_databases = databases.map(|names| {
            names
                .into_iter()
                .map(|name| self.server.fold(name))
                .collect()
        });
        if session.time_zone.as_deref() == Some("SYSTEM") {
            session.system_offsets = self.system_offsets().await?;
        }
        let bytes = query.query_raw();
        let wording = Wording {
            bytes,
            in_transaction,
            used_temporary: event
                .header()
                .flags()
                .contains(EventFlags::LOG_EVENT_THREAD_SPECIFIC_F),
            is_mysql_5: session.major_version == Some(5),
        };
        let author = wording.author();
        session.literals.author = author;
        let client = &session.literals.client;
        let text = match wording.encoding(client) {
            Some(charset) => codecs.decode(charset, bytes).await?,
            None => String::from_utf8(bytes.to_vec()).ok(),
        };
        let doubt = match &text {
            None => Some("its statement is not text in its character set"),
            Some(_) if query.error_code() != 0 => Some("its statement failed part-way"),
            Some(_) if status_variables::hides_session(&variables) => {
                Some("its session's settings are logged in an unknown way")
            }
            Some(text) => wording.doubt(text, &session),
        };
        // In UTF-8, stray bytes hide no quote or backslash.
        let is_garbled = text.is_none() && !speaks_utf8(client);
        Ok(Logged {
            text: text.unwrap_or_else(|| String::from_utf8_lossy(bytes).into()),
            session,
            doubt,
            may_be_temporary: wording.used_temporary && author != Author::Server,
            is_garbled,
        })
    }

    /// The binlog calls the server's own zone `SYSTEM`, and the server knows it by no name that
    /// tells its rules.
    async fn system_offsets(&mut self) -> Result<Arc<[i32]>> {
        if self.system_offsets.is_empty() {
            let offsets = daily_offsets("'SYSTEM'");
            let sql = format!("SELECT ahead FROM ({offsets}) offsets ORDER BY n");
            self.system_offsets = self
                .server
                .control()
                .await?
                .query::<i32>(&sql)
                .await?
                .into();
        }
        Ok(self.system_offsets.clone())
    }

    fn session(&self, event: &Event, query: &QueryEvent<'_>) -> Session {
        let (facts, variables) = (&self.server.facts, query.status_vars());
        let mut session = Session {
            database: Some(query.schema().into_owned()).filter(|database| !database.is_empty()),
            unix_micros: i64::from(event.header().timestamp()) * 1_000_000,
            lower_case_names: facts.lower_case_names,
            mariadb: facts.is_mariadb,
            major_version: Some(facts.major_version),
            ..Session::default()
        };
        for variable in variables.iter() {
            match variable.get_value() {
                Ok(StatusVarVal::SqlMode(mode)) => session.sql_mode = mode.0,
                Ok(StatusVarVal::ExplicitDefaultsForTimestamp(on)) => {
                    session.explicit_defaults_for_timestamp = Some(on)
                }
                Ok(StatusVarVal::Flags2(flags)) if facts.is_mariadb => {
                    session.explicit_defaults_for_timestamp =
                        Some(flags.0 & EXPLICIT_DEFAULTS_FOR_TIMESTAMP != 0)
                }
                Ok(StatusVarVal::Charset {
                    charset_client,
                    collation_connection,
                    collation_server,
                }) => {
                    // Only ASCII is believed of a collation that this server does not list.
                    let charset = |id| {
                        self.collations
                            .get(&id)
                            .cloned()
                            .unwrap_or_else(|| Charset("ascii".into()))
                    };
                    let (client, connection) =
                        (charset(charset_client), charset(collation_connection));
                    session.literals = Literals {
                        author: Author::Client,
                        client,
                        connection,
                    };
                    session.server_charset = self.collations.get(&collation_server).cloned();
                }
                Ok(StatusVarVal::TimeZone(zone)) => session.time_zone = Some(zone.as_str().into()),
                _ => {}
            }
        }
        // The driver expects four bytes here, and hands back the three that there are.
        if let Some(variable) = variables.get_status_var(StatusVarKey::Microseconds)
            && let Err(&[low, middle, high]) = variable.get_value()
        {
            session.unix_micros += i64::from(u32::from_le_bytes([low, middle, high, 0]));
        }
        session.unix_micros +=
            status_variables::mariadb_microseconds(query.status_vars_raw()).map_or(0, i64::from);
        session
    }
}

/// Takes each table that the changes name for one whose definition must be read from the server.
pub fn doubt(changes: Vec<Change>, reason: &str) -> Vec<Change> {
    let unknown = |name: TableName, like| {
        if name.quoted().contains(char::REPLACEMENT_CHARACTER) {
            Change::Unclear {
                reason: "a table's name is not text in its statement's character set".into(),
            }
        } else {
            Change::Unknown {
                name,
                reason: reason.into(),
                like,
            }
        }
    };
    let doubted = changes.into_iter().flat_map(|change| match change {
        Change::Created { name, like, .. } => vec![unknown(name, like)],
        Change::Altered { name, .. } | Change::Dropped { name } | Change::Truncated { name } => {
            vec![unknown(name, None)]
        }
        Change::Renamed { from, to } => vec![unknown(from, None), unknown(to, None)],
        Change::PartitionRemoved { name, .. } => {
            vec![Change::PartitionRemoved { name, rows: None }]
        }
        Change::Repartitioned { name, partitioning } if partitioning != Partitioning::Unchecked => {
            let partitioning = Partitioning::Unknown;
            vec![Change::Repartitioned { name, partitioning }]
        }
        other => vec![other],
    });
    doubted.collect()
}
