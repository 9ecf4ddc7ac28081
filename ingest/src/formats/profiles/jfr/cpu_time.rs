//! The CPU time that each of the JDK's execution samples stands for.
//!
//! The JDK's sampler takes at most five threads in a period, whether or not they have a processor, so samples times
//! the period is not CPU time. `jdk.CPULoad` has that: about once a second, the process's share of the machine since
//! the reading before. The share is of all the host's processors, whatever a container or an affinity allows, and
//! `jdk.CPUInformation` counts those same processors.
//!
//! The time is shared out stretch by stretch, since a sample is worth more while more threads are busy.

use tepui_schemas::Profile;

use super::chunk::Chunk;

/// A stretch runs on until it has this many samples, so that a second of compiling is not charged to one of them.
const SAMPLES_IN_A_STRETCH: usize = 20;

#[derive(Clone, Copy)]
enum Event {
    Sample,
    Load,
    Processors,
}

/// What one chunk says of CPU time. Times are microseconds into the chunk.
#[derive(Default)]
struct Evidence {
    /// In order.
    samples: Vec<i64>,
    /// The time of each reading, and the cores that were in use since the one before. In order.
    loads: Vec<(i64, f64)>,
    processors: f64,
    end: i64,
}

/// The nanoseconds that one sample stands for, in each stretch of a chunk.
pub(super) struct Prices {
    /// With the time at which the stretch ends. Never empty.
    stretches: Vec<(i64, f64)>,
}

impl Prices {
    /// `None` if the chunk does not say. `period_nanos` is the sampler's.
    pub(super) fn of(chunk: &Chunk, period_nanos: u64) -> Option<Self> {
        let is_stated = chunk.is_from_jdk() && chunk.has_event("jdk.CPULoad");
        is_stated.then(|| Evidence::read(chunk).prices(period_nanos as f64))?
    }

    pub(super) fn at(&self, offset_micros: i64) -> f64 {
        let position = self.stretches.partition_point(|&(end, _)| end < offset_micros);
        self.stretches[position.min(self.stretches.len() - 1)].1
    }
}

/// Turns the CPU samples of a chunk with no reading of its own into time, at a neighbour's price.
pub(super) fn apply_price(profile: &mut Profile, nanos: f64) {
    for series in &mut profile.series {
        if series.key.sample_type == "cpu" && series.key.unit == "samples" {
            series.key.unit = "nanoseconds".into();
            series.samples.iter_mut().for_each(|sample| sample.value *= nanos);
        }
    }
}

impl Evidence {
    fn read(chunk: &Chunk) -> Self {
        let mut evidence = Self { end: chunk.header.duration_nanos / 1_000, ..Self::default() };
        chunk.visit(event_named, |event, fields| {
            let time = chunk.header.offset_in_chunk(fields.integer("startTime").unwrap_or(0));
            let share = |name| fields.float(name).filter(|share| (0.0..=1.0).contains(share)).unwrap_or(0.0);
            evidence.end = evidence.end.max(time);
            match event {
                Event::Sample => evidence.samples.push(time),
                Event::Load => evidence.loads.push((time, share("jvmUser") + share("jvmSystem"))),
                Event::Processors => {
                    evidence.processors = fields.integer("hwThreads").unwrap_or(0).clamp(0, 1 << 16) as f64;
                }
            }
        });
        evidence.samples.sort_unstable();
        evidence.loads.sort_by_key(|&(time, _)| time);
        evidence.loads.iter_mut().for_each(|(_, load)| *load *= evidence.processors);
        evidence
    }

    fn samples_until(&self, time: i64) -> usize {
        self.samples.partition_point(|&taken| taken <= time)
    }

