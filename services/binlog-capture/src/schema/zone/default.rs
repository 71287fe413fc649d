//! Watches the server's default zone, whose changes the binlog does not have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_rows::Zoned;
use lockstep_table::TableName;
use lockstep_wire::Cause;
use mysql_async::prelude::Queryable;

use super::offsets::daily_offsets;
use crate::schema::catalog::Catalog;
use crate::schema::entry::Entry;
use crate::source::server::{CROWDED, Server, error_code};

const INTERVAL: Duration = Duration::from_millis(250);
/// The rules of a zone that is always 0 seconds ahead of UTC.
const UTC: &str = "0";

pub struct DefaultZone {
    /// Tells the zone in which tables were read from any that gives other local times. The
    /// checkpoint holds it.
    pub rules: Option<String>,
    name: String,
    /// `SYSTEM` can be another zone after each restart of the server, so its name is not enough.
    has_checked_rules: bool,
    checked: Option<Instant>,
    /// The captured tables that depend on the zone, and the catalog's generation when they were
    /// listed.
    tables: Vec<TableName>,
    generation: Option<u64>,
}

impl DefaultZone {
    pub async fn resume(
        mut rules: Option<String>,
        server: &Server,
        catalog: &mut Catalog,
    ) -> Result<Self> {
        for name in catalog.names_where(|_, entry| lacks_storage(entry)) {
            learn_storage(server, catalog, &name).await?;
            // The release that left out the storage read every table in UTC.
            rules.get_or_insert(UTC.into());
        }
        let name = name(server).await?;
        Ok(Self {
            rules,
            name,
            has_checked_rules: false,
            checked: None,
            tables: Vec::new(),
            generation: None,
        })
    }

    /// Asks the server only while some table depends on its zone.
    pub async fn watch(&mut self, server: &Server, catalog: &mut Catalog) -> Result<()> {
        if self
            .checked
            .is_some_and(|checked| checked.elapsed() < INTERVAL)
        {
            return Ok(());
        }
        self.checked = Some(Instant::now());
        if self.generation.replace(catalog.generation) != Some(catalog.generation) {
            self.tables = catalog.names_where(|name, entry| {
                Zoned::of(&entry.definition).is_some() && catalog.filter.captures(name)
            });
        }
        if self.tables.is_empty() {
            return Ok(());
        }
        match self.has_changed(server).await {
            Ok(true) => {
                for table in &self.tables {
                    catalog.request_snapshot(
                        table,
                        Cause::Requested,
                        "MySQL's default time zone changed",
                    );
                }
                Ok(())
            }
            Err(error) if !error_code(&error).is_some_and(|code| CROWDED.contains(&code)) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    async fn has_changed(&mut self, server: &Server) -> Result<bool> {
        if self.has_checked_rules && name(server).await? == self.name {
            return Ok(false);
        }
        let (name, rules) = name_and_rules(server).await?;
        let has_changed = self
            .rules
            .as_ref()
            .map_or(name != self.name, |known| *known != rules);
        self.name = name;
        self.rules = Some(rules);
        self.has_checked_rules = true;
        Ok(has_changed)
    }
}

async fn name(server: &Server) -> Result<String> {
    server
        .control()
        .await?
        .first("SELECT @@GLOBAL.time_zone")
        .await?
        .context("MySQL does not tell its time zone")
}

/// A fixed zone's rules are its offset. Any other's are its name and a checksum of its offsets on
/// each day.
async fn name_and_rules(server: &Server) -> Result<(String, String)> {
    let offsets = daily_offsets("@@GLOBAL.time_zone");
    let sql = format!(
        "SELECT @@GLOBAL.time_zone, MIN(ahead), MAX(ahead), SUM(CRC32(CONCAT(n, ' ', ahead)))
         FROM ({offsets}) offsets"
    );
    let found: Option<(String, i64, i64, String)> = server.control().await?.first(&sql).await?;
    let (name, least, most, checksum) = found.context("MySQL does not tell its time zone")?;
    let rules = if least == most {
        least.to_string()
    } else {
        format!("{name} {checksum}")
    };
    Ok((name, rules))
}

/// Release 0.1.0 did not note whether a generated column is stored.
fn lacks_storage(entry: &Entry) -> bool {
    lockstep_table::read_in_zone(&entry.definition)
        .iter()
        .any(|column| column.is_stored.is_none())
}

/// A column that the server no longer has counts as both virtual and stored, until the stream
/// reaches its DDL.
async fn learn_storage(server: &Server, catalog: &mut Catalog, table: &TableName) -> Result<()> {
    let sql = "SELECT column_name, extra NOT LIKE '%VIRTUAL%' FROM information_schema.columns \
        WHERE table_schema = ? AND table_name = ?";
    let found: Vec<(String, bool)> = server
        .control()
        .await?
        .ask(|connection| connection.exec(sql, (&table.database, &table.table)))
        .await?;
    catalog.edit(table, |entry| {
        for column in &mut Arc::make_mut(&mut entry.definition).columns {
            if column.generated.is_some() && column.is_stored.is_none() {
                column.is_stored = found
                    .iter()
                    .find(|(name, _)| *name == column.name)
                    .map(|(_, is_stored)| *is_stored);
            }
        }
    });
    Ok(())
}
