//! What has been read since the last commit, and the offsets that it covers. No I/O.

use std::collections::{BTreeSet, VecDeque};

use tepui_log::{Entry, Fingerprints, Positions};
use tepui_schemas::record::{Decoder, RecordError};
use tepui_schemas::{Labels, Reject, Timestamp};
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
            None => self.decoder.decode(&entry.bytes),
            Some(why) => Err(RecordError::Damaged(why.clone())),
        };
        match decoded {
            Err(error @ RecordError::Newer { .. }) => {
                tracing::error!(partition, offset, %error, "pausing the partition; upgrade this aggregator");
                self.paused.insert(partition);
                return;
            }
            Err(error) => self.reject(entry, Labels::default(), error.to_string(), now),
            // If this clock is behind, it must not turn what was acknowledged into rejects from the future.
            Ok(profile) => match profile.validate(now.max(appended)) {
                Ok(()) => self.batch.push(profile),
                Err(error) => {
                    let labels = Some(profile.labels).filter(|labels| labels.validate().is_ok());
                    self.reject(entry, labels.unwrap_or_default(), error.to_string(), now);
                }
            },
        }
        self.read.insert(partition, offset + 1);
        self.last_read.extend(entry.fingerprint.map(|fingerprint| (partition, fingerprint)));
        self.records += 1;
        self.oldest = Some(self.oldest.map_or(appended, |oldest| oldest.min(appended)));
    }

    fn reject(&mut self, entry: &Entry, labels: Labels, reason: String, time: Timestamp) {
        let source = format!("{} partition {} offset {}", self.log, entry.partition, entry.offset);
        tracing::warn!(source, reason, "rejecting a record");
        self.reject_bytes += BYTES_PER_REJECT + entry.bytes.len();
        self.batch.rejects.push(Reject {
            time,
            labels,
            source,
            reason,
            bytes: entry.bytes.to_vec(),
            ..Reject::default()
        });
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
    use tepui_schemas::Profile;

    use super::*;

    #[test]
    fn a_clock_that_is_behind_rejects_nothing() {
        let (time, labels) = (Timestamp::from_seconds(1_767_571_200), [("service", "shop")].into_iter().collect());
        let bytes = Record::encode(&Profile { time, labels, ..Profile::default() }).unwrap().remove(0).bytes;
        let entry = Entry { partition: 0, offset: 0, appended: time, bytes, damage: None, fingerprint: None };
        let mut buffer = Buffer::at(&Snapshot::default(), "log", &[0]);
        buffer.decode_entries(&mut [entry].into(), usize::MAX, Timestamp::from_seconds(0));
        assert_eq!((buffer.records, buffer.batch.rejects.len()), (1, 0));
    }
}
