//! The wait trees of one service's dumps, with those that are alike shown once.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tepui_schemas::{ProfileId, Timestamp};

use super::Dumps;
use crate::dump::DumpView;
use crate::locks::{TreeRoot, WaitTree};

/// No one draws more than a few, and the rest are counted.
const MOST_KEPT: usize = 20;
const BYTES_PER_TREE_THREAD: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LockSummary {
    pub dumps: usize,
    /// Most waits first.
    pub deadlocks: Vec<AlikeTrees>,
    pub queues: Vec<AlikeTrees>,
    /// How many more of each there are.
    pub more_deadlocks: usize,
    pub more_queues: usize,
}

/// Trees that involve the same locks and sites, whichever threads happen to be in them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlikeTrees {
    /// The largest, and when and where it was seen.
    pub worst: WaitTree,
    pub time: Timestamp,
    pub host: String,
    pub trees: usize,
    pub dumps: usize,
    pub hosts: Vec<String>,
    /// In all the trees together.
    pub waits: usize,
}

/// A tree's root, and the class and holder's site of each of its locks.
pub(super) type AlikeKey = (TreeRoot, BTreeSet<(Option<String>, Option<String>)>);

struct Tally {
    trees: AlikeTrees,
    /// The process of the largest tree, which breaks ties whatever order processes come in.
    process: usize,
    last_dump: ProfileId,
}

/// Takes a service's dumps, one whole dump at a time.
#[derive(Default)]
pub(super) struct AlikeFold(BTreeMap<AlikeKey, Tally>);

impl AlikeFold {
    pub(super) fn add<'a>(&mut self, process: usize, dump: &DumpView, trees: impl Iterator<Item = &'a WaitTree>) {
        for tree in trees {
            // Who happens to be stuck behind a deadlock does not make it another one.
            let telling = if tree.root.is_deadlock() { tree.at_root() } else { &tree.threads };
            let locks: BTreeSet<_> = telling.iter().map(|it| (&it.lock_class, &it.holder_site)).collect();
            let key = (tree.root, locks.into_iter().map(|(class, site)| (class.clone(), site.clone())).collect());
            let (time, host) = (dump.time, dump.labels.get("host"));
            let tally = self.0.entry(key).or_insert_with(|| {
                let (worst, hosts) = (tree.clone(), Vec::new());
                let trees = AlikeTrees { worst, time, host: host.into(), trees: 0, dumps: 1, hosts, waits: 0 };
                Tally { trees, process, last_dump: dump.id }
            });
            let alike = &mut tally.trees;
            if (tree.waiting(), time, process) >= (alike.worst.waiting(), alike.time, tally.process) {
                (alike.worst, alike.time, alike.host, tally.process) = (tree.clone(), time, host.into(), process);
            }
            alike.trees += 1;
            alike.dumps += usize::from(std::mem::replace(&mut tally.last_dump, dump.id) != dump.id);
            alike.waits += tree.waiting();
            alike.add_host(host);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.0
            .values()
            .map(|tally| BYTES_PER_TREE_THREAD * (tally.trees.worst.threads.len() + tally.trees.hosts.len()))
            .sum()
    }

    pub(super) fn finish(self) -> Vec<(AlikeKey, AlikeTrees)> {
        self.0.into_iter().map(|(key, tally)| (key, tally.trees)).collect()
    }
}

impl LockSummary {
    /// A key may come several times, for different processes.
    pub(super) fn of(dumps: &Dumps, parts: Vec<(AlikeKey, AlikeTrees)>) -> Self {
        let mut alike: BTreeMap<AlikeKey, AlikeTrees> = BTreeMap::new();
        for (key, part) in parts {
            match alike.entry(key) {
                Entry::Occupied(known) => known.into_mut().add(part),
                Entry::Vacant(new) => drop(new.insert(part)),
            }
        }
        let mut all: Vec<AlikeTrees> = alike.into_values().collect();
        all.sort_by_key(|alike| Reverse(alike.waits));
        let (mut deadlocks, mut queues): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.worst.root.is_deadlock());
        let cut = |kept: &mut Vec<AlikeTrees>| kept.drain(kept.len().min(MOST_KEPT)..).count();
        Self {
            dumps: dumps.processes.iter().map(|process| process.dumps).sum(),
            more_deadlocks: cut(&mut deadlocks),
            more_queues: cut(&mut queues),
            deadlocks,
            queues,
        }
    }
}

impl AlikeTrees {
    fn add_host(&mut self, host: &str) {
        if let Err(position) = self.hosts.binary_search_by(|known| known.as_str().cmp(host))
            && !host.is_empty()
        {
            self.hosts.insert(position, host.into());
        }
    }

    /// Adds those of other processes.
    fn add(&mut self, other: Self) {
        other.hosts.iter().for_each(|host| self.add_host(host));
        self.trees += other.trees;
        self.dumps += other.dumps;
        self.waits += other.waits;
        if (other.worst.waiting(), other.time) >= (self.worst.waiting(), self.time) {
            (self.worst, self.time, self.host) = (other.worst, other.time, other.host);
        }
    }
}
