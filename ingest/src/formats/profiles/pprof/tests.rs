//! The amounts are what `fixtures/profiles/programs/workload.go` does.

use prost::Message;
use tepui_schemas::{FrameKind, FrameParts, Profile, Temporality, pprof};

use crate::formats::profiles::testing::{fixture, rows, survives_damage, total, under};
use crate::testing::{error, read};

fn go(kind: &str) -> Vec<Profile> {
    let (profiles, outcome) = read(fixture(&format!("go-{kind}.pb.gz")));
    assert_eq!((outcome.skipped_lines, outcome.warnings), (0, Vec::new()));
    profiles
}

fn temporality(profiles: &[Profile], sample_type: &str) -> Temporality {
    under(profiles, sample_type, "").next().unwrap().0.temporality
}

/// Profiles merge when their bytes are joined, so this adds a sample to the one before it.
fn sample(locations: &[u64], values: &[i64]) -> Vec<u8> {
    let samples = vec![pprof::Sample { locations: locations.into(), values: values.into(), labels: Vec::new() }];
    pprof::Profile { samples, ..Default::default() }.encode_to_vec()
}

/// A profile with one sample at one location that has no lines, in `/bin/shop`.
fn handmade(columns: &[(&str, &str)], values: &[i64]) -> Vec<u8> {
    let mut tables = pprof::Profile {
        strings: vec![String::new(), "/bin/shop".into()],
        mappings: vec![pprof::Mapping { id: 1, file: 1, ..Default::default() }],
        locations: vec![pprof::Location { id: 1, mapping: 1, address: 0x10_0123, lines: Vec::new() }],
        ..Default::default()
    };
    for &(name, unit) in columns {
        let next = tables.strings.len() as i64;
        tables.strings.extend([name.into(), unit.into()]);
        tables.sample_types.push(pprof::ValueType { name: next, unit: next + 1 });
    }
    [tables.encode_to_vec(), sample(&[1], values)].concat()
}

#[test]
fn a_column_with_no_name_is_of_an_unknown_type() {
    let nameless = pprof::Profile { sample_types: vec![pprof::ValueType::default()], ..Default::default() };
    let (profiles, outcome) = read([nameless.encode_to_vec(), handmade(&[], &[7])].concat());
    assert_eq!((rows(&profiles), outcome.warnings), (vec!["unknown count [] [shop] 7".to_owned()], Vec::new()));
}

#[test]
fn cpu_has_time_and_count_with_labels_and_inlined_frames() {
    let profiles = go("cpu");
    let (nanos, samples) = total(&profiles, "cpu", "main.spin");
    assert!(samples > 20 && nanos == samples as f64 * 1e7);
    assert!(profiles[0].time.to_string().starts_with("2026-12-25T10:07"));
    assert!((0.9..1.5).contains(&profiles[0].duration.unwrap().as_secs_f64()));
    let (key, sample) = under(&profiles, "cpu", "main.mix").max_by_key(|(_, sample)| sample.count).unwrap();
    assert_eq!((key.unit.as_str(), key.labels.get("tenant")), ("nanoseconds", "acme"));
    let [.., spin, mix] = sample.stack.frames() else { panic!("{sample:?}") };
    assert_eq!((spin.name(), spin.line(), mix.name(), mix.kind()), ("main.spin", 27, "main.mix", FrameKind::Inlined));
    assert!((20..=27).contains(&spin.parts().start_line), "{:?}", spin.parts());
}

#[test]
fn a_location_without_lines_keeps_its_offset_in_a_binary_that_has_a_build_id() {
    let unnamed = |build_id| {
        let mut tables = pprof::Profile::decode(&handmade(&[("cpu", "nanoseconds")], &[1])[..]).unwrap();
        tables.strings.push("ab12".into());
        let mapping = &mut tables.mappings[0];
        (mapping.memory_start, mapping.file_offset, mapping.build_id) = (0x10_0000, 0x1000, build_id);
        read(tables.encode_to_vec()).0[0].series[0].samples[0].stack.frames()[0].clone()
    };
    let plain = FrameParts { name: "[shop]", ..FrameParts::default() };
    assert_eq!(unnamed(4).parts(), FrameParts { build_id: "ab12", address: 0x1123, ..plain });
    assert_eq!(unnamed(0).parts(), FrameParts { file: "shop", ..plain });
    assert!(unnamed(0).is_unnamed());
}

#[test]
fn a_heap_profile_is_a_running_total_and_a_gauge() {
    let profiles = go("heap");
    // Besides the blocks, `go tool pprof` shows three small objects under the same call.
    assert_eq!(total(&profiles, "alloc", "main.allocate"), (f64::from((10 << 20) + 144), 13));
    assert_eq!(total(&profiles, "inuse", "main.allocate"), (f64::from(4 << 20), 4));
    assert_eq!(temporality(&profiles, "alloc"), Temporality::Cumulative);
    assert_eq!(temporality(&profiles, "inuse"), Temporality::Gauge);
    assert_eq!(temporality(&go("goroutine"), "goroutine"), Temporality::Gauge);
}

#[test]
fn a_stated_duration_makes_a_running_total_a_delta() {
    let duration = pprof::Profile { duration_nanos: 100, ..Default::default() };
    let (profiles, _) = read([fixture("go-heap.pb.gz"), duration.encode_to_vec()].concat());
    assert_eq!(temporality(&profiles, "alloc"), Temporality::Delta);
}

