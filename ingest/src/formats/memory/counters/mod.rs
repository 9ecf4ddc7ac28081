//! What `dotnet-counters collect` writes, as CSV or as JSON, even while it is still writing.
//!
//! ```text
//! Timestamp,Provider,Counter Name,Counter Type,Mean/Increment
//! 08/14/2025 16:28:29,System.Runtime,dotnet.gc.last_collection.heap.size (By)[gc.heap.generation=gen2],Metric,20334616
//!
//! { "TargetProcess": "shop", "StartTime": "…", "Events": [{ "timestamp": "…", "provider": "…", "name": "…", "value": 1 },
//! ```

mod clock;
mod table;

use chrono::Utc;
use foldhash::HashMap;
use serde::Deserialize;
use tepui_schemas::{CounterReading, Profile};
use twox_hash::XxHash3_64;

use self::clock::{Order, Stamp};
use self::table::Layout;
use super::{ROWS_PER_PROFILE, event_id};
use crate::error::{Fault, Place, Result};
use crate::formats::{Detection, Format};
use crate::identity::Fingerprint;
use crate::input::Text;
use crate::sink::Sink;

const NAME: &str = "dotnet-counters";

pub(super) const CSV: Format = Format { name: NAME, detection: Detection::Text { recognises: is_csv, read: read_csv } };
pub(super) const JSON: Format =
    Format { name: NAME, detection: Detection::Text { recognises: is_json, read: read_json } };

/// The memory that rows may take while they wait for a date that tells day from month.
const MAX_PENDING_BYTES: usize = 64 << 20;
const MAX_COUNTERS_REMEMBERED: usize = 1 << 16;

fn is_csv(head: &str) -> bool {
    head.lines().take(20).any(|line| Layout::of_header(line).is_some())
}

fn read_csv(text: &mut Text, sink: &mut Sink) -> Result {
    let mut readings = Readings::default();
    let mut current = None;
    while let Some(line) = text.next_line(sink)? {
        if let Some(found) = Layout::of_header(line.text) {
            current = Some(found);
            continue;
        }
        // The timestamp that starts some locales' rows can look like a logger's prefix.
        let added = match current.as_ref().and_then(|layout| layout.row(&[line.prefix, line.text].concat())) {
            Some(row) => readings.add(row, sink)?,
            None => current.as_ref().map_or(line.text.is_empty(), |layout| layout.is_empty_row(line.text)),
        };
        if !added {
            sink.skip(line.place());
        }
    }
    readings.finish(sink)
}

#[derive(Deserialize)]
struct Row {
    timestamp: String,
    provider: String,
    name: String,
    #[serde(default)]
    tags: Option<String>,
    value: f64,
}

fn is_json(head: &str) -> bool {
    head.contains("\"TargetProcess\"") && head.contains("\"Events\"")
}

/// Reads one event at a time, because the list has no end until the tool stops, and `NaN` is written bare.
fn read_json(text: &mut Text, sink: &mut Sink) -> Result {
    let all = text.read_all(sink)?;
    let mut readings = Readings::default();
    let mut at = all.find("\"Events\"").unwrap_or(0);
    while let Some(start) = all[at..].find('{').map(|found| at + found) {
        let mut events = serde_json::Deserializer::from_str(&all[start..]).into_iter::<Row>();
        let added = match events.next() {
            Some(Ok(row)) => {
                at = start + events.byte_offset();
                readings.add(row, sink)?
            }
            _ => {
                at = all[start..].find("},").map_or(all.len(), |end| start + end);
                false
            }
        };
        if !added {
            sink.skip(Place::Byte(start as u64));
        }
    }
    readings.finish(sink)
}

#[derive(Default)]
struct Readings {
    pending: Vec<(Stamp, CounterReading)>,
    pending_bytes: usize,
    order: Option<Order>,
    last_stamp: Option<(String, Stamp)>,
    /// For each counter, a hash of its last row and how often that came. Stamps are in whole seconds.
    repeats: HashMap<u64, (u64, u64)>,
    rows: u64,
}

impl Readings {
    /// Returns whether the row could be used.
    fn add(&mut self, row: Row, sink: &mut Sink) -> Result<bool> {
        let Some(stamp) = self.stamp(&row.timestamp).filter(|_| row.value.is_finite()) else { return Ok(false) };
        let name = match row.tags.filter(|tags| !tags.is_empty()) {
            Some(tags) => format!("{}[{}]", row.name, tags.replace(',', ";")),
            None => row.name,
        };
        let counter = XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(row.provider.as_bytes()), name.as_bytes());
        let moment = XxHash3_64::oneshot_with_seed(counter, row.timestamp.as_bytes());
        if self.repeats.len() >= MAX_COUNTERS_REMEMBERED {
            self.repeats.clear();
        }
        let (last, repeat) = self.repeats.entry(counter).or_default();
        (*last, *repeat) = (moment, if *last == moment { *repeat + 1 } else { 0 });
        let id =
            XxHash3_64::oneshot_with_seed(moment, [*repeat, row.value.to_bits()].map(u64::to_le_bytes).as_flattened());

