//! Gives the verdict that a run's floors support.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::{bytes, span};
use tepui_schemas::words;

use super::choice::{self, FEWEST_FLOORS, thinned};
use super::climbs::{self, Stairs};
use super::fullness::{self, FullHeap, NEAR_LIMIT};
use super::run::{Area, FloorScope, Floors, Run};
use super::trend::{self, Floor, TrendLine, TrendShape};
use super::{MIB, loose, outside};
use crate::median::median;

/// Allocation is heavy when it is this fast, and would replace the whole floor within this long. The rate alone would
/// call every large heap churn, and the turnover alone every tiny one.
const HEAVY_BYTES_PER_S: f64 = 8.0 * MIB;
const HEAVY_TURNOVER_SECONDS: f64 = 300.0;
/// Partial floors have drifted when they get this many times as high as the true floor. Less is ordinary floating garbage.
const DRIFT_RATIO: f64 = 1.2;
/// Anything shorter is a process starting up.
pub(super) const SHORTEST_SECONDS: f64 = 10.0;
/// A collection confirms a climb of partial floors if it keeps what they had reached by this share of the time.
const CONFIRMED: f64 = 0.7;
/// What a young process's heap may gain by itself.
const YOUNG_GROWTH_BYTES: f64 = 6.0 * MIB;
/// G1 and Shenandoah leave the garbage of regions that are mostly live, and a leak makes more such regions. Their floors
/// were seen to rise up to 2.3 times as fast as the leak. They can also rise more slowly, as a fuller heap is packed harder.
const LOOSE_RATE: (f64, f64) = (0.4, 1.5);
/// A filling heap slows the program, and with it the leak.
const SLOWED_RATE: (f64, f64) = (0.9, 1.25);
/// Even full collections leave some dead objects in place, and allocators round up.
const USUAL_RATE: (f64, f64) = (0.95, 1.05);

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
    /// What the floors and the line are of.
    pub area: Area,
    pub reason: String,
    /// The part of the reason that says what leaks.
    pub detail: Option<String>,
    /// The evidence that would settle an inconclusive verdict.
    pub missing: Option<String>,
    /// The floors that the verdict rests on.
    pub used: Floors,
    pub line: Option<TrendLine>,
    /// The multiples of the line's slope between which the true rate may lie, however well the line fits.
    pub(super) leeway: (f64, f64),
    /// How much more the part that leaks may take, if it has a limit of its own.
    pub headroom: Option<f64>,
}

impl RunJudgement {
    pub(super) fn new(verdict: MemoryVerdict, reason: String, used: Floors, line: Option<TrendLine>) -> Self {
        Self {
            verdict,
            area: Area::Heap,
            reason,
            detail: None,
            missing: None,
            used,
            line,
            leeway: USUAL_RATE,
            headroom: None,
        }
    }

    pub(super) fn inconclusive(reason: String, missing: String, used: Floors, line: Option<TrendLine>) -> Self {
        Self { missing: Some(missing), ..Self::new(MemoryVerdict::Inconclusive, reason, used, line) }
    }

    pub(crate) fn is_leak(&self) -> bool {
        self.verdict == MemoryVerdict::Leak
    }

    pub(crate) fn floor_bytes(&self) -> Option<f64> {
        self.used.floors.last().map(|floor| floor.bytes)
    }

    /// Between which the true rate lies.
    pub(crate) fn rates(&self) -> Option<(f64, f64)> {
        let line = self.line?;
        let (low, high) = line.bounds();
        let (slowest, fastest) = if self.is_leak() { self.leeway } else { (1.0, 1.0) };
        Some((low.min(slowest * line.slope), high.max(fastest * line.slope)))
    }

    /// The floors hold an unknown amount of garbage.
    pub(crate) fn is_loose(&self) -> bool {
        self.leeway == LOOSE_RATE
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
        FloorScope::All | FloorScope::Metaspace | FloorScope::Native => "collections",
    }
}

/// The heap's verdict, unless another area's is more worrying. Of two that leak, the one that is full is told first, or else the faster.
pub(super) fn judge(run: &Run) -> RunJudgement {
    let is_out_of_metaspace = outside::full_metaspace(run).is_some();
    let rank = |it: &RunJudgement| {
        let speed = it.line.filter(|_| it.is_leak()).map(|line| -line.slope as i64);
        (it.verdict, !(is_out_of_metaspace && it.area == Area::Metaspace), speed)
    };
    let mut all = outside::judge(run);
    all.insert(0, heap(run));
    all.sort_by_key(rank);
    let mut worst = all.remove(0);
    worst
        .reason
        .extend(all.iter().filter(|it| it.is_leak()).map(|it| format!(" It is not the only leak. {}", it.reason)));
    worst
}

