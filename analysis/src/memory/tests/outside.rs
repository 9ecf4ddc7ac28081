use tepui_schemas::process_memory::*;

use super::*;

/// A process with a flat heap, and a round of `readings` in MB every 40 seconds of its uptime.
fn read(collections: Vec<Collection<'static>>, readings: impl Fn(f64) -> Vec<(&'static str, f64)>) -> Assessment {
    let round = |number: i64| {
        let (uptime, time) = (40.0 * number as f64, Timestamp::from_seconds(40 * number));
        let all =
            readings(uptime).into_iter().map(|(name, megabytes)| (name, megabytes * MB)).chain([(UPTIME, uptime)]);
        all.map(move |(name, value)| ProcessReading { time, name, value })
    };
    let evidence =
        Evidence { collections, process_readings: (1..=60).flat_map(round).collect(), ..Evidence::default() };
    let [only] = &assess([(Labels::default(), evidence)].into(), Container::default(), |_, _| false)[..] else {
        panic!()
    };
    only.clone()
}

fn flat(scope: &'static str) -> Vec<Collection<'static>> {
    log(0, 60, scope, |_| 500.0)
}

#[test]
fn native_growth_is_a_leak_and_heap_that_is_touched_for_the_first_time_is_none() {
    let with_heap = |heap: fn(f64) -> f64| {
        read(flat("young"), |uptime| {
            vec![(RESIDENT, 1000.0 + uptime / 4.0), (HEAP_RESIDENT, heap(uptime)), (CGROUP_LIMIT, 2000.0)]
        })
    };
    assert_eq!(found(with_heap(|_| 700.0)), ["leak page native"]);
    assert_eq!(with_heap(|_| 700.0).seconds_to_limit().map(f64::round), Some(1600.0));
    let clear = findings(with_heap(|uptime| 700.0 + uptime / 4.0)).remove(0);
    assert_eq!(clear.text, "There is no leak in the heap or the native memory of 1 process.");
}

#[test]
fn direct_buffers_leak_only_if_a_collection_could_have_freed_them() {
    let after =
        |scope| read(flat(scope), |uptime| vec![("native:Other", uptime / 4.0), ("native:Code", 50.0)]).judgement;
    assert_eq!([after("young").verdict, after("full").verdict], [MemoryVerdict::Inconclusive, MemoryVerdict::Leak]);
    assert!(after("full").reason.contains("direct buffers"));
}

#[test]
fn a_cgroup_that_is_nearly_full_pages_with_no_option_and_no_log() {
    let using = |used| read(Vec::new(), |_| vec![(RESIDENT, 800.0), (CGROUP_USED, used), (CGROUP_LIMIT, 1000.0)]);
    assert_eq!(found(using(950.0)), ["memory_limit page heap"]);
    assert!(findings(using(850.0)).is_empty());
}

#[test]
fn the_metaspace_leaks_only_if_collections_do_not_bring_it_down() {
    let with = |megabytes: fn(f64) -> f64| {
        let mut collections = flat("young");
        for (collection, number) in collections.iter_mut().zip(1..) {
            collection.event.scope = if number % 20 == 0 { "full" } else { "young" };
            collection.event.metaspace_bytes = Some((megabytes(40.0 * f64::from(number)) * MB) as i64);
        }
        found(only(collections))
    };
    assert_eq!(with(|uptime| 60.0 + uptime / 20.0), ["leak ticket metaspace"]);
    assert!(with(|uptime| 60.0 + uptime % 800.0 / 20.0).is_empty());
}
