//! One part's cost over time, its daily cycle and its noise.
//!
//! A *level* is a count divided by what the load and the time of day lead one to expect, so a series that never changes
//! stays near 1. A count with mean μ has the variance `grain × μ + relative_variance × μ²`: sampling error, and real
//! differences between one bucket and the next.

use std::ops::Range;

use super::DAY;

/// With fewer days, one odd day cannot be told from the usual.
pub(super) const DAYS_FOR_CYCLE: i64 = 3;
/// The least that a time of day is expected to cost, against the average. Nothing may be impossible.
const QUIETEST: f64 = 1e-4;
/// Dropping the largest differences loses about this much of the variance of normal noise.
const TRIMMING_LOSS: f64 = 1.12;
/// The relative variance around which differences are weighed: 10% from bucket to bucket.
const USUAL_VARIANCE: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub bucket: usize,
    pub time: i64,
    pub count: f64,
    /// Above 0.
    pub expected: f64,
}

/// Counts and what was expected of them, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub count: f64,
    pub expected: f64,
}

impl Sum {
    pub(super) fn of<'a>(points: impl IntoIterator<Item = &'a Point>) -> Self {
        points.into_iter().fold(Self::default(), |sum, it| sum.plus(Self { count: it.count, expected: it.expected }))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, expected: self.expected + other.expected }
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self { count: (self.count - other.count).max(0.0), expected: (self.expected - other.expected).max(0.0) }
    }

    pub(super) fn level(self) -> f64 {
        if self.expected > 0.0 { self.count / self.expected } else { 0.0 }
    }

    /// Twice the Poisson log likelihood at its own level, but for terms that every cut of a series shares.
    pub(super) fn fit(self) -> f64 {
        if self.count > 0.0 && self.expected > 0.0 { 2.0 * self.count * self.level().ln() } else { 0.0 }
    }

    /// How much better two levels fit than one. For counts that are only sampled, this is χ² with one degree of freedom.
    pub(super) fn gain(self, other: Self) -> f64 {
        (self.fit() + other.fit() - self.plus(other).fit()).max(0.0)
    }
}

/// Gives the sum over any range at once.
pub(super) struct RunningSums(Vec<Sum>);

impl RunningSums {
    pub(super) fn new(terms: impl Iterator<Item = Sum>) -> Self {
        let sums = terms.scan(Sum::default(), |sum, term| {
            *sum = sum.plus(term);
            Some(*sum)
        });
        Self([Sum::default()].into_iter().chain(sums).collect())
    }

    pub(super) fn of(points: &[Point]) -> Self {
        Self::new(points.iter().map(|point| Sum::of([point])))
    }

    pub(super) fn over(&self, range: Range<usize>) -> Sum {
        self.0[range.end].minus(self.0[range.start])
    }
}

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub points: Vec<Point>,
    pub grain: f64,
    pub step: i64,
}

impl Series {
    pub(super) fn new(points: Vec<Point>, grain: f64, step: i64) -> Self {
        Self { points, grain, step }
    }

    pub(super) fn length(&self) -> i64 {
        self.points.first().zip(self.points.last()).map_or(0, |(first, last)| last.time - first.time + self.step)
    }

    pub(super) fn has_cycle(&self) -> bool {
        self.length() >= DAYS_FOR_CYCLE * DAY && self.step < DAY
    }

    /// The level within `reach` points of each point.
    pub(super) fn levels_around(&self, reach: usize) -> Vec<f64> {
        let (sums, count) = (RunningSums::of(&self.points), self.points.len());
        let start = |at: usize| at.saturating_sub(reach).min(count.saturating_sub(2 * reach + 1));
        (0..count).map(|at| sums.over(start(at)..count.min(start(at) + 2 * reach + 1)).level()).collect()
    }

    /// A first guess at the level of each point, which no daily cycle moves.
    pub(super) fn daily_levels(&self) -> Vec<f64> {
        let per_day = self.points.len() as i64 * DAY / self.length().max(1);
        self.levels_around((per_day as usize / 2).max(1))
    }