fn heap(run: &Run) -> RunJudgement {
    let by_trend = by_trend(run);
    if by_trend.is_leak() || run.seconds < SHORTEST_SECONDS {
        return by_trend;
    }
    let begins_late = by_trend.used.floors.first().is_some_and(|floor| floor.seconds > run.seconds / 2.0);
    match fullness::now(run) {
        Some(full) => of_a_full_heap(run, full, by_trend),
        None if by_trend.verdict == MemoryVerdict::Inconclusive || begins_late => {
            of_all_scopes(run, &by_trend.used).unwrap_or(by_trend)
        }
        None => by_trend,
    }
}

fn leak(run: &Run, used: Floors, line: TrendLine, manner: &str) -> RunJudgement {
    let reason = format!("The floor after {} rose{manner} {}.", scope_words(used.scope), line.in_words());
    let leeway = match () {
        () if run.has_loose_floors(used.scope) => LOOSE_RATE,
        () if run.stuck.is_some() => SLOWED_RATE,
        () => USUAL_RATE,
    };
    RunJudgement { leeway, ..RunJudgement::new(MemoryVerdict::Leak, reason, used, Some(line)) }
}

fn of_a_full_heap(run: &Run, full: FullHeap, by_trend: RunJudgement) -> RunJudgement {
    let all = choice::of_all_scopes(run, full.until);
    match climbs::filling(run, run.after_loading(&all.floors), full.limit) {
        Some(line) => leak(run, all, line, ""),
        None if full.is_stuck => {
            let reason = "The cost is retention, not allocation. The floor has no room to rise, so a leak cannot show.";
            let missing = "A heap dump, to see what fills it, or a log from before it was full.";
            RunJudgement::inconclusive(reason.into(), missing.into(), by_trend.used, by_trend.line)
        }
        None => by_trend,
    }
}

/// Where no one scope has floors enough, all of them together may still prove a leak.
fn of_all_scopes(run: &Run, best: &Floors) -> Option<RunJudgement> {
    // Lowering floors to later ones makes any scatter a climb. So a scope that could have shown the rise must show it.
    if best.scope == FloorScope::Mixed && best.floors.len() >= FEWEST_FLOORS && loose::only_scatter(&best.floors) {
        return None;
    }
    let all = choice::of_all_scopes(run, run.seconds);
    // The floors that the last one has capped are level for that reason alone.
    let last = *all.floors.last()?;
    let capped = all.floors.iter().rev().take_while(|floor| floor.bytes == last.bytes).count();
    let climb = Some(&all.floors[..=all.floors.len() - capped])
        .filter(|it| it[it.len() - 1].seconds >= CONFIRMED * last.seconds)?;
    let coarse = || lasting_rise(run, all.scope, &loose::coarse(climb)).filter(|_| run.has_loose_floors(all.scope));
    let line = lasting_rise(run, all.scope, climb).or_else(coarse).filter(|line| line.to >= run.seconds / 2.0)?;
    // Soft references fill a heap again and again, and are cleared each time.
    let thorough = run.thorough.iter().flat_map(|floors| run.after_loading(&floors.floors));
    let has_been_as_high =
        thorough.filter(|floor| floor.seconds < line.from).any(|floor| floor.bytes >= line.end_bytes);
    let judgement = leak(run, all, line, "");
    (!has_been_as_high)
        .then_some(RunJudgement { leeway: if capped > 1 { LOOSE_RATE } else { judgement.leeway }, ..judgement })
}

/// The line of floors that still rise once the process's start is left out, by more than its age explains.
fn lasting_rise(run: &Run, scope: FloorScope, floors: &[Floor]) -> Option<TrendLine> {
    let later = run.after_loading(floors);
    // Two floors have no shape of their own, so they must carry on that of the start.
    let (shape, line) = trend::shape(if later.len() < FEWEST_FLOORS { floors } else { later })?;
    TrendLine::of(later).filter(|own| {
        floors.len() >= FEWEST_FLOORS && (later.len() >= FEWEST_FLOORS || 2.0 * own.slope >= line.slope)
    })?;
    let line = if run.has_loose_floors(scope) { loose::under(later).unwrap_or(line) } else { line };
    let from = later[0].bytes.max(line.at(later[0].seconds));
    let exact = run.thorough.iter().find(|floors| floors.scope == FloorScope::Full && scope != FloorScope::Full);
    let exact =
        exact.and_then(|floors| floors.floors.last()).filter(|floor| floor.seconds >= (line.from + line.to) / 2.0);
    let was_garbage = exact.is_some_and(|floor| floor.bytes <= from);
    let is_lasting = shape == TrendShape::Rising && line.slope > 0.0 && !was_garbage;
    (is_lasting && run.outgrows_its_age(from, line.end(), YOUNG_GROWTH_BYTES)).then_some(line)
}

