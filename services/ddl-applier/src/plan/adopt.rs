//! Takes over a table that someone else made in Doris. No I/O happens here.
//!
//! Invariant: no step changes or drops that table's rows. Doris cannot give a table a sequence
//! column, so they are copied into a table of ours, the two swap names, and the original stays.
//! Only a table that has our layout is used as it is.

use lockstep_config::Zone;
use lockstep_doris::{DorisType, LiveColumn, names, quote_string};
use lockstep_table::{Column, ColumnType, TableDef, quote_identifier as quoted, same_column};
use lockstep_wire::{Code, DELETED_COLUMN, SEQUENCE_COLUMN, Sequence, TableChange};

use super::context::PlanContext;
use super::new_tables::create;
use super::retention::carry::or_no_date;
use super::take_over::swap;
use crate::model::error::{ApplyError, foreign, misfit};
use crate::model::layout::{Encoding, Layout, LayoutColumn};
use crate::model::owner::{OPEN, refuse_existing};
use crate::model::plan::Plan;
use crate::model::printed::{Clause, Printed};
use crate::model::step::{Operation, Step};
use crate::model::tables::{Adopted, DorisTable, TargetTables};

/// A table that has a name which we want.
pub struct ExistingTable {
    pub(crate) columns: Vec<LiveColumn>,
    pub(crate) printed: Printed,
    pub(crate) mark: Option<String>,
}

impl ExistingTable {
    fn find(&self, source: &str) -> Option<&LiveColumn> {
        self.columns
            .iter()
            .find(|found| is_for(&found.name, source))
    }
}

fn is_for(found: &str, source: &str) -> bool {
    same_column(found, source) || same_column(found, &names::column(source))
}

pub enum Way {
    AsItIs,
    /// Its rows are copied, with this SQL for each column's value.
    Copy(Vec<(String, String)>),
    /// Its rows cannot be matched with MySQL's, so a snapshot fills the table that replaces it.
    Replace,
}

pub struct Adoption {
    pub way: Way,
    /// Its values are written as ours are.
    pub is_faithful: bool,
    layout: Layout,
    partition_column: Option<String>,
    printed: Printed,
    columns: Vec<LiveColumn>,
}

pub fn needs_rows() -> ApplyError {
    ApplyError::NeedsSnapshot(
        "the rows of the table that it adopts cannot be matched with MySQL's".into(),
    )
}

impl Adoption {
    /// An error explains why the table is left alone.
    pub fn of(
        existing: &ExistingTable,
        definition: &TableDef,
        context: &PlanContext,
        owner: &str,
    ) -> Result<Self, ApplyError> {
        let (
            ExistingTable {
                columns,
                printed,
                mark,
            },
            PlanContext { name, policy, .. },
        ) = (existing, context);
        refuse_existing(name, mark.as_deref(), owner)?;
        if !policy.adopt && mark.as_deref() != Some(OPEN) {
            return Err(foreign(name));
        }
        let refuse = |cause: String| {
            ApplyError::NeedsOperator(Code::CannotAdopt.with(format!(
                "Doris table {name} cannot be adopted, and is left alone: {cause}. Correct that, or rename the table \
                 in Doris, or give ours another name with table.rename"
            )))
        };
        let identifies = |name: &str| {
            definition
                .key()
                .iter()
                .any(|column| is_for(name, &column.name))
        };
        let partitioned_by = printed
            .partitions
            .as_ref()
            .map_or(&[][..], |clause| &clause.columns);
        let partition_column = partitioned_by
            .iter()
            .find(|name| !identifies(name))
            .or(partitioned_by.first());
        let partition_column = partition_column
            .filter(|_| policy.partition.is_none())
            .cloned();
        let layout = Layout::of(
            definition,
            &context.config.time_zone,
            policy,
            partition_column.as_deref(),
        );
        let layout = layout.map_err(misfit)?;
        let is_in_key = |name: &&String| layout.key().any(|column| same_column(&column.name, name));
        if let Some(name) = partitioned_by
            .iter()
            .find(|name| partition_column.is_some() && !is_in_key(name))
        {
            return Err(refuse(format!(
                "its partition column {name:?} is no date, key or NOT NULL column in MySQL"
            )));
        }
        let sources = definition
            .columns
            .iter()
            .map(|it| &it.name)
            .chain(definition.masked.iter().map(|it| &it.name));
        let is_known = |name: &str| {
            name.starts_with("_lockstep_") || sources.clone().any(|it| is_for(name, it))
        };
        if let Some(extra) = columns
            .iter()
            .find(|found| !is_known(&found.name) && !policy.merges)
        {
            return Err(refuse(format!(
                "it has the column {:?}, which MySQL lacks",
                extra.name
            )));
        }

        let (way, is_faithful) = match printed.model.as_deref() {
            Some("AGGREGATE") => return Err(refuse("it aggregates its rows".into())),
            Some("UNIQUE")
                if !policy.merges && !layout.is_keyless() && !layout.has_text_dates() =>
            {
                let mut key = columns
                    .iter()
                    .filter(|found| found.key)
                    .map(|found| &found.name);
                let has_key = definition
                    .key()
                    .iter()
                    .all(|part| existing.find(&part.name).is_some_and(|it| it.key));
                if !has_key || key.any(|name| !identifies(name) && !partitioned_by.contains(name)) {
                    return Err(refuse("its key has other columns than MySQL's".into()));
                }
                copy(
                    existing,
                    definition,
                    &layout,
                    policy.adopt_time_zone.as_ref(),
                )
                .map_err(refuse)?
            }
            _ => (Way::Replace, false),
        };
        Ok(Self {
            way,
            is_faithful,
            layout,
            partition_column,
            printed: printed.clone(),
            columns: columns.clone(),
        })
    }

