//! The `dumps` table, which lists a block's dumps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch};
use arrow::error::ArrowError;
use tepui_schemas::columns::{LabelColumns, TIME, label_arrays, text_array, time_array};
use tepui_schemas::tables::dumps;
use tepui_schemas::{CUT_SUFFIX, DumpFacts, Labels, ProfileId, Table, Timestamp};

use super::parquet::Batches;

/// A dump, or one part of it. Neighbours share their labels and their format.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDump {
    pub id: ProfileId,
    pub time: Timestamp,
    pub labels: Arc<Labels>,
    /// Empty in a part that format version 1 stored in another block than the dump's first.
    pub format: Arc<str>,
    /// Other parts may be stored, in any block.
    pub in_parts: bool,
    pub facts: DumpFacts,
}

impl StoredDump {
    /// Adds what another part of the same dump says.
    pub fn add(&mut self, part: &Self) {
        self.facts.add(&part.facts);
        if self.format.is_empty() {
            self.format = part.format.clone();
        }
    }
}

/// Rows with the table's stored schema, numbered from `first`. They start with the columns that SQL shows.
pub fn dump_batch(all: &[StoredDump], first: usize) -> Result<RecordBatch, ArrowError> {
    let flag = |get: fn(&StoredDump) -> bool| -> ArrayRef { Arc::new(BooleanArray::from_iter(all.iter().map(get))) };
    let count = |get: &dyn Fn(&DumpFacts) -> usize| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(all.iter().map(|dump| get(&dump.facts) as i64)))
    };
    let mut columns = vec![time_array(all.iter().map(|dump| dump.time))];
    columns.extend(label_arrays(all.iter().map(|dump| &*dump.labels))?);
    columns.extend([
        text_array(all.iter().map(|dump| dump.id.to_string())),
        text_array(all.iter().map(|dump| &dump.format)),
        flag(|dump| dump.format.ends_with(CUT_SUFFIX)),
        count(&DumpFacts::threads),
    ]);
    columns.extend((0..dumps::THREADS_BY_STATE.len()).map(|state| count(&|facts| facts.threads_by_state[state])));
    columns.extend([
        count(&|facts| facts.lock_waits),
        count(&|facts| facts.virtual_threads),
        flag(|dump| dump.facts.uses_virtual_threads),
        flag(|dump| dump.facts.has_platform_details),
        Arc::new(all.iter().map(|dump| dump.facts.process_mark).collect::<Int64Array>()),
        Arc::new(Int32Array::from_iter_values((first..first + all.len()).map(|number| number as i32))),
        flag(|dump| dump.in_parts),
    ]);
    RecordBatch::try_new(Table::Dumps.stored_schema(), columns)
}

pub(super) fn parse_id(hex: &str) -> Result<ProfileId, ArrowError> {
    ProfileId::from_hex(hex).ok_or_else(|| ArrowError::ParseError(format!("{hex:?} is not the id of a dump")))
}

/// The block's dumps, by their stored numbers.
pub(super) fn decode_dumps(batches: Batches) -> Result<Vec<StoredDump>, ArrowError> {
    let mut all: Vec<StoredDump> = Vec::new();
    for batch in batches {
        let batch = batch?;
        let (labels, times, ids) = (LabelColumns::of(&batch)?, TIME.of(&batch)?, dumps::DUMP_ID.of(&batch)?);
        let (formats, in_parts) = (dumps::FORMAT.of(&batch)?, dumps::IN_PARTS.of(&batch)?);
        let by_state: Vec<_> = dumps::THREADS_BY_STATE.iter().map(|it| it.of(&batch)).collect::<Result<_, _>>()?;
        let (waits, virtual_threads) = (dumps::LOCK_WAITS.of(&batch)?, dumps::VIRTUAL_THREADS.of(&batch)?);
        let (uses_virtual, detailed) =
            (dumps::USES_VIRTUAL_THREADS.of(&batch)?, dumps::HAS_PLATFORM_DETAILS.of(&batch)?);
        let marks = dumps::PROCESS_MARK.of(&batch)?;
        for run in labels.runs() {
            let labels = Arc::new(labels.labels(run.start));
            for row in run {
                let count = |column: &Int64Array| column.value(row) as u32 as usize;
                let same_format = all.last().map(|last| &last.format).filter(|last| ***last == *formats.value(row));
                all.push(StoredDump {
                    id: parse_id(ids.value(row))?,
                    time: Timestamp::from_micros(times.value(row)),
                    labels: labels.clone(),
                    format: same_format.cloned().unwrap_or_else(|| formats.value(row).into()),
                    in_parts: in_parts.value(row),
                    facts: DumpFacts {
                        threads_by_state: std::array::from_fn(|state| count(by_state[state])),
                        lock_waits: count(waits),
                        virtual_threads: count(virtual_threads),
                        uses_virtual_threads: uses_virtual.value(row),
                        has_platform_details: detailed.value(row),
                        process_mark: marks.is_valid(row).then(|| marks.value(row)),
                    },
                });
            }
        }
    }
    Ok(all)
}
