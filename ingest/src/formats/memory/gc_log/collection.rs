//! What every style of GC log is read into, and what a log has told about its process so far.

use std::hash::Hasher;

use tepui_schemas::{GcEvent, Timestamp};
use twox_hash::XxHash3_64;

use super::figures::{self, Change};
use super::spaces::flag_size;
use crate::formats::memory::event_id;
use crate::formats::starts_with_any;

/// When a line was written, as far as it says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Stamp {
    pub(super) date: Option<Timestamp>,
    pub(super) uptime: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Collection {
    pub(super) date: Option<Timestamp>,
    /// The date is a wall clock with no zone.
    pub(super) is_local: bool,
    /// Worked out from another line, and therefore no part of the id.
    pub(super) inferred_uptime: Option<f64>,
    pub(super) event: GcEvent,
    /// A hash of the text that tells this event from another with the same stamp.
    mark: u64,
}

impl Collection {
    pub(super) fn new(stamp: Stamp, scope: &str) -> Self {
        let event = GcEvent { uptime: stamp.uptime, scope: scope.into(), ..GcEvent::default() };
        Self { date: stamp.date, event, ..Self::default() }
    }

    pub(super) fn mark(&mut self, own_text: &str) {
        self.mark = XxHash3_64::oneshot_with_seed(self.mark, own_text.as_bytes());
    }

    pub(super) fn set_heap(&mut self, change: Change) {
        self.event.before_bytes = Some(change.before);
        self.event.after_bytes = Some(change.after);
        self.event.capacity_bytes = change.capacity;
    }

    /// Hashes only what the event's own record says. The collector, the limit and even the scope can
    /// come from other lines, which a rotated or unfinished copy of the log may lack.
    fn id(&self, salt: i64) -> i64 {
        let event = &self.event;
        let mut hasher = XxHash3_64::with_seed(salt as u64);
        let bits = |seconds: f64| seconds.to_bits() as i64;
        let date = self.date.map(Timestamp::micros);
        for field in [date, event.uptime.map(bits), event.gc_id, Some(self.mark as i64)] {
            hasher.write(&field.unwrap_or(-1).to_le_bytes());
        }
        event_id(hasher.finish())
    }
}

/// The collections read so far, and the facts that later ones inherit.
#[derive(Default)]
pub(super) struct Log {
    pub(super) collector: Option<&'static str>,
    pub(super) limit_bytes: Option<i64>,
    metaspace_limit_bytes: Option<i64>,
    pub(super) finished: Vec<Collection>,
    last_id: i64,
}

impl Log {
    pub(super) fn push(&mut self, mut collection: Collection) {
        collection.event.collector = self.collector.unwrap_or(UNKNOWN).into();
        collection.event.limit_bytes = self.limit_bytes;
        collection.event.metaspace_limit_bytes = self.metaspace_limit_bytes;
        // With no stamp or number, only its place in the log tells an event from an equal one.
        let event = &collection.event;
        let bare = collection.date.is_none() && event.uptime.is_none() && event.gc_id.is_none();
        self.last_id = collection.id(if bare { self.last_id } else { 0 });
        collection.event.event_id = self.last_id;
        collection.event.uptime = collection.event.uptime.or(collection.inferred_uptime);
        self.finished.push(collection);
    }

    /// -XX:MaxHeapSize=838860800 -XX:MaxMetaspaceSize=256m
    pub(super) fn read_limits(&mut self, flags: &str) {
        self.limit_bytes = flag_size(flags, &["-XX:MaxHeapSize=", "-Xmx"]);
        self.metaspace_limit_bytes = flag_size(flags, &["-XX:MaxMetaspaceSize=", "-XX:MaxPermSize="]);
    }

    /// Names the collector, also on the events that were read before it could be told.
    pub(super) fn set_collector(&mut self, collector: &'static str) {
        if self.collector.replace(collector).is_none() {
            let unnamed = self.finished.iter_mut().rev().take_while(|earlier| earlier.event.collector == UNKNOWN);
            unnamed.for_each(|earlier| earlier.event.collector = collector.into());
        }
    }

    /// Takes the collector from the first of `signs` that is in `text`.
    pub(super) fn learn_collector(&mut self, text: &str, signs: &[(&str, &'static str)]) {
        if let Some((_, collector)) = signs.iter().find(|(sign, _)| text.contains(sign)) {
            self.set_collector(collector);
        }
    }
}

const UNKNOWN: &str = "unknown";

/// Groups in a title that say what kind of collection it is, and not why it ran.
const KINDS: [&str; 12] = [
    "young",
    "mixed",
    "partial",
    "initial-mark",
    "to-space",
    "Normal",
    "Mixed",
    "Prepare Mixed",
    "Concurrent Start",
    "Concurrent End",
    "Evacuation Failure",
    "unload classes",
];

/// Real causes are a few words, and one can be copied into thousands of events.
pub(super) fn shortened(cause: &str) -> String {
    cause.chars().take(120).collect()
}

/// `Allocation Failure` from `Pause Young (Normal) (Allocation Failure)`.
pub(super) fn cause(title: &str) -> Option<String> {
    let is_cause = |group: &&str| {
        group.starts_with(|letter: char| letter.is_ascii_alphabetic()) && !starts_with_any(group, &KINDS)
    };
    figures::groups(title).find(is_cause).map(shortened)
}
