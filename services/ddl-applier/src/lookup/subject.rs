//! Decides whether the sink can answer for a table, and where its rows are. No I/O happens here.

use lockstep_control::{Schema, TableProgress};
use lockstep_doris::StoredColumn;
use lockstep_table::TableName;
use lockstep_wire::{Action, SchemaVersion, Sequence};

use crate::model::selection::Selection;
use crate::state::record::Stored;

/// A table whose rows are those in Doris, with the records that the writers have yet to load.
pub struct Subject {
    pub name: TableName,
    pub target: TableName,
    /// It leaves out kept and marked rows, other shards', and those that a snapshot will sweep.
    pub rows: Selection,
    pub columns: Vec<StoredColumn>,
    /// The key's places among the columns.
    pub key: Vec<usize>,
    pub topic: String,
    /// The writers' version. Doris has all rows of earlier ones, which end at `start`.
    pub version: SchemaVersion,
    pub start: Vec<i64>,
    /// The version before which no row matters.
    pub base: SchemaVersion,
}

pub enum Readiness {
    Ready(Box<Subject>),
    /// The sink has yet to apply a change, or to end a replay.
    Later,
    /// The question is outdated, or is for other sinks.
    Never,
    Unsure(&'static str),
}

/// `schemas` are the table's versions from its latest fresh start up to the one that is `asked`.
pub fn readiness(stored: &Stored, schemas: &[Schema], asked: SchemaVersion) -> Readiness {
    let (targets, version) = (&stored.targets, stored.writers.version);
    if stored.is_left_out() || version > asked {
        return Readiness::Never;
    }
    let Some(current) = schemas.iter().position(|it| it.version == version) else {
        return Readiness::Later;
    };
    let (base, schema) = (&schemas[0], &schemas[current]);
    // A snapshot's end may wait for the very row that the answer is to remove.
    let has_same_rows = schemas[schemas.len() - 1].version == asked
        && schemas[current + 1..]
            .iter()
            .all(|it| it.action == Action::SnapshotEnd);
    let is_at_rest = stored.plan.is_none()
        && !stored.is_replaying()
        && !stored.has_watermark_above(base.sequence);
    let takes_rows = !targets.is_staging
        && !targets.is_behind
        && !targets.shard.as_ref().is_some_and(|shard| shard.is_stale);
    let target = targets
        .target()
        .filter(|_| has_same_rows && is_at_rest && takes_rows);
    let Some((target, columns)) =
        target.and_then(|it| Some((it, it.layout.stored_columns(&schema.definition)?)))
    else {
        return Readiness::Later;
    };
    if stored.since > base.sequence || base.lacks_earlier_rows() && targets.adopted.is_none() {
        return Readiness::Unsure("the sink began without its earlier rows");
    }

    let watermark = if base.action.raises_watermark() {
        base.sequence
    } else {
        Sequence::default()
    };
    let first = watermark
        .max(targets.kept.below)
        .max(targets.first_sequence());
    let place = |id| columns.iter().position(|it| it.source.id == id);
    let key = schema
        .definition
        .key()
        .into_iter()
        .filter_map(|column| place(column.id))
        .collect();
    Readiness::Ready(Box::new(Subject {
        name: stored.writers.name.clone(),
        target: target.name.clone(),
        rows: Selection {
            deleted: target.layout.has_soft_deletes().then_some(false),
            except: targets.kept.stamps.clone(),
            ..targets.select(target, first..Selection::END)
        },
        key,
        columns,
        topic: schema.topic.clone(),
        version,
        start: schema.start.clone(),
        base: base.version,
    }))
}
