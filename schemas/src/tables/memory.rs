//! The tables that GC logs, histograms and runtime counters fill.

use super::flat::Flat;
use crate::{CounterReading, GcEvent, HeapClass};

pub(super) fn gc_events() -> Flat<GcEvent> {
    Flat::new(|profile| &profile.gc_events)
        .timed(|event| event.offset_micros)
        .double("uptime", |event| event.uptime)
        .text("collector", |event| Some(&event.collector))
        .text("scope", |event| Some(&event.scope))
        .text("cause", |event| event.cause.as_deref())
        .double("pause_seconds", |event| event.pause_seconds)
        .integer("before_bytes", |event| event.before_bytes)
        .integer("after_bytes", |event| event.after_bytes)
        .integer("capacity_bytes", |event| event.capacity_bytes)
        .integer("limit_bytes", |event| event.limit_bytes)
        .integer("live_bytes", |event| event.live_bytes)
        .integer("allocated_bytes", |event| event.allocated_bytes)
        .double("duration_seconds", |event| event.duration_seconds)
        .integer("gc_id", |event| event.gc_id)
        .text("source", |event| Some(&event.source))
        .integer("event_id", |event| known(event.event_id))
}

pub(super) fn heap_classes() -> Flat<HeapClass> {
    Flat::new(|profile| &profile.heap_classes)
        .profile_id("snapshot_id")
        .text("class", |class| Some(&class.class))
        .integer("instances", |class| Some(class.instances))
        .integer("bytes", |class| Some(class.bytes))
        .text("source", |class| Some(&class.source))
}

pub(super) fn counters() -> Flat<CounterReading> {
    Flat::new(|profile| &profile.counters)
        .timed(|reading| reading.offset_micros)
        .text("name", |reading| Some(&reading.name))
        .double("value", |reading| Some(reading.value))
        .text("provider", |reading| Some(&reading.provider))
        .text("source", |reading| Some(&reading.source))
        .integer("event_id", |reading| known(reading.event_id))
}

fn known(event_id: i64) -> Option<i64> {
    (event_id != 0).then_some(event_id)
}
