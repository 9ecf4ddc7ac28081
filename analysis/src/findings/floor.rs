//! Tells a number of threads that leaks from one that follows the load.
//!
//! A family's *floor* at some time is the fewest threads that it has had since. Load moves the count up and down, and
//! leaves the floor flat. A leak turns the floor into a staircase.

use tepui_schemas::Timestamp;

const MOST_STEPS: usize = 64;

#[derive(Default)]
pub(super) struct Floor {
    /// Each higher than the one before, with the time at which it was reached.
    pub(super) steps: Vec<(Timestamp, usize)>,
    /// The most that the family has had and come down from.
    fell_from: usize,
}

impl Floor {
    /// `stayed` of the `count` threads were in the last dump too.
    pub(super) fn add(&mut self, time: Timestamp, count: usize, stayed: usize) {
        let before = self.steps.last().map_or(0, |(_, count)| *count);
        if 5 * stayed < 4 * before {
            self.fell_from = self.fell_from.max(before);
        }
        // The threads that stayed came no later than the first step that is now too high.
        let kept = self.steps.partition_point(|(_, step)| *step < stayed);
        self.steps.truncate(kept + 1);
        self.steps.iter_mut().skip(kept).for_each(|step| step.1 = stayed);
        if count > stayed || self.steps.is_empty() {
            self.steps.push((time, count));
        }
        if self.steps.len() > MOST_STEPS {
            let mut position = 0..;
            self.steps.retain(|_| position.next().is_some_and(|at| at % 2 == 0 || at > MOST_STEPS / 2));
        }
    }

    /// Whether the last third of the time has its fair part of the rise, as it has not after a warm-up.
    pub(super) fn keeps_pace(&self, now: Timestamp) -> bool {
        let [(first, from), .., (_, top)] = self.steps[..] else { return false };
        let is_early = |(time, _): &&(Timestamp, usize)| 3.0 * time.seconds_until(now) >= first.seconds_until(now);
        self.steps.iter().rfind(is_early).is_some_and(|(_, before)| 5 * (top - before) >= top - from)
    }

    /// Whether its last steps rose by so much, evenly, and if so whether they still do.
    pub(super) fn rises(&self, (fewest, steps): (usize, usize), now: Timestamp) -> Option<bool> {
        let &(last, top) = self.steps.last().filter(|(_, top)| *top >= 2 * self.fell_from)?;
        let mut largest = 0;
        for (taken, pair) in self.steps.windows(2).rev().enumerate() {
            let ((_, from), (reached, to)) = (pair[0], pair[1]);
            largest = largest.max(to - from);
            if taken + 1 >= steps && top - from >= fewest.max(from / 5) && 5 * largest <= 3 * (top - from) {
                return Some(last.seconds_until(now) <= reached.seconds_until(last));
            }
        }
        None
    }
}
