//! The little that findings need of one dump. Its threads pass through once, and only the interesting ones are kept.

use foldhash::{HashMap, HashSet};
use tepui_schemas::{CUT_SUFFIX, LockWait, Thread, ThreadState};

use super::go_runs::Goroutines;
use crate::app_frames::OwnCode;
use crate::locks::{DumpName, TreeThread, WaitTree, wait_trees};

/// Formats that do not show every thread's waits for locks.
const FORMATS_WITHOUT_LOCKS: [&str; 4] = ["py-spy", "faulthandler", "gdb", "hot-threads"];
const GO_FORMAT: &str = "goroutines";
/// Calls that return only when some other thread acts, matched by their starts. A thread that takes from a queue or
/// awaits a condition is left out, since that is also how a healthy worker waits for work.
const WAITS_FOR_A_THREAD: [&str; 10] = [
    "java.lang.Thread.join",
    "java.util.concurrent.CompletableFuture.get",
    "java.util.concurrent.CompletableFuture.join",
    "java.util.concurrent.FutureTask.get",
    "java.util.concurrent.ForkJoinTask.get",
    "java.util.concurrent.ForkJoinTask.join",
    "java.util.concurrent.CountDownLatch.await",
    "java.util.concurrent.CyclicBarrier.await",
    "java.util.concurrent.Semaphore.acquire",
    "java.util.concurrent.Exchanger.exchange",
];
/// The JDK starts these only once the program has used a virtual thread.
const VIRTUAL_THREAD_HELPERS: [&str; 2] = ["VirtualThread-unparker", "VirtualThread-unblocker"];
const CARRIER_FRAME: &str = "jdk.internal.vm.Continuation.run";
/// Every JVM has this thread from start to end, so its native id tells one JVM from another.
const LIFELONG_THREAD: &str = "Reference Handler";

/// How much of a process's waiting a dump can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sight {
    NoLocks,
    /// The JVM has virtual threads, and the dump leaves them out.
    PlatformThreads,
    Whole,
}

#[derive(Debug)]
pub struct DumpEvidence {
    pub name: DumpName,
    /// Empty until it is known.
    pub format: String,
    pub(super) trees: Vec<WaitTree>,
    /// For each tree, whether it is to be drawn.
    pub(super) is_picked: Vec<bool>,
    /// By id: those in a tree, and those that may wait for another thread in a way that no lock shows.
    pub(super) threads: HashMap<i64, Thread>,
    pub(super) thread_count: usize,
    pub(super) process_mark: Option<i64>,
    /// Kept only for a Go dump whose labels name no process.
    pub(super) goroutines: Option<Goroutines>,
    has_main_goroutine: bool,
    in_trees: HashSet<i64>,
    /// JDK 21's `Thread.dump_to_file` gives no thread a state, and `jstack -F` only those that run.
    stateless_threads: usize,
    pub(super) has_virtual_threads: bool,
    /// `Thread.dump_to_file`, the one form that lists virtual threads, gives no thread a native id or a daemon flag.
    has_platform_details: bool,
}

impl DumpEvidence {
    pub fn new(name: DumpName, waits: &[LockWait]) -> Self {
        let trees = wait_trees(waits);
        Self {
            name,
            format: String::new(),
            in_trees: trees.iter().flat_map(|tree| &tree.threads).filter_map(|thread| thread.id).collect(),
            is_picked: vec![true; trees.len()],
            trees,
            threads: HashMap::default(),
            thread_count: 0,
            process_mark: None,
            goroutines: None,
            has_main_goroutine: false,
            stateless_threads: 0,
            has_virtual_threads: false,
            has_platform_details: false,
        }
    }

