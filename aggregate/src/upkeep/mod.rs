//! Keeps the store compact: merges, rollups, retention, and deleting what nothing needs.
//!
//! A job takes effect in a commit that is refused if its inputs have gone, so any number of compactors may
//! run beside writers and deletes. A second compactor only wastes work.

mod clock;
mod delete;
mod plan;
mod rewrite;
mod roll_up;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures::{StreamExt, stream};
use tepui_schemas::{TimeRange, Timestamp};
use tepui_store::{BlockId, Proposal, Snapshot, Store, StoreError};
use tokio_util::sync::CancellationToken;

use self::clock::SteadyClock;
pub use self::delete::{DeleteMode, Deleted, IdleRule, delete};
use self::plan::{Job, Planner};
use self::rewrite::Rewrite;
use self::roll_up::roll_up;
use crate::{Metric, StallDetector};

/// Merging takes a round for each tier and each step of rollup. The bound ends a pass that keeps meeting conflicts.
const MAX_ROUNDS: u32 = 32;
const CONCURRENT_JOBS: usize = 4;
const PURGE_INTERVAL: Duration = Duration::from_secs(60);
/// S3 and some file systems round a file's time down.
const FILE_TIME_PRECISION: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3_600);

#[derive(Clone, Debug)]
pub struct CompactorConfig {
    /// Roughly the most that jobs hold, unless a single block takes more. It also caps the size of merged blocks.
    pub memory_bytes: u64,
    /// How long removed and uncommitted files stay. Keep it longer than any query or flush, which would fail.
    pub grace: Duration,
    /// Remove a block once all its rows are this old.
    pub max_age: Option<Duration>,
    /// Remove the oldest blocks while the live files take more than this.
    pub max_bytes: Option<u64>,
    /// Between the passes of [`Compactor::run`].
    pub interval: Duration,
    /// How long rows stay in shared blocks.
    pub split_after: Duration,
    /// How long after an hour or a date ends it is rolled up.
    pub settle_after: Duration,
    /// Fewer sample rows than this are quick enough to read as they are.
    pub min_rollup_rows: u64,
}

impl Default for CompactorConfig {
    fn default() -> Self {
        Self {
            memory_bytes: 512 << 20,
            grace: Duration::from_secs(15 * 60),
            max_age: None,
            max_bytes: None,
            interval: Duration::from_secs(5),
            split_after: Duration::from_secs(5 * 60),
            settle_after: Duration::from_secs(10 * 60),
            min_rollup_rows: 20_000,
        }
    }
}

/// Counters, but for `damaged_blocks`, `live_blocks` and `live_bytes`.
#[derive(Debug, Default)]
pub struct CompactorStats {
    /// Blocks that merges and splits replaced.
    pub blocks_merged: Metric,
    /// Blocks that merges and splits made.
    pub blocks_written: Metric,
    pub rollups: Metric,
    /// Blocks that retention removed.
    pub blocks_expired: Metric,
    /// Files of removed blocks, orphans and old commits.
    pub files_deleted: Metric,
    /// Work that another writer made pointless.
    pub conflicts: Metric,
    pub failures: Metric,
    /// Blocks that upkeep found damaged, and now leaves alone.
    pub damaged_blocks: Metric,
    pub live_blocks: Metric,
    pub live_bytes: Metric,
    /// Passes that could not use the store.
    pub passes: StallDetector,
}

pub struct Compactor {
    store: Store,
    config: CompactorConfig,
    stats: Arc<CompactorStats>,
    damaged: HashSet<BlockId>,
    retention_clock: SteadyClock,
}

impl Compactor {
    pub fn new(store: Store, config: CompactorConfig) -> Self {
        let (stats, damaged, retention_clock) = Default::default();
        Self { store: store.uncached(), config, stats, damaged, retention_clock }
    }

    pub fn stats(&self) -> Arc<CompactorStats> {
        Arc::clone(&self.stats)
    }

