//! A durable partitioned log behind one interface, over Kafka or over local files.
//!
//! A [`Log`] acknowledges a record only once it is durable. A [`Reader`] keeps no position of its
//! own: it announces its partitions, and its caller says where in each to start. The store's commit
//! log is therefore the only record of what has been consumed.

mod embedded;
mod kafka;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use tepui_schemas::record::{Packed, Packer, RecordError};
use tepui_schemas::{Labels, Profile, Timestamp};

pub use embedded::{EmbeddedConfig, open_embedded, open_embedded_with};
pub use kafka::{KafkaConfig, open_kafka};

pub type Result<T, E = LogError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    #[error("the log is unavailable: {0}")]
    Unavailable(String),
    #[error("the log is behind: {0}")]
    Behind(String),
    #[error("the log is unavailable: the disk of {} is full", .0.display())]
    Full(PathBuf),
    #[error("the log refuses a record: {0}")]
    Refused(String),
    #[error("the log's settings are wrong: {0}")]
    Config(String),
    #[error("the log in {} is in use by another process", .0.display())]
    Locked(PathBuf),
}

impl LogError {
    /// Whether the same call may succeed later. A failed append may have landed; repeating it is
    /// safe, because records are counted once by their id.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Behind(_) | Self::Full(_))
    }

    /// The kind of failure, in words that name no path or server, for callers who have no token.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Full(_) => "the log's disk is full",
            Self::Behind(_) => "too much in the log awaits the aggregator",
            Self::Config(_) => "the log's settings are wrong",
            Self::Unavailable(_) | Self::Refused(_) | Self::Locked(_) => "requests to the log fail",
        }
    }

    fn io(path: &std::path::Path, cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full(path.into()),
            _ => Self::Unavailable(format!("{}: {cause}", path.display())),
        }
    }
}

/// Chooses a record's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key([u8; 8]);

impl Key {
    /// Spreads a service over the partitions by host. A record of several profiles has the key of its first.
    pub fn of(labels: &Labels) -> Self {
        let name = [labels.service(), "\0", labels.get("host")].concat();
        Self(twox_hash::XxHash3_64::oneshot(name.as_bytes()).to_be_bytes())
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub key: Key,
    pub bytes: Bytes,
}

impl From<Packed> for Record {
    fn from(packed: Packed) -> Self {
        Self { key: Key::of(&packed.labels), bytes: packed.bytes.into() }
    }
}

impl Record {
    /// One record, or several when the profile is too large for one.
    pub fn encode(profile: &Profile) -> Result<Vec<Self>, RecordError> {
        Self::pack([profile])
    }

    /// As few records as hold the profiles.
    pub fn pack<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> Result<Vec<Self>, RecordError> {
        let mut packer = Packer::default();
        profiles.into_iter().try_for_each(|profile| packer.push(profile))?;
        Ok(packer.finish()?.into_iter().map(Self::from).collect())
    }
}

/// Names one run of offsets. A recreated topic or folder has a new id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogId(String);

impl From<&str> for LogId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl LogId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` is the id of another Kafka topic of the same name: one that this one replaced.
    pub fn is_namesake_of(&self, other: &str) -> bool {
        let topic = |id: &str| Some(id.strip_prefix("kafka:")?.rsplit_once(':')?.0.to_owned());
        self.0 != other && topic(&self.0).is_some_and(|ours| Some(ours) == topic(other))
    }
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// For each partition, the next offset to read.
pub type Positions = BTreeMap<i32, i64>;

/// For each partition, the [`Entry::fingerprint`] of the record before its position.
pub type Fingerprints = BTreeMap<i32, u64>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub partition: i32,
    pub offset: i64,
    pub appended: Timestamp,
    pub bytes: Bytes,
    /// Set when the log itself found the record damaged. `bytes` is then what is left of it.
    pub damage: Option<String>,
    /// Tells this record from any other that may later have its offset. Only Kafka gives one.
    pub fingerprint: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Replaces any earlier assignment, and is empty after a revocation. Nothing is read until
    /// [`Reader::seek`].
    Assigned { log: LogId, partitions: Vec<i32> },
    /// In offset order within each partition. Empty when nothing came in time.
    Entries(Vec<Entry>),
    /// The log does not have offset `wanted`, and reading goes on at `resumed`, the oldest it has.
    /// If that is higher, the records between are lost. If lower, the log was cut back.
    OutOfRange { partition: i32, wanted: i64, resumed: i64 },
}

#[async_trait]
pub trait Log: Send + Sync {
    /// Returns once every record is durable. After an error, any of them may or may not be.
    async fn append(&self, records: Vec<Record>) -> Result<()>;

    /// Whether an append is expected to succeed. Creates a missing topic, and tries a write to a local disk.
    async fn ready(&self) -> Result<()>;

    /// Joins the readers that share out the partitions.
    async fn reader(&self) -> Result<Box<dyn Reader>>;
}

/// A call that is dropped before it ends may lose its event: seek again afterwards.
#[async_trait]
pub trait Reader: Send {
    /// Waits about `wait` for the next event. Entries come a few megabytes at a time at most.
    async fn poll(&mut self, wait: Duration) -> Result<Event>;

    /// Reads exactly these partitions from these offsets. One that is left out is paused.
    async fn seek(&mut self, positions: Positions) -> Result<()>;

    /// As [`Reader::seek`], but first checks that the record before each position is still the one that was read
    /// there. If not, the partition was cut back and has grown again, which comes as [`Event::OutOfRange`].
    async fn seek_after(&mut self, positions: Positions, _last_read: Fingerprints) -> Result<()> {
        self.seek(positions).await
    }

    /// For each assigned partition, the offset after its last record.
    async fn ends(&mut self) -> Result<Positions>;

    /// Says that everything before these offsets is stored. The embedded log deletes it; Kafka
    /// keeps a copy of the offsets for lag monitors.
    async fn committed(&mut self, positions: Positions) -> Result<()>;

    /// Hands the partitions back, waiting only briefly for a broker that is down.
    async fn close(self: Box<Self>);
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| LogError::Unavailable(cause.to_string()))?
}

/// Every value behind a lock here is whole between statements, so a poisoned lock is still usable.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
