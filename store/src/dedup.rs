//! Recognises records that are stored already, at a cost that does not grow with the store.
//!
//! | A copy of the record has | So it can only be in |
//! |---|---|
//! | The same time | A block that spans that time |
//! | The same anchor | A block that spans that anchor |
//! | Neither, since only an mtime dates it | A block of a date that a [`Hint`] gives |
//!
//! Format version 1 had no anchors and no hints. Its floating records are looked for within a zone's distance of an
//! anchor, and otherwise in every block that upkeep has not rewritten yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::Array;
use arrow::error::ArrowError;
use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::columns::TIME;
use tepui_schemas::tables::records::{ANCHOR_MICROS, PART, PARTS, PROFILE_ID, TIME_FLOATS};
use tepui_schemas::tables::{AnyColumn, Projection};
use tepui_schemas::{Part, Profile, ProfileId, Table, Tenant, TimeRange, Timestamp};

use crate::catalogue::PartMeta;
use crate::{BlockId, BlockMeta, Hint, Place, ServiceSpan, Snapshot, Store, StoreError};

const WIDEST_ZONE_GAP: Duration = Duration::from_secs(26 * 3_600);
const FILES_IN_FLIGHT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dating {
    Fixed,
    Anchored(Timestamp),
    Adrift,
}

/// What is needed to find another copy of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordKey {
    tenant: Tenant,
    id: ProfileId,
    part: Part,
    service: String,
    time: Timestamp,
    dating: Dating,
}

impl RecordKey {
    pub fn of(profile: &Profile) -> Self {
        let dating =
            if profile.time_floats { profile.anchor.map_or(Dating::Adrift, Dating::Anchored) } else { Dating::Fixed };
        let (tenant, service) = (profile.tenant.clone(), profile.labels.service().into());
        Self { tenant, id: profile.id, part: profile.part, service, time: profile.time, dating }
    }

    pub fn id(&self) -> ProfileId {
        self.id
    }

    /// Whether a record with this id and `part` has some of the same rows. A profile that was
    /// split another way, or not at all, is still the same profile.
    pub fn overlaps(&self, part: Part) -> bool {
        self.part == part || self.part.of != part.of
    }

    pub(crate) fn hint(&self) -> Option<(&Tenant, Hint)> {
        (self.dating == Dating::Adrift).then(|| (&self.tenant, Hint::new(self.id, self.time)))
    }

    fn is_among(&self, sorted: &[StoredRecord]) -> bool {
        let from = sorted.partition_point(|(id, _)| *id < self.id);
        sorted[from..].iter().take_while(|(id, _)| *id == self.id).any(|(_, part)| self.overlaps(*part))
    }
}

/// A key, its position among those asked about, and the dates that hints give for it.
struct Sought<'a> {
    key: &'a RecordKey,
    position: usize,
    dates: Vec<TimeRange>,
}

impl Sought<'_> {
    fn may_be_in(&self, span: &ServiceSpan, lacks_hints: bool) -> bool {
        let time = self.key.time;
        match self.key.dating {
            Dating::Fixed => span.range.contains(time),
            Dating::Anchored(anchor) => {
                let (from, to) = (anchor.min(time).minus(WIDEST_ZONE_GAP), anchor.max(time).plus(WIDEST_ZONE_GAP));
                span.anchors.is_some_and(|anchors| anchors.contains(anchor))
                    || (span.floating && span.range.overlaps(TimeRange { from, to }))
            }
            // It may also be a version 1 record, whose copy was stored with an anchor.
            Dating::Adrift => {
                (span.floating && (lacks_hints || self.dates.iter().any(|date| date.overlaps(span.range))))
                    || (span.anchors.is_some() && span.range.contains(time))
            }
        }
    }

    fn may_be_listed_in(&self, part: &PartMeta) -> bool {
        let whole = ServiceSpan { range: part.range, floating: part.floating, anchors: part.anchors };
        self.may_be_in(&whole, part.lacks_hints) && part.may_have(&self.key.service, TimeRange::ALL)
    }
}

/// By service.
type SoughtRecords<'a> = BTreeMap<&'a str, Vec<Sought<'a>>>;
/// A block, and the positions of the keys that it may have.
type Candidate = (Arc<BlockMeta>, Vec<usize>);
pub(crate) type StoredRecord = (ProfileId, Part);

impl Store {
    /// For each key, whether `snapshot` holds that record, under the key's own tenant.
    pub async fn find_records(&self, snapshot: &Snapshot, keys: &[RecordKey]) -> Result<Vec<bool>, StoreError> {
        self.find_records_since(None, snapshot, keys).await
    }