    /// Call once [`DumpEvidence::format`] is set. Returns whether the thread is kept, and so takes memory.
    pub fn add_thread(&mut self, thread: Thread) -> bool {
        self.thread_count += 1;
        self.stateless_threads += usize::from(thread.state == ThreadState::Unknown);
        self.has_platform_details |= thread.native_id.is_some() || thread.daemon.is_some();
        self.has_virtual_threads |= VIRTUAL_THREAD_HELPERS.contains(&thread.name.as_str())
            || thread.stack.names().any(|name| name == CARRIER_FRAME);
        if thread.name == LIFELONG_THREAD {
            self.process_mark = thread.native_id;
        }
        self.has_main_goroutine |= thread.id == 1;
        if self.is_go() && ["host", "instance"].iter().all(|label| self.name.labels.get(label).is_empty()) {
            self.goroutines.get_or_insert_default().add(&thread);
        }
        let is_kept = self.in_trees.contains(&thread.id)
            || awaits_another_thread(&thread)
            || may_await_initialiser(&thread)
            || self.is_blocked_goroutine(&thread);
        if is_kept {
            self.threads.insert(thread.id, thread);
        }
        is_kept
    }

    /// Leaves out of the summary, but not of the findings, the trees that have none of the threads that `is_picked`.
    pub fn draw_only_trees_with(&mut self, is_picked: impl Fn(Option<i64>) -> bool) {
        self.is_picked = self.trees.iter().map(|tree| tree.threads.iter().any(|thread| is_picked(thread.id))).collect();
    }

    pub(super) fn sight(&self) -> Sight {
        if self.is_cut()
            || 2 * self.stateless_threads > self.thread_count
            || FORMATS_WITHOUT_LOCKS.contains(&self.format.as_str())
        {
            Sight::NoLocks
        } else if self.has_virtual_threads && self.has_platform_details {
            Sight::PlatformThreads
        } else {
            Sight::Whole
        }
    }

    /// Whether threads are missing from either end.
    pub(super) fn is_cut(&self) -> bool {
        self.format.ends_with(CUT_SUFFIX) || (self.is_go() && !self.has_main_goroutine)
    }

    pub(super) fn is_go(&self) -> bool {
        self.format.trim_end_matches(CUT_SUFFIX) == GO_FORMAT
    }

    pub(super) fn is_in_a_tree(&self, thread: &Thread) -> bool {
        self.in_trees.contains(&thread.id)
    }

    /// On a channel or in package `sync`, where only another goroutine can wake it. A `select` may have a timer.
    pub(super) fn is_blocked_goroutine(&self, thread: &Thread) -> bool {
        let reason = thread.detail.as_deref().unwrap_or("");
        self.is_go() && !thread.idle && ["chan ", "sync.", "semacquire"].iter().any(|start| reason.starts_with(start))
    }

    pub(super) fn thread(&self, member: &TreeThread) -> Option<&Thread> {
        self.threads.get(&member.id?)
    }

    /// The thread's innermost function of the service's own code, or else `fallback`.
    pub(super) fn site(&self, member: &TreeThread, fallback: Option<&str>, own_code: &mut OwnCode) -> Option<String> {
        let own = self.thread(member).and_then(|thread| own_code.innermost(&thread.stack));
        own.map(|frame| frame.name()).or(fallback).map(String::from)
    }
}

pub(super) fn is_joining(thread: &Thread) -> bool {
    thread.stack.names().any(|name| name == "java.lang.Thread.join")
}

/// With no timeout. No dump says which thread it waits for.
pub(super) fn awaits_another_thread(thread: &Thread) -> bool {
    let is_such_a_wait = |name: &str| {
        WAITS_FOR_A_THREAD.iter().any(|start| name.starts_with(start))
            || (name.starts_with("java.util.concurrent.") && name.ends_with("Queue.put"))
    };
    thread.state == ThreadState::Waiting && thread.stack.names().any(is_such_a_wait)
}

/// A thread that waits for a class's initialiser is runnable. Old forms of `jstack` add `in Object.wait()`. The forms
/// with no native ids add nothing, so there any thread inside an initialiser may be waiting for another.
pub(super) fn may_await_initialiser(thread: &Thread) -> bool {
    let is_marked = thread.detail.as_deref() == Some("in Object.wait()")
        && thread.stack.names().next_back().is_some_and(|leaf| !leaf.starts_with("java.lang.Object.wait"));
    let is_initialising = || thread.stack.names().any(|name| name.ends_with(".<clinit>"));
    thread.state == ThreadState::Runnable && (is_marked || (thread.native_id.is_none() && is_initialising()))
}
