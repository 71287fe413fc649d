//! What a statement says, before it meets the definitions in force.

use lockstep_table::{Charset, ColumnType, Engine, LobSize, PartitionFunction, TableName};

use crate::statement::{Change, Result, Statement};

pub enum Parsed {
    /// Means the same whatever the definitions are.
    Complete(Statement),
    CreateDatabase {
        name: String,
        existing: Existing,
        charset: Option<CharsetChoice>,
    },
    AlterDatabase {
        name: String,
        charset: Option<CharsetChoice>,
    },
    CreateTable {
        name: TableName,
        existing: Existing,
        body: Result<Body>,
    },
    /// MariaDB's RENAME TABLE IF EXISTS, which is logged with the pairs that it passed over.
    RenameExisting(Vec<(TableName, TableName)>),
    AlterTable {
        name: TableName,
        new_name: Option<TableName>,
        edits: Result<Box<Edits>>,
    },
    /// An ALTER TABLE that moves rows into or out of partitions, with no row events.
    MoveRows {
        name: TableName,
        edit: Option<PartitionEdit>,
        /// Rows leave the table.
        removes: bool,
        /// What else it does, to this table or to another.
        others: Vec<Change>,
    },
    /// OPTIMIZE or REPAIR, which may copy the tables.
    Rebuilt(Vec<TableName>),
}

/// What CREATE does if the name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Fails,
    Kept,
    Replaced,
}

pub enum Body {
    Like(TableName),
    /// Applied to a table with nothing in it.
    Edits(Box<Edits>),
}

#[derive(Clone, PartialEq)]
pub enum CharsetChoice {
    /// The keyword DEFAULT.
    Inherited,
    Named(Charset),
}

/// The clauses of one statement, by kind. MySQL applies them together, not one after another.
#[derive(Default)]
pub struct Edits {
    pub columns: Vec<ColumnEdit>,
    pub dropped_columns: Vec<Target>,
    pub renamed_columns: Vec<(Target, String)>,
    /// Columns whose default ALTER COLUMN changes.
    pub altered_columns: Vec<String>,
    /// Columns that ALTER COLUMN makes invisible (true) or visible.
    pub hidden_columns: Vec<(String, bool)>,
    pub keys: Vec<KeySpec>,
    pub dropped_keys: Vec<Target>,
    pub renamed_keys: Vec<(Target, String)>,
    /// The start and the end that PERIOD FOR names.
    pub period: Option<Vec<String>>,
    pub dropped_foreign_keys: Vec<Target>,
    /// Each is a foreign key, a unique key or a check.
    pub dropped_constraints: Vec<String>,
    pub charset: Option<CharsetChoice>,
    /// CONVERT TO, which sets the table's character set and that of every text column.
    pub convert: Option<CharsetChoice>,
    pub comment: Option<String>,
    pub engine: Option<Engine>,
    /// The parts of a MERGE table, each with its database if one is written.
    pub union: Option<Vec<(Option<String>, String)>>,
    /// Why rows may change whatever the definition becomes.
    pub rewrite: Option<&'static str>,
    pub partitions: Option<PartitionEdit>,
}

pub enum PartitionEdit {
    Define {
        columns: Vec<String>,
        function: Option<PartitionFunction>,
        partitions: Vec<PartitionSpec>,
    },
    /// From now on no bounds tell where a row is.
    Unbound,
    /// Rows join a partition, and the server does not check that they belong there.
    TakeUnchecked,
    /// ADD PARTITION replaces none.
    Reorganize {
        replaced: Vec<String>,
        added: Vec<PartitionSpec>,
    },
    Drop {
        names: Vec<String>,
        /// IF EXISTS.
        optional: bool,
    },
    Truncate(Vec<String>),
    TruncateAll,
    /// Only the server can tell the partitions afterwards.
    Unreadable,
}

pub struct PartitionSpec {
    pub name: String,
    pub is_list: bool,
    pub tuples: Vec<Vec<BoundSpec>>,
}

/// A constant, or a function of one. MAXVALUE is read as NULL, which a range cannot have.
pub struct BoundSpec {
    pub function: Option<PartitionFunction>,
    pub value: Literal,
}

/// An existing column or key.
pub struct Target {
    pub name: String,
    /// IF EXISTS.
    pub optional: bool,
}

pub struct ColumnEdit {
    /// The column that CHANGE or MODIFY replaces.
    pub old_name: Option<String>,
    /// IF EXISTS for a replacement, IF NOT EXISTS for an addition.
    pub optional: bool,
    pub spec: ColumnSpec,
    pub position: Option<Position>,
}

pub enum Position {
    First,
    After(String),
}

pub struct ColumnSpec {
    pub name: String,
    pub kind: TypeSpec,
    pub charset: Option<Charset>,
    /// What NULL or NOT NULL says.
    pub nullable: Option<bool>,
    pub auto_increment: bool,
    pub invisible: bool,
    pub default: Option<Literal>,
    pub on_update: bool,
    pub generated: Option<String>,
    pub is_stored: bool,
    pub comment: String,
}

/// A type whose final form may depend on the character set. Byte types are text types in the set
/// `binary`.
pub enum TypeSpec {
    Fixed(ColumnType),
    Char(u32),
    VarChar(u32),
    Text(LobSize),
    /// TEXT(n): the smallest size that holds n characters.
    SizedText(u32),
    Enum(Vec<Literal>),
    Set(Vec<Literal>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Such as `_binary 'a'`, whose bytes a column takes without converting them.
    Unconverted(String),
    /// Such as `DATE '2024-02-29'`.
    Temporal(String),
    /// CURRENT_TIMESTAMP, with its precision if one is written.
    Now(Option<u8>),
    /// Only the server can tell its value.
    Expression,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    Primary,
    Unique,
    Plain,
    /// Made for a foreign key.
    Implicit,
}

pub struct KeySpec {
    pub kind: KeyKind,
    pub name: Option<String>,
    /// IF NOT EXISTS.
    pub optional: bool,
    /// `None` stands for an expression.
    pub parts: Vec<Option<PartSpec>>,
    pub reference: Option<Reference>,
    /// The column whose definition declares the key. They are skipped together.
    pub declared_by: Option<usize>,
}

pub struct PartSpec {
    pub column: String,
    pub prefix: Option<u32>,
}

pub struct Reference {
    pub constraint: Option<String>,
    /// The child's database if `None`.
    pub database: Option<String>,
    pub table: String,
    pub columns: Vec<String>,
    pub on_delete: ReferenceAction,
    pub on_update: ReferenceAction,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReferenceAction {
    Restrict,
    Cascade,
    SetNull,
}

/// Compares the names of columns, keys or constraints.
pub use lockstep_table::same_column as same_name;
