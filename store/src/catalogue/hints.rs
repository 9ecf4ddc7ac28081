//! An index from a record's id to the date under which it was stored, for records that only an mtime dates.
//!
//! A copy of such a record may come with any time at all, so without this every block would have to be searched. The
//! index only says where to look: a hint that is stale, or belongs to another id, costs a search and nothing else.
//!
//! Hints lie in sorted *runs*, each at least [`RUN_RATIO`] times the size of the next, and cut into pages. A look-up
//! reads one page of each run, and a filing merges the small runs at the end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tepui_schemas::{ProfileId, TimeRange, Timestamp};
use twox_hash::XxHash3_64;

use super::{Catalogue, CatalogueFile};
use crate::{Snapshot, Step, Store, StoreError};

const RUN_RATIO: usize = 4;
const HINTS_PER_PAGE: usize = if cfg!(test) { 16 } else { 1 << 16 };
const PAGES_IN_FLIGHT: usize = 16;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// 48 bits of a hash of the id, then the date as 16 bits of days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hint(u64);

impl Hint {
    pub(crate) fn new(id: ProfileId, time: Timestamp) -> Self {
        let day = (time.micros() / MICROS_PER_DAY).clamp(0, u16::MAX.into()).unsigned_abs();
        Self(XxHash3_64::oneshot(&id.0.to_le_bytes()) << 16 | day)
    }

    fn hash(self) -> u64 {
        self.0 >> 16
    }

    fn date(self) -> TimeRange {
        let from = Timestamp::from_micros(i64::from(self.0 as u16) * MICROS_PER_DAY);
        TimeRange { from, to: from.plus(Step::Day.length()) }
    }
}

/// A file of hints, 8 bytes each, little-endian.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Page {
    #[serde(flatten)]
    file: CatalogueFile,
    first: Hint,
    last: Hint,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct HintRun {
    hints: usize,
    pages: Vec<Page>,
}

impl HintRun {
    pub(super) fn files(&self) -> impl Iterator<Item = &CatalogueFile> {
        self.pages.iter().map(|page| &page.file)
    }
}

/// The rest of a run that is being merged.
struct Cursor<'a> {
    read: VecDeque<Hint>,
    unread: std::slice::Iter<'a, Page>,
}

impl Store {
    async fn read_page(&self, page: &Page) -> Result<Arc<[Hint]>, StoreError> {
        let load = async {
            let bytes = self.read_catalogue_file(&page.file).await?;
            Ok(bytes.as_chunks().0.iter().map(|&hint| Hint(u64::from_le_bytes(hint))).collect())
        };
        self.catalogue_cache.hints.get(page.file.id, size_of_val, Box::pin(load)).await
    }

    /// For each id, the dates under which it may be stored.
    pub(crate) async fn hinted_dates(
        &self,
        snapshot: &Snapshot,
        ids: &[ProfileId],
    ) -> Result<Vec<Vec<TimeRange>>, StoreError> {
        let catalogue = snapshot.catalogue(&self.tenant);
        let hashes: Vec<u64> = ids.iter().map(|&id| Hint::new(id, Timestamp::default()).hash()).collect();
        let mut found: BTreeMap<u64, BTreeSet<Hint>> = hashes.iter().map(|&hash| (hash, BTreeSet::new())).collect();
        let pages = catalogue.hint_runs.iter().flat_map(|run| &run.pages);
        let pages = pages.filter(|page| found.range(page.first.hash()..=page.last.hash()).next().is_some());
        let reads: Vec<_> = pages.map(|page| self.read_page(page)).collect();
        let unfiled: Vec<_> = catalogue.new_hints.values().cloned().map(Ok).collect();
        let mut lists = stream::iter(reads).buffered(PAGES_IN_FLIGHT).chain(stream::iter(unfiled));
        while let Some(sorted) = lists.try_next().await? {
            for (&hash, hints) in &mut found {
                let from = sorted.partition_point(|hint| hint.hash() < hash);
                hints.extend(sorted[from..].iter().take_while(|hint| hint.hash() == hash));
            }
        }
        Ok(hashes.iter().map(|hash| found[hash].iter().map(|hint| hint.date()).collect()).collect())
    }

    /// Writes the new hints as a run, merged with the runs that are not much larger, a page of each at a time. Hints of
    /// dates before `oldest` are dropped. Also returns how many runs were left alone.
    pub(super) async fn write_hints(
        &self,
        catalogue: &Catalogue,
        oldest: Option<Timestamp>,
    ) -> Result<(usize, Option<HintRun>), StoreError> {
        let mut new: Vec<Hint> = catalogue.new_hints.values().flat_map(|hints| hints.iter().copied()).collect();
        new.sort_unstable();
        let (mut kept, mut size) = (catalogue.hint_runs.as_slice(), new.len());
        let mut cursors = vec![Cursor { read: new.into(), unread: [].iter() }];
        while let Some((last, before)) = kept.split_last().filter(|(last, _)| last.hints < size * RUN_RATIO) {
            cursors.push(Cursor { read: VecDeque::new(), unread: last.pages.iter() });
            (kept, size) = (before, size + last.hints);
        }
        let (mut run, mut page) = (HintRun::default(), Vec::new());
        loop {
            for cursor in cursors.iter_mut().filter(|cursor| cursor.read.is_empty()) {
                if let Some(next) = cursor.unread.next() {
                    cursor.read.extend(self.read_page(next).await?.iter());
                }
            }
            cursors.retain(|cursor| !cursor.read.is_empty());
            let least = cursors.iter_mut().min_by_key(|cursor| cursor.read.front().copied());
            let Some(hint) = least.and_then(|cursor| cursor.read.pop_front()) else { break };
            if oldest.is_some_and(|oldest| hint.date().to > oldest) && page.last() != Some(&hint) {
                page.push(hint);
            }
            if page.len() == HINTS_PER_PAGE {
                self.write_page(&mut run, std::mem::take(&mut page)).await?;
            }
        }
        self.write_page(&mut run, page).await?;
        Ok((kept.len(), Some(run).filter(|run| run.hints > 0)))
    }

    async fn write_page(&self, run: &mut HintRun, hints: Vec<Hint>) -> Result<(), StoreError> {
        let Some((&first, &last)) = hints.first().zip(hints.last()) else { return Ok(()) };
        let file = self.write_catalogue_file(hints.iter().flat_map(|hint| hint.0.to_le_bytes()).collect()).await?;
        run.hints += hints.len();
        run.pages.push(Page { file, first, last });
        Ok(())
    }
}
