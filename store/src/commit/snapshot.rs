//! The state of the store after some number of commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Selector, Table, TimeRange, Timestamp};

use super::{Commit, LastRecord, LogPartition, OffsetRange};
use crate::block::file_path;
use crate::{BlockId, BlockMeta, Rollup};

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
    /// Of the record before each of `offsets`, where the commit that set the offset gave one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fingerprints: BTreeMap<String, BTreeMap<i32, u64>>,
    lost: Vec<OffsetRange>,
    rollups: BTreeMap<BlockId, Arc<Rollup>>,
    /// Removed blocks whose files may still exist, oldest first.
    pub(crate) removals: Vec<Arc<Removal>>,
    /// No block with this id or an older one may be added: its files may have been swept.
    pub(super) swept_through: Option<BlockId>,
}

/// What one commit removed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Removal {
    pub(crate) version: u64,
    pub(crate) time: Timestamp,
    pub(crate) blocks: Vec<RemovedBlock>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RemovedBlock {
    pub(crate) id: BlockId,
    folder: String,
    tables: Vec<Table>,
}

impl RemovedBlock {
    fn of(block: &BlockMeta) -> Self {
        Self { id: block.id, folder: block.folder.clone(), tables: block.files.keys().copied().collect() }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = String> {
        self.tables.iter().map(|&table| file_path(table, &self.folder, self.id))
    }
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

    pub fn block(&self, id: BlockId) -> Option<&Arc<BlockMeta>> {
        self.blocks.get(&id)
    }

    pub fn rollups(&self) -> impl Iterator<Item = &Rollup> {
        self.rollups.values().map(AsRef::as_ref)
    }

    /// For a block or a rollup.
    pub fn is_live(&self, block: BlockId) -> bool {
        self.blocks.contains_key(&block) || self.rollups.contains_key(&block)
    }

    /// The size of all live files.
    pub fn bytes(&self) -> u64 {
        self.blocks().chain(self.rollups().map(|rollup| &rollup.block)).map(|block| block.bytes()).sum()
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

    /// Of the record before [`Snapshot::next_offset`].
    pub fn last_fingerprint(&self, source: &LogPartition) -> Option<u64> {
        self.fingerprints.get(&source.log)?.get(&source.partition).copied()
    }

    /// Every log that a commit has named.
    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.offsets.keys().map(String::as_str)
    }

    /// Offsets that the log dropped before they were stored.
    pub fn lost(&self) -> &[OffsetRange] {
        &self.lost
    }

    pub(super) fn apply(&mut self, commit: Commit) {
        self.version += 1;
        self.min_reader = self.min_reader.max(commit.min_reader);
        self.min_writer = self.min_writer.max(commit.min_writer);
        self.remove(&commit);
        self.removals.retain(|removal| Some(removal.version) > commit.purged_through);
        self.swept_through = self.swept_through.max(commit.swept_through);
        self.rollups.extend(commit.rollups.into_iter().map(|rollup| (rollup.block.id, Arc::new(rollup))));
        self.blocks.extend(commit.add.into_iter().map(|block| (block.id, Arc::new(block))));
        for OffsetRange { source, to, .. } in commit.offsets {
            if let Some(fingerprints) = self.fingerprints.get_mut(&source.log) {
                fingerprints.remove(&source.partition);
            }
            self.offsets.entry(source.log).or_default().insert(source.partition, to);
        }
        for LastRecord { source, fingerprint } in commit.last_records {
            self.fingerprints.entry(source.log).or_default().insert(source.partition, fingerprint);
        }
        self.lost.extend(commit.lost);
        self.lost.drain(..self.lost.len().saturating_sub(MAX_LOSSES));
    }

    /// A rollup goes with any block that it covers, and gives way to a newer one of the same step.
    fn remove(&mut self, commit: &Commit) {
        if commit.remove.is_empty() && commit.rollups.is_empty() {
            return;
        }
        let gone: HashSet<&BlockId> = commit.remove.iter().collect();
        let is_stale = |id: &BlockId, old: &mut Arc<Rollup>| {
            let newer = || commit.rollups.iter().filter(|new| new.step == old.step);
            let is_replaced = |block| gone.contains(block) || newer().any(|new| new.covers.contains(block));
            gone.contains(id) || old.covers.iter().any(is_replaced)
        };
        let rollups = self.rollups.extract_if(.., is_stale).map(|(_, rollup)| rollup.block.clone());
        let blocks = commit.remove.iter().filter_map(|id| self.blocks.remove(id));
        let blocks: Vec<_> = blocks.chain(rollups).map(|block| RemovedBlock::of(&block)).collect();
        if !blocks.is_empty() {
            self.removals.push(Arc::new(Removal { version: self.version, time: commit.time, blocks }));
        }
    }
}
