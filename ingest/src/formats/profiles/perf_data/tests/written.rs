//! Recordings that are written by hand.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use linux_perf_event_reader::SampleFormat;
use tepui_schemas::{Profile, Timestamp, limits};
use tepui_symbols::Binary;

use super::lab::{Lab, PROGRAMS, assert_warns, stacks};
use super::writer::{KERNEL, USER, Writer};
use crate::formats::profiles::testing::{rows, samples, total};
use crate::testing::{error, read, read_with};
use crate::{Limits, Options};

const SECOND: u64 = 1_000_000_000;

/// Each stack as `[root]+offset [leaf]+offset`.
fn places(profiles: &[Profile]) -> Vec<String> {
    let place = |frame: &tepui_schemas::Frame| format!("{}+{:x}", frame.name(), frame.parts().address);
    samples(profiles).map(|(_, sample)| Vec::from_iter(sample.stack.frames().iter().map(place)).join(" ")).collect()
}

#[test]
fn a_caller_is_at_its_call_and_a_leaf_where_it_is() {
    let mut writer = Writer::new();
    writer.map(7, 1, 0x5000..0x6000, 0x1000, "/bin/shop", &[0xab; 20]).kernel_symbol(
        1,
        0x9000..0x9100,
        "bpf_prog_filter",
    );
    writer.sample(7, 2, &[KERNEL, 0x9000, 0x9200, USER, 0x5010, 0x5020, 0x6000, 0x7000]);
    let (profiles, _) = read(writer.pipe());
    assert_eq!(places(&profiles), ["[unknown]+0 [shop]+1fff [shop]+101f [shop]+1010 [kernel]+0 bpf_prog_filter+0"]);
    assert_eq!(profiles[0].series[0].samples[0].stack.frames()[1].parts().build_id, "ab".repeat(20));
}

#[test]
fn records_count_in_the_order_of_their_times() {
    let mut writer = Writer::new();
    // One processor's buffer has the samples, and the next round has what happened on another.
    for time in [12, 22, 32, 42, 52] {
        writer.sample(8, time, &[USER, 0x1800]);
    }
    writer.sample(7, 53, &[USER, 0x1800]).sample(7, 54, &[USER, 0x1f00]).end_round();
    writer.exec(7, 1, "sh").map(7, 2, 0x1000..0x2000, 0, "/sh", &[1]).fork(8, 10, 7);
    writer.exec(8, 20, "shop").map(8, 30, 0x1000..0x2000, 0, "/shop", &[2]).exit(8, 40).fork(8, 50, 7);
    writer.map(7, 51, 0x1700..0x1900, 0, "/plugin", &[3]).end_round();
    let (profiles, _) = read(writer.pipe());
    let expected = [
        "[sh] [sh] 2000 x2",
        "[shop] [unknown] 1000 x1",
        "[shop] [shop] 2000 x2",
        "[sh] [plugin] 1000 x1",
        "[sh] [sh] 1000 x1",
    ];
    assert_eq!(rows(&profiles), expected.map(|row| format!("cpu nanoseconds {row}")));
    assert_eq!(places(&profiles)[3..], ["[plugin]+100", "[sh]+f00"]);
}

#[test]
fn many_processes_become_several_profiles_and_keep_their_labels() {
    let (mut writer, count) = (Writer::new(), 2 * limits::SERIES as u32 + 10);
    for pid in 0..count {
        let time = 1 + u64::from(pid) * 1_000;
        writer.sample(pid, time, &[KERNEL, 1]).exit(pid, time).end_round();
    }
    let (profiles, _) = read(writer.pipe());
    assert_eq!(BTreeSet::from_iter(samples(&profiles).map(|(key, _)| key.labels.get("pid"))).len(), count as usize);
    assert_eq!(
        rows(&profiles)[..2],
        ["cpu nanoseconds [swapper] [kernel] 1000 x1", "cpu nanoseconds [:1] [kernel] 1000 x1"]
    );
    assert_eq!(profiles.len(), 3);
    for [earlier, later] in profiles.array_windows() {
        assert_eq!(earlier.time.plus(earlier.duration.unwrap()), later.time);
    }
}

#[test]
fn an_mtime_dates_the_end_and_each_sample_is_in_its_minute() {
    let (lab, mut writer) = (Lab::empty(), Writer::new());
    for seconds in [500, 515, 530, 600] {
        writer.sample(7, seconds * SECOND, &[USER, 1]);
    }
    fs::write(lab.path("perf.data"), writer.pipe()).unwrap();
    let end = SystemTime::UNIX_EPOCH + Duration::from_secs(6_000_140);
    File::open(lab.path("perf.data")).unwrap().set_modified(end).unwrap();
    let (profiles, _) = lab.read("perf.data");
    assert_eq!(
        (profiles[0].time, profiles[0].duration),
        (Timestamp::from_seconds(6_000_040), Some(Duration::from_secs(100)))
    );
    let minutes = profiles[0].series.iter().map(|series| (series.offset_micros / 1_000_000, series.samples[0].value));
    assert_eq!(Vec::from_iter(minutes), [(0, 2000.0), (20, 1000.0), (80, 1000.0)]);

    let start = Some(Timestamp::from_seconds(60));
    for options in [Options { time: start, ..Options::default() }, Options { started: start, ..Options::default() }] {
        let [first, again] = [(); 2].map(|()| read_with(writer.pipe(), &options).0);
        assert_eq!((Some(first[0].time), first[0].id), (start, again[0].id));
    }
}

