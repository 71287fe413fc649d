//! Shows the tables that are held back as parked.

use std::collections::HashMap;

use lockstep_table::TableName;
use lockstep_telemetry::Parked;

use crate::NAME;
use crate::schema::catalog::Catalog;

#[derive(Default)]
pub struct ShownHolds(HashMap<TableName, Option<Parked>>);

impl ShownHolds {
    /// While `is_reading`, a definition that is about to come may lift a new hold, which is then no
    /// cause for alarm.
    pub fn update(&mut self, catalog: &Catalog, is_reading: bool) {
        self.0.retain(|name, _| {
            catalog
                .get(name)
                .is_some_and(|entry| entry.hold().is_some())
        });
        if is_reading {
            return;
        }
        for (name, problem) in catalog
            .held()
            .filter(|(name, _)| catalog.filter.captures(name))
        {
            Parked::set(self.0.entry(name.clone()).or_default(), NAME, name, problem);
        }
    }
}
