//! Verdicts on made-up evidence. The command's tests hold the same code to captures from real runtimes.

mod outside;
mod pauses;
mod shapes;

use tepui_schemas::Timestamp;

use super::*;
use crate::findings::{Finding, Urgency};

const MB: f64 = 1e6;

/// One collection, `uptime` seconds after `start`.
fn collection(start: i64, uptime: f64, scope: &'static str, before: f64, after: f64) -> Collection<'static> {
    let event = EventView {
        uptime: Some(uptime),
        collector: "parallel",
        scope,
        before_bytes: Some((before * MB) as i64),
        after_bytes: Some((after * MB) as i64),
        limit_bytes: Some((4000.0 * MB) as i64),
        capacity_bytes: Some((3200.0 * MB) as i64),
        ..EventView::default()
    };
    Collection { time: Timestamp::from_seconds(start).plus_micros((uptime * 1e6) as i64), event }
}

/// A collection every 40 seconds that frees 1,800 MB, and leaves `floor(uptime)` MB.
fn log(start: i64, count: u32, scope: &'static str, floor: impl Fn(f64) -> f64) -> Vec<Collection<'static>> {
    let uptimes = (1..=count).map(|number| f64::from(number) * 40.0);
    uptimes.map(|uptime| collection(start, uptime, scope, floor(uptime) + 1800.0, floor(uptime))).collect()
}

fn assess_in(collections: Vec<Collection>, container: Container) -> Vec<Assessment> {
    let labels = [("service", "shop")].into_iter().collect();
    rank(assess([(labels, Evidence { collections, ..Evidence::default() })].into(), container, |_, _| false))
}

fn only(collections: Vec<Collection>) -> Assessment {
    let mut all = assess_in(collections, Container::default());
    assert_eq!(all.len(), 1);
    all.remove(0)
}

fn from(source: &'static str, mut collections: Vec<Collection<'static>>) -> Vec<Collection<'static>> {
    for collection in &mut collections {
        collection.event.source = source;
    }
    collections
}

#[test]
fn a_flat_floor_under_heavy_allocation_is_churn_and_its_high_peak_is_no_alarm() {
    let found = only(log(0, 30, "young", |_| 1200.0));
    assert_eq!((found.judgement.verdict, found.urgency()), (MemoryVerdict::Churn, None));
    assert_eq!((found.judgement.floor_bytes(), found.run.alloc_bytes_per_s), (Some(1200.0 * MB), Some(45.0 * MB)));
}

#[test]
fn a_flat_floor_under_light_allocation_is_steady() {
    let quiet = (1..20).map(|number| collection(0, f64::from(number) * 600.0, "young", 150.0, 100.0));
    assert_eq!(only(quiet.collect()).judgement.verdict, MemoryVerdict::Steady);
}

#[test]
fn a_slow_leak_is_a_ticket_with_its_time_to_the_limit_and_a_fast_one_is_a_page() {
    let slow = only(log(0, 50, "full", |uptime| 500.0 + 0.1 * uptime));
    assert_eq!((slow.judgement.verdict, slow.urgency()), (MemoryVerdict::Leak, Some(Urgency::Ticket)));
    assert!((slow.seconds_to_limit().unwrap() - 33_000.0).abs() < 1.0);
    assert_eq!(only(log(0, 50, "full", |uptime| 500.0 + uptime)).urgency(), Some(Urgency::Page));
}

#[test]
fn rising_young_floors_alone_are_inconclusive_and_say_what_is_missing() {
    let found = only(log(0, 50, "young", |uptime| 500.0 + 0.5 * uptime));
    assert_eq!((found.judgement.verdict, found.urgency()), (MemoryVerdict::Inconclusive, None));
    assert!(found.missing().unwrap().contains("collections of the whole heap"));
}

#[test]
fn a_run_with_many_full_collections_is_asked_for_time_and_not_for_more_of_them() {
    let brief = (1..90).map(|number| collection(0, f64::from(number) / 10.0, "full", 50.0, 5.0));
    let scattered =
        log(0, 8, "full", |uptime| if uptime % 120.0 == 40.0 { 900.0 } else { 100.0 + uptime % 70.0 * 9.0 });
    for (collections, reason) in [(brief.collect(), "too short"), (scattered, "scatter")] {
        let found = only(collections);
        assert!(found.judgement.reason.contains(reason), "{}", found.judgement.reason);
        assert!(!found.missing().unwrap().contains("collections"));
    }
}

#[test]
fn young_floors_that_climb_between_flat_full_ones_are_drift() {
    let mut collections = log(0, 60, "young", |uptime| 500.0 + uptime % 600.0);
    for collection in collections.iter_mut().skip(14).step_by(15) {
        collection.event.scope = "full";
    }
    let found = only(collections);
    assert_eq!((found.judgement.verdict, found.judgement.used.scope), (MemoryVerdict::Drift, FloorScope::Full));
}

#[test]
fn full_collections_at_start_up_do_not_speak_for_the_run() {
    let start_up = [1.0, 3.0, 9.0].map(|uptime| collection(0, uptime, "full", 300.0, 20.0 * uptime));
    let found = only([start_up.to_vec(), log(0, 60, "young", |_| 500.0)].concat());
    assert_eq!((found.judgement.verdict, found.judgement.used.scope), (MemoryVerdict::Churn, FloorScope::Young));
}

#[test]
fn a_leak_that_has_filled_the_heap_is_not_a_warm_up() {
    let found = only(log(0, 60, "full", |uptime| (1000.0 + 2.0 * uptime).min(3900.0)));
    assert_eq!((found.judgement.verdict, found.urgency()), (MemoryVerdict::Leak, Some(Urgency::Page)));
    assert!((found.judgement.line.unwrap().slope / MB - 2.0).abs() < 0.01);
}

#[test]
fn a_heap_that_may_still_grow_is_full_only_after_a_full_collection() {
    let urgency = |scope| {
        let mut collections = log(0, 20, scope, |_| 3000.0);
        for collection in &mut collections {
            collection.event.limit_bytes = None;
        }
        only(collections).urgency()
    };
    assert_eq!((urgency("cycle"), urgency("full")), (None, Some(Urgency::Page)));
}

#[test]
fn restarts_do_not_hide_a_leak_or_halve_its_rate() {
    let leak = |start, count| log(start, count, "full", |uptime| 500.0 + 0.1 * uptime);
    let found = only([leak(0, 50), leak(2100, 50), leak(4200, 2)].concat());
    assert_eq!((found.judgement.verdict, found.restarts), (MemoryVerdict::Leak, 2));
    assert!((found.judgement.line.unwrap().slope / MB - 0.1).abs() < 0.001);
    assert!(found.notes()[0].contains("an earlier run"));
}

#[test]
fn a_restart_is_seen_even_when_uptime_goes_on_rising() {
    let late = log(90_000, 60, "full", |_| 900.0).split_off(30);
    let found = only([log(0, 20, "full", |_| 500.0), late].concat());
    assert_eq!((found.judgement.verdict, found.restarts), (MemoryVerdict::Churn, 1));
}

#[test]
fn a_dotnet_process_that_is_swapped_out_has_not_restarted() {
    let runs = |gen2_after_the_gap: f64| {
        let readings = [(0, 900.0, 800.0), (100, 300.0, gen2_after_the_gap)].map(|(seconds, footprint, gen2)| {
            let reading = |name, value| clr::Reading::new(Timestamp::from_seconds(seconds), "a", name, value);
            [reading("Working Set (MB)", footprint), reading("Gen 2 Size (B)", gen2 * MB)]
        });
        clr::runs(readings.concat()).len()
    };
    assert_eq!((runs(850.0), runs(20.0)), (1, 2));
}

#[test]
fn counters_with_none_of_the_collectors_leave_a_leak_undecided_and_say_what_to_collect() {
    let reading = |seconds| Reading::new(Timestamp::from_seconds(seconds), "a.csv", "Current Requests", 3.0);
    let evidence = Evidence { readings: [0, 1, 100].map(reading).into(), ..Evidence::default() };
    let found = assess([(Labels::default(), evidence)].into(), Container::default(), |_, _| false);
    assert_eq!((found.len(), found[0].restarts), (1, 0));
    let leak = crate::findings::memory::judge("shop", &Default::default(), &found).remove(0);
    assert_eq!((leak.kind.as_str(), leak.status.as_str()), ("leak", "undecided"));
    assert!(leak.text.contains("no GC counters") && leak.advice.unwrap().contains("--counters System.Runtime"));
}

#[test]
fn rotated_files_that_were_all_dated_by_one_copy_are_one_run() {
    let leak = |start| log(start, 40, "full", |uptime| 500.0 + 0.1 * uptime);
    let (older, newer) = (leak(5000 - 800)[..20].to_vec(), leak(5000 - 1600).split_off(20));
    let found = only([from("gc.log.0", older), from("gc.log", newer)].concat());
    assert_eq!((found.restarts, found.judgement.used.floors.len()), (0, 40));
}

#[test]
fn two_processes_under_one_set_of_labels_are_told_apart_by_their_files() {
    let (leak, churn) = (log(0, 40, "full", |uptime| 500.0 + 0.1 * uptime), log(0, 40, "full", |_| 500.0));
    let found = assess_in([from("b.log", leak), from("a.log", churn)].concat(), Container::default());
    let found: Vec<_> = found.iter().map(|one| (one.process.as_str(), one.judgement.verdict)).collect();
    assert_eq!(found, [("shop b.log", MemoryVerdict::Leak), ("shop a.log", MemoryVerdict::Churn)]);
}

#[test]
fn the_heap_is_what_remains_of_a_container_and_a_full_container_is_a_page() {
    let assess = |limit: f64| {
        let container = Container { limit_bytes: Some(limit * MB), footprint_bytes: Some(3700.0 * MB) };
        assess_in(log(0, 30, "young", |_| 1200.0), container).remove(0)
    };
    let roomy = assess(5000.0);
    assert_eq!(
        (MemoryRow::of(&roomy).outside_heap_bytes, MemoryRow::of(&roomy).largest_heap_bytes),
        (Some(500.0 * MB), Some(4000.0 * MB))
    );
    assert_eq!((roomy.urgency(), assess(4000.0).urgency()), (None, Some(Urgency::Page)));
}

fn findings(assessment: Assessment) -> Vec<Finding> {
    crate::findings::memory::judge("shop", &Default::default(), &[assessment])
}

/// Each row that is found, as `kind urgency name symptoms`.
fn found(assessment: Assessment) -> Vec<String> {
    let told = |it: Finding| {
        let urgency = it.urgency.map_or("ended", Urgency::as_str);
        format!("{} {urgency} {} {}", it.kind, it.name.unwrap(), it.symptoms.join(",")).trim_end().to_owned()
    };
    findings(assessment).into_iter().filter(Finding::is_found).map(told).collect()
}
