//! The catalogue: which blocks and rollups a tenant has.
//!
//! It grows with the services times the days kept, so no process holds all of it. Most of it lies in *parts*: immutable
//! files that each list a few hundred blocks of neighbouring [`Place`]s. A snapshot holds only an index of the parts,
//! and the changes that are not yet in one. When those grow many, a writer *files* them: it rewrites the parts that
//! they touch and commits the swap. New data touches only the newest parts, so old ones are seldom rewritten.

mod file;
mod filing;
mod folder;
mod hints;
mod part;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::file::{CATALOGUE, CatalogueFile, catalogue_paths};
pub(crate) use self::filing::Filing;
pub(crate) use self::folder::Entry;
pub use self::folder::{Folder, Place};
pub use self::hints::Hint;
use self::hints::HintRun;
pub(crate) use self::part::PartMeta;
pub use self::search::Section;
use crate::BlockId;

/// The last that a commit did to a block or a rollup.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    version: u64,
    place: Place,
    /// `None` for a removal. That is kept even if the addition was not filed, since a filing of it may be under way.
    pub(crate) entry: Option<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalogue {
    /// The parts and the runs of hints have every change up to this commit.
    pub(crate) filed_through: u64,
    /// In order of place. No place is in two of them.
    parts: Arc<Vec<Arc<PartMeta>>>,
    pub(crate) changes: BTreeMap<BlockId, Change>,
    /// Oldest and largest first.
    hint_runs: Arc<Vec<HintRun>>,
    /// By the commit that gave them, each sorted.
    new_hints: BTreeMap<u64, Arc<[Hint]>>,
    pub(crate) blocks: u64,
    /// Of blocks and rollups.
    pub(crate) bytes: u64,
}

impl Catalogue {
    pub(crate) fn add(&mut self, version: u64, entry: Entry) {
        self.blocks += u64::from(matches!(entry, Entry::Block(_)));
        self.bytes += entry.block().bytes();
        self.changes.insert(entry.block().id, Change { version, place: entry.place(), entry: Some(entry) });
    }

    pub(crate) fn remove(&mut self, version: u64, removed: &crate::commit::Removed) {
        self.blocks = self.blocks.saturating_sub(u64::from(!removed.is_rollup));
        self.bytes = self.bytes.saturating_sub(removed.bytes);
        self.changes.insert(removed.block.id, Change { version, place: removed.place.clone(), entry: None });
    }

    pub(crate) fn add_hints(&mut self, version: u64, mut hints: Vec<Hint>) {
        hints.sort_unstable();
        self.new_hints.insert(version, hints.into());
    }

    pub(crate) fn mark_tidy(&mut self, tidy: &[BlockId]) {
        for part in Arc::make_mut(&mut self.parts).iter_mut().filter(|part| tidy.contains(&part.file.id)) {
            Arc::make_mut(part).is_tidy = true;
        }
    }

    /// Its parts and pages of hints.
    pub(crate) fn files(&self) -> impl Iterator<Item = &CatalogueFile> {
        self.parts.iter().map(|part| &part.file).chain(self.hint_runs.iter().flat_map(HintRun::files))
    }
}
