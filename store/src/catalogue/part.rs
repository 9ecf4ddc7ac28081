//! A part: the folders from one place to another, as JSON under zstd.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tepui_schemas::{Key, Matcher, Selector, TimeRange};
use tokio::task::spawn_blocking;

use super::{CatalogueFile, Folder, Place, catalogue_paths};
use crate::{BlockMeta, Step, Store, StoreError};

/// About 300 KB of JSON, which takes a millisecond or two to read.
const WEIGHT_PER_PART: usize = 256;
/// The memory that one unit of weight takes, once read.
const BYTES_PER_WEIGHT: usize = 4_096;

/// What a snapshot knows of a part: enough to pass it over unread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartMeta {
    #[serde(flatten)]
    pub(crate) file: CatalogueFile,
    /// Both are shared, or neither is.
    pub(super) first: Place,
    pub(super) last: Place,
    /// Holds the time of every row of its blocks.
    pub(crate) range: TimeRange,
    /// Holds every anchor of their records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) anchors: Option<TimeRange>,
    /// Some block has floating records with no anchor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) floating: bool,
    /// And no hint names them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_hints: bool,
    /// Upkeep has found that it will never have work here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_tidy: bool,
}

impl PartMeta {
    pub(super) fn may_match(&self, selector: &Selector, range: TimeRange) -> bool {
        let on_service =
            selector.matchers().iter().filter(|it| matches!(it.key(), Key::Label(name) if name == "service"));
        self.range.overlaps(range) && on_service.filter_map(Matcher::equals).all(|name| self.may_have(name, range))
    }

    /// Whether a date in `range` puts `service` between its first and last place.
    pub(crate) fn may_have(&self, service: &str, range: TimeRange) -> bool {
        let (Place::Dated(first_day, first), Place::Dated(last_day, last)) = (&self.first, &self.last) else {
            return true;
        };
        let day = Step::Day.length();
        let from = if service >= &**first { *first_day } else { first_day.plus(day) };
        let to = if service <= &**last { last_day.plus(day) } else { *last_day };
        from < to && range.overlaps(TimeRange { from, to })
    }
}

/// 1 for a plain block.
fn weight(folder: &Folder) -> usize {
    let of_block = |block: &Arc<BlockMeta>| block.services.len().max(1) + block.listed_hosts() / 64;
    folder.blocks_and_rollups().map(of_block).sum()
}

/// Runs of near-equal weight. A folder is never cut, so upkeep finds all of it in one part.
pub(super) fn cut(folders: Vec<Folder>) -> Vec<Vec<Folder>> {
    let total: usize = folders.iter().map(weight).sum();
    let share = total.div_ceil(total.div_ceil(WEIGHT_PER_PART).max(1));
    let (mut parts, mut filled) = (Vec::<Vec<Folder>>::new(), 0);
    for folder in folders {
        let own = weight(&folder);
        match parts.last_mut().filter(|_| filled < share) {
            Some(part) => part.push(folder),
            None => {
                filled = 0;
                parts.push(vec![folder]);
            }
        }
        filled += own;
    }
    parts
}

impl Store {
    /// `None` if there are no folders.
    pub(super) async fn write_part(&self, folders: Vec<Folder>) -> Result<Option<PartMeta>, StoreError> {
        let Some((first, last)) = folders.first().zip(folders.last()) else { return Ok(None) };
        let (first, last) = (first.place.clone(), last.place.clone());
        let blocks = || folders.iter().flat_map(|folder| &folder.blocks);
        let range = blocks().map(|block| block.range()).reduce(TimeRange::span).unwrap_or(TimeRange::ALL);
        let spans = blocks().flat_map(|block| block.services.values());
        let floating = spans.clone().any(|span| span.floating);
        let anchors = spans.filter_map(|span| span.anchors).reduce(TimeRange::span);
        let lacks_hints = blocks().any(|block| block.lacks_hints());
        let encode = move || {
            let json = serde_json::to_vec(&folders).map_err(StoreError::encode)?;
            zstd::bulk::compress(&json, 1).map_err(StoreError::encode)
        };
        let file = self.write_catalogue_file(spawn_blocking(encode).await??.into()).await?;
        Ok(Some(PartMeta { file, first, last, range, anchors, floating, lacks_hints, is_tidy: false }))
    }

    pub(super) async fn read_part(&self, part: &PartMeta) -> Result<Arc<[Folder]>, StoreError> {
        let load = async {
            let bytes = self.read_catalogue_file(&part.file).await?;
            let decode = move || std::io::Result::Ok(serde_json::from_slice(&zstd::decode_all(&*bytes)?)?);
            let [path, _] = catalogue_paths(&self.tenant, part.file.id);
            spawn_blocking(decode).await?.map_err(|cause| StoreError::damaged(&path, cause))
        };
        self.catalogue_cache.parts.get(part.file.id, |folder| weight(folder) * BYTES_PER_WEIGHT, Box::pin(load)).await
    }
}
