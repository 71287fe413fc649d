//! Has capture read each key that an insert may have duplicated, in a table under `table.key`.
//!
//! Invariant: the request is in Kafka before the load replaces the earlier row, so no crash can hide
//! a duplicate.

use std::collections::BTreeMap;

use lockstep_doris::{LazySql, Load, LoadError, duplicates};
use lockstep_kafka::Sender;
use lockstep_wire::{
    Request, Row, Sequence, TableState, TableVersion, Target, fields, json_name, object,
};

const KEYS_PER_REQUEST: usize = 200;

/// The keys that a batch inserts, as they are on the row topic.
#[derive(Clone, Default)]
pub struct Inserts(BTreeMap<Sequence, String>);

impl Inserts {
    #[inline]
    pub fn note(&mut self, target: &Target, row: &Row) {
        if target.chosen_key.is_empty() || !row.is_insert {
            return;
        }
        let values: Vec<_> = fields(row.image).map(|(_, value)| value).collect();
        let part = |&place: &usize| {
            Some((
                json_name(&target.columns.get(place)?.source),
                values.get(place)?,
            ))
        };
        self.0.insert(
            row.sequence,
            object(target.chosen_key.iter().filter_map(part)),
        );
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `state` must be that of the load's table.
    pub async fn check(
        &self,
        load: &Load,
        state: &TableState,
        sql: &LazySql,
        sender: &Sender,
    ) -> Result<(), LoadError> {
        let Some(target) = &state.target else {
            return Ok(());
        };
        let (inserts, sql) = (Vec::from_iter(self.0.keys().copied()), sql.get().await?);
        let suspects = duplicates::among(&inserts, load, (target, state.watermark), sql).await?;
        for some in suspects.chunks(KEYS_PER_REQUEST) {
            let request = Request::Reread {
                table: state.name.clone(),
                seen: Some(TableVersion {
                    id: state.table,
                    version: state.version,
                }),
                keys: some.iter().map(|insert| self.0[insert].clone()).collect(),
                extra: Vec::new(),
            };
            sender.request(&request).await?;
        }
        Ok(())
    }
}
