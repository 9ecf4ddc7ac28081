//! Says why a process's dumps cannot rule out a deadlock, though they show no cycle.
//!
//! A cycle is seen only if every wait on it names an owner. A *suspect* is a thread whose wait names none, and could so
//! hide one. A deadlocked thread never moves, so later dumps clear a suspect by showing it elsewhere, or with more CPU
//! time. That leaves the suspects of the last dump. They are cleared too if they have only just arrived at a place
//! that earlier suspects were seen to leave, which is how a busy but healthy lock looks.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Thread, ThreadState};

use super::evidence::{DumpEvidence, Sight, awaits_initialiser, is_joining};
use super::process::Process;
use crate::app_frames::OwnCode;
use crate::locks::{TreeRoot, TreeThread, WaitTree};

/// A whole dump speaks for its process for this long, when only lesser ones follow it.
const WHOLE_DUMP_LASTS_SECONDS: f64 = 300.0;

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
    Joins,
    Channels,
}

pub(super) struct Suspect<'a> {
    pub(super) doubt: Doubt,
    /// Where it waits.
    pub(super) site: Option<String>,
    pub(super) lock_class: Option<&'a str>,
    pub(super) thread: Option<&'a Thread>,
    /// A monitor with no owner is changing hands, unless its waiter stays.
    counts_only_if_it_stays: bool,
}

/// Why the process's latest dumps cannot show waits at all, if they cannot.
pub(super) fn blindness(process: &Process) -> Option<Doubt> {
    let is_recent =
        |dump: &&&DumpEvidence| dump.name.time.seconds_until(process.last_time()) <= WHOLE_DUMP_LASTS_SECONDS;
    match process.dumps.iter().rev().take_while(is_recent).map(|dump| dump.sight()).max()? {
        Sight::NoLocks => Some(Doubt::NoLocks),
        Sight::PlatformThreads => Some(Doubt::VirtualThreads),
        Sight::Whole => None,
    }
}

/// The suspects of the process's last whole dump that nothing has cleared.
pub(super) fn uncleared<'a>(process: &Process<'a>, own_code: &mut OwnCode) -> Vec<Suspect<'a>> {
    let mut places_left: HashSet<(Doubt, Option<String>)> = HashSet::default();
    let (mut previous, mut stayed): (Vec<Suspect>, HashSet<i64>) = Default::default();
    for dump in process.dumps.iter().filter(|dump| dump.sight() == Sight::Whole) {
        let current = suspects(dump, own_code);
        let threads: HashMap<i64, &Thread> =
            current.iter().filter_map(|it| Some((it.thread?.id, it.thread?))).collect();
        stayed.clear();
        for suspect in previous {
            let Some(before) = suspect.thread else { continue };
            if threads.get(&before.id).is_some_and(|after| has_stayed(before, after)) {
                stayed.insert(before.id);
            } else {
                places_left.insert((suspect.doubt, suspect.site));
            }
        }
        previous = current;
    }
    previous.retain(|suspect| {
        let is_passing =
            suspect.counts_only_if_it_stays || places_left.contains(&(suspect.doubt, suspect.site.clone()));
        !is_passing || suspect.thread.is_some_and(|thread| stayed.contains(&thread.id))
    });
    previous
}

fn has_stayed(before: &Thread, after: &Thread) -> bool {
    let has_run = before.cpu_seconds.zip(after.cpu_seconds).is_some_and(|(before, after)| after > before);
    !has_run && before.stack.names().eq(after.stack.names())
}

fn suspects<'a>(dump: &'a DumpEvidence, own_code: &mut OwnCode) -> Vec<Suspect<'a>> {
    let mut found = Vec::new();
    for tree in &dump.trees {
        for member in tree.at_root() {
            let Some(doubt) = doubt_at_root(dump, tree, member) else { continue };
            let lock = if tree.root == TreeRoot::Holder { tree.threads.get(1).unwrap_or(member) } else { member };
            found.push(Suspect {
                doubt,
                site: dump.site(member, member.waiter_site.as_deref(), own_code),
                lock_class: lock.lock_class.as_deref(),
                thread: dump.thread(member),
                counts_only_if_it_stays: doubt == Doubt::NoOwner && is_known_monitor(member),
            });
        }
    }
    let mut others: Vec<&Thread> = dump.threads.values().filter(|thread| !dump.is_in_a_tree(thread)).collect();
    others.sort_by_key(|thread| thread.id);
    let mut joiners = Vec::new();
    for thread in others {
        let site = own_code.innermost(&thread.stack).map(|frame| frame.name().to_owned());
        let is_own_wait = waits_in_own_code(thread, site.as_deref());
        let suspect =
            |doubt| Suspect { doubt, site, lock_class: None, thread: Some(thread), counts_only_if_it_stays: false };
        if awaits_initialiser(thread) {
            found.push(suspect(Doubt::Initialiser));
        } else if is_own_wait && is_joining(thread) {
            joiners.push(suspect(Doubt::Joins));
        } else if is_own_wait && dump.is_blocked_goroutine(thread) {
            found.push(suspect(Doubt::Channels));
        }
    }
    // One thread that joins another closes no cycle unless it holds a lock, and then it is at the root of a tree.
    found.extend(Some(joiners).filter(|joiners| joiners.len() > 1).into_iter().flatten());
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
        TreeRoot::Holder if thread.is_some_and(awaits_initialiser) => Some(Doubt::Initialiser),
        TreeRoot::Holder => match state {
            Some(ThreadState::Waiting) => Some(Doubt::HolderWaits),
            Some(ThreadState::Runnable | ThreadState::TimedWaiting) => None,
            // It is blocked with no wait of its own, or is not in the dump, so it may be among another lock's waiters.
            Some(ThreadState::Blocked | ThreadState::Unknown) | None => Some(Doubt::UnnamedWaiters),
        },
    }
}

/// The dump names the monitor, and would name its owner if it had one.
fn is_known_monitor(member: &TreeThread) -> bool {
    member.lock_kind.as_deref().is_some_and(|kind| MONITOR_KINDS.contains(&kind))
        && !member.lock_id.as_deref().unwrap_or("").starts_with("unknown-")
}

/// Whether `site` itself waits, and not some library that it called. Libraries park their own threads all the time.
fn waits_in_own_code(thread: &Thread, site: Option<&str>) -> bool {
    let is_waiting_code =
        |name: &&str| ["java.", "jdk.", "runtime.", "sync.", "internal/"].iter().any(|it| name.starts_with(it));
    site.is_some() && thread.stack.names().rfind(|name| !is_waiting_code(name)) == site
}

impl Doubt {
    /// For a dump that is blind: what it leaves out, and what to capture.
    pub(super) fn of_blind_dump(self, dump: &DumpEvidence) -> (&'static str, &'static str) {
        match (self, dump.format.as_str()) {
            (Self::VirtualThreads, _) => (
                "This JVM uses virtual threads, and its dumps leave them out",
                "Capture `jcmd PID Thread.dump_to_file -format=json FILE`, which shows their locks from JDK 25.",
            ),
            (_, "py-spy" | "faulthandler") => (
                "Python's dumps do not say which threads wait for a lock",
                "Take several dumps a few seconds apart. `tepui threads` then lists the threads that never move.",
            ),
            (_, "gdb") => (
                "gdb's backtraces do not say who holds a lock",
                "Take several a few seconds apart. `tepui threads` then lists the threads that never move.",
            ),
            _ => {
                ("This form of dump does not show which threads wait for locks", "Capture `jcmd PID Thread.print -l`.")
            }
        }
    }
}
