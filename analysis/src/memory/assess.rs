//! Everything that is said about one process: its verdict, how urgent that is, and what else stands out.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::{bytes, span};
use tepui_schemas::{Labels, Timestamp};

use super::classes::{self, Growth};
use super::judge::{self, MemoryVerdict, NEAR_LIMIT, RunJudgement};
use super::run::Run;
use super::trend::Floor;
use crate::findings::Urgency;

/// The share of a container that is kept free when sizing the heap. A footprint inside it is a page.
const MARGIN: f64 = 0.1;
/// A leak that reaches a stated limit sooner than this cannot wait for a ticket.
const PAGE_SECONDS: f64 = 3_600.0;
/// A run shorter than this share of the process's longest has had no time to show what that one did.
const REPRESENTATIVE_RUN: f64 = 0.25;
/// Collectors aim to stay under this share of the time: G1's default goal is 8%.
const NOTABLE_GC_TIME: f64 = 0.1;
/// A floor from before this share of the run says nothing about how full the heap is now.
const RECENT_FROM: f64 = 0.8;

/// What the caller knows about the process's container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub limit_bytes: Option<f64>,
    pub footprint_bytes: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assessment {
    /// Unique among the processes of one answer.
    pub(super) process: String,
    pub labels: Labels,
    /// The run that was judged, with only a sample of its floors.
    pub(crate) run: Run,
    pub(super) restarts: usize,
    pub(crate) first_seen: Timestamp,
    pub(crate) last_seen: Timestamp,
    pub(crate) judgement: RunJudgement,
    pub(super) grown: Vec<Growth>,
    pub(super) container: Container,
    /// Why somebody should be woken.
    pub(crate) page: Option<String>,
    is_latest_run: bool,
}

impl Assessment {
    /// `runs` are one process's, oldest first.
    pub(super) fn new(labels: &Labels, mut runs: Vec<Run>, grown: Vec<Growth>, given: Container) -> Option<Self> {
        let mut judgements: Vec<RunJudgement> = runs.iter().map(judge::judge).collect();
        let latest = runs.len().checked_sub(1)?;
        let container = Container {
            limit_bytes: given.limit_bytes,
            footprint_bytes: given.footprint_bytes.or(runs[latest].footprint_bytes),
        };
        let page = page(&runs[latest], &judgements[latest], container);
        let longest = (0..runs.len()).max_by(|&a, &b| runs[a].seconds.total_cmp(&runs[b].seconds))?;
        let is_representative = |&index: &usize| match judgements[index].verdict {
            MemoryVerdict::Leak => true,
            MemoryVerdict::Inconclusive => false,
            _ => runs[index].seconds >= REPRESENTATIVE_RUN * runs[longest].seconds,
        };
        let chosen = if page.is_some() { latest } else { (0..runs.len()).rfind(is_representative).unwrap_or(longest) };
        Some(Self {
            process: String::new(),
            labels: labels.clone(),
            first_seen: runs[0].first,
            last_seen: runs[latest].last,
            run: runs.swap_remove(chosen).with_sampled_floors(),
            restarts: latest,
            judgement: judgements.swap_remove(chosen),
            grown,
            container,
            page,
            is_latest_run: chosen == latest,
        })
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let all_floors = self.run.thorough.iter().chain([&self.run.partial, &self.judgement.used]);
        let floors: usize = all_floors.map(|floors| size_of_val(floors.floors.as_slice())).sum();
        2048 + floors + 2 * size_of_val(self.grown.as_slice())
    }

    /// A rising floor is a ticket, and nearness to a limit is a page. A high peak is neither.
    pub(super) fn urgency(&self) -> Option<Urgency> {
        match (&self.page, self.judgement.verdict) {
            (Some(_), _) => Some(Urgency::Page),
            (None, MemoryVerdict::Leak) => Some(Urgency::Ticket),
            _ => None,
        }
    }

    pub(crate) fn growing_class(&self) -> Option<&str> {
        let floor_rose =
            matches!(self.judgement.verdict, MemoryVerdict::Leak | MemoryVerdict::Inconclusive | MemoryVerdict::Warmup);
        classes::culprit(&self.grown).filter(|_| floor_rose).map(|growth| growth.class.as_str())
    }

    pub(crate) fn limit_bytes(&self) -> Option<f64> {
        room(&self.run, self.container).map(|(limit, _)| limit)
    }

    /// From the end of the run that was judged.
    pub(crate) fn seconds_to_limit(&self) -> Option<f64> {
        seconds_to(self.limit_bytes()?, &self.run, &self.judgement)
    }

    pub(super) fn outside_heap_bytes(&self) -> Option<f64> {
        outside_heap(&self.run, self.container)
    }

    pub(super) fn largest_heap_bytes(&self) -> Option<f64> {
        Some((self.container.limit_bytes? * (1.0 - MARGIN) - self.outside_heap_bytes()?).max(0.0))
    }

    pub(super) fn reason(&self) -> String {
        let mut sentences: Vec<String> = self.page.iter().chain([&self.judgement.reason]).cloned().collect();
        if let (Some(seconds), Some((limit, is_stated))) = (self.seconds_to_limit(), room(&self.run, self.container)) {
            let what = if is_stated { "limit" } else { "present size" };
            sentences.push(format!("It reaches the heap's {what} of {} in {}.", bytes(limit), span(seconds)));
        }
        sentences.extend(self.growing_class().map(|class| format!("The class that grows is {class}.")));
        sentences.join(" ")
    }

