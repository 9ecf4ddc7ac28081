//! Claims, does and commits the jobs of merging and rolling up, a group at a time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use rand::seq::SliceRandom;
use tepui_schemas::{Tenant, TimeRange, Timestamp};
use tepui_store::{BlockId, Proposal, Snapshot, StoreError};

use super::Compactor;
use super::plan::{self, Job, Planner};
use super::rewrite::Rewrite;
use super::roll_up::roll_up;
use super::survey::Survey;

/// Merging takes a round for each tier and each step of rollup. The bound ends a pass that keeps meeting conflicts.
const MAX_ROUNDS: u32 = 32;
const CONCURRENT_JOBS: usize = 4;
/// Between a thorough pass's looks at jobs that others have claimed.
const CLAIM_POLL: Duration = Duration::from_millis(250);

impl Compactor {
    /// The first damaged block that it meets goes to `damage`, and does not stop it.
    pub(super) async fn merge(
        &mut self,
        mut snapshot: Arc<Snapshot>,
        now: Timestamp,
        thorough: bool,
        damage: &mut Option<StoreError>,
    ) -> Result<Arc<Snapshot>, StoreError> {
        let mut rounds = 0;
        while rounds < MAX_ROUNDS {
            let arrivals = thorough.then(|| TimeRange { from: now.plus_micros(1), to: Timestamp::now() });
            let planner = Planner { config: &self.config, now, thorough, arrivals, damaged: &self.damaged };
            let Survey { mut jobs, tidy } = Survey::of(&self.store, &snapshot, &planner).await?;
            if !tidy.is_empty() {
                let marked = self.store.commit(&snapshot, &Proposal { tidy, ..Proposal::default() }).await;
                marked.map(drop).or_else(|error| self.ignore_conflict(error))?;
            }
            self.claims.keep_only(&jobs);
            if jobs.is_empty() {
                break;
            }
            jobs.shuffle(&mut rand::rng());
            jobs.sort_by_key(|job| !job.place().is_shared());
            if self.work_through(jobs.into(), snapshot, thorough, damage).await? {
                rounds += 1;
            } else if thorough {
                tokio::time::sleep(CLAIM_POLL).await;
            } else {
                rounds = MAX_ROUNDS;
            }
            snapshot = self.store.snapshot().await?;
        }
        Ok(snapshot)
    }

    /// False if others had claimed all the jobs.
    async fn work_through(
        &mut self,
        mut jobs: VecDeque<Job>,
        mut snapshot: Arc<Snapshot>,
        thorough: bool,
        damage: &mut Option<StoreError>,
    ) -> Result<bool, StoreError> {
        let mut has_claimed = false;
        while !jobs.is_empty() {
            let group = self.next_group(&mut jobs, &snapshot).await?;
            let group = self.claims.take(&self.store, group, thorough).await;
            let keys: Vec<BlockId> = group.iter().map(Job::key).collect();
            if !keys.is_empty() {
                has_claimed = true;
                let outcome = self.do_claimed(group, damage).await;
                self.store.release_claims(&keys).await;
                snapshot = outcome?;
            }
        }
        Ok(has_claimed)
    }

    /// Jobs that may run at once and share a commit, without those that `snapshot` shows to be done.
    async fn next_group(&self, jobs: &mut VecDeque<Job>, snapshot: &Snapshot) -> Result<Vec<Job>, StoreError> {
        let mut group = Vec::new();
        loop {
            let more = plan::fill_group(&group, jobs, self.config.memory_bytes);
            if more.is_empty() {
                return Ok(group);
            }
            group.extend(self.still_needed(more, snapshot).await?);
        }
    }

    async fn still_needed(&self, jobs: Vec<Job>, snapshot: &Snapshot) -> Result<Vec<Job>, StoreError> {
        let mut by_tenant: BTreeMap<Tenant, Vec<Job>> = BTreeMap::new();
        for job in jobs {
            by_tenant.entry(job.tenant().clone()).or_default().push(job);
        }
        let mut needed = Vec::new();
        for (tenant, jobs) in by_tenant {
            let places = jobs.iter().map(Job::place).collect();
            match self.store.for_tenant(&tenant).folders_at(snapshot, places).await {
                Ok(folders) => needed.extend(jobs.into_iter().filter(|job| job.is_needed_in(&folders[&job.place()]))),
                Err(error) => self.ignore_conflict(error)?,
            }
        }
        Ok(needed)
    }

    /// Commits the jobs that succeed. Returns the newest snapshot that it saw.
    async fn do_claimed(
        &mut self,
        group: Vec<Job>,
        damage: &mut Option<StoreError>,
    ) -> Result<Arc<Snapshot>, StoreError> {
        // Whoever held a claim before has committed by now.
        let mut snapshot = self.store.snapshot().await?;
        let group = self.still_needed(group, &snapshot).await?;
        let jobs: Vec<_> = group.iter().map(|job| self.perform(job)).collect();
        let outcomes: Vec<_> = stream::iter(jobs).buffered(CONCURRENT_JOBS).collect().await;
        let (mut all, mut failed) = (Proposal::default(), Vec::new());
        for (job, outcome) in group.iter().zip(outcomes) {
            match outcome {
                Ok(proposal) => all.absorb(proposal),
                Err(error) => failed.push((job, error)),
            }
        }
        if failed.len() < group.len() {
            match self.store.commit_or_discard(&snapshot, &all).await {
                Ok(after) => {
                    snapshot = after;
                    self.stats.blocks_merged.add(all.remove.len() as u64);
                    self.stats.blocks_written.add(all.add.len() as u64);
                    self.stats.rollups.add(all.rollups.iter().filter(|rollup| rollup.has_samples()).count() as u64);
                }
                Err(error) => self.ignore_conflict(error)?,
            }
        }
        for (job, error) in failed {
            let Some(block) = damaged_input(job, &error) else {
                self.ignore_conflict(error)?;
                continue;
            };
            tracing::error!(%error, "upkeep will leave this block alone; run `tepui verify`");
            self.damaged.insert(block.id, block);
            damage.get_or_insert(error);
        }
        Ok(snapshot)
    }

    async fn perform(&self, job: &Job) -> Result<Proposal, StoreError> {
        let store = &self.store.for_tenant(job.tenant());
        let (mut rewrite, blocks) = match job {
            Job::Merge(blocks) => (Rewrite::default(), blocks),
            Job::Split(blocks) => (Rewrite::splitting(), blocks),
            Job::RollUp(step, sources) => return roll_up(store, *step, sources, self.config.memory_bytes).await,
        };
        for block in blocks {
            rewrite = rewrite.read(store, block).await?;
        }
        rewrite.write(store).await
    }
}

fn damaged_input(job: &Job, error: &StoreError) -> Option<Arc<tepui_store::BlockMeta>> {
    let StoreError::Damaged { path, .. } = error else { return None };
    job.inputs().into_iter().find(|block| path.contains(&block.id.to_string())).cloned()
}
