//! What `interpret` is given and what it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockstep_table::{
    Charset, ColumnId, Condition, Partitioning, RemovedRows, TableDef, TableName,
};

use crate::literals::{Author, Literals};

/// The settings under which a statement ran, as its binlog event records them.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub database: Option<String>,
    pub sql_mode: u64,
    pub server_charset: Option<Charset>,
    pub literals: Literals,
    /// The zone as it is logged: `+08:00`, `SYSTEM` or a name.
    pub time_zone: Option<String>,
    /// The seconds that `SYSTEM` is ahead of UTC at noon UTC of each day from 1970 on, as far as
    /// they are known.
    pub system_offsets: Arc<[i32]>,
    /// When the statement started.
    pub unix_micros: i64,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// `lower_case_table_names` is not 0, so database and table names are folded.
    pub lower_case_names: bool,
    /// MariaDB runs `/*M! */` comments, and its JSON is a LONGTEXT.
    pub mariadb: bool,
    /// The server's major version. MySQL honours a column's own REFERENCES clause only from 9 on.
    pub major_version: Option<u32>,
    /// The database of every table that the statement or its triggers, functions and views used.
    /// The server may not list them.
    pub used_databases: Option<Vec<String>>,
}

/// The bits of `sql_mode` that bear on a definition.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    RealAsFloat = 0,
    AnsiQuotes = 2,
    Oracle = 9,
    MaxDb = 12,
    NoBackslashEscapes = 20,
    StrictTransTables = 21,
    StrictAllTables = 22,
    AllowInvalidDates = 25,
    PadCharToFullLength = 31,
    /// MariaDB only.
    EmptyStringIsNull = 32,
}

impl Session {
    pub(crate) fn is_mysql_5(&self) -> bool {
        self.major_version == Some(5)
    }

    pub(crate) fn has_backslash_escapes(&self) -> bool {
        self.literals.author == Author::Server || !self.has(Mode::NoBackslashEscapes)
    }

    /// In strict mode a value that does not fit fails the statement, which is then not logged.
    pub(crate) fn is_strict(&self) -> bool {
        self.has(Mode::StrictTransTables) || self.has(Mode::StrictAllTables)
    }

    pub(crate) fn has(&self, mode: Mode) -> bool {
        self.sql_mode >> mode as u32 & 1 == 1
    }
}

/// The definitions in force before a statement.
pub trait Schema {
    fn table(&self, name: &TableName) -> Option<&TableDef>;
    fn database_charset(&self, database: &str) -> Option<&Charset>;

    /// Unlike `table`, it also gives a definition that is about to be checked against the server.
    /// Only ALTER TABLE builds on it.
    fn last_known(&self, name: &TableName) -> Option<&TableDef> {
        self.table(name)
    }

    fn may_be_view(&self, _name: &TableName) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    RollbackToSavepoint,
    /// The xid as logged. It is the same text in `XaCommit` and `XaRollback`.
    XaStart(String),
    XaCommit(String),
    XaRollback(String),
    /// Changes no table. The kind comes from a fixed list, so it can label a metric.
    Ignored(&'static str),
    /// The changes, in the order in which MySQL applies them.
    Changes(Vec<Change>),
}

/// A `reason` or `rewrite` never quotes the statement, which may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    DatabaseSet {
        name: String,
        charset: Charset,
    },
    DatabaseDropped {
        name: String,
    },
    Created {
        name: TableName,
        definition: TableDef,
        /// The table that it was made like.
        like: Option<TableName>,
    },
    Altered {
        name: TableName,
        definition: TableDef,
        /// The wire text that existing rows hold in each added column, unless that is NULL.
        fills: BTreeMap<ColumnId, String>,
        /// A row that met one of these before the statement may have another value now.
        misfits: Vec<Condition>,
        /// The columns that may have got another collation or ZEROFILL, which a type does not tell.
        in_doubt: Vec<ColumnId>,
        /// Why any row may hold values that the definitions and `fills` do not tell.
        rewrite: Option<String>,
    },
    /// It also comes for names that the schema lacks, such as views.
    Renamed {
        from: TableName,
        to: TableName,
    },
    Truncated {
        name: TableName,
    },
    Dropped {
        name: TableName,
    },
    /// Rows changed with no row events.
    RowsChanged {
        name: TableName,
        reason: String,
    },
    /// A trigger, a function or a view may have written any table of these databases, or with
    /// `None` of any.
    AnyRowsChanged {
        databases: Option<Vec<String>>,
    },
    /// A partition's rows left the table, and others may have come, with no row events.
    PartitionRemoved {
        name: TableName,
        /// Set if none came, and the bounds tell which have left.
        rows: Option<RemovedRows>,
    },
    /// Only the definition's partitions have changed.
    Repartitioned {
        name: TableName,
        partitioning: Partitioning,
    },
    /// The definition must be read from the server.
    Unknown {
        name: TableName,
        reason: String,
        /// The source of a CREATE TABLE ... LIKE.
        like: Option<TableName>,
    },
    /// Even the table is unknown.
    Unclear {
        reason: String,
    },
}

pub(crate) const ALTERED_TABLE: &str = "the table that was altered";
pub(crate) const COPIED_TABLE: &str = "the table that was copied";

impl Change {
    /// The table's definition must be read from the server.
    pub fn unknown(name: TableName, reason: impl Into<String>) -> Self {
        Self::Unknown {
            name,
            reason: reason.into(),
            like: None,
        }
    }

    /// Whether it is an ALTER that was understood, of a table whose definition is not known.
    pub fn alters_unknown_table(&self) -> bool {
        self.is_unknown_for(ParseError::Missing(ALTERED_TABLE))
    }

    /// Whether it is a CREATE TABLE ... LIKE of a table whose definition is not known.
    pub fn copies_unknown_table(&self) -> bool {
        self.is_unknown_for(ParseError::Missing(COPIED_TABLE))
    }

    fn is_unknown_for(&self, error: ParseError) -> bool {
        matches!(self, Self::Unknown { reason, .. } if *reason == error.to_string())
    }

    /// The names that may have another definition afterwards.
    pub fn redefined(&self) -> Vec<&TableName> {
        match self {
            Self::Created { name, .. }
            | Self::Altered { name, .. }
            | Self::Repartitioned { name, .. }
            | Self::Dropped { name }
            | Self::Unknown { name, .. } => vec![name],
            Self::Renamed { from, to } => vec![from, to],
            _ => Vec::new(),
        }
    }
}

/// Why a definition could not be derived. It never quotes the statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("expected {expected} at byte {offset}")]
    Syntax {
        expected: &'static str,
        offset: usize,
    },
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("{0} is not known")]
    Missing(&'static str),
    /// The binlog has its history among its rows.
    #[error("it is system-versioned, which is not supported")]
    Versioned,
    #[error("it is a sequence, not a table")]
    Sequence,
}

pub(crate) type Result<T> = std::result::Result<T, ParseError>;
