//! Gives table functions the rows of a flat table that a selector picks.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, ListArray, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use tepui_schemas::columns::{LabelColumns, column};
use tepui_schemas::{Key, Selector, Table, TimeRange, Timestamp};
use tepui_store::BlockMeta;

use super::events;
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

impl QueryContext {
    /// All the rows of `table` with the selector's labels and times, held in memory until the query
    /// ends. `threads` also heeds `thread`, `state`, `idle` and `stack`; no other table has them.
    pub(crate) async fn rows(&self, table: Table, selector: &Selector) -> Result<Vec<RecordBatch>, QueryError> {
        let mut batches = Vec::new();
        self.each_batch(table, selector, |batch| {
            let batch = if table == Table::Threads { pick_threads(&batch, selector)? } else { batch };
            self.reserve(batch.get_array_memory_size())?;
            batches.push(batch);
            Ok(())
        })
        .await?;
        if events::may_repeat(table) { Ok(compute(move || events::once_each(&batches)).await??) } else { Ok(batches) }
    }

    /// As [`QueryContext::rows`], a batch at a time, by labels and times alone, and with repeated events left in.
    pub(crate) async fn each_batch(
        &self,
        table: Table,
        selector: &Selector,
        take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let blocks = self.snapshot.blocks_for(table, selector, selector.time_range(self.now));
        self.each_batch_in(&blocks, table, selector, take).await
    }

    /// As [`QueryContext::each_batch`], from only these blocks.
    pub(crate) async fn each_batch_in(
        &self,
        blocks: &[Arc<BlockMeta>],
        table: Table,
        selector: &Selector,
        mut take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let range = selector.time_range(self.now);
        for block in blocks {
            for batch in self.node.store.read_rows(block, table, table.sql_schema()).await? {
                let picked = pick(&batch?, selector, range)?;
                if picked.num_rows() > 0 {
                    take(picked)?;
                }
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

fn pick(batch: &RecordBatch, selector: &Selector, range: TimeRange) -> Result<RecordBatch, ArrowError> {
    let labels = LabelColumns::of(batch)?;
    let times = column::<TimestampMicrosecondArray>(batch, "time")?;
    let is_picked = |row| {
        range.contains(Timestamp::from_micros(times.value(row)))
            && selector.matchers().iter().all(|matcher| match matcher.key() {
                Key::Label(name) => matcher.matches(labels.get(row, name)),
                _ => true,
            })
    };
    filter_record_batch(batch, &BooleanArray::from((0..batch.num_rows()).map(is_picked).collect::<Vec<_>>()))
}

fn pick_threads(batch: &RecordBatch, selector: &Selector) -> Result<RecordBatch, ArrowError> {
    let (names, states) = (column::<StringArray>(batch, "name")?, column::<StringArray>(batch, "state")?);
    let (idle, stacks) = (column::<BooleanArray>(batch, "idle")?, column::<ListArray>(batch, "stack")?);
    let is_picked = |row| {
        selector.accepts(&Key::Thread, names.value(row))
            && selector.accepts(&Key::State, states.value(row))
            && selector.accepts(&Key::Idle, &idle.value(row).to_string())
            && selector.matches_stack(stacks.value(row).as_string::<i32>().iter().flatten())
    };
    filter_record_batch(batch, &BooleanArray::from((0..batch.num_rows()).map(is_picked).collect::<Vec<_>>()))
}
