//! Reads and appends commits. Opening costs one checkpoint and the few commits after it.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Mutex;

use super::sealed::{seal, unseal};
use super::{Commit, Snapshot};
use crate::StoreError;
use crate::objects::{Objects, Put};

const COMMITS_PER_CHECKPOINT: u64 = 50;
/// Replaced in place. Two writers may leave the older of theirs, which only means more commits to read.
const CHECKPOINT: &str = "commits/checkpoint.json";

fn commit_path(version: u64) -> String {
    format!("commits/{version:020}.json")
}

#[derive(Debug)]
pub(crate) struct CommitLog {
    objects: Arc<Objects>,
    newest: Mutex<Option<Arc<Snapshot>>>,
}

/// What became of an attempt to write one commit number.
pub(super) enum Append {
    Written,
    /// Another commit has the number.
    Taken,
    /// The number is still free, though the put may yet land.
    Failed(String),
}

impl CommitLog {
    pub(crate) fn new(objects: Arc<Objects>) -> Self {
        Self { objects, newest: Mutex::default() }
    }

    pub(crate) async fn refresh(&self) -> Result<Arc<Snapshot>, StoreError> {
        let mut newest = self.newest.lock().await;
        let mut snapshot = match newest.clone() {
            Some(known) => known,
            None => Arc::new(self.checkpoint().await?),
        };
        while let Some(commit) = self.read(snapshot.version() + 1).await? {
            Arc::make_mut(&mut snapshot).apply(commit);
        }
        if newest.is_none() {
            self.check_no_gap(snapshot.version() + 1).await?;
        }
        Ok(newest.insert(snapshot).clone())
    }

    /// A lost commit file would otherwise look like the end of the log.
    async fn check_no_gap(&self, absent: u64) -> Result<(), StoreError> {
        if self.read(absent + 1).await?.is_some() && self.read(absent).await?.is_none() {
            return Err(StoreError::damaged(&commit_path(absent), "it is missing, but the next commit is there"));
        }
        Ok(())
    }

    async fn checkpoint(&self) -> Result<Snapshot, StoreError> {
        self.objects.get(CHECKPOINT).await?.map_or_else(|| Ok(Snapshot::default()), |bytes| unseal(CHECKPOINT, &bytes))
    }

    async fn read(&self, version: u64) -> Result<Option<Commit>, StoreError> {
        let path = commit_path(version);
        self.objects.get(&path).await?.map(|bytes| unseal(&path, &bytes)).transpose()
    }

    /// A put that reports failure may have landed, and "already exists" may be untrue or may be our
    /// own retry, so after anything but success the number is read back.
    pub(super) async fn append(&self, version: u64, sealed: &Bytes) -> Append {
        let path = commit_path(version);
        let cause = match self.objects.put(&path, sealed.clone(), Put::IfAbsent).await {
            Ok(true) => return Append::Written,
            Ok(false) => "the store said that it exists, but it does not".into(),
            Err(error) => error.to_string(),
        };
        match self.objects.get(&path).await {
            Ok(Some(stored)) if stored == sealed => Append::Written,
            Ok(Some(_)) => Append::Taken,
            Ok(None) => Append::Failed(cause),
            Err(error) => Append::Failed(error.to_string()),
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
        if after.version().is_multiple_of(COMMITS_PER_CHECKPOINT) {
            let written = async { self.objects.put(CHECKPOINT, seal(&*after)?, Put::Replace).await }.await;
            if let Err(error) = written {
                tracing::warn!(%error, "could not write a checkpoint; opening the store will be slower until the next");
            }
        }
        after
    }
}
