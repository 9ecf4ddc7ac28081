//! What `perf script --header` says about the recording. Its command line is not kept.

use chrono::{NaiveDateTime, TimeDelta};
use tepui_schemas::Timestamp;

use super::lines::micros;
use crate::identity::When;

/// No machine has been up for thirty years, so a later time is a date: `perf record -k CLOCK_REALTIME`.
pub(in crate::formats::profiles) const EARLIEST_DATE_MICROS: i64 = 1_000_000_000_000_000;

#[derive(Default)]
pub(super) struct Preamble {
    /// When the file was last written, by the recording machine's wall clock.
    captured: Option<NaiveDateTime>,
    last_sample_micros: Option<i64>,
    /// From the samples' clock to UTC.
    clock_offset_micros: Option<i64>,
    pub(super) clock_period_nanos: Option<u64>,
}

impl Preamble {
    pub(super) fn read(&mut self, comment: &str) {
        let Some((name, value)) = comment.trim_start_matches('#').split_once(':') else { return };
        let value = value.trim();
        match name.trim() {
            "captured on" => self.captured = NaiveDateTime::parse_from_str(value, "%a %b %e %T %Y").ok(),
            "time of last sample" => self.last_sample_micros = micros(value.as_bytes()),
            // 2026-01-05 00:05:00.619290 = 1767571500.619290 (TOD) = 21739.931673026 (monotonic)
            "reference time" => {
                let mut clocks = value.split(" = ").skip(1).map(|clock| micros(clock.split(' ').next()?.as_bytes()));
                let (date, own) = (clocks.next().flatten(), clocks.next().flatten());
                self.clock_offset_micros = date.zip(own).map(|(date, own)| date - own);
            }
            // name = cpu-clock:u, { sample_period, sample_freq } = 99, disabled = 1, freq = 1
            "event" if value.starts_with("name = cpu-clock") || value.starts_with("name = task-clock") => {
                let rate = value.split_once("sample_freq } = ").and_then(|(_, rest)| rest.split(',').next());
                let rate = rate.and_then(|rate| rate.parse::<u64>().ok()).filter(|&rate| rate > 0);
                let is_frequency = value.contains(" freq = 1");
                self.clock_period_nanos = rate.map(|rate| if is_frequency { 1_000_000_000 / rate } else { rate });
            }
            _ => {}
        }
    }

    /// The date of a sample's time, if the file gives one away.
    pub(super) fn date(&self, sample_micros: i64) -> When {
        let absolute = |micros| When::Absolute(Timestamp::from_micros(micros));
        if let Some(offset) = self.clock_offset_micros {
            return absolute(sample_micros.saturating_add(offset));
        }
        if sample_micros >= EARLIEST_DATE_MICROS {
            return absolute(sample_micros);
        }
        let before_end = TimeDelta::microseconds(self.last_sample_micros.map_or(0, |last| last - sample_micros));
        self.captured.and_then(|end| end.checked_sub_signed(before_end)).map_or(When::Absent, When::Local)
    }

    /// Whether [`Self::date`] tells one sample's time from another's.
    pub(super) fn dates_each_sample(&self, sample_micros: i64) -> bool {
        self.last_sample_micros.is_some() || matches!(self.date(sample_micros), When::Absolute(_))
    }
}
