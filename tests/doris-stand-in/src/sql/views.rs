//! Views, asynchronous materialized views and grants. Each knows a table by its name alone, so none
//! blocks a statement on that table, and each applies to whichever table has the name.

use anyhow::{Context, Result, bail, ensure};

use super::pruning;
use super::query::Relation;
use super::statement::{Condition, Select, TableName};
use crate::cluster::Cluster;
use crate::cluster::database::Table;
use crate::not_modelled;

pub struct View {
    /// Its table's name is qualified.
    query: Select,
    stored: Option<Stored>,
}

/// An asynchronous materialized view's rows, as of its last refresh.
struct Stored {
    rows: Relation,
    outdated: bool,
}

pub enum Definition {
    Create {
        query: Box<Select>,
        materialized: bool,
    },
    Refresh,
}

/// The rows of a table or a view. Those that do not meet the condition may be left out.
pub fn read(
    cluster: &mut Cluster,
    database: &str,
    name: &str,
    condition: Option<&Condition>,
) -> Result<Relation> {
    let database = cluster.database(database)?;
    match database.views.get(&database.stored_name(name)) {
        Some(View {
            stored: Some(stored),
            ..
        }) => Ok(stored.rows.clone()),
        Some(View { query, .. }) => {
            let query = query.clone();
            evaluate(cluster, query)
        }
        None => Ok(scan(database.table(name)?, condition)),
    }
}

fn scan(table: &mut Table, condition: Option<&Condition>) -> Relation {
    let (storage, columns) = (&mut table.storage, table.schema.columns.clone());
    let rows = condition
        .and_then(|condition| pruning::candidates(storage, &columns, condition))
        .unwrap_or_else(|| storage.scan().map(|(cells, _)| cells.clone()).collect());
    Relation { columns, rows }
}

fn evaluate(
    cluster: &mut Cluster,
    Select {
        is_distinct,
        items,
        from,
        selection,
    }: Select,
) -> Result<Relation> {
    ensure!(!is_distinct, not_modelled("DISTINCT in a view"));
    let Some(TableName {
        database: Some(database),
        table,
    }) = from
    else {
        bail!(not_modelled("a view on anything but `database`.`table`"));
    };
    let source = scan(cluster.database(&database)?.table(&table)?, None);
    source.select(items, selection, cluster.settings.profile, |_| {
        bail!(not_modelled("a variable or a function in a view"))
    })
}

pub fn define(
    cluster: &mut Cluster,
    database: &str,
    name: &str,
    definition: Definition,
) -> Result<()> {
    let name = &cluster.database(database)?.stored_name(name);
    let (query, materialized) = match definition {
        Definition::Create {
            query,
            materialized,
        } => {
            ensure!(
                !cluster.database(database)?.has(name),
                "Table '{name}' already exists"
            );
            ensure!(
                query.columns().is_some(),
                not_modelled("a view of anything but listed columns")
            );
            (*query, materialized)
        }
        Definition::Refresh => {
            let view = cluster
                .database(database)?
                .views
                .get(name)
                .filter(|view| view.stored.is_some());
            (
                view.with_context(|| format!("Unknown materialized view '{name}'"))?
                    .query
                    .clone(),
                true,
            )
        }
    };
    let rows = evaluate(cluster, query.clone())?;
    let stored = materialized.then_some(Stored {
        rows,
        outdated: false,
    });
    cluster
        .database(database)?
        .views
        .insert(name.to_owned(), View { query, stored });
    Ok(())
}

/// Puts the materialized views on a table in the state `SCHEMA_CHANGE`.
pub fn outdate(cluster: &mut Cluster, database: &str, table: &str) {
    let is_base =
        |from: &TableName| from.database.as_deref() == Some(database) && from.table == table;
    let views = cluster
        .databases
        .values_mut()
        .flat_map(|database| database.views.values_mut());
    for view in views.filter(|view| view.query.from.as_ref().is_some_and(is_base)) {
        view.stored
            .iter_mut()
            .for_each(|stored| stored.outdated = true);
    }
}

/// What `SELECT Name, State FROM mv_infos(...)` answers.
pub fn states(cluster: &mut Cluster, database: &str) -> Result<Relation> {
    let rows = cluster
        .database(database)?
        .views
        .iter()
        .filter_map(|(name, view)| {
            let state = if view.stored.as_ref()?.outdated {
                "SCHEMA_CHANGE"
            } else {
                "NORMAL"
            };
            Some([Some(name.clone()), Some(state.to_owned())])
        });
    Ok(Relation::of_text(["Name", "State"], rows))
}
