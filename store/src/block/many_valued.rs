//! Keeps labels with very many values, such as span ids, out of a block's series.
//!
//! A series for each value would make every query pay for them. So in `series` such a label has the value [`MANY`], and
//! `samples` has the sums. The rows are stored a second time, with their true values, in `labelled_samples`. Only a
//! query that uses the label reads that file. `label_hashes` tells a look-up whether the block has its value at all.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::error::ArrowError;
use foldhash::{HashMap, HashSet};
use tepui_schemas::columns::{map_array, time_array};
use tepui_schemas::tables::AnyColumn;
use tepui_schemas::tables::labelled_samples::{SPAN_ID, TRACE_ID};
use tepui_schemas::{Labels, Table, Timestamp};
use twox_hash::XxHash3_64;

use super::TableBatches;
use super::sample_rows::Row;

/// What a series has in place of the values of a many-valued label.
pub const MANY: &str = "__many__";

const MAX_VALUES_IN_SERIES: usize = 1_024;
/// A look-up decodes one group of each file, and a reader makes a series for each row of one group at a time.
const GROUP_ROWS: usize = 8 * 1024;
/// A look-up takes one block in this many for a holder of a value that it lacks. Each hash then takes about 11 bits.
const SLOTS_PER_HASH: u128 = 256;

/// Sorted by name, and shared by the rows that were added together.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RowLabels(Arc<[(Arc<str>, Box<str>)]>);

impl RowLabels {
    fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// With those of `more` that it lacks.
    pub(super) fn and(self, more: &Self) -> Self {
        let mut all: Vec<_> = more.0.iter().filter(|(name, _)| self.get(name).is_none()).cloned().collect();
        if all.is_empty() {
            return self;
        }
        all.extend_from_slice(&self.0);
        all.sort_unstable();
        Self(all.into())
    }
}

/// Finds the many-valued labels among those that a block's samples have.
#[derive(Debug, Default)]
pub(super) struct ManyValued {
    values: HashMap<String, HashSet<u64>>,
    names: BTreeSet<Arc<str>>,
}

impl ManyValued {
    pub(super) fn note(&mut self, labels: &Labels) {
        for (name, value) in labels.others() {
            if self.names.contains(name) {
                continue;
            }
            let values = self.values.entry(name.into()).or_default();
            values.insert(hash(name, value));
            if values.len() > MAX_VALUES_IN_SERIES {
                self.values.remove(name);
                self.names.insert(name.into());
            }
        }
    }

    /// Takes the values of the many-valued ones out of `labels`, if it has any.
    pub(super) fn take_from(&self, labels: &mut Labels) -> Option<RowLabels> {
        let own = labels.iter().filter_map(|(name, value)| Some((self.names.get(name)?.clone(), value.into())));
        let own: Vec<(Arc<str>, Box<str>)> = own.collect();
        for (name, _) in &own {
            labels.set(&**name, MANY);
        }
        (!own.is_empty()).then(|| RowLabels(own.into()))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.names.iter().map(|name| name.to_string()).collect()
    }
}

#[derive(Debug)]
pub(super) struct LabelledRow {
    pub(super) labels: RowLabels,
    /// Is set once the block's series are numbered.
    pub(super) series: i32,
    pub(super) time: Timestamp,
    pub(super) row: Row,
}

impl LabelledRow {
    fn key(&self) -> impl Ord + use<'_> {
        let ids = [TRACE_ID, SPAN_ID].map(|column| self.labels.get(column.name()));
        (ids, &self.labels, self.series, self.time, self.row.stack, self.row.count.is_some())
    }
}

pub(super) fn hash(name: &str, value: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(name.as_bytes()), value.as_bytes())
}

/// What a file of `label_hashes` with this many rows stores for `hash`.
pub(super) fn slot(hash: u64, rows: u64) -> i64 {
    ((u128::from(hash) * u128::from(rows) * SLOTS_PER_HASH) >> 64) as i64
}

/// `labelled_samples` and `label_hashes`, if there are rows.
pub(super) fn encode(mut rows: Vec<LabelledRow>) -> Result<Vec<TableBatches>, ArrowError> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    rows.sort_by(|a, b| a.key().cmp(&b.key()));
    rows.dedup_by(|later, kept| {
        let is_same = later.key() == kept.key();
        is_same && kept.row.absorb(&later.row)
    });
    let mut hashes: Vec<u64> =
        rows.iter().flat_map(|row| row.labels.iter()).map(|(name, value)| hash(name, value)).collect();
    hashes.sort_unstable();
    hashes.dedup();
    let slots = hashes.chunks(GROUP_ROWS * 4).map(|group| {
        let slots = Int64Array::from_iter_values(group.iter().map(|&hash| slot(hash, hashes.len() as u64)));
        RecordBatch::try_new(Table::LabelHashes.stored_schema(), vec![Arc::new(slots)])
    });
    Ok(vec![
        (Table::LabelledSamples, rows.chunks(GROUP_ROWS).map(batch).collect::<Result<_, _>>()?),
        (Table::LabelHashes, slots.collect::<Result<_, _>>()?),
    ])
}

fn batch(rows: &[LabelledRow]) -> Result<RecordBatch, ArrowError> {
    let id_names = [TRACE_ID.name(), SPAN_ID.name()];
    let ids = |name| -> ArrayRef { Arc::new(rows.iter().map(|row| row.labels.get(name)).collect::<StringArray>()) };
    let mut columns = Vec::from(id_names.map(ids));
    columns.extend([
        map_array(rows.iter().map(|row| row.labels.iter().filter(|(name, _)| !id_names.contains(name))))?,
        Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.series))),
        time_array(rows.iter().map(|row| row.time)),
        Arc::new(Int32Array::from_iter_values(rows.iter().map(|it| it.row.stack))),
        Arc::new(Float64Array::from_iter_values(rows.iter().map(|it| it.row.value))),
        Arc::new(rows.iter().map(|it| it.row.count).collect::<Int64Array>()),
    ]);
    RecordBatch::try_new(Table::LabelledSamples.stored_schema(), columns)
}
