//! Reads and appends commits. Opening costs one checkpoint and the few commits after it.

use std::sync::Arc;

use bytes::Bytes;
use tepui_schemas::failpoint;
use tokio::sync::Mutex;

use super::sealed::unseal;
use super::{Commit, Snapshot};
use crate::objects::{Objects, Put};
use crate::{BlockId, StoreError};

const COMMITS_PER_CHECKPOINT: u64 = 50;
/// Each further load means that clean-up overtook the last.
const MAX_LOADS: u32 = 3;
pub(super) const COMMITS: &str = "commits";

pub(super) fn commit_path(version: u64) -> String {
    format!("{COMMITS}/{version:020}.json")
}

#[derive(Debug)]
pub(crate) struct CommitLog {
    pub(super) objects: Arc<Objects>,
    newest: Mutex<Option<Arc<Snapshot>>>,
}

/// What became of an attempt to write one commit number.
pub(super) enum Append {
    Written,
    /// Another commit has the number.
    Taken,
    /// Clean-up has passed the number. The commit may have counted before that, or may be ignored.
    Retired,
}

impl CommitLog {
    pub(crate) fn new(objects: Arc<Objects>) -> Self {
        Self { objects, newest: Mutex::default() }
    }

    /// The orphan sweep's fence, as of the last commit that was read.
    pub(crate) async fn known_fence(&self) -> Option<BlockId> {
        self.newest.lock().await.as_ref()?.swept_through
    }

    pub(crate) async fn refresh(&self) -> Result<Arc<Snapshot>, StoreError> {
        let mut newest = self.newest.lock().await;
        let (mut known, mut first) = (newest.clone(), 0);
        for _ in 0..MAX_LOADS {
            let (mut snapshot, listed) = match known.take() {
                Some(known) => (known, 0),
                None => {
                    let checkpoint = self.newest_checkpoint().await?;
                    let listed = self.last_listed(checkpoint.version()).await?;
                    (Arc::new(checkpoint), listed)
                }
            };
            first = snapshot.version() + 1;
            while let Some(commit) = self.read(snapshot.version() + 1).await? {
                Arc::make_mut(&mut snapshot).apply(commit);
            }
            if !self.is_retired(first).await? {
                Self::check_reaches(&snapshot, listed)?;
                return Ok(newest.insert(snapshot).clone());
            }
        }
        Err(StoreError::damaged(&commit_path(first), "it was cleaned up, and no later checkpoint can be read"))
    }

    /// A lost commit file would otherwise look like the end of the log. `listed` was there before we read.
    pub(super) fn check_reaches(snapshot: &Snapshot, listed: u64) -> Result<(), StoreError> {
        if snapshot.version() < listed {
            let cause = format!("it is missing, but commit {listed} is there");
            return Err(StoreError::damaged(&commit_path(snapshot.version() + 1), cause));
        }
        Ok(())
    }

    async fn read(&self, version: u64) -> Result<Option<Commit>, StoreError> {
        let path = commit_path(version);
        self.objects.get(&path).await?.map(|bytes| unseal(&path, &bytes)).transpose()
    }

    /// A put that reports failure may have landed, and "already exists" may be untrue or may be our
    /// own retry, so after anything but success the number is read back. The error is the cause of a put
    /// that is still in doubt: the number seems free, though the put may yet land.
    pub(super) async fn append(&self, version: u64, sealed: &Bytes) -> Result<Append, String> {
        let path = commit_path(version);
        let put = self.objects.put(&path, sealed.clone(), Put::IfAbsent).await;
        failpoint::crash("crash.commit.after");
        let mut is_ours = matches!(put, Ok(true));
        if !is_ours {
            let cause = put.map_or_else(|error| error.to_string(), |_| "the store wrongly said that it exists".into());
            is_ours = self.objects.get(&path).await.map_err(|error| error.to_string())?.ok_or(cause)? == sealed;
        }
        match self.is_retired(version).await {
            Ok(false) if is_ours => Ok(Append::Written),
            Ok(false) => Ok(Append::Taken),
            Ok(true) => Ok(Append::Retired),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Takes note of our own commit, which followed `before`.
    pub(super) async fn advance(&self, before: &Snapshot, commit: Commit) -> Arc<Snapshot> {
        let mut after = before.clone();
        after.apply(commit);
        let after = Arc::new(after);
        {
            let mut newest = self.newest.lock().await;
            if newest.as_ref().is_none_or(|known| known.version() < after.version()) {
                *newest = Some(after.clone());
            }
        }
        if after.version().is_multiple_of(COMMITS_PER_CHECKPOINT)
            && let Err(error) = self.write_checkpoint(after.clone()).await
        {
            tracing::warn!(%error, "could not write a checkpoint; opening the store will be slower until the next");
        }
        after
    }
}
