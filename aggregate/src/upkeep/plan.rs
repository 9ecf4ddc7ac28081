//! Decides what upkeep does next. No I/O.
//!
//! While data arrives, blocks merge only with others of their own size, so a row is rewritten a
//! few times however often the aggregator flushes. Once a date is quiet, all that fits is merged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tepui_schemas::{Table, TimeRange, Timestamp};
use tepui_store::{BlockId, BlockMeta, Rollup, Snapshot, Step, has_waited};

use super::CompactorConfig;

/// Blocks in a tier before they are merged, and the ratio of sizes from one tier to the next.
const FAN_IN: usize = 8;
/// Keeps a backlog moving in steps that a failure cannot set far back.
const BLOCKS_PER_JOB: u64 = 64;
const JOBS_PER_GROUP: u64 = 64;
const SMALLEST_TIER_BYTES: u64 = 64 << 10;
/// Rows are held as read, as gathered and as laid out for writing.
const COPIES_IN_MEMORY: u64 = 3;

type Blocks = Vec<Arc<BlockMeta>>;

#[derive(Debug)]
pub(super) enum Job {
    /// Into one block.
    Merge(Blocks),
    /// Into a block for each service and date.
    Split(Blocks),
    RollUp(Step, Vec<RollupInput>),
}

/// A block to sum, which is either raw or a finer rollup.
#[derive(Debug)]
pub(super) struct RollupInput {
    pub block: Arc<BlockMeta>,
    pub covers: Vec<BlockId>,
    pub range: TimeRange,
}

impl Job {
    pub(super) fn inputs(&self) -> Vec<&BlockMeta> {
        match self {
            Self::Merge(blocks) | Self::Split(blocks) => blocks.iter().map(AsRef::as_ref).collect(),
            Self::RollUp(_, sources) => sources.iter().map(|source| &*source.block).collect(),
        }
    }
}

/// Jobs that may run at once and share a commit, so that many small services take few commits.
pub(super) fn job_groups(jobs: Vec<Job>, memory_bytes: u64) -> Vec<Vec<Job>> {
    pack(jobs, memory_bytes, |job| job.inputs().into_iter().map(cost).sum::<u64>().max(memory_bytes / JOBS_PER_GROUP))
}

/// Runs that each cost at most `budget`, or are one item.
fn pack<Item>(items: Vec<Item>, budget: u64, cost: impl Fn(&Item) -> u64) -> Vec<Vec<Item>> {
    let (mut runs, mut total) = (Vec::<Vec<Item>>::new(), 0);
    for item in items {
        total += cost(&item);
        match runs.last_mut().filter(|_| total <= budget) {
            Some(run) => run.push(item),
            None => {
                total = cost(&item);
                runs.push(vec![item]);
            }
        }
    }
    runs
}

/// Roughly the memory that rewriting the block takes.
fn cost(block: &BlockMeta) -> u64 {
    block.files.values().map(|file| file.decoded_bytes).sum::<u64>() * COPIES_IN_MEMORY
}

pub(super) fn sample_rows(block: &BlockMeta) -> u64 {
    block.files.get(&Table::Samples).map_or(0, |file| file.rows)
}

pub(super) struct Planner<'a> {
    pub config: &'a CompactorConfig,
    pub now: Timestamp,
    /// Treat every date as quiet.
    pub thorough: bool,
    /// Blocks first stored in this range are left as they are, or a thorough pass would chase a live writer.
    pub arrivals: Option<TimeRange>,
    /// Blocks to leave as they are.
    pub damaged: &'a HashSet<BlockId>,
}