    /// Passes over the blocks that a search of `searched` has read.
    pub(crate) async fn find_records_since(
        &self,
        searched: Option<&Snapshot>,
        snapshot: &Snapshot,
        keys: &[RecordKey],
    ) -> Result<Vec<bool>, StoreError> {
        let mut found = vec![false; keys.len()];
        if searched.is_some_and(|searched| searched.version() == snapshot.version()) {
            return Ok(found);
        }
        let mut candidates = self.candidates(snapshot, keys).await?;
        if let Some(searched) = searched {
            let before = self.candidates(searched, keys).await?;
            let done: HashSet<(BlockId, &[usize])> = before.iter().map(|(block, keys)| (block.id, &keys[..])).collect();
            candidates.retain(|(block, keys)| !done.contains(&(block.id, &keys[..])));
        }
        let reads: Vec<_> = candidates.iter().map(|(block, _)| self.read_records(block)).collect();
        let (mut files, mut candidates) = (stream::iter(reads).buffered(FILES_IN_FLIGHT), candidates.iter());
        while let Some((stored, (_, positions))) = files.try_next().await?.zip(candidates.next()) {
            for &position in positions {
                found[position] |= keys[position].is_among(&stored);
            }
        }
        Ok(found)
    }

    async fn candidates(&self, snapshot: &Snapshot, keys: &[RecordKey]) -> Result<Vec<Candidate>, StoreError> {
        let mut by_tenant: BTreeMap<&Tenant, Vec<Sought>> = BTreeMap::new();
        for (position, key) in keys.iter().enumerate() {
            by_tenant.entry(&key.tenant).or_default().push(Sought { key, position, dates: Vec::new() });
        }
        let mut candidates = Vec::new();
        for (tenant, sought) in by_tenant {
            let store = self.for_tenant(tenant);
            let sought = store.with_hints(snapshot, sought).await?;
            let wants_part = |part: &PartMeta| sought.values().flatten().any(|each| each.may_be_listed_in(part));
            let wants_place =
                |place: &Place| !matches!(place, Place::Dated(_, service) if !sought.contains_key(&**service));
            let mut folders = store.search(snapshot, wants_part, wants_place);
            while let Some(folder) = folders.try_next().await? {
                candidates.extend(folder.blocks.into_iter().filter_map(|block| candidate(block, &sought)));
            }
        }
        Ok(candidates)
    }

    async fn with_hints<'a>(
        &self,
        snapshot: &Snapshot,
        mut all: Vec<Sought<'a>>,
    ) -> Result<SoughtRecords<'a>, StoreError> {
        let adrift: Vec<&mut Sought> = all.iter_mut().filter(|each| each.key.dating == Dating::Adrift).collect();
        let ids: Vec<ProfileId> = adrift.iter().map(|each| each.key.id).collect();
        for (each, dates) in adrift.into_iter().zip(self.hinted_dates(snapshot, &ids).await?) {
            each.dates = dates;
        }
        let mut by_service = SoughtRecords::new();
        for each in all {
            by_service.entry(&each.key.service).or_default().push(each);
        }
        Ok(by_service)
    }

    async fn read_records(&self, block: &BlockMeta) -> Result<Arc<[StoredRecord]>, StoreError> {
        let load = self.decode_table(block, Table::Records, |batches| {
            let mut records = Vec::new();
            for batch in batches {
                let batch = batch?;
                let (ids, numbers, parts) = (PROFILE_ID.of(&batch)?, PART.of(&batch)?, PARTS.of(&batch)?);
                for row in 0..batch.num_rows() {
                    let part = Part { number: numbers.value(row) as u32, of: parts.value(row) as u32 };
                    records.push((parse_id(ids.value(row))?, part));
                }
            }
            records.sort_unstable_by_key(|(id, _)| *id);
            Ok(records)
        });
        self.cache.records.get(block.id, size_of_val, Box::pin(load)).await
    }

    /// The hints that must be committed with any block that replaces `block`.
    pub async fn missing_hints(&self, block: &BlockMeta) -> Result<Vec<Hint>, StoreError> {
        let mut hints = Vec::new();
        if !block.lacks_hints() {
            return Ok(hints);
        }
        let columns: [&dyn AnyColumn; 3] = [&PROFILE_ID, &TIME_FLOATS, &ANCHOR_MICROS];
        for batch in self.read_rows(block, Table::Records, Projection::new(Table::Records, &columns).schema).await? {
            let batch = batch?;
            let mut add = || {
                let (ids, times) = (PROFILE_ID.of(&batch)?, TIME.of(&batch)?);
                let (floats, anchors) = (TIME_FLOATS.of(&batch)?, ANCHOR_MICROS.of(&batch)?);
                for row in (0..batch.num_rows()).filter(|&row| floats.value(row) && anchors.is_null(row)) {
                    hints.push(Hint::new(parse_id(ids.value(row))?, Timestamp::from_micros(times.value(row))));
                }
                Ok(())
            };
            add().map_err(|cause: ArrowError| StoreError::damaged(&block.path(Table::Records), cause))?;
        }
        Ok(hints)
    }
}

fn candidate(block: Arc<BlockMeta>, sought: &SoughtRecords) -> Option<Candidate> {
    let (mut positions, lacks_hints) = (Vec::new(), block.lacks_hints());
    for (service, span) in &block.services {
        let own = sought.get(service.as_str()).into_iter().flatten();
        positions.extend(own.filter(|each| each.may_be_in(span, lacks_hints)).map(|each| each.position));
    }
    (!positions.is_empty()).then_some((block, positions))
}

fn parse_id(hex: &str) -> Result<ProfileId, ArrowError> {
    ProfileId::from_hex(hex).ok_or_else(|| ArrowError::ParseError(format!("{hex:?} is not an id")))
}
