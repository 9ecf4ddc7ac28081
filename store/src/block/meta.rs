//! What a commit says about a block: enough to find it, to verify it, and to pass it over unread.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tepui_schemas::{Key, Matcher, Selector, Table, Tenant, TimeRange, Timestamp};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{ReleaseSpan, WINDOW};
use crate::tenant::prefix;

const MAX_SUMMARY_NAMES: usize = 32;
const MAX_SUMMARY_VALUES: usize = 32;
const MAX_SUMMARY_VALUE_BYTES: usize = 128;
const MAX_FOLDER_BYTES: usize = 200;
const YEAR_10000: Timestamp = Timestamp::from_seconds(253_402_300_800);
const SHARED: &str = "shared";
pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A UUIDv7, so it sorts by its writer's clock, but never below the last orphan sweep's fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockId(Uuid);

impl BlockId {
    /// An id that `fence` lets through. The fence is ahead of this clock if either was ever wrong.
    pub(crate) fn after(fence: Option<Self>) -> Self {
        let by_clock = Self::by_clock();
        let Some(fence) = fence.filter(|fence| by_clock <= *fence) else { return by_clock };
        let millis = fence.time().micros().unsigned_abs() / 1_000 + 1;
        Self(uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid())
    }

    fn by_clock() -> Self {
        if tepui_schemas::failpoint::clock_error_seconds() == 0 {
            return Self(Uuid::now_v7());
        }
        let millis = Timestamp::now().micros().unsigned_abs() / 1_000;
        Self(uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid())
    }

    /// Only an id that a writer could have made. A fence at any other would leave no ids above it.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let id = Uuid::try_parse(text).ok().filter(|id| id.get_version() == Some(uuid::Version::SortRand));
        id.map(Self).filter(|id| id.time() < YEAR_10000)
    }

    pub(crate) fn random_half(self) -> u64 {
        self.0.as_u64_pair().1
    }

    /// When the block was made, to the millisecond, or a later time if the fence was ahead.
    pub fn time(self) -> Timestamp {
        let Some((seconds, nanos)) = self.0.get_timestamp().map(|time| time.to_unix()) else { return Timestamp::MAX };
        Timestamp::from_seconds(seconds.cast_signed()).plus_micros((nanos / 1_000).into())
    }
}

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMeta {
    pub rows: u64,
    pub bytes: u64,
    /// Roughly the memory that its rows take.
    pub decoded_bytes: u64,
    /// XXH3-64 of the whole file, in hex.
    pub checksum: String,
}

pub(crate) fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash3_64::oneshot(bytes))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceSpan {
    /// Holds the time of each of the service's rows, in every table.
    #[serde(flatten)]
    pub range: TimeRange,
    /// Some record has no anchor, and may come again with the same id and another time.
    pub floating: bool,
    /// Holds the anchor of each record that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchors: Option<TimeRange>,
}

/// The values that each label takes in a block, while they are few.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LabelSummary {
    /// `None` for a label with too many values to list.
    values: BTreeMap<String, Option<BTreeSet<String>>>,
    /// Some labels are not listed at all.
    partial: bool,
}

impl LabelSummary {
    pub(crate) fn note(&mut self, name: &str, value: &str) {
        if name == "service" || value.is_empty() {
            return;
        }
        if !self.values.contains_key(name) {
            if self.values.len() == MAX_SUMMARY_NAMES {
                self.partial = true;
                return;
            }
            self.values.insert(name.into(), Some(BTreeSet::new()));
        }
        let Some(entry) = self.values.get_mut(name) else { return };
        match entry {
            Some(values) if values.contains(value) => {}
            Some(values) if values.len() < MAX_SUMMARY_VALUES && value.len() <= MAX_SUMMARY_VALUE_BYTES => {
                values.insert(value.into());
            }
            _ => *entry = None,
        }
    }

    fn may_match(&self, name: &str, matcher: &Matcher) -> bool {
        // Any row may lack the label.
        matcher.matches("")
            || match self.values.get(name) {
                Some(Some(values)) => values.iter().any(|value| matcher.matches(value)),
                Some(None) => true,
                None => self.partial,
            }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockMeta {
    pub id: BlockId,
    #[serde(default, skip_serializing_if = "Tenant::is_default")]
    pub tenant: Tenant,
    /// Of the format that its files have.
    #[serde(default = "first_version")]
    pub version: u32,
    /// `service=S/date=D`, or `shared` for a block of several services or dates. A rollup's starts with `rollups/`.
    pub folder: String,
    /// When the oldest of its rows reached the store.
    pub first_stored: Timestamp,
    pub files: BTreeMap<Table, FileMeta>,
    pub services: BTreeMap<String, ServiceSpan>,
    pub(crate) labels: LabelSummary,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) window_millis: Option<u64>,
    /// Sums up all its series. `None` for a rollup, a block of version 1, or one with very many hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub releases: Option<Vec<ReleaseSpan>>,
    /// The labels of samples whose values are in `labelled_samples`, and not in its series.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub many_valued: Vec<String>,
    /// Some frame has a build id and an address, so symbols may name it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_addresses: bool,
}

fn first_version() -> u32 {
    1
}

impl BlockMeta {
    /// The longest window that its samples were merged into. A block that does not say has the default.
    pub fn window(&self) -> Duration {
        self.window_millis.map_or(WINDOW, Duration::from_millis)
    }

    /// Where `table`'s file is, from the root of the store.
    pub fn path(&self, table: Table) -> String {
        file_path(&self.tenant, table, &self.folder, self.id)
    }

    /// Whether it has floating records that a search finds only by reading it.
    pub fn lacks_hints(&self) -> bool {
        self.version == 1 && self.services.values().any(|span| span.floating)
    }

    pub(crate) fn listed_hosts(&self) -> usize {
        self.releases.iter().flatten().map(|release| release.hosts.len()).sum()
    }

    pub fn is_shared(&self) -> bool {
        self.folder == SHARED
    }

    /// Holds the time of each of its rows.
    pub fn range(&self) -> TimeRange {
        self.services.values().map(|span| span.range).reduce(TimeRange::span).unwrap_or(TimeRange::ALL)
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|file| file.bytes).sum()
    }

    /// False only if no row can match the selector's labels within `range`.
    pub fn may_match(&self, selector: &Selector, range: TimeRange) -> bool {
        let service = Key::Label("service".into());
        let has_service =
            |(name, span): (&String, &ServiceSpan)| span.range.overlaps(range) && selector.accepts(&service, name);
        let has_label = |matcher: &Matcher| match matcher.key() {
            Key::Label(name) if name != "service" => self.labels.may_match(name, matcher),
            _ => true,
        };
        self.services.iter().any(has_service) && selector.matchers().iter().all(has_label)
    }
}

pub(crate) fn file_path(tenant: &Tenant, table: Table, folder: &str, block: BlockId) -> String {
    format!("{}{table}/{folder}/{block}.parquet", prefix(tenant))
}

pub(super) fn folder_for(services: &BTreeMap<String, ServiceSpan>) -> String {
    let Some((service, span)) = services.first_key_value().filter(|_| services.len() == 1) else {
        return SHARED.into();
    };
    let date = span.range.from.date();
    if date != span.range.to.plus_micros(-1).date() {
        return SHARED.into();
    }
    let mut name = utf8_percent_encode(service, ESCAPED).to_string();
    if name.len() > MAX_FOLDER_BYTES {
        name.retain(|c| c != '%');
        name.truncate(MAX_FOLDER_BYTES);
        name += &checksum(service.as_bytes());
    }
    format!("service={name}/date={date}")
}