impl Planner<'_> {
    /// Jobs with no block in common. Running them may make more.
    pub(super) fn jobs(&self, snapshot: &Snapshot) -> Vec<Job> {
        let mut folders: BTreeMap<&str, (Blocks, Vec<_>)> = BTreeMap::new();
        let is_new = |block: &BlockMeta| self.arrivals.is_some_and(|range| range.contains(block.first_stored));
        for block in snapshot.blocks().filter(|block| !self.damaged.contains(&block.id) && !is_new(block)) {
            folders.entry(&block.folder).or_default().0.push(block.clone());
        }
        for rollup in snapshot.rollups() {
            let folder = rollup.covers.first().and_then(|&id| folders.get_mut(snapshot.block(id)?.folder.as_str()));
            folder.into_iter().for_each(|(_, rollups)| rollups.push(rollup));
        }
        let (mut shared, mut merges, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        for (blocks, rollups) in folders.into_values() {
            if blocks.iter().any(|block| block.is_shared()) {
                shared = self.for_shared(blocks);
                continue;
            }
            let is_quiet = blocks.iter().all(|block| self.is_settled(block, Step::Day));
            let own = if is_quiet { self.merge_all(&blocks) } else { self.merge_tiers(&blocks) };
            if own.is_empty() {
                sums.extend(self.roll_up(&blocks, &rollups, is_quiet));
            }
            merges.extend(own);
        }
        // A split feeds the other folders, so merging them first would be wasted.
        if self.thorough && !shared.is_empty() {
            return shared;
        }
        shared.into_iter().chain(merges).chain(sums).collect()
    }

    fn has_waited(&self, since: Timestamp, wait: Duration) -> bool {
        self.thorough || has_waited(since, wait, self.now)
    }

    /// The block is not new, and the hour or day in which it ends is over.
    fn is_settled(&self, block: &BlockMeta, step: Step) -> bool {
        let end = block.range().to.plus_micros(-1).floor(step.length()).plus(step.length());
        let wait = self.config.settle_after;
        (self.thorough || end.plus(wait) <= self.now) && self.has_waited(block.id.time(), wait)
    }

    fn for_shared(&self, blocks: Blocks) -> Vec<Job> {
        let is_due = blocks.iter().any(|block| self.has_waited(block.first_stored, self.config.split_after))
            || blocks.iter().map(|block| cost(block)).sum::<u64>() >= self.config.memory_bytes;
        if is_due { self.pack(blocks).into_iter().map(Job::Split).collect() } else { self.merge_tiers(&blocks) }
    }

    /// In order of time, without those too large to gain from a merge.
    fn small(&self, blocks: &Blocks) -> Blocks {
        let mut small: Blocks =
            blocks.iter().filter(|block| cost(block) <= self.config.memory_bytes / 2).cloned().collect();
        small.sort_by_cached_key(|block| block.range().from);
        small
    }

    fn merge_all(&self, blocks: &Blocks) -> Vec<Job> {
        self.pack(self.small(blocks)).into_iter().filter(|run| run.len() > 1).map(Job::Merge).collect()
    }

    fn merge_tiers(&self, blocks: &Blocks) -> Vec<Job> {
        let mut tiers: BTreeMap<u32, Blocks> = BTreeMap::new();
        for block in self.small(blocks) {
            tiers.entry((cost(&block) / SMALLEST_TIER_BYTES).max(1).ilog(FAN_IN as u64)).or_default().push(block);
        }
        let runs = tiers.into_values().flat_map(|tier| {
            // Every run but the last has filled the budget.
            let mut runs = self.pack(tier);
            runs.pop_if(|last| last.len() < FAN_IN);
            runs
        });
        runs.map(Job::Merge).collect()
    }

    fn pack(&self, blocks: Blocks) -> Vec<Blocks> {
        let budget = self.config.memory_bytes;
        pack(blocks, budget, |block| cost(block).max(budget / BLOCKS_PER_JOB))
    }

    /// Hourly rollups first, so that the daily one can be summed from them.
    fn roll_up(&self, blocks: &Blocks, rollups: &[&Rollup], is_quiet: bool) -> Vec<Job> {
        let uncovered = |step| {
            let covered = rollups.iter().filter(|rollup| rollup.step == step).flat_map(|rollup| &rollup.covers);
            let covered: HashSet<&BlockId> = covered.collect();
            blocks.iter().filter(move |block| sample_rows(block) > 0 && !covered.contains(&block.id))
        };
        let raw =
            |block: &Arc<BlockMeta>| RollupInput { block: block.clone(), covers: vec![block.id], range: block.range() };
        let is_worthwhile = |rows: u64| rows >= self.config.min_rollup_rows;
        let hour_of = |time: Timestamp| time.floor(Step::Hour.length());

        let mut hours: BTreeMap<Timestamp, Vec<RollupInput>> = BTreeMap::new();
        for block in uncovered(Step::Hour).filter(|block| self.is_settled(block, Step::Hour)) {
            hours.entry(hour_of(block.range().from)).or_default().push(raw(block));
        }
        hours.retain(|_, sources| is_worthwhile(sources.iter().map(|source| sample_rows(&source.block)).sum()));
        if !hours.is_empty() || !is_quiet {
            return hours.into_values().map(|sources| Job::RollUp(Step::Hour, sources)).collect();
        }

        let mut day: BTreeMap<BlockId, &Arc<BlockMeta>> = uncovered(Step::Day).map(|block| (block.id, block)).collect();
        let span = day.values().map(|block| block.range()).reduce(TimeRange::span);
        let has_several_hours = span.is_some_and(|span| hour_of(span.from) < hour_of(span.to.plus_micros(-1)));
        if !has_several_hours || !is_worthwhile(day.values().map(|block| sample_rows(block)).sum()) {
            return Vec::new();
        }
        let mut sources = Vec::new();
        for hourly in rollups.iter().filter(|rollup| rollup.step == Step::Hour && rollup.has_samples()) {
            if !self.damaged.contains(&hourly.block.id) && hourly.covers.iter().all(|id| day.contains_key(id)) {
                day.retain(|id, _| !hourly.covers.contains(id));
                sources.push(RollupInput {
                    block: hourly.block.clone(),
                    covers: hourly.covers.clone(),
                    range: hourly.range,
                });
            }
        }
        sources.extend(day.into_values().map(raw));
        vec![Job::RollUp(Step::Day, sources)]
    }
}

/// The blocks that retention removes: all that end by `cutoff`, then the oldest until the rest fit.
pub(super) fn expired(snapshot: &Snapshot, cutoff: Option<Timestamp>, max_bytes: Option<u64>) -> Vec<BlockId> {
    if cutoff.is_none() && max_bytes.is_none() {
        return Vec::new();
    }
    let mut blocks: Vec<_> = snapshot.blocks().map(|block| (block.range().to, block.id, block.bytes())).collect();
    blocks.sort_unstable();
    let (mut total, mut rollups): (u64, Vec<_>) = (snapshot.bytes(), snapshot.rollups().collect());
    let mut expired = Vec::new();
    for (end, id, bytes) in blocks {
        if Some(end) > cutoff && max_bytes.is_none_or(|limit| total <= limit) {
            break;
        }
        let with_it = rollups.extract_if(.., |rollup| rollup.covers.contains(&id));
        total -= bytes + with_it.map(|rollup| rollup.block.bytes()).sum::<u64>();
        expired.push(id);
    }
    expired
}
