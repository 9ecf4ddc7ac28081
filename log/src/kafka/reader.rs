//! Reads the partitions that the consumer group assigns, from offsets that the caller gives.
//!
//! Two consumers share the work. The member belongs to the group and never fetches. The fetcher is
//! outside the group and reads only what it is told to, so no rebalance can move its position.
//!
//! A partition that loses its tail hands the same offsets out again, and a position alone would then skip the new
//! records. So every seek starts one record early, and compares that record with the one that was read there. This
//! shows what leader epochs would, and also a broker restored from a backup, whose epochs repeat.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use tepui_schemas::Timestamp;
use twox_hash::XxHash3_64;

use super::config::creation_error;
use super::last_error::LastError;
use super::{REQUEST_TIMEOUT, Topic};
use crate::{Entry, Event, Fingerprints, LogId, Positions, Reader, Result, blocking, lock};

const POLL_BYTES: usize = 4 << 20;
const POLL_ENTRIES: usize = 4_096;
const POLL_EVENTS: usize = 100_000;
/// How soon a recreated topic is noticed. Records read meanwhile are read again, and count once by id.
const IDENTITY_INTERVAL: Duration = Duration::from_secs(2);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

struct Context {
    last_error: LastError,
    /// The latest assignment, until it is announced.
    assignment: Mutex<Option<Vec<i32>>>,
    /// Events that ended in a callback. A poll returns nothing for those, as it does for an empty queue.
    served: AtomicU64,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.served.fetch_add(1, Ordering::Relaxed);
        self.last_error.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.error(error, reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, member: &BaseConsumer<Self>, change: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let (partitions, outcome) = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let partitions = list.elements().iter().map(|element| element.partition()).collect();
            (partitions, member.assign(&TopicPartitionList::new()))
        } else {
            (Vec::new(), member.unassign())
        };
        if let Err(error) = outcome {
            tracing::warn!("could not acknowledge a rebalance: {error}");
        }
        *lock(&self.assignment) = Some(partitions);
        self.served.fetch_add(1, Ordering::Relaxed);
    }

    fn commit_callback(&self, _: KafkaResult<()>, _: &TopicPartitionList) {
        self.served.fetch_add(1, Ordering::Relaxed);
    }
}

struct Consumers {
    topic: Arc<Topic>,
    member: BaseConsumer<Context>,
    fetcher: BaseConsumer<Context>,
    log: LogId,
    identified: Instant,
    partitions: Vec<i32>,
    positions: Positions,
    last_read: Fingerprints,
    /// Partitions whose record before the position has yet to be compared since the last seek.
    unchecked: BTreeSet<i32>,
    /// Partitions in which that record turned out to be another.
    diverged: BTreeSet<i32>,
    /// The fetcher has stopped at an offset that the broker does not have, or at a partition that diverged.
    out_of_range: bool,
}

fn consumer(topic: &Topic) -> Result<BaseConsumer<Context>> {
    let context =
        Context { last_error: topic.last_error.clone(), assignment: Mutex::default(), served: AtomicU64::new(0) };
    topic.config.consumer().create_with_context(context).map_err(creation_error)
}

/// The time tells a record from the same upload sent again.
fn fingerprint(message: &impl Message) -> u64 {
    let time = message.timestamp().to_millis().unwrap_or(0).cast_unsigned();
    XxHash3_64::oneshot(message.payload().unwrap_or_default()) ^ time
}

impl Consumers {
    fn join(topic: Arc<Topic>) -> Result<Self> {
        let log = topic.identify(REQUEST_TIMEOUT)?;
        let (member, fetcher) = (consumer(&topic)?, consumer(&topic)?);
        member.subscribe(&[&topic.config.topic]).map_err(|cause| topic.unavailable(cause))?;
        let (partitions, positions, last_read, unchecked, diverged) = Default::default();
        let (identified, out_of_range) = (Instant::now(), false);
        Ok(Self {
            topic,
            member,
            fetcher,
            log,
            identified,
            partitions,
            positions,
            last_read,
            unchecked,
            diverged,
            out_of_range,
        })
    }

    fn poll(&mut self, wait: Duration) -> Result<Event> {
        self.serve_member()?;
        let assignment = lock(&self.member.context().assignment).take();
        if let Some(partitions) = assignment {
            self.partitions = partitions;
            return self.announce();
        }
        if self.out_of_range || self.identified.elapsed() >= IDENTITY_INTERVAL {
            match self.topic.identify(IDENTITY_INTERVAL) {
                Ok(log) if log != self.log => return self.follow(log),
                Ok(_) if self.out_of_range => return self.resume_in_range(),
                Ok(_) => {}
                Err(error) => tracing::warn!("{error}"),
            }
            self.identified = Instant::now();
        }
        self.fetch(wait).map(Event::Entries)
    }

