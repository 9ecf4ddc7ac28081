//! A log record is refused, or is a profile that can be written and read again.
#![no_main]

use tepui_schemas::record;

// Compressing here puts the fuzzer's changes in our message, and not in zstd's stream.
libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let compressed = zstd::bulk::compress(body, 1).expect("any bytes compress");
    let Ok(profile) = record::decode(&[&b"TPUI"[..], &[record::VERSION], &compressed].concat()) else { return };
    let parts = record::encode(&profile).expect("a small record is written again");
    let rows = parts.iter().map(|part| record::decode(part).expect("what was written is read").rows());
    assert_eq!(rows.sum::<usize>(), profile.rows());
});
