//! The tables that GC logs, histograms and runtime counters fill.

use super::flat::flat_table;
use crate::{CounterReading, GcEvent, HeapClass};

/// The values of `failure`.
impl GcEvent {
    pub const EVACUATION_FAILURE: &str = "evacuation_failure";
    pub const PROMOTION_FAILED: &str = "promotion_failed";
    pub const CONCURRENT_MODE_FAILURE: &str = "concurrent_mode_failure";
    pub const DEGENERATED: &str = "degenerated";
}

flat_table! {
    /// A row for each garbage collection.
    pub mod gc_events {
        role: Evidence,
        rows: GcEvent = |profile| &profile.gc_events,
        offset: offset_micros,
        event_id: EVENT_ID,
        columns {
            UPTIME "uptime": Option<f64> => uptime,
            COLLECTOR "collector": String => collector,
            SCOPE "scope": String => scope,
            CAUSE "cause": Option<String> => cause,
            PAUSE_SECONDS "pause_seconds": Option<f64> => pause_seconds,
            BEFORE_BYTES "before_bytes": Option<i64> => before_bytes,
            AFTER_BYTES "after_bytes": Option<i64> => after_bytes,
            CAPACITY_BYTES "capacity_bytes": Option<i64> => capacity_bytes,
            LIMIT_BYTES "limit_bytes": Option<i64> => limit_bytes,
            LIVE_BYTES "live_bytes": Option<i64> => live_bytes,
            ALLOCATED_BYTES "allocated_bytes": Option<i64> => allocated_bytes,
            DURATION_SECONDS "duration_seconds": Option<f64> => duration_seconds,
            GC_ID "gc_id": Option<i64> => gc_id,
            SOURCE "source": String => source,
            EVENT_ID "event_id": Option<i64> = |_, event| known(event.event_id),
            METASPACE_BYTES "metaspace_bytes": Option<i64> => metaspace_bytes,
            OLD_BYTES "old_bytes": Option<i64> => old_bytes,
            OLD_CAPACITY_BYTES "old_capacity_bytes": Option<i64> => old_capacity_bytes,
            METASPACE_LIMIT_BYTES "metaspace_limit_bytes": Option<i64> => metaspace_limit_bytes,
            FAILURE "failure": Option<String> => failure,
        }
    }
}

flat_table! {
    /// A row for each class in a histogram of the heap.
    pub mod heap_classes {
        role: Evidence,
        rows: HeapClass = |profile| &profile.heap_classes,
        columns {
            SNAPSHOT_ID "snapshot_id": String = |profile, _| profile.id.to_string(),
            CLASS "class": String => class,
            INSTANCES "instances": i64 => instances,
            BYTES "bytes": i64 => bytes,
            SOURCE "source": String => source,
            RETAINED_BYTES "retained_bytes": Option<i64> => retained_bytes,
        }
    }
}

flat_table! {
    /// A row for each reading of a runtime's counter.
    pub mod counters {
        role: Evidence,
        rows: CounterReading = |profile| &profile.counters,
        offset: offset_micros,
        event_id: EVENT_ID,
        columns {
            NAME "name": String => name,
            VALUE "value": f64 => value,
            PROVIDER "provider": String => provider,
            SOURCE "source": String => source,
            EVENT_ID "event_id": Option<i64> = |_, reading| known(reading.event_id),
        }
    }
}

fn known(event_id: i64) -> Option<i64> {
    (event_id != 0).then_some(event_id)
}
