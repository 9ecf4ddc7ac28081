//! Reads blocks' lists of series, which are small. Samples are read only for a question about `idle`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tepui_analysis::idle::{self, IdleStacks};
use tepui_schemas::{Key, Selector, TimeRange};
use tepui_store::{BlockMeta, SampleFile, Store, StoreError, StoredSeries};

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

const FILES_AT_ONCE: usize = 16;

/// Visits each series of `blocks` that the selector picks, once for each block that it is in. A series' `idle` is
/// only the stored hint, unless the selector mentions `idle`.
pub(crate) async fn visit_series(
    context: &QueryContext,
    selector: &Selector,
    blocks: &[Arc<BlockMeta>],
    mut visit: impl FnMut(&StoredSeries),
) -> Result<(), QueryError> {
    try_visit_series(context, selector, &[], blocks, |series| {
        visit(series);
        Ok(())
    })
    .await
}

/// As [`visit_series`], for a `visit` that may fail and that reads these `keys` of a series.
pub(crate) async fn try_visit_series(
    context: &QueryContext,
    selector: &Selector,
    keys: &[Key],
    blocks: &[Arc<BlockMeta>],
    mut visit: impl FnMut(&StoredSeries) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let range = selector.time_range(context.now);
    let is_picked =
        |series: &StoredSeries| series.range.overlaps(range) && selector.matches_series(&series.labels, &series.key);
    let asks_idle = selector.mentions(&Key::Idle) || keys.contains(&Key::Idle);
    let needs_split =
        |series: &StoredSeries| asks_idle && idle::depends_on_stack(&series.key.sample_type) && is_picked(series);
    let reads: Vec<_> = blocks.iter().map(|block| read(&context.node.store, block, &needs_split)).collect();
    // Files of samples are far larger than lists of series.
    let mut files = stream::iter(reads).buffered(if asks_idle { context.node.parallelism * 2 } else { FILES_AT_ONCE });
    while let Some(all) = files.try_next().await? {
        for series in all.iter().filter(|series| is_picked(series) && selector.matches_idle(series.key.idle)) {
            visit(series)?;
        }
    }
    Ok(())
}

async fn read(
    store: &Store,
    block: &BlockMeta,
    needs_split: &(dyn Fn(&StoredSeries) -> bool + Sync),
) -> Result<Arc<[StoredSeries]>, QueryError> {
    let all = store.read_series(block).await?;
    let wanted: Vec<bool> = all.iter().map(needs_split).collect();
    if !wanted.contains(&true) {
        return Ok(all);
    }
    let file = store.read_samples(block).await?;
    Ok(compute(move || split_by_idle(&file, wanted)).await??.into())
}

/// The file's series, with each `wanted` one replaced by a series for its idle samples and one for its busy samples,
/// as far as it has any.
fn split_by_idle(file: &SampleFile, wanted: Vec<bool>) -> Result<Vec<StoredSeries>, StoreError> {
    let mut idle_stacks = IdleStacks::default();
    let mut parts: BTreeMap<(usize, bool), TimeRange> = BTreeMap::new();
    for rows in file.rows(wanted, TimeRange::ALL)? {
        for row in rows? {
            let (number, at) = (row.series as usize, TimeRange::at(row.time));
            let is_idle = idle_stacks.is_idle(&file.series[number].key, &file.stacks[row.stack as usize]);
            let range = parts.entry((number, is_idle)).or_insert(at);
            *range = range.span(at);
        }
    }
    let mut all = Vec::with_capacity(file.series.len());
    for (number, series) in file.series.iter().enumerate() {
        let before = all.len();
        for (&(_, is_idle), &range) in parts.range((number, false)..=(number, true)) {
            let mut part = series.clone();
            (part.key.idle, part.range) = (is_idle, range);
            all.push(part);
        }
        if all.len() == before {
            all.push(series.clone());
        }
    }
    Ok(all)
}
