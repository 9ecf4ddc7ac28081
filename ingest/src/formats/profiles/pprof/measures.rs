//! Decides what a profile's columns of values mean. Each column ends up as the value or the count of one series.

use tepui_schemas::{SeriesKey, Temporality};

use super::wire::Document;

/// One series, and the columns that it is read from.
pub(super) struct Measure {
    pub(super) key: SeriesKey,
    pub(super) value: usize,
    pub(super) count: Option<usize>,
}

/// A `type`, the names that writers give its amount, and the names of the column that counts the same events.
const KNOWN: [(&str, &[&str], &[&str]); 5] = [
    ("cpu", &["cpu", "cpu-time"], &["samples", "sample", "cpu-samples"]),
    ("wall", &["wall", "wall-time", "time"], &["samples", "sample"]),
    ("alloc", &["alloc_space", "alloc-space", "alloc-size"], &["alloc_objects", "alloc-samples"]),
    ("inuse", &["inuse_space", "space", "heap-space"], &["inuse_objects", "objects"]),
    ("block", &["delay"], &["contentions"]),
];

/// The default sample type comes first. `leaves_unlock` tells Go's mutex profile from its block profile, which
/// have the same columns.
pub(super) fn of(document: &Document, leaves_unlock: bool) -> Vec<Measure> {
    let columns: Vec<_> = document
        .sample_types
        .iter()
        .map(|column| (document.string(column.name), document.string(column.unit)))
        .collect();
    let mut is_taken = vec![false; columns.len()];
    let mut take = |names: &[&str], is_count: bool| {
        let is_wanted =
            |&index: &usize| names.contains(&&*columns[index].0) && (columns[index].1 == "count") == is_count;
        let index = (0..columns.len()).filter(is_wanted).find(|&index| !is_taken[index])?;
        is_taken[index] = true;
        Some(index)
    };
    let mut measures = Vec::new();
    let period_type = (document.string(document.period_type.name), document.string(document.period_type.unit));
    // Beside both CPU and wall time, the samples are those of the clock that was sampled.
    let mut known = KNOWN;
    known.sort_by_key(|(sample_type, ..)| *sample_type != period_type.0);
    for (sample_type, amounts, counts) in known {
        if let Some(value) = take(amounts, false) {
            let sample_type = if sample_type == "block" && leaves_unlock { "mutex" } else { sample_type };
            measures.push(Measure {
                key: SeriesKey::new(sample_type, &columns[value].1),
                value,
                count: take(counts, true),
            });
        }
    }
    for value in (0..columns.len()).filter(|&index| !is_taken[index]) {
        let (name, unit) = (&*columns[value].0, &*columns[value].1);
        let mut key = match name {
            "samples" | "sample" if unit == "count" => sample_count((&period_type.0, &period_type.1), document.period),
            "" => SeriesKey::new("unknown", unit),
            _ => SeriesKey::new(name, unit),
        };
        if key.unit.is_empty() {
            key.unit = "count".into();
        }
        if measures.iter().any(|other| (&other.key.sample_type, &other.key.unit) == (&key.sample_type, &key.unit)) {
            key.sample_type = format!("{}-{value}", key.sample_type);
        }
        let count = (key.unit == "samples").then_some(value);
        measures.push(Measure { key, value, count });
    }
    for measure in &mut measures {
        measure.key.temporality = temporality(&columns[measure.value].0, document.duration_nanos > 0);
    }
    let default = match document.default_sample_type {
        0 => columns.len().checked_sub(1),
        name => document.sample_types.iter().position(|column| column.name == name),
    };
    measures.sort_by_key(|measure| default != Some(measure.value) && default != measure.count);
    measures
}

/// The key of a column that comes with no others, as in OpenTelemetry. Types are a name and a unit.
pub(crate) fn lone_column(
    (name, unit): (&str, &str),
    period_type: (&str, &str),
    period: i64,
    has_duration: bool,
) -> SeriesKey {
    let known = KNOWN.iter().find(|(_, amounts, _)| amounts.contains(&name) && unit != "count");
    let key = match (name, unit) {
        ("samples" | "sample", "count") => sample_count(period_type, period),
        (_, "") => SeriesKey::new(name, "count"),
        _ => SeriesKey::new(known.map_or(name, |known| known.0), unit),
    };
    SeriesKey { temporality: temporality(name, has_duration), ..key }
}

/// A bare count of samples is of whatever the period is of.
fn sample_count((name, unit): (&str, &str), period: i64) -> SeriesKey {
    let scale = match unit {
        "nanoseconds" => 1,
        "microseconds" => 1_000,
        "milliseconds" => 1_000_000,
        _ => 0,
    };
    let period_nanos = u64::try_from(period).ok().and_then(|period| period.checked_mul(scale));
    let sample_type = if name.starts_with("wall") { "wall" } else { "cpu" };
    SeriesKey { period_nanos: period_nanos.filter(|&period| period > 0), ..SeriesKey::new(sample_type, "samples") }
}

/// Go counts these from the start of the process, and states a duration only when asked for a difference.
fn temporality(column: &str, has_duration: bool) -> Temporality {
    match column {
        "inuse_space" | "inuse_objects" | "space" | "objects" | "heap-space" => Temporality::Gauge,
        "goroutine" | "goroutines" | "goroutineleak" => Temporality::Gauge,
        "alloc_space" | "alloc_objects" | "delay" | "contentions" | "threadcreate" if !has_duration => {
            Temporality::Cumulative
        }
        _ => Temporality::Delta,
    }
}
