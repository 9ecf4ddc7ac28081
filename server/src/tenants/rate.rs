//! A limit on bytes a second.
//!
//! An upload cannot be taken in part, so it is let in whenever its tenant is not too far in debt, and paid for
//! afterwards. One that is larger than any burst therefore still gets through, and the next waits the longer.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A tenant may be this far ahead of its rate.
const BURST: Duration = Duration::from_secs(5);
/// So that no sum of times overflows.
const LONGEST_DEBT: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Rate {
    pub(super) bytes_per_second: u64,
    paid_until: Mutex<Instant>,
}

impl Rate {
    pub(super) fn new(bytes_per_second: u64, now: Instant) -> Self {
        Self { bytes_per_second: bytes_per_second.max(1), paid_until: now.into() }
    }

    /// Charges `bytes`, or says how long to wait.
    pub(super) fn admit(&self, bytes: u64, now: Instant) -> Result<(), Duration> {
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        let wait = paid_until.saturating_duration_since(now + BURST);
        if !wait.is_zero() {
            return Err(wait);
        }
        *paid_until = self.after(*paid_until, bytes, now);
        Ok(())
    }

    /// For bytes that were not declared when their upload was let in.
    pub(super) fn charge(&self, bytes: u64, now: Instant) {
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        *paid_until = self.after(*paid_until, bytes, now);
    }

    fn after(&self, paid_until: Instant, bytes: u64, now: Instant) -> Instant {
        let debt =
            paid_until.saturating_duration_since(now).as_secs_f64() + bytes as f64 / self.bytes_per_second as f64;
        now + Duration::from_secs_f64(debt.min(LONGEST_DEBT.as_secs_f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_that_never_pauses_gets_its_rate_and_one_burst() {
        let start = Instant::now();
        let rate = Rate::new(1_000, start);
        let tries = (0..10_000).map(|number| start + Duration::from_millis(number * 10));
        let sent = 250 * tries.filter(|now| rate.admit(250, *now).is_ok()).count();
        assert_eq!(sent, 105_000);
    }

    #[test]
    fn an_upload_larger_than_a_burst_is_paid_for_afterwards_and_a_pause_earns_nothing() {
        let start = Instant::now();
        let (rate, at) = (Rate::new(1_000, start), |seconds| start + Duration::from_secs(seconds));
        assert_eq!(rate.admit(20_000, at(500)), Ok(()));
        rate.charge(10_000, at(500));
        assert_eq!(rate.admit(1, at(510)), Err(Duration::from_secs(15)));
        assert_eq!(rate.admit(u64::MAX, at(525)), Ok(()));
    }
}
