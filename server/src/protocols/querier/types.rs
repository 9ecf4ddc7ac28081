//! Pyroscope's profile types as views of our series, under the ids that dashboards already hold.

use tepui_schemas::{SeriesKey, Unit};

/// What a series gives to a profile type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Amount {
    /// Its values, times this.
    Value(u64),
    Count,
}

/// Our `type`, the id of its amount, and the id of its count.
const KNOWN: [(&str, &str, &str); 6] = [
    ("cpu", "process_cpu:cpu:nanoseconds:cpu:nanoseconds", "process_cpu:samples:count:cpu:nanoseconds"),
    ("wall", "wall:wall:nanoseconds:wall:nanoseconds", "wall:samples:count:wall:nanoseconds"),
    ("alloc", "memory:alloc_space:bytes:space:bytes", "memory:alloc_objects:count:space:bytes"),
    ("inuse", "memory:inuse_space:bytes:space:bytes", "memory:inuse_objects:count:space:bytes"),
    ("mutex", "mutex:delay:nanoseconds:contentions:count", "mutex:contentions:count:contentions:count"),
    ("block", "block:delay:nanoseconds:contentions:count", "block:contentions:count:contentions:count"),
];
const GOROUTINES: &str = "goroutine:goroutine:count:goroutine:count";

/// The ids of the profile types that a series is part of. Samples taken at a known period are also a time.
pub(super) fn views(key: &SeriesKey) -> Vec<(String, Amount)> {
    let (name, unit) = (key.sample_type.as_str(), key.unit.as_str());
    let parsed = Unit::parse(unit);
    let is_count = parsed.is_some_and(Unit::is_count);
    let known = KNOWN.into_iter().find(|(known, ..)| *known == name.trim_end_matches("_objects"));
    let scale = |id: &str| match (id.contains(":bytes:"), parsed?) {
        (true, unit) => (unit == Unit::Bytes).then_some(1),
        (false, Unit::Samples) => key.period_nanos,
        (false, unit) => unit.nanos(),
    };
    match known.map(|(_, amount, count)| (scale(amount).map(|scale| (amount.into(), Amount::Value(scale))), count)) {
        Some((amount, count)) if is_count => amount.into_iter().chain([(count.into(), Amount::Value(1))]).collect(),
        Some((Some(amount), count)) => vec![amount, (count.into(), Amount::Count)],
        _ if name == "goroutine" && is_count => vec![(GOROUTINES.into(), Amount::Value(1))],
        _ => {
            let [name, unit] = [name, if is_count { "count" } else { unit }].map(|word| word.replace(':', "_"));
            vec![(format!("{name}:{name}:{unit}:{name}:{unit}"), Amount::Value(1))]
        }
    }
}

/// Pyroscope keeps each agent's own name for a column. Our `type`, those names for its amount, and for its count.
const COLUMNS: [(&str, &[&str], &[&str]); 5] = [
    ("cpu", &["cpu"], &["cpu_samples"]),
    (
        "alloc",
        &["alloc_space", "alloc_size", "alloc_in_new_tlab_bytes", "alloc_outside_tlab_bytes", "alloc_sample_bytes"],
        &[
            "alloc_objects",
            "alloc_samples",
            "alloc_in_new_tlab_objects",
            "alloc_outside_tlab_objects",
            "alloc_sample_objects",
        ],
    ),
    ("inuse", &["inuse_space"], &["inuse_objects", "live"]),
    ("malloc", &["malloc_bytes"], &["malloc_objects"]),
    ("lock", &["lock_time"], &["lock_count"]),
];

/// What a series gives to a profile type. The id may be one that [`views`] lists, or Pyroscope's for another agent.
pub(super) fn amount(id: &str, key: &SeriesKey) -> Option<Amount> {
    let listed = views(key);
    if let Some((_, amount)) = listed.iter().find(|(listed, _)| listed == id) {
        return Some(*amount);
    }
    let [name, column, unit, period_type, _] = id.split(':').collect::<Vec<_>>()[..] else { return None };
    let ours = key.sample_type.as_str();
    let is_named = |(sample_type, amounts, counts): &(&str, &[&str], &[&str])| {
        *sample_type == ours.trim_end_matches("_objects") && (amounts.contains(&column) || counts.contains(&column))
    };
    let is_same = match (name, column) {
        // Java's monitors and parks.
        ("mutex" | "block", "delay" | "contentions") => {
            ours == name || ours == "lock" || (ours, period_type) == ("park", "block")
        }
        ("process_cpu", "samples") => ours == "cpu",
        _ => ours == column || COLUMNS.iter().any(is_named),
    };
    match listed.iter().find(|(listed, _)| listed.split(':').nth(2) == Some(unit)) {
        _ if !is_same => None,
        Some((_, amount)) => Some(*amount),
        None => (unit == "count" && ["bytes", "nanoseconds"].contains(&key.unit.as_str())).then_some(Amount::Count),
    }
}

/// A selector for the part of one of our types that an id means, where Pyroscope splits what we join.
pub(super) fn condition(id: &str, sample_type: &str) -> &'static str {
    match sample_type {
        "lock" if id.starts_with("mutex:") => "state!=waiting",
        "lock" if id.starts_with("block:") => "state=waiting",
        "alloc" | "alloc_objects" if id.contains(":alloc_in_new_tlab_") => "tlab!=outside",
        "alloc" | "alloc_objects" if id.contains(":alloc_outside_tlab_") => "tlab=outside",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_a_time_only_when_their_period_is_known() {
        let (_, time, count) = KNOWN[0];
        let samples = SeriesKey::new("cpu", "samples");
        assert_eq!(views(&samples), [(count.into(), Amount::Value(1))]);
        let timed = SeriesKey { period_nanos: Some(7), ..samples };
        assert_eq!(views(&timed), [(time.into(), Amount::Value(7)), (count.into(), Amount::Value(1))]);
        let micros = SeriesKey::new("cpu", "microseconds");
        assert_eq!(views(&micros), [(time.into(), Amount::Value(1_000)), (count.into(), Amount::Count)]);
    }

    #[test]
    fn pyroscopes_ids_for_other_agents_find_our_types() {
        for (id, sample_type, unit, expected) in [
            ("goroutines:goroutine:count:goroutine:count", "goroutine", "count", Some(Amount::Value(1))),
            ("process_cpu:alloc_size:bytes::nanoseconds", "alloc", "bytes", Some(Amount::Value(1))),
            ("lock:lock_count:count:cpu:nanoseconds", "lock", "nanoseconds", Some(Amount::Count)),
            ("block:delay:nanoseconds:block:count", "park", "nanoseconds", Some(Amount::Value(1))),
            ("block:delay:nanoseconds:contentions:count", "park", "nanoseconds", None),
            ("process_cpu:alloc_size:bytes:cpu:nanoseconds", "cpu", "nanoseconds", None),
            ("memory:alloc_space:bytes:space:bytes", "alloc_objects", "count", None),
        ] {
            assert_eq!(amount(id, &SeriesKey::new(sample_type, unit)), expected, "{id}");
        }
    }

    #[test]
    fn any_other_type_has_an_id_of_five_parts() {
        assert_eq!(
            views(&SeriesKey::new("sched:switch", "samples"))[0].0,
            "sched_switch:sched_switch:count:sched_switch:count"
        );
        assert_eq!(views(&SeriesKey::new("cpu", "cycles"))[0].0, "cpu:cpu:cycles:cpu:cycles");
    }
}
