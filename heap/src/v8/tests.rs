use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Dump, Error, Format, Options};

/// The root has a `Cart`, which has a string by a property that no code names, and a `Cache` weakly.
const SNAPSHOT: &str = r#"{"snapshot":{"meta":{"node_fields":["type","name","self_size","edge_count"],
"node_types":[["synthetic","object","string"]],"edge_fields":["type","name_or_index","to_node"],
"edge_types":[["element","property","weak"]]},"node_count":4,"edge_count":3},
"nodes":[0,0,0,1, 1,1,24,2, 2,2,40,0, 1,3,100,0],
"edges":[0,1,4, 1,2,8, 2,0,12],
"strings":["","Cart","hunter\ud800","Cache"]}"#;

fn read(snapshot: &[u8], memory_bytes: u64) -> Result<Dump, Error> {
    let options = Options { memory_bytes, stream_bytes: None, threads: false, java_class: str::to_owned };
    crate::read(Format::V8, &mut &*snapshot, &options)
}

#[test]
fn a_weak_edge_retains_nothing() {
    assert_eq!(Format::of(SNAPSHOT.as_bytes()), Some(Format::V8));
    let summary = read(SNAPSHOT.as_bytes(), 1 << 20).unwrap().summary;
    let classes: Vec<_> =
        summary.classes.iter().map(|it| (it.class.as_str(), it.retained_bytes, it.weak.bytes)).collect();
    assert_eq!(classes, [("Cart", 64, 0), ("(string)", 40, 0), ("Cache", 0, 100), ("(system)", 0, 0)]);
}

#[test]
fn errors_name_the_place_and_quote_nothing() {
    let error = |snapshot: &str| read(snapshot.as_bytes(), 1 << 20).err().unwrap().to_string();
    assert_eq!(error(&SNAPSHOT.replace("2,0,12", "2,0,16")), "line 5: an edge leads to no node");
    assert_eq!(error(&SNAPSHOT.replace("2,0,12", "2,0,\"hunter\"")), "line 5: this is not a heap snapshot's JSON");
    assert!(error(&SNAPSHOT[..300]).starts_with("byte 300: the heap snapshot is cut short"));
    assert!(error(&SNAPSHOT.replace(":4,", ":100000000,")).contains("needs about 4.8 GiB of memory"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3_000, rng_seed: RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_read_with_other_numbers_adds_up(changes in prop::collection::vec((any::<prop::sample::Index>(), b'0'..=b'9'), 1..4)) {
        let mut snapshot = SNAPSHOT.as_bytes().to_vec();
        let digits: Vec<usize> = (0..snapshot.len()).filter(|&at| snapshot[at].is_ascii_digit()).collect();
        for (place, digit) in changes {
            snapshot[*place.get(&digits)] = digit;
        }
        if let Ok(Dump { summary, .. }) = read(&snapshot, 1 << 20) {
            let reachable: u64 = summary.classes.iter().map(|it| it.all.bytes - it.weak.bytes - it.unreachable.bytes).sum();
            prop_assert_eq!(summary.retained.iter().map(|sample| sample.value as u64).sum::<u64>(), reachable);
        }
    }
}
