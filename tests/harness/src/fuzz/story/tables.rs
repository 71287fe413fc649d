//! Draws tables, and DDL for them.

use super::sections::{MASKABLE, SHARDS};
use super::{Author, pick};
use crate::model::{
    Change, Column, DAY, Definition, Key, Logging, PARENTS, Row, Step, Table, Write,
};

const MOST_TABLES: usize = 5;
/// No section but the whole database's matches the last.
const NAMES: [&str; 5] = ["a", "a1", "b", "b1", "free"];
const SHARD_NAMES: [&str; 4] = ["s_0", "s_1", "s_2", "s_3"];
/// The columns that come and go, with their defaults. An expression costs a rebuild.
const EXTRAS: [(&str, Option<(&str, &str)>); 5] = [
    ("x1", None),
    ("x2", Some(("5", "5"))),
    ("x3", Some(("(3 + 4)", "7"))),
    ("x4", None),
    ("x5", Some(("(4 + 5)", "9"))),
];

fn extra((name, default): (&str, Option<(&'static str, &'static str)>)) -> Column {
    Column {
        default,
        ..Column::new(name, "INT")
    }
}

pub(super) fn plain_columns() -> Vec<Column> {
    vec![
        Column::new(DAY, "DATE"),
        Column::new("v", "INT"),
        Column::new("note", "TEXT"),
        Column::new("tag", "VARCHAR(9) CHARSET ucs2"),
    ]
}

impl Author {
    fn has_shards(&self) -> bool {
        self.model
            .settings
            .sections
            .iter()
            .any(|section| section.pattern == SHARDS)
    }

    pub(super) fn first_tables(&mut self) {
        if self.has_parents() {
            self.create_parents();
        }
        let names: &[_] = if self.has_shards() {
            &["a", "s_0", "s_1"]
        } else {
            &["a", "b"]
        };
        for name in names {
            self.attempt(|author| Some(author.create(name)));
        }
        for table in self.model.tables.clone() {
            let adopts = self
                .model
                .settings
                .matching(&table.name)
                .any(|(_, section)| section.adopt);
            if adopts && !matches!(table.definition.key, Key::None | Key::Dated) {
                // Some are stale, some extra, and some missing.
                let rows = self.new_rows(&table.definition, &[], 4);
                self.push(Step::Adopt {
                    table: table.name,
                    rows: rows.into_iter().map(without_secrets).collect(),
                });
            }
        }
    }

    fn create(&mut self, name: &str) -> Vec<Step> {
        let keys = [
            Key::Int,
            Key::Int,
            Key::Int,
            Key::Int,
            Key::Text,
            Key::Composite,
            Key::Dated,
            Key::None,
        ];
        let key = if SHARD_NAMES.contains(&name) {
            self.shard_key
        } else {
            pick(&mut self.rng, &keys)
        };
        let is_chosen = key == Key::None && self.model.settings.sections[0].chooses_key;
        let key = if is_chosen { Key::Chosen } else { key };
        let mut columns = plain_columns();
        columns.extend(MASKABLE.map(|name| Column::new(name, "VARCHAR(40)")));
        columns.extend(EXTRAS[..self.rng.usize(..3)].iter().copied().map(extra));
        let has_partitions = match key {
            Key::Int => self.rng.bool(),
            Key::None | Key::Chosen => self.seed.is_multiple_of(2),
            _ => false,
        };
        let partitions = has_partitions.then(|| vec![4, 8]);
        let mut definition = Definition {
            key,
            columns,
            partitions,
            foreign_key: None,
        };
        if self.has_parents() {
            self.give_parent(&mut definition, &PARENTS);
        }
        self.create_and_fill(name, definition)
    }

    pub(super) fn create_and_fill(&mut self, name: &str, definition: Definition) -> Vec<Step> {
        let write = Write::Insert(self.new_rows(&definition, &[], 5));
        let table = name.to_owned();
        vec![
            Step::Create {
                table: table.clone(),
                definition,
            },
            Step::Write {
                table,
                write,
                logging: Logging::Full,
            },
        ]
    }

    fn has_room(&self) -> bool {
        let tables = self.model.tables.iter().filter(|table| !table.is_parent());
        tables.count() < MOST_TABLES
    }

    /// Not a helper's, nor a parent, nor one outside the filter.
    pub(super) fn any_table(&mut self) -> Option<Table> {
        let tables: Vec<_> = self
            .model
            .tables
            .iter()
            .filter(|table| !table.name.starts_with('_') && !table.is_parent())
            .collect();
        self.rng.choice(tables).cloned()
    }

    /// The first names are the likeliest, so that tables return to them and new tables meet what is
    /// left of old ones.
    fn free_name(&mut self) -> Option<String> {
        let mut names = [&NAMES[..], &["a", "a", "b"]].concat();
        if self.has_shards() {
            names.retain(|name| !name.starts_with('b'));
            names.extend(SHARD_NAMES);
        }
        names.retain(|name| !self.model.has_table(name));
        self.rng.choice(names).map(str::to_owned)
    }

