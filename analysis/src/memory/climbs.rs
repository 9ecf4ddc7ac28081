//! Finds the leaks whose floors do not end on a rising line: those that grow in steps, and those that have filled the heap.

use super::choice::FEWEST_FLOORS;
use super::run::Run;
use super::trend::{Floor, TrendLine, deepest_fall, height_at, kept};
use crate::median::median;

/// A plateau lasts this share of the series, and rises by no more than this share of the whole rise.
const PLATEAU_LENGTH: f64 = 0.08;
const PLATEAU_RISE: f64 = 0.04;
/// A step is this share of the whole rise, and of the floor.
const STEP_OF_RISE: f64 = 0.1;
const STEP_OF_FLOOR: f64 = 0.05;
/// A plateau that outlasts every earlier one by this factor is where the climb has ended.
const OUTLASTS: f64 = 1.5;
/// A process is idle while it allocates less than this share of what it did during the steps.
const IDLE: f64 = 0.25;
/// A climb that filled the heap took this share of it.
const FILLING: f64 = 0.15;
/// It also took a minute, or else this long and this share of the run. Anything faster is one large request.
const FILLING_SECONDS: (f64, f64) = (60.0, 10.0);
const FILLING_SHARE: f64 = 0.05;
/// A climb starts and ends this share of its height from its ends.
pub(super) const EDGE: f64 = 0.05;
/// A floor has levelled once it has stayed near its top for this share of the series.
const LEVEL_FOR: f64 = 0.2;
/// This share of a series may be the process's start.
const START_SHARE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stairs {
    /// The floor has risen in so many steps, and nothing says that the last was the last.
    Climbing(usize),
    /// It is level only since the process has had nothing to do.
    Idle,
    /// It has risen twice, and has not yet been level for longer than it was in between.
    Resting,
}

/// Its first floor and its last.
type Stretch = (Floor, Floor);

/// The rises, of which any may be empty, and the plateaus between them.
fn stretches(kept: &[Floor], rise: f64, seconds: f64) -> (Vec<Stretch>, Vec<Stretch>) {
    let (mut rises, mut plateaus, mut foot, mut at) = (Vec::new(), Vec::new(), kept[0], 0);
    while at < kept.len() {
        let end = kept.partition_point(|floor| floor.bytes <= kept[at].bytes + PLATEAU_RISE * rise).max(at + 1) - 1;
        if kept[end].seconds - kept[at].seconds >= PLATEAU_LENGTH * seconds {
            rises.push((foot, kept[at]));
            plateaus.push((kept[at], kept[end]));
            (foot, at) = (kept[end], end);
        }
        at += 1;
    }
    rises.push((foot, kept[kept.len() - 1]));
    (rises, plateaus)
}

/// A leak grows with the traffic, and stands still between its bursts. The line is that of the whole climb.
pub(super) fn stairs(run: &Run, floors: &[Floor]) -> Option<(Stairs, TrendLine)> {
    let kept = kept(floors);
    let (first, last) = (*kept.first()?, *kept.last()?);
    let rise = last.bytes - first.bytes;
    let (mut steps, plateaus) = stretches(&kept, rise, last.seconds - first.seconds);
    steps.retain(|(from, to)| to.bytes - from.bytes >= (STEP_OF_RISE * rise).max(STEP_OF_FLOOR * to.bytes));
    // The floors swing above what is kept with the load. A climb must stand clear of that.
    let swing = median(floors.iter().zip(&kept).map(|(floor, kept)| floor.bytes - kept.bytes))?;
    let has_fallen = deepest_fall(floors) > rise / 2.0;
    let (began, ended) = (steps.first()?.0.seconds, steps.last()?.1.seconds);
    let between = || plateaus.iter().filter(|(from, to)| from.seconds >= began && to.seconds <= ended);
    let longest = between().map(|(from, to)| to.seconds - from.seconds).fold(0.0, f64::max);
    let rate = |(from, to): &Stretch| run.allocation_between(from.seconds, to.seconds);
    let busy = steps.iter().filter_map(rate).reduce(f64::max);
    let is_idle = |stretch: &Stretch| rate(stretch).zip(busy).is_some_and(|(rate, busy)| rate < IDLE * busy);
    let rest = (Floor { seconds: ended, ..last }, last);
    let may_go_on = is_idle(&rest) || last.seconds - ended <= OUTLASTS * longest;
    let stairs = match steps.len() {
        _ if !may_go_on || has_fallen || swing > STEP_OF_RISE * rise / 2.0 => return None,
        count @ 3.. => Stairs::Climbing(count),
        2 if between().any(is_idle) => Stairs::Climbing(2),
        2 => Stairs::Resting,
        _ if is_idle(&rest) => Stairs::Idle,
        _ => return None,
    };
    Some((stairs, TrendLine::through(&kept)?))
}

