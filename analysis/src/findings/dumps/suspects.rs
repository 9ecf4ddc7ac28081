//! Says why a process's dumps cannot rule out a deadlock, though they show no cycle.
//!
//! A cycle is seen only if every wait on it names an owner. A *suspect* is a thread whose wait names none, and could so
//! hide one. A deadlocked thread never moves, so later dumps clear a suspect by showing it elsewhere, or with more CPU
//! time. That leaves the suspects of the last dump. They are cleared too if they have only just arrived at a place
//! that earlier suspects were seen to leave, which is how a busy but healthy lock looks.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Thread, ThreadState, Timestamp};

use super::evidence::{DumpEvidence, Sight, awaits_another_thread, may_await_initialiser};
use super::process::Process;
use crate::app_frames::OwnCode;
use crate::locks::{TreeRoot, TreeThread, WaitTree};

/// A whole dump speaks for its process for three of the agent's intervals, when only lesser ones follow it.
const WHOLE_DUMP_LASTS_SECONDS: f64 = 90.0;
/// All but the first are JRockit's words.
const MONITOR_KINDS: [&str; 5] = ["monitor", "thin", "fat", "recursive", "biased"];

/// In the order of how little can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

pub(super) struct Suspect<'a> {
    pub(super) doubt: Doubt,
    /// Where it waits.
    pub(super) site: Option<String>,
    pub(super) lock_class: Option<&'a str>,
    pub(super) thread: Option<&'a Thread>,
    /// In how many dumps in a row it has been here without moving, and the time of the first of them.
    pub(super) dumps: usize,
    pub(super) since: Timestamp,
    /// Until it has stayed for this many, it is what a healthy lock looks like.
    fewest_dumps: usize,
    /// Other threads were seen to leave this place.
    pub(super) have_others_left: bool,
}

/// Why the process's latest dumps cannot show waits at all, if they cannot.
pub(super) fn blindness(process: &Process) -> Option<Doubt> {
    let is_recent =
        |dump: &&&DumpEvidence| dump.name.time.seconds_until(process.last_time()) <= WHOLE_DUMP_LASTS_SECONDS;
    let recent = || process.dumps.iter().rev().take_while(is_recent);
    // A dump from before the first virtual thread was whole then, and says nothing about them now.
    let uses_virtual_threads = recent().any(|dump| dump.has_virtual_threads);
    if recent().any(|dump| dump.sight() == Sight::Whole && dump.has_virtual_threads == uses_virtual_threads) {
        None
    } else if recent().any(|dump| dump.sight() == Sight::PlatformThreads) {
        Some(Doubt::VirtualThreads)
    } else {
        Some(Doubt::NoLocks)
    }
}

/// The suspects of the process's last whole dump that nothing has cleared.
pub(super) fn uncleared<'a>(process: &Process<'a>, own_code: &mut OwnCode) -> Vec<Suspect<'a>> {
    let mut places_left: HashSet<(Doubt, Option<String>)> = HashSet::default();
    let mut previous: Vec<Suspect> = Vec::new();
    for dump in process.dumps.iter().filter(|dump| dump.sight() == Sight::Whole) {
        let mut current = suspects(dump, own_code);
        let positions: HashMap<i64, usize> =
            current.iter().zip(0..).filter_map(|(it, at)| Some((it.thread?.id, at))).collect();
        for before in previous {
            let Some(thread) = before.thread else { continue };
            match positions.get(&thread.id).map(|&at| &mut current[at]).filter(|after| has_stayed(thread, after)) {
                Some(after) => (after.dumps, after.since) = (before.dumps + 1, before.since),
                None => drop(places_left.insert((before.doubt, before.site))),
            }
        }
        previous = current;
    }
    for suspect in &mut previous {
        suspect.have_others_left = places_left.contains(&(suspect.doubt, suspect.site.clone()));
    }
    previous.retain(|it| it.dumps >= it.fewest_dumps && (it.dumps > 1 || !it.have_others_left));
    // One thread that waits for another closes no cycle unless it holds a lock, and then it is at the root of a tree.
    if previous.iter().filter(|suspect| suspect.doubt == Doubt::UnownedWaits).count() < 2 {
        previous.retain(|suspect| suspect.doubt != Doubt::UnownedWaits);
    }
    previous
}