    pub(super) fn ddl(&mut self) -> Option<Vec<Step>> {
        let table = self.any_table()?;
        let name = table.name.clone();
        let step = match self.rng.u8(..26) {
            0..=3 => Step::Truncate { table: name },
            4..=7 => {
                let bound = self.rng.choice(table.definition.partitions.clone()?)?;
                Step::RemovePartition {
                    table: name,
                    bound,
                    drops: self.rng.bool(),
                }
            }
            8..=13 => Step::Alter {
                table: name,
                change: self.change(&table)?,
            },
            14..=16 => Step::Rename {
                from: name,
                to: self.free_name()?,
            },
            17 => Step::Swap {
                second: self.any_table().filter(|other| other.name != name)?.name,
                first: name,
            },
            18..=20 => return Some(self.online_schema_change(&table)),
            21 => Step::Drop { table: name },
            22 => {
                return Some(
                    [
                        vec![Step::Drop {
                            table: name.clone(),
                        }],
                        self.create(&name),
                    ]
                    .concat(),
                );
            }
            23 | 24 if self.has_room() => {
                let name = self.free_name()?;
                return Some(self.create(&name));
            }
            25 => return self.leave_filter_and_return(&table),
            _ => return None,
        };
        Some(vec![step])
    }

    fn change(&mut self, table: &Table) -> Option<Change> {
        let definition = &table.definition;
        let number = definition.column("v");
        Some(match self.rng.u8(..12) {
            0..=3 => Change::Add(extra(pick(&mut self.rng, &EXTRAS))),
            4..=6 => Change::Drop(definition.column(pick(&mut self.rng, &EXTRAS).0)?.name.clone()),
            7 | 8 => {
                // Otherwise a table parks when it takes the name of one whose masked column has
                // another name.
                let renamable: &[_] = if self.has_reviewed_masks() { &["card", "phone", "mail", "v"] } else { &["v"] };
                let first = pick(&mut self.rng, renamable).to_owned();
                // An expression that loses its column parks the table until the setting is corrected.
                if first == "v" && table.policy.has_expressions && self.model.may_miss_rename(table) {
                    return None;
                }
                let second = format!("{first}2");
                let (from, to) = if definition.column(&first).is_some() { (first, second) } else { (second, first) };
                Change::Rename { from, to }
            }
            9 if number?.kind != "BIGINT" => Change::Widen("v".to_owned()),
            10 if number?.kind == "BIGINT" => Change::Narrow("v".to_owned()),
            11 if definition.key == Key::Int => Change::WidenKey,
            11 if definition.key == Key::None => Change::AddKey,
            _ => return None,
        })
        .filter(|change| !matches!(change, Change::Add(column) if definition.column(&column.name).is_some()))
    }

    fn online_schema_change(&mut self, table: &Table) -> Vec<Step> {
        let (name, helper, old) = (
            &table.name,
            format!("_{}_new", table.name),
            format!("_{}_old", table.name),
        );
        let mut steps = Vec::new();
        if self.model.has_table(&old) {
            steps.push(Step::Drop { table: old.clone() });
        }
        steps.push(Step::CreateHelper {
            table: name.clone(),
            helper: helper.clone(),
        });
        // The copy is by name, so it would lose a renamed column's values. The model knows no cut-over
        // to another key.
        if let Some(change) = self
            .change(table)
            .filter(|change| !matches!(change, Change::Rename { .. } | Change::AddKey))
        {
            steps.push(Step::Alter {
                table: helper.clone(),
                change,
            });
        }
        let without = if self.rng.bool() {
            self.some_ids(table, 2)
        } else {
            Vec::new()
        };
        let write = Write::Copy {
            from: name.clone(),
            without,
        };
        steps.push(Step::Write {
            table: helper.clone(),
            write,
            logging: Logging::Full,
        });
        steps.push(Step::CutOver {
            table: name.clone(),
            helper,
            old: old.clone(),
        });
        if !self.has_room() || !self.one_in(4) {
            steps.push(Step::Drop { table: old });
        }
        steps
    }

    /// Gives some tables and masked columns names that are new, and then writes to the tables.
    pub(super) fn unseen_renames(&mut self) {
        for table in self
            .model
            .tables
            .clone()
            .into_iter()
            .filter(|table| !table.name.starts_with('_') && !table.is_parent())
        {
            let mut name = table.name;
            if let Some(from) = self
                .rng
                .choice(table.policy.masks.into_keys())
                .filter(|_| self.one_in(3))
            {
                let change = Change::Rename {
                    to: format!("{from}_moved"),
                    from,
                };
                self.push(Step::Alter {
                    table: name.clone(),
                    change,
                });
            }
            // `masks_reviewed` is the operator's word that no such table is a masked one.
            if !self.has_reviewed_masks() && self.rng.bool() {
                let to = format!("moved_{name}");
                self.push(Step::Rename {
                    from: std::mem::replace(&mut name, to.clone()),
                    to,
                });
            }
            self.attempt(Self::dml);
        }
    }

    fn has_reviewed_masks(&self) -> bool {
        self.model
            .settings
            .sections
            .iter()
            .any(|section| section.masks_reviewed)
    }

    fn leave_filter_and_return(&mut self, table: &Table) -> Option<Vec<Step>> {
        let (name, away, sections) = (
            &table.name,
            format!("_{}_away", table.name),
            &self.model.settings.sections,
        );
        // Nothing says whether the settings of earlier names come back with it.
        let is_alike = |former: &String| {
            sections
                .iter()
                .all(|it| it.matches(name) || !it.matches(former))
        };
        let is_at_home = table.followed.former_names.iter().all(is_alike);
        (self.model.settings.excludes_helpers && is_at_home).then(|| {
            vec![
                Step::Rename {
                    from: name.clone(),
                    to: away.clone(),
                },
                Step::Rename {
                    from: away,
                    to: name.clone(),
                },
            ]
        })
    }
}

/// What another job has loaded into Doris says nothing about Kafka.
fn without_secrets((id, mut row): (u32, Row)) -> (u32, Row) {
    for name in MASKABLE {
        row.insert(name.to_owned(), Some(format!("adopted {name}")));
    }
    (id, row)
}
