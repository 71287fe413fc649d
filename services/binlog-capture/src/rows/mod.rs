//! Turns changed rows into records, whether they come from the binlog or from another producer.
//!
//! The router finds an event's route, `decode` makes batches of it, and the stage publishes those
//! in order. Only the stage must see events one by one.

mod cascading;
mod decode;
mod publish;
mod router;
mod routes;
mod stage;

pub use self::decode::may_change_defaults;
pub use self::router::Router;
pub use self::routes::Routes;
pub use self::stage::{RowBuffers, RowStage, Taken};
