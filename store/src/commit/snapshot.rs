//! The state of the store after some number of commits. It stays small, since it only points to the catalogue's parts.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use tepui_schemas::{Tenant, Timestamp};

use super::{Commit, FORMAT_VERSION, LastRecord, LogPartition, OffsetRange, RemovedBlock};
use crate::BlockId;
use crate::catalogue::{Catalogue, Entry, catalogue_paths};

/// The commits themselves hold every loss; a snapshot carries only the newest.
const MAX_LOSSES: usize = 1000;

/// Never changes. A checkpoint is one of these, written out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    version: u64,
    min_reader: u32,
    pub(super) min_writer: u32,
    #[serde(default)]
    catalogues: BTreeMap<Tenant, Arc<Catalogue>>,
    /// The next offset to store, by log and partition.
    offsets: BTreeMap<String, BTreeMap<i32, i64>>,
    /// Of the record before each of `offsets`, where the commit that set the offset gave one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fingerprints: BTreeMap<String, BTreeMap<i32, u64>>,
    lost: Vec<OffsetRange>,
    /// Removed files that may still exist, oldest first.
    pub(crate) removals: Vec<Arc<Removal>>,
    /// No block with this id or an older one may be added: its files may have been swept.
    pub(super) swept_through: Option<BlockId>,
}

/// What one commit removed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Removal {
    pub(crate) version: u64,
    pub(crate) time: Timestamp,
    blocks: Vec<RemovedBlock>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    catalogue_files: Vec<(Tenant, BlockId)>,
}

impl Removal {
    pub(crate) fn ids(&self) -> impl Iterator<Item = BlockId> {
        self.blocks.iter().map(|block| block.id).chain(self.catalogue_files.iter().map(|(_, id)| *id))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = String> {
        let of_catalogue = self.catalogue_files.iter().flat_map(|(tenant, id)| catalogue_paths(tenant, *id));
        self.blocks.iter().flat_map(RemovedBlock::paths).chain(of_catalogue)
    }
}

impl Snapshot {
    /// The number of the newest commit; 0 for an empty store.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether older builds can still use the store. Any commit of this build ends that.
    pub fn has_old_format(&self) -> bool {
        self.version > 0 && self.min_writer < FORMAT_VERSION
    }

    /// Those that have live blocks.
    pub fn tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.all_tenants().filter(|tenant| self.catalogue(tenant).blocks > 0)
    }

    /// With those whose blocks have all gone.
    pub fn all_tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.catalogues.keys()
    }

    pub(crate) fn catalogue(&self, tenant: &Tenant) -> &Catalogue {
        static EMPTY: LazyLock<Catalogue> = LazyLock::new(Catalogue::default);
        self.catalogues.get(tenant).map_or(&EMPTY, AsRef::as_ref)
    }

    pub(super) fn catalogue_mut(&mut self, tenant: &Tenant) -> &mut Catalogue {
        Arc::make_mut(self.catalogues.entry(tenant.clone()).or_default())
    }

    /// How many blocks are live, of all tenants.
    pub fn block_count(&self) -> u64 {
        self.catalogues.values().map(|catalogue| catalogue.blocks).sum()
    }

    /// The size of all live blocks and rollups.
    pub fn bytes(&self) -> u64 {
        self.catalogues.values().map(|catalogue| catalogue.bytes).sum()
    }

    pub fn bytes_of(&self, tenant: &Tenant) -> u64 {
        self.catalogue(tenant).bytes
    }

    /// The first offset of `source` that is not stored.
    pub fn next_offset(&self, source: &LogPartition) -> i64 {
        self.offsets.get(&source.log).and_then(|partitions| partitions.get(&source.partition)).copied().unwrap_or(0)
    }

    /// Of the record before [`Snapshot::next_offset`].
    pub fn last_fingerprint(&self, source: &LogPartition) -> Option<u64> {
        self.fingerprints.get(&source.log)?.get(&source.partition).copied()
    }

    /// Every log that a commit has named.
    pub fn logs(&self) -> impl Iterator<Item = &str> {
        self.offsets.keys().map(String::as_str)
    }

    /// Offsets that the log dropped before they were stored.
    pub fn lost(&self) -> &[OffsetRange] {
        &self.lost
    }

    pub(super) fn apply(&mut self, mut commit: Commit) {
        let is_version_1 = commit.min_writer == 1;
        if is_version_1 {
            super::version_1::complete(&mut commit, self);
        }
        self.version += 1;
        self.min_reader = self.min_reader.max(commit.min_reader);
        self.min_writer = self.min_writer.max(commit.min_writer);
        self.swept_through = self.swept_through.max(commit.swept_through);
        self.change_catalogues(&mut commit);
        if is_version_1 {
            // No filing can be under way, so a removal need not be remembered.
            self.catalogue_mut(&Tenant::default()).changes.retain(|_, change| change.entry.is_some());
        }
        self.removals.retain(|removal| Some(removal.version) > commit.purged_through);
        for OffsetRange { source, to, .. } in commit.offsets {
            if let Some(fingerprints) = self.fingerprints.get_mut(&source.log) {
                fingerprints.remove(&source.partition);
            }
            self.offsets.entry(source.log).or_default().insert(source.partition, to);
        }
        for LastRecord { source, fingerprint } in commit.last_records {
            self.fingerprints.entry(source.log).or_default().insert(source.partition, fingerprint);
        }
        self.lost.extend(commit.lost);
        self.lost.drain(..self.lost.len().saturating_sub(MAX_LOSSES));
    }

    fn change_catalogues(&mut self, commit: &mut Commit) {
        let version = self.version;
        let mut removal = Removal { version, time: commit.time, blocks: Vec::new(), catalogue_files: Vec::new() };
        for removed in commit.removed.drain(..) {
            self.catalogue_mut(&removed.block.tenant).remove(version, &removed);
            removal.blocks.push(removed.block);
        }
        let blocks = commit.add.drain(..).map(|block| Entry::Block(Arc::new(block)));
        for entry in blocks.chain(commit.rollups.drain(..).map(|rollup| Entry::Rollup(Arc::new(rollup)))) {
            self.catalogue_mut(&entry.block().tenant).add(version, entry);
        }
        for (tenant, hints) in std::mem::take(&mut commit.hints) {
            self.catalogue_mut(&tenant).add_hints(version, hints);
        }
        for (tenant, parts) in &commit.tidy {
            self.catalogue_mut(tenant).mark_tidy(parts);
        }
        for filing in commit.filings.drain(..) {
            removal.catalogue_files.extend(filing.replaced.iter().map(|&id| (filing.tenant.clone(), id)));
            self.catalogue_mut(&filing.tenant).apply_filing(filing);
        }
        if removal.ids().next().is_some() {
            self.removals.push(Arc::new(removal));
        }
    }
}
