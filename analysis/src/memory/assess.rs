//! Everything that is said about one process: its verdict, how urgent that is, and what else stands out.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::{bytes, span};
use tepui_schemas::{Labels, Timestamp};

use super::classes::{self, Growth};
use super::judge::{self, MemoryVerdict, RunJudgement};
use super::outside;
use super::room::{Container, Shortage};
use super::run::{Area, Run};
use super::trend::leak_rate;
use crate::findings::Urgency;
use crate::numbers::minute;

/// A leak that reaches a stated limit sooner than this cannot wait for a ticket.
const PAGE_SECONDS: f64 = 3_600.0;
/// A young process's rise is trusted only this many times its age ahead, since most such rises level off.
const FORESIGHT: f64 = 3.0;
/// A run shorter than this share of the process's longest has had no time to show what that one did.
const REPRESENTATIVE_RUN: f64 = 0.25;
/// Collectors aim to stay under this share of the time: G1's default goal is 8%.
const NOTABLE_GC_TIME: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assessment {
    /// Unique among the processes of one answer.
    pub(super) process: String,
    pub labels: Labels,
    /// The run that was judged, with only a sample of its floors.
    pub(crate) run: Run,
    /// The run whose pauses are told, if that is another: the latest, or else the latest in which they were a fault.
    other_paused_run: Option<Box<Run>>,
    pub(super) restarts: usize,
    pub(crate) first_seen: Timestamp,
    pub(crate) last_seen: Timestamp,
    pub(crate) judgement: RunJudgement,
    pub(super) grown: Vec<Growth>,
    pub(super) has_heap_dump: bool,
    pub(super) container: Container,
    /// These two are of the latest run.
    pub(crate) shortage: Option<Shortage>,
    pub(crate) will_soon_be_full: bool,
    /// The areas in which the evidence could have shown a leak.
    pub(crate) examined: Vec<Area>,
    is_latest_run: bool,
}

impl Assessment {
    /// `runs` are one process's, oldest first.
    pub(super) fn new(labels: &Labels, mut runs: Vec<Run>, grown: Vec<Growth>, given: Container) -> Option<Self> {
        let mut judgements: Vec<RunJudgement> = runs.iter().map(judge::judge).collect();
        let latest = runs.len().checked_sub(1)?;
        let container = given.of(&runs[latest]);
        let shortage = container.shortage(&runs[latest]);
        let will_soon_be_full = will_soon_be_full(&runs[latest], &judgements[latest], container);
        let longest = (0..runs.len()).max_by(|&a, &b| runs[a].seconds.total_cmp(&runs[b].seconds))?;
        let is_representative = |&index: &usize| match judgements[index].verdict {
            MemoryVerdict::Leak => true,
            MemoryVerdict::Inconclusive => false,
            _ => runs[index].seconds >= REPRESENTATIVE_RUN * runs[longest].seconds,
        };
        let is_pressing = shortage.is_some() || will_soon_be_full;
        let chosen = if is_pressing { latest } else { (0..runs.len()).rfind(is_representative).unwrap_or(longest) };
        let paused = runs.iter().rposition(|run| run.thrash().is_some() || run.long_pauses().is_some());
        let paused = paused.or_else(|| runs.iter().rposition(|run| run.pauses.is_some())).filter(|at| *at != chosen);
        Some(Self {
            process: String::new(),
            labels: labels.clone(),
            first_seen: runs[0].first,
            last_seen: runs[latest].last,
            examined: Area::ALL.iter().copied().filter(|area| outside::could_show(&runs[chosen], *area)).collect(),
            other_paused_run: paused.map(|at| Box::new(runs[at].clone().with_sampled_floors())),
            run: runs.swap_remove(chosen).with_sampled_floors(),
            restarts: latest,
            judgement: judgements.swap_remove(chosen),
            grown,
            has_heap_dump: false,
            container,
            shortage,
            will_soon_be_full,
            is_latest_run: chosen == latest,
        })
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let runs = self.run.bytes() + self.other_paused_run.as_ref().map_or(0, |run| run.bytes());
        2048 + runs + size_of_val(self.judgement.used.floors.as_slice()) + 2 * size_of_val(self.grown.as_slice())
    }

    pub(crate) fn paused_run(&self) -> &Run {
        self.other_paused_run.as_deref().unwrap_or(&self.run)
    }

    /// Whether no later run has followed `run`.
    pub(crate) fn is_latest(&self, run: &Run) -> bool {
        run.last == self.last_seen
    }

    /// The area that grows or is short of room cannot wait.
    pub(crate) fn is_running_out(&self) -> bool {
        self.shortage.is_some() || self.will_soon_be_full
    }

    /// A rising floor is a ticket, and nearness to a limit is a page. A high peak is neither.
    pub(crate) fn urgency(&self) -> Option<Urgency> {
        let run = self.paused_run();
        let of_pauses = [run.thrash(), run.long_pauses()].into_iter().flatten().filter(|_| self.is_latest(run));
        let of_room =
            [self.is_running_out().then_some(Urgency::Page), self.judgement.is_leak().then_some(Urgency::Ticket)];
        of_pauses.map(|fault| fault.urgency).chain(of_room).flatten().min()
    }

    pub(crate) fn growing_class(&self) -> Option<&str> {
        let floor_rose =
            matches!(self.judgement.verdict, MemoryVerdict::Leak | MemoryVerdict::Inconclusive | MemoryVerdict::Warmup);
        let culprit = classes::culprit(&self.grown).filter(|_| floor_rose && self.judgement.area == Area::Heap);
        culprit.map(|growth| growth.class.as_str())
    }

