//! Turns a proposal into the next commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tepui_schemas::{Tenant, Timestamp, failpoint};
use uuid::Uuid;

use super::log::Append;
use super::sealed::seal;
use super::{Commit, FORMAT_VERSION, LastRecord, OffsetRange, Removed, Snapshot};
use crate::catalogue::Filing;
use crate::{BlockId, BlockMeta, Hint, RecordKey, Rollup, Store, StoreError};

const MAX_LOST_RACES: u32 = 64;
const AFTER_LOST_RACE: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(1))
    .with_max_delay(Duration::from_millis(100))
    .with_max_times(MAX_LOST_RACES as usize - 1)
    .with_jitter();
const AFTER_FAILED_PUT: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(4).with_jitter();

/// Changes that take effect together or not at all.
#[derive(Debug, Default)]
pub struct Proposal {
    pub add: Vec<BlockMeta>,
    /// Blocks, or the blocks of rollups.
    pub remove: Vec<Arc<BlockMeta>>,
    pub rollups: Vec<Rollup>,
    /// What this commit consumes: at most one range for each partition.
    pub offsets: Vec<OffsetRange>,
    /// The parts of `offsets` that the log no longer had. A range that runs backwards says that the
    /// log was cut back, and is the only way for a partition's offset to fall. An empty range says that
    /// this log replaced another, and that nobody knows what the other still held.
    pub lost: Vec<OffsetRange>,
    /// For the partitions in `offsets`.
    pub last_records: Vec<LastRecord>,
    /// The records that are new in `add`, as of the snapshot given to [`Store::commit`].
    pub records: Vec<RecordKey>,
    /// The [`Store::missing_hints`] of the blocks that `add` replaces.
    pub hints: BTreeMap<Tenant, Vec<Hint>>,
    /// Parts of the catalogue in which upkeep will never have work.
    pub tidy: BTreeMap<Tenant, Vec<BlockId>>,
    /// The files removed by this commit number and earlier ones have been deleted.
    pub purged_through: Option<u64>,
    /// Orphans up to this id are about to be deleted.
    pub swept_through: Option<BlockId>,
}

impl Proposal {
    /// Takes over the blocks, rollups and hints of another job.
    pub fn absorb(&mut self, other: Self) {
        self.add.extend(other.add);
        self.remove.extend(other.remove);
        self.rollups.extend(other.rollups);
        for (tenant, hints) in other.hints {
            self.hints.entry(tenant).or_default().extend(hints);
        }
    }

    pub(super) fn new_blocks(&self) -> impl Iterator<Item = &BlockMeta> {
        self.add.iter().chain(self.rollups.iter().map(|rollup| &*rollup.block))
    }

    fn to_commit(&self, removed: Vec<Removed>, filings: &[Filing]) -> Commit {
        let mut hints = self.hints.clone();
        for (tenant, hint) in self.records.iter().filter_map(RecordKey::hint) {
            hints.entry(tenant.clone()).or_default().push(hint);
        }
        hints.retain(|_, hints| !hints.is_empty());
        Commit {
            id: Uuid::new_v4(),
            time: Timestamp::now(),
            min_reader: FORMAT_VERSION,
            min_writer: FORMAT_VERSION,
            add: self.add.clone(),
            remove: Vec::new(),
            removed,
            hints,
            tidy: self.tidy.clone(),
            filings: filings.to_vec(),
            offsets: self.offsets.clone(),
            lost: self.lost.clone(),
            last_records: self.last_records.clone(),
            rollups: self.rollups.clone(),
            purged_through: self.purged_through,
            swept_through: self.swept_through,
        }
    }
}

impl Store {
    /// Commits a proposal that was built on `basis`, and returns the store as of that commit.
    pub async fn commit(&self, basis: &Snapshot, proposal: &Proposal) -> Result<Arc<Snapshot>, StoreError> {
        let after = Box::pin(self.append_commit(basis, proposal, &[])).await?;
        Box::pin(self.file_if_due(&after)).await;
        Ok(after)
    }

    pub(crate) async fn append_commit(
        &self,
        basis: &Snapshot,
        proposal: &Proposal,
        filings: &[Filing],
    ) -> Result<Arc<Snapshot>, StoreError> {
        self.objects.check_put_if_absent().await?;
        failpoint::crash("crash.commit.before");
        let take_next_number = || async {
            let current = self.snapshot().await?;
            let commit = proposal.to_commit(self.check(basis, &current, proposal, filings).await?, filings);
            let (version, sealed) = (current.version() + 1, seal(&commit)?);
            // A put in doubt is repeated under the same number only, so the commit cannot land twice.
            match (|| self.log.append(version, &sealed)).retry(AFTER_FAILED_PUT).await {
                Ok(Append::Written) => Ok((current, commit)),
                Ok(Append::Taken) => Err(StoreError::Contended { attempts: MAX_LOST_RACES }),
                Ok(Append::Retired) => {
                    Err(StoreError::Unsettled { version, cause: "this writer fell too far behind".into() })
                }
                Err(cause) => Err(StoreError::Unsettled { version, cause }),
            }
        };
        let (before, commit) =
            take_next_number.retry(AFTER_LOST_RACE).when(|error| matches!(error, StoreError::Contended { .. })).await?;
        Ok(self.log.advance(&before, commit).await)
    }

    /// As [`Store::commit`], but deletes the new blocks if they are certain not to have been committed.
    pub async fn commit_or_discard(&self, basis: &Snapshot, proposal: &Proposal) -> Result<Arc<Snapshot>, StoreError> {
        let committed = self.commit(basis, proposal).await;
        if committed.as_ref().is_err_and(StoreError::is_conflict) {
            self.discard(proposal).await;
        }
        committed
    }

    /// Deletes the new blocks of a proposal that is known to be in no commit.
    pub async fn discard(&self, proposal: &Proposal) {
        for block in proposal.new_blocks() {
            self.discard_block(block).await;
        }
    }
}
