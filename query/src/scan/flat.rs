//! Reads flat tables: for SQL, and for table functions, which take the rows that a selector picks.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use futures::{StreamExt, stream};
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::Projection;
use tepui_schemas::{Key, Selector, Table, TimeRange, Timestamp};
use tepui_store::{BlockMeta, Store};

use super::exec::{BatchStream, Scan};
use super::{events, threads};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

/// Fetching several files at once hides the store's delay. The bytes bound what that takes of memory.
const FILES_IN_FLIGHT: u64 = 16;
const BYTES_IN_FLIGHT: u64 = 32 << 20;

/// One block's rows, as SQL shows them. Every read of a flat table in a query comes through here, so that none sees
/// the stored hint in place of `idle`.
pub(super) async fn read(
    store: &Store,
    block: &BlockMeta,
    projection: &Projection,
) -> Result<impl Iterator<Item = Result<RecordBatch, QueryError>> + Send + use<>, QueryError> {
    let shown = threads::shows_idle(projection).then(|| projection.schema.clone());
    let stored = if shown.is_some() { projection.clone().with(threads::IDLE_INPUTS) } else { projection.clone() };
    let batches = store.read_rows(block, stored.table, stored.schema).await?;
    Ok(batches.map(move |batch| match &shown {
        Some(schema) => Ok(threads::decide_idle(&batch?, schema)?),
        None => Ok(batch?),
    }))
}

/// As [`read`], with only the rows that the scan's selector and range pick. `threads` also heeds `thread`, `state`,
/// `idle` and `stack`; no other table has them.
pub(super) async fn read_selected(
    store: &Store,
    block: &BlockMeta,
    shown: Projection,
    scan: Arc<Scan>,
) -> Result<BatchStream, QueryError> {
    let by_thread = shown.table == Table::Threads && threads::picks_threads(&scan.selector);
    let shown_columns: Vec<usize> = (0..shown.schema.fields().len()).collect();
    let needed = shown.with_common_columns().with(if by_thread { threads::SELECTOR_INPUTS } else { &[] });
    let batches = read(store, block, &needed).await?.map(move |batch| {
        let picked = pick(&batch?, &scan.selector, scan.range)?;
        let picked = if by_thread { threads::pick(&picked, &scan.selector)? } else { picked };
        Ok(picked.project(&shown_columns)?)
    });
    Ok(stream::iter(batches).boxed())
}

impl QueryContext {
    /// All the rows of a table with the selector's labels and times, held in memory until the query ends. An event that
    /// was stored several times comes once. The batches may have more columns than were asked for.
    pub(crate) async fn events(
        &self,
        projection: impl Into<Projection>,
        selector: &Selector,
    ) -> Result<Vec<RecordBatch>, QueryError> {
        let projection: Projection = projection.into();
        let table = projection.table;
        let projection = match table.event_id() {
            Some(event_id) => projection.with(&[&event_id]),
            None => projection,
        };
        let mut batches = Vec::new();
        self.each_batch(projection, selector, |batch| {
            self.reserve(batch.get_array_memory_size())?;
            batches.push(batch);
            Ok(())
        })
        .await?;
        match table.event_id() {
            Some(event_id) => Ok(compute(move || events::once_each(&batches, event_id)).await??),
            None => Ok(batches),
        }
    }

    /// As [`QueryContext::events`], a batch at a time, and with repeated events left in. Older blocks come first.
    pub(crate) async fn each_batch(
        &self,
        projection: impl Into<Projection>,
        selector: &Selector,
        take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let projection: Projection = projection.into();
        let mut blocks = self.blocks_for(projection.table, selector, selector.time_range(self.now)).await?;
        blocks.sort_by_key(|block| block.range().from);
        self.each_batch_in(&blocks, projection, selector, take).await
    }

    /// As [`QueryContext::each_batch`], from only these blocks.
    pub(crate) async fn each_batch_in(
        &self,
        blocks: &[Arc<BlockMeta>],
        projection: impl Into<Projection>,
        selector: &Selector,
        mut take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let (projection, range) = (projection.into(), selector.time_range(self.now));
        let largest = blocks.iter().filter_map(|block| Some(block.files.get(&projection.table)?.bytes)).max();
        let in_flight = (BYTES_IN_FLIGHT / largest.unwrap_or(0).max(1)).clamp(1, FILES_IN_FLIGHT) as usize;
        let read_block = |number: usize| read(&self.node.store, &blocks[number], &projection);
        let mut files = stream::iter(0..blocks.len()).map(read_block).buffered(in_flight);
        while let Some(file) = files.next().await {
            for batch in file? {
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
    let times = TIME.of(batch)?;
    let is_picked = |row| {
        range.contains(Timestamp::from_micros(times.value(row)))
            && selector.matchers().iter().all(|matcher| match matcher.key() {
                Key::Label(name) => matcher.matches(labels.get(row, name)),
                _ => true,
            })
    };
    filter_record_batch(batch, &BooleanArray::from((0..batch.num_rows()).map(is_picked).collect::<Vec<_>>()))
}
