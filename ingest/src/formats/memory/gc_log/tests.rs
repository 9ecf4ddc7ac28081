use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tepui_schemas::GcEvent;

use crate::Options;
use crate::formats::memory::ROWS_PER_PROFILE;
use crate::testing::{read, read_with};

fn events(text: impl AsRef<[u8]>) -> Vec<GcEvent> {
    read(text).0.into_iter().flat_map(|profile| profile.gc_events).collect()
}

/// `collector scope cause pause before->after`, in milliseconds and KiB.
fn summary(text: &str) -> Vec<String> {
    let line = |event: &GcEvent| {
        let pause = event.pause_seconds.map_or("-".into(), |seconds| format!("{:.0}", seconds * 1e3));
        let heap = event.before_bytes.zip(event.after_bytes).map(|(from, to)| format!("{}->{}", from >> 10, to >> 10));
        let cause = event.cause.as_deref().unwrap_or("-");
        format!("{} {} {cause} {pause} {}", event.collector, event.scope, heap.as_deref().unwrap_or("-"))
    };
    events(text).iter().map(line).collect()
}

fn ids(text: &str) -> Vec<i64> {
    events(text).iter().map(|event| event.event_id).collect()
}

const CMS: &str = "\
CommandLine flags: -XX:MaxHeapSize=1048576 -XX:+UseConcMarkSweepGC
2026-01-05T10:00:01.000+0200: 1.000: [GC (Allocation Failure) 1.000: [ParNew
Desired survivor size 8 bytes, new threshold 2 (max 6)
: 90K->9K(100K), 0.010 secs] 500K->420K(1000K), 0.011 secs] [Times: user=0.13 sys=0.00, real=0.01 secs]
2026-01-05T10:00:02.000+0200: 2.000: [GC (CMS Initial Mark) [1 CMS-initial-mark: 411K(900K)] 430K(1000K), 0.002 secs]
2026-01-05T10:00:03.000+0200: 3.000: [GC (CMS Final Remark) [YG occupancy: 50 K (100 K)]2026-01-05T10:00:03.001+0200: \
3.001: [GC (CMS Final Remark) 3.001: [ParNew: 50K->5K(100K), 0.009 secs] 461K->416K(1000K), 0.009 secs]
3.010: [Rescan (parallel) , 0.003 secs][1 CMS-remark: 411K(900K)] 416K(1000K), 0.024 secs]
2026-01-05T10:00:04.000+0200: 4.000: [CMS-concurrent-sweep: 0.010/0.011 secs] [Times: user=0.08 sys=0.00, real=0.01 secs]
2026-01-05T10:00:05.000+0200: 5.000: [GC (Allocation Failure) 5.000: [ParNew (promotion failed): 99K->99K(100K), 0.1 secs]\
5.100: [CMS5.200: [CMS-concurrent-mark: 0.5/0.9 secs] [Times: user=1.0 sys=0.0, real=0.9 secs]
 (concurrent mode failure): 880K->300K(900K), 1.0 secs] 979K->300K(1000K), [Metaspace: 7K->7K(9K)], 1.2 secs]
";

#[test]
fn cms_records_that_span_lines_and_nest_are_one_event_each() {
    let expected = [
        "cms young Allocation Failure 11 500->420",
        "cms pause CMS Initial Mark 2 -",
        "cms young CMS Final Remark 9 461->416",
        "cms remark CMS Final Remark 15 -",
        "cms cycle - - -",
        "cms full Allocation Failure 1200 979->300",
    ];
    assert_eq!(summary(CMS), expected);
    let (profiles, outcome) = read(CMS);
    assert_eq!(profiles[0].time.to_string(), "2026-01-05T08:00:01Z");
    assert_eq!((profiles[0].gc_events[0].limit_bytes, outcome.skipped_lines), (Some(1 << 20), 0));
}

