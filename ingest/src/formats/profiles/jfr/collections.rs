//! Joins the events that describe one garbage collection into one row.

use std::rc::Rc;

use foldhash::HashMap;
use tepui_schemas::GcEvent;
use twox_hash::XxHash3_64;

use super::chunk::{Chunk, Object};
use super::constants::Constants;
use super::cursor::Damage;

/// Collections whose heap figures await their end in a later chunk. A JVM has two at most.
const PENDING: i64 = 1_024;
/// Stands where a collection has its collector's name, and is also the row's cause.
const STALL: &str = "Allocation Stall";

#[derive(Clone, Copy)]
enum Event {
    Collection,
    HeapSummary,
    G1Collection,
    HeapConfiguration,
    Collectors,
    Jvm,
    Metaspace,
    ParallelSummary,
    G1Summary,
    Failure(&'static str),
    Pause,
    Stall,
    Flag,
}

#[derive(Default)]
struct Heap {
    before_bytes: Option<i64>,
    after_bytes: Option<i64>,
    capacity_bytes: Option<i64>,
    reserved_bytes: Option<i64>,
    is_mixed: bool,
    metaspace_bytes: Option<i64>,
    old_bytes: Option<i64>,
    old_capacity_bytes: Option<i64>,
    /// G1 states this, and the old generation is the rest.
    young_bytes: Option<i64>,
    failure: Option<&'static str>,
}

impl Heap {
    fn add_spaces(&mut self, event: Event, fields: &Object) {
        let inside = |space, name| fields.get(space)?.object()?.integer(name);
        match event {
            Event::Metaspace => self.metaspace_bytes = inside("metaspace", "used"),
            Event::ParallelSummary => {
                self.old_bytes = inside("oldObjectSpace", "used");
                self.old_capacity_bytes = inside("oldSpace", "committedSize");
            }
            _ => {
                let young = fields.integer("edenUsedSize").zip(fields.integer("survivorUsedSize"));
                self.young_bytes = young.map(|(eden, survivors)| eden.saturating_add(survivors));
            }
        }
    }

    fn old_bytes(&self) -> Option<i64> {
        self.old_bytes.or_else(|| Some(self.after_bytes?.saturating_sub(self.young_bytes?).max(0)))
    }
}

#[derive(Default)]
pub(super) struct Collections {
    /// By the collection's number.
    heaps: HashMap<i64, Heap>,
    limit_bytes: Option<i64>,
    metaspace_limit_bytes: Option<i64>,
    jvm_start_millis: Option<i64>,
    /// The serial full collector also serves the parallel and CMS young ones.
    young_collector: Option<&'static str>,
}

impl Collections {
    pub(super) fn read(
        &mut self,
        chunk: &Chunk,
        constants: &mut Constants,
        rows: &mut Vec<GcEvent>,
    ) -> Option<(u64, Damage)> {
        let mut ended = Vec::new();
        let damaged = chunk.visit(event_named, |event, fields| match event {
            Event::Collection => ended.push((constants.text(fields.get("name")), row(chunk, fields, constants))),
            Event::HeapSummary => self.add_summary(fields, constants),
            Event::G1Collection => self.heap(fields).is_mixed = constants.text(fields.get("type")).contains("Mixed"),
            Event::HeapConfiguration => self.limit_bytes = fields.integer("maxSize"),
            Event::Collectors => self.note_collector(&constants.text(fields.get("youngCollector"))),
            Event::Jvm => self.jvm_start_millis = fields.integer("jvmStartTime"),
            Event::Metaspace | Event::ParallelSummary | Event::G1Summary => {
                if &*constants.text(fields.get("when")) == "After GC" {
                    self.heap(fields).add_spaces(event, fields);
                }
            }
            Event::Failure(failure) => self.heap(fields).failure = Some(failure),
            Event::Pause if constants.text(fields.get("name")).starts_with("Pause Degenerated") => {
                self.heap(fields).failure = Some(GcEvent::DEGENERATED);
            }
            Event::Stall => ended.push((STALL.into(), stall(chunk, fields))),
            // "No limit" is a number near 2⁶⁴, which reads as negative.
            Event::Flag if &*constants.text(fields.get("name")) == "MaxMetaspaceSize" => {
                self.metaspace_limit_bytes = fields.integer("value").filter(|&bytes| bytes > 0);
            }
            Event::Pause | Event::Flag => {}
        });
        ended.iter().for_each(|(name, _)| self.note_collector(name));
        ended.sort_by_key(|(_, row)| row.offset_micros);
        rows.extend(ended.into_iter().map(|(name, row)| self.complete(chunk, name, row)));
        if self.heaps.len() > 2 * PENDING as usize {
            let latest = self.heaps.keys().copied().max().unwrap_or(0);
            self.heaps.retain(|&number, _| latest.saturating_sub(number) < PENDING);
        }
        damaged
    }

    fn heap(&mut self, fields: &Object) -> &mut Heap {
        self.heaps.entry(fields.integer("gcId").unwrap_or(-1)).or_default()
    }

    fn add_summary(&mut self, fields: &Object, constants: &mut Constants) {
        let heap = self.heap(fields);
        match &*constants.text(fields.get("when")) {
            "Before GC" => heap.before_bytes = fields.integer("heapUsed"),
            "After GC" => {
                let space = fields.get("heapSpace").and_then(|space| space.object());
                heap.after_bytes = fields.integer("heapUsed");
                heap.capacity_bytes = space.as_ref().and_then(|space| space.integer("committedSize"));
                heap.reserved_bytes = space.as_ref().and_then(|space| space.integer("reservedSize"));
            }
            _ => {}
        }
    }

