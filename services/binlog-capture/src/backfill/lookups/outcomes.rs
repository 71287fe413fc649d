//! Takes the sinks' replies and the reads' rows, and publishes what they show.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::Result;
use lockstep_table::TableName;
use lockstep_wire::{Finding, FoundRow, Reply, Sequence, TableId, fields};

use super::keyless::{self, Groupings};
use super::planner::Planner;
use super::question::Asking;
use super::queue::{Queue, Reading};
use super::task::{Descent, Lane, Work};
use crate::backfill::Snapshots;
use crate::backfill::output::Output;
use crate::backfill::read::{Answer, REST, is_passing};
use crate::backfill::rows::{Found, Rows};
use crate::schema::cascades;
use crate::schema::catalog::Catalog;

const TOO_MANY: &str = "one change has reached more of its rows than can be looked up";
const UNPUBLISHABLE: &str = "a row that a cascade has changed cannot be published";

pub struct Outcomes<'a, 'o> {
    pub snapshots: &'a mut Snapshots,
    pub catalog: &'a mut Catalog,
    pub output: &'a mut Output<'o>,
}

/// The table that an outcome is of.
#[derive(Clone, Copy)]
struct Table<'a> {
    id: TableId,
    name: &'a TableName,
}

impl Outcomes<'_, '_> {
    fn planner(&mut self) -> Planner<'_> {
        Planner {
            snapshots: self.snapshots,
            catalog: self.catalog,
            clock: &mut self.output.publisher.clock,
        }
    }

    fn queue(&mut self, table: TableId) -> Option<&mut Queue> {
        self.snapshots.lookups.queues.get_mut(&table)
    }

    fn give_up(&mut self, table: Table, reason: &str) {
        self.planner().give_up(table.id, table.name, reason);
    }

    pub fn take_reply(&mut self, reply: Reply) -> Result<()> {
        self.planner().drop_covered();
        let Some(queue) = self.queue(reply.table) else {
            return Ok(());
        };
        let Some(asking) = queue.asking.take_if(|it| it.question.id == reply.question) else {
            return Ok(());
        };
        let name = queue.name.clone();
        let table = Table {
            id: reply.table,
            name: &name,
        };
        match reply.finding {
            Finding::Rows(rows) if rows.len() == asking.question.searches.len() => {
                queue.questions.recover();
                self.take_found(table, &asking, &rows)?;
            }
            Finding::Rows(_) | Finding::TooMany => {
                if !queue
                    .questions
                    .halve(asking.children.len().max(asking.changes.len()))
                {
                    self.give_up(table, TOO_MANY);
                }
            }
            Finding::Unsure(reason) => self.give_up(
                table,
                &format!("a sink cannot tell which of its rows have changed: {reason}"),
            ),
        }
        Ok(())
    }

    fn take_found(&mut self, table: Table, asking: &Asking, rows: &[Vec<FoundRow>]) -> Result<()> {
        let rows_of = |search: Option<usize>| search.map_or(&[][..], |place| &rows[place]);
        let lookups = &mut self.snapshots.lookups;
        let held: Vec<_> = asking
            .changes
            .iter()
            .filter_map(|&(id, search)| Some((id, lookups.remove(table.id, id)?, rows_of(search))))
            .collect();
        let tasks: Vec<_> = held
            .iter()
            .map(|(id, task, found)| (*id, task, *found))
            .collect();
        let Some(records) = keyless::records(&tasks) else {
            self.give_up(
                table,
                "it has no key, and a sink lacks a row that was updated or deleted",
            );
            return Ok(());
        };
        self.output
            .publish_keyless(self.catalog, table.name, &records)?;

        for &(id, search) in &asking.children {
            let Some(task) = self.snapshots.lookups.remove(table.id, id) else {
                continue;
            };
            for FoundRow(_, key) in rows_of(search) {
                self.planner()
                    .add(table.name, Work::Suspect(key.clone()), task.descent);
            }
        }
        Ok(())
    }

    /// The stream must have passed the read.
    pub fn take_read(
        &mut self,
        id: TableId,
        job: u64,
        answer: Result<Option<Answer>>,
    ) -> Result<()> {
        self.planner().drop_covered();
        let Some(queue) = self.queue(id) else {
            return Ok(());
        };
        let Some(reading) = queue.reading.take_if(|it| it.job == job) else {
            return Ok(());
        };
        let name = queue.name.clone();
        let table = Table { id, name: &name };
        match answer {
            Ok(Some(Answer::Chunk { rows, .. })) => {
                queue.reads.recover();
                match (queue.is_keyless(), reading.lane) {
                    (false, _) => self.take_keyed(table, &reading, &rows)?,
                    (true, Lane::Arrivals) => self.take_keyless_arrivals(table, &reading, &rows),
                    (true, _) => self.take_groups(table, &reading, &rows),
                }
            }
            Ok(Some(Answer::TooHeavy { .. })) => {
                if !queue.reads.halve(reading.tasks.len()) {
                    self.give_up(table, TOO_MANY);
                }
            }
            Err(error) if is_passing(&error) => {
                tracing::warn!(table = %name, "a read will be retried: {error:#}");
                queue.reads.not_before = Instant::now() + REST;
            }
            _ => self.give_up(
                table,
                "the rows that a cascade has changed could not be read",
            ),
        }
        Ok(())
    }

    /// Removes the tasks, and gives each of their values with its earliest descent.
    fn finish(&mut self, table: Table, tasks: &[Sequence]) -> HashMap<String, Descent> {
        let mut values = HashMap::new();
        for task in tasks
            .iter()
            .filter_map(|&id| self.snapshots.lookups.remove(table.id, id))
        {
            let earliest = values
                .entry(task.work.values().unwrap_or_default().into())
                .or_insert(task.descent);
            *earliest = task.descent.join(*earliest);
        }
        values
    }

    fn take_keyed(&mut self, table: Table, reading: &Reading, rows: &Rows) -> Result<()> {
        let asked = self.finish(table, &reading.tasks);
        let found: Vec<Found> = rows
            .iter()
            .filter(|(key, _)| !reading.changed.contains(*key))
            .collect();
        let present: HashSet<_> = rows.iter().map(|(key, _)| key).collect();
        let is_gone = |key: &[u8]| !present.contains(key) && !reading.changed.contains(key);
        let mut gone = Vec::new();
        if reading.lane == Lane::Suspects {
            gone.extend(
                asked
                    .keys()
                    .map(|key| key.clone().into_bytes())
                    .filter(|key| is_gone(key)),
            );
        }

        if (!found.is_empty() || !gone.is_empty())
            && !self.catalog.may_leave_out_old_values(table.name)
            || self
                .output
                .publish_rows(self.catalog, table.name, &found)?
                .is_err()
        {
            self.give_up(table, UNPUBLISHABLE);
            return Ok(());
        }
        for (key, _) in &found {
            self.snapshots.note_key_in_reads(table.id, key);
        }
        self.output
            .publish_deletes(self.catalog, self.snapshots, table.name, &gone)?;

        let mut planner = self.planner();
        if !gone.is_empty() || reading.lane == Lane::Arrivals {
            // A link may have broken since the cascade began, as by an ALTER of the child.
            for (child, reason) in cascades::broken_links(planner.catalog, table.name) {
                planner.fall_back(&child, reason);
            }
        }
        let links = cascades::onward_links(planner.catalog, table.name);
        if reading.lane == Lane::Arrivals {
            planner.pass_on_arrivals(&links, &asked, &present);
            return Ok(());
        }
        for (key, descent) in asked.iter().filter(|(key, _)| is_gone(key.as_bytes())) {
            for link in &links {
                planner.seek_children(link, key.as_bytes(), Descent::new(descent.since));
            }
        }
        Ok(())
    }

    /// The rows tell how their groups are spelt, and those are read like any suspects.
    fn take_keyless_arrivals(&mut self, table: Table, reading: &Reading, rows: &Rows) {
        let asked = self.finish(table, &reading.tasks);
        let Some(images) = images(rows) else {
            return self.give_up(table, UNPUBLISHABLE);
        };
        let Some(since) = asked.values().map(|descent| descent.since).min() else {
            return;
        };
        let mut groups = HashSet::new();
        let groupings = Groupings::of(asked.keys().map(String::as_str));
        for image in images {
            groups.extend(groupings.groups_of(image));
        }
        // A row that another foreign key has found may have NULL for this one, like many others.
        let asked_nulls: HashSet<_> = asked.keys().map(|group| nulls_of(group)).collect();
        groups.retain(|group| asked_nulls.contains(&nulls_of(group)));
        for group in groups {
            self.planner()
                .add(table.name, Work::Suspect(group), Descent::new(since));
        }
    }

    /// The rows that were read take the place of each group, unless the stream has changed it since.
    fn take_groups(&mut self, table: Table, reading: &Reading, rows: &Rows) {
        let asked = self.finish(table, &reading.tasks);
        let Some(images) = images(rows) else {
            return self.give_up(table, UNPUBLISHABLE);
        };
        let groupings = Groupings::of(asked.keys().map(String::as_str));
        let changed: HashSet<_> = reading
            .changed
            .iter()
            .flat_map(|image| groupings.groups_of(image))
            .collect();
        let mut members = HashMap::<_, Vec<_>>::new();
        for image in images {
            for group in groupings.groups_of(image) {
                members.entry(group).or_default().push(image);
            }
        }

        let mut planner = self.planner();
        for (group, &descent) in &asked {
            if changed.contains(group) {
                let Some(again) = descent.next() else {
                    return planner.give_up(
                        table.id,
                        table.name,
                        "it has no key, and the rows that a cascade reached are never quiet",
                    );
                };
                planner.add(table.name, Work::Suspect(group.clone()), again);
                continue;
            }
            planner.add(table.name, Work::Clear(group.clone()), descent);
            for image in members.get(group).into_iter().flatten() {
                let after = Some(String::from_utf8_lossy(image).into());
                planner.add(
                    table.name,
                    Work::Change {
                        before: None,
                        after,
                        logged: None,
                    },
                    descent,
                );
            }
        }
    }
}

fn images(rows: &Rows) -> Option<Vec<&[u8]>> {
    rows.iter().map(|(_, image)| image.ok()).collect()
}

/// The group's columns, each with whether it is NULL.
fn nulls_of(group: &str) -> Vec<(Vec<u8>, bool)> {
    fields(group.as_bytes())
        .map(|(name, value)| (name.to_vec(), value == b"null"))
        .collect()
}
