//! Times as people type them.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::Timestamp;

const UNITS: [(char, i64); 5] = [('w', 604_800), ('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];
const UTC_LAYOUTS: [&str; 5] =
    ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y%m%dT%H%M%S"];

/// RFC 3339, a date, `now`, or a span before now such as `-15m`. A time with no zone is UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBound {
    At(Timestamp),
    SecondsAgo(i64),
}

impl TimeBound {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::SecondsAgo(seconds) => now.plus_micros(seconds.saturating_mul(-1_000_000)),
        }
    }
}

/// `1h30m`
fn span_seconds(mut text: &str) -> Option<i64> {
    let mut total: i64 = 0;
    loop {
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (unit, seconds) = UNITS.into_iter().find(|(unit, _)| rest.starts_with(*unit))?;
        total = total.checked_add(digits.parse::<i64>().ok()?.checked_mul(seconds)?)?;
        text = &rest[unit.len_utf8()..];
        if text.is_empty() {
            return Some(total);
        }
    }
}

fn instant(text: &str) -> Option<Timestamp> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.into());
    }
    let text = text.strip_suffix('Z').unwrap_or(text);
    let time = UTC_LAYOUTS.iter().find_map(|layout| NaiveDateTime::parse_from_str(text, layout).ok());
    let midnight = || NaiveDate::from_str(text).ok().map(|date| date.and_time(NaiveTime::MIN));
    Some(time.or_else(midnight)?.and_utc().into())
}

impl FromStr for TimeBound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.strip_prefix("now").unwrap_or(text).strip_prefix('-') {
            _ if text == "now" => Some(Self::SecondsAgo(0)),
            Some(span) => span_seconds(span).map(Self::SecondsAgo),
            None => instant(text).map(Self::At),
        };
        parsed.ok_or_else(|| format!("{text:?} is not a time; write 2026-01-05T10:30:00Z, 2026-01-05, now or -15m"))
    }
}

impl fmt::Display for TimeBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::At(time) => time.fmt(f),
            Self::SecondsAgo(0) => f.write_str("now"),
            Self::SecondsAgo(ago) => {
                let (unit, seconds) = UNITS.into_iter().find(|(_, seconds)| ago % seconds == 0).unwrap_or(('s', 1));
                write!(f, "-{}{unit}", ago / seconds)
            }
        }
    }
}
