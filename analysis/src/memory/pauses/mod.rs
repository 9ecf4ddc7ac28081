//! How long and why the collector stops the application.

mod advice;
mod faults;
mod rows;
mod told;

use serde::{Deserialize, Serialize};

use self::faults::Spell;
pub use self::rows::{PauseCauseRow, PauseRow, PauseSpanRow};
pub(crate) use self::told::PauseFault;
use super::jvm::{EventView, Timed};

/// The spans of the timeline.
const SPANS: usize = 64;
/// A JVM has a few dozen causes. Further ones, which only a damaged log has, are left out of the list.
const MOST_CAUSES: usize = 64;

/// A time in which the application stood still: all of it in a pause, or the threads that allocate in a stall.
#[derive(Clone, Copy)]
struct Stop<'a> {
    /// The second of the run at which it was logged.
    at: f64,
    seconds: f64,
    event: &'a EventView<'a>,
}

/// The stops of one scope and cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    pub scope: String,
    pub cause: Option<String>,
    pub failure: Option<String>,
    pub count: usize,
    pub seconds: f64,
    pub longest: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub count: usize,
    pub seconds: f64,
    pub longest: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pauses {
    pub count: usize,
    pub seconds: f64,
    /// The median, the 90th and 99th percentiles, and the longest.
    pub percentiles: [f64; 4],
    /// The time in which some thread was stalled.
    pub stalled_seconds: f64,
    /// Costliest first.
    pub causes: Vec<Cause>,
    /// Equal parts of the run.
    pub timeline: Vec<Span>,
    thrash: Option<Spell>,
    long: Option<Spell>,
}

impl Pauses {
    /// `None` if no collection says how long it took. `seconds` is the run's length, or 0 if it has no clock.
    pub(super) fn of(timed: &Timed, seconds: f64) -> Option<Self> {
        let mut stops = stops(timed);
        let is_stall = |stop: &&Stop| stop.event.scope == "stall";
        let mut lengths: Vec<f64> = stops.iter().filter(|stop| !is_stall(stop)).map(|stop| stop.seconds).collect();
        // The nearest rank, so that each is the length of a real pause.
        let mut percentile = |share: f64| {
            let rank = ((share * lengths.len() as f64).ceil() as usize).checked_sub(1);
            rank.map_or(0.0, |rank| *lengths.select_nth_unstable_by(rank, f64::total_cmp).1)
        };
        let percentiles = [0.5, 0.9, 0.99, 1.0].map(&mut percentile);
        let pauses = Self {
            count: lengths.len(),
            seconds: lengths.iter().fold(0.0, |all, one| all + one),
            percentiles,
            stalled_seconds: stops.iter().filter(is_stall).fold(0.0, |all, stop| all + stop.seconds),
            causes: causes(stops.iter()),
            timeline: timeline(&stops, seconds),
            ..Self::default()
        };
        // Whoever takes a heap dump knows that it stops the process.
        stops.retain(|stop| !stop.event.is_by_an_operator());
        let (thrash, long) = (faults::thrash(&stops, seconds), faults::long(&stops));
        (!pauses.causes.is_empty()).then_some(Self { thrash, long, ..pauses })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.timeline.as_slice()) + 2 * size_of_val(self.causes.as_slice())
    }
}

fn stops<'a>(timed: &Timed<'a>) -> Vec<Stop<'a>> {
    let (mut all, mut stalled_until) = (Vec::with_capacity(timed.len()), f64::NEG_INFINITY);
    for &(at, collection) in timed {
        let event = &collection.event;
        let seconds = match event.duration_seconds.filter(|_| event.scope == "stall") {
            // Threads stall side by side, and that time counts once.
            Some(stall) => Some(stall.min(at - std::mem::replace(&mut stalled_until, at))),
            None => event.pause_seconds,
        };
        all.extend(seconds.filter(|seconds| *seconds >= 0.0).map(|seconds| Stop { at, seconds, event }));
    }
    all
}

fn causes<'a>(stops: impl Iterator<Item = &'a Stop<'a>>) -> Vec<Cause> {
    let mut all: Vec<Cause> = Vec::new();
    for Stop { seconds, event, .. } in stops {
        let is_its_own = |it: &Cause| {
            it.scope == event.scope && it.cause.as_deref() == event.cause && it.failure.as_deref() == event.failure
        };
        let at = all.iter().position(is_its_own).unwrap_or(all.len());
        if at == all.len() && at < MOST_CAUSES {
            let (cause, failure) = (event.cause.map(String::from), event.failure.map(String::from));
            all.push(Cause { scope: event.scope.into(), cause, failure, ..Cause::default() });
        }
        if let Some(it) = all.get_mut(at) {
            (it.count, it.seconds, it.longest) = (it.count + 1, it.seconds + seconds, it.longest.max(*seconds));
        }
    }
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}

fn timeline(stops: &[Stop], seconds: f64) -> Vec<Span> {
    let mut spans = vec![Span::default(); if seconds > 0.0 { SPANS.min(seconds.ceil() as usize) } else { 0 }];
    let count = spans.len();
    for stop in stops.iter().filter(|_| count > 0) {
        let span = &mut spans[((stop.at / seconds * count as f64) as usize).min(count - 1)];
        *span = Span {
            count: span.count + 1,
            seconds: span.seconds + stop.seconds,
            longest: span.longest.max(stop.seconds),
        };
    }
    spans
}
