//! Instants and ranges, in microseconds since 1970 UTC.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self::from(Utc::now()).plus_micros(crate::failpoint::clock_error_seconds().saturating_mul(1_000_000))
    }

    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub const fn plus_micros(self, micros: i64) -> Self {
        Self(self.0.saturating_add(micros))
    }

    pub fn plus(self, span: Duration) -> Self {
        self.plus_micros(span_micros(span))
    }

    pub fn seconds_until(self, later: Self) -> f64 {
        later.micros().saturating_sub(self.micros()) as f64 / 1e6
    }

    pub fn minus(self, span: Duration) -> Self {
        self.plus_micros(-span_micros(span))
    }

    /// The start of the window that holds this instant. Windows are aligned to 1970.
    pub fn floor(self, window: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(span_micros(window).max(1))))
    }

    /// `None` beyond the years that a calendar can print.
    pub fn to_datetime(self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_micros(self.0)
    }

    /// The UTC date, as `2026-01-05`.
    pub fn date(self) -> String {
        self.to_datetime().unwrap_or_default().date_naive().to_string()
    }
}

fn span_micros(span: Duration) -> i64 {
    i64::try_from(span.as_micros()).unwrap_or(i64::MAX)
}

impl<Zone: chrono::TimeZone> From<DateTime<Zone>> for Timestamp {
    fn from(time: DateTime<Zone>) -> Self {
        Self(time.timestamp_micros())
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_datetime() {
            Some(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            None => write!(f, "{} microseconds from 1970", self.0),
        }
    }
}

/// Half-open: `from` is inside and `to` is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeRange {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl TimeRange {
    pub const ALL: Self = Self { from: Timestamp::MIN, to: Timestamp::MAX };

    /// The smallest range that holds `time`.
    pub fn at(time: Timestamp) -> Self {
        Self { from: time, to: time.plus_micros(1) }
    }

    pub fn contains(self, time: Timestamp) -> bool {
        self.from <= time && time < self.to
    }

    pub fn covers(self, other: Self) -> bool {
        self.from <= other.from && other.to <= self.to
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from.max(other.from) < self.to.min(other.to)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }

    /// The smallest range that holds both.
    pub fn span(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }
}
