//! Takes out of `jdk.ObjectAllocationSample` what was allocated before the recording.
//!
//! A sample weighs all that its thread has allocated since the thread's last sample. The first in a recording
//! therefore carries the thread's whole life, or all of it since an earlier recording (JDK-8307488). That sample can
//! be in any chunk, and a chunk may be read alone, so each chunk is judged by `jdk.ThreadAllocationStatistics`: every
//! thread's running total, at the chunk's start and end. For example, a thread at 4,000 MB when the chunk starts has a
//! first sample of 4,003 MB, which becomes 3 MB.

use foldhash::{HashMap, HashSet};

use super::chunk::{Chunk, Object, Value, ValueKey};
use super::constants::Constants;

/// Threads that are remembered from chunk to chunk. Any others are judged anew in each.
const REMEMBERED: usize = 1 << 20;
/// The totals of one census are written within this time of each other.
const CENSUS_MICROS: i64 = 100_000;

#[derive(Clone, Copy)]
enum Event {
    Sample,
    Total,
    ThreadStart,
}

/// Whose allocations a sample counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Allocator {
    /// By its Java id.
    Thread(i64),
    /// A virtual thread's sample counts for its carrier, and does not say which that was.
    Carriers,
}

/// A thread's running total of bytes, at a time in microseconds into the chunk.
#[derive(Clone, Copy)]
struct Total {
    time: i64,
    bytes: f64,
}

/// What one chunk says of allocation.
#[derive(Default)]
struct Evidence {
    weights: Vec<f64>,
    /// The time and the position in `weights` of each sample, earliest first.
    samples: HashMap<Allocator, Vec<(i64, usize)>>,
    /// The first and the last, by Java id.
    totals: HashMap<i64, [Total; 2]>,
    /// When the first totals were taken.
    census: Option<i64>,
    carriers: HashSet<i64>,
    started: HashSet<i64>,
}

#[derive(Default)]
pub(super) struct Allocations {
    /// The threads with a sample in an earlier chunk.
    sampled: HashSet<i64>,
}

impl Allocations {
    /// The bytes that each sample stands for, in the order of the file.
    pub(super) fn weigh(&mut self, chunk: &Chunk, constants: &mut Constants) -> Vec<f64> {
        if !chunk.has_event("jdk.ObjectAllocationSample") {
            return Vec::new();
        }
        let evidence = Evidence::read(chunk, constants);
        let mut weights = evidence.weights.clone();
        let later = evidence.samples.values().flat_map(|samples| &samples[1..]);
        let usual = mean(later.map(|&(_, position)| evidence.weights[position])).unwrap_or(0.0);
        for (allocator, samples) in &evidence.samples {
            match *allocator {
                Allocator::Thread(id) if self.sampled.contains(&id) => {}
                Allocator::Thread(id) => weights[samples[0].1] = evidence.first_weight(id, samples, usual),
                Allocator::Carriers => evidence.limit_carriers(samples, &mut weights),
            }
        }
        if self.sampled.len() < REMEMBERED {
            self.sampled.extend(evidence.samples.keys().filter_map(|allocator| match allocator {
                Allocator::Thread(id) => Some(id),
                Allocator::Carriers => None,
            }));
        }
        weights
    }
}

impl Evidence {
    fn read(chunk: &Chunk, constants: &mut Constants) -> Self {
        let mut evidence = Self::default();
        let mut threads: HashMap<Option<ValueKey>, (i64, Allocator)> = HashMap::default();
        chunk.visit(event_named, |event, fields| {
            let thread = fields.get("thread").or_else(|| fields.get("eventThread"));
            let (id, allocator) = *threads.entry(thread.map(Value::key)).or_insert_with(|| identify(thread, constants));
            let bytes = |name| fields.integer(name).unwrap_or(0).max(0) as f64;
            let time = chunk.header.offset_in_chunk(fields.integer("startTime").unwrap_or(0));
            match event {
                Event::Sample => {
                    evidence.samples.entry(allocator).or_default().push((time, evidence.weights.len()));
                    evidence.weights.push(bytes("weight"));
                }
                Event::Total => evidence.add_total(id, allocator, Total { time, bytes: bytes("allocated") }),
                Event::ThreadStart => evidence.started.extend([id]),
            }
        });
        evidence.samples.values_mut().for_each(|samples| samples.sort_unstable());
        evidence
    }

    fn add_total(&mut self, id: i64, allocator: Allocator, total: Total) {
        let [first, last] = self.totals.entry(id).or_insert([total; 2]);
        if total.time < first.time {
            *first = total;
        } else if total.time > last.time {
            *last = total;
        }
        self.census = Some(self.census.map_or(total.time, |census| census.min(total.time)));
        if allocator == Allocator::Carriers {
            self.carriers.insert(id);
        }
    }

