//! What DDL becomes in Doris.

mod alter_under_load;
mod analysts;
mod copies;
mod online_schema_change;
mod outcomes;
mod partitions;
