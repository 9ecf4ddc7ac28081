//! Reads blocks' lists of series, which are small, and no samples.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::Selector;
use tepui_store::{BlockMeta, StoredSeries};

use crate::QueryError;
use crate::context::QueryContext;

pub(crate) const FILES_AT_ONCE: usize = 16;

/// Visits each series of `blocks` that the selector picks, once for each block that it is in.
pub(crate) async fn visit_series(
    context: &QueryContext,
    selector: &Selector,
    blocks: &[Arc<BlockMeta>],
    mut visit: impl FnMut(&StoredSeries),
) -> Result<(), QueryError> {
    let range = selector.time_range(context.now);
    let reads: Vec<_> = blocks.iter().map(|block| context.node.store.read_series(block)).collect();
    let mut files = stream::iter(reads).buffered(FILES_AT_ONCE);
    while let Some(all) = files.try_next().await? {
        all.iter()
            .filter(|each| each.range.overlaps(range) && selector.matches_series(&each.labels, &each.key))
            .for_each(&mut visit);
    }
    Ok(())
}
