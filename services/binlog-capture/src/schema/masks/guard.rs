//! Holds back the tables that a mask may have been meant for. No I/O happens here.
//!
//! Invariant: `review` runs after every change of a name or a definition, before anything is
//! published under it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockstep_table::{TableDef, TableName};
use lockstep_wire::Cause;

use super::suspicion::{Exposure, Outline, Reread, Suspicion, Whereabouts, column_names};
use super::{Doubt, Masks, Trail, unmatched};
use crate::schema::catalog::Catalog;
use crate::schema::entry::Entry;

/// How a table came by its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    Created,
    /// It came with rows, as by a RENAME.
    Filled,
}

/// Remembers a table that leaves its name. If no statement told where it went, it `is_missing`.
pub fn vacate(catalog: &mut Catalog, name: &TableName, entry: &Entry, is_missing: bool) {
    if entry.trail.matters()
        && (is_missing || catalog.filter.captures(name) || catalog.masks.names(name))
    {
        catalog
            .formers
            .record(name, &entry.definition, &entry.trail, is_missing);
    }
}

/// Gives a table whose columns are not known the masks that belong to a name which it leaves, or
/// which it is created like. They are matched by column name when it is read, and it is held back if
/// a masked column may have got another name by then.
pub fn carry_unread(catalog: &Catalog, name: &TableName, entry: &mut Entry) {
    if catalog.masks.is_empty() || !entry.is_blank() {
        return;
    }
    let masked = &mut Arc::make_mut(&mut entry.definition).masked;
    for name in crate::schema::masks::originals(name).chain([name.clone()]) {
        let mut due = catalog.masks.expected(&name);
        let original = catalog.get(&name);
        let former = catalog.formers.by_name.get(&name);
        due.extend(original.iter().flat_map(|it| it.definition.masked.clone()));
        due.extend(former.iter().flat_map(|it| it.outline.masked.clone()));
        add_new(masked, due);

        let outline = match original.filter(|it| !it.is_blank()) {
            Some(original) => Some(Outline::of(&name, &original.definition)),
            None => former.map(|former| former.outline.clone()),
        };
        let suspicion = outline
            .filter(|outline| !outline.masked.is_empty())
            .map(|of| Suspicion {
                of,
                is_successor: true,
            });
        let earlier = original.iter().flat_map(|it| it.trail.suspicions.clone());
        add_new(&mut entry.trail.suspicions, earlier.chain(suspicion));
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// Gives a table the masks of the one that it replaces, or that it is an online schema change's
/// copy of.
pub fn succeed(catalog: &Catalog, name: &TableName, entry: &mut Entry, arrival: Arrival) {
    let masks = &catalog.masks;
    if masks.is_empty() || entry.is_blank() {
        return;
    }
    let original =
        crate::schema::masks::originals(name).find_map(|name| Some((catalog.get(&name)?, name)));
    if let Some((original, original_name)) = original.filter(|_| entry.published().is_none()) {
        let outline = Outline::of(&original_name, &original.definition);
        take_over(masks, name, entry, outline, &original.trail, |_| true);
    } else if let Some(former) = catalog.formers.by_name.get(name) {
        // A new table may have nothing to do with one that only passed through the name.
        let is_expected = |rule: &_| {
            arrival == Arrival::Filled || masks.names(name) && !masks.is_yet_to_come(rule)
        };
        take_over(
            masks,
            name,
            entry,
            former.outline.clone(),
            &former.trail,
            is_expected,
        );
    }
}

fn take_over(
    masks: &Masks,
    name: &TableName,
    entry: &mut Entry,
    mut outline: Outline,
    trail: &Trail,
    is_expected: impl Fn(&lockstep_table::MaskedColumn) -> bool,
) {
    let mut definition = TableDef::clone(&entry.definition);
    crate::schema::masks::inherit(&outline.masked, &mut definition);
    definition.masked = masks.masked(name, &definition);
    entry.trail.note(masks, name, &definition);
    outline.narrow(|it| {
        is_expected(it) && definition.named(&it.name).is_none() && !entry.trail.has_met(masks, it)
    });
    let own = Suspicion {
        of: outline,
        is_successor: true,
    };
    let all = trail.suspicions.iter().cloned().chain([own]);
    let expected = all.filter(|it| it.of.masked.iter().any(&is_expected));
    add_new(&mut entry.trail.suspicions, expected);
    entry.trail.matches.extend(trail.matches.iter().cloned());
    if trail.held.is_some() {
        entry.trail.patterns.extend(trail.patterns.iter().cloned());
    }
    entry.set_masks(definition);
}

/// Any statement may have been missed about the tables that are to be read.
pub fn note_gap(catalog: &mut Catalog) {
    if catalog.masks.is_empty() {
        return;
    }
    for name in catalog.unresolved.clone() {
        catalog.edit(&name, |entry| entry.trail.doubt = Doubt::Gap);
    }
}

/// The binlog has the CREATE of a table that an operator asked for before the stream knew it.
pub fn note_created(catalog: &mut Catalog, name: &TableName) {
    let is_asked_for = |entry: &Entry| entry.is_blank() && entry.trail.doubt == Doubt::Asked;
    if catalog.get(name).is_some_and(is_asked_for) {
        catalog.edit(name, |entry| entry.trail.doubt = Doubt::None);
    }
}

/// A RENAME needs a free name, so a masked table that is still tracked there has gone unseen.
pub fn note_overwritten(catalog: &mut Catalog, name: &TableName) {
    if catalog.get(name).is_some_and(|entry| entry.trail.matters()) {
        catalog.edit(name, |entry| {
            entry.invalidate_schema(Cause::Requested, "it has left its name unseen");
            entry.trail.doubt = Doubt::Gap;
        });
    }
}

/// The masked tables that are taken to be where they were.
fn trusted(catalog: &Catalog) -> impl Iterator<Item = &TableName> {
    let masked = catalog
        .trailed()
        .filter(|(_, entry)| !entry.is_unresolved() && entry.trail.matters());
    masked
        .map(|(name, _)| name)
        .filter(|name| catalog.filter.covers(&name.database))
}

/// Whether one of these tables, which no statement brought in, may be a masked one that was renamed
/// without the binlog.
pub fn may_have_lost_one<'a>(
    catalog: &Catalog,
    mut read: impl Iterator<Item = &'a TableName>,
) -> bool {
    let is_stranger = |entry: &Entry| entry.is_blank() && entry.trail.doubt != Doubt::None;
    read.any(|name| catalog.get(name).is_some_and(is_stranger)) && trusted(catalog).next().is_some()
}

/// Has the masked tables read again that have left their names without a statement. This is no gap,
/// and a sink that keeps rows must not take it for one.
pub fn doubt_unlisted(catalog: &mut Catalog, listed: &BTreeSet<TableName>) {
    for name in trusted(catalog)
        .filter(|name| !listed.contains(name))
        .cloned()
        .collect::<Vec<_>>()
    {
        catalog.invalidate_schema(&name, Cause::Requested, "the server no longer lists it");
    }
}

/// Gives an entry the definition that the server has, after statements that were not seen.
pub fn redefine(
    catalog: &mut Catalog,
    name: &TableName,
    entry: &mut Entry,
    mut new: TableDef,
    created_at: u64,
) {
    let old = entry.definition.clone();
    crate::schema::masks::carry_over(&old, &mut new);
    new.masked = catalog.masks.masked(name, &new);
    entry.definition = Arc::new(new);
    if catalog.masks.is_empty() {
        return;
    }
    if old.columns.is_empty() {
        succeed(catalog, name, entry, Arrival::Filled);
        // A table that was held back for a misspelt mask has no masked column by which it could be
        // known again.
        let unread = catalog
            .trailed()
            .filter(|(_, other)| other.is_unresolved())
            .map(|(_, other)| &other.trail);
        let missing = catalog
            .formers
            .by_name
            .values()
            .filter(|it| it.is_missing)
            .map(|it| &it.trail);
        for trail in unread.chain(missing).filter(|trail| trail.held.is_some()) {
            entry.trail.patterns.extend(trail.patterns.iter().cloned());
        }
    } else if old
        .masked
        .iter()
        .any(|it| entry.definition.named(&it.name).is_none())
    {
        // It may have swapped names with another table.
        catalog.formers.record(name, &old, &entry.trail, true);
    }
    entry
        .trail
        .unvetted
        .get_or_insert_with(|| column_names(&old));
    entry.trail.created_at = created_at;
}

/// Brings each table's hold in line with the catalog and the settings.
pub fn review(catalog: &mut Catalog) {
    let mut holds = vet(catalog);
    for unmatched in unmatched::find(catalog) {
        for name in unmatched.meant {
            holds.insert(
                name,
                format!("a mask may have been meant for it: {}", unmatched.reason),
            );
        }
    }
    let mut changed = BTreeMap::new();
    for (name, entry) in catalog.trailed() {
        let suspicions = standing_suspicions(&catalog.masks, name, entry);
        let held = holds.remove(name).or_else(|| {
            suspicions
                .iter()
                .find_map(|it| it.reason(&entry.definition))
        });
        if held != entry.trail.held || suspicions != entry.trail.suspicions {
            changed.insert(name.clone(), (held, suspicions));
        }
    }
    changed.extend(
        holds
            .into_iter()
            .map(|(name, reason)| (name, (Some(reason), Vec::new()))),
    );
    for (name, (held, suspicions)) in changed {
        catalog.edit(&name, |entry| {
            entry.trail.held = held;
            entry.trail.suspicions = suspicions;
        });
    }
    catalog.has_unshown_holds = true;
}

fn standing_suspicions(masks: &Masks, name: &TableName, entry: &Entry) -> Vec<Suspicion> {
    let mut suspicions = entry.trail.suspicions.clone();
    suspicions.retain_mut(|suspicion| {
        suspicion.of.narrow(|masked| masks.stands(masked));
        !masks.is_reviewed(name) && suspicion.of.exposure(&entry.definition) != Exposure::None
    });
    suspicions
}

/// Compares the tables that were read from the server with the masked ones. Gives those that must
/// wait for the verdict, because a table that bears on it is yet to be read.
fn vet(catalog: &mut Catalog) -> BTreeMap<TableName, String> {
    let unvetted = catalog
        .trailed()
        .filter(|(_, entry)| !entry.is_unresolved());
    let unvetted: Vec<_> = unvetted
        .filter_map(|(name, entry)| Some((name, entry, entry.trail.unvetted.as_ref()?)))
        .collect();
    if unvetted.is_empty() {
        return BTreeMap::new();
    }
    let masked = masked_tables(catalog);
    let newcomers = unvetted.iter().filter(|(.., before)| before.is_empty());
    let newcomers: Vec<_> = newcomers.map(|(_, entry, _)| &*entry.definition).collect();
    let is_final = !catalog
        .unresolved
        .iter()
        .filter(|name| catalog.filter.covers(&name.database))
        .any(|name| {
            catalog
                .get(name)
                .is_some_and(|entry| entry.is_blank() || !entry.definition.masked.is_empty())
        });
    let (mut waiting, mut verdicts) = (BTreeMap::new(), Vec::new());
    for (
        name,
        Entry {
            definition, trail, ..
        },
        before,
    ) in unvetted
    {
        let table = Reread {
            definition,
            before,
            after_gap: trail.doubt != Doubt::None,
            created_at: trail.created_at,
        };
        let mut suspicions = Vec::new();
        if !catalog.masks.is_reviewed(name) {
            for (other, whereabouts) in masked.iter().filter(|(other, _)| other.name != *name) {
                if table.may_be(other, *whereabouts, &newcomers) {
                    suspicions.push(Suspicion {
                        of: other.clone(),
                        is_successor: false,
                    });
                }
            }
        }
        match suspicions
            .first()
            .and_then(|first| first.reason(definition))
            .filter(|_| !is_final)
        {
            Some(reason) => {
                waiting.insert(name.clone(), reason);
            }
            None => verdicts.push((name.clone(), suspicions)),
        }
    }
    for (name, suspicions) in verdicts {
        catalog.edit(
            &name,
            |Entry {
                 trail, definition, ..
             }| {
                trail.suspicions.extend(suspicions);
                trail.unvetted = None;
                trail.doubt = Doubt::None;
                if definition.masked.is_empty() {
                    trail.created_at = 0;
                }
            },
        );
    }
    waiting
}

/// The masked tables that another may be.
fn masked_tables(catalog: &Catalog) -> Vec<(Outline, Whereabouts)> {
    let is_inside = |name: &TableName| catalog.filter.covers(&name.database);
    let is_carried = |outline: &Outline| {
        let carriers = catalog.trailed().filter(|(name, _)| is_inside(name));
        let rules = carriers
            .flat_map(|(_, entry)| &entry.definition.masked)
            .map(|it| &it.rule);
        let rules: Vec<_> = rules.collect();
        outline.masked.iter().all(|it| rules.contains(&&it.rule))
    };
    let mut tables = Vec::new();
    for former in catalog
        .formers
        .by_name
        .values()
        .filter(|former| former.is_missing)
    {
        let whereabouts = if is_carried(&former.outline) {
            Whereabouts::Displaced
        } else {
            Whereabouts::Unknown
        };
        tables.push((former.outline.clone(), whereabouts));
    }
    for (name, entry) in catalog
        .trailed()
        .filter(|(_, entry)| !entry.definition.masked.is_empty())
    {
        let outline = Outline::of(name, &entry.definition);
        let whereabouts = if entry.is_unresolved() {
            Whereabouts::Unknown
        } else if is_inside(name) || is_carried(&outline) {
            Whereabouts::Present {
                created_at: entry.trail.created_at,
            }
        } else {
            Whereabouts::Displaced
        };
        tables.push((outline, whereabouts));
    }
    for (outline, _) in &mut tables {
        outline.narrow(|masked| catalog.masks.stands(masked));
    }
    tables.retain(|(outline, _)| !outline.masked.is_empty());
    tables
}
