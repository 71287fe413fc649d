//! Publishes DDL records, and keeps the catalog and the snapshots in step with them.

use std::collections::HashMap;

use anyhow::Result;
use lockstep_telemetry::failpoint;
use lockstep_telemetry::metrics::CAPTURE_SNAPSHOTS;
use lockstep_wire::{Action, Statement, TableChange};

use super::durable::Durable;
use crate::backfill::OwnStep;
use crate::backfill::lookups::Planner;
use crate::schema::parking::Parking;
use crate::schema::pending_change::PendingChange;
use crate::schema::sizes;
use crate::source::origin::{Stamp, source};
use crate::source::server::Server;

pub struct DdlPublisher<'a, 'c> {
    pub durable: &'a mut Durable<'c>,
    pub server: &'a Server,
    pub parking: &'a mut Parking,
}

impl DdlPublisher<'_, '_> {
    /// Publishes one statement's changes in one record. Every earlier row must be committed.
    pub async fn publish_statement(
        &mut self,
        pending_changes: Vec<PendingChange>,
        stamp: Stamp,
        text: &str,
    ) -> Result<()> {
        let changes = self.prepare(pending_changes).await?;
        if changes.is_empty() {
            return Ok(());
        }
        self.send(changes, Some(stamp), text)
    }

    /// Publishes steps that no statement of the binlog caused, each in its own record.
    pub async fn publish_steps(&mut self, steps: Vec<OwnStep>) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        self.durable.commit_rows()?;
        if steps
            .iter()
            .any(|(_, action, _)| *action == Action::SnapshotEnd)
        {
            failpoint!("snapshot-read");
        }
        let (mut pending_changes, mut statements) = (Vec::new(), HashMap::new());
        for (name, action, statement) in steps {
            if let Some(entry) = self.durable.catalog.get(&name) {
                pending_changes.push(PendingChange {
                    name: name.clone(),
                    before: entry.published().cloned(),
                    definition: entry.definition.clone(),
                    action,
                    lives_on: false,
                });
                statements.insert(name, statement);
            }
        }
        for change in self.prepare(pending_changes).await? {
            let statement = &statements[&change.name];
            self.send(vec![change], None, statement)?;
        }
        Ok(())
    }

    /// The changes that it returns must be sent before the next row or commit.
    async fn prepare(
        &mut self,
        mut pending_changes: Vec<PendingChange>,
    ) -> Result<Vec<TableChange>> {
        let Durable {
            config,
            stream,
            upstream,
            catalog,
            snapshots,
            publisher,
            ..
        } = &mut *self.durable;
        let measured =
            sizes::measure(self.server, sizes::to_measure(catalog, &pending_changes)).await?;
        let renamed = sizes::apply(config, catalog, &mut pending_changes, &measured);
        if !renamed.is_empty() {
            let topics = renamed
                .iter()
                .map(|(name, &bytes)| (publisher.row_topics.choose(name), bytes))
                .collect();
            publisher.row_topics.open(topics).await?;
        }
        publisher.clock.observe(lockstep_wire::unix_millis());
        let (mut changes, faults) = publisher.prepare(pending_changes).await?;
        for change in &mut changes {
            if let (Action::SnapshotBegin { .. }, Some(entry)) =
                (&change.action, catalog.get(&change.name))
            {
                change.former_names = entry.former_names().into();
            }
            snapshots.note_change(change);
            let clock = &mut publisher.clock;
            Planner {
                snapshots,
                catalog,
                clock,
            }
            .follow(change);
            let lacks_nothing = catalog
                .get(&change.name)
                .is_some_and(|entry| entry.need().is_none());
            match &change.action {
                Action::Drop => continue,
                Action::SnapshotBegin { cause, .. } => {
                    if let Some(upstream) = upstream {
                        upstream.order.note_read(&change.name, stream.position.at);
                    }
                    CAPTURE_SNAPSHOTS
                        .with_label_values(&[&change.name.to_string(), cause.label()])
                        .inc()
                }
                Action::SnapshotEnd if lacks_nothing => self.parking.release(&change.name),
                // The rows that could not be published are gone, and are not read again.
                Action::Truncate if lacks_nothing && !snapshots.is_open(change.table) => {
                    self.parking.release(&change.name)
                }
                _ => {}
            }
            catalog.edit(&change.name, |entry| entry.follow(change));
        }
        for (name, fault) in faults {
            self.parking.park_for_topic(catalog, &name, fault);
        }
        Ok(changes)
    }

    fn send(&mut self, changes: Vec<TableChange>, stamp: Option<Stamp>, text: &str) -> Result<()> {
        let Durable {
            config,
            stream,
            publisher,
            commit_timer,
            ..
        } = &mut *self.durable;
        let source = source(
            config,
            self.server,
            &stream.position,
            &stream.transaction,
            stamp,
        );
        // Escaped twice, it must still leave room for the definitions.
        let text = &text[..text.floor_char_boundary(publisher.largest_record() / 16)];
        publisher.ddl(
            changes,
            &Statement {
                source,
                end_pos: stream.cursor.offset,
                text,
            },
        )?;
        commit_timer.hurry();
        Ok(())
    }
}
