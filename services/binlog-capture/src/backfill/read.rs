//! The reads of a snapshot. They run beside the stream, in autocommit and without locks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_rows::{RowCodec, RowError, SNAPSHOT_SESSION};
use lockstep_table::{TableDef, TableName, quote_identifier};
use lockstep_wire::fields;
use mysql_async::Row;
use mysql_async::prelude::Queryable;
use tokio::sync::{mpsc, oneshot};

use super::index_order::{IndexOrder, IndexPart, prefixes_of_key};
use super::ranges::{Bound, Range};
use super::rows::{BadRow, Rows};
use crate::source::gtid::GtidSet;
use crate::source::link::Link;
use crate::source::position::{FilePosition, Visible};
use crate::source::server::{
    CROWDED, INTERRUPTED, LOCK_WAIT_TIMEOUT, Server, binlog_end, error_code,
};
use crate::transform::Transform;

/// What a chunk should weigh. One is given up at twice this.
pub const CHUNK_BYTES: usize = 3 << 20;
/// How long a table waits after a read that failed.
pub const REST: Duration = Duration::from_secs(5);
const WATCH_FOR_ALTER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Reader {
    pub server: Server,
    pub name: TableName,
    pub definition: Arc<TableDef>,
    pub codec: Arc<RowCodec>,
    pub transform: Transform,
    /// What the stream had seen when the read was ordered.
    pub seen: Option<GtidSet>,
}

#[expect(clippy::large_enum_variant, reason = "There is one for each chunk.")]
pub enum Answer {
    /// The key that ends a chunk, unless the whole range is one.
    Bound {
        bound: Option<Bound>,
        table_rows: Option<u64>,
    },
    Chunk {
        rows: Rows,
        ordering: String,
    },
    TooHeavy {
        rows_that_fit: usize,
    },
}

/// What a scan tells the stream. The scan goes on when it is answered.
pub enum ScanStep {
    /// The scan sees all of `visible`, and nothing after `end`.
    Opened {
        visible: Visible,
        end: FilePosition,
        table_rows: u64,
        /// It may also see rows of statements that began in this second or before, and are logged
        /// later.
        dirty_until: Option<u32>,
    },
    /// It is answered once the stream is there.
    CatchUp {
        end: FilePosition,
    },
    Rows(Rows),
}

pub type ScanSteps = mpsc::UnboundedSender<(u64, ScanStep, oneshot::Sender<()>)>;

/// Gives the connection back to the pool, with the pool's session.
async fn release(mut link: Link) -> Result<()> {
    if link.has_own_session {
        link.run(SNAPSHOT_SESSION).await?;
        link.has_own_session = false;
    }
    Ok(())
}

