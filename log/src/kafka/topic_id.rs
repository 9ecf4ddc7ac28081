//! Asks a broker for a topic's id, which changes when the topic is recreated.
//!
//! `rdkafka` has no safe wrapper for `DescribeTopics`, so this calls librdkafka directly.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

/// A librdkafka object and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self(pointer, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer is not null, and nothing else frees it.
        unsafe { (self.1)(self.0) }
    }
}

/// Blocks for up to `timeout`.
pub(super) fn topic_id<Context: ClientContext>(
    client: &Client<Context>,
    topic: &CStr,
    timeout: Duration,
) -> Result<u128, RDKafkaErrorCode> {
    let millis = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
    let check = |code| if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(code) };
    let failed = RDKafkaErrorCode::Fail;
    // SAFETY: `client` and `topic` outlive this block, and librdkafka copies the name and options.
    // Each pointer taken from the event is checked for null and is used only while the event lives.
    unsafe {
        let native = client.native_ptr();
        let queue = Owned::new(sys::rd_kafka_queue_new(native), sys::rd_kafka_queue_destroy).ok_or(failed)?;
        let topics = sys::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy).ok_or(failed)?;
        let options = sys::rd_kafka_AdminOptions_new(native, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy).ok_or(failed)?;
        let mut message = [0; 128];
        check(sys::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, message.as_mut_ptr(), message.len()))?;

        sys::rd_kafka_DescribeTopics(native, topics.0, options.0, queue.0);
        let event = sys::rd_kafka_queue_poll(queue.0, millis.saturating_add(1_000));
        let event = Owned::new(event, sys::rd_kafka_event_destroy).ok_or(RDKafkaErrorCode::OperationTimedOut)?;
        check(sys::rd_kafka_event_error(event.0))?;
        let result = sys::rd_kafka_event_DescribeTopics_result(event.0).as_ref().ok_or(failed)?;
        let mut count = 0;
        let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count == 0 || descriptions.is_null() {
            return Err(failed);
        }
        if let Some(error) = sys::rd_kafka_TopicDescription_error(*descriptions).as_ref() {
            check(sys::rd_kafka_error_code(error))?;
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(*descriptions).as_ref().ok_or(failed)?;
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        Ok(u128::from(high.cast_unsigned()) << 64 | u128::from(low.cast_unsigned()))
    }
}
