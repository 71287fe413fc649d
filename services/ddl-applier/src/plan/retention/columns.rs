//! Keeps the values of dropped columns, where `keep_on` says so.

use lockstep_doris::names;
use lockstep_table::Column;
use lockstep_wire::Action;

use super::carry::Matching;
use crate::model::layout::{Layout, LayoutColumn, Partition};
use crate::model::plan::Plan;
use crate::model::step::Operation;
use crate::model::tables::{DorisTable, TargetTables};
use crate::plan::draft::Draft;
use crate::plan::new_tables::create;

/// The tables whose dropped columns are to be kept.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    /// The changed table's own, which it goes on using.
    Staying,
    /// Its own, which it is about to give up, so that no later change could copy from them.
    Leaving,
    /// Those of the table that it replaces in a cut-over.
    Replaced(&'a TargetTables),
}

/// Copies the columns that the change drops into tables of their own, with the key. In the table
/// itself, the next update of a row would empty them.
pub fn plan_column_copies(mut draft: Draft, holder: Holder) -> Option<Plan> {
    let Draft {
        change,
        sequence,
        context,
        ..
    } = draft;
    let own = &draft.then.clone();
    let replaced = match holder {
        Holder::Replaced(replaced) => Some(replaced),
        Holder::Staying | Holder::Leaving => None,
    };
    let copies_all = matches!(
        (holder, &change.action),
        (
            Holder::Leaving,
            Action::Alter {
                may_hide_drops: true,
                ..
            }
        )
    );
    let may_drop = match change.action {
        Action::Alter { .. } => !matches!(holder, Holder::Staying) || !own.is_behind,
        Action::SnapshotBegin { .. } => true,
        _ => false,
    };
    let targets = replaced.unwrap_or(own);
    let target = targets
        .target()
        .filter(|_| may_drop && own.kept.columns_copied_for < sequence)?;
    let wanted = &change.definition;
    let is_another_tables = replaced.is_some() || own.shard.as_ref().is_some_and(|it| it.is_stale);
    let by_id =
        !is_another_tables && !own.is_behind && Matching::after(&change.action) == Matching::ById;
    let has_name = |column: &LayoutColumn, name: &str| names::stands_for(&column.name, name);
    // MySQL never had a computed column, and its values may come from one that is masked by now.
    let is_withheld = |column: &LayoutColumn| {
        let mut masked = wanted.masked.iter();
        masked.any(|it| has_name(column, &it.name) || by_id && it.column == column.id)
            || column.id.is_computed() && !column.is_own() && !column.key
    };
    let is_dropped = |column: &&LayoutColumn| {
        let is_same = |source: &Column| {
            if by_id {
                source.id == column.id
            } else {
                has_name(column, &source.name)
            }
        };
        !column.is_own()
            && !is_withheld(column)
            && (copies_all || !wanted.columns.iter().any(is_same))
    };
    let dropped: Vec<_> = target
        .layout
        .columns
        .iter()
        .filter(is_dropped)
        .map(|column| &column.name)
        .collect();
    // A prefilled shadow has the live table's rows too.
    let sources = targets
        .tables()
        .take(if targets.is_prefilled() { 1 } else { 2 });
    for source in sources.filter(|source| {
        dropped
            .iter()
            .any(|name| source.layout.named(name).is_some())
    }) {
        // A row without a key is known only by all its values.
        let is_needed = |column: &&LayoutColumn| {
            column.key || source.layout.is_keyless() || dropped.contains(&&column.name)
        };
        let columns = source
            .layout
            .columns
            .iter()
            .filter(is_needed)
            .filter(|column| !is_withheld(column));
        let layout = Layout {
            columns: columns
                .map(|column| LayoutColumn {
                    default: None,
                    ..column.clone()
                })
                .collect(),
            comment: format!("Columns that MySQL dropped from {}", change.name),
            storage: Default::default(),
            partition: source.layout.partition.map(|partition| Partition {
                unit: None,
                ..partition
            }),
        };
        // A shadow's name tells nobody whose columns these are. Unless it is prefilled, the live
        // table has a copy too.
        let (stem, what) = match &targets.shadow {
            Some(_) if targets.is_prefilled() => (&context.name, "columns"),
            Some(shadow) if shadow.name == source.name => (&context.name, "columns_unfinished"),
            _ => (&source.name, "columns"),
        };
        let origin = targets.shard.as_ref().map_or("", |shard| &shard.origin);
        let copy = DorisTable {
            name: names::kept_part(stem, origin, what, sequence),
            layout,
        };
        tracing::info!(table = %change.name, "dropped columns are kept in Doris table {}", copy.name);
        draft.steps.extend(create(&copy, 0, context));
        let (to, columns) = (copy.name.table, copy.layout.names());
        let rows = Some(targets.select(source, targets.first_sequence()..sequence));
        draft.steps.push(
            Operation::Copy {
                to,
                to_database: None,
                columns,
                computed: Vec::new(),
                rows,
            }
            .on(&source.name),
        );
    }
    draft.then.kept.columns_copied_for = sequence;
    (!draft.steps.is_empty()).then(|| draft.preparation())
}
