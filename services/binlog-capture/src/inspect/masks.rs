//! What capture would hold back if it started now, for `lockstep check` and `lockstep plan`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_telemetry::{Finding, Grade};
use lockstep_wire::Cause;

use super::Definition;
use crate::schema::catalog::Catalog;
use crate::schema::masks::suspicion::column_names;
use crate::schema::masks::{self, guard, unmatched};
use crate::schema::resolver::{self, Found};
use crate::source::server::Server;

#[derive(Default)]
pub struct Holds {
    /// The tables that are held back, each with its cause and fix.
    pub tables: BTreeMap<TableName, String>,
    pub findings: Vec<Finding>,
}

impl Holds {
    pub(super) fn add(&mut self, name: &TableName, reason: &str) {
        self.tables.insert(name.clone(), reason.into());
        let finding = Finding::new(name, "held back", "published");
        self.findings
            .push(finding.unless(false, Grade::Failure, reason));
    }
}

/// `catalog` is the checkpoint's. Also gives the captured `tables` the masks that have followed
/// renames.
pub async fn preview(
    server: &Server,
    mut catalog: Catalog,
    tables: &mut [(TableName, Definition)],
) -> Result<Holds> {
    let listed: BTreeSet<_> = server
        .tables(false)
        .await?
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    catalog.masks.note_uncovered(
        listed
            .iter()
            .filter(|name| !catalog.filter.covers(&name.database)),
    );
    catalog.follow_filter();
    for name in catalog
        .names_where(|name, _| catalog.filter.covers(&name.database) && !listed.contains(name))
    {
        catalog.remove_missing(&name);
    }
    let is_excluded =
        |name: &&TableName| catalog.filter.covers(&name.database) && !catalog.filter.captures(name);
    let excluded = listed
        .iter()
        .filter(is_excluded)
        .filter(|name| catalog.masks.names(name))
        .cloned()
        .collect();
    let mut definitions = Vec::new();
    for (name, found) in resolver::read_tables(server, excluded).await? {
        if let Found::Table { definition, .. } = found {
            definitions.push((name, Some(definition)));
        }
    }
    for (name, definition) in &*tables {
        definitions.push((
            name.clone(),
            definition
                .as_ref()
                .ok()
                .map(|(definition, _)| definition.clone()),
        ));
    }
    definitions.sort_by_key(|(name, _)| masks::originals(name).next().is_some());
    for (name, definition) in definitions {
        let known = catalog
            .get(&name)
            .filter(|entry| !entry.is_unresolved())
            .map(|entry| column_names(&entry.definition));
        if known.is_none() || known != definition.as_ref().map(column_names) {
            catalog.invalidate_schema(&name, Cause::Added, "the checkpoint is behind");
            if let Some(definition) = definition {
                catalog.resolve(&name, definition, 0);
            }
        }
    }
    guard::review(&mut catalog);

    let mut holds = Holds::default();
    for unmatched in unmatched::find(&catalog) {
        let finding = Finding::new(unmatched.subject, "unmatched", "matched");
        holds
            .findings
            .push(finding.unless(false, Grade::Failure, unmatched.reason));
    }
    for (name, definition) in tables {
        let (Some(entry), Ok((definition, _))) = (catalog.get(name), definition) else {
            continue;
        };
        masks::inherit(&entry.definition.masked, definition);
        definition.masked = catalog.masks.masked(name, definition);
        if let Some(reason) = &entry.trail.held {
            holds.add(name, reason);
        }
    }
    Ok(holds)
}
