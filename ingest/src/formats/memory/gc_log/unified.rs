//! Reads the GC logs of JDK 9 and later, under any decorators.
//!
//! ```text
//! [2026-01-05T08:48:29.184+0000][1.443s][info][gc] GC(0) Pause Young (Normal) (G1 Evacuation Pause) 20M->9M(160M) 83.8ms
//! [0.950s][info][gc] GC(0) Garbage Collection (Warmup) 104M(10%)->88M(9%)
//! [1.957s][info][gc] GC(0) Concurrent cleanup 1616M->1254M(1716M) 0.210ms
//! ```
//!
//! Lines are told apart by their words, since the tags may be turned off. The lines for a generation
//! or for Metaspace start with its name and a colon, so they never pass for the heap's.

use std::collections::BTreeMap;

use tepui_schemas::Timestamp;

use super::collection::{self, Collection, Log, Stamp};
use super::figures::{self, Change};
use super::spaces::{self, Spaces};
use crate::formats::starts_with_any;

const BANNERS: [(&str, &str); 6] = [
    ("Using G1", "g1"),
    ("Using Serial", "serial"),
    ("Using Parallel", "parallel"),
    ("Using Concurrent Mark Sweep", "cms"),
    ("Using The Z Garbage Collector", "zgc"),
    ("Using Shenandoah", "shenandoah"),
];

/// For a rotated log, which has no banner.
const COLLECTOR_SIGNS: [(&str, &str); 12] = [
    ("(G1 ", "g1"),
    ("Pause Young (Normal)", "g1"),
    ("Pause Cleanup", "g1"),
    ("Eden regions:", "g1"),
    ("PSYoungGen:", "parallel"),
    ("Pause Full (Ergonomics)", "parallel"),
    ("ParNew:", "cms"),
    ("Concurrent Sweep", "cms"),
    ("Concurrent Preclean", "cms"),
    ("DefNew:", "serial"),
    ("Pause Init Mark", "shenandoah"),
    ("Pause Final Mark", "shenandoah"),
];

const ZGC_TITLES: [&str; 3] = ["Garbage Collection (", "Major Collection (", "Minor Collection ("];

/// ZGC runs a major and a minor collection at once; any more open cycles were abandoned.
const MAX_OPEN_CYCLES: usize = 8;

/// What the lines of a ZGC cycle say before the line that ends it.
#[derive(Default)]
struct ZgcCycle {
    started: Stamp,
    pause_seconds: Option<f64>,
    young_live: Option<i64>,
    old_live: Option<i64>,
    allocated: Option<i64>,
    capacity: Option<i64>,
    spaces: Spaces,
}

#[derive(Default)]
pub(super) struct Unified {
    zgc_cycles: BTreeMap<i64, ZgcCycle>,
    /// Shenandoah's first cleanup, which also ends the cycle if there was nothing to evacuate.
    first_cleanup: Option<(Collection, &'static str)>,
    updated_references: bool,
    /// Why Shenandoah's next cycle runs.
    trigger: Option<String>,
    /// What has been said of a collection before the line that ends it.
    spaces: (Option<i64>, Spaces),
    region_bytes: Option<i64>,
    /// Lines that were cut short.
    pub(super) broken: u64,
}

/// `Pause Young (Normal) 20M->9M(160M) 83.8ms`, taken apart.
struct Message<'a> {
    title: &'a str,
    change: Option<Change>,
    seconds: Option<f64>,
}

impl<'a> Message<'a> {
    fn parse(text: &'a str) -> Self {
        let change = text.find("->").and_then(|arrow| Change::around(text, arrow));
        let last = text.trim_end();
        let time = [("ms", 1e-3), ("s", 1.0)].into_iter().find_map(|(unit, scale)| {
            let before_unit = last.strip_suffix(unit)?.trim_end();
            let number = figures::trailing_number(before_unit);
            Some((before_unit.len() - number.len(), figures::decimal(number)? * scale))
        });
        let title_end = change.map(|change| change.start).or(time.map(|(start, _)| start)).unwrap_or(last.len());
        Self { title: text[..title_end].trim_end(), change, seconds: time.map(|(_, seconds)| seconds) }
    }
}

