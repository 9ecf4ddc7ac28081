//! What the samples of a profiler are worth that wakes by the wall clock and notes when it did, as V8's does.
//!
//! The time from one sample to the next includes any wait for a core, and falls on whatever happened to run last. So
//! samples all weigh the same, and the few long gaps of a stall count for nothing. Where many gaps are off the usual
//! one, no weight gives CPU time: a thread that waits through most of each interval is still sampled once in it.

/// A gap of more than this many usual ones is a stall.
const STALL: f64 = 2.0;
/// A sample is on time within this many nanoseconds, which is less than a scheduler's slice, or this share of the interval.
const TOLERANCE: (f64, f64) = (500_000.0, 0.1);
/// With idle cores up to 3% of V8's samples were off time, and with too few cores 35% and more.
const MOST_OFF_TIME: f64 = 0.15;
/// Fewer samples have no usual gap to speak of.
const FEWEST_TO_JUDGE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pace {
    pub(super) nanos_each: f64,
    /// The thread or its sampler often waited for a core.
    pub(super) is_late: bool,
}

impl Pace {
    /// `gaps` are the nanoseconds from each sample to the next.
    pub(super) fn of(gaps: &[f64]) -> Self {
        let mut ticks: Vec<f64> = gaps.iter().copied().filter(|gap| *gap > 0.0).collect();
        let Some(middle) = ticks.len().checked_sub(1).map(|last| last / 2) else {
            return Self { nanos_each: 0.0, is_late: false };
        };
        let usual = *ticks.select_nth_unstable_by(middle, f64::total_cmp).1;
        let steady = || gaps.iter().filter(|gap| **gap <= STALL * usual);
        let off_time = ticks.iter().filter(|gap| (**gap - usual).abs() > TOLERANCE.0.max(TOLERANCE.1 * usual)).count();
        Self {
            nanos_each: (steady().sum::<f64>() / steady().count() as f64).round(),
            is_late: ticks.len() >= FEWEST_TO_JUDGE && off_time as f64 > MOST_OFF_TIME * ticks.len() as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_counts_for_nothing_and_many_waits_make_a_profile_late() {
        let pace = |millis: &[f64]| Pace::of(&Vec::from_iter(millis.repeat(10).iter().map(|gap| gap * 1e6)));
        assert_eq!(pace(&[0.9, 1.1]), Pace { nanos_each: 1e6, is_late: false });
        assert_eq!(pace(&[&[1.0; 19][..], &[80.0]].concat()), Pace { nanos_each: 1e6, is_late: false });
        assert!(pace(&[10.0, 14.0, 7.0, 18.0]).is_late);
        assert_eq!(pace(&[0.0, 0.0, 0.0, 1.0]).nanos_each, 250_000.0, "a coarse clock");
        assert_eq!(pace(&[0.0]).nanos_each, 0.0);
    }
}
