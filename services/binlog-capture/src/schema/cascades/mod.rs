//! What foreign keys make of a change that the binlog has, and which of the tables that they reach
//! need a snapshot for it. No I/O happens here.

mod link;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lockstep_rows::Zoned;
use lockstep_table::{ForeignKey, TableDef, TableName};
use lockstep_wire::TableId;

pub use self::link::{Link, Referenced};
use super::catalog::Catalog;
use super::entry::{Entry, OldValues};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    Delete,
    /// It changes a referenced column.
    Update,
}

/// What one foreign key makes of an event in its parent.
#[derive(Default)]
pub struct Cascade {
    /// Absent if the child's rows are not looked up.
    pub link: Option<Link>,
    /// The captured tables that may change.
    pub reached: BTreeSet<TableName>,
    /// Those of them that need a snapshot, each with the reason.
    pub snapshots: BTreeMap<TableName, &'static str>,
}

impl Cascade {
    /// Leaves out the cascades that reach no captured table.
    pub fn all(catalog: &Catalog, parent: &TableName, event: Event) -> Vec<Self> {
        let mut all = Vec::new();
        for (child, key) in catalog
            .references(parent)
            .filter(|(_, key)| fires(key, event))
        {
            let mut walk = Walk {
                catalog,
                cascade: Self::default(),
                seen: HashSet::new(),
            };
            let link = link_of(catalog, child, key);
            let is_followed = walk.enter(child, key, event, link.as_ref().err().copied());
            if !walk.cascade.reached.is_empty() {
                all.push(Self {
                    link: link.ok().filter(|_| is_followed),
                    ..walk.cascade
                });
            }
        }
        all
    }
}

/// The links by which a change that a cascade has made goes on from the table. Only the row's key is
/// known then.
pub fn onward_links(catalog: &Catalog, parent: &TableName) -> Vec<Link> {
    let Some(entry) = catalog
        .get(parent)
        .filter(|entry| is_child(&entry.definition))
    else {
        return Vec::new();
    };
    let acting = catalog.references(parent).filter(|(_, key)| key.acts());
    acting
        .filter_map(|(child, key)| link_of(catalog, child, key).ok()?.by_key(&entry.definition))
        .collect()
}

/// The children that cannot be found by the table's values, each with the reason.
pub fn broken_links(catalog: &Catalog, parent: &TableName) -> Vec<(TableName, &'static str)> {
    let acting = catalog.references(parent).filter(|(_, key)| key.acts());
    acting
        .filter_map(|(child, key)| Some((child.clone(), link_of(catalog, child, key).err()?)))
        .collect()
}

/// Whether a cascade can change the table.
pub fn is_child(definition: &TableDef) -> bool {
    definition.foreign_keys.iter().any(ForeignKey::acts)
}

/// The ids of the table and of the published ones from which a cascade can reach it.
pub fn lineage<'a>(
    name: &'a TableName,
    find: impl Fn(&TableName) -> Option<(&'a TableDef, Option<TableId>)>,
) -> Vec<TableId> {
    let (mut ids, mut seen, mut queue) = (Vec::new(), HashSet::from([name]), vec![name]);
    while let Some(name) = queue.pop() {
        let Some((definition, id)) = find(name) else {
            continue;
        };
        ids.extend(id);
        let parents = definition
            .foreign_keys
            .iter()
            .filter(|key| key.acts())
            .map(|key| &key.parent);
        queue.extend(parents.filter(|&parent| seen.insert(parent)));
    }
    ids
}

pub fn lineage_in(catalog: &Catalog, name: &TableName) -> Vec<TableId> {
    lineage(name, |name| {
        let entry = catalog.get(name)?;
        Some((&*entry.definition, entry.published().map(|it| it.id)))
    })
}

fn fires(key: &ForeignKey, event: Event) -> bool {
    match event {
        Event::Delete => key.acts_on_delete,
        Event::Update => key.acts_on_update,
    }
}

fn link_of(catalog: &Catalog, child: &TableName, key: &ForeignKey) -> Result<Link, &'static str> {
    if catalog
        .get(&key.parent)
        .is_some_and(|parent| parent.trail.held.is_some())
    {
        return Err("its parent is held back for a mask");
    }
    let resolved = |name| lockstep_ddl::Schema::table(catalog, name);
    let (parent, definition) = resolved(&key.parent)
        .zip(resolved(child))
        .ok_or("a definition is being read again")?;
    Link::of(key, parent, child, definition)
}

struct Walk<'a> {
    catalog: &'a Catalog,
    cascade: Cascade,
    seen: HashSet<(&'a TableName, &'a str, Event, bool)>,
}