impl Unified {
    /// Returns whether the line was one of this style. `started` says that an earlier line was a GC log's.
    pub(super) fn line(&mut self, line: &str, started: bool, log: &mut Log) -> bool {
        let Some((decorators, gc_id, text)) = split_at_gc_id(line) else {
            let decorated = line.starts_with('[') && ["][gc", "][info", "][debug"].iter().any(|tag| line.contains(tag));
            let bare_banner = || BANNERS.iter().any(|(banner, _)| line.ends_with(banner));
            return ((started || decorated || bare_banner()) && self.unnumbered(line, log)) || decorated;
        };
        // A process that was killed in mid-line is followed by the next one's first line.
        let (text, next_line) = text.split_at(text.find("s[").or(text.find(")[")).map_or(text.len(), |at| at + 1));
        self.message(|| stamp(decorators), Some(gc_id), text, log);
        if !next_line.is_empty() {
            self.unnumbered(next_line, log);
        }
        true
    }

    fn unnumbered(&mut self, line: &str, log: &mut Log) -> bool {
        if let Some(&(_, collector)) = BANNERS.iter().find(|(banner, _)| line.trim_end().ends_with(banner)) {
            self.end(log);
            self.zgc_cycles.clear();
            log.set_collector(collector);
        } else if let Some((_, text)) = line.split_once("Max Capacity: ").filter(|(head, _)| !head.ends_with("Soft ")) {
            log.limit_bytes = figures::size(text).map(|(bytes, _)| bytes);
        } else if let Some(bytes) = early_limit(line) {
            log.limit_bytes = Some(bytes);
        } else if let Some((_, text)) = line.split_once("Heap Region Size: ").or(line.split_once("Heap region size: "))
        {
            self.region_bytes = figures::size(text).map(|(bytes, _)| bytes);
        } else if let Some(at) = line.find("Allocation Stall (") {
            self.stall(stamp(&line[..at]), &line[at..], log);
        } else if let Some(at) = line.find("] Metaspace: ").filter(|_| log.collector == Some("shenandoah")) {
            self.after_cycle(&line[at + 2..], log);
        } else if line.contains("] jvm_args: ") {
            log.read_limits(line);
        } else if let Some((_, reason)) = line.split_once("Trigger").and_then(|(_, rest)| rest.split_once(": ")) {
            self.trigger = Some(trigger_cause(reason));
        } else {
            return false;
        }
        true
    }

    /// Allocation Stall (http-nio-8080-exec-1) 12.345ms
    fn stall(&mut self, stamp: Stamp, text: &str, log: &mut Log) {
        let Some(seconds) = Message::parse(text).seconds else {
            self.broken += 1;
            return;
        };
        log.set_collector("zgc");
        let mut stall = Collection::new(stamp, "stall");
        stall.mark(text);
        stall.event.cause = Some("Allocation Stall".into());
        stall.event.duration_seconds = Some(seconds);
        log.push(stall);
    }

    /// Reads a line that describes the collection before it, as Shenandoah's do.
    pub(super) fn after_cycle(&mut self, text: &str, log: &mut Log) {
        let last = self.first_cleanup.as_mut().map(|(cleanup, _)| cleanup).or(log.finished.last_mut());
        if let Some(last) = last.filter(|last| last.event.scope != "pause") {
            let mut spaces = Spaces::default();
            spaces.read(text, None);
            Spaces { failure: None, ..spaces }.fill(&mut last.event);
        }
    }

    fn detail(&mut self, gc_id: Option<i64>, text: &str, log: &mut Log) {
        let follows = |last: &Collection| last.event.gc_id == gc_id && text.starts_with("Old: ");
        if log.collector == Some("shenandoah") {
            if text.starts_with("At end of") || text.starts_with("Metaspace: ") {
                self.after_cycle(text, log);
            }
        } else if log.finished.last().is_some_and(follows) {
            self.after_cycle(text, log);
        } else if !text.starts_with("Old: ") {
            // A failed promotion is logged under the young collection's number, and the full one's lines come between.
            if self.spaces.0 != gc_id && self.spaces.1.failure.is_none() {
                self.spaces = (gc_id, Spaces::default());
            }
            self.spaces.1.read(text, self.region_bytes);
        }
    }

