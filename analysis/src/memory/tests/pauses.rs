use super::*;
use crate::findings::{FailOn, Gate, Kind, gate};

/// A collection every `gap` seconds for ten minutes, an hour into the process's life.
fn pausing(scope: &'static str, floor: f64, gap: f64, pause: impl Fn(f64) -> f64) -> Vec<Collection<'static>> {
    let collect = |number| {
        let seconds = gap * f64::from(number);
        let mut collection = collection(0, 3600.0 + seconds, scope, 3900.0, floor);
        collection.event.pause_seconds = Some(pause(seconds));
        collection
    };
    (1..=(600.0 / gap) as u32).map(collect).collect()
}

#[test]
fn percentiles_are_real_pauses_and_the_timeline_holds_them_all() {
    let assessment = only(pausing("young", 500.0, 6.0, |seconds| seconds / 6000.0));
    let row = PauseRow::of(&assessment).unwrap();
    assert_eq!([row.p50_seconds, row.p90_seconds, row.p99_seconds, row.max_seconds], [0.05, 0.09, 0.099, 0.1]);
    assert_eq!(PauseSpanRow::all_of(&assessment).iter().map(|span| span.pauses).sum::<usize>(), 100);
    assert!(found(assessment).is_empty());
}

#[test]
fn thrashing_is_as_urgent_as_its_share_and_ends_when_it_stops() {
    let with = |pause: fn(f64) -> f64| found(only(pausing("young", 500.0, 1.0, pause)));
    assert_eq!(with(|_| 0.3), ["gc_thrash ticket parallel"]);
    assert_eq!(with(|seconds| if seconds > 570.0 { 0.8 } else { 0.01 }), ["gc_thrash page parallel"]);
    assert_eq!(with(|seconds| if seconds < 60.0 { 0.8 } else { 0.01 }), ["gc_thrash ended parallel"]);
    assert!(with(|_| 0.15).is_empty());
}

#[test]
fn a_full_old_generation_is_one_finding_that_fails_the_gates_of_its_symptoms() {
    let assessment = only(pausing("full", 2800.0, 2.0, |_| 1.8));
    assert_eq!(found(assessment.clone()), ["gc_thrash page parallel memory_limit,long_pauses"]);
    let of = |kind| gate(&findings(assessment.clone()), &[FailOn::Kind(kind)]);
    assert_eq!([Kind::MemoryLimit, Kind::LongPauses, Kind::Leak].map(of), [Gate::Fail, Gate::Fail, Gate::Undecided]);
}

#[test]
fn a_long_pause_is_advised_on_by_its_cause_and_a_heap_dumps_is_no_finding() {
    let caused_by = |cause| {
        let mut collections = pausing("full", 500.0, 100.0, |_| 2.0);
        collections.iter_mut().for_each(|collection| collection.event.cause = Some(cause));
        findings(only(collections)).into_iter().find(|finding| finding.kind == Kind::LongPauses).unwrap()
    };
    assert!(caused_by("System.gc()").advice.unwrap().contains("ExplicitGCInvokesConcurrent"));
    assert!(caused_by("Ergonomics").advice.unwrap().contains("477 MiB that is live"));
    assert!(!caused_by("Heap Dump Initiated GC").is_found());
}

#[test]
fn stalls_side_by_side_count_once() {
    let stall = |mut collection: Collection<'static>| {
        collection.event = EventView {
            uptime: collection.event.uptime,
            scope: "stall",
            duration_seconds: Some(0.1),
            ..EventView::default()
        };
        [collection; 8]
    };
    let assessment = only(pausing("young", 500.0, 1.0, |_| 0.0).into_iter().flat_map(stall).collect());
    assert_eq!(PauseRow::of(&assessment).unwrap().stalled_seconds.round(), 60.0);
}

#[test]
fn a_long_pause_after_thrashing_has_ended_is_a_finding_of_its_own() {
    let pause = |seconds| match seconds {
        ..60.0 => 0.8,
        590.0 => 2.0,
        _ => 0.01,
    };
    assert_eq!(found(only(pausing("young", 500.0, 1.0, pause)))[1], "long_pauses ticket parallel");
}
