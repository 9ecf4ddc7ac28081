//! The numbered commit log, which is the only truth about which files are live.

mod checkpoint;
mod log;
mod propose;
mod removed;
mod rules;
mod sealed;
mod snapshot;
mod version_1;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tepui_schemas::{Tenant, Timestamp};
use uuid::Uuid;

pub(crate) use self::log::CommitLog;
pub use self::propose::Proposal;
pub(crate) use self::removed::Removed;
use self::removed::RemovedBlock;
pub use self::rules::Refusal;
pub use self::snapshot::Snapshot;
use crate::catalogue::Filing;
use crate::{BlockId, BlockMeta, Hint, Rollup};

/// The version of blocks and commits that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// One partition of one log. A topic that is made again has another `log`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogPartition {
    pub log: String,
    pub partition: i32,
}

/// The offsets `from..to`. A partition of which nothing is stored starts at 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetRange {
    #[serde(flatten)]
    pub source: LogPartition,
    pub from: i64,
    pub to: i64,
}

/// What the log gave to know the last record of an [`OffsetRange`] by, should its offset be used again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRecord {
    #[serde(flatten)]
    pub source: LogPartition,
    pub fingerprint: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Commit {
    /// Lets a writer recognise its own commit after a put that seemed to fail.
    id: Uuid,
    time: Timestamp,
    /// The oldest format versions that may read and write the store from here on.
    min_reader: u32,
    min_writer: u32,
    add: Vec<BlockMeta>,
    /// Version 1 had this in place of `removed`.
    #[serde(default, skip_serializing)]
    remove: Vec<BlockId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed: Vec<Removed>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    hints: BTreeMap<Tenant, Vec<Hint>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tidy: BTreeMap<Tenant, Vec<BlockId>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    filings: Vec<Filing>,
    offsets: Vec<OffsetRange>,
    lost: Vec<OffsetRange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    last_records: Vec<LastRecord>,
    rollups: Vec<Rollup>,
    purged_through: Option<u64>,
    swept_through: Option<BlockId>,
}
