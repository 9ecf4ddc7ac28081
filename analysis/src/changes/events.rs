//! Reads the steps, drifts and transients of one series, and measures each against that series' own noise.

use std::ops::Range;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::recurrence::{Excursion, LONGEST_RECURRING};
use super::series::{Point, Series, Sum};
use super::shapes::{Ramp, ramps};
use super::{ChangeKind, DAY, HOUR, WEEK, segments};
use crate::median::median;

/// A level must hold for this many buckets. Anything briefer is a spike, such as a restart's.
pub(super) const FEWEST_BUCKETS: usize = 3;
/// A move that takes longer is a drift, unless a release took as long to roll out.
const LONGEST_STEP: i64 = 12 * HOUR;
/// A cost is back once it is within this share of its excursion from where it began.
const BACK: f64 = 0.3;
/// How often spikes and what recurs are set aside and the series cut again.
const ROUNDS: usize = 4;
/// No level is steadier than this from one day to the next, however many samples it has.
const LEAST_WANDER: f64 = 0.01;
/// With this many other events in its series, one must stand out from those too.
const HABIT: usize = 3;
/// A step that has lasted longer is no weekly job.
const LONGEST_JOB: i64 = 6 * HOUR;

#[derive(Clone, Debug)]
pub(super) struct Event {
    pub kind: ChangeKind,
    /// The start of the first bucket that shows it, and of the first that shows all of it.
    pub start: i64,
    pub settled: i64,
    /// When a transient was gone, or a drift stopped.
    pub end: Option<i64>,
    /// How far noise may have moved those times.
    pub slack: i64,
    /// The points at the old level and at the new.
    pub before: Vec<Point>,
    pub during: Vec<Point>,
    pub old_level: f64,
    /// What it adds to the level.
    pub rise: f64,
    /// How much of the counts it explains. Of two parts that show one change, the one that fits it better gains more.
    pub gain: f64,
    /// The cycle that the history is too short to rule out.
    pub unchecked: Option<i64>,
    /// The variance of `rise` from noise that averages out, and the square of the score against that alone.
    noise: f64,
    squared_score: f64,
    /// The relative variance of a level from noise that does not: other hosts, other processes, other days.
    wander: f64,
    degrees_of_freedom: f64,
}

impl Event {
    /// Whether the two move at the same time. A transient moves twice.
    pub(super) fn coincides(&self, other: &Self) -> bool {
        let slack = self.slack + other.slack;
        let times = |it: &Self| [Some((it.start, it.settled)), it.end.map(|end| (end, end))].into_iter().flatten();
        times(self).any(|own| times(other).any(|others| own.0 <= others.1 + slack && others.0 <= own.1 + slack))
    }

    fn log_ratio(&self) -> f64 {
        let [old, new] = [self.old_level, self.old_level + self.rise].map(|it| it.max(self.rise.abs() / 1_000.0));
        (new / old).ln().abs()
    }

    /// `peers` is the relative variance by which like parts changed at the same time.
    fn lasting_variance(&self, peers: f64) -> f64 {
        (2.0 * self.wander).max(peers)
    }

    fn distribution(&self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.degrees_of_freedom).ok()
    }

    /// The chance that noise gives such an event at one given time.
    pub(super) fn p_value(&self, peers: f64) -> f64 {
        let score = (1.0 / self.squared_score + self.lasting_variance(peers) / self.log_ratio().powi(2)).powf(-0.5);
        self.distribution().filter(|_| score.is_finite()).map_or(1.0, |it| 2.0 * it.sf(score))
    }

    /// Half the width of the 95% interval of `rise`. `scale` is the relative variance of what turns a level into a share.
    pub(super) fn margin(&self, peers: f64, scale: f64) -> f64 {
        let squared_level = (self.old_level.powi(2) + (self.old_level + self.rise).powi(2)) / 2.0;
        let variance = self.noise + self.lasting_variance(peers) * squared_level + scale * self.rise * self.rise;
        self.distribution().map_or(f64::INFINITY, |it| it.inverse_cdf(0.975)) * variance.sqrt()
    }
}

