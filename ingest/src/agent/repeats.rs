//! Leaves out of a command's output what the command printed the time before.
//!
//! `JFR.dump` prints every chunk again, `cat` a whole log, and a recording that is still being written comes again
//! with the same start and more samples.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Profile, Sample, Series, SeriesKey, Stack, Temporality, Timestamp};

use super::files::keep_new;

/// What one run of a command printed.
#[derive(Default)]
pub(super) struct Printed {
    /// The ids of its profiles and events.
    marks: HashSet<i64>,
    /// The samples of each profile that states its own start and is no dump, by its format and that start.
    recordings: HashMap<(String, Timestamp), Vec<Series>>,
}

impl Printed {
    /// What is new in the next run's profiles, and what to remember of that run once it is safe in the spool.
    pub(super) fn new_in(&self, profiles: Vec<Profile>) -> (Vec<Profile>, Self) {
        let (mut new, mut next) = (Vec::new(), Self::default());
        for mut profile in profiles {
            next.marks.extend(keep_new(&mut profile.clone(), &HashSet::default()));
            if !profile.time_floats && profile.threads.is_empty() {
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
    use crate::testing::{folded, read};

    fn recording(id: u128, second: i64, stacks: &str) -> Profile {
        Profile { id: ProfileId(id), time: Timestamp::from_seconds(second), ..read(stacks).0.remove(0) }
    }

    #[test]
    fn finished_parts_are_sent_once_and_a_growing_one_by_its_growth() {
        let finished = recording(1, 10, "m;a 5\n");
        let (new, printed) = Printed::default().new_in(vec![finished.clone(), recording(2, 20, "m;a 2\nm;b 1\n")]);
        assert_eq!(new.len(), 2);
        let next = vec![finished, recording(3, 20, "m;a 6\nm;b 1\nm;c 3\n"), recording(4, 30, "m;a 5\n")];
        let (new, printed) = printed.new_in(next.clone());
        assert_eq!(Vec::from_iter(new.iter().map(folded)), [vec!["m;a 4", "m;c 3"], vec!["m;a 5"]]);
        assert!(printed.new_in(next).0.is_empty());
    }
}
