use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::*;
use crate::{
    Frame, FrameKind, FrameParts, LockWait, Part, ProfileId, Sample, Series, SeriesKey, Stack, Tenant, Thread,
    Timestamp, wire,
};

fn profile(stacks: usize) -> Profile {
    let stack = |number: usize| {
        let leaf = Frame::new(&crate::stack_id([number.to_string().as_str()]), "A.java", 7, FrameKind::Jit);
        let main = FrameParts { name: "main", start_line: 3, ..FrameParts::default() };
        let native = FrameParts { name: "[libc.so.6]", build_id: "ab12", address: u64::MAX, ..FrameParts::default() };
        Stack::new(vec![main.into(), native.into(), leaf])
    };
    let samples = (0..stacks).map(|n| Sample { stack: stack(n), value: n as f64 + 0.5, count: Some(1) }).collect();
    Profile {
        tenant: tenant("a"),
        id: ProfileId(7),
        anchor: Some(Timestamp::from_seconds(7_260)),
        labels: [("service", "shop"), ("zone", "b")].into_iter().collect(),
        time: Timestamp::from_seconds(60),
        format: "folded".into(),
        series: vec![Series { key: SeriesKey::new("cpu", "samples"), offset_micros: 5, samples }],
        threads: vec![Thread {
            id: 1,
            name: "main".into(),
            stack: stack(0),
            creator: Some("start".into()),
            awaited_id: Some("0x1".into()),
            held_locks: vec![crate::HeldLock { id: "0x2".into(), class: "Cart".into(), frame: 2 }],
            ..Thread::default()
        }],
        lock_waits: vec![LockWait { lock_id: "0x1".into(), ..LockWait::default() }],
        ..Profile::default()
    }
}

fn tenant(name: &str) -> Tenant {
    name.parse().unwrap()
}

fn pack_within(profiles: &[Profile], limit: usize) -> Result<Vec<Vec<u8>>, RecordError> {
    let mut packer = Packer::within(limit);
    profiles.iter().try_for_each(|profile| packer.push(profile))?;
    Ok(packer.finish()?.into_iter().map(|record| record.bytes).collect())
}

fn only(record: &[u8]) -> Profile {
    let [profile] = decode(record).unwrap().try_into().unwrap();
    profile
}

fn all_in(records: &[Vec<u8>]) -> Vec<Profile> {
    records.iter().flat_map(|record| decode(record).unwrap()).collect()
}

#[test]
fn a_profile_survives_the_log() {
    assert_eq!(all_in(&encode(&profile(3)).unwrap()), [profile(3)]);
}

#[test]
fn profiles_share_a_record_and_its_names_unless_their_tenants_differ() {
    let mut profiles: Vec<_> = (0..10).map(|id| Profile { id: ProfileId(id), ..profile(100 + id as usize) }).collect();
    profiles.push(Profile { tenant: Tenant::default(), ..profile(1) });
    let records = pack_within(&profiles, 100_000).unwrap();
    assert_eq!(all_in(&records), profiles);
    assert_eq!(records.iter().map(|record| owner(record)).collect::<Vec<_>>(), [tenant("a"), Tenant::default()]);
    assert!(records[0].len() < 2 * encode(&profiles[0]).unwrap()[0].len());
}

#[test]
fn a_profile_that_cannot_fit_takes_no_other_with_it() {
    let noise: String = (0..1_000).map(|number| crate::stack_id([number.to_string().as_str()])).collect();
    let huge = Thread { stack: Stack::from_names([noise.as_str()]), ..Thread::default() };
    let mut packer = Packer::within(4_000);
    packer.push(&profile(1)).unwrap();
    let refused = packer.push(&Profile { threads: vec![huge], ..profile(2) });
    assert!(matches!(refused, Err(RecordError::TooLarge { limit: 4_000, .. })));
    packer.push(&profile(3)).unwrap();
    let records: Vec<_> = packer.finish().unwrap().into_iter().map(|record| record.bytes).collect();
    assert_eq!(all_in(&records), [profile(1), profile(3)]);
}

#[test]
fn a_part_is_never_split_again() {
    let part = Profile { part: Part { number: 1, of: 2 }, ..profile(1_000) };
    assert!(matches!(pack_within(&[part], 4_000), Err(RecordError::TooLarge { .. })));
}

#[test]
fn damaged_bytes_belong_to_the_one_tenant_that_they_name() {
    let [a, b] = ["a", "b"].map(|name| encode(&Profile { tenant: tenant(name), ..profile(1) }).unwrap().remove(0));
    assert_eq!(owner(&a[..20]), tenant("a"));
    assert_eq!(owner(&[b"junk", &b[..], &b].concat()), tenant("b"));
    assert_eq!([owner(b"junk"), owner(b"TPUI\x01junk")], [Tenant::default(), Tenant::default()]);
    assert_eq!(owner(&[&a[..], &b].concat()), tenant("_unknown"));

    let mut renamed = a;
    renamed[6] = b'b';
    assert_eq!(owner(&renamed), tenant("_unknown"));
    assert!(matches!(decode(&renamed), Err(RecordError::Damaged(_))));
}

#[test]
fn a_large_profile_splits_into_parts_that_stand_alone_and_add_up() {
    let whole = profile(1000);
    let records = pack_within(std::slice::from_ref(&whole), 4000).unwrap();
    assert!(records.len() > 4 && records.iter().all(|record| record.len() <= 4000));

    let parts: Vec<Profile> = all_in(&records);
    for (number, part) in parts.iter().enumerate() {
        assert_eq!((part.id, part.part), (whole.id, Part { number: number as u32, of: parts.len() as u32 }));
    }
    let samples: Vec<Sample> = parts.iter().flat_map(|part| &part.series).flat_map(|s| s.samples.clone()).collect();
    assert_eq!(samples, whole.series[0].samples);
    assert_eq!(parts.iter().map(Profile::rows).sum::<usize>(), whole.rows());
}

