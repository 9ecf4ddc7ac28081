//! Tells a leak from churn. Everything here is a pure function of the evidence.
//!
//! A *floor* is the heap in use just after a collection. A high peak may be all garbage, so only a floor that keeps rising
//! shows that objects are kept. Collections of different *scope* (young, mixed, full) leave different amounts of garbage,
//! so floors are compared only within one scope. A *run* is one life of a process, between restarts.
//!
//! `jvm`, `clr` and `footprint` turn evidence into runs. `judge` gives a run its verdict, from the `trend` of its floors
//! and their `climbs`, with an eye on the process's `youth`, the heap's `fullness` and what lies `outside` it. `assess`
//! adds what an operator needs to act on it: the `room` that is left, and the `pauses`.
//!
//! Most thresholds here are judgements and not derived. The captures in `ingest/fixtures/memory/known`, of programs whose
//! behaviour is known, test them as a whole.

mod allocations;
mod assess;
mod choice;
mod classes;
mod climbs;
mod clr;
mod footprint;
mod fullness;
mod judge;
mod jvm;
mod loose;
mod outside;
mod pauses;
mod releases;
pub mod retainers;
mod room;
mod rows;
mod run;
#[cfg(test)]
mod tests;
mod trend;
mod youth;

use std::collections::BTreeMap;

use tepui_schemas::{Labels, units};

pub use self::allocations::{AllocationRow, allocations};
pub use self::assess::Assessment;
pub use self::classes::Histogram;
pub use self::clr::Reading;
pub use self::footprint::ProcessReading;
pub use self::judge::MemoryVerdict;
pub use self::jvm::{Collection, EventView};
pub(crate) use self::pauses::PauseFault;
pub use self::pauses::{PauseCauseRow, PauseRow, PauseSpanRow};
pub use self::releases::{MemoryReleaseRow, by_release};
pub use self::room::Container;
pub use self::rows::{MemoryClassRow, MemoryFloorRow, MemoryRow};
use self::run::Run;
pub use self::run::{Area, FloorScope};
pub(crate) use self::trend::{Floor, kept, leak_rate};

/// A label that gives a process's container limit, so that a whole fleet can be judged against its own limits.
pub const LIMIT_LABEL: &str = "memory_limit";
pub(crate) const MIB: f64 = 1_048_576.0;

/// What is known under one set of labels, in any order.
#[derive(Default)]
pub struct Evidence<'a> {
    pub collections: Vec<Collection<'a>>,
    pub readings: Vec<Reading>,
    pub process_readings: Vec<ProcessReading<'a>>,
    /// By snapshot id.
    pub histograms: BTreeMap<String, Histogram>,
}

