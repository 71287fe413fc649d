//! What would become of one table, for commands that run no applier. No I/O happens here.

use lockstep_config::{Config, Policy};
use lockstep_table::{TableDef, TableName};

use super::adopt::{Adoption, ExistingTable, Way};
use super::context::PlanContext;
use super::new_tables::create;
use crate::model::error::ApplyError;
use crate::model::owner::{OPEN, mark};
use crate::model::renames::policy_of;
use crate::model::tables::{DorisTable, TargetTables};
use crate::state::record::Stored;

pub enum Preview {
    /// These statements would create it.
    Create(Vec<String>),
    Stay,
    Rebuild(&'static str),
    /// It would be adopted in the way that the text tells.
    Adopt(&'static str),
    /// The table, or the applier, would stop for this reason.
    Stop(String),
}

/// A MySQL table's name, its definition as it is published, and its size in bytes.
pub type Source<'a> = (&'a TableName, &'a TableDef, u64);

/// `existing` is someone else's table of the name that this one is to get.
pub fn preview(
    config: &Config,
    source @ (name, definition, _): Source,
    stored: Option<&Stored>,
    existing: Option<&ExistingTable>,
    backends: usize,
) -> Preview {
    let policy = policy_of(
        name,
        stored.map_or(&[], |stored| &stored.retained_as),
        &config.tables,
    );
    let (sink, owner) = (&config.doris, mark(config));
    let context = PlanContext::new(sink, name, &policy, backends);
    let previewed = match (
        stored.filter(|stored| stored.targets.target().is_some()),
        existing,
    ) {
        (Some(stored), _) if let Some(reason) = moved_database(stored, sink) => {
            Ok(Preview::Stop(reason))
        }
        (Some(stored), _) => context.layout(definition, &stored.targets).map(|_| {
            stored
                .outdated_by(&sink.time_zone, &policy)
                .map_or(Preview::Stay, Preview::Rebuild)
        }),
        (None, Some(existing)) => {
            Adoption::of(existing, definition, &context, &owner).map(|adoption| {
                Preview::Adopt(match adoption.way {
                    Way::AsItIs => "it is used as it is",
                    Way::Copy(_) => {
                        "its rows are copied, and the original stays under another name"
                    }
                    Way::Replace if adoption.loses_key() => {
                        "a snapshot fills a successor that lacks its key, unless table.key names that; the original stays under another name"
                    }
                    Way::Replace => {
                        "a snapshot fills its successor, and the original stays under another name"
                    }
                })
            })
        }
        (None, None) => statements(source, &context, &owner).map(Preview::Create),
    };
    previewed.unwrap_or_else(|error| Preview::Stop(error.to_string()))
}

/// The statements that make a table which other programs can load, and which any pipeline adopts.
pub fn create_for_anyone(
    config: &Config,
    source: Source,
    backends: usize,
) -> anyhow::Result<Vec<String>> {
    let policy = Policy::of(source.0, &config.tables);
    Ok(statements(
        source,
        &PlanContext::new(&config.doris, source.0, &policy, backends),
        OPEN,
    )?)
}

fn statements(
    (_, definition, bytes): Source,
    context: &PlanContext,
    owner: &str,
) -> Result<Vec<String>, ApplyError> {
    let table = DorisTable {
        name: context.name.clone(),
        layout: context.layout(definition, &TargetTables::default())?,
    };
    Ok(create(&table, bytes, context)
        .iter()
        .map(|step| step.sql(owner))
        .collect())
}

/// Following the change would drop the tables that people read.
pub(crate) fn moved_database(stored: &Stored, sink: &lockstep_config::Doris) -> Option<String> {
    let has_moved = stored.targets.target().is_some()
        && !stored.database.is_empty()
        && stored.database != sink.database;
    has_moved.then(|| {
        format!(
            "sink {} made its tables with doris.database = {:?}; set it back, or fill the new place under another doris.sink",
            &*sink.sink, stored.database
        )
    })
}