/// One ramp, or the ramps of a transient, with the points on either level.
struct Move {
    ramp: Ramp,
    back: Option<Ramp>,
    before: Vec<Point>,
    during: Vec<Point>,
}

/// Points that are too few to be a level. Where a job runs only at night, the hours between count for nothing.
fn are_brief(points: &[Point]) -> bool {
    let squares: f64 = points.iter().map(|point| point.expected.powi(2)).sum();
    points.len() < FEWEST_BUCKETS || Sum::of(points).expected.powi(2) < 2.2 * squares
}

impl Move {
    fn rise(&self) -> f64 {
        Sum::of(&self.during).level() - Sum::of(&self.before).level()
    }

    /// The shorter of its levels, which is the one that a cycle could explain.
    fn excursion(&self, step: i64) -> (Excursion, &[Point]) {
        let is_later = self.back.is_some() || self.during.len() <= self.before.len();
        let (points, height) = if is_later { (&self.during, self.rise()) } else { (&self.before, -self.rise()) };
        (Excursion { from: points[0].time, to: points[points.len() - 1].time + step, height }, points)
    }
}

/// Pairs the ramps that lead back to where they began, the shortest excursion first.
fn moves(series: &Series, mut ramps: Vec<Ramp>) -> Vec<Move> {
    let starts = [0].into_iter().chain(ramps.iter().map(|ramp| ramp.to - ramp.margin()));
    let ends = ramps.iter().map(|ramp| ramp.from + ramp.margin() + 1).chain([series.points.len()]);
    let points = |(start, end): (usize, usize)| series.points[start.min(end - 1)..end].to_vec();
    let mut plateaus: Vec<Vec<Point>> = starts.zip(ends).map(points).collect();
    let mut moves = Vec::new();
    while let Some(inside) = shortest_excursion(series, &ramps, &plateaus) {
        let (ramp, back) = (ramps[inside.start - 1], Some(ramps[inside.end - 1]));
        ramps.drain(inside.start - 1..inside.end);
        let after = plateaus.remove(inside.end);
        let during = plateaus.drain(inside.clone()).flatten().collect();
        plateaus[inside.start - 1].extend(after);
        moves.push(Move { ramp, back, before: plateaus[inside.start - 1].clone(), during });
    }
    let lasting = ramps.into_iter().zip(plateaus.windows(2));
    moves.extend(lasting.map(|(ramp, pair)| Move {
        ramp,
        back: None,
        before: pair[0].clone(),
        during: pair[1].clone(),
    }));
    moves
}

/// The numbers of its plateaus. A rise of over a week, or a fall of over a long weekend, is two steps.
fn shortest_excursion(series: &Series, ramps: &[Ramp], plateaus: &[Vec<Point>]) -> Option<Range<usize>> {
    let levels: Vec<f64> = plateaus.iter().map(|points| Sum::of(points).level()).collect();
    let length =
        |it: &Range<usize>| series.points[ramps[it.end - 1].to].time - series.points[ramps[it.start - 1].from].time;
    let from = |first: usize| {
        let (base, mut height) = (levels[first - 1], levels[first] - levels[first - 1]);
        for (after, level) in levels.iter().enumerate().skip(first + 1) {
            match (level - base) / height {
                ..BACK if (level - base).abs() > BACK * height.abs() => return None,
                ..BACK => {
                    return Some(first..after)
                        .filter(|it| length(it) <= [LONGEST_RECURRING, WEEK][usize::from(height > 0.0)]);
                }
                1.0.. => height = level - base,
                _ => {}
            }
        }
        None
    };
    (1..plateaus.len()).filter_map(from).min_by_key(length)
}

/// A series, cut into moves.
struct Fit {
    series: Series,
    relative_variance: f64,
    moves: Vec<Move>,
}

impl Fit {
    fn new(series: Series) -> Self {
        let relative_variance = series.relative_variance();
        let cuts = segments::cuts(&series.weighted_sums(relative_variance), series.points.len());
        let moves = if cuts.is_empty() { Vec::new() } else { moves(&series, ramps(&series, relative_variance, &cuts)) };
        Self { series, relative_variance, moves }
    }

