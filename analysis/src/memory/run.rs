//! One life of one process, in terms that are the same for every runtime.

use serde::{Deserialize, Serialize};
use tepui_schemas::{Timestamp, words};

use super::clr::ClrFigures;
use super::trend::Floor;

/// Runs under one set of labels that a new stretch of evidence is tried against.
pub(super) const MAX_CANDIDATES: usize = 1_024;
/// Floors of each other scope that are shown beside those used.
const SAMPLED_FLOORS: usize = 250;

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
    /// Floors after collections that looked at the whole heap, by scope.
    pub thorough: Vec<Floors>,
    /// Floors that may hold garbage which no collection has looked at.
    pub partial: Floors,
    pub alloc_bytes_per_s: Option<f64>,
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
    /// Keeps an even sample of each scope's floors, which is all that is needed once the run is judged.
    pub(super) fn with_sampled_floors(mut self) -> Self {
        for Floors { floors, .. } in self.thorough.iter_mut().chain([&mut self.partial]) {
            *floors = floors.iter().copied().step_by(floors.len().div_ceil(SAMPLED_FLOORS).max(1)).collect();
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
