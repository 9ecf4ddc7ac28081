//! Turns a JVM's collections into runs: finds its restarts, its floors by scope and its allocation rate.

use std::collections::BTreeMap;

use tepui_schemas::Timestamp;

use super::choice::capped;
use super::pauses::Pauses;
use super::run::{FloorScope, Floors, MAX_CANDIDATES, Run};
use super::trend::Floor;
use super::{fullness, youth};
use crate::names::starts_with_any;

/// Causes that mean somebody asked for the collection: someone who is looking into the process, or its own code.
/// `System` is JDK 6's word.
const BY_AN_OPERATOR: [&str; 3] = ["Heap Inspection", "Heap Dump", "Diagnostic Command"];
const BY_THE_PROGRAM: [&str; 4] = ["System", "JvmtiEnv", "WhiteBox", "Explicit"];
/// The JVM's last try before it throws `OutOfMemoryError: Metaspace`, since JDK 9 and before.
const OUT_OF_METASPACE: [&str; 2] = ["Metadata GC Clear Soft References", "Last ditch collection"];

/// Records are stamped when they start or when they end, so uptime can step back this far in one run.
const REORDERING_SECONDS: f64 = 120.0;
/// In one run, dates and uptimes advance together to within this. More is a restart, and not a corrected clock.
const CLOCK_DRIFT_SECONDS: f64 = 5.0;
/// A concurrent cycle takes a number of its own and is reported late, so numbers can skip this far with nothing lost.
const MOST_SKIPPED_IDS: i64 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Collection<'a> {
    pub time: Timestamp,
    pub event: EventView<'a>,
}

/// The fields of a [`GcEvent`](tepui_schemas::GcEvent) that the analysis uses. It borrows its text from the columns that
/// it was read from.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventView<'a> {
    pub uptime: Option<f64>,
    pub collector: &'a str,
    pub scope: &'a str,
    pub cause: Option<&'a str>,
    pub pause_seconds: Option<f64>,
    pub before_bytes: Option<i64>,
    pub after_bytes: Option<i64>,
    pub capacity_bytes: Option<i64>,
    pub limit_bytes: Option<i64>,
    pub live_bytes: Option<i64>,
    pub allocated_bytes: Option<i64>,
    pub duration_seconds: Option<f64>,
    pub gc_id: Option<i64>,
    pub source: &'a str,
    pub metaspace_bytes: Option<i64>,
    pub metaspace_limit_bytes: Option<i64>,
    pub old_bytes: Option<i64>,
    pub old_capacity_bytes: Option<i64>,
    pub failure: Option<&'a str>,
}

impl EventView<'_> {
    pub(super) fn is_by_an_operator(&self) -> bool {
        self.cause.is_some_and(|cause| starts_with_any(cause, &BY_AN_OPERATOR))
    }

    fn is_induced(&self) -> bool {
        self.is_by_an_operator() || self.cause.is_some_and(|cause| starts_with_any(cause, &BY_THE_PROGRAM))
    }

    /// The heap had no room for what was being allocated.
    pub(super) fn is_for_room(&self) -> bool {
        !self.is_induced() && self.cause.is_none_or(|cause| !cause.starts_with("Metadata"))
    }
}

impl Collection<'_> {
    fn is(&self, scope: &str) -> bool {
        self.event.scope == scope
    }

    fn started(&self) -> Option<Timestamp> {
        Some(self.time.plus_micros((self.event.uptime? * -1e6) as i64))
    }
}

pub(super) fn runs(mut collections: Vec<Collection>) -> Vec<Run> {
    collections.sort_by(|a, b| (a.event.source, a.time).cmp(&(b.event.source, b.time)));
    let mut stretches: Vec<&[Collection]> = collections.chunk_by(|a, b| !breaks(a, b)).collect();
    stretches.sort_by(|a, b| {
        let uptime = |stretch: &[Collection]| stretch[0].event.uptime.unwrap_or(0.0);
        uptime(a).total_cmp(&uptime(b)).then(a[0].time.cmp(&b[0].time))
    });
    let mut lives: Vec<Vec<&Collection>> = Vec::new();
    for stretch in stretches {
        let gaps = lives
            .iter_mut()
            .rev()
            .take(MAX_CANDIDATES)
            .filter_map(|life| Some((gap(life.last()?, &stretch[0])?, life)));
        match gaps.min_by(|(a, _), (b, _)| a.total_cmp(b)) {
            Some((_, life)) => life.extend(stretch),
            None => lives.push(stretch.iter().collect()),
        }
    }
    lives.iter().map(|life| run(life)).collect()
}