    /// Reads the text that follows `GC(n)`. Shenandoah on JDK 8 prints the same texts in brackets.
    pub(super) fn message(&mut self, stamp: impl Fn() -> Stamp, gc_id: Option<i64>, text: &str, log: &mut Log) {
        if log.collector.is_none() {
            log.learn_collector(text, &COLLECTOR_SIGNS);
        }
        let is_zgc_line = starts_with_any(text, &ZGC_TITLES);
        if is_zgc_line || (log.collector.is_none_or(|name| name == "zgc") && text.contains("Pause Mark ")) {
            log.set_collector("zgc");
        }
        match (log.collector, gc_id) {
            (Some("zgc"), Some(gc_id)) if is_zgc_line => self.zgc_collection(stamp(), gc_id, text, log),
            (Some("zgc"), Some(gc_id)) => self.zgc_detail(&stamp, gc_id, text, log),
            _ if text.starts_with("Pause ") => self.pause(stamp(), gc_id, text, log),
            _ if text.starts_with("Concurrent ") && !text.starts_with("Concurrent mode") => {
                self.concurrent(&stamp, gc_id, text, log)
            }
            _ => self.detail(gc_id, text, log),
        }
    }

    fn pause(&mut self, stamp: Stamp, gc_id: Option<i64>, text: &str, log: &mut Log) {
        let Message { title, change, seconds } = Message::parse(text);
        if seconds.is_none() {
            // With no arrow, this is the line that announces the pause.
            self.broken += u64::from(text.contains("->"));
            return;
        }
        let is = |kind: &str| title["Pause".len()..].trim_start().starts_with(kind);
        let scope = match () {
            () if is("Mixed") || title.contains("(Mixed)") => "mixed",
            () if is("Young") || (is("Initial Mark") && title.contains('(')) => "young",
            () if is("Degenerated") && title.contains("(Young)") => "young",
            () if is("Full") => "full",
            () if is("Degenerated") => "cycle",
            () if is("Remark") => "remark",
            () if is("Cleanup") => "cleanup",
            () => "pause",
        };
        if is("Init Mark") {
            self.end(log);
        } else if is("Degenerated") || is("Full") || title.contains("Update Refs") {
            self.updated_references = title.contains("Update Refs") && !is("Degenerated");
            self.first_cleanup.take().into_iter().for_each(|(cleanup, _)| log.push(cleanup));
        }
        let mut collection = Collection::new(stamp, scope);
        collection.mark(text);
        collection.event.gc_id = gc_id;
        collection.event.pause_seconds = seconds;
        collection.event.cause = match log.collector {
            Some("shenandoah") => self.trigger.clone().filter(|_| scope != "pause"),
            _ => collection::cause(title),
        };
        change.into_iter().for_each(|change| collection.set_heap(change));
        collection.event.failure = spaces::failure_in(title).map(Into::into);
        let (described, spaces) = std::mem::take(&mut self.spaces);
        if described == gc_id || spaces.failure.is_some() {
            spaces.fill(&mut collection.event);
            // Serial and CMS run a full collection inside the young one, and describe only the outer.
            let is_inner = |last: &&mut Collection| last.event.scope == "full" && last.event.gc_id > gc_id;
            log.finished.last_mut().filter(is_inner).into_iter().for_each(|inner| spaces.fill(&mut inner.event));
        }
        log.push(collection);
    }

