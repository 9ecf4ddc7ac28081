//! Adds up a chunk's events by series and by the key of their stack, and looks the stacks up last.
//!
//! Stacks are most of a chunk, and events refer to them in no order. Decoding them as they come would wait on memory for
//! each, and push the tables of frames out of the processor's cache.

use foldhash::HashMap;
use tepui_schemas::{SampleMerger, SeriesHandle, Stack};

use super::chunk::{Value, ValueKey};
use super::constants::Constants;

/// The events of one kind.
#[derive(Default)]
pub(super) struct Rows<'c> {
    /// It gives out the series, and has no samples until the end.
    pub(super) merger: SampleMerger,
    rows: Vec<Row<'c>>,
    positions: HashMap<(SeriesHandle, Option<ValueKey>), usize>,
}

struct Row<'c> {
    series: SeriesHandle,
    trace: Option<Value<'c>>,
    value: f64,
    count: i64,
    events: u64,
}

impl<'c> Rows<'c> {
    pub(super) fn add(&mut self, series: SeriesHandle, trace: Option<Value<'c>>, value: f64, count: i64) {
        let position = *self.positions.entry((series, trace.map(Value::key))).or_insert_with(|| {
            self.rows.push(Row { series, trace, value: 0.0, count: 0, events: 0 });
            self.rows.len() - 1
        });
        let row = &mut self.rows[position];
        (row.value, row.count, row.events) = (row.value + value, row.count.saturating_add(count), row.events + 1);
    }

    /// One sample for each series, whose stack is not read.
    pub(super) fn without_stacks(mut self, constants: &mut Constants) -> SampleMerger {
        for row in self.rows {
            self.merger.add(row.series, &constants.unread_stack(row.trace, row.events), row.value, Some(row.count));
        }
        self.merger
    }

    /// The samples are in the order of their first events.
    pub(super) fn with_stacks(mut self, constants: &mut Constants) -> SampleMerger {
        let places = self.rows.iter().map(|row| row.trace.and_then(Value::place_of_object));
        let mut in_file_order = Vec::from_iter(places.zip(0..));
        in_file_order.sort_unstable();
        let mut stacks: Vec<Option<Stack>> = vec![None; self.rows.len()];
        for (_, position) in in_file_order {
            let Row { trace, events, .. } = self.rows[position];
            stacks[position] = Some(constants.stack_of_many(trace, events));
        }
        for (row, stack) in self.rows.iter().zip(stacks.iter().flatten()) {
            self.merger.add(row.series, stack, row.value, Some(row.count));
        }
        self.merger
    }
}