impl<'a> Walk<'a> {
    /// Follows the key into its table and on. Returns whether the table's rows are looked up.
    fn enter(
        &mut self,
        name: &'a TableName,
        key: &'a ForeignKey,
        event: Event,
        inherited: Option<&'static str>,
    ) -> bool {
        let Some(entry) = self.catalog.get(name) else {
            return false;
        };
        let sets_null = match event {
            Event::Delete => key.nulls_on_delete,
            Event::Update => key.nulls_on_update,
        };
        let is_captured = self.catalog.filter.captures(name);
        let obstacle = inherited
            .or(obstacle_in(entry, sets_null))
            .or(threat_to_chosen_key(
                &entry.definition,
                key,
                event,
                sets_null,
            ))
            .or(threat_to_filter(&entry.definition, key, event, sets_null));
        if !self
            .seen
            .insert((name, &key.name, event, obstacle.is_some()))
        {
            return false;
        }
        if is_captured {
            self.cascade.reached.insert(name.clone());
            if let Some(reason) = obstacle {
                self.cascade.snapshots.entry(name.clone()).or_insert(reason);
            }
        }

        let passed_on = if is_captured {
            inherited.or(obstacle.map(|_| "a table above it needs a snapshot"))
        } else {
            Some("a table above it is not captured")
        };
        for (child, next) in self.catalog.references(name) {
            for next_event in events_from(key, event, sets_null, next, &entry.definition) {
                let obstacle = passed_on
                    .or_else(|| self.obstacle_between(key, entry, child, next, next_event));
                self.enter(child, next, next_event, obstacle);
            }
        }
        is_captured && obstacle.is_none()
    }

    /// Why the rows that `above` changes in `parent` do not lead to their own children.
    fn obstacle_between(
        &self,
        above: &ForeignKey,
        parent: &Entry,
        child: &TableName,
        key: &ForeignKey,
        event: Event,
    ) -> Option<&'static str> {
        if parent.snapshots().open.is_some() {
            return Some("a table above it is in a snapshot");
        }
        if parent.definition.shape.filter().is_some() {
            return Some("a table above it has rows that table.where leaves out");
        }
        let link = match link_of(self.catalog, child, key) {
            Ok(link) => link,
            Err(reason) => return Some(reason),
        };
        let table = &parent.definition;
        let referenced = key
            .parent_columns
            .iter()
            .filter_map(|name| table.named(name));
        let mut changed = referenced.filter(|column| above.columns.contains(&column.id));
        let shows_in_key =
            event == Event::Delete || changed.all(|column| table.key().contains(&column));
        let is_followed = shows_in_key && link.by_key(table).is_some();
        (!is_followed)
            .then_some("it refers to other columns than the key of a table that a cascade changes")
    }
}

fn obstacle_in(entry: &Entry, sets_null: bool) -> Option<&'static str> {
    let is_keyless = entry.definition.key().is_empty();
    if entry.streaming().is_none() || entry.need().is_some() {
        Some("it awaits a snapshot")
    } else if entry.old_values() == OldValues::Needed {
        Some("partitions and soft deletes need a changed row's old values")
    } else if is_keyless && sets_null {
        Some("it has no key, and the action is SET NULL")
    } else if Zoned::of(&entry.definition).is_some_and(|zoned| is_keyless || zoned == Zoned::Key) {
        Some("a virtual column that depends on the time zone tells its rows apart")
    } else {
        None
    }
}

/// MySQL does not enforce `table.key`, so a cascade can break it in a way that no lookup would show.
fn threat_to_chosen_key(
    table: &TableDef,
    key: &ForeignKey,
    event: Event,
    sets_null: bool,
) -> Option<&'static str> {
    let is_chosen = |column| table.chosen_key.contains(column);
    if !key.columns.iter().any(is_chosen) {
        None
    } else if sets_null {
        Some("the action is SET NULL, on a column of table.key")
    } else if event == Event::Update && !key.columns.iter().all(is_chosen) {
        Some("table.key has only a part of its foreign key, so an update can make a duplicate")
    } else {
        None
    }
}

/// No sink can find a row that the filter has left out so far.
fn threat_to_filter(
    table: &TableDef,
    key: &ForeignKey,
    event: Event,
    sets_null: bool,
) -> Option<&'static str> {
    let updates = event == Event::Update || sets_null;
    let is_filtered_by = key.columns.iter().any(|&column| table.filters_by(column));
    (updates && is_filtered_by).then_some("table.where reads a column of its foreign key")
}

/// The events that the key `next` acts on, once `key` has acted on its parent `table`.
fn events_from(
    key: &ForeignKey,
    event: Event,
    sets_null: bool,
    next: &ForeignKey,
    table: &TableDef,
) -> Vec<Event> {
    let is_unknown = key.columns.is_empty();
    let deletes = event == Event::Delete && !sets_null;
    let mut referenced = next
        .parent_columns
        .iter()
        .filter_map(|name| table.named(name));
    let updates = is_unknown || !deletes && referenced.any(|it| key.columns.contains(&it.id));
    let happened = [(Event::Delete, deletes), (Event::Update, updates)].into_iter();
    happened
        .filter(|&(event, has_happened)| has_happened && fires(next, event))
        .map(|(event, _)| event)
        .collect()
}
