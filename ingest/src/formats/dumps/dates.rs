//! The dates that stand in and before dumps.

use std::sync::LazyLock;

use chrono::{DateTime, NaiveDateTime};
use regex::Regex;

use crate::formats::pattern;
use crate::identity::When;
use crate::input::Line;

/// How many lines before a dump its date may stand.
const REACH: u64 = 8;

/// Remembers the last line that was only a date, or ended in one, for a dump that may follow.
#[derive(Default)]
pub(super) struct RecentDate(Option<(u64, When)>);

impl RecentDate {
    /// Says whether the line is a date and nothing else.
    pub(super) fn notice(&mut self, line: &Line) -> bool {
        let text = line.text_or_prefix();
        if text.is_empty() {
            return false;
        }
        // Under a container's prefix, a blank line is a date too. Only the JVM's own form overrides one before.
        let jvm_form =
            text.len().checked_sub(19).and_then(|start| text.get(start..)).filter(|end| end.as_bytes()[16] == b':');
        let own =
            jvm_form.and_then(|end| NaiveDateTime::parse_from_str(end, "%Y-%m-%d %H:%M:%S").ok()).map(When::Local);
        let other = || (line.text.is_empty() && self.before(line).is_none()).then(|| iso(text))?;
        let Some(when) = own.or_else(other) else { return false };
        self.0 = Some((line.number, when));
        line.text.trim_start().len() <= 19
    }

    /// The time of a dump that starts on `line`.
    pub(super) fn take(&mut self, line: &Line) -> When {
        let when = self.before(line).or_else(|| iso(line.prefix)).unwrap_or_default();
        self.0 = None;
        when
    }

    pub(super) fn before(&self, line: &Line) -> Option<When> {
        self.0.filter(|(number, _)| line.number.abs_diff(*number) <= REACH).map(|(_, when)| when)
    }
}

/// The last date in `text` that reads like `2026-01-05T00:05:00.123Z` or `2026/01/05 00:05:00,123`.
pub(crate) fn iso(text: &str) -> Option<When> {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?)(Z|[+-]\d\d:?\d\d)?"));
    let parts = DATE.captures_iter(text).last()?;
    let local = format!("{}-{}-{}T{}", &parts[1], &parts[2], &parts[3], parts[4].replace(',', "."));
    match parts.get(5) {
        Some(zone) => {
            let time = DateTime::parse_from_str(&(local + zone.as_str()), "%Y-%m-%dT%H:%M:%S%.f%#z").ok()?;
            Some(When::Absolute(time.into()))
        }
        None => local.parse().ok().map(When::Local),
    }
}

/// `Wed Nov 14 05:15:46 2007`, or `Thu May 04 16:58:13 JST 2006`. Other zones' abbreviations than UTC's are ambiguous.
pub(crate) fn ctime(text: &str) -> Option<When> {
    let words: Vec<_> = text.split_whitespace().take(7).collect();
    let ([_, month, day, clock, year] | [_, month, day, clock, _, year]) = words[..] else { return None };
    let time = NaiveDateTime::parse_from_str(&format!("{year} {month} {day} {clock}"), "%Y %b %d %H:%M:%S").ok()?;
    Some(if matches!(words[4], "UTC" | "GMT") { When::Absolute(time.and_utc().into()) } else { When::Local(time) })
}