    /// Empties the member's queue. An outage fills it with messages, and a revocation that waited behind them
    /// would leave this reader out of the group, competing with the partitions' new owner.
    fn serve_member(&self) -> Result<()> {
        let served = || self.member.context().served.load(Ordering::Relaxed);
        let mut has_warned = false;
        for _ in 0..POLL_EVENTS {
            let before = served();
            match self.member.poll(Duration::ZERO) {
                Some(Err(error)) => self.tolerate(error, &mut has_warned)?,
                None if served() == before => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// librdkafka recovers by itself from all but fatal errors. One warning stands for a run of them.
    fn tolerate(&self, error: KafkaError, has_warned: &mut bool) -> Result<()> {
        if matches!(error, KafkaError::MessageConsumptionFatal(_)) {
            return Err(self.topic.unavailable(error));
        }
        if !std::mem::replace(has_warned, true) {
            tracing::warn!("{}", self.topic.unavailable(error));
        }
        Ok(())
    }

    fn announce(&mut self) -> Result<Event> {
        self.seek(Positions::new(), Fingerprints::new())?;
        Ok(Event::Assigned { log: self.log.clone(), partitions: self.partitions.clone() })
    }

    /// The old fetcher's leader epochs and queued records belong to the old topic.
    fn follow(&mut self, log: LogId) -> Result<Event> {
        tracing::warn!(old = %self.log, new = %log, "the topic was recreated");
        self.fetcher = consumer(&self.topic)?;
        (self.log, self.identified) = (log, Instant::now());
        self.announce()
    }

    /// librdkafka does not say which partition was out of range. Each call moves one.
    fn resume_in_range(&mut self) -> Result<Event> {
        let (starts, ends) = (self.edge(Offset::Beginning)?, self.edge(Offset::End)?);
        let moved = self.positions.iter().find_map(|(&partition, &wanted)| {
            let (&resumed, &end) = starts.get(&partition).zip(ends.get(&partition))?;
            (wanted < resumed || wanted > end || self.diverged.contains(&partition))
                .then_some((partition, wanted, resumed))
        });
        let Some((partition, wanted, resumed)) = moved else {
            // A record that retention has taken cannot be compared.
            let mut last_read = self.last_read.clone();
            last_read.retain(|partition, _| starts.get(partition) < self.positions.get(partition));
            self.seek(self.positions.clone(), last_read)?;
            return Ok(Event::Entries(Vec::new()));
        };
        self.positions.insert(partition, resumed);
        self.last_read.remove(&partition);
        self.diverged.remove(&partition);
        if resumed == wanted {
            return Ok(Event::Entries(Vec::new()));
        }
        Ok(Event::OutOfRange { partition, wanted, resumed })
    }

    fn fetch(&mut self, mut wait: Duration) -> Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let (served, mut has_warned) = (&self.fetcher.context().served, false);
        for _ in 0..POLL_EVENTS {
            if bytes >= POLL_BYTES || entries.len() >= POLL_ENTRIES || self.out_of_range {
                break;
            }
            let before = served.load(Ordering::Relaxed);
            match self.fetcher.poll(std::mem::take(&mut wait)) {
                None if served.load(Ordering::Relaxed) == before => break,
                None => {}
                Some(Ok(message)) => {
                    let (partition, offset) = (message.partition(), message.offset());
                    let Some(next) = self.positions.get_mut(&partition) else { continue };
                    let fingerprint = fingerprint(&message);
                    let is_last_read = self.unchecked.remove(&partition) && offset + 1 == *next;
                    if is_last_read && self.last_read.get(&partition) != Some(&fingerprint) {
                        self.diverged.insert(partition);
                        self.out_of_range = true;
                    }
                    if offset < *next {
                        continue;
                    }
                    *next = offset + 1;
                    self.last_read.insert(partition, fingerprint);
                    let appended = message.timestamp().to_millis().map(|millis| millis.saturating_mul(1_000));
                    let appended = appended.map_or_else(Timestamp::now, Timestamp::from_micros);
                    let payload = Bytes::copy_from_slice(message.payload().unwrap_or_default());
                    bytes += payload.len();
                    let fingerprint = Some(fingerprint);
                    entries.push(Entry { partition, offset, appended, bytes: payload, damage: None, fingerprint });
                }
                Some(Err(error)) => {
                    use RDKafkaErrorCode::{AutoOffsetReset, OffsetOutOfRange};
                    match error.rdkafka_error_code() {
                        Some(AutoOffsetReset | OffsetOutOfRange) => self.out_of_range = true,
                        _ => self.tolerate(error, &mut has_warned)?,
                    }
                }
            }
        }
        Ok(entries)
    }

    fn seek(&mut self, positions: Positions, mut last_read: Fingerprints) -> Result<()> {
        last_read.retain(|partition, _| positions.get(partition).is_some_and(|&offset| offset > 0));
        let start = |partition, offset: i64| Offset::Offset(offset - i64::from(last_read.contains_key(&partition)));
        let list = self.list(positions.iter().map(|(&partition, &offset)| (partition, start(partition, offset))))?;
        self.fetcher.assign(&list).map_err(|cause| self.topic.unavailable(cause))?;
        (self.unchecked, self.diverged) = (last_read.keys().copied().collect(), BTreeSet::new());
        (self.positions, self.last_read, self.out_of_range) = (positions, last_read, false);
        Ok(())
    }

    fn ends(&mut self) -> Result<Positions> {
        let ends = self.edge(Offset::End)?;
        // A partition that lost just the record to compare gives the fetcher no error, and nothing to read.
        let is_short = |partition| ends.get(partition).is_some_and(|end| Some(end) < self.positions.get(partition));
        self.out_of_range |= self.unchecked.iter().any(is_short);
        Ok(ends)
    }

    /// The first or the next offset of each assigned partition.
    fn edge(&self, edge: Offset) -> Result<Positions> {
        if self.partitions.is_empty() {
            return Ok(Positions::new());
        }
        let list = self.list(self.partitions.iter().map(|&partition| (partition, edge)))?;
        let found = self.fetcher.offsets_for_times(list, IDENTITY_INTERVAL);
        let found = found.map_err(|cause| self.topic.unavailable(cause))?;
        let offsets = found.elements().into_iter().filter_map(|element| match element.offset() {
            Offset::Offset(offset) => Some((element.partition(), offset)),
            _ => None,
        });
        Ok(offsets.collect())
    }

    fn copy_offsets(&self, positions: &Positions) -> Result<()> {
        if positions.is_empty() {
            return Ok(());
        }
        let list = self.list(positions.iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset))))?;
        self.member.commit(&list, CommitMode::Async).map_err(|cause| self.topic.unavailable(cause))
    }

    fn list(&self, offsets: impl Iterator<Item = (i32, Offset)>) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.topic.config.topic, partition, offset)
                .map_err(|cause| self.topic.unavailable(cause))?;
        }
        Ok(list)
    }
}

