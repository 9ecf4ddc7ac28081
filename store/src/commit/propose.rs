//! The rules that a commit must pass. They make every writer safe against every other, with no locks.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tepui_schemas::{ProfileId, Timestamp, failpoint};
use uuid::Uuid;

use super::log::Append;
use super::sealed::seal;
use super::{Commit, FORMAT_VERSION, LastRecord, LogPartition, OffsetRange, Snapshot};
use crate::{BlockId, BlockMeta, RecordKey, Rollup, Store, StoreError};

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
    pub remove: Vec<BlockId>,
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
    /// The files removed by this commit number and earlier ones have been deleted.
    pub purged_through: Option<u64>,
    /// Orphans up to this id are about to be deleted.
    pub swept_through: Option<BlockId>,
}

impl Proposal {
    fn new_blocks(&self) -> impl Iterator<Item = &BlockMeta> {
        self.add.iter().chain(self.rollups.iter().map(|rollup| &*rollup.block))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it covers offsets {from} to {to} of partition {}, which is stored up to {stored}", of.partition)]
    Offsets { of: LogPartition, from: i64, to: i64, stored: i64 },
    #[error("block {0} is no longer live")]
    NotLive(BlockId),
    #[error("profile {0} was committed meanwhile")]
    Duplicate(ProfileId),
    #[error("block {0} is older than an orphan sweep, which may have deleted its files")]
    Swept(BlockId),
}

impl Snapshot {
    /// Must pass before any change to the store, since a newer format may need files that this build would delete.
    pub(crate) fn check_writer(&self) -> Result<(), StoreError> {
        if self.min_writer > FORMAT_VERSION {
            return Err(StoreError::TooNew { role: "writer", needed: self.min_writer, have: FORMAT_VERSION });
        }
        Ok(())
    }
}

impl Store {
    /// Commits a proposal that was built on `basis`, and returns the store as of that commit.
    pub async fn commit(&self, basis: &Snapshot, proposal: &Proposal) -> Result<Arc<Snapshot>, StoreError> {
        let commit = Commit {
            id: Uuid::new_v4(),
            time: Timestamp::now(),
            min_reader: FORMAT_VERSION,
            min_writer: FORMAT_VERSION,
            add: proposal.add.clone(),
            remove: proposal.remove.clone(),
            offsets: proposal.offsets.clone(),
            lost: proposal.lost.clone(),
            last_records: proposal.last_records.clone(),
            rollups: proposal.rollups.clone(),
            purged_through: proposal.purged_through,
            swept_through: proposal.swept_through,
        };
        let sealed = seal(&commit)?;
        self.objects.check_put_if_absent().await?;
        failpoint::crash("crash.commit.before");
        let take_next_number = || async {
            let current = self.snapshot().await?;
            self.check(basis, &current, proposal).await?;
            let version = current.version() + 1;
            // A put in doubt is repeated under the same number only, so the commit cannot land twice.
            match (|| self.log.append(version, &sealed)).retry(AFTER_FAILED_PUT).await {
                Ok(Append::Written) => Ok(current),
                Ok(Append::Taken) => Err(StoreError::Contended { attempts: MAX_LOST_RACES }),
                Ok(Append::Retired) => {
                    Err(StoreError::Unsettled { version, cause: "this writer fell too far behind".into() })
                }
                Err(cause) => Err(StoreError::Unsettled { version, cause }),
            }
        };
        let before =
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

    async fn check(&self, basis: &Snapshot, current: &Snapshot, proposal: &Proposal) -> Result<(), StoreError> {
        current.check_writer()?;
        for &OffsetRange { ref source, from, to } in &proposal.offsets {
            let stored = current.next_offset(source);
            let was_cut_back = || proposal.lost.iter().any(|lost| lost.source == *source && lost.to < lost.from);
            if from != stored || (to < from && !was_cut_back()) {
                return Err(Refusal::Offsets { of: source.clone(), from, to, stored }.into());
            }
        }
        if let Some(late) = proposal.new_blocks().find(|block| Some(block.id) <= current.swept_through) {
            return Err(Refusal::Swept(late.id).into());
        }
        let covered = proposal.rollups.iter().flat_map(|rollup| &rollup.covers);
        if let Some(&gone) = proposal.remove.iter().chain(covered).find(|&&id| !current.is_live(id)) {
            return Err(Refusal::NotLive(gone).into());
        }
        let newer = current.blocks().filter(|block| !basis.is_live(block.id)).map(AsRef::as_ref).collect();
        let found = self.find_records_in(newer, &proposal.records).await?;
        match proposal.records.iter().zip(found).find(|(_, found)| *found) {
            Some((record, _)) => Err(Refusal::Duplicate(record.id()).into()),
            None => Ok(()),
        }
    }
}
