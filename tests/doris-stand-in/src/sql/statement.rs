//! Statements as parsed.

use std::cmp::Ordering;

use super::views;
use crate::table::additions::Edit;
use crate::table::alter::Clause;
use crate::table::create::Definition;

#[derive(Clone)]
pub struct TableName {
    pub database: Option<String>,
    pub table: String,
}

pub enum Statement {
    Use(String),
    Set {
        name: String,
        value: String,
    },
    Sync,
    ShowProcesses,
    Kill {
        id: usize,
        whole_session: bool,
    },
    CreateDatabase {
        name: String,
        if_not_exists: bool,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        force: bool,
    },
    /// A change to one table.
    Write(TableName, Write),
    /// The table, its listed columns, and their values.
    Insert(TableName, Vec<String>, Select),
    View(TableName, views::Definition),
    CreateUser(String),
    CreateAccount {
        user: String,
        password: String,
    },
    GrantOnDatabase {
        privileges: Vec<String>,
        database: String,
        user: String,
    },
    /// The right to read a table or a view, and the user who gets it.
    Grant(TableName, String),
    Show(Show),
    Select(Select),
}

pub enum Write {
    Create { source: Source, if_not_exists: bool },
    Alter(Vec<Clause>),
    Edit(Edit),
    CancelAlter,
    Truncate,
    Drop { if_exists: bool, force: bool },
    Delete(Condition),
}

pub enum Source {
    Definition(Box<Definition>),
    Like(TableName),
}

pub enum Show {
    Databases,
    RecycleBin,
    Tables(Option<String>),
    Describe(TableName),
    DescribeAll(TableName),
    ViewStates(String),
    FullColumns(TableName),
    CreateTable(TableName),
    Partitions(TableName),
    Jobs(Option<String>, Selection),
}

#[derive(Clone)]
pub struct Select {
    pub is_distinct: bool,
    /// Each with its heading.
    pub items: Vec<(Item, String)>,
    pub from: Option<TableName>,
    pub selection: Selection,
}

impl Select {
    /// The columns that it lists, if it lists nothing else.
    pub fn columns(&self) -> Option<Vec<String>> {
        self.items
            .iter()
            .map(|(item, _)| {
                if let Item::Column(name) = item {
                    Some(name.clone())
                } else {
                    None
                }
            })
            .collect()
    }
}

#[derive(Clone)]
pub enum Item {
    All,
    Count,
    Column(String),
    /// A column, and the functions around it from the inside out.
    Computed(String, Vec<Call>),
    Null,
    Integer(String),
    /// A text that is cast to DOUBLE.
    Double(String),
    Text(String),
    Variable(String),
    /// A call without arguments.
    Function(String),
}

#[derive(Clone)]
pub enum Call {
    IfNull(String),
    NullIf(String),
    ConvertTz { from: String, to: String },
    DateFormat(String),
    Left(usize),
    Abs,
    Lower,
    RightTrim,
    Replace(String, String),
    ToDouble,
    Minus(i64),
}

/// WHERE, ORDER BY and LIMIT.
#[derive(Clone, Default)]
pub struct Selection {
    pub condition: Option<Condition>,
    /// Each column with whether it is descending.
    pub order: Vec<(String, bool)>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone)]
pub enum Condition {
    /// True when the column's order against the literal is one of `accepted`.
    Compare {
        column: String,
        accepted: &'static [Ordering],
        literal: String,
    },
    /// True when the text has more than so many characters.
    Longer {
        column: String,
        chars: usize,
    },
    IsNull {
        column: String,
        expected: bool,
    },
    All(Vec<Condition>),
    Any(Vec<Condition>),
    In {
        column: String,
        /// The functions around the column, from the inside out.
        calls: Box<[Call]>,
        literals: Box<[String]>,
        expected: bool,
    },
    Regexp {
        column: String,
        pattern: String,
        /// The column is inside `CAST( AS STRING)`.
        is_cast: bool,
        expected: bool,
    },
}

impl Condition {
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Compare { column, .. }
            | Self::Longer { column, .. }
            | Self::IsNull { column, .. }
            | Self::In { column, .. }
            | Self::Regexp { column, .. } => vec![column],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::columns).collect(),
        }
    }

    /// The number of its columns and literals.
    pub fn width(&self) -> usize {
        match self {
            Self::IsNull { .. } => 1,
            Self::Compare { .. } | Self::Longer { .. } | Self::Regexp { .. } => 2,
            Self::In { literals, .. } => 1 + literals.len(),
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::width).sum(),
        }
    }

    pub fn has_or(&self) -> bool {
        match self {
            Self::Any(parts) if parts.len() > 1 => true,
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::has_or),
            _ => false,
        }
    }
}