    /// Does all there is to do, without waiting for any date to be quiet. A damaged block is an
    /// error, once everything else is done.
    pub async fn compact(&mut self) -> Result<(), StoreError> {
        let damage = self.rounds(Timestamp::now(), true).await?;
        self.purge().await?;
        self.sweep().await?;
        damage.map_or(Ok(()), Err)
    }

    /// Does the merges, rollups and retention that are due at `now`.
    pub async fn do_due_work(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.rounds(now, false).await?.map_or(Ok(()), Err)
    }

    /// Looks after the store until `shutdown`. A job that is cut short leaves only orphans.
    pub async fn run(mut self, shutdown: CancellationToken) {
        let work = async {
            let (mut purge_at, mut sweep_at) = (Instant::now(), Instant::now());
            loop {
                tokio::time::sleep(self.config.interval).await;
                // Each goes ahead if another fails: on a full disk, deleting is what lets merging resume.
                let mut outcomes = vec![self.do_due_work(Timestamp::now()).await];
                match &outcomes[0] {
                    // Upkeep works around these.
                    Ok(()) | Err(StoreError::Damaged { .. } | StoreError::Encode(_)) => {
                        self.stats.passes.note_success()
                    }
                    Err(error) => self.stats.passes.note_failure(error.summary()),
                }
                if is_due(&mut purge_at, PURGE_INTERVAL.min(self.config.grace)) {
                    outcomes.push(self.purge().await);
                }
                if is_due(&mut sweep_at, SWEEP_INTERVAL) {
                    outcomes.push(self.sweep().await);
                }
                for error in outcomes.into_iter().filter_map(Result::err) {
                    self.stats.failures.add(1);
                    tracing::warn!(%error, "upkeep will try again");
                }
            }
        };
        shutdown.run_until_cancelled(work).await;
    }

    async fn purge(&self) -> Result<(), StoreError> {
        self.stats.files_deleted.add(self.store.purge_removed(self.config.grace, Timestamp::now()).await?);
        Ok(())
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.stats.files_deleted.add(self.store.sweep_orphans(self.config.grace, Timestamp::now()).await?);
        self.stats.files_deleted.add(self.store.retire_commits().await?);
        Ok(())
    }

    /// Returns the first damage that it met.
    async fn rounds(&mut self, now: Timestamp, thorough: bool) -> Result<Option<StoreError>, StoreError> {
        let mut damage = None;
        // Age needs no merging to be judged, and size is judged on what merging leaves.
        self.expire_by_age(now).await?;
        let merged = self.merge(now, thorough, &mut damage).await;
        self.expire(None, self.config.max_bytes).await?;
        let snapshot = self.store.snapshot().await?;
        self.damaged.retain(|&block| snapshot.is_live(block));
        self.stats.damaged_blocks.set(self.damaged.len() as u64);
        self.stats.live_blocks.set(snapshot.blocks().count() as u64);
        self.stats.live_bytes.set(snapshot.bytes());
        merged.map(|()| damage)
    }

    async fn merge(
        &mut self,
        now: Timestamp,
        thorough: bool,
        damage: &mut Option<StoreError>,
    ) -> Result<(), StoreError> {
        for _ in 0..MAX_ROUNDS {
            let snapshot = self.store.snapshot().await?;
            let arrivals = thorough.then(|| TimeRange { from: now.plus_micros(1), to: Timestamp::now() });
            let jobs =
                Planner { config: &self.config, now, thorough, arrivals, damaged: &self.damaged }.jobs(&snapshot);
            if jobs.is_empty() {
                break;
            }
            for group in plan::job_groups(jobs, self.config.memory_bytes) {
                for (job, error) in self.perform_group(&snapshot, &group).await? {
                    let Some(block) = damaged_input(job, &error) else {
                        self.ignore_conflict(error)?;
                        continue;
                    };
                    tracing::error!(%error, "upkeep will leave this block alone; run `tepui verify`");
                    self.damaged.insert(block);
                    damage.get_or_insert(error);
                }
            }
        }
        Ok(())
    }

