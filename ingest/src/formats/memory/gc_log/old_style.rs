//! Reads the GC logs of JDK 8 and earlier.
//!
//! A record can span lines, and other threads write into the middle of it, so brackets cannot be
//! trusted to pair up. Instead a line is scanned for three marks: an opener, a change and a time.
//! A change that follows a colon belongs to a generation or to Metaspace; any other is the heap's.
//!
//! ```text
//! 1.053: [GC (Allocation Failure) 1.053: [ParNew: 2184K->257K(2457K), 0.014 secs] 2184K->257K(7919K), 0.015 secs]
//! 24.263: [GC pause (young), 0.0052520 secs]
//!    [Eden: 24.0M(24.0M)->0.0B(30.0M) Survivors: 0.0B->3072.0K Heap: 33.6M(256.0M)->13.9M(256.0M)]
//! ```

use std::sync::LazyLock;

use memchr::memchr3_iter;
use regex::Regex;

use super::collection::{self, Collection, Log, Stamp};
use super::figures::{self, Change, DATE_LENGTH};
use super::spaces::{self, Spaces};
use crate::formats::{pattern, starts_with_any};

const COLLECTOR_SIGNS: [(&str, &str); 12] = [
    ("[PSYoungGen", "parallel"),
    ("[ParNew", "cms"),
    ("[ASParNew", "cms"),
    ("[CMS", "cms"),
    ("[1 CMS", "cms"),
    ("[GC (CMS", "cms"),
    ("[GC pause", "g1"),
    ("[GC remark", "g1"),
    ("[GC cleanup", "g1"),
    ("[Eden: ", "g1"),
    ("[Tenured", "serial"),
    ("[DefNew", "serial"),
];

const COLLECTOR_FLAGS: [(&str, &str); 6] = [
    ("+UseConcMarkSweepGC", "cms"),
    ("+UseG1GC", "g1"),
    ("+UseShenandoahGC", "shenandoah"),
    ("+UseParallelGC", "parallel"),
    ("+UseParallelOldGC", "parallel"),
    ("+UseSerialGC", "serial"),
];

/// A collection that starts as a young one is a full one if any of these is in it.
const OLD_GENERATION_SIGNS: [&str; 3] = ["[Tenured", "[CMS", "[ASCMS"];

/// These start like a collection, but are a part of one or run beside the application.
const NOT_OPENERS: [&str; 4] = ["[GC concurrent", "[GC ref-proc", "[GC Worker", "[GC Ergonomics"];

#[derive(Clone, Copy)]
enum Part {
    Young,
    Old,
    Metaspace,
}

const PARTS: [(&str, Part); 14] = [
    ("[PSYoungGen", Part::Young),
    ("[ParNew", Part::Young),
    ("[ASParNew", Part::Young),
    ("[DefNew", Part::Young),
    ("[Metaspace", Part::Metaspace),
    ("[PSPermGen", Part::Metaspace),
    ("[Perm", Part::Metaspace),
    ("[CMS Perm", Part::Metaspace),
    ("[ASCMS Perm", Part::Metaspace),
    ("[ParOldGen", Part::Old),
    ("[PSOldGen", Part::Old),
    ("[Tenured", Part::Old),
    ("[CMS", Part::Old),
    ("[ASCMS", Part::Old),
];

#[derive(Default)]
struct Record {
    collection: Collection,
    /// Its own closing time has been read, so later times belong to something else.
    timed: bool,
    /// Its last part has been read, so the next time is its own.
    closing: bool,
    /// The part whose figure comes next. Its name can be lines back.
    part: Option<Part>,
    /// The young generation afterwards, and its size.
    young: Option<(i64, Option<i64>)>,
    spaces: Spaces,
    /// `-XX:+PrintHeapAtGC` is describing the heap that this collection left.
    in_heap_after: bool,
}

