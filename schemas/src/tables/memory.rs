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
}

pub(super) fn heap_classes() -> Flat<HeapClass> {
    Flat::new(|profile| &profile.heap_classes)
        .profile_id("snapshot_id")
        .text("class", |class| Some(&class.class))
        .integer("instances", |class| Some(class.instances))
        .integer("bytes", |class| Some(class.bytes))
}

pub(super) fn counters() -> Flat<CounterReading> {
    Flat::new(|profile| &profile.counters)
        .timed(|reading| reading.offset_micros)
        .text("name", |reading| Some(&reading.name))
        .double("value", |reading| Some(reading.value))
}