    /// The first and last totals of a thread that has one from before `time`, or from the first census.
    fn totals_of_old(&self, id: i64, time: i64) -> Option<[f64; 2]> {
        let [first, last] = self.totals.get(&id)?;
        (first.time <= time.max(self.census? + CENSUS_MICROS)).then_some([first.bytes, last.bytes])
    }

    /// `usual` is the mean of the chunk's samples that are not a thread's first.
    fn first_weight(&self, id: i64, samples: &[(i64, usize)], usual: f64) -> f64 {
        let (time, weight) = (samples[0].0, self.weights[samples[0].1]);
        let later = samples[1..].iter().map(|&(_, position)| self.weights[position]);
        match self.totals_of_old(id, time) {
            // It has never been sampled before.
            Some([start, _]) if weight >= start => weight - start,
            // Its last sample is in the chunk before, or in an earlier recording.
            Some([start, end]) if end > start => {
                let unclaimed = end - start - later.clone().sum::<f64>();
                weight.min(unclaimed.max(mean(later).unwrap_or(0.0)))
            }
            // It was born in this chunk.
            None if self.started.contains(&id) || self.census.is_some_and(|census| census <= time) => weight,
            _ => weight.min(mean(later).unwrap_or(usual)),
        }
    }

    /// Each carrier with a past has one first sample, so that many of the heaviest share what the others leave.
    fn limit_carriers(&self, samples: &[(i64, usize)], weights: &mut [f64]) {
        let (mut old_carriers, mut allocated) = (0, 0.0);
        for &id in &self.carriers {
            let start = self.totals_of_old(id, samples[0].0).map(|[start, _]| start);
            old_carriers += usize::from(start.is_some());
            allocated += self.totals[&id][1].bytes - start.unwrap_or(0.0);
        }
        let mut positions: Vec<usize> = samples.iter().map(|&(_, position)| position).collect();
        if positions.iter().map(|&position| weights[position]).sum::<f64>() <= allocated {
            return;
        }
        positions.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let (heaviest, others) = positions.split_at(old_carriers.min(positions.len()));
        let others = others.iter().map(|&position| self.weights[position]);
        let share = (allocated - others.clone().sum::<f64>()) / heaviest.len() as f64;
        let limit = share.round().max(mean(others).unwrap_or(0.0));
        for &position in heaviest {
            weights[position] = weights[position].min(limit);
        }
    }
}

fn event_named(name: &str) -> Option<Event> {
    Some(match name {
        "jdk.ObjectAllocationSample" => Event::Sample,
        "jdk.ThreadAllocationStatistics" => Event::Total,
        "jdk.ThreadStart" => Event::ThreadStart,
        _ => return None,
    })
}

fn identify(thread: Option<Value>, constants: &mut Constants) -> (i64, Allocator) {
    let thread = thread.and_then(Value::object);
    let number = |name| thread.as_ref().and_then(|thread| thread.integer(name)).unwrap_or(0);
    let group = thread.as_ref().and_then(|thread: &Object| thread.get("group")?.object()?.get("name"));
    let is_pooled = number("virtual") != 0 || &*constants.text(group) == "CarrierThreads";
    let id = number("javaThreadId");
    (id, if is_pooled { Allocator::Carriers } else { Allocator::Thread(id) })
}

/// In whole bytes.
fn mean(weights: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = weights.fold((0.0, 0.0), |(sum, count), weight| (sum + weight, count + 1.0));
    (count > 0.0).then(|| f64::round(sum / count))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What becomes of the first of a thread's samples, given its totals at the start and end of the chunk.
    fn first(weights: &[f64], totals: Option<[f64; 2]>, census: Option<i64>) -> f64 {
        let totals = totals.map(|[start, end]| (1, [Total { time: 0, bytes: start }, Total { time: 9, bytes: end }]));
        let evidence =
            Evidence { weights: weights.into(), totals: totals.into_iter().collect(), census, ..Evidence::default() };
        evidence.first_weight(1, &Vec::from_iter((0..weights.len()).map(|position| (1, position))), 7.0)
    }

    #[test]
    fn a_first_sample_keeps_only_what_the_chunk_can_account_for() {
        let totals = Some([4_000.0, 4_030.0]);
        assert_eq!(first(&[4_003.0, 10.0, 10.0], totals, Some(0)), 3.0, "never sampled");
        assert_eq!(first(&[2_000.0, 5.0, 5.0], totals, Some(0)), 20.0, "sampled by an earlier recording");
        assert_eq!(first(&[12.0, 15.0, 13.0], totals, Some(0)), 12.0, "sampled in the chunk before");
        assert_eq!(first(&[500.0, 1.0], None, Some(0)), 500.0, "born in the chunk");
        assert_eq!(first(&[4_003.0, 8.0, 12.0], None, None), 10.0, "no totals were recorded");
        assert_eq!(first(&[4_003.0], None, None), 7.0, "nor any other sample of the thread");
    }
}
