//! Reads the commits and checkpoints of format version 1, which had no tenants and no parts.
//!
//! No such commit follows a newer one, so all that it can name is among the default tenant's unfiled changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use tepui_schemas::Tenant;

use super::{Commit, Removed, Snapshot};
use crate::catalogue::{Catalogue, Entry};
use crate::{BlockId, BlockMeta, Rollup};

/// What a checkpoint had in place of catalogues.
#[derive(Deserialize)]
pub(super) struct Listing {
    blocks: BTreeMap<BlockId, Arc<BlockMeta>>,
    rollups: BTreeMap<BlockId, Rollup>,
}

impl Listing {
    pub(super) fn add_to(self, snapshot: &mut Snapshot) {
        let version = snapshot.version();
        let catalogue = snapshot.catalogue_mut(&Tenant::default());
        for block in self.blocks.into_values() {
            catalogue.add(version, Entry::Block(block));
        }
        for mut rollup in self.rollups.into_values() {
            name_service(&mut rollup, catalogue);
            catalogue.add(version, Entry::Rollup(Arc::new(rollup)));
        }
    }
}

fn name_service(rollup: &mut Rollup, catalogue: &Catalogue) {
    let covered = rollup.covers.first().and_then(|id| catalogue.changes.get(id)?.entry.as_ref());
    rollup.service = covered.and_then(|entry| entry.block().services.keys().next().cloned()).unwrap_or_default();
}

/// A commit gave only the ids of what it removed, and left the rollups that go with them unsaid.
pub(super) fn complete(commit: &mut Commit, before: &Snapshot) {
    let catalogue = before.catalogue(&Tenant::default());
    for rollup in &mut commit.rollups {
        name_service(rollup, catalogue);
    }
    if commit.remove.is_empty() && commit.rollups.is_empty() {
        return;
    }
    let gone = commit.remove.iter().copied().collect();
    let live = catalogue.changes.values().filter_map(|change| change.entry.as_ref());
    commit.removed = live.filter_map(|entry| Removed::if_gone(entry, &gone, &commit.rollups)).collect();
}
