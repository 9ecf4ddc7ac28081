//! The counts are those of `jfr summary`. The amounts are what `fixtures/profiles/programs/Workload.java` does.

use tepui_schemas::{FrameKind, Profile, Sample, ThreadState};

use crate::formats::profiles::testing::{fixture, rows, survives_damage, total, under};
use crate::testing::{error, read};

const THREE_CHUNKS: &str = "jdk17-three-chunks.jfr.gz";

fn profiles(name: &str) -> Vec<Profile> {
    let (profiles, outcome) = read(fixture(name));
    assert_eq!((outcome.skipped_lines, outcome.warnings), (0, Vec::new()));
    profiles
}

fn set_header_field(bytes: &mut [u8], position: usize, value: i64) {
    bytes[position..position + 8].copy_from_slice(&value.to_be_bytes());
}

#[test]
fn each_chunk_is_a_profile_with_the_period_that_was_recorded() {
    let profiles = profiles(THREE_CHUNKS);
    assert_eq!(profiles.len(), 3);
    assert!(profiles[0].time.to_string().starts_with("2026-12-25T10:06:55"));
    assert!(profiles.is_sorted_by_key(|profile| profile.time));
    assert_eq!(total(&profiles, "cpu", ""), (48.0, 48));
    assert!(total(&profiles, "cpu", "Workload.spin").1 >= 35);
    let (key, sample) = under(&profiles, "cpu", "Workload.spin").next().unwrap();
    assert_eq!((key.unit.as_str(), key.period_nanos, key.thread.as_str()), ("samples", Some(20_000_000), "main"));
    assert_eq!(format!("{:?}", sample.stack.frames()[0]), "Workload.main(:51)[interpreted]");
}

#[test]
fn three_waits_of_a_tenth_of_a_second_are_seen_from_the_waiter_by_every_recorder() {
    for name in [THREE_CHUNKS, "jdk25-cpu-time.jfr.gz", "async-profiler.jfr.gz"] {
        let profiles = profiles(name);
        let (nanos, waits) = total(&profiles, "lock", "Workload.post");
        assert!(waits == 3 && (0.29e9..0.4e9).contains(&nanos), "{name}: {waits} waits of {nanos} ns");
        for (key, sample) in under(&profiles, "lock", "") {
            assert_eq!((key.thread.as_str(), key.state), ("waiter", ThreadState::Blocked));
            assert_eq!(key.labels.get("lock_class"), "Workload$Ledger");
            assert!(sample.stack.names().any(|name| name == "Workload$$Lambda.run"), "{name}: {sample:?}");
        }
    }
}

#[test]
fn a_park_has_its_class_and_length() {
    let profiles = profiles(THREE_CHUNKS);
    let (key, sample) = under(&profiles, "park", "Workload.main").next().unwrap();
    assert_eq!((key.labels.get("lock_class"), key.state), ("Workload$Gate", ThreadState::TimedWaiting));
    assert!((0.2e9..0.25e9).contains(&sample.value));
}

#[test]
fn allocation_adds_up_to_the_bytes_allocated_whichever_events_were_recorded() {
    for name in [THREE_CHUNKS, "jdk25-cpu-time.jfr.gz", "async-profiler.jfr.gz"] {
        let profiles = profiles(name);
        let (bytes, _) = total(&profiles, "alloc", "Workload.allocate");
        assert!((190e6..210e6).contains(&bytes), "{name}: {bytes}");
        assert!(under(&profiles, "alloc", "Workload.allocate").any(|(key, _)| key.labels.get("class") == "long[]"));
    }
}

#[test]
fn the_two_cpu_samplers_of_jdk_25_are_never_added() {
    let profiles = profiles("jdk25-cpu-time.jfr.gz");
    assert_eq!(total(&profiles, "cpu", ""), (48.0, 48));
    let (nanos, samples) = total(&profiles, "cpu-time", "");
    assert!(samples == 81 && (0.8e9..1.3e9).contains(&nanos), "{samples} samples of {nanos} ns");
}

