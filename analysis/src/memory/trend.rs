//! Says what shape a series of floors has. No slope alone can: harmless warm-up can be steeper than a leak.
//!
//! Slopes are Theil-Sen estimates, so a few odd floors do not move them. A series keeps rising when its late part
//! rises by more than its own scatter, and reaches above everything in its early part.

use serde::{Deserialize, Serialize};

use tepui_schemas::units::{byte_rate, bytes, span};

use super::MIB;
use crate::median::{median, robust_deviation};

/// A longer series is cut into this many spans, and the lowest floor of each is kept. A fit takes the square of this.
const SPANS: f64 = 96.0;
/// Standard errors that a slope must stand clear of zero. Several parts of each series are tried, so two are too few.
pub(super) const CLEAR: f64 = 3.0;
/// The least rise that counts, as a share of the floor. Live data varies by about this much with the requests in flight,
/// and a few floors cannot average that out.
const MATERIAL: f64 = 0.02;
const MATERIAL_WITH_FEW: f64 = 0.05;
/// With fewer floors than this, the median distance from the line is no estimate of their scatter.
pub(super) const FEW: usize = 8;
/// A rise must also exceed what rounding to the printed precision can make, and what loading some classes takes.
const LEAST_RISE_STEPS: f64 = 1.5;
const LEAST_RISE_BYTES: f64 = MIB / 2.0;
/// Only pairs of floors further apart than the series' length divided by this give a slope. Close pairs of rounded floors
/// mostly have a slope of exactly 0, which would drag the median there.
const PAIR_SPACING: f64 = 5.0;
/// Slopes within this share of each other give the same advice, so they agree however small their errors.
const SAME_SLOPE: f64 = 0.1;
/// The last quarter is judged on its own only with this many floors. Fewer line up by chance too often.
const FEWEST_IN_QUARTER: usize = 6;
/// A climb has stopped when its last quarter is surely below this share of the slope of its last half.
const STOPPED_SLOPE: f64 = 0.4;
/// One step is weaker evidence of that, so it must be flatter, and longer than the series' length divided by the second.
const STOPPED_STEP_SLOPE: f64 = 0.15;
const STOPPED_STEP_SPACING: f64 = 6.0;
/// A climb goes on while its late half keeps this share of the earlier slope. It is slowing if that half is surely below
/// it, and the last quarter is surely slower again. A cache that fills does both; a leak after a warm-up only the first.
const SUSTAINED_SLOPE: f64 = 0.5;
const STILL_SLOWING_SLOPE: f64 = 0.8;
/// Floors are not called flat if a rise of this share of them, and of this many printed steps, could hide in their scatter.
pub(super) const HIDDEN_RISE: f64 = 0.5;
const HIDDEN_RISE_STEPS: f64 = 4.0;
/// A warm-up adds at least this share of the level that it reaches, over at least this share of the run. Anything less is
/// the start-up that every process has.
const WARMUP_RISE: f64 = 0.15;
const WARMUP_LENGTH: f64 = 0.05;
const WARMUP_RISE_STEPS: f64 = 3.0;

