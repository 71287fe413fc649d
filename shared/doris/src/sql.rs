//! Doris over the MySQL protocol. Only the text protocol is used.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use lockstep_table::{TableName, quote_identifier};
use mysql_async::prelude::ColumnIndex;
use mysql_async::{Row, Value};
use tokio::sync::OnceCell;

use crate::process_list::{self, SessionId};
use crate::sessions::{Session, Sessions};
use crate::{DorisType, TableCase};

/// Longer than Doris's own limit on a DELETE that finds few rows, and on any metadata change.
pub const STATEMENT_LIMIT: Duration = Duration::from_secs(900);
/// Doris takes 10,000 values and names in all of a WHERE clause together.
pub const MOST_VALUES_IN_A_QUERY: usize = 8000;
pub(crate) const SHOW_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    /// Doris is unreachable. A statement may or may not have run.
    #[error("{0}")]
    Unavailable(String),
    /// Doris said that the table is busy, or that something timed out. A statement may or may not
    /// have run.
    #[error("Doris answered {0:?}")]
    Deferred(String),
    /// The statement did not run.
    #[error("Doris answered {0:?}")]
    Refused(String),
    #[error(
        "Doris's reply has no column {0}, so Lockstep cannot read it; report this with Doris's version"
    )]
    LacksColumn(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LiveColumn {
    pub name: String,
    pub described_type: String,
    pub key: bool,
    pub default: Option<String>,
}

#[derive(Debug)]
pub struct AlterJob {
    pub id: u64,
    pub state: String,
    pub message: String,
}

impl AlterJob {
    pub fn is_over(&self) -> bool {
        matches!(self.state.as_str(), "FINISHED" | "CANCELLED")
    }
}

pub struct Sql {
    sessions: Sessions,
    table_case: OnceCell<TableCase>,
}

impl Sql {
    pub async fn connect(config: &lockstep_config::Doris) -> Result<Self> {
        Ok(Self {
            sessions: Sessions::open(config).await?,
            table_case: OnceCell::new(),
        })
    }

    pub async fn query(&self, sql: &str) -> Result<Vec<Row>, SqlError> {
        self.sessions.query(sql, STATEMENT_LIMIT).await
    }

    /// Takes a session for a statement that changes Doris. Its id lets anyone end it, should the
    /// reply be lost.
    pub async fn session(&self) -> Result<(Session<'_>, SessionId), SqlError> {
        let mut session = self.sessions.take().await?;
        let id = process_list::identify(&mut session).await?;
        Ok((session, id))
    }

    /// Returns true once the session can run nothing more, and false if only other frontends than
    /// its own answer.
    pub async fn end_session(&self, id: &SessionId) -> Result<bool, SqlError> {
        process_list::end(&self.sessions, id).await
    }

    /// Passes on each row's values as text, in bounded memory.
    pub async fn scan(
        &self,
        sql: &str,
        mut each: impl FnMut(&[Option<&[u8]>]) -> Result<()>,
    ) -> Result<()> {
        self.sessions
            .scan(sql, |row| {
                let text = |index| {
                    if let Some(Value::Bytes(text)) = row.as_ref(index) {
                        Some(&text[..])
                    } else {
                        None
                    }
                };
                each(&(0..row.len()).map(text).collect::<Vec<_>>())
            })
            .await
    }

    async fn show(&self, sql: &str) -> Result<Vec<Row>, SqlError> {
        self.sessions.query(sql, SHOW_LIMIT).await
    }

    /// One of Doris's system variables.
    pub async fn variable(&self, name: &'static str) -> Result<String, SqlError> {
        let value = column(&self.show(&format!("SELECT @@{name}")).await?, 0)?.pop();
        value.ok_or_else(|| SqlError::LacksColumn(format!("@@{name}")))
    }

    pub async fn lower_case_table_names(&self) -> Result<u8, SqlError> {
        let value = self.variable("lower_case_table_names").await?;
        value
            .parse()
            .map_err(|_| SqlError::LacksColumn("@@lower_case_table_names with a number".into()))
    }

    pub async fn table_case(&self) -> Result<TableCase, SqlError> {
        let ask = async || {
            let setting = self.lower_case_table_names().await?;
            Ok(if setting == 0 {
                TableCase::Counts
            } else {
                TableCase::Ignored
            })
        };
        self.table_case.get_or_try_init(ask).await.copied()
    }

    async fn is_listed(&self, table: &TableName) -> Result<bool, SqlError> {
        let (case, listed) = (
            self.table_case().await?,
            self.tables(&table.database).await?,
        );
        Ok(listed
            .iter()
            .any(|name| case.is_same(&TableName::new(&table.database, name), table)))
    }

    /// Runs a SHOW statement about a table, or gives `None` if there is no such table.
    async fn show_table(&self, sql: &str, table: &TableName) -> Result<Option<Vec<Row>>, SqlError> {
        match self.show(sql).await {
            // Releases word "no such table" differently, so the listings decide. They also lack a
            // forbidden table.
            Err(SqlError::Refused(message))
                if !message.contains(" denied") && !self.is_listed(table).await? =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// The table's visible columns, or `None` if there is no such table.
    pub async fn describe(&self, table: &TableName) -> Result<Option<Vec<LiveColumn>>, SqlError> {
        let Some(rows) = self
            .show_table(&format!("DESC {}", table.quoted()), table)
            .await?
        else {
            return Ok(None);
        };
        let mut columns = live_columns(&rows)?;
        for column in columns
            .iter_mut()
            .filter(|column| DorisType::lacks_sizes(&column.described_type))
        {
            if let Some(full) = self.column_detail(table, &column.name, "Type").await? {
                column.described_type = full;
            }
        }
        Ok(Some(columns))
    }

    /// Empty if there is no such database.
    pub async fn tables(&self, database: &str) -> Result<Vec<String>, SqlError> {
        if !column(&self.show("SHOW DATABASES").await?, 0)?
            .iter()
            .any(|name| name == database)
        {
            return Ok(Vec::new());
        }
        column(
            &self
                .show(&format!("SHOW TABLES FROM {}", quote_identifier(database)))
                .await?,
            0,
        )
    }

    /// What `SHOW CREATE TABLE` prints.
    pub async fn definition(&self, table: &TableName) -> Result<String, SqlError> {
        Ok(column(
            &self
                .show(&format!("SHOW CREATE TABLE {}", table.quoted()))
                .await?,
            1,
        )?
        .concat())
    }

    /// The names of the table's synchronous materialized views and rollups.
    pub async fn materialized_views(&self, table: &TableName) -> Result<Vec<String>, SqlError> {
        let rows = self.show(&format!("DESC {} ALL", table.quoted())).await?;
        // The table itself comes first, and a running ALTER lists its copies.
        let names = column(&rows, "IndexName")?.into_iter().skip(1);
        Ok(names
            .filter(|name| !name.is_empty() && !name.starts_with("__doris_shadow_"))
            .collect())
    }

    /// `None` if Doris has no such table or column.
    pub async fn column_comment(
        &self,
        table: &TableName,
        column: &str,
    ) -> Result<Option<String>, SqlError> {
        self.column_detail(table, column, "Comment").await
    }

    async fn column_detail(
        &self,
        table: &TableName,
        column: &str,
        detail: &str,
    ) -> Result<Option<String>, SqlError> {
        let rows = self
            .show_table(&format!("SHOW FULL COLUMNS FROM {}", table.quoted()), table)
            .await?;
        for row in rows.unwrap_or_default() {
            if text(&row, "Field")? == column {
                return text(&row, detail).map(Some);
            }
        }
        Ok(None)
    }

    /// The table's newest schema-change job.
    pub async fn latest_job(&self, table: &TableName) -> Result<Option<AlterJob>, SqlError> {
        let rows = self
            .show(&format!(
                "SHOW ALTER TABLE COLUMN FROM {}",
                quote_identifier(&table.database)
            ))
            .await?;
        latest_job(&rows, table, self.table_case().await?)
    }
}

fn live_columns(rows: &[Row]) -> Result<Vec<LiveColumn>, SqlError> {
    let column = |row: &Row| {
        Ok(LiveColumn {
            name: text(row, "Field")?,
            described_type: text(row, "Type")?,
            key: text(row, "Key")? == "true",
            default: cell(row, "Default")?,
        })
    };
    rows.iter().map(column).collect()
}

fn latest_job(
    rows: &[Row],
    table: &TableName,
    case: TableCase,
) -> Result<Option<AlterJob>, SqlError> {
    let mut jobs = Vec::new();
    for row in rows {
        if case.is_same(
            &TableName::new(&table.database, text(row, "TableName")?),
            table,
        ) {
            let id = text(row, "JobId")?
                .parse()
                .map_err(|_| SqlError::LacksColumn("JobId with a number".into()))?;
            jobs.push(AlterJob {
                id,
                state: text(row, "State")?,
                message: text(row, "Msg")?,
            });
        }
    }
    Ok(jobs.into_iter().max_by_key(|job| job.id))
}

fn cell(row: &Row, column: impl ColumnIndex + Display + Copy) -> Result<Option<String>, SqlError> {
    let bytes: Option<Option<Vec<u8>>> = row.get_opt(column).and_then(Result::ok);
    let bytes = bytes.ok_or_else(|| SqlError::LacksColumn(column.to_string()))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

/// NULL reads as an empty text.
pub(crate) fn text(
    row: &Row,
    column: impl ColumnIndex + Display + Copy,
) -> Result<String, SqlError> {
    cell(row, column).map(Option::unwrap_or_default)
}

fn column(
    rows: &[Row],
    column: impl ColumnIndex + Display + Copy,
) -> Result<Vec<String>, SqlError> {
    rows.iter().map(|row| text(row, column)).collect()
}

pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// Some releases unescape a default and some do not, so a text that needs an escape has no
/// spelling.
pub fn quote_default(text: &str) -> Option<String> {
    let quote = ['\'', '"']
        .into_iter()
        .find(|&quote| !text.contains([quote, '\\']))?;
    Some(format!("{quote}{text}{quote}"))
}

#[cfg(test)]
mod tests {
    use mysql_async::Column;
    use mysql_async::consts::ColumnType;

    use super::*;

    fn row(cells: &[(&str, &str)]) -> Row {
        let column =
            |name: &str| Column::new(ColumnType::MYSQL_TYPE_VARCHAR).with_name(name.as_bytes());
        let values = cells.iter().map(|(_, value)| Value::from(*value)).collect();
        mysql_common::row::new_row(values, cells.iter().map(|(name, _)| column(name)).collect())
    }

    fn job(id: &str, table: &str) -> Row {
        row(&[
            ("JobId", id),
            ("TableName", table),
            ("State", "FINISHED"),
            ("Msg", ""),
        ])
    }

    #[test]
    fn a_reply_without_a_column_is_an_error_that_names_it() {
        let cells = [
            ("Field", "id"),
            ("Type", "int"),
            ("Key", "true"),
            ("Default", ""),
        ];
        assert!(live_columns(&[row(&cells)]).unwrap()[0].key);
        for place in 0..cells.len() {
            let mut fewer = cells.to_vec();
            let (name, _) = fewer.remove(place);
            let error = live_columns(&[row(&fewer)]).unwrap_err();
            assert!(matches!(error, SqlError::LacksColumn(lacking) if lacking == name));
        }
        let table = TableName::new("d", "t");
        for unreadable in [
            row(&[("JobId", "1"), ("TableName", "t"), ("Msg", "")]),
            job("first", "t"),
        ] {
            assert!(matches!(
                latest_job(&[unreadable], &table, TableCase::Counts),
                Err(SqlError::LacksColumn(_))
            ));
        }
    }

    #[test]
    fn a_job_is_matched_as_doris_matches_the_names_of_tables() {
        let rows = [
            job("9", "Cased"),
            job("10", "Cased"),
            job("11", "cased"),
            job("12", "other"),
        ];
        let latest = |case| {
            latest_job(&rows, &TableName::new("d", "Cased"), case)
                .unwrap()
                .unwrap()
                .id
        };
        assert_eq!(
            (latest(TableCase::Counts), latest(TableCase::Ignored)),
            (10, 11)
        );
    }
}