#[test]
fn async_profiler_has_cpu_and_batched_wall_samples_with_native_frames() {
    let profiles = profiles("async-profiler.jfr.gz");
    assert_eq!(total(&profiles, "cpu", ""), (91.0, 91));
    // The main thread is seen every 50 ms for 1.5 s, asleep or not.
    assert!((28..40).contains(&total(&profiles, "wall", "Workload.main").1));
    assert!(total(&profiles, "wall", "").1 > 159);
    let (key, sample) = under(&profiles, "wall", "Unsafe_Park").next().unwrap();
    assert_eq!((key.period_nanos, key.state), (Some(50_000_000), ThreadState::Waiting));
    assert!(sample.stack.frames().iter().any(|frame| frame.kind() == FrameKind::Native));
    assert!(sample.stack.names().any(|name| name == "jdk.internal.misc.Unsafe.park"));
}

#[test]
fn collections_are_joined_to_their_heap_figures() {
    for (name, collector, count) in [(THREE_CHUNKS, "g1", 6), ("jdk25-cpu-time.jfr.gz", "serial", 13)] {
        let events: Vec<_> = profiles(name).into_iter().flat_map(|profile| profile.gc_events).collect();
        assert_eq!(events.len(), count);
        assert!(events.iter().all(|event| event.collector == collector && event.after_bytes < event.before_bytes));
        assert_eq!(events[0].scope, "young");
        let last = &events[count - 1];
        assert_eq!((last.scope.as_str(), last.cause.as_deref()), ("full", Some("System.gc()")));
        assert_eq!(last.limit_bytes, Some(64 << 20));
        assert!(last.pause_seconds.is_some_and(|pause| pause > 0.0 && pause < 1.0));
    }
}

#[test]
fn samples_land_in_their_own_wall_clock_minute() {
    let mut bytes = fixture("async-profiler.jfr.gz");
    set_header_field(&mut bytes, 32, 1_767_571_559_400_000_000);
    let (profiles, _) = read(bytes);
    let is_spin = |sample: &Sample| sample.stack.names().any(|name| name == "Workload.spin");
    let spinning = profiles[0]
        .series
        .iter()
        .filter(|series| series.key.sample_type == "cpu" && series.samples.iter().any(is_spin));
    let starts: Vec<_> =
        spinning.map(|series| profiles[0].time.plus_micros(series.offset_micros).to_string()).collect();
    assert_eq!(starts, ["2026-01-05T00:05:59.400Z", "2026-01-05T00:06:00Z"]);
}

#[test]
fn recordings_of_different_processes_can_be_joined_end_to_end() {
    let names = [THREE_CHUNKS, "async-profiler.jfr.gz", "jdk25-cpu-time.jfr.gz"];
    assert_eq!(rows(&read(names.map(fixture).concat()).0), names.map(|name| rows(&profiles(name))).concat());
}

#[test]
fn a_cut_recording_gives_what_came_before_with_a_warning() {
    let bytes = fixture(THREE_CHUNKS);
    let (cut, outcome) = read(&bytes[..bytes.len() - 100]);
    assert_eq!(total(&cut, "cpu", "").1, 48);
    assert_eq!(cut[0].id, profiles(THREE_CHUNKS)[0].id);
    assert!(outcome.warnings[0].contains("cut short"), "{outcome:?}");
    assert!(error(&bytes[..2_000]).contains("cut short before the metadata"));
}

#[test]
fn events_outlive_their_constants() {
    let bytes = fixture("async-profiler.jfr.gz");
    let (profiles, outcome) = read(&bytes[..bytes.len() - 100]);
    assert_eq!(total(&profiles, "cpu", "[stack lost]").1, 91);
    assert_eq!(outcome.warnings.len(), 2);
}

#[test]
fn the_old_oracle_format_is_named() {
    assert!(error([&b"FLR\0\0\0\0\x09"[..], &[0; 100]].concat()).contains("Oracle JDK"));
}

#[test]
fn damage_never_panics() {
    survives_damage(&fixture("async-profiler.jfr.gz"), 100);
}
