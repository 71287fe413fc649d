//! Keeps data in Doris that MySQL removes, where `keep_on` says so. No I/O happens here.
//!
//! Invariant: once rows are kept, no step deletes them but a TRUNCATE that is mirrored. They are the
//! rows below a sequence: a sweep starts above it, and a rebuild carries them over or parks.

use std::ops::Range;

use lockstep_config::Removal;
use lockstep_doris::names;
use lockstep_table::TableName;
use lockstep_wire::{Action, Cause, SEQUENCE_COLUMN, Sequence, TableChange};
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, LayoutColumn};
use crate::plan::{Obstacle, Placed, Placement, Plan, Surroundings, create, plan_change};
use crate::step::Operation;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// Rows below it may be ones that MySQL no longer has.
    below: Sequence,
    /// Others of them may be rows that it still has.
    is_mixed: bool,
    /// When MySQL dropped the table. The live one stays until another needs its name.
    pub dropped_at: Option<Sequence>,
    /// The latest change whose dropped columns are copied.
    columns_copied_for: Sequence,
}

impl Kept {
    pub fn rows(&self) -> Range<Sequence> {
        Sequence::default()..self.below
    }
}

/// Plans the change as `plan_change` does, less what the policy forbids.
pub fn plan_keeping(
    placement: &Placement,
    change: &TableChange,
    sequence: Sequence,
    surroundings: &Surroundings,
) -> Result<Plan, Obstacle> {
    let keeps = |removal| surroundings.keep_on.contains(&removal);
    let mut then = placement.clone();
    let kept = |steps, then| Ok(Plan { steps, then, outcome: Some("keep".into()) });
    match change.action {
        Action::Truncate if keeps(Removal::Truncate) => {
            (then.kept.below, then.kept.is_mixed) = (sequence, false);
            return kept(Vec::new(), then);
        }
        Action::Truncate => then.kept.below = Sequence::default(),
        Action::RemovePartition if keeps(Removal::DropPartition) => {
            (then.kept.below, then.kept.is_mixed) = (sequence, true);
            return kept(Vec::new(), then);
        }
        // Kept rows follow a rename, such as an online schema change's, to a name that the policy may not match.
        Action::Drop if keeps(Removal::DropTable) || !surroundings.holders.is_empty() => {
            let unfinished = then.shadow.take().map(|shadow| {
                let to = names::kept_table(&names::table_in(surroundings.config, &change.name), "unfinished", sequence)
                    .table;
                Operation::Rename { to }.on(&shadow.name)
            });
            then.kept.dropped_at = Some(sequence);
            return kept(unfinished.into_iter().collect(), then);
        }
        Action::SnapshotBegin { cause, .. } if placement.live.is_some() => {
            let may_have_missed_one = cause == Cause::Unresolved || change.fence.is_none();
            if may_have_missed_one && (keeps(Removal::Truncate) || keeps(Removal::DropPartition)) {
                (then.kept.below, then.kept.is_mixed) = (sequence, true);
            }
        }
        _ => {}
    }
    spare_kept_rows(plan_change(&then, change, sequence, surroundings)?, &then, surroundings)
}

/// Rewrites the steps that would delete kept rows, or parks the table.
pub fn spare_kept_rows(mut plan: Plan, placement: &Placement, surroundings: &Surroundings) -> Result<Plan, Obstacle> {
    let kept = &placement.kept;
    let holds_some = |table: &TableName| !kept.rows().is_empty() && surroundings.holders.contains(table);
    for mut step in std::mem::take(&mut plan.steps) {
        match (&mut step.operation, &placement.live, &placement.shadow) {
            (Operation::Sweep { rows }, ..) => rows.start = kept.below,
            (Operation::Drop, ..) if holds_some(&step.table) => return Err(would_lose(&step.table, kept)),
            (Operation::Replace { .. }, Some(live), Some(shadow)) if holds_some(&live.name) => {
                let is_as_stored =
                    surroundings.occupant.as_ref().is_some_and(|found| live.layout.is_described_by(found));
                // Without a key, a row that was read again would not replace its copy.
                let would_double = kept.is_mixed && live.layout.is_keyless();
                let columns = carried_columns(&live.layout, &shadow.layout).filter(|_| is_as_stored && !would_double);
                let (to, columns) = (shadow.name.table.clone(), columns.ok_or_else(|| would_lose(&live.name, kept))?);
                plan.steps.push(Operation::Copy { to, columns, rows: kept.rows() }.on(&live.name));
            }
            _ => {}
        }
        plan.steps.push(step);
    }
    Ok(plan)
}

fn would_lose(table: &TableName, kept: &Kept) -> Obstacle {
    let quoted = table.quoted();
    Obstacle::NeedsOperator(format!(
        "Doris table {table} has rows that table.keep_on kept, and they do not fit the table that is to replace it. \
         In Doris, either keep them apart with ALTER TABLE {quoted} RENAME another_name, or accept their loss with \
         DELETE FROM {quoted} WHERE {SEQUENCE_COLUMN} < {}",
        kept.below.0
    ))
}

