//! Copies the rows of blocks into new ones: merged, split by service and date, or with some left out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::error::ArrowError;
use futures::{StreamExt, stream};
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::{Selector, Table, TimeRange, Timestamp};
use tepui_store::{
    BlockBuilder, BlockMeta, DumpColumns, DumpRows, Grain, Hint, Proposal, SampleFile, SampleRow, Step, Store,
    StoreError,
};

use super::delete::Deletion;

const CONCURRENT_WRITES: usize = 4;

/// A service and the start of a date; `None` when all rows go to one block.
type Destination = Option<(String, Timestamp)>;

#[derive(Default)]
pub(super) struct Rewrite {
    splits: bool,
    deletion: Option<Arc<Deletion>>,
    inputs: Vec<Arc<BlockMeta>>,
    hints: Vec<Hint>,
    outputs: BTreeMap<Destination, BlockBuilder>,
    /// How many rows the deletion took from each table.
    pub left_out: BTreeMap<Table, u64>,
}

impl Rewrite {
    pub(super) fn splitting() -> Self {
        Self { splits: true, ..Self::default() }
    }

    pub(super) fn without(deletion: Arc<Deletion>) -> Self {
        Self { deletion: Some(deletion), ..Self::default() }
    }

    /// Holds one table of the block at a time, besides the rows gathered so far.
    pub(super) async fn read(mut self, store: &Store, block: &Arc<BlockMeta>) -> Result<Self, StoreError> {
        self.inputs.push(block.clone());
        self.hints.extend(store.missing_hints(block).await?);
        if block.files.contains_key(&Table::Samples) {
            let mut parts =
                store.select_samples(block, &Selector::default(), TimeRange::ALL, Grain::LabelledRows).await?;
            let add = move || parts.try_for_each(|part| self.add_samples(&part?)).map(|()| self);
            self = tokio::task::spawn_blocking(add).await??;
        }
        if block.has_dumps() {
            let mut dumps = store.read_dumps(block, &DumpColumns::all()).await?.rows(|_| true);
            let add = move || dumps.try_for_each(|rows| self.add_dump(rows?)).map(|()| self);
            self = tokio::task::spawn_blocking(add).await??;
        }
        for table in Table::flat().filter(|table| block.files.contains_key(table)) {
            let mut batches = store.read_rows(block, table, table.stored_schema()).await?;
            let add = move || batches.try_for_each(|batch| self.add_rows(table, &batch?)).map(|()| self);
            self = tokio::task::spawn_blocking(add).await??;
        }
        Ok(self)
    }

    fn place(&self, service: &str, time: Timestamp) -> Destination {
        self.splits.then(|| (service.into(), time.floor(Step::Day.length())))
    }

    fn leave_out(&mut self, table: Table, rows: usize) {
        if rows > 0 {
            *self.left_out.entry(table).or_default() += rows as u64;
        }
    }

    fn add_samples(&mut self, file: &SampleFile) -> Result<(), StoreError> {
        let deletion = self.deletion.clone();
        let mut matched = deletion.as_ref().map(|deletion| deletion.in_samples(file));
        let mut has_rows = vec![false; file.series.len()];
        for rows in file.rows(vec![true; file.series.len()], TimeRange::ALL)? {
            let mut rows = rows?;
            let before = rows.len();
            for row in &rows {
                has_rows[row.series as usize] = true;
            }
            rows.retain(|row| !matched.as_mut().is_some_and(|matched| matched.has(row)));
            self.leave_out(Table::Samples, before - rows.len());
            for window in rows.chunk_by(|a, b| (a.series, a.time) == (b.series, b.time)) {
                self.add_window(file, window[0].series as usize, window[0].time, window);
            }
        }
        // A series with no samples still says that its type was recorded.
        for (number, series) in file.series.iter().enumerate().filter(|(number, _)| !has_rows[*number]) {
            if !matched.as_ref().is_some_and(|matched| matched.has_empty_series(number)) {
                self.add_window(file, number, series.range.from, &[]);
            }
        }
        Ok(())
    }

    fn add_window(&mut self, file: &SampleFile, series: usize, time: Timestamp, rows: &[SampleRow]) {
        let series = &file.series[series];
        let samples = rows.iter().map(|row| (&file.stacks[row.stack as usize], row.value, row.count));
        let place = self.place(series.labels.service(), time);
        self.outputs.entry(place).or_default().add_samples(&series.labels, &series.key, time, samples);
    }

    fn add_dump(&mut self, rows: DumpRows) -> Result<(), StoreError> {
        let (labels, time) = (&rows.dump.labels, rows.dump.time);
        if self.deletion.as_ref().is_some_and(|deletion| deletion.has_row(Table::Dumps, time, |name| labels.get(name)))
        {
            self.leave_out(Table::Dumps, 1);
            self.leave_out(Table::Threads, rows.threads.num_rows());
            self.leave_out(Table::LockWaits, rows.waits.num_rows());
            return Ok(());
        }
        self.outputs.entry(self.place(labels.service(), time)).or_default().add_dump(rows)
    }

    fn add_rows(&mut self, table: Table, batch: &RecordBatch) -> Result<(), StoreError> {
        let parts = self.route(table, batch).map_err(|cause| StoreError::Encode(cause.to_string()))?;
        self.leave_out(table, batch.num_rows() - parts.iter().map(|(_, rows)| rows.num_rows()).sum::<usize>());
        for (place, rows) in parts {
            self.outputs.entry(place).or_default().add_rows(table, rows)?;
        }
        Ok(())
    }

    fn route(&self, table: Table, batch: &RecordBatch) -> Result<Vec<(Destination, RecordBatch)>, ArrowError> {
        let (labels, times) = (LabelColumns::of(batch)?, TIME.of(batch)?);
        let mut places: BTreeMap<Destination, Vec<u32>> = BTreeMap::new();
        for row in 0..batch.num_rows() {
            let time = Timestamp::from_micros(times.value(row));
            let label = |name: &str| labels.get(row, name);
            if !self.deletion.as_ref().is_some_and(|deletion| deletion.has_row(table, time, label)) {
                places.entry(self.place(label("service"), time)).or_default().push(row as u32);
            }
        }
        let take = |(place, rows)| Ok((place, take_record_batch(batch, &UInt32Array::from(rows))?));
        places.into_iter().map(take).collect()
    }

    /// Uploads the new blocks, and returns the proposal that swaps them for the old.
    pub(super) async fn write(self, store: &Store) -> Result<Proposal, StoreError> {
        let inputs = self.inputs.iter().map(Arc::as_ref);
        let writes = self.outputs.into_values().map(|builder| store.write_block(builder.copied_from(inputs.clone())));
        let written: Vec<_> = stream::iter(writes.collect::<Vec<_>>()).buffered(CONCURRENT_WRITES).collect().await;
        let mut proposal = Proposal { remove: self.inputs.clone(), ..Proposal::default() };
        proposal.hints.insert(store.tenant().clone(), self.hints);
        let mut failure = None;
        for block in written {
            match block {
                Ok(block) => proposal.add.push(block),
                Err(error) => failure = Some(error),
            }
        }
        let Some(error) = failure else { return Ok(proposal) };
        store.discard(&proposal).await;
        Err(error)
    }
}
