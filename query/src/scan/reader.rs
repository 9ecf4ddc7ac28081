//! The one reader of every table but `samples`. SQL's scans and the folds behind table functions both start from it, on
//! whichever node they run.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tepui_schemas::{Key, Selector, TimeRange};
use tepui_store::{BlockMeta, Store, StoreError};

use crate::QueryError;
use crate::context::NodeResources;

/// Fetching several files at once hides the store's delay. The bytes bound what that takes of memory.
pub(super) const FILES_IN_FLIGHT: usize = 16;
const BYTES_IN_FLIGHT: u64 = 32 << 20;

/// One of several equal parts of some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub(super) number: usize,
    pub(super) of: usize,
}

impl Share {
    pub(super) const WHOLE: Self = Self { number: 0, of: 1 };

    /// One of `of` parts of this part.
    pub(super) fn divided(self, number: usize, of: usize) -> Self {
        Self { number: self.number * of + number, of: self.of * of }
    }

    /// This share's stretch of some items with these sizes. Neighbours stay together, as they are in the files.
    pub(super) fn stretch(self, sizes: &[usize]) -> Range<usize> {
        let (total, mut before) = (sizes.iter().sum::<usize>() as u128 + 1, 0);
        let mut owners = Vec::with_capacity(sizes.len());
        for &size in sizes {
            owners.push(((before + size as u128 / 2) * self.of as u128 / total) as usize);
            before += size as u128;
        }
        owners.partition_point(|&owner| owner < self.number)..owners.partition_point(|&owner| owner <= self.number)
    }
}

/// Reads, from some blocks, the rows with a selector's labels within a range.
#[derive(Clone, Debug)]
pub(crate) struct Reader {
    pub(crate) node: NodeResources,
    pub(crate) selector: Arc<Selector>,
    pub(super) range: TimeRange,
    /// Oldest first.
    pub(super) blocks: Vec<Arc<BlockMeta>>,
    /// Which processes to read, for the reads that go by process.
    pub(super) share: Share,
    pub(super) files_in_flight: usize,
}

impl Reader {
    pub(super) fn new(
        node: NodeResources,
        mut blocks: Vec<Arc<BlockMeta>>,
        selector: Selector,
        range: TimeRange,
    ) -> Self {
        blocks.sort_by_cached_key(|block| block.range().from);
        Self {
            node,
            selector: Arc::new(selector),
            range,
            blocks,
            share: Share::WHOLE,
            files_in_flight: FILES_IN_FLIGHT,
        }
    }

    /// What `fetch` gets from each block, in order. The next few are fetched while one is used, and `bytes` says how much
    /// memory each takes.
    pub(super) fn files<File, Fetching>(
        &self,
        blocks: Vec<Arc<BlockMeta>>,
        bytes: impl Fn(&BlockMeta) -> u64,
        fetch: impl Fn(Store, Arc<BlockMeta>) -> Fetching + Send + 'static,
    ) -> BoxStream<'static, Result<File, QueryError>>
    where
        File: Send + 'static,
        Fetching: Future<Output = Result<File, StoreError>> + Send + 'static,
    {
        let largest = blocks.iter().map(|block| bytes(block)).max().unwrap_or(0).max(1);
        let in_flight = ((BYTES_IN_FLIGHT / largest) as usize).clamp(1, self.files_in_flight);
        let node = self.node.clone();
        let start = move |block| {
            node.count_scanned(1);
            let task = SpawnedTask::spawn(fetch(node.store.clone(), block));
            task.map(|fetched| Ok(fetched.map_err(|cause| QueryError::Failed(cause.to_string()))??))
        };
        stream::iter(blocks).map(start).buffered(in_flight).boxed()
    }
}

/// Whether the selector's matchers on labels hold. No other key tells processes apart.
pub(super) fn has_labels<'a>(selector: &Selector, label: impl Fn(&str) -> &'a str) -> bool {
    selector.matchers().iter().all(|matcher| match matcher.key() {
        Key::Label(name) => matcher.matches(label(name)),
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn shares_have_each_item_once_and_in_order(sizes in prop::collection::vec(0..50_usize, 0..20), of in 1..6_usize) {
            let shares = (0..of).flat_map(|task| [0, 1].map(|part| Share { number: task, of }.divided(part, 2)));
            let items: Vec<usize> = shares.flat_map(|share| share.stretch(&sizes)).collect();
            prop_assert_eq!(items, Vec::from_iter(0..sizes.len()));
        }
    }
}
