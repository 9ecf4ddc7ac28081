//! Dumps that no JVM at hand writes: 4-byte ids, classes after their instances, and damage.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Dump, Error, Format, Options};

const OPTIONS: Options =
    Options { memory_bytes: 64 << 20, stream_bytes: None, threads: true, java_class: |name| name.replace('/', ".") };

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

fn record(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &words(&[0, body.len() as u32]), body].concat()
}

/// Each static is a symbol, a type and a value of 4 bytes. Each field is a symbol and a type.
fn class(id: u32, statics: &[(u32, u8, u32)], fields: &[(u32, u8)]) -> Vec<u8> {
    let mut bytes = [&[0x20][..], &words(&[id, 0, 0, 0, 0, 0, 0, 0, 0]), &[0, 0, 0, statics.len() as u8]].concat();
    bytes
        .extend(statics.iter().flat_map(|&(name, kind, value)| [words(&[name]), vec![kind], words(&[value])].concat()));
    bytes.extend([0, fields.len() as u8]);
    bytes.extend(fields.iter().flat_map(|&(name, kind)| [words(&[name]), vec![kind]].concat()));
    bytes
}

/// A 32-bit JVM in which `a.Node.HEAD` keeps a list of `nodes`, each with an array of 5 bytes.
fn list_dump(nodes: u32) -> Vec<u8> {
    let symbols =
        ["a/Node", "HEAD", "next", "data", "sun/misc/Unsafe", "ARRAY_OBJECT_INDEX_SCALE", "ARRAY_BYTE_BASE_OFFSET"];
    let mut dump = [&b"JAVA PROFILE 1.0.2\0"[..], &words(&[4, 0, 0])].concat();
    for (id, symbol) in (1..).zip(symbols) {
        dump.extend(record(0x01, &[&words(&[id]), symbol.as_bytes()].concat()));
    }
    dump.extend([record(0x02, &words(&[1, 8, 0, 1])), record(0x02, &words(&[2, 16, 0, 5]))].concat());
    let address = |node: u32| if node < nodes { 1_000 + 40 * node } else { 0 };
    let mut heap = class(16, &[(6, 10, 4), (7, 10, 12)], &[]);
    for node in (0..nodes).rev() {
        heap.extend([&[0x21][..], &words(&[address(node), 0, 8, 8, address(node + 1), address(node) + 16])].concat());
        heap.extend([&[0x23][..], &words(&[address(node) + 16, 0, 5]), b"\x08hello"].concat());
        if node == nodes - 1 {
            heap.extend(class(8, &[(2, 2, address(0))], &[(3, 2), (4, 2)]));
        }
    }
    [dump, record(0x1c, &heap), record(0x2c, &[])].concat()
}

fn read(dump: &[u8], options: Options) -> Result<Dump, Error> {
    crate::read(Format::Hprof, &mut &*dump, &options)
}

#[test]
fn a_dump_with_four_byte_ids_in_any_order() {
    let Dump { summary, facts, .. } = read(&list_dump(3), OPTIONS).unwrap();
    let stacks: Vec<_> = summary
        .retained
        .iter()
        .map(|it| format!("{} {}", it.stack.names().collect::<Vec<_>>().join(";"), it.value))
        .collect();
    assert_eq!(stacks[1..], ["a.Node.HEAD;a.Node 48", "a.Node.HEAD;a.Node.data;[B 72"]);
    assert_eq!((facts.cut_at, facts.warnings), (None, Vec::new()));
}

#[test]
fn a_dump_may_be_cut_anywhere() {
    let (whole, mut most) = (list_dump(3), 0);
    for length in 0..whole.len() {
        match read(&whole[..length], OPTIONS) {
            Ok(dump) => {
                assert_eq!(dump.facts.cut_at, Some(length as u64));
                let objects: i64 = dump.summary.retained.iter().filter_map(|sample| sample.count).sum();
                assert!(objects >= most);
                most = objects;
            }
            Err(error) => assert!(most == 0 && error.to_string().contains("ends before its first object"), "{error}"),
        }
    }
    assert_eq!(most, 8);
}

#[test]
fn a_refusal_names_about_the_memory_that_is_enough() {
    let dump = list_dump(100_000);
    for stream_bytes in [None, Some(dump.len() as u64)] {
        let within = |memory_bytes| read(&dump, Options { memory_bytes, stream_bytes, ..OPTIONS });
        let Err(Error::Memory { needed, .. }) = within(1 << 20) else { panic!("it is not refused") };
        assert!(within(needed * 102 / 100).is_ok() && within(needed * 98 / 100).is_err());
    }
}

#[test]
fn damage_is_named_with_its_place() {
    let mut dump = list_dump(1);
    let end = dump.len() - 9;
    dump[end] = 0x77;
    let error = read(&dump, OPTIONS).err().unwrap();
    assert_eq!(error.to_string(), format!("byte {end}: 0x77 is not the tag of an HPROF record"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3_000, rng_seed: RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_read_of_a_damaged_dump_adds_up(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut dump = list_dump(4);
        for (place, byte) in changes {
            *place.get_mut(&mut dump) = byte;
        }
        if let Ok(Dump { summary, .. }) = read(&dump, OPTIONS) {
            let reachable: u64 = summary.classes.iter().map(|it| it.all.bytes - it.weak.bytes - it.unreachable.bytes).sum();
            prop_assert_eq!(summary.retained.iter().map(|sample| sample.value as u64).sum::<u64>(), reachable);
        }
    }
}
