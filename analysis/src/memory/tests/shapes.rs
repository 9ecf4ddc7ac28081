//! Floors that are no straight line.

use super::*;

/// Full collections every 40 seconds, of a process that allocates and leaks only in the periods given.
fn in_bursts(count: u32, busy: &[std::ops::Range<u32>], when_quiet: f64) -> Assessment {
    let mut floor = 500.0;
    let collect = |number: u32| {
        let is_busy = busy.iter().any(|period| period.contains(&number));
        floor += if is_busy { 40.0 } else { 0.0 };
        collection(0, f64::from(number) * 40.0, "full", floor + if is_busy { 1800.0 } else { when_quiet }, floor)
    };
    only((1..=count).map(collect).collect())
}

#[test]
fn a_floor_that_rises_with_each_burst_leaks_though_it_is_level_now() {
    let verdict = |count, busy: &[_], when_quiet| in_bursts(count, busy, when_quiet).judgement.verdict;
    assert_eq!(verdict(90, &[5..12, 35..42], 10.0), MemoryVerdict::Leak);
    assert_eq!(verdict(90, &[5..12, 35..42, 65..72], 1800.0), MemoryVerdict::Leak);
    assert_eq!(verdict(200, &[5..12, 35..42, 65..72], 1800.0), MemoryVerdict::Warmup, "it has stopped, under load");
    assert_eq!(verdict(90, &[5..12, 12..20], 1800.0), MemoryVerdict::Warmup);
    assert_eq!(verdict(90, &[5..12, 12..20], 10.0), MemoryVerdict::Inconclusive, "only the load has stopped");
}

#[test]
fn the_same_small_rise_is_a_leak_only_in_a_process_that_is_past_its_start() {
    let from_age = |age: f64| {
        let collect =
            |number| collection(0, age + 5.0 * f64::from(number), "full", 900.0, 100.0 + 0.5 * f64::from(number));
        only((1..24).map(collect).collect()).judgement.verdict
    };
    assert_eq!([from_age(0.0), from_age(7200.0)], [MemoryVerdict::Inconclusive, MemoryVerdict::Leak]);
}

#[test]
fn a_heap_that_grows_while_classes_are_loaded_is_starting() {
    let with_metaspace = |megabytes: fn(f64) -> f64| {
        let collect = |number| {
            let uptime = 7.0 * f64::from(number).powf(1.3);
            let mut collection = collection(0, uptime, "full", 900.0, 10.0 + uptime);
            collection.event.metaspace_bytes = Some((megabytes(uptime) * MB) as i64);
            collection
        };
        only((1..6).map(collect).collect()).judgement.verdict
    };
    assert_eq!(with_metaspace(|uptime| 8.0 * uptime.sqrt()), MemoryVerdict::Inconclusive);
    assert_eq!(with_metaspace(|_| 40.0), MemoryVerdict::Leak);
}

#[test]
fn one_full_collection_says_whether_young_floors_were_garbage() {
    let ending_at = |floor| {
        let young = log(0, 50, "young", |uptime| 500.0 + 0.5 * uptime);
        only([young, vec![collection(0, 2010.0, "full", 1600.0, floor)]].concat()).judgement.verdict
    };
    assert_eq!([ending_at(1300.0), ending_at(900.0)], [MemoryVerdict::Leak, MemoryVerdict::Inconclusive]);
}

#[test]
fn the_figures_of_a_leaks_sentence_agree_when_it_began_late() {
    let reason = only(log(0, 60, "full", |uptime| 500.0 + (uptime - 1200.0).max(0.0))).judgement.reason;
    assert_eq!(reason, "The floor after full collections rose from 515 MiB to 1.6 GiB in 19 min, at 977 KiB/s.");
}

#[test]
fn young_floors_that_climb_and_fall_back_once_are_not_called_flat() {
    let sawtooth = log(0, 60, "young", |uptime| if uptime < 2000.0 { 100.0 + uptime / 2.0 } else { 300.0 });
    assert_eq!(only(sawtooth).judgement.verdict, MemoryVerdict::Inconclusive);
}
