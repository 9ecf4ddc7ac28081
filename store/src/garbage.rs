//! Deletes files that no snapshot needs: those of removed blocks, orphans, and old commits.
//!
//! The grace period spares running queries and writes from failing. No stored data depends on it,
//! or on any clock: a sweep first commits a fence that refuses the blocks it is about to delete.
//! The fence only ever rises, and writers name their blocks above it whatever their clocks say.

use std::time::Duration;

use foldhash::HashSet;
use tepui_schemas::{Table, Timestamp, failpoint};
use uuid::Uuid;

use crate::objects::PROBES;
use crate::{BlockId, Proposal, Snapshot, Store, StoreError, has_waited};

/// A draft belongs to a put that may still be running, whatever the grace period.
const DRAFT_LIFETIME: Duration = Duration::from_secs(3_600);

impl Store {
    /// Deletes the files of blocks that were removed at least `grace` ago. Returns how many files.
    pub async fn purge_removed(&self, grace: Duration, now: Timestamp) -> Result<u64, StoreError> {
        let snapshot = self.snapshot().await?;
        snapshot.check_writer()?;
        let due = || snapshot.removals.iter().take_while(|removal| has_waited(removal.time, grace, now));
        let Some(last) = due().last() else { return Ok(0) };
        let paths: Vec<String> = due().flat_map(|removal| &removal.blocks).flat_map(|block| block.paths()).collect();
        let files = paths.len() as u64;
        self.objects.delete_all(paths).await?;
        failpoint::crash("crash.upkeep.purged");
        self.commit(&snapshot, &Proposal { purged_through: Some(last.version), ..Proposal::default() }).await?;
        Ok(files)
    }

    /// Deletes the files of blocks that were written at least `grace` ago and never committed, and stale drafts.
    /// Lists the whole store, and leaves alone any file that is not named as ours are. Returns how many files.
    pub async fn sweep_orphans(&self, grace: Duration, now: Timestamp) -> Result<u64, StoreError> {
        let (mut orphans, mut drafts) = (Vec::new(), Vec::new());
        let tables = Table::ALL.iter().copied();
        for folder in tables.map(Table::name).chain(["commits", "checkpoints", "retired", "objects", PROBES]) {
            for file in self.objects.list(folder).await? {
                let name = file.location.filename().and_then(|name| name.split_once('.'));
                let is_older_than = |age| has_waited(file.last_modified.into(), age, now);
                match name {
                    Some((stem, "parquet")) if folder != "objects" && is_older_than(grace) => {
                        orphans.extend(BlockId::parse(stem).map(|block| (block, file.location.to_string())));
                    }
                    Some((stem, "draft"))
                        if Uuid::try_parse(stem).is_ok() && is_older_than(grace.max(DRAFT_LIFETIME)) =>
                    {
                        drafts.push(file.location.to_string());
                    }
                    _ => {}
                }
            }
        }
        let snapshot = self.snapshot().await?;
        snapshot.check_writer()?;
        keep_only_unknown(&mut orphans, &snapshot);
        // Blocks with no commit at all are more likely a half-restored backup than a crash.
        orphans.retain(|_| snapshot.version() > 0);
        if !orphans.is_empty() {
            self.log.check_whole().await?;
            let fence =
                Proposal { swept_through: orphans.iter().map(|(block, _)| *block).max(), ..Proposal::default() };
            keep_only_unknown(&mut orphans, &*self.commit(&snapshot, &fence).await?);
            failpoint::crash("crash.upkeep.fenced");
        }
        let paths: Vec<String> = orphans.into_iter().map(|(_, path)| path).chain(drafts).collect();
        let files = paths.len() as u64;
        self.objects.delete_all(paths).await?;
        Ok(files)
    }

    /// Deletes commits that checkpoints have long replaced. Returns how many.
    pub async fn retire_commits(&self) -> Result<u64, StoreError> {
        self.snapshot().await?.check_writer()?;
        self.log.retire_commits().await
    }
}

fn keep_only_unknown(files: &mut Vec<(BlockId, String)>, snapshot: &Snapshot) {
    let in_grace = snapshot.removals.iter().flat_map(|removal| &removal.blocks);
    let in_grace: HashSet<BlockId> = in_grace.map(|block| block.id).collect();
    files.retain(|(block, _)| !snapshot.is_live(*block) && !in_grace.contains(block));
}