/// The columns to copy, if the rows of `old` keep their identity and their values in `new`.
/// Names decide, because a definition that is read from the server has new ids.
fn carried_columns(old: &Layout, new: &Layout) -> Option<Vec<String>> {
    let name = |column: &LayoutColumn| column.name.clone();
    let common: Vec<_> = old.columns.iter().filter_map(|was| Some((was, new.named(&was.name)?))).collect();
    let may_be_renamed = common.len() < old.columns.len() && common.len() < new.columns.len();
    let fits = common.iter().all(|(was, now)| was.kind.widens_to(now.kind) && was.encoding == now.encoding);
    let names = common.iter().map(|(was, _)| name(was)).chain([SEQUENCE_COLUMN.into()]);
    (fits && !may_be_renamed && old.key().map(name).eq(new.key().map(name))).then(|| names.collect())
}

/// Copies the columns that the change drops into tables of their own, with the key. In the table itself,
/// the next update of a row would empty them.
pub fn plan_column_copies(
    placement: &Placement,
    change: &TableChange,
    sequence: Sequence,
    surroundings: &Surroundings,
) -> Option<Plan> {
    let target = placement.target().filter(|_| placement.kept.columns_copied_for < sequence)?;
    let wanted = Layout::of(&change.definition, &surroundings.config.time_zone);
    let is_dropped = |column: &&LayoutColumn| match change.action {
        Action::Alter { .. } | Action::SnapshotBegin { cause: Cause::Ddl, .. } => wanted.column(column.id).is_none(),
        Action::SnapshotBegin { .. } => wanted.named(&column.name).is_none(),
        _ => false,
    };
    let dropped: Vec<_> = target.layout.columns.iter().filter(is_dropped).map(|column| &column.name).collect();
    let mut steps = Vec::new();
    for source in placement.tables().filter(|source| dropped.iter().any(|name| source.layout.named(name).is_some())) {
        // A row without a key is known only by all its values.
        let is_needed =
            |column: &&LayoutColumn| column.key || source.layout.is_keyless() || dropped.contains(&&column.name);
        let columns = source.layout.columns.iter().filter(is_needed);
        let layout = Layout {
            columns: columns.map(|column| LayoutColumn { default: None, ..column.clone() }).collect(),
            comment: format!("Columns that MySQL dropped from {}", change.name),
        };
        let copy = Placed { name: names::kept_table(&source.name, "columns", sequence), layout };
        tracing::info!(table = %change.name, "dropped columns are kept in Doris table {}", copy.name);
        steps.extend(create(&copy, 0, surroundings));
        let (to, columns) = (copy.name.table, copy.layout.names());
        steps.push(Operation::Copy { to, columns, rows: Sequence::default()..sequence }.on(&source.name));
    }
    let mut then = placement.clone();
    then.kept.columns_copied_for = sequence;
    (!steps.is_empty()).then_some(Plan { steps, then, outcome: None })
}

/// Frees the name of a table that was kept after its drop.
pub fn plan_eviction(placement: &Placement) -> Option<Plan> {
    let (live, since) = placement.live.as_ref().zip(placement.kept.dropped_at)?;
    let step = Operation::Rename { to: names::kept_table(&live.name, "dropped", since).table }.on(&live.name);
    Some(Plan { steps: vec![step], then: Placement::default(), outcome: None })
}

#[cfg(test)]
mod tests {
    use lockstep_config::Zone;

    use super::*;

    fn carried(old: &str, new: &str) -> Option<String> {
        let layout = |columns| {
            let create = format!("CREATE TABLE t ({columns}) DEFAULT CHARSET=utf8mb4");
            Layout::of(&lockstep_ddl::definition(&create, &TableName::new("d", "t"), false).unwrap(), &Zone::default())
        };
        carried_columns(&layout(old), &layout(new)).map(|names| names.join(" "))
    }

    #[test]
    fn rows_are_carried_only_where_nothing_can_change_them() {
        let old = "id INT NOT NULL, a INT NOT NULL, b INT, PRIMARY KEY (id)";
        let widened = "id BIGINT NOT NULL, c INT, b INT, a INT, PRIMARY KEY (id)";
        assert_eq!(carried(old, widened).as_deref(), Some("id a b _lockstep_seq"));
        assert_eq!(carried(old, "id INT NOT NULL, a INT, PRIMARY KEY (id)").as_deref(), Some("id a _lockstep_seq"));
        for new in [
            "id INT NOT NULL, a INT NOT NULL, b INT, PRIMARY KEY (a)",
            "id INT NOT NULL, a TINYINT, b INT, PRIMARY KEY (id)",
            "id INT NOT NULL, a INT, renamed INT, PRIMARY KEY (id)",
        ] {
            assert_eq!(carried(old, new), None, "{new}");
        }
    }
}