const OLD_G1: &str = "\
24,263: [GC pause (G1 Evacuation Pause) (mixed)
Desired survivor size 1572864 bytes, new threshold 15 (max 15)
, 0,0050 secs]
   [Parallel Time: 4,4 ms, GC Workers: 8]
      [GC Worker Start (ms): Min: 24262,9, Avg: 24263,4]
   [Eden: 24,0M(24,0M)->0,0B(30,0M) Survivors: 0,0B->3072,0K Heap: 3,5M(256,0M)->1,5M(256,0M)]
25,000: [GC remark 25,001: [GC ref-proc, 0,0003 secs], 0,0030 secs]
25,100: [GC concurrent-string-deduplication, 9K->1K(8K), avg 50,0%, 0,0001 secs]
26,000: [GC cleanup 3M->2M(266M), 0,0010 secs]
27,000: [Full GC (System.gc())  3M->1M(8M), 0,0200 secs]
   [Eden: 1,0M(9,0M)->0,0B(3,0M) Survivors: 1,0M->0,0B Heap: 3,0M(266,0M)->1,5M(8,0M)], [Metaspace: 2K->2K(9K)]
";

#[test]
fn old_g1_takes_its_figure_from_the_details_and_reads_decimal_commas() {
    let expected = [
        "g1 mixed G1 Evacuation Pause 5 3584->1536",
        "g1 remark - 3 -",
        "g1 cleanup - 1 3072->2048",
        "g1 full System.gc() 20 3072->1536",
    ];
    assert_eq!(summary(OLD_G1), expected);
    assert_eq!(events(OLD_G1)[0].uptime, Some(24.263));
}

#[test]
fn generations_and_permgen_never_pass_for_the_heap() {
    let text =
        "1.0: [Full GC [PSYoungGen: 1K->0K(5K)] [PSOldGen: 8K->6K(20K)] 9K->6K(25K) [PSPermGen: 3K->3K(4K)], 0.5 secs]
2.0: [GC 9K->7K(25K), 0.001 secs]";
    assert_eq!(summary(text), ["parallel full - 500 9->6", "parallel young - 1 9->7"]);
}

const UNIFIED_G1: &str = "\
[0.021s][info][gc] Using G1
[0.030s][info][gc,init] Heap Max Capacity: 160M
[1.300s][info][gc,start    ] GC(0) Pause Young (Normal) (G1 Evacuation Pause)
[1.400s][info][gc,heap     ] GC(0) Eden regions: 20->0(17)
[1.400s][info][gc,metaspace] GC(0) Metaspace: 463K(640K)->463K(640K)
[1.400s][info][gc          ] GC(0) Pause Young (Normal) (G1 Evacuation Pause) 20M->9M(160M) 83.000ms
[2.000s][info][gc          ] GC(1) Pause Remark 9M->8M(160M) 1.000ms
[2.500s][info][gc          ] GC(1) Concurrent Mark Cycle 31.479ms
[3.000s][info][gc          ] GC(2) Pause Young (Mixed) (G1 Evacuation Pause) 9M->7M(160M) 2.000ms
[4.000s][info][gc          ] GC(3) Pause Full (System.gc()) 8M->6M(160M) 55.000ms
";

#[test]
fn any_set_of_decorators_gives_the_same_events() {
    let expected = [
        "g1 young G1 Evacuation Pause 83 20480->9216",
        "g1 remark - 1 9216->8192",
        "g1 mixed G1 Evacuation Pause 2 9216->7168",
        "g1 full System.gc() 55 8192->6144",
    ];
    for decorators in ["", "[12ms] ", "[2026-01-05T10:00:01.000-0500][host][77][info] ", "[1767607201000ms][5ns] "] {
        let line = |line: &str| format!("{decorators}{}\n", line.split_once("] ").unwrap().1);
        assert_eq!(summary(&UNIFIED_G1.lines().map(line).collect::<String>()), expected, "{decorators}");
    }
    assert_eq!(summary(UNIFIED_G1), expected);
    assert_eq!(events(UNIFIED_G1)[0].limit_bytes, Some(160 << 20));
}

