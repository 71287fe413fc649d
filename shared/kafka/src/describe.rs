//! Asks for topics' ids, and for our rights on them.

#![allow(unsafe_code, reason = "rdkafka has no safe form of rd_kafka_DescribeTopics")]

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;

use anyhow::{Context, Result, bail, ensure};
use rdkafka::bindings::rd_kafka_AclOperation_t as Right;
use rdkafka::bindings::{self as native, rd_kafka_admin_op_t};
use rdkafka::types::RDKafkaErrorCode;

use crate::{Cluster, TIMEOUT, TOPICS_PER_REQUEST};

/// Tells a topic from an earlier one of the same name. Before Kafka 2.8, all are zero.
pub type TopicUuid = [i64; 2];

#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub uuid: TopicUuid,
    pub partitions: usize,
    pub(crate) replicas: usize,
    pub may_read: bool,
    pub(crate) may_write: bool,
    pub(crate) may_alter: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Presence {
    There(Description),
    Missing,
    /// The account may not know whether it exists.
    Hidden,
}

impl Presence {
    pub fn description(self) -> Option<Description> {
        if let Self::There(description) = self { Some(description) } else { None }
    }

    /// Whether the topic that had this id is known to be deleted.
    pub fn has_lost(self, uuid: TopicUuid) -> bool {
        match self {
            Self::There(description) => description.uuid != uuid,
            Self::Missing => true,
            Self::Hidden => false,
        }
    }
}

/// A pointer, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: librdkafka gave us the pointer to free with this function.
            unsafe { self.1(self.0) }
        }
    }
}

impl Cluster {
    /// Answers are in the order of the names.
    pub fn describe(&self, names: &[&str]) -> Result<Vec<Presence>> {
        let mut distinct = names.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let mut found = HashMap::new();
        for group in distinct.chunks(TOPICS_PER_REQUEST) {
            found.extend(self.describe_at_once(group).context("cannot look up topics in Kafka")?);
        }
        names.iter().map(|&name| found.get(name).copied()).collect::<Option<_>>().context("Kafka left out a topic")
    }

    fn describe_at_once(&self, names: &[&str]) -> Result<Vec<(String, Presence)>> {
        let names = names.iter().map(|&name| CString::new(name)).collect::<Result<Vec<_>, _>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let (client, limit) = (self.admin.inner().native_ptr(), TIMEOUT.as_millis() as i32);
        // SAFETY: the client outlives the call, librdkafka copies the names, and all that is read belongs to `event`.
        unsafe {
            let topics = native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            let topics = Owned(topics, native::rd_kafka_TopicCollection_destroy);
            let options =
                native::rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
            let options = Owned(options, native::rd_kafka_AdminOptions_destroy);
            // Both refuse only values that are out of range.
            native::rd_kafka_AdminOptions_set_request_timeout(options.0, limit, ptr::null_mut(), 0);
            native::rd_kafka_AdminOptions_set_include_authorized_operations(options.0, 1);
            let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
            native::rd_kafka_DescribeTopics(client, topics.0, options.0, queue.0);
            let event = Owned(native::rd_kafka_queue_poll(queue.0, 2 * limit), native::rd_kafka_event_destroy);
            ensure!(!event.0.is_null(), "no answer");
            let code = RDKafkaErrorCode::from(native::rd_kafka_event_error(event.0));
            ensure!(code == RDKafkaErrorCode::NoError, "{code}");
            let result = native::rd_kafka_event_DescribeTopics_result(event.0);
            let described = array(|count| native::rd_kafka_DescribeTopics_result_topics(result, count));
            described.unwrap_or_default().iter().map(|&topic| read(topic)).collect()
        }
    }
}

/// # Safety
/// `get` must give null, or an array that outlives the result, and its length.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *const T) -> Option<&'a [T]> {
    let mut count = 0;
    let start = get(&raw mut count);
    // SAFETY: the caller promises it.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// `topic` must belong to a live event.
unsafe fn read(topic: *const native::rd_kafka_TopicDescription_t) -> Result<(String, Presence)> {
    // SAFETY: every pointer belongs to that event, and nothing borrowed is returned.
    unsafe {
        let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic)).to_string_lossy().into_owned();
        match native::rd_kafka_error_code(native::rd_kafka_TopicDescription_error(topic)).into() {
            RDKafkaErrorCode::NoError => {}
            RDKafkaErrorCode::UnknownTopicOrPartition => return Ok((name, Presence::Missing)),
            RDKafkaErrorCode::TopicAuthorizationFailed => return Ok((name, Presence::Hidden)),
            code => bail!("topic {name}: {code}"),
        }
        let id = native::rd_kafka_TopicDescription_topic_id(topic);
        let partitions = array(|count| native::rd_kafka_TopicDescription_partitions(topic, count)).unwrap_or_default();
        let replicas = |&partition| array(|count| native::rd_kafka_TopicPartitionInfo_replicas(partition, count));
        // A broker that does not tell the rights is taken to grant them.
        let rights = array(|count| native::rd_kafka_TopicDescription_authorized_operations(topic, count));
        let may = |right| rights.is_none_or(|rights| rights.is_empty() || rights.contains(&right));
        let description = Description {
            uuid: [native::rd_kafka_Uuid_most_significant_bits(id), native::rd_kafka_Uuid_least_significant_bits(id)],
            partitions: partitions.len(),
            replicas: partitions.iter().filter_map(replicas).map(<[_]>::len).min().unwrap_or_default(),
            may_read: may(Right::RD_KAFKA_ACL_OPERATION_READ),
            may_write: may(Right::RD_KAFKA_ACL_OPERATION_WRITE),
            may_alter: may(Right::RD_KAFKA_ACL_OPERATION_ALTER_CONFIGS),
        };
        Ok((name, Presence::There(description)))
    }
}
