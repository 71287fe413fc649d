//! What can happen to a database, and its SQL.

use super::Model;
use super::definition::{Column, Definition, Key, Row, value_sql};
use super::settings::Settings;

#[derive(Clone, Debug)]
pub enum Step {
    Create {
        table: String,
        definition: Definition,
    },
    /// The copy of an online schema change, with the same columns and no rows.
    CreateHelper {
        table: String,
        helper: String,
    },
    Write {
        table: String,
        write: Write,
        logging: Logging,
    },
    Truncate {
        table: String,
    },
    /// Empties the partition that has this upper bound.
    RemovePartition {
        table: String,
        bound: u32,
        drops: bool,
    },
    Alter {
        table: String,
        change: Change,
    },
    Rename {
        from: String,
        to: String,
    },
    Swap {
        first: String,
        second: String,
    },
    /// One RENAME gives `table`'s name to `helper`, and the unused name `old` to `table`.
    CutOver {
        table: String,
        helper: String,
        old: String,
    },
    Drop {
        table: String,
    },
    /// The services start with these settings.
    Configure(Settings),
    /// Doris has a table with these rows before the first start.
    Adopt {
        table: String,
        rows: Vec<(u32, Row)>,
    },
    /// This may befall any table from here to the next comparison.
    Expect(Upset),
}

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upset {
    Snapshots,
    /// Changes that wait for a snapshot's begin are discarded.
    Resync,
    /// Changes are lost on their way, as after a purge of the binlog.
    Loss,
}

#[derive(Clone, Debug)]
pub enum Write {
    Insert(Vec<(u32, Row)>),
    /// Inserts all but some rows of another table, in the columns that both have.
    Copy {
        from: String,
        without: Vec<u32>,
    },
    Update {
        id: u32,
        new_id: u32,
        changes: Row,
    },
    Delete(Vec<u32>),
}

/// How the binlog tells of a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logging {
    Full,
    Minimal,
    Noblob,
    Statement,
    /// Only `verify` can find it.
    Unlogged,
}

#[derive(Clone, Debug)]
pub enum Change {
    Add(Column),
    Drop(String),
    Rename {
        from: String,
        to: String,
    },
    /// Makes an integer column a BIGINT.
    Widen(String),
    /// Makes it a MEDIUMINT, which still holds its values.
    Narrow(String),
    WidenKey,
    /// Gives a table without a key one on `id`.
    AddKey,
}

impl Step {
    /// The statements for MySQL, as the model stands before the step.
    pub fn sql(&self, model: &Model) -> Vec<String> {
        let statement = match self {
            Self::Create { table, definition } => {
                format!("CREATE TABLE {table} {}", definition.sql())
            }
            Self::CreateHelper { table, helper } => {
                let mut statements = vec![format!("CREATE TABLE {helper} LIKE {table}")];
                // LIKE leaves foreign keys out.
                if let Some(foreign_key) = model.table(table).definition.foreign_key {
                    statements.push(format!("ALTER TABLE {helper} ADD {}", foreign_key.sql()));
                }
                return statements;
            }
            Self::Write {
                table,
                write,
                logging,
            } => return logging.around(write.sql(table, model)),
            Self::Truncate { table } => format!("TRUNCATE {table}"),
            Self::RemovePartition {
                table,
                bound,
                drops,
            } => {
                format!(
                    "ALTER TABLE {table} {} PARTITION p{bound}",
                    if *drops { "DROP" } else { "TRUNCATE" }
                )
            }
            Self::Alter { table, change } => format!("ALTER TABLE {table} {}", change.sql()),
            Self::Rename { from, to } => format!("RENAME TABLE {from} TO {to}"),
            Self::Swap { first, second } => {
                format!("RENAME TABLE {first} TO zz, {second} TO {first}, zz TO {second}")
            }
            Self::CutOver { table, helper, old } => {
                format!("RENAME TABLE {table} TO {old}, {helper} TO {table}")
            }
            Self::Drop { table } => format!("DROP TABLE {table}"),
            Self::Configure(_) | Self::Adopt { .. } | Self::Expect(_) => return Vec::new(),
        };
        vec![statement]
    }
}

impl Write {
    fn sql(&self, table: &str, model: &Model) -> String {
        let definition = &model.table(table).definition;
        match self {
            Self::Insert(rows) => {
                let tuple = |(id, row): &(u32, Row)| {
                    format!(
                        "({})",
                        definition
                            .values(*id, row)
                            .iter()
                            .map(value_sql)
                            .collect::<Vec<_>>()
                            .join(", ")
                    )
                };
                format!(
                    "INSERT INTO {table} VALUES {}",
                    rows.iter().map(tuple).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Copy { from, without } => {
                let theirs = model.table(from).definition.names();
                let shared: Vec<_> = definition
                    .names()
                    .into_iter()
                    .filter(|name| theirs.contains(name))
                    .collect();
                let (columns, left_out) = (shared.join(", "), any_of(definition.key, without));
                format!(
                    "INSERT INTO {table} ({columns}) SELECT {columns} FROM {from} WHERE NOT ({left_out})"
                )
            }
            Self::Update {
                id,
                new_id,
                changes,
            } => {
                let mut sets: Vec<_> = changes
                    .iter()
                    .map(|(name, it)| format!("{name} = {}", value_sql(it)))
                    .collect();
                if new_id != id {
                    sets.extend(definition.key.equations(*new_id));
                }
                format!(
                    "UPDATE {table} SET {} WHERE {}",
                    sets.join(", "),
                    any_of(definition.key, &[*id])
                )
            }
            Self::Delete(ids) => {
                format!("DELETE FROM {table} WHERE {}", any_of(definition.key, ids))
            }
        }
    }
}

fn any_of(key: Key, ids: &[u32]) -> String {
    if ids.is_empty() {
        return "FALSE".to_owned();
    }
    ids.iter()
        .map(|&id| key.equations(id).join(" AND "))
        .collect::<Vec<_>>()
        .join(" OR ")
}

impl Logging {
    fn around(self, statement: String) -> Vec<String> {
        let (variable, value, usual) = match self {
            Self::Full => return vec![statement],
            Self::Minimal => ("binlog_row_image", "MINIMAL", "FULL"),
            Self::Noblob => ("binlog_row_image", "NOBLOB", "FULL"),
            Self::Statement => ("binlog_format", "STATEMENT", "ROW"),
            Self::Unlogged => ("sql_log_bin", "0", "1"),
        };
        vec![
            format!("SET {variable} = {value}"),
            statement,
            format!("SET {variable} = {usual}"),
        ]
    }
}

impl Change {
    fn sql(&self) -> String {
        match self {
            Self::Add(column) => format!("ADD {}", column.sql()),
            Self::Drop(name) => format!("DROP {name}"),
            Self::Rename { from, to } => format!("RENAME COLUMN {from} TO {to}"),
            Self::Widen(name) => format!("MODIFY {name} BIGINT"),
            Self::Narrow(name) => format!("MODIFY {name} MEDIUMINT"),
            Self::WidenKey => "MODIFY id BIGINT NOT NULL".to_owned(),
            Self::AddKey => "ADD PRIMARY KEY (id)".to_owned(),
        }
    }
}
