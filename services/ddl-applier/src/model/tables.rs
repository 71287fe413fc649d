//! The Doris tables that stand for one MySQL table.

use std::ops::Range;

use lockstep_config::Policy;
use lockstep_table::{Column, ColumnId, TableDef, TableName};
use lockstep_wire::{Sequence, TableId, Target, TargetColumn};

use super::layout::Layout;
use super::selection::{Selection, scope};
use super::step::{Operation, Step};

/// The Doris tables that stand for one MySQL table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetTables {
    /// The one that users query.
    pub live: Option<DorisTable>,
    /// The one that a rebuild is filling.
    pub shadow: Option<DorisTable>,
    /// The sequence at which a snapshot began, if its table had rows then.
    pub sweep_below: Option<Sequence>,
    /// The target only takes rows that cannot wait for a snapshot, so a shadow must not go live.
    pub is_staging: bool,
    /// A definition that did not suit the settings was passed over. Until the next snapshot begins,
    /// the tables keep their shape and take no rows.
    pub is_behind: bool,
    pub kept: Kept,
    /// Set if other shards may have the same tables. The layouts are then this shard's own.
    pub shard: Option<Shard>,
    pub adopted: Option<Adopted>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DorisTable {
    pub name: TableName,
    pub layout: Layout,
}

impl TargetTables {
    /// The table that rows and DDL go to.
    pub fn target(&self) -> Option<&DorisTable> {
        self.shadow.as_ref().or(self.live.as_ref())
    }

    pub fn target_mut(&mut self) -> Option<&mut DorisTable> {
        self.shadow.as_mut().or(self.live.as_mut())
    }

    /// A copy in which the live table has another name.
    pub fn renamed(&self, to: &TableName) -> Self {
        let mut renamed = self.clone();
        if let Some(live) = &mut renamed.live {
            live.name = to.clone();
        }
        renamed
    }

    pub fn tables(&self) -> impl Iterator<Item = &DorisTable> {
        self.shadow.iter().chain(&self.live)
    }

    /// Whether the live table is the one that takes rows and changes.
    pub fn is_settled(&self) -> bool {
        self.shadow.is_none() && !self.is_behind && !(self.is_staging && self.shard.is_some())
    }

    /// Whether the shadow began with a copy of the rows that it is to replace.
    pub fn is_prefilled(&self) -> bool {
        self.shadow.is_some()
            && match &self.shard {
                Some(shard) => shard.is_shadow_complete,
                None => self.sweep_below.is_some(),
            }
    }

    /// Any rows below it are those of an earlier shard of the same name.
    pub fn first_sequence(&self) -> Sequence {
        self.shard
            .as_ref()
            .map(|shard| shard.since)
            .unwrap_or_default()
    }

    /// Chooses, in one of the tables, this MySQL table's rows with these sequences.
    pub fn select(&self, table: &DorisTable, range: Range<Sequence>) -> Selection {
        // The table that a shard had before it became one holds only its own rows.
        let origin = self.origin().filter(|_| table.layout.is_shared());
        Selection {
            origin: origin.map(String::from),
            ..range.into()
        }
    }

    pub fn kept_rows(&self, table: &DorisTable) -> Selection {
        Selection {
            also: self.kept.stamps.clone(),
            ..self.select(table, self.first_sequence()..self.kept.below)
        }
    }

    /// Chooses the rows below a sequence that are not kept.
    pub fn unkept_rows(&self, table: &DorisTable, below: Sequence) -> Selection {
        Selection {
            except: self.kept.stamps.clone(),
            ..self.select(table, self.kept.below..below)
        }
    }

    pub fn marked_rows(&self, table: &DorisTable) -> Selection {
        Selection {
            deleted: Some(true),
            ..self.select(table, self.first_sequence()..Selection::END)
        }
    }

    /// Whether the tables may hold kept or marked rows.
    pub fn has_retained_rows(&self) -> bool {
        !self.kept.is_empty()
            || self
                .tables()
                .any(|doris_table| doris_table.layout.has_soft_deletes())
    }

    /// Whether the tables may hold kept or marked rows, or rows that would become such if no
    /// snapshot brought them again.
    pub fn may_retain_rows(&self, policy: &Policy) -> bool {
        self.has_retained_rows() || self.sweep_below.is_some() && policy.retains_rows()
    }

    fn origin(&self) -> Option<&str> {
        self.shard.as_ref().map(|shard| shard.origin.as_str())
    }

