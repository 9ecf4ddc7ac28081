//! Keeps the store compact: merges, rollups, retention, and deleting what nothing needs.
//!
//! A job takes effect in a commit that is refused if its inputs have gone, so any number of compactors may
//! run beside writers and deletes. They divide the jobs between them by claims.

mod claims;
mod clock;
mod delete;
mod jobs;
mod old_symbols;
mod plan;
mod retention;
mod rewrite;
mod roll_up;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tepui_schemas::{Tenant, Timestamp};
use tepui_store::{BlockId, BlockMeta, Proposal, Snapshot, Store, StoreError};
use tokio_util::sync::CancellationToken;

use self::claims::Claims;
use self::clock::SteadyClock;
pub use self::delete::{DeleteMode, Deleted, IdleRule, delete};
pub use self::retention::Retention;
use self::retention::{BLOCKS_PER_COMMIT, expired};
use crate::{Metric, StallDetector};

const PURGE_INTERVAL: Duration = Duration::from_secs(60);
/// S3 and some file systems round a file's time down.
const FILE_TIME_PRECISION: Duration = Duration::from_secs(2);
const RETIRE_INTERVAL: Duration = Duration::from_secs(3_600);
/// A sweep lists every file in the store, and only crashes leave orphans.
const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Debug)]
pub struct CompactorConfig {
    /// Roughly the most that jobs hold, unless a single block takes more. It also caps the size of merged blocks.
    pub memory_bytes: u64,
    /// How long removed and uncommitted files stay. Keep it longer than any query or flush, which would fail.
    pub grace: Duration,
    /// As in [`Retention`], for each tenant that `retention` does not name.
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
    pub retention: BTreeMap<Tenant, Retention>,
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
            retention: BTreeMap::new(),
            interval: Duration::from_secs(5),
            split_after: Duration::from_secs(5 * 60),
            settle_after: Duration::from_secs(10 * 60),
            min_rollup_rows: 20_000,
        }
    }
}

impl CompactorConfig {
    fn retention_of(&self, tenant: &Tenant) -> Retention {
        self.retention.get(tenant).copied().unwrap_or(Retention { max_age: self.max_age, max_bytes: self.max_bytes })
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
    /// Files of removed blocks, orphans, old commits and expired symbols.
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
    damaged: HashMap<BlockId, Arc<BlockMeta>>,
    claims: Claims,
    retention_clock: SteadyClock,
    /// As of the last pass.
    has_old_format: bool,
}

impl Compactor {
    pub fn new(store: Store, config: CompactorConfig) -> Self {
        // Until a pass has seen the store, nothing may be committed.
        let ((stats, damaged, claims, retention_clock), has_old_format) = (Default::default(), true);
        Self { store: store.uncached(), config, stats, damaged, claims, retention_clock, has_old_format }
    }

    pub fn stats(&self) -> Arc<CompactorStats> {
        Arc::clone(&self.stats)
    }

    /// Whether the last pass did nothing, because any commit would have stopped the older builds that use the store.
    pub fn is_waiting_for_upgrade(&self) -> bool {
        self.has_old_format
    }

    /// Does all there is to do, without waiting for any date to be quiet. A damaged block is an
    /// error, once everything else is done.
    pub async fn compact(&mut self) -> Result<(), StoreError> {
        let damage = self.rounds(Timestamp::now(), true).await?;
        if !self.has_old_format {
            self.purge().await?;
            self.sweep().await?;
            self.expire_symbols().await?;
            self.retire().await?;
        }
        damage.map_or(Ok(()), Err)
    }

    /// Does the merges, rollups and retention that are due at `now`.
    pub async fn do_due_work(&mut self, now: Timestamp) -> Result<(), StoreError> {
        self.rounds(now, false).await?.map_or(Ok(()), Err)
    }

