//! One life of one process, in terms that are the same for every runtime.

use serde::{Deserialize, Serialize};
use tepui_schemas::{Timestamp, words};

use super::clr::ClrFigures;
use super::footprint::Footprint;
use super::fullness::FullHeap;
use super::pauses::Pauses;
use super::trend::{Floor, height_at};

/// Runs under one set of labels that a new stretch of evidence is tried against.
pub(super) const MAX_CANDIDATES: usize = 1_024;
/// Floors of each other scope that are shown beside those used.
const SAMPLED_FLOORS: usize = 250;

/// What happened within this share of the run from its end, but within these seconds, still holds.
const NOW: (f64, f64, f64) = (0.2, 10.0, 300.0);

words! {
    /// Where a process keeps memory.
    Area {
        Heap = "heap",
        Metaspace = "metaspace",
        /// All the rest.
        Native = "native",
    }
}

impl Area {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Heap => "the heap",
            Self::Metaspace => "the metaspace",
            Self::Native => "the native memory",
        }
    }
}

words! {
    /// The kind of collection that a floor follows.
    #[derive(Default)]
    FloorScope {
        Full = "full",
        Cycle = "cycle",
        Mixed = "mixed",
        Remark = "remark",
        Cleanup = "cleanup",
        #[default]
        Young = "young",
        Gen2 = "gen2",
        Gen0 = "gen0",
/// Collections of every scope, without what later ones freed.
All = "all",
Metaspace = "metaspace",
Native = "native",
    }
}

/// Floors that can be compared with one another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Floors {
    pub scope: FloorScope,
    pub floors: Vec<Floor>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The file of its latest evidence.
    pub source: String,
    /// A JVM's collector, or `clr`.
    pub collector: String,
    /// Its first and last evidence. The seconds of a floor count from the first.
    pub first: Timestamp,
    pub last: Timestamp,
    /// From `first` to `last` on the process's own clock, which holds where the dates are only guesses.
    pub seconds: f64,
    /// The process's uptime at `first`.
    pub age: Option<f64>,
    /// The second from which it had loaded its code.
    pub loaded_at: f64,
    /// Floors after collections that looked at the whole heap, by scope.
    pub thorough: Vec<Floors>,
    /// Floors that may hold garbage which no collection has looked at.
    pub partial: Floors,
    /// The floors of cycles are what marking found to be live, and hold no garbage.
    pub has_live_bytes: bool,
    pub stuck: Option<FullHeap>,
    /// The metaspace after collections, without what later ones unloaded.
    pub metaspace: Vec<Floor>,
    pub metaspace_limit: Option<f64>,
    /// The second of the last collection that the JVM makes before it gives up on the metaspace.
    pub out_of_metaspace_at: Option<f64>,
    /// All that had been allocated by each collection.
    pub allocated: Vec<Floor>,
    pub alloc_bytes_per_s: Option<f64>,
    pub pauses: Option<Pauses>,
    pub footprint: Option<Footprint>,
    pub collections: Option<i64>,
    /// Collections that the program or an operator asked for, and their commonest cause.
    pub induced: Option<(i64, String)>,
    pub gc_time_share: Option<f64>,
    pub max_pause_seconds: Option<f64>,
    /// The stated maximum of the heap.
    pub limit_bytes: Option<f64>,
    /// What the heap has taken from the system, at the end and at its largest.
    pub committed_bytes: Option<f64>,
    pub peak_committed_bytes: Option<f64>,
    /// The whole process's resident size.
    pub footprint_bytes: Option<f64>,
    pub clr: Option<ClrFigures>,
}

impl Run {
    pub(crate) fn time_at(&self, seconds: f64) -> Timestamp {
        self.first.plus_micros((seconds * 1e6) as i64)
    }

    /// Whether what was so at this second can be taken to be so at the end.
    pub(super) fn is_now(&self, seconds: f64) -> bool {
        self.seconds - seconds <= (NOW.0 * self.seconds).clamp(NOW.1, NOW.2)
    }

    /// The heap or the metaspace has no room at the end, whatever the collector does.
    pub(crate) fn has_run_out(&self) -> bool {
        self.stuck.map(|stuck| stuck.until).into_iter().chain(self.out_of_metaspace_at).any(|at| self.is_now(at))
    }

    /// Bytes a second.
    pub(super) fn allocation_between(&self, from: f64, to: f64) -> Option<f64> {
        Some((height_at(&self.allocated, to)? - height_at(&self.allocated, from)?) / (to - from)).filter(|_| to > from)
    }

    pub(super) fn has_loose_floors(&self, scope: FloorScope) -> bool {
        match scope {
            FloorScope::Full | FloorScope::Gen2 => false,
            FloorScope::Cycle => !self.has_live_bytes && self.collector != "cms",
            FloorScope::All => matches!(self.collector.as_str(), "g1" | "shenandoah"),
            _ => true,
        }
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let floors: usize = self.thorough.iter().chain([&self.partial]).map(|floors| floors.floors.len()).sum();
        floors * size_of::<Floor>() + self.pauses.as_ref().map_or(0, Pauses::bytes)
    }

    /// Keeps an even sample of each scope's floors, which is all that is needed once the run is judged.
    pub(super) fn with_sampled_floors(mut self) -> Self {
        for Floors { floors, .. } in self.thorough.iter_mut().chain([&mut self.partial]) {
            *floors = floors.iter().copied().step_by(floors.len().div_ceil(SAMPLED_FLOORS).max(1)).collect();
        }
        (self.allocated, self.metaspace) = Default::default();
        if let Some(footprint) = &mut self.footprint {
            (footprint.native, footprint.metaspace) = Default::default();
            footprint.categories.values_mut().for_each(|floors| *floors = Vec::new());
        }
        self
    }
}

/// Sorts runs into processes, oldest run first. Runs at the same time cannot be one process's, even under one
/// set of labels.
pub(super) fn into_processes(mut runs: Vec<Run>) -> Vec<Vec<Run>> {
    /// Dates and uptimes are printed to the millisecond, and counters to the second.
    const SLACK_MICROS: i64 = 1_000_000;
    runs.sort_by(|a, b| (a.first, &a.source).cmp(&(b.first, &b.source)));
    let mut processes: Vec<Vec<Run>> = Vec::new();
    for run in runs {
        let ended =
            |last: &Run| last.clr.is_some() == run.clr.is_some() && last.last.plus_micros(-SLACK_MICROS) < run.first;
        let free = processes.iter_mut().rev().take(MAX_CANDIDATES).filter(|process| process.last().is_some_and(ended));
        match free.max_by_key(|process| process.last().map(|last| (last.source == run.source, last.last))) {
            Some(process) => process.push(run),
            None => processes.push(vec![run]),
        }
    }
    processes
}
