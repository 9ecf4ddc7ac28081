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

fn packed(body: &[u8]) -> Vec<u8> {
    [MAGIC, &[VERSION], &zstd::bulk::compress(body, 1).unwrap()].concat()
}

fn error_after(change: impl FnOnce(&mut wire::Record)) -> String {
    let mut written = encode::to_wire(&profile(1)).0;
    change(&mut written);
    decode(&packed(&written.encode_to_vec())).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_caller_must_come_before_its_stack() {
    assert_eq!(error_after(|record| record.stack_callers[1] = 2), "");
    assert!(error_after(|record| record.stack_callers[1] = 0).contains("uses stack 2 but has only 2"));
    assert!(error_after(|record| record.stack_callers[1] = 3).contains("but has only 2"));
}

#[test]
fn a_small_record_cannot_fill_memory() {
    let deep_threads = |threads: usize| {
        error_after(|record| {
            record.stack_callers.resize(60_000, 1);
            record.stack_leaves.resize(60_000, 0);
            record.threads = vec![wire::Thread { stack: 60_000, ..record.threads[0].clone() }; threads];
        })
    };
    assert_eq!(deep_threads(500), "");
    assert!(deep_threads(600).contains("expands past the limit"));

    let empty_series = wire::Record { series: vec![wire::Series::default()], ..Default::default() }.encode_to_vec();
    let error = decode(&packed(&empty_series.repeat(1_000_000))).unwrap_err();
    assert!(error.to_string().contains("expands past the limit"), "{error}");
}

#[test]
fn deep_stacks_that_compress_well_are_split_so_that_they_decode() {
    let mut whole = profile(0);
    let stack = Stack::new(vec![Frame::named("recurse"); 60_000]);
    whole.threads = (0..600).map(|id| Thread { id, stack: stack.clone(), ..Thread::default() }).collect();
    let threads: Vec<_> = encode(&whole).unwrap().iter().map(|record| decode(record).unwrap().threads.len()).collect();
    assert_eq!(threads, [300, 300]);
}

#[test]
fn a_decoder_shares_the_stacks_that_it_knows_until_it_is_full() {
    let (mut decoder, record) = (Decoder::default(), &encode(&profile(1)).unwrap()[0]);
    let first = decoder.decode(record).unwrap();
    let is_shared = |again: Profile| std::ptr::eq(again.threads[0].stack.frames(), first.threads[0].stack.frames());
    assert!(is_shared(decoder.decode(record).unwrap()));
    for letter in ["a", "b"] {
        let thread = Thread { stack: Stack::from_names([letter.repeat(17 << 20).as_str()]), ..Thread::default() };
        decoder.decode(&encode(&Profile { threads: vec![thread], ..Profile::default() }).unwrap()[0]).unwrap();
    }
    assert!(!is_shared(decoder.decode(record).unwrap()));
}

#[test]
fn joined_records_split_again_and_a_cut_is_an_error() {
    let joined = framing::join(["first", "", "last"]);
    let split = |bytes| framing::split(bytes).map(Result::ok).collect::<Vec<_>>();
    assert_eq!(split(&joined), [Some(&b"first"[..]), Some(b""), Some(b"last")]);
    assert_eq!(split(&joined[..11]), [Some(&b"first"[..]), None]);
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
    fn any_stacks_come_back_frame_for_frame(stacks in prop::collection::vec("[abé]{0,6}", 1..40)) {
        let thread = |letters: &String| Thread { stack: Stack::from_names(letters.matches(|_| true)), ..Thread::default() };
        let whole = Profile { threads: stacks.iter().map(thread).collect(), ..Profile::default() };
        let threads = decode(&encode(&whole).unwrap()[0]).unwrap().threads;
        prop_assert_eq!(threads.iter().map(|thread| thread.stack.names().collect()).collect::<Vec<String>>(), stacks);
    }

    #[test]
    fn a_changed_body_gives_an_error_or_a_profile_that_encodes_again(place: prop::sample::Index, byte: u8) {
        let mut body = encode::to_wire(&profile(3)).0.encode_to_vec();
        *place.get_mut(&mut body) = byte;
        match decode(&packed(&body)) {
            Ok(changed) => prop_assert!(encode(&changed).is_ok()),
            Err(error) => prop_assert!(matches!(error, RecordError::Damaged(_))),
        }
    }
}