    fn note_collector(&mut self, name: &str) {
        if let (collector, "young") = collector_and_scope(name) {
            self.young_collector = Some(collector);
        }
    }

    fn complete(&mut self, chunk: &Chunk, name: Rc<str>, row: GcEvent) -> GcEvent {
        let heap = row.gc_id.and_then(|number| self.heaps.remove(&number)).unwrap_or_default();
        let (collector, scope) = match collector_and_scope(&name) {
            ("g1", "young") if heap.is_mixed => ("g1", "mixed"),
            ("serial", "full") => (self.young_collector.unwrap_or("serial"), "full"),
            other => other,
        };
        let end_seconds = chunk.header.start_nanos as f64 / 1e9 + row.offset_micros as f64 / 1e6;
        GcEvent {
            collector: collector.into(),
            scope: scope.into(),
            uptime: self.jvm_start_millis.map(|start| ((end_seconds * 1e3).round() - start as f64) / 1e3),
            duration_seconds: row.duration_seconds.filter(|_| scope == "cycle" || collector == "zgc"),
            before_bytes: heap.before_bytes,
            after_bytes: heap.after_bytes,
            capacity_bytes: heap.capacity_bytes,
            metaspace_bytes: heap.metaspace_bytes,
            metaspace_limit_bytes: self.metaspace_limit_bytes,
            old_bytes: heap.old_bytes(),
            old_capacity_bytes: heap.old_capacity_bytes,
            // G1 reports this of any marking that a full collection cuts short, and its log does not.
            failure: heap
                .failure
                .filter(|&it| (collector, it) != ("g1", GcEvent::CONCURRENT_MODE_FAILURE))
                .map(Into::into),
            // ZGC reserves many times what it may use.
            limit_bytes: self.limit_bytes.or(heap.reserved_bytes.filter(|_| collector != "zgc")),
            ..row
        }
    }
}

fn event_named(name: &str) -> Option<Event> {
    Some(match name {
        "jdk.GarbageCollection" => Event::Collection,
        "jdk.GCHeapSummary" => Event::HeapSummary,
        "jdk.G1GarbageCollection" => Event::G1Collection,
        "jdk.GCHeapConfiguration" => Event::HeapConfiguration,
        "jdk.GCConfiguration" => Event::Collectors,
        "jdk.JVMInformation" => Event::Jvm,
        "jdk.MetaspaceSummary" => Event::Metaspace,
        "jdk.PSHeapSummary" => Event::ParallelSummary,
        "jdk.G1HeapSummary" => Event::G1Summary,
        "jdk.EvacuationFailed" => Event::Failure(GcEvent::EVACUATION_FAILURE),
        "jdk.PromotionFailed" => Event::Failure(GcEvent::PROMOTION_FAILED),
        "jdk.ConcurrentModeFailure" => Event::Failure(GcEvent::CONCURRENT_MODE_FAILURE),
        "jdk.GCPhasePause" => Event::Pause,
        "jdk.ZAllocationStall" => Event::Stall,
        "jdk.UnsignedLongFlag" => Event::Flag,
        _ => return None,
    })
}

/// What `jdk.GarbageCollection` says by itself.
fn row(chunk: &Chunk, fields: &Object, constants: &mut Constants) -> GcEvent {
    let [number, start, duration] = ["gcId", "startTime", "duration"].map(|name| fields.integer(name).unwrap_or(0));
    let cause = constants.text(fields.get("cause"));
    GcEvent {
        offset_micros: chunk.header.offset_in_chunk(start.saturating_add(duration)),
        cause: (!cause.is_empty()).then(|| cause.to_string()),
        pause_seconds: fields.integer("sumOfPauses").map(|ticks| chunk.header.nanos(ticks) / 1e9),
        duration_seconds: Some(chunk.header.nanos(duration) / 1e9),
        gc_id: Some(number),
        event_id: XxHash3_64::oneshot([number, start, duration].map(i64::to_le_bytes).as_flattened()) as i64,
        ..GcEvent::default()
    }
}

fn stall(chunk: &Chunk, fields: &Object) -> GcEvent {
    let [start, duration] = ["startTime", "duration"].map(|name| fields.integer(name).unwrap_or(0));
    GcEvent {
        offset_micros: chunk.header.offset_in_chunk(start.saturating_add(duration)),
        cause: Some(STALL.into()),
        duration_seconds: Some(chunk.header.nanos(duration) / 1e9),
        event_id: XxHash3_64::oneshot([start, duration].map(i64::to_le_bytes).as_flattened()) as i64,
        ..GcEvent::default()
    }
}

fn collector_and_scope(name: &str) -> (&'static str, &'static str) {
    match name {
        STALL => ("zgc", "stall"),
        "DefNew" => ("serial", "young"),
        "SerialOld" | "PSMarkSweep" => ("serial", "full"),
        "ParallelScavenge" => ("parallel", "young"),
        "ParallelOld" => ("parallel", "full"),
        "ParNew" => ("cms", "young"),
        "ConcurrentMarkSweep" => ("cms", "cycle"),
        "G1New" => ("g1", "young"),
        "G1Old" => ("g1", "cycle"),
        "G1Full" => ("g1", "full"),
        "Z" | "ZGC Major" => ("zgc", "cycle"),
        "ZGC Minor" => ("zgc", "young"),
        "Shenandoah" => ("shenandoah", "cycle"),
        _ => ("unknown", "pause"),
    }
}
