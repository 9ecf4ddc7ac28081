//! `gc_thrash` and `long_pauses` in one run.

use serde::{Deserialize, Serialize};

use super::{Cause, Stop, causes};

/// Collections thrash when they stop the application for such a share of so many seconds. Collectors aim far lower: G1's
/// goal is 8%, and Parallel's 1%. The longest window is for heaps whose collections take most of a minute each.
const THRASHING: [(f64, f64); 3] = [(10.0, 0.5), (60.0, 0.25), (300.0, 0.25)];
/// A run that is shorter than a window is judged whole, if it has a third of it.
const PART_OF_A_WINDOW: f64 = 3.0;
/// Fewer stops are long pauses, however much of a window they take.
const FEWEST_STOPS: usize = 4;
/// Most health checks and many clients give up after a second.
const LONG_SECONDS: f64 = 1.0;

/// The stops of one fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spell {
    /// Seconds of the run.
    pub from: f64,
    pub to: f64,
    pub count: usize,
    pub stopped_seconds: f64,
    pub longest: f64,
    /// The costliest, and how a collection in it failed if one did.
    pub cause: Cause,
    pub failure: Option<String>,
}

impl Spell {
    fn of(stops: &[Stop]) -> Option<Self> {
        let (first, last, causes) = (stops.first()?, stops.last()?, causes(stops.iter()));
        Some(Self {
            from: first.at - first.seconds,
            to: last.at,
            count: stops.len(),
            stopped_seconds: stops.iter().map(|stop| stop.seconds).sum(),
            longest: stops.iter().map(|stop| stop.seconds).fold(0.0, f64::max),
            failure: causes.iter().find_map(|cause| cause.failure.clone()),
            cause: causes.into_iter().next()?,
        })
    }

    pub(crate) fn share(&self) -> f64 {
        (self.stopped_seconds / (self.to - self.from)).min(1.0)
    }
}

/// The last stretch of windows that thrash.
pub(super) fn thrash(stops: &[Stop], run_seconds: f64) -> Option<Spell> {
    let total: f64 = stops.iter().map(|stop| stop.seconds).sum();
    let mut stretches = Vec::new();
    for (window, share) in THRASHING.into_iter().filter(|(window, _)| PART_OF_A_WINDOW * run_seconds >= *window) {
        let window = window.min(run_seconds.max(THRASHING[0].0));
        if total < share * window {
            continue;
        }
        let (mut start, mut stopped, mut last) = (0, 0.0, None);
        for (end, stop) in stops.iter().enumerate() {
            stopped += stop.seconds;
            while stops[start].at < stop.at - window {
                stopped -= stops[start].seconds;
                start += 1;
            }
            if stopped >= share * window && end + 1 - start >= FEWEST_STOPS {
                last = Some((last.filter(|(_, to)| *to >= start).map_or(start, |(from, _)| from), end));
            }
        }
        stretches.extend(last.map(|(from, to)| densest(&stops[from..=to], share)));
    }
    // Windows of several lengths may see the same stretch.
    let spell = |stops| Spell::of(stops).filter(|spell| spell.count >= FEWEST_STOPS);
    stretches.into_iter().filter_map(spell).reduce(|short, long| if long.from > short.to { long } else { short })
}

/// The part of `stops` that exceeds `share` by most. A window also takes in the calm before and after.
fn densest<'a>(stops: &'a [Stop<'a>], share: f64) -> &'a [Stop<'a>] {
    let (mut best, mut start, mut excess) = ((f64::NEG_INFINITY, 0..0), 0, 0.0);
    for (at, stop) in stops.iter().enumerate() {
        let carried = excess + stop.seconds - share * (stop.at - stops[at.saturating_sub(1)].at);
        let afresh = (1.0 - share) * stop.seconds;
        (start, excess) = if at == 0 || afresh > carried { (at, afresh) } else { (start, carried) };
        if excess > best.0 {
            best = (excess, start..at + 1);
        }
    }
    &stops[best.1]
}

pub(super) fn long(stops: &[Stop]) -> Option<Spell> {
    Spell::of(&Vec::from_iter(stops.iter().filter(|stop| stop.seconds >= LONG_SECONDS).copied()))
}