/// The heap in use after a collection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Floor {
    /// Since the first evidence of its run.
    pub seconds: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrendLine {
    /// Bytes a second.
    pub slope: f64,
    /// The standard error of the slope.
    pub error: f64,
    /// The stretch that it was fitted to.
    pub from: f64,
    pub to: f64,
    /// Its height at `to`.
    pub end_bytes: f64,
    /// The lowest floor that it was fitted to.
    lowest: f64,
    floors: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TrendShape {
    Rising,
    /// Still rising, but ever more slowly.
    Slowing,
    Levelled,
    Flat,
    /// The floors scatter so widely that a large rise could hide among them.
    Scattered,
}

/// The lowest floor in each span. Back-to-back collections then count once, and fits stay cheap.
pub(super) fn lowest_by_span(floors: &[Floor]) -> Vec<Floor> {
    lowest_in_spans(floors, SPANS)
}

pub(super) fn lowest_in_spans(floors: &[Floor], spans: f64) -> Vec<Floor> {
    let (Some(first), Some(last)) = (floors.first(), floors.last()) else { return Vec::new() };
    let width = (last.seconds - first.seconds) / spans;
    let mut kept: Vec<Floor> = Vec::new();
    let mut span_start = f64::NEG_INFINITY;
    for &floor in floors {
        match kept.last_mut() {
            Some(lowest) if floor.seconds - span_start <= width => {
                *lowest = if floor.bytes <= lowest.bytes { floor } else { *lowest };
            }
            _ => {
                span_start = floor.seconds;
                kept.push(floor);
            }
        }
    }
    kept
}

impl TrendLine {
    /// `step` is the precision to which the floors were printed.
    fn fit(floors: &[Floor], step: f64) -> Option<Self> {
        let (first, last) = (floors.first()?, floors.last()?);
        let pairs = floors.iter().enumerate().flat_map(|(index, a)| floors[index + 1..].iter().map(move |b| (a, b)));
        let apart = pairs.filter(|(a, b)| b.seconds - a.seconds > (last.seconds - first.seconds) / PAIR_SPACING);
        let slope = median(apart.map(|(a, b)| (b.bytes - a.bytes) / (b.seconds - a.seconds)))?;
        let at_end = |floor: &Floor| floor.bytes + slope * (last.seconds - floor.seconds);
        let end_bytes = median(floors.iter().map(at_end))?;
        let misses = || floors.iter().map(|floor| (at_end(floor) - end_bytes).abs());
        let count = floors.len() as f64;
        // The line passes through two of a few floors, so their median miss says nothing.
        let scatter = match floors.len() {
            ..FEW => (misses().map(|miss| miss * miss).sum::<f64>() / (count - 2.0).max(1.0)).sqrt(),
            _ => robust_deviation(misses())?,
        };
        let middle = floors.iter().map(|floor| floor.seconds).sum::<f64>() / count;
        let spread = floors.iter().map(|floor| (floor.seconds - middle).powi(2)).sum::<f64>().sqrt();
        // Widened as Student's t is, since a few floors can line up by chance.
        let scatter = scatter * (1.0 + 2.0 / (count - 2.0).max(1.0));
        // Rounding to a step has a standard deviation of the step over √12, which no fit can get below.
        let error = scatter.max(step / 12_f64.sqrt()) / spread;
        let lowest = floors.iter().map(|floor| floor.bytes).reduce(f64::min)?;
        Some(Self { slope, error, from: first.seconds, to: last.seconds, end_bytes, lowest, floors: floors.len() })
    }

    pub(super) fn of(floors: &[Floor]) -> Option<Self> {
        Self::fit(floors, precision(floors))
    }

    /// The line of a whole climb, whatever its shape. That of a crooked one joins its ends, and gives its mean rate.
    pub(super) fn through(floors: &[Floor]) -> Option<Self> {
        let (fit, first, last) = (Self::of(floors)?, floors.first()?, floors.last()?);
        let slope = (last.bytes - first.bytes) / (last.seconds - first.seconds);
        let error = fit.error.max((fit.slope - slope).abs() / 2.0);
        Some(if is_straight(floors) { fit } else { Self { slope, error, end_bytes: last.bytes, ..fit } })
    }

    /// `from 20.0 MiB to 80.0 MiB in 60 s, at 1.0 MiB/s`. All four are the line's own, so that they agree.
    pub(super) fn in_words(&self) -> String {
        let from = self.from.max(self.to - (self.end_bytes - self.lowest) / self.slope);
        let (start, end, over) = (bytes(self.at(from)), bytes(self.end_bytes), span(self.to - from));
        format!("from {start} to {end} in {over}, at {}", leak_rate(self.slope))
    }

    pub(super) fn end(&self) -> Floor {
        Floor { seconds: self.to, bytes: self.end_bytes }
    }

    pub(crate) fn at(&self, seconds: f64) -> f64 {
        self.end_bytes + self.slope * (seconds - self.to)
    }

    /// Two standard errors either side of the slope.
    pub(crate) fn bounds(&self) -> (f64, f64) {
        (self.slope - 2.0 * self.error, self.slope + 2.0 * self.error)
    }

    fn rise(&self) -> f64 {
        self.slope * (self.to - self.from)
    }

    fn rises(&self, step: f64) -> bool {
        let share = if self.floors < FEW { MATERIAL_WITH_FEW } else { MATERIAL };
        self.slope > CLEAR * self.error
            && self.rise() > (share * self.end_bytes).max(LEAST_RISE_STEPS * step).max(LEAST_RISE_BYTES)
    }

    /// Whether this slope is surely below `share` of the other's.
    fn is_below(&self, share: f64, other: &Self) -> bool {
        self.bounds().1 < share * other.slope
    }

    fn agrees_with(&self, other: &Self) -> bool {
        (self.slope - other.slope).abs() <= (CLEAR * self.error).max(SAME_SLOPE * self.slope.abs())
    }
}

/// A slow leak reads better by the hour.
pub(crate) fn leak_rate(bytes_per_second: f64) -> String {
    if bytes_per_second < 1024.0 {
        format!("{} an hour", bytes(3600.0 * bytes_per_second))
    } else {
        byte_rate(bytes_per_second)
    }
}

/// Logs print sizes in MiB or in KiB.
fn precision(floors: &[Floor]) -> f64 {
    if floors.iter().all(|floor| floor.bytes % MIB == 0.0) { MIB } else { 1024.0 }
}

/// The height of a series at any time, between its floors.
pub(super) fn height_at(floors: &[Floor], seconds: f64) -> Option<f64> {
    let next = floors.partition_point(|floor| floor.seconds < seconds).min(floors.len().checked_sub(1)?);
    let (a, b) = (floors[next.saturating_sub(1)], floors[next]);
    let along = if b.seconds > a.seconds { ((seconds - a.seconds) / (b.seconds - a.seconds)).min(1.0) } else { 1.0 };
    Some(a.bytes + along * (b.bytes - a.bytes))
}

/// Whether each of so many equal `parts` of the series' time has its share of the rise, give or take `slack` of that.
pub(super) fn is_even(floors: &[Floor], parts: u8, slack: f64) -> bool {
    let [first, .., last] = floors else { return false };
    let (seconds, rise) =
        ((last.seconds - first.seconds) / f64::from(parts), (last.bytes - first.bytes) / f64::from(parts));
    let at = |part: u8| height_at(floors, first.seconds + f64::from(part) * seconds).unwrap_or_default();
    (0..parts).all(|part| (at(part + 1) - at(part) - rise).abs() <= slack * rise)
}

pub(super) fn is_straight(floors: &[Floor]) -> bool {
    is_even(floors, 3, 0.45)
}

/// The floors in the last `share` of the series' time, and at least `least` of them.
fn last_part(floors: &[Floor], share: f64, least: usize) -> &[Floor] {
    let (Some(first), Some(last)) = (floors.first(), floors.last()) else { return floors };
    let start = floors.partition_point(|floor| floor.seconds < last.seconds - share * (last.seconds - first.seconds));
    &floors[start.min(floors.len().saturating_sub(least))..]
}

/// The shape of `floors`, which have been through [`lowest_by_span`], and the line that gives their present rate.
pub(super) fn shape(floors: &[Floor]) -> Option<(TrendShape, TrendLine)> {
    let step = precision(floors);
    let (half, quarter) = (last_part(floors, 0.5, 3), last_part(floors, 0.25, 3));
    let (whole, late, latest) =
        (TrendLine::fit(floors, step)?, TrendLine::fit(half, step)?, TrendLine::fit(quarter, step)?);
    let last_step = TrendLine::fit(last_part(floors, 0.0, 2), step);

    // With a handful of floors, the late part still holds the end of a warm-up, and only the last step shows it.
    let stopped = latest.is_below(STOPPED_SLOPE, &late)
        || (quarter.len() == 3
            && last_step.is_some_and(|last| {
                last.to - last.from > (whole.to - whole.from) / STOPPED_STEP_SPACING
                    && last.slope.abs() < STOPPED_STEP_SLOPE * late.slope
            }));
    let goes_on = late.rises(step)
        || (latest.rises(step) && quarter.len() >= FEWEST_IN_QUARTER)
        || (whole.rises(step) && late.slope > SUSTAINED_SLOPE * whole.slope);
    if goes_on && !stopped && exceeds_early_floors(floors) {
        let early = TrendLine::fit(&floors[..=floors.len() - half.len()], step);
        let slowing = early.is_some_and(|early| late.is_below(SUSTAINED_SLOPE, &early))
            && latest.is_below(STILL_SLOWING_SLOPE, &late);
        // The longest stretch that the shorter ones agree with.
        let recent = if quarter.len() >= FEWEST_IN_QUARTER && !latest.agrees_with(&late) && latest.rises(step) {
            latest
        } else {
            late
        };
        let line = if recent.agrees_with(&whole) { whole } else { recent };
        return Some((if slowing { TrendShape::Slowing } else { TrendShape::Rising }, line));
    }
    let plateau = match last_step {
        Some(last) if stopped && !latest.is_below(STOPPED_SLOPE, &late) => last,
        _ if stopped && late.rises(step) => latest,
        _ => late,
    };
    if warmed_up(floors, &plateau, step) {
        return Some((TrendShape::Levelled, plateau));
    }
    let could_hide = whole.bounds().1 * whole.to;
    let is_scattered =
        could_hide > (HIDDEN_RISE * whole.end_bytes).max(HIDDEN_RISE_STEPS * step) && whole.slope < CLEAR * whole.error;
    // Nothing has leaked if the last floor is the lowest.
    let is_scattered = is_scattered && floors.last().is_some_and(|last| last.bytes > whole.lowest);
    Some((if is_scattered { TrendShape::Scattered } else { TrendShape::Flat }, whole))
}

/// Whether the last tenth of the floors is above nine in ten of the early ones. A floor that follows the day's traffic
/// rises every morning, but not above yesterday's.
fn exceeds_early_floors(floors: &[Floor]) -> bool {
    let early = &floors[..(floors.len() - last_part(floors, 0.5, 2).len()).max(1)];
    let mut heights: Vec<f64> = early.iter().map(|floor| floor.bytes).collect();
    heights.sort_by(f64::total_cmp);
    let now = median(last_part(floors, 0.1, 1).iter().map(|floor| floor.bytes));
    now.is_some_and(|now| now > heights[heights.len() * 9 / 10] * (1.0 + MATERIAL))
}

/// Whether the floors started well below their plateau, took a while to reach it, and never fell back.
fn warmed_up(floors: &[Floor], plateau: &TrendLine, step: f64) -> bool {
    let level = plateau.at((plateau.from + plateau.to) / 2.0);
    let rise = level - floors[0].bytes;
    // A floor is low until it has made three quarters of the climb. One in ten may dip there again by chance.
    let is_low = |floor: &&Floor| floor.bytes < level - rise / 4.0;
    let climb = floors.iter().take_while(is_low).count();
    let falls_back = floors[climb..].iter().filter(is_low).count() * 10 > floors.len();
    // The climb ended somewhere before the first high floor. One low floor alone may be just the start-up.
    let climbed_until = match (&floors[..climb], floors.get(climb)) {
        ([_, .., last], Some(high)) => (last.seconds + high.seconds) / 2.0,
        (low, _) => low.last().map_or(0.0, |last| last.seconds),
    };
    let is_flat = plateau.rise().abs() < rise / 2.0;
    rise > (WARMUP_RISE * level).max(WARMUP_RISE_STEPS * step).max(MIB)
        && climbed_until >= WARMUP_LENGTH * plateau.to
        && is_flat
        && !falls_back
}

/// For each floor, the least that the heap has held since: the most that can have leaked by then.
pub(crate) fn kept(floors: &[Floor]) -> Vec<Floor> {
    let mut all = floors.to_vec();
    for at in (1..all.len()).rev() {
        all[at - 1].bytes = all[at - 1].bytes.min(all[at].bytes);
    }
    all
}

/// The most that a floor is above a later one, and so at least was garbage.
pub(super) fn deepest_fall(floors: &[Floor]) -> f64 {
    floors.iter().zip(kept(floors)).map(|(floor, kept)| floor.bytes - kept.bytes).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// `count` floors over 1,000 seconds, in MiB, each up to `noise` too high.
    fn series(count: usize, noise: f64, seed: u64, mib: impl Fn(f64) -> f64) -> Vec<Floor> {
        let mut random = StdRng::seed_from_u64(seed);
        let floor = |index: usize| {
            let seconds = 1000.0 * (index + 1) as f64 / count as f64;
            Floor { seconds, bytes: (mib(seconds) + noise * random.random::<f64>()).round() * MIB }
        };
        lowest_by_span(&(0..count).map(floor).collect::<Vec<_>>())
    }

    fn shapes(count: usize, noise: f64, mib: impl Fn(f64) -> f64) -> Vec<TrendShape> {
        (0..40).map(|seed| shape(&series(count, noise, seed, &mib)).unwrap().0).collect()
    }

    #[test]
    fn a_leak_is_found_with_its_rate_from_three_floors_or_thousands() {
        for count in [3, 4, 10, 50, 5000] {
            for seed in 0..20 {
                let (found, line) = shape(&series(count, 4.0, seed, |t| 100.0 + 0.2 * t)).unwrap();
                assert_eq!(found, TrendShape::Rising, "{count} floors, seed {seed}");
                assert!((line.slope / MIB / 0.2 - 1.0).abs() < 0.1, "{count} floors, seed {seed}: {line:?}");
            }
        }
    }

    #[test]
    fn a_steep_warm_up_is_not_a_leak() {
        for (count, until) in [(4, 500.0), (6, 500.0), (40, 200.0), (40, 700.0), (500, 400.0)] {
            let found = shapes(count, 3.0, |t| 20.0 + t.min(until));
            assert!(
                found.iter().all(|&found| found == TrendShape::Levelled),
                "{count} floors until {until}: {found:?}"
            );
        }
    }

    #[test]
    fn a_slow_leak_after_a_warm_up_has_its_own_rate() {
        let (found, line) = shape(&series(60, 2.0, 1, |t| t.min(200.0) + 0.1 * t)).unwrap();
        assert_eq!(found, TrendShape::Rising);
        assert!((line.slope / MIB / 0.1 - 1.0).abs() < 0.1);
    }

    #[test]
    fn a_leak_that_starts_late_is_found() {
        assert_eq!(shape(&series(60, 2.0, 1, |t| 100.0 + (t - 780.0).max(0.0))).unwrap().0, TrendShape::Rising);
    }

    #[test]
    fn a_cache_that_fills_ever_more_slowly_is_not_called_a_leak() {
        let found = shapes(60, 1.0, |t| 400.0 * (1.0 - (-t / 300.0).exp()));
        assert!(!found.contains(&TrendShape::Rising), "{found:?}");
    }

    #[test]
    fn noise_and_daily_traffic_are_not_leaks() {
        for count in [8, 20, 300] {
            assert!(!shapes(count, 10.0, |_| 100.0).contains(&TrendShape::Rising), "{count} floors");
        }
        for phase in 0..12 {
            let found = shapes(80, 2.0, |t| 200.0 + 50.0 * (t / 80.0 + f64::from(phase) / 2.0).sin());
            assert!(!found.contains(&TrendShape::Rising), "phase {phase}");
        }
    }

    #[test]
    fn floors_at_one_instant_have_no_shape() {
        assert_eq!(shape(&lowest_by_span(&[Floor { seconds: 1.0, bytes: MIB }; 3])), None);
    }
}
