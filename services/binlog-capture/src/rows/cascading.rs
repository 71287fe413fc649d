//! Makes lookups or snapshots of what foreign keys do with one table's changes. No I/O happens here.

use std::collections::BTreeSet;

use lockstep_table::{SYSTEM_DATABASES, TableName, same_column};
use lockstep_wire::{Cause, Op, TableId};

use super::decode::{DecodedRow, RowBatch};
use crate::backfill::lookups::{Descent, Planner, Work};
use crate::schema::ancestors::indexed_places;
use crate::schema::cascades::{self, Cascade, Event, Link, Referenced};
use crate::schema::catalog::Catalog;

#[derive(Default)]
pub struct Cascading {
    on_delete: Vec<Cascade>,
    on_update: Vec<Cascade>,
    /// The places of the columns whose change makes an update cascade.
    pub referenced: Vec<usize>,
    /// The links by which a cascade into the table goes on, and the tables from which one can come.
    onward: Vec<Link>,
    lineage: Vec<TableId>,
}

/// A cascade that may go anywhere among these tables.
fn unseen(reached: &BTreeSet<TableName>) -> Option<Cascade> {
    let reason = "the definition of a table above it is not known";
    let snapshots = reached.iter().map(|name| (name.clone(), reason)).collect();
    (!reached.is_empty()).then(|| Cascade {
        link: None,
        reached: reached.clone(),
        snapshots,
    })
}

impl Cascading {
    pub fn of(catalog: &Catalog, name: &TableName) -> Self {
        let mut cascading = Self {
            on_delete: Cascade::all(catalog, name, Event::Delete),
            on_update: Cascade::all(catalog, name, Event::Update),
            onward: cascades::onward_links(catalog, name),
            ..Self::default()
        };
        if !cascading.onward.is_empty() {
            cascading.lineage = cascades::lineage_in(catalog, name);
        }
        let definition = catalog.get(name).map(|entry| &entry.definition);
        let columns = definition.map_or(&[][..], |it| &it.columns);
        for (_, key) in catalog
            .references(name)
            .filter(|(_, key)| key.acts_on_update)
        {
            let is_referenced =
                |name: &str| key.parent_columns.iter().any(|it| same_column(it, name));
            cascading
                .referenced
                .extend((0..columns.len()).filter(|&place| is_referenced(&columns[place].name)));
        }
        if !SYSTEM_DATABASES.contains(&name.database.as_str()) {
            cascading
                .on_delete
                .extend(unseen(&catalog.unseen().on_delete));
            if let Some(cascade) = unseen(&catalog.unseen().on_update) {
                cascading.on_update.push(cascade);
                cascading
                    .referenced
                    .extend(definition.into_iter().flat_map(|it| indexed_places(it)));
            }
        }
        cascading
    }

    /// Whether the table's rows must be decoded even if it is not captured.
    pub fn needs_rows(&self) -> bool {
        !self.on_update.is_empty() || self.on_delete.iter().any(|it| it.link.is_some())
    }

    fn fired_by(&self, op: Op, changes_referenced: bool) -> &[Cascade] {
        match op {
            Op::Delete => &self.on_delete,
            Op::Update if changes_referenced => &self.on_update,
            _ => &[],
        }
    }

    pub fn reached(&self, op: Op, changes_referenced: bool) -> impl Iterator<Item = &TableName> {
        self.fired_by(op, changes_referenced)
            .iter()
            .flat_map(|it| &it.reached)
    }

    /// Only snapshots can tell what such an event has done.
    pub fn fall_back(&self, catalog: &mut Catalog, op: Op, changes_referenced: bool, reason: &str) {
        for name in self.reached(op, changes_referenced) {
            request(catalog, name, reason);
        }
    }

    pub fn follow(&self, planner: &mut Planner, op: Op, batch: &RowBatch) {
        for cascade in self.fired_by(op, batch.changes_referenced) {
            let mut has_fired = cascade.link.is_none();
            if let Some(link) = &cascade.link {
                for row in batch.rows() {
                    has_fired |= follow_row(planner, cascade, link, op, row);
                }
            }
            for (name, reason) in cascade.snapshots.iter().filter(|_| has_fired) {
                request(planner.catalog, name, reason);
            }
        }
    }

    /// While a cascade may still reach the table, a key that comes or goes may hide a row that the
    /// cascade has removed. Only its children could then tell.
    pub fn guard(&self, planner: &mut Planner, batch: &RowBatch) {
        let Some(pending) = planner.snapshots.lookups.cascade_in(&self.lineage) else {
            return;
        };
        // An old date must not be handed on for ever, or `wait` would never return.
        let since = if pending.depth == 0 {
            pending.since
        } else {
            planner.now().since
        };
        let Some(descent) = (Descent { since, ..pending }).next() else {
            return;
        };
        for row in batch
            .rows()
            .iter()
            .filter(|row| row.before.key != row.after.key)
        {
            for key in [&row.before.key, &row.after.key]
                .into_iter()
                .filter(|key| !key.is_empty())
            {
                for link in &self.onward {
                    planner.seek_children(link, key, descent);
                }
            }
        }
    }
}

/// Returns whether the row can have had children that changed.
fn follow_row(
    planner: &mut Planner,
    cascade: &Cascade,
    link: &Link,
    op: Op,
    row: &DecodedRow,
) -> bool {
    let old = match link.referenced(&row.before.row, row.is_whole) {
        Referenced::Null => return false,
        Referenced::Unknown => None,
        Referenced::Values(old) => Some(old),
    };
    let new = (op == Op::Update).then(|| link.values(&row.after.row, row.is_whole));
    match (old, new) {
        (None, _) | (_, Some(None)) => {
            for name in &cascade.reached {
                request(
                    planner.catalog,
                    name,
                    "the binlog lacks a value that it refers to",
                );
            }
        }
        (old, Some(new)) if old == new => return false,
        (Some(old), new) => {
            let descent = planner.now();
            planner.add(&link.child, Work::Children(old), descent);
            if let Some(new) = new.flatten().filter(|_| link.moves_rows) {
                planner.add(&link.child, Work::Arrival(new), descent);
            }
        }
    }
    true
}

/// Most requests repeat one, so the reason is put together only for the first.
fn request(catalog: &mut Catalog, name: &TableName, reason: &str) {
    if catalog
        .get(name)
        .is_some_and(|entry| entry.need().is_none_or(|need| !need.has(Cause::Unlogged)))
    {
        catalog.request_snapshot(
            name,
            Cause::Unlogged,
            &format!("a foreign key may have cascaded into it, and {reason}"),
        );
    }
}
