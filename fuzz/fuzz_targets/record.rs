//! A log record is refused, or is a profile that can be written again.
#![no_main]

use tepui_schemas::record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(profile) = record::decode(bytes) {
        drop(record::encode(&profile));
    }
});
