//! A dump as the folds over dumps see it. It borrows from the columns that it was read from, so passing a thread to an
//! analysis allocates nothing.

use std::cell::LazyCell;

use tepui_schemas::{DumpFacts, Labels, LockWait, ProfileId, Stack, Thread, ThreadState, Timestamp};

use crate::activity::Runtime;

#[derive(Clone, Copy)]
pub struct DumpView<'a> {
    pub id: ProfileId,
    pub time: Timestamp,
    pub labels: &'a Labels,
    pub format: &'a str,
    pub facts: DumpFacts,
    /// Of every thread, in the dump's order.
    pub ids: &'a [i64],
    /// The threads that are not idle, each with its position in that order.
    pub busy: &'a [(usize, ThreadView<'a>)],
    pub threads: &'a dyn AllThreads,
    /// One for each thread if the dump [`has_goroutines`], and otherwise none.
    pub goroutines: &'a [GoroutineView<'a>],
    pub waits: &'a [LockWait],
}

/// Every thread of a dump, read only when asked for. Most are idle, and most dumps are judged without those.
pub trait AllThreads {
    fn all(&self) -> &[ThreadView<'_>];
}

impl<'a, Read: FnOnce() -> Vec<ThreadView<'a>>> AllThreads for LazyCell<Vec<ThreadView<'a>>, Read> {
    fn all(&self) -> &[ThreadView<'_>] {
        self
    }
}

/// The fields of a [`Thread`] that analyses use.
#[derive(Clone, Copy, Debug)]
pub struct ThreadView<'a> {
    pub id: i64,
    pub native_id: Option<i64>,
    pub name: &'a str,
    pub state: ThreadState,
    pub detail: Option<&'a str>,
    /// The answer, not the source's hint.
    pub idle: bool,
    pub cpu_seconds: Option<f64>,
    pub elapsed_seconds: Option<f64>,
    pub stack: &'a Stack,
}

/// The fields of a [`Thread`] that analyses use only of a goroutine. They are kept apart so that other dumps, which are
/// most, do not pay for them.
#[derive(Clone, Copy, Debug, Default)]
pub struct GoroutineView<'a> {
    pub creator: Option<&'a str>,
    pub creator_id: Option<i64>,
    pub wait_seconds: Option<f64>,
    pub awaited_id: Option<&'a str>,
}

impl<'a> From<&'a Thread> for GoroutineView<'a> {
    fn from(thread: &'a Thread) -> Self {
        let (creator, awaited_id) = (thread.creator.as_deref(), thread.awaited_id.as_deref());
        Self { creator, creator_id: thread.creator_id, wait_seconds: thread.wait_seconds, awaited_id }
    }
}

impl<'a> From<&'a Thread> for ThreadView<'a> {
    fn from(thread: &'a Thread) -> Self {
        let &Thread { id, native_id, state, idle, cpu_seconds, elapsed_seconds, .. } = thread;
        let (name, detail, stack) = (&thread.name, thread.detail.as_deref(), &thread.stack);

        Self { id, native_id, name, state, detail, idle, cpu_seconds, elapsed_seconds, stack }
    }
}

/// Whether two stacks have the same functions, whatever their lines.
pub(crate) fn is_same_place(a: &Stack, b: &Stack) -> bool {
    a == b || (a.frames().len() == b.frames().len() && a.names().rev().eq(b.names().rev()))
}

pub fn has_goroutines(format: &str) -> bool {
    Runtime::of_format(format) == Runtime::Go
}
