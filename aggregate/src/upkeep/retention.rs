//! Picks the blocks that are too old, or too many. It reads only the oldest end of the catalogue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tepui_schemas::Timestamp;
use tepui_store::{BlockMeta, Snapshot, Store, StoreError};

/// Keeps a commit small when retention is first set on a large store.
pub(super) const BLOCKS_PER_COMMIT: usize = 2_048;

/// How much of one tenant's data is kept. The default is all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// Remove a block once all its rows are this old.
    pub max_age: Option<Duration>,
    /// Remove the oldest blocks while the live files take more than this.
    pub max_bytes: Option<u64>,
}

/// The first [`BLOCKS_PER_COMMIT`] of the tenant's blocks that must go: all that end by `cutoff`, then those that end
/// earliest until the rest fit.
pub(super) async fn expired(
    store: &Store,
    snapshot: &Snapshot,
    cutoff: Option<Timestamp>,
    max_bytes: Option<u64>,
) -> Result<Vec<Arc<BlockMeta>>, StoreError> {
    let mut total = snapshot.bytes_of(store.tenant());
    let must_go = |end: Timestamp, total: u64| Some(end) <= cutoff || max_bytes.is_some_and(|limit| total > limit);
    let mut expired = Vec::new();
    if !must_go(Timestamp::MIN, total) {
        return Ok(expired);
    }
    let mut unread: Vec<_> =
        store.sections(snapshot).into_iter().filter_map(|it| Some((it.range()?.from, it))).collect();
    unread.sort_by_key(|(start, _)| std::cmp::Reverse(*start));
    let (mut by_end, mut counted_rollups) = (BTreeMap::new(), HashSet::default());
    while expired.len() < BLOCKS_PER_COMMIT {
        // No block of an unread section can end before that section starts.
        let earliest_end = by_end.first_key_value().map_or(Timestamp::MAX, |((end, _), _)| *end);
        if let Some((_, section)) = unread.pop_if(|(start, _)| *start < earliest_end && must_go(*start, total)) {
            for folder in store.read_section(&section).await? {
                let rollups = Arc::new(folder.rollups);
                by_end.extend(folder.blocks.into_iter().map(|it| ((it.range().to, it.id), (it, rollups.clone()))));
            }
            continue;
        }
        let Some((_, (block, rollups))) = by_end.pop_first().filter(|((end, _), _)| must_go(*end, total)) else {
            break;
        };
        let with_it = rollups.iter().filter(|it| it.covers.contains(&block.id) && counted_rollups.insert(it.block.id));
        total = total.saturating_sub(block.bytes() + with_it.map(|rollup| rollup.block.bytes()).sum::<u64>());
        expired.push(block);
    }
    Ok(expired)
}
