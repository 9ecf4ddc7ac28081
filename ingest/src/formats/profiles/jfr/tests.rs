//! The counts are those of `jfr summary`. The amounts are what `fixtures/profiles/programs/Workload.java` does.

use tepui_schemas::{FrameKind, Profile, Sample, ThreadState, WALL_SAMPLER};

use crate::Options;
use crate::formats::profiles::testing::{fixture, rows, survives_damage, total, under};
use crate::testing::{error, read, read_with};

const THREE_CHUNKS: &str = "jdk17-three-chunks.jfr.gz";
/// Recordings of `Warm.java`, with the CPU seconds that it printed. The second has a virtual thread, and ran on one
/// of its host's two processors while told that it had seven.
const WARM: [(&str, f64); 2] = [("jdk17-warm.jfr.gz", 7.51), ("jdk25-warm.jfr.gz", 6.87)];

fn profiles(name: &str) -> Vec<Profile> {
    let (profiles, outcome) = read(fixture(name));
    assert_eq!((outcome.skipped_lines, outcome.warnings), (0, Vec::new()));
    profiles
}

fn chunks(mut bytes: &[u8]) -> Vec<&[u8]> {
    let size = |chunk: &[u8]| Some(u64::from_be_bytes(chunk.get(8..16)?.try_into().unwrap()) as usize);
    std::iter::from_fn(|| bytes.split_off(..size(bytes)?)).collect()
}

/// A recording that is read whole, and the same read a chunk at a time.
fn whole_and_by_chunk(name: &str) -> [Vec<Profile>; 2] {
    [profiles(name), chunks(&fixture(name)).into_iter().flat_map(|chunk| read(chunk).0).collect()]
}

fn set_header_field(bytes: &mut [u8], position: usize, value: i64) {
    bytes[position..position + 8].copy_from_slice(&value.to_be_bytes());
}

#[test]
fn each_chunk_is_a_profile_and_without_the_cpu_load_samples_are_not_time() {
    let profiles = profiles(THREE_CHUNKS);
    assert_eq!(profiles.len(), 3);
    assert!(profiles[0].time.to_string().starts_with("2026-12-25T10:06:55"));
    assert!(profiles.is_sorted_by_key(|profile| profile.time));
    assert_eq!(total(&profiles, "cpu", ""), (48.0, 48));
    assert!(total(&profiles, "cpu", "Workload.spin").1 >= 35);
    let (key, sample) = under(&profiles, "cpu", "Workload.spin").next().unwrap();
    assert_eq!((key.unit.as_str(), key.period_nanos, key.thread.as_str()), ("samples", None, "main"));
    assert_eq!(format!("{:?}", sample.stack.frames()[0]), "Workload.main(:51)[interpreted]");
}

/// `Survivors.java` keeps 8,192,000 bytes of each kind, and frees twenty times as much.
#[test]
fn live_objects_stand_for_their_interval_and_leave_out_young_garbage() {
    let profiles = profiles("async-profiler-live.jfr.gz");
    let kept = total(&profiles, "inuse", "Survivors.remember").0;
    assert!((7e6..9e6).contains(&kept), "{kept}");
    assert_eq!(total(&profiles, "inuse", "Survivors.render"), (0.0, 0));
    assert!(total(&profiles, "alloc", "Survivors.render").0 > 10.0 * kept);
}

#[test]
fn native_blocks_are_in_use_from_chunk_to_chunk_until_they_are_freed() {
    let profiles = profiles("async-profiler-native.jfr.gz");
    let [_, .., last] = &profiles[..] else { panic!("the recording has two chunks") };
    let in_use = |function| total(std::slice::from_ref(last), "inuse", function);
    assert_eq!(in_use("Survivors.openCodec"), (8_192_000.0, 160));
    assert_eq!(in_use("Survivors.compress"), (819_200.0, 8));
    assert_eq!(total(&profiles, "malloc", "Survivors.compress").1, 1_600);
}