    /// Whether Doris's table has a key, and its successor none because MySQL declares none.
    pub fn loses_key(&self) -> bool {
        self.printed.model.as_deref() == Some("UNIQUE") && self.layout.is_keyless()
    }

    pub fn plan(
        self,
        change: &TableChange,
        sequence: Sequence,
        mut context: PlanContext,
        owner: &str,
    ) -> Plan {
        let Self {
            way,
            layout,
            partition_column,
            printed,
            columns,
            ..
        } = self;
        context.inherited = Some(printed);
        context.existing = Some(columns);
        let name = &context.name;
        let steps = match &way {
            Way::Replace => Vec::new(),
            Way::AsItIs => {
                vec![
                    Operation::CommentColumn {
                        name: SEQUENCE_COLUMN.into(),
                        comment: owner.into(),
                    }
                    .on(name),
                ]
            }
            Way::Copy(computed) => {
                let copy = DorisTable {
                    name: context.scratch("copy", change),
                    layout: layout.clone(),
                };
                let (to, computed) = (copy.name.table.clone(), computed.clone());
                let fill = Operation::Copy {
                    to,
                    to_database: None,
                    columns: Vec::new(),
                    computed,
                    rows: None,
                }
                .on(name);
                let (anew, made) = (Operation::Drop.on(&copy.name), create(&copy, 0, &context));
                [
                    vec![anew],
                    made,
                    vec![fill],
                    displace(&copy, &context, change, sequence),
                ]
                .concat()
            }
        };
        let live = (!matches!(way, Way::Replace)).then(|| DorisTable {
            name: name.clone(),
            layout,
        });
        let adopted = Some(Adopted {
            by: change.table,
            partition_column,
        });
        Plan::new(
            steps,
            TargetTables {
                live,
                adopted,
                ..TargetTables::default()
            },
        )
    }
}

/// Gives our table the name of the adopted one, which stays under another.
pub fn displace(
    ours: &DorisTable,
    context: &PlanContext,
    change: &TableChange,
    sequence: Sequence,
) -> Vec<Step> {
    let name = &context.name;
    let mut steps = swap(ours, name, context.configured(None, &ours.layout), change);
    steps.push(
        Operation::Rename {
            to: names::kept_table(name, "original", sequence).table,
        }
        .on(&ours.name),
    );
    steps
}