    /// Looks after the store until `shutdown`. A job that is cut short leaves only orphans.
    pub async fn run(mut self, shutdown: CancellationToken) {
        let work = async {
            let [mut purge_at, mut sweep_at, mut retire_at] = [Instant::now(); 3];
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
                if !self.has_old_format {
                    if is_due(&mut purge_at, PURGE_INTERVAL.min(self.config.grace)) {
                        outcomes.push(self.purge().await);
                    }
                    if is_due(&mut sweep_at, SWEEP_INTERVAL) {
                        outcomes.push(self.sweep().await.inspect_err(|_| sweep_at = Instant::now() + RETIRE_INTERVAL));
                        outcomes.push(self.expire_symbols().await);
                    }
                    if is_due(&mut retire_at, RETIRE_INTERVAL) {
                        outcomes.push(self.retire().await);
                    }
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
        Ok(())
    }

    async fn expire_symbols(&mut self) -> Result<(), StoreError> {
        let (snapshot, default) = (self.store.snapshot().await?, Tenant::default());
        let now = self.retention_clock.read(Timestamp::now(), Instant::now());
        let tenants: BTreeSet<&Tenant> =
            snapshot.all_tenants().chain(self.config.retention.keys()).chain([&default]).collect();
        for tenant in tenants {
            let (store, retention) = (self.store.for_tenant(tenant), self.config.retention_of(tenant));
            self.stats.files_deleted.add(old_symbols::expire(&store, &snapshot, retention, now).await?);
        }
        Ok(())
    }

    async fn retire(&self) -> Result<(), StoreError> {
        self.stats.files_deleted.add(self.store.retire_commits().await?);
        Ok(())
    }

    /// Returns the first damage that it met. With nothing to do, it asks the store only for new commits.
    async fn rounds(&mut self, now: Timestamp, thorough: bool) -> Result<Option<StoreError>, StoreError> {
        let mut snapshot = self.store.snapshot().await?;
        self.publish(&snapshot);
        self.has_old_format = snapshot.has_old_format();
        if self.has_old_format {
            return Ok(None);
        }
        let mut damage = None;
        // Age needs no merging to be judged, and size is judged on what merging leaves.
        self.expire_by_age(&mut snapshot, now).await?;
        let merged = self.merge(snapshot, now, thorough, &mut damage).await;
        let mut snapshot = match &merged {
            Ok(snapshot) => snapshot.clone(),
            Err(_) => self.store.snapshot().await?,
        };
        for tenant in Vec::from_iter(snapshot.tenants().cloned()) {
            self.expire(&mut snapshot, &tenant, None, self.config.retention_of(&tenant).max_bytes).await?;
        }
        for block in Vec::from_iter(self.damaged.values().cloned()) {
            if !self.store.is_live(&block).await? {
                self.damaged.remove(&block.id);
            }
        }
        self.publish(&snapshot);
        merged.map(|_| damage)
    }

    fn publish(&self, snapshot: &Snapshot) {
        self.stats.damaged_blocks.set(self.damaged.len() as u64);
        self.stats.live_blocks.set(snapshot.block_count());
        self.stats.live_bytes.set(snapshot.bytes());
    }

    /// A block goes only if it is too old by this process's steady clock and by the store's clock too.
    async fn expire_by_age(&mut self, snapshot: &mut Arc<Snapshot>, now: Timestamp) -> Result<(), StoreError> {
        let now = self.retention_clock.read(now, Instant::now());
        for tenant in Vec::from_iter(snapshot.tenants().cloned()) {
            let Some(max_age) = self.config.retention_of(&tenant).max_age else { continue };
            if !expired(&self.store.for_tenant(&tenant), snapshot, Some(now.minus(max_age)), None).await?.is_empty() {
                let agreed = now.min(self.store.time().await?.plus(FILE_TIME_PRECISION));
                self.expire(snapshot, &tenant, Some(agreed.minus(max_age)), None).await?;
            }
        }
        Ok(())
    }

    async fn expire(
        &self,
        snapshot: &mut Arc<Snapshot>,
        tenant: &Tenant,
        cutoff: Option<Timestamp>,
        max_bytes: Option<u64>,
    ) -> Result<(), StoreError> {
        let store = self.store.for_tenant(tenant);
        loop {
            let remove = expired(&store, snapshot, cutoff, max_bytes).await?;
            let blocks = remove.len();
            if blocks == 0 {
                return Ok(());
            }
            if let Err(error) = store.commit(snapshot, &Proposal { remove, ..Proposal::default() }).await {
                return self.ignore_conflict(error);
            }
            tracing::info!(%tenant, blocks, "retention removed blocks");
            self.stats.blocks_expired.add(blocks as u64);
            *snapshot = store.snapshot().await?;
            if blocks < BLOCKS_PER_COMMIT {
                return Ok(());
            }
        }
    }

    fn ignore_conflict(&self, error: StoreError) -> Result<(), StoreError> {
        if !error.is_conflict() {
            return Err(error);
        }
        self.stats.conflicts.add(1);
        Ok(())
    }
}

fn is_due(next: &mut Instant, interval: Duration) -> bool {
    let is_due = Instant::now() >= *next;
    if is_due {
        *next = Instant::now() + interval;
    }
    is_due
}