#[test]
fn lost_samples_are_reported_once() {
    let mut writer = Writer::new();
    writer.sample(7, 1, &[USER, 1]).lose(2, 1).lose(3, 2).timed(13, 0, &3_u64.to_le_bytes(), 0);
    assert_warns(&read(writer.pipe()).1, "perf lost 3 samples, 75.0% of all");
}

#[test]
fn a_chain_at_the_kernels_limit_is_marked_as_cut() {
    let (profiles, outcome) = read(Writer::new().sample(7, 1, &[&[USER][..], &[1; 127]].concat()).pipe());
    assert_eq!(total(&profiles, "cpu", "[truncated]").1, 1);
    assert_warns(&outcome, "perf_event_max_stack");
}

#[test]
fn the_last_branches_are_a_call_stack() {
    let mut writer = Writer::with_fields(SampleFormat::BRANCH_STACK);
    writer.map(7, 0, 0..0x1000, 0, "/shop", &[1]).sample_with(7, 0x310, &[2, 0x210, 0x300, 0, 0x110, 0x200, 0]);
    assert_eq!(places(&read(writer.pipe()).0), ["[shop]+110 [shop]+210 [shop]+310"]);
}

#[test]
fn aarch64_is_unwound_through_its_link_register_and_a_signed_return_address() {
    let path = format!("{PROGRAMS}/calls-aarch64");
    let binary = Binary::open(path.as_ref()).unwrap();
    let names = binary.names().unwrap();
    let base = 0xaaaa_0000_0000;
    let start = base + (0..0x1000).find(|&offset| !names.sites(offset).unwrap().is_empty()).unwrap();
    let (after_call_of_outer, leaf) = (start + 4, start + 12);
    let mut registers = [0; 33];
    // The call of `leaf` is the last instruction before it.
    registers[30..].copy_from_slice(&[leaf, 0xffff_0000, leaf]);
    let stack = [0, after_call_of_outer | 0x5b << 48, 0, 0, 0, 0];

    let mut writer = Writer::with_fields(SampleFormat::REGS_USER | SampleFormat::STACK_USER);
    writer.map(7, 0, base..base + 0x1000, 0, &path, &hex::decode(binary.build_id()).unwrap());
    writer.sample_with(7, leaf, &[&[2][..], &registers, &[48], &stack, &[48]].concat());
    let (profiles, _) = read_with(writer.pipe(), &Lab::empty().options());
    assert_eq!(Vec::from_iter(stacks(&profiles).into_keys()), ["_start;outer;leaf"]);
}

#[test]
fn damage_is_reported_with_its_place() {
    let mut writer = Writer::new();
    assert_warns(&read(writer.pipe()).1, "has no samples");
    assert!(error([writer.pipe(), vec![0; 8]].concat()).contains("byte 120: a record is damaged"));
    assert!(error(b"PERFILE2").contains("byte 0: the perf recording's header is cut short"));
    assert!(error(b"2ELIFREP").contains("perf script"));

    writer.record(9, 2, &[0; 8]).map(7, 1, 0..1, 0, "/shop", &[1; 21]).sample(7, 1, &[USER, 1]);
    let (profiles, outcome) = read([writer.pipe(), vec![9]].concat());
    assert_eq!((total(&profiles, "cpu", "").1, outcome.skipped_lines), (1, 2));
    assert_warns(&outcome, "ends inside a record");
}

#[test]
fn what_would_take_too_much_memory_is_refused() {
    let options = Options {
        limits: Limits { document_bytes: 1 << 20, expanded_bytes: 1 << 20, ..Limits::default() },
        ..Options::default()
    };
    let mut forks = Writer::new();
    for number in 1..200 {
        forks.map(1, 0, u64::from(number)..u64::from(number) + 1, 0, "/shop", &[]);
        forks.fork(number + 1, 0, 1);
    }
    let rounds = [68, 0, 0, 0, 0, 0, 8, 0].repeat(1 << 18);
    let bomb = Writer::new().record(81, 0, &zstd::encode_all(&rounds[..], 1).unwrap()).pipe();
    for recording in [forks.pipe(), bomb] {
        assert!(read_with(recording, &options).1.unwrap_err().is_limit());
    }
}
