//! Adds up a chunk's events by series and by the key of their stack, so that the stacks can be read all at once.

use foldhash::HashMap;
use tepui_schemas::{SampleMerger, SeriesHandle};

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
        constants.read_stacks(self.rows.iter().filter_map(|row| row.trace));
        for row in self.rows {
            self.merger.add(row.series, &constants.stack_of_many(row.trace, row.events), row.value, Some(row.count));
        }
        self.merger
    }
}