    /// The level of each of `points`, by the moves.
    fn levels(&self, points: &[Point]) -> Vec<f64> {
        let mut levels = vec![0.0; points.len()];
        for it in &self.moves {
            let rise = it.rise() / self.reach(it).0;
            points.iter().zip(&mut levels).for_each(|(point, level)| *level += rise * self.progress(it, point.time));
        }
        let added: f64 = self
            .moves
            .iter()
            .map(|it| it.rise() / self.reach(it).0 * self.mean_progress(it, &self.series.points))
            .sum();
        let base = Sum::of(&self.series.points).level() - added;
        levels.into_iter().map(|level| (level + base).max(0.0)).collect()
    }

    fn progress(&self, it: &Move, time: i64) -> f64 {
        it.ramp.progress(&self.series, time) - it.back.map_or(0.0, |back| back.progress(&self.series, time))
    }

    fn mean_progress(&self, it: &Move, points: &[Point]) -> f64 {
        points.iter().map(|point| point.expected * self.progress(it, point.time)).sum::<f64>()
            / Sum::of(points).expected
    }

    /// The share of a move that lies between its two sets of points, and the share that lies before the first.
    fn reach(&self, it: &Move) -> (f64, f64) {
        let [before, during] = [&it.before, &it.during].map(|points| self.mean_progress(it, points));
        ((during - before).max(0.5), before)
    }

    fn variance(&self, mean: f64) -> f64 {
        self.series.grain * mean + self.relative_variance * mean * mean
    }

    /// How much more the points scatter around their levels than the noise explains, and from how many that is known.
    fn scatter(&self, levels: &[f64]) -> (f64, f64) {
        let means = self.series.points.iter().zip(levels).map(|(point, level)| (point.count, point.expected * level));
        let known = means.filter(|(_, mean)| *mean >= self.series.grain);
        let squares: Vec<f64> = known.map(|(count, mean)| (count - mean).powi(2) / self.variance(mean)).collect();
        let days = (self.series.length() / DAY) as f64;
        let after_cycle = if self.series.has_cycle() { 1.0 - 1.0 / days } else { 1.0 };
        let free = squares.len() as f64 * after_cycle - 1.0 - 2.0 * self.moves.len() as f64;
        if free < 4.0 {
            // Counts this low have no noise to speak of but that of sampling, which is known.
            return (1.0, (self.series.points.len() as f64 - 3.0).max(1.0));
        }
        let scatter = squares.iter().sum::<f64>() / free;
        // Sampling error is known without an estimate, so only the rest of the noise costs degrees of freedom.
        let mean = Sum::of(&self.series.points).count / squares.len() as f64;
        let estimated = 1.0 - self.series.grain * mean / (self.variance(mean) * scatter.max(1.0));
        (scatter.max(1.0), free / estimated.max(0.5).powi(2))
    }

    /// The relative variance of stretches of `length` points around their levels, beyond what averages out.
    fn wander(&self, levels: &[f64], length: usize, scatter: f64) -> f64 {
        let (mut excess, mut weights) = (0.0, 0.0);
        for (points, levels) in self.series.points.chunks(length).zip(levels.chunks(length)) {
            let means = || points.iter().zip(levels).map(|(point, level)| point.expected * level);
            let (mean, variance) = (means().sum::<f64>(), scatter * means().map(|it| self.variance(it)).sum::<f64>());
            if mean >= self.series.grain {
                let weight = (variance / (mean * mean) + LEAST_WANDER).powi(-2);
                excess += weight * ((Sum::of(points).count - mean).powi(2) - variance) / (mean * mean);
                weights += weight;
            }
        }
        (excess / weights).max(0.0) + LEAST_WANDER.powi(2)
    }