/// Whether two neighbours in time may belong to different runs.
fn breaks(earlier: &Collection, later: &Collection) -> bool {
    let (a, b) = (&earlier.event, &later.event);
    let restarted = match (a.uptime.zip(b.uptime), a.gc_id.zip(b.gc_id)) {
        (Some((before, after)), _) => {
            let passed = earlier.time.seconds_until(later.time);
            before - after > REORDERING_SECONDS.min(before / 2.0)
                || (passed - (after - before)).abs() > CLOCK_DRIFT_SECONDS
        }
        (None, Some((before, after))) => after < before / 2 && after < 2,
        (None, None) => false,
    };
    restarted || a.source != b.source
}

/// If `next` can continue the run that ends with `last`, how badly they fit.
///
/// A rotated log of uptimes is dated by its mtime, which a copy resets. So dates need not agree: it is enough that
/// uptime goes on, and that `next`'s process did not start after `last`.
fn gap(last: &Collection, next: &Collection) -> Option<f64> {
    let (a, b) = (&last.event, &next.event);
    let same_collector = a.collector == b.collector || a.collector == "unknown" || b.collector == "unknown";
    let numbered_on = a.gc_id.zip(b.gc_id).is_none_or(|(before, after)| after >= before.saturating_sub(1));
    if !same_collector || !numbered_on {
        return None;
    }
    let (Some(before), Some(after)) = (a.uptime, b.uptime) else {
        return (last.time <= next.time).then(|| last.time.seconds_until(next.time));
    };
    let shift = last.started()?.seconds_until(next.started()?);
    // A process that had ended before this one began is not its sequel, whatever its uptime.
    let overlaps = next.started()? < last.time.plus_micros(-1_000) && last.started()? <= next.time;
    // The best fit is the one whose start agrees most. The gap in uptime only breaks ties.
    (after >= before - 1.0 && overlaps).then_some(shift.abs() + (after - before) * 1e-3)
}

fn run(life: &[&Collection]) -> Run {
    let (first, last) = (life[0], life[life.len() - 1]);
    let clock = |collection: &Collection| match first.event.uptime.zip(collection.event.uptime) {
        Some((start, now)) => now - start,
        None => first.time.seconds_until(collection.time),
    };
    let mut timed: Vec<(f64, &Collection)> = life.iter().map(|&collection| (clock(collection), collection)).collect();
    timed.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    // A young collection that turns into a full one is reported after it, with the same figures.
    timed.dedup_by(|(_, young), (_, full)| {
        let (a, b) = (&young.event, &full.event);
        full.is("full") && young.is("young") && a.gc_id.is_some() && a.gc_id < b.gc_id && a.after_bytes == b.after_bytes
    });

    let events = || timed.iter().map(|(_, collection)| &collection.event);
    let collector = events().map(|event| event.collector).rfind(|name| *name != "unknown").unwrap_or("unknown");
    let seconds = timed.last().map_or(0.0, |(seconds, _)| *seconds);
    let capacities = || events().filter_map(|event| event.capacity_bytes);
    let is_collection = |event: &&EventView| matches!(event.scope, "young" | "mixed" | "full" | "cycle");
    // A log with no stamps has only the order of its events, a microsecond apart.
    let has_clock = seconds > timed.len() as f64 * 1e-5;
    let (age, pauses) = (first.event.uptime, Pauses::of(&timed, if has_clock { seconds } else { 0.0 }));
    let (allocated, alloc_bytes_per_s) = allocation(&timed);
    let is_out_of_metaspace = |event: &EventView| event.cause.is_some_and(|cause| OUT_OF_METASPACE.contains(&cause));
    let run = Run {
        age,
        loaded_at: youth::loaded_at(&timed, age),
        has_live_bytes: events().any(|event| event.live_bytes.is_some()),
        metaspace: metaspace_floors(&timed),
        metaspace_limit: events().filter_map(|event| event.metaspace_limit_bytes).next_back().map(|bytes| bytes as f64),
        out_of_metaspace_at: timed.iter().rfind(|(_, it)| is_out_of_metaspace(&it.event)).map(|(seconds, _)| *seconds),
        allocated,
        source: last.event.source.into(),
        collector: collector.into(),
        first: last.time.plus_micros((seconds * -1e6) as i64),
        last: last.time,
        seconds: if has_clock { seconds } else { 0.0 },
        thorough: thorough_floors(&timed, collector),
        partial: Floors { scope: FloorScope::Young, floors: floors_of(&timed, "young", |event| event.after_bytes) },
        alloc_bytes_per_s: alloc_bytes_per_s.filter(|_| has_clock),
        collections: Some(events().filter(is_collection).count() as i64),
        induced: Some(induced(events().filter(is_collection))),
        gc_time_share: pauses
            .as_ref()
            .filter(|_| has_clock)
            .map(|it| ((it.seconds + it.stalled_seconds) / seconds).min(1.0)),
        max_pause_seconds: pauses.as_ref().map(|pauses| pauses.percentiles[3]),
        pauses,
        limit_bytes: events().filter_map(|event| event.limit_bytes).next_back().map(|bytes| bytes as f64),
        committed_bytes: capacities().next_back().map(|bytes| bytes as f64),
        peak_committed_bytes: capacities().max().map(|bytes| bytes as f64),
        ..Run::default()
    };
    Run { stuck: fullness::limit(&run).and_then(|limit| fullness::stuck(&timed, limit)), ..run }
}

