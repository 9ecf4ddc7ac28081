//! The unit that the catalogue is ordered by, and that upkeep works in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tepui_schemas::{Key, Selector, TimeRange, Timestamp};

use crate::{BlockId, BlockMeta, Rollup, Step};

/// Ordered by date before service, so that all of today's changes are close together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// Blocks of several services or dates, by the hour in which they were first stored.
    Shared(Timestamp),
    /// The start of a date, and a service.
    Dated(Timestamp, Arc<str>),
}

impl Place {
    pub fn of(block: &BlockMeta) -> Self {
        match block.services.first_key_value().filter(|_| !block.is_shared()) {
            Some((service, span)) => Self::dated(span.range.from, service),
            None => Self::Shared(block.first_stored.floor(Step::Hour.length())),
        }
    }

    pub(crate) fn dated(time: Timestamp, service: &str) -> Self {
        Self::Dated(time.floor(Step::Day.length()), service.into())
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    pub(super) fn may_match(&self, selector: &Selector, range: TimeRange) -> bool {
        let Self::Dated(day, service) = self else { return true };
        range.overlaps(TimeRange { from: *day, to: day.plus(Step::Day.length()) })
            && selector.accepts(&Key::Label("service".into()), service)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Block(Arc<BlockMeta>),
    Rollup(Arc<Rollup>),
}

impl Entry {
    pub(crate) fn block(&self) -> &Arc<BlockMeta> {
        match self {
            Self::Block(block) => block,
            Self::Rollup(rollup) => &rollup.block,
        }
    }

    pub(crate) fn place(&self) -> Place {
        match self {
            Self::Block(block) => Place::of(block),
            Self::Rollup(rollup) => rollup.place(),
        }
    }
}

/// What is live in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder {
    pub place: Place,
    /// Oldest first.
    pub blocks: Vec<Arc<BlockMeta>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollups: Vec<Arc<Rollup>>,
}

impl Folder {
    pub(crate) fn empty(place: Place) -> Self {
        Self { place, blocks: Vec::new(), rollups: Vec::new() }
    }

    /// Its blocks, then those that hold its rollups' sums.
    pub fn blocks_and_rollups(&self) -> impl Iterator<Item = &Arc<BlockMeta>> {
        self.blocks.iter().chain(self.rollups.iter().map(|rollup| &rollup.block))
    }

    /// For a block or a rollup.
    pub fn has(&self, id: BlockId) -> bool {
        self.blocks.binary_search_by_key(&id, |block| block.id).is_ok()
            || self.rollups.iter().any(|rollup| rollup.block.id == id)
    }

    pub(crate) fn insert(&mut self, entry: Entry) {
        match entry {
            Entry::Block(block) => self.blocks.insert(self.blocks.partition_point(|it| it.id < block.id), block),
            Entry::Rollup(rollup) => self.rollups.push(rollup),
        }
    }

    pub(super) fn remove(&mut self, id: BlockId) {
        match self.blocks.binary_search_by_key(&id, |block| block.id) {
            Ok(position) => drop(self.blocks.remove(position)),
            Err(_) => self.rollups.retain(|rollup| rollup.block.id != id),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.rollups.is_empty()
    }
}
