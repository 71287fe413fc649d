//! What the applier knows of Doris tables, and the statements that change them. No I/O happens
//! here.

pub mod additions;
pub mod comments;
pub mod conditions;
pub mod departed;
pub mod error;
pub mod inherit;
pub mod layout;
pub mod new_table;
pub mod owner;
pub mod plan;
pub mod printed;
pub mod renames;
pub mod selection;
pub mod step;
pub mod tables;
pub mod text_dates;
