//! Finds blocks, reading only the parts that may list them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::{Selector, Table, TimeRange};

use super::{Catalogue, Change, Folder, PartMeta, Place};
use crate::{BlockId, BlockMeta, Snapshot, Store, StoreError};

const PARTS_IN_FLIGHT: usize = 32;

/// A stretch of the catalogue that is small enough to hold: one part, and the changes to its places.
#[derive(Clone, Debug, Default)]
pub struct Section {
    pub(super) part: Option<Arc<PartMeta>>,
    pub(super) changes: Vec<(BlockId, Change)>,
}

impl Section {
    /// Holds the time of every row of its blocks. `None` if it has none.
    pub fn range(&self) -> Option<TimeRange> {
        let added = self.changes.iter().filter_map(|(_, change)| change.entry.as_ref());
        let added = added.map(|entry| entry.block()).filter(|block| !block.services.is_empty());
        added.map(|block| block.range()).chain(self.part.iter().map(|part| part.range)).reduce(TimeRange::span)
    }

    /// Whether it was marked by [`crate::Proposal::tidy`], and has not changed since.
    pub fn is_tidy(&self) -> bool {
        self.changes.is_empty() && self.part.as_ref().is_some_and(|part| part.is_tidy)
    }

    /// The id by which to mark it tidy, if it is all in one part and has no mark yet.
    pub fn id_to_mark(&self) -> Option<BlockId> {
        self.part.as_ref().filter(|part| self.changes.is_empty() && !part.is_tidy).map(|part| part.file.id)
    }

    pub fn is_shared(&self) -> bool {
        let of_changes = || self.changes.first().map(|(_, change)| &change.place);
        self.part.as_ref().map(|part| &part.first).or_else(of_changes).is_some_and(Place::is_shared)
    }
}

impl Catalogue {
    /// The number of the part that has `place`, or would have. `None` if no part is of its kind.
    fn part_for(&self, place: &Place) -> Option<usize> {
        let after = self.parts.partition_point(|part| part.first <= *place);
        let is_of_its_kind =
            |&number: &usize| self.parts.get(number).is_some_and(|it| it.first.is_shared() == place.is_shared());
        after.checked_sub(1).filter(is_of_its_kind).or(Some(after).filter(is_of_its_kind))
    }

    /// In order of place. A part that is not wanted is left out, but its changes are not.
    pub(super) fn sections(
        &self,
        wants_part: impl Fn(&PartMeta) -> bool,
        wants_place: impl Fn(&Place) -> bool,
    ) -> Vec<Section> {
        let mut sections: BTreeMap<(bool, Option<usize>), Section> = BTreeMap::new();
        for (number, part) in self.parts.iter().enumerate().filter(|(_, part)| wants_part(part)) {
            sections.entry((!part.first.is_shared(), Some(number))).or_default().part = Some(part.clone());
        }
        for (id, change) in self.changes.iter().filter(|(_, change)| wants_place(&change.place)) {
            let section = sections.entry((!change.place.is_shared(), self.part_for(&change.place))).or_default();
            section.changes.push((*id, change.clone()));
        }
        sections.into_values().collect()
    }
}

impl Store {
    /// The tenant's whole catalogue, to be read a section at a time: shared blocks first, then by date and service.
    pub fn sections(&self, snapshot: &Snapshot) -> Vec<Section> {
        snapshot.catalogue(&self.tenant).sections(|_| true, |_| true)
    }

    pub async fn read_section(&self, section: &Section) -> Result<Vec<Folder>, StoreError> {
        self.read_places(section, &|_| true).await
    }

    async fn read_places(
        &self,
        section: &Section,
        wants_place: &(dyn Fn(&Place) -> bool + Sync),
    ) -> Result<Vec<Folder>, StoreError> {
        let mut folders = BTreeMap::new();
        if let Some(part) = &section.part {
            let filed = self.read_part(part).await?;
            folders.extend(filed.iter().filter(|it| wants_place(&it.place)).map(|it| (it.place.clone(), it.clone())));
        }
        for (id, Change { place, entry, .. }) in &section.changes {
            let folder = folders.entry(place.clone()).or_insert_with(|| Folder::empty(place.clone()));
            match entry {
                Some(entry) => folder.insert(entry.clone()),
                None => folder.remove(*id),
            }
        }
        Ok(folders.into_values().filter(|folder| !folder.is_empty()).collect())
    }

