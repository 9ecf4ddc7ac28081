//! The state of the store after some number of commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tepui_schemas::{Selector, Table, TimeRange};

use super::{Commit, LogPartition, OffsetRange};
use crate::{BlockId, BlockMeta};

/// The commits themselves hold every loss; a snapshot carries only the newest.
const MAX_LOSSES: usize = 1000;

/// Never changes. A checkpoint is one of these, written out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    version: u64,
    min_reader: u32,
    pub(super) min_writer: u32,
    blocks: BTreeMap<BlockId, Arc<BlockMeta>>,
    /// The next offset to store, by log and partition.
    offsets: BTreeMap<String, BTreeMap<i32, i64>>,
    lost: Vec<OffsetRange>,
}

impl Snapshot {
    /// The number of the newest commit; 0 for an empty store.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The live blocks, oldest first.
    pub fn blocks(&self) -> impl Iterator<Item = &Arc<BlockMeta>> {
        self.blocks.values()
    }

    pub fn is_live(&self, block: BlockId) -> bool {
        self.blocks.contains_key(&block)
    }

    /// The blocks that may hold rows of `table` that match `selector` within `range`.
    pub fn blocks_for(&self, table: Table, selector: &Selector, range: TimeRange) -> Vec<Arc<BlockMeta>> {
        self.blocks()
            .filter(|block| block.files.contains_key(&table) && block.may_match(selector, range))
            .cloned()
            .collect()
    }

    /// The first offset of `source` that is not stored.
    pub fn next_offset(&self, source: &LogPartition) -> i64 {
        self.offsets.get(&source.log).and_then(|partitions| partitions.get(&source.partition)).copied().unwrap_or(0)
    }

    /// Offsets that the log dropped before they were stored.
    pub fn lost(&self) -> &[OffsetRange] {
        &self.lost
    }

    pub(super) fn apply(&mut self, commit: Commit) {
        self.version += 1;
        self.min_reader = self.min_reader.max(commit.min_reader);
        self.min_writer = self.min_writer.max(commit.min_writer);
        for block in &commit.remove {
            self.blocks.remove(block);
        }
        self.blocks.extend(commit.add.into_iter().map(|block| (block.id, Arc::new(block))));
        for OffsetRange { source, to, .. } in commit.offsets {
            self.offsets.entry(source.log).or_default().insert(source.partition, to);
        }
        self.lost.extend(commit.lost);
        self.lost.drain(..self.lost.len().saturating_sub(MAX_LOSSES));
    }
}
