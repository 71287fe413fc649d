//! Lockstep's settings: one TOML file, with overrides from the environment.

mod explain;
mod filter;
mod load;
mod policy;
mod properties;
mod secret;
mod settings;
mod start;
mod values;

pub use filter::{Pattern, TableFilter};
pub use policy::Policy;
pub use properties::Properties;
pub use secret::Secret;
pub use settings::{
    Compression, Config, Doris, DorisPort, Http, Kafka, Log, LogFormat, Mysql, Removal, Sasl, Snapshot, Table, Writer,
};
pub use start::{Moment, Start};
pub use values::{Address, List, Name, Size, Zone};
