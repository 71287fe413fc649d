//! What capture reads: servers, their binlogs and snapshots, and other producers.

mod engines;
mod following;
mod hosted_mysql;
mod lookups;
mod mysql_outages;
mod partial_images;
mod rare_values;
mod replaced_binlogs;
mod replica_sources;
mod snapshot_limits;
pub mod sources;
mod start_modes;
mod statement_format;
mod upstream;
