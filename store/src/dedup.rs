//! Recognises records that are stored already.
//!
//! A record whose time is fixed by its id can only be in a block that spans that time, so a live
//! stream is checked against a few recent blocks however large the store is.

use arrow::error::ArrowError;
use foldhash::HashMap;
use tepui_schemas::tables::records::{PART, PARTS, PROFILE_ID};
use tepui_schemas::{Part, Profile, ProfileId, Table, Timestamp};

use crate::block::parquet::Batches;
use crate::{BlockMeta, ServiceSpan, Snapshot, Store, StoreError};

/// What is needed to find another copy of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordKey {
    id: ProfileId,
    part: Part,
    service: String,
    /// `None` when the time floats.
    time: Option<Timestamp>,
}

impl RecordKey {
    pub fn of(profile: &Profile) -> Self {
        let time = (!profile.time_floats).then_some(profile.time);
        Self { id: profile.id, part: profile.part, service: profile.labels.service().into(), time }
    }

    pub fn id(&self) -> ProfileId {
        self.id
    }

    /// Whether a record with this id and `part` has some of the same rows. A profile that was
    /// split another way, or not at all, is still the same profile.
    pub fn overlaps(&self, part: Part) -> bool {
        self.part == part || self.part.of != part.of
    }

    fn may_be_in(&self, span: &ServiceSpan) -> bool {
        self.time.map_or(span.floating, |time| span.range.contains(time))
    }

    fn is_among(&self, sorted: &[StoredRecord]) -> bool {
        let from = sorted.partition_point(|(id, _)| *id < self.id);
        sorted[from..].iter().take_while(|(id, _)| *id == self.id).any(|(_, part)| self.overlaps(*part))
    }
}

pub(crate) type StoredRecord = (ProfileId, Part);

fn decode_records(batches: Batches) -> Result<Vec<StoredRecord>, ArrowError> {
    let mut records = Vec::new();
    for batch in batches {
        let batch = batch?;
        let ids = PROFILE_ID.of(&batch)?;
        let (numbers, parts) = (PART.of(&batch)?, PARTS.of(&batch)?);
        for row in 0..batch.num_rows() {
            let id = ProfileId::from_hex(ids.value(row));
            let id = id.ok_or_else(|| ArrowError::ParseError(format!("{:?} is not an id", ids.value(row))))?;
            records.push((id, Part { number: numbers.value(row) as u32, of: parts.value(row) as u32 }));
        }
    }
    records.sort_unstable_by_key(|(id, _)| *id);
    Ok(records)
}

impl Store {
    /// For each key, whether `snapshot` holds that record.
    pub async fn find_records(&self, snapshot: &Snapshot, keys: &[RecordKey]) -> Result<Vec<bool>, StoreError> {
        self.find_records_in(snapshot.blocks().map(AsRef::as_ref).collect(), keys).await
    }

    pub(crate) async fn find_records_in(
        &self,
        blocks: Vec<&BlockMeta>,
        keys: &[RecordKey],
    ) -> Result<Vec<bool>, StoreError> {
        let mut by_service: HashMap<&str, Vec<usize>> = HashMap::default();
        for (position, key) in keys.iter().enumerate() {
            by_service.entry(&key.service).or_default().push(position);
        }
        let mut found = vec![false; keys.len()];
        for block in blocks {
            let mut candidates: Vec<usize> = Vec::new();
            for (service, span) in &block.services {
                let positions = by_service.get(service.as_str()).into_iter().flatten();
                candidates.extend(positions.filter(|&&position| !found[position] && keys[position].may_be_in(span)));
            }
            if candidates.is_empty() {
                continue;
            }
            let load = self.decode_table(block, Table::Records, decode_records);
            let stored = self.cache.records.get(block.id, size_of_val, load).await?;
            for position in candidates {
                found[position] = keys[position].is_among(&stored);
            }
        }
        Ok(found)
    }
}
