//! Says why a process's dumps cannot rule out a deadlock, though they show no cycle.
//!
//! A cycle is seen only if every wait on it names an owner. A *suspect* is a thread whose wait names none, and could so
//! hide one. A deadlocked thread never moves, so later dumps clear a suspect by showing it elsewhere, or with more CPU
//! time. That leaves the suspects of the last dump. They are cleared too if they have only just arrived at a place
//! that earlier suspects were seen to leave, which is how a busy but healthy lock looks.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Stack, ThreadState, Timestamp};

use super::evidence::{DumpEvidence, KnownStacks, Sight};
use crate::dump::{ThreadView, is_same_place};
use crate::locks::{TreeRoot, TreeThread, WaitTree};

/// A whole dump speaks for its process for three of the agent's intervals, when only lesser ones follow it.
const WHOLE_DUMP_LASTS_SECONDS: f64 = 90.0;
/// All but the first are JRockit's words.
const MONITOR_KINDS: [&str; 5] = ["monitor", "thin", "fat", "recursive", "biased"];

/// In the order of how little can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Doubt {
    NoLocks,
    VirtualThreads,
    /// A read lock, a lock of `java.util.concurrent` without `jstack -l`, or a mutex.
    NoOwner,
    /// The owner is known, but not which threads wait.
    UnnamedWaiters,
    Initialiser,
    /// The holder of a lock that others want waits, with no timeout, for a thread, a future or a condition.
    HolderWaits,
    /// Such a holder polls or reads, in the same place in dump after dump. It may be waiting for one of its waiters.
    HolderStays,
    /// Threads wait for other threads, through joins, futures, latches, semaphores or full queues.
    UnownedWaits,
    Channels,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Suspect {
    pub(super) doubt: Doubt,
    /// Where it waits.
    pub(super) site: Option<Arc<str>>,
    pub(super) lock_class: Option<String>,
    pub(super) is_joining: bool,
    /// In how many dumps in a row it has been here without moving, and the time of the first of them.
    pub(super) dumps: usize,
    pub(super) since: Timestamp,
    /// Until it has stayed for this many, it is what a healthy lock looks like.
    fewest_dumps: usize,
    /// Other threads were seen to leave this place. For one that has stayed, that was while it was there.
    pub(super) have_others_left: bool,
    /// For telling whether it has moved by the next dump. `None` if the dump does not list the thread.
    #[serde(skip)]
    thread: Option<Whereabouts>,
}

struct Whereabouts {
    id: i64,
    cpu_seconds: Option<f64>,
    stack: Stack,
}

impl Suspect {
    fn new(doubt: Doubt, dump: &DumpEvidence, thread: Option<&ThreadView>, stacks: &mut KnownStacks) -> Self {
        Self {
            doubt,
            site: thread.and_then(|thread| stacks.site(thread.stack)),
            lock_class: None,
            is_joining: thread.is_some_and(|thread| stacks.marks(thread.stack).is_joining),
            dumps: 1,
            since: dump.view.time,
            fewest_dumps: 1,
            have_others_left: false,
            thread: thread.map(|it| Whereabouts { id: it.id, cpu_seconds: it.cpu_seconds, stack: it.stack.clone() }),
        }
    }

    fn has_stayed_since(&self, before: &Whereabouts) -> bool {
        let Some(after) = &self.thread else { return false };
        let has_run = before.cpu_seconds.zip(after.cpu_seconds).is_some_and(|(before, after)| after > before);
        // Polling takes CPU time and gets nowhere.
        (!has_run || self.doubt == Doubt::HolderStays) && is_same_place(&before.stack, &after.stack)
    }
}

/// Takes one process's dumps, oldest first.
#[derive(Default)]
pub(super) struct SuspectFold {
    /// The time of the last dump of each sight, with and without virtual threads.
    last_seen: BTreeMap<(Sight, bool), Timestamp>,
    /// Each with the time of the last dump that showed a thread gone from it.
    places_left: HashMap<(Doubt, Option<Arc<str>>), Timestamp>,
    /// Those of the last whole dump.
    latest: Vec<Suspect>,
}