    /// The conditions that choose, in the live table, the rows that MySQL's table should have.
    pub fn scope(&self) -> Vec<String> {
        let has_soft_deletes = self
            .live
            .as_ref()
            .is_some_and(|live| live.layout.has_soft_deletes());
        scope(self.origin(), has_soft_deletes.then_some(false)).collect()
    }

    /// `None` unless the target has each of the definition's columns.
    pub fn for_writers(&self, definition: &TableDef, policy: &Policy) -> Option<Target> {
        let DorisTable { name, layout } = self.target()?;
        let column = |source: &Column| {
            let column = layout.column(source.id)?;
            let (zone, moves_row) = (
                column.zone().cloned().map(String::from),
                layout.moves_row(column),
            );
            let becomes_text = column.is_text_date() && !definition.is_text_date(source);
            let gives_partition = layout.partitioned_text() == Some(column);
            let (source, name) = (source.name.clone(), column.name.clone());
            Some(TargetColumn {
                source,
                name,
                key: column.key && !moves_row,
                zone,
                moves_row,
                becomes_text,
                gives_partition,
            })
        };
        let place = |id: &ColumnId| definition.columns.iter().position(|it| it.id == *id);
        Some(Target {
            name: name.clone(),
            columns: definition
                .columns
                .iter()
                .map(column)
                .collect::<Option<_>>()?,
            origin: self.origin().map(String::from),
            soft_delete: layout.has_soft_deletes(),
            retains_rows: self.may_retain_rows(policy),
            chosen_key: definition.chosen_key.iter().filter_map(place).collect(),
        })
    }

    pub fn drops(&self) -> Vec<Step> {
        self.tables()
            .map(|doris_table| Operation::Drop.on(&doris_table.name))
            .collect()
    }

    /// A shard's shadow has taken the name that users query.
    pub fn go_live(&mut self) {
        if let Some((shadow, shard)) = self.shadow.take().zip(self.shard.as_ref()) {
            self.live = Some(DorisTable {
                name: shard.merged.clone(),
                layout: shadow.layout,
            });
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shard {
    /// Its rows' value in the origin column.
    pub origin: String,
    /// The table that users query.
    pub merged: TableName,
    /// Columns that it has dropped, in which its rows may still have values.
    pub abandoned: Vec<String>,
    /// Its latest change, if no snapshot was open then.
    pub filled_at: Option<Sequence>,
    /// The rows are those of a table whose name it took.
    pub is_stale: bool,
    /// Its shadow has the kept and marked rows of its live table.
    pub is_shadow_complete: bool,
    /// When an earlier shard of its name left rows behind, which are all below this.
    pub since: Sequence,
}

impl Shard {
    pub fn new(source: &TableName, merged: &TableName) -> Self {
        // The dot between the two must be the only one, or two shards could have one origin.
        let part = |name: &str| {
            if name.contains(['.', '`']) {
                lockstep_table::quote_identifier(name)
            } else {
                name.into()
            }
        };
        let origin = format!("{}.{}", part(&source.database), part(&source.table));
        Self {
            origin,
            merged: merged.clone(),
            abandoned: Vec::new(),
            filled_at: None,
            is_stale: false,
            is_shadow_complete: false,
            since: Sequence::default(),
        }
    }

    pub fn place(&self) -> (String, TableName) {
        (self.origin.clone(), self.merged.clone())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kept {
    /// Rows below it may be ones that MySQL no longer has.
    pub below: Sequence,
    /// Others of them may be rows that it still has.
    pub is_mixed: bool,
    /// The sequences that the rows of kept partitions were given.
    pub stamps: Vec<Sequence>,
    /// When MySQL dropped the table. The live one stays until another needs its name.
    pub dropped_at: Option<Sequence>,
    /// The latest change whose dropped columns are copied.
    pub columns_copied_for: Sequence,
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.below == Sequence::default() && self.stamps.is_empty()
    }

    /// From now on just the rows below the sequence are kept.
    pub fn set_below(&mut self, below: Sequence) {
        self.below = below;
        self.stamps.clear();
    }

    /// Makes room for another table's kept rows, among which this one's live rows may then lie.
    pub fn join(&mut self, other: &Self) {
        self.is_mixed |= other.is_mixed || other.below > self.below;
        self.below = self.below.max(other.below);
        self.stamps.extend(&other.stamps);
    }
}

/// The table's partitions, indexes, buckets and properties pass to each table that replaces it.
#[derive(Clone, Debug, PartialEq)]
pub struct Adopted {
    pub by: TableId,
    pub partition_column: Option<String>,
}
