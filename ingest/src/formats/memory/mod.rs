//! Memory evidence: GC logs, class histograms and runtime counters.

mod counters;
mod gc_log;
mod histogram;
mod native;

use super::Format;

pub(super) const FORMATS: &[Format] =
    &[counters::CSV, counters::JSON, histogram::FORMAT, gc_log::FORMAT, native::FORMAT];

/// Rows in one profile of a log. A longer log becomes several profiles, cut at the same places however it grows.
const ROWS_PER_PROFILE: usize = 8_192;

/// An `event_id` from a hash. It is never 0, which means none.
fn event_id(hash: u64) -> i64 {
    hash as i64 | 1
}
