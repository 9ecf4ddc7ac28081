//! Every stack's cost just before one event and during it, at equal traffic.

use std::collections::BTreeMap;

use super::events::Event;
use super::requests::{Loads, NO_KIND};
use super::series::Point;
use super::table::{Part, Scope, Table, holds};
use super::{ChangeKind, DAY};
use crate::median::{median, robust_deviation};

/// Each side holds at most this many buckets, so that other changes seldom fall in it.
const MOST_BUCKETS: usize = 72;
/// By how much the cost of anything may differ between two times, with no change.
const USUAL_DIFFERENCE: f64 = 0.03;
/// How many parts of like size show how much things differ between the two times, and the fewest that do.
const MOST_PEERS: usize = 31;
const FEWEST_PEERS: usize = 7;
/// The median of |z| for normal noise is 0.67. That of so few peers is often higher by chance.
const MEDIAN_SCORE: f64 = 0.85;
/// The most relative variance that the mix of requests lends to stacks of no kind. More would hide a function that doubled.
const MOST_MIX: f64 = 0.06 * 0.06;

/// The cost of some stacks during the event, and what it would have been without a change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Difference {
    pub expected: f64,
    pub seen: f64,
    /// Of `seen - expected`, from sampling.
    variance: f64,
}

impl Difference {
    pub(super) fn add(&mut self, other: Self) {
        self.expected += other.expected;
        self.seen += other.seen;
        self.variance += other.variance;
    }

    pub(super) fn rise(self) -> f64 {
        self.seen - self.expected
    }

    pub(super) fn size(self) -> f64 {
        (self.seen + self.expected) / 2.0
    }

    /// The standard deviation of the rise, where costs differ by this relative variance anyway.
    pub(super) fn deviation(self, relative_variance: f64) -> f64 {
        (self.variance + relative_variance * self.size().powi(2)).sqrt().max(f64::MIN_POSITIVE)
    }

    pub(super) fn score(self, relative_variance: f64) -> f64 {
        self.rise() / self.deviation(relative_variance.max(USUAL_DIFFERENCE.powi(2)))
    }

    /// Whether it is on one side only.
    pub(super) fn came_or_went(self) -> bool {
        self.seen.min(self.expected) < self.size() / 20.0
    }
}

pub(super) struct Contrast<'a> {
    pub table: &'a Table,
    /// The buckets of each side.
    pub sides: [Vec<usize>; 2],
    /// By stack.
    stacks: Vec<Difference>,
    kinds: Vec<usize>,
    /// By kind, its traffic during the event over that before.
    ratios: Vec<f64>,
    /// The relative variance by which the kinds of request changed against each other.
    variance_of_mix: f64,
}

/// The buckets nearest the event. If it has not lasted a day, those before it are of the same hours.
fn sides(event: &Event) -> [Vec<usize>; 2] {
    let mut during: Vec<&Point> = event.during.iter().collect();
    let mut before: Vec<&Point> = event.before.iter().collect();
    if event.kind == ChangeKind::Drift {
        during.reverse();
        before.reverse();
        before.sort_by_key(|point| point.time > event.start);
    } else {
        before.sort_by_key(|point| (point.time - event.start).abs());
    }
    during.truncate(MOST_BUCKETS);
    let is_same_hour = |point: &&Point| during.iter().any(|it| (it.time - point.time) % DAY == 0);
    if before.iter().copied().filter(is_same_hour).count() >= during.len() {
        before.retain(is_same_hour);
    }
    before.truncate(MOST_BUCKETS);
    [before, during].map(|points| points.iter().map(|point| point.bucket).collect())
}

/// The ratio of the second counts to the first that most of the cost agrees on, so that a change does not move it.
fn common_ratio(mut pairs: Vec<[f64; 2]>) -> Option<f64> {
    pairs.retain(|[before, during]| before + during > 0.0);
    let part = |[before, during]: &[f64; 2]| during / (before + during);
    pairs.sort_by(|a, b| part(a).total_cmp(&part(b)));
    let weight = |[before, during]: &[f64; 2]| before.min(*during).sqrt();
    let mut rest = pairs.iter().map(weight).sum::<f64>() / 2.0;
    let middle = part(pairs.iter().find(|pair| {
        rest -= weight(pair);
        rest < 0.0
    })?);
    let agrees = |pair: &&[f64; 2]| {
        let variance = middle * (1.0 - middle) * (1.0 / (pair[0] + pair[1]) + USUAL_DIFFERENCE.powi(2));
        (part(pair) - middle).powi(2) <= 9.0 * variance
    };
    let [before, during] = pairs.iter().filter(agrees).fold([0.0; 2], |sum, pair| [sum[0] + pair[0], sum[1] + pair[1]]);
    Some(during / before)
}