    pub(super) fn heap_floor_bytes(&self) -> Option<f64> {
        self.judgement.floor_bytes().filter(|_| self.judgement.area == Area::Heap)
    }

    /// Where the evidence states no limit, [`Self::limit_bytes`] is the heap's largest size so far.
    pub(crate) fn has_a_stated_limit(&self) -> bool {
        self.container.room(&self.run, &self.judgement).is_some_and(|(_, is_stated)| is_stated)
    }

    pub(crate) fn limit_bytes(&self) -> Option<f64> {
        self.container.room(&self.run, &self.judgement).map(|(limit, _)| limit)
    }

    /// From the end of the run that was judged.
    pub(crate) fn seconds_to_limit(&self) -> Option<f64> {
        let is_there =
            self.shortage.as_ref().is_some_and(|it| it.area == self.judgement.area) && self.run.has_run_out();
        if is_there && self.judgement.is_leak() {
            Some(0.0)
        } else {
            seconds_to(self.limit_bytes()?, &self.run, &self.judgement)
        }
    }

    pub(super) fn reason(&self) -> String {
        let mut sentences: Vec<String> = self.shortage.iter().map(|shortage| shortage.text.clone()).collect();
        sentences.push(self.judgement.reason.clone());
        if let Some((slowest, _)) =
            self.judgement.rates().filter(|(slowest, _)| self.judgement.is_loose() && *slowest > 0.0)
        {
            sentences
                .push(format!("These floors also hold garbage, so the leak may be as slow as {}.", leak_rate(slowest)));
        }
        if let Some((seconds, limit)) =
            self.seconds_to_limit().filter(|it| *it >= 1.0 && self.is_latest_run).zip(self.limit_bytes())
        {
            let what = if self.has_a_stated_limit() { "its limit" } else { "the heap's present size" };
            let when = span(seconds);
            sentences.push(format!("It reaches {what} of {} about {when} after the evidence ends.", bytes(limit)));
        }
        sentences.extend(self.growing_class().map(|class| format!("The class that grows is {class}.")));
        sentences.join(" ")
    }

    pub(crate) fn missing(&self) -> Option<String> {
        let to_name_it = match self.judgement.area {
            _ if !self.judgement.is_leak() => None,
            Area::Heap if self.has_heap_dump || !self.grown.is_empty() => None,
            Area::Metaspace if self.has_heap_dump => None,
            Area::Heap if self.run.clr.is_some() => {
                Some("Two or more histograms, minutes apart, to name the class: `dotnet-gcdump report -p PID`.")
            }
            Area::Heap => Some("A heap dump, to name the field that keeps it: `jcmd PID GC.heap_dump FILE`."),
            Area::Metaspace => Some("A heap dump, to see what keeps the class loaders: `jcmd PID GC.heap_dump FILE`."),
            Area::Native if self.run.footprint.as_ref().is_some_and(|it| it.categories.is_empty()) => {
                Some("The JVM's own account, by starting it with `-XX:NativeMemoryTracking=summary`.")
            }
            Area::Native => Some(
                "A heap dump, for the objects that own it, or a recording by `asprof --nativemem`, for its callers.",
            ),
        };
        self.judgement.missing.clone().or(to_name_it.map(String::from))
    }

    /// What stands out beside the verdict, a sentence or two each.
    pub(super) fn notes(&self) -> Vec<String> {
        let (run, mut notes) = (&self.run, Vec::new());
        if self.restarts > 0 {
            let times = if self.restarts == 1 { "once".into() } else { format!("{} times", self.restarts) };
            let which =
                if self.is_latest_run { "its latest run" } else { "an earlier run, as the latest shows too little" };
            notes.push(format!("The process restarted {times}. The verdict is on {which}."));
            notes.extend(
                self.other_paused_run
                    .as_ref()
                    .map(|run| format!("The pauses are those of the run from {}.", minute(run.first))),
            );
        }
        if let Some((count, cause)) = run.induced.as_ref().filter(|(count, _)| *count > 0) {
            notes.push(format!("Induced collections: {count} ({cause})."));
        }
        if let Some(fault) = self.paused_run().thrash().or_else(|| self.paused_run().long_pauses()) {
            notes.push(format!("{}. {} {}", fault.headline, fault.detail, fault.advice).replace("  ", " "));
        } else if let Some(share) = run.gc_time_share.filter(|share| *share >= NOTABLE_GC_TIME) {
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
        if self.has_heap_dump {
            notes.push("`tepui diagnose` names the fields that keep most of its heap dump.".into());
        }
        notes.extend(self.container.sizing(run, self.heap_floor_bytes()));
        notes
    }
}

fn seconds_to(limit: f64, run: &Run, judgement: &RunJudgement) -> Option<f64> {
    let line = judgement.line.filter(|_| judgement.is_leak())?;
    Some(((limit - line.at(run.seconds.max(line.to))) / line.slope).max(0.0))
}

fn will_soon_be_full(run: &Run, judgement: &RunJudgement, container: Container) -> bool {
    let horizon = run.age_at(run.seconds).map_or(PAGE_SECONDS, |age| PAGE_SECONDS.min(FORESIGHT * age));
    let stated = container.room(run, judgement).filter(|(_, is_stated)| *is_stated);
    stated.and_then(|(limit, _)| seconds_to(limit, run, judgement)).is_some_and(|seconds| seconds < horizon)
}
