//! Leaves out of a command's output what the command printed the time before.
//!
//! `JFR.dump` prints every chunk again, `cat` a whole log, and a recording that is still being written comes again
//! with the same start and more samples.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Profile, Sample, Series, SeriesKey, Stack, Temporality, Timestamp};

use crate::files::keep_new;

/// What one run of a command printed.
#[derive(Default)]
pub(crate) struct Printed {
    /// The ids of its profiles and events.
    marks: HashSet<i64>,
    /// The samples of each profile that states its own start and is no dump, by its format and that start.
    recordings: HashMap<(String, Timestamp), Vec<Series>>,
}

/// Of one run's profiles, the only one that may come again with more samples. The others keep their ids, so the store
/// knows them. It is all that an agent needs to remember across a restart.
pub(crate) fn still_growing(profiles: &[Profile]) -> Option<&Profile> {
    profiles.iter().filter(|profile| is_recording(profile)).max_by_key(|profile| profile.time)
}

fn is_recording(profile: &Profile) -> bool {
    !profile.time_floats && profile.threads.is_empty() && !profile.series.is_empty()
}

impl Printed {
    /// What is new in the next run's profiles, and what to remember of that run once it is safe in the spool.
    pub(crate) fn new_in(&self, profiles: Vec<Profile>) -> (Vec<Profile>, Self) {
        let (mut new, mut next) = (Vec::new(), Self::default());
        for mut profile in profiles {
            next.marks.extend(keep_new(&mut profile.clone(), &HashSet::default()));
            if is_recording(&profile) {
                let start = (profile.format.clone(), profile.time);
                next.recordings.entry(start.clone()).or_default().extend(profile.series.iter().cloned());
                if let Some(earlier) = self.recordings.get(&start) {
                    subtract(&mut profile.series, earlier);
                }
            }
            if !keep_new(&mut profile, &self.marks).is_empty() {
                new.push(profile);
            }
        }
        (new, next)
    }
}

fn subtract(series: &mut Vec<Series>, earlier: &[Series]) {
    let mut sent: HashMap<(&SeriesKey, i64, &Stack), &Sample> = HashMap::default();
    for Series { key, offset_micros, samples } in earlier.iter().filter(|it| it.key.temporality == Temporality::Delta) {
        sent.extend(samples.iter().map(|sample| ((key, *offset_micros, &sample.stack), sample)));
    }
    for Series { key, offset_micros, samples } in series.iter_mut() {
        let growth = samples.iter().filter_map(|now| {
            let Some(then) = sent.get(&(&*key, *offset_micros, &now.stack)) else { return Some(now.clone()) };
            let (value, count) = (now.value - then.value, now.count.zip(then.count).map(|(now, then)| now - then));
            let has_grown = count.map_or(value > 0.0, |count| count > 0);
            has_grown.then(|| Sample { stack: now.stack.clone(), value: value.max(0.0), count })
        });
        *samples = growth.collect();
    }
    series.retain(|series| !series.samples.is_empty());
}

#[cfg(test)]
mod tests {
    use tepui_schemas::ProfileId;

    use super::*;

    fn recording(id: u128, second: i64, stacks: &[(&str, u32)]) -> Profile {
        let sample = |&(name, count): &(&str, u32)| Sample {
            stack: Stack::from_names([name]),
            value: count.into(),
            count: Some(count.into()),
        };
        let series = Series {
            key: SeriesKey::new("cpu", "count"),
            offset_micros: 0,
            samples: stacks.iter().map(sample).collect(),
        };
        Profile { id: ProfileId(id), time: Timestamp::from_seconds(second), series: vec![series], ..Profile::default() }
    }

    fn values(profile: &Profile) -> Vec<(&str, f64)> {
        let samples = profile.series.iter().flat_map(|series| &series.samples);
        samples.map(|sample| (sample.stack.frames()[0].name(), sample.value)).collect()
    }

    #[test]
    fn finished_parts_are_sent_once_and_a_growing_one_by_its_growth() {
        let finished = recording(1, 10, &[("a", 5)]);
        let (new, printed) = Printed::default().new_in(vec![finished.clone(), recording(2, 20, &[("a", 2), ("b", 1)])]);
        assert_eq!(new.len(), 2);
        let next = vec![finished, recording(3, 20, &[("a", 6), ("b", 1), ("c", 3)]), recording(4, 30, &[("a", 5)])];
        let (new, printed) = printed.new_in(next.clone());
        assert_eq!(Vec::from_iter(new.iter().map(values)), [vec![("a", 4.0), ("c", 3.0)], vec![("a", 5.0)]]);
        assert!(printed.new_in(next).0.is_empty());
    }

    #[test]
    fn a_note_of_the_growing_recording_is_enough_after_a_restart() {
        let before = [recording(1, 10, &[("a", 5)]), recording(2, 20, &[("a", 2)])];
        let note = crate::spool::note_of(still_growing(&before).unwrap()).unwrap();
        let (_, printed) = Printed::default().new_in(vec![crate::spool::profile_in(&note).unwrap()]);
        let (new, _) = printed.new_in(vec![recording(3, 20, &[("a", 9)])]);
        assert_eq!(values(&new[0]), [("a", 7.0)]);
    }
}