        self.rows += 1;
        self.pending_bytes += name.len() + row.provider.len() + size_of::<(Stamp, CounterReading)>();
        let reading = CounterReading {
            name,
            value: row.value,
            provider: row.provider,
            event_id: event_id(id),
            ..Default::default()
        };
        self.pending.push((stamp, reading));
        let is_settled = self.order.is_some() || !matches!(self.pending[0].0, Stamp::Either { .. });
        if (is_settled && self.pending.len().is_multiple_of(ROWS_PER_PROFILE)) || self.pending_bytes > MAX_PENDING_BYTES
        {
            self.flush(sink)?;
        }
        Ok(true)
    }

    fn stamp(&mut self, text: &str) -> Option<Stamp> {
        if let Some((_, stamp)) = self.last_stamp.as_ref().filter(|(last, _)| last == text) {
            return Some(*stamp);
        }
        let (stamp, order) = Stamp::parse(text)?;
        self.order = self.order.or(order);
        self.last_stamp = Some((text.into(), stamp));
        Some(stamp)
    }

    fn flush(&mut self, sink: &mut Sink) -> Result {
        let pending = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        let (Some(&(first, _)), Some(&(last, _))) = (pending.first(), pending.last()) else { return Ok(()) };
        let is_ambiguous = pending.iter().any(|(stamp, _)| matches!(stamp, Stamp::Either { .. }));
        if self.order.is_none() && is_ambiguous {
            self.order = clock::plausible_order(first, last, Utc::now().naive_utc()).or_else(|| {
                let date = first.time(Order::MonthFirst).date();
                sink.warn(format_args!("the day and month could be either way round; took {date}, or give --time"));
                Some(Order::MonthFirst)
            });
        }
        let order = self.order.unwrap_or(Order::MonthFirst);
        let mut rows = pending.into_iter().peekable();
        while let Some(&(start, _)) = rows.peek() {
            let (mut profile, mut source) =
                (Profile { format: NAME.into(), ..Profile::default() }, Fingerprint::default());
            for (stamp, reading) in rows.by_ref().take(ROWS_PER_PROFILE) {
                let since = stamp.time(order) - start.time(order);
                profile.duration = profile.duration.max(since.to_std().ok());
                source.add(reading.event_id.to_le_bytes());
                let offset_micros = since.num_microseconds().unwrap_or(i64::MAX);
                profile.counters.push(CounterReading { offset_micros, source: sink.name().into(), ..reading });
            }
            sink.emit(profile, start.when(order), source)?;
        }
        Ok(())
    }

    fn finish(mut self, sink: &mut Sink) -> Result {
        if self.rows == 0 {
            let cause = "no reading has a timestamp and a value that can be read";
            return Err(Fault::malformed(Place::Line(2), cause));
        }
        self.flush(sink)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::testing::read;

    const HEADER: &str = "Timestamp,Provider,Counter Name,Counter Type,Mean/Increment\n";

    fn rows(text: &str) -> Vec<String> {
        let of = |profile: &Profile| -> Vec<_> {
            let row =
                |r: &CounterReading| format!("{} {} {}", profile.time.plus_micros(r.offset_micros), r.name, r.value);
            profile.counters.iter().map(row).collect()
        };
        read(text).0.iter().flat_map(of).collect()
    }

    #[test]
    fn a_decimal_comma_and_a_comma_in_a_name_are_told_apart() {
        let text = format!("{HEADER}14.08.2025 16:28:29,Shop,Orders, open (%),Metric,12,5\n");
        assert_eq!(rows(&text), ["2025-08-14T16:28:29Z Orders, open (%) 12.5"]);
    }

    #[test]
    fn a_file_saved_by_a_spreadsheet_reads_the_same() {
        let text = HEADER.replace(',', ";") + "\"14.08.2025 16:28:29\";Shop;\"size[a=1;b=2]\";Metric;1,5E+3\n;;;;\n";
        assert_eq!(rows(&text), ["2025-08-14T16:28:29Z size[a=1;b=2] 1500"]);
        assert_eq!(read(&text).1.skipped_lines, 0);
    }

    #[test]
    fn a_later_date_settles_the_order_of_an_earlier_one() {
        let text = format!("{HEADER}12/08/2025 23:59:59,P,n,Rate,1\n13/08/2025 00:00:00,P,n,Rate,2\n");
        assert_eq!(rows(&text), ["2025-08-12T23:59:59Z n 1", "2025-08-13T00:00:00Z n 2"]);
    }

    #[test]
    fn equal_readings_in_one_second_are_distinct_and_keep_their_ids_as_the_file_grows() {
        let ids = |rows: usize| -> Vec<i64> {
            let (profiles, _) = read(HEADER.to_owned() + &"08/14/2025 16:28:29,P,n,Rate,0\n".repeat(rows));
            profiles.iter().flat_map(|profile| &profile.counters).map(|reading| reading.event_id).collect()
        };
        assert_eq!(ids(3).into_iter().collect::<HashSet<_>>().len(), 3);
        assert_eq!(ids(2), ids(3)[..2]);
    }

    #[test]
    fn json_is_read_past_a_nan_and_without_its_end() {
        let event = |value| {
            format!(
                r#"{{ "timestamp": "2025-08-14 16:28:29Z", "provider": "P", "name": "c ({{c}} / 1 sec)",
                    "tags": "a=1,b=2", "counterType": "Rate", "value": {value} }},"#
            )
        };
        let text = format!(r#"{{ "TargetProcess": "shop", "Events": [{}{}{}"#, event("1"), event("NaN"), event("2.5"));
        let name = "2025-08-14T16:28:29Z c ({c} / 1 sec)[a=1;b=2]";
        assert_eq!(rows(&text), [format!("{name} 1"), format!("{name} 2.5")]);
        assert_eq!(read(&text).1.skipped_lines, 1);
    }
}
