//! The log as a Kafka topic: an idempotent producer with `acks=all`, and a consumer group.

mod config;
mod last_error;
mod reader;
mod topic_id;

use std::collections::VecDeque;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use backon::{BlockingRetryable, ConstantBuilder};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode::{LeaderNotAvailable, UnknownTopicOrPartition};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};

pub use self::config::KafkaConfig;
use self::config::{creation_error, safe_topic};
use self::last_error::LastError;
use crate::{Log, LogError, LogId, Reader, Record, Result, blocking, lock};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const WHILE_TOPIC_APPEARS: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(50);
const MAX_SENDS: u32 = 3;
/// One append's share of the producer's queue, so that a large upload leaves room for small ones.
const BYTES_IN_FLIGHT: usize = 4 << 20;

/// Checks the settings and starts to connect. A broker that is down shows in [`Log::ready`].
pub fn open_kafka(config: KafkaConfig) -> Result<Arc<dyn Log>> {
    config.validate()?;
    let last_error = LastError::new(&config);
    let inspector = config.admin().create_with_context(last_error.clone()).map_err(creation_error)?;
    let (producer, id, exists) = Default::default();
    Ok(Arc::new(Kafka(Arc::new(Topic { config, last_error, inspector, producer, id, exists }))))
}

struct Kafka(Arc<Topic>);

struct Topic {
    config: KafkaConfig,
    last_error: LastError,
    /// Asks for the topic's id, and sends nothing. Unlike an admin client, it has a thread that collects its errors.
    inspector: FutureProducer<LastError>,
    /// Made by the first append. It asks for a producer id, which an aggregator has no right to.
    producer: Mutex<Option<FutureProducer<LastError>>>,
    /// As of the last time that it was asked for.
    id: Mutex<Option<u128>>,
    /// The topic was there when last asked for, and no append has failed since.
    exists: AtomicBool,
}

impl Topic {
    fn unavailable(&self, cause: impl std::fmt::Display) -> LogError {
        let KafkaConfig { brokers, topic, .. } = &self.config;
        let reason = self.last_error.recent().map(|reason| format!("; {reason}")).unwrap_or_default();
        LogError::Unavailable(format!("Kafka at {brokers}, topic {topic}: {cause}{reason}"))
    }

    /// An idempotent producer refuses all work after a fatal error, so it is then replaced.
    fn producer(&self) -> Result<FutureProducer<LastError>> {
        let mut producer = lock(&self.producer);
        if let Some(present) = &*producer {
            let Some((_, reason)) = present.client().fatal_error() else { return Ok(present.clone()) };
            tracing::warn!("replacing the Kafka producer: {reason}");
        }
        let new = self.config.producer().create_with_context(self.last_error.clone()).map_err(creation_error)?;
        Ok(producer.insert(new).clone())
    }

    /// Creates the topic if it is missing. Blocks.
    fn identify(&self, timeout: Duration) -> Result<LogId> {
        let name = CString::new(self.config.topic.as_str()).map_err(|cause| LogError::Config(cause.to_string()))?;
        let ask = || topic_id::topic_id(self.inspector.client(), &name, timeout);
        let mut answer = ask();
        if answer == Err(UnknownTopicOrPartition) {
            self.create()?;
        }
        // Brokers hear of a new topic a moment after the controller.
        let is_appearing = |code: &RDKafkaErrorCode| matches!(code, UnknownTopicOrPartition | LeaderNotAvailable);
        if answer.as_ref().is_err_and(is_appearing) {
            answer = ask.retry(WHILE_TOPIC_APPEARS).when(is_appearing).call();
        }
        match answer {
            Ok(0) => Err(LogError::Config("the broker gives no topic ids; Kafka 2.8 or later is needed".into())),
            Ok(id) => {
                // A producer that knew the old topic may go on sending to its partitions' leaders.
                if lock(&self.id).replace(id).is_some_and(|old| old != id) {
                    let stale = lock(&self.producer).take();
                    drop(stale);
                }
                self.exists.store(true, Ordering::Relaxed);
                Ok(LogId(format!("kafka:{}:{id:032x}", self.config.topic)))
            }
            Err(code) if is_appearing(&code) => Err(self.unavailable("the topic was created but has not appeared")),
            Err(code) => Err(self.unavailable(code)),
        }
    }

