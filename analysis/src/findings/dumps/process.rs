//! Sorts one service's dumps into processes, and follows something that they show from dump to dump.

use std::collections::{BTreeMap, BTreeSet};

use tepui_schemas::{Labels, Timestamp};

use super::evidence::{DumpEvidence, Sight};
use super::go_runs::GoRuns;
use crate::findings::lives::{Life, have_ended};
use crate::findings::row::Place;
use crate::locks::WaitTree;

/// The agent's label for why it took a dump, which says nothing about whose dump it is.
const TRIGGER_LABEL: &str = "trigger";

pub(super) struct Process<'a> {
    pub(super) labels: &'a Labels,
    /// Oldest first, and at least one.
    pub(super) dumps: Vec<&'a DumpEvidence>,
    pub(super) has_ended: bool,
}

impl Process<'_> {
    pub(super) fn last_time(&self) -> Timestamp {
        self.dumps[self.dumps.len() - 1].name.time
    }

    /// `host/instance`. The JVM's own mark stands in for a missing instance, so that a restarted JVM is another process.
    fn name(&self) -> String {
        let mark = self.dumps[0].process_mark.map(|mark| format!("jvm-{mark}")).unwrap_or_default();
        let instance = Some(self.labels.get("instance")).filter(|instance| !instance.is_empty());
        format!("{}/{}", self.labels.get("host"), instance.unwrap_or(&mark))
    }
}

pub(super) fn processes(dumps: &[DumpEvidence]) -> Vec<Process<'_>> {
    let mut in_order: Vec<&DumpEvidence> = dumps.iter().collect();
    in_order.sort_by_key(|dump| dump.name.time);
    // Files with no labels may be of several JVMs, and labels outlive a restart, so the JVM's own mark counts too.
    let mut last_marks: BTreeMap<Vec<(&str, &str)>, Option<i64>> = BTreeMap::new();
    let mut grouped: BTreeMap<_, Vec<&DumpEvidence>> = BTreeMap::new();
    let mut go_runs: BTreeMap<Vec<(&str, &str)>, GoRuns> = BTreeMap::new();
    for dump in in_order {
        let labels: Vec<_> = dump.name.labels.iter().filter(|(name, _)| *name != TRIGGER_LABEL).collect();
        let mark = last_marks.entry(labels.clone()).or_default();
        *mark = dump.process_mark.or(*mark);
        let go_run = dump.goroutines.as_ref().map(|it| go_runs.entry(labels.clone()).or_default().number_of(it));
        grouped.entry((labels, *mark, go_run)).or_default().push(dump);
    }
    fn life<'a>(dumps: &[&'a DumpEvidence]) -> Life<'a> {
        let (first, last) = (&dumps[0].name, &dumps[dumps.len() - 1].name);
        Life { labels: &first.labels, first: first.time, last: last.time, sightings: dumps.len() }
    }
    let lives: Vec<Life> = grouped.values().map(|dumps| life(dumps)).collect();
    let ended = have_ended(&lives);
    let with_ends = grouped.into_values().zip(ended);
    with_ends.map(|(dumps, has_ended)| Process { labels: &dumps[0].name.labels, dumps, has_ended }).collect()
}

/// One tree in one dump.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub(super) process: &'a Process<'a>,
    pub(super) dump: &'a DumpEvidence,
    pub(super) tree: &'a WaitTree,
    pub(super) is_picked: bool,
}

impl Sighting<'_> {
    /// Whether it must be taken to go on: no later dump that could show it is without it.
    pub(super) fn goes_on(&self) -> bool {
        let Self { process, dump, tree, .. } = self;
        // Another form of dump may show a cycle's threads still waiting, without the owners that close the cycle.
        let still_waits = |later: &DumpEvidence| {
            let is_drawn_too = later.trees.iter().any(|other| other.root.is_deadlock());
            tree.root.is_deadlock()
                && !is_drawn_too
                && tree.at_root().iter().all(|member| later.thread(member).is_some())
        };
        let ends_it =
            |later: &&DumpEvidence| later.sight() >= dump.sight().max(Sight::PlatformThreads) && !still_waits(later);
        let mut later = process.dumps.iter().rev().take_while(|other| other.name.time > dump.name.time);
        !process.has_ended && !later.any(ends_it)
    }
}

/// Every tree of every dump.
pub(super) fn sightings<'a>(processes: &'a [Process<'a>]) -> impl Iterator<Item = Sighting<'a>> {
    let of_dump = |process, dump: &'a DumpEvidence| {
        dump.trees.iter().zip(&dump.is_picked).map(move |(tree, &is_picked)| Sighting {
            process,
            dump,
            tree,
            is_picked,
        })
    };
    processes.iter().flat_map(move |process| process.dumps.iter().flat_map(move |dump| of_dump(process, dump)))
}

/// All the sightings of one cause.
pub(super) struct Episode<'a> {
    /// The largest tree: of those that go on, if any does.
    pub(super) worst: Sighting<'a>,
    /// The place and the times are likewise those of the processes in which it goes on, if there are any.
    pub(super) place: Place,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    pub(super) ongoing: bool,
}

impl<'a> Episode<'a> {
    pub(super) fn of(sightings: &[Sighting<'a>]) -> Option<Self> {
        let live: Vec<Sighting> = sightings.iter().copied().filter(Sighting::goes_on).collect();
        let current = if live.is_empty() { sightings } else { &live };
        let names: BTreeSet<String> = current.iter().map(|sighting| sighting.process.name()).collect();
        let is_current =
            |it: &&Sighting| live.is_empty() || live.iter().any(|other| std::ptr::eq(other.process, it.process));
        let times = sightings.iter().filter(is_current).map(|sighting| sighting.dump.name.time);
        let place: Place = current.iter().map(|sighting| sighting.process.labels).collect();
        Some(Self {
            worst: *current.iter().max_by_key(|it| (it.tree.waiting(), it.dump.name.time))?,
            place: place.with_processes(names),
            first: times.clone().min()?,
            last: times.max()?,
            ongoing: !live.is_empty(),
        })
    }
}
