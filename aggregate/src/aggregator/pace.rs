//! When the next flush may start. No I/O.
//!
//! A bucket charges for each put, and a flush takes as many for one record as for a thousand. So flushes of only a few
//! records draw on an allowance, which a burst can use up and which a steady trickle cannot keep filled.

use std::time::{Duration, Instant};

/// A flush of this many records is worth its requests at any rate.
const FEW_RECORDS: u64 = 50;
/// Small flushes in a row, before they slow down.
const BURST: u32 = 12;

#[derive(Debug)]
pub(super) struct Pace {
    interval: Duration,
    trickle_interval: Duration,
    earliest: Instant,
    /// When the allowance will be whole again.
    refilled: Instant,
}

impl Pace {
    pub(super) fn new(interval: Duration, trickle_interval: Duration, now: Instant) -> Self {
        Self { interval, trickle_interval, earliest: now, refilled: now }
    }

    pub(super) fn allows(&self, records: u64, now: Instant) -> bool {
        now >= self.earliest && (records >= FEW_RECORDS || self.refilled <= now + self.trickle_interval * BURST)
    }

    pub(super) fn note_flush(&mut self, records: u64, now: Instant) {
        self.earliest = now + self.interval;
        if records < FEW_RECORDS {
            self.refilled =
                (self.refilled.max(now) + self.trickle_interval).min(now + self.trickle_interval * (BURST + 1));
        }
    }

    /// Lets the next flush start at once.
    pub(super) fn hurry(&mut self, now: Instant) {
        (self.earliest, self.refilled) = (now, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each of five minutes.
    fn flushes(records_a_second: u64) -> [u32; 5] {
        let start = Instant::now();
        let mut pace = Pace::new(Duration::from_secs(2), Duration::from_secs(10), start);
        let (mut counts, mut waiting) = ([0; 5], 0);
        for second in 0..300 {
            waiting += records_a_second;
            let now = start + Duration::from_secs(second);
            if pace.allows(waiting, now) {
                pace.note_flush(std::mem::take(&mut waiting), now);
                counts[second as usize / 60] += 1;
            }
        }
        counts
    }

    #[test]
    fn only_a_lasting_trickle_slows_down() {
        assert_eq!(flushes(1), [18, 6, 6, 6, 6]);
        assert_eq!(flushes(100), [30; 5]);
    }
}
