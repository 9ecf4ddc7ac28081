//! What is particular to reading `threads`: `idle` is decided here, and a selector can pick single threads. Both are
//! worked out once for each distinct stack of a block.

use std::sync::Arc;

use arrow::array::{Array, ArrowPrimitiveType, PrimitiveArray, RecordBatch};
use arrow::error::ArrowError;
use tepui_analysis::dump::{GoroutineView, ThreadView};
use tepui_analysis::idle::is_idle_thread;
use tepui_schemas::tables::threads::{
    AWAITED_ID, CPU_SECONDS, CREATOR, CREATOR_ID, DETAIL, ELAPSED_SECONDS, IDLE, NAME, NATIVE_ID, STACK, STATE,
    THREAD_ID, WAIT_SECONDS,
};
use tepui_schemas::tables::{AnyColumn, Projection};
use tepui_schemas::{Key, Selector, Stack, Table, ThreadState};
use tepui_store::DumpFile;

/// What [`ThreadRules::apply`] needs, with `name` too if the selector [`picks_threads`].
pub(super) const RULE_INPUTS: &[&dyn AnyColumn] = &[&STACK, &STATE, &IDLE];

/// Whether the selector tells the threads of one dump apart.
pub(crate) fn picks_threads(selector: &Selector) -> bool {
    [Key::Thread, Key::State, Key::Idle, Key::Stack].iter().any(|key| selector.mentions(key))
}

/// The columns of a [`ThreadView`], and perhaps of a [`GoroutineView`].
pub(super) fn viewed_columns(has_details: bool, has_goroutines: bool) -> Projection {
    let others: &[&dyn AnyColumn] = &[&THREAD_ID, &NATIVE_ID, &NAME, &CPU_SECONDS, &ELAPSED_SECONDS];
    let details: &[&dyn AnyColumn] = if has_details { &[&DETAIL] } else { &[] };
    let of_go: &[&dyn AnyColumn] =
        if has_goroutines { &[&CREATOR, &CREATOR_ID, &WAIT_SECONDS, &AWAITED_ID] } else { &[] };
    Projection::only(Table::Threads, RULE_INPUTS).with(others).with(details).with(of_go).coded()
}

/// What has been decided about one stack.
#[derive(Clone, Copy, Default)]
struct Decided {
    /// By the thread's state, and then its stored hint.
    is_idle: [[Option<bool>; 2]; ThreadState::ALL.len()],
    is_picked: Option<bool>,
}

/// For the threads of one block.
pub(super) struct ThreadRules {
    /// Only if it [`picks_threads`].
    selector: Option<Arc<Selector>>,
    stacks: Arc<[Stack]>,
    decided: Vec<Decided>,
}

impl ThreadRules {
    pub(super) fn new(selector: Arc<Selector>, file: &DumpFile) -> Self {
        let decided = vec![Decided::default(); file.stacks.len()];
        Self { selector: picks_threads(&selector).then_some(selector), stacks: file.stacks.clone(), decided }
    }

    /// `stored` has coded columns. Every read of `idle` in a query comes through here, so that none sees the stored hint.
    pub(super) fn apply(&mut self, stored: RecordBatch) -> Result<ThreadColumns, ArrowError> {
        let (numbers, words, hints) = (STACK.of(&stored)?.values(), STATE.coded(&stored)?, IDLE.of(&stored)?.values());
        let by_code: Vec<ThreadState> =
            words.texts.iter().map(|word| word.and_then(ThreadState::parse).unwrap_or_default()).collect();
        let states: Vec<ThreadState> = words.codes.iter().map(|&code| by_code[code as usize]).collect();
        let mut idle = Vec::with_capacity(states.len());
        for ((&number, &state), hint) in numbers.iter().zip(&states).zip(hints) {
            let decide = || is_idle_thread(&Vec::from_iter(self.stacks[number as usize].names()), state, hint);
            idle.push(
                *self.decided[number as usize].is_idle[state as usize][usize::from(hint)].get_or_insert_with(decide),
            );
        }
        let mut picked = None;
        if let Some(selector) = &self.selector {
            let (names, picked) = (NAME.coded(&stored)?, picked.insert(Vec::with_capacity(states.len())));
            for (row, &number) in numbers.iter().enumerate() {
                let has_stack = || selector.matches_stack(self.stacks[number as usize].names());
                picked.push(
                    *self.decided[number as usize].is_picked.get_or_insert_with(has_stack)
                        && selector.matches_idle(idle[row])
                        && selector.accepts(&Key::State, states[row].as_str())
                        && selector.accepts(&Key::Thread, names.get(row).unwrap_or_default()),
                );
            }
        }
        Ok(ThreadColumns { stored, stacks: self.stacks.clone(), states, idle, picked })
    }
}

/// Some threads as they are stored, and what was decided about each.
pub(super) struct ThreadColumns {
    stored: RecordBatch,
    stacks: Arc<[Stack]>,
    states: Vec<ThreadState>,
    pub(super) idle: Vec<bool>,
    /// `None` if the selector names no threads.
    pub(super) picked: Option<Vec<bool>>,
}

/// Makes the view of any row of some [`ThreadColumns`].
pub(super) struct Viewer<'a, View> {
    pub(super) ids: &'a [i64],
    pub(super) idle: &'a [bool],
    pub(super) view: View,
}

impl ThreadColumns {
    /// It must have been read with [`viewed_columns`].
    pub(super) fn viewer<'a>(&'a self) -> Result<Viewer<'a, impl Fn(usize) -> ThreadView<'a>>, ArrowError> {
        let stored = &self.stored;
        let (ids, numbers, native_ids) =
            (THREAD_ID.of(stored)?.values(), STACK.of(stored)?.values(), NATIVE_ID.of(stored)?);
        let (names, details) = (NAME.coded(stored)?, DETAIL.coded(stored).ok());
        let (cpu, ages) = (CPU_SECONDS.of(stored)?, ELAPSED_SECONDS.of(stored)?);
        let view = move |row: usize| ThreadView {
            id: ids[row],
            native_id: optional(native_ids, row),
            name: names.get(row).unwrap_or_default(),
            state: self.states[row],
            detail: details.and_then(|details| details.get(row)),
            idle: self.idle[row],
            cpu_seconds: optional(cpu, row),
            elapsed_seconds: optional(ages, row),
            stack: &self.stacks[numbers[row] as usize],
        };
        Ok(Viewer { ids, idle: &self.idle, view })
    }

    /// It must have been read with the [`viewed_columns`] for goroutines.
    pub(super) fn add_goroutines<'a>(&'a self, views: &mut Vec<GoroutineView<'a>>) -> Result<(), ArrowError> {
        let stored = &self.stored;
        let (creators, creator_ids) = (CREATOR.coded(stored)?, CREATOR_ID.of(stored)?);
        let (waits, awaited_ids) = (WAIT_SECONDS.of(stored)?, AWAITED_ID.coded(stored)?);
        views.extend((0..stored.num_rows()).map(|row| GoroutineView {
            creator: creators.get(row),
            creator_id: optional(creator_ids, row),
            wait_seconds: optional(waits, row),
            awaited_id: awaited_ids.get(row),
        }));
        Ok(())
    }
}

#[inline]
pub(crate) fn optional<Number: ArrowPrimitiveType>(
    column: &PrimitiveArray<Number>,
    row: usize,
) -> Option<Number::Native> {
    column.is_valid(row).then(|| column.value(row))
}
