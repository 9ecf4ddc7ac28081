//! The whole process's memory, from the agent's readings and from Native Memory Tracking.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tepui_schemas::Timestamp;
use tepui_schemas::process_memory::*;

use super::run::Run;
use super::trend::{Floor, lowest_by_span};

/// Two clocks agree on a process's start to within this.
const SAME_START_SECONDS: f64 = 10.0;
/// The categories of Native Memory Tracking that are judged as the metaspace.
const CLASSES: [&str; 2] = ["Metaspace", "Class"];

/// A row of `counters` from the provider [`PROVIDER`].
#[derive(Clone, Copy, Debug)]
pub struct ProcessReading<'a> {
    pub time: Timestamp,
    pub name: &'a str,
    pub value: f64,
}

/// Single figures are the latest. Series are on the clock of their [`Run`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Footprint {
    pub resident: Option<f64>,
    pub outside_heap: Option<f64>,
    pub cgroup_used: Option<f64>,
    pub cgroup_limit: Option<f64>,
    pub direct_limit: Option<f64>,
    /// What lies outside both the heap and the metaspace.
    pub native: Vec<Floor>,
    /// The parts of that which Native Memory Tracking sees.
    pub categories: BTreeMap<String, Vec<Floor>>,
    pub metaspace: Vec<Floor>,
}

/// The readings of one moment.
#[derive(Clone, Copy)]
struct Round<'a>(&'a [ProcessReading<'a>]);

impl<'a> Round<'a> {
    fn time(self) -> Timestamp {
        self.0[0].time
    }

    fn get(self, name: &str) -> Option<f64> {
        self.0.iter().find(|reading| reading.name == name).map(|reading| reading.value)
    }

    fn started(self) -> Option<Timestamp> {
        Some(self.time().plus_micros((self.get(UPTIME)? * -1e6) as i64))
    }

    fn categories(self) -> impl Iterator<Item = (&'a str, f64)> {
        let all = self.0.iter().filter_map(|reading| Some((reading.name.strip_prefix(NATIVE_PREFIX)?, reading.value)));
        all.filter(|(name, _)| !CLASSES.contains(name))
    }

    fn outside_heap(self) -> Option<f64> {
        Some(self.get(RESIDENT)? - self.get(HEAP_RESIDENT)?)
    }
}

/// Gives each life of the process to the run of its collections, or makes it a run of its own.
pub(super) fn join(mut readings: Vec<ProcessReading>, runs: &mut Vec<Run>) {
    readings.retain(|reading| reading.value.is_finite());
    readings.sort_by_key(|reading| reading.time);
    let rounds: Vec<Round> = readings.chunk_by(|a, b| a.time == b.time).map(Round).collect();
    let is_close = |(a, b): (Timestamp, Timestamp)| a.seconds_until(b).abs() <= SAME_START_SECONDS;
    for life in rounds.chunk_by(|a, b| a.started().zip(b.started()).is_none_or(is_close)) {
        let (first, last) = (life[0], life[life.len() - 1]);
        let is_its_own = |run: &Run| {
            let started = run.age.map(|age| run.first.plus_micros((age * -1e6) as i64));
            let overlaps = run.first <= last.time() && first.time() <= run.last;
            run.clr.is_none()
                && run.footprint.is_none()
                && (overlaps || started.zip(first.started()).is_some_and(is_close))
        };
        let at = runs.iter().rposition(is_its_own).unwrap_or_else(|| {
            let seconds = first.time().seconds_until(last.time());
            runs.push(Run {
                first: first.time(),
                last: last.time(),
                seconds,
                age: first.get(UPTIME),
                ..Run::default()
            });
            runs.len() - 1
        });
        let run = &mut runs[at];
        let latest = |name| life.iter().rev().find_map(|round| round.get(name));
        run.metaspace_limit = run.metaspace_limit.or(latest(METASPACE_LIMIT));
        run.committed_bytes = run.committed_bytes.or(latest(HEAP_COMMITTED));
        run.footprint_bytes = latest(RESIDENT);
        run.footprint = Some(footprint(life, run.first));
    }
}

fn footprint(life: &[Round], origin: Timestamp) -> Footprint {
    let floor = |round: Round, bytes| Floor { seconds: origin.seconds_until(round.time()), bytes };
    let series = |of: &dyn Fn(Round) -> Option<f64>| {
        lowest_by_span(&Vec::from_iter(life.iter().filter_map(|&round| Some(floor(round, of(round)?)))))
    };
    let latest = |name| life.iter().rev().find_map(|round| round.get(name));
    let mut categories: BTreeMap<&str, Vec<Floor>> = BTreeMap::new();
    for &round in life {
        round.categories().for_each(|(name, bytes)| categories.entry(name).or_default().push(floor(round, bytes)));
    }
    // Tracking misses what libraries take with `malloc`, so it stands in only where the resident size is not known.
    let unread_metaspace = latest(METASPACE).is_none().then_some(0.0);
    let resident = series(&|round| Some(round.outside_heap()? - round.get(METASPACE).or(unread_metaspace)?));
    let tracked = || series(&|round| round.categories().map(|(_, bytes)| bytes).reduce(|a, b| a + b));
    Footprint {
        resident: latest(RESIDENT),
        outside_heap: life.iter().rev().find_map(|round| round.outside_heap()),
        cgroup_used: latest(CGROUP_USED),
        cgroup_limit: latest(CGROUP_LIMIT),
        direct_limit: latest(DIRECT_LIMIT),
        native: if resident.is_empty() { tracked() } else { resident },
        categories: categories.into_iter().map(|(name, all)| (name.into(), lowest_by_span(&all))).collect(),
        metaspace: series(&|round| round.get(METASPACE)),
    }
}
