//! Tells what comes back each day, each week or at any other steady period, which is no change.
//!
//! The daily cycle is already taken out of a long series. This catches the rest: weekends, weekly jobs, jobs whose start
//! wanders, any daily job in a history too short to learn a cycle from, and timers that know no calendar.

use super::series::{Series, Sum};
use super::{DAY, HOUR, WEEK};

/// How far from its usual time a job may start.
const LATENESS: i64 = 2 * HOUR;
/// Another time shows the same if it stands out by this share as much.
const ALIKE: f64 = 0.45;
/// A long weekend. Anything longer is the usual level, from which the rest of the week differs.
pub(super) const LONGEST_RECURRING: i64 = 3 * DAY + 12 * HOUR;
/// A period other than a day or a week is believed from this many turns in a row, or one fewer if they span the history.
const FEWEST_TURNS: usize = 4;
/// As that, for what lasts a day or more. Regular restarts give levels of that length, some of which alternate by chance.
const FEWEST_LONG_TURNS: usize = 6;
/// Periods are tried from so many of the nearest other excursions, each up to so many turns away.
const NEIGHBOURS: usize = 4;
const TURNS_APART: i64 = 3;

/// A stretch of time whose level differs from that around it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Excursion {
    pub from: i64,
    pub to: i64,
    /// Its level less that around it.
    pub height: f64,
}

#[derive(Clone, Copy)]
struct Excess {
    level: f64,
    count: f64,
    points: usize,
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

    /// Whether it is one turn of a cycle of any period. `others` suggest the periods: they need not be all of the turns,
    /// since a small or brief one is not cut out of the series.
    pub(super) fn is_periodic(self, series: &Series, others: &[Self]) -> bool {
        let mut others: Vec<_> = others.iter().filter(|it| it.height * self.height > 0.0).collect();
        others.retain(|other| other.to <= self.from || self.to <= other.from);
        others.sort_by_key(|other| (other.from - self.from).abs());
        // One that the data cut short has only one true end.
        let distances = others.iter().take(NEIGHBOURS).flat_map(|it| [it.from - self.from, it.to - self.to]);
        let mut periods = distances.flat_map(|distance| (1..=TURNS_APART).map(move |turns| distance.abs() / turns));
        periods.any(|period| period > self.length() + series.step && self.comes_every(series, period))
    }

    /// The turns must go on to the start or the end of the history, or they were a spell of incidents.
    fn comes_every(self, series: &Series, period: i64) -> bool {
        let (earlier, reaches_start) = self.turns(series, -period);
        let (later, reaches_end) = self.turns(series, period);
        let needed = if self.length() < DAY { FEWEST_TURNS } else { FEWEST_LONG_TURNS };
        (reaches_start || reaches_end) && earlier + 1 + later + usize::from(reaches_start && reaches_end) >= needed
    }

    /// How many turns show in a row, `period` apart, and whether no turn was missed before the history ended. Each is
    /// sought from the one before, since a timer may count from the end of its last run.
    fn turns(self, series: &Series, period: i64) -> (usize, bool) {
        // The first stretch of a lasting step stands out from one side only.
        let own = self.excess_at(series, 0, period.abs()).filter(|own| own.level / self.height >= ALIKE);
        let Some(own) = own else { return (0, false) };
        let (first, last) = (series.points[0].time, series.points[series.points.len() - 1].time);
        let slack = (LATENESS.min(period.abs() / 8) / series.step).max(1);
        // A job may do the same work whatever the load, or work in proportion to it.
        let likeness = |there: Excess| (there.count / own.count).max(there.level / own.level);
        let (mut shift, mut shown) = (period, 0);
        while self.to + shift > first && self.from + shift <= last {
            let due = (shift + series.step / 2).div_euclid(series.step) * series.step;
            let near = (-slack..=slack).map(|late| due + late * series.step);
            let tried = near.filter_map(|at| Some((at, self.excess_at(series, at, period.abs())?)));
            let best = tried.max_by(|a, b| (a.1.count / own.count).total_cmp(&(b.1.count / own.count)));
            match best {
                Some((at, there)) if likeness(there) >= ALIKE => (shift, shown) = (at, shown + 1),
                _ if series.between(self.from + due, self.to + due).len() < own.points => {}
                _ => return (shown, false),
            }
            shift += period.signum() * period.abs().max((slack + 1) * series.step);
        }
        (shown, true)
    }

    /// By how much the same stretch, `shift` later, stands out from the more alike of its two sides.
    fn excess_at(self, series: &Series, shift: i64, period: i64) -> Option<Excess> {
        let (from, to, width) = (self.from + shift, self.to + shift, period - self.length());
        let points = series.between(from, to);
        let sides = [series.between(from - width, from), series.between(to, to + width)];
        let there = Sum::of(points);
        let known = sides.into_iter().filter(|side| !side.is_empty() && !points.is_empty());
        let excesses = known.map(|side| there.level() - Sum::of(side).level());
        let level = excesses.min_by(|a, b| (a / self.height).total_cmp(&(b / self.height)))?;
        (level * self.height > 0.0).then_some(Excess { level, count: level * there.expected, points: points.len() })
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
