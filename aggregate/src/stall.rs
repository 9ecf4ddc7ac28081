//! Tells a run of failures from a single one, for readiness checks.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Fewer failures in a row, or a shorter run of them, is what retries are for.
const LEAST_FAILURES: u32 = 3;
const LEAST_DURATION: Duration = Duration::from_secs(3);

/// Work that has failed again and again, with no success since.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub since: Instant,
    /// Of the last failure. It names no path or server.
    pub reason: &'static str,
    failures: u32,
}

#[derive(Debug, Default)]
pub struct StallDetector(Mutex<Option<Stall>>);

impl StallDetector {
    pub fn stall(&self) -> Option<Stall> {
        self.run().filter(|run| run.failures >= LEAST_FAILURES && run.since.elapsed() >= LEAST_DURATION)
    }

    pub(crate) fn note_failure(&self, reason: &'static str) {
        let mut run = self.run();
        let (since, failures) = run.map_or((Instant::now(), 0), |run| (run.since, run.failures));
        *run = Some(Stall { since, reason, failures: failures.saturating_add(1) });
    }

    pub(crate) fn note_success(&self) {
        *self.run() = None;
    }

    fn run(&self) -> MutexGuard<'_, Option<Stall>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
