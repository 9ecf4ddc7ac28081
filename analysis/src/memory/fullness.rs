//! Says whether a heap is full.
//!
//! A heap can run out well short of its size. Parallel and Serial keep what survives in an old generation of two thirds
//! of the heap. Once that is full, every collection is a full one, and they follow each other with no young one between.

use serde::{Deserialize, Serialize};
use tepui_schemas::units::bytes;

use super::jvm::{EventView, Timed};
use super::run::{FloorScope, Run};

/// A floor at this share of the limit leaves the collector no room to work.
pub(super) const NEAR_LIMIT: f64 = 0.85;
/// So many full collections in a row that leave no room are no passing peak.
const IN_A_ROW: usize = 3;
/// An old generation is full at this share of its size. It then matters if it is this share of the heap.
const OLD_FULL: f64 = 0.95;
const OLD_MATTERS: f64 = 0.4;
/// Where the log does not give the old generation, a heap that keeps this share has filled one of the usual size.
const USUAL_OLD: f64 = 0.6;
/// A floor from before this share of the run says nothing about how full the heap is now.
const RECENT_FROM: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FullHeap {
    /// What collections leave, and of what.
    pub bytes: f64,
    pub limit: f64,
    /// The last second of the run at which they did.
    pub until: f64,
    /// One full collection after another made no room, so the floor could not rise much further.
    pub is_stuck: bool,
}

impl FullHeap {
    pub(super) fn in_words(&self) -> String {
        match self.bytes >= NEAR_LIMIT * self.limit {
            true => format!("The heap is nearly full after collection: {}.", part_of(self.bytes, self.limit)),
            false => format!(
                "The old generation is full: one full collection follows another, and they leave {}.",
                part_of(self.bytes, self.limit)
            ),
        }
    }
}

/// `47.0 MiB of 48.0 MiB (98%)`
pub(super) fn part_of(part: f64, whole: f64) -> String {
    format!("{} of {} ({:.0}%)", bytes(part), bytes(whole), 100.0 * part / whole)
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

fn has_a_full_old_generation(event: &EventView, after: f64, limit: f64) -> bool {
    match event.old_bytes.zip(event.old_capacity_bytes) {
        Some((used, size)) => used as f64 >= OLD_FULL * size as f64 && after >= OLD_MATTERS * limit,
        None => matches!(event.collector, "parallel" | "serial" | "unknown") && after >= USUAL_OLD * limit,
    }
}

/// The last series of full collections that the JVM had to make, and that left no room.
pub(super) fn stuck(timed: &Timed, limit: f64) -> Option<FullHeap> {
    let (mut last, mut in_a_row, mut highest, mut had_a_young_one) = (None, 0, 0_f64, false);
    for (seconds, collection) in timed {
        let event = &collection.event;
        had_a_young_one |= event.scope == "young";
        let Some(after) = event.after_bytes.filter(|_| event.scope == "full" && event.is_for_room()) else { continue };
        let after = after as f64;
        let is_tight =
            after >= NEAR_LIMIT * limit || (!had_a_young_one && has_a_full_old_generation(event, after, limit));
        (in_a_row, highest) = if is_tight { (in_a_row + 1, highest.max(after)) } else { (0, 0.0) };
        had_a_young_one = false;
        if in_a_row >= IN_A_ROW {
            last = Some(FullHeap { bytes: highest, limit, until: *seconds, is_stuck: true });
        }
    }
    last
}

/// How full the heap is at the end of the run, if it is full. An `OutOfMemoryError` frees what the failed request held,
/// so a low floor just after a stuck series does not undo it.
pub(super) fn now(run: &Run) -> Option<FullHeap> {
    let latest = run.thorough.iter().filter_map(|floors| Some((floors.scope, floors.floors.last()?)));
    let recent = latest.filter(|(_, floor)| floor.seconds >= RECENT_FROM * run.seconds);
    // Only the lowest recent floor shows what cannot be freed.
    let lowest = recent.min_by(|(_, a), (_, b)| a.bytes.total_cmp(&b.bytes));
    let by_floor = lowest.and_then(|(scope, floor)| {
        let limit = ceiling(run, scope).filter(|limit| floor.bytes >= NEAR_LIMIT * limit)?;
        Some(FullHeap { bytes: floor.bytes, limit, until: floor.seconds, is_stuck: false })
    });
    run.stuck.filter(|stuck| run.is_now(stuck.until)).or(by_floor)
}
