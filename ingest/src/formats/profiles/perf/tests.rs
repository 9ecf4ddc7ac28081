use super::lines::Header;
use super::{event_name, recognises};
use crate::formats::profiles::testing::{fixture, rows, survives_damage, total};
use crate::testing::read;

const FRAMES: &str = "\t  11e4 work+0x38 (/bin/shop)\n\t  118f main+0x46 (/bin/shop)\n";

#[test]
fn a_real_capture_is_demangled_and_weighted_by_its_period() {
    let (profiles, outcome) = read(fixture("cpp.perf.txt"));
    let stack = "__libc_start_call_main;main;shop::Cart<unsigned int>::total";
    assert_eq!(rows(&profiles), [format!("cpu nanoseconds [cart worker 2] {stack} 200000000 x10")]);
    assert_eq!(outcome.skipped_lines, 0);
}

#[test]
fn every_column_of_a_header_is_optional() {
    for (line, thread, micros, period, event) in [
        ("pool 2  12/13 [001]  5.000001:     250000 cycles:u:", "pool 2", Some(5_000_001), Some(250_000), "cycles:u"),
        ("dd 13 5,000001234: cycles:", "dd", Some(5_000_001), None, "cycles"),
        ("dd 13 [001] K 5.000001: cycles:", "dd", Some(5_000_001), None, "cycles"),
        ("pool 2  5219 cycles:", "pool 2", None, None, "cycles"),
        ("pool  5219          7 cycles:", "pool", None, Some(7), "cycles"),
        (
            "kworker/0:1 9 [000] 5.000001: sched:sched_switch: a=1",
            "kworker/0:1",
            Some(5_000_001),
            None,
            "sched:sched_switch",
        ),
        (":-1    -1 [000] 5.000001:          7", ":-1", Some(5_000_001), Some(7), ""),
    ] {
        let header = Header::parse(line.as_bytes()).unwrap();
        let read = (header.thread, header.micros, header.period, header.event);
        assert_eq!(read, (thread.as_bytes(), micros, period, event.as_bytes()), "{line}");
    }
    assert_eq!(rows(&read(format!("shop 12\n{FRAMES}\nshop 12\n{FRAMES}")).0), ["cpu samples [shop] main;work 2 x2"]);
}

#[test]
fn with_no_headers_at_all_blank_lines_part_the_samples() {
    assert_eq!(rows(&read(format!("\n{FRAMES}\n\n{FRAMES}")).0), ["cpu samples [] main;work 2 x2"]);
}

#[test]
fn modifiers_and_terms_are_not_part_of_an_event() {
    for event in ["cycles:ppp", "cpu_core/cycles/P", "cpu_atom/cycles:P/", "cpu-cycles/period=1000/"] {
        assert_eq!(event_name(event), "cycles");
    }
    assert_eq!(event_name("sched:sched_switch"), "sched:sched_switch");
}

#[test]
fn events_are_kept_apart_and_only_one_is_cpu() {
    let text =
        ["cycles", "cpu-clock", "page-faults", "cycles:u"].map(|event| format!("a 1 1.000: 5 {event}:\n{FRAMES}"));
    let expected = [
        "cpu cycles [a] main;work 10 x2",
        "cpu-clock nanoseconds [a] main;work 5 x1",
        "page-faults count [a] main;work 5 x1",
    ];
    assert_eq!(rows(&read(text.concat()).0), expected);
}

#[test]
fn a_sample_may_be_one_line_or_have_no_frame() {
    let text = "    dd 12 1.000100:  1 cycles:  7fa6 _dl_start+0x4 (/lib/ld.so)\n    dd 12 1.000200:  1 cycles:\n";
    assert_eq!(rows(&read(text).0), ["cpu cycles [dd] _dl_start 1 x1", "cpu cycles [dd] [no stack] 1 x1"]);
}

#[test]
fn frames_have_their_kind_with_or_without_indentation() {
    let text = "java 12 cycles:
ffffffff8103d0ca schedule ([kernel.kallsyms])
7f0a [unknown] (/opt/libzip.so (deleted))
7f0b La/B;::outer->La/B;::inner+0x4 (/tmp/perf-12.map)
7f0c run(std::function<void (int)>) (inlined)
  run.cc:12
";
    let (profiles, outcome) = read(text);
    let expected = "[run[inlined], a.B.outer[jit], a.B.inner[inlined], [libzip.so], schedule[kernel]]";
    assert_eq!(format!("{:?}", profiles[0].series[0].samples[0].stack), expected);
    assert_eq!(outcome.skipped_lines, 0);
}

#[test]
fn the_preamble_dates_each_sample_and_its_command_line_is_not_kept() {
    let text = format!(
        "# captured on    : Mon Jan  5 00:06:10 2026
# cmdline : /usr/bin/perf record shop --password=hunter2
# event : name = cpu-clock, {{ sample_period, sample_freq }} = 100, freq = 1
# time of last sample : 120.000000
a 1 100.000000: cpu-clock:\n{FRAMES}a 1 120.000000: cpu-clock:\n{FRAMES}"
    );
    let profile = read(text).0.remove(0);
    assert_eq!(profile.time.to_string(), "2026-01-05T00:05:50Z");
    let series: Vec<_> = profile.series.iter().map(|series| (series.offset_micros, series.key.period_nanos)).collect();
    assert_eq!(series, [(0, Some(10_000_000)), (10_000_000, Some(10_000_000))]);
    assert!(!format!("{profile:?}").contains("hunter2"));
}

#[test]
fn an_odd_line_is_counted_and_a_cut_one_is_reported() {
    let header = "a 1 1.000: cycles:\n";
    let text = format!(
        "a 1 0.500: PERF_RECORD_COMM: a:1/1\n{header}{FRAMES}Warning: lost 3 chunks\n{header}\t  11e4 work+0x38 (/bi"
    );
    let (profiles, outcome) = read(text);
    assert_eq!(total(&profiles, "cpu", "").1, 2);
    assert_eq!((outcome.skipped_lines, outcome.first_skipped.as_deref()), (1, Some("input: line 5")));
    assert!(outcome.warnings[0].contains("line 7 is cut short"));
}

#[test]
fn logs_with_times_and_colons_are_not_taken_for_samples() {
    for line in ["worker 12 1.500: queued: 3 items\n", "1.500: 12 queued: 3 items\n", "step 2 done:\n  add 3 items\n"] {
        assert!(!recognises(&line.repeat(5)), "{line}");
    }
}

#[test]
fn one_pasted_sample_is_known_though_its_module_is_no_path() {
    let text = "swapper 0 [001] 5.000001: 70 cycles:\n    ffffffffc0001000 bpf_prog_1a_drop+0x8 (bpf_prog_1a_drop)\n";
    assert_eq!(rows(&read(text).0), ["cpu cycles [swapper] bpf_prog_1a_drop 70 x1"]);
}

#[test]
fn damage_never_panics() {
    survives_damage(&fixture("cpp.perf.txt"), 300);
}
