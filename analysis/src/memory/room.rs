//! How much room a process has left, in its heap, its metaspace and its container, and how to size the heap for that.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::bytes;

use super::fullness::{self, NEAR_LIMIT, part_of};
use super::judge::RunJudgement;
use super::outside;
use super::run::{Area, Run};

/// The share of a container that is kept free when sizing the heap. A footprint inside it is a page.
const MARGIN: f64 = 0.1;

/// What is known of the process's container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub limit_bytes: Option<f64>,
    pub footprint_bytes: Option<f64>,
}

/// An area that is nearly full. That of native memory is the container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shortage {
    pub area: Area,
    pub text: String,
}

impl Container {
    /// What the caller did not give is taken from the run.
    pub(super) fn of(self, run: &Run) -> Self {
        let cgroup_limit = run.footprint.as_ref().and_then(|footprint| footprint.cgroup_limit);
        Self {
            limit_bytes: self.limit_bytes.or(cgroup_limit),
            footprint_bytes: self.footprint_bytes.or(run.footprint_bytes),
        }
    }

    /// What counts against the limit. A cgroup also has other processes, and files in memory.
    fn used(self, run: &Run) -> Option<f64> {
        let in_cgroup =
            run.footprint.as_ref().filter(|it| it.cgroup_limit == self.limit_bytes).and_then(|it| it.cgroup_used);
        self.footprint_bytes.into_iter().chain(in_cgroup).reduce(f64::max)
    }

    /// Unknown when part of the committed heap has never been touched, and nothing says how much.
    pub(super) fn outside_heap(self, run: &Run) -> Option<f64> {
        let measured =
            run.footprint.as_ref().filter(|it| it.resident == self.footprint_bytes).and_then(|it| it.outside_heap);
        measured.or_else(|| Some(self.footprint_bytes? - run.committed_bytes?)).filter(|outside| *outside >= 0.0)
    }

    pub(super) fn largest_heap(self, run: &Run) -> Option<f64> {
        Some((self.limit_bytes? * (1.0 - MARGIN) - self.outside_heap(run)?).max(0.0))
    }

    /// How large the judged area can get, and whether that was stated by the evidence or the caller.
    pub(super) fn room(self, run: &Run, judgement: &RunJudgement) -> Option<(f64, bool)> {
        let with_what_is_free = || Some(judgement.floor_bytes()? + (self.limit_bytes? - self.used(run)?).max(0.0));
        let stated = match judgement.area {
            Area::Heap => [
                run.limit_bytes,
                self.limit_bytes.map(|limit| (limit - self.outside_heap(run).unwrap_or(0.0)).max(0.0)),
            ],
            Area::Metaspace => [run.metaspace_limit, with_what_is_free()],
            Area::Native => {
                [judgement.floor_bytes().zip(judgement.headroom).map(|(floor, more)| floor + more), with_what_is_free()]
            }
        };
        let stated = stated.into_iter().flatten().reduce(f64::min).map(|limit| (limit, true));
        stated.or_else(|| Some((fullness::limit(run).filter(|_| judgement.area == Area::Heap)?, false)))
    }

    pub(super) fn shortage(self, run: &Run) -> Option<Shortage> {
        let tight = self.used(run).zip(self.limit_bytes).filter(|(used, limit)| *used >= (1.0 - MARGIN) * limit);
        let of_container =
            tight.map(|(used, limit)| format!("The process is near its container's limit: {}.", part_of(used, limit)));
        let all = [
            (Area::Native, of_container),
            (Area::Heap, fullness::now(run).map(|full| full.in_words())),
            (Area::Metaspace, outside::full_metaspace(run)),
        ];
        all.into_iter().find_map(|(area, text)| Some(Shortage { area, text: text? }))
    }

    /// `floor` is the heap's.
    pub(super) fn sizing(self, run: &Run, floor: Option<f64>) -> Option<String> {
        let limit = bytes(self.limit_bytes?);
        let Some(footprint) = self.footprint_bytes else {
            return Some(format!("To size the heap for a container of {limit}, give the process's footprint too."));
        };
        let (Some(outside), Some(largest)) = (self.outside_heap(run), self.largest_heap(run)) else {
            return Some(format!(
                "The heap cannot be sized: its committed size is unknown or above the footprint of {}. Measure the \
                 footprint once the whole heap has been used.",
                bytes(footprint)
            ));
        };
        let trouble = match (floor, run.limit_bytes) {
            (Some(floor), _) if floor > NEAR_LIMIT * largest => format!(", too little for a floor of {}", bytes(floor)),
            (_, Some(maximum)) if maximum > largest => format!(", less than its maximum of {}", bytes(maximum)),
            _ => String::new(),
        };
        Some(format!(
            "{} of the {} footprint lies outside the heap. The largest heap that fits in {limit} with {:.0}% to spare is {}{trouble}.",
            bytes(outside),
            bytes(footprint),
            MARGIN * 100.0,
            bytes(largest)
        ))
    }
}
