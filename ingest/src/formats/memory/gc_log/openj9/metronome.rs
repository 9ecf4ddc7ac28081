//! The policy `metronome`, which collects in pauses of under a millisecond and logs a summary of them each second.
//!
//! ```text
//! <gc-op id="27" type="heartbeat" …>
//!   <quanta quantumCount="321" quantumType="mark" minTimeMs="0.367" meanTimeMs="0.524" maxTimeMs="1.878" … />
//!   <free-mem type="heap" minBytes="99143592" meanBytes="114374153" maxBytes="134182032" />
//! <gc-op id="29" type="syncgc" timems="13.6" …>
//!   <syncgc-info reason="out of memory" … />
//!   <free-mem-delta type="heap" bytesBefore="531968" bytesAfter="130023424" />
//! ```
//!
//! It states only what is free. Its heap has its largest size from the start, so the rest of that is in use.

use super::super::collection::{self, Collection, Log};
use super::tag::Tag;

#[derive(Default)]
pub(super) struct Metronome {
    operation: Option<Collection>,
    /// Since the last cycle ended: the most that was in use, and the least in the latest summary.
    used: Option<(i64, i64)>,
}

impl Metronome {
    pub(super) fn open_operation(&mut self, row: Option<Collection>) {
        self.operation = row;
    }

    pub(super) fn read(&mut self, tag: &Tag, heap_bytes: Option<i64>) {
        let Some(Collection { event, .. }) = &mut self.operation else { return };
        let used = |free: &str| Some(heap_bytes?.saturating_sub(tag.integer(free)?).max(0));
        match tag.name() {
            // Their sum would pass for one long pause.
            b"quanta" => event.pause_seconds = tag.seconds("maxTimeMs"),
            b"syncgc-info" => {
                let cause =
                    |reason: &str| collection::shortened(if reason == "system GC" { "System.gc()" } else { reason });
                event.cause = tag.text("reason").map(|reason| cause(&reason));
            }
            b"free-mem" if tag.is("type", "heap") => {
                let earlier = self.used.map_or(0, |(most, _)| most);
                self.used = used("minBytes").map(|most| most.max(earlier)).zip(used("maxBytes"));
            }
            b"free-mem-delta" if tag.is("type", "heap") => {
                (event.before_bytes, event.after_bytes) = (used("bytesBefore"), used("bytesAfter"));
                event.capacity_bytes = heap_bytes;
                // This collection finishes the cycle, and has the better figures.
                self.used = None;
            }
            _ => {}
        }
    }

    pub(super) fn close_operation(&mut self, log: &mut Log) {
        self.operation.take().into_iter().for_each(|row| log.push(row));
    }

    pub(super) fn is_in_a_cycle(&self) -> bool {
        self.used.is_some()
    }

    pub(super) fn end_cycle(&mut self, row: Option<Collection>, log: &mut Log) {
        let (used, Some(mut cycle)) = (self.used.take(), row) else { return };
        (cycle.event.before_bytes, cycle.event.after_bytes) = used.unzip();
        cycle.event.capacity_bytes = log.limit_bytes;
        log.push(cycle);
    }
}
