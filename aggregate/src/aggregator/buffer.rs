//! What has been read since the last commit, and the offsets that it covers. No I/O.

use std::collections::{BTreeSet, VecDeque};

use tepui_log::{Entry, Fingerprints, Positions};
use tepui_schemas::record::{self, Decoder, RecordError};
use tepui_schemas::{Profile, Reject, Timestamp};
use tepui_store::{LastRecord, LogPartition, OffsetRange, Snapshot};

use crate::batch::Batch;

const BYTES_PER_REJECT: usize = 8192;

#[derive(Debug, Default)]
pub(super) struct Buffer {
    log: String,
    /// What the store has.
    pub stored: Positions,
    /// What the store will have once `batch` is committed.
    read: Positions,
    /// Of the record before each of `read`.
    pub last_read: Fingerprints,
    pub paused: BTreeSet<i32>,
    pub batch: Batch,
    reject_bytes: usize,
    pub records: u64,
    pub oldest: Option<Timestamp>,
    decoder: Decoder,
}

impl Buffer {
    pub(super) fn at(snapshot: &Snapshot, log: &str, partitions: &[i32]) -> Self {
        let (mut stored, mut last_read) = (Positions::new(), Fingerprints::new());
        for &partition in partitions {
            let source = LogPartition { log: log.into(), partition };
            stored.insert(partition, snapshot.next_offset(&source));
            last_read.extend(snapshot.last_fingerprint(&source).map(|fingerprint| (partition, fingerprint)));
        }
        Self { log: log.into(), read: stored.clone(), stored, last_read, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.read == self.stored && self.batch.lost.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.batch.bytes() + self.reject_bytes
    }

    /// Where to go on reading.
    pub(super) fn positions(&self) -> Positions {
        let mut positions = self.read.clone();
        positions.retain(|partition, _| !self.paused.contains(partition));
        positions
    }

    /// Decodes entries until there are none, or the buffer has `max_bytes`. Takes at least one.
    pub(super) fn decode_entries(&mut self, entries: &mut VecDeque<Entry>, max_bytes: usize, now: Timestamp) {
        while let Some(entry) = entries.pop_front() {
            if !self.paused.contains(&entry.partition) && self.read.contains_key(&entry.partition) {
                self.push(&entry, now);
            }
            if self.bytes() >= max_bytes {
                return;
            }
        }
    }

    fn push(&mut self, entry: &Entry, now: Timestamp) {
        let &Entry { partition, offset, appended, .. } = entry;
        let decoded = match &entry.damage {
            None => self.decoder.decode_each(&entry.bytes),
            Some(why) => Err(RecordError::Damaged(why.clone())),
        };
        match decoded {
            Err(error @ RecordError::Newer { .. }) => {
                tracing::error!(partition, offset, %error, "pausing the partition; upgrade this aggregator");
                self.paused.insert(partition);
                return;
            }
            Err(error) => self.reject_damaged(entry, &error, now),
            Ok(profiles) => self.push_profiles(entry, profiles, now),
        }
        self.read.insert(partition, offset + 1);
        self.last_read.extend(entry.fingerprint.map(|fingerprint| (partition, fingerprint)));
        self.records += 1;
        self.oldest = Some(self.oldest.map_or(appended, |oldest| oldest.min(appended)));
    }

    /// The record's sound profiles are stored, whatever is wrong with its others.
    fn push_profiles(&mut self, entry: &Entry, profiles: Vec<Result<Profile, RecordError>>, now: Timestamp) {
        let (is_alone, mut damage) = (profiles.len() == 1, None);
        for profile in profiles {
            // If this clock is behind, it must not turn what was acknowledged into rejects from the future.
            match profile.map(|profile| (profile.validate(now.max(entry.appended)), profile)) {
                Ok((Ok(()), profile)) => self.batch.push(profile),
                Ok((Err(cause), profile)) => {
                    // A reject can be read and deleted by its labels, so it must not hold the record's other profiles.
                    let own = if is_alone { Ok(vec![entry.bytes.to_vec()]) } else { record::encode(&profile) };
                    let labels = Some(profile.labels).filter(|labels| labels.validate().is_ok()).unwrap_or_default();
                    let (tenant, reason) = (profile.tenant, cause.to_string());
                    let reject = Reject { tenant, time: now, labels, reason, ..Reject::default() };
                    match own {
                        Ok(own) => {
                            own.into_iter().for_each(|bytes| self.reject(entry, Reject { bytes, ..reject.clone() }))
                        }
                        Err(error) => damage = damage.or(Some(error)),
                    }
                }
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        if let Some(error) = damage {
            self.reject_damaged(entry, &error, now);
        }
    }

    fn reject_damaged(&mut self, entry: &Entry, error: &RecordError, time: Timestamp) {
        let (tenant, reason, bytes) = (record::owner(&entry.bytes), error.to_string(), entry.bytes.to_vec());
        self.reject(entry, Reject { tenant, time, reason, bytes, ..Reject::default() });
    }

    fn reject(&mut self, entry: &Entry, reject: Reject) {
        let source = format!("{} partition {} offset {}", self.log, entry.partition, entry.offset);
        tracing::warn!(source, tenant = %reject.tenant, reason = reject.reason, "rejecting a record");
        self.reject_bytes += BYTES_PER_REJECT + reject.bytes.len();
        self.batch.rejects.push(Reject { source, ..reject });
    }

    /// Notes that the log went from `from` straight to `to`.
    pub(super) fn jump(&mut self, partition: i32, from: i64, to: i64) {
        self.batch.lost.push(self.range(partition, from, to));
        self.read.insert(partition, to);
        self.last_read.remove(&partition);
    }

    /// Makes the batch claim the offsets that were read.
    pub(super) fn claim_offsets(&mut self) {
        let ranges = self.stored.iter().zip(self.read.values());
        let ranges = ranges.map(|((&partition, &from), &to)| self.range(partition, from, to));
        let has_loss = |range: &OffsetRange| self.batch.lost.iter().any(|lost| lost.source == range.source);
        self.batch.offsets = ranges.filter(|range| range.from != range.to || has_loss(range)).collect();
        let last_record = |OffsetRange { source, .. }: &OffsetRange| {
            Some(LastRecord { source: source.clone(), fingerprint: *self.last_read.get(&source.partition)? })
        };
        self.batch.last_records = self.batch.offsets.iter().filter_map(last_record).collect();
    }

    /// Empties the buffer once its batch is committed.
    pub(super) fn advance(&mut self) {
        let Self { log, read, last_read, paused, decoder, .. } = std::mem::take(self);
        *self = Self { log, stored: read.clone(), read, last_read, paused, decoder, ..Self::default() };
    }

    fn range(&self, partition: i32, from: i64, to: i64) -> OffsetRange {
        OffsetRange { source: LogPartition { log: self.log.clone(), partition }, from, to }
    }
}

#[cfg(test)]
mod tests {
    use tepui_log::Record;
    use tepui_schemas::{ProfileId, Tenant};

    use super::*;

    const TIME: Timestamp = Timestamp::from_seconds(1_767_571_200);

    fn profile(id: u128, tenant: &Tenant) -> Profile {
        let labels = [("service", "shop")].into_iter().collect();
        Profile { tenant: tenant.clone(), id: ProfileId(id), time: TIME, labels, ..Profile::default() }
    }

    fn buffer_of(bytes: &[u8], now: Timestamp) -> Buffer {
        let bytes = bytes.to_vec().into();
        let entry = Entry { partition: 0, offset: 0, appended: TIME, bytes, damage: None, fingerprint: None };
        let mut buffer = Buffer::at(&Snapshot::default(), "log", &[0]);
        buffer.decode_entries(&mut [entry].into(), usize::MAX, now);
        buffer
    }

    #[test]
    fn a_clock_that_is_behind_rejects_nothing() {
        let record = Record::encode(&profile(1, &Tenant::default())).unwrap().remove(0);
        let buffer = buffer_of(&record.bytes, Timestamp::from_seconds(0));
        assert_eq!((buffer.records, buffer.batch.rejects.len()), (1, 0));
    }

    #[test]
    fn a_tenants_rejects_get_its_damaged_record_and_only_the_invalid_profile_of_a_sound_one() {
        let tenant = "a".parse().unwrap();
        let invalid = Profile { time: Timestamp::from_seconds(-1), ..profile(2, &tenant) };
        let record = Record::pack([&profile(1, &tenant), &invalid, &profile(3, &tenant)]).unwrap().remove(0).bytes;
        let only_reject = |bytes| {
            let [reject] = buffer_of(bytes, TIME).batch.rejects.try_into().unwrap();
            assert_eq!(reject.tenant, tenant);
            reject.bytes
        };
        assert_eq!(record::decode(&only_reject(&record)).unwrap(), [invalid]);
        assert_eq!(only_reject(&record[..20]), record[..20]);
    }
}
