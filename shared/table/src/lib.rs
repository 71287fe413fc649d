//! The model of a MySQL table. It is stored in Kafka, so its serialised form is part of the wire
//! format.

mod case;
pub mod collation;
mod column;
mod condition;
mod definition;
mod engine;
mod masked;
mod name;
mod packed;
mod partitioning;
pub mod renames;
mod shape;
mod zone;

pub use case::{by_seniority, fold_as_doris, fold_as_mysql, rank_twins, same_column};
pub use column::{Charset, Column, ColumnId, ColumnType, IntWidth, LobSize, Members};
pub use condition::{Condition, RemovedRows, Test, Values};
pub use definition::{ForeignKey, Index, KeyPart, TableDef, UniqueKey};
pub use engine::Engine;
pub use masked::{Mask, MaskedColumn};
pub use name::{SYSTEM_DATABASES, TableName, quote_identifier};
pub use packed::Packed;
pub use partitioning::{Partition, PartitionFunction, Partitioning, Partitions};
pub use shape::{Operand, Shape, TableExpression};
pub use zone::{is_stored_in_zone, read_in_zone};
