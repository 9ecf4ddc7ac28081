//! Summaries of HotSpot's Native Memory Tracking, anywhere in a file. Each is one profile, with the committed bytes of
//! each category as [`process_memory`] readings. A summary has no time of its own, so it takes a date just above it.
//!
//! ```text
//! Native Memory Tracking:
//!
//! Total: reserved=1622748KB, committed=192284KB
//! -                 Java Heap (reserved=262144KB, committed=131072KB)
//!                             (mmap: reserved=262144KB, committed=131072KB)
//! -        Shared class space (reserved=16777216, committed=14245888, readonly=0)          scale=B
//! -                    Thread (reserved=12340KB +1028KB, committed=12340KB +1028KB)        summary.diff
//! ```

use tepui_schemas::process_memory::{HEAP_COMMITTED, NATIVE_PREFIX, PROVIDER};
use tepui_schemas::{CounterReading, Profile};
use twox_hash::XxHash3_64;

use super::event_id;
use crate::error::{Fault, Place, Result};
use crate::formats::dumps::dates;
use crate::formats::{Detection, Format, LineReader, starts_with_any};
use crate::identity::{Fingerprint, When};
use crate::input::Line;
use crate::sink::Sink;

pub(super) const FORMAT: Format =
    Format { name: "native-memory", detection: Detection::Embedded { reader: || Box::<SummaryReader>::default() } };

/// JDK 25 has about 30 categories, with names of up to 22 letters.
const MAX_CATEGORIES: usize = 256;
const MAX_NAME_BYTES: usize = 128;
/// How many lines may stand between a date and its summary, or between two lines of a summary.
const REACH: u64 = 8;
/// The JVM reads its total and its categories at different moments, so they may differ by this share.
const DRIFT: f64 = 0.02;
/// How many categories may each be rounded, or left out for being under one unit.
const ROUNDED_CATEGORIES: f64 = 32.0;

struct Summary {
    when: When,
    first_line: u64,
    last_line: u64,
    total: Size,
    readings: Vec<CounterReading>,
    source: Fingerprint,
}

#[derive(Clone, Copy)]
struct Size {
    bytes: f64,
    unit: f64,
}

#[derive(Default)]
struct SummaryReader {
    /// The last date, and its line.
    date: Option<(u64, When)>,
    summary: Option<Summary>,
}

/// The size after `committed=`.
fn committed(figures: &str) -> Option<Size> {
    let (_, rest) = figures.split_once("committed=")?;
    let size = rest.split([' ', ',', ')']).next()?;
    let (number, unit) = size.split_at(size.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(size.len()));
    let unit = match unit {
        "" | "B" => 1.0,
        "KB" => 1024.0,
        "MB" => 1024.0 * 1024.0,
        "GB" => 1024.0 * 1024.0 * 1024.0,
        _ => return None,
    };
    Some(Size { bytes: number.parse::<u64>().ok()? as f64 * unit, unit })
}

/// A line that is cut before its bracket may have lost digits or its unit, and is not read.
fn category(text: &str) -> Option<CounterReading> {
    let (name, figures) = text.strip_prefix('-')?.strip_suffix(')')?.split_once("(reserved=")?;
    let name = match name.trim() {
        "Java Heap" => HEAP_COMMITTED.into(),
        name if (1..=MAX_NAME_BYTES).contains(&name.len()) => format!("{NATIVE_PREFIX}{name}"),
        _ => return None,
    };
    Some(CounterReading { name, value: committed(figures)?.bytes, provider: PROVIDER.into(), ..Default::default() })
}

impl LineReader for SummaryReader {
    fn overhear_date(&mut self, line: &Line) {
        let text = line.text_or_prefix();
        if let Some(when) = dates::iso(text).or_else(|| dates::ctime(text)) {
            self.date = Some((line.number, when));
        }
    }

