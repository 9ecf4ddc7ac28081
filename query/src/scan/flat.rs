//! Streams the rows of a table that is stored as SQL shows it.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::Projection;
use tepui_schemas::{Key, Selector, Table, TimeRange, Timestamp};
use tepui_store::{BlockMeta, RowGroups, Store};

use super::exec::BatchStream;
use super::reader::{Reader, has_labels};
use crate::QueryError;
use crate::context::QueryContext;

/// A row of `rejects` may hold a whole log record, so batches are kept short.
const BATCH_ROWS: usize = 1024;

impl Reader {
    /// The files of `projection`'s table in these blocks, each of which has one.
    pub(super) fn table_files(
        &self,
        blocks: Vec<Arc<BlockMeta>>,
        projection: Projection,
    ) -> stream::BoxStream<'static, Result<RowGroups, QueryError>> {
        let table = projection.table;
        let fetch = move |store: Store, block: Arc<BlockMeta>| {
            let projection = projection.clone();
            async move { store.read_groups(&block, &projection).await }
        };
        self.files(blocks, |block| block.files.get(&table).map_or(0, |file| file.bytes), fetch)
    }

    /// The selected rows, with an event that was stored several times left in as often.
    pub(super) fn rows(&self, shown: Projection) -> BatchStream {
        let (selector, range) = (self.selector.clone(), self.range);
        let shown_columns: Vec<usize> = (0..shown.schema.fields().len()).collect();
        let by_labels = selector.matchers().iter().any(|matcher| matches!(matcher.key(), Key::Label(_)));
        let needed = match (by_labels, range == TimeRange::ALL) {
            (true, _) => shown.with_common_columns(),
            (false, false) => shown.with(&[&TIME]),
            (false, true) => shown,
        };
        let blocks = self.blocks.iter().filter(|block| block.files.contains_key(&needed.table)).cloned().collect();
        let of_file = {
            let selector = selector.clone();
            move |file: RowGroups| {
                let groups = stream::iter(file.matching(&selector, range));
                groups.map(move |group| file.batches(group, BATCH_ROWS).map(stream::iter)).try_flatten().err_into()
            }
        };
        let select = move |batch: Result<RecordBatch, QueryError>| {
            Ok(pick(&batch?, by_labels.then_some(&*selector), range)?.project(&shown_columns)?)
        };
        self.table_files(blocks, needed).map_ok(of_file).try_flatten().map(select).boxed()
    }
}

impl QueryContext {
    /// Streams the rows of a flat table, or of `dumps`, that have the selector's labels and times. Older blocks come first.
    pub(crate) async fn each_batch(
        &self,
        projection: Projection,
        selector: &Selector,
        take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let blocks = self.blocks_with(&[projection.table], selector).await?;
        self.each_batch_in(&blocks, projection, selector, take).await
    }

    /// As [`QueryContext::each_batch`], from only these blocks.
    pub(crate) async fn each_batch_in(
        &self,
        blocks: &[Arc<BlockMeta>],
        projection: Projection,
        selector: &Selector,
        mut take: impl FnMut(RecordBatch) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let reader = Reader::new(self.node.clone(), blocks.to_vec(), selector.clone(), selector.time_range(self.now));
        let mut batches = match projection.table {
            Table::Dumps => reader.dump_table(projection.schema, None),
            _ => reader.rows(projection),
        };
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                take(batch)?;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

fn pick(batch: &RecordBatch, selector: Option<&Selector>, range: TimeRange) -> Result<RecordBatch, ArrowError> {
    let mut picked = vec![true; batch.num_rows()];
    if range != TimeRange::ALL {
        picked =
            TIME.of(batch)?.values().iter().map(|&micros| range.contains(Timestamp::from_micros(micros))).collect();
    }
    if let Some(selector) = selector {
        let labels = LabelColumns::of(batch)?;
        for run in labels.runs().into_iter().filter(|run| !has_labels(selector, |name| labels.get(run.start, name))) {
            picked[run].fill(false);
        }
    }
    filter_record_batch(batch, &BooleanArray::from(picked))
}
