//! The wait trees of one service's dumps, with those that are alike shown once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tepui_schemas::Timestamp;

use super::Dumps;
use super::process::{Sighting, sightings};
use crate::locks::WaitTree;

/// No one draws more than a few, and the rest are counted.
const MOST_KEPT: usize = 20;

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

impl LockSummary {
    pub(super) fn of(dumps: &Dumps) -> Self {
        let mut alike: BTreeMap<_, Vec<Sighting>> = BTreeMap::new();
        for sighting in sightings(&dumps.processes).filter(|sighting| sighting.is_picked) {
            let tree = sighting.tree;
            // Who happens to be stuck behind a deadlock does not make it another one.
            let telling = if tree.root.is_deadlock() { tree.at_root() } else { &tree.threads };
            let locks: BTreeSet<_> = telling.iter().map(|it| (&it.lock_class, &it.holder_site)).collect();
            alike.entry((tree.root, locks)).or_default().push(sighting);
        }
        let mut all: Vec<AlikeTrees> = alike.values().filter_map(|seen| AlikeTrees::of(seen)).collect();
        all.sort_by_key(|alike| Reverse(alike.waits));
        let (mut deadlocks, mut queues): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.worst.root.is_deadlock());
        let cut = |kept: &mut Vec<AlikeTrees>| kept.drain(kept.len().min(MOST_KEPT)..).count();
        Self {
            dumps: dumps.processes.iter().map(|process| process.dumps.len()).sum(),
            more_deadlocks: cut(&mut deadlocks),
            more_queues: cut(&mut queues),
            deadlocks,
            queues,
        }
    }
}

impl AlikeTrees {
    fn of(seen: &[Sighting]) -> Option<Self> {
        let worst = seen.iter().max_by_key(|it| (it.tree.waiting(), it.dump.name.time))?;
        let dumps: BTreeSet<&str> = seen.iter().map(|it| it.dump.name.id.as_str()).collect();
        let hosts: BTreeSet<&str> = seen.iter().map(|it| it.dump.name.labels.get("host")).collect();
        Some(Self {
            worst: worst.tree.clone(),
            time: worst.dump.name.time,
            host: worst.dump.name.labels.get("host").into(),
            trees: seen.len(),
            dumps: dumps.len(),
            hosts: hosts.into_iter().filter(|host| !host.is_empty()).map(String::from).collect(),
            waits: seen.iter().map(|it| it.tree.waiting()).sum(),
        })
    }
}
