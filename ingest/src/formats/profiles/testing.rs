//! Fixtures, and short ways to say what a profile holds.

use std::io::Read;

use tepui_schemas::{Profile, Sample, SeriesKey};

use crate::Options;
use crate::testing::read_with;

/// Unpacked, so that a test can cut it.
pub(super) fn fixture(name: &str) -> Vec<u8> {
    let bytes = std::fs::read(format!("{}/fixtures/profiles/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    if !name.ends_with(".gz") {
        return bytes;
    }
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).unwrap();
    unpacked
}

pub(super) fn samples(profiles: &[Profile]) -> impl Iterator<Item = (&SeriesKey, &Sample)> {
    let series = profiles.iter().flat_map(|profile| &profile.series);
    series.flat_map(|series| series.samples.iter().map(|sample| (&series.key, sample)))
}

/// Each sample as `type unit [thread] root;leaf value xCOUNT`.
pub(super) fn rows(profiles: &[Profile]) -> Vec<String> {
    let row = |(key, sample): (&SeriesKey, &Sample)| {
        let stack = Vec::from_iter(sample.stack.names()).join(";");
        let count = sample.count.map(|count| format!(" x{count}")).unwrap_or_default();
        format!("{} {} [{}] {stack} {}{count}", key.sample_type, key.unit, key.thread, sample.value)
    };
    samples(profiles).map(row).collect()
}

/// The samples of one type with `function` in their stack, or all of that type if it is empty.
pub(super) fn under<'a>(
    profiles: &'a [Profile],
    sample_type: &'a str,
    function: &'a str,
) -> impl Iterator<Item = (&'a SeriesKey, &'a Sample)> {
    samples(profiles).filter(move |(key, sample)| {
        key.sample_type == sample_type && (function.is_empty() || sample.stack.names().any(|name| name == function))
    })
}

/// The value and the count of the samples [`under`] a function.
pub(super) fn total(profiles: &[Profile], sample_type: &str, function: &str) -> (f64, i64) {
    let add = |(value, count), (_, sample): (_, &Sample)| (value + sample.value, count + sample.count.unwrap_or(0));
    under(profiles, sample_type, function).fold((0.0, 0), add)
}

/// Reads `bytes` cut at many lengths, and with one byte changed at as many places. Neither may panic, and a cut may
/// never add observations.
pub(super) fn survives_damage(bytes: &[u8], places: usize) {
    let observations = |bytes: &[u8]| -> i64 {
        let profiles = read_with(bytes, &Options::default()).0;
        samples(&profiles).map(|(_, sample)| sample.count.unwrap_or(0)).fold(0, i64::saturating_add)
    };
    let whole = observations(bytes);
    for place in (0..bytes.len()).step_by(bytes.len().div_ceil(places)) {
        assert!(observations(&bytes[..place]) <= whole, "cut at {place}");
        let mut changed = bytes.to_vec();
        changed[place] ^= 0x80 | place as u8;
        observations(&changed);
    }
}
