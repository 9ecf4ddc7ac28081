//! What findings need of one dump while it passes: its wait trees, and the few threads that are of interest.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tepui_schemas::dump_facts::MERGED_FORMAT;
use tepui_schemas::{CUT_SUFFIX, Stack, ThreadState};

use crate::activity::{Activity, Pose, Runtime};
use crate::app_frames::OwnCode;
use crate::dump::{DumpView, ThreadView};
use crate::locks::{TreeThread, WaitTree, wait_trees};
use crate::names::starts_with_any;

/// Formats that do not show every thread's waits for locks.
const FORMATS_WITHOUT_LOCKS: [&str; 5] = ["py-spy", "faulthandler", "gdb", "hot-threads", "hprof"];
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
/// The frames under a function that waits.
const WAITING_CODE: [&str; 6] = ["java.", "jdk.", "sun.misc.", "runtime.", "sync.", "internal/"];
/// A client library like any other: what it awaits comes from another service, and not from a thread of the program's.
const CLIENT_IN_THE_JDK: &str = "jdk.internal.net.http.";
/// More than a service has at one time. Past it they are forgotten, so that a long scan takes bounded memory.
const MOST_KNOWN_STACKS: usize = 1 << 16;

/// How much of a process's waiting a dump can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Sight {
    NoLocks,
    /// The JVM has virtual threads, and the dump leaves them out.
    PlatformThreads,
    Whole,
}

/// What a stack's names say.
#[derive(Clone, Copy)]
pub(super) struct StackMarks {
    waits_for_a_thread: bool,
    is_initialising: bool,
    pub(super) is_joining: bool,
    /// Its site itself waits, and not some library that the site called. Libraries park their own threads all the time.
    pub(super) waits_in_own_code: bool,
}

/// Looks at each distinct stack once.
pub(super) struct KnownStacks {
    pub(super) own_code: OwnCode,
    known: HashMap<Stack, (StackMarks, Option<Arc<str>>)>,
    /// Positions in `activities`.
    numbers: HashMap<Stack, Vec<(Runtime, Pose, usize)>>,
    activities: Vec<Activity>,
}

impl KnownStacks {
    pub(super) fn new(own_code: OwnCode) -> Self {
        Self { own_code, known: HashMap::default(), numbers: HashMap::default(), activities: Vec::new() }
    }

    /// The number holds until [`KnownStacks::forget_if_full`].
    #[inline]
    pub(super) fn activity_number(&mut self, thread: &ThreadView, runtime: Runtime) -> usize {
        let pose = Pose::of(thread.state, thread.detail.filter(|_| runtime == Runtime::Go));
        let known =
            self.numbers.get(thread.stack).and_then(|known| known.iter().find(|it| (it.0, it.1) == (runtime, pose)));
        known.map(|&(.., number)| number).unwrap_or_else(|| {
            let number = self.activities.len();
            self.activities.push(Activity::of(thread.stack, runtime, pose, &mut self.own_code));
            self.numbers.entry(thread.stack.clone()).or_default().push((runtime, pose, number));
            number
        })
    }

    pub(super) fn activity(&self, number: usize) -> &Activity {
        &self.activities[number]
    }

    /// Call between dumps.
    pub(super) fn forget_if_full(&mut self) {
        if self.activities.len() >= MOST_KNOWN_STACKS {
            self.numbers.clear();
            self.activities.clear();
        }
    }

    pub(super) fn marks(&mut self, stack: &Stack) -> StackMarks {
        self.known.get(stack).map(|(marks, _)| *marks).unwrap_or_else(|| self.learn(stack).0)
    }

    /// The innermost function of the service's own code.
    pub(super) fn site(&mut self, stack: &Stack) -> Option<Arc<str>> {
        self.known.get(stack).map(|(_, site)| site.clone()).unwrap_or_else(|| self.learn(stack).1)
    }

    fn learn(&mut self, stack: &Stack) -> (StackMarks, Option<Arc<str>>) {
        let site = self.own_code.innermost(stack).map(|frame| frame.name());
        let is_wait_for_a_thread = |name: &str| {
            starts_with_any(name, &WAITS_FOR_A_THREAD)
                || (name.starts_with("java.util.concurrent.") && name.ends_with("Queue.put"))
        };
        let only_waits = |name: &str| starts_with_any(name, &WAITING_CODE) && !name.starts_with(CLIENT_IN_THE_JDK);
        let marks = StackMarks {
            waits_for_a_thread: stack.names().any(is_wait_for_a_thread),
            is_initialising: stack.names().any(|name| name.ends_with(".<clinit>")),
            is_joining: stack.names().any(|name| name == "java.lang.Thread.join"),
            waits_in_own_code: site.is_some() && stack.names().rfind(|name| !only_waits(name)) == site,
        };
        if self.known.len() >= MOST_KNOWN_STACKS {
            self.known.clear();
        }
        self.known.entry(stack.clone()).or_insert((marks, site.map(Arc::from))).clone()
    }