    fn concurrent(&mut self, stamp: &impl Fn() -> Stamp, gc_id: Option<i64>, text: &str, log: &mut Log) {
        let Message { title, change, seconds } = Message::parse(text);
        if change.is_none() && !(title == "Concurrent Sweep" && seconds.is_some()) {
            return;
        }
        let mut collection = Collection::new(stamp(), "cycle");
        collection.mark(text);
        collection.event.gc_id = gc_id;
        let Some(change) = change else { return log.push(collection) };
        log.set_collector("shenandoah");
        collection.set_heap(change);
        collection.event.duration_seconds = seconds;
        let final_scope = if title.contains("(Young)") { "young" } else { "cycle" };
        let is_old = title.contains("(Old)");
        if is_old || !title.starts_with("Concurrent cleanup") {
            // Early releases give a figure with every phase.
            collection.event.scope = if is_old { "remark" } else { "phase" }.into();
            return log.push(collection);
        }
        collection.event.cause = self.trigger.clone();
        if std::mem::take(&mut self.updated_references) {
            collection.event.scope = final_scope.into();
            log.push(collection);
        } else {
            collection.event.scope = "cleanup".into();
            self.end(log);
            self.first_cleanup = Some((collection, final_scope));
        }
    }

    fn zgc_cycle(&mut self, stamp: &impl Fn() -> Stamp, gc_id: i64) -> &mut ZgcCycle {
        if self.zgc_cycles.len() >= MAX_OPEN_CYCLES && !self.zgc_cycles.contains_key(&gc_id) {
            self.zgc_cycles.pop_first();
        }
        self.zgc_cycles.entry(gc_id).or_insert_with(|| ZgcCycle { started: stamp(), ..ZgcCycle::default() })
    }

    /// ```text
    /// Y: Pause Mark Start (Major) 0.033ms
    ///      Live:         -                65M (7%)           65M (7%)           65M (7%)
    /// ```
    fn zgc_detail(&mut self, stamp: &impl Fn() -> Stamp, gc_id: i64, text: &str, log: &mut Log) {
        let (generation, text) = match text.split_at_checked(3) {
            Some((generation @ ("Y: " | "y: " | "O: "), rest)) => (generation, rest.trim_start()),
            _ => ("", text.trim_start()),
        };
        let sizes = || text.split_whitespace().filter_map(figures::size).map(|(bytes, _)| bytes);
        if text.starts_with("Max Capacity:") {
            log.limit_bytes = sizes().next();
        } else if text.starts_with("Pause ") {
            let cycle = self.zgc_cycle(stamp, gc_id);
            if let Some(seconds) = Message::parse(text).seconds {
                *cycle.pause_seconds.get_or_insert(0.0) += seconds;
            }
        } else if text.starts_with("Live:") {
            let cycle = self.zgc_cycle(stamp, gc_id);
            // The first column is taken before anything is promoted, and so counted twice.
            *(if generation == "O: " { &mut cycle.old_live } else { &mut cycle.young_live }) = sizes().next();
        } else if text.starts_with("Metaspace:") {
            self.zgc_cycle(stamp, gc_id).spaces.read(text, None);
        } else if text.starts_with("Used:") && generation == "O: " {
            // The heap's table comes first, and the old generation's replaces it.
            self.zgc_cycle(stamp, gc_id).spaces.old = sizes().nth(3);
        } else if text.starts_with("Capacity:") {
            self.zgc_cycle(stamp, gc_id).capacity = sizes().nth(3);
        } else if text.starts_with("Allocated:") && matches!(generation, "" | "y: ") {
            self.zgc_cycle(stamp, gc_id).allocated = sizes().next_back();
        }
    }

    fn zgc_collection(&mut self, stamp: Stamp, gc_id: i64, text: &str, log: &mut Log) {
        let Message { title, change, seconds } = Message::parse(text);
        let Some(change) = change else {
            self.broken += u64::from(text.contains("->"));
            self.zgc_cycle(&|| stamp, gc_id);
            return;
        };
        let cycle = self.zgc_cycles.remove(&gc_id).unwrap_or_default();
        log.limit_bytes = log.limit_bytes.or_else(|| zgc_limit(change, &text[change.start..]));
        let minor = title.starts_with("Minor");
        let mut collection = Collection::new(stamp, if minor { "young" } else { "cycle" });
        collection.set_heap(change);
        collection.mark(title);
        let event = &mut collection.event;
        event.gc_id = Some(gc_id);
        cycle.spaces.fill(event);
        event.cause = collection::cause(title);
        event.pause_seconds = cycle.pause_seconds;
        event.capacity_bytes = cycle.capacity;
        event.allocated_bytes = cycle.allocated;
        event.duration_seconds = seconds.or(stamp.uptime.zip(cycle.started.uptime).map(|(end, start)| end - start));
        if !minor {
            event.live_bytes = cycle.young_live.map(|young| young.saturating_add(cycle.old_live.unwrap_or(0)));
        }
        log.push(collection);
    }