fn by_trend(run: &Run) -> RunJudgement {
    let thorough = choice::best(run);
    let is_thorough = thorough.is_some();
    let used = thorough.unwrap_or_else(|| thinned(&run.partial));
    let enough = run.seconds >= SHORTEST_SECONDS && (is_thorough || used.floors.len() >= FEWEST_FLOORS);
    let ceiling = fullness::ceiling(run, used.scope).filter(|_| is_thorough);
    // An `OutOfMemoryError` ends a stuck series with a low floor.
    let until = run.stuck.filter(|stuck| run.is_now(stuck.until)).map_or(f64::INFINITY, |stuck| stuck.until);
    let below_ceiling =
        before_ceiling(&used.floors[..used.floors.partition_point(|floor| floor.seconds <= until)], ceiling);
    let Some((shape, line)) = trend::shape(below_ceiling).filter(|_| enough) else {
        return too_little(run, used);
    };
    let (after, count, rate) = (scope_words(used.scope), used.floors.len(), bytes(line.slope));
    let can_prove = is_thorough && count >= FEWEST_FLOORS;
    if let Some(line) =
        lasting_rise(run, used.scope, below_ceiling).filter(|_| can_prove && shape == TrendShape::Rising)
    {
        return leak(run, used, line, "");
    }
    let stairs = climbs::stairs(run, run.after_loading(&used.floors))
        .filter(|(_, line)| can_prove && run.outgrows_its_age(line.at(line.from), line.end(), YOUNG_GROWTH_BYTES));
    let is_loose = run.has_loose_floors(used.scope);
    let has_levelled = || {
        climbs::has_surely_levelled(&used.floors, &line, if is_loose { LOOSE_RATE.1 } else { 1.0 })
            && (!is_loose || loose::outlasts_its_garbage(&used.floors))
    };
    let is_unsure =
        shape == TrendShape::Flat && is_thorough && is_loose && loose::could_hide_a_leak(&used.floors, &line);
    let shape = if is_unsure { TrendShape::Scattered } else { shape };
    let (doubt, missing) = match (shape, stairs) {
        (_, Some((Stairs::Climbing(steps), line))) => return leak(run, used, line, &format!(" in {steps} steps")),
        (TrendShape::Rising | TrendShape::Slowing, _) if !is_thorough => {
            (format!("rises at {rate}/s, but that may be garbage which no collection has looked at"), more_floors(run))
        }
        (TrendShape::Rising | TrendShape::Slowing, _) if !can_prove => {
            (format!("rises at {rate}/s, but two floors cannot tell a leak from warm-up"), more_floors(run))
        }
        (TrendShape::Rising, _) => {
            ("rises, but no more than that of any process which has just started".into(), longer_run(run))
        }
        (TrendShape::Slowing, _) => (format!("still rises, at {rate}/s, but ever more slowly"), longer_run(run)),
        (_, Some((Stairs::Idle, _))) => (
            "rose under load, and is level only since the load stopped".into(),
            "More of the same process under load.".into(),
        ),
        (_, Some((Stairs::Resting, _))) => ("has risen in two steps, and may take another".into(), longer_run(run)),
        (TrendShape::Scattered, None) => {
            ("scatters too widely to show a trend".into(), if can_prove { longer_run(run) } else { more_floors(run) })
        }
        (TrendShape::Levelled, None) if !has_levelled() => {
            ("has risen, and has been level for too short a time to trust".into(), longer_run(run))
        }
        (TrendShape::Levelled, None) => {
            let (start, level) = (bytes(used.floors[0].bytes), bytes(used.floors[count - 1].bytes));
            let reason =
                format!("There is no leak. The floor after {after} rose from {start}, then levelled at {level}.");
            return RunJudgement::new(MemoryVerdict::Warmup, reason, used, Some(line));
        }
        // One collection of the whole heap ends a climb of partial floors, but may leave a leak under it.
        (TrendShape::Flat, None) if !is_thorough && 2.0 * line.bounds().0 * (line.to - line.from) > line.end_bytes => {
            ("climbed and fell back, and one fall cannot show whether something stays".into(), more_floors(run))
        }
        (TrendShape::Flat, None) => {
            let (verdict, reason) = flat(run, &used, is_thorough);
            return RunJudgement::new(verdict, format!("There is no leak. {reason}"), used, Some(line));
        }
    };
    RunJudgement::inconclusive(format!("The floor after {after} {doubt}."), missing, used, Some(line))
}

/// The floors from before the heap filled, since the rest can only be level.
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
            format!(
                "{flat}. Floors after {partial} climb to {}, but collections of the whole heap free that.",
                bytes(top)
            ),
        );
    }
    let is_in_trouble = fullness::now(run).is_some() || run.thrash().is_some();
    let cost = if is_in_trouble { "" } else { " The cost is allocation, not retention." };
    match run.alloc_bytes_per_s {
        Some(rate) if rate >= HEAVY_BYTES_PER_S && rate * HEAVY_TURNOVER_SECONDS >= level => {
            (MemoryVerdict::Churn, format!("{flat} while {}/s is allocated.{cost}", bytes(rate)))
        }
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
        None if run.footprint.is_some() => (
            "The size of the process is known, but not what its heap keeps.".into(),
            "A GC log (`-Xlog:gc*`) of the same process, or the agent's `--jvm-profile`.".into(),
        ),
        None => (
            "Histograms and heap dumps show what is on the heap, but not whether it keeps growing.".into(),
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
    RunJudgement::inconclusive(reason, missing, used, None)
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