    /// With no timeout. No dump says which thread it waits for.
    #[inline]
    pub(super) fn awaits_another_thread(&mut self, thread: &ThreadView) -> bool {
        thread.state == ThreadState::Waiting && self.marks(thread.stack).waits_for_a_thread
    }

    /// A thread that waits for a class's initialiser is runnable. Old forms of `jstack` add `in Object.wait()`. The forms
    /// with no native ids add nothing, so there any thread inside an initialiser may be waiting for another.
    #[inline]
    pub(super) fn may_await_initialiser(&mut self, thread: &ThreadView) -> bool {
        let is_marked = || {
            thread.detail == Some("in Object.wait()")
                && thread.stack.names().next_back().is_some_and(|leaf| !leaf.starts_with("java.lang.Object.wait"))
        };
        thread.state == ThreadState::Runnable
            && (is_marked() || (thread.native_id.is_none() && self.marks(thread.stack).is_initialising))
    }
}

pub(super) struct DumpEvidence<'a> {
    pub(super) view: DumpView<'a>,
    pub(super) trees: Vec<WaitTree>,
    pub(super) runtime: Runtime,
    pub(super) is_go: bool,
    /// Threads are missing from either end.
    pub(super) is_cut: bool,
    /// In order of id: those in a tree, and those that may wait for another thread in a way that no lock shows.
    threads: Vec<&'a ThreadView<'a>>,
    in_trees: HashSet<i64>,
}

impl<'a> DumpEvidence<'a> {
    pub(super) fn new(view: DumpView<'a>, stacks: &mut KnownStacks) -> Self {
        let trees = wait_trees(view.waits);
        let in_trees = trees.iter().flat_map(|tree| &tree.threads).filter_map(|thread| thread.id).collect();
        let runtime = Runtime::of_format(view.format);
        let is_go = runtime == Runtime::Go;
        let is_cut = view.format.ends_with(CUT_SUFFIX) || (is_go && !view.ids.contains(&1));
        let mut dump = Self { view, trees, runtime, is_go, is_cut, threads: Vec::new(), in_trees };
        // A thread that failed to unlock may hold a lock while it is idle.
        let idle = if dump.trees.is_empty() { &[] } else { view.threads.all() }.iter().filter(|thread| thread.idle);
        dump.threads.extend(idle.filter(|thread| dump.in_trees.contains(&thread.id)));
        for (_, thread) in view.busy {
            if dump.in_trees.contains(&thread.id)
                || stacks.awaits_another_thread(thread)
                || stacks.may_await_initialiser(thread)
                || dump.is_blocked_goroutine(thread)
            {
                dump.threads.push(thread);
            }
        }
        dump.threads.sort_by_key(|thread| thread.id);
        dump
    }

    pub(super) fn sight(&self) -> Sight {
        let facts = &self.view.facts;
        // JDK 21's `Thread.dump_to_file` gives no thread a state, and `jstack -F` only those that run.
        let lacks_states = 2 * facts.threads_in(ThreadState::Unknown) > facts.threads();
        if self.is_cut || lacks_states || FORMATS_WITHOUT_LOCKS.contains(&self.view.format) {
            Sight::NoLocks
        } else if self.omits_virtual_threads() {
            Sight::PlatformThreads
        } else {
            Sight::Whole
        }
    }

    fn omits_virtual_threads(&self) -> bool {
        self.view.facts.uses_virtual_threads
            && self.view.facts.has_platform_details
            && self.view.format != MERGED_FORMAT
    }

    pub(super) fn lists_every_thread(&self) -> bool {
        !self.is_cut && !self.omits_virtual_threads() && self.view.format != "hot-threads"
    }

    /// Those that may wait for another thread in a way that no lock shows, in order of id.
    pub(super) fn outside_trees(&self) -> impl Iterator<Item = &ThreadView<'a>> {
        self.threads.iter().copied().filter(|thread| !self.in_trees.contains(&thread.id))
    }

    /// On a channel or in package `sync`, where only another goroutine can wake it. A `select` may have a timer.
    pub(super) fn is_blocked_goroutine(&self, thread: &ThreadView) -> bool {
        self.is_go && starts_with_any(thread.detail.unwrap_or(""), &["chan ", "sync.", "semacquire"])
    }

    /// Only if it is of interest.
    pub(super) fn thread(&self, id: Option<i64>) -> Option<&ThreadView<'a>> {
        self.threads.binary_search_by_key(&id?, |thread| thread.id).ok().map(|position| self.threads[position])
    }

    /// The thread's innermost function of the service's own code, or else `fallback`.
    pub(super) fn site(
        &self,
        member: &TreeThread,
        fallback: Option<&str>,
        stacks: &mut KnownStacks,
    ) -> Option<Arc<str>> {
        self.thread(member.id).and_then(|thread| stacks.site(thread.stack)).or_else(|| fallback.map(Arc::from))
    }
}