#[test]
fn zgc_can_end_higher_than_it_began_and_a_minor_can_run_inside_a_major() {
    let text = "\
[1.000s] GC(0) Major Collection (Warmup)
[1.001s] GC(0) Y: Pause Mark Start (Major) 1.000ms
[1.002s] GC(0) Y:      Live:         -                 2M (1%)            1M (0%)            1M (0%)
[1.003s] GC(0) Y: Young Generation 14M(11%)->10M(8%) 0.007s
[1.100s] GC(1) Minor Collection (Allocation Rate) 20M(16%)->12M(9%) 0.010s
[1.200s] GC(0) O: Pause Mark End 2.000ms
[1.300s] GC(0) O:      Live:         -                 5M (4%)            5M (4%)            5M (4%)
[1.400s] GC(0) Major Collection (Warmup) 14M(11%)->16M(12%) 0.400s";
    assert_eq!(summary(text), ["zgc young Allocation Rate - 20480->12288", "zgc cycle Warmup 3 14336->16384"]);
    let major = &events(text)[1];
    assert_eq!((major.live_bytes, major.duration_seconds), (Some(7 << 20), Some(0.4)));
}

#[test]
fn zgc_percentages_give_the_limit_once_they_are_large_enough() {
    let text = "[1s] GC(0) Garbage Collection (Warmup) 10M(8%)->4M(3%)\n[2s] GC(1) Garbage Collection (Proactive) 96M(75%)->4M(3%)";
    assert_eq!(events(text).iter().map(|event| event.limit_bytes).collect::<Vec<_>>(), [None, Some(128 << 20)]);
}

#[test]
fn a_cms_pause_in_a_log_without_details_is_no_collection() {
    let text = "\
1.000: [GC 500K->420K(1000K), 0.011 secs]
2.000: [GC 430K(1000K), 0.002 secs]
3.000: [Full GC 440K(1000K), 0.003 secs]
4.000: [GC (CMS Final Remark)  450K(1000K), 0.004 secs]
";
    let expected = ["cms young - 11 500->420", "cms pause - 2 -", "cms pause - 3 -", "cms pause CMS Final Remark 4 -"];
    assert_eq!(summary(text), expected);
}

#[test]
fn shenandoahs_details_on_jdk_8_are_passed_over_and_other_lines_are_counted() {
    let text = "\
CommandLine flags: -XX:+UseShenandoahGC
Regions: 64 x 256K
Trigger: Free (2M) is below minimum threshold (3M)
Free: 2M, Max: 256K regular, 1024K humongous, Frag: 0% external, 0% internal; Reserve: 1024K, Max: 256K
1.000: [Pause Full, start]
    Using 2 of 2 workers for full gc
1.100: [Pause Full 14M->4M(16M), 100.000 ms]
Pause Full GC (G)                100400 us
  Scan Roots                        953 us, parallelism: 1.40x
Shop is open
";
    assert_eq!(summary(text), ["shenandoah full Free 100 14336->4096"]);
    assert_eq!(read(text).1.skipped_lines, 1);
}

#[test]
fn only_the_last_cleanup_ends_a_shenandoah_cycle() {
    let text = "\
[1.0s][info][gc] Trigger: Explicit GC request (System.gc())
[1.1s][info][gc] GC(0) Concurrent cleanup 9M->8M(16M) 0.2ms
[1.2s][info][gc] GC(0) Pause Final Update Refs 1.0ms
[1.3s][info][gc] GC(0) Concurrent cleanup 10M->3M(16M) 0.2ms
[2.0s][info][gc] Trigger: Free (2M) is below minimum threshold (3M)
[2.1s][info][gc] GC(1) Concurrent cleanup 14M->4M(16M) 0.2ms";
    let expected = [
        "shenandoah cleanup System.gc() - 9216->8192",
        "shenandoah pause - 1 -",
        "shenandoah cycle System.gc() - 10240->3072",
        "shenandoah cycle Free - 14336->4096",
    ];
    assert_eq!(summary(text), expected);
}