impl Record {
    fn read_part(&mut self, change: Change) {
        match self.part.take() {
            Some(Part::Young) => self.young = Some((change.after, change.capacity)),
            Some(Part::Old) => self.spaces.set_old(change),
            Some(Part::Metaspace) => self.spaces.metaspace = Some(change.after),
            None => {}
        }
    }

    /// ```text
    /// [Eden: 24.0M(24.0M)->0.0B(30.0M) Survivors: 0.0B->3072.0K Heap: …
    ///  Metaspace       used 2650K, capacity 4486K, committed 4864K, reserved 1056768K
    /// ```
    fn read_line(&mut self, line: &str) {
        self.spaces.failure = spaces::failure_in(line).or(self.spaces.failure);
        let after = |name: &str| Some(figures::size(line.split_once(name)?.1.split_once("->")?.1)?.0);
        let text = line.trim_start();
        if text.starts_with("[Eden: ") {
            self.young = after("Eden: ").zip(after("Survivors: ")).map(|(a, b)| (a.saturating_add(b), None));
        } else if text.starts_with(['H', '{', '}']) {
            self.in_heap_after = text.starts_with("Heap after");
        } else if let Some(sizes) = text.strip_prefix("Metaspace ").filter(|_| self.in_heap_after) {
            let used = sizes.trim_start().strip_prefix("used ").and_then(figures::size);
            self.spaces.metaspace = used.map(|(bytes, _)| bytes).or(self.spaces.metaspace);
        }
    }

    /// A young collection gives no figure for the old generation, which is the rest of the heap.
    fn into_collection(mut self) -> Collection {
        let event = &mut self.collection.event;
        if let (None, Some((young, young_capacity))) = (self.spaces.old, self.young) {
            let rest = |heap: Option<i64>, young: Option<i64>| Some(heap?.saturating_sub(young?).max(0));
            self.spaces.old = rest(event.after_bytes, Some(young));
            self.spaces.old_capacity = rest(event.capacity_bytes, young_capacity);
        }
        self.spaces.fill(event);
        self.collection
    }
}

#[derive(Default)]
pub(super) struct OldStyle {
    open: Option<Record>,
    /// A CMS remark, while the young collection inside it is being read.
    remark: Option<Collection>,
    /// Records that ended with neither a time nor a heap figure, and figures with no record.
    pub(super) broken: u64,
}

impl OldStyle {
    pub(super) fn line(&mut self, line: &str, log: &mut Log) {
        if let Some((_, flags)) = line.split_once("CommandLine flags:") {
            self.finish(log);
            log.learn_collector(flags, &COLLECTOR_FLAGS);
            return log.read_limits(flags);
        }
        let mut read_to = 0;
        for at in memchr3_iter(b'[', b']', b'>', line.as_bytes()) {
            if at < read_to {
                continue;
            }
            match line.as_bytes()[at] {
                b'[' => read_to = self.bracket(line, at, log),
                b']' => self.closing_time(&line[..at]),
                _ if line[..at].ends_with('-') => self.change(line, at - 1),
                _ => {}
            }
        }
        if line.contains("concurrent mode") {
            self.widen_to_full();
        }
        self.open.iter_mut().for_each(|record| record.read_line(line));
    }

