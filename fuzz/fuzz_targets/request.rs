//! Other tools' protocols. The first line names one, or is the query of a Pyroscope upload. The rest is the body.
#![no_main]

use std::ops::ControlFlow;

use tepui_ingest::Reader;
use tepui_ingest::receivers::{Encoding, Receiver, Upload};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut pieces = bytes.splitn(2, |&byte| byte == b'\n');
    let (line, body) = (String::from_utf8_lossy(pieces.next().unwrap_or_default()), pieces.next().unwrap_or_default());
    let (mut reader, mut discard) = (Reader::new(), |_| ControlFlow::Continue(()));
    let mut receiver = Receiver::new(&mut reader, tepui_fuzz::LIMITS, &mut discard);
    let _refusal_is_fine = match &*line {
        "otlp" => receiver.otlp_export(body, Encoding::Binary),
        "otlp-json" => receiver.otlp_export(body, Encoding::Json),
        "push" => receiver.pyroscope_push(body, Encoding::Binary),
        "push-json" => receiver.pyroscope_push(body, Encoding::Json),
        query => {
            let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            let pairs: Vec<_> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
            receiver.pyroscope_upload(&pairs, Upload { profile: body, ..Upload::default() })
        }
    };
});