    /// Commits the jobs that succeed, and returns the others.
    async fn perform_group<'a>(
        &self,
        basis: &Snapshot,
        group: &'a [Job],
    ) -> Result<Vec<(&'a Job, StoreError)>, StoreError> {
        let jobs: Vec<_> = group.iter().map(|job| self.perform(job)).collect();
        let outcomes: Vec<_> = stream::iter(jobs).buffered(CONCURRENT_JOBS).collect().await;
        let (mut all, mut failed) = (Proposal::default(), Vec::new());
        for (job, outcome) in group.iter().zip(outcomes) {
            match outcome {
                Ok(Proposal { add, remove, rollups, .. }) => {
                    all.add.extend(add);
                    all.remove.extend(remove);
                    all.rollups.extend(rollups);
                }
                Err(error) => failed.push((job, error)),
            }
        }
        if failed.len() < group.len() {
            if let Err(error) = self.store.commit_or_discard(basis, &all).await {
                return self.ignore_conflict(error).map(|()| failed);
            }
            self.stats.blocks_merged.add(all.remove.len() as u64);
            self.stats.blocks_written.add(all.add.len() as u64);
            self.stats.rollups.add(all.rollups.iter().filter(|rollup| rollup.has_samples()).count() as u64);
        }
        Ok(failed)
    }

    async fn perform(&self, job: &Job) -> Result<Proposal, StoreError> {
        let (mut rewrite, blocks) = match job {
            Job::Merge(blocks) => (Rewrite::default(), blocks),
            Job::Split(blocks) => (Rewrite::splitting(), blocks),
            Job::RollUp(step, sources) => return roll_up(&self.store, *step, sources, self.config.memory_bytes).await,
        };
        for block in blocks {
            rewrite = rewrite.read(&self.store, block).await?;
        }
        rewrite.write(&self.store).await
    }

    /// A block goes only if it is too old by this process's steady clock and by the store's clock too.
    async fn expire_by_age(&mut self, now: Timestamp) -> Result<(), StoreError> {
        let Some(max_age) = self.config.max_age else { return Ok(()) };
        let now = self.retention_clock.read(now, Instant::now());
        if plan::expired(&*self.store.snapshot().await?, Some(now.minus(max_age)), None).is_empty() {
            return Ok(());
        }
        let agreed = now.min(self.store.time().await?.plus(FILE_TIME_PRECISION));
        self.expire(Some(agreed.minus(max_age)), None).await
    }

    async fn expire(&self, cutoff: Option<Timestamp>, max_bytes: Option<u64>) -> Result<(), StoreError> {
        let snapshot = self.store.snapshot().await?;
        let proposal = Proposal { remove: plan::expired(&snapshot, cutoff, max_bytes), ..Proposal::default() };
        if proposal.remove.is_empty() {
            return Ok(());
        }
        if let Err(error) = self.store.commit(&snapshot, &proposal).await {
            return self.ignore_conflict(error);
        }
        tracing::info!(blocks = proposal.remove.len(), "retention removed blocks");
        self.stats.blocks_expired.add(proposal.remove.len() as u64);
        Ok(())
    }

    fn ignore_conflict(&self, error: StoreError) -> Result<(), StoreError> {
        if !error.is_conflict() {
            return Err(error);
        }
        self.stats.conflicts.add(1);
        Ok(())
    }
}

fn damaged_input(job: &Job, error: &StoreError) -> Option<BlockId> {
    let StoreError::Damaged { path, .. } = error else { return None };
    job.inputs().into_iter().map(|block| block.id).find(|block| path.contains(&block.to_string()))
}

fn is_due(next: &mut Instant, interval: Duration) -> bool {
    let is_due = Instant::now() >= *next;
    if is_due {
        *next = Instant::now() + interval;
    }
    is_due
}
