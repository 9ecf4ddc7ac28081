//! Reads the verbose GC logs of OpenJ9, and of IBM's JVMs since Java 7.
//!
//! The log is XML, but seldom a document: it has no end while the JVM runs, and on stderr it stands among other output.
//! So tags are read as they come, and their nesting is not checked.
//!
//! ```text
//! <exclusive-start id="2" timestamp="2026-01-05T15:22:46.957" intervalms="3955.367">
//! <af-start id="3" totalBytesRequested="16392" … />
//! <gc-start id="5" type="scavenge" …>
//!   <mem-info id="6" free="401882552" total="536870912" percent="74">
//! <gc-end id="8" type="scavenge" durationms="25.007" …>
//! <exclusive-end id="13" durationms="25.388" … />
//! ```

mod metronome;
mod tag;
#[cfg(test)]
mod tests;

use tepui_schemas::{GcEvent, Timestamp};

use self::metronome::Metronome;
use self::tag::{Tag, Tags};
use super::collection::{self, Collection, Log, Stamp};
use crate::formats::starts_with_any;

/// Only this log has these, and any of its records has one near its start.
const OPENERS: [&str; 8] = [
    "<verbosegc xmlns",
    "<initialized id=",
    "<exclusive-start id=",
    "<af-start id=",
    "<sys-start ",
    "<cycle-start id=",
    "<gc-start id=",
    "<gc-op id=",
];

/// One stop holds at most a scavenge and a few ever more thorough global collections.
const MAX_COLLECTIONS_IN_A_STOP: usize = 16;

/// What a `<mem-info>` says.
#[derive(Clone, Copy, Default)]
struct Heap {
    used: Option<i64>,
    total: Option<i64>,
    tenure: Option<(i64, i64)>,
}

/// The time between `<exclusive-start>` and `<exclusive-end>`, for which the application stands still.
#[derive(Default)]
struct Stop {
    has_start: bool,
    cause: Option<String>,
    failure: Option<&'static str>,
    before_bytes: Option<i64>,
    /// Its `<gc-end>` has not been closed yet.
    ending: Option<Collection>,
    /// Each with whether its cycle ended too.
    collections: Vec<(Collection, bool)>,
}

#[derive(Default)]
pub(super) struct OpenJ9 {
    started: bool,
    tags: Tags,
    jvm_start: Option<Timestamp>,
    last_id: i64,
    heap: Heap,
    stop: Stop,
    metronome: Metronome,
    /// Tags that could not be read, and stops that lack their beginning or their figures.
    pub(super) broken: u64,
}

impl OpenJ9 {
    /// Returns whether the line was one of this log's.
    pub(super) fn line(&mut self, line: &str, log: &mut Log) -> bool {
        let text = line.trim_start();
        if !text.starts_with('<') && !self.tags.is_continued_by(text) {
            return false;
        }
        let after_declaration = text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")).map(|(_, rest)| rest);
        self.started |= starts_with_any(after_declaration.unwrap_or(text).trim_start(), &OPENERS);
        if !self.started {
            return after_declaration == Some("");
        }
        log.set_collector("openj9");
        let mut tags = std::mem::take(&mut self.tags);
        let broken = tags.read(text, |tag| self.tag(tag, log));
        (self.tags, self.broken) = (tags, self.broken + broken);
        true
    }

    fn tag(&mut self, tag: &Tag, log: &mut Log) {
        match (tag.name(), tag.is_closing()) {
            (b"gc-start", true) => self.stop.before_bytes = std::mem::take(&mut self.heap).used,
            (b"gc-end", true) => self.close_collection(log),
            (b"gc-op", true) => self.metronome.close_operation(log),
            (_, true) => {}
            (b"initialized", _) => self.initialized(tag, log),
            (b"attribute", _) if tag.is("name", "maxHeapSize") => log.limit_bytes = tag.integer("value"),
            (b"exclusive-start", _) => {
                self.flush(log);
                self.stop.has_start = true;
            }
            (b"exclusive-end", _) => self.end_stop(tag, log),
            (b"gc-start", _) => self.heap = Heap::default(),
            (b"gc-end", _) => {
                self.heap = Heap::default();
                self.stop.ending = self.row(tag, scope_of(&tag.text("type").unwrap_or_default()), "durationms");
            }
            (b"mem-info" | b"mem", _) => self.heap.read(tag),
            (b"gc-op", _) if tag.is("type", "heartbeat") => {
                let row = self.row(tag, "pause", "timems");
                self.metronome.open_operation(row);
            }
            (b"gc-op", _) if tag.is("type", "syncgc") => {
                let row = self.row(tag, "full", "timems");
                self.metronome.open_operation(row);
            }
            (b"cycle-end", _) if self.metronome.is_in_a_cycle() => {
                let row = self.row(tag, "cycle", "timems");
                self.metronome.end_cycle(row, log);
            }
            (b"cycle-end", _) => self.stop.collections.last_mut().into_iter().for_each(|(_, ended)| *ended = true),
            _ => {
                self.stop.read_reason(tag);
                self.metronome.read(tag, log.limit_bytes);
            }
        }
    }

    /// Each file of a rotated log repeats this, with a later id and the time at which the file was begun.
    fn initialized(&mut self, tag: &Tag, log: &mut Log) {
        self.flush(log);
        self.metronome = Metronome::default();
        if tag.integer("id") == Some(1) {
            (self.jvm_start, self.last_id) = (tag.time(), 1);
        }
    }