    /// A folder is whole only if its part is wanted.
    pub(crate) fn search<'a>(
        &'a self,
        snapshot: &Snapshot,
        wants_part: impl Fn(&PartMeta) -> bool,
        wants_place: impl Fn(&Place) -> bool + Send + Sync + 'a,
    ) -> BoxStream<'a, Result<Folder, StoreError>> {
        let sections = snapshot.catalogue(&self.tenant).sections(wants_part, &wants_place);
        let wants_place = Arc::new(wants_place);
        let read = move |section: Section| {
            let wants_place = wants_place.clone();
            async move { self.read_places(&section, &*wants_place).await }
        };
        let sections = stream::iter(sections).map(read).buffered(PARTS_IN_FLIGHT);
        sections.map_ok(|folders| stream::iter(folders).map(Ok)).try_flatten().boxed()
    }

    /// Folders that have, between them, every block that may match the selector's service within `range`.
    pub fn folders<'a>(
        &'a self,
        snapshot: &Snapshot,
        selector: &'a Selector,
        range: TimeRange,
    ) -> BoxStream<'a, Result<Folder, StoreError>> {
        self.search(snapshot, |part| part.may_match(selector, range), move |place| place.may_match(selector, range))
    }

    /// Each of `places`, whole, even if it is empty.
    pub async fn folders_at(
        &self,
        snapshot: &Snapshot,
        places: Vec<Place>,
    ) -> Result<BTreeMap<Place, Folder>, StoreError> {
        let mut all: BTreeMap<Place, Folder> = places.into_iter().map(|it| (it.clone(), Folder::empty(it))).collect();
        let wants_part = |part: &PartMeta| all.range(&part.first..=&part.last).next().is_some();
        let found: Vec<Folder> = self.search(snapshot, wants_part, |it| all.contains_key(it)).try_collect().await?;
        all.extend(found.into_iter().map(|folder| (folder.place.clone(), folder)));
        Ok(all)
    }

    /// The blocks that may match `selector` within `range`, oldest first.
    pub async fn blocks(
        &self,
        snapshot: &Snapshot,
        selector: &Selector,
        range: TimeRange,
    ) -> Result<Vec<Arc<BlockMeta>>, StoreError> {
        let (mut blocks, mut folders) = (Vec::new(), self.folders(snapshot, selector, range));
        while let Some(folder) = folders.try_next().await? {
            blocks.extend(folder.blocks.into_iter().filter(|block| block.may_match(selector, range)));
        }
        blocks.sort_unstable_by_key(|block| block.id);
        Ok(blocks)
    }

    /// Those of [`Store::blocks`] that have rows of `table`.
    pub async fn blocks_for(
        &self,
        snapshot: &Snapshot,
        table: Table,
        selector: &Selector,
        range: TimeRange,
    ) -> Result<Vec<Arc<BlockMeta>>, StoreError> {
        let mut blocks = self.blocks(snapshot, selector, range).await?;
        blocks.retain(|block| block.files.contains_key(&table));
        Ok(blocks)
    }

    /// A range that holds the newest data, and takes about `sections` reads to list. [`TimeRange::ALL`] if that is all.
    pub fn newest_range(&self, snapshot: &Snapshot, sections: usize) -> TimeRange {
        let mut ends: Vec<_> = self.sections(snapshot).iter().filter_map(|it| Some(it.range()?.to)).collect();
        ends.sort_unstable_by_key(|&end| std::cmp::Reverse(end));
        ends.get(sections).map_or(TimeRange::ALL, |end| TimeRange { from: end.plus_micros(-1), ..TimeRange::ALL })
    }
}