/// `scope metaspace old/capacity failure`, in KiB.
fn spaces(text: &str) -> Vec<String> {
    let kib = |bytes: Option<i64>| bytes.map_or("-".into(), |bytes| (bytes >> 10).to_string());
    let line = |event: &GcEvent| {
        let [metaspace, old, capacity] = [event.metaspace_bytes, event.old_bytes, event.old_capacity_bytes].map(kib);
        format!("{} {metaspace} {old}/{capacity} {}", event.scope, event.failure.as_deref().unwrap_or("-"))
    };
    events(text).iter().map(line).collect()
}

#[test]
fn old_style_records_give_the_old_generation_the_metaspace_and_failures() {
    let cms = spaces(CMS);
    assert_eq!([&cms[0], &cms[5]], ["young - 411/900 -", "full 7 300/900 concurrent_mode_failure"]);
    let g1 = "\
CommandLine flags: -XX:MaxHeapSize=8388608 -XX:MaxMetaspaceSize=65536
1.0: [GC pause (G1 Evacuation Pause) (young) (to-space exhausted), 0.005 secs]
   [Eden: 2.0M(2.0M)->0.0B(1.0M) Survivors: 0.0B->1024.0K Heap: 7.0M(8.0M)->6.0M(8.0M)]
Heap after GC invocations=1 (full 0):
 Metaspace       used 50K, capacity 60K, committed 64K, reserved 1056768K
}
{Heap before GC invocations=1 (full 0):
 Metaspace       used 55K, capacity 60K, committed 64K, reserved 1056768K
";
    assert_eq!(spaces(g1), ["young 50 5120/- evacuation_failure"]);
    assert_eq!(events(g1)[0].metaspace_limit_bytes, Some(65_536));
}

#[test]
fn unified_details_go_to_the_collection_that_they_describe() {
    let g1 = "\
[0.0s][info][gc,heap] Heap region size: 1M
[0.0s][info][gc,heap,coops] Heap address: 0x00000000f0000000, size: 48 MB, Compressed Oops mode: 32-bit
[1.0s] GC(0) To-space exhausted
[1.0s] GC(0) Old regions: 30->40
[1.0s] GC(0) Humongous regions: 3->2
[1.0s] GC(0) Metaspace: 463K->470K(640K)
[1.0s] GC(0) Pause Young (Normal) (G1 Evacuation Pause) 47M->44M(48M) 3.0ms
[2.0s] GC(1) Pause Remark 44M->44M(48M) 1.0ms
[3.0s] GC(2) Pause Young (Normal) (G1 Evacuation Pause) (Evacuation Failure: Pinned) 47M->44M(48M) 3.0ms
";
    assert_eq!(spaces(g1), ["young 470 43008/- evacuation_failure", "remark - -/- -", "young - -/- -"]);
    assert_eq!(events(g1)[0].limit_bytes, Some(48 << 20));
    let serial = "\
[1.0s] GC(0) Pause Young (Allocation Failure)
[1.1s] GC(1) Pause Full (Allocation Failure) 9M->5M(10M) 90.0ms
[1.1s] GC(0) Tenured: 7000K(7168K)->5120K(7168K)
[1.1s] GC(0) Metaspace: 9K(64K)->8K(64K) NonClass: 7K(32K)->6K(32K) Class: 2K(32K)->2K(32K)
[1.1s] GC(0) Pause Young (Allocation Failure) 9M->5M(10M) 91.0ms
";
    assert_eq!(spaces(serial), ["full 8 5120/7168 -", "young 8 5120/7168 -"]);
    let shenandoah = "\
[0.0s][info][gc] Using Shenandoah
[1.0s][info][gc] GC(0) Pause Degenerated GC (Mark) 15M->9M(16M) 20.0ms
[1.0s][info][gc,metaspace] Metaspace: 9K(64K)->9K(64K) NonClass: 7K(32K)->7K(32K) Class: 2K(32K)->2K(32K)
";
    assert_eq!(spaces(shenandoah), ["cycle 9 -/- degenerated"]);
}