    /// The same series, expecting of each time of day what it usually costs. `levels` are the points' levels apart from
    /// that cycle. Each time's highest and lowest day are left out, so that one incident makes no cycle.
    pub(super) fn with_cycle(&self, levels: &[f64]) -> Self {
        if !self.has_cycle() {
            return self.clone();
        }
        let slot = |point: &Point| (point.time.rem_euclid(DAY) / self.step) as usize;
        let mut days: Vec<Vec<Sum>> = vec![Vec::new(); (DAY / self.step) as usize + 1];
        for (point, level) in self.points.iter().zip(levels).filter(|(_, level)| **level > 0.0) {
            days[slot(point)].push(Sum { count: point.count, expected: point.expected * level });
        }
        let usual: Vec<Sum> = days.iter().map(|days| without_extremes(days)).collect();
        let mean = usual.iter().fold(Sum::default(), |all, sum| all.plus(*sum)).level();
        // Each time's estimate is pulled towards no cycle, the harder the more that sampling alone explains.
        let noise = |sum: &Sum| self.grain / (sum.expected * mean);
        let known = || usual.iter().filter(|sum| sum.expected > 0.0);
        let excess: f64 =
            known().map(|sum| ((sum.level() / mean - 1.0).powi(2) - 1.5 * noise(sum)) * sum.expected).sum();
        let spread = excess / known().map(|sum| sum.expected).sum::<f64>();
        if spread.is_nan() || spread <= 0.0 {
            return self.clone();
        }
        let factor = |sum: &Sum| (1.0 + (sum.level() / mean - 1.0) * spread / (spread + noise(sum))).max(QUIETEST);
        let factors: Vec<f64> = usual.iter().map(factor).collect();
        let points = self.points.iter().map(|it| Point { expected: it.expected * factors[slot(it)], ..*it });
        Self { points: points.collect(), ..*self }
    }

    /// Levels to weigh the points by. They follow a change, but are never so low that a stray sample weighs much.
    fn noise_levels(&self) -> Vec<f64> {
        let least = Sum::of(&self.points).level() / 4.0;
        self.levels_around(2).into_iter().map(|level| level.max(least)).collect()
    }

    /// From the differences between neighbours, which a change of level touches only once.
    pub(super) fn relative_variance(&self) -> f64 {
        let mut pairs: Vec<(f64, f64)> = Vec::with_capacity(self.points.len());
        for (pair, level) in self.points.windows(2).zip(self.noise_levels()) {
            let difference = (pair[1].count / pair[1].expected - pair[0].count / pair[0].expected) / level;
            let sampling = self.grain * (1.0 / pair[0].expected + 1.0 / pair[1].expected) / level / 2.0;
            pairs.push((difference * difference / 2.0, sampling));
        }
        let kept = pairs.len().saturating_sub(2 + pairs.len() / 100);
        if kept == 0 {
            return 0.0;
        }
        let surprise = |(seen, sampling): &(f64, f64)| seen / (sampling + USUAL_VARIANCE);
        pairs.select_nth_unstable_by(kept, |a, b| surprise(a).total_cmp(&surprise(b)));
        let (mut excess, mut weights) = (0.0, 0.0);
        for (seen, sampling) in &pairs[..kept] {
            let weight = (sampling + USUAL_VARIANCE).powi(-2);
            excess += weight * (TRIMMING_LOSS * seen - sampling);
            weights += weight;
        }
        (excess / weights).max(0.0)
    }

    /// The points, scaled so that each has only the noise of a sampled count.
    pub(super) fn weighted_sums(&self, relative_variance: f64) -> RunningSums {
        RunningSums::new(self.points.iter().zip(self.noise_levels()).map(|(point, level)| {
            let dispersion = self.grain + relative_variance * point.expected * level;
            Sum { count: point.count / dispersion, expected: point.expected / dispersion }
        }))
    }

    /// The points from `from` up to `to`.
    pub(super) fn between(&self, from: i64, to: i64) -> &[Point] {
        let [start, end] = [from, to.max(from)].map(|time| self.points.partition_point(|point| point.time < time));
        &self.points[start..end]
    }
}

fn without_extremes(days: &[Sum]) -> Sum {
    let all = days.iter().fold(Sum::default(), |all, day| all.plus(*day));
    if (days.len() as i64) < DAYS_FOR_CYCLE {
        return all;
    }
    let by_level = |a: &&Sum, b: &&Sum| a.level().total_cmp(&b.level());
    let extremes = [days.iter().min_by(by_level), days.iter().max_by(by_level)];
    extremes.into_iter().flatten().fold(all, |rest, day| rest.minus(*day))
}