fn packed(body: &[u8]) -> Vec<u8> {
    [header::write(&tenant("a")), zstd::bulk::compress(body, 1).unwrap()].concat()
}

fn body_of(profile: &Profile) -> Vec<u8> {
    let mut body = Vec::new();
    encode::Tables::default().append(profile, &mut body);
    body
}

fn changed(change: impl FnOnce(&mut wire::Record, &mut wire::Profile)) -> Vec<u8> {
    let mut record = wire::Record::decode(&body_of(&profile(1))[..]).unwrap();
    let mut first = wire::Profile::decode(&record.profiles[0][..]).unwrap();
    change(&mut record, &mut first);
    record.profiles[0] = first.encode_to_vec();
    packed(&record.encode_to_vec())
}

fn error_after(change: impl FnOnce(&mut wire::Record, &mut wire::Profile)) -> String {
    decode(&changed(change)).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_damaged_profile_spoils_no_other() {
    let record = changed(|record, first| {
        record.profiles.push(record.profiles[0].clone());
        first.threads[0].stack = 99;
    });
    let each = Decoder::default().decode_each(&record).unwrap();
    assert_eq!(each.into_iter().map(Result::ok).collect::<Vec<_>>(), [None, Some(profile(1))]);
}

#[test]
fn a_caller_must_come_before_its_stack() {
    assert_eq!(error_after(|record, _| record.stack_callers[1] = 2), "");
    assert!(error_after(|record, _| record.stack_callers[1] = 0).contains("uses stack 2 but has only 2"));
    assert!(error_after(|record, _| record.stack_callers[1] = 3).contains("but has only 2"));
}

#[test]
fn a_small_record_cannot_fill_memory() {
    let deep_threads = |threads: usize| {
        error_after(|record, first| {
            record.stack_callers.resize(60_000, 1);
            record.stack_leaves.resize(60_000, 0);
            first.threads = vec![wire::Thread { stack: 60_000, ..first.threads[0].clone() }; threads];
        })
    };
    assert_eq!(deep_threads(500), "");
    assert!(deep_threads(600).contains("expands past the limit"));

    let error = error_after(|_, first| first.series = vec![wire::Series::default(); 1_000_000]);
    assert!(error.contains("expands past the limit"), "{error}");
    assert!(error_after(|record, _| record.profiles.resize(513, Vec::new())).contains("513 profiles"));
}

#[test]
fn deep_stacks_that_compress_well_are_split_so_that_they_decode() {
    let mut whole = profile(0);
    let stack = Stack::new(vec![Frame::named("recurse"); 60_000]);
    whole.threads = (0..600).map(|id| Thread { id, stack: stack.clone(), ..Thread::default() }).collect();
    let threads: Vec<_> = encode(&whole).unwrap().iter().map(|record| only(record).threads.len()).collect();
    assert_eq!(threads, [300, 300]);
}

#[test]
fn a_decoder_shares_the_stacks_that_it_knows_until_it_is_full() {
    let (mut decoder, record) = (Decoder::default(), &encode(&profile(1)).unwrap()[0]);
    let first = decoder.decode(record).unwrap().remove(0);
    let is_shared = |again: Profile| std::ptr::eq(again.threads[0].stack.frames(), first.threads[0].stack.frames());
    assert!(is_shared(decoder.decode(record).unwrap().remove(0)));
    for letter in ["a", "b"] {
        let thread = Thread { stack: Stack::from_names([letter.repeat(17 << 20).as_str()]), ..Thread::default() };
        decoder.decode(&encode(&Profile { threads: vec![thread], ..Profile::default() }).unwrap()[0]).unwrap();
    }
    assert!(!is_shared(decoder.decode(record).unwrap().remove(0)));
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
    assert!(matches!(decode(b"TPUI\x03anything"), Err(RecordError::Newer { found: 3 })));
    assert!(matches!(decode(b"TPUI\x01anything"), Err(RecordError::Damaged(_))));
    assert!(matches!(decode(b""), Err(RecordError::Damaged(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_stacks_come_back_frame_for_frame(stacks in prop::collection::vec("[abé]{0,6}", 1..40)) {
        let thread = |letters: &String| Thread { stack: Stack::from_names(letters.matches(|_| true)), ..Thread::default() };
        let whole = Profile { threads: stacks.iter().map(thread).collect(), ..Profile::default() };
        let threads = only(&encode(&whole).unwrap()[0]).threads;
        prop_assert_eq!(threads.iter().map(|thread| thread.stack.names().collect()).collect::<Vec<String>>(), stacks);
    }

    #[test]
    fn packing_keeps_every_sample_in_order_within_the_limit(sizes in prop::collection::vec(1_usize..300, 1..8)) {
        let profiles: Vec<Profile> = sizes.into_iter().map(profile).collect();
        let records = pack_within(&profiles, 3_000).unwrap();
        prop_assert!(records.iter().all(|record| record.len() <= 3_000));
        let samples = |all: Vec<Profile>| all.into_iter().flat_map(|it| it.series).flat_map(|it| it.samples);
        prop_assert!(samples(all_in(&records)).eq(samples(profiles)));
    }

    #[test]
    fn a_changed_body_gives_an_error_or_a_profile_that_encodes_again(place: prop::sample::Index, byte: u8) {
        let mut body = body_of(&profile(3));
        *place.get_mut(&mut body) = byte;
        match decode(&packed(&body)) {
            Ok(changed) => prop_assert!(changed.iter().all(|profile| encode(profile).is_ok())),
            Err(error) => prop_assert!(matches!(error, RecordError::Damaged(_))),
        }
    }
}