    fn create(&self) -> Result<()> {
        let admin: AdminClient<_> =
            self.config.admin().create_with_context(self.last_error.clone()).map_err(creation_error)?;
        let cluster = admin.inner().fetch_metadata(Some(&self.config.topic), REQUEST_TIMEOUT);
        let (replicas, settings) = safe_topic(cluster.map_err(|cause| self.unavailable(cause))?.brokers().len());
        let mut topic = NewTopic::new(&self.config.topic, self.config.partitions, TopicReplication::Fixed(replicas));
        topic.config.extend(settings);
        let options = AdminOptions::new().request_timeout(Some(2 * REQUEST_TIMEOUT));
        let outcomes = futures::executor::block_on(admin.create_topics([&topic], &options));
        for outcome in outcomes.map_err(|cause| self.unavailable(cause))? {
            match outcome {
                Ok(topic) => tracing::info!(topic, partitions = self.config.partitions, replicas, "created the topic"),
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((_, code)) => {
                    let cause = format!("could not create it with {replicas} replicas and {settings:?}: {code}");
                    return Err(self.unavailable(cause));
                }
            }
        }
        Ok(())
    }

    fn append_error(&self, error: KafkaError) -> LogError {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::QueueFull) => LogError::Behind("the Kafka producer's queue is full".into()),
            Some(code @ (RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge)) => {
                LogError::Refused(format!("topic {}: {code}", self.config.topic))
            }
            _ => {
                self.exists.store(false, Ordering::Relaxed);
                self.unavailable(error)
            }
        }
    }

    /// Returns the records that were reported as delivered but were given no offset.
    ///
    /// A broker that is still creating a partition can refuse a producer's first batch and accept
    /// its second. librdkafka then infers that the first was stored too, and reports success.
    async fn send<'a>(&self, records: &[&'a Record]) -> Result<Vec<&'a Record>> {
        let producer = self.producer()?;
        let (mut in_flight, mut offsets) = (VecDeque::new(), Vec::new());
        let mut queued_bytes = 0;
        for record in records {
            let message = || FutureRecord::to(&self.config.topic).key(&record.key.0).payload(&*record.bytes);
            // Past its share, or at a full queue, an append waits for its own earlier records.
            let delivery = loop {
                if queued_bytes < BYTES_IN_FLIGHT {
                    match producer.send_result(message()).map_err(|(error, _)| self.append_error(error)) {
                        Err(LogError::Behind(_)) if !in_flight.is_empty() => {}
                        sent => break sent?,
                    }
                }
                if let Some((earlier, bytes)) = in_flight.pop_front() {
                    offsets.push(self.offset_of(earlier).await?);
                    queued_bytes -= bytes;
                }
            };
            in_flight.push_back((delivery, record.bytes.len()));
            queued_bytes += record.bytes.len();
        }
        for (delivery, _) in in_flight {
            offsets.push(self.offset_of(delivery).await?);
        }
        Ok(records.iter().zip(offsets).filter(|(_, offset)| *offset < 0).map(|(record, _)| *record).collect())
    }

    async fn offset_of(&self, delivery: DeliveryFuture) -> Result<i64> {
        let outcome = delivery.await.map_err(|_| self.unavailable("the producer stopped"))?;
        outcome.map(|delivery| delivery.offset).map_err(|(error, _)| self.append_error(error))
    }
}

#[async_trait]
impl Log for Kafka {
    async fn append(&self, records: Vec<Record>) -> Result<()> {
        if !self.0.exists.load(Ordering::Relaxed) {
            self.ready().await?;
        }
        let mut unconfirmed: Vec<&Record> = records.iter().collect();
        for _ in 0..MAX_SENDS {
            unconfirmed = self.0.send(&unconfirmed).await?;
            if unconfirmed.is_empty() {
                return Ok(());
            }
            tracing::warn!(records = unconfirmed.len(), "sending again what the broker did not confirm");
        }
        Err(self.0.unavailable("the broker did not confirm every record"))
    }

    async fn ready(&self) -> Result<()> {
        let topic = Arc::clone(&self.0);
        blocking(move || topic.identify(REQUEST_TIMEOUT).map(drop)).await
    }

    async fn reader(&self) -> Result<Box<dyn Reader>> {
        let topic = Arc::clone(&self.0);
        Ok(Box::new(blocking(move || reader::KafkaReader::join(topic)).await?))
    }
}