    /// A row at the tag's time, with the pause that the attribute `millis` gives.
    fn row(&mut self, tag: &Tag, scope: &str, millis: &str) -> Option<Collection> {
        let Some((id, date)) = tag.integer("id").zip(tag.time()) else {
            self.broken += 1;
            return None;
        };
        if id < std::mem::replace(&mut self.last_id, id) {
            self.jvm_start = None;
        }
        let mut row = Collection::new(Stamp { date: Some(date), uptime: None }, scope);
        row.is_local = true;
        row.inferred_uptime = self.jvm_start.map(|start| start.seconds_until(date)).filter(|seconds| *seconds >= 0.0);
        row.event.gc_id = Some(id);
        row.event.pause_seconds = tag.seconds(millis);
        Some(row)
    }

    fn close_collection(&mut self, log: &mut Log) {
        let Some(mut collection) = self.stop.ending.take() else { return };
        let (heap, event) = (std::mem::take(&mut self.heap), &mut collection.event);
        event.before_bytes = self.stop.before_bytes.take();
        (event.after_bytes, event.capacity_bytes) = (heap.used, heap.total);
        (event.old_bytes, event.old_capacity_bytes) = heap.tenure.unzip();
        event.cause = self.stop.cause.clone();
        event.failure = self.stop.failure.take().map(Into::into);
        self.stop.collections.push((collection, false));
        if self.stop.collections.len() > MAX_COLLECTIONS_IN_A_STOP {
            self.flush(log);
        }
    }

    fn end_stop(&mut self, tag: &Tag, log: &mut Log) {
        let Some(((last, _), earlier)) = self.stop.collections.split_last_mut() else {
            let stop = std::mem::take(&mut self.stop);
            self.broken += u64::from(!stop.has_start || stop.ending.is_some());
            let is_whole = stop.has_start && stop.ending.is_none();
            if let Some(mut pause) = self.row(tag, "pause", "durationms").filter(|_| is_whole) {
                pause.event.cause = stop.cause;
                log.push(pause);
            }
            return;
        };
        // The pauses of a stop's rows add up to the stop, which also covers bringing the threads to a halt.
        let others: f64 = earlier.iter().filter_map(|(collection, _)| collection.event.pause_seconds).sum();
        let rest = tag.seconds("durationms").map(|whole| (whole - others).max(0.0));
        last.event.pause_seconds = rest.or(last.event.pause_seconds);
        // A concurrent scavenge stops the application twice, and has freed nothing by the first time.
        if let [(only, false)] = &mut self.stop.collections[..]
            && only.event.scope == "young"
        {
            only.event.scope = "pause".into();
        }
        self.flush(log);
    }

    /// Hands over the collections that are complete, whether or not their stop is.
    fn flush(&mut self, log: &mut Log) {
        let stop = std::mem::take(&mut self.stop);
        self.broken += u64::from(stop.ending.is_some() || stop.before_bytes.is_some());
        stop.collections.into_iter().for_each(|(collection, _)| log.push(collection));
    }

    pub(super) fn end(&mut self, log: &mut Log) {
        self.broken += u64::from(self.tags.is_unfinished());
        self.flush(log);
    }
}

impl Heap {
    fn read(&mut self, tag: &Tag) {
        let Some((free, total)) = tag.integer("free").zip(tag.integer("total")) else { return };
        let used = total.saturating_sub(free).max(0);
        if tag.name() == b"mem-info" {
            *self = Self { used: Some(used), total: Some(total), tenure: None };
        } else if tag.is("type", "tenure") {
            self.tenure = Some((used, total));
        } else if tag.is("type", "survivor") {
            // It is kept empty for the next scavenge, and therefore reported as having nothing free.
            self.used = self.used.map(|all| all.saturating_sub(used).max(0));
        }
    }
}

impl Stop {
    /// Causes that HotSpot has too get its words, so that one query serves both.
    fn read_reason(&mut self, tag: &Tag) {
        let reason = || tag.text("reason").map(|reason| collection::shortened(&reason));
        match tag.name() {
            b"af-start" => self.cause = Some("Allocation Failure".into()),
            b"allocation-taxation" => self.cause = Some("Allocation Taxation".into()),
            b"concurrent-collection-start" | b"concurrent-global-final" => self.cause = Some("Concurrent Mark".into()),
            b"sys-start" => self.cause = reason().filter(|reason| reason != "explicit").or(Some("System.gc()".into())),
            b"percolate-collect" => {
                self.cause = reason();
                let lacks_room = |reason: &String| reason.contains("tenure") || reason.contains("abort");
                self.failure = self.cause.as_ref().is_some_and(lacks_room).then_some(GcEvent::PROMOTION_FAILED);
            }
            b"warning" => match tag.text("details").unwrap_or_default() {
                details if details.starts_with("operation aborted") => self.failure = Some(GcEvent::EVACUATION_FAILURE),
                details if details.starts_with("aborted collection") => self.failure = Some(GcEvent::PROMOTION_FAILED),
                _ => {}
            },
            _ => {}
        }
    }
}

fn scope_of(kind: &str) -> &'static str {
    match kind {
        "scavenge" => "young",
        "global" | "global garbage collect" => "full",
        "partial gc" => "mixed",
        _ => "pause",
    }
}