    /// Reads what the `[` at `at` opens, and returns how far the line has been dealt with.
    fn bracket(&mut self, line: &str, at: usize, log: &mut Log) -> usize {
        let text = &line[at..];
        let closed = || at + text.find(']').map_or(text.len(), |close| close + 1);
        if let Some(&(_, collector)) = COLLECTOR_SIGNS.iter().find(|(sign, _)| text.starts_with(sign)) {
            // CMS can run over the serial young collector.
            if (collector, log.collector) != ("serial", Some("cms")) {
                log.set_collector(collector);
            }
        }
        if starts_with_any(text, &NOT_OPENERS) {
            return closed();
        }
        let part = PARTS.iter().find(|(name, _)| text.starts_with(name) && !text[name.len()..].starts_with('-'));
        if let (Some(&(_, part)), Some(record)) = (part, &mut self.open) {
            record.part = Some(part);
        }
        let is_indented = at > 1 && line.starts_with("  ") && line[..at].ends_with("  ");
        if !is_indented && (text.starts_with("[GC") || text.starts_with("[Full GC")) {
            self.start(text, stamp_before(&line[..at]), log);
        } else if let Some(phase) = text.strip_prefix("[CMS-concurrent-").or(text.strip_prefix("[ASCMS-concurrent-")) {
            // A sweep that ends inside another record was taken over by a full collection.
            if phase.starts_with("sweep:") && self.open.as_ref().is_none_or(|record| record.timed) {
                self.finish(log);
                log.push(Collection::new(stamp_before(&line[..at]), "cycle"));
            }
            return closed();
        } else if text.starts_with("[1 CMS-remark") || text.starts_with("[1 ASCMS-remark") {
            self.resume_remark(log);
            self.open.iter_mut().for_each(|record| record.closing = true);
        } else if text.starts_with("[YG occupancy") {
            self.set_scope("remark");
        } else if text.starts_with("[1 CMS-initial-mark") || text.starts_with("[1 ASCMS-initial-mark") {
            self.set_scope("pause");
        } else if starts_with_any(text, &OLD_GENERATION_SIGNS) {
            self.widen_to_full();
        } else if let (true, Some(record)) = (text.starts_with("[Times"), &mut self.open) {
            // The times of a concurrent phase can land in a record that has not reached its figure.
            let event = &record.collection.event;
            record.timed |= event.after_bytes.is_some() || matches!(event.scope.as_str(), "pause" | "remark");
            return closed();
        }
        at
    }

    fn start(&mut self, text: &str, stamp: Stamp, log: &mut Log) {
        let title = text[1..].split(['[', ']', ',']).next().unwrap_or_default();
        let scope = if gives_occupancy_alone(text) {
            log.set_collector("cms");
            "pause"
        } else if text.starts_with("[Full") {
            "full"
        } else if title.contains("(mixed)") || title.contains("(partial)") {
            "mixed"
        } else if title.starts_with("GC remark") {
            "remark"
        } else if title.starts_with("GC cleanup") {
            "cleanup"
        } else {
            "young"
        };
        let in_remark = |record: &mut Record| {
            let event = &record.collection.event;
            event.scope == "remark" && event.pause_seconds.is_none()
        };
        match self.open.take_if(in_remark) {
            Some(record) => self.remark = Some(record.collection),
            None => self.finish(log),
        }
        let mut collection = Collection::new(stamp, scope);
        collection.event.cause = collection::cause(title);
        collection.mark(title);
        self.open = Some(Record { collection, ..Record::default() });
    }

    /// The remark's time covers the young collection inside it, which has a row of its own.
    fn resume_remark(&mut self, log: &mut Log) {
        let Some(mut remark) = self.remark.take() else {
            return self.set_scope("remark");
        };
        remark.event.duration_seconds = self.open.as_ref().and_then(|inner| inner.collection.event.pause_seconds);
        self.finish(log);
        self.open = Some(Record { collection: remark, ..Record::default() });
    }

    fn set_scope(&mut self, scope: &str) {
        if let Some(record) = self.open.as_mut().filter(|record| !record.timed) {
            record.collection.event.scope = scope.into();
        }
    }

    fn widen_to_full(&mut self) {
        if let Some(record) = self.open.as_mut().filter(|record| record.collection.event.scope == "young") {
            record.collection.event.scope = "full".into();
        }
    }

