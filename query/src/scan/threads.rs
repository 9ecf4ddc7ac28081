//! What is particular to reading `threads`: `idle` is decided here, and a selector can pick single threads.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use foldhash::HashMap;
use tepui_analysis::idle;
use tepui_schemas::columns::names_in;
use tepui_schemas::tables::threads::{IDLE, NAME, STACK, STATE};
use tepui_schemas::tables::{AnyColumn, Projection};
use tepui_schemas::{Key, Selector, Table, ThreadState};

pub(super) const IDLE_INPUTS: &[&dyn AnyColumn] = &[&STACK, &STATE, &IDLE];
pub(super) const SELECTOR_INPUTS: &[&dyn AnyColumn] = &[&NAME, &STACK, &STATE, &IDLE];

/// Whether the selector tells the threads of one dump apart.
pub(crate) fn picks_threads(selector: &Selector) -> bool {
    [Key::Thread, Key::State, Key::Idle, Key::Stack].iter().any(|key| selector.mentions(key))
}

pub(super) fn shows_idle(projection: &Projection) -> bool {
    projection.table == Table::Threads && projection.schema.index_of(IDLE.name()).is_ok()
}

/// The columns of `shown`, with the answer in place of the hint. `stored` starts with those columns, and has
/// [`IDLE_INPUTS`].
pub(super) fn decide_idle(stored: &RecordBatch, shown: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let (stacks, states, hints) = (STACK.of(stored)?, STATE.of(stored)?, IDLE.of(stored)?);
    let mut known: HashMap<(Vec<&str>, ThreadState, bool), bool> = HashMap::default();
    let mut answers = Vec::with_capacity(stored.num_rows());
    for row in 0..stored.num_rows() {
        let state = ThreadState::parse(states.value(row)).unwrap_or_default();
        let thread = known.entry((names_in(stacks, row).collect(), state, hints.value(row)));
        answers.push(*thread.or_insert_with_key(|(names, state, hint)| idle::is_idle_thread(names, *state, *hint)));
    }
    let mut columns: Vec<ArrayRef> = stored.columns()[..shown.fields().len()].to_vec();
    columns[shown.index_of(IDLE.name())?] = Arc::new(BooleanArray::from(answers));
    RecordBatch::try_new(shown.clone(), columns)
}

/// The rows that the selector's `thread`, `state`, `idle` and `stack` pick.
pub(super) fn pick(batch: &RecordBatch, selector: &Selector) -> Result<RecordBatch, ArrowError> {
    let (names, states, idle, stacks) = (NAME.of(batch)?, STATE.of(batch)?, IDLE.of(batch)?, STACK.of(batch)?);
    let is_picked = |row| {
        selector.accepts(&Key::Thread, names.value(row))
            && selector.accepts(&Key::State, states.value(row))
            && selector.matches_idle(idle.value(row))
            && selector.matches_stack(names_in(stacks, row))
    };
    filter_record_batch(batch, &BooleanArray::from((0..batch.num_rows()).map(is_picked).collect::<Vec<_>>()))
}