/// A run's collections in order, each with its second of the run.
pub(super) type Timed<'a> = [(f64, &'a Collection<'a>)];

fn floor(&(seconds, collection): &(f64, &Collection)) -> Option<Floor> {
    Some(Floor { seconds, bytes: collection.event.after_bytes? as f64 })
}

fn floors_of(timed: &Timed, scope: &str, bytes: fn(&EventView) -> Option<i64>) -> Vec<Floor> {
    let of_scope = timed.iter().filter(|(_, collection)| collection.is(scope));
    of_scope
        .filter_map(|&(seconds, collection)| Some(Floor { seconds, bytes: bytes(&collection.event)? as f64 }))
        .collect()
}

fn thorough_floors(timed: &Timed, collector: &str) -> Vec<Floors> {
    let after = |scope| floors_of(timed, scope, |event| event.after_bytes);
    let cycles = match (collector, floors_of(timed, "cycle", |event| event.live_bytes)) {
        ("cms", _) => after_sweeps(timed),
        (_, live) if !live.is_empty() => live,
        _ => after("cycle"),
    };
    let mixed = if collector == "shenandoah" { after_old_markings(timed) } else { ends_of_mixed_cycles(timed) };
    let mut scopes = vec![(FloorScope::Full, after("full")), (FloorScope::Cycle, cycles), (FloorScope::Mixed, mixed)];
    if collector == "g1" {
        // Empty regions are released at the remark since JDK 11, and at the cleanup before that.
        let frees = |(_, collection): &(f64, &Collection)| {
            collection.is("remark") && collection.event.after_bytes < collection.event.before_bytes
        };
        let scope = if timed.iter().any(frees) { FloorScope::Remark } else { FloorScope::Cleanup };
        scopes.push((scope, after(scope.as_str())));
    }
    scopes
        .into_iter()
        .filter(|(_, floors)| !floors.is_empty())
        .map(|(scope, floors)| Floors { scope, floors })
        .collect()
}

/// Only a collection that marks the whole heap unloads classes. G1 prints the size at the collections after it.
fn metaspace_floors(timed: &Timed) -> Vec<Floor> {
    let (mut floors, mut has_unloaded) = (Vec::new(), false);
    for &(seconds, Collection { event, .. }) in timed {
        has_unloaded |= matches!(event.scope, "full" | "cycle" | "remark");
        if let Some(bytes) = event.metaspace_bytes {
            floors.push((Floor { seconds, bytes: bytes as f64 }, std::mem::take(&mut has_unloaded)));
        }
    }
    capped(floors.into_iter())
}