    fn change(&mut self, line: &str, arrow: usize) {
        let Some(change) = Change::around(line, arrow) else { return };
        let label = line[..change.start].trim_end();
        let in_details = label.ends_with("Heap:");
        if label.ends_with(':') && !in_details {
            return self.open.iter_mut().for_each(|record| record.read_part(change));
        }
        match &mut self.open {
            // A full collection in G1 gives its figure twice, the second time more exactly.
            Some(record) if in_details || record.collection.event.after_bytes.is_none() => {
                if record.collection.event.after_bytes.is_none() {
                    record.collection.mark(&line[change.start..change.end]);
                }
                record.collection.set_heap(change);
                record.timed |= in_details || label.ends_with('[');
            }
            _ => self.broken += 1,
        }
    }

    /// `before` ends where a `]` is. The longest time in a record is its own; the others are its parts'.
    fn closing_time(&mut self, before: &str) {
        let Some(record) = self.open.as_mut().filter(|record| !record.timed) else { return };
        let Some(text) = before.strip_suffix(" secs") else { return };
        let number = figures::trailing_number(text);
        let Some(seconds) = figures::decimal(number) else { return };
        if text[..text.len() - number.len()].trim_end().ends_with(',') {
            let event = &mut record.collection.event;
            event.pause_seconds = Some(event.pause_seconds.map_or(seconds, |longest| longest.max(seconds)));
            record.timed = record.closing || event.after_bytes.is_some();
        }
    }

    /// Ends the open record.
    pub(super) fn finish(&mut self, log: &mut Log) {
        let Some(mut collection) = self.open.take().map(Record::into_collection) else { return };
        let event = &mut collection.event;
        if let (Some(inner), Some(pause)) = (event.duration_seconds.take(), event.pause_seconds) {
            event.pause_seconds = Some((pause - inner).max(0.0));
        }
        if event.pause_seconds.is_none() && event.after_bytes.is_none() {
            self.broken += 1;
        } else {
            log.push(collection);
        }
    }

    /// Ends the log. A last record that is still being written is left for the next reading, where
    /// it would otherwise count a second time.
    pub(super) fn end(&mut self, log: &mut Log) {
        let unfinished = |record: &mut Record| {
            let event = &record.collection.event;
            let has_figure = event.after_bytes.is_some() || matches!(event.scope.as_str(), "pause" | "remark");
            !has_figure || event.pause_seconds.is_none()
        };
        if self.open.take_if(unfinished).is_some() {
            self.broken += 1;
        }
        self.finish(log);
    }
}

/// Without `-XX:+PrintGCDetails`, nothing else tells the two pauses of a CMS cycle from a collection.
///
/// ```text
/// [GC 44429K(83008K), 0.0053285 secs]    [GC (CMS Initial Mark)  44429K(83008K), 0.0053285 secs]
/// ```
fn gives_occupancy_alone(record: &str) -> bool {
    static OCCUPANCY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\[(?:Full )?GC (?:\([A-Za-z ]+\) +)?[0-9]+K\([0-9]+K\), "));
    OCCUPANCY.is_match(record)
}

/// Reads back over `2016-04-14T22:30:09.108+0200: 1.053: #7: `. Any part may be missing, or doubled
/// where two threads wrote at once.
pub(super) fn stamp_before(mut text: &str) -> Stamp {
    let mut stamp = Stamp::default();
    for _ in 0..6 {
        let Some(rest) = text.trim_end().strip_suffix(':') else { break };
        let date_start = rest.len().saturating_sub(DATE_LENGTH);
        let looks_dated = rest.as_bytes().get(date_start + 10) == Some(&b'T');
        if let Some(date) = rest.get(date_start..).filter(|_| looks_dated).and_then(figures::date) {
            stamp.date.get_or_insert(date);
            text = &rest[..date_start];
            continue;
        }
        let number = figures::trailing_number(rest);
        text = &rest[..rest.len() - number.len()];
        match text.strip_suffix('#') {
            Some(before_id) => text = before_id,
            None if number.contains(['.', ',']) => stamp.uptime = stamp.uptime.or(figures::decimal(number)),
            None => {}
        }
    }
    stamp
}
