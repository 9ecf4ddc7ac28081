#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tepui_fuzz::read_as("gc-log", 0, &[b"<verbosegc xmlns=\"\">\n", bytes].concat())
});