impl SuspectFold {
    pub(super) fn add(&mut self, dump: &DumpEvidence, stacks: &mut KnownStacks) {
        self.last_seen.insert((dump.sight(), dump.view.facts.uses_virtual_threads), dump.view.time);
        if dump.sight() != Sight::Whole {
            return;
        }
        let previous = std::mem::replace(&mut self.latest, suspects(dump, stacks));
        let positions: HashMap<i64, usize> =
            self.latest.iter().zip(0..).filter_map(|(it, at)| Some((it.thread.as_ref()?.id, at))).collect();
        for before in previous {
            let Some(thread) = &before.thread else { continue };
            match positions.get(&thread.id).map(|&at| &mut self.latest[at]).filter(|it| it.has_stayed_since(thread)) {
                Some(after) => (after.dumps, after.since) = (before.dumps + 1, before.since),
                None => drop(self.places_left.insert((before.doubt, before.site), dump.view.time)),
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        2 * size_of::<Suspect>() * (self.latest.len() + self.places_left.len())
    }

    /// Why the latest dumps cannot show waits at all, if they cannot.
    pub(super) fn blindness(&self, last_time: Timestamp) -> Option<Doubt> {
        let is_recent = |time: &Timestamp| time.seconds_until(last_time) <= WHOLE_DUMP_LASTS_SECONDS;
        let recent = || self.last_seen.iter().filter(|(_, time)| is_recent(time)).map(|(kind, _)| *kind);
        // A dump from before the first virtual thread was whole then, and says nothing about them now.
        let uses_virtual_threads = recent().any(|(_, uses)| uses);
        if recent().any(|kind| kind == (Sight::Whole, uses_virtual_threads)) {
            None
        } else if recent().any(|(sight, _)| sight == Sight::PlatformThreads) {
            Some(Doubt::VirtualThreads)
        } else {
            Some(Doubt::NoLocks)
        }
    }

    /// The suspects of the last whole dump that nothing has cleared.
    pub(super) fn uncleared(self) -> Vec<Suspect> {
        let mut all = self.latest;
        for suspect in &mut all {
            let left = self.places_left.get(&(suspect.doubt, suspect.site.clone()));
            suspect.have_others_left = left.is_some_and(|left| suspect.dumps == 1 || *left > suspect.since);
        }
        all.retain(|it| it.dumps >= it.fewest_dumps && (it.dumps > 1 || !it.have_others_left));
        // One thread that waits for another closes no cycle unless it holds a lock, and then it is at the root of a tree.
        if all.iter().filter(|suspect| suspect.doubt == Doubt::UnownedWaits).count() < 2 {
            all.retain(|suspect| suspect.doubt != Doubt::UnownedWaits);
        }
        all
    }
}

fn suspects(dump: &DumpEvidence, stacks: &mut KnownStacks) -> Vec<Suspect> {
    let mut found = Vec::new();
    for tree in &dump.trees {
        for member in tree.at_root() {
            let Some(doubt) = doubt_at_root(dump, tree, member, stacks) else { continue };
            let lock = if tree.root == TreeRoot::Holder { tree.threads.get(1).unwrap_or(member) } else { member };
            let fewest_dumps = match doubt {
                // A monitor with no owner is changing hands.
                Doubt::NoOwner if is_known_monitor(member) => 2,
                // In a convoy, one thread is often caught holding the lock twice in a row.
                Doubt::HolderStays => 3,
                _ => 1,
            };
            let suspect = Suspect::new(doubt, dump, dump.thread(member.id), stacks);
            let site = dump.site(member, member.waiter_site.as_deref(), stacks);
            found.push(Suspect { site, lock_class: lock.known_class().map(String::from), fewest_dumps, ..suspect });
        }
    }
    for thread in dump.outside_trees() {
        let doubt = match stacks.marks(thread.stack).waits_in_own_code {
            _ if stacks.may_await_initialiser(thread) => Doubt::Initialiser,
            true if stacks.awaits_another_thread(thread) => Doubt::UnownedWaits,
            true if dump.is_blocked_goroutine(thread) => Doubt::Channels,
            _ => continue,
        };
        found.push(Suspect::new(doubt, dump, Some(thread), stacks));
    }
    found
}

fn doubt_at_root(dump: &DumpEvidence, tree: &WaitTree, member: &TreeThread, stacks: &mut KnownStacks) -> Option<Doubt> {
    let thread = dump.thread(member.id);
    let state = thread.map(|thread| thread.state);
    match tree.root {
        TreeRoot::Cycle | TreeRoot::Stated => None,
        TreeRoot::NoOwner if state == Some(ThreadState::TimedWaiting) => None,
        TreeRoot::NoOwner if member.awaits_a_class() => Some(Doubt::Initialiser),
        TreeRoot::NoOwner => Some(Doubt::NoOwner),
        TreeRoot::Holder if thread.is_some_and(|it| stacks.may_await_initialiser(it)) => Some(Doubt::Initialiser),
        TreeRoot::Holder => Some(match state {
            Some(ThreadState::Waiting) => Doubt::HolderWaits,
            Some(ThreadState::Runnable | ThreadState::TimedWaiting) => Doubt::HolderStays,
            // It is blocked with no wait of its own, or is not in the dump, so it may be among another lock's waiters.
            Some(ThreadState::Blocked | ThreadState::Unknown) | None => Doubt::UnnamedWaiters,
        }),
    }
}

/// The dump names the monitor, and would name its owner if it had one.
fn is_known_monitor(member: &TreeThread) -> bool {
    member.lock_kind.as_deref().is_some_and(|kind| MONITOR_KINDS.contains(&kind)) && !member.has_unknown_lock()
}
