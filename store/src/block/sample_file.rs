//! Reads a block's samples back as plain numbers.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use tepui_schemas::tables::{AnyColumn, samples};
use tepui_schemas::{Stack, Table, TimeRange, Timestamp};

use super::StoredSeries;
use crate::StoreError;

const BATCH_ROWS: usize = 8192;

/// `series` and `stack` are valid indexes into the [`SampleFile`]'s tables.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleRow {
    pub series: u32,
    pub time: Timestamp,
    pub stack: u32,
    pub value: f64,
    pub count: Option<i64>,
}

/// One block's samples, fetched and verified but not yet decoded.
#[derive(Clone, Debug)]
pub struct SampleFile {
    pub series: Arc<[StoredSeries]>,
    pub stacks: Arc<[Stack]>,
    pub(crate) path: String,
    pub(crate) bytes: Bytes,
}

impl SampleFile {
    /// The rows in `range` of the series that `wanted` marks, a few thousand at a time, in order of
    /// series, time and stack. Decoding takes CPU, so keep it off an async worker.
    pub fn rows(
        &self,
        wanted: Vec<bool>,
        range: TimeRange,
    ) -> Result<impl Iterator<Item = Result<Vec<SampleRow>, StoreError>> + Send + use<>, StoreError> {
        let keep = |group: &RowGroupMetaData| may_hold(group, &wanted);
        let batches = super::parquet::decode(self.bytes.clone(), Table::Samples.stored_schema(), BATCH_ROWS, keep);
        let batches = batches.map_err(|cause| StoreError::damaged(&self.path, cause))?;
        let file = self.clone();
        Ok(batches.map(move |batch| {
            let rows = batch.and_then(|batch| file.pick(&batch, &wanted, range));
            rows.map_err(|cause| StoreError::damaged(&file.path, cause))
        }))
    }

    fn pick(&self, batch: &RecordBatch, wanted: &[bool], range: TimeRange) -> Result<Vec<SampleRow>, ArrowError> {
        let numbers = samples::SERIES.of(batch)?.values();
        let times = samples::TIME.of(batch)?.values();
        let stacks = samples::STACK.of(batch)?.values();
        let values = samples::VALUE.of(batch)?.values();
        let fractions = samples::FRACTION.of(batch)?;
        let counts = samples::COUNT.of(batch)?;
        let mut rows = Vec::with_capacity(batch.num_rows());
        for row in 0..batch.num_rows() {
            let (number, stack, time) = (numbers[row] as u32, stacks[row] as u32, Timestamp::from_micros(times[row]));
            let Some(series) = self.series.get(number as usize).filter(|_| (stack as usize) < self.stacks.len()) else {
                return Err(ArrowError::ParseError(format!("the block has no series {number} or no stack {stack}")));
            };
            if wanted.get(number as usize) != Some(&true) || !range.contains(time) {
                continue;
            }
            let fraction = if fractions.is_valid(row) { fractions.value(row) } else { 0.0 };
            let count =
                if series.count_is_value { Some(values[row]) } else { counts.is_valid(row).then(|| counts.value(row)) };
            let value = values[row].saturating_mul(series.scale) as f64 + fraction;
            rows.push(SampleRow { series: number, time, stack, value, count });
        }
        Ok(rows)
    }
}

fn may_hold(group: &RowGroupMetaData, wanted: &[bool]) -> bool {
    let series = group.columns().iter().find(|column| column.column_descr().name() == samples::SERIES.name());
    let Some(Statistics::Int32(numbers)) = series.and_then(|column| column.statistics()) else { return true };
    let bounds = numbers.min_opt().zip(numbers.max_opt());
    bounds.and_then(|(&min, &max)| wanted.get(min as usize..=max as usize)).is_none_or(|marks| marks.contains(&true))
}
