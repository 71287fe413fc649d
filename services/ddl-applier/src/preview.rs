//! What a start would do to one table, for `lockstep plan`. No I/O happens here.

use lockstep_config::Config;
use lockstep_doris::names;
use lockstep_table::{TableDef, TableName};

use crate::layout::Layout;
use crate::plan::{Placed, Surroundings, create, foreign};
use crate::stored::Stored;

pub enum Preview {
    /// With the statements.
    Create(Vec<String>),
    Stay,
    Rebuild(&'static str),
    /// The table, or the applier, would stop for this reason.
    Stop(String),
}

/// `is_occupied` tells whether Doris has a table of the name that this one is to get.
pub fn preview(
    config: &Config,
    (name, definition, source_bytes): (&TableName, &TableDef, u64),
    stored: Option<&Stored>,
    is_occupied: bool,
    backends: usize,
) -> Preview {
    let (name, sink) = (names::table_in(&config.doris, name), &config.doris);
    match stored.and_then(|stored| Some((stored, stored.placement.target()?))) {
        Some((stored, _)) if let Some(reason) = moved_database(stored, sink) => Preview::Stop(reason),
        Some((_, target)) if !target.layout.is_in_zone(&sink.time_zone) => Preview::Rebuild("doris.time_zone changed"),
        Some(_) => Preview::Stay,
        None if is_occupied => Preview::Stop(foreign(&name).to_string()),
        None => {
            let surroundings =
                Surroundings { config: sink, backends, occupant: None, keep_on: &[], holders: Vec::new() };
            let steps =
                create(&Placed { name, layout: Layout::of(definition, &sink.time_zone) }, source_bytes, &surroundings);
            Preview::Create(steps.iter().map(|step| step.sql(&crate::owner::mark(config))).collect())
        }
    }
}

/// Following the change would drop the tables that people read.
pub(crate) fn moved_database(stored: &Stored, sink: &lockstep_config::Doris) -> Option<String> {
    let has_moved =
        stored.placement.target().is_some() && !stored.database.is_empty() && stored.database != sink.database;
    has_moved.then(|| {
        format!(
            "sink {} made its tables with doris.database = {:?}; set it back, or fill the new place under another doris.sink",
            &*sink.sink, stored.database
        )
    })
}
