//! The steps that make a table.

use lockstep_config::Unit;

use super::buckets;
use super::context::PlanContext;
use crate::model::inherit::Inheritance;
use crate::model::new_table::NewTable;
use crate::model::step::{Operation, Step};
use crate::model::tables::DorisTable;

pub fn create(table: &DorisTable, source_bytes: u64, context: &PlanContext) -> Vec<Step> {
    let (config, layout) = (context.config, table.layout.clone());
    let inheritance = context.inherited.as_ref().map(|printed| Inheritance {
        printed,
        layout: &table.layout,
    });
    // The span of inherited partitions is not known, so it is taken to be the usual one.
    let inherited_unit = inheritance
        .as_ref()
        .and_then(Inheritance::partitions)
        .map(|_| Unit::default());
    let sized = buckets::for_size(source_bytes, layout.partition_unit().or(inherited_unit));
    let sized = context.buckets.unwrap_or(sized);
    let buckets = config.buckets.map_or(sized, |buckets| buckets.get().into());
    let replication = config
        .replication
        .map_or(context.backends.clamp(1, 3), |replicas| {
            replicas.get().into()
        });
    let inherited = inheritance.map(|inheritance| {
        for name in inheritance.given_up(context.existing_columns()) {
            tracing::warn!(table = %context.name, "its successor cannot have the adopted property {name} as it is");
        }
        Box::new(inheritance.accepted(context.existing_columns()))
    });
    let create = Operation::Create(NewTable {
        layout,
        buckets,
        replication,
        inherited,
    });
    vec![
        Operation::CreateDatabase.on(&table.name),
        create.on(&table.name),
    ]
}
