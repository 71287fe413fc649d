//! The grammar on its own, and the tracker against a real MySQL.

mod catalog;
mod footprints;
mod grammar;
mod hostile;
mod information_schema;
mod misfits;
mod names;
mod oracle;
mod partitions;
mod random;
mod rows;
mod server;
mod spelling;
mod strings;
