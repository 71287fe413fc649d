//! Kafka clients, topics and transactions. Calls that are not `async` block.

mod cluster;
mod follower;
mod offsets;
mod producer;
mod requests;
mod topic_settings;

use std::time::Duration;

pub use cluster::Cluster;
pub use follower::{Follower, Record};
pub use offsets::{Offsets, partition_list, partitions_of};
pub use producer::{Batch, Transactions};
pub use requests::{Pauses, Sender};
pub use topic_settings::TopicKind;

/// The longest wait for one answer from a broker.
pub const TIMEOUT: Duration = Duration::from_secs(15);