fn has_stayed(before: &Thread, suspect: &Suspect) -> bool {
    let Some(after) = suspect.thread else { return false };
    let has_run = before.cpu_seconds.zip(after.cpu_seconds).is_some_and(|(before, after)| after > before);
    // Polling takes CPU time and gets nowhere.
    (!has_run || suspect.doubt == Doubt::HolderStays) && before.stack.names().eq(after.stack.names())
}

fn suspects<'a>(dump: &'a DumpEvidence, own_code: &mut OwnCode) -> Vec<Suspect<'a>> {
    let (mut found, since) = (Vec::new(), dump.name.time);
    for tree in &dump.trees {
        for member in tree.at_root() {
            let Some(doubt) = doubt_at_root(dump, tree, member) else { continue };
            let lock = if tree.root == TreeRoot::Holder { tree.threads.get(1).unwrap_or(member) } else { member };
            let fewest_dumps = match doubt {
                // A monitor with no owner is changing hands.
                Doubt::NoOwner if is_known_monitor(member) => 2,
                // In a convoy, one thread is often caught holding the lock twice in a row.
                Doubt::HolderStays => 3,
                _ => 1,
            };
            let (site, thread) = (dump.site(member, member.waiter_site.as_deref(), own_code), dump.thread(member));
            found.push(Suspect {
                doubt,
                site,
                lock_class: lock.lock_class.as_deref(),
                thread,
                dumps: 1,
                since,
                fewest_dumps,
                have_others_left: false,
            });
        }
    }
    let mut others: Vec<&Thread> = dump.threads.values().filter(|thread| !dump.is_in_a_tree(thread)).collect();
    others.sort_by_key(|thread| thread.id);
    for thread in others {
        let site = own_code.innermost(&thread.stack).map(|frame| frame.name().to_owned());
        let doubt = match waits_in_own_code(thread, site.as_deref()) {
            _ if may_await_initialiser(thread) => Doubt::Initialiser,
            true if awaits_another_thread(thread) => Doubt::UnownedWaits,
            true if dump.is_blocked_goroutine(thread) => Doubt::Channels,
            _ => continue,
        };
        found.push(Suspect {
            doubt,
            site,
            lock_class: None,
            thread: Some(thread),
            dumps: 1,
            since,
            fewest_dumps: 1,
            have_others_left: false,
        });
    }
    found
}

fn doubt_at_root(dump: &DumpEvidence, tree: &WaitTree, member: &TreeThread) -> Option<Doubt> {
    let thread = dump.thread(member);
    let state = thread.map(|thread| thread.state);
    match tree.root {
        TreeRoot::Cycle | TreeRoot::Stated => None,
        TreeRoot::NoOwner if state == Some(ThreadState::TimedWaiting) => None,
        TreeRoot::NoOwner if member.lock_kind.as_deref() == Some("class_init") => Some(Doubt::Initialiser),
        TreeRoot::NoOwner => Some(Doubt::NoOwner),
        TreeRoot::Holder if thread.is_some_and(may_await_initialiser) => Some(Doubt::Initialiser),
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
    member.lock_kind.as_deref().is_some_and(|kind| MONITOR_KINDS.contains(&kind))
        && !member.lock_id.as_deref().unwrap_or("").starts_with("unknown-")
}

/// Whether `site` itself waits, and not some library that it called. Libraries park their own threads all the time.
fn waits_in_own_code(thread: &Thread, site: Option<&str>) -> bool {
    let is_waiting_code = |name: &&str| {
        ["java.", "jdk.", "sun.misc.", "runtime.", "sync.", "internal/"].iter().any(|it| name.starts_with(it))
    };
    site.is_some() && thread.stack.names().rfind(|name| !is_waiting_code(name)) == site
}
