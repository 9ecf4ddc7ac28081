//! Decides when one process's dumps are worth a burst: once for each cause that is forming, and not too often in all.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// A cause gets one burst in this time.
const WINDOW: Duration = Duration::from_secs(300);
/// All causes together get this many, since a process in deep trouble shows new ones all the time.
const BURSTS_IN_WINDOW: usize = 4;

#[derive(Default)]
pub(crate) struct Allowance {
    /// The bursts within the window, oldest first, each with the causes that were forming when it started.
    recent: VecDeque<(Instant, Vec<String>)>,
}

impl Allowance {
    /// Whether a dump in which `causes` are forming starts a burst. If so, the burst is counted.
    pub(crate) fn spend(&mut self, causes: Vec<String>, now: Instant) -> bool {
        self.recent.retain(|(at, _)| now.duration_since(*at) < WINDOW);
        let is_new = |cause: &String| self.recent.iter().all(|(_, covered)| !covered.contains(cause));
        let is_allowed = self.recent.len() < BURSTS_IN_WINDOW && causes.iter().any(is_new);
        if is_allowed {
            self.recent.push_back((now, causes));
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_gets_one_burst_in_the_window_up_to_a_cap() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        let mut spend = |causes: &str, second| {
            allowance.spend(causes.chars().map(String::from).collect(), start + Duration::from_secs(second))
        };
        assert!(!spend("", 0) && spend("ab", 0) && !spend("b", 10) && spend("bc", 20));
        assert!(spend("d", 30) && spend("e", 40) && !spend("f", 50));
        assert!(spend("af", 300) && !spend("a", 330));
    }
}