    fn event(&self, it: &Move, levels: &[f64], whole: &Series) -> Event {
        let Series { points, step, .. } = &self.series;
        let [before, during] = [&it.before, &it.during].map(Sum::of);
        let ((scatter, degrees_of_freedom), (reach, early)) = (self.scatter(levels), self.reach(it));
        let variance_at = |points: &[Point], level: f64| {
            scatter * points.iter().map(|it| self.variance(it.expected * level)).sum::<f64>()
                / Sum::of(points).expected.powi(2)
        };
        let noise = variance_at(&it.before, before.level()) + variance_at(&it.during, during.level());
        let sampling = before.level() / before.expected + during.level() / during.expected;
        let squared_score = before.gain(during) * sampling / noise;
        let shorter = it.before.len().min(it.during.len());

        // After a gap, the change may have come at any time in it. The first bucket that shows it is all that is known.
        let (start, settled) = (points[it.ramp.from + 1].time, points[it.ramp.to].time);
        let is_slow =
            it.ramp.to - it.ramp.from > FEWEST_BUCKETS && settled - start > LONGEST_STEP.min(self.series.length() / 8);
        let (kind, end) = match it.back {
            Some(back) => (ChangeKind::Transient, Some(points[back.to].time)),
            None if is_slow => (ChangeKind::Drift, Some(settled).filter(|_| it.ramp.to + 1 < points.len())),
            None => (ChangeKind::Step, None),
        };
        let excursion = it.excursion(*step).0;
        let may_be_weekly = kind == ChangeKind::Transient
            || excursion.to - excursion.from <= LONGEST_JOB
            || excursion.is_within_weekend();
        let is_unchecked = |period: &i64| (*period == DAY || may_be_weekly) && !excursion.is_checked(whole, *period);
        Event {
            kind,
            start,
            settled,
            end,
            slack: step * (1.0 + 12.0 * shorter as f64 / squared_score).min(shorter as f64) as i64,
            before: it.before.clone(),
            during: it.during.clone(),
            old_level: (before.level() - early * it.rise() / reach).max(0.0),
            rise: it.rise() / reach,
            gain: before.gain(during) / self.series.grain,
            unchecked: [DAY, WEEK].into_iter().find(is_unchecked),
            noise: noise / (reach * reach),
            squared_score,
            wander: self.wander(levels, shorter.min(points.len() / 12).max(FEWEST_BUCKETS), scatter),
            degrees_of_freedom,
        }
    }
}

/// The events of a series in no order, without spikes and without what recurs.
pub(super) fn events(raw: &Series) -> Vec<Event> {
    if raw.points.len() < 2 * FEWEST_BUCKETS {
        return Vec::new();
    }
    let mut fit = Fit::new(raw.with_cycle(&raw.daily_levels()));
    if fit.moves.is_empty() {
        return Vec::new();
    }
    let whole = raw.with_cycle(&fit.levels(&raw.points));
    fit = Fit::new(whole.clone());
    let mut excursions = Vec::new();
    for round in 1.. {
        excursions.extend(fit.moves.iter().map(|it| it.excursion(whole.step).0));
        let is_no_change = |it: &Move| {
            let (excursion, points) = it.excursion(whole.step);
            are_brief(points) || excursion.recurs(&whole) || excursion.is_periodic(&whole, &excursions)
        };
        let (passed, moves): (Vec<Move>, Vec<Move>) = fit.moves.into_iter().partition(is_no_change);
        fit.moves = moves;
        let mut series = fit.series.clone();
        for (Excursion { from, to, .. }, _) in passed.iter().map(|it| it.excursion(whole.step)) {
            series.points.retain(|point| !(from..to).contains(&point.time));
        }
        if passed.is_empty() || round == ROUNDS || series.points.len() < 2 * FEWEST_BUCKETS {
            break;
        }
        fit = Fit::new(series);
    }
    let levels = fit.levels(&fit.series.points);
    let mut events: Vec<Event> = fit.moves.iter().map(|it| fit.event(it, &levels, &whole)).collect();
    if events.len() > HABIT {
        let squares: Vec<f64> = events.iter().map(|event| event.log_ratio().powi(2)).collect();
        for (at, event) in events.iter_mut().enumerate() {
            event.wander += median(squares[..at].iter().chain(&squares[at + 1..]).copied()).unwrap_or(0.0) / 2.0;
        }
    }
    events
}
