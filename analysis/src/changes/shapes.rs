//! Joins a series' cuts into ramps. A drift or a rolling deploy is cut into stairs, and is still one change.

use std::ops::Range;

use super::HOUR;
use super::series::{RunningSums, Series};

/// Stairs this close are one change, whatever their shape.
const ONE_ROLLOUT: i64 = 6 * HOUR;
/// What noise gains for a cut that is free to choose its place, in χ².
const GAIN_OF_A_CUT: f64 = 12.0;
/// What a ramp must gain over a sharp step, and a plateau over a ramp that goes on to the end of the data.
const GAIN_OF_A_BEND: f64 = 7.0;
/// This many stairs in one direction are a drift even if it is not straight, unless one of them is most of it.
const MANY_STAIRS: usize = 4;
/// Ramps are tried between about this many places, and then between the points around the best two.
const PLACES: usize = 48;

/// A move from one level to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ramp {
    /// The last point at the old level.
    pub from: usize,
    /// The first point at the new level.
    pub to: usize,
}

impl Ramp {
    /// How many of its points count towards the level at either end. A drift may have no plateau at all.
    pub(super) fn margin(self) -> usize {
        (self.to - self.from) / 4
    }

    /// How far it has come at `time`, from 0 to 1.
    pub(super) fn progress(self, series: &Series, time: i64) -> f64 {
        let (from, to) = (series.points[self.from].time, series.points[self.to].time);
        ((time - from) as f64 / (to - from) as f64).clamp(0.0, 1.0)
    }
}

/// The ramps that `cuts` stand for, in order. None overlaps another.
pub(super) fn ramps(series: &Series, relative_variance: f64, cuts: &[usize]) -> Vec<Ramp> {
    let edges = [&[0][..], cuts, &[series.points.len()]].concat();
    let sums = RunningSums::of(&series.points);
    let levels: Vec<f64> = edges.windows(2).map(|pair| sums.over(pair[0]..pair[1]).level()).collect();
    let moments = Moments::new(series, relative_variance, &edges, &levels);
    let mut joiner = Joiner { series, edges: &edges, levels: &levels, moments, ramps: Vec::new() };
    let numbers: Vec<usize> = (1..=cuts.len()).collect();
    let rises = |edge: usize| levels[edge] > levels[edge - 1];
    for run in numbers.chunk_by(|&a, &b| rises(a) == rises(b)) {
        joiner.join(run[0], run[run.len() - 1]);
    }
    joiner.ramps
}

struct Joiner<'a> {
    series: &'a Series,
    edges: &'a [usize],
    levels: &'a [f64],
    moments: Moments,
    ramps: Vec<Ramp>,
}

impl Joiner<'_> {
    /// Adds one ramp for the edges from `first` to `last`, or else splits them at their longest plateau.
    fn join(&mut self, first: usize, last: usize) {
        let (edges, points) = (self.edges, &self.series.points);
        let start = edges[first - 1].max(self.ramps.last().map_or(0, |ramp| ramp.to)).min(edges[first] - 1);
        let span = start..edges[last + 1];
        let bounds = [&[start][..], &edges[first..=last + 1]].concat();
        let stairs: f64 = bounds.windows(2).map(|pair| self.moments.flat_fit(pair[0]..pair[1])).sum();
        let sharp = Ramp { from: edges[first] - 1, to: edges[last] };
        let (ramp, fit) = self.moments.best_ramp(span, sharp);
        let plateau = |edge: &usize| points[edges[edge + 1]].time - points[edges[*edge]].time;
        let Some(longest) = (first..last).max_by_key(plateau) else {
            return self.ramps.push(if fit > stairs + GAIN_OF_A_BEND { ramp } else { sharp });
        };
        let jump = |edge: usize| (self.levels[edge] - self.levels[edge - 1]).abs();
        let is_spread =
            (first..=last).all(|edge| jump(edge) < (self.levels[last] - self.levels[first - 1]).abs() / 2.0);
        if fit > stairs - GAIN_OF_A_CUT * (last - first) as f64 || (last - first + 1 >= MANY_STAIRS && is_spread) {
            self.ramps.push(ramp);
        } else if plateau(&longest) <= ONE_ROLLOUT.min(self.series.length() / 16) {
            self.ramps.push(sharp);
        } else {
            self.join(first, longest);
            self.join(longest + 1, last);
        }
    }
}