pub(super) struct KafkaReader(Arc<Mutex<Consumers>>);

impl KafkaReader {
    /// Blocks.
    pub(super) fn join(topic: Arc<Topic>) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Consumers::join(topic)?))))
    }

    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Consumers) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let consumers = Arc::clone(&self.0);
        blocking(move || call(&mut lock(&consumers))).await
    }
}

#[async_trait]
impl Reader for KafkaReader {
    async fn poll(&mut self, wait: Duration) -> Result<Event> {
        self.call(move |consumers| consumers.poll(wait)).await
    }

    async fn seek(&mut self, positions: Positions) -> Result<()> {
        self.seek_after(positions, Fingerprints::new()).await
    }

    async fn seek_after(&mut self, positions: Positions, last_read: Fingerprints) -> Result<()> {
        self.call(|consumers| consumers.seek(positions, last_read)).await
    }

    async fn ends(&mut self) -> Result<Positions> {
        self.call(Consumers::ends).await
    }

    async fn committed(&mut self, positions: Positions) -> Result<()> {
        self.call(move |consumers| consumers.copy_offsets(&positions)).await
    }

    async fn close(self: Box<Self>) {
        // Not on the runtime's blocking pool: the runtime would wait for it when the process exits.
        let (done, closed) = tokio::sync::oneshot::channel::<()>();
        std::thread::spawn(move || drop((self, done)));
        if tokio::time::timeout(CLOSE_TIMEOUT, closed).await.is_err() {
            tracing::warn!("left the consumer group without the broker's answer");
        }
    }
}
