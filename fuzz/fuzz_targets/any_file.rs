//! Detection, archives, encodings and prefixes, as well as whichever format is found.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tepui_fuzz::read(tepui_ingest::Reader::new(), bytes));
