//! What floors that hold garbage can prove. They only bound what is kept from above: garbage that piles up passes for a
//! leak, and garbage that is freed hides one.

use super::choice::FEWEST_FLOORS;
use super::climbs::{EDGE, near_the_top};
use super::trend::{CLEAR, FEW, Floor, HIDDEN_RISE, TrendLine, deepest_fall, kept, lowest_in_spans};

/// The floors are fitted by the lowest in each of so many spans.
const COARSE_SPANS: f64 = 12.0;
/// Floors are not flat if they surely rise by this share, or if they are few and differ by it.
const WIDEST_RANGE: f64 = 0.2;
/// Live data varies by less than this share with the requests in flight.
const LEAST_FALL: f64 = 0.05;
/// A plateau must last longer the further the floors fall, but never more than this share of the series.
const LONGEST_PLATEAU: f64 = 0.75;

pub(super) fn coarse(floors: &[Floor]) -> Vec<Floor> {
    lowest_in_spans(floors, COARSE_SPANS)
}

/// The line under the whole climb. The garbage changes as the heap fills, so the last few floors say little.
pub(super) fn under(floors: &[Floor]) -> Option<TrendLine> {
    let lowest = coarse(floors);
    let (bottom, top) = (kept(&lowest).first()?.bytes, lowest.last()?.bytes);
    let foot = lowest.iter().rposition(|floor| floor.bytes <= bottom + EDGE * (top - bottom))?;
    TrendLine::of(&lowest[foot..]).filter(|_| lowest.len() - foot >= FEWEST_FLOORS)
}

/// Whether the floors go up and down, with no sure rise.
pub(super) fn only_scatter(floors: &[Floor]) -> bool {
    let is_unsure = |line: TrendLine| line.slope <= CLEAR * line.error;
    floors.last().is_some_and(|last| deepest_fall(floors) > LEAST_FALL * last.bytes)
        && TrendLine::of(floors).is_some_and(is_unsure)
}

/// Whether floors that end level vary so much that a leak could be among them. `line` is that of them all.
pub(super) fn could_hide_a_leak(floors: &[Floor], line: &TrendLine) -> bool {
    let top = floors.iter().map(|floor| floor.bytes).fold(0.0, f64::max);
    let ((slowest, fastest), seconds) = (line.bounds(), line.to - line.from);
    (floors.len() < FEW && floors.iter().any(|floor| floor.bytes < (1.0 - WIDEST_RANGE) * top))
        || slowest * seconds > WIDEST_RANGE * line.end_bytes
        || fastest * seconds > HIDDEN_RISE * line.end_bytes
}

/// Whether the plateau after a climb has lasted too long for freed garbage to be what keeps it level.
pub(super) fn outlasts_its_garbage(floors: &[Floor]) -> bool {
    let plateau = near_the_top(floors);
    let ([first, .., last], [since, _, _, ..]) = (floors, plateau) else { return false };
    let share = (2.0 * deepest_fall(floors) / (last.bytes - first.bytes)).min(LONGEST_PLATEAU);
    last.seconds - since.seconds >= share * (last.seconds - first.seconds)
}
