//! The one model that every format is read into.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use crate::tables::{Table, TableRole};
use crate::{
    CounterReading, GcEvent, HeapClass, Labels, LockWait, Series, Stack, Tenant, ThreadState, TimeRange, Timestamp,
    limits, units,
};

/// Ends the `format` of a dump that was cut short, and so may lack any thread.
pub const CUT_SUFFIX: &str = "-cut";

/// Identifies a profile by its source, so that sending it twice counts it once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ProfileId(pub u128);

impl ProfileId {
    pub fn from_hex(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(Self)
    }
}

impl fmt::Display for ProfileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Which piece of a profile this is, when it was too large for one log record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub number: u32,
    pub of: u32,
}

impl Default for Part {
    fn default() -> Self {
        Self { number: 0, of: 1 }
    }
}

/// One profile, dump, histogram or stretch of a log, from one process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub tenant: Tenant,
    /// Unique within the tenant.
    pub id: ProfileId,
    pub part: Part,
    pub labels: Labels,
    pub time: Timestamp,
    /// The same id may come again with another time, because the time is an mtime or depends on a zone.
    pub time_floats: bool,
    /// For a time that floats: one that every copy of the profile has, such as its wall clock read as UTC. The store
    /// finds copies by it. `None` if only an mtime dates the profile.
    pub anchor: Option<Timestamp>,
    pub duration: Option<Duration>,
    pub format: String,
    pub skipped_lines: u64,
    /// How many series were folded into [`crate::OTHER`].
    pub folded_series: u64,
    pub series: Vec<Series>,
    pub threads: Vec<Thread>,
    pub lock_waits: Vec<LockWait>,
    pub gc_events: Vec<GcEvent>,
    pub heap_classes: Vec<HeapClass>,
    pub counters: Vec<CounterReading>,
}

/// A thread in a dump.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    /// Unique in its dump, and the same across one process's dumps.
    pub id: i64,
    /// The operating system's id, as `top -H` shows it.
    pub native_id: Option<i64>,
    pub name: String,
    pub state: ThreadState,
    /// The runtime's own words for the state, such as `parking` or `chan receive`.
    pub detail: Option<String>,
    pub daemon: Option<bool>,
    /// From a reader, only the source's hint, as in [`crate::SeriesKey::idle`]. From a query, the answer.
    pub idle: bool,
    pub cpu_seconds: Option<f64>,
    /// The thread's age.
    pub elapsed_seconds: Option<f64>,
    /// How long it has been in its present wait.
    pub wait_seconds: Option<f64>,
    pub stack: Stack,
    /// The function that started it, and the id of the thread that called that function.
    pub creator: Option<String>,
    pub creator_id: Option<i64>,
    pub is_virtual: Option<bool>,
    /// The lock, condition or other object that it waits on. The id means something only inside its own dump.
    pub awaited_id: Option<String>,
    pub awaited_class: Option<String>,
    /// Innermost first.
    pub held_locks: Vec<HeldLock>,
}

/// A lock that a thread holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeldLock {
    /// Means something only inside its own dump.
    pub id: String,
    pub class: String,
    /// The position in the thread's stack of the frame that took it, from 1 at the root. 0 if the dump does not say.
    pub frame: u32,
}

