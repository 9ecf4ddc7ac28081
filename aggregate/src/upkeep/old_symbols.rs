//! Deletes the symbol tables that retention has left with no samples to name.

use tepui_schemas::{Selector, TimeRange, Timestamp};
use tepui_store::{Detail, Snapshot, Store, StoreError};

use super::Retention;

/// Returns how many it deleted. A table that is newer than the data which is kept stays, since a build's symbols are
/// often added before the build runs.
pub(super) async fn expire(
    store: &Store,
    snapshot: &Snapshot,
    retention: Retention,
    now: Timestamp,
) -> Result<u64, StoreError> {
    let oldest_data = || store.sections(snapshot).iter().filter_map(|it| Some(it.range()?.from)).min();
    let cutoff = retention.max_age.map(|age| now.minus(age)).or_else(|| retention.max_bytes.and(oldest_data()));
    let Some(cutoff) = cutoff else { return Ok(0) };
    let mut unused = store.symbols().await?;
    unused.retain(|table| table.time < cutoff);
    if unused.is_empty() {
        return Ok(0);
    }
    // Rollups have the stacks of the blocks that they cover, in far fewer files.
    let mut blocks = store.sample_blocks(snapshot, &Selector::default(), TimeRange::ALL, &Detail::default()).await?;
    while let Some(block) = blocks.pop().filter(|_| !unused.is_empty()) {
        let used = store.read_build_ids(&block).await?;
        unused.retain(|table| !used.contains(&table.build_id));
    }
    for table in &unused {
        store.delete_object(&table.name()).await?;
    }
    Ok(unused.len() as u64)
}
