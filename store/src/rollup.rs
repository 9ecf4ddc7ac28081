//! Rollups, and the rule that says when one gives the same answer as the blocks it covers.
//!
//! A rollup stands in for the samples of whole blocks. Its delta series have lost [`Rollup::DROPPED`]
//! and are summed over each step. Gauge and cumulative series keep their times and hosts. No series has the values of
//! a label that is many-valued in a covered block.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Key, Matcher, Selector, Table, TimeRange, Timestamp};

use crate::{BlockId, BlockMeta, Folder, Grain, Place, Snapshot, Store, StoreError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Hour,
    Day,
}

impl Step {
    pub fn length(self) -> Duration {
        Duration::from_secs(if self == Self::Hour { 3_600 } else { 86_400 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollup {
    pub step: Step,
    /// Of the blocks that it covers, which are all of one date.
    #[serde(default)]
    pub service: String,
    /// The rollup is removed along with any of these.
    pub covers: Vec<BlockId>,
    /// Holds every row of the covered blocks. A summed row is at the start of its step, or of this if later.
    pub range: TimeRange,
    /// Has no files if summing saved too little. The entry then only says not to try again.
    pub block: Arc<BlockMeta>,
}

/// What a question tells apart, beyond what its selector names. The default tells only stacks apart.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    /// What it groups by.
    pub keys: Vec<Key>,
    /// The length of its time buckets, aligned to 1970. `None` if it adds up the whole range.
    pub step: Option<Duration>,
}

impl Rollup {
    pub const DROPPED: [&str; 2] = ["host", "instance"];

    pub fn place(&self) -> Place {
        Place::dated(self.range.from, &self.service)
    }

    pub fn has_samples(&self) -> bool {
        self.block.files.contains_key(&Table::Samples)
    }

    /// No bound of the range and no edge of a bucket may fall inside a step that was summed.
    fn resolves(&self, range: TimeRange, bucket: Option<Duration>) -> bool {
        let step = self.step.length();
        let is_clean =
            |bound: Timestamp| bound <= self.range.from || bound >= self.range.to || bound.floor(step) == bound;
        let is_whole_steps = |bucket: Duration| bucket >= step && bucket.as_nanos().is_multiple_of(step.as_nanos());
        is_clean(range.from) && is_clean(range.to) && bucket.is_none_or(is_whole_steps)
    }
}

impl Store {
    /// As [`Store::blocks_for`] on samples, with a rollup in place of the blocks it covers wherever
    /// the sums are the same. Do not count hosts, series or windows in the result.
    pub async fn sample_blocks(
        &self,
        snapshot: &Snapshot,
        selector: &Selector,
        range: TimeRange,
        detail: &Detail,
    ) -> Result<Vec<Arc<BlockMeta>>, StoreError> {
        let (mut blocks, mut folders) = (Vec::new(), self.folders(snapshot, selector, range));
        while let Some(folder) = folders.try_next().await? {
            blocks.extend(folder.sample_blocks(selector, range, detail));
        }
        blocks.sort_unstable_by_key(|block| block.id);
        Ok(blocks)
    }
}

impl Folder {
    fn sample_blocks(self, selector: &Selector, range: TimeRange, detail: &Detail) -> Vec<Arc<BlockMeta>> {
        let Self { mut blocks, mut rollups, .. } = self;
        for block in blocks.iter().filter(|it| !it.many_valued_in(selector, Grain::Sums(&detail.keys)).is_empty()) {
            rollups.retain(|rollup| !rollup.covers.contains(&block.id));
        }
        blocks.retain(|block| block.files.contains_key(&Table::Samples) && block.may_match(selector, range));
        let is_dropped = |key: &Key| matches!(key, Key::Label(name) if Rollup::DROPPED.contains(&name.as_str()));
        if selector.matchers().iter().map(Matcher::key).chain(&detail.keys).any(is_dropped) {
            return blocks;
        }
        let wanted: HashSet<BlockId> = blocks.iter().map(|block| block.id).collect();
        rollups.retain(|rollup| rollup.covers.iter().any(|block| wanted.contains(block)));
        rollups.retain(|rollup| rollup.has_samples() && rollup.resolves(range, detail.step));
        rollups.sort_by_key(|rollup| Reverse(rollup.step));

        let mut covered: HashSet<BlockId> = HashSet::default();
        for rollup in rollups {
            if !rollup.covers.iter().any(|block| covered.contains(block)) {
                covered.extend(&rollup.covers);
                blocks.push(rollup.block.clone());
            }
        }
        blocks.retain(|block| !covered.contains(&block.id));
        blocks
    }
}