impl Reader {
    fn key_list(&self, each: impl Fn(String) -> String) -> String {
        self.definition
            .key()
            .iter()
            .map(|column| each(quote_identifier(&column.name)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn key_names(&self) -> Vec<&str> {
        self.definition
            .key()
            .iter()
            .map(|column| column.name.as_str())
            .collect()
    }

    async fn index_order(&self, link: &mut Link) -> Result<IndexOrder> {
        let key = self.key_names();
        if key.len() < 2 {
            return Ok(IndexOrder::default());
        }
        let text = |row: &Row, column: &str| {
            row.get_opt::<String, _>(column)
                .and_then(Result::ok)
                .unwrap_or_default()
        };
        let mut parts = Vec::new();
        for row in link
            .query::<Row>(&format!("SHOW INDEX FROM {}", self.name.quoted()))
            .await?
        {
            let (index, column) = (text(&row, "Key_name"), text(&row, "Column_name"));
            parts.push(IndexPart {
                index,
                column,
                is_descending: text(&row, "Collation") == "D",
            });
        }
        Ok(IndexOrder::of(&key, &parts))
    }

    pub(super) fn select(&self, list: &str, condition: &str) -> String {
        format!(
            "SELECT {list} FROM {}{} WHERE {condition}",
            self.name.quoted(),
            self.codec.index_hint()
        )
    }

    /// A connection with the session that the table needs. Unless it is given to `release`, it may
    /// be closed.
    pub(super) async fn connect(&self) -> Result<Link> {
        let mut link = self.server.reader().await?;
        if let Some(settings) = lockstep_rows::own_session(&self.codec) {
            link.has_own_session = true;
            link.run(settings).await?;
        }
        Ok(link)
    }

    /// InnoDB's estimate. The one in `information_schema` can be a day old.
    pub async fn estimate_rows(&self) -> Result<u64> {
        let sql = format!(
            "EXPLAIN /*!80032 FORMAT = TRADITIONAL */ {}",
            self.select("1", "TRUE")
        );
        let plan: Option<Row> = self.server.reader().await?.first(&sql).await?;
        Ok(plan
            .and_then(|plan| plan.get_opt("rows")?.ok())
            .unwrap_or(0))
    }

    /// If the range is more than a chunk, it also `estimates` the table's rows.
    pub async fn probe(&self, range: &Range, rows: usize, estimates: bool) -> Result<Answer> {
        let mut link = self.connect().await?;
        self.ensure_no_nulls(&mut link, range).await?;
        let order = self.index_order(&mut link).await?;
        let (list, last_row) = (
            self.codec.bound_select_list(),
            format!("LIMIT 1 OFFSET {}", rows - 1),
        );
        // An index on a prefix gives no order, so MySQL would sort all that is left of the table. Read
        // as it lies, it still tells about where the chunk ends.
        let mut rough = None;
        if let Some(prefixes) = prefixes_of_key(&self.definition) {
            let condition = range.condition(&self.codec, &order);
            let row = self.select(&prefixes, &condition);
            let sql = format!("SELECT {list} FROM ({row} {last_row}) cut WHERE {condition}");
            rough = self.bound(&mut link, &sql).await?;
        }
        let near = Range {
            after: range.after.clone(),
            up_to: rough.clone().or(range.up_to.clone()),
        };
        let select = self.select(list, &near.condition(&self.codec, &order));
        let sql = format!(
            "{select} ORDER BY {} {last_row}",
            order.order_by(&self.key_names())
        );
        let exact = self.bound(&mut link, &sql).await?;
        release(link).await?;
        let bound = exact.or(rough);
        let table_rows = if estimates && bound.is_some() {
            Some(self.estimate_rows().await?)
        } else {
            None
        };
        Ok(Answer::Bound { bound, table_rows })
    }

    /// No range has a row with NULL in a column of `table.key`, so the first one asks for them. The
    /// stream meets any that come later.
    async fn ensure_no_nulls(&self, link: &mut Link, range: &Range) -> Result<()> {
        for column in self.definition.key() {
            if column.nullable && range.after.is_none() {
                let condition = format!("{} IS NULL LIMIT 1", quote_identifier(&column.name));
                let found = link.first::<u8>(&self.select("1", &condition)).await?;
                ensure!(found.is_none(), RowError::null_in_chosen_key(&column.name));
            }
        }
        Ok(())
    }

    async fn bound(&self, link: &mut Link, sql: &str) -> Result<Option<Bound>> {
        let row: Option<Row> = link
            .ask(|connection| connection.exec_first(sql, ()))
            .await?;
        let bound = row.map(|row| lockstep_rows::bound_literals(&self.codec, &row));
        Ok(bound.transpose()?)
    }

    /// Reads a chunk, and gives a position after which nothing that the chunk shows was logged.
    pub async fn chunk(&self, range: &Range) -> Result<(Answer, FilePosition)> {
        let mut connection = self.connect().await?;
        self.ensure_no_nulls(&mut connection, range).await?;
        let order = self.index_order(&mut connection).await?;
        let condition = range.condition(&self.codec, &order);
        let mut answer = self
            .rows(&mut connection, &condition, CHUNK_BYTES + CHUNK_BYTES / 8)
            .await?;
        if let Answer::Chunk { rows, ordering } = &mut answer {
            crate::schema::zone::check_keys(&self.definition, rows.iter().map(|(key, _)| key))?;
            let collations = self.key_list(|column| format!("COLLATION(MAX({column}))"));
            let sql = self.select(&format!("CONCAT_WS(',', {collations})"), "FALSE");
            *ordering = connection.first::<String>(&sql).await?.unwrap_or_default() + &order.mark();
        }
        let end = binlog_end(&mut connection).await?;
        release(connection).await?;
        Ok((answer, end))
    }

    /// Reads the rows of some keys, with a position as `chunk` gives one.
    pub async fn rows_of(&self, keys: &[Vec<u8>]) -> Result<(Answer, FilePosition)> {
        let conditions = keys.iter().filter_map(|key| {
            lockstep_rows::key_condition(&self.codec, fields(key).map(|(_, value)| value))
        });
        self.rows_where_any(conditions.collect()).await
    }

    /// Does as `rows_of` for JSON objects that have values of any columns.
    pub async fn rows_with(&self, values: &[String]) -> Result<(Answer, FilePosition)> {
        let condition = |values: &String| {
            lockstep_rows::values_condition(&self.codec, fields(values.as_bytes()))
        };
        let conditions: Option<_> = values.iter().map(condition).collect();
        let unfit = || BadRow("a value does not fit its column".into());
        self.rows_where_any(conditions.ok_or_else(unfit)?).await
    }

    async fn rows_where_any(&self, mut conditions: Vec<String>) -> Result<(Answer, FilePosition)> {
        conditions.push("FALSE".into());
        let condition = conditions.join(" OR ");
        let mut connection = self.connect().await?;
        let answer = self.rows(&mut connection, &condition, 0).await?;
        let end = binlog_end(&mut connection).await?;
        release(connection).await?;
        Ok((answer, end))
    }

    /// Nothing, if the row is gone. Under a collation, it may have another spelling of the key.
    pub async fn row_of(&self, key: &[u8]) -> Result<Rows> {
        Ok(
            if let (Answer::Chunk { rows, .. }, _) = self.rows_of(&[key.into()]).await? {
                rows
            } else {
                Rows::default()
            },
        )
    }

    async fn rows(
        &self,
        link: &mut Link,
        condition: &str,
        expected_bytes: usize,
    ) -> Result<Answer> {
        self.server.catch_up(link, self.seen.as_ref()).await?;
        let (mut found, mut is_too_heavy) = (Rows::with_capacity(expected_bytes), false);
        link.holds_table = true;
        let (connection, watch) = link.parts();
        let mut result = watch
            .answer(connection.exec_iter(self.select(self.codec.select_list(), condition), ()))
            .await?;
        while let Some(row) = watch.answer(result.next()).await? {
            is_too_heavy = found.size() > 2 * CHUNK_BYTES;
            if !is_too_heavy {
                found.push(self, &row)?;
            }
        }
        link.holds_table = false;
        // No smaller chunk could part the rows of one key.
        if let Some(error) = found
            .mark_duplicates(&self.definition)
            .filter(|_| is_too_heavy)
        {
            return Err(error.into());
        }
        Ok(match is_too_heavy {
            true => Answer::TooHeavy {
                rows_that_fit: found.count(),
            },
            false => Answer::Chunk {
                rows: found,
                ordering: String::new(),
            },
        })
    }

    /// Reads a table without a key, in one transaction and in pieces of at most `rows`. Returns how
    /// long it waited for the stream and the limit on rows, which is not the source's time.
    pub async fn scan(&self, job: u64, rows: usize, steps: &ScanSteps) -> Result<Duration> {
        let table_rows = self.estimate_rows().await?;
        let link = &mut self.connect().await?;
        link.holds_table = true;
        let mut waited = Duration::ZERO;
        let mut tell = async |step| {
            let ((sender, answer), asked) = (oneshot::channel(), Instant::now());
            steps.send((job, step, sender)).ok();
            let answer = answer.await;
            waited += asked.elapsed();
            answer
        };
        let read = async {
            loop {
                let visible = self.server.catch_up(link, self.seen.as_ref()).await?;
                link.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
                    .await?;
                let end = binlog_end(link).await?;
                if tell(ScanStep::Opened {
                    visible,
                    end,
                    table_rows,
                    dirty_until: None,
                })
                .await
                .is_ok()
                {
                    break;
                }
                link.run("COMMIT").await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            let mut found = Rows::default();
            let (connection, watch) = link.parts();
            let mut result = watch
                .answer(connection.exec_iter(self.select(self.codec.select_list(), "TRUE"), ()))
                .await?;
            while let Some(row) = watch.answer(result.next()).await? {
                found.push(self, &row)?;
                if found.size() >= CHUNK_BYTES || found.count() >= rows {
                    tell(ScanStep::Rows(std::mem::take(&mut found))).await?;
                }
            }
            link.run("COMMIT").await?;
            link.holds_table = false;
            anyhow::Ok(tell(ScanStep::Rows(found)).await?)
        };
        tokio::select! {
            read = read => read?,
            blocked = self.watch_for_alter() => blocked?,
        }
        Ok(waited)
    }

    /// An ALTER that waits behind the scan blocks the application, and blocks this read too.
    pub(super) async fn watch_for_alter(&self) -> Result<()> {
        loop {
            tokio::time::sleep(WATCH_FOR_ALTER).await;
            let sql = format!("SELECT 1 FROM {} LIMIT 0", self.name.quoted());
            let error = self.server.control().await?.run(&sql).await.err();
            ensure!(
                error.as_ref().and_then(error_code) != Some(LOCK_WAIT_TIMEOUT),
                "the scan gave way to a waiting ALTER"
            );
        }
    }
}

/// Whether the same read may well succeed later.
pub(super) fn is_passing(error: &anyhow::Error) -> bool {
    error_code(error).map_or(!error.is::<RowError>() && !error.is::<BadRow>(), |code| {
        CROWDED.contains(&code) || INTERRUPTED.contains(&code)
    })
}