impl<'a> Contrast<'a> {
    /// Traffic is judged without the `suspects`.
    pub(super) fn new(table: &'a Table, loads: &Loads, event: &Event, suspects: &[u32]) -> Self {
        let sides = sides(event);
        let mut side_of = vec![None; table.times.len()];
        for (side, buckets) in sides.iter().enumerate() {
            buckets.iter().for_each(|&bucket| side_of[bucket] = Some(side));
        }
        let mut counts = vec![[0.0; 2]; table.stacks.len()];
        let mut functions: Vec<BTreeMap<_, [f64; 2]>> = vec![BTreeMap::new(); loads.kind_count()];
        for (number, (stack, counts)) in table.stacks.iter().zip(&mut counts).enumerate() {
            for &(bucket, samples) in &stack.cells {
                if let Some(side) = side_of[bucket as usize] {
                    counts[side] += f64::from(samples);
                }
            }
            if !holds(suspects, number as u32) {
                let function = (stack.owner(), stack.library_frames().first().copied());
                let sums = functions[loads.kinds[number]].entry(function).or_default();
                *sums = [sums[0] + counts[0], sums[1] + counts[1]];
            }
        }
        let by_length = sides[1].len() as f64 / sides[0].len() as f64;
        let overall = common_ratio(functions.iter().flat_map(|it| it.values().copied()).collect()).unwrap_or(by_length);
        let mut ratios: Vec<f64> =
            functions.into_iter().map(|it| common_ratio(it.into_values().collect()).unwrap_or(overall)).collect();
        ratios[NO_KIND] = overall;
        let difference = |(number, [before, seen]): (usize, [f64; 2])| {
            let ratio = ratios[loads.kinds[number]];
            let variance = table.stacks[number].grain * (seen + ratio * before) * (1.0 + ratio) / 2.0;
            Difference { expected: before * ratio, seen, variance }
        };
        let variance_of_mix =
            robust_deviation(ratios[1..].iter().map(|it| (it / overall).ln().abs())).unwrap_or(0.0).powi(2);
        let stacks = counts.into_iter().enumerate().map(difference).collect();
        Self { table, sides, stacks, kinds: loads.kinds.clone(), ratios, variance_of_mix }
    }

    /// Whether any of `stacks` belongs to a kind of request.
    pub(super) fn has_kind(&self, stacks: &[u32]) -> bool {
        stacks.iter().any(|&stack| self.kinds[stack as usize] != NO_KIND)
    }

    pub(super) fn of_stack(&self, stack: u32) -> Difference {
        self.stacks[stack as usize]
    }

    pub(super) fn of<'s>(&self, stacks: impl IntoIterator<Item = &'s u32>) -> Difference {
        let mut sum = Difference::default();
        stacks.into_iter().for_each(|&stack| sum.add(self.of_stack(stack)));
        sum
    }

    /// The difference of `stacks`, with traffic judged by the sum of all else but `apart`. What moves within that rest
    /// cannot sway its sum. Where little of a kind is left, the whole service stands in for it.
    pub(super) fn against_the_rest(&self, stacks: &[u32], apart: &[u32]) -> Difference {
        let mut kinds = vec![[Difference::default(); 2]; self.ratios.len()];
        for (number, difference) in (0..).zip(&self.stacks) {
            if holds(stacks, number) || !holds(apart, number) {
                kinds[self.kinds[number as usize]][usize::from(!holds(stacks, number))].add(*difference);
            }
        }
        let mut sum = Difference::default();
        for (kind, [own, rest]) in kinds.into_iter().enumerate() {
            let (scale, variance) = match kind {
                NO_KIND => (1.0, 0.0),
                _ if rest.expected.min(rest.seen) > own.size() / 4.0 => {
                    (rest.seen / rest.expected, rest.variance / rest.size().powi(2))
                }
                _ => (self.ratios[NO_KIND] / self.ratios[kind], self.variance_of_mix),
            };
            sum.add(Difference {
                expected: own.expected * scale,
                seen: own.seen,
                variance: own.variance + variance * own.expected.powi(2),
            });
        }
        sum
    }

    pub(super) fn whole(&self) -> Difference {
        let mut sum = Difference::default();
        self.stacks.iter().for_each(|stack| sum.add(*stack));
        sum
    }

    /// Each part with its difference, leaving out the stacks in `apart`.
    pub(super) fn parts(&self, apart: &[u32]) -> Vec<(&'a Part, Difference)> {
        let mut sums = vec![Difference::default(); self.table.parts.len()];
        for (_, (stack, difference)) in
            (0..).zip(self.table.stacks.iter().zip(&self.stacks)).filter(|(at, _)| !holds(apart, *at))
        {
            stack.parts.iter().for_each(|&part| sums[part as usize].add(*difference));
        }
        self.table.parts.iter().zip(sums).filter(|(_, sum)| sum.size() > 0.0).collect()
    }
}

/// The parts outside a change. They show what new hosts or new processes did to everything at that time, and a part that
/// did no more has not changed.
pub(super) struct Peers<'a> {
    contrast: &'a Contrast<'a>,
    parts: Vec<(&'a Part, Difference)>,
}

impl<'a> Peers<'a> {
    pub(super) fn new(contrast: &'a Contrast<'a>, apart: &[u32]) -> Self {
        let mut parts = contrast.parts(apart);
        parts.retain(|(_, difference)| !difference.came_or_went());
        Self { contrast, parts }
    }

    /// The relative variance by which parts of this scope, and of about the size of `stacks`, changed beyond sampling.
    pub(super) fn variance(&self, scope: Scope, stacks: &[u32]) -> f64 {
        let size = self.contrast.of(stacks).size();
        let of_scope = |scope: Scope| {
            let mut peers: Vec<Difference> =
                self.parts.iter().filter(|it| it.0.scope == scope).map(|it| it.1).collect();
            let distance = |peer: &Difference| (peer.size() / size).ln().abs();
            peers.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
            peers.truncate(MOST_PEERS);
            // What each would need for its score to be the usual one. Half of them need no more than the median.
            let needed = peers.iter().map(|it| ((it.rise() / MEDIAN_SCORE).powi(2) - it.variance) / it.size().powi(2));
            median(needed).filter(|_| peers.len() >= FEWEST_PEERS)
        };
        let of_peers = [scope, Scope::Owned, Scope::Leaf].into_iter().find_map(of_scope).unwrap_or(0.0);
        // Stacks of no known kind may still be some request's, and vary as the known kinds do.
        let of_no_kind = self.contrast.of(stacks.iter().filter(|&&it| self.contrast.kinds[it as usize] == NO_KIND));
        of_peers.max(self.contrast.variance_of_mix.min(MOST_MIX) * (of_no_kind.size() / size).powi(2)).max(0.0)
    }
}
