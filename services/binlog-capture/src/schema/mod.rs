//! What capture knows of each table at the stream's position, and how statements change that.
//!
//! The catalog is the one owner of this state. The other stages read it, and ask it for snapshots.

pub mod ancestors;
pub mod cascades;
pub mod catalog;
pub mod changes;
pub mod chosen_keys;
pub mod codecs;
pub mod completion;
pub mod engines;
pub mod entry;
pub mod history;
pub mod holds;
pub mod listing;
pub mod masks;
pub mod need;
pub mod objects;
pub mod parking;
pub mod pending_change;
pub mod resolver;
pub mod shapes;
pub mod sizes;
pub mod statement;
pub mod text_dates;
pub mod wording;
pub mod zone;