    fn prices(&self, period_nanos: f64) -> Option<Prices> {
        // A JVM's first reading is 0, and so is every reading where the system does not tell.
        if self.samples.is_empty() || self.loads.iter().all(|&(_, cores)| cores == 0.0) {
            return None;
        }
        let nanos = |micros: i64, cores: f64| micros as f64 * 1e3 * cores;
        let (first, last) = (self.loads[0], self.loads[self.loads.len() - 1]);
        if self.loads.len() == 1 {
            let price = nanos(self.end, first.1) / self.samples.len() as f64;
            return Some(Prices { stretches: vec![(self.end, price.round())] });
        }

        // Each has its end, its CPU time and its samples.
        let mut measured: Vec<(i64, f64, usize)> = Vec::new();
        let sampled_until_last = self.samples_until(last.0);
        for (&(start, _), &(end, cores)) in self.loads.iter().zip(&self.loads[1..]) {
            let before = self.samples_until(start);
            let (used, samples) = (nanos(end - start, cores), self.samples_until(end) - before);
            match measured.last_mut() {
                Some(open) if open.2.min(sampled_until_last - before) < SAMPLES_IN_A_STRETCH => {
                    *open = (end, open.1 + used, open.2 + samples);
                }
                _ => measured.push((end, used, samples)),
            }
        }
        let price = |&(_, used, samples): &(i64, f64, usize)| used / samples.max(1) as f64;

        // The first reading may reach back to before the recording, and none covers the end. The samples there take
        // the nearest price, within what the busiest reading or their own number makes possible.
        let peak = self.loads[1..].iter().map(|&(_, cores)| cores).fold(0.0, f64::max);
        let at_edge = |micros: i64, samples: usize, nearest: &(i64, f64, usize)| {
            let each = |cores| nanos(micros, cores) / samples.max(1) as f64;
            let most = each(peak).max(period_nanos.min(each(self.processors)));
            if nearest.2 == 0 { most } else { price(nearest).min(most) }
        };
        let head = at_edge(first.0, self.samples_until(first.0), measured.first()?);
        let tail = at_edge(self.end - last.0, self.samples.len() - sampled_until_last, measured.last()?);
        let middle = measured.iter().map(|stretch| (stretch.0, price(stretch)));
        let stretches = [(first.0, head)].into_iter().chain(middle).chain([(self.end, tail)]);
        Some(Prices { stretches: stretches.map(|(end, price)| (end, price.round())).collect() })
    }
}

fn event_named(name: &str) -> Option<Event> {
    Some(match name {
        "jdk.ExecutionSample" => Event::Sample,
        "jdk.CPULoad" => Event::Load,
        "jdk.CPUInformation" => Event::Processors,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPU seconds of each second, given its samples and the reading at its end.
    fn seconds(run: &[(i64, Option<f64>)]) -> Option<Vec<f64>> {
        let mut evidence = Evidence { processors: 32.0, ..Evidence::default() };
        for &(samples, cores) in run {
            evidence.samples.extend((1..=samples).map(|sample| evidence.end + sample));
            evidence.end += 1_000_000;
            evidence.loads.extend(cores.map(|cores| (evidence.end, cores)));
        }
        let prices = evidence.prices(20e6)?;
        let total = |(second, &(samples, _)): (i64, &(i64, _))| samples as f64 * prices.at(second * 1_000_000 + 1);
        Some((0..).zip(run).map(|second| total(second) / 1e9).collect())
    }

    #[test]
    fn a_sample_is_worth_more_while_more_threads_are_busy() {
        let run = [(250, Some(0.0)), (250, Some(16.0)), (50, Some(1.0)), (50, None)];
        assert_eq!(seconds(&run).unwrap(), [16.0, 16.0, 1.0, 1.0]);
    }

    #[test]
    fn time_with_few_samples_is_spread_over_many() {
        let run = [(0, Some(0.0)), (1, Some(1.0)), (0, Some(1.0)), (99, Some(2.0))];
        assert_eq!(seconds(&run).unwrap(), [0.0, 0.04, 0.0, 3.96]);
    }

    #[test]
    fn work_before_the_first_reading_is_not_priced_by_the_idleness_after_it() {
        assert_eq!(seconds(&[(50, Some(0.0)), (0, Some(0.01)), (0, Some(0.01))]).unwrap()[0], 1.0);
        assert_eq!(seconds(&[(50, Some(0.0)), (1, Some(0.3)), (0, Some(0.3))]).unwrap()[0], 1.0);
    }

    #[test]
    fn readings_of_nothing_give_no_time() {
        assert_eq!(seconds(&[(50, Some(0.0)), (50, Some(0.0))]), None);
        assert_eq!(seconds(&[(50, Some(2.0)), (50, None)]).unwrap(), [2.0, 2.0]);
    }
}
