//! Tells what comes back each day or week, which is no change.
//!
//! The daily cycle is already taken out of a long series. This catches the rest: weekends, weekly jobs, jobs whose start
//! wanders, and any daily job in a history too short to learn a cycle from.

use super::series::{Series, Sum};
use super::{DAY, HOUR, WEEK};

/// How far from its usual time a job may start.
const LATENESS: i64 = 2 * HOUR;
/// Another time shows the same if it stands out by this share as much.
const ALIKE: f64 = 0.45;
/// A long weekend. Anything longer is the usual level, from which the rest of the week differs.
pub(super) const LONGEST_RECURRING: i64 = 3 * DAY + 12 * HOUR;

/// A stretch of time whose level differs from that around it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Excursion {
    pub from: i64,
    pub to: i64,
    /// Its level less that around it.
    pub height: f64,
}

impl Excursion {
    fn length(self) -> i64 {
        self.to - self.from
    }

    pub(super) fn recurs(self, series: &Series) -> bool {
        let seen =
            |period: i64, turns: &[i64]| turns.iter().filter(|&&turn| self.shows_near(series, turn * period)).count();
        // Where there are days enough, an incident on two of them is not yet a habit.
        let days_needed = if series.has_cycle() { 2 } else { 1 };
        let is_daily = self.length() < DAY - LATENESS && seen(DAY, &[-3, -2, -1, 1, 2, 3]) >= days_needed;
        is_daily || (self.length() <= LONGEST_RECURRING && seen(WEEK, &[-1, 1]) > 0)
    }

    fn shows_near(self, series: &Series, shift: i64) -> bool {
        let slack = LATENESS / series.step;
        (-slack..=slack).any(|late| self.shows_at(series, shift + late * series.step))
    }

    /// It must stand out from both sides, or a step would pass for it. One that the data cut short may have been longer,
    /// so the sides are as wide as the longest that recurs.
    fn shows_at(self, series: &Series, shift: i64) -> bool {
        let (from, to) = (self.from + shift, self.to + shift);
        let (own, there) = (Sum::of(series.between(self.from, self.to)), Sum::of(series.between(from, to)));
        let width = if shift.abs() < WEEK - DAY { DAY - self.length() } else { WEEK - self.length().max(DAY) };
        let sides = [series.between(from - width, from), series.between(to, to + width)].map(Sum::of);
        let stands_out = |side: &Sum| (there.level() - side.level()) / self.height >= ALIKE;
        let mut known = sides.iter().filter(|side| side.expected >= own.expected / 2.0).peekable();
        there.expected >= own.expected / 4.0 && known.peek().is_some() && known.all(stands_out)
    }

    /// Whether the series holds these hours of another day or week, so that a cycle of that `period` would have shown.
    pub(super) fn is_checked(self, series: &Series, period: i64) -> bool {
        let own = series.between(self.from, self.to).len();
        let is_covered =
            |turn: i64| 2 * series.between(self.from + turn * period, self.to + turn * period).len() >= own;
        self.length() >= period || [-2, -1, 1, 2].into_iter().any(is_covered)
    }

    /// Whether it could be all of a weekend so far, in some time zone.
    pub(super) fn is_within_weekend(self) -> bool {
        // 1970 began on a Thursday, so this counts from noon on Friday.
        (self.from - DAY - 12 * HOUR).rem_euclid(WEEK) + self.length() <= 3 * DAY
    }
}