/// Running sums for least squares of a level `y` on a time `x`, weighted by `w`: w, wx, wx², wy and wxy.
struct Moments {
    times: Vec<f64>,
    sums: Vec<[f64; 5]>,
}

impl Moments {
    fn new(series: &Series, relative_variance: f64, edges: &[usize], levels: &[f64]) -> Self {
        let least = levels.iter().copied().fold(0.0, f64::max) / 20.0;
        let (mut times, mut sums) = (Vec::new(), vec![[0.0; 5]]);
        for (pair, level) in edges.windows(2).zip(levels) {
            let level = level.max(least);
            for point in &series.points[pair[0]..pair[1]] {
                let w = 1.0 / (series.grain * level / point.expected + relative_variance * level * level);
                let x = ((point.time - series.points[0].time) / series.step) as f64;
                let (y, last) = (point.count / point.expected, sums[times.len()]);
                let terms = [w, w * x, w * x * x, w * y, w * x * y];
                sums.push(std::array::from_fn(|at| last[at] + terms[at]));
                times.push(x);
            }
        }
        Self { times, sums }
    }

    fn over(&self, range: Range<usize>) -> [f64; 5] {
        std::array::from_fn(|at| self.sums[range.end][at] - self.sums[range.start][at])
    }

    /// The sum of squares that one level explains.
    fn flat_fit(&self, range: Range<usize>) -> f64 {
        let [w, _, _, wy, _] = self.over(range);
        if w > 0.0 { wy * wy / w } else { 0.0 }
    }

    /// The same for two levels with a ramp between them. `s` is the ramp's progress.
    fn ramp_fit(&self, span: &Range<usize>, ramp: Ramp) -> f64 {
        let (origin, length) = (self.times[ramp.from], self.times[ramp.to] - self.times[ramp.from]);
        let [w, wx, wxx, wy, wxy] = self.over(ramp.from + 1..ramp.to);
        let [w_after, _, _, wy_after, _] = self.over(ramp.to..span.end);
        let ws = (wx - origin * w) / length + w_after;
        let wss = (wxx - 2.0 * origin * wx + origin * origin * w) / (length * length) + w_after;
        let wsy = (wxy - origin * wy) / length + wy_after;
        let [w_all, _, _, wy_all, _] = self.over(span.clone());
        let spread = wss - ws * ws / w_all;
        self.flat_fit(span.clone()) + if spread > 0.0 { (wsy - ws * wy_all / w_all).powi(2) / spread } else { 0.0 }
    }

    fn best_ramp(&self, span: Range<usize>, sharp: Ramp) -> (Ramp, f64) {
        let mut best = (sharp, self.ramp_fit(&span, sharp));
        let try_all = |best: &mut (Ramp, f64), froms: Range<usize>, tos: Range<usize>, stride: usize| {
            for from in froms.step_by(stride) {
                for to in (tos.start.max(from + 1)..tos.end).step_by(stride) {
                    let fit = self.ramp_fit(&span, Ramp { from, to });
                    if fit > best.1 {
                        *best = (Ramp { from, to }, fit);
                    }
                }
            }
        };
        let stride = span.len().div_ceil(PLACES);
        try_all(&mut best, span.clone(), span.clone(), stride);
        let around = |at: usize| at.saturating_sub(2 * stride).max(span.start)..(at + 2 * stride + 1).min(span.end);
        for ramp in [best.0, sharp] {
            try_all(&mut best, around(ramp.from), around(ramp.to), 1);
        }
        let unending = Ramp { to: span.end - 1, ..best.0 };
        if span.end == self.times.len() && self.ramp_fit(&span, unending) > best.1 - GAIN_OF_A_BEND {
            best.0 = unending;
        }
        best
    }
}
