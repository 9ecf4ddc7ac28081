//! What a commit says of a block that it removes: enough to find it in the catalogue and to delete its files.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Table, Tenant};

use crate::block::file_path;
use crate::catalogue::Entry;
use crate::{BlockId, Place, Rollup};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RemovedBlock {
    pub(crate) id: BlockId,
    #[serde(default, skip_serializing_if = "Tenant::is_default")]
    pub(super) tenant: Tenant,
    folder: String,
    tables: Vec<Table>,
}

impl RemovedBlock {
    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
        self.tables.iter().map(|&table| file_path(&self.tenant, table, &self.folder, self.id))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Removed {
    #[serde(flatten)]
    pub(crate) block: RemovedBlock,
    pub(crate) place: Place,
    pub(crate) bytes: u64,
    pub(crate) is_rollup: bool,
}

impl Removed {
    /// A rollup goes with any block that it covers, and gives way to a newer one of the same step.
    pub(super) fn if_gone(entry: &Entry, gone: &HashSet<BlockId>, new_rollups: &[Rollup]) -> Option<Self> {
        let is_stale = |old: &Rollup| {
            let newer = || new_rollups.iter().filter(|new| new.step == old.step);
            old.covers.iter().any(|block| gone.contains(block) || newer().any(|new| new.covers.contains(block)))
        };
        let meta = entry.block();
        if !gone.contains(&meta.id) && !matches!(entry, Entry::Rollup(old) if is_stale(old)) {
            return None;
        }
        let (tenant, folder, tables) = (meta.tenant.clone(), meta.folder.clone(), meta.files.keys().copied().collect());
        let (block, is_rollup) =
            (RemovedBlock { id: meta.id, tenant, folder, tables }, matches!(entry, Entry::Rollup(_)));
        Some(Self { block, place: entry.place(), bytes: meta.bytes(), is_rollup })
    }
}
