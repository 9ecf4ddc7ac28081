use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Frame, FrameKind, LockWait, ProfileId, Sample, Series, SeriesKey, Stack, Thread, Timestamp};

fn profile(stacks: usize) -> Profile {
    let stack = |number: usize| {
        let leaf = Frame::new(&crate::stack_id([number.to_string().as_str()]), "A.java", 7, FrameKind::Jit);
        Stack::new(vec![Frame::named("main"), leaf])
    };
    let samples = (0..stacks).map(|n| Sample { stack: stack(n), value: n as f64 + 0.5, count: Some(1) }).collect();
    Profile {
        id: ProfileId(7),
        labels: [("service", "shop"), ("zone", "b")].into_iter().collect(),
        time: Timestamp::from_seconds(60),
        format: "folded".into(),
        series: vec![Series { key: SeriesKey::new("cpu", "samples"), offset_micros: 5, samples }],
        threads: vec![Thread { id: 1, name: "main".into(), stack: stack(0), ..Thread::default() }],
        lock_waits: vec![LockWait { lock_id: "0x1".into(), ..LockWait::default() }],
        ..Profile::default()
    }
}

#[test]
fn a_profile_survives_the_log() {
    let records = encode(&profile(3)).unwrap();
    assert_eq!(records.iter().map(|record| decode(record).unwrap()).collect::<Vec<_>>(), [profile(3)]);
}

#[test]
fn a_large_profile_splits_into_parts_that_stand_alone_and_add_up() {
    let whole = profile(1000);
    let records = encode_within(&whole, 4000).unwrap();
    assert!(records.len() > 4 && records.iter().all(|record| record.len() <= 4000));

    let parts: Vec<Profile> = records.iter().map(|record| decode(record).unwrap()).collect();
    for (number, part) in parts.iter().enumerate() {
        assert_eq!((part.id, part.part), (whole.id, Part { number: number as u32, of: parts.len() as u32 }));
    }
    let samples: Vec<Sample> = parts.iter().flat_map(|part| &part.series).flat_map(|s| s.samples.clone()).collect();
    assert_eq!(samples, whole.series[0].samples);
    assert_eq!(parts.iter().map(Profile::rows).sum::<usize>(), whole.rows());
}

#[test]
fn a_row_that_cannot_fit_is_an_error() {
    assert!(matches!(encode_within(&profile(2), 20), Err(RecordError::TooLarge { limit: 20, .. })));
}

#[test]
fn shared_frames_must_exist_and_count_against_the_limit() {
    let error_with = |shared: u32, copies: usize| {
        let mut written = encode::to_wire(&profile(1));
        written.stacks.push(wire::Stack { frames: vec![0; 60_000], shared: 0 });
        written.stacks.extend(vec![wire::Stack { frames: Vec::new(), shared }; copies]);
        let record = [MAGIC, &[VERSION], &zstd::bulk::compress(&written.encode_to_vec(), 1).unwrap()].concat();
        decode(&record).err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(error_with(60_000, 1), "");
    assert!(error_with(60_001, 1).contains("shares 60001 frames with one that has 60000"));
    assert!(error_with(60_000, 600).contains("expands past the limit"));
}

#[test]
fn a_newer_version_is_told_from_damage() {
    assert!(matches!(decode(b"TPUI\x02anything"), Err(RecordError::Newer { found: 2 })));
    assert!(matches!(decode(b"TPUI\x01anything"), Err(RecordError::Damaged(_))));
    assert!(matches!(decode(b""), Err(RecordError::Damaged(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_changed_body_gives_an_error_or_a_profile_that_encodes_again(place: prop::sample::Index, byte: u8) {
        let mut body = encode::to_wire(&profile(3)).encode_to_vec();
        *place.get_mut(&mut body) = byte;
        let record = [MAGIC, &[VERSION], &zstd::bulk::compress(&body, 1).unwrap()].concat();
        match decode(&record) {
            Ok(changed) => prop_assert!(encode(&changed).is_ok()),
            Err(error) => prop_assert!(matches!(error, RecordError::Damaged(_))),
        }
    }
}
