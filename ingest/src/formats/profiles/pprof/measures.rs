//! Decides what a profile's columns of values mean. Each column ends up as the value or the count of one series.

use tepui_schemas::{SeriesKey, Temporality, ThreadState, Unit};

use super::wire::Document;

/// One series, and the columns that it is read from.
pub(super) struct Measure {
    pub(super) key: SeriesKey,
    pub(super) value: usize,
    pub(super) count: Option<usize>,
}

/// A name and a unit.
type Column<'a> = (&'a str, &'a str);

const OUTSIDE_TLAB: &str = "alloc_outside_tlab_bytes";

/// A `type`, the names that writers give its amount, and the names of the column that counts the same events.
/// Datadog's profilers write these with hyphens, and Pyroscope's copies of them with underscores.
const KNOWN: [(&str, &[&str], &[&str]); 10] = [
    ("cpu", &["cpu", "cpu_time"], &["samples", "sample", "cpu_samples"]),
    ("wall", &["wall", "wall_time", "time"], &["samples", "sample"]),
    ("alloc", &["alloc_space", "alloc_size"], &["alloc_objects", "alloc_samples"]),
    ("alloc", &["alloc_in_new_tlab_bytes"], &["alloc_in_new_tlab_objects"]),
    ("alloc", &[OUTSIDE_TLAB], &["alloc_outside_tlab_objects"]),
    ("alloc", &["alloc_sample_bytes"], &["alloc_sample_objects"]),
    ("malloc", &["malloc_bytes"], &["malloc_objects"]),
    ("inuse", &["inuse_space", "space", "heap_space"], &["inuse_objects", "objects"]),
    ("lock", &["lock_time"], &["lock_count"]),
    ("block", &["delay"], &["contentions"]),
];

/// async-profiler names a column after its engine, and its converter after the event. The unit says whether it holds
/// amounts or samples.
const EVENTS: [(&str, &[&str]); 6] = [
    ("cpu", &["cpu", "itimer", "ctimer", "perf_events"]),
    ("wall", &["wall", "j9_wall"]),
    ("alloc", &["alloc_tracer", "object_sampler", "j9_object_sampler", "allocations"]),
    ("malloc", &["malloc_tracer", "malloc"]),
    ("lock", &["lock_tracer", "locks"]),
    ("native-lock", &["native_lock_tracer"]),
];

fn is_among(name: &str, names: &[&str]) -> bool {
    names.contains(&name.replace('-', "_").as_str())
}

fn full_unit(unit: &str) -> &str {
    match unit {
        "" => "count",
        "ns" => "nanoseconds",
        "us" => "microseconds",
        "ms" => "milliseconds",
        "By" => "bytes",
        _ => unit,
    }
}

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
            |&index: &usize| is_among(&columns[index].0, names) && (columns[index].1 == "count") == is_count;
        let index = (0..columns.len()).filter(is_wanted).find(|&index| !is_taken[index])?;
        is_taken[index] = true;
        Some(index)
    };
    let period_type = (document.string(document.period_type.name), document.string(document.period_type.unit));
    // Beside both CPU and wall time, the samples are those of the clock that was sampled.
    let mut known = KNOWN;
    known.sort_by_key(|(sample_type, ..)| *sample_type != period_type.0);
    let mut pairs = Vec::new();
    for (_, amounts, counts) in known {
        if let Some(value) = take(amounts, false) {
            pairs.push((value, take(counts, true)));
        }
    }
    pairs.extend((0..columns.len()).filter(|&index| !is_taken[index]).map(|index| (index, None)));

    let mut measures: Vec<Measure> = Vec::new();
    for (value, count) in pairs {
        let column = (&*columns[value].0, &*columns[value].1);
        let mut key = key_of(column, (&period_type.0, &period_type.1), document.period, document.duration_nanos > 0);
        if key.sample_type == "block" && leaves_unlock {
            key.sample_type = "mutex".into();
        }
        let is_same = |other: &SeriesKey| {
            (&other.sample_type, &other.unit, &other.labels) == (&key.sample_type, &key.unit, &key.labels)
        };
        if measures.iter().any(|other| is_same(&other.key)) {
            key.sample_type = format!("{}-{value}", key.sample_type);
        }
        let count = count.or((key.unit == "samples").then_some(value));
        measures.push(Measure { key, value, count });
    }
    let default = match document.default_sample_type {
        0 => columns.len().checked_sub(1),
        name => document.sample_types.iter().position(|column| column.name == name),
    };
    measures.sort_by_key(|measure| default != Some(measure.value) && default != measure.count);
    measures
}

/// What one column's values are. OpenTelemetry's columns come alone, and have the same names.
pub(crate) fn key_of((name, unit): Column, period_type: Column, period: i64, has_duration: bool) -> SeriesKey {
    let (unit, period_unit) = (full_unit(unit), full_unit(period_type.1));
    let amount = KNOWN.iter().find(|(_, amounts, _)| is_among(name, amounts)).map(|known| known.0);
    // `perf_events` also counts cache misses and the like, in the unit `total`.
    let event = EVENTS.iter().find(|(_, names)| names.contains(&name) && period_unit != "total").map(|event| event.0);
    let period_nanos = nanos(period, period_unit);
    let mut key = match (event, name, unit) {
        // A bare count of samples is of whatever the period is of.
        (_, "samples" | "sample", "count") => {
            let sample_type = if period_type.0.starts_with("wall") { "wall" } else { "cpu" };
            SeriesKey { period_nanos, ..SeriesKey::new(sample_type, "samples") }
        }
        (Some(clock @ ("cpu" | "wall")), _, "count") => SeriesKey { period_nanos, ..SeriesKey::new(clock, "samples") },
        (Some(event), _, "count") => SeriesKey::new(event, "samples"),
        (_, "", _) => SeriesKey::new("unknown", unit),
        (_, "live", "count") => SeriesKey::new("inuse_objects", unit),
        (_, _, "count") => SeriesKey::new(name, unit),
        _ => SeriesKey::new(event.or(amount).unwrap_or(name), unit),
    };
    // Alloy gives Java's waits the columns of Go's, and only the period differs. All have the waiter's stack, and
    // async-profiler records a park only when it is for a lock.
    match (name, period_type.0) {
        ("delay", "mutex") => (key.sample_type, key.state) = ("lock".into(), ThreadState::Blocked),
        ("delay", "block") => (key.sample_type, key.state) = ("lock".into(), ThreadState::Waiting),
        (OUTSIDE_TLAB, _) => key.labels.set("tlab", "outside"),
        _ => {}
    }
    key.temporality = temporality(name, has_duration || key.sample_type == "lock");
    key
}

fn nanos(period: i64, unit: &str) -> Option<u64> {
    let scale = Unit::parse(unit)?.nanos()?;
    u64::try_from(period).ok()?.checked_mul(scale).filter(|&nanos| nanos > 0)
}

/// Go counts these from the start of the process, and states a duration only when asked for a difference.
fn temporality(column: &str, is_difference: bool) -> Temporality {
    const GAUGES: [&str; 9] = [
        "inuse_space",
        "inuse_objects",
        "space",
        "objects",
        "heap_space",
        "live",
        "goroutine",
        "goroutines",
        "goroutineleak",
    ];
    match column {
        _ if is_among(column, &GAUGES) => Temporality::Gauge,
        "alloc_space" | "alloc_objects" | "delay" | "contentions" | "threadcreate" if !is_difference => {
            Temporality::Cumulative
        }
        _ => Temporality::Delta,
    }
}