    pub(crate) fn missing(&self) -> Option<String> {
        let unnamed = self.judgement.verdict == MemoryVerdict::Leak && self.grown.is_empty();
        let tool = if self.run.clr.is_some() { "dotnet-gcdump report -p PID" } else { "jcmd PID GC.class_histogram" };
        let histograms = || format!("Two or more histograms, minutes apart, to name the class: `{tool}`.");
        self.judgement.missing.clone().or_else(|| unnamed.then(histograms))
    }

    /// What stands out beside the verdict, a sentence or two each.
    pub(super) fn notes(&self) -> Vec<String> {
        let (run, mut notes) = (&self.run, Vec::new());
        if self.restarts > 0 {
            let times = if self.restarts == 1 { "once".into() } else { format!("{} times", self.restarts) };
            let which =
                if self.is_latest_run { "its latest run" } else { "an earlier run, as the latest shows too little" };
            notes.push(format!("The process restarted {times}. The verdict is on {which}."));
        }
        if let Some((count, cause)) = run.induced.as_ref().filter(|(count, _)| *count > 0) {
            notes.push(format!("Induced collections: {count} ({cause})."));
        }
        if let Some(share) = run.gc_time_share.filter(|share| *share >= NOTABLE_GC_TIME) {
            notes.push(format!("Collections stop the application {:.0}% of the time.", share * 100.0));
        }
        if let Some(clr) = &run.clr {
            if clr.large_object_churn {
                notes.push("Short-lived large objects are forcing gen 2 collections. Reuse or pool them.".into());
            }
            if let Some(share) = clr.free_share.filter(|_| clr.fragmented) {
                let percent = share * 100.0;
                notes.push(format!(
                    "{percent:.0}% of the heap is free and it does not shrink: fragmentation or pinning."
                ));
            }
        }
        notes.extend(self.sizing());
        notes
    }

    fn sizing(&self) -> Option<String> {
        let limit = bytes(self.container.limit_bytes?);
        let Some(footprint) = self.container.footprint_bytes else {
            return Some(format!("To size the heap for a container of {limit}, give the process's footprint too."));
        };
        let (Some(outside), Some(largest)) = (self.outside_heap_bytes(), self.largest_heap_bytes()) else {
            return Some(format!(
                "The heap cannot be sized: its committed size is unknown or above the footprint of {}. Measure the \
                 footprint once the whole heap has been used.",
                bytes(footprint)
            ));
        };
        let trouble = match (self.judgement.floor_bytes(), self.run.limit_bytes) {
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

/// Unknown when part of the committed heap has never been touched, and so is not in the footprint.
fn outside_heap(run: &Run, container: Container) -> Option<f64> {
    Some(container.footprint_bytes? - run.committed_bytes?).filter(|outside| *outside >= 0.0)
}

/// How large the heap can get, and whether that was stated by the log or the caller.
fn room(run: &Run, container: Container) -> Option<(f64, bool)> {
    let in_container =
        container.limit_bytes.map(|limit| (limit - outside_heap(run, container).unwrap_or(0.0)).max(0.0));
    let stated = [run.limit_bytes, in_container].into_iter().flatten().reduce(f64::min);
    stated.map(|limit| (limit, true)).or_else(|| Some((judge::limit(run)?, false)))
}

fn seconds_to(limit: f64, run: &Run, judgement: &RunJudgement) -> Option<f64> {
    let line = judgement.line.filter(|_| judgement.verdict == MemoryVerdict::Leak)?;
    Some(((limit - line.at(run.seconds)) / line.slope).max(0.0))
}

fn page(run: &Run, judgement: &RunJudgement, container: Container) -> Option<String> {
    let of = |part: f64, whole: f64| format!("{} of {} ({:.0}%)", bytes(part), bytes(whole), 100.0 * part / whole);
    if let Some((footprint, limit)) = container.footprint_bytes.zip(container.limit_bytes)
        && footprint >= (1.0 - MARGIN) * limit
    {
        return Some(format!("The process is near its container's limit: {}.", of(footprint, limit)));
    }
    // Only the lowest recent floor shows what cannot be freed.
    let latest = run.thorough.iter().filter_map(|floors| Some((floors.scope, floors.floors.last()?)));
    let recent = latest.filter(|(_, floor)| floor.seconds >= RECENT_FROM * run.seconds);
    if let Some((scope, &Floor { bytes: floor, .. })) = recent.min_by(|(_, a), (_, b)| a.bytes.total_cmp(&b.bytes))
        && let Some(limit) = judge::ceiling(run, scope)
        && floor >= NEAR_LIMIT * limit
    {
        return Some(format!("The heap is nearly full after collection: {}.", of(floor, limit)));
    }
    let (limit, _) = room(run, container).filter(|(_, is_stated)| *is_stated)?;
    (seconds_to(limit, run, judgement)? < PAGE_SECONDS).then(|| "The heap will be full within the hour.".into())
}