/// A CMS sweep prints no figure. The next young collection shows what it left.
fn after_sweeps(timed: &Timed) -> Vec<Floor> {
    let steps: Vec<_> =
        timed.iter().filter(|(_, step)| step.is("cycle") || step.is("young") || step.is("full")).collect();
    steps
        .windows(2)
        .filter(|pair| pair[0].1.is("cycle") && pair[1].1.is("young"))
        .filter_map(|pair| floor(pair[1]))
        .collect()
}

/// Generational Shenandoah empties old regions in the young cycles that follow an old marking, and does not say which.
/// If none follows at once, they all hold more new garbage than the marking left, and its own figure is the lowest.
fn after_old_markings(timed: &Timed) -> Vec<Floor> {
    let lowest = |from_marking: &Timed| {
        let young = floors_of(from_marking, "young", |event| event.after_bytes);
        let marked = floor(&from_marking[0]).filter(|_| !young.is_empty());
        young.into_iter().chain(marked).min_by(|a, b| a.bytes.total_cmp(&b.bytes))
    };
    let stretches = timed.chunk_by(|_, (_, next)| !next.is("remark"));
    stretches.filter(|stretch| stretch[0].1.is("remark")).filter_map(lowest).collect()
}

/// The last of each series of mixed collections. A series that the log ends in may not be over.
fn ends_of_mixed_cycles(timed: &Timed) -> Vec<Floor> {
    timed
        .windows(2)
        .filter(|pair| pair[0].1.is("mixed") && !pair[1].1.is("mixed"))
        .filter_map(|pair| floor(&pair[0]))
        .collect()
}

/// What the heap gained between collections: the running total, and the rate. Stretches in which the collector also
/// moved or freed memory unseen are left out of both.
fn allocation(timed: &Timed) -> (Vec<Floor>, Option<f64>) {
    let (mut bytes, mut seconds, mut totals) = (0.0, 0.0, Vec::with_capacity(timed.len()));
    let mut previous: Option<(f64, &EventView)> = None;
    for &(now, Collection { event, .. }) in timed {
        // A CMS sweep, and a G1 cycle from a recording, run beside the young collections.
        if event.scope == "cycle" && matches!(event.collector, "cms" | "g1") {
            previous = previous.filter(|_| event.collector == "g1");
            continue;
        }
        let (Some(before), Some(_)) = (event.before_bytes, event.after_bytes) else { continue };
        if let Some((then, earlier)) = previous.replace((now, event)) {
            let gained = before as f64 - earlier.after_bytes.unwrap_or(0) as f64;
            let between = now - then - event.duration_seconds.unwrap_or(0.0);
            let evacuating = event.collector == "shenandoah" && matches!(earlier.scope, "cleanup" | "phase");
            // A rotated file may be missing.
            let numbers = earlier.gc_id.zip(event.gc_id);
            let lost_events =
                numbers.map_or(earlier.source != event.source, |(a, b)| b.saturating_sub(a) > MOST_SKIPPED_IDS);
            if gained >= 0.0 && between >= 0.0 && !evacuating && !lost_events {
                bytes += gained + event.allocated_bytes.unwrap_or(0) as f64;
                seconds += if event.allocated_bytes.is_some() { now - then } else { between };
            }
        }
        totals.push(Floor { seconds: now, bytes });
    }
    (totals, (seconds > 0.0).then(|| bytes / seconds))
}

fn induced<'a>(collections: impl Iterator<Item = &'a EventView<'a>>) -> (i64, String) {
    let mut by_cause: BTreeMap<&str, i64> = BTreeMap::new();
    // Parallel runs a young collection first, under the same cause.
    let causes = collections.filter(|event| event.scope != "young" || event.collector == "g1");
    for cause in causes.filter(|event| event.is_induced()).filter_map(|event| event.cause) {
        *by_cause.entry(cause).or_default() += 1;
    }
    let commonest = by_cause.iter().max_by_key(|(_, count)| **count).map_or("", |(cause, _)| cause);
    (by_cause.values().sum(), commonest.into())
}