#[test]
fn old_objects_are_counted_by_where_they_were_made_and_collections_have_the_metaspace() {
    let profiles = profiles("jdk17-old-objects.jfr.gz");
    assert_eq!((total(&profiles, "inuse", "Survivors.remember").1, total(&profiles, "inuse", "").1), (26, 27));
    let (key, _) = under(&profiles, "inuse", "Survivors.remember").next().unwrap();
    assert_eq!((key.unit.as_str(), key.labels.get("class")), ("samples", "byte[]"));
    let collection = profiles[0].gc_events.last().unwrap();
    assert_eq!(collection.metaspace_limit_bytes, Some(64 << 20));
    assert!(collection.metaspace_bytes.is_some_and(|bytes| bytes > 1 << 20));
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
fn what_a_thread_allocated_before_the_recording_is_left_out() {
    // Each function allocated 100 MB. The recorder's throttle missed the last 30 MB of some, as `jfr print` shows.
    for ((name, _), sampled) in WARM.into_iter().zip([[69e6, 100e6, 66e6], [97e6, 100e6, 67e6]]) {
        for profiles in whole_and_by_chunk(name) {
            for (function, expected) in ["Warm.early", "Warm.late", "Warm.newborn"].into_iter().zip(sampled) {
                let (bytes, _) = total(&profiles, "alloc", function);
                assert!((bytes - expected).abs() < 1e6, "{name}: {function}: {bytes}");
            }
            assert!(total(&profiles, "alloc", "").0 < 320e6, "{name}: {:?}", total(&profiles, "alloc", ""));
        }
    }
}

#[test]
fn sixteen_busy_threads_have_the_cpu_time_of_their_process() {
    for ((name, seconds), samples) in WARM.into_iter().zip([140, 130]) {
        let profiles = profiles(name);
        let (nanos, count) = total(&profiles, "cpu", "");
        assert!((nanos / 1e9 / seconds - 1.0).abs() < 0.1, "{name}: {nanos}");
        assert_eq!(count, samples);
        assert!(under(&profiles, "cpu", "").all(|(key, _)| key.unit == "nanoseconds" && key.period_nanos.is_none()));
    }
}

#[test]
fn a_chunk_too_short_for_a_reading_of_the_load_takes_its_neighbours_unit() {
    let bytes = fixture(WARM[0].0);
    let units = |bytes: &[u8]| Vec::from_iter(under(&read(bytes).0, "cpu", "").map(|(key, _)| key.unit.clone()));
    for position in [0, 2] {
        // The readings are hidden by giving their type another name.
        let mut chunks = Vec::from_iter(chunks(&bytes).into_iter().map(<[u8]>::to_vec));
        let chunk = &mut chunks[position];
        while let Some(name) = memchr::memmem::find(chunk, b"jdk.CPULoad") {
            chunk[name] = b'x';
        }
        let [start, length] = [32, 40].map(|at| i64::from_be_bytes(chunk[at..at + 8].try_into().unwrap()));
        set_header_field(chunk, 32, if position == 0 { start + length - 1_000 } else { start });
        set_header_field(chunk, 40, 1_000);
        assert_eq!(units(chunk)[0], "samples");
        assert!(units(&chunks.concat()).iter().all(|unit| unit == "nanoseconds"));
    }
}

#[test]
fn thread_dumps_are_dated_by_their_events_and_keep_their_ids_in_any_copy() {
    let [whole, by_chunk] = whole_and_by_chunk(WARM[0].0);
    let ids = |profiles: &[Profile]| Vec::from_iter(profiles.iter().map(|profile| profile.id));
    assert_eq!(ids(&whole), ids(&by_chunk));
    let dumps = Vec::from_iter(whole.iter().filter(|profile| profile.format == "hotspot"));
    assert_eq!(dumps.len(), 6);
    assert!(dumps.is_sorted_by(|a, b| a.time < b.time) && dumps.iter().all(|dump| !dump.time_floats));
    assert!(dumps[0].time.to_string().starts_with("2026-12-29T06:07:33."));
    let main = dumps[0].threads.iter().find(|thread| thread.name == "main").unwrap();
    assert_eq!(main.stack.names().next(), Some("Warm.main"));
    assert!(dumps.iter().all(|dump| dump.lock_waits.is_empty()), "only the recorder waited, for itself");
}

#[test]
fn the_running_part_of_a_wall_profile_is_also_its_cpu_profile() {
    let profiles = profiles("async-profiler-wall.jfr.gz");
    let running = under(&profiles, "wall", "").filter(|(key, _)| key.state == ThreadState::Runnable);
    assert_eq!(total(&profiles, "cpu", "").0, running.map(|(_, sample)| sample.value).sum::<f64>());
    // A second, at 20 ms.
    assert!((40..=52).contains(&total(&profiles, "cpu", "Workload.spin").1));
    assert_eq!(total(&profiles, "cpu", "Workload.spin"), total(&profiles, "wall", "Workload.spin"));
    assert!(under(&profiles, "cpu", "").all(|(key, _)| key.period_nanos == Some(20_000_000)));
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

fn asking(sample_type: &str) -> Options {
    Options { asked_type: Some(sample_type.into()), ..Options::default() }
}

#[test]
fn the_asked_type_is_read_in_full_and_the_others_keep_their_totals() {
    for name in [WARM[1].0, "jdk25-cpu-time.jfr.gz", "async-profiler.jfr.gz"] {
        let whole = profiles(name);
        for asked in ["cpu", "alloc", "lock", "wall"] {
            let narrow = read_with(fixture(name), &asking(asked)).0;
            assert!(under(&narrow, asked, "").eq(under(&whole, asked, "")), "{name}: {asked}");
            assert!(narrow.iter().map(Profile::measures).eq(whole.iter().map(Profile::measures)), "{name}: {asked}");
            for other in ["cpu", "cpu-time", "alloc", "lock", "park", "wall"] {
                assert_eq!(total(&narrow, other, ""), total(&whole, other, ""), "{name}: {asked}: {other}");
            }
        }
    }
    let narrow = read_with(fixture("async-profiler.jfr.gz"), &asking("cpu")).0;
    assert_eq!(total(&narrow, "alloc", "[not read]"), total(&narrow, "alloc", ""));
}

#[test]
fn all_is_read_where_the_question_may_fall_to_another_type() {
    let as_part_of_wall = Options { labels: [WALL_SAMPLER].into_iter().collect(), ..asking("cpu") };
    for (name, options) in [
        ("async-profiler-wall.jfr.gz", asking("cpu")),
        ("async-profiler.jfr.gz", asking("io")),
        ("async-profiler.jfr.gz", as_part_of_wall),
    ] {
        assert_eq!(rows(&read_with(fixture(name), &options).0), rows(&profiles(name)), "{name}");
    }
}

#[test]
fn lost_stacks_are_counted_whatever_is_asked() {
    let bytes = fixture("async-profiler.jfr.gz");
    let cut = &bytes[..bytes.len() - 100];
    assert_eq!(read_with(cut, &asking("cpu")).1.unwrap(), read(cut).1);
}

#[test]
fn a_second_thread_changes_nothing_wherever_the_damage_is() {
    let whole = [WARM[0].0, "async-profiler.jfr.gz"].map(fixture).concat();
    let starts = chunks(&whole).into_iter().scan(0, |end, chunk| Some(std::mem::replace(end, *end + chunk.len())));
    let mut inputs = vec![whole.clone()];
    for start in starts {
        let changed = |place: usize, bytes: &[u8]| [&whole[..place], bytes, &whole[place + bytes.len()..]].concat();
        // An unknown version, Oracle's old one, and a first event of no size.
        inputs.extend([changed(start + 5, &[9]), changed(start + 5, &[0]), changed(start + 68, &[0])]);
        inputs.extend([0, 30, 3_000].map(|length| whole[..start + length].to_vec()));
    }
    for (number, input) in inputs.iter().enumerate() {
        let [alone, helped] = [false, true].map(|has_spare_core| {
            let asked_type = (number % 2 == 1).then(|| "cpu".into());
            let (profiles, outcome) = read_with(input, &Options { has_spare_core, asked_type, ..Options::default() });
            (profiles, format!("{outcome:?}"))
        });
        assert_eq!(alone.1, helped.1, "input {number}");
        assert!(alone.0 == helped.0, "input {number}");
    }
}

#[test]
fn the_old_oracle_format_is_named() {
    assert!(error([&b"FLR\0\0\0\0\x09"[..], &[0; 100]].concat()).contains("Oracle JDK"));
}

#[test]
fn damage_never_panics() {
    survives_damage(&fixture("async-profiler.jfr.gz"), 100);
}
