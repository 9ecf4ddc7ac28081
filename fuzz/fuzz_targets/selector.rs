//! A selector that parses prints as one that parses to the same.
#![no_main]

use tepui_schemas::Selector;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(selector) = Selector::parse(text) {
        let printed = selector.to_string();
        assert_eq!(Selector::parse(&printed).expect("a printed selector parses").to_string(), printed);
    }
});
