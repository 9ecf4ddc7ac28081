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

/// Some or all of one block's samples, fetched and verified.
#[derive(Clone, Debug)]
pub struct SampleFile {
    pub series: Arc<[StoredSeries]>,
    pub stacks: Arc<[Stack]>,
    pub(super) rows: Rows,
}

#[derive(Clone, Debug)]
pub(super) enum Rows {
    /// A file of `samples`, and how many series it refers to.
    Stored {
        path: String,
        bytes: Bytes,
        all_series: usize,
    },
    Decoded(Arc<[SampleRow]>),
}

type Chunks = Box<dyn Iterator<Item = Result<Vec<SampleRow>, StoreError>> + Send>;

impl SampleFile {
    pub(crate) fn stored(series: Arc<[StoredSeries]>, stacks: Arc<[Stack]>, path: String, bytes: Bytes) -> Self {
        Self { rows: Rows::Stored { path, bytes, all_series: series.len() }, series, stacks }
    }

    pub(super) fn of_first_series(self, count: usize) -> Self {
        if count == self.series.len() { self } else { Self { series: self.series[..count].into(), ..self } }
    }

    /// The rows in `range` of the series that `wanted` marks, a few thousand at a time, in order of series and time.
    /// Decoding takes CPU, so keep it off an async worker.
    pub fn rows(&self, mut wanted: Vec<bool>, range: TimeRange) -> Result<Chunks, StoreError> {
        match self.rows.clone() {
            Rows::Decoded(rows) => {
                let is_wanted = |row: &&SampleRow| wanted[row.series as usize] && range.contains(row.time);
                Ok(Box::new(std::iter::once(Ok(rows.iter().filter(is_wanted).copied().collect()))))
            }
            Rows::Stored { path, bytes, all_series } => {
                wanted.resize(all_series, false);
                let keep = |group: &RowGroupMetaData| may_hold(group, &wanted);
                let batches = super::parquet::decode(bytes, Table::Samples.stored_schema(), BATCH_ROWS, keep);
                let (batches, file) = (batches.map_err(|cause| StoreError::damaged(&path, cause))?, self.clone());
                Ok(Box::new(batches.map(move |batch| {
                    let rows = batch.and_then(|batch| file.pick(&batch, &wanted, range));
                    rows.map_err(|cause| StoreError::damaged(&path, cause))
                })))
            }
        }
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
            let Some(&is_wanted) = wanted.get(number as usize).filter(|_| (stack as usize) < self.stacks.len()) else {
                return Err(ArrowError::ParseError(format!("the block has no series {number} or no stack {stack}")));
            };
            let Some(series) = self.series.get(number as usize).filter(|_| is_wanted && range.contains(time)) else {
                continue;
            };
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
