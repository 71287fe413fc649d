//! Errors name the column and the fix. They never hold a value, which may be a secret.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RowError {
    /// The bytes are damaged, or belong to another definition.
    #[error("cannot decode column {column:?}: {cause}; snapshot the table again")]
    Malformed { column: String, cause: &'static str },
    /// MySQL's value has no form on the wire, so the table must be parked.
    #[error("column {column:?} {cause}; {fix}")]
    Unrepresentable { column: String, cause: &'static str, fix: &'static str },
    /// The binlog alone cannot tell the value, but a snapshot can.
    #[error("column {column:?} holds a label that MySQL prints with `?` in its definition; read the row from MySQL")]
    NeedsRead { column: String },
}

/// A TABLE_MAP event that does not describe the tracked definition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("the binlog has {logged} columns and the definition has {defined}; read the definition from MySQL again")]
    ColumnCount { logged: u64, defined: usize },
    #[error("column {column:?} has another {property} in the binlog; read the definition from MySQL again")]
    Column { column: String, property: &'static str },
    #[error("column {column:?} is stored as {storage}, which Lockstep cannot decode; {fix}")]
    Unsupported { column: String, storage: &'static str, fix: &'static str },
    #[error("the binlog's description of the table is damaged; snapshot the table again")]
    Damaged,
}
