//! Sorts one service's dumps into processes, and follows something that they show from dump to dump.

use std::collections::BTreeMap;

use tepui_schemas::{Labels, Timestamp};

use super::evidence::{DumpEvidence, Sight};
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

    /// Whether what `dump` shows must be taken to go on: no later dump that could show it is without it.
    fn is_last_word(&self, dump: &DumpEvidence) -> bool {
        let mut later = self.dumps.iter().rev().take_while(|other| other.name.time > dump.name.time);
        !self.has_ended && !later.any(|other| other.sight() >= dump.sight() && other.sight() > Sight::NoLocks)
    }
}

pub(super) fn processes(dumps: &[DumpEvidence]) -> Vec<Process<'_>> {
    let mut in_order: Vec<&DumpEvidence> = dumps.iter().collect();
    in_order.sort_by_key(|dump| dump.name.time);
    // Files with no labels may be of several JVMs, and labels outlive a restart, so the JVM's own mark counts too.
    let mut last_marks: BTreeMap<Vec<(&str, &str)>, Option<i64>> = BTreeMap::new();
    let mut grouped: BTreeMap<_, Vec<&DumpEvidence>> = BTreeMap::new();
    for dump in in_order {
        let labels: Vec<_> = dump.name.labels.iter().filter(|(name, _)| *name != TRIGGER_LABEL).collect();
        let mark = last_marks.entry(labels.clone()).or_default();
        *mark = dump.process_mark.or(*mark);
        grouped.entry((labels, *mark)).or_default().push(dump);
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
}

/// Every tree of every dump.
pub(super) fn sightings<'a>(processes: &'a [Process<'a>]) -> impl Iterator<Item = Sighting<'a>> {
    processes.iter().flat_map(|process| {
        process.dumps.iter().flat_map(move |dump| dump.trees.iter().map(move |tree| Sighting { process, dump, tree }))
    })
}

/// All the sightings of one cause.
pub(super) struct Episode<'a> {
    /// The largest tree: of those that go on, if any does.
    pub(super) worst: Sighting<'a>,
    /// Likewise the processes in which it goes on, if there are any.
    pub(super) place: Place,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    pub(super) ongoing: bool,
}

impl<'a> Episode<'a> {
    pub(super) fn of(sightings: &[Sighting<'a>]) -> Option<Self> {
        let live: Vec<Sighting> = sightings.iter().copied().filter(|it| it.process.is_last_word(it.dump)).collect();
        let current = if live.is_empty() { sightings } else { &live };
        let times = sightings.iter().map(|sighting| sighting.dump.name.time);
        Some(Self {
            worst: *current.iter().max_by_key(|it| (it.tree.waiting(), it.dump.name.time))?,
            place: current.iter().map(|sighting| sighting.process.labels).collect(),
            first: times.clone().min()?,
            last: times.max()?,
            ongoing: !live.is_empty(),
        })
    }
}
