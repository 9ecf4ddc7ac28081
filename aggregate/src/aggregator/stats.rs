//! What an aggregator tells metrics and readiness checks.

use std::cmp::Ordering;
use std::fmt::Display;
use std::time::Duration;

use tepui_schemas::Timestamp;
use tepui_store::OffsetRange;

use crate::{Metric, StallDetector};

#[derive(Debug, Default)]
pub struct AggregatorStats {
    /// Counter: log records that commits have passed.
    pub records: Metric,
    /// Counter: profiles stored.
    pub profiles: Metric,
    /// Counter: profiles that were stored already.
    pub duplicates: Metric,
    /// Counter: records that went to `rejects`.
    pub rejects: Metric,
    /// Counter.
    pub commits: Metric,
    /// Counter: commits refused because another writer got there first.
    pub commit_conflicts: Metric,
    /// Counter: offsets that the log dropped before they were stored. Data was lost.
    pub lost_offsets: Metric,
    /// Counter: partitions that were cut back, and topics that were replaced unseen. What they took is unknown.
    pub log_resets: Metric,
    /// Counter: failures of the log or the store. Each is retried.
    pub failures: Metric,
    /// Gauge: records in this aggregator's partitions that are not stored yet.
    pub lag: Metric,
    /// Gauge.
    pub assigned_partitions: Metric,
    /// Gauge: partitions that wait at a record from a newer build.
    pub paused_partitions: Metric,
    /// Tries to store what the log holds.
    pub flushes: StallDetector,
    /// When the oldest record that was read but not stored entered the log; 0 if there is none.
    waiting_since_micros: Metric,
    last_delay_micros: Metric,
}

impl AggregatorStats {
    /// From a record's append to its commit: for the oldest record of the last commit, or for one
    /// that has already waited longer.
    pub fn freshness(&self) -> Duration {
        Duration::from_micros(self.waited_micros().max(self.last_delay_micros.get()))
    }

    fn waited_micros(&self) -> u64 {
        let since = self.waiting_since_micros.get();
        if since == 0 { 0 } else { Timestamp::now().micros().unsigned_abs().saturating_sub(since) }
    }

    pub(super) fn note_waiting(&self, oldest: Option<Timestamp>) {
        self.waiting_since_micros.set(oldest.map_or(0, |time| time.micros().unsigned_abs()));
    }

    pub(super) fn note_commit(&self) {
        self.commits.add(1);
        self.flushes.note_success();
        self.last_delay_micros.set(self.waited_micros());
        self.note_waiting(None);
    }

    /// For losses that are in a commit. One of unknown size counts as one offset.
    pub(super) fn note_losses(&self, losses: &[OffsetRange]) {
        for &OffsetRange { ref source, from, to } in losses {
            let (log, partition) = (&source.log, source.partition);
            let what = match from.cmp(&to) {
                Ordering::Less => "records were lost: the log dropped them before they were stored",
                Ordering::Equal => "records may be lost: the topic was replaced while no aggregator could see its end",
                Ordering::Greater => "records may be lost: the log was cut back below what is stored; reading it again",
            };
            tracing::error!(log, partition, from, to, "{what}");
            self.lost_offsets.add((to - from).max(1).unsigned_abs());
            self.log_resets.add(u64::from(to <= from));
        }
    }

    pub(super) fn note_failure(&self, error: &impl Display) {
        self.failures.add(1);
        tracing::warn!(%error, "the aggregator will try again");
    }
}
