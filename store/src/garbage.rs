//! Deletes files that no snapshot needs: those of removed blocks, orphans, and old commits.
//!
//! The grace period spares running queries and writes from failing. No stored data depends on it,
//! or on any clock: a sweep first commits a fence that refuses the blocks it is about to delete.
//! The fence only ever rises, and writers name their blocks above it whatever their clocks say.

use std::time::Duration;

use futures::TryStreamExt;
use object_store::ObjectMeta;
use tepui_schemas::{Table, Timestamp, failpoint};
use uuid::Uuid;

use crate::catalogue::CATALOGUE;
use crate::claims::CLAIMS;
use crate::named::OBJECTS;
use crate::objects::PROBES;
use crate::tenant::TENANTS;
use crate::{BlockId, Proposal, Snapshot, Store, StoreError, has_waited};

/// A draft belongs to a put that may still be running, and a claim to a job, whatever the grace period.
const DRAFT_LIFETIME: Duration = Duration::from_secs(3_600);

/// The ids that a snapshot knows, at 8 bytes each. A false match only leaves an orphan in place.
struct KnownIds(Vec<u64>);

impl KnownIds {
    fn has(&self, id: BlockId) -> bool {
        self.0.binary_search(&id.random_half()).is_ok()
    }
}

enum Leftover {
    /// Unless a commit names it.
    OfBlock(BlockId),
    Stale,
}

/// `None` for a file that is too young, or is not named as ours are.
fn leftover(file: &ObjectMeta, grace: Duration, now: Timestamp) -> Option<Leftover> {
    let (stem, ending) = file.location.filename()?.split_once('.')?;
    let mut folders = file.location.as_ref().split('/');
    let folder = folders.next().filter(|&first| first != TENANTS).or_else(|| folders.nth(1))?;
    let is_older_than = |age| has_waited(file.last_modified.into(), age, now);
    let is_of_a_block = match ending {
        "parquet" => Table::ALL.iter().any(|table| table.name() == folder),
        "first" | "second" => folder == CATALOGUE,
        "draft" | "claim" if Uuid::try_parse(stem).is_ok() => {
            return is_older_than(grace.max(DRAFT_LIFETIME)).then_some(Leftover::Stale);
        }
        _ => false,
    };
    BlockId::parse(stem).filter(|_| is_of_a_block && is_older_than(grace)).map(Leftover::OfBlock)
}

impl Store {
    /// Deletes the files that were removed at least `grace` ago. Returns how many.
    pub async fn purge_removed(&self, grace: Duration, now: Timestamp) -> Result<u64, StoreError> {
        let snapshot = self.snapshot().await?;
        snapshot.check_writer()?;
        let due = || snapshot.removals.iter().take_while(|removal| has_waited(removal.time, grace, now));
        let Some(last) = due().last() else { return Ok(0) };
        let paths: Vec<String> = due().flat_map(|removal| removal.paths()).collect();
        let files = paths.len() as u64;
        self.objects.delete_all(paths).await?;
        failpoint::crash("crash.upkeep.purged");
        self.commit(&snapshot, &Proposal { purged_through: Some(last.version), ..Proposal::default() }).await?;
        Ok(files)
    }

    /// Deletes the files that were written at least `grace` ago and never committed, and stale drafts and claims.
    /// Lists the whole store, and leaves alone any file that is not named as ours are. Returns how many files.
    pub async fn sweep_orphans(&self, grace: Duration, now: Timestamp) -> Result<u64, StoreError> {
        let snapshot = self.snapshot().await?;
        snapshot.check_writer()?;
        let (mut orphans, mut stale, known) = (Vec::new(), Vec::new(), self.known_ids(&snapshot).await?);
        let others = [CATALOGUE, TENANTS, "commits", "checkpoints", "retired", OBJECTS, PROBES, CLAIMS];
        for folder in Table::ALL.iter().map(|table| table.name()).chain(others) {
            let mut files = self.objects.each_under(folder)?;
            while let Some(file) = files.try_next().await? {
                match leftover(&file, grace, now) {
                    // Blocks with no commit at all are more likely a half-restored backup than a crash.
                    Some(Leftover::OfBlock(id)) if !known.has(id) && snapshot.version() > 0 => {
                        orphans.push((id, file.location.to_string()));
                    }
                    Some(Leftover::Stale) => stale.push(file.location.to_string()),
                    _ => {}
                }
            }
        }
        if let Some(newest) = orphans.iter().map(|(id, _)| *id).max() {
            self.log.check_whole().await?;
            let fenced =
                self.commit(&snapshot, &Proposal { swept_through: Some(newest), ..Proposal::default() }).await?;
            let known = self.known_ids(&fenced).await?;
            orphans.retain(|(id, _)| !known.has(*id));
            failpoint::crash("crash.upkeep.fenced");
        }
        let paths: Vec<String> = orphans.into_iter().map(|(_, path)| path).chain(stale).collect();
        let files = paths.len() as u64;
        self.objects.delete_all(paths).await?;
        Ok(files)
    }

    /// Of every tenant: what is live, and what is in its grace period.
    async fn known_ids(&self, snapshot: &Snapshot) -> Result<KnownIds, StoreError> {
        let in_grace = snapshot.removals.iter().flat_map(|removal| removal.ids());
        let mut ids: Vec<u64> = in_grace.map(BlockId::random_half).collect();
        for tenant in snapshot.all_tenants() {
            ids.extend(snapshot.catalogue(tenant).files().map(|file| file.id.random_half()));
            let store = self.for_one_pass(tenant);
            let mut folders = store.search(snapshot, |_| true, |_| true);
            while let Some(folder) = folders.try_next().await? {
                ids.extend(folder.blocks_and_rollups().map(|block| block.id.random_half()));
            }
        }
        ids.sort_unstable();
        Ok(KnownIds(ids))
    }

    /// Deletes commits that checkpoints have long replaced. Returns how many.
    pub async fn retire_commits(&self) -> Result<u64, StoreError> {
        self.snapshot().await?.check_writer()?;
        self.log.retire_commits().await
    }
}
