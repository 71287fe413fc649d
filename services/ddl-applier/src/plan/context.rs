//! What a plan is made from, apart from the change and the table's own state.

use lockstep_config::{Policy, Removal};
use lockstep_doris::{LiveColumn, names};
use lockstep_table::{TableDef, TableName};
use lockstep_wire::TableChange;

use crate::model::additions::Configured;
use crate::model::error::{ApplyError, misfit};
use crate::model::inherit::Inheritance;
use crate::model::layout::Layout;
use crate::model::printed::Printed;
use crate::model::tables::TargetTables;
use crate::model::text_dates::with_text_of;

/// The table's settings, and what Doris looks like just before planning.
pub struct PlanContext<'a> {
    pub config: &'a lockstep_config::Doris,
    pub policy: &'a Policy,
    /// The name that the change wants in Doris.
    pub name: TableName,
    pub backends: usize,
    /// The columns of the table that has that name.
    pub existing: Option<Vec<LiveColumn>>,
    /// Its printed definition, if it was adopted.
    pub inherited: Option<Printed>,
    /// The target tables that have kept rows.
    pub with_kept_rows: Vec<TableName>,
    /// The target tables that have rows which are marked as deleted.
    pub with_deleted: Vec<TableName>,
    /// The target tables that have the columns that we gave them. It is only known where rows may
    /// be retained.
    pub intact: Vec<TableName>,
    /// The target tables that Doris does not have. It is only known for shards.
    pub missing: Vec<TableName>,
    /// The one among them whose column ids the change's definition still has.
    pub altered: Option<TableName>,
    /// The buckets of the table that is to be copied.
    pub buckets: Option<u64>,
    /// Doris cannot tell which of its rows have left with their partitions, so a snapshot follows.
    pub is_in_doubt: bool,
}

impl<'a> PlanContext<'a> {
    /// The context is that of an empty Doris.
    pub fn new(
        config: &'a lockstep_config::Doris,
        source: &TableName,
        policy: &'a Policy,
        backends: usize,
    ) -> Self {
        Self {
            config,
            policy,
            name: names::table_in(config, source, policy),
            backends,
            existing: None,
            inherited: None,
            with_kept_rows: Vec::new(),
            with_deleted: Vec::new(),
            intact: Vec::new(),
            missing: Vec::new(),
            altered: None,
            buckets: None,
            is_in_doubt: false,
        }
    }

    pub fn layout(
        &self,
        definition: &TableDef,
        targets: &TargetTables,
    ) -> Result<Layout, ApplyError> {
        let adopted = targets
            .adopted
            .as_ref()
            .and_then(|adopted| adopted.partition_column.as_deref());
        let layout = Layout::of(definition, &self.config.time_zone, self.policy, adopted);
        // Rows that this MySQL table does not have may hold invalid dates.
        let has_other_rows = self.policy.merges || targets.may_retain_rows(self.policy);
        let earlier = targets
            .tables()
            .filter(|_| has_other_rows)
            .map(|doris_table| &doris_table.layout);
        Ok(with_text_of(layout.map_err(misfit)?, earlier))
    }

    /// What `successor` may lack when it takes the existing table's name. `former` is the layout of
    /// our own table there.
    pub fn configured(&self, former: Option<&Layout>, successor: &Layout) -> Configured {
        let mut configured = Configured::of(former.into_iter().chain([successor]));
        if let Some(printed) = &self.inherited {
            configured.give_up(
                Inheritance {
                    printed,
                    layout: successor,
                }
                .given_up(self.existing_columns()),
            );
        }
        configured
    }

    pub fn existing_columns(&self) -> &[LiveColumn] {
        self.existing.as_deref().unwrap_or_default()
    }

    pub fn keeps(&self, removal: Removal) -> bool {
        self.policy.keep_on.contains(&removal)
    }

    /// Whether the table was seen to have kept or marked rows.
    pub fn has_retained_rows(&self, table: &TableName) -> bool {
        self.with_kept_rows.contains(table) || self.with_deleted.contains(table)
    }

    pub fn scratch(&self, purpose: &str, change: &TableChange) -> TableName {
        names::scratch_table(purpose, &self.name.database, change.table, change.version)
    }
}
