//! Statements in another producer's records, which are not trusted if they come late.

use anyhow::Result;
use lockstep_ddl::{Change, Session, Statement};
use lockstep_table::TableName;
use lockstep_telemetry::metrics::CAPTURE_IGNORED;

use super::changes;
use super::stages::Stages;
use crate::rows::may_change_defaults;
use crate::schema::statement;
use crate::source::origin::Stamp;
use crate::source::position::FilePosition;

const LATE: &str = "its statement reached Kafka late";

pub async fn take(
    stages: &mut Stages<'_>,
    database: String,
    text: String,
    at: FilePosition,
    stamp: Stamp,
    is_late: bool,
) -> Result<()> {
    // A commit must not find the statement noted before it is applied.
    stages.durable.commit_rows()?;
    if !stages.durable.upstream().order.is_new_statement(at, &text) {
        return Ok(());
    }
    let facts = &stages.server.facts;
    let session = Session {
        database: Some(database).filter(|database| !database.is_empty()),
        server_charset: Some(stages.server.default_charset().await?),
        // No record tells these two, so a value that depends on them is read from MySQL.
        time_zone: Some("unknown".into()),
        unix_micros: i64::MIN,
        lower_case_names: facts.lower_case_names,
        mariadb: facts.is_mariadb,
        major_version: Some(facts.major_version),
        ..Session::default()
    };
    let Statement::Changes(mut changes) = changes::interpret(&mut stages.durable, &text, &session)
    else {
        CAPTURE_IGNORED
            .with_label_values(&["no_captured_change"])
            .inc();
        return Ok(());
    };
    let tables = changes.iter().flat_map(|change| match change {
        Change::Truncated { name } => vec![name.clone()],
        Change::DatabaseDropped { name } => stages
            .durable
            .catalog
            .names_in(Some(std::slice::from_ref(name))),
        other => other.redefined().into_iter().cloned().collect(),
    });
    let tables: Vec<_> = tables.collect();
    let order = &mut stages.durable.upstream().order;
    let is_doubtful = is_late || tables.iter().any(|table| order.was_read_after(table, at));
    order.note_changed(at, tables.clone());
    if is_doubtful {
        let dropped = changes
            .extract_if(.., |change| {
                matches!(change, Change::DatabaseDropped { .. })
            })
            .count();
        let unknown = |name: &TableName| Change::unknown(name.clone(), LATE);
        changes.extend(tables.iter().filter(|_| dropped > 0).map(unknown));
    }
    if at < stages.durable.upstream().defaults_read_at && may_change_defaults(&text) {
        let reason = "a column's default may have been taken for its value".to_owned();
        changes.extend(tables.into_iter().map(|name| Change::RowsChanged {
            name,
            reason: reason.clone(),
        }));
    }
    let logged = statement::Logged {
        text,
        session,
        doubt: is_doubtful.then_some(LATE),
        ..Default::default()
    };
    changes::apply(stages, changes, &logged, stamp).await
}
