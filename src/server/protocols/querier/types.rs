//! Pyroscope's profile types as views of our series, under the ids that dashboards already hold.

use tepui_schemas::SeriesKey;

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
    let is_count = ["samples", "count"].contains(&unit);
    let known = KNOWN.into_iter().find(|(known, ..)| *known == name.trim_end_matches("_objects"));
    let scale = |id: &str| match (id.contains(":bytes:"), unit) {
        (true, "bytes") | (false, "nanoseconds") => Some(1),
        (false, "microseconds") => Some(1_000),
        (false, "milliseconds") => Some(1_000_000),
        (false, "samples") => key.period_nanos,
        _ => None,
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

/// Pyroscope has a second name for goroutines, which goes by how they were sent.
pub(super) fn usual_id(id: &str) -> &str {
    if id == "goroutines:goroutine:count:goroutine:count" { GOROUTINES } else { id }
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
    fn any_other_type_has_an_id_of_five_parts() {
        assert_eq!(
            views(&SeriesKey::new("sched:switch", "samples"))[0].0,
            "sched_switch:sched_switch:count:sched_switch:count"
        );
        assert_eq!(views(&SeriesKey::new("cpu", "cycles"))[0].0, "cpu:cpu:cycles:cpu:cycles");
    }
}
