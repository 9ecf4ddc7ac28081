//! A log that grows or rotates is sent many times over, so its events are stored many times over.
//! Reading keeps one copy of each.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use foldhash::HashMap;
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::StoredColumn;

/// Keeps the earliest row for each set of labels and `event_id`, and every row with no `event_id`.
pub(super) fn once_each(
    batches: &[RecordBatch],
    event_id: StoredColumn<Option<i64>>,
) -> Result<Vec<RecordBatch>, ArrowError> {
    let mut keep: Vec<Vec<bool>> = Vec::with_capacity(batches.len());
    let mut processes: HashMap<Vec<(&str, &str)>, usize> = HashMap::default();
    let mut earliest: HashMap<(usize, i64), (i64, usize, usize)> = HashMap::default();
    for (number, batch) in batches.iter().enumerate() {
        let (labels, ids) = (LabelColumns::of(batch)?, event_id.of(batch)?);
        let times = TIME.of(batch)?;
        keep.push((0..batch.num_rows()).map(|row| ids.is_null(row)).collect());
        for row in (0..batch.num_rows()).filter(|&row| ids.is_valid(row)) {
            let next = processes.len();
            let process = *processes.entry(labels.pairs(row).collect()).or_insert(next);
            let copy = (times.value(row), number, row);
            earliest.entry((process, ids.value(row))).and_modify(|best| *best = copy.min(*best)).or_insert(copy);
        }
    }
    for (_, number, row) in earliest.into_values() {
        keep[number][row] = true;
    }
    batches.iter().zip(keep).map(|(batch, keep)| filter_record_batch(batch, &BooleanArray::from(keep))).collect()
}
