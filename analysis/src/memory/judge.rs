//! Chooses which floors of a run to trust, and gives the verdict that they support.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::{bytes, span};
use tepui_schemas::words;

use super::run::{FloorScope, Floors, Run};
use super::trend::{self, Floor, TrendLine, TrendShape};
use crate::median::median;

/// Allocation is heavy when it is this fast, and would replace the whole floor within this long. The rate alone would
/// call every large heap churn, and the turnover alone every tiny one.
const HEAVY_BYTES_PER_S: f64 = 8.0 * 1_048_576.0;
const HEAVY_TURNOVER_SECONDS: f64 = 300.0;
/// A floor at this share of the limit leaves the collector no room to work.
pub(super) const NEAR_LIMIT: f64 = 0.85;
/// Floors can decide a run if they span this share of it and reach its second half. Those of its start-up alone cannot.
const COVERAGE: f64 = 0.2;
/// Any two floors lie on a line, so it takes three to tell a steady rise from one that ends.
const FEWEST_FLOORS: usize = 3;
/// Partial floors have drifted when they get this many times as high as the true floor. Less is ordinary floating garbage.
const DRIFT_RATIO: f64 = 1.2;
/// Anything shorter is a process starting up.
const SHORTEST_SECONDS: f64 = 10.0;

words! {
    /// Most worrying first.
    MemoryVerdict {
        /// The floor keeps rising.
        Leak = "leak",
        Inconclusive = "inconclusive",
        /// The floor is flat under heavy allocation.
        Churn = "churn",
        /// Only floors that hold uncollected garbage rise.
        Drift = "drift",
        /// The floor rose, then levelled.
        Warmup = "warmup",
        Steady = "steady",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunJudgement {
    pub verdict: MemoryVerdict,
    pub reason: String,
    /// The evidence that would settle an inconclusive verdict.
    pub missing: Option<String>,
    /// The floors that the verdict rests on.
    pub used: Floors,
    pub line: Option<TrendLine>,
}

impl RunJudgement {
    pub(crate) fn floor_bytes(&self) -> Option<f64> {
        self.used.floors.last().map(|floor| floor.bytes)
    }
}

/// What a floor of this scope follows, in a sentence.
fn scope_words(scope: FloorScope) -> &'static str {
    match scope {
        FloorScope::Full => "full collections",
        FloorScope::Gen2 => "gen 2 collections",
        FloorScope::Cycle => "concurrent cycles",
        FloorScope::Remark => "remarks",
        FloorScope::Cleanup => "cleanups",
        FloorScope::Mixed => "mixed cycles",
        FloorScope::Gen0 => "partial collections",
        FloorScope::Young => "young collections",
    }
}

fn thinned(floors: &Floors) -> Floors {
    Floors { scope: floors.scope, floors: trend::lowest_by_span(&floors.floors) }
}

/// Full collections are exact. Every other scope leaves some garbage, so the lowest is nearest the truth.
fn best_floors(run: &Run) -> Option<Floors> {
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

/// The size at which the heap runs out. Where the log does not say, the most that it was seen to hold.
pub(super) fn limit(run: &Run) -> Option<f64> {
    run.limit_bytes.or(run.peak_committed_bytes.filter(|_| run.clr.is_none())).filter(|bytes| *bytes > 0.0)
}

/// The limit that floors of `scope` are held against. A JVM that could grow its heap would not leave it nearly full
/// after a full collection. After any other it may.
pub(super) fn ceiling(run: &Run, scope: FloorScope) -> Option<f64> {
    limit(run).filter(|_| run.limit_bytes.is_some() || scope == FloorScope::Full)
}

pub(super) fn judge(run: &Run) -> RunJudgement {
    let thorough = best_floors(run);
    let is_thorough = thorough.is_some();
    let used = thorough.unwrap_or_else(|| thinned(&run.partial));
    let enough = run.seconds >= SHORTEST_SECONDS && (is_thorough || used.floors.len() >= FEWEST_FLOORS);
    let below_ceiling = if is_thorough { before_ceiling(&used.floors, ceiling(run, used.scope)) } else { &used.floors };
    let Some((shape, line)) = trend::shape(below_ceiling).filter(|_| enough) else {
        return too_little(run, used);
    };
    let (after, count) = (scope_words(used.scope), used.floors.len());
    let (start, level) = (bytes(used.floors[0].bytes), bytes(used.floors[count - 1].bytes));
    let rate = bytes(line.slope);
    let mut missing = None;
    let (verdict, reason) = match shape {
        TrendShape::Rising if is_thorough && count >= FEWEST_FLOORS => {
            let over = span(used.floors[count - 1].seconds - used.floors[0].seconds);
            (
                MemoryVerdict::Leak,
                format!("The floor after {after} rose from {start} to {level} in {over}, at {rate}/s."),
            )
        }
        TrendShape::Rising | TrendShape::Slowing if !is_thorough || count < FEWEST_FLOORS => {
            missing = Some(more_floors(run));
            let doubt = if is_thorough {
                "two floors cannot tell a leak from warm-up"
            } else {
                "that may be garbage which no collection has looked at"
            };
            (MemoryVerdict::Inconclusive, format!("The floor after {after} rises at {rate}/s, but {doubt}."))
        }
        TrendShape::Rising | TrendShape::Slowing => {
            missing = Some(longer_run(run));
            (
                MemoryVerdict::Inconclusive,
                format!("The floor after {after} still rises, at {rate}/s, but ever more slowly."),
            )
        }
        TrendShape::Scattered => {
            missing = Some(if is_thorough && count >= FEWEST_FLOORS { longer_run(run) } else { more_floors(run) });
            (MemoryVerdict::Inconclusive, format!("The floors after {after} scatter too widely to show a trend."))
        }
        TrendShape::Levelled => {
            (MemoryVerdict::Warmup, format!("The floor after {after} rose from {start}, then levelled at {level}."))
        }
        TrendShape::Flat => flat(run, &used, is_thorough),
    };
    RunJudgement { verdict, reason, missing, used, line: Some(line) }
}

/// A leak stops rising when the heap is full. That is no plateau, so it is judged by its climb.
fn before_ceiling(floors: &[Floor], limit: Option<f64>) -> &[Floor] {
    let below = floors.iter().rposition(|floor| limit.is_none_or(|limit| floor.bytes < NEAR_LIMIT * limit));
    match below {
        Some(last_below) if last_below >= 2 && last_below + 2 < floors.len() => &floors[..=last_below],
        _ => floors,
    }
}

fn flat(run: &Run, used: &Floors, is_thorough: bool) -> (MemoryVerdict, String) {
    let level = median(used.floors.iter().map(|floor| floor.bytes)).unwrap_or(0.0);
    let flat = format!("The floor after {} is flat at {}", scope_words(used.scope), bytes(level));
    if let Some(top) = drifts_to(&run.partial.floors, level).filter(|_| is_thorough) {
        let partial = scope_words(run.partial.scope);
        return (
            MemoryVerdict::Drift,
            format!("{flat}. Floors after {partial} climb to {}, but that is promoted garbage.", bytes(top)),
        );
    }
    match run.alloc_bytes_per_s {
        Some(rate) if rate >= HEAVY_BYTES_PER_S && rate * HEAVY_TURNOVER_SECONDS >= level => (
            MemoryVerdict::Churn,
            format!("{flat} while {}/s is allocated. The cost is allocation, not retention.", bytes(rate)),
        ),
        _ => (MemoryVerdict::Steady, format!("{flat}.")),
    }
}

/// How high partial floors get, if they climb in over two steps of three and go well above `level`.
fn drifts_to(partial: &[Floor], level: f64) -> Option<f64> {
    let steps = || partial.windows(2).map(|pair| (pair[1].bytes - pair[0].bytes) / level);
    let (ups, downs) = (steps().filter(|step| *step > 0.0).count(), steps().filter(|step| *step < 0.0).count());
    let lowest = partial.iter().map(|floor| floor.bytes).reduce(f64::min)?;
    let top = partial.iter().map(|floor| floor.bytes).reduce(f64::max)?;
    (ups >= 3 && ups > 2 * downs && top > DRIFT_RATIO * level.max(lowest)).then_some(top)
}

fn too_little(run: &Run, used: Floors) -> RunJudgement {
    let (reason, missing) = match run.collections {
        None if run.clr.is_some() => (
            "There are no GC counters among the .NET counters that were recorded.".into(),
            "The System.Runtime counters, with `dotnet-counters collect -p PID --counters System.Runtime`.".into(),
        ),
        None => (
            "Histograms show what is on the heap, but not when.".into(),
            "A GC log (`-Xlog:gc*`) or .NET counters from the same process, under the same labels.".into(),
        ),
        Some(2..) if run.seconds == 0.0 => {
            ("The log has no times.".into(), "The `uptime` decorator, or `-XX:+PrintGCTimeStamps` before JDK 9.".into())
        }
        Some(2..) if run.seconds < SHORTEST_SECONDS => {
            ("The run is too short to tell from a start-up.".into(), "Some minutes of the process under load.".into())
        }
        Some(count) => (format!("Too few collections to compare: {count} in {}.", span(run.seconds)), more_floors(run)),
    };
    let fullest = run.thorough.iter().max_by_key(|floors| floors.floors.len());
    let used = fullest.filter(|_| used.floors.is_empty()).map_or(used, thinned);
    RunJudgement { verdict: MemoryVerdict::Inconclusive, reason, missing: Some(missing), used, line: None }
}

fn longer_run(run: &Run) -> String {
    format!("About {} more of the same process, to see where the floor goes.", span(run.seconds))
}

fn more_floors(run: &Run) -> String {
    let (what, how) = match run.clr {
        Some(_) => ("gen 2 collections", "dotnet-gcdump report -p PID"),
        None => ("collections of the whole heap", "jcmd PID GC.class_histogram"),
    };
    format!("Three or more {what}, spread over a longer run. `{how}` forces one, and names the classes too.")
}
