//! The `series` table, which holds each label set of a block once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch};
use arrow::error::ArrowError;
use tepui_schemas::columns::{LabelColumns, label_arrays, map_array, map_pairs, text_array, time_array};
use tepui_schemas::tables::series;
use tepui_schemas::{Labels, SeriesKey, Table, Temporality, ThreadState, TimeRange, Timestamp};

use super::parquet::Batches;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredSeries {
    /// The labels of the profiles that the series came from.
    pub labels: Labels,
    pub key: SeriesKey,
    /// Holds the time of each of its rows.
    pub range: TimeRange,
    /// Divides every value, so that multiples of a sampling period are stored as small numbers.
    pub(super) scale: i64,
    /// Each row's count is its stored value, and is not stored again.
    pub(super) count_is_value: bool,
}

pub(super) fn encode_series(all: &[StoredSeries]) -> Result<RecordBatch, ArrowError> {
    let text = |get: fn(&SeriesKey) -> &str| text_array(all.iter().map(|series| get(&series.key)));
    let flag = |get: fn(&StoredSeries) -> bool| Arc::new(BooleanArray::from(all.iter().map(get).collect::<Vec<_>>()));
    let mut columns: Vec<ArrayRef> = vec![Arc::new(Int32Array::from_iter_values(0..all.len() as i32))];
    columns.extend(label_arrays(all.iter().map(|series| &series.labels))?);
    columns.extend([
        text(|key| &key.sample_type),
        text(|key| &key.unit),
        text(|key| key.temporality.as_str()),
        Arc::new(all.iter().map(|series| series.key.period_nanos.map(u64::cast_signed)).collect::<Int64Array>()),
        text(|key| &key.thread),
        text(|key| key.state.as_str()),
        flag(|series| series.key.idle),
        map_array(all.iter().map(|series| series.key.labels.iter()))?,
        Arc::new(Int64Array::from_iter_values(all.iter().map(|series| series.scale))),
        flag(|series| series.count_is_value),
        time_array(all.iter().map(|series| series.range.from)),
        time_array(all.iter().map(|series| series.range.to.plus_micros(-1))),
    ]);
    RecordBatch::try_new(Table::Series.stored_schema(), columns)
}

/// The block's series, by their stored numbers.
pub(crate) fn decode_series(batches: Batches) -> Result<Vec<StoredSeries>, ArrowError> {
    let mut all = Vec::new();
    for batch in batches {
        let batch = batch?;
        let labels = LabelColumns::of(&batch)?;
        let (types, units) = (series::TYPE.of(&batch)?, series::UNIT.of(&batch)?);
        let (temporalities, periods) = (series::TEMPORALITY.of(&batch)?, series::PERIOD_NANOS.of(&batch)?);
        let (threads, states) = (series::THREAD.of(&batch)?, series::STATE.of(&batch)?);
        let (idle, sample_labels) = (series::IDLE.of(&batch)?, series::SAMPLE_LABELS.of(&batch)?);
        let (scales, counted) = (series::SCALE.of(&batch)?, series::COUNT_IS_VALUE.of(&batch)?);
        let (firsts, lasts) = (series::FIRST_TIME.of(&batch)?, series::LAST_TIME.of(&batch)?);
        for row in 0..batch.num_rows() {
            let unknown = |word: &str| ArrowError::ParseError(format!("a series has the unknown word {word:?}"));
            let (temporality, state) = (temporalities.value(row), states.value(row));
            let key = SeriesKey {
                sample_type: types.value(row).into(),
                unit: units.value(row).into(),
                temporality: Temporality::parse(temporality).ok_or_else(|| unknown(temporality))?,
                period_nanos: periods.is_valid(row).then(|| periods.value(row).cast_unsigned()),
                thread: threads.value(row).into(),
                state: ThreadState::parse(state).ok_or_else(|| unknown(state))?,
                idle: idle.value(row),
                labels: map_pairs(sample_labels, row).collect(),
            };
            let [first, last] = [firsts, lasts].map(|times| TimeRange::at(Timestamp::from_micros(times.value(row))));
            let (scale, count_is_value) = (scales.value(row), counted.value(row));
            all.push(StoredSeries { labels: labels.labels(row), key, range: first.span(last), scale, count_is_value });
        }
    }
    Ok(all)
}