/// One assessment for each process, to be passed to [`rank`]. Evidence under different values of [`Labels::COLUMNS`] is of
/// different processes, so it can be assessed apart, and only one process's need be in memory.
pub fn assess(
    evidence: BTreeMap<Labels, Evidence>,
    container: Container,
    is_application: impl Fn(&Labels, &str) -> bool,
) -> Vec<Assessment> {
    let (mut histograms, mut readings, mut by_labels) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (labels, evidence) in evidence {
        by_labels.insert(labels.clone(), [jvm::runs(evidence.collections), clr::runs(evidence.readings)].concat());
        if !evidence.histograms.is_empty() {
            histograms.push((labels.clone(), evidence.histograms.into_values().collect::<Vec<_>>()));
        }
        readings.push((labels, evidence.process_readings));
    }
    for (labels, own) in readings.into_iter().filter(|(_, own)| !own.is_empty()) {
        let has_its_log = |(theirs, runs): &(&Labels, &Vec<Run>)| !runs.is_empty() && can_belong_to(&labels, theirs);
        let owner = by_labels.iter().find(has_its_log).map_or(labels.clone(), |(theirs, _)| theirs.clone());
        footprint::join(own, by_labels.entry(owner).or_default());
    }
    let mut processes = Vec::new();
    for (labels, runs) in by_labels {
        processes.extend(run::into_processes(runs).into_iter().map(|runs| (labels.clone(), runs)));
    }
    for (labels, own) in &histograms {
        if !processes.iter().any(|(process, _)| can_belong_to(labels, process)) {
            let (first, last) = (own.iter().map(|one| one.time).min(), own.iter().map(|one| one.time).max());
            let run = Run { first: first.unwrap_or_default(), last: last.unwrap_or_default(), ..Run::default() };
            processes.push((labels.clone(), vec![run]));
        }
    }
    let assess = |(labels, runs): (Labels, Vec<Run>)| {
        let matching = histograms.iter().filter(|(theirs, _)| can_belong_to(theirs, &labels)).flat_map(|(_, all)| all);
        let own = in_same_folder(matching.collect(), runs.last().map_or("", |run| &run.source));
        let grown = classes::growth(&own, |class| is_application(&labels, class));
        let limit_bytes = container.limit_bytes.or_else(|| units::parse_size(labels.get(LIMIT_LABEL)).ok());
        let mut assessment = Assessment::new(&labels, runs, grown, Container { limit_bytes, ..container })?;
        assessment.has_heap_dump = own.iter().any(|histogram| histogram.is_of_a_dump);
        Some(assessment)
    };
    processes.into_iter().filter_map(assess).collect()
}

/// Names the processes of one answer, and puts the most urgent first.
pub fn rank(mut assessments: Vec<Assessment>) -> Vec<Assessment> {
    let has_only_histograms = |one: &Assessment| one.run.collections.is_none() && one.run.clr.is_none();
    assessments.sort_by(|a, b| (has_only_histograms(a), &a.labels).cmp(&(has_only_histograms(b), &b.labels)));
    name_processes(&mut assessments);
    assessments.sort_by_key(|assessment| {
        (assessment.urgency() != Some(crate::findings::Urgency::Page), assessment.judgement.verdict)
    });
    assessments
}

/// Whether a histogram or a reading can be of this process: the four standard labels agree, and no other label conflicts.
fn can_belong_to(histogram: &Labels, process: &Labels) -> bool {
    Labels::COLUMNS.iter().all(|name| histogram.get(name) == process.get(name))
        && histogram.others().all(|(name, value)| ["", value].contains(&process.get(name)))
}

/// Where unlabelled files of several processes are read together, a log's own histograms are in its folder.
fn in_same_folder<'a>(histograms: Vec<&'a Histogram>, log: &str) -> Vec<&'a Histogram> {
    fn folder(path: &str) -> &str {
        path.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder)
    }
    let near: Vec<_> =
        histograms.iter().copied().filter(|histogram| folder(&histogram.source) == folder(log)).collect();
    if near.len() >= 2 { near } else { histograms }
}

/// `service/host/instance`, with as much more as it takes to tell processes apart.
fn name_processes(assessments: &mut [Assessment]) {
    let details: [fn(usize, &Assessment) -> String; 4] = [
        |_, one| one.labels.get("release").into(),
        |_, one| one.labels.others().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","),
        |_, one| one.run.source.clone(),
        |index, _| format!("#{}", index + 1),
    ];
    for one in assessments.iter_mut() {
        let parts = ["service", "host", "instance"].map(|name| one.labels.get(name));
        one.process = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
    }
    for detail in details {
        let mut by_name: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, one) in assessments.iter().enumerate() {
            by_name.entry(one.process.clone()).or_default().push(index);
        }
        for indexes in by_name.values() {
            let suffixes: Vec<String> =
                indexes.iter().enumerate().map(|(nth, &index)| detail(nth, &assessments[index])).collect();
            if suffixes.iter().any(|one| *one != suffixes[0]) {
                for (&index, detail) in indexes.iter().zip(suffixes).filter(|(_, detail)| !detail.is_empty()) {
                    assessments[index].process += &format!(" {detail}");
                }
            }
        }
    }
}