#[test]
fn a_zgc_stall_has_a_length_and_no_pause() {
    let stalls =
        events("[1.0s][info][gc] Allocation Stall (a) 250.000ms\n[1.0s][info][gc] Allocation Stall (b) 250.000ms");
    assert_eq!((&*stalls[0].scope, stalls[0].duration_seconds, stalls[0].pause_seconds), ("stall", Some(0.25), None));
    assert_ne!(stalls[0].event_id, stalls[1].event_id);
}

#[test]
fn a_log_cut_at_any_byte_gives_no_id_that_the_whole_log_lacks() {
    for log in [CMS, OLD_G1, UNIFIED_G1] {
        let whole: HashSet<i64> = ids(log).into_iter().collect();
        assert_eq!(whole.len(), ids(log).len());
        for cut in (1..log.len()).step_by(3) {
            let (profiles, _) = read_with(&log[..cut], &Options::default());
            let mut found = profiles.iter().flat_map(|profile| &profile.gc_events);
            assert!(found.all(|event| whole.contains(&event.event_id)), "cut after {:?}", &log[..cut]);
        }
    }
}

#[test]
fn a_rotated_part_keeps_its_ids() {
    let tail = &UNIFIED_G1[UNIFIED_G1.find("[3.000s]").unwrap()..];
    assert_eq!(ids(tail), ids(UNIFIED_G1)[2..]);
}

#[test]
fn equal_lines_with_no_stamp_are_distinct_events() {
    assert_eq!(ids(&"[GC 9K->7K(25K), 0.001 secs]\n".repeat(3)).into_iter().collect::<HashSet<_>>().len(), 3);
}

#[test]
fn time_runs_on_through_a_restart() {
    let offsets: Vec<_> = events(UNIFIED_G1.repeat(2)).iter().map(|event| event.offset_micros / 1000).collect();
    assert_eq!(offsets, [0, 600, 1600, 2600, 4000, 4600, 5600, 6600]);
}

#[test]
fn a_long_log_of_uptimes_becomes_bounded_profiles_on_one_clock() {
    let count = ROWS_PER_PROFILE + 10;
    let log: String = (0..count).map(|n| format!("[{n}s] GC({n}) Pause Young (Normal) 2M->1M(4M) 1ms\n")).collect();
    let (profiles, _) = read(log);
    assert_eq!(profiles.iter().map(|profile| profile.gc_events.len()).collect::<Vec<_>>(), [ROWS_PER_PROFILE, 10]);
    assert_eq!(profiles[1].time.micros() - profiles[0].time.micros(), ROWS_PER_PROFILE as i64 * 1_000_000);
}

#[test]
fn a_programs_own_output_is_counted_and_a_log_with_no_collection_is_still_a_log() {
    let (profiles, outcome) = read(UNIFIED_G1.replace("[2.000s]", "order 17 failed\n[2.000s]"));
    assert_eq!((profiles[0].gc_events.len(), outcome.skipped_lines), (4, 1));
    assert_eq!(read("[0.021s][info][gc] Using G1\n").0[0].format, "gc-log");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn one_damaged_place_costs_few_events(
        log in prop::sample::select(vec![CMS, OLD_G1, UNIFIED_G1]),
        place: prop::sample::Index,
        noise in "[\\[\\]():,>é0-9 -]{1,3}",
    ) {
        let mut damaged = log.to_owned();
        damaged.insert_str(place.index(log.len()), &noise);
        let (profiles, outcome) = read_with(&damaged, &Options::default());
        let found: usize = profiles.iter().map(|profile| profile.gc_events.len()).sum();
        // A damaged date can lie in the future, which is refused with an error.
        prop_assert!(outcome.is_err() || found + 2 >= ids(log).len());
    }
}