#[test]
fn the_mutex_profile_blames_the_holder_and_the_block_profile_the_waiter() {
    for (kind, function) in [("mutex", "main.hold"), ("block", "main.wait")] {
        let profiles = go(kind);
        let (nanos, _) = total(&profiles, kind, function);
        assert!((0.09e9..0.15e9).contains(&nanos), "{kind}: {nanos}");
        assert_eq!(temporality(&profiles, kind), Temporality::Cumulative);
    }
}

#[test]
fn no_column_is_lost_and_a_location_without_lines_is_named_after_its_binary() {
    let columns = [("sample", "count"), ("wall", "microseconds"), ("faults", "count"), ("faults", "count")];
    let expected = ["faults-3 count [] [shop] 4", "wall microseconds [] [shop] 20 x2", "faults count [] [shop] 3"];
    assert_eq!(rows(&read(handmade(&columns, &[2, 20, 3, 4])).0), expected);
}

#[test]
fn repeated_numbers_need_not_be_packed_and_unknown_fields_are_passed_over() {
    // A sample of eight bytes: location 1 twice, then the values 2 and 20.
    let unpacked = [18, 8, 8, 1, 8, 1, 16, 2, 16, 20].repeat(3);
    let fixed = [0xa1, 6, 1, 2, 3, 4, 5, 6, 7, 8];
    let (profiles, outcome) =
        read([&handmade(&[("samples", "count"), ("cpu", "ns")], &[0, 0])[..], &unpacked, &fixed].concat());
    assert_eq!((rows(&profiles), outcome.warnings), (vec!["cpu nanoseconds [] [shop];[shop] 60 x6".into()], vec![]));
}

#[test]
fn other_profilers_columns_are_our_types() {
    for (count, amount, unit, expected) in [
        ("alloc_samples", "alloc_size", "bytes", "alloc"),
        ("alloc_in_new_tlab_objects", "alloc_in_new_tlab_bytes", "bytes", "alloc"),
        ("alloc_outside_tlab_objects", "alloc_outside_tlab_bytes", "bytes", "alloc"),
        ("alloc_sample_objects", "alloc_sample_bytes", "bytes", "alloc"),
        ("malloc_objects", "malloc_bytes", "bytes", "malloc"),
        ("lock_count", "lock_time", "nanoseconds", "lock"),
        ("lock-count", "lock-time", "nanoseconds", "lock"),
        ("cpu_samples", "cpu", "nanoseconds", "cpu"),
    ] {
        let (profiles, _) = read(handmade(&[(count, "count"), (amount, unit)], &[2, 20]));
        assert_eq!((profiles[0].series.len(), total(&profiles, expected, "")), (1, (20.0, 2)), "{amount}");
        assert_eq!(temporality(&profiles, expected), Temporality::Delta);
    }
    assert_eq!(temporality(&read(handmade(&[("live", "count")], &[2])).0, "inuse_objects"), Temporality::Gauge);
}

#[test]
fn the_default_sample_type_comes_first_wherever_it_is() {
    let default = pprof::Profile { default_sample_type: 2, ..Default::default() };
    let bytes = [handmade(&[("a", "count"), ("b", "count")], &[1, 2]), default.encode_to_vec()].concat();
    assert_eq!(rows(&read(bytes).0)[0], "a count [] [shop] 1");
}

#[test]
fn a_sample_with_the_wrong_number_of_values_is_counted_as_skipped() {
    let (profiles, outcome) = read([handmade(&[("samples", "count")], &[5]), sample(&[], &[1, 1])].concat());
    assert_eq!((rows(&profiles), outcome.skipped_lines), (vec!["cpu samples [] [shop] 5 x5".into()], 1));
}

#[test]
fn a_cut_profile_is_read_if_its_names_came_before_the_cut() {
    let bytes = fixture("go-cpu.pb.gz");
    let (profiles, outcome) = read(&bytes[..bytes.len() - 3]);
    assert_eq!(total(&profiles, "cpu", ""), total(&go("cpu"), "cpu", ""));
    assert!(outcome.warnings[0].contains("cut short"));
    assert!(error(&bytes[..100]).contains("cut short or damaged before the names"));
}

#[test]
fn a_profile_reads_the_same_whatever_its_reader_has_seen() {
    let mut reader = crate::Reader::new();
    let stacks = |profile: &Profile| format!("{:?}", profile.series);
    let mut files = ["cpu", "heap", "mutex", "block", "cpu"].map(|kind| fixture(&format!("go-{kind}.pb.gz"))).to_vec();
    // The same ids, for another binary.
    let unnamed = handmade(&[("samples", "count")], &[5]);
    let mut other = unnamed.clone();
    let name = other.windows(4).position(|word| word == b"shop").unwrap();
    other[name..name + 4].copy_from_slice(b"cart");
    files.extend([other, unnamed]);
    for file in files {
        let mut seen = Vec::new();
        let mut keep = |profile| {
            seen.push(stacks(&profile));
            std::ops::ControlFlow::Continue(())
        };
        reader.read_stream("input", &file[..], &crate::Options::default(), &mut keep).unwrap();
        assert_eq!(seen, [stacks(&read(&file).0[0])]);
    }
}

#[test]
fn damage_never_panics() {
    survives_damage(&fixture("go-cpu.pb.gz"), 1_000);
}
