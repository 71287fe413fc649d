//! Tries what the applier and the writers need of Doris, and changes nothing.

use anyhow::{Result, bail};
use bytes::Bytes;
use lockstep_table::TableName;
use lockstep_telemetry::{Finding, Grade};
use lockstep_wire::{SchemaVersion, TableId};

use crate::reply::NO_RIGHT;
use crate::{Frontend, Load, LoadError, Sql, names};

/// `databases` are those that would be loaded into.
pub async fn findings(config: &lockstep_config::Doris, databases: &[String]) -> Vec<Finding> {
    let (sql, frontend) = tokio::join!(Sql::connect(config), Frontend::connect(config));
    let mut findings = vec![
        Finding::of_attempt("doris.query_address", "a login", &sql),
        Finding::of_attempt("doris.http_address", "a login", &frontend),
    ];
    let Ok(frontend) = frontend else { return findings };
    let live = frontend.live_backends().await.map_or(0, |backends| backends.len());
    let wanted = config.replication.map_or(1, |replicas| replicas.get().into());
    findings.push(Finding::new("live backends", live, format!("at least {wanted}")).unless(
        live >= wanted,
        Grade::Failure,
        "start more backends, or lower doris.replication",
    ));
    for database in databases.iter().filter(|_| live > 0) {
        let tried = try_load(&frontend, database).await;
        findings.push(Finding::of_attempt(&format!("Stream Load into {}", database.escape_debug()), "allowed", &tried));
    }
    findings
}

/// A backend checks the account's rights before it looks for the table, and no table has this name.
async fn try_load(frontend: &Frontend, database: &str) -> Result<()> {
    let table: TableName = names::scratch_table("check", database, TableId(0), SchemaVersion(0));
    match Load::new(table, ["id"].into_iter(), Bytes::new(), 0).send(frontend).await {
        Err(error @ (LoadError::Retry(_) | LoadError::Rejected { fix: NO_RIGHT, .. })) => bail!(error),
        _ => Ok(()),
    }
}
