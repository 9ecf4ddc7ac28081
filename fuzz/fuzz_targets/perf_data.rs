#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tepui_fuzz::read_as("perf", 1, bytes));
