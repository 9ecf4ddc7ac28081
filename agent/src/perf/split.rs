//! Makes a profile for each process out of a recording of many. Those that matter little share profiles, so that a build
//! or a shell script does not make thousands.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tepui_schemas::{Labels, OTHER, Profile, ProfileId, SampleMerger, SeriesKey};
use twox_hash::XxHash3_128;

use super::sightings::Known;

/// The sample labels that a recording's reader gives.
const NAME: &str = "process";
const PID: &str = "pid";

/// Of the processes that still run and of those that have ended, this many of the busiest get an `instance`.
const RUNNING_INSTANCES: usize = 64;
const ENDED_INSTANCES: usize = 32;
/// The busiest this many services are named. Any other is [`OTHER`].
const SERVICES: usize = 64;

fn process_of(key: &SeriesKey) -> (&str, &str) {
    (key.labels.get(PID), key.labels.get(NAME))
}

/// The kernel has threads such as `kworker/3:1` and `ksoftirqd/0` for each core.
fn service_named(process: &str) -> &str {
    process.split('/').next().filter(|name| !name.is_empty()).unwrap_or(process)
}

/// `given` are the labels that win over a process's own. `look_up` takes a process's id and name.
pub(super) fn by_process(
    mut whole: Profile,
    given: &Labels,
    mut look_up: impl FnMut(i32, &str) -> Known,
) -> Vec<Profile> {
    if whole.series.iter().all(|series| process_of(&series.key) == ("", "")) {
        return vec![whole];
    }
    let all_series = std::mem::take(&mut whole.series);
    let mut observations: BTreeMap<(&str, &str), i64> = BTreeMap::new();
    for series in &all_series {
        let counts = series.samples.iter().map(|sample| sample.count.unwrap_or(1));
        let sum = observations.entry(process_of(&series.key)).or_default();
        *sum = counts.fold(*sum, i64::saturating_add);
    }
    let mut busiest = Vec::from_iter(observations);
    busiest.sort_by_key(|&(_, count)| Reverse(count));

    let (mut running_left, mut ended_left, mut services) = (RUNNING_INSTANCES, ENDED_INSTANCES, BTreeSet::new());
    let mut labels_of: BTreeMap<(&str, &str), Labels> = BTreeMap::new();
    for ((pid, name), _) in busiest {
        let number = pid.parse().ok();
        let Known { labels: mut own, is_running } = number.map(|pid| look_up(pid, name)).unwrap_or_default();
        if own.service().is_empty() {
            own.set("service", service_named(name));
        }
        if services.len() < SERVICES {
            services.insert(own.service().to_owned());
        }
        if given.service().is_empty() && (!services.contains(own.service()) || own.validate().is_err()) {
            own = Labels::from_iter([("service", OTHER)]);
        }
        let left = if is_running { &mut running_left } else { &mut ended_left };
        if number.is_some() && *left > 0 && own.service() != OTHER {
            *left -= 1;
            own.set("instance", pid);
        }
        let mut labels = whole.labels.clone();
        labels.extend(own.iter().filter(|(name, _)| given.get(name).is_empty()));
        labels_of.insert((pid, name), labels);
    }

    let mut parts: BTreeMap<&Labels, SampleMerger> = BTreeMap::new();
    for series in &all_series {
        let merger = parts.entry(&labels_of[&process_of(&series.key)]).or_default();
        // Rollups add up over `instance`, and could not if the samples kept their process's id.
        let mut key = series.key.clone();
        key.labels.set(PID, "");
        let handle = merger.series(key, series.offset_micros);
        series.samples.iter().for_each(|sample| merger.add(handle, &sample.stack, sample.value, sample.count));
    }
    let mut profiles = Vec::new();
    for (labels, merger) in parts {
        let identity = Labels::COLUMNS.map(|name| labels.get(name)).join("\0");
        let id = ProfileId(XxHash3_128::oneshot(format!("{} {identity}", whole.id).as_bytes()));
        let mut part = Profile { id, labels: labels.clone(), ..whole.clone() };
        merger.finish_into(&mut part);
        profiles.push(part);
        (whole.skipped_lines, whole.folded_series) = (0, 0);
    }
    profiles
}

#[cfg(test)]
mod tests {
    use tepui_schemas::{Sample, Series, Stack};

    use super::*;

    /// Each process has as many samples as its id. 9000 runs, and calls itself `shop`.
    fn split(processes: impl IntoIterator<Item = (i32, String)>, given: &[(&str, &str)]) -> Vec<(String, f64)> {
        let series = processes.into_iter().map(|(pid, name)| {
            let labels = Labels::from_iter([(PID, pid.to_string()), (NAME, name)]);
            let sample = Sample { stack: Stack::from_names(["f"]), value: pid.into(), count: Some(pid.into()) };
            Series { key: SeriesKey { labels, ..SeriesKey::default() }, offset_micros: 0, samples: vec![sample] }
        });
        let given = Labels::from_iter(given.iter().copied());
        let labels = [("service", "default")].into_iter().chain(given.iter()).collect();
        let shop = Known { labels: Labels::from_iter([("service", "shop"), ("release", "2")]), is_running: true };
        let look_up = |pid, _: &str| if pid == 9000 { shop.clone() } else { Known::default() };
        let parts = by_process(Profile { labels, series: series.collect(), ..Profile::default() }, &given, look_up);
        assert_eq!(BTreeSet::from_iter(parts.iter().map(|part| part.id)).len(), parts.len());
        let total = |part: &Profile| part.series.iter().flat_map(|it| &it.samples).map(|it| it.value).sum();
        let name = |part: &Profile| ["service", "release", "instance"].map(|name| part.labels.get(name)).join(",");
        parts.iter().map(|part| (name(part), total(part))).collect()
    }

    #[test]
    fn given_labels_win_over_the_environment_which_wins_over_the_name() {
        let processes = || [(9000, "java".to_owned()), (7, "kworker/0:1".to_owned())];
        assert_eq!(split(processes(), &[]), [("kworker,,7".into(), 7.0), ("shop,2,9000".into(), 9000.0)]);
        let given = [("service", "a"), ("release", "1"), ("instance", "i")];
        assert_eq!(split(processes(), &given[..1]), [("a,,7".into(), 7.0), ("a,2,9000".into(), 9000.0)]);
        assert_eq!(split(processes(), &given), [("a,1,i".into(), 9007.0)]);
    }

    #[test]
    fn many_short_processes_share_profiles_and_lose_no_sample() {
        let compilers = split((1..=3_000).map(|pid| (pid, "cc1".to_owned())), &[]);
        assert_eq!(compilers.len(), ENDED_INSTANCES + 1);
        let scripts = split((1..=3_000).map(|pid| (pid, format!("job-{pid}"))), &[]);
        assert_eq!(scripts.len(), SERVICES + 1);
        for parts in [compilers, scripts] {
            assert_eq!(parts.iter().map(|(_, total)| total).sum::<f64>(), 3_000.0 * 3_001.0 / 2.0);
        }
    }
}