/// Decides how the rows are copied, and tells whether the values are then ours.
fn copy(
    existing: &ExistingTable,
    definition: &TableDef,
    layout: &Layout,
    zone: Option<&Zone>,
) -> Result<(Way, bool), String> {
    // Nothing tells whether the other job had the same filter and computed columns.
    let mut is_faithful = definition.shape.is_empty();
    let (mut values, mut is_verbatim) = (Vec::new(), true);
    for (source, ours) in definition
        .columns
        .iter()
        .filter_map(|it| Some((it, layout.column(it.id)?)))
    {
        let found = existing
            .find(&source.name)
            .filter(|_| !matches!(ours.encoding, Encoding::Masked(_)));
        let Some(found) = found else {
            is_faithful = false;
            is_verbatim = false;
            if ours.key {
                values.push((ours.name.clone(), quote_string(lockstep_doris::NO_DATE)));
            }
            continue;
        };
        let (value, is_same) = value_of(found, source, ours, zone)?;
        is_faithful = is_faithful && is_same;
        is_verbatim = is_verbatim && value == quoted(&found.name);
        let may_be_null = layout.moves_row(ours) && ours.kind.is_temporal();
        values.push((
            ours.name.clone(),
            if may_be_null {
                or_no_date(&value)
            } else {
                value
            },
        ));
    }
    if layout.has_soft_deletes() {
        let has_flag = existing
            .columns
            .iter()
            .any(|found| found.name == DELETED_COLUMN);
        if has_flag {
            values.push((DELETED_COLUMN.into(), quoted(DELETED_COLUMN)));
        }
        is_faithful &= has_flag;
    }
    values.push((SEQUENCE_COLUMN.into(), "0".into()));
    let is_ours = existing
        .printed
        .properties
        .get("function_column.sequence_col")
        .is_some_and(|it| it == SEQUENCE_COLUMN)
        && layout.is_described_by(&existing.columns)
        && layout.key().count() == existing.columns.iter().filter(|found| found.key).count()
        && has_settings(&existing.printed, layout);
    Ok((
        if is_ours && is_verbatim {
            Way::AsItIs
        } else {
            Way::Copy(values)
        },
        is_faithful,
    ))
}

/// In doubt the answer is no, which costs a copy.
fn has_settings(
    printed: &Printed,
    Layout {
        storage, partition, ..
    }: &Layout,
) -> bool {
    let says = |clause: &Option<Clause>, words: String| {
        clause.as_ref().is_some_and(|it| {
            format!("{} ", it.text)
                .to_lowercase()
                .contains(&words.to_lowercase())
        })
    };
    let is_set = |(name, value): (&String, &String)| {
        printed
            .properties
            .get(name)
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    partition.is_some() == printed.partitions.is_some()
        && partition
            .and_then(|it| it.unit)
            .is_none_or(|unit| says(&printed.partitions, format!("'{unit:?}'")))
        && storage
            .buckets
            .is_none_or(|count| says(&printed.distribution, format!("buckets {count} ")))
        && storage.properties.iter().all(is_set)
        && storage.indexes.is_empty()
}

/// The SQL for a column's value, and whether that is surely the one that we would have loaded.
fn value_of(
    found: &LiveColumn,
    source: &Column,
    ours: &LayoutColumn,
    zone: Option<&Zone>,
) -> Result<(String, bool), String> {
    use DorisType::{Integer, String as Text, Varchar};
    let (name, described) = (quoted(&found.name), found.described_type.to_lowercase());
    let is_faithful = match (
        DorisType::described(
            &described
                .replace("varchar", "char")
                .replace("char", "varchar"),
        ),
        ours.kind,
    ) {
        (None, Integer { .. }) if described == "boolean" => {
            source.kind == ColumnType::Bit { bits: 1 }
        }
        (None, Text) if described.starts_with("json") => false,
        // Each producer writes the other types that become text in its own way.
        (Some(Varchar { .. } | Text), Varchar { .. } | Text) => matches!(
            source.kind,
            ColumnType::Char { .. }
                | ColumnType::VarChar { .. }
                | ColumnType::Text { .. }
                | ColumnType::Enum(_)
                | ColumnType::Set(_)
        ),
        (Some(kind), _) if ours.kind.widens_to(kind) => {
            !matches!(source.kind, ColumnType::Bit { bits: 2.. })
        }
        (Some(kind), _) if kind.widens_to(ours.kind) => false,
        _ => {
            return Err(format!(
                "its column {:?} is {described}, where MySQL's needs {}",
                found.name, ours.kind
            ));
        }
    };
    let (Encoding::Timestamp(wanted), Some(zone)) = (&ours.encoding, zone) else {
        return Ok((
            name,
            is_faithful && !matches!(ours.encoding, Encoding::Timestamp(_)),
        ));
    };
    let wanted = wanted.clone().unwrap_or_default();
    if wanted == *zone || wanted.is_utc() && zone.is_utc() {
        return Ok((name, is_faithful));
    }
    let [from, to] = [zone.clone(), wanted].map(|zone| quote_string(&String::from(zone)));
    // A local time in a repeated hour stands for two instants.
    Ok((
        format!("CONVERT_TZ({name}, {from}, {to})"),
        is_faithful && zone.is_fixed(),
    ))
}