    /// Ends a Shenandoah cycle that had only its first cleanup.
    pub(super) fn end(&mut self, log: &mut Log) {
        self.updated_references = false;
        if let Some((mut cleanup, final_scope)) = self.first_cleanup.take() {
            cleanup.event.scope = final_scope.into();
            log.push(cleanup);
        }
    }
}

/// The maximum heap, as JDK 9 to 14 state it.
///
/// ```text
/// Heap address: 0x00000000f0000000, size: 256 MB, Compressed Oops mode: 32-bit
/// Minimum heap 8388608  Initial heap 130023424  Maximum heap 2051014656
/// ```
fn early_limit(line: &str) -> Option<i64> {
    if let Some((_, bytes)) = line.split_once("  Maximum heap ") {
        return bytes.trim().parse().ok();
    }
    let (_, size) = line.split_once("Heap address: ")?.1.split_once(", size: ")?;
    size.split_once(" MB")?.0.parse::<i64>().ok()?.checked_mul(1 << 20)
}

/// The maximum heap, to within 1%, from the `104M(81%)` that starts `figures`. A small percentage is too coarse.
fn zgc_limit(change: Change, figures: &str) -> Option<i64> {
    let (percent, _) =
        figures::leading_decimal(figures.split_once('(')?.1).filter(|(_, unit)| unit.starts_with('%'))?;
    (percent >= 50.0).then(|| (change.before as f64 * 100.0 / percent) as i64)
}

/// `System.gc()` from `Explicit GC request (System.gc())`; the words before any figure from the others.
fn trigger_cause(reason: &str) -> String {
    let requested = figures::groups(reason).next().filter(|_| reason.contains("request"));
    let words = || reason.split(|letter: char| letter == '(' || letter.is_ascii_digit()).next().unwrap_or_default();
    collection::shortened(requested.unwrap_or_else(words).trim())
}

/// The text before `GC(7) `, the number, and the text after.
fn split_at_gc_id(line: &str) -> Option<(&str, i64, &str)> {
    let (decorators, rest) = line.split_once("GC(")?;
    let (number, text) = rest.split_once(')')?;
    Some((decorators, number.parse().ok()?, text.trim_start()))
}

/// Epoch milliseconds are above this since 2001, and no uptime is.
const EPOCH_MILLIS: f64 = 1e12;

/// `[2026-01-05T08:48:29.184+0000][1.443s][1443ms][1443000000ns][info][gc]`, in any selection.
fn stamp(decorators: &str) -> Stamp {
    let mut stamp = Stamp::default();
    let mut nanos = None;
    for decorator in decorators.split('[').skip(1).filter_map(|rest| rest.split_once(']')) {
        let decorator = decorator.0.trim();
        match figures::leading_decimal(decorator) {
            Some((seconds, "s")) => stamp.uptime = Some(seconds),
            Some((millis, "ms")) if millis >= EPOCH_MILLIS => {
                stamp.date.get_or_insert(Timestamp::from_micros((millis * 1e3) as i64));
            }
            Some((millis, "ms")) => stamp.uptime = stamp.uptime.or(Some(millis / 1e3)),
            // Of the two in nanoseconds the uptime comes last. The other is at least a steady clock.
            Some((count, "ns")) => nanos = Some(count / 1e9),
            Some((_, rest)) if rest.starts_with('-') => stamp.date = figures::date(decorator).or(stamp.date),
            _ => {}
        }
    }
    Stamp { uptime: stamp.uptime.or(nanos), ..stamp }
}
