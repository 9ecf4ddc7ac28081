//! Turns a cumulative profile into what happened since the one before.

use std::time::Duration;

use foldhash::HashMap;
use tepui_schemas::{Profile, ProfileId, Sample, SampleMerger, Series, SeriesKey, Stack, Temporality};
use twox_hash::XxHash3_128;

/// Estimates can wobble. A larger fall than this share means that the process restarted.
const RESTART_FALL: f64 = 0.01;

pub(crate) fn is_cumulative(series: &Series) -> bool {
    series.key.temporality == Temporality::Cumulative
}

/// A baseline that an earlier release saved may have `idle` set on stacks that now come without it.
fn counter(key: &SeriesKey) -> SeriesKey {
    SeriesKey { idle: false, ..key.clone() }
}

fn cumulative_samples(profile: &Profile) -> HashMap<(SeriesKey, &Stack), &Sample> {
    let all = profile.series.iter().filter(|series| is_cumulative(series));
    all.flat_map(|series| series.samples.iter().map(|sample| ((counter(&series.key), &sample.stack), sample))).collect()
}

fn is_plain(profile: &Profile) -> bool {
    profile.series.iter().flat_map(|series| &series.samples).all(|sample| sample.stack.is_plain())
}

/// The profile with [`Stack::plain`] stacks, which is how an earlier release saved its baseline.
fn plain(profile: &Profile) -> Profile {
    let mut merger = SampleMerger::default();
    for series in &profile.series {
        let handle = merger.series(series.key.clone(), series.offset_micros);
        series.samples.iter().for_each(|sample| merger.add(handle, &sample.stack.plain(), sample.value, sample.count));
    }
    let mut plain = Profile { series: Vec::new(), ..profile.clone() };
    merger.finish_into(&mut plain);
    plain
}

/// `current`, with each cumulative series replaced by its growth since `baseline`. After a restart all of it is growth.
///
/// The id and time come from the baseline, so a delta that is made again is recognised as a copy.
pub(crate) fn since(baseline: &Profile, current: &Profile) -> Profile {
    if is_plain(baseline) && !is_plain(current) {
        return since(baseline, &plain(current));
    }
    let (mut before, after) = (cumulative_samples(baseline), cumulative_samples(current));
    let fall = |(key, then): (_, &&Sample)| (then.value - after.get(key).map_or(0.0, |now| now.value)).max(0.0);
    if before.iter().map(fall).sum::<f64>() > RESTART_FALL * before.values().map(|then| then.value).sum::<f64>() {
        before.clear();
    }
    let elapsed = current.time.micros().saturating_sub(baseline.time.micros());
    let convert = |series: &Series| {
        let offset_micros = series.offset_micros.saturating_add(elapsed);
        if !is_cumulative(series) {
            return Series { offset_micros, ..series.clone() };
        }
        let growth = series.samples.iter().map(|now| match before.get(&(counter(&series.key), &now.stack)) {
            Some(then) => {
                let count = now.count.zip(then.count).map(|(now, then)| now.saturating_sub(then).max(0));
                Sample { stack: now.stack.clone(), value: now.value - then.value, count }
            }
            None => now.clone(),
        });
        let key = SeriesKey { temporality: Temporality::Delta, ..series.key.clone() };
        Series { key, offset_micros, samples: growth.filter(|sample| sample.value > 0.0).collect() }
    };
    Profile {
        id: ProfileId(XxHash3_128::oneshot(&baseline.id.0.to_le_bytes())),
        time: baseline.time,
        duration: u64::try_from(elapsed).ok().map(Duration::from_micros),
        series: current.series.iter().map(convert).filter(|series| !series.samples.is_empty()).collect(),
        ..current.clone()
    }
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{FrameParts, Timestamp};

    use super::*;

    fn reading(second: i64, values: &[(&str, f64)]) -> Profile {
        let samples = values.iter().map(|&(name, value)| Sample {
            stack: Stack::from_names([name]),
            value,
            count: Some(value as i64),
        });
        let key = SeriesKey { temporality: Temporality::Cumulative, ..SeriesKey::new("alloc", "bytes") };
        let series = vec![Series { key, offset_micros: 0, samples: samples.collect() }];
        Profile { id: ProfileId(second as u128), time: Timestamp::from_seconds(second), series, ..Profile::default() }
    }

    fn values(delta: &Profile) -> Vec<(&str, f64)> {
        let samples = delta.series.iter().flat_map(|series| &series.samples);
        samples.map(|sample| (sample.stack.frames()[0].name(), sample.value)).collect()
    }

    #[test]
    fn a_stack_that_is_newly_judged_idle_is_no_restart() {
        let mut current = reading(20, &[("a", 130.0)]);
        current.series[0].key.idle = true;
        assert_eq!(values(&since(&reading(10, &[("a", 100.0)]), &current)), [("a", 30.0)]);
    }

    #[test]
    fn a_stack_that_newly_has_start_lines_is_no_restart() {
        let mut current = reading(20, &[("a", 130.0)]);
        let frame = FrameParts { name: "a", start_line: 7, ..FrameParts::default() };
        current.series[0].samples[0].stack = Stack::new(vec![frame.into()]);
        assert_eq!(values(&since(&reading(10, &[("a", 100.0)]), &current)), [("a", 30.0)]);
    }

    #[test]
    fn growth_is_kept_and_a_restart_counts_whole() {
        let baseline = reading(10, &[("a", 100.0), ("b", 5.0)]);
        let grown = since(&baseline, &reading(20, &[("a", 130.0), ("b", 5.0), ("c", 2.0)]));
        assert_eq!(values(&grown), [("a", 30.0), ("c", 2.0)]);
        assert_eq!(
            (grown.series[0].key.temporality, grown.duration),
            (Temporality::Delta, Some(Duration::from_secs(10)))
        );

        let restarted = since(&baseline, &reading(30, &[("a", 7.0), ("b", 500.0)]));
        assert_eq!(values(&restarted), [("a", 7.0), ("b", 500.0)]);
        assert_eq!((restarted.id, restarted.time), (grown.id, grown.time), "overlapping deltas must not both count");
    }
}
