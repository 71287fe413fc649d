//! Kafka clients, topics and transactions. Calls that are not `async` block.

mod admin;
mod appender;
mod check;
mod client;
mod cluster;
mod follower;
mod leadership;
mod login;
mod mailbox;
mod message_limit;
mod offsets;
mod pauses;
mod position;
mod producer;
mod provision;
mod requests;
mod spans;
mod transactional;
mod watch;
mod witness;

use std::time::Duration;

pub use admin::{Admin, Description, Presence, TopicUuid};
pub use appender::Appender;
pub use check::findings;
pub use cluster::Cluster;
pub use follower::{Follower, Record};
pub use leadership::{Leadership, PROCESS};
pub use login::{Client, Handle};
pub use mailbox::Mailbox;
pub use message_limit::MessageLimit;
pub use offsets::{Offsets, partition_list, partitions_of};
pub use pauses::Pauses;
pub use position::positions;
pub use producer::{Batch, ROUND_BYTES, Transactions};
pub use provision::review::TopicReview;
pub use provision::topic_settings::TopicKind;
pub use provision::{Opened, Provisioner};
pub use requests::Sender;
pub use spans::{Expired, Next, SpanReader, SpanRecord, samples};
pub use watch::TopicWatch;
pub use witness::Witness;

/// The longest wait for one answer from a broker.
pub const TIMEOUT: Duration = Duration::from_secs(15);
/// A controller refuses very large requests.
const TOPICS_PER_REQUEST: usize = 200;
