//! Captures, read with no perf and none of their binaries.

use super::lab::assert_warns;
use crate::formats::profiles::testing::{fixture, samples, survives_damage, total};
use crate::testing::read;

const FILE: &str = "shop.perf.data.gz";
const COMPRESSED_PIPE: &str = "shop-pipe.perf.data.gz";

#[test]
fn captures_have_the_totals_that_perf_reports() {
    let (profiles, outcome) = read(fixture(FILE));
    assert_eq!([total(&profiles, "cpu", ""), total(&profiles, "page-faults", "")], [(190e6, 19), (60.0, 3)]);
    assert_eq!((profiles[0].time.micros() / 1_000_000, outcome.warnings), (1_798_730_538, vec![]));

    let (piped, outcome) = read(fixture(COMPRESSED_PIPE));
    assert_eq!(total(&piped, "cpu", ""), (90e6, 9));
    assert_warns(&outcome, "a DWARF call graph needs its binaries: /tmp/shop");

    let [listed, mapped] = [profiles, piped].map(|profiles| {
        let mut frames = samples(&profiles).flat_map(|(_, sample)| sample.stack.frames());
        frames.find(|frame| frame.name() == "[shop]").unwrap().parts().build_id.to_owned()
    });
    assert_eq!((listed.len(), &listed), (40, &mapped));
}

#[test]
fn a_cut_anywhere_is_reported() {
    let whole = fixture(FILE);
    let all = total(&read(&whole).0, "cpu", "").1;
    let samples_before = |cut: usize| {
        let (profiles, outcome) = read(&whole[..cut]);
        assert!(outcome.first_cut.is_some(), "{cut}");
        total(&profiles, "cpu", "").1
    };
    let end_of_records = super::super::fields::words(&whole[40..56]).sum::<u64>() as usize;
    assert!((1..all).contains(&samples_before(end_of_records * 3 / 4)));
    assert_eq!(samples_before(end_of_records + 8), all);
}

#[test]
fn damage_never_panics() {
    for capture in [FILE, COMPRESSED_PIPE] {
        survives_damage(&fixture(capture), 300);
    }
}