/// The floors from the first that is about as high as the last.
pub(super) fn near_the_top(floors: &[Floor]) -> &[Floor] {
    let [first, .., last] = floors else { return floors };
    let is_near = |floor: &Floor| floor.bytes >= last.bytes - STEP_OF_RISE * (last.bytes - first.bytes);
    &floors[floors.iter().position(is_near).unwrap_or(floors.len() - 1)..]
}

/// Whether the floors have been near their top for a while, on a `plateau` that is too exact to hide the same climb.
/// What is kept may rise `fastest` times as fast as the floors do.
pub(super) fn has_surely_levelled(floors: &[Floor], plateau: &TrendLine, fastest: f64) -> bool {
    let [first, .., last] = floors else { return false };
    let (rise, seconds) = (last.bytes - first.bytes, last.seconds - first.seconds);
    // A steep start is most of the rise, so a slower climb after it must have ended too.
    let later = &floors[floors.partition_point(|floor| floor.seconds < first.seconds + START_SHARE * seconds)..];
    let may_go_on = |climb: TrendLine| {
        climb.slope * (climb.to - climb.from) > STEP_OF_RISE * last.bytes && plateau.bounds().1 >= climb.slope
    };
    last.seconds - near_the_top(floors)[0].seconds >= LEVEL_FOR * seconds
        && fastest * plateau.bounds().1 * seconds < rise
        && !TrendLine::of(later).is_some_and(may_go_on)
}

/// A leak stops rising when the heap is full. That is no plateau, so it is judged by the climb that led there.
/// `floors` end where the heap of `limit` bytes was last full.
pub(super) fn filling(run: &Run, floors: &[Floor], limit: f64) -> Option<TrendLine> {
    let top = floors.iter().map(|floor| floor.bytes).reduce(f64::max)?;
    let rise = top - floors.iter().map(|floor| floor.bytes).reduce(f64::min)?;
    let summit = floors.iter().position(|floor| floor.bytes >= top - EDGE * rise)?;
    let foot = floors[..summit].iter().rposition(|floor| floor.bytes <= top - (1.0 - EDGE) * rise)?;
    let (climb, reached) = (&floors[foot..=summit], floors[summit].seconds);
    let seconds = reached - floors[foot].seconds;
    let is_a_leap = |floor: &Floor| {
        height_at(climb, floor.seconds + FILLING_SHARE * seconds).is_some_and(|soon| soon - floor.bytes > rise / 2.0)
    };
    let is_long = seconds >= FILLING_SECONDS.0 || seconds >= FILLING_SECONDS.1.max(FILLING_SHARE * run.seconds);
    let is_gradual = is_long && !climb.iter().any(is_a_leap);
    // A young process that then stays full for longer has loaded more than fits.
    let is_its_start = run.is_young_at(reached) && floors[floors.len() - 1].seconds - reached > seconds;
    let is_leak = rise >= FILLING * limit && is_gradual && !is_its_start && climb.len() >= FEWEST_FLOORS;
    TrendLine::through(climb).filter(|_| is_leak)
}