    fn take(&mut self, line: &Line, sink: &mut Sink) -> Result<bool> {
        let text = line.text.trim_start();
        let is_near = |number: u64| line.number.abs_diff(number) <= REACH;
        if let Some(total) = text.strip_prefix("Total: reserved=").and_then(committed) {
            self.finish(sink)?;
            let above = self.date.take().filter(|(number, _)| is_near(*number)).map(|(_, when)| when);
            let when = dates::iso(line.prefix).or(above).unwrap_or_default();
            let (first_line, source) = (line.number, Fingerprint::of(text));
            self.summary = Some(Summary { when, first_line, last_line: first_line, total, readings: vec![], source });
            return Ok(true);
        }
        if text == "Native Memory Tracking:" || text.starts_with("(Omitting categories") {
            return Ok(true);
        }
        // A date in the JVM's own form may be that of a thread dump, whose reader takes it.
        // The lines of one log record share its number.
        if self.date.is_some_and(|(number, _)| number == line.number)
            && super::super::may_be_date(line.text_or_prefix())
        {
            return Ok(line.text_or_prefix().len() > "2026-01-05 00:05:00".len());
        }
        let Some(summary) = self.summary.as_mut().filter(|summary| is_near(summary.last_line)) else {
            return Ok(false);
        };
        if let Some(reading) = category(text) {
            if summary.readings.iter().any(|earlier| earlier.name == reading.name) {
                return Ok(false);
            }
            if summary.readings.len() == MAX_CATEGORIES {
                let cause = format!("a summary of native memory has over {MAX_CATEGORIES} categories");
                return Err(Fault::malformed(Place::Line(summary.first_line), cause));
            }
            summary.readings.push(reading);
        } else if !starts_with_any(text, &["(", ": (", "malloc: ", "malloc=", "mmap: "]) {
            return Ok(false);
        }
        summary.source.add(text);
        summary.last_line = line.number;
        Ok(true)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result {
        let Some(Summary { when, first_line, total, mut readings, source, .. }) = self.summary.take() else {
            return Ok(());
        };
        let listed: f64 = readings.iter().map(|reading| reading.value).sum();
        if readings.is_empty() || listed < total.bytes * (1.0 - DRIFT) - ROUNDED_CATEGORIES * total.unit {
            let cut = format_args!("the categories of native memory at line {first_line} fall short of their total");
            sink.warn_of_cut(cut, "read those that are there");
        }
        if readings.is_empty() {
            return Ok(());
        }
        // Two summaries with no date may be equal and yet of different moments, so only dated ones have event ids.
        let moment = (when != When::Absent).then(|| XxHash3_64::oneshot(format!("{when:?}{source:?}").as_bytes()));
        for reading in &mut readings {
            reading.source = sink.name().into();
            reading.event_id =
                moment.map_or(0, |moment| event_id(XxHash3_64::oneshot_with_seed(moment, reading.name.as_bytes())));
        }
        sink.emit(Profile { format: FORMAT.name.into(), counters: readings, ..Profile::default() }, when, source)
    }
}

#[cfg(test)]
mod tests {
    use tepui_schemas::Profile;

    use crate::testing::read;

    const SUMMARY: &str = "77:

Native Memory Tracking:

Total: reserved=900MB, committed=700MB
-                 Java Heap (reserved=512MB, committed=400MB)
                            (mmap: reserved=512MB, committed=400MB)

-               Arena Chunk (reserved=388MB +2MB, committed=300MB -1MB)
";

    fn mebibytes(profile: &Profile, name: &str) -> f64 {
        profile.counters.iter().find(|reading| reading.name == name).unwrap().value / f64::from(1 << 20)
    }

    /// Each JVM had 128 MiB of heap and a direct buffer of 20 MiB, and was asked at several scales and for a difference.
    #[test]
    fn every_release_and_scale_gives_the_planted_sizes() {
        for (release, direct) in [(8, "Internal"), (11, "Other"), (17, "Other"), (21, "Other"), (25, "Other")] {
            let path = format!("{}/fixtures/memory/native/jdk{release}.txt.gz", env!("CARGO_MANIFEST_DIR"));
            let (profiles, outcome) = read(std::fs::read(path).unwrap());
            assert_eq!((outcome.skipped_lines, &outcome.warnings[..]), (0, &[][..]), "{release}");
            assert_eq!(profiles.len(), if release == 8 { 3 } else { 4 });
            assert!(profiles.is_sorted_by(|one, next| one.time.seconds_until(next.time) >= 1.0), "{release}");
            for profile in &profiles {
                assert_eq!(mebibytes(profile, "heap_committed"), 128.0);
                assert!((20.0..24.0).contains(&mebibytes(profile, &format!("native:{direct}"))), "{release}");
            }
        }
    }

    #[test]
    fn a_date_above_a_summary_is_its_time_even_after_a_thread_dump() {
        let dump = "\"main\" #1 prio=5 tid=0x1 nid=0x2 runnable\n\tat A.b(A.java:1)\n\n";
        for date in ["2026-01-05 00:05:00", "2026-01-05T01:05:00+01:00", "Mon Jan  5 00:05:00 UTC 2026"] {
            for before in ["", dump] {
                let (profiles, outcome) = read(format!("{before}{date}\n{SUMMARY}"));
                let summary = profiles.iter().find(|profile| profile.format == "native-memory").unwrap();
                assert_eq!(summary.time.to_string(), "2026-01-05T00:05:00Z", "{date}");
                assert_eq!(mebibytes(summary, "native:Arena Chunk"), 300.0);
                assert!(!before.is_empty() || outcome.skipped_lines == 0, "{date}");
            }
        }
    }

    #[test]
    fn equal_summaries_with_no_date_are_all_kept_in_order() {
        let (profiles, _) = read(SUMMARY.repeat(2));
        assert!(profiles[0].id != profiles[1].id && profiles[0].time < profiles[1].time);
        assert!(profiles[0].counters.iter().all(|reading| reading.event_id == 0));
    }

    #[test]
    fn a_summary_that_is_cut_in_a_number_loses_that_category_and_says_so() {
        let (profiles, outcome) = read(&SUMMARY[..SUMMARY.find("0MB -1MB").unwrap()]);
        assert_eq!((profiles[0].counters.len(), outcome.skipped_lines), (1, 1));
        assert!(outcome.warnings[0].contains("at line 5 fall short"), "{outcome:?}");
    }
}
