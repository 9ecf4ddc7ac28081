//! Dates records, whose clock counts from when the machine started.

use std::ops::RangeInclusive;
use std::time::Duration;

use tepui_schemas::Timestamp;

use super::facts::Facts;
use crate::formats::profiles::minute_offset;
use crate::formats::profiles::perf::EARLIEST_DATE_MICROS;
use crate::identity::When;
use crate::sink::Sink;

/// Times here are those of records, in nanoseconds.
#[derive(Default)]
pub(super) struct Clock {
    /// The times of the recording's first record and of its last, if it could be looked through beforehand.
    whole: Option<RangeInclusive<u64>>,
    modified: Option<Timestamp>,
    /// From the file's creation to its last write.
    file_life: Option<Duration>,
    /// A process that perf did not start has no record while it is idle, so the recording may be longer than its records.
    least_length: Duration,
    /// From the records' clock to UTC, if the recording says.
    own_offset_nanos: Option<i64>,
    first: Option<u64>,
    /// The date of the first record. That of a pipe with no date is settled when its first profile ends.
    start: Option<Timestamp>,
    /// `start` is what the file's mtime, its name or the user says, so the same recording may come with another.
    is_dated_from_outside: bool,
    profile_start: u64,
    latest: u64,
}

impl Clock {
    pub(super) fn new(whole: Option<RangeInclusive<u64>>, sink: &Sink) -> Self {
        let about = sink.file.and_then(|file| file.metadata().ok());
        let file_life = about.and_then(|about| about.modified().ok()?.duration_since(about.created().ok()?).ok());
        Self { whole, modified: sink.modified(), file_life, ..Self::default() }
    }

    /// Call for each record that has a time, in order.
    pub(super) fn advance(&mut self, time: u64, facts: &Facts, sink: &Sink) {
        self.latest = self.latest.max(time);
        if self.first.is_some() {
            return;
        }
        (self.first, self.profile_start) = (Some(time), time);
        self.own_offset_nanos = facts.clock_offset_nanos.or((micros(time) >= EARLIEST_DATE_MICROS).then_some(0));
        self.start = self.own_date(time);
        let span = self.whole.as_ref().map(|whole| between(time, *whole.end()));
        // A file that was written in less time than its records span is a copy, and its life says nothing.
        let life = self.file_life.filter(|life| Some(*life) >= span);
        // It is shorter than planned if perf was stopped early.
        self.least_length = facts.planned_length.unwrap_or_default().min(life.unwrap_or(Duration::MAX));
        if self.start.is_none() {
            let length = span.map(|span| span.max(self.least_length));
            let from_outside = sink.start_of_file(length);
            (self.start, self.is_dated_from_outside) =
                (from_outside.or(sink.options().started), from_outside.is_some());
        }
    }

    /// The offset in the present profile of the series that the latest record belongs to.
    pub(super) fn series_offset_micros(&self) -> i64 {
        let start = self.start.map_or(0, |start| start.plus(self.since_start()).micros());
        minute_offset(start, micros(self.latest - self.profile_start))
    }

    /// The date and the length of the profile that ends with the latest record. The next one starts there.
    pub(super) fn end_profile(&mut self, is_last: bool) -> (When, Option<Duration>) {
        let Some(first) = self.first else { return (When::Absent, None) };
        // What comes through a pipe has only just happened.
        let start = *self
            .start
            .get_or_insert_with(|| Timestamp::now().minus(between(first, self.latest).max(self.least_length)));
        let since_start = self.since_start();
        let until_end = self.whole.as_ref().map_or(Duration::ZERO, |whole| between(self.profile_start, *whole.end()));
        let planned_rest = self.least_length.saturating_sub(since_start);
        let when = if self.is_dated_from_outside {
            When::Relative { since_start, until_end: until_end.max(planned_rest) }
        } else {
            When::Absolute(start.plus(since_start))
        };
        let length = between(std::mem::replace(&mut self.profile_start, self.latest), self.latest);
        (when, Some(if is_last { length.max(planned_rest) } else { length }))
    }

    /// The latest date at which a record can have been written, whatever the user says of the recording's time. A
    /// record with no time is from the recording's start.
    pub(super) fn no_later_than(&self, time: Option<u64>) -> Timestamp {
        let time = time.or(self.first).unwrap_or(0);
        let end = self.whole.as_ref().map_or(self.latest, |whole| *whole.end());
        self.own_date(time).unwrap_or_else(|| self.modified.unwrap_or_else(Timestamp::now).minus(between(time, end)))
    }

    /// The latest date at which perf can have ended.
    pub(super) fn end_of_file(&self) -> Timestamp {
        self.no_later_than(Some(self.whole.as_ref().map_or(self.latest, |whole| *whole.end())))
    }

    /// The earliest, if the recording is of this host. A copy of a file has a later mtime, so this also goes by `boot`.
    pub(super) fn no_earlier_than(&self, time: u64, boot: Timestamp) -> Timestamp {
        self.own_date(time).unwrap_or_else(|| self.no_later_than(Some(time)).min(boot.plus(between(0, time))))
    }

    fn own_date(&self, time: u64) -> Option<Timestamp> {
        self.own_offset_nanos.map(|offset| Timestamp::from_micros(micros(time) + offset / 1_000))
    }

    fn since_start(&self) -> Duration {
        between(self.first.unwrap_or(0), self.profile_start)
    }
}

fn micros(nanos: u64) -> i64 {
    (nanos / 1_000) as i64
}

fn between(earlier: u64, later: u64) -> Duration {
    Duration::from_micros((later / 1_000).saturating_sub(earlier / 1_000))
}
