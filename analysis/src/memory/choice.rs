//! Chooses which floors of a run to trust.

use super::run::{FloorScope, Floors, Run};
use super::trend::{Floor, lowest_by_span};
use crate::median::median;

/// Floors can decide a run if they span this share of it and reach its second half. Those of its start-up alone cannot.
const COVERAGE: f64 = 0.2;
/// Any two floors lie on a line, so it takes three to tell a steady rise from one that ends.
pub(super) const FEWEST_FLOORS: usize = 3;

pub(super) fn thinned(floors: &Floors) -> Floors {
    Floors { scope: floors.scope, floors: lowest_by_span(&floors.floors) }
}

/// Full collections are exact. Every other scope leaves some garbage, so the lowest is nearest the truth.
pub(super) fn best(run: &Run) -> Option<Floors> {
    let covers_run = |candidate: &Floors| match candidate.floors.as_slice() {
        [first, .., last] => {
            last.seconds - first.seconds >= COVERAGE * run.seconds && last.seconds >= run.seconds / 2.0
        }
        _ => false,
    };
    let key = |candidate: &Floors| {
        let height = median(candidate.floors.iter().map(|floor| floor.bytes));
        (candidate.floors.len() < FEWEST_FLOORS, candidate.scope != FloorScope::Full, height.unwrap_or(0.0) as i64)
    };
    run.thorough.iter().map(thinned).filter(covers_run).min_by_key(key)
}

/// The floors of every scope up to `until`, as [`capped`] by those that follow the freeing of old garbage.
pub(super) fn of_all_scopes(run: &Run, until: f64) -> Floors {
    let mut all = Vec::new();
    for Floors { scope, floors } in run.thorough.iter().chain([&run.partial]) {
        let is_proof = match scope {
            // A recording reports G1's marking as a cycle, and the collections that act on it as young ones.
            FloorScope::Cycle if run.collector == "g1" => floors.len() >= FEWEST_FLOORS,
            _ => matches!(scope, FloorScope::Full | FloorScope::Cycle | FloorScope::Mixed | FloorScope::Gen2),
        };
        all.extend(floors.iter().filter(|floor| floor.seconds <= until).map(|floor| (*floor, is_proof)));
    }
    all.sort_by(|(a, _), (b, _)| a.seconds.total_cmp(&b.seconds));
    Floors { scope: FloorScope::All, floors: capped(all.into_iter()) }
}

/// Takes floors in order of time, each with whether its collection freed what was dead. A floor of the other sort may
/// hold any amount of garbage, but what has leaked by then is in every later floor too. So it is lowered to the least of
/// those, and dropped if none follows. What still rises after that is no garbage.
///
/// The lowest of those at the end stays if it is below the last that freed what was dead, which then held garbage too.
pub(super) fn capped(floors: impl DoubleEndedIterator<Item = (Floor, bool)>) -> Vec<Floor> {
    let mut backwards = floors.rev().peekable();
    let at_the_end = std::iter::from_fn(|| backwards.next_if(|(_, is_proof)| !is_proof));
    let lowest = at_the_end.map(|(floor, _)| floor).min_by(|a, b| a.bytes.total_cmp(&b.bytes));
    let lower = lowest.filter(|floor| backwards.peek().is_some_and(|(last, _)| floor.bytes < last.bytes));
    let (mut kept, mut cap) = (Vec::new(), f64::INFINITY);
    for (floor, is_proof) in lower.map(|floor| (floor, true)).into_iter().chain(backwards) {
        if is_proof {
            cap = cap.min(floor.bytes);
        }
        kept.push(if is_proof { floor } else { Floor { bytes: floor.bytes.min(cap), ..floor } });
    }
    kept.reverse();
    lowest_by_span(&kept)
}