/// A log record that could not be used, kept whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reject {
    pub tenant: Tenant,
    pub time: Timestamp,
    pub labels: Labels,
    /// Where it came from, such as a partition and offset.
    pub source: String,
    pub reason: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidProfile {
    #[error("{found} {what} is over the limit of {limit}")]
    OverLimit { what: &'static str, found: usize, limit: usize },
    #[error("the frame names of the dump are over the limit of {}", units::bytes(limits::DUMP_NAME_BYTES as f64))]
    DumpTooLarge,
    #[error("a label has no name")]
    UnnamedLabel,
    #[error("the profile has no service")]
    NoService,
    #[error("a sample's value is {0}; it must be a number no larger than {max:e}", max = limits::SAMPLE_VALUE)]
    Value(f64),
    #[error("the time {0} is before 1970")]
    TooEarly(Timestamp),
    #[error("the time {0} is more than a day in the future; check the clock and the time zone")]
    Future(Timestamp),
}

impl InvalidProfile {
    pub(crate) fn check(what: &'static str, found: usize, limit: usize) -> Result<(), Self> {
        if found > limit { Err(Self::OverLimit { what, found, limit }) } else { Ok(()) }
    }
}

/// Wide enough for a local time that was read in the wrong zone.
const FUTURE_ALLOWANCE: Duration = Duration::from_secs(26 * 3600);

impl Profile {
    /// Everything that the store relies on. Checked before an upload is acknowledged, and again on
    /// each record read from the log.
    pub fn validate(&self, now: Timestamp) -> Result<(), InvalidProfile> {
        self.labels.validate()?;
        if self.labels.service().is_empty() {
            return Err(InvalidProfile::NoService);
        }
        let range = self.time_range();
        if range.from < Timestamp::default() {
            return Err(InvalidProfile::TooEarly(range.from));
        }
        if range.to > now.plus(FUTURE_ALLOWANCE) {
            return Err(InvalidProfile::Future(range.to.plus_micros(-1)));
        }
        for series in &self.series {
            series.key.labels.validate()?;
            for sample in &series.samples {
                InvalidProfile::check("frames in a stack", sample.stack.frames().len(), limits::STACK_DEPTH)?;
                if sample.value.is_nan() || sample.value.abs() > limits::SAMPLE_VALUE {
                    return Err(InvalidProfile::Value(sample.value));
                }
            }
        }
        let mut name_bytes = 0;
        for thread in &self.threads {
            InvalidProfile::check("frames in a stack", thread.stack.frames().len(), limits::STACK_DEPTH)?;
            name_bytes += thread.stack.names().map(|name| name.len() + 1).sum::<usize>();
            if name_bytes > limits::DUMP_NAME_BYTES {
                return Err(InvalidProfile::DumpTooLarge);
            }
        }
        Ok(())
    }

    /// The smallest range that holds the profile's time and that of everything in it.
    pub fn time_range(&self) -> TimeRange {
        let series = self.series.iter().map(|series| TimeRange::at(self.time.plus_micros(series.offset_micros)));
        let rows = Table::with_role(TableRole::Evidence).map(|table| table.range_in(self));
        series.chain(rows).fold(TimeRange::at(self.time), TimeRange::span)
    }

    /// The [measure](crate::SeriesKey::measure) of each series that has samples, once, in order and parted by spaces.
    pub fn measures(&self) -> String {
        let mut keys: Vec<_> = self.series.iter().filter(|it| !it.samples.is_empty()).map(|it| &it.key).collect();
        keys.dedup_by_key(|key| (&key.sample_type, &key.unit, key.period_nanos));
        let measures: BTreeSet<String> = keys.into_iter().map(|key| key.measure()).collect();
        Vec::from_iter(measures).join(" ")
    }

    /// The rows that this profile adds to all tables, before any merging.
    pub fn rows(&self) -> usize {
        let samples: usize = self.series.iter().map(|series| series.samples.len()).sum();
        let flat: usize = Table::with_role(TableRole::Evidence).map(|table| table.count_in(self)).sum();
        samples + self.threads.len() + flat
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sample;

    #[test]
    fn validation_names_what_is_wrong() {
        let now = Timestamp::from_seconds(1_000_000);
        let good = Profile { labels: [("service", "a")].into_iter().collect(), time: now, ..Profile::default() };
        assert_eq!(good.validate(now), Ok(()));

        let far = Timestamp::from_seconds(2_000_000);
        assert_eq!(Profile { time: far, ..good.clone() }.validate(now), Err(InvalidProfile::Future(far)));
        assert_eq!(Profile { labels: Labels::default(), ..good.clone() }.validate(now), Err(InvalidProfile::NoService));

        let samples = vec![Sample { stack: Stack::default(), value: f64::INFINITY, count: None }];
        let infinite = Profile { series: vec![Series { samples, ..Series::default() }], ..good };
        assert_eq!(infinite.validate(now), Err(InvalidProfile::Value(f64::INFINITY)));
    }
}
