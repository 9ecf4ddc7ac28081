//! A log record of either version is refused, or holds profiles that can be written and read again.
#![no_main]

use tepui_schemas::record::{self, Decoder, Packer};
use tepui_schemas::{Profile, Tenant};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    record::owner(body);
    let _ = record::decode(body);

    // Compressing here puts the fuzzer's changes in our message, and not in zstd's stream.
    let compressed = zstd::bulk::compress(body, 1).expect("any bytes compress");
    let empty = record::encode(&Profile::default()).expect("an empty profile is written").remove(0);
    let header = &empty[..10 + Tenant::default().as_str().len()];
    for header in [b"TPUI\x01", header] {
        let Ok(each) = Decoder::default().decode_each(&[header, &compressed].concat()) else { continue };
        let (mut packer, mut rows) = (Packer::default(), 0);
        for profile in each.into_iter().flatten() {
            packer.push(&profile).expect("a small profile is written again");
            rows += profile.rows();
        }
        let records = packer.finish().expect("the last record fits");
        let read = records.iter().flat_map(|it| record::decode(&it.bytes).expect("what was written is read"));
        assert_eq!(read.map(|profile| profile.rows()).sum::<usize>(), rows);
    }
});
